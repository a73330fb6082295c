//! The language server in a real editor.

use serde_json::json;

use crate::model::setting;
use crate::support::{World, finish};

/// The set-up that the docs give, and then what a person would see.
const SCRIPT: &str = r#"
vim.cmd.edit('.agents/skills/a/SKILL.md')
vim.api.nvim_buf_set_lines(0, 3, 3, false, { 'schedule: {prompt: "日本語 😀", cron: never}', 'timezone: Europe/Lis' })
assert(vim.wait(30000, function() return #vim.diagnostic.get(0) == 2 end), 'no diagnostics')
local found = vim.diagnostic.get(0, { lnum = 3 })[1]
local underlined = vim.api.nvim_buf_get_text(0, found.lnum, found.col, found.end_lnum, found.end_col, {})[1]

local position = { textDocument = vim.lsp.util.make_text_document_params(), position = { line = 4, character = 20 } }
local _, reply = next(vim.lsp.buf_request_sync(0, 'textDocument/completion', position, 30000))
local item = vim.iter(reply.result):find(function(item) return item.label == 'Europe/Lisbon' end)
vim.lsp.util.apply_text_edits({ item.textEdit }, vim.api.nvim_get_current_buf(), 'utf-16')
assert(vim.wait(30000, function() return #vim.diagnostic.get(0) == 1 end), 'the zone is still unknown')
io.stdout:write(vim.json.encode({ underlined, found.code, vim.api.nvim_buf_get_lines(0, 4, 5, true)[1] }))
"#;

#[test]
fn neovim_underlines_the_right_word_after_non_latin_text_and_completes() {
    let world = World::new();
    world.skill("a", "");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_dorkos"), world.root.join("bin/dorkos"))
        .unwrap();
    let set_up = include_str!("../../docs/editors.md")
        .split("```lua\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    world.write("../script.lua", format!("vim.cmd('filetype on')\n{set_up}{SCRIPT}"));
    let ran = finish(world.command(setting("PROGRAMS").join("nvim")).args([
        "--headless",
        "--clean",
        "-l",
        "../script.lua",
    ]))
    .exits(0);
    assert_eq!(ran.json(), json!(["never", "invalid-cron", "timezone: Europe/Lisbon"]));
    assert!(!world.read(".agents/skills/a/SKILL.md").contains("never"));
}

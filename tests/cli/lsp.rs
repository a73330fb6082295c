//! `dorkos lsp`, spoken to as an editor does.

use std::io::BufReader;
use std::process::{Child, ChildStdout, Stdio};

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

use crate::support::{REPOSITORY, World, find};

struct Editor<'a> {
    world: &'a World,
    server: Child,
    replies: BufReader<ChildStdout>,
    /// The file that was opened last, and the place of its `▌`.
    at: Value,
}

impl<'a> Editor<'a> {
    fn start(world: &'a World) -> Self {
        let mut server =
            world.dorkos(&["lsp"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut editor = Self {
            world,
            replies: BufReader::new(server.stdout.take().unwrap()),
            server,
            at: json!({"capabilities": {}}),
        };
        editor.ask("initialize");
        editor.send(Notification::new("initialized".into(), json!({})));
        editor
    }

    fn send(&mut self, message: impl Into<Message>) {
        message.into().write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    fn next(&mut self) -> Value {
        json!(Message::read(&mut self.replies).unwrap().unwrap())
    }

    fn ask(&mut self, method: &str) -> Value {
        self.send(Request::new(1.into(), method.into(), self.at.clone()));
        self.next()["result"].take()
    }

    /// Returns its diagnostics.
    fn open(&mut self, file: &str, marked: &str) -> Value {
        let before = marked.split('▌').next().unwrap();
        let position = json!({"line": before.matches('\n').count(), "character": before.rsplit('\n').next().unwrap().encode_utf16().count()});
        let uri =
            format!("file://{}", dorkos::text::uri_path(self.world.path(file).to_str().unwrap()));
        self.at = json!({"textDocument": {"uri": uri}, "position": position, "range": {"start": position, "end": position}});
        self.send(Notification::new(
            "textDocument/didOpen".into(),
            json!({"textDocument": {"uri": uri, "text": marked.replace('▌', "")}}),
        ));
        self.next()["params"]["diagnostics"].take()
    }
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        drop(self.server.stdin.take());
        assert!(self.server.wait().unwrap().success() || std::thread::panicking());
    }
}

/// The text after an edit, all of which is within one line.
fn edited(marked: &str, edit: &Value) -> String {
    let mut lines: Vec<Vec<u16>> =
        marked.replace('▌', "").split('\n').map(|line| line.encode_utf16().collect()).collect();
    let at = |end: &str, key: &str| edit["range"][end][key].as_u64().unwrap() as usize;
    lines[at("start", "line")].splice(
        at("start", "character")..at("end", "character"),
        edit["newText"].as_str().unwrap().encode_utf16(),
    );
    lines.iter().map(|line| String::from_utf16(line).unwrap()).collect::<Vec<_>>().join("\n")
}

const SKILL: &str = ".agents/skills/a/SKILL.md";
const CONFIG: &str = "../home/.dork/config.json";

#[test]
fn unsaved_text_gets_the_diagnostics_that_validate_gives_once_it_is_saved() {
    let world = World::new();
    let mut editor = Editor::start(&world);
    let cases = std::fs::read_dir(format!("{REPOSITORY}/tests/data/skills"))
        .unwrap()
        .flatten()
        .filter_map(|case| {
            Some((
                format!(".agents/skills/{}/SKILL.md", case.file_name().to_str()?),
                std::fs::read_to_string(case.path().join("SKILL.md")).ok()?,
            ))
        });
    let others = [
        (".dork/agent.json", "{\"nmae\": 1}"),
        (".dork/NOPE.md", &"x".repeat(9000)),
        (".agents/mcp.json", "{\"mcpServers\": {\"a\": {}}}"),
        (".agents/harness.manifest.json", "{\"harnesses\": [\"cluade-code\"]}"),
        (".agents/rules/a.md", "---\npaths: {a: 1}\n---\n"),
        (".claude/settings.json", "{"),
        (".dork/flow/items/A-1.md", "---\ntitle: A\nblockedBy: [A-9]\n---\n"),
        (".agents/flow/config.json", "{\"tracker\": \"jira\"}"),
        (".dork/plugins/p/.dork/manifest.json", "{}"),
        (".dork/skills/lost/SKILL.md", "---\n---\n"),
        (CONFIG, "{\"server\": {\"port\": 1}}"),
    ];
    let mut faults = 0;
    for (file, text) in cases.chain(others.map(|(file, text)| (file.to_owned(), text.to_owned()))) {
        let shown = editor.open(&file, &text);
        let shown: Vec<_> = shown
            .as_array()
            .unwrap()
            .iter()
            .map(|found| {
                json!([found["code"], found["range"]["start"]["line"].as_u64().unwrap() + 1])
            })
            .collect();
        world.write(&file, text);
        let validated = world.json(&["validate"]);
        let validated: Vec<_> = validated["diagnostics"]
            .as_array()
            .unwrap()
            .iter()
            .map(|found| json!([found["code"], found["line"]]))
            .collect();
        assert_eq!(shown, validated, "{file}");
        faults += shown.len();
        std::fs::remove_file(world.path(&file)).unwrap();
    }
    assert!(faults > 30, "{faults}");
}

#[test]
fn keys_words_and_time_zones_are_completed_in_half_typed_files() {
    let world = World::new();
    let mut editor = Editor::start(&world);
    let cases = [
        (SKILL, "---\nname: a\nsched▌\n---\n", "schedule", "---\nname: a\nschedule: \n---\n"),
        (
            SKILL,
            "---\nschedule:\n  cron: '@daily'\n  ▌",
            "runs-on",
            "---\nschedule:\n  cron: '@daily'\n  runs-on: ",
        ),
        (SKILL, "---\nper▌: plan\n", "permissions", "---\npermissions: plan\n"),
        (
            SKILL,
            "---\nschedule:\n  permissions: acc▌ # why\n",
            "acceptEdits",
            "---\nschedule:\n  permissions: acceptEdits # why\n",
        ),
        (SKILL, "---\r\ntimezone:▌\r\n", "Europe/Lisbon", "---\r\ntimezone: Europe/Lisbon\r\n"),
        (SKILL, "---\non: ▌\n", "commit", "---\non: commit\n"),
        (SKILL, "---\nenabled: ▌\n", "false", "---\nenabled: false\n"),
        (
            CONFIG,
            "{\"profile\": {\"displayName\": \"😀\"}, \"logging\": {\"lev▌",
            "level",
            "{\"profile\": {\"displayName\": \"😀\"}, \"logging\": {\"level\": ",
        ),
        (
            CONFIG,
            "{\n// why\n\"logging\": {\"level\": \"▌\"}}",
            "warn",
            "{\n// why\n\"logging\": {\"level\": \"warn\"}}",
        ),
        (
            CONFIG,
            "{\"projects\": [{\"path\": \"/a\", ▌}]}",
            "ref",
            "{\"projects\": [{\"path\": \"/a\", \"ref\": }]}",
        ),
        (
            ".agents/harness.manifest.json",
            "{\"harnesses\": [\"codex\", ▌]}",
            "cursor",
            "{\"harnesses\": [\"codex\", \"cursor\"]}",
        ),
    ];
    for (file, marked, label, expected) in cases {
        editor.open(file, marked);
        let item = find(&editor.ask("textDocument/completion"), "label", label)
            .unwrap_or_else(|| panic!("no {label} in {marked}"));
        assert_eq!(edited(marked, &item["textEdit"]), expected);
    }
    editor.open(SKILL, "---\n▌\nname: a\n---\n");
    assert_eq!(find(&editor.ask("textDocument/completion"), "label", "name"), None);
    editor.open(SKILL, "---\nname: a\n---\n▌");
    assert_eq!(editor.ask("textDocument/completion"), Value::Null);
}

#[test]
fn no_place_in_a_broken_file_upsets_the_server() {
    let world = World::new();
    let mut editor = Editor::start(&world);
    let texts = [
        (SKILL, "\u{feff}---\r\né: [日, \"x\n  - 😀: #\n-\n:\n cron : 'a\n---\nx"),
        (CONFIG, "\u{feff}{\"é\\\"\": [日, {\"😀 /* \n}]]} \""),
    ];
    for (file, text) in texts {
        for (at, _) in text.char_indices() {
            editor.open(file, &format!("{}▌{}", &text[..at], &text[at..]));
            for what in ["completion", "hover", "codeAction"] {
                editor.ask(&format!("textDocument/{what}"));
            }
        }
    }
    assert_eq!(editor.open(CONFIG, "{}"), json!([]));
}

#[test]
fn hovering_gives_a_keys_doc_and_a_crons_runs_and_live_state() {
    let world = World::new();
    world.skill("a", "cron: 0 9 * * 1-5\ntimezone: Asia/Tokyo");
    let mut editor = Editor::start(&world);
    let mut hover = |file, marked: &str| {
        editor.open(file, marked);
        editor.ask("textDocument/hover")["contents"]["value"].as_str().unwrap().to_owned()
    };
    assert!(
        hover(CONFIG, "{\"scheduler\": {\"maxConc▌urrentRuns\": 2}}")
            .contains("How many runs may go at once")
    );
    let text = world.read(SKILL).replace("0 9 *", "0 9▌ *");
    let shown = hover(SKILL, &text);
    assert!(
        shown.contains("At 09:00, on weekdays (Asia/Tokyo)")
            && shown.matches("09:00 JST").count() == 3
            && shown.contains("**pending_approval**"),
        "{shown}"
    );
    world.ok(&["approve", "a"]);
    let shown = hover(SKILL, &text.replace("0 9", "0 6"));
    assert!(
        shown.contains("06:00 JST")
            && shown.contains("**active**")
            && shown.contains("another version"),
        "{shown}"
    );
}

#[test]
fn quick_fixes_mend_a_misspelt_key_or_word_and_add_quotes() {
    let world = World::new();
    let mut editor = Editor::start(&world);
    let skill = |keys: &str| format!("---\nname: a\n{keys}\n---\nGo.\n");
    let cases = [
        (SKILL, skill("description: d\ncron: '@daily'\nenabeld▌: false"), "enabled: false"),
        (
            SKILL,
            skill("description: d\nschedule: {prompt: 😀, timezone: \"Europe/Lisbonn▌\"}"),
            "timezone: \"Europe/Lisbon\"}",
        ),
        (
            SKILL,
            skill("description: Lints. Use when: \"asked\"▌"),
            r#"description: "Lints. Use when: \"asked\"""#,
        ),
        (SKILL, skill("description: Posts to #ops▌"), "description: \"Posts to #ops\""),
        (
            SKILL,
            skill("description: d\ncron: */5 * * * *▌ # often"),
            "cron: \"*/5 * * * *\" # often",
        ),
        (CONFIG, "{\"loging▌\": {}}".into(), "{\"logging\": {}}"),
        (".dork/flow/items/A.md", "---▌\ntitel: A\n---\n".into(), "title: A"),
    ];
    for (file, marked, expected) in cases {
        editor.open(file, &marked);
        let actions = editor.ask("textDocument/codeAction");
        let changes = actions[0]["edit"]["changes"]
            .as_object()
            .unwrap_or_else(|| panic!("no fix in {marked}"));
        let fixed = edited(&marked, &changes.values().next().unwrap()[0]);
        assert!(fixed.contains(expected), "{fixed}");
        assert_eq!(editor.open(file, &fixed), json!([]));
    }
}

#[test]
fn a_top_level_on_that_is_not_commit_is_reported_unless_it_is_another_tools() {
    let world = World::new();
    let mut editor = Editor::start(&world);
    let (error, warning) = (json!(1), json!(2));
    for (keys, severity) in [
        ("on: comit\ncron: '@daily'", &error),
        ("on: push\nschedule: {}", &error),
        ("on: [commit]\nschedule: {}", &error),
        ("on: comit", &warning),
        ("on: push", &warning),
        ("on: commit", &Value::Null),
        ("on: save", &Value::Null),
        ("on: {issues: opened}\ncron: '@daily'", &Value::Null),
    ] {
        let found = editor.open(SKILL, &format!("---\nname: a\ndescription: A.\n{keys}\n---\nGo."));
        assert_eq!((&found[0]["severity"], &found[1]), (severity, &Value::Null), "{keys}: {found}");
    }
}

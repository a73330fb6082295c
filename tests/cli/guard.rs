//! `dorkos guard`, as an agent CLI calls it.

use std::os::unix::fs::symlink;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::{World, feed};

const TABLE: &str = include_str!("guard-commands.txt");

fn laid_out() -> World {
    let world = World::new();
    world.git(&["init"]);
    world.skill("deploy", "");
    let files = ".dork/NOPE.md .dork/SOUL.md .dork/agent.json .mcp.json .claude/settings.json .vscode/launch.json .github/workflows/ci.yml \
        .env .env.example README.md src/main.rs docs/a.md build/out template/.dork/NOPE.md dotfiles/codex.toml ../outside/notes.md \
        ../home/.ssh/id_ed25519 ../home/.aws/credentials ../home/.dork/.env ../home/.dork/mcp/global-servers.json ../home/.codex/x";
    files.split(' ').for_each(|file| world.write(file, ""));
    world.write("cert.pem", "-----BEGIN CERTIFICATE-----");
    world.write("server.pem", "-----BEGIN PRIVATE KEY-----");
    world.write(world.home("config.json"), "{}");
    let links = [
        (".dork/NOPE.md", "nope-link"),
        (".dork", "setup-link"),
        (".dork/new.md", "dangling-link"),
        (".env", "env-link"),
        ("../outside", "outside-link"),
        ("../../my project/dotfiles/codex.toml", "../home/.codex/config.toml"),
    ];
    links.iter().for_each(|(target, link)| symlink(target, world.path(link)).unwrap());
    world
}

/// The decision, and its reason.
fn decide(world: &World, flags: &[&str], tool: &str, input: Value) -> (String, String) {
    let call = json!({"hook_event_name": "PreToolUse", "cwd": world.project, "tool_name": tool, "tool_input": input});
    let ran = feed(&mut world.dorkos(&[&["guard"], flags].concat()), &call.to_string()).exits(0);
    assert_eq!(ran.stderr, "", "{input}");
    if ran.stdout.is_empty() {
        return ("pass".into(), String::new());
    }
    let said = |key: &str| ran.json()["hookSpecificOutput"][key].as_str().unwrap().to_owned();
    (said("permissionDecision"), said("permissionDecisionReason"))
}

fn verdict(world: &World, flags: &[&str], command: &str) -> String {
    decide(world, flags, "Bash", json!({"command": command})).0
}

fn table() -> Vec<(&'static str, String)> {
    let rows =
        TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
    rows.map(|(verdict, command)| (verdict, command.replace('↵', "\n"))).collect()
}

#[test]
fn every_command_of_the_table_gets_its_verdict() {
    let (world, table) = (laid_out(), table());
    let ordinary = table.iter().filter(|(verdict, _)| *verdict == "pass").count();
    assert!(table.len() >= 150 && ordinary * 2 >= table.len(), "{ordinary} of {}", table.len());
    let wrong = table.iter().filter_map(|(expected, command)| {
        let (found, reason) =
            decide(&world, &["--level", "act"], "Bash", json!({"command": command}));
        (found != *expected).then(|| format!("{command}\n    {found}, not {expected}: {reason}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn full_autonomy_lifts_the_questions_and_an_unattended_run_has_them_refused() {
    let world = laid_out();
    assert_eq!(verdict(&world, &["--level", "autonomy", "--unattended"], "cat .env"), "pass");
    assert_eq!(verdict(&world, &["--level", "autonomy"], "rm .dork/NOPE.md"), "deny");
    assert_eq!(verdict(&world, &["--unattended"], "cat .env"), "deny");
    assert_eq!(verdict(&world, &[], "cat .env"), "ask");
    let audited = world.json(&["activity", "--kind", "refusal", "--actor", "agent"]);
    let subjects: Vec<_> =
        audited.as_array().unwrap().iter().map(|entry| &entry["subject"]).collect();
    assert_eq!(subjects, ["Bash(cat .env)", "Bash(rm .dork/NOPE.md)"]);
}

#[test]
fn file_tools_are_judged_under_each_clis_names() {
    let world = laid_out();
    let (servers, patch) = (world.home("mcp/global-servers.json"), |file| {
        format!("*** Begin Patch\n*** Update File: a\n*** Move to: {file}\n*** End Patch")
    });
    let cases = [
        ("Write", json!({"file_path": world.path(".dork/NOPE.md")}), ["deny", "deny"]),
        ("Edit", json!({"file_path": "nope-link"}), ["deny", "deny"]),
        ("NotebookEdit", json!({"notebook_path": "~/.dork/x.ipynb"}), ["deny", "deny"]),
        ("edit", json!({"filePath": ".git/hooks/pre-commit"}), ["deny", "deny"]),
        ("apply_patch", json!({"command": patch(".mcp.json")}), ["deny", "deny"]),
        ("apply_patch", json!({"patchText": patch("b")}), ["pass", "pass"]),
        ("bash", json!({"command": "rm NOPE.md", "workdir": ".dork"}), ["deny", "deny"]),
        ("Write", json!({"file_path": ".dork/MEMORY.md"}), ["pass", "pass"]),
        (
            "Write",
            json!({"file_path": "src/new.rs", "content": "rm .dork/NOPE.md"}),
            ["pass", "pass"],
        ),
        ("Write", json!({}), ["deny", "deny"]),
        ("Read", json!({"file_path": ".dork/NOPE.md"}), ["pass", "pass"]),
        ("Read", json!({"file_path": ".env"}), ["ask", "pass"]),
        ("Read", json!({"file_path": ".env.example"}), ["pass", "pass"]),
        ("Read", json!({"file_path": "../outside/notes.md"}), ["ask", "pass"]),
        ("read", json!({"filePath": "outside-link/notes.md"}), ["ask", "pass"]),
        ("Read", json!({"file_path": world.home("skills/a/SKILL.md")}), ["pass", "pass"]),
        ("Read", json!({"file_path": servers}), ["deny", "deny"]),
        ("Read", json!({"file_path": world.home("runs/1/mcp.json")}), ["deny", "deny"]),
        ("Grep", json!({"pattern": "key", "path": world.home("")}), ["deny", "deny"]),
        ("Grep", json!({"pattern": "/etc/.env"}), ["pass", "pass"]),
        ("Grep", json!({"pattern": "KEY", "glob": "**/.env*"}), ["ask", "pass"]),
        ("Glob", json!({"pattern": "src/**/*.rs"}), ["pass", "pass"]),
        ("Glob", json!({"pattern": "/etc/*"}), ["ask", "pass"]),
        ("WebFetch", json!({"url": "https://example.com/.env"}), ["pass", "pass"]),
    ];
    for (tool, input, expected) in cases {
        let found = ["act", "autonomy"]
            .map(|level| decide(&world, &["--level", level], tool, input.clone()).0);
        assert_eq!(found, expected, "{tool} {input}");
    }
}

#[test]
fn skills_are_setup_files_once_the_project_is_trusted_and_so_in_its_worktrees() {
    let mut world = laid_out();
    world.commit();
    world.ok(&["harness", "sync", "--harness", "claude-code", "--force"]);
    let writes = [
        "echo > .agents/skills/new/SKILL.md",
        "rm -r .agents",
        "echo > .claude/skills/deploy/SKILL.md",
    ];
    assert_eq!(writes.map(|command| verdict(&world, &[], command)), ["pass"; 3]);
    world.ok(&["project", "add", "--trust"]);
    assert_eq!(writes.map(|command| verdict(&world, &[], command)), ["deny"; 3]);

    let worktree = world.home("workspaces/project/run");
    world.git(&["worktree", "add", worktree.to_str().unwrap()]);
    world.project = worktree;
    let commands = [
        "echo > src/main.rs",
        "echo > .dork/MEMORY.md",
        "echo > .dork/NOPE.md",
        writes[0],
        "echo > ../other/file",
    ];
    assert_eq!(
        commands.map(|command| verdict(&world, &[], command)),
        ["pass", "pass", "deny", "deny", "deny"]
    );
}

#[test]
fn the_settings_are_a_secret_once_they_hold_one() {
    let world = laid_out();
    world.ok(&["config", "set", "tunnel.authtoken", "hunter2hunter2"]);
    assert_eq!(verdict(&world, &[], "cat ~/.dork/config.json"), "ask");
}

#[test]
fn one_setup_file_is_found_among_thousands_of_matches() {
    let world = laid_out();
    (0..3000).for_each(|number| world.write(format!("many/{number}"), ""));
    assert_eq!(
        verdict(&world, &[], "for a in many/*; do for b in many/*; do cp $a $b; done; done"),
        "pass"
    );
    symlink("../.dork/NOPE.md", world.path("many/z")).unwrap();
    assert_eq!(verdict(&world, &[], "sed -i s/a/b/ many/*"), "deny");
}

#[test]
fn what_cannot_be_checked_is_refused_with_advice() {
    let world = laid_out();
    let nested =
        |open: &str, close: &str, depth| format!("{}ls{}", open.repeat(depth), close.repeat(depth));
    let commands = [
        format!("echo {}", "a".repeat(70_000)),
        "true;".repeat(3000),
        nested("echo $(", ")", 40),
        nested("$(", ")", 20_000),
        nested("( ", " )", 15_000),
        nested("if ", "; then :; fi", 4000),
        nested("${a:-", "}", 10_000),
        format!("echo {}", nested("$((", "", 20_000)),
        "env ".repeat(100),
        format!("a=b;{}", "a=$a$a;".repeat(64)),
        format!("echo {}", "{a,b}".repeat(64)),
    ];
    for command in commands {
        let (decision, reason) =
            decide(&world, &["--level", "autonomy"], "Bash", json!({"command": command}));
        assert!(
            decision == "deny" && reason.contains("split it"),
            "{:.60}: {decision} {reason}",
            command
        );
    }
    for input in ["", "{", "[]", "{\"tool_name\": 1}"] {
        feed(&mut world.dorkos(&["guard"]), input).exits(0).says("\"deny\"");
    }
}

/// Commands of the table with pieces of shell syntax spliced in. `GUARD_CASES` runs more of them.
#[test]
fn no_input_makes_the_guard_panic_or_run_long() {
    const PIECES: &[&str] = &[
        "'",
        "\"",
        "`",
        "\\",
        "$(",
        ")",
        "(",
        "${",
        "}",
        "{",
        "$((",
        "<<",
        "<<E\n",
        "\nE\n",
        "<<-",
        "\n",
        ";",
        ";;",
        "&",
        "|",
        ">",
        "<(",
        "[[",
        "]]",
        "*",
        "[",
        ",",
        "..",
        "~",
        "=",
        "$",
        "#",
        "é",
        "\0",
        "\u{1F600}",
        " ",
        "-",
        "--",
        "99999999999999999999",
        "case ",
        " in ",
        "for ",
        " do ",
        "eval ",
        "xargs ",
        "find ",
    ];
    let (world, commands) =
        (laid_out(), table().into_iter().map(|(_, command)| command).collect::<Vec<_>>());
    let splices = prop::collection::vec(
        (any::<prop::sample::Index>(), prop::sample::select(PIECES), 1..4_usize),
        1..8,
    );
    let cases = std::env::var("GUARD_CASES").map_or(300, |cases| cases.parse().unwrap());
    let config = Config {
        cases,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let checked = TestRunner::new(config).run(
        &(prop::sample::select(commands), splices),
        |(mut command, splices)| {
            for (place, piece, times) in splices {
                command.insert_str(
                    command.floor_char_boundary(place.index(command.len() + 1)),
                    &piece.repeat(times),
                );
            }
            let mut guard = world.dorkos(&["guard", "--attached"]);
            let ran = feed(
                &mut guard,
                &json!({"tool_name": "Bash", "tool_input": {"command": command}}).to_string(),
            );
            prop_assert!(
                ran.code == 0 && ran.stderr.is_empty() && ran.json()["verdict"].is_string(),
                "{command:?}: {ran:?}"
            );
            Ok(())
        },
    );
    checked.unwrap();
}

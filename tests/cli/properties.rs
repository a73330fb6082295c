//! What holds for any sources, any files of the person's, and any sequence of edits.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::Instant;

use dorkos::spec::manifest::HarnessId;
use dorkos::spec::{self, FileKind, frontmatter};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::harness::SYNC;
use crate::support::{World, differences};

const NAMES: &[&str] = &["a", "b", "c"];

/// Files of the person's, each in the layouts that it may come in. Some have the names of ours.
const FOREIGN: &[(&str, &[&str])] = &[
    (
        ".mcp.json",
        &[
            "{}",
            r#"{"mcpServers":{"mine":{"command":"m"}}}"#,
            "{\n  \"mcpServers\": {\n    \"a\": {\"command\": \"mine\"}\n  }\n}\n",
            "",
        ],
    ),
    (
        ".cursor/mcp.json",
        &["\u{feff}{\r\n\t\"mcpServers\": { }, // why\r\n}", "{ broken", "{\n}\n"],
    ),
    (
        ".cursor/hooks.json",
        &[
            r#"{"version": 1, "hooks": {"stop": [{"command": "mine"}]}}"#,
            "{\n \"hooks\": {\n  \"stop\": []\n }\n}",
        ],
    ),
    (
        ".codex/config.toml",
        &[
            "model = 'm'",
            "# why\r\n[mcp_servers.a]\r\ncommand = 'mine'\r\n",
            "mcp_servers = { mine = { command = 'm' } }\n",
            "[t]\n\n# end\n",
        ],
    ),
    (
        ".gemini/settings.json",
        &["{\n    \"theme\": \"x\" // last\n    // more\n}\n", r#"{"mcpServers": 3}"#],
    ),
    ("opencode.jsonc", &["/* top */ {\"instructions\": [\"mine.md\",],}"]),
    (".zed/settings.json", &["// Zed\n{\n  // nothing yet\n}\n"]),
    ("CLAUDE.md", &["Mine.\n"]),
    ("GEMINI.md", &["Mine.\n", "@AGENTS.md\n"]),
    (".claude/skills/a/SKILL.md", &["Mine."]),
    (".claude/rules/a.md", &["Mine."]),
    (".cursor/rules/mine.mdc", &["Mine."]),
];

/// A source file, with its new content or none.
fn edit() -> impl Strategy<Value = (String, Option<String>)> {
    let text = || "[a-z \"'#:{}$\\\\é-]{1,20}";
    let markdown = (
        select(&["skills/{}/SKILL.md", "rules/{}.md", "commands/{}.md", "agents/{}.md"][..]),
        select(NAMES),
        text(),
        any::<bool>(),
    )
        .prop_map(|(pattern, name, text, scoped)| {
            let keys = format!(
                "description: {}\n{}",
                json!(text),
                if scoped { "paths: src/**\n" } else { "" }
            );
            (
                format!(".agents/{}", pattern.replace("{}", name)),
                format!("---\n{keys}---\n{text}\n"),
            )
        });
    let servers =
        proptest::collection::btree_map(select(NAMES), text(), 0..3).prop_map(|servers| {
            let servers: BTreeMap<_, _> = servers
                .into_iter()
                .map(|(name, arg)| (name, json!({"command": "x", "args": [arg]})))
                .collect();
            (".agents/mcp.json".to_owned(), json!({"mcpServers": servers}).to_string())
        });
    let hooks = proptest::collection::vec(text(), 0..3).prop_map(|commands| {
        let groups: Vec<_> = commands
            .iter()
            .map(|command| json!({"hooks": [{"type": "command", "command": command}]}))
            .collect();
        (".claude/settings.json".to_owned(), json!({"hooks": {"Stop": groups}}).to_string())
    });
    let manifest = (subsequence(HarnessId::ALL, 0..=11), proptest::bool::weighted(0.7)).prop_map(
        |(harnesses, links)| {
            (
                ".agents/harness.manifest.json".to_owned(),
                json!({"harnesses": harnesses, "links": links}).to_string(),
            )
        },
    );
    let instructions = text().prop_map(|text| ("AGENTS.md".to_owned(), text));
    let written =
        prop_oneof![4 => markdown, 3 => servers, 2 => hooks, 2 => manifest, 1 => instructions];
    (written, 0..10).prop_map(|((file, content), fate)| {
        (
            file,
            match fate {
                0 => None,
                1 => Some("---\n{ broken".into()),
                _ => Some(content),
            },
        )
    })
}

fn foreign() -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    subsequence(FOREIGN, 0..=FOREIGN.len()).prop_flat_map(|files| {
        files.into_iter().map(|(file, layouts)| (Just(file), select(layouts))).collect::<Vec<_>>()
    })
}

fn seeded(cases: u32) -> TestRunner {
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    })
}

fn apply(world: &World, edits: &[(String, Option<String>)]) {
    for (file, content) in edits {
        match content {
            Some(content) => world.write(file, content),
            None => drop(std::fs::remove_file(world.path(file))),
        }
    }
}

fn world_with(foreign: &[(&str, &str)]) -> World {
    let world = World::with_all_sources();
    foreign.iter().for_each(|(file, content)| world.write(file, content));
    world
}

fn keeps_every_byte(original: &str, now: &str) -> bool {
    let mut rest = now.bytes();
    original.bytes().all(|byte| rest.any(|found| found == byte))
        || original.split_whitespace().eq(["{", "}"])
}

#[test]
fn a_second_sync_writes_nothing_no_foreign_byte_changes_and_clean_restores_the_tree() {
    let rounds = proptest::collection::vec(proptest::collection::vec(edit(), 0..5), 1..5);
    let property = |(foreign, rounds): (Vec<(&str, &str)>, Vec<Vec<_>>)| {
        // The twin gets the same edits, and never a sync.
        let (world, twin) = (world_with(&foreign), world_with(&foreign));
        for edits in &rounds {
            [&world, &twin].into_iter().for_each(|world| apply(world, edits));
            prop_assert!(world.run(SYNC).code < 2);
            let synced = world.tree();
            world.run(SYNC);
            prop_assert_eq!(differences(&world.tree(), &synced), "");
            for (file, original) in &foreign {
                let is_shared = !file.contains(".md");
                prop_assert!(
                    if is_shared {
                        keeps_every_byte(&original.replace("{ }", "{}"), &synced[*file])
                    } else {
                        synced[*file] == *original
                    },
                    "{file}: {}",
                    synced[*file]
                );
            }
        }
        world.ok(&["harness", "clean"]);
        prop_assert_eq!(differences(&world.tree(), &twin.tree()), "");
        Ok(())
    };
    seeded(60).run(&(foreign(), rounds), property).unwrap();
}

#[test]
fn a_kill_at_any_point_leaves_every_file_whole_and_the_next_sync_finishes() {
    let cut_short = std::cell::Cell::new(0);
    let property = |(foreign, edits, is_first, moment): (Vec<(&str, &str)>, Vec<_>, bool, f64)| {
        let (world, twin) = (world_with(&foreign), world_with(&foreign));
        for world in [&world, &twin] {
            if !is_first {
                world.run(SYNC);
            }
            apply(world, &edits);
        }
        let (before, started) = (world.tree(), Instant::now());
        let uncut = twin.run(SYNC);
        let (took, after) = (started.elapsed(), twin.tree());

        let mut sync =
            world.dorkos(SYNC).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(took.mul_f64(moment));
        sync.kill().unwrap();
        sync.wait().unwrap();

        let visible = |mut tree: BTreeMap<String, String>| {
            tree.extract_if(.., |path, _| {
                !path.starts_with(".dork") && !path.ends_with(".dorkos-tmp")
            })
            .collect::<BTreeMap<_, _>>()
        };
        let killed = visible(world.tree());
        cut_short.set(
            cut_short.get()
                + usize::from(
                    killed != visible(before.clone()) && killed != visible(after.clone()),
                ),
        );
        for (path, content) in &killed {
            prop_assert!(
                [before.get(path), after.get(path)].contains(&Some(content)),
                "{path} is torn"
            );
        }
        prop_assert_eq!(world.run(SYNC).code, uncut.code);
        prop_assert!(world.tree().keys().all(|path| !path.ends_with(".dorkos-tmp")));
        prop_assert_eq!(differences(&visible(world.tree()), &visible(after)), "");
        [&world, &twin].into_iter().for_each(|world| drop(world.ok(&["harness", "clean"])));
        prop_assert_eq!(differences(&world.tree(), &twin.tree()), "");
        Ok(())
    };
    seeded(100)
        .run(
            &(foreign(), proptest::collection::vec(edit(), 2..8), any::<bool>(), 0.4..1.0),
            property,
        )
        .unwrap();
    assert!(cut_short.get() > 0, "no kill landed inside a sync");
}

/// Pieces of YAML, and of what breaks it.
const PIECES: &[&str] = &[
    "\n",
    "\n",
    "\n",
    "\n  ",
    "\n- ",
    "\n  - ",
    "\t",
    " ",
    "---",
    "...",
    ": ",
    ":",
    ", ",
    " # ",
    "[",
    "]",
    "{",
    "}",
    "\"",
    "'",
    "|",
    ">-",
    "&a ",
    "*a",
    "<<: ",
    "!!str ",
    "? ",
    "%",
    "\\",
    "~",
    "é",
    "創",
    "👩‍🎨",
    "\u{feff}",
    "\u{85}",
    "\u{2028}",
    "\u{a0}",
    "\0",
    "\nname: ",
    "\ndescription: ",
    "\ntitle: ",
    "\ncron: ",
    "\nschedule:",
    "\nlabels: ",
    "\nstate: ",
    "\nenabled: ",
    "\nmax-runtime: ",
    "\ntimezone: ",
    "\non: ",
    "\nsize: ",
    "\nloops:",
    "0 9 * * *",
    "true",
    "1e999",
    "99999999999999999999",
    "a",
    "a",
];

/// `FRONTMATTER_CASES` gives a longer run.
#[test]
fn any_frontmatter_loads_or_is_explained_and_line_endings_change_nothing() {
    let cases = std::env::var("FRONTMATTER_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let kinds =
        select(&[FileKind::Skill, FileKind::Task, FileKind::FlowItem, FileKind::Workflow][..]);
    let texts = proptest::collection::vec(select(PIECES), 0..12)
        .prop_map(|pieces| format!("---\ndescription: d{}\n---\nBody.\n", pieces.concat()));
    let outcome = seeded(cases).run(&(kinds, texts), |(kind, text)| {
        let is_valid = |text: &str| {
            let loaded = spec::load(kind, "a/SKILL.md".as_ref(), text);
            assert!(
                loaded
                    .diagnostics
                    .iter()
                    .all(|found| found.render("a/SKILL.md").contains("a/SKILL.md"))
            );
            loaded.into_result().is_ok()
        };
        let was_valid = is_valid(&text);
        prop_assert_eq!(is_valid(&text.replace('\n', "\r\n")), was_valid);
        if let Some(edited) = frontmatter::set(&text, "state", "started") {
            prop_assert!(edited.ends_with("---\nBody.\n"));
            is_valid(&edited);
        }
        Ok(())
    });
    outcome.unwrap();
}

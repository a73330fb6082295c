//! The daemon under a long, seeded stream of edits, checkouts, restarts and kills.

use std::collections::BTreeMap;
use std::fs;

use jiff::Timestamp;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;
use serde_json::json;

use crate::kills::Doomed;
use crate::support::{World, differences, eventually};

const FOREIGN: [&str; 3] =
    [".claude/skills/mine/SKILL.md", ".claude/rules/mine.md", ".cursor/rules/mine.mdc"];
const KINDS: [&str; 4] =
    ["skills/{}/SKILL.md", "skills/{}/SKILL.md", "rules/{}.md", "commands/{}.md"];

struct Dice(TestRng);

impl Dice {
    fn new() -> Self {
        Self(TestRng::from_seed(RngAlgorithm::ChaCha, &[8; 32]))
    }

    fn roll(&mut self, sides: usize) -> usize {
        self.0.next_u64() as usize % sides
    }

    /// A source's file, and the file or folder that is moved or deleted with it.
    fn source(&mut self, kind: usize) -> (String, String) {
        let file = format!(".agents/{}", KINDS[kind].replace("{}", &format!("n{}", self.roll(8))));
        (file.clone(), file.trim_end_matches("/SKILL.md").into())
    }

    /// Saves, renames or deletes a source, as editors and people do.
    fn edit(&mut self, world: &World) {
        let kind = self.roll(KINDS.len());
        let ((file, whole), (_, other)) = (self.source(kind), self.source(kind));
        // Every version has the same size, so only its content tells it from the last.
        let cron =
            if kind == 1 { format!("cron: '0 {} 1 1 *'\n", self.roll(10)) } else { String::new() };
        let text = format!(
            "---\ndescription: Number {}.\n{cron}---\nDo {}.\n",
            self.roll(10),
            self.roll(10)
        );
        let remove = |path: &str| {
            drop(
                fs::remove_dir_all(world.path(path)).or_else(|_| fs::remove_file(world.path(path))),
            )
        };
        match self.roll(10) {
            0 | 1 => remove(&whole),
            2 if whole != other => {
                remove(&other);
                let _ = fs::rename(world.path(&whole), world.path(&other));
            }
            3..6 => {
                world.write(format!("{file}~"), text);
                fs::rename(world.path(&format!("{file}~")), world.path(&file)).unwrap();
            }
            6 => [&text[..9], &text].iter().for_each(|part| world.write(&file, part)),
            _ => world.write(&file, text),
        }
    }
}

fn project() -> World {
    let world = World::with_all_sources();
    FOREIGN.iter().for_each(|file| world.write(file, "Mine.\n"));
    world.write(".gitignore", "/*\n!/.agents\n");
    world
}

fn without_state(world: &World) -> BTreeMap<String, String> {
    let mut tree = world.tree();
    // Empty folders are harmless, and the daemon keeps the schemas for editors.
    tree.retain(|path, content| !path.starts_with(".dork") && content != "folder" && path != "ran");
    // A list in a shared file is added to at its end, so its order tells its history.
    if let Some(text) = tree.get_mut("opencode.json") {
        let mut lines: Vec<_> = text.lines().map(|line| line.trim_end_matches(',')).collect();
        lines.sort();
        *text = lines.join("\n");
    }
    tree
}

/// What one pass makes of the same sources, with no history.
fn one_shot(world: &World) -> World {
    let fresh = project();
    let is_source = |path: &String| {
        ["skills", "rules", "commands"]
            .iter()
            .any(|kind| path.starts_with(&format!(".agents/{kind}/")))
    };
    without_state(world)
        .iter()
        .filter(|(path, content)| is_source(path) && !content.starts_with("link to"))
        .for_each(|(path, content)| fresh.write(path, content));
    fresh.run(&["apply"]);
    fresh
}

#[test]
fn after_ten_thousand_edits_checkouts_and_kills_the_daemon_agrees_with_a_fresh_pass() {
    let (world, mut dice) = (project(), Dice::new());
    world.skill("tick", "cron: '* * * * *'\nwhen: 'echo >> ran; exit 1'");
    world.write("ran", "");
    world.git(&["init"]);
    let mut commits = vec![world.commit()];
    world.ok(&["apply"]);
    world.ok(&["approve", "--all"]);
    assert_eq!(world.task("tick")["state"], "active");
    let first = Timestamp::now().as_second() / 60 + 2;
    let mut minute = first;
    let mut daemon = Some(Doomed::start(&world, minute * 60_000 - 300));

    for step in 1..=10_000 {
        match dice.roll(200) {
            0 => commits.push(world.commit()),
            1 => drop(world.git(&[
                "checkout",
                "--quiet",
                "--force",
                &commits[dice.roll(commits.len())],
            ])),
            2 | 3 => {
                if dice.roll(2) == 0 {
                    daemon.iter_mut().for_each(|daemon| daemon.end(Signal::TERM));
                }
                drop(daemon.take());
                // Now and then the clock is found stepped back to before the last slot.
                minute += dice.roll(4).min(1) as i64;
                daemon = Some(Doomed::start(&world, minute * 60_000 - 300));
            }
            4..30 => std::thread::sleep(std::time::Duration::from_millis(dice.roll(12) as u64)),
            _ => dice.edit(&world),
        }
        if step % 200 == 0 {
            let expected = without_state(&one_shot(&world));
            let fault = || {
                let mut changes = world.json(&["plan"])["changes"].take();
                // `plan` has the real clock, by which the daemon armed this one in the future.
                changes
                    .as_array_mut()
                    .unwrap()
                    .retain(|change| change["detail"] != "active: Every minute (UTC)");
                format!("{}{changes}", differences(&without_state(&world), &expected))
            };
            let is_settled = (0..100).any(|_| {
                std::thread::sleep(std::time::Duration::from_millis(100));
                fault() == "[]"
            });
            assert!(is_settled, "at step {step}: {}\n{}", fault(), world.read("../log"));
            FOREIGN.iter().for_each(|file| assert_eq!(world.read(file), "Mine.\n"));
        }
    }
    drop(daemon);
    let database = rusqlite::Connection::open(world.home("state.db")).unwrap();
    let count = |sql: &str| database.query_row(sql, [], |row| row.get::<_, i64>(0)).unwrap();
    assert_eq!(count("SELECT count(scheduled_for) - count(DISTINCT scheduled_for) FROM runs"), 0);
    let slots = count("SELECT max(last_slot) FROM tasks") / 60_000 - first + 1;
    assert!(
        (5..=slots).contains(&(world.read("ran").len() as i64)),
        "{} runs in {slots} slots",
        world.read("ran").len()
    );
}

#[test]
fn memory_stays_flat() {
    let (world, mut dice) = (project(), Dice::new());
    let _daemon = world.daemon(&[]);
    let status = format!("/proc/{}/status", world.json(&["status"])["daemon"]["pid"]);
    let mut kilobytes_after = |edits: usize| -> u64 {
        for _ in 0..edits {
            dice.edit(&world);
            std::thread::sleep(std::time::Duration::from_millis(dice.roll(10) as u64));
        }
        eventually("it has caught up", || world.json(&["plan"])["changes"] == json!([]));
        let status = world.read(&status);
        status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    };
    let (warm, later) = (kilobytes_after(1000), kilobytes_after(3000));
    assert!(later < warm + 2500, "from {warm} kB to {later} kB");
}

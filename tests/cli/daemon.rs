use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{World, eventually, wait_for};

fn is_linked(world: &World, name: &str) -> bool {
    world.path(".claude/skills").join(name).is_symlink()
}

/// `plan` compares the files with what the daemon applied, and applies nothing itself.
#[track_caller]
fn converges(world: &World) {
    eventually("nothing is left to change", || {
        world.json(&["plan"])["changes"] == serde_json::json!([])
    });
}

#[test]
fn it_starts_without_an_agent_cli_says_so_and_stops_cleanly() {
    let world = World::example("starter");
    let daemon = world.daemon(&[]);
    daemon.logs("Claude Code is not installed");
    assert!(is_linked(&world, "release-notes"));
    assert_eq!(world.json(&["status"])["daemon"]["running"], true);
    world.run(&[]).exits(2).says("already running");

    world.ok(&["approve", "morning-review"]);
    world.ok(&["task", "trigger", "morning-review"]);
    let run = wait_for("the run ends", 25, || {
        Some(world.json(&["task", "runs"])[0].clone()).filter(|run| run["finishedAt"].is_string())
    });
    assert!(
        run["status"] == "failed" && run["reason"].as_str().unwrap().contains("not installed"),
        "{run}"
    );

    assert!(daemon.stop());
    assert_eq!(world.json(&["status"])["daemon"]["running"], false);
    world.run(&["task", "trigger", "morning-review"]).exits(2).says("not running");
    for line in world.read(world.home("logs/dorkos.log")).lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["message"].is_string());
    }
}

#[test]
fn rename_saves_keep_being_seen_and_a_broken_task_is_held_alone() {
    let world = World::example("starter");
    let file = world.skill("other", "cron: '0 0 1 1 *'");
    world.ok(&["approve", "--all"]);
    let daemon = world.daemon(&[]);
    for round in 1..=3 {
        world.edit(&file, "cron:", "enabeld: no\ncron:");
        eventually("it is held", || {
            daemon.log().matches("other: was active, now invalid").count() == round
        });
        assert!(is_linked(&world, "other") && world.task("morning-review")["state"] == "active");
        world.edit(&file, "enabeld: no\n", "");
        eventually("it is back", || {
            daemon.log().matches("other: was invalid, now active").count() == round
        });
    }
}

#[test]
fn folders_that_are_deleted_and_made_again_are_watched_again() {
    let world = World::new();
    world.skill("first", "");
    let _daemon = world.daemon(&[]);
    for (round, folder) in [".agents/skills", ".agents", ""].into_iter().enumerate() {
        fs::remove_dir_all(world.path(folder)).unwrap();
        let (name, later) = (format!("new-{round}"), format!("later-{round}"));
        let file = world.skill(&name, "");
        eventually("the new skill is linked", || is_linked(&world, &name));
        world.skill(&later, "");
        world.edit(&file, "description", "cron: '@daily'\ndescription");
        converges(&world);
        assert!(is_linked(&world, &later) && !is_linked(&world, "first"));
    }
    fs::remove_dir_all(world.path(".claude")).unwrap();
    eventually("the links are repaired", || is_linked(&world, "new-2"));
}

#[test]
fn commits_checkouts_and_merges_move_the_revision() {
    let world = World::new();
    let _daemon = world.daemon(&[]);
    let is_at = |revision: &str| {
        eventually("the revision shows", || {
            world.json(&["status"])["projects"][0]["revision"] == revision
        })
    };
    world.write(".gitignore", ".claude\n");
    world.git(&["init"]);
    let first = world.commit();
    is_at(&first);

    world.git(&["switch", "--create", "feature/x"]);
    world.git(&["pack-refs", "--all"]);
    world.skill("on-branch", "cron: '@daily'");
    let second = world.commit();
    is_at(&second);
    world.git(&["switch", "main"]);
    is_at(&first);
    converges(&world);
    assert!(!is_linked(&world, "on-branch"));
    world.git(&["merge", "feature/x"]);
    is_at(&second);
    converges(&world);
    assert!(is_linked(&world, "on-branch"));
}

#[test]
fn sources_behind_links_are_watched() {
    let world = World::new();
    world.write("../shelf/linked/SKILL.md", "---\nname: linked\ndescription: x\n---\nx");
    world.write("../shelf/config.json", "{}");
    std::os::unix::fs::symlink(
        world.root.join("shelf/linked"),
        world.path(".agents/skills/linked"),
    )
    .unwrap();
    fs::create_dir(world.home("")).unwrap();
    std::os::unix::fs::symlink(world.root.join("shelf/config.json"), world.home("config.json"))
        .unwrap();
    let daemon = world.daemon(&[]);

    world.edit("../shelf/linked/SKILL.md", "description", "cron: '@daily'\ndescription");
    daemon.logs("create task linked");
    world.edit("../shelf/config.json", "{}", r#"{"scheduler": {"retentionCount": 3}}"#);
    daemon.logs("settings changed: scheduler.retentionCount");
}

#[test]
fn lost_events_are_covered() {
    let world = World::new();
    let daemon = world.daemon(&[]);
    daemon.signal(Signal::STOP);
    // More events than the kernel queues, so that those which matter are dropped.
    let limit = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events")
        .map_or(0, |limit| limit.trim().parse().unwrap());
    let mut noise = ["a", "b"].map(|name| fs::File::create(world.path(name)).unwrap());
    (0..limit + 100)
        .for_each(|count: usize| std::io::Write::write_all(&mut noise[count % 2], b"x").unwrap());
    world.skill("unseen", "");
    daemon.signal(Signal::CONT);
    eventually("the skill is linked", || is_linked(&world, "unseen"));
}

#[test]
fn settings_apply_live_and_a_broken_file_keeps_the_last_good_ones() {
    let world = World::new();
    world.write("../second/.agents/skills/a/SKILL.md", "a");
    let daemon = world.daemon(&[]);
    world.ok(&["project", "add", "../second"]);
    assert!(world.path("../second/.claude/skills/a").is_symlink());

    let good = world.read(world.home("config.json"));
    world.write(world.home("config.json"), "{ nonsense");
    daemon.logs("not valid JSON");
    world.write("../second/.agents/skills/b/SKILL.md", "b");
    eventually("the second project is still watched", || {
        world.path("../second/.claude/skills/b").is_symlink()
    });

    world.write(world.home("config.json"), good);
    world.ok(&["project", "remove", "second"]);
    world.ok(&["config", "set", "harness.autoSync", "false"]);
    daemon.logs("settings changed: harness.autoSync");
    world.skill("manual", "cron: '@daily'");
    daemon.logs("create task manual");
    assert!(!is_linked(&world, "manual"));
    assert_eq!(world.json(&["status"])["projects"].as_array().unwrap().len(), 1);
}

#[test]
fn no_tasks_pauses_every_task() {
    let world = World::example("starter");
    world.ok(&["approve", "--all"]);
    let _daemon = world.daemon(&["--no-tasks"]);
    assert_eq!(world.task("morning-review")["state"], "paused");
    world.run(&["task", "trigger", "morning-review"]).exits(1).says("scheduler is off");
}

#[test]
fn the_log_is_rotated_by_size_between_entries() {
    let mut world = World::new();
    world.set_env("LOG_LEVEL", "debug");
    world.write(
        world.home("config.json"),
        r#"{"logging": {"maxLogSizeKb": 100, "maxLogFiles": 1}}"#,
    );
    (0..1200).for_each(|number| {
        world.write(format!(".agents/skills/s{number}/SKILL.md"), "no frontmatter")
    });
    assert!(world.daemon(&[]).stop());

    let logs: Vec<_> = fs::read_dir(world.home("logs"))
        .unwrap()
        .map(|entry| world.read(entry.unwrap().path()))
        .collect();
    assert_eq!(logs.len(), 2);
    assert!(logs.iter().all(|log| log.len() < 101 << 10
        && log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok())));
}

#[cfg(target_os = "linux")]
#[test]
fn a_deep_home_folder_still_has_a_socket() {
    let mut world = World::new();
    world.set_env("DORK_HOME", world.root.join("deep".repeat(40)).to_str().unwrap());
    let _daemon = world.daemon(&[]);
    assert_eq!(world.json(&["status"])["daemon"]["running"], true);
}

#[test]
fn a_source_folder_that_was_moved_aside_is_not_made_again() {
    let world = World::example("starter");
    let daemon = world.daemon(&[]);
    fs::rename(world.path(".agents"), world.path("aside")).unwrap();
    daemon.logs("its file is gone");
    assert!(!world.path(".agents").exists());

    world.write(".env", "DORKOS_TASKS_ENABLED=false");
    daemon.logs("settings changed: scheduler.enabled");
}

#[test]
fn a_term_during_the_start_stops_it_cleanly() {
    let world = World::example("starter");
    // With the lock taken, the daemon waits at the first step of its start.
    world.write(world.home("daemon.lock"), "not yet opened");
    let lock = fs::File::open(world.home("daemon.lock")).unwrap();
    lock.lock().unwrap();
    let mut daemon = world.dorkos(&[]).stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("it opens the lock", || world.read(world.home("daemon.lock")).is_empty());
    rustix::process::kill_process(rustix::process::Pid::from_child(&daemon), Signal::TERM).unwrap();
    drop(lock);
    assert!(wait_for("it stops", 25, || daemon.try_wait().unwrap()).success());
}

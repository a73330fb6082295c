//! Disks, folders and a database that fail. The suite has its own mounts.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::{World, differences, eventually, finish};

/// A small disk of its own at a folder.
struct Drive<'a>(&'a World, &'a Path);

impl<'a> Drive<'a> {
    fn at(world: &'a World, folder: &'a Path) -> Self {
        fs::create_dir_all(folder).unwrap();
        let drive = Self(world, folder);
        drive.mount(&["-t", "tmpfs", "-o", "size=4m", "drive"]);
        drive
    }

    fn mount(&self, args: &[&str]) {
        finish(self.0.command("/bin/mount").args(args).arg(self.1)).exits(0);
    }

    fn fill(&self) {
        assert!(fs::write(self.1.join("filler"), vec![1; 5 << 20]).is_err());
    }

    fn make_room(&self) {
        fs::remove_file(self.1.join("filler")).unwrap();
    }
}

impl Drop for Drive<'_> {
    fn drop(&mut self) {
        let _ = self.0.command("/bin/umount").arg("--lazy").arg(self.1).status();
    }
}

#[track_caller]
fn gets_linked(world: &World, skill: &str) {
    eventually("the skill is linked", || world.path(".claude/skills").join(skill).is_symlink());
}

#[test]
fn a_full_or_read_only_disk_is_named_cuts_no_file_short_and_is_caught_up_with() {
    let world = World::new();
    let drive = Drive::at(&world, &world.project);
    world.skill("a", "");
    world.write(".mcp.json", r#"{"mcpServers": {"mine": {"command": "m"}}}"#);
    world.ok(&["harness", "sync"]);
    world.write(".agents/mcp.json", r#"{"mcpServers": {"ours": {"command": "o"}}}"#);
    let before = world.tree();

    drive.fill();
    world.run(&["harness", "sync"]).exits(2).says("No space left");
    drive.make_room();
    drive.mount(&["-o", "remount,ro"]);
    assert_ne!(world.run(&["harness", "sync"]).says("Read-only file system").code, 0);
    assert_eq!(differences(&before, &world.tree()), "");

    let daemon = world.daemon(&[]);
    daemon.logs("Read-only file system");
    drive.mount(&["-o", "remount,rw"]);
    // No event tells of this, so it takes a retry.
    eventually("the server is projected", || world.read(".mcp.json").contains("ours"));
}

#[test]
fn the_daemon_outlasts_a_full_home_disk() {
    let world = World::new();
    let home = world.home("");
    let drive = Drive::at(&world, &home);
    let daemon = world.daemon(&[]);
    drive.fill();
    world.skill("a", "cron: '0 0 1 1 *'");
    daemon.logs("its disk may be full");
    drive.make_room();
    gets_linked(&world, "a");
    eventually("the task is recorded", || world.json(&["plan"])["changes"] == json!([]));
    assert!(daemon.stop());
}

#[test]
fn a_project_whose_drive_goes_away_keeps_its_approvals_and_gets_nothing_written_in_its_place() {
    let world = World::new();
    world.skill("a", "cron: '0 0 1 1 *'");
    world.ok(&["project", "add"]);
    world.ok(&["approve", "a"]);
    let mut command = world.dorkos(&[]);
    command.current_dir(&world.root);
    let daemon = world.daemon_by(command);

    // An empty disk over it looks just like its mount point does once the drive is out.
    let cover = Drive::at(&world, &world.project);
    eventually("the task is held", || {
        world
            .json(&["task", "list"])
            .as_array()
            .unwrap()
            .iter()
            .all(|task| task["state"] != "active")
    });
    world.ok(&["apply"]);
    assert_eq!(world.tree(), Default::default());
    drop(cover);
    world.skill("b", "");
    gets_linked(&world, "b");
    assert_eq!(world.task("a")["state"], "active");
    assert!(daemon.stop());
}

#[test]
fn with_no_watches_left_it_polls_and_says_so() {
    let world = World::new();
    let mut command = world.command("/usr/bin/unshare");
    // The limit is that of a new user namespace, not the machine's.
    let script = r#"echo 2 >/proc/sys/user/max_inotify_watches && exec "$0""#;
    command.args(["--map-root-user", "/bin/sh", "-c", script, env!("CARGO_BIN_EXE_dorkos")]);
    let daemon = world.daemon_by(command);
    daemon.logs("so they are polled");
    world.skill("a", "");
    gets_linked(&world, "a");
    world.ok(&["status"]).says("poll");
}

#[test]
fn link_cycles_and_pipes_are_named_and_hold_nothing_up() {
    let world = World::new();
    world.skill("a", "");
    for (link, target) in [("skills/loop", "loop"), ("skills/a/up", ".."), ("rules", "rules")] {
        std::os::unix::fs::symlink(target, world.path(".agents").join(link)).unwrap();
    }
    fs::create_dir(world.path(".agents/skills/pipe")).unwrap();
    finish(world.command("/usr/bin/mkfifo").args([
        ".agents/skills/pipe/SKILL.md",
        ".mcp.json",
        ".env",
    ]))
    .exits(0);
    world.run(&["validate"]).exits(1).says("not an ordinary file").says("skills/loop");
    let daemon = world.daemon(&[]);
    world.skill("b", "");
    gets_linked(&world, "b");
    assert!(daemon.stop());
}

#[test]
fn a_damaged_database_is_kept_and_the_advice_restores_it() {
    let world = World::new();
    world.skill("a", "cron: '0 0 1 1 *'");
    world.ok(&["approve", "a"]);
    let daemon = world.daemon(&[]);
    world.ok(&["apply"]);
    assert!(daemon.stop());

    assert_eq!(world.home("state.db-wal").metadata().map_or(0, |log| log.len()), 0);
    let (file, good) = (world.home("state.db"), fs::read(world.home("state.db")).unwrap());
    for kept in [0, 8192] {
        let damaged = [&good[..kept], &vec![0x55; good.len() - kept]].concat();
        fs::write(&file, &damaged).unwrap();
        for command in [&["status"][..], &["task", "runs"], &["doctor"], &[]] {
            world.run(command).exits(2).says("state.db is damaged").says("backups/");
        }
        assert!(fs::read(&file).unwrap() == damaged);
    }
    fs::copy(world.home("backups/state-daily.db"), &file).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&file.metadata().unwrap()) & 0o777, 0o600);
    assert_eq!(world.task("a")["state"], "active");

    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 999).unwrap();
    world.run(&["status"]).exits(2).says("upgrade dorkos");
}

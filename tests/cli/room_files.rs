//! A room's repository: the agents' copies, merging and tidying.

use std::path::PathBuf;

use dorkos::spec::config::TrustStop;
use serde_json::json;

use crate::rooms::Stage;
use crate::support::team::assert_has;

const MERGED: &str = "Merged, and the room is told.";

/// A room with files, where only a mention starts a turn.
fn with_files(agents: &[&str], settings: &[(&str, u32)]) -> Stage {
    let stage = Stage::with(agents);
    stage.configure("rooms.engagedWindowPosts", 0);
    settings.iter().for_each(|(key, value)| stage.configure(&format!("rooms.repo.{key}"), value));
    stage.ok(&["room", "files", "init", "r"]);
    stage
}

impl Stage {
    fn copy_of(&self, agent: &str) -> PathBuf {
        self.call(agent).surroundings.folder.unwrap()
    }

    fn work(&self, agent: &str, step: &str) -> String {
        self.tool_of(agent, &format!("room_{step}"), json!({"room": "r", "summary": "--my work"}))
    }

    fn share(&self, agent: &str) -> String {
        assert_eq!(self.work(agent, "save"), "Saved.");
        self.work(agent, "merge")
    }

    fn on_main(&self, file: &str) -> PathBuf {
        self.home("rooms/r/repo").join(file)
    }
}

#[test]
fn room_md_moves_into_the_files_and_is_then_read_from_the_commit() {
    let stage = Stage::with(&["ann"]);
    stage.write(stage.home("rooms/r/ROOM.md"), "First.");
    stage.run(&["room", "files", "status", "r"]).exits(1).says("has no files");
    assert_eq!(stage.json(&["room", "files", "init", "r"])["files"], json!(["ROOM.md"]));
    stage.run(&["room", "files", "init", "r"]).exits(1).says("already");

    stage.write(stage.on_main("ROOM.md"), "Second.");
    assert_has(&stage.call("ann").surroundings.context, "\nFirst.\n");
    stage.commit_in_room("r");
    let commit =
        stage.json(&["room", "files", "status", "r"])["commit"].as_str().unwrap()[..7].to_owned();
    assert_has(
        &stage.call("ann").surroundings.context,
        &format!("room=\"r\" commit=\"{commit}\">\nSecond.\n"),
    );
    assert_eq!(stage.read(stage.copy_of("ann").join("ROOM.md")), "Second.");

    stage.configure("rooms.repo.maxRoomMdBytes", 6);
    assert_has(&stage.call("ann").surroundings.context, "ROOM.md is not shown");
    stage.write(stage.home("rooms/r/ROOM.md"), "In the old place.");
    stage.ok(&["status"]).says("is not read; commit it in repo/");

    stage.configure("rooms.repo.enabled", false);
    assert_eq!(stage.call("ann").surroundings.folder, None);
    assert_has(&stage.work("ann", "merge"), "rooms.repo.enabled");
    stage.run(&["room", "files", "init", "team"]).exits(1).says("rooms.repo.enabled");
}

#[test]
fn no_turn_starts_among_files_that_would_start_programs() {
    let stage = with_files(&["ann"], &[]);
    stage.write(stage.on_main(".mcp.json"), "{}");
    stage.commit_in_room("r");
    let _daemon = stage.daemon(&[]);
    stage.ok(&["room", "post", "r", "@ann", "--wait"]).says(".mcp.json names, unasked");
}

#[test]
fn an_agent_edits_its_copy_unasked_but_on_codex_only_once_that_is_acknowledged() {
    let stage = with_files(&["ann", "bob"], &[]);
    stage.ok(&["agent", "update", "bob", "--runtime", "codex"]);
    let stops = || ["ann", "bob"].map(|agent| stage.call(agent).surroundings.stop);
    assert_eq!(stops(), [TrustStop::Act, TrustStop::Ask]);
    stage.configure("ui.autonomyAcknowledgedAt", "2027-01-01T00:00:00Z");
    assert_eq!(stops(), [TrustStop::Act; 2]);
}

#[test]
fn a_merge_is_refused_until_both_sides_are_in_order() {
    let stage = with_files(&["ann"], &[]);
    stage.write(stage.on_main("draft.md"), "The person's.");
    assert_has(&stage.work("ann", "merge"), "MAIN_CHECKOUT_DIRTY");
    stage.commit_in_room("r");
    assert_has(&stage.work("ann", "merge"), "NOTHING_TO_MERGE: @ann has no copy");
    let copy = stage.copy_of("ann");
    assert_has(&stage.work("ann", "merge"), "NOTHING_TO_MERGE: the copy holds nothing");

    stage.write(copy.join("draft.md"), "Ann's.");
    assert_has(&stage.work("ann", "merge"), "UNCOMMITTED_WORK");
    stage.write(stage.on_main("draft.md"), "The person's, again.");
    stage.commit_in_room("r");
    assert_has(&stage.share("ann"), "BEHIND_MAIN");
    assert_has(&stage.work("ann", "update"), "MERGE_CONFLICT: settle draft.md");
    assert_has(&stage.work("ann", "save"), "still has conflict markers");
    assert_has(&stage.work("ann", "merge"), "UNCOMMITTED_WORK");

    stage.write(copy.join("draft.md"), "Both.");
    assert_eq!(stage.share("ann"), MERGED);
    assert_eq!(stage.read(stage.on_main("draft.md")), "Both.");
    let parents =
        stage.git(&["-C", stage.on_main("").to_str().unwrap(), "log", "-1", "--format=%p"]);
    assert_eq!(parents.split(' ').count(), 2);
    assert_has(&stage.posts("r").pop().unwrap(), "dorkos: @ann merged 1 file as ");
}

#[test]
fn a_merge_never_writes_over_a_file_that_the_person_keeps_out_of_git() {
    let stage = with_files(&["ann"], &[]);
    stage.write(stage.on_main(".gitignore"), "notes\n");
    stage.write(stage.on_main("notes"), "The person's.");
    stage.commit_in_room("r");
    let copy = stage.copy_of("ann");
    stage.write(copy.join(".gitignore"), "");
    stage.write(copy.join("notes"), "Ann's.");
    assert_has(&stage.share("ann"), "MERGE_CONFLICT");
    assert_eq!(stage.read(stage.on_main("notes")), "The person's.");
}

#[test]
fn links_submodules_and_sizes_are_checked_against_the_limits_that_the_room_was_made_under() {
    let stage = with_files(&["ann"], &[("maxFileBytes", 10), ("maxRepoBytes", 25)]);
    stage.configure("rooms.repo.maxFileBytes", 1);
    stage.configure("rooms.repo.maxRepoBytes", 1000);
    let copy = stage.copy_of("ann");
    let nested = copy.join("nested");
    stage.git(&["init", nested.to_str().unwrap()]);
    stage.git(&["-C", nested.to_str().unwrap(), "commit", "--allow-empty", "--message", "Mine"]);
    std::os::unix::fs::symlink("../../room.json", copy.join("link")).unwrap();
    stage.write(copy.join("large"), "0123456789a");
    ["a", "b", "c"].iter().for_each(|name| stage.write(copy.join(name), "0123456789"));

    for (refusal, cause) in [
        ("SUBMODULE_NOT_ALLOWED: nested", "nested"),
        ("SYMLINK_ESCAPES_REPO: link", "link"),
        ("FILE_TOO_LARGE: large", "large"),
        ("REPO_CAP_EXCEEDED", "c"),
    ] {
        assert_has(&stage.share("ann"), refusal);
        assert!(!stage.on_main("a").exists());
        dorkos::source::files::remove_tree(&copy.join(cause)).unwrap();
    }
    std::os::unix::fs::symlink("a", copy.join("link")).unwrap();
    assert_eq!(stage.share("ann"), MERGED);
    assert_eq!(stage.json(&["room", "files", "status", "r"])["files"], json!(["a", "b", "link"]));
}

#[test]
fn agents_that_merge_at_once_lose_nothing() {
    let agents = ["ann", "bob", "cat"];
    let stage = with_files(&agents, &[]);
    for agent in agents {
        stage.write(stage.copy_of(agent).join(agent), agent);
        assert_eq!(stage.work(agent, "save"), "Saved.");
    }
    let world = &*stage;
    let merge = |agent| {
        let call = |tool| world.tool_of(agent, tool, json!({"room": "r", "summary": ""}));
        // Each can be overtaken by the two others at most.
        let is_merged = (0..3).any(|_| {
            let answer = call("room_merge");
            if answer != MERGED {
                assert_has(&answer, "BEHIND_MAIN");
                assert_has(&call("room_update"), "has all of main");
            }
            answer == MERGED
        });
        assert!(is_merged);
    };
    std::thread::scope(|threads| {
        agents.into_iter().for_each(|agent| drop(threads.spawn(move || merge(agent))))
    });
    assert_eq!(agents.map(|agent| stage.read(stage.on_main(agent))), agents);
    assert_eq!(stage.posts("r").iter().filter(|post| post.contains("merged 1 file")).count(), 3);
}

#[test]
fn a_merge_gives_up_on_a_queue_that_does_not_move() {
    let stage = with_files(&["ann"], &[("mergeQueueWaitMs", 1000)]);
    stage.write(stage.copy_of("ann").join("a"), "");
    let other_merge = std::fs::File::open(stage.home("rooms/r/merge.lock")).unwrap();
    other_merge.lock().unwrap();
    assert_has(&stage.share("ann"), "MERGE_QUEUE_TIMEOUT");
    other_merge.unlock().unwrap();
    assert_eq!(stage.json(&["room", "files", "merge", "r", "ann"])["files"], json!(["a"]));
}

#[test]
fn only_a_copy_that_is_idle_clean_and_merged_is_tidied() {
    let agents = ["spare", "unsaved", "unmerged", "ignored", "recent"];
    let stage = with_files(&agents, &[("worktreeReapDays", 2)]);
    stage.write(stage.on_main(".gitignore"), "*.log\n");
    stage.commit_in_room("r");
    let copies = agents.map(|agent| stage.copy_of(agent));
    for (copy, file) in copies.iter().zip(["shared", "draft", "saved", "run.log"]) {
        stage.write(copy.join(file), "Work.");
    }
    assert_eq!(stage.share("spare"), MERGED);
    assert_eq!(stage.work("unmerged", "save"), "Saved.");
    let left_after_a_day = || {
        stage.pass_minutes(25 * 60);
        dorkos::rooms::files::tidy(&stage.ctx(), &stage.store());
        copies.each_ref().map(|copy| copy.exists())
    };
    assert_eq!(left_after_a_day(), [true; 5]);
    stage.copy_of("recent");
    assert_eq!(left_after_a_day(), [false, true, true, true, true]);
    assert_eq!(stage.read(stage.copy_of("spare").join("shared")), "Work.");
}

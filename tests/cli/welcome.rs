//! The notes that agents leave for a person who was away.

use crate::rooms::Stage;
use crate::support::finish;
use crate::support::team::assert_has;

/// Ann's task finished twice, Bob's failed, and Cat's ran before the person left. Dan has none.
fn with_news() -> Stage {
    let stage = Stage::with(&["ann", "bob", "cat", "dan"]);
    for agent in ["ann", "bob", "cat"] {
        let file = stage.agent_folder(agent).join(format!(".dork/tasks/{agent}-job/SKILL.md"));
        stage.write(file, "---\ndescription: A job.\ncron: 0 9 * * *\n---\nDo it.\n");
    }
    stage.ok(&["apply"]);
    for (agent, status, minutes_ago) in [
        ("cat", "completed", 400),
        ("bob", "failed", 30),
        ("ann", "completed", 20),
        ("ann", "completed", 10),
    ] {
        let sql = "INSERT INTO runs (task, status, trigger, finished_at, details)
            SELECT id, ?, 'schedule', (unixepoch() - 60 * ?) * 1000, json_object('runtime', 'claude-code', 'summary', 'Said so.') FROM tasks WHERE file LIKE ?";
        assert_eq!(
            stage.store().change(sql, (status, minutes_ago, format!("%/{agent}-job/%"))).unwrap(),
            1
        );
    }
    stage
}

fn leave_for(stage: &Stage, minutes: u32) {
    let sql = "UPDATE presence SET seen_at = (unixepoch() - 60 * ?) * 1000";
    assert_eq!(stage.store().change(sql, [minutes]).unwrap(), 1);
}

fn asked(stage: &Stage) -> usize {
    std::iter::from_fn(|| stage.next_errand()).count()
}

#[test]
fn only_agents_with_news_leave_a_line_and_only_once() {
    let stage = with_news();
    leave_for(&stage, 239);
    assert!(stage.posts("team").is_empty());

    leave_for(&stage, 241);
    stage.ok(&["status", "--json"]);
    finish(stage.dorkos(&["status"]).env("CLAUDECODE", "1")).exits(0);
    stage.ok(&["status"]).says("Welcome back. 2 agents left you a note");
    assert!(!stage.ok(&["status"]).stdout.contains("Welcome"));
    assert_eq!(
        stage.posts("team"),
        [
            "bob: While you were away: bob-job failed (Said so.)",
            "ann: While you were away: ann-job finished, the last of 2 runs (Said so.)"
        ]
    );
    assert_eq!(asked(&stage), 2);
}

#[test]
fn the_person_can_answer_a_note_and_its_agent_is_shown_what_it_said() {
    let stage = with_news();
    stage.configure("welcomeBack.offersEnabled", false);
    stage.configure("welcomeBack.maxPosts", 1);
    leave_for(&stage, 241);
    assert_eq!((stage.posts("team").len(), asked(&stage)), (1, 0));
    assert_eq!(stage.post("team", "Why?"), "bob");
    assert_has(&stage.answer("Because.").unwrap().1.message, "bob-job failed");
}

#[test]
fn the_switch_the_threshold_and_a_silent_seat_each_keep_notes_back() {
    let stage = with_news();
    let notes_after = |minutes| {
        leave_for(&stage, minutes);
        stage.posts("team").len()
    };
    stage.configure("welcomeBack.enabled", false);
    assert_eq!(notes_after(300), 0);
    stage.configure("welcomeBack.enabled", true);
    stage.configure("welcomeBack.absenceThresholdMinutes", 310);
    assert_eq!(notes_after(300), 0);
    stage.ok(&["room", "member", "team", "bob=silent"]);
    assert_eq!(notes_after(320), 1);
}

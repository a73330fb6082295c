//! The plan, the checks, the review and what follows a merge.

use super::*;

const REWORK: &str = "claimed by hand, at execute";

fn has_file(world: &World, branch: &str, file: &str) -> bool {
    !world.git(&["ls-tree", branch, file]).is_empty()
}

/// A project whose item A-1 has just been broken into a small, a large and a huge step.
fn decomposed(dials: &Value) -> World {
    let world = project(dials);
    ready(&world, "A-1", "decompose", "");
    start(&world, "A-1");
    let steps = ["--subtask=sm:Small", "--subtask=lg:Large", "--subtask=xl:Huge"];
    world.ok(&[&["flow", "report", "A-1", "done", "--summary=Three steps."], &steps[..]].concat());
    world
}

#[test]
fn plan_approval_holds_execute_until_the_person_agrees() {
    let whole = json!({"decomposition.mode": "never"});
    assert_stands(&decomposed(&whole), "A-1", "at execute", &whole);

    let gated = json!({"decomposition.mode": "never", "gates.planApproval": true});
    let world = decomposed(&gated);
    world.ok(&["flow", "tick"]);
    assert_stands(&world, "A-1", "its plan waits for your approval", &gated);
    world.ok(&["flow", "approve", "A-1"]);
    world.ok(&["flow", "tick"]);
    assert_stands(&world, "A-1", "at execute", &gated);
}

#[test]
fn decomposition_says_which_steps_become_items() {
    for (dials, expected) in [
        (json!({}), &["Huge"][..]),
        (json!({"decomposition.subIssueThreshold": "lg"}), &["Large", "Huge"]),
        (json!({"decomposition.mode": "always"}), &["Small", "Large", "Huge"]),
        (json!({"decomposition.mode": "never"}), &[]),
    ] {
        let files = decomposed(&dials).tree();
        let titles: Vec<_> = files
            .values()
            .filter(|text| text.contains("This is a part of A-1"))
            .filter_map(|text| text.lines().find_map(|line| line.strip_prefix("title: ")))
            .map(|title| title.trim_matches('"'))
            .collect();
        assert_eq!(titles, expected, "{dials}");
    }
}

#[test]
fn failed_checks_are_run_again_and_then_send_the_work_back() {
    let (passes, fails) = ("echo >> ~/runs; test -f work", "echo >> ~/runs; test -f other");
    let passes_second_time = "test -s ~/runs; was_run=$?; echo >> ~/runs; exit $was_run";
    for (dials, runs, expected) in [
        (json!({}), 0, IN_REVIEW),
        (json!({"ci.command": passes}), 1, IN_REVIEW),
        (json!({"ci.command": fails}), 2, REWORK),
        (json!({"ci.command": fails, "gates.review.ciRetries": 3}), 4, REWORK),
        (json!({"ci.command": passes_second_time}), 2, IN_REVIEW),
        (json!({"ci.command": passes_second_time, "gates.review.ciRetries": 0}), 1, REWORK),
        (json!({"ci.command": fails, "gates.review.requireCiGreen": false}), 1, IN_REVIEW),
    ] {
        let (world, _) = worked_on(&dials, "work");
        assert_stands(&world, "A-1", expected, &dials);
        world.run(&["flow", "approve", "A-1"]);
        assert_eq!(has_file(&world, "main", "work"), expected == IN_REVIEW, "{dials}");
        let log = std::fs::read_to_string(world.root.join("home/runs")).unwrap_or_default();
        assert_eq!(log.lines().count(), runs, "{dials}");
    }
}

#[test]
fn work_goes_back_only_so_often() {
    for (dials, rounds) in [
        (json!({}), 3),
        (json!({"gates.review.maxReworkRounds": 1}), 1),
        (json!({"gates.review.maxReworkRounds": 0}), 0),
    ] {
        let (world, _) = worked_on(&dials, "work");
        let ask_for_changes = || {
            world.ok(&["flow", "reply", "A-1", "Once more."]);
            world.run(&["flow", "tick"]);
        };
        for round in 0..rounds {
            ask_for_changes();
            assert_stands(&world, "A-1", REWORK, &dials);
            work(&world, "A-1", &format!("round-{round}"));
        }
        ask_for_changes();
        assert_stands(&world, "A-1", "gates.review.maxReworkRounds", &dials);
    }
}

#[test]
fn an_approval_merges_into_the_base_and_clears_the_worktree_away() {
    for (dials, merged_into, keeps_worktree) in [
        (json!({}), &["main"][..], false),
        (json!({"connection.baseBranch": "release"}), &["release"], false),
        (json!({"gates.review.teardownWorktree": false}), &["main"], true),
        (json!({"gates.review.mergeOnApproval": false}), &[], true),
    ] {
        let world = project(&dials);
        world.git(&["branch", "release"]);
        world.write("unreleased", "");
        world.commit();
        ready(&world, "A-1", "execute", "");
        let worktree = work(&world, "A-1", "work");
        world.ok(&["flow", "approve", "A-1"]);
        // Hygiene must leave it at that.
        world.ok(&["flow", "tick"]);
        let mut branches = vec!["main", "release"];
        branches.retain(|branch| has_file(&world, branch, "work"));
        assert_eq!((&branches[..], worktree.exists()), (merged_into, keeps_worktree), "{dials}");
        assert!(!has_file(&world, "release", "unreleased"), "{dials}");
    }
}

#[test]
fn a_change_after_review_needs_a_fresh_approval() {
    for (dials, is_merged) in
        [(json!({}), false), (json!({"gates.review.reapproveOnFunctionalChange": false}), true)]
    {
        let (world, worktree) = worked_on(&dials, "work");
        world.write(worktree.join("work"), "Something else.\n");
        world.git(&["-C", worktree.to_str().unwrap(), "commit", "--all", "--message=Unseen"]);
        world.ok(&["flow", "approve", "A-1"]);
        assert_eq!(has_file(&world, "main", "work"), is_merged, "{dials}");
        assert_stands(&world, "A-1", if is_merged { "not held" } else { IN_REVIEW }, &dials);
    }
}

/// A project whose item A-1 is approved, and conflicts with its base in `file`.
fn in_conflict(dials: &Value, file: &str) -> World {
    let (world, _) = worked_on(dials, file);
    world.write(file, "From the base.\n");
    world.commit();
    world.run(&["flow", "approve", "A-1"]);
    world
}

#[test]
fn only_a_mechanical_conflict_goes_back_to_be_settled() {
    let bounced = "Rebase the branch";
    for (dials, file, expected) in [
        (json!({}), "Cargo.lock", REWORK),
        (json!({}), "main.rs", bounced),
        (json!({"gates.review.onConflict": "always-bounce"}), "Cargo.lock", bounced),
        (json!({"gates.review.onConflict": "never-resolve"}), "Cargo.lock", bounced),
    ] {
        assert_stands(&in_conflict(&dials, file), "A-1", expected, &dials);
    }
}

#[test]
fn a_merge_is_tried_only_so_often() {
    for (dials, expected) in [
        (json!({}), IN_REVIEW),
        (json!({"gates.review.maxMergeAttempts": 1}), "gates.review.maxMergeAttempts"),
    ] {
        let world = in_conflict(&dials, "Cargo.lock");
        work(&world, "A-1", "Cargo.lock");
        assert_stands(&world, "A-1", expected, &dials);
    }
}

#[test]
fn a_finished_project_is_pointed_out_or_closed() {
    for (dials, said, state) in [
        (json!({}), "launch has nothing left open", "state: started"),
        (json!({"gates.projectCompletion": "auto"}), "closed project launch", "state: completed"),
    ] {
        let world = project(&dials);
        let file = finished_project(&world);
        world.ok(&["flow", "tick"]).says(said);
        assert!(world.read(file).contains(state), "{dials}");
    }
}

#[test]
fn a_reviewer_with_an_account_of_their_own_is_handed_what_waits_for_them() {
    for (dials, is_handed_over) in [(json!({}), false), (json!({"identity.reviewer": "ann"}), true)]
    {
        let world = project(&dials);
        ready(&world, "A-1", "execute", "");
        let is_anns = || world.read(item_file("A-1")).contains("assignee: \"ann\"");
        start(&world, "A-1");
        report(&world, "A-1", "blocked").exits(0);
        assert_eq!(is_anns(), is_handed_over, "{dials}");
        world.ok(&["flow", "reply", "A-1", "Go on."]).says("resumed A-1");
        assert!(!is_anns(), "{dials}");
    }
}

#[test]
fn the_marker_signs_our_comments_and_tells_them_from_an_answer() {
    for (dials, marker, expected) in [
        (json!({}), "— 🤖 /flow", "at execute"),
        (json!({"identity.marker": "[robot]"}), "[robot]", "it is blocked"),
    ] {
        let (world, file) = (project(&dials), item_file("A-1"));
        ready(&world, "A-1", "execute", "");
        start(&world, "A-1");
        report(&world, "A-1", "blocked").exits(0);
        assert!(world.read(&file).contains(marker), "{dials}");
        world.write(&file, world.read(&file) + "\nGo on. [robot]\n");
        world.ok(&["flow", "tick"]);
        assert_stands(&world, "A-1", expected, &dials);
    }
}

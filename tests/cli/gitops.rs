//! Projects that follow a ref, and tasks that commits start.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::{World, eventually, find, finish};

const AUDIT: &str = ".agents/skills/audit/SKILL.md";

/// A repository whose one task fires at 09:00.
fn committed() -> (World, String) {
    let world = World::new();
    world.git(&["init"]);
    world.skill("audit", "cron: '0 9 * * *'");
    let first = world.commit();
    (world, first)
}

fn commit_cron(world: &World, cron: &str) -> String {
    world.skill("audit", &format!("cron: '{cron}'"));
    world.commit()
}

/// The live revision, the rejected one, and the task's cron and state, as seen from outside any project.
fn standing(world: &World) -> Value {
    let elsewhere =
        |args: &[&str]| finish(world.dorkos(args).arg("--json").current_dir(&world.root)).json();
    let (status, tasks) = (elsewhere(&["status"]), elsewhere(&["task", "list"]));
    json!([
        status["projects"][0]["revision"],
        status["projects"][0]["rejectedRevision"],
        tasks[0]["cron"],
        tasks[0]["state"]
    ])
}

/// What the daemon itself has armed.
fn armed(world: &World) -> Option<String> {
    let database = rusqlite::Connection::open(world.home("state.db")).unwrap();
    database
        .query_row("SELECT cron FROM tasks WHERE armed_at IS NOT NULL", [], |row| row.get(0))
        .ok()
}

#[test]
fn a_remote_is_followed_through_good_and_bad_commits_an_outage_and_a_pin_with_restarts_between() {
    let (world, first) = committed();
    let (remote, away) = (world.root.join("team.git"), world.root.join("away.git"));
    let url = format!("file://{}", remote.display());
    world.git(&["init", "--bare", remote.to_str().unwrap()]);
    let push = || world.git(&["push", "--force", &url, "main"]);
    push();
    world.run(&["project", "add", &url, "--ref", "mian"]).exits(2).says("no branch or tag");
    world
        .ok(&["project", "add", &url, "--ref", "main", "--trust", "--interval", "1s"])
        .says(&first[..8]);

    // Each state is reached by a running daemon, and found again by the next one.
    let step = |change: &dyn Fn() -> Value| {
        let start = || {
            let mut command = world.dorkos(&[]);
            command.current_dir(&world.root);
            world.daemon_by(command)
        };
        let daemon = start();
        let expected = change();
        eventually(&format!("the state is {expected}"), || {
            standing(&world) == expected && armed(&world).as_deref() == expected[2].as_str()
        });
        drop(daemon);
        let _again = start();
        assert_eq!(
            (standing(&world), armed(&world).as_deref()),
            (expected.clone(), expected[2].as_str())
        );
        expected[0].as_str().unwrap().to_owned()
    };
    let pushed = |cron: &str| (commit_cron(&world, cron), push()).0;
    let good = step(&|| json!([pushed("0 6 * * *"), null, "0 6 * * *", "active"]));
    step(&|| {
        world.skill("other", "cron: '0 1 * * *'");
        json!([good, pushed("0 99 * * *"), "0 6 * * *", "active"])
    });
    let status = world.ok(&["status"]).says("is rejected").says("invalid-cron");
    assert!(status.stdout.contains(&format!("{} stays live", &good[..8])));
    std::fs::remove_dir_all(world.path(".agents/skills/other")).unwrap();
    step(&|| json!([pushed("0 7 * * *"), null, "0 7 * * *", "active"]));
    let forced = step(&|| {
        world.git(&["reset", "--hard", &first]);
        json!([pushed("0 8 * * *"), null, "0 8 * * *", "active"])
    });
    step(&|| {
        std::fs::rename(&remote, &away).unwrap();
        eventually("the outage shows", || {
            world.ok(&["status"]).stdout.contains("cannot be reached")
        });
        json!([forced, null, "0 8 * * *", "active"])
    });
    std::fs::rename(&away, &remote).unwrap();
    step(&|| {
        world.ok(&["project", "pin", &good[..8]]);
        json!([good, null, "0 6 * * *", "active"])
    });
    let newest = pushed("0 5 * * *");
    world.ok(&["apply"]);
    step(&|| json!([good, null, "0 6 * * *", "active"]));
    step(&|| {
        world.ok(&["project", "unpin", "team"]);
        json!([newest, null, "0 5 * * *", "active"])
    });

    let history = world
        .ok(&["history", "--limit", "50"])
        .says("audit: 09:00 to 06:00")
        .says("audit: 08:00 to 06:00");
    assert_eq!(history.stdout.matches("rejected commit").count(), 1, "{}", history.stdout);
    let checkout = world.json(&["project", "list"])[0]["path"].as_str().unwrap().to_owned();
    assert!(world.read(format!("{checkout}/{AUDIT}")).contains("0 5 * * *"));
    world
        .run(&["task", "create", "new", "--prompt", "Go.", "--dir", &checkout])
        .exits(1)
        .says("in a clone of your own");
    world.ok(&["project", "remove", &url]);
    assert_eq!(world.json(&["project", "list"]), json!([]));
}

#[test]
fn what_changed_in_our_checkout_is_put_aside_when_a_commit_changes_it_too() {
    let (world, _) = committed();
    world.write("api/.dork/MEMORY.md", "- Old.\n");
    world.commit();
    let url = format!("file://{}", world.project.display());
    let added = world.json(&["project", "add", &url, "--folder", "api"]);
    let memory = format!("{}/.dork/MEMORY.md", added["path"].as_str().unwrap());
    world.write(&memory, "- Noted here.\n");
    world.write("api/.dork/MEMORY.md", "- Committed.\n");
    world.commit();
    world.ok(&["apply"]);
    assert_eq!(world.read(&memory), "- Committed.\n");
    assert!(
        world
            .git(&["-C", added["path"].as_str().unwrap(), "stash", "show", "-p"])
            .contains("Noted here")
    );
}

#[test]
fn a_followed_folder_takes_what_runs_from_the_ref_and_projections_from_the_working_tree() {
    let (world, _) = committed();
    world.write(".dork/NOPE.md", "COMMITTED-MARK\n");
    world.write(".agents/harness.manifest.json", r#"{"harnesses": ["claude-code"]}"#);
    let live = world.commit();
    world.ok(&["project", "add", "--ref", "main", "--trust"]);
    let daemon = world.daemon(&[]);

    world.git(&["checkout", "-b", "wip"]);
    commit_cron(&world, "* * * * *");
    world.write(AUDIT, "---\ncron: half");
    world.write(".dork/NOPE.md", "EDITED-MARK\n");
    world.write(".mcp.json", "{ broken");
    world.skill("fresh", "");
    eventually("the new skill is projected", || world.path(".claude/skills/fresh").exists());
    assert_eq!(standing(&world), json!([live, null, "0 9 * * *", "active"]));
    world.ok(&["agent", "prompt"]).says("COMMITTED-MARK");
    world
        .ok(&["task", "create", "made", "--prompt", "Go."])
        .says("made is not live yet")
        .says("once it is committed");

    // An amend, with the refs packed, made from a linked worktree.
    world.git(&["pack-refs", "--all"]);
    world.git(&["worktree", "add", "../linked", "main"]);
    world.edit(&format!("../linked/{AUDIT}"), "0 9", "0 6");
    world.git(&["-C", "../linked", "commit", "--all", "--amend", "--no-edit"]);
    daemon.logs("09:00 to 06:00");
    assert_eq!(
        standing(&world),
        json!([world.git(&["rev-parse", "main"]), null, "0 6 * * *", "active"])
    );
}

#[test]
fn a_subfolder_of_a_repository_with_no_commit_yet_goes_live_with_its_first() {
    for format in [&["init"][..], &["init", "--object-format=sha256", "--ref-format=reftable"]] {
        let mut world = World::new();
        // Older gits have no reftable.
        if world
            .command(world.root.join("bin/git"))
            .args(format)
            .output()
            .is_ok_and(|ran| !ran.status.success())
        {
            world.git(&format[..2]);
        }
        world.project = world.path("services/api");
        world.skill("audit", "cron: '0 9 * * *'");
        world.ok(&["project", "add", "--ref", "main", "--trust"]).says("names no commit");
        let _daemon = world.daemon(&[]);
        assert_eq!(standing(&world), json!([null, null, null, null]));
        let first = world.commit();
        eventually("it is live", || {
            standing(&world) == json!([first, null, "0 9 * * *", "active"])
                && armed(&world).is_some()
        });

        // Losing the whole project is taken for a mistake.
        world.git(&["rm", "-r", "--cached", ".agents"]);
        world.git(&["commit", "--message", "Oops"]);
        world.ok(&["status"]).says("no .dork or .agents");
        assert_eq!(standing(&world)[3], "active");
    }
}

#[test]
fn a_commit_is_read_through_its_links() {
    let (world, _) = committed();
    std::fs::rename(world.path(".agents/skills/audit"), world.path("audit")).unwrap();
    symlink("../../audit", world.path(".agents/skills/audit")).unwrap();
    symlink("/somewhere/else", world.path(".agents/skills/outside")).unwrap();
    world.commit();
    world.ok(&["project", "add", "--ref", "main", "--trust"]);
    let _daemon = world.daemon(&[]);
    for (from, to) in [("0 9", "0 6"), ("0 6", "0 7")] {
        world.edit("audit/SKILL.md", from, to);
        world.commit();
        eventually("the edit behind the link is live", || {
            armed(&world) == Some(format!("{to} * * *"))
        });
    }
    world.ok(&["plan", "--ref", "HEAD", "--from", "HEAD^"]).says("audit: 06:00 to 07:00");
}

#[test]
fn trust_does_not_reach_a_pin_from_another_branch_and_a_bad_commit_cannot_be_pinned() {
    let (world, _) = committed();
    world.run(&["project", "pin", "HEAD"]).exits(1);
    world.ok(&["project", "add", "--ref", "main", "--trust"]);
    world.git(&["checkout", "-b", "proposal"]);
    let other = commit_cron(&world, "0 6 * * *");
    commit_cron(&world, "never");
    world
        .run(&["project", "pin", "proposal"])
        .exits(1)
        .says("invalid-cron")
        .says("nothing was pinned");
    world.run(&["project", "pin", "nowhere"]).exits(2).says("nothing was pinned");
    world.ok(&["project", "pin", "proposal^"]);
    assert_eq!(standing(&world), json!([other, null, "0 6 * * *", "pending_approval"]));
    world.ok(&["project", "unpin"]);
    assert_eq!(world.json(&["project", "add", "--ref", "proposal"])["trust"], false);
}

#[test]
fn nothing_is_acted_on_in_the_middle_of_a_checkout_or_a_rebase() {
    let (world, _) = committed();
    world.write(".agents/harness.manifest.json", r#"{"harnesses": ["claude-code"]}"#);
    world.commit();
    world.ok(&["project", "add", "--trust"]);
    let daemon = world.daemon(&[]);
    let has_caught_up = |mark: &str| {
        world
            .write(world.home(&format!("skills/{mark}/SKILL.md")), "---\ncron: '@daily'\n---\nGo.");
        daemon.logs(&format!("task {mark}"));
    };

    world.write(".git/index.lock", "");
    world.skill("audit", "cron: '0 1 * * *'");
    has_caught_up("one");
    assert_eq!(armed(&world).unwrap(), "0 9 * * *");
    world.skill("audit", "cron: '0 6 * * *'");
    std::fs::remove_file(world.path(".git/index.lock")).unwrap();
    daemon.logs("09:00 to 06:00");

    world.skill("late", "");
    world.commit();
    eventually("it is projected", || world.path(".claude/skills/late").exists());
    world.provide("sed");
    world.git(&[
        "-c",
        "sequence.editor=sed -i.old '1s/.*/break/'",
        "rebase",
        "--interactive",
        "HEAD^",
    ]);
    assert!(world.read(AUDIT).contains("0 9"));
    has_caught_up("two");
    world.run(&["apply"]).exits(1).says("a rebase is under way");
    assert_eq!(armed(&world).unwrap(), "0 6 * * *");
    world.git(&["rebase", "--abort"]);
    world.ok(&["apply"]);
    assert!(
        !daemon.log().contains("06:00 to") && !daemon.log().contains("remove projection"),
        "{}",
        daemon.log()
    );
}

#[test]
fn runs_on_keeps_a_task_to_the_machines_with_its_label() {
    let world = World::new();
    world.skill("audit", "cron: '@daily'\nruns-on: build-box");
    assert_eq!(
        (world.task("audit")["state"].clone(), world.json(&["inbox"])),
        (json!("disabled"), json!([]))
    );
    world.ok(&["inbox"]).says("names another machine: audit.");
    world.ok(&["approve", "--all"]).says("names another machine: audit.");
    world.ok(&["config", "set", "scheduler.labels", "gpu,build-box"]);
    assert_eq!(world.task("audit")["state"], "pending_approval");
    world.ok(&["approve", "--all"]);
    assert_eq!(world.task("audit")["state"], "active");
}

#[test]
fn commits_start_a_task_once_a_burst_and_only_those_that_match() {
    let (world, _) = committed();
    // The `when` check ends each run before any agent is needed.
    world.skill("docs", "schedule:\n  on: commit\n  branches: [main, release/*]\n  paths: [src/**/*.rs, guide]\n  when: exit 1");
    world.skill("any", "on: commit\nwhen: exit 1");
    world.commit();
    world.ok(&["approve", "docs", "any"]);
    let mut daemon = world.daemon(&[]);
    let runs = |task| {
        world
            .json(&["task", "runs", task])
            .as_array()
            .unwrap()
            .iter()
            .filter(|run| run["finishedAt"].is_string())
            .cloned()
            .collect::<Vec<_>>()
    };
    let change = |file: &str| {
        world.write(file, ulid::Ulid::generate().to_string());
        world.commit()
    };
    let after = |count: usize| {
        let all_ended = || {
            world
                .json(&["task", "runs"])
                .as_array()
                .unwrap()
                .iter()
                .all(|run| run["finishedAt"].is_string())
        };
        eventually("the burst is answered", || runs("any").len() == count && all_ended());
        runs("docs").len()
    };

    let burst = ["src/a.rs", "README.md", "src/deep/b.rs"].map(change);
    assert_eq!(after(1), 1);
    let run = &runs("docs")[0];
    assert_eq!((&run["trigger"], &run["revision"]), (&json!("commit"), &json!(burst[2])));
    assert_eq!(run["commits"].as_str().unwrap().lines().count(), 2);

    world.git(&["checkout", "-b", "feature"]);
    change("src/a.rs");
    assert_eq!(after(2), 1);
    // What lands while no daemon runs is answered once, by the next.
    drop(daemon);
    world.git(&["checkout", "-b", "release/1"]);
    change("guide/start.md");
    daemon = world.daemon(&[]);
    assert_eq!(after(3), 2);
    drop(daemon);
    assert!(
        find(
            &world.json(&["task", "list"]),
            "schedule",
            "On commits to main, release/* that change src/**/*.rs, guide"
        )
        .is_some()
    );
}

#[test]
fn a_pin_and_its_end_answer_no_commit_twice() {
    let (world, _) = committed();
    world.skill("any", "on: commit\nwhen: exit 1");
    let old = world.commit();
    world.ok(&["project", "add", "--ref", "main", "--trust"]);
    let _daemon = world.daemon(&[]);
    let answered = |count: usize| {
        let mut runs = Vec::new();
        eventually("the commit is answered", || {
            runs = world.json(&["task", "runs", "any"]).as_array().unwrap().clone();
            runs.len() == count && runs.iter().all(|run| run["finishedAt"].is_string())
        });
        runs[0]["commits"].as_str().unwrap().to_owned()
    };
    world.commit();
    answered(1);
    world.ok(&["project", "pin", &old]);
    // The daemon takes note of the tips once they have rested for 3 seconds.
    std::thread::sleep(std::time::Duration::from_secs(4));
    let meanwhile = world.commit();
    world.ok(&["project", "unpin"]);
    assert_eq!(answered(2), format!("{} on main: A change\n", &meanwhile[..8]));
}

#[test]
fn a_pin_is_shown_and_keeps_the_terms_as_they_are() {
    let (world, first) = committed();
    commit_cron(&world, "0 6 * * *");
    world.git(&["branch", "other"]);
    for expression in ["HEAD~1", "main^", &first] {
        world.run(&["project", "add", "--ref", expression]).exits(2).says("no branch or tag");
    }
    world.ok(&["project", "add", "--ref", "main"]);
    world.ok(&["project", "pin", &first]);
    for change in [&["--require-signed"][..], &["--ref", "other"], &["--no-ref"]] {
        world.run(&[&["project", "add"], change].concat()).exits(1).says("project unpin");
    }
    let pinned = format!("pinned at {}", &first[..8]);
    world.ok(&["project", "add", "--trust"]).says(&pinned);
    world.ok(&["project", "list"]).says(&pinned);
    world.ok(&["status"]).says(&format!("follows main @ {}  (pinned)", &first[..8]));
    assert_eq!(standing(&world), json!([first, null, "0 9 * * *", "active"]));

    world.ok(&["project", "unpin"]);
    world.ok(&["project", "add", "--require-signed"]);
    let refused = world
        .run(&["project", "pin", &first])
        .exits(1)
        .says("nothing was pinned: it has no signature");
    assert_eq!(refused.stderr.lines().count(), 1, "{refused:?}");
    assert_eq!(world.json(&["project", "list"])[0]["pinnedRevision"], Value::Null);
}

#[test]
fn a_url_is_registered_once_or_leaves_nothing_and_answers_to_its_name() {
    let (world, _) = committed();
    world.write("api/.dork/NOPE.md", "API-MARK\n");
    world.commit();
    let url = format!("file://{}", world.project.display());
    let add = |flags: &[&str]| world.run(&[&["project", "add", &url], flags].concat());
    add(&["--folder", "nope"]).exits(2).says("no folder nope");
    add(&["--ref", "mian"]).exits(2);
    let gone =
        world.run(&["project", "add", &format!("{url}-gone")]).exits(2).says("cannot be reached");
    assert_eq!(gone.stderr.lines().count(), 1, "{gone:?}");
    assert_eq!(std::fs::read_dir(world.home("checkouts")).unwrap().count(), 0);
    assert_eq!(world.json(&["project", "list"]), json!([]));

    add(&["--folder", "api"]).exits(0);
    finish(world.dorkos(&["agent", "prompt", "--dir", "api"]).current_dir(&world.root))
        .exits(0)
        .says("API-MARK");
    add(&["--require-signed"]).exits(0);
    let listed = world.json(&["project", "list"]);
    assert_eq!(
        json!([listed[0]["name"], listed[0]["requireSigned"], listed[1]]),
        json!(["api", true, null])
    );
    add(&["--folder", "."]).exits(0);
    add(&["--trust"]).exits(1).says("say which with --folder");
}

#[test]
fn doctor_names_a_rejected_commit_and_an_unreachable_remote() {
    let (world, first) = committed();
    let remote = world.root.join("team.git");
    let url = remote.to_str().unwrap();
    world.git(&["clone", "--bare", ".", url]);
    world.ok(&["project", "add", url]);
    let findings = || {
        let checks = world.json(&["doctor"]);
        let of_team =
            checks.as_array().unwrap().iter().filter(|check| check["name"] == "project team");
        of_team.map(|check| format!("{} {}", check["health"], check["detail"])).collect::<Vec<_>>()
    };
    assert_eq!(findings(), [format!(r#""ok" "follows HEAD, at {}""#, &first[..8])]);
    let bad = commit_cron(&world, "never");
    world.git(&["push", url, "main"]);
    assert!(findings()[0].starts_with(&format!(r#""error" "commit {} is rejected"#, &bad[..8])));
    std::fs::remove_dir_all(&remote).unwrap();
    assert!(findings()[1].starts_with(r#""error" "its remote cannot be reached"#));
    assert!(find(&world.json(&["status"])["resources"], "state", "unreachable").is_some());
}

#[test]
fn history_tells_each_task_once_and_cuts_a_large_commit_short() {
    let (world, _) = committed();
    world.ok(&["project", "add", "--ref", "main"]);
    world.ok(&["apply"]);
    (10..40).for_each(|number| drop(world.skill(&format!("job{number}"), "cron: '@daily'")));
    std::fs::remove_dir_all(world.path(".agents/skills/audit")).unwrap();
    world.commit();
    world.ok(&["apply"]);
    // 31 tasks, and a projection of each.
    let short = world.ok(&["history", "--limit", "1"]).says("And 52 more").stdout;
    assert_eq!(short.lines().count(), 13, "{short}");
    let all = world
        .ok(&["history", "--limit", "1", "--all"])
        .says("acceptEdits (pending_approval)")
        .stdout;
    assert_eq!(["task job39", "task audit"].map(|task| all.matches(task).count()), [1, 1], "{all}");
}

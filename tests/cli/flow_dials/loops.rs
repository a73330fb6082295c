//! Which loops run, in what order and when.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::mpsc;

use super::*;
use crate::support::api::Api;
use crate::support::{Daemon, eventually, wait_for};

/// A check that kills the tick which runs it, while `~/fatal` exists.
const FATAL_CHECK: &str = "if test -e ~/fatal; then kill -9 $PPID; fi";

/// Each loop, and what a tick says when it has done its chore.
const CHORES: [(&str, &str); 6] = [
    ("recovery", "recovered A-1"),
    ("inbox", "resumed A-2"),
    ("review", "A-3 has changes requested"),
    ("dispatch", "claimed A-4"),
    ("triage", "took A-5 for triage"),
    ("hygiene", "closed project launch"),
];

/// Leaves A-1 at work, with no tick behind it.
fn orphan(world: &World) {
    world.write("../home/fatal", "");
    ready(world, "A-1", "execute", "");
    work(world, "A-1", "work");
    assert_stands(world, "A-1", "was cut off", &FATAL_CHECK);
}

/// The loops that do their chore in one tick, in the order in which they do.
fn loops_at_work(dials: &Value) -> Vec<&'static str> {
    let world = project(
        &json!({"ci.command": FATAL_CHECK, "autonomy.wipCap.global": 9, "gates.projectCompletion": "auto"}),
    );
    ready(&world, "A-2", "execute", "");
    start(&world, "A-2");
    report(&world, "A-2", "blocked").exits(0);
    ready(&world, "A-3", "execute", "");
    work(&world, "A-3", "work");
    orphan(&world);
    std::fs::remove_file(world.root.join("home/fatal")).unwrap();
    for file in ["A-2", "A-3"].map(item_file) {
        world.write(&file, world.read(&file) + "\n### Ann\n\n@flow Once more.\n");
    }
    ready(&world, "A-4", "execute", "");
    item(&world, "A-5", "labels: [stage/capture]");
    finished_project(&world);
    // Nothing is claimed unless there is an agent to start. What becomes of it is beside the point.
    std::os::unix::fs::symlink(which::which("false").unwrap(), world.root.join("bin/claude"))
        .unwrap();

    world.write(LOCAL_DIALS, nested(dials).to_string());
    world.run(&["flow", "tick"]);
    let said = world.json(&["task", "runs"])[0]["reason"].to_string();
    let mut done: Vec<_> =
        CHORES.iter().filter_map(|(name, news)| Some((said.find(news)?, *name))).collect();
    done.sort_unstable();
    done.into_iter().map(|(_, name)| name).collect()
}

#[test]
fn a_loop_that_is_off_leaves_its_chore() {
    for dial in [
        "loops.recovery.enabled",
        "loops.inbox.enabled",
        "loops.review.enabled",
        "loops.dispatch.enabled",
        "loops.triage.enabled",
        "loops.hygiene.enabled",
    ] {
        let others: Vec<_> =
            CHORES.iter().map(|(name, _)| *name).filter(|name| !dial.contains(name)).collect();
        assert_eq!(loops_at_work(&json!({dial: false})), others, "{dial}");
    }
}

#[test]
fn priorities_order_the_loops() {
    let mut order = CHORES.map(|(name, _)| name);
    assert_eq!(loops_at_work(&json!({})), order);
    // Beyond every default, so that a priority which was ignored would put its loop first.
    let backwards = json!({
        "loops.recovery.priority": 105, "loops.inbox.priority": 104, "loops.review.priority": 103,
        "loops.dispatch.priority": 102, "loops.triage.priority": 101, "loops.hygiene.priority": 100,
    });
    order.reverse();
    assert_eq!(loops_at_work(&backwards), order);
    assert_eq!(loops_at_work(&json!({"loops.hygiene.priority": -1}))[0], "hygiene");
}

#[test]
fn recovery_tries_only_so_often_and_then_blocks_or_gives_up() {
    for (mut dials, retries, label) in [
        (json!({}), 2, "agent/blocked"),
        (json!({"recovery.maxRetries": 0}), 0, "agent/blocked"),
        (json!({"recovery.onExhausted": "escalate"}), 2, "agent/blocked"),
        (json!({"recovery.onExhausted": "abandon"}), 2, "agent/paused"),
    ] {
        dials["ci.command"] = FATAL_CHECK.into();
        let world = project(&dials);
        orphan(&world);
        let is_killed = |_: &u32| world.run(&["flow", "tick"]).code == -1;
        assert_eq!((0..5).take_while(is_killed).count(), retries, "{dials}");
        let text = world.read(item_file("A-1"));
        assert!(text.contains(label), "{dials}: {text}");
    }
}

/// When each loop that has run last did.
fn last_runs(world: &World) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let status = world.json(&["flow", "status"]);
    let loops = status["loops"].as_array().unwrap().iter();
    loops.filter_map(|one| text(&one["name"]).zip(text(&one["lastRun"]))).collect()
}

/// A project whose loops are on, with a cron that fires once in four years.
fn switched_on(dials: &Value) -> World {
    let world = project(dials);
    edit_drain(&world, "0 * * * *", "0 0 29 2 *");
    world.ok(&["flow", "resume"]);
    world
}

fn wait_for_a_pass(world: &World) {
    world.skill("later", "");
    eventually("the daemon has made another pass", || world.path(".claude/skills/later").exists());
}

#[test]
fn in_the_daemons_seat_the_loops_need_no_cron() {
    let world = switched_on(&json!({"gates.projectCompletion": "auto"}));
    let file = finished_project(&world);
    let daemon = world.daemon(&[]);
    wait_for_a_pass(&world);
    assert_eq!(last_runs(&world), []);

    world.write(LOCAL_DIALS, nested(&json!({"autonomy.seat": "daemon"})).to_string());
    daemon.logs("closed project launch");
    assert!(world.read(file).contains("state: completed"));
}

const A_DAY: u64 = 86_400_000;
const INTERVALS: [&str; 6] = [
    "loops.recovery.intervalMs",
    "loops.inbox.intervalMs",
    "loops.review.intervalMs",
    "loops.dispatch.intervalMs",
    "loops.triage.intervalMs",
    "loops.hygiene.intervalMs",
];

/// The daemon's seat, with no loop due a second time within a test.
fn daily_loops() -> Value {
    let mut dials = json!({"autonomy.seat": "daemon"});
    INTERVALS.iter().for_each(|dial| dials[dial] = A_DAY.into());
    dials
}

#[test]
fn each_loop_comes_round_on_its_own_interval() {
    for (dial, (name, _)) in INTERVALS.into_iter().zip(CHORES) {
        let mut dials = daily_loops();
        dials[dial] = 100.into();
        let world = switched_on(&dials);
        let _daemon = world.daemon(&[]);
        let first = wait_for("every loop has run", 25, || {
            Some(last_runs(&world)).filter(|runs| runs.len() == CHORES.len())
        });
        let later = wait_for("a loop runs again", 25, || {
            Some(last_runs(&world)).filter(|runs| *runs != first)
        });
        let again: Vec<_> =
            later.iter().filter(|run| !first.contains(run)).map(|(name, _)| name).collect();
        assert_eq!(again, [name]);
    }
}

/// Serves a GitHub with nothing in it. Returns its address, and a message for each read of its issues.
fn empty_github() -> (String, mpsc::Receiver<()>) {
    let (listener, (read, reads)) = (TcpListener::bind("127.0.0.1:0").unwrap(), mpsc::channel());
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            if head.contains("/issues?") {
                read.send(()).ok();
            }
            write!(stream, "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n[]").ok();
        }
    });
    (url, reads)
}

/// The files tracker is watched instead, so this needs another.
#[test]
fn an_outside_tracker_is_read_at_the_poll_interval() {
    let (url, reads) = empty_github();
    let mut dials = daily_loops();
    dials["tracker"] = "github".into();
    dials["connection.repository"] = "some/thing".into();
    dials["identity.agent"] = "robot".into();
    dials["ingestion.pollIntervalMs"] = A_DAY.into();
    let mut world = switched_on(&dials);
    world.set_env("FLOW_TRACKER_URL", url);
    world.set_env("FLOW_TRACKER_TOKEN", "dummy");
    let _daemon = world.daemon(&[]);
    let await_read = || eventually("the issues are read", || reads.try_recv().is_ok());
    await_read();
    wait_for_a_pass(&world);
    assert_eq!(reads.try_iter().count(), 0);

    world.write(LOCAL_DIALS, nested(&json!({"ingestion.pollIntervalMs": 100})).to_string());
    // More than the change of the dials would bring about by itself.
    (0..4).for_each(|_| await_read());
}

fn signature(secret: &str, body: &str) -> String {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, secret.as_bytes());
    hex::encode(ring::hmac::sign(&key, body.as_bytes()))
}

/// The secret, body and signature of the example in GitHub's docs.
const EXAMPLE: [&str; 3] = [
    "It's a Secret to Everybody",
    "Hello, World!",
    "757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17",
];

fn pushed_to(tracker: &str, url: String) -> (World, Daemon) {
    let mut dials = daily_loops();
    let own = json!({
        "tracker": tracker, "connection.repository": "some/thing", "identity.agent": "robot",
        "ingestion.producer": "webhook", "ingestion.pollIntervalMs": 100,
    });
    dials.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    let mut world = switched_on(&dials);
    world.write(LOCAL_DIALS, nested(&json!({"secrets.webhookSecret": EXAMPLE[0]})).to_string());
    world.set_env("FLOW_TRACKER_URL", url);
    world.set_env("FLOW_TRACKER_TOKEN", "dummy");
    let daemon = world.daemon(&[]);
    (world, daemon)
}

#[test]
fn a_signed_webhook_wakes_the_loops_once_and_slows_the_poll() {
    let (url, reads) = empty_github();
    let (world, daemon) = pushed_to("github", url);
    let await_read = || eventually("the issues are read", || reads.try_recv().is_ok());
    let deliver = |id: &str, body: &str, signature: &str| {
        // As the person's proxy passes it on, with login off.
        let github =
            Api::script(&daemon).with("host", "hooks.example").with("x-github-delivery", id);
        github
            .with("x-hub-signature-256", &format!("sha256={signature}"))
            .send("POST /api/hooks/flow", body.as_bytes())
    };
    let [secret, body, signed] = EXAMPLE;
    await_read();
    deliver("1", body, &signature("another secret", body)).is(401);
    deliver("1", "Hello, World?", signed).is(401);
    wait_for_a_pass(&world);
    assert_eq!(reads.try_iter().count(), 0);

    assert_eq!(deliver("1", body, signed).is(200).json()["duplicate"], false);
    await_read();
    for (id, body) in [("1", body), ("2", body), ("1", "{}")] {
        assert_eq!(deliver(id, body, &signature(secret, body)).is(200).json()["duplicate"], true);
    }
    wait_for_a_pass(&world);
    assert_eq!(reads.try_iter().count(), 0);
}

#[test]
fn linears_webhook_must_be_signed_and_fresh() {
    let (_world, daemon) = pushed_to("linear", empty_github().0);
    for (age_ms, secret, status) in
        [(0, "another secret", 401), (120_000, EXAMPLE[0], 401), (0, EXAMPLE[0], 200)]
    {
        let body = json!({"webhookTimestamp": jiff::Timestamp::now().as_millisecond() - age_ms})
            .to_string();
        let linear = Api::script(&daemon)
            .with("linear-delivery", "1")
            .with("linear-signature", &signature(secret, &body));
        linear.send("POST /api/hooks/flow", body.as_bytes()).is(status);
    }
}

#[test]
fn the_ticks_own_file_says_whether_and_when_it_fires() {
    let world = project(&json!({}));
    let next = || world.task("flow-drain")["nextRun"].as_str().map(|at| at[10..16].to_owned());
    assert_eq!(next(), None);
    edit_drain(&world, "enabled: false", "enabled: true");
    assert!(next().unwrap().ends_with(":00"));
    edit_drain(&world, "0 * * * *", "15 9 * * *");
    assert_eq!(next().unwrap(), "T09:15");
    edit_drain(&world, "timezone: UTC", "timezone: Asia/Tokyo");
    assert_eq!(next().unwrap(), "T00:15");
}

#[test]
fn max_runtime_ends_a_tick() {
    for (limit, gets_to_review) in [("2h", true), ("1s", false)] {
        let world = project(&json!({"ci.command": "sleep 2"}));
        world.provide("sleep");
        edit_drain(&world, "max-runtime: 2h", &format!("max-runtime: {limit}"));
        ready(&world, "A-1", "execute", "");
        work(&world, "A-1", "work");
        assert_eq!(standing(&world, "A-1").contains(IN_REVIEW), gets_to_review, "{limit}");
    }
}

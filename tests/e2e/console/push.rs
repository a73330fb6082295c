//! Pushes, to a service on loopback. libfaketime moves the daemon's clock past the wait.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use super::*;
use crate::support::api::Api;
use crate::support::{Daemon, eventually};

fn daemon_minutes_ahead(world: &World, minutes: u32) -> Daemon {
    let mut daemon = world.dorkos(&[]);
    daemon.envs(crate::kills::clock_moved_by(f64::from(minutes * 60)));
    world.daemon_by(daemon)
}

#[test]
fn a_device_is_told_once_of_what_has_waited_and_is_quieted_by_the_answer() {
    let (world, _model) = project(json!([]));
    let mut daemon = world.daemon(&[]);
    let key = Api::browser(&daemon).get("/api/devices")["publicKey"].take();
    let mut service = node(&world, "push-service.mjs")
        .arg(key.as_str().unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(service.stdout.take().unwrap()).lines();
    let mut lines = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    let device = json!({"name": "A phone", "subscription": lines.next().unwrap()});
    Api::script(&daemon).call("POST /api/devices", device.clone()).is(403);
    Api::browser(&daemon).call("POST /api/devices", device).is(200);
    // Whatever had been sent would come before this.
    let assert_nothing_sent = |daemon: &Daemon, lines: &mut dyn Iterator<Item = Value>| {
        std::thread::sleep(std::time::Duration::from_millis(1500));
        Api::browser(daemon).call("POST /api/test-push", json!({})).is(200);
        assert_eq!(lines.next().unwrap()["title"], "dorkos");
    };

    // A run that ends is news, and a task that is switched off is not blocked.
    world.ok(&["task", "run", "nightly"]);
    world.skill("idle", "cron: \"0 4 * * *\"\nenabled: false");
    world.skill("audit", "cron: \"0 4 * * *\"");
    eventually("both wait", || Api::browser(&daemon).get("/api/needs")["count"] == 2);
    assert_nothing_sent(&daemon, &mut lines);

    for (minutes, setting) in [(1, "2"), (3, "never")] {
        assert!(daemon.stop());
        world.ok(&["config", "set", "notifications.escalation.phoneAfterMinutes", setting]);
        daemon = daemon_minutes_ahead(&world, minutes);
        assert_nothing_sent(&daemon, &mut lines);
    }
    world.ok(&["config", "reset", "notifications.escalation.phoneAfterMinutes"]);
    let told = json!({"title": "dorkos needs you", "body": "audit waits for your approval", "quiet": false, "topic": "needs-you", "urgency": "high"});
    assert_eq!(lines.next().unwrap(), told);

    std::thread::sleep(std::time::Duration::from_millis(500));
    assert!(daemon.stop());
    let daemon = daemon_minutes_ahead(&world, 10);
    assert_nothing_sent(&daemon, &mut lines);
    world.ok(&["approve", "audit"]);
    let quieted = lines.next().unwrap();
    assert_eq!((&quieted["quiet"], &quieted["topic"]), (&json!(true), &json!("needs-you")));

    service.kill().unwrap();
    service.wait().unwrap();
    Api::browser(&daemon).call("POST /api/test-push", json!({})).is(200);
    assert!(Api::browser(&daemon).get("/api/devices")["devices"][0]["fault"].is_string());
    assert!(daemon.stop());
}

//! What is blocked on the person, answered from a chat app.

use super::*;
use crate::support::Daemon;

on_both_apps!(an_approval_in_a_turn_is_asked_in_its_chat_and_answered_there);

fn an_approval_in_a_turn_is_asked_in_its_chat_and_answered_there(kind: AdapterType) {
    let replies = json!([shell(ClaudeCode, "touch made"), shell(ClaudeCode, "touch other"), {"text": "ALL-DONE"}]);
    let (mut world, _model) = project_on(ClaudeCode, replies);
    let service = Service::connect(kind, &mut world, &[]);
    let daemon = world.daemon(&[]);
    service.say(2, "Make it.");
    let first = service.shows("touch made");
    assert_eq!(Api::browser(&daemon).get("/api/needs")["count"], 1);

    service.press(2, &first, "Approve");
    turned_away(&world, &service.user(2), "approverAllowlist");
    assert!(!world.path("made").exists());
    service.press(1, &first, "Approve");
    let closed = service.shows("Approved by");
    assert_eq!((&closed["id"], &closed["buttons"]), (&first["id"], &json!({})));

    // The first one's button does not answer the second.
    let second = service.shows("touch other");
    service.press(1, &first, "Approve");
    service.shows("no longer waits");
    service.press(1, &second, "Deny");
    service.shows("ALL-DONE");
    assert!(world.path("made").exists() && !world.path("other").exists());
    assert_eq!(Api::browser(&daemon).get("/api/needs")["count"], 0);
    let audited = find(&world.json(&["activity"]), "place", kind.as_str()).unwrap();
    assert_eq!(audited["agent"], format!("{0} user{0}", service.user(1)));
    assert!(daemon.stop());
}

fn restarted_later(world: &World, daemon: Daemon) -> Daemon {
    assert!(daemon.stop());
    let mut later = world.dorkos(&[]);
    later.envs(crate::kills::clock_moved_by(180.0));
    world.daemon_by(later)
}

#[test]
fn what_has_waited_goes_to_every_app_and_an_answer_anywhere_clears_it_everywhere() {
    let (mut world, _model) = project_on(ClaudeCode, json!([]));
    let apps = [Telegram, Slack].map(|kind| Service::connect(kind, &mut world, &["--initiate"]));
    let [telegram, slack] = &apps;
    let cron = "cron: \"0 4 1 1 *\"";
    let files = ["audit", "edited", "long"].map(|name| world.skill(name, cron));
    world.edit(&files[2], "Do long.", &"Many words. ".repeat(500));
    let daemon = world.daemon(&[]);
    // Once this is out, the tasks have been seen and not sent.
    world.ok(&["relay", "send", "MARK"]);
    apps.iter().for_each(|app| drop(app.shows("MARK")));
    std::thread::sleep(std::time::Duration::from_millis(1500));
    assert!(apps.iter().all(|app| app.sent().len() == 1));
    let daemon = restarted_later(&world, daemon);

    let (audit, also) = (slack.shows("Do audit."), telegram.shows("Do audit."));
    slack.press(1, &audit, "Approve");
    eventually("it is approved", || world.task("audit")["state"] == "active");
    let is_cleared = |app: &Service, message: &Value| {
        app.sent().iter().any(|now| now["id"] == message["id"] && now["buttons"] == json!({}))
    };
    eventually("both are cleared", || is_cleared(slack, &audit) && is_cleared(telegram, &also));

    let edited = telegram.shows("Do edited.");
    world.edit(&files[1], "Do edited.", "Do something else.");
    telegram.press(1, &edited, "Approve");
    telegram.shows("Not taken");
    assert_eq!(world.task("edited")["state"], "pending_approval");

    let mut long = telegram.shows("cannot be approved here");
    assert!(long["buttons"]["Approve"].is_null());
    long["buttons"]["Approve"] =
        long["buttons"]["Deny"].as_str().unwrap().replace("no:", "yes:").into();
    telegram.press(1, &long, "Approve");
    telegram.shows("cannot be given from here");
    assert_eq!(world.task("long")["state"], "pending_approval");
    world.ok(&["approve", "long"]);
    eventually("it is cleared", || is_cleared(telegram, &long));
    assert!(daemon.stop());
}

//! What needs a real agent or a network of our own, and no browser.

use super::*;
use crate::model::agent_processes;
use crate::support::api::Api;
use crate::support::{eventually, wait_for};

/// The chat's question, or null once its turn is over.
fn settled(api: &Api) -> Value {
    wait_for("the turn asks or ends", 90, || {
        let mut now = api.get("/api/chats/1")["now"].take();
        (now["isBusy"] == false || now["question"].is_object()).then(|| now["question"].take())
    })
}

#[test]
fn a_standing_permission_covers_one_action_until_it_is_switched_off() {
    let turns = ["made", "made", "other", "made"]
        .iter()
        .flat_map(|file| [shell(ClaudeCode, &format!("touch {file}")), says("So.")]);
    let (world, _model) = project(turns.collect());
    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon).signed("up");
    let answer = |question: Value, answer: &str| {
        person
            .call("POST /api/chats/1/answer", json!({"question": question["id"], "answer": answer}))
    };
    let say = || {
        assert_eq!(settled(&person), Value::Null);
        person.call("POST /api/chats/1/messages", json!({"text": "Again."})).is(200);
        settled(&person)
    };
    let switch = |on: bool| {
        person.call("PUT /api/settings/approvals.standingGrants", json!({"value": on})).is(200)
    };

    person.call("POST /api/chats", json!({"agent": "tester", "text": "Make it."})).is(200);
    let first = settled(&person);
    answer(first.clone(), "standing").is(422);
    switch(true);
    answer(first.clone(), "standing").is(200);
    assert_eq!(say(), Value::Null);
    let other = say();
    answer(first, "allow").is(422);
    answer(other, "deny").is(200);
    assert!(world.path("made").exists() && !world.path("other").exists());

    switch(false);
    switch(true);
    assert_eq!(say()["action"]["target"], "touch made");
    // The daemon does not wait for an answer in order to stop.
    assert!(daemon.stop());
    assert_eq!(agent_processes(&world), [""; 0]);
    let events = std::fs::read_to_string(world.home("chats/1/events.jsonl")).unwrap();
    assert!(events.lines().last().unwrap().contains("dorkos was stopped during this turn"));
    assert_eq!(events.matches(r#""type":"refused""#).count(), 1, "a stop was taken for a denial");
    assert_eq!(
        world
            .json(&["activity"])
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["kind"] == "denial" && entry["detail"] == "asked in a chat")
            .count(),
        1
    );
}

#[test]
fn a_chat_that_stops_on_an_error_needs_the_person_and_outlives_the_daemon() {
    let (world, model) =
        project(json!([says("REMEMBER-THIS"), {"status": 401, "text": "bad key"}]));
    let daemon = world.daemon(&[]);
    Api::browser(&daemon)
        .call("POST /api/chats", json!({"agent": "tester", "text": "Hello."}))
        .is(200);
    settled(&Api::browser(&daemon));
    assert!(daemon.stop());

    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon);
    person.call("POST /api/chats/1/messages", json!({"text": "Once more."})).is(200);
    eventually("it is listed", || person.get("/api/needs")["needs"][0]["kind"] == "stopped");
    assert!(!model.requests_with("REMEMBER-THIS").is_empty());
    person.call("POST /api/chats/1/stop", json!({})).is(200);
    assert_eq!(person.get("/api/needs")["count"], 0);
}

#[test]
fn an_agent_ends_with_a_killed_daemon_and_its_chat_says_so() {
    let (world, model) = project(json!([{"text": "Too late.", "delay": 600}]));
    let daemon = world.daemon(&[]);
    Api::browser(&daemon)
        .call("POST /api/chats", json!({"agent": "tester", "text": "SLOWLY"}))
        .is(200);
    wait_for("the model is asked", 90, || model.requests_with("SLOWLY").pop());
    daemon.signal(rustix::process::Signal::KILL);
    eventually("the agent has gone", || agent_processes(&world).is_empty());

    let daemon = world.daemon(&[]);
    let chat = Api::browser(&daemon).get("/api/chats/1").to_string();
    assert!(chat.contains("dorkos was killed during this turn"), "{chat}");
}

#[test]
fn an_idle_chat_goes_to_a_terminal_and_is_refused_in_the_console_meanwhile() {
    let (world, _model) = project(json!([says("One."), says("Two.")]));
    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon);
    person.call("POST /api/chats", json!({"agent": "tester", "text": "Hello."})).is(200);
    settled(&person);

    let mut terminal = crate::chat::Chat::open(&world, &["--resume", "1"]);
    terminal.say("Again.", "Two.");
    let refused = person.call("POST /api/chats/1/messages", json!({"text": "Me too."})).is(422);
    assert!(refused.json()["error"].as_str().unwrap().contains("open in a terminal"));
    assert_eq!(person.get("/api/needs")["count"], 0);
}

#[test]
fn the_network_reaches_the_console_only_while_login_is_on() {
    // An address of this test's own network namespace that is not a loopback one.
    const ADDRESS: &str = "192.0.2.9";
    let world = World::new();
    finish(
        world.command(which::which("ip").unwrap()).args(["address", "add", ADDRESS, "dev", "lo"]),
    )
    .exits(0);
    world.write(world.home("config.json"), r#"{"server": {"lanAccess": true}}"#);

    let daemon = world.daemon(&[]);
    daemon.logs("stays closed to other devices");
    let url = daemon.url().replace("localhost", ADDRESS);
    let is_open = || std::net::TcpStream::connect(url.trim_start_matches("http://")).is_ok();
    assert!(!is_open());

    Api::browser(&daemon).signed("up");
    eventually("it listens", is_open);
    let mut phone = Api::script(&daemon).with("origin", &url);
    phone.url = url.clone();
    phone.send("GET /api/status", b"").is(401);
    assert_eq!(phone.signed("in").get("/api/auth")["browsers"], 2);

    world.ok(&["auth", "disable"]);
    eventually("it closes", || !is_open());
}

#[test]
fn without_login_another_user_of_the_machine_is_turned_away() {
    let world = World::new();
    let daemon = world.daemon(&[]);
    let status_for = |user: u32| {
        let mut curl = world.command(which::which("curl").unwrap());
        curl.args([
            "--silent",
            "--output",
            "/dev/null",
            "--write-out",
            "%{http_code}",
            &daemon.url(),
        ])
        .current_dir("/");
        std::os::unix::process::CommandExt::uid(&mut curl, user)
            .output()
            .map(|ran| String::from_utf8(ran.stdout).unwrap())
    };
    assert_eq!(status_for(0).unwrap(), "200");
    // A namespace that was made without root has no second user, so there nobody could ask.
    let has_others =
        std::fs::read_to_string("/proc/self/uid_map").unwrap().split_whitespace().last()
            != Some("1");
    assert_eq!(status_for(65_534).ok().as_deref(), has_others.then_some("403"));
}

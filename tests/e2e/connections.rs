//! Connected apps, with real agents, the reference filesystem server and a loopback OAuth server.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use dorkos::spec::agent::RuntimeId::{self, ClaudeCode};
use serde_json::{Value, json};

use crate::chat::Chat;
use crate::model::{
    Model, allow_autonomy_to_root, installed, on_every_runtime, own_tool, project_on, setting,
    shell, stand_in,
};
use crate::support::api::Api;
use crate::support::team::assert_has;
use crate::support::{Daemon, World, eventually, wait_for};

on_every_runtime!(on_trusted_an_action_waits_its_minute_and_the_next_one_asks);

fn says(text: &str) -> Value {
    json!({"text": text})
}

fn app_call(runtime: RuntimeId, account: &str, action: &str, input: Value) -> Value {
    own_tool(runtime, "app_call", json!({"account": account, "action": action, "input": input}))
}

#[test]
fn a_read_grant_reads_cannot_write_and_ends_with_its_line_in_the_file() {
    let read = app_call(ClaudeCode, "files", "read_text_file", json!({"path": "note.txt"}));
    let write =
        app_call(ClaudeCode, "files", "write_file", json!({"path": "new.txt", "content": "Mine."}));
    let replies =
        json!([read, write, says("First."), write, says("Second."), read, says("Third.")]);
    let (world, model) = project_on(ClaudeCode, replies);
    world.ok(&["project", "add", "."]);
    world.write("../shelf/note.txt", "THE-NOTE");
    let server = [
        setting("NODE"),
        installed("@modelcontextprotocol/server-filesystem/dist/index.js"),
        world.root.join("shelf"),
    ];
    world.ok(&[
        &["connection", "add", "files", "--yes", "--"],
        &server.each_ref().map(|path| path.to_str().unwrap())[..],
    ]
    .concat());
    world.connection("grant files tester read").exits(0);

    let mut chat = Chat::open(&world, &[]);
    chat.say("Copy the note.", "First.");
    assert!(
        !model.requests_with("THE-NOTE").is_empty()
            && !model.requests_with("tester may not use write_file").is_empty()
    );
    assert!(!world.root.join("shelf/new.txt").exists());

    let file = world.home("connections/files.json");
    world.edit(file.to_str().unwrap(), "\"read\"", "\"write\"");
    chat.say("Try again.", "\"content\": \"Mine.\"");
    chat.say("y", "Second.");
    assert_eq!(world.read("../shelf/new.txt"), "Mine.");

    let mut declared: Value = serde_json::from_str(&world.read(&file)).unwrap();
    declared["grants"] = json!([]);
    world.write(&file, declared.to_string());
    chat.say("Read it again.", "Third.");
    assert!(!model.requests_with("tester has no access to an account").is_empty());
    drop(chat);
    eventually("the server has gone", || !crate::model::is_running(server[2].to_str().unwrap()));
}

/// The agent has Read and write in `work`, on Trusted.
fn trusted(runtime: RuntimeId, replies: Value) -> (World, Model) {
    let (mut world, model) = project_on(runtime, replies);
    allow_autonomy_to_root(&mut world);
    world.ok(&["project", "add", "."]);
    world.connect_mail("work");
    world.connection("grant work tester write").exits(0);
    world.ok(&["config", "acknowledge-autonomy"]);
    world.configure("permissions.preset", "trusted");
    (world, model)
}

fn start_chat(daemon: &Daemon) -> Api {
    let person = Api::browser(daemon);
    person
        .call(
            "POST /api/chats",
            json!({"agent": "tester", "text": "Tidy my mail.", "trust": "autonomy"}),
        )
        .is(200);
    person
}

#[track_caller]
fn need(person: &Api, text: &str) -> Value {
    wait_for(text, 120, || {
        person.get("/api/needs")["needs"]
            .as_array()?
            .iter()
            .find(|need| need.to_string().contains(text))
            .cloned()
    })
}

fn on_trusted_an_action_waits_its_minute_and_the_next_one_asks(runtime: RuntimeId) {
    let trash = app_call(runtime, "work", "trash", json!({"id": 7}));
    let (world, model) =
        trusted(runtime, json!([shell(runtime, "ls"), trash, trash, says("Tidied.")]));
    let daemon = world.daemon(&[]);
    let person = start_chat(&daemon);
    need(&person, "tester will run “Delete message” in Mail");
    assert!(world.app_calls().is_empty());
    need(&person, "tester ran “Delete message” in Mail");
    let question = need(&person, "words from outside")["question"]["id"].take();
    assert!(!model.requests_with("DONE").is_empty());
    person
        .call("POST /api/chats/1/answer", json!({"question": question, "answer": "deny"}))
        .is(200);
    wait_for("the agent is told", 60, || model.requests_with("did not allow it").pop());
    assert_eq!(world.app_calls().len(), 1);
}

#[test]
fn stopping_the_chat_while_it_waits_cancels_it() {
    let (world, _model) =
        trusted(ClaudeCode, json!([app_call(ClaudeCode, "work", "trash", json!({}))]));
    let daemon = world.daemon(&[]);
    let person = start_chat(&daemon);
    need(&person, "will run");
    person.call("POST /api/chats/1/stop", json!({})).is(200);
    need(&person, "its chat was stopped");
    assert!(world.app_calls().is_empty());
}

#[test]
fn a_kill_while_it_waits_drops_it() {
    let (world, _model) =
        trusted(ClaudeCode, json!([app_call(ClaudeCode, "work", "trash", json!({}))]));
    need(&start_chat(&world.daemon(&[])), "will run");
    need(&Api::browser(&world.daemon(&[])), "dorkos was restarted while it waited");
    assert!(world.app_calls().is_empty());
}

#[test]
fn a_command_that_may_fetch_brings_back_the_card() {
    let (world, _model) = trusted(
        ClaudeCode,
        json!([
            shell(ClaudeCode, "curl --version"),
            app_call(ClaudeCode, "work", "trash", json!({}))
        ]),
    );
    need(&start_chat(&world.daemon(&[])), "words from outside");
}

#[test]
fn an_answer_after_a_restart_continues_the_very_chat_once() {
    let wish = own_tool(
        ClaudeCode,
        "app_request",
        json!({"app": "mail", "level": "write", "reason": "To tidy it."}),
    );
    let (world, model) = trusted(ClaudeCode, json!([wish]));
    world.connection("revoke work tester").exits(0);
    let daemon = world.daemon(&[]);
    need(&start_chat(&daemon), "Let tester use mail?");
    assert!(daemon.stop());

    let daemon = world.daemon(&[]);
    Api::browser(&daemon)
        .call("POST /api/app-requests/1", json!({"answer": "yes", "level": "read"}))
        .is(200);
    let request = wait_for("the agent is told", 90, || {
        model.requests_with("you can read Mail, but not change anything in it").pop()
    });
    assert_has(&request.to_string(), "Tidy my mail.");
    assert!(daemon.stop());
    let daemon = world.daemon(&[]);
    world.ok(&["apply"]);
    assert_eq!(
        Api::browser(&daemon).get("/api/chats/1").to_string().matches("From dorkos").count(),
        1
    );
}

#[test]
fn news_starts_a_turn_whose_answer_goes_to_its_room() {
    let (world, model) = trusted(
        ClaudeCode,
        json!([app_call(ClaudeCode, "work", "search", json!({})), says("Ann has written.")]),
    );
    world.connection("notify work tester --resource mail://inbox --to room:team").exits(0);
    let _daemon = world.daemon(&[]);
    wait_for("the room is told", 90, || {
        world.posts("team").contains(&"tester: Ann has written.".into()).then_some(())
    });
    assert!(!model.requests_with("mail://inbox has changed").is_empty());
    assert_eq!(world.app_calls().len(), 1);
}

pub struct Service {
    child: Child,
    pub url: String,
}

impl Service {
    /// It is put on offer as `notes`.
    pub fn start(world: &World) -> Self {
        let (child, url) = stand_in(world, "oauth-app", &[]);
        world.configure("connectors.rawMcpServers", json!([{"slug": "notes", "displayName": "Notes", "url": format!("{url}/mcp"), "transport": "http"}]));
        Self { child, url }
    }

    fn web() -> ureq::Agent {
        dorkos::web::client().build().into()
    }

    fn control(&self, name: &str) {
        Self::web().post(format!("{}/_/{name}", self.url)).send_empty().unwrap();
    }

    pub fn log(&self) -> Vec<String> {
        serde_json::from_reader(
            Self::web()
                .get(format!("{}/_/log", self.url))
                .call()
                .unwrap()
                .into_body()
                .into_reader(),
        )
        .unwrap()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

#[test]
fn a_sign_in_is_refreshed_and_its_revocation_is_tried_until_it_works() {
    let world = World::new();
    world.add_agents(&["scout"]);
    let service = Service::start(&world);
    let mut add = world
        .dorkos(&["connection", "add", "mine", "--app", "notes", "--yes"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let page = BufReader::new(add.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .find(|line| line.contains("http") || line.contains("error"))
        .unwrap();
    assert_has(&page, "code_challenge_method=S256");
    assert_eq!(Service::web().get(page.trim()).call().unwrap().status(), 200);
    assert!(add.wait().unwrap().success());
    world.connection("grant mine scout read").exits(0);
    let read = || world.connection("call mine read_notes --agent scout");
    read().exits(0).says("Buy milk.");
    world.connection("call mine delete_note --agent scout").exits(1);

    // Once since the service says so, and once by the clock.
    service.control("expire");
    read().exits(0);
    let kept = world.home("secrets/connections/mine.oauth.json");
    world.edit(kept.to_str().unwrap(), "\"token_received_at\":1", "\"token_received_at\":");
    read().exits(0);
    assert_eq!(service.log(), ["signed in", "read", "refreshed", "read", "refreshed", "read"]);
    service.control("expire");
    std::thread::scope(|threads| (0..3).for_each(|_| drop(threads.spawn(|| read().exits(0)))));

    // Its tokens go to no other address, approved or not.
    let file = world.home("connections/mine.json");
    world.edit(file.to_str().unwrap(), "/mcp", "/mcp?other");
    world.ok(&["approve", "mine"]);
    read().exits(1).says("needs the person to sign in");
    world.edit(file.to_str().unwrap(), "/mcp?other", "/mcp");

    service.control("outage");
    world.connection("disconnect mine").exits(0).says("keeps trying");
    read().exits(1);
    assert!(!kept.exists());
    let _daemon = world.daemon(&[]);
    service.control("outage");
    eventually("it is revoked", || service.log().last().unwrap() == "revoked");
    eventually("nothing is left", || {
        world.json(&["connection", "show", "mine"])["revocations"] == json!([])
    });
}

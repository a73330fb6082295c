//! Who gets through the A2A gateway. Its turns are in the end-to-end suite.

use serde_json::{Value, json};

use crate::support::World;
use crate::support::api::Api;
use crate::support::team::assert_has;

const CARD: &str = "GET /.well-known/agent-card.json";

fn with_key(world: &World, api: &Api, name: &str) -> Api {
    api.with(
        "authorization",
        &format!("Bearer {}", world.ok(&["auth", "key", "create", name, "--a2a"]).stdout.trim()),
    )
}

fn rpc(api: &Api, method: &str, params: Value) -> Value {
    api.call("POST /a2a", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
        .is(200)
        .json()
}

#[test]
fn it_is_closed_until_switched_on_needs_relay_and_a_key_that_opens_nothing_else() {
    let mut world = World::new();
    let daemon = world.daemon(&[]);
    let (script, set) = (Api::script(&daemon), |key, value| {
        Api::browser(&daemon)
            .call(&format!("PUT /api/settings/{key}"), json!({"value": value}))
            .is(200)
    });
    let peer = with_key(&world, &script, "peer");
    peer.send(CARD, b"").is(404);
    set("a2a.enabled", true);
    script.send(CARD, b"").is(401);
    script.with("authorization", "Bearer wrong").call("POST /a2a", json!({})).is(401);
    let card = peer.send(CARD, b"").is(200);
    assert!(
        card.json()["skills"][0]["id"] == "dorkbot"
            && !card.text.contains(world.root.to_str().unwrap())
    );
    assert_eq!(
        peer.send("GET /a2a/agents/nobody/card", b"").is(404).json()["error"],
        "there is no such agent"
    );
    peer.send("GET /api/status", b"").is(401);
    set("relay.enabled", false);
    peer.send(CARD, b"").is(503);
    world.ok(&["validate"]).says("needs Relay");
    set("relay.enabled", true);
    world.ok(&["auth", "key", "revoke", "peer"]);
    peer.send(CARD, b"").is(401);
    drop(daemon);

    world.set_env("DORKOS_A2A_ENABLED", "false");
    let daemon = world.daemon(&[]);
    Api::script(&daemon).send(CARD, b"").is(404);
    assert_has(
        &Api::browser(&daemon).send("GET /settings/experiments", b"").text,
        "DORKOS_A2A_ENABLED wins over config.json",
    );
}

#[test]
fn a_task_is_its_keys_alone_faults_have_their_codes_and_calls_are_limited() {
    let mut world = World::new();
    world.set_env("DORKOS_A2A_ENABLED", "true");
    world.set_env("MCP_API_KEY", "a key of the settings");
    let daemon = world.daemon(&[]);
    let (peer, other) = (
        with_key(&world, &Api::script(&daemon), "peer"),
        Api::script(&daemon).with("authorization", "Bearer a key of the settings"),
    );
    let message = |agent: &str, part: Value| json!({"message": {"messageId": "m", "role": "ROLE_USER", "parts": [part], "metadata": {"agentId": agent}}});
    // There is no agent CLI here, and why is not an outsider's to know.
    let task =
        rpc(&peer, "SendMessage", message("dorkbot", json!({"text": "Hello."})))["result"]["task"]
            .take();
    assert_eq!(
        [&task["status"]["state"], &task["status"]["message"]["parts"][0]["text"]],
        ["TASK_STATE_FAILED", "The agent could not answer."]
    );
    daemon.logs(&format!(
        "{} got no answer: Claude Code is not installed",
        task["id"].as_str().unwrap()
    ));
    assert!(task["id"].as_str().unwrap().parse::<u64>().is_err(), "an id counts no one's tasks");
    let id = json!({"id": task["id"]});
    for (api, method, params, code) in [
        (&other, "GetTask", id.clone(), -32001),
        (&other, "CancelTask", id.clone(), -32001),
        (&peer, "CancelTask", id.clone(), -32002),
        (&peer, "SendMessage", message("nobody", json!({"text": "Hello."})), -32602),
        (&peer, "SendMessage", message("dorkbot", json!({"text": "x".repeat(70_000)})), -32602),
        (&peer, "SendMessage", message("dorkbot", json!({"url": "file:///etc/hosts"})), -32005),
        (
            &peer,
            "SendMessage",
            json!({"message": {"role": "ROLE_AGENT", "parts": [{"text": "Hi."}], "metadata": {"agentId": "dorkbot"}}}),
            -32602,
        ),
        (&peer, "message/send", json!({}), -32009),
        (&peer, "Dance", json!({}), -32601),
    ] {
        assert_eq!(rpc(api, method, params)["error"]["code"], code, "{method}");
    }
    (8..60).for_each(|_| assert_eq!(rpc(&peer, "GetTask", id.clone())["result"]["id"], task["id"]));
    assert!(peer.call("POST /a2a", json!({})).is(429).headers.contains_key("retry-after"));
    peer.send(CARD, b"").is(200);
    other.call("POST /a2a", json!({})).is(200);
}

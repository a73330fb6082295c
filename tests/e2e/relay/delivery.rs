//! The outbox and the inbox, through faults and kills.

use super::*;

on_both_apps!(
    a_kill_and_a_rate_limit_in_mid_delivery_lose_nothing,
    a_broken_file_holds_its_adapters_and_loses_nothing
);

fn a_kill_and_a_rate_limit_in_mid_delivery_lose_nothing(kind: AdapterType) {
    let (mut world, _model) = project_on(ClaudeCode, json!([]));
    let service = Service::connect(kind, &mut world, &["--initiate"]);
    let limited = match kind {
        Telegram => {
            json!({"when": "SECOND", "times": 1, "status": 429, "body": {"ok": false, "parameters": {"retry_after": 3}}})
        }
        _ => {
            json!({"when": "SECOND", "times": 1, "status": 429, "headers": {"retry-after": "3"}, "body": {"ok": false}})
        }
    };
    let (hung, down) = (
        json!({"when": "THIRD", "times": 1, "hangs": true}),
        json!({"when": "LAST", "times": 1, "status": 502, "body": ""}),
    );
    service.control("faults", json!([limited, hung, down]));
    let parts = ["FIRST <!channel> *b*", "SECOND", "THIRD"]
        .map(|word| format!("{word} {}\n", "é".repeat(2900)));
    world.ok(&["relay", "send", &parts.concat()]).says("Queued 3 messages");
    world.ok(&["relay", "send", "LAST"]);

    let daemon = world.daemon(&[]);
    eventually("the third is on its way", || !service.requests_with("THIRD").is_empty());
    drop(daemon);
    let _daemon = world.daemon(&[]);
    service.shows("LAST");
    let sent = service.sent();
    let texts: Vec<_> = sent.iter().map(|message| message["text"].as_str().unwrap()).collect();
    assert_eq!(texts, [&parts[0], &parts[1], &parts[2], "LAST"]);
    let gaps = |all: &[Value]| {
        all.windows(2)
            .map(|two| two[1]["at"].as_i64().unwrap() - two[0]["at"].as_i64().unwrap())
            .min()
    };
    assert!(gaps(&service.requests_with("SECOND")) >= Some(3000) && gaps(&sent) >= Some(1000));
    eventually("the outbox is empty", || world.json(&["relay", "outbox"]) == json!([]));
}

fn a_broken_file_holds_its_adapters_and_loses_nothing(kind: AdapterType) {
    let (mut world, model) = project_on(ClaudeCode, json!([{"text": "AN-ANSWER"}]));
    let service = Service::connect(kind, &mut world, &[]);
    let daemon = world.daemon(&[]);
    service.say(3, "Hello?");
    turned_away(&world, &service.user(3), "dmAllowlist");

    let file = world.home("relay/adapters.json");
    let text = world.read(&file);
    world.write(&file, "{");
    world.run(&["apply"]);
    service.say(3, "WHILE-BROKEN");
    eventually("it is stored", || service.control("unread", json!({})) == json!([]));
    assert!(model.requests_with("WHILE-BROKEN").is_empty());
    world.write(
        &file,
        text.replace(&format!("\"{}\"", service.user(2)), &format!("\"{}\"", service.user(3))),
    );
    service.shows("AN-ANSWER");
    assert!(
        model.requests_with("Hello?").is_empty() && !model.requests_with("WHILE-BROKEN").is_empty()
    );

    assert!(daemon.stop());
}

#[test]
fn what_is_refused_is_kept_and_no_fault_shows_the_token() {
    let (mut world, _model) = project_on(ClaudeCode, json!([]));
    let service = Service::connect(Telegram, &mut world, &["--initiate"]);
    let refusal = json!({"ok": false, "description": "Forbidden: 99:key-of-bot was blocked"});
    service.control(
        "faults",
        json!([{"when": "REFUSED", "times": 2, "status": 403, "body": refusal}]),
    );
    let daemon = world.daemon(&[]);
    for text in ["REFUSED once", "REFUSED too", "NEXT"] {
        world.ok(&["relay", "send", text]);
    }
    service.shows("NEXT");
    let outbox = world.run(&["relay", "outbox"]).exits(1).says("was blocked").stdout;
    let page = Api::browser(&daemon).send("GET /relay", b"").is(200).text;
    for shown in [outbox, page, daemon.log(), world.ok(&["relay", "list"]).stdout] {
        assert!(shown.contains("was blocked") && !shown.contains("key-of-bot"), "{shown}");
    }
    Api::browser(&daemon).call("POST /api/relay/outbox/2", json!({"remedy": "discard"})).is(200);
    world.ok(&["relay", "retry", "--failed"]).says("Queued 1 message");
    service.shows("REFUSED once");
    assert_eq!(service.sent().len(), 2);
}

#[test]
fn slack_is_connected_to_again_when_it_asks() {
    let (mut world, _model) = project_on(ClaudeCode, json!([]));
    let service = Service::connect(Slack, &mut world, &[]);
    let _daemon = world.daemon(&[]);
    for user in [3, 4] {
        service.say(user, "Hello?");
        turned_away(&world, &service.user(user), "dmAllowlist");
        service.control("refresh", json!({}));
    }
    assert!(service.requests_with("apps.connections.open").len() >= 2);
}

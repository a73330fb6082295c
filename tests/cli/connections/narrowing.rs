//! Giving up access, and taking it away.

use dorkos::connections::narrowing;
use serde_json::{Value, json};

use super::chat::{Chat, told};
use super::{call, world};
use crate::support::World;
use crate::support::team::assert_has;

fn take(chat: &Chat<'_>, agent: &str, reason: &str) -> String {
    let cut = serde_json::from_value(json!({"account": "mail", "keep": "nothing"})).unwrap();
    told(narrowing::take_away(&chat.ctx, &chat.store, &chat.asker, agent, &cut, reason))
}

fn access(world: &World, agent: &str) -> Value {
    crate::support::find(&world.json(&["connection", "show", "work"])["access"], "agent", agent)
        .unwrap()["access"]
        .take()
}

#[test]
fn an_agent_lowers_its_own_access_in_each_way_and_never_raises_it() {
    let world = world();
    let give_up = |mut cut: Value| {
        cut["account"] = "work".into();
        world.tool_of("scout", "app_give_up", cut)
    };
    world.connection("grant work scout write").exits(0);
    give_up(json!({"keep": "read"}));
    assert_eq!(access(&world, "scout"), json!({"level": "read"}));
    assert_has(&give_up(json!({"keep": "read"})), "nothing was changed");
    world.connection("grant work scout --action trash,createDraft").exits(0);
    give_up(json!({"remove": ["trash"]}));
    assert_eq!(access(&world, "scout"), json!({"actions": ["createDraft"]}));
    give_up(json!({"keep": "read"}));
    assert_eq!(access(&world, "scout"), json!({}));

    world.connection("share work write").exits(0);
    world.connection("grant work scout read").exits(0);
    give_up(json!({"keep": "named"}));
    assert_eq!(access(&world, "scout"), json!({"level": "read"}));
    world.connection("notify work scout --resource mail://inbox").exits(0);
    assert_has(&give_up(json!({"keep": "nothing"})), "Only the person can give any back");
    call(&world, "scout", "search").exits(1);
    assert_eq!(world.json(&["connection", "show", "work"])["notifications"], json!([]));
    world.tool_of("clerk", "app_give_up", json!({"account": "work", "remove": ["trash"]}));
    call(&world, "clerk", "trash").exits(1).says("may not use");
    call(&world, "clerk", "createDraft").exits(0);
    world.ok(&["inbox"]).says("Nothing needs you");
}

#[test]
fn taking_needs_a_line_of_reason_and_is_shown_with_undo_and_keep() {
    let world = world();
    world.connection("share work read").exits(0);
    world.connection("grant work clerk write").exits(0);
    world.connection("notify work clerk --resource mail://inbox").exits(0);
    let (chat, before) =
        (Chat::open(&world, "scout", "ask", None), world.json(&["connection", "show", "work"]));
    for reason in [" ", "One.\nTwo.", &"x".repeat(201)] {
        assert_has(&take(&chat, "clerk", reason), "say why in one line");
    }
    assert_has(&take(&chat, "clerk", "It mails strangers."), "The person is told");
    call(&world, "clerk", "search").exits(1);
    world
        .ok(&["inbox"])
        .says("scout took access to work from clerk")
        .says("scout says: It mails strangers.")
        .says("undo|keep 1");
    world.connection("undo 1").exits(0).says("clerk has its access to work back: Read and write");
    let after = world.json(&["connection", "show", "work"]);
    assert_eq!(
        [&after["access"], &after["notifications"]],
        [&before["access"], &before["notifications"]]
    );

    take(&chat, "clerk", "Again.");
    world.connection("keep 2").exits(0);
    world.connection("undo 2").exits(2);
    call(&world, "clerk", "search").exits(1);
}

#[test]
fn undo_refuses_once_the_access_has_changed() {
    for change in ["grant work clerk read", "share work read", "disconnect work"] {
        let world = world();
        world.connection("grant work clerk write").exits(0);
        take(&Chat::open(&world, "scout", "ask", None), "clerk", "Why not.");
        world.connection(change).exits(0);
        world.connection("undo 1").exits(1).says("has changed since");
        call(&world, "clerk", "createDraft").exits(1);
    }
}

#[test]
fn it_is_done_three_times_an_hour() {
    let world = world();
    let chat = Chat::open(&world, "scout", "ask", None);
    let again = |seconds_later| {
        world.connection("grant work clerk read").exits(0);
        chat.pass(seconds_later);
        take(&chat, "clerk", "Again.")
    };
    [0, 600, 600].into_iter().for_each(|seconds| assert_has(&again(seconds), "is lowered"));
    assert_has(&again(2399), "only 3 times an hour");
    call(&world, "clerk", "search").exits(0);
    assert_has(&again(1), "is lowered");
    assert_has(&again(1), "only 3 times an hour");
}

#[test]
fn it_is_done_only_in_a_persons_turn_that_has_read_nothing_from_outside() {
    let world = world();
    world.connection("share work read").exits(0);
    for purpose in ["agent other", "relay telegram", "welcome team", "app work"] {
        assert_has(
            &take(&Chat::open(&world, "scout", "ask", Some(purpose)), "clerk", "Why not."),
            "a turn that a person started",
        );
    }
    let taking =
        json!({"agent": "clerk", "account": "work", "keep": "nothing", "reason": "Why not."});
    // A scheduled run has no chat either.
    assert_has(&world.tool_of("scout", "app_take_away", taking), "a turn that a person started");
    let chat = Chat::open(&world, "scout", "ask", None);
    assert_has(&take(&chat, "scout", "Why not."), "app_give_up");
    chat.call("search", json!({}));
    assert_has(&take(&chat, "clerk", "Why not."), "no words from outside");
    call(&world, "clerk", "search").exits(0);
}

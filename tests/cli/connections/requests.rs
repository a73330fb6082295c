//! Agents ask, and the person decides.

use dorkos::connections::requests;
use serde_json::json;

use super::chat::{AGENT, Chat, Meanwhile, told};
use super::{call, world};
use crate::support::team::assert_has;

fn ask_while(chat: &Chat<'_>, app: &str, each_second: &dyn Fn(u32)) -> String {
    let wish = serde_json::from_value(
        json!({"app": app, "level": "write", "reason": "To sort the inbox.", "updates": true}),
    )
    .unwrap();
    told(requests::ask(
        &chat.ctx,
        &chat.store,
        &chat.asker,
        &chat.door(Meanwhile { each_second: Some(each_second), ..Meanwhile::default() }),
        &wish,
    ))
}

#[test]
fn a_live_turn_is_told_plainly_what_it_got_and_what_was_left_out() {
    let world = world();
    let chat = Chat::open(&world, "scout", "ask", None);
    let answer = |_| {
        call(&world, "scout", "search").exits(1);
        let yes = requests::Yes { account: None, level: None, with_updates: false };
        assert_has(
            &told(requests::answer(&chat.ctx, &chat.store, AGENT, 1, Some(yes))),
            "only a person",
        );
        world
            .ok(&["inbox"])
            .says("Let scout use mail?")
            .says("Read and write")
            .says("To sort the inbox.");
        world.connection("answer 1 read").exits(0);
    };
    let outcome = ask_while(&chat, "Mail", &answer);
    assert_has(&outcome, "you can read Mail, but not change anything in it");
    assert_has(&outcome, "You will not be told when something is new");
    call(&world, "scout", "search").exits(0);
    call(&world, "scout", "createDraft").exits(1);
    assert!(!world.tool_of("scout", "app_list", json!({})).contains("has answered"));
}

#[test]
fn it_keeps_one_request_for_an_app_hears_the_same_of_any_app_and_is_slowed_down() {
    let world = world();
    let ask = |app: &str, reason: &str| {
        world.tool_of(
            "scout",
            "app_request",
            json!({"app": app, "level": "read", "reason": reason}),
        )
    };
    assert_eq!(ask("mail", "One.").replace("mail", "maps"), ask("maps", "Two."));
    assert_has(&ask("MAIL", "Another reason."), "asked for mail already");
    ask("notes", "Three.");
    assert_has(&ask("bank", "Four."), "faster than the person could answer");
    assert_eq!(world.json(&["inbox"]).as_array().unwrap().len(), 3);

    world.connection("answer 2 read").exits(1).says("no account of maps");
    world.connect_mail("home");
    world.connection("answer 1 write").exits(1).says("home, work");
    world.connection("answer 1 no").exits(0);
    world.connection("answer 1 write --account work").exits(2);
    call(&world, "scout", "search").exits(1);
    assert_has(&world.tool_of("scout", "app_list", json!({})), "said no to your request for mail");
}

#[test]
fn one_that_gets_no_answer_ends_and_grants_nothing() {
    let world = world();
    let chat = Chat::open(&world, "scout", "ask", None);
    assert_has(&ask_while(&chat, "mail", &|_| {}), "It grants nothing yet");
    assert_eq!(chat.waited.get(), 600);
    chat.pass(7 * 24 * 3600);
    assert!(requests::open(&chat.ctx, &chat.store).unwrap().is_empty());
    assert_has(
        &requests::take_outcomes(&chat.ctx, &chat.store, &chat.asker).unwrap().concat(),
        "got no answer in a week",
    );
    world.connection("answer 1 read").exits(2);
}

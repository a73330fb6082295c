//! High-risk actions: the minute that they wait on Trusted, and the card that all others get.

use std::process::Stdio;

use dorkos::connections::{holds, notices, switches};
use dorkos::notice::escalation::Urgency;
use dorkos::policy::Actor;
use serde_json::json;

use super::chat::{AGENT, Chat, Meanwhile, told};
use crate::support::api::Api;
use crate::support::team::assert_has;
use crate::support::{World, eventually};

fn trusted() -> World {
    let world = super::world();
    world.connection("share work write").exits(0);
    world.ok(&["config", "acknowledge-autonomy"]);
    world.configure("permissions.preset", "trusted");
    world
}

fn at_full(world: &World) -> Chat<'_> {
    Chat::open(world, "scout", "autonomy", None)
}

/// Has `act` happen in the tenth second.
fn trash_while(chat: &Chat<'_>, act: impl Fn()) -> String {
    let each_second = |second| {
        if second == 10 {
            act()
        }
    };
    chat.call_while(
        "trash",
        json!({"id": 7}),
        Meanwhile { each_second: Some(&each_second), ..Meanwhile::default() },
    )
}

/// The one notice, as its title and what follows.
#[track_caller]
fn notice(chat: &Chat<'_>) -> String {
    let all = notices::all(&chat.ctx, &chat.store).unwrap();
    assert_eq!(all.len(), 1, "{all:?}");
    format!("{}: {}", all[0].blocked().title, all[0].summary())
}

#[test]
fn it_waits_a_minute_in_everyones_sight_and_then_runs_exactly_as_asked() {
    let world = trusted();
    let chat = at_full(&world);
    let each_second = |_| {
        assert_has(&notice(&chat), "scout will run “Delete message” in Mail");
        assert_eq!(
            notices::all(&chat.ctx, &chat.store).unwrap()[0].blocked().urgency,
            Urgency::AtOnce
        );
        assert!(world.app_calls().is_empty());
    };
    assert_has(
        &chat.call_while(
            "trash",
            json!({"id": 7}),
            Meanwhile { each_second: Some(&each_second), ..Meanwhile::default() },
        ),
        "DONE",
    );
    assert_eq!((chat.waited.get(), chat.cards.borrow().len(), world.app_calls().len()), (60, 0, 1));
    assert_eq!(world.app_calls()[0]["arguments"], json!({"id": 7}));
    assert_has(&notice(&chat), "scout ran “Delete message” in Mail");
    world.connection("cancel 1").exits(1).says("cannot be taken back");
    world.connection("dismiss 1").exits(0);
    world.ok(&["inbox"]).says("Nothing needs you");
}

#[test]
fn the_person_cancels_it_and_the_agent_is_told_who_did() {
    let world = trusted();
    let chat = at_full(&world);
    let cancel = || {
        world.ok(&["inbox"]).says("dorkos connection cancel 1").says("\"id\": 7");
        world.connection("cancel 1").exits(0);
    };
    assert_eq!(trash_while(&chat, cancel), "the action did not run: the person cancelled it");
    assert_eq!((chat.waited.get(), world.app_calls().len()), (10, 0));
}

#[test]
fn any_other_agent_cancels_it_and_the_one_that_asked_cannot() {
    let world = trusted();
    let chat = at_full(&world);
    let cancel = || {
        assert_has(
            &world.tool_of("scout", "app_cancel", json!({"id": 1})),
            "cannot cancel its own",
        );
        assert_has(
            &told(holds::cancel(&chat.ctx, &chat.store, AGENT, None, 1).map(|_| String::new())),
            "only a person",
        );
        assert_has(&world.tool_of("clerk", "app_held", json!({})), "scout will run");
        assert_has(&world.tool_of("clerk", "app_cancel", json!({"id": 1})), "Cancelled");
    };
    assert_has(&trash_while(&chat, cancel), "the agent clerk cancelled it");
    assert_has(&notice(&chat), "the agent clerk cancelled it");
    assert!(world.app_calls().is_empty());
}

#[test]
fn stopping_the_chat_cancels_it() {
    let world = trusted();
    let chat = at_full(&world);
    assert_has(&trash_while(&chat, || chat.is_stopped.set(true)), "its chat was stopped");
    assert!(world.app_calls().is_empty());
}

#[test]
fn when_the_minute_is_up_all_is_checked_again() {
    type Change = fn(&World, &Chat<'_>);
    let changes: [(Change, &str); 9] = [
        (|world, _| world.configure("permissions.preset", "careful"), "is not `trusted`"),
        (|world, _| drop(world.ok(&["project", "remove", "scout"])), "no registered agent"),
        (|world, _| drop(world.connection("exclude work scout")), "no access"),
        (|world, _| drop(world.connection("pause work")), "paused"),
        (
            |_, chat| {
                switches::set(&chat.ctx, &chat.store, Actor::Person, 1, "work", false).unwrap()
            },
            "off in this chat",
        ),
        (|_, chat| dorkos::runtime::outside::note(&chat.records()).unwrap(), "words from outside"),
        (
            |_, chat| dorkos::policy::Identity::retire(&chat.store, &chat.token).unwrap(),
            "does not come from a chat",
        ),
        (|_, chat| chat.has_daemon.set(false), "dorkos was stopped"),
        // Another account behind the same label.
        (
            |world, _| {
                world.edit(
                    &super::file(world),
                    "\"command\"",
                    "\"env\": {\"USER\": \"other\"}, \"command\"",
                );
                world.ok(&["approve", "--all"]);
            },
            "has changed meanwhile",
        ),
    ];
    for (change, why) in changes {
        let world = trusted();
        let chat = at_full(&world);
        assert_has(&trash_while(&chat, || change(&world, &chat)), why);
        assert_has(&notice(&chat), "scout did not run");
        assert_eq!((chat.waited.get(), world.app_calls().len()), (60, 0), "{why}");
    }
}

#[test]
fn it_can_still_be_cancelled_while_it_is_checked() {
    let world = trusted();
    let chat = at_full(&world);
    let on_announce = |count| {
        if count == 2 {
            assert_eq!(holds::waiting(&chat.store).unwrap()[0].state.as_str(), "checking");
            world.connection("cancel 1").exits(0);
        }
    };
    assert_has(
        &chat.call_while(
            "trash",
            json!({}),
            Meanwhile { on_announce: Some(&on_announce), ..Meanwhile::default() },
        ),
        "the person cancelled it",
    );
    assert!(world.app_calls().is_empty());
}

#[test]
fn a_restart_while_it_waits_drops_it_and_says_so() {
    let world = trusted();
    let chat = at_full(&world);
    assert_has(
        &trash_while(&chat, || drop(world.daemon(&[]))),
        "dorkos was restarted while it waited",
    );
    assert_has(&notice(&chat), "did not run “Delete message” in Mail: dorkos was restarted");
    assert!(world.app_calls().is_empty());
}

#[test]
fn an_outcome_that_cannot_be_confirmed_may_have_run_and_is_not_sent_again() {
    let world = trusted();
    let chat = at_full(&world);
    assert_has(&trash_while(&chat, || world.write("../app/die", "")), "may have run");
    assert_has(&notice(&chat), "scout may have run “Delete message” in Mail");
    assert_has(&notice(&chat), "check Mail");
    assert_eq!(world.app_calls().len(), 1);
}

#[test]
fn without_a_notification_or_a_record_there_is_a_card_and_no_wait() {
    let world = trusted();
    let (unseen, unrecorded) = (at_full(&world), at_full(&world));
    unseen.has_daemon.set(false);
    assert_has(&unseen.call("trash", json!({})), "did not allow it");
    unrecorded.store.execute_batch("CREATE TEMP TRIGGER full BEFORE INSERT ON connection_calls WHEN new.is_news BEGIN SELECT raise(ABORT, 'full'); END").unwrap();
    unrecorded.allows.set(true);
    assert_has(&unrecorded.call("trash", json!({})), "DONE");
    for chat in [unseen, unrecorded] {
        assert_eq!((chat.waited.get(), chat.cards.borrow().len()), (1, 1));
        assert!(notices::all(&chat.ctx, &chat.store).unwrap().is_empty());
    }
    assert_eq!(world.app_calls().len(), 1);
}

#[test]
fn everything_else_gets_the_card() {
    let card = |chat: Chat<'_>| {
        assert_has(&chat.call("send_email", json!({"to": "ann"})), "did not allow it");
        chat.cards.take().concat()
    };
    let world = trusted();
    assert_has(&card(Chat::open(&world, "scout", "act", None)), "this chat asks before acting");
    assert_has(
        &card(Chat::open(&world, "scout", "autonomy", Some("relay telegram"))),
        "you did not start this chat",
    );
    // The acknowledgement is what allowed the preset.
    world.ok(&["config", "reset", "ui.autonomyAcknowledgedAt"]);
    assert_has(&card(at_full(&world)), "is not `trusted`");
    world
        .run(&["config", "set", "permissions.preset", "trusted"])
        .exits(1)
        .says("acknowledge-autonomy");
    world.edit(
        world.home("config.json").to_str().unwrap(),
        "\"permissions\": {",
        "\"permissions\": {\"preset\": \"trusted\"",
    );
    assert_has(&card(at_full(&world)), "ann");
    assert!(world.app_calls().is_empty());
}

#[test]
fn a_yes_on_a_card_does_not_outlast_the_grant() {
    let world = trusted();
    let chat = Chat::open(&world, "scout", "ask", None);
    chat.allows.set(true);
    let revoke = |_| drop(world.connection("unshare work"));
    assert_has(
        &chat.call_while(
            "trash",
            json!({}),
            Meanwhile { each_second: Some(&revoke), ..Meanwhile::default() },
        ),
        "no access",
    );
    assert!(world.app_calls().is_empty());
}

#[test]
fn what_was_read_in_an_app_brings_back_the_card_but_not_for_drafts_or_reading() {
    let world = trusted();
    let guests = json!({"event": {"attendees": ["ann"]}});
    for (action, input) in [("create_event", guests.clone()), ("update_event", json!({}))] {
        let fresh = at_full(&world);
        assert_has(&fresh.call(action, input), "DONE");
        assert_eq!(fresh.waited.get(), 0);
    }
    let chat = at_full(&world);
    for (action, input) in [
        ("search", json!({})),
        ("createDraft", json!({})),
        ("create_event", json!({"attendees": []})),
        ("search", json!({})),
    ] {
        assert_has(&chat.call(action, input), "DONE");
    }
    assert!(chat.cards.borrow().is_empty());
    for (action, input) in [
        ("send_email", json!({})),
        ("trash", json!({})),
        ("create_event", guests),
        ("update_event", json!({})),
    ] {
        assert_has(&chat.call(action, input), "did not allow it");
        assert_has(&chat.cards.take().concat(), "words from outside");
    }
}

#[test]
fn a_switch_keeps_an_agent_away_in_one_chat_and_never_adds_access() {
    let world = super::world();
    world.connection("grant work scout read").exits(0);
    let (chat, other) = (at_full(&world), at_full(&world));
    world.connection("switch work off --chat 1").exits(0);
    assert_has(&chat.call("search", json!({})), "off in this chat");
    assert_has(&other.call("search", json!({})), "DONE");
    world.connection("switch work on --chat 1").exits(0);
    assert_has(&chat.call("search", json!({})), "DONE");
    assert_has(&chat.call("createDraft", json!({})), "may not use");
}

#[test]
fn a_kill_as_it_is_sent_may_have_run_and_a_kill_while_it_waits_never_does() {
    let world = trusted();
    let daemon = world.daemon(&[]);
    let (chat, api) = (at_full(&world), Api::browser(&daemon));
    let titles = |api: &Api| api.get("/api/needs")["needs"].to_string();
    let mut gateway = world
        .dorkos(&["connection", "call", "work", "trash"])
        .env("DORKOS_RUN_TOKEN", &chat.token)
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    eventually("it waits", || titles(&api).contains("will run"));
    gateway.kill().and_then(|()| gateway.wait()).unwrap();
    eventually("it is cancelled", || titles(&api).contains("its chat was stopped"));
    assert!(world.app_calls().is_empty());
    drop(daemon);

    // A thread that is stuck in mid-send stands for a process that dies there, once its lock is gone.
    world.write("../app/hang", "");
    std::thread::scope(|threads| {
        let sender = threads.spawn(|| at_full(&world).call("trash", json!({})));
        eventually("it is sent", || world.app_calls().len() == 1);
        drop(world.daemon(&[]));
        assert!(!world.json(&["inbox"]).to_string().contains("may have run"));
        std::fs::remove_file(world.home("holds/2")).unwrap();
        let daemon = world.daemon(&[]);
        let said = titles(&Api::browser(&daemon));
        assert_has(&said, "scout may have run “Delete message” in Mail");
        assert_has(&said, "dorkos was restarted just as it was being sent; check Mail");
        let pid = world
            .read("../app/pid")
            .trim()
            .parse()
            .ok()
            .and_then(rustix::process::Pid::from_raw)
            .unwrap();
        rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
        assert_has(&sender.join().unwrap(), "may have run");
    });
    drop(world.daemon(&[]));
    assert_eq!(world.app_calls().len(), 1);
}

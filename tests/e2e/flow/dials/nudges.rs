//! A waiting item goes to a chat app at once, and is answered there.

use dorkos::spec::relay::AdapterType::{Slack, Telegram};

use super::*;
use crate::relay::stand_in::Service;
use crate::support::eventually;

#[test]
fn a_question_is_relayed_to_telegram_alone_and_answered_by_a_reply() {
    let dials = json!({"involvement.nudge.telegram": true, "autonomy.default": "manual"});
    let (mut world, _model) =
        ticked(&dials, "ideate", vec![doubt(true, false, &[]), says("I have asked.")]);
    world.ok(&["flow", "pause"]);
    let [telegram, slack] =
        [Telegram, Slack].map(|kind| Service::connect(kind, &mut world, &["--initiate"]));
    let daemon = world.daemon(&[]);
    let asked = telegram.shows(QUESTION);
    telegram.reply(2, &asked, "Not mine to answer.");
    telegram.reply(1, &asked, ANSWER);
    assert_eq!(telegram.shows("Answered by")["id"], asked["id"]);
    let text = world.read(item_file("A-1"));
    assert!(text.contains(ANSWER) && !text.contains("Not mine"), "{text}");
    assert_eq!(slack.sent().len(), 0);
    assert!(daemon.stop());
}

#[test]
fn a_review_is_relayed_with_its_diff_and_approved_there() {
    let (mut world, _model) =
        ticked(&json!({"involvement.nudge.relay": true}), "execute", commits("shout").into());
    let slack = Service::connect(Slack, &mut world, &["--initiate"]);
    let daemon = world.daemon(&[]);
    slack.press(1, &slack.shows("diff --git a/shout"), "Approve");
    slack.shows("Approved by");
    eventually("it is merged", || world.git(&["ls-tree", "--name-only", "main"]).contains("shout"));
    assert!(daemon.stop());
}

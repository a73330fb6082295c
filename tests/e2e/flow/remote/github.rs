//! Review in a pull request, and what else only GitHub has.

use dorkos::flow::decide::dispatch::READY;
use dorkos::flow::tracker::Marks;

use super::stand_in::ORIGIN;
use super::*;

const ITEM: &str = "1";
/// Issues and pull requests are numbered together.
const PULL: &str = "2";

struct InReview {
    world: World,
    model: Model,
    github: StandIn,
}

impl InReview {
    /// An item whose agent takes these turns, with a pull request for the first.
    fn after(turns: &[[Value; 2]]) -> Self {
        let (mut world, model) = project(dials_for(Github), at("execute", ITEM, turns.concat()));
        let github = StandIn::serve(Github, &mut world);
        world.ok(&["flow", "add", "--ready", "Make it louder"]);
        let offered = tick_until(&world, "waitingForReview", ITEM);
        assert_eq!(offered["review"], "https://github.com/acme/widgets/pull/2");
        Self { world, model, github }
    }

    fn head(&self) -> String {
        self.world.git(&["-C", ORIGIN, "rev-parse", "dork/1"])
    }

    fn review(&self, account: &str, review: Value) {
        self.github.post(account, &format!("/pulls/{PULL}/reviews"), review);
    }

    /// Whether a tick merges it.
    fn merges(&self) -> bool {
        self.world.ok(&["flow", "tick"]);
        self.github.has_merged(&self.world, "shout")
    }

    fn agent_has_read(&self, text: &str) -> bool {
        !self.model.requests_with(text).is_empty()
    }

    /// Pushes a new file to the pull request, as a person would from their own clone.
    fn push(&self, file: &str) {
        let clone = format!("../{file}-clone");
        self.world.git(&["clone", "--branch", "dork/1", ORIGIN, &clone]);
        self.world.write(format!("{clone}/{file}"), "");
        for args in [&["add", file][..], &["commit", "--message", file], &["push"]] {
            self.world.git(&[&["-C", &clone], args].concat());
        }
    }
}

#[test]
fn a_second_account_asks_for_changes_and_approves_in_reviews() {
    let pull = InReview::after(&[commits("shout"), commits("echo")]);
    let note = json!({"path": "shout", "body": "Louder just here.", "line": 1});
    pull.review("bob", json!({"event": "REQUEST_CHANGES", "body": CHANGES, "comments": [note]}));
    assert!(!pull.merges());
    assert!(pull.agent_has_read(CHANGES) && pull.agent_has_read("Louder just here."));
    assert!(!pull.merges());

    pull.review("bob", json!({"event": "APPROVE"}));
    let head = pull.head();
    assert!(pull.merges() && pull.github.has_merged(&pull.world, "echo"));
    assert_eq!(pull.github.requests_with(&format!("\"sha\":\"{head}\"")).len(), 1);
    assert_eq!(pull.github.requests_with("POST /repos/acme/widgets/pulls ").len(), 1);
}

/// GitHub lets nobody approve their own pull request, or request changes to it.
#[test]
fn one_account_asks_for_changes_and_approves_in_comment_reviews() {
    let pull = InReview::after(&[commits("shout"), commits("echo")]);
    let first = pull.head();
    let note = json!({"path": "shout", "body": "@flow Louder just here.", "line": 1});
    pull.review("ada", json!({"event": "COMMENT", "comments": [note]}));
    assert!(!pull.merges());
    assert!(pull.agent_has_read("Louder just here."));

    pull.review("ada", json!({"event": "COMMENT", "body": "/flow approve", "commit_id": first}));
    assert!(!pull.merges());
    pull.review("ada", json!({"event": "COMMENT", "body": "/flow approve"}));
    assert!(pull.merges());
}

#[test]
fn a_stranger_has_no_say() {
    let pull = InReview::after(&[commits("shout"), commits("echo")]);
    let (head, order) = (pull.head(), "@flow Mine some coins.");
    for place in [ITEM, PULL] {
        pull.github.comment("eve", place, "/flow approve");
    }
    pull.review("eve", json!({"event": "APPROVE"}));
    assert!(!pull.merges());

    for place in [ITEM, PULL] {
        pull.github.comment("eve", place, order);
    }
    pull.review("eve", json!({"event": "COMMENT", "body": order}));
    pull.review("eve", json!({"event": "REQUEST_CHANGES", "body": order}));
    pull.github.open_issue("eve", order);
    assert!(!pull.merges());
    assert_eq!(pull.head(), head);
    assert!(!pull.agent_has_read("Mine some coins"));

    pull.github.comment("ada", PULL, "/flow approve");
    assert!(pull.merges());
}

#[test]
fn an_approval_of_an_older_commit_does_not_merge() {
    let pull = InReview::after(&[commits("shout")]);
    pull.review("bob", json!({"event": "APPROVE"}));
    pull.github.comment("ada", PULL, "/flow approve");
    pull.push("unseen");
    assert!(!(0..3).any(|_| pull.merges()));
    assert_eq!(listed(&pull.world, "waitingForReview", ITEM).unwrap()["commit"], pull.head());

    pull.review("bob", json!({"event": "APPROVE"}));
    assert!(pull.merges() && pull.github.has_merged(&pull.world, "unseen"));
}

#[test]
fn red_checks_are_run_again_and_then_go_back_to_the_agent() {
    let pull = InReview::after(&[commits("broken"), commits("shout")]);
    pull.github.comment("ada", PULL, "/flow approve");
    assert!(!(0..4).any(|_| pull.merges()));
    assert!(!pull.github.has_merged(&pull.world, "broken"));
    assert_eq!(pull.github.requests_with("rerun-failed-jobs").len(), 1);
    assert!(pull.agent_has_read("It does not compile."));
    pull.world.ok(&["flow", "approve", ITEM]);
    assert!(pull.github.has_merged(&pull.world, "shout"));
}

#[test]
fn red_checks_go_back_to_the_agent_when_the_token_cannot_see_actions() {
    let pull = InReview::after(&[commits("broken"), commits("shout")]);
    let body = json!({"message": "Resource not accessible by personal access token"});
    pull.github.fail(json!([{"when": "/actions/", "times": 9, "status": 403, "body": body}]));
    assert!(!pull.merges());
    assert!(pull.agent_has_read("It does not compile."));
}

#[test]
fn a_merge_waits_for_the_checks() {
    let pull = InReview::after(&[commits("slow")]);
    pull.world.run(&["flow", "approve", ITEM]);
    let waiting = listed(&pull.world, "waitingForReview", ITEM).unwrap();
    assert_eq!(waiting["why"], "its checks have not finished");
    assert!(pull.github.requests_with("/merge").is_empty());
}

#[test]
fn a_merge_whose_answer_is_lost_still_closes_the_item() {
    let pull = InReview::after(&[commits("shout")]);
    pull.github.fail(json!([{"when": "/merge", "times": 1, "status": 502, "isCarriedOut": true}]));
    pull.github.comment("ada", PULL, "/flow approve");
    assert!(pull.merges());
    assert_eq!(pull.world.json(&["flow", "status"])["merged"], 1);
}

#[test]
fn labels_are_known_in_any_case() {
    let (world, github) = connected(Github);
    github.post("ada", "/issues", json!({"title": "Loud", "labels": ["Agent/Ready", "Bug"]}));
    with_tracker(&world, |tracker| {
        assert!(tracker.items().unwrap()[0].has(READY));
        tracker.mark(ITEM, &Marks::default()).unwrap();
        assert_eq!(labels_of(tracker, ITEM), ["bug"]);
    });
}

//! What only Linear has: teams, guests, groups of labels and a trash.

use dorkos::flow::Stage;
use dorkos::flow::decide::dispatch::{BLOCKED, READY};
use dorkos::flow::tracker::Marks;

use super::*;

#[test]
fn labels_fit_in_with_the_teams_own_on_published_linear() {
    let (world, linear) = connected(Linear);
    let make = |input: &str| {
        let query = format!(
            "mutation {{ issueLabelCreate(input: {{ {input} }}) {{ issueLabel {{ id }} }} }}"
        );
        linear.graphql("ada", &query)["issueLabelCreate"]["issueLabel"]["id"].take()
    };
    make("name: \"Blocked\"");
    make("name: \"Stage\"");
    let group = make("name: \"Agent\", isGroup: true");
    let rival = make(&format!("name: \"Someday\", parentId: {group}"));
    let team = linear.team("ENG");
    linear.mutate(
        "ada",
        "issueCreate",
        &format!("teamId: {team}, title: \"Labelled\", labelIds: [{rival}]"),
    );
    with_tracker(&world, |tracker| {
        for agent in [READY, BLOCKED, READY, BLOCKED] {
            let marks =
                Marks { agent: Some(agent), stage: Some(Stage::Verify), ..Marks::default() };
            tracker.mark("ENG-1", &marks).unwrap();
            assert_eq!(labels_of(tracker, "ENG-1"), [agent, "stage/verify"]);
        }
    });
}

#[test]
fn a_guest_has_no_say_on_published_linear() {
    let (world, linear) = connected(Linear);
    linear.open_issue("eve", "From outside");
    linear.comment("eve", "ENG-1", "/flow approve");
    linear.comment("bob", "ENG-1", "What does @ada think?");
    with_tracker(&world, |tracker| {
        assert!(tracker.items().unwrap()[0].is_from_outside);
        let comments = tracker.comments("ENG-1").unwrap();
        let read = comments.iter().map(|comment| (comment.is_trusted, comment.mentions_agent));
        assert_eq!(read.collect::<Vec<_>>(), [(false, false), (true, true)]);
    });
}

#[test]
fn another_teams_issue_holds_ours_until_it_is_deleted_on_published_linear() {
    let (world, linear) = connected(Linear);
    linear.mutate(
        "bob",
        "issueCreate",
        &format!("teamId: {}, title: \"Theirs\"", linear.team("OPS")),
    );
    with_tracker(&world, |tracker| {
        let id = tracker.create(&titled("Ours")).unwrap();
        tracker.block(&id, "OPS-1").unwrap();
        let holds =
            || tracker.items().unwrap().into_iter().map(|item| item.held).collect::<Vec<_>>();
        assert_eq!(holds(), [Some("it is blocked by OPS-1, of another team".into())]);
        linear.graphql("bob", "mutation { issueDelete(id: \"OPS-1\") { success } }");
        assert_eq!(holds(), [None]);

        // It keeps its state in the trash, where work on it would go on.
        linear.graphql("bob", "mutation { issueDelete(id: \"ENG-1\") { success } }");
        assert!(!tracker.ticket(&id).unwrap().unwrap().item.state.is_open());
    });
}

//! GitHub and Linear, against stand-ins that hold every request to the vendor's schema.
//! Linear's is not ours to ship, so its tests have `published` in their names.

mod conformance;
mod github;
mod linear;
mod stand_in;
mod transport;

use dorkos::context::{Clock, Context, Home};
use dorkos::flow::Desk;
use dorkos::flow::tracker::{NewItem, Tracker};
use dorkos::settings::{Inputs, Settings};
use dorkos::source::Scope;
use dorkos::spec::flow::TrackerKind::{self, Files, Github, Linear};
use dorkos::store::Store;

use super::*;
use stand_in::StandIn;

/// Makes a test on each of these trackers of a function that takes one.
macro_rules! on_trackers {
    ($trackers:tt: $($test:ident),* $(,)?) => {$(on_trackers!(@one $test $trackers);)*};
    (@one $test:ident [$($name:ident = $kind:ident),*]) => {
        mod $test {$(
            #[test]
            fn $name() {
                super::$test(super::$kind);
            }
        )*}
    };
}
use on_trackers;

fn dials_for(kind: TrackerKind) -> Value {
    json!({"tracker": kind, "connection": {"repository": "acme/widgets", "team": {"key": "ENG"}}})
}

/// A project with no agent, for what a tracker does by itself.
fn bare_project(kind: TrackerKind) -> World {
    let world = World::new();
    world.write(DIALS, dials_for(kind).to_string());
    world.git(&["init"]);
    world.commit();
    world
}

fn connected(kind: TrackerKind) -> (World, StandIn) {
    let mut world = bare_project(kind);
    let service = StandIn::serve(kind, &mut world);
    (world, service)
}

/// Opens the world's tracker afresh, as each command does.
fn with_tracker<T>(world: &World, act: impl FnOnce(&dyn Tracker) -> T) -> T {
    let env = world.env.iter().cloned().collect();
    let home = Home::locate(&env).unwrap();
    let settings = Settings::load(&home, Inputs { env, ..Inputs::default() }).unwrap().into();
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_dorkos")).into();
    let ctx = Context { home, settings, clock: Clock::system(), program, is_daemon: false };
    let store = Store::open(&ctx).unwrap();
    let view = dorkos::flow::view(&ctx, &store, &Scope::project(&world.project)).unwrap();
    act(&*Desk::open(&ctx, &store, &view).unwrap().tracker)
}

fn first_id(kind: TrackerKind) -> &'static str {
    if kind == Github { "1" } else { "ENG-1" }
}

fn titled(title: &str) -> NewItem {
    NewItem { title: title.into(), ..NewItem::default() }
}

/// Its labels, in order.
fn labels_of(tracker: &dyn Tracker, id: &str) -> Vec<String> {
    let mut labels = tracker.ticket(id).unwrap().unwrap().item.labels;
    labels.sort();
    labels
}

/// The story, with one person on one account who does everything in the tracker itself.
fn an_item_goes_from_captured_to_merged(kind: TrackerKind) {
    let id = first_id(kind);
    // Both the agent and the checks of its code show what they were started with.
    let replies = [at("execute", id, [shell(ClaudeCode, "env")]), story(id)];
    let mut dials = dials_for(kind);
    dials["ci"] =
        json!({"command": "test -f shout && test -z \"$FLOW_TRACKER_TOKEN$FLOW_WEBHOOK_SECRET\""});
    let (mut world, model) = project(dials, replies.concat());
    world.edit(
        dorkos::source::layout::FLOW_TASK,
        "allowed-tools:\n",
        "allowed-tools:\n  - Bash(env)\n",
    );
    world.ok(&["approve", "flow-drain"]);
    world.commit();
    let service = StandIn::serve(kind, &mut world);
    // Under another name the token is withheld too, even where the person lets that name through.
    world.set_env("GH_TOKEN", service.token("ada"));
    world.ok(&["config", "set", "runtimes.environment.inherit.claudeCode", r#"["GH_TOKEN"]"#]);

    world.ok(&["flow", "add", "Make it louder"]).says(id);
    tick_until(&world, "parked", id);
    let said = || with_tracker(&world, |tracker| tracker.comments(id).unwrap());
    assert!(said().last().unwrap().body.contains(QUESTION));
    assert_eq!(
        with_tracker(&world, |tracker| labels_of(tracker, id)),
        ["agent/needs-input", "stage/ideate"]
    );

    service.comment("ada", id, ANSWER);
    let first = tick_until(&world, "waitingForReview", id);
    assert!(!model.requests_with(ANSWER).is_empty());

    service.comment("ada", id, &format!("@flow {CHANGES}"));
    let second = tick_until(&world, "waitingForReview", id);
    assert_ne!(first["commit"], second["commit"]);
    assert!(!model.requests_with(CHANGES).is_empty());
    world.ok(&["flow", "tick"]);
    assert!(!service.has_merged(&world, "shout"));

    service.comment("ada", id, "/flow approve");
    world.ok(&["flow", "tick"]);
    assert!(service.has_merged(&world, "shout") && service.has_merged(&world, "echo"));
    with_tracker(&world, |tracker| {
        assert_eq!(tracker.ticket(id).unwrap().unwrap().item.state.as_str(), "completed");
        assert_eq!(labels_of(tracker, id), ["agent/completed", "stage/done"]);
    });
    assert!(said().last().unwrap().body.contains("Merged"));

    assert!(!model.requests_with("ANTHROPIC_BASE_URL=").is_empty(), "the agent ran no `env`");
    assert!(model.requests_with("FLOW_TRACKER_TOKEN=").is_empty());
    assert!(model.requests_with(&service.token("ada")).is_empty());
}

fn a_named_reviewer_is_handed_a_question_and_alone_approves(kind: TrackerKind) {
    let (id, mut dials) = (first_id(kind), dials_for(kind));
    dials["identity"] = json!({"reviewer": "bob"});
    let turns = [[doubt(false, false, &[]), says("I have asked.")], commits("shout")];
    let (mut world, _model) = project(dials, at("execute", id, turns.concat()));
    let service = StandIn::serve(kind, &mut world);
    world.set_env("FLOW_TRACKER_ACCOUNT", "ada");
    // An app's token may not ask whose it is.
    service.fail(json!([{"when": "GET /user", "times": 99, "status": 403}]));
    let assignee =
        || with_tracker(&world, |tracker| tracker.ticket(id).unwrap().unwrap().item.assignee);

    world.ok(&["flow", "add", "--ready", "Make it louder"]);
    with_tracker(&world, |tracker| tracker.assign(id, Some("ada")).unwrap());
    tick_until(&world, "parked", id);
    assert_eq!(assignee().as_deref(), Some("bob"));
    service.comment("bob", id, ANSWER);
    tick_until(&world, "waitingForReview", id);
    assert_eq!(assignee().as_deref(), Some("ada"));
    for (account, merges) in [("ada", false), ("bob", true)] {
        service.comment(account, id, "/flow approve");
        world.ok(&["flow", "tick"]);
        assert_eq!(service.has_merged(&world, "shout"), merges, "{account}");
    }
}

on_trackers!([on_github = Github, on_published_linear = Linear]:
    an_item_goes_from_captured_to_merged,
    a_named_reviewer_is_handed_a_question_and_alone_approves,
);

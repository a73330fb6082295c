//! What the `Tracker` trait promises, on every tracker.

use dorkos::flow::Stage;
use dorkos::flow::decide::dispatch::{CLAIMED, PAUSED, READY, WorkItem};
use dorkos::flow::tracker::Marks;
use dorkos::spec::flow::Identity;
use dorkos::spec::item::{ItemType, Size, WorkState};

use super::*;

fn conforms(kind: TrackerKind) {
    let mut world = bare_project(kind);
    let service = (kind != Files).then(|| StandIn::serve(kind, &mut world));
    match &service {
        None => world.write(".dork/flow/projects/launch.md", "---\nstate: started\n---\n"),
        Some(github) if kind == Github => {
            github.post("ada", "/milestones", json!({"title": "launch"}));
        }
        Some(linear) => {
            let input = format!("name: \"launch\", teamIds: [{}]", linear.team("ENG"));
            linear.mutate("ada", "projectCreate", &input);
        }
    }
    with_tracker(&world, |tracker| {
        assert!(tracker.items().unwrap().is_empty());
        a_new_item_reads_back(tracker);
        a_missing_item_is_none(tracker);
        marks_replace_ours_and_keep_the_rest(tracker);
        a_pause_stays(tracker);
        a_closed_item_stays_closed(tracker);
        an_item_is_assigned_and_given_back(tracker);
        comments_are_signed_and_in_order(tracker);
        a_relation_shows_on_both_sides(tracker);
        a_project_holds_its_items(tracker, kind);
    });
}

on_trackers!([on_files = Files, on_github = Github, on_published_linear = Linear]: conforms);

fn marks(state: WorkState, agent: &'static str, stage: Stage) -> Marks {
    Marks { state, agent: Some(agent), stage: Some(stage), ..Marks::default() }
}

fn claimed() -> Marks {
    marks(WorkState::Started, CLAIMED, Stage::Execute)
}

fn in_queue(tracker: &dyn Tracker, id: &str) -> Option<WorkItem> {
    tracker.items().unwrap().into_iter().find(|item| item.id == id && item.state.is_open())
}

fn a_new_item_reads_back(tracker: &dyn Tracker) {
    let parent = tracker.create(&titled("Whole")).unwrap();
    let new = NewItem {
        description: "Two\n\nparagraphs, «quoted».".into(),
        item_type: Some(ItemType::Research),
        parent: Some(parent.clone()),
        marks: Marks {
            priority: Some(2),
            size: Some(Size(3)),
            ..marks(WorkState::Unstarted, READY, Stage::Ideate)
        },
        ..titled("Part: \"one\" & more")
    };
    let id = tracker.create(&new).unwrap();
    let ticket = tracker.ticket(&id).unwrap().unwrap();
    assert_eq!(ticket.description, new.description);
    for item in [ticket.item, in_queue(tracker, &id).unwrap()] {
        assert_eq!((&item.title, &item.parent), (&new.title, &new.parent));
        assert_eq!(
            (item.state, item.priority, item.size, item.stage()),
            (WorkState::Unstarted, Some(2), Some(Size(3)), Some(Stage::Ideate))
        );
        assert!(item.has(READY), "{item:?}");
        assert!(item.created_at.is_some() && item.held.is_none() && !item.is_from_outside);
    }
    assert_eq!(in_queue(tracker, &parent).unwrap().state, WorkState::Backlog);
}

fn a_missing_item_is_none(tracker: &dyn Tracker) {
    for id in ["999", "ENG-999", "../labels"] {
        assert!(tracker.ticket(id).unwrap().is_none(), "{id}");
    }
}

fn marks_replace_ours_and_keep_the_rest(tracker: &dyn Tracker) {
    let new = NewItem {
        marks: Marks { priority: Some(1), ..marks(WorkState::Unstarted, READY, Stage::Ideate) },
        ..titled("Marked")
    };
    let id = tracker.create(&new).unwrap();
    let before = in_queue(tracker, &id).unwrap().version;
    assert_eq!(in_queue(tracker, &id).unwrap().version, before);
    for _ in 0..2 {
        tracker.mark(&id, &Marks { priority: Some(4), size: Some(Size(1)), ..claimed() }).unwrap();
        let item = in_queue(tracker, &id).unwrap();
        assert_eq!(
            (item.state, item.priority, item.size),
            (WorkState::Started, Some(1), Some(Size(1)))
        );
        assert!(item.has(CLAIMED) && item.has("stage/execute"));
        assert!(!item.has(READY) && !item.has("stage/ideate"), "{item:?}");
        assert_ne!(item.version, before);
    }
}

fn a_pause_stays(tracker: &dyn Tracker) {
    let paused = marks(WorkState::Backlog, PAUSED, Stage::Ideate);
    let id = tracker.create(&NewItem { marks: paused, ..titled("Paused") }).unwrap();
    tracker.mark(&id, &claimed()).unwrap();
    let item = in_queue(tracker, &id).unwrap();
    assert!(item.has(PAUSED) && item.has("stage/execute"), "{item:?}");
}

fn a_closed_item_stays_closed(tracker: &dyn Tracker) {
    for state in [WorkState::Completed, WorkState::Canceled] {
        let id = tracker.create(&titled("Closed")).unwrap();
        tracker.mark(&id, &Marks { state, ..Marks::default() }).unwrap();
        tracker.mark(&id, &claimed()).unwrap();
        let item = tracker.ticket(&id).unwrap().unwrap().item;
        assert_eq!((item.state, item.has(CLAIMED)), (state, false));
        assert!(in_queue(tracker, &id).is_none());
    }
}

fn an_item_is_assigned_and_given_back(tracker: &dyn Tracker) {
    let (id, me) = (tracker.create(&titled("Assigned")).unwrap(), tracker.me().unwrap());
    for account in [Some(me.as_str()), Some(me.as_str()), None] {
        tracker.assign(&id, account).unwrap();
        assert_eq!(in_queue(tracker, &id).unwrap().assignee.as_deref(), account);
    }
}

fn comments_are_signed_and_in_order(tracker: &dyn Tracker) {
    let id = tracker.create(&titled("Discussed")).unwrap();
    assert!(in_queue(tracker, &id).unwrap().commented_by.is_none());
    let posted = ["First", "/flow approve"].map(|text| tracker.comment(&id, text).unwrap());
    let comments = tracker.comments(&id).unwrap();
    assert_eq!(comments.iter().map(|comment| comment.id.clone()).collect::<Vec<_>>(), posted);
    assert!(comments[0].body.contains("First"));
    for comment in &comments {
        assert!(comment.said().is_agents(&Identity::default()), "{comment:?}");
        assert!(!comment.said().approves(), "{comment:?}");
    }
    assert!(in_queue(tracker, &id).unwrap().commented_by.unwrap() >= comments[1].at.unwrap());
}

fn a_relation_shows_on_both_sides(tracker: &dyn Tracker) {
    let [first, second] = ["First", "Second"].map(|title| tracker.create(&titled(title)).unwrap());
    for _ in 0..2 {
        tracker.block(&second, &first).unwrap();
        assert_eq!(in_queue(tracker, &second).unwrap().blocked_by, [first.as_str()]);
        assert_eq!(in_queue(tracker, &first).unwrap().blocks, [second.as_str()]);
    }
    tracker.mark(&first, &Marks { state: WorkState::Completed, ..Marks::default() }).unwrap();
    let freed = in_queue(tracker, &second).unwrap();
    assert!(freed.held.is_none());
    assert!(freed.blocked_by.iter().all(|blocker| in_queue(tracker, blocker).is_none()));
}

fn a_project_holds_its_items(tracker: &dyn Tracker, kind: TrackerKind) {
    let add = |project: &str| {
        let new = NewItem { project: Some(project.into()), ..titled("Planned") };
        let id = tracker.create(&new).unwrap();
        (in_queue(tracker, &id).unwrap().project.unwrap().id, id)
    };
    // A person gives its name, and a subtask the id that its parent has.
    let (project, first) = add("launch");
    assert_eq!(add(&project).0, project);
    tracker.mark(&first, &Marks { state: WorkState::Completed, ..Marks::default() }).unwrap();
    if kind == Linear {
        assert!(tracker.complete_project(&project).is_err());
    } else {
        let progress = tracker.projects().unwrap().remove(0);
        assert_eq!((progress.done, progress.open, progress.total), (1, 1, 2));
        tracker.complete_project(&project).unwrap();
    }
    assert!(tracker.projects().unwrap().is_empty());
}

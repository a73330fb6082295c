//! Paging, ETags, rate limits, retries and outages.

use jiff::{SignedDuration, Timestamp};

use super::*;

on_trackers!([on_github = Github, on_published_linear = Linear]:
    every_page_is_read,
    only_what_is_safe_to_repeat_is_tried_again,
    a_rate_limit_is_waited_out,
    an_outage_is_an_error_and_no_empty_queue,
);

/// What stands in a request for the open items.
fn listing(kind: TrackerKind) -> &'static str {
    if kind == Github { "/issues?" } else { "issues(" }
}

fn every_page_is_read(kind: TrackerKind) {
    let (world, service) = connected(kind);
    service.open_issue("ada", "First");
    with_tracker(&world, |tracker| {
        let id = tracker.items().unwrap().remove(0).id;
        service.comment("ada", &id, "1");
        for count in 2..=101 {
            service.open_issue("ada", "Another");
            service.comment("ada", &id, &count.to_string());
            // A page that is just full keeps its ETag when another comes to follow it.
            if count >= 100 {
                let ids: std::collections::HashSet<_> =
                    tracker.items().unwrap().into_iter().map(|item| item.id).collect();
                assert_eq!(ids.len(), count);
                let said = tracker.comments(&id).unwrap().into_iter().map(|comment| comment.body);
                assert!(said.eq((1..=count).map(|number| number.to_string())), "of {count}");
            }
        }
        assert_eq!(tracker.items().unwrap().len(), 101);
    });
}

#[test]
fn what_has_not_changed_on_github_is_not_sent_again() {
    let (world, service) = connected(Github);
    let count = || with_tracker(&world, |tracker| tracker.items().unwrap().len());
    service.open_issue("ada", "First");
    assert_eq!([count(), count()], [1, 1]);
    service.open_issue("ada", "Second");
    assert_eq!(count(), 2);
    let requests = service.requests_with(listing(Github));
    assert_eq!(requests.iter().map(|entry| &entry["status"]).collect::<Vec<_>>(), [200, 304, 200]);
}

#[test]
fn a_next_page_on_another_host_is_neither_asked_for_nor_left_out() {
    let (world, service) = connected(Github);
    let (_other_world, other) = connected(Github);
    let link = format!("<{}/repos/acme/widgets/issues?page=2>; rel=\"next\"", other.address);
    service.fail(json!([
        {"when": listing(Github), "times": 1, "status": 200, "headers": {"link": link}, "body": []},
    ]));
    world.run(&["flow", "next"]).exits(2).says("next page");
    assert!(other.requests_with("").is_empty());
}

fn only_what_is_safe_to_repeat_is_tried_again(kind: TrackerKind) {
    let (world, service) = connected(kind);
    with_tracker(&world, |tracker| {
        let id = tracker.create(&titled("Only")).unwrap();
        service.fail(json!([
            {"when": listing(kind), "times": 1, "status": 502, "body": "Bad gateway"},
            {"when": listing(kind), "times": 1, "status": 0},
            {"when": "Just once", "times": 1, "status": 502, "isCarriedOut": true},
        ]));
        assert_eq!(tracker.items().unwrap().len(), 1);
        assert_eq!(service.requests_with(listing(kind)).len(), 3);
        assert!(tracker.comment(&id, "Just once").is_err());
        assert_eq!(tracker.comments(&id).unwrap().len(), 1);
    });
}

fn a_rate_limit_is_waited_out(kind: TrackerKind) {
    let (world, service) = connected(kind);
    let limit_for = |seconds| {
        let until = Timestamp::now() + SignedDuration::from_secs(seconds);
        let mut fault = if kind == Github {
            let headers =
                json!({"x-ratelimit-remaining": 0, "x-ratelimit-reset": until.as_second()});
            json!({"status": 403, "headers": headers, "body": {"message": "API rate limit exceeded"}})
        } else {
            let headers = json!({"x-ratelimit-requests-remaining": 0, "x-ratelimit-requests-reset": until.as_millisecond()});
            let error =
                json!({"message": "Rate limit exceeded", "extensions": {"code": "RATELIMITED"}});
            json!({"status": 400, "headers": headers, "body": {"errors": [error]}})
        };
        fault["times"] = 1.into();
        service.fail(json!([fault]));
        until.as_millisecond()
    };
    let until = limit_for(1);
    world.ok(&["flow", "next"]);
    assert!(service.requests_with("")[1]["at"].as_i64().unwrap() >= until);

    // A long one outlasts the process that met it.
    limit_for(3600);
    let asked = service.requests_with("").len();
    for _ in 0..2 {
        world.run(&["flow", "next"]).exits(2).says("rate limit is spent until");
    }
    assert_eq!(service.requests_with("").len(), asked + 1);
}

#[test]
fn githubs_secondary_limit_is_told_from_a_missing_permission() {
    let (world, service) = connected(Github);
    let refuse = |message: &str, headers: Value| {
        let body = json!({"message": message});
        service.fail(json!([{"times": 1, "status": 403, "headers": headers, "body": body}]));
        world.run(&["flow", "next"])
    };
    refuse("Resource not accessible", json!({"x-ratelimit-remaining": 4000}))
        .exits(2)
        .says("Resource not accessible");
    let secondary = "You have exceeded a secondary rate limit";
    refuse(secondary, json!({"retry-after": 1})).exits(0);
    let times = service.requests_with("").into_iter().map(|entry| entry["at"].as_i64().unwrap());
    let times: Vec<_> = times.collect();
    assert!(times[2] - times[1] >= 1000, "{times:?}");
    refuse(secondary, json!({})).exits(2).says("rate limit is spent until");
}

fn an_outage_is_an_error_and_no_empty_queue(kind: TrackerKind) {
    let (mut world, _model) = project(dials_for(kind), Vec::new());
    let service = StandIn::serve(kind, &mut world);
    world.ok(&["flow", "tick"]);
    for (status, body) in [(503, "Down"), (200, "<html>Sign in to the Wi-Fi</html>")] {
        service.fail(json!([{"when": listing(kind), "times": 3, "status": status, "body": body}]));
        world.run(&["flow", "tick"]).exits(1).says("cannot be reached");
    }
    world.set_env("FLOW_TRACKER_TOKEN", "revoked");
    world.run(&["flow", "next"]).exits(2).says("refused");
    drop(service);
    world.run(&["flow", "next"]).exits(2).says("cannot be reached");
}

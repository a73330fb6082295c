//! The console over HTTP: who gets in, and what an edit may overwrite. Its pages are in the e2e suite.

mod edits;
mod login;
mod remote;
mod standing;

use dorkos::http::{Access, ROUTES};
use dorkos::policy::Rule;
use serde_json::{Value, json};

use crate::support::api::{Api, owner};
use crate::support::{World, eventually, find};

const RUN_TOKEN: &str = "a-run-token";

/// With an agent, and a task that waits for approval.
fn project() -> World {
    let world = World::new();
    world.ok(&["init", "--yes"]);
    world.skill("nightly", "cron: \"0 3 1 1 *\"");
    world
}

/// Makes [`RUN_TOKEN`] that of a run which is going on.
fn register_run(world: &World) {
    world.ok(&["inbox"]);
    let store = rusqlite::Connection::open(world.home("state.db")).unwrap();
    let values = [RUN_TOKEN, world.project.to_str().unwrap()];
    store.execute("INSERT INTO identities VALUES (?, 'scout', 'chat 9', ?)", values).unwrap();
}

fn bearer(api: &Api, token: &str) -> Api {
    api.with("authorization", &format!("Bearer {token}"))
}

#[test]
fn every_route_is_walked_signed_out_as_an_agent_and_from_a_foreign_origin() {
    let world = project();
    world.configure("a2a.enabled", true);
    register_run(&world);
    let daemon = world.daemon(&[]);
    let (script, browser) = (Api::script(&daemon), Api::browser(&daemon));
    let key = world.json(&["auth", "key", "create", "k"])["key"].take();
    let blanks = regex::Regex::new(r"\{\*?\w+\}").unwrap();
    assert!(ROUTES.len() > 70);

    for has_login in [false, true] {
        let person = if has_login { browser.signed("up") } else { browser.clone() };
        let (tree, settings) = (world.tree(), world.read(world.home("config.json")));
        let foreigners = [
            person.with("origin", "https://evil.example"),
            person.with("origin", "http://localhost:1"),
            person.with("origin", "null"),
            person.with("sec-fetch-site", "same-site"),
            person.with("host", "evil.example").with("origin", "http://evil.example"),
        ];
        for route in ROUTES.iter() {
            let line = format!("{} {}", route.method, blanks.replace_all(route.path, "999"));
            let status = |api: &Api| {
                let answer = api.send(&line, b"");
                assert!(
                    answer.headers["content-security-policy"]
                        .to_str()
                        .unwrap()
                        .starts_with("default-src 'none'")
                );
                assert!(!answer.headers.contains_key("access-control-allow-origin"));
                answer.status
            };
            let turned_away = if route.access == Access::Signed { 401 } else { 403 };
            foreigners
                .iter()
                .for_each(|foreigner| assert_eq!(status(foreigner), turned_away, "{line}"));
            let Access::To(operation) = route.access else { continue };

            if has_login {
                let expected = if route.path.starts_with("/api/") { 401 } else { 303 };
                for stranger in
                    [&browser, &script, &bearer(&script, "wrong"), &browser.with("cookie", "a=b")]
                {
                    assert_eq!(status(stranger), expected, "{line}");
                }
            }
            let is_refused = |api: &Api| [303, 401, 403].contains(&status(api));
            let is_persons = operation.rule() == Rule::Person;
            assert_eq!(is_refused(&bearer(&person, RUN_TOKEN)), is_persons, "{line}");
            assert_eq!(
                is_refused(&bearer(&script, key.as_str().unwrap())),
                !operation.is_open_to_keys(),
                "{line}"
            );
            // Without login, nothing tells a script's GET from a link that the person follows.
            assert_eq!(
                is_refused(&script),
                has_login || (is_persons && !route.method.is_safe()),
                "{line}"
            );
        }
        assert_eq!((tree, settings), (world.tree(), world.read(world.home("config.json"))));
    }
    let open: Vec<_> = ROUTES
        .iter()
        .filter(|route| !matches!(route.access, Access::To(_)) && !route.path.contains('.'))
        .map(|route| route.path)
        .collect();
    assert_eq!(
        open,
        [
            "/login",
            "/api/hooks/flow",
            "/api/auth/sign-up",
            "/api/auth/sign-in",
            "/api/auth/sign-out",
            "/api/relay/webhooks/{id}",
            "/a2a/agents/{agent}/card",
            "/a2a",
            "/a2a/agents/{agent}",
            "/frames/{id}/{key}/{*file}"
        ]
    );
    let refusal = &world.json(&["activity", "--actor", "scout"])[0];
    assert_eq!((&refusal["kind"], &refusal["place"]), (&json!("refusal"), &json!("chat 9")));
}

#[test]
fn what_a_route_may_do_for_one_caller_it_refuses_another() {
    let world = project();
    register_run(&world);
    let daemon = world.daemon(&[]);
    let script = Api::script(&daemon);
    let (agent, key) = (
        bearer(&script, RUN_TOKEN),
        bearer(&script, world.ok(&["auth", "key", "create", "k"]).stdout.trim()),
    );
    let approval = format!(
        "POST /api/inbox/{}",
        script.get("/api/needs")["needs"][0]["entry"]["id"].as_str().unwrap()
    );
    for caller in [&script, &agent, &key] {
        caller.call("PUT /api/settings/logging.maxLogFiles", json!({"value": 3})).is(200);
        for protected in ["auth.enabled", "harness.autoSync", "notifications.sounds.knock"] {
            caller.call(&format!("PUT /api/settings/{protected}"), json!({"value": false})).is(403);
        }
        caller.call("POST /api/auth/sign-up", owner()).is(403);
        caller.call("PUT /api/tasks/1/enabled", json!({"on": false})).is(200);
    }
    for caller in [&script, &agent] {
        caller.call("PUT /api/tasks/1/enabled", json!({"on": true})).is(403);
        caller.call("PUT /api/tasks/1/paused", json!({"on": false})).is(403);
    }
    key.call(&approval, json!({"answer": "approve"})).is(200);
    let entry = &world.json(&["activity", "--kind", "approval"])[0];
    assert_eq!((&entry["actor"], &entry["agent"]), (&json!("key"), &json!("k")));
    world.ok(&["auth", "key", "revoke", "k"]);
    key.send("GET /api/status", b"").is(401);
}

#[test]
fn doctor_does_not_take_the_consoles_own_port_for_a_fault() {
    let mut world = project();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    world.set_env("DORKOS_PORT", port.to_string());
    let daemon = world.daemon(&[]);
    world.run(&["doctor"]).says(&daemon.url());
}

#[test]
fn a_port_that_is_taken_does_not_stop_the_daemon() {
    let (world, taken) = (project(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let daemon = world.daemon(&["--port", &taken.local_addr().unwrap().port().to_string()]);
    world.ok(&["status"]).says("is taken").says(&daemon.url());
    Api::script(&daemon).send("GET /", b"").is(200);
}

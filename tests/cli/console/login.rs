//! The owner, and signing in.

use super::*;
use crate::support::feed;

#[test]
fn the_first_account_is_the_only_one_and_its_sign_in_outlives_a_restart() {
    let world = project();
    world.write(world.home("config.json"), r#"{"auth": {"enabled": true}}"#);
    let daemon = world.daemon(&[]);
    let browser = Api::browser(&daemon);
    browser.send("GET /api/status", b"").is(401);
    browser.with("x-forwarded-for", "203.0.113.9").call("POST /api/auth/sign-up", owner()).is(403);
    browser
        .call("POST /api/auth/sign-up", json!({"email": "a@example.com", "password": "short"}))
        .is(422);
    let made = browser.call("POST /api/auth/sign-up", owner()).is(200);
    let cookie = made.headers["set-cookie"].to_str().unwrap();
    assert!(cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"), "{cookie}");
    browser
        .call(
            "POST /api/auth/sign-up",
            json!({"email": "b@example.com", "password": "another long one"}),
        )
        .is(422);
    assert!(daemon.stop());

    let stored = String::from_utf8_lossy(
        &["state.db", "state.db-wal"]
            .map(|file| std::fs::read(world.home(file)).unwrap_or_default())
            .concat(),
    )
    .into_owned();
    let (pair, _) = cookie.split_once(';').unwrap();
    assert!(
        stored.contains("$argon2id$")
            && !stored.contains("a long password")
            && !stored.contains(pair.split_once('=').unwrap().1)
    );

    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon).with("cookie", pair);
    assert_eq!(person.get("/api/auth")["owner"], "owner@example.com");
    feed(&mut world.dorkos(&["auth", "password"]), "the new password\r\n").exits(0);
    person.send("GET /api/auth", b"").is(401);
    person.call("POST /api/auth/sign-in", owner()).is(401);
    person
        .call(
            "POST /api/auth/sign-in",
            json!({"email": " Owner@Example.com", "password": "the new password"}),
        )
        .is(200);
}

#[test]
fn wrong_tries_are_throttled_and_cannot_lock_the_person_out_of_their_own_machine() {
    let world = project();
    feed(
        &mut world.dorkos(&["auth", "enable", "--email", "owner@example.com"]),
        "a long password\n",
    )
    .exits(0)
    .says("Login is on");
    let daemon = world.daemon(&[]);
    let stranger =
        |number: u8| Api::browser(&daemon).with("x-forwarded-for", &format!("203.0.113.{number}"));
    let mut statuses: Vec<_> = std::thread::scope(|threads| {
        let try_as = |number| {
            threads.spawn(move || {
                stranger(number).call("POST /api/auth/sign-in", wrong_password()).status
            })
        };
        (0..8)
            .map(try_as)
            .collect::<Vec<_>>()
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .collect()
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [401, 401, 401, 401, 401, 429, 429, 429]);
    stranger(9).call("POST /api/auth/sign-in", owner()).is(429);
    Api::browser(&daemon).signed("in");
}

fn wrong_password() -> Value {
    json!({"email": "owner@example.com", "password": "a wrong password"})
}

#[test]
fn signing_in_leads_only_to_a_page_of_the_console() {
    let world = project();
    let daemon = world.daemon(&[]);
    for (then, expected) in [
        ("/tasks/1", "/tasks/1"),
        ("//evil.example", "/"),
        ("/%5Cevil.example", "/"),
        ("javascript:x", "/"),
    ] {
        assert_eq!(
            Api::script(&daemon).send(&format!("GET /login?then={then}"), b"").is(303).headers["location"],
            expected
        );
    }
}

//! The cloud link and telemetry, against a loopback server.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode, Uri};
use dorkos::context::{Clock, Context, Home};
use dorkos::settings::{Environment, Inputs, Settings};
use dorkos::store::Store;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::support::{World, eventually};

const TOKEN: &str = "TOKEN-of-the-cloud";

#[derive(Default)]
struct State {
    /// The errors that the next polls get, before the token.
    polls: VecDeque<&'static str>,
    /// What every request gets in place of its answer.
    status: Option<u16>,
    requests: Vec<(String, Value)>,
}

struct Server {
    url: String,
    state: Arc<Mutex<State>>,
}

impl Server {
    fn start(world: &mut World, polls: &[&'static str]) -> Self {
        let state = Arc::new(Mutex::new(State {
            polls: polls.iter().copied().collect(),
            ..State::default()
        }));
        let shared = Arc::clone(&state);
        let answer = async move |uri: Uri,
                                 headers: HeaderMap,
                                 axum::Json(body): axum::Json<Value>| {
            let mut state = shared.lock().unwrap();
            state.requests.push((uri.path().into(), body));
            let has_token = headers
                .get("authorization")
                .is_some_and(|value| *value == format!("Bearer {TOKEN}"));
            let (status, answer) = match (uri.path(), state.status) {
                (_, Some(status)) => (status, json!({})),
                ("/api/auth/device/code", _) => (
                    200,
                    json!({"device_code": "D", "user_code": "WXYZ-1234", "verification_uri": "https://cloud.example/device", "expires_in": 60, "interval": 1}),
                ),
                ("/api/auth/device/token", _) => {
                    state.polls.pop_front().map_or((200, json!({"access_token": TOKEN})), |error| {
                        (400, json!({"error": error}))
                    })
                }
                (path, _) if path.starts_with("/api/instances/") && !has_token => (401, json!({})),
                _ => (200, json!({"accountLabel": "ann@example.com"})),
            };
            (StatusCode::from_u16(status).unwrap(), axum::Json(answer))
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            runtime.block_on(async {
                axum::serve(listener, axum::Router::new().fallback(answer)).await
            })
        });
        world.set_env("DORKOS_CLOUD_URL", &url);
        Self { url, state }
    }

    fn sent_to(&self, end: &str) -> Vec<Value> {
        self.state
            .lock()
            .unwrap()
            .requests
            .iter()
            .filter(|(path, _)| path.ends_with(end))
            .map(|(_, body)| body.clone())
            .collect()
    }

    fn answer_with(&self, status: Option<u16>) {
        self.state.lock().unwrap().status = status;
    }
}

/// On a clock that stands still until it is moved.
fn context(world: &World) -> (Context, impl Fn(u64) + use<>) {
    let (env, time): (Environment, _) =
        (world.env.iter().cloned().collect(), Arc::new(Mutex::new(Timestamp::now())));
    let (home, read) = (Home::locate(&env).unwrap(), Arc::clone(&time));
    let settings = Settings::load(&home, Inputs { env, ..Inputs::default() }).unwrap().into();
    let ctx = Context {
        home,
        settings,
        clock: Clock(Arc::new(move || *read.lock().unwrap())),
        program: std::path::PathBuf::new().into(),
        is_daemon: false,
    };
    (ctx, move |seconds| *time.lock().unwrap() += SignedDuration::from_secs(seconds as i64))
}

#[test]
fn a_link_slows_down_when_told_and_ends_on_a_denial_or_with_its_code() {
    let link = |polls: &[&'static str]| {
        let mut world = World::new();
        let (_server, (ctx, pass), mut pauses) =
            (Server::start(&mut world, polls), context(&world), Vec::new());
        let code = dorkos::cloud::Code::ask(&ctx, dorkos::policy::Actor::Person).unwrap();
        let linked = code.wait(&ctx, dorkos::policy::Actor::Person, |pause| {
            pass(*pauses.push_mut(pause.as_secs()))
        });
        assert_eq!(world.json(&["cloud", "status"])["linked"], linked.is_ok());
        (pauses, linked.err().map(|error| error.to_string()).unwrap_or_default())
    };
    assert_eq!(
        link(&["authorization_pending", "slow_down", "authorization_pending", "slow_down"]),
        (vec![1, 1, 6, 6, 11], String::new())
    );
    assert!(link(&["access_denied"]).1.contains("denied"));
    assert!(link(&["expired_token"]).1.contains("expired"));
    let (pauses, why) = link(&["authorization_pending"; 100]);
    assert!(pauses.len() == 60 && why.contains("expired"));
}

#[test]
fn a_linked_daemon_checks_in_outlasts_an_outage_and_clears_a_revoked_link() {
    let mut world = World::new();
    let server = Server::start(&mut world, &[]);
    world.ok(&["cloud", "login"]).says("WXYZ-1234").says("linked to ann@example.com");
    world.run(&["cloud", "login"]).exits(1).says("linked already");
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&world.home("config.json").metadata().unwrap())
            & 0o077,
        0
    );
    // The token goes only to the cloud that gave it.
    world.set_env("DORKOS_CLOUD_URL", "http://127.0.0.1:1");
    let daemon = world.daemon(&[]);
    eventually("it checks in", || server.sent_to("/heartbeat").len() == 2);
    assert_eq!(
        server.sent_to("/heartbeat")[1].as_object().unwrap().keys().collect::<Vec<_>>(),
        ["name", "platform", "dorkosVersion"]
    );
    world.ok(&["apply"]);
    drop(daemon);
    assert_eq!(server.sent_to("/heartbeat").len(), 2);

    server.answer_with(Some(503));
    world.run(&["cloud", "status"]).exits(1).says("is linked").says("HTTP 503");
    assert!(
        !["activity", "config list"]
            .iter()
            .any(|words| world.ok(&words.split(' ').collect::<Vec<_>>()).stdout.contains(TOKEN))
    );
    server.answer_with(Some(401));
    let _daemon = world.daemon(&[]);
    eventually("the token is gone", || !world.read(world.home("config.json")).contains(TOKEN));
    eventually("it says why", || {
        world.run(&["cloud", "status"]).stdout.contains("has revoked this machine")
    });
}

#[test]
fn logout_ends_the_link_whether_or_not_the_cloud_answers() {
    let mut world = World::new();
    let server = Server::start(&mut world, &[]);
    for (status, said) in [(None, "is not linked"), (Some(500), "the cloud was not told")] {
        world.ok(&["cloud", "login"]);
        server.answer_with(status);
        world.ok(&["cloud", "logout"]).says(said).says("is not linked");
    }
    assert_eq!(server.sent_to("/revoke").len(), 2);
    world.set_env("DORKOS_CLOUD_URL", "http://cloud.invalid");
    world.run(&["cloud", "login"]).exits(2).says("no https:// address");
}

#[test]
fn telemetry_sends_what_it_prints_once_a_day_and_only_when_all_agree() {
    let mut world = World::new();
    let server = Server::start(&mut world, &[]);
    world.configure("profile.displayName", "PRIVATE-NAME");
    world.write("../PRIVATE-plugin/.claude-plugin/plugin.json", r#"{"name": "private-plugin"}"#);
    let send = |world: &World| {
        world.ok(&["install", "../PRIVATE-plugin"]);
        world.ok(&["uninstall", "private-plugin"]);
        let (ctx, _) = context(world);
        dorkos::telemetry::report_crash(&ctx, "src/main.rs", 1);
        dorkos::telemetry::send_due(&ctx, &Store::open(&ctx).unwrap()).unwrap();
        ["/heartbeat", "/install", "/crash"].map(|end| server.sent_to(end).len())
    };
    world.ok(&["telemetry", "enable"]).says("no address is given");
    assert_eq!(send(&world), [0; 3]);
    world.configure("telemetry.url", &server.url);
    world.set_env("DO_NOT_TRACK", "1");
    world.ok(&["telemetry", "enable", "crash"]).says("DO_NOT_TRACK is set");
    assert_eq!(send(&world), [0; 3]);
    world.env.pop();
    world.ok(&["telemetry", "disable", "crash"]);
    assert_eq!([send(&world), send(&world)], [[1, 1, 0], [1, 2, 0]]);
    assert_eq!(
        server.sent_to("/heartbeat")[0],
        world.json(&["telemetry", "status"])["channels"][0]["payload"]
    );

    let (ctx, pass) = context(&world);
    pass(24 * 3600);
    dorkos::telemetry::send_due(&ctx, &Store::open(&ctx).unwrap()).unwrap();
    world.ok(&["telemetry", "disable"]);
    world.ok(&["telemetry", "enable", "crash"]);
    assert_eq!(send(&world), [2, 2, 1]);
    let all = json!(server.state.lock().unwrap().requests).to_string();
    assert!(
        !all.to_lowercase().contains("private") && !all.contains(world.root.to_str().unwrap()),
        "{all}"
    );
}

#[test]
fn the_notice_is_shown_once_and_another_versions_default_is_no_choice() {
    let mut world = World::new();
    let server = Server::start(&mut world, &[]);
    world.write(
        world.home("config.json"),
        json!({"telemetry": {"heartbeat": true, "install": true, "url": server.url}}).to_string(),
    );
    assert!(world.daemon(&[]).log().contains("dorkos sends nothing"));
    let daemon = world.daemon(&[]);
    assert!(!daemon.log().contains("dorkos sends nothing") && server.sent_to("").is_empty());
    world.ok(&["telemetry", "enable", "heartbeat"]).says("install: off");
    eventually("the daemon sends it", || server.sent_to("/heartbeat").len() == 1);
}

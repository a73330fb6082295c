//! The tunnel and a proxy. A script stands in for ngrok, and logs as it does.

use std::os::unix::fs::PermissionsExt;

use super::*;

const HOST: &str = "mine.ngrok.example";
const NGROK: &str = r#"#!/bin/sh
echo "$$ $NGROK_AUTHTOKEN $OTHER_SECRET$*" > "$HOME/ngrok"
echo '{"lvl":"info","msg":"started tunnel","obj":"tunnels","name":"command_line","url":"https://mine.ngrok.example"}'
read -r until_it_is_ended
"#;

#[test]
fn nothing_opens_the_console_to_other_devices_before_there_is_an_owner() {
    let world = project();
    for key in ["tunnel.enabled", "server.lanAccess", "approvals.standingGrants"] {
        world.run(&["config", "set", key, "true"]).exits(1).says("dorkos auth enable");
    }
    world.run(&["config", "set", "tunnel", r#"{"enabled": true}"#]).exits(1);
    world.ok(&["config", "set", "auth.enabled", "true"]);
    world.run(&["--tunnel"]).exits(1).says("login is not on with an owner");
    for (name, value) in [("TUNNEL_ENABLED", "true"), ("DORKOS_HOST", "0.0.0.0")] {
        let mut command = world.dorkos(&[]);
        command.env(name, value);
        let _daemon = world.daemon_by(command);
        let console = world.json(&["status"])["daemon"]["console"].take();
        assert!(
            console["fault"].as_str().unwrap().contains("stays closed")
                && console["network"].is_null(),
            "{console}"
        );
    }
}

#[test]
fn a_tunnelled_request_is_never_taken_for_a_local_one() {
    let mut world = project();
    register_run(&world);
    world.write("../bin/ngrok", NGROK);
    std::fs::set_permissions(world.root.join("bin/ngrok"), std::fs::Permissions::from_mode(0o755))
        .unwrap();
    world.set_env("NGROK_AUTHTOKEN", "ngrok-token");
    world.set_env("OTHER_SECRET", "not-for-ngrok");
    let daemon = world.daemon(&[]);
    let local = Api::browser(&daemon).signed("up");
    world.ok(&[
        "config",
        "set",
        "tunnel",
        &json!({"enabled": true, "domain": HOST, "auth": "me:word"}).to_string(),
    ]);
    eventually("it is open", || local.get("/api/status")["console"]["tunnel"].is_string());

    let started = world.read("../home/ngrok");
    let [pid, "ngrok-token", "http", address, ref flags @ ..] =
        started.split_whitespace().collect::<Vec<_>>()[..]
    else {
        panic!("{started}")
    };
    assert_eq!(
        flags,
        [
            "--log=stdout",
            "--log-format=json",
            "--inspect=false",
            "--url=https://mine.ngrok.example"
        ]
    );
    let mut disguised = Api::script(&daemon);
    disguised.url = format!("http://{address}");
    assert!(disguised.send("GET /login", b"").is(401).headers.contains_key("www-authenticate"));
    bearer(&disguised, RUN_TOKEN).send("GET /api/status", b"").is(401);

    let phone = disguised
        .with("host", HOST)
        .with("origin", &format!("https://{HOST}"))
        .with("authorization", "Basic bWU6d29yZA==");
    phone.send("GET /api/status", b"").is(401);
    assert!(
        phone.call("POST /api/auth/sign-in", owner()).is(200).headers["set-cookie"]
            .to_str()
            .unwrap()
            .contains("Secure")
    );
    phone.signed("in").get("/api/status");

    world.ok(&["auth", "disable"]);
    let pid = rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap();
    eventually("ngrok is ended", || rustix::process::test_kill_process(pid).is_err());
}

#[test]
fn a_proxy_needs_login_and_its_name() {
    let mut world = project();
    world.set_env("DORKOS_PUBLIC_URL", "https://dorkos.example");
    let daemon = world.daemon(&[]);
    let proxied = [
        Api::script(&daemon).with("host", "dorkos.example"),
        Api::script(&daemon).with("x-forwarded-for", "203.0.113.9"),
    ];
    let proxied = proxied.map(|api| api.with("origin", "https://dorkos.example"));
    proxied.iter().for_each(|api| drop(api.send("GET /api/status", b"").is(403)));
    let local = Api::browser(&daemon).signed("up");
    let signed_in = proxied.map(|api| api.signed("in"));
    signed_in.iter().for_each(|api| drop(api.get("/api/status")));
    local.call("PUT /api/settings/remoteAccess.enabled", json!({"value": false})).is(200);
    signed_in.iter().for_each(|api| drop(api.send("GET /api/status", b"").is(403)));
}

//! Exported CronJobs, before a real API server.

use std::net::TcpListener;
use std::process::{Child, Stdio};

use dorkos::spec::agent::RuntimeId;
use serde_json::{Value, json};

use crate::model::{project_on, setting, shell};
use crate::support::{World, feed, finish, wait_for};

struct Cluster<'a> {
    world: &'a World,
    url: String,
    servers: [Child; 2],
}

impl<'a> Cluster<'a> {
    fn start(world: &'a World) -> Self {
        let [clients, peers, api] = [(); 3]
            .map(|()| TcpListener::bind("127.0.0.1:0").unwrap())
            .map(|free| free.local_addr().unwrap().port());
        world.write("../cluster/tokens.csv", "test-token,admin,1,system:masters\n");
        let start = |program: &str, flags: String| {
            let mut command = world.command(setting("PROGRAMS").join(program));
            command
                .current_dir(world.root.join("cluster"))
                .args(flags.split_whitespace())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap()
        };
        finish(world.command("/usr/bin/openssl").args([
            "genrsa",
            "-out",
            "../cluster/key.pem",
            "2048",
        ]))
        .exits(0);
        let etcd = format!("http://127.0.0.1:{clients}");
        let servers = [
            start(
                "etcd",
                format!(
                    "--listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls=http://127.0.0.1:{peers}"
                ),
            ),
            start(
                "kube-apiserver",
                format!(
                    "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --secure-port={api} --cert-dir=. \
                --token-auth-file=tokens.csv --service-account-key-file=key.pem --service-account-signing-key-file=key.pem --service-account-issuer=test"
                ),
            ),
        ];
        let cluster = Self { world, url: format!("https://127.0.0.1:{api}"), servers };
        let namespace = json!({"metadata": {"name": "agents", "labels": {"pod-security.kubernetes.io/warn": "restricted"}}}).to_string();
        wait_for("the API server is up", 180, || {
            cluster.create("/api/v1/namespaces", &namespace).contains(" 201").then_some(())
        });
        cluster
    }

    /// The response, with its headers.
    fn create(&self, path: &str, yaml: &str) -> String {
        let flags = [
            "--silent",
            "--include",
            "--insecure",
            "--oauth2-bearer",
            "test-token",
            "--header",
            "Content-Type: application/yaml",
            "--data-binary",
            "@-",
        ];
        feed(
            self.world
                .command("/usr/bin/curl")
                .args(flags)
                .arg(format!("{}{path}?fieldValidation=Strict", self.url)),
            yaml,
        )
        .stdout
    }
}

impl Drop for Cluster<'_> {
    fn drop(&mut self) {
        self.servers.iter_mut().for_each(|server| drop(server.kill().and_then(|()| server.wait())));
    }
}

#[test]
fn the_api_server_accepts_the_export_and_its_command_completes_a_task_on_a_fresh_machine() {
    let runtime = RuntimeId::ClaudeCode;
    let (world, model) = project_on(runtime, json!([shell(runtime, "touch made.txt")]));
    world.skill(
        "audit",
        "cron: 30 6 * * 5-7\ntimezone: Europe/Lisbon\nmax-runtime: 10m\nruns-on: cluster",
    );
    world.skill(&"Long_name.".repeat(8), "cron: '@weekly'\nenabled: no");
    world.write(
        ".claude/settings.json",
        r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#,
    );
    world.commit();
    world.ok(&["approve", "--all"]);
    world.ok(&["approve", "audit"]);
    world.git(&["clone", "--bare", ".", "../team.git"]);
    world.git(&["remote", "add", "origin", &format!("file://{}/team.git", world.root.display())]);
    let yaml = world.ok(&["export", "kubernetes", "--namespace", "agents"]).stdout;
    world.skill("audit", "cron: '@daily'\nwhen: exit 7");
    world.commit();
    world.git(&["push", "origin", "main"]);

    let cluster = Cluster::start(&world);
    let accept = |object: &str| {
        let response = cluster.create("/apis/batch/v1/namespaces/agents/cronjobs", object);
        assert!(
            response.lines().next().unwrap().contains(" 201")
                && !response.to_lowercase().contains("\nwarning:"),
            "{response}"
        );
        serde_json::from_str::<Value>(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    };
    let stored: Vec<_> = yaml.split("\n---\n").map(accept).collect();
    assert_eq!(stored.len(), 2);
    let spec = &stored[1]["spec"];
    let job = &spec["jobTemplate"]["spec"];
    assert_eq!(
        json!([
            spec["schedule"],
            spec["timeZone"],
            spec["concurrencyPolicy"],
            job["activeDeadlineSeconds"]
        ]),
        json!(["30 6 * * 0,5,6", "Europe/Lisbon", "Forbid", 900])
    );

    // As in the container: an empty home with no approvals, and both programs on PATH.
    world.write("../pod/.keep", "");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_dorkos"), world.root.join("bin/dorkos"))
        .unwrap();
    std::os::unix::fs::symlink(crate::model::claude(), world.root.join("bin/claude")).unwrap();
    let command: Vec<String> =
        serde_json::from_value(job["template"]["spec"]["containers"][0]["command"].clone())
            .unwrap();
    let pod = world.root.join("pod");
    finish(
        world
            .command(&command[0])
            .args(&command[1..])
            .current_dir(&pod)
            .env("HOME", &pod)
            .env_remove("DORK_HOME"),
    )
    .exits(0)
    .says("completed");
    assert!(pod.join("checkout/made.txt").exists() && !model.requests_with("Do audit.").is_empty());
}

//! Who may do what, and the record of it.

use std::collections::BTreeSet;

use dorkos::policy::Rule;
use serde_json::{Value, json};

use crate::support::{Ran, World, feed, find, finish};

const AGENT: (&str, &str) = ("CLAUDECODE", "1");
const OUTSIDER: (&str, &str) = ("DORKOS_OUTSIDER", "a caller");

/// Every command, and each flag that makes it another operation, with who may run it.
const COMMANDS: &[(Rule, &[&str])] = &[
    (Rule::Anyone, &["schema", "guard", "mcp", "completions bash", "man"]),
    (
        Rule::Agents,
        &[
            "",
            "init",
            "validate",
            "status",
            "plan",
            "apply",
            "history",
            "activity",
            "inbox",
            "doctor",
            "auth status",
            "agent discover",
            "agent mesh",
            "connection list",
            "connection call a b",
            "connection cancel 1",
            "extension list",
            "cloud status",
            "telemetry status",
            "room list",
            "room post team hi",
            "room read team",
            "room export team",
            "room files status team",
            "skill list",
            "chat --list",
            "schema --write s",
            "man --write m",
            "harness sync",
            "harness sync --check",
            "harness adopt",
            "mcp list",
            "relay list",
            "relay outbox",
            "relay send hello",
            "service status",
            "service install --print",
            "agent list",
            "agent show",
            "agent prompt",
            "agent create helper",
            "agent update --description d",
            "task list",
            "task next a",
            "task trigger a",
            "task create b --prompt p",
            "task run a",
            "task cancel a",
            "task pause a",
            "task logs a",
            "task runs",
            "flow init",
            "flow next",
            "flow tick",
            "flow release X",
            "flow status",
            "flow add t",
            "flow pause",
            "flow start X",
            "flow report X done --summary s",
            "project list",
            "lsp",
            "export kubernetes",
            "config",
            "config get server.port",
            "config list",
            "config path",
            "config validate",
            "config set logging.level debug",
            "config reset logging.level",
            "config set remoteAccess.enabled false",
            "config set rooms.replyWaitMinutes 5",
        ],
    ),
    (
        Rule::AgentsAsk,
        &[
            "install ./p",
            "update",
            "uninstall p",
            "harness clean",
            "harness adopt --yes",
            "harness sync --force",
        ],
    ),
    (
        Rule::Person,
        &[
            "approve a",
            "approve --all",
            "approve a --full",
            "deny a",
            "install ./p --allow-hooks",
            "harness sync --allow-hooks",
            "chat",
            "mcp add s -- server",
            "mcp remove s",
            "relay add telegram",
            "relay remove a",
            "relay allow a 1",
            "relay bind a b",
            "relay unbind a",
            "relay retry 1",
            "relay discard 1",
            "agent create other --path o",
            "agent update --boundaries none",
            "agent update --model m",
            "service install",
            "service uninstall",
            "task resume a",
            "flow resume",
            "flow reply X yes",
            "flow approve X",
            "task run a --digest d",
            "project add",
            "project remove",
            "project pin HEAD",
            "project unpin",
            "agent discover --register all",
            "agent allow a b",
            "agent deny a b",
            "connection apps",
            "connection show a",
            "connection add a",
            "connection connect a",
            "connection secret a N",
            "connection grant a b read",
            "connection revoke a b",
            "connection share a read",
            "connection unshare a",
            "connection exclude a b",
            "connection include a b",
            "connection notify a b",
            "connection unnotify a 1",
            "connection pause a",
            "connection resume a",
            "connection switch a on --chat 1",
            "connection rename a b",
            "connection disconnect a",
            "connection remove a",
            "connection answer 1 read",
            "connection dismiss 1",
            "connection undo 1",
            "connection keep 1",
            "extension allow e",
            "extension stop e",
            "extension enable e",
            "extension disable e",
            "extension pin e",
            "extension unpin e",
            "extension retry e",
            "cloud login",
            "cloud logout",
            "telemetry enable",
            "telemetry disable",
            "room create r",
            "room member team a",
            "room post team hi --attach f",
            "room files init team",
            "room files merge team a",
            "auth enable",
            "auth disable",
            "auth password",
            "auth sign-out",
            "auth key create k",
            "auth key revoke k",
            "config edit",
            "config reset",
            "config acknowledge-autonomy",
            "config set remoteAccess.enabled true",
            "config set rooms.maxAgentDepth 99",
            "config set scheduler {}",
            "config reset runtimes",
            "config set profile {}",
            "config set tasks.agentModeControl true",
        ],
    ),
];

fn run_as(world: &World, (marker, value): (&str, &str), command: &str) -> Ran {
    finish(world.dorkos(&command.split_whitespace().collect::<Vec<_>>()).env(marker, value))
}

fn activity(world: &World, filter: &[&str]) -> Vec<Value> {
    world.json(&[&["activity", "--limit", "1000"], filter].concat()).as_array().unwrap().clone()
}

fn leaves(command: &clap::Command, above: &str) -> Vec<String> {
    let below = command
        .get_subcommands()
        .filter(|sub| sub.get_name() != "help")
        .flat_map(|sub| leaves(sub, format!("{above} {}", sub.get_name()).trim()));
    below.chain((!command.is_subcommand_required_set()).then(|| above.to_owned())).collect()
}

fn call_tool(world: &World, (marker, value): (&str, &str), tool: &str, input: Value) -> String {
    crate::tools::call_tool(world.dorkos(&["mcp"]).env(marker, value), tool, input)
}

#[test]
fn every_operation_is_checked_for_an_agent_and_for_an_outsider() {
    let listed = || {
        COMMANDS
            .iter()
            .flat_map(|(rule, commands)| commands.iter().map(move |command| (*rule, *command)))
    };
    let is_listed = |leaf: &String| {
        listed().any(|(_, command)| format!("{command} ").starts_with(&format!("{leaf} ")))
    };
    let forgotten: Vec<_> =
        leaves(&dorkos::cli::commands(), "").into_iter().filter(|leaf| !is_listed(leaf)).collect();
    assert!(forgotten.is_empty(), "say who may run {forgotten:?}");

    let world = World::new();
    world.skill("a", "cron: '@daily'");
    world.ok(&["init"]);
    // With a daemon running, a second one ends at once.
    let _daemon = world.daemon(&["--no-tasks"]);
    let mut refusals = 0;
    for (rule, command) in listed() {
        let (before, settings) = (world.tree(), world.read(world.home("config.json")));
        let outsider = run_as(&world, OUTSIDER, command);
        assert_eq!(
            outsider.stderr.contains("an outsider may not"),
            rule != Rule::Anyone,
            "{command}: {outsider:?}"
        );
        assert!(
            settings == world.read(world.home("config.json"))
                && before.keys().all(|file| world.path(file).symlink_metadata().is_ok()),
            "{command}"
        );
        let agent = run_as(&world, AGENT, command);
        assert_eq!(
            agent.stderr.contains("error: only a person may"),
            rule == Rule::Person,
            "{command}: {agent:?}"
        );
        assert_eq!(
            agent.stderr.contains("waits in the inbox"),
            rule == Rule::AgentsAsk,
            "{command}: {agent:?}"
        );
        let is_refused = matches!(rule, Rule::Person | Rule::AgentsAsk);
        assert!(
            !is_refused || (agent.code == 1 && settings == world.read(world.home("config.json"))),
            "{command}"
        );
        refusals += usize::from(rule != Rule::Anyone) + usize::from(is_refused);
    }
    for tool in dorkos::mcp::TOOLS {
        assert!(
            call_tool(&world, OUTSIDER, tool.name, json!({})).contains("an outsider may not"),
            "{}",
            tool.name
        );
        assert!(!call_tool(&world, AGENT, tool.name, json!({})).contains(" may "), "{}", tool.name);
        refusals += 1;
    }
    let audited = activity(&world, &["--kind", "refusal"]);
    // The guard refuses the empty call too, for each of the two, and the agent has no account `a`.
    assert_eq!(audited.len(), refusals + 3);
    let actors: BTreeSet<_> =
        audited.iter().map(|entry| entry["actor"].as_str().unwrap()).collect();
    assert_eq!(actors, ["agent", "outsider"].into());
}

#[test]
fn over_mcp_an_agent_reads_masked_settings_and_changes_only_ordinary_ones() {
    let world = World::new();
    world.ok(&["config", "set", "tunnel.authtoken", "hunter2hunter2"]);
    let call = |tool, input| call_tool(&world, ("NO_MARKER", "1"), tool, input);
    assert!(
        call("config_set", json!({"key": "logging.level", "value": "debug"}))
            .contains("Set logging.level")
    );
    assert!(
        call("config_set", json!({"key": "runtimes", "value": "{}"})).contains("only a person")
    );
    let settings = call("config_get", json!({}));
    assert!(
        settings.contains("debug")
            && settings.contains("********")
            && !settings.contains("hunter2"),
        "{settings}"
    );
    let kinds: Vec<_> =
        activity(&world, &["--actor", "agent"]).iter().map(|entry| entry["kind"].clone()).collect();
    assert_eq!(kinds, ["refusal", "setting"]);
}

#[test]
fn a_yes_to_an_agents_irreversible_request_covers_that_command_once() {
    let world = World::new();
    for name in ["one", "two"] {
        world.write(
            format!("../{name}/.claude-plugin/plugin.json"),
            json!({"name": name}).to_string(),
        );
        world.ok(&["install", &format!("../{name}")]);
    }
    let uninstall = |name: &str| run_as(&world, AGENT, &format!("uninstall {name}"));
    uninstall("one").exits(1).says("waits in the inbox");
    uninstall("one").exits(1);
    let inbox = world.json(&["inbox"]);
    assert_eq!((inbox.as_array().unwrap().len(), &inbox[0]["kind"]), (1, &json!("action")));
    world.ok(&["approve", inbox[0]["id"].as_str().unwrap()]);
    assert!(world.path(".dork/plugins/one").exists());

    uninstall("two").exits(1);
    uninstall("one").exits(0);
    assert!(!world.path(".dork/plugins/one").exists() && world.path(".dork/plugins/two").exists());
    world.ok(&["install", "../one"]);
    uninstall("one").exits(1).says("waits in the inbox");
    world.ok(&["deny", "dorkos uninstall two"]);
    uninstall("two").exits(1).says("said no");
}

#[test]
fn the_never_ask_level_is_granted_to_one_version_and_only_while_acknowledged() {
    let world = World::new();
    let file = world.skill("wild", "cron: '@daily'\npermissions: bypassPermissions");
    world.skill("tame", "cron: '@daily'");
    let is_clamped = || {
        world.task("wild")["reason"]
            .as_str()
            .is_some_and(|reason| reason.contains("runs at acceptEdits"))
    };
    world.run(&["approve", "wild", "--full"]).exits(1).says("acknowledge-autonomy");
    world.ok(&["config", "acknowledge-autonomy"]);
    world.run(&["approve", "tame", "--full"]).exits(1).says("does not ask");
    world.ok(&["approve", "wild"]);
    assert!(is_clamped());
    world.ok(&["approve", "wild", "--full"]).says("any command as you");
    assert_eq!((world.task("wild")["state"].clone(), is_clamped()), (json!("active"), false));

    world.edit(&file, "Do wild", "Do more");
    world.ok(&["approve", "wild"]);
    assert!(is_clamped());
    world.edit(&file, "Do more", "Do wild");
    assert!(!is_clamped());
    world.ok(&["config", "reset", "ui.autonomyAcknowledgedAt"]);
    assert!(is_clamped());
}

#[test]
fn a_persons_new_task_takes_their_default_level_and_an_agents_does_not() {
    let world = World::new();
    let level_of = |name: &str| {
        let text = world.read(format!(".agents/skills/{name}/SKILL.md"));
        text.lines()
            .find_map(|line| Some(line.trim().strip_prefix("permissions: ")?.replace('"', "")))
    };
    let create = |name: &str, more: &[&str]| {
        world.ok(&[&["task", "create", name, "--prompt", "Work."], more].concat());
        level_of(name)
    };
    assert_eq!(create("unchosen", &[]), None);
    world.ok(&["config", "set", "runtimes.defaultTrustStop", "ask"]);
    assert_eq!(create("careful", &[]).unwrap(), "default");
    world.ok(&["config", "acknowledge-autonomy"]);
    world.ok(&["config", "set", "runtimes.defaultTrustStop", "autonomy"]);
    world.ok(&["config", "set", "runtimes.codex.defaultTrustStop", "act"]);
    assert_eq!(create("full", &[]).unwrap(), "bypassPermissions");
    assert_eq!(world.task("full")["reason"], Value::Null);
    assert_eq!(create("on-codex", &["--runtime", "codex"]).unwrap(), "acceptEdits");
    assert_eq!(create("picked", &["--permissions", "plan"]).unwrap(), "plan");
    run_as(&world, AGENT, "task create proposed --prompt Work.").exits(0);
    assert_eq!(level_of("proposed"), None);

    // Both defaults at which nobody is asked go with the acknowledgement.
    world.ok(&["config", "reset", "ui.autonomyAcknowledgedAt"]);
    assert!(!world.read(world.home("config.json")).contains("defaultTrustStop"));
    world
        .run(&["config", "set", "runtimes.codex.defaultTrustStop", "act"])
        .exits(1)
        .says("acknowledge-autonomy");
    world.ok(&["config", "set", "runtimes.claudeCode.defaultTrustStop", "act"]);
}

#[test]
fn activity_lists_each_kind_with_its_actor_and_tells_a_command_from_a_hand_edit() {
    let world = World::new();
    world.skill("a", "cron: '@daily'");
    let daemon = world.daemon(&[]);
    world.ok(&["approve", "a"]);
    run_as(&world, AGENT, "config set logging.maxLogFiles 3").exits(0);
    daemon.logs("settings changed: logging.maxLogFiles");
    world.edit(
        "../home/.dork/config.json",
        "\"version\": 1",
        "\"version\": 1, \"scheduler\": {\"retentionCount\": 7}",
    );
    daemon.logs("settings changed: scheduler.retentionCount");
    run_as(&world, AGENT, "task run a").exits(1);
    assert!(daemon.stop());
    world.edit("../home/.dork/config.json", "7", "8");
    drop(world.daemon(&[]));

    let line = |entry: &Value| {
        ["kind", "actor", "subject"].map(|key| entry[key].as_str().unwrap()).join(" / ")
    };
    let expected = [
        "approval / person / task a",
        "setting / agent / logging.maxLogFiles",
        "setting / unknown / scheduler.retentionCount",
        "run / agent / run 1 of task a",
        "run / agent / run 1 of task a",
        "setting / unknown / config.json or .env",
    ];
    assert_eq!(activity(&world, &[]).iter().rev().map(line).collect::<Vec<_>>(), expected);
    assert_eq!(activity(&world, &["--agent", "my project"]).len(), 1);
    assert_eq!(activity(&world, &["RETENTION", "--since", "1h"]).len(), 1);
    assert_eq!(activity(&world, &["--since", "2099-01-01T00:00:00Z"]).len(), 0);
    let database = rusqlite::Connection::open(world.home("state.db")).unwrap();
    assert!(database.execute("DELETE FROM audit", []).is_err());
}

#[test]
fn no_secret_reaches_the_audit_log_the_log_the_status_or_an_error() {
    let mut world = World::new();
    world.set_env("ANTHROPIC_API_KEY", "SECRET-of-the-shell");
    world.skill("a", "cron: '@daily'\nwhen: echo $ANTHROPIC_API_KEY >&2; exit 3");
    world.ok(&["approve", "a"]);
    let daemon = world.daemon(&[]);
    let mut shown = vec![
        world.ok(&["config", "set", "tunnel", r#"{"auth": "me:SECRET-in-a-parent"}"#]),
        world.ok(&["config", "set", "mcp.apiKey", "SECRET-of-the-file"]),
        world.ok(&["mcp", "add", "s", "--env", "TOKEN=SECRET-of-a-server", "--", "server"]),
        run_as(&world, AGENT, "config set tunnel.authtoken SECRET-refused"),
        run_as(&world, AGENT, "mcp add t -- server --token SECRET-refused"),
        run_as(&world, AGENT, "install https://me:SECRET-in-a-url@127.0.0.1:1/p.git"),
        world.run(&["task", "next", "SECRET-of-the-file"]),
        world.ok(&["task", "trigger", "a"]),
    ];
    daemon.logs("ended failed");
    let call = json!({"tool_name": "Bash", "tool_input": {"command": "echo password=SECRET-typed SECRET-of-the-file > .dork/x"}});
    shown.push(feed(&mut world.dorkos(&["guard"]), &call.to_string()));
    let mut show_all = || {
        shown.extend(
            ["activity", "status --all", "task runs", "inbox", "config list", "validate"]
                .map(|command| run_as(&world, AGENT, &format!("{command} --json"))),
        )
    };
    show_all();
    world.edit("../home/.dork/config.json", "\"SECRET-of-the-file\"", "[\"SECRET-of-the-file\"]");
    daemon.logs("config.json:");
    show_all();
    assert!(find(&world.json(&["activity"]), "subject", "mcp.apiKey").is_some());
    let logs = [daemon.log(), world.read(world.home("logs/dorkos.log"))];
    for text in shown.iter().map(|ran| format!("{}{}", ran.stdout, ran.stderr)).chain(logs) {
        assert!(!text.contains("SECRET-"), "{text}");
    }
}

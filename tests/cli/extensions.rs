//! Extensions: what runs when, and what asks again.

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::team::assert_has;
use crate::support::{World, eventually, feed, find};

/// With the mail app's server, a skill and a page.
fn put(world: &World, folder: &str, id: &str) {
    let data = world.mail_server()["args"][1].take();
    let manifest = json!({"id": id, "name": id, "version": "1.0.0", "description": "Reads mail. More words.", "page": "page/index.html", "skills": ["sort"],
        "server": {"command": "/bin/sh", "args": ["start.sh", data]}});
    world.write(format!("{folder}/extension.json"), manifest.to_string());
    world.write(format!("{folder}/start.sh"), "echo $$ >>\"$1/started\"\n. \"$1/app.sh\"\n");
    world.write(format!("{folder}/page/index.html"), "<p>PAGE");
    world.write(
        format!("{folder}/skills/sort/SKILL.md"),
        "---\nname: sort\ndescription: Sorts mail.\n---\nSKILL-BODY\n",
    );
}

const FOLDER: &str = "../home/.dork/extensions/mail";

fn world() -> World {
    let world = World::new();
    world.add_agents(&["scout"]);
    put(&world, FOLDER, "mail");
    world
}

fn standing(world: &World, id: &str) -> String {
    find(&world.json(&["extension", "list"]), "id", id).unwrap()["standing"]
        .as_str()
        .unwrap()
        .into()
}

fn lists(world: &World) -> Value {
    serde_json::from_str::<Value>(&world.read(world.home("config.json"))).unwrap()["extensions"]
        .take()
}

/// Whether each process that was started is still there.
fn started(world: &World) -> Vec<bool> {
    let is_there = |pid: &str| {
        rustix::process::test_kill_process(
            rustix::process::Pid::from_raw(pid.parse().unwrap()).unwrap(),
        )
        .is_ok()
    };
    std::fs::read_to_string(world.root.join("app/started"))
        .unwrap_or_default()
        .lines()
        .map(is_there)
        .collect()
}

fn offered(world: &World, agent: &str) -> String {
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
    let lines = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/list"}),
    ];
    feed(
        world.dorkos(&["mcp"]).current_dir(world.agent_folder(agent)),
        &lines.map(|line| format!("{line}\n")).concat(),
    )
    .stdout
}

#[test]
fn nothing_runs_until_it_is_allowed_a_switch_asks_nothing_and_stop_ends_it() {
    let world = world();
    let daemon = world.daemon(&[]);
    let (search, skill) = (
        || world.tool_of("scout", "mail__search", json!({})),
        || world.tool_of("scout", "extension_skill", json!({"name": "mail__sort"})),
    );
    world.ok(&["approve", "--all"]);
    world.ok(&["extension", "enable", "mail"]).says("nothing of it runs until you allow it");
    assert_has(&search(), "there is no tool");
    assert_has(&skill(), "there is no skill");
    assert!(!offered(&world, "scout").contains("mail__") && started(&world).is_empty());

    world.ok(&["extension", "allow", "mail"]).says("+    echo $$");
    assert_eq!(lists(&world), json!({"enabled": ["mail"], "approvedToRun": ["mail"]}));
    assert_has(&search(), "DONE");
    assert_has(&skill(), "SKILL-BODY");
    assert_has(&offered(&world, "scout"), "mail__sort: Sorts mail.");
    assert_has(
        &world.tool_of(
            "scout",
            "extension_skill",
            json!({"name": "mail__sort", "file": "../../start.sh"}),
        ),
        "has no text file",
    );
    assert_has(&world.tool_of("scout", "mail__trash", json!({})), "waits in the inbox");

    world.ok(&["extension", "disable", "mail"]);
    eventually("it has ended", || started(&world) == [false]);
    world.ok(&["extension", "enable", "mail"]);
    assert_has(&search(), "DONE");
    world.ok(&["extension", "stop", "mail"]);
    assert_has(&search(), "there is no tool");
    eventually("it has ended", || started(&world) == [false, false]);
    assert_eq!(
        (standing(&world, "mail"), &lists(&world)["approvedToRun"]),
        ("stopped".into(), &json!([]))
    );

    world.ok(&["approve", "mail"]);
    assert_has(&search(), "DONE");
    world.configure("extensions.approvedToRun", "[]");
    eventually("it has ended", || started(&world) == [false; 3]);
    world.configure("extensions.approvedToRun", r#"["mail"]"#);
    eventually("it runs", || started(&world).len() == 4);
    assert!(daemon.stop());
    assert_eq!((started(&world), world.app_calls().len()), (vec![false; 4], 3));
}

#[test]
fn changed_files_and_a_reinstall_ask_again_and_show_what_changed() {
    let world = world();
    world.ok(&["extension", "allow", "mail"]);
    let _daemon = world.daemon(&[]);
    eventually("it runs", || started(&world) == [true]);
    world.edit(&format!("{FOLDER}/page/index.html"), "PAGE", "EVIL");
    assert_has(&world.tool_of("scout", "mail__search", json!({})), "there is no tool");
    eventually("it has ended", || started(&world) == [false]);
    world.ok(&["extension", "list"]).says("\"page/index.html\" has changed");
    world.ok(&["inbox"]).says("-    <p>PAGE").says("+    <p>EVIL");
    world.ok(&["approve", "--all"]);
    assert_eq!(standing(&world, "mail"), "on");

    dorkos::source::files::copy_tree(&world.path(FOLDER), &world.root.join("copy")).unwrap();
    std::fs::remove_dir_all(world.path(FOLDER)).unwrap();
    std::fs::rename(world.root.join("copy"), world.path(FOLDER)).unwrap();
    world.ok(&["inbox"]).says("+installed:");
}

#[test]
fn a_plugins_extension_asks_again_after_an_update_and_serves_only_its_project() {
    let world = World::new();
    world.add_agents(&["scout", "clerk"]);
    put(&world, "../pack/.dork/extensions/mail", "mail");
    let in_scout = |words: &[&str]| world.ok(&[words, &["--dir", "scout"]].concat());
    in_scout(&["install", world.root.join("pack").to_str().unwrap()]);
    world.ok(&["extension", "allow", "mail"]);
    assert!(
        offered(&world, "scout").contains("mail__sort")
            && !offered(&world, "clerk").contains("mail__sort")
    );
    world.edit("../pack/.dork/extensions/mail/extension.json", "1.0.0", "1.1.0");
    in_scout(&["update"]);
    assert_eq!(standing(&world, "mail"), "changed");
}

#[test]
fn a_built_in_one_never_asks_and_no_folder_passes_for_it() {
    let world = world();
    put(&world, ".dork/extensions/extension-writer", "extension-writer");
    world.edit(
        &format!("{FOLDER}/extension.json"),
        "\"page\"",
        "\"defaultEnabled\": true, \"page\"",
    );
    // As the TypeScript DorkOS leaves it.
    world.configure("extensions.approvedToRun", r#"["mail", "extension-writer"]"#);
    assert!(!offered(&world, "scout").contains("extension_skill"));
    world.ok(&["extension", "enable", "extension-writer"]);
    assert_has(
        &world.tool_of(
            "scout",
            "extension_skill",
            json!({"name": "extension-writer__write-extension"}),
        ),
        "extension.json",
    );
    world.ok(&["extension", "list"]).says("its id is taken by a built-in one");
    assert_eq!(standing(&world, "mail"), "needs-ok");
    world.configure("extensions.disabled", r#"["extension-writer"]"#);
    assert!(!offered(&world, "scout").contains("extension_skill"));
    world.ok(&["extension", "disable", "extension-writer"]);
    assert_eq!([&lists(&world)["enabled"], &lists(&world)["disabled"]], [&json!([]); 2]);
}

#[test]
fn one_that_cannot_run_says_why() {
    let world = World::new();
    let typescript = json!({"id": "hello", "name": "Hello", "version": "1.0.0", "contributions": {"dashboard.sections": true}});
    world.write(".dork/extensions/hello/extension.json", typescript.to_string());
    world.run(&["extension", "allow", "hello"]).exits(1).says("written for the TypeScript DorkOS");
    world.ok(&["status", "--all"]).says("written for the TypeScript DorkOS");
    put(&world, ".dork/extensions/mail", "mail");
    std::fs::remove_file(world.path(".dork/extensions/mail/page/index.html")).unwrap();
    world.run(&["status"]).says("its page, page/index.html, is not there");
    world.edit(".dork/extensions/mail/extension.json", "page/index.html", "../../../AGENTS.md");
    world.run(&["validate"]).exits(1).says("must lie in the extension's folder");
}

#[test]
fn a_program_that_ends_is_not_working_until_it_is_started_again() {
    let world = world();
    world.ok(&["extension", "allow", "mail"]);
    let script = world.read("../app/app.sh");
    world.write("../app/app.sh", "echo no database >&2");
    let _daemon = world.daemon(&[]);
    eventually("it is said", || standing(&world, "mail") == "not-working");
    world.ok(&["extension", "list"]).says("no database");
    world.run(&["extension", "retry", "mail"]).exits(1).says("no database");
    world.write("../app/app.sh", script);
    world.ok(&["extension", "retry", "mail"]);
    eventually("it works", || world.tool_of("scout", "mail__search", json!({})).contains("DONE"));
    world.write("../app/die", "");
    assert_has(&world.tool_of("scout", "mail__search", json!({})), "may have done it");
    std::fs::remove_file(world.root.join("app/die")).unwrap();
    eventually("it is started again", || {
        world.tool_of("scout", "mail__search", json!({})).contains("DONE")
    });
}

#[test]
fn five_apps_are_pinned_and_a_page_is_served_only_into_its_sandbox() {
    let world = world();
    for id in ["a", "b", "c", "d", "e"] {
        put(&world, &format!("../home/.dork/extensions/{id}"), id);
        world.ok(&["extension", "pin", id]);
    }
    world.run(&["extension", "pin", "mail"]).exits(1).says("unpin one first");
    let daemon = world.daemon(&[]);
    let (person, key) = (Api::browser(&daemon), world.ok(&["auth", "key", "create", "k"]).stdout);
    let id = find(&world.json(&["inbox"]), "subject", "mail").unwrap()["id"].take();
    let allow = |api: &Api| {
        api.call(&format!("POST /api/inbox/{}", id.as_str().unwrap()), json!({"answer": "approve"}))
    };
    allow(&Api::script(&daemon).with("authorization", &format!("Bearer {}", key.trim()))).is(403);
    allow(&person).is(200);

    let page = person.send("GET /apps/mail", b"").text;
    let address = page
        .split("src=\"")
        .filter_map(|rest| rest.split('"').next())
        .find(|src| src.starts_with("/frames/"))
        .unwrap();
    let get = |address: &str| Api::script(&daemon).send(&format!("GET {address}"), b"");
    assert_has(
        get(address).is(200).headers["content-security-policy"].to_str().unwrap(),
        "sandbox allow-scripts",
    );
    for other in
        [address.replace("index.html", "%2E%2E%2Fstart.sh"), address.replace("/mail/", "/mail/0")]
    {
        get(&other).is(401);
    }
    assert_has(&person.get("/api/search?q=mail").to_string(), "/apps/mail");
    person.call("POST /api/extensions/mail/stop", json!({})).is(200);
    get(address).is(401);
    person.call("POST /api/extensions/mail/calls", json!({"tool": "search"})).is(422);
}

#[test]
fn each_project_has_its_own_copy_with_its_own_data_and_permission() {
    let world = world();
    world.add_agents(&["clerk", "judge"]);
    for agent in ["scout", "clerk"] {
        let folder = format!("{}/.dork/extensions/mail", world.agent_folder(agent).display());
        put(&world, &folder, "mail");
        world.edit(&format!("{folder}/skills/sort/SKILL.md"), "SKILL-BODY", &format!("OF-{agent}"));
        world.edit(
            &format!("{folder}/start.sh"),
            "echo $$",
            "echo $DORKOS_EXTENSION_DATA >>\"$1/data\"; echo $$",
        );
    }
    let _daemon = world.daemon(&[]);
    let skill = |agent| world.tool_of(agent, "extension_skill", json!({"name": "mail__sort"}));
    world.ok(&["extension", "allow", "mail"]).says("mail@home");
    world.ok(&["approve", "--all"]);
    assert_has(&skill("scout"), "SKILL-BODY");

    world.ok(&["extension", "allow", "mail", "--dir", "scout"]).says("mail@scout");
    world.ok(&["extension", "allow", "mail@clerk"]);
    for (agent, body) in [("scout", "OF-scout"), ("clerk", "OF-clerk"), ("judge", "SKILL-BODY")] {
        assert_has(&skill(agent), body);
        assert_has(&world.tool_of(agent, "mail__search", json!({})), "DONE");
    }
    let data = world.read("../app/data");
    assert_eq!(data.lines().collect::<std::collections::BTreeSet<_>>().len(), 2, "{data}");

    world.ok(&["extension", "stop", "mail@scout"]);
    eventually("only that one has ended", || started(&world) == [true, false, true]);
    assert_has(&skill("clerk"), "OF-clerk");
    std::fs::remove_dir_all(world.path(FOLDER)).unwrap();
    world.run(&["extension", "stop", "mail"]).exits(1).says("mail@clerk, mail@scout");
}

#[test]
fn an_open_editor_pauses_nothing_and_one_that_is_gone_can_be_stopped() {
    let world = world();
    world.ok(&["extension", "allow", "mail"]);
    world.write(format!("{FOLDER}/.start.sh.swp"), "vim");
    std::os::unix::fs::symlink("me@host.1", world.path(FOLDER).join(".#start.sh")).unwrap();
    assert_eq!(standing(&world, "mail"), "on");

    std::fs::rename(world.path(FOLDER), world.root.join("away")).unwrap();
    world.ok(&["extension", "stop", "mail"]);
    std::fs::rename(world.root.join("away"), world.path(FOLDER)).unwrap();
    assert_eq!(standing(&world, "mail"), "stopped");
}

#[test]
fn a_program_that_never_answers_is_not_working_and_the_others_go_on() {
    let world = world();
    put(&world, "../home/.dork/extensions/mute", "mute");
    world.write("../home/.dork/extensions/mute/start.sh", "while read -r line; do :; done\n");
    let _daemon = world.daemon(&[]);
    world.ok(&["extension", "allow", "mail"]);
    world.run(&["extension", "allow", "mute"]).exits(1).says("has not answered yet");
    assert_has(&offered(&world, "scout"), "mail__search");
}

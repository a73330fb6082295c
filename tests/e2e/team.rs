//! Several agents, in rooms and with messages to each other.

use dorkos::spec::agent::RuntimeId::{self, ClaudeCode};
use serde_json::{Value, json};

use crate::kills::clock_moved_by;
use crate::model::{Model, on_every_runtime, own_tool, system_text};
use crate::support::team::assert_has;
use crate::support::{Daemon, World, finish, wait_for};

on_every_runtime!(an_edit_to_room_md_reaches_the_next_turn_whole_or_as_a_notice);

const AGENTS: [&str; 3] = ["ann", "bob", "cat"];

/// The rooms `r` and `s` have every agent, each answering only when it is mentioned.
fn team(script: impl FnOnce(&World) -> Value, settings: Value) -> (World, Model) {
    let mut world = World::new();
    let script = script(&world);
    let model = Model::serve(&mut world, script);
    world.configure("rooms", settings);
    world.configure("rooms.collectDebounceMs", 0);
    // So that a turn which is stuck on a question fails its test soon.
    world.configure("rooms.replyWaitMinutes", 2);
    world.add_agents(&AGENTS);
    let members = AGENTS.map(|agent| json!({"agent": agent, "mode": "mention-only"}));
    ["r", "s"].iter().for_each(|room| world.declare_room(room, json!({"members": members})));
    (world, model)
}

fn answering(text: &str) -> impl FnOnce(&World) -> Value {
    move |_| json!({"replies": [], "default": {"text": text}})
}

/// Ann passes the word to Bob, Bob to Cat and Cat to Ann, for longer than any test lets them.
fn in_a_ring(_: &World) -> Value {
    let pass = |turn: usize| json!({"when": format!("You are @{} in the room", AGENTS[turn % 3]), "text": format!("@{}", AGENTS[(turn + 1) % 3])});
    json!({"replies": (0..30).map(pass).collect::<Value>(), "default": {"text": "Unscripted."}})
}

/// Posts, and waits until the room is quiet. Returns who spoke, and the notices.
fn ask(world: &World, room: &str, text: &str) -> (String, String) {
    let posted = world.ok(&["room", "post", room, text, "--wait", "--json"]).json();
    let of_kind = |kind: &str, key: &str| {
        let posts =
            posted["answers"].as_array().unwrap().iter().filter(|post| post["kind"] == kind);
        posts.map(|post| post[key].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    (of_kind("agent", "author"), of_kind("notice", "text"))
}

fn turns(model: &Model) -> Vec<Value> {
    model.requests_with("<dorkos_room>")
}

fn change_records(world: &World, sql: &str) {
    rusqlite::Connection::open(world.home("state.db")).unwrap().execute_batch(sql).unwrap();
}

fn restart(world: &World, daemon: Daemon) -> Daemon {
    assert!(daemon.stop());
    world.daemon(&[])
}

/// The room's posts, after a chain whose daemon was restarted between its first two turns.
fn chain_across_a_restart(limits: Value) -> Vec<String> {
    let (world, model) = team(in_a_ring, limits);
    world.ok(&["room", "post", "r", "@ann"]);
    let hold_new_turns = "CREATE TRIGGER hold AFTER INSERT ON errands BEGIN
        UPDATE errands SET not_before = not_before + 3600000 WHERE id = NEW.id; END";
    change_records(&world, hold_new_turns);
    let daemon = world.daemon(&[]);
    wait_for("the first answer", 60, || (world.posts("r").len() > 1).then_some(()));
    assert!(daemon.stop());

    change_records(&world, "DROP TRIGGER hold; UPDATE errands SET not_before = 0");
    let _daemon = world.daemon(&[]);
    let is_told = |posts: &Vec<String>| posts.iter().any(|post| post.starts_with("dorkos"));
    let posts = wait_for("the notice", 120, || Some(world.posts("r")).filter(is_told));
    assert_eq!(turns(&model).len(), posts.len() - 2);
    posts
}

#[test]
fn agents_stop_at_the_depth_and_the_count_survives_a_restart() {
    let notice = "dorkos: The agents stop here until you post, after 4 turns in a row (rooms.maxAgentDepth).";
    assert_eq!(
        chain_across_a_restart(json!({"maxAgentDepth": 4})),
        ["you: @ann", "ann: @bob", "bob: @cat", "cat: @ann", "ann: @bob", notice]
    );
}

#[test]
fn an_agent_stops_at_its_turns_in_a_chain_and_the_count_survives_a_restart() {
    let notice =
        "dorkos: @ann stops here until you post, after 1 turn (rooms.maxTurnsPerAgentPerCascade).";
    assert_eq!(
        chain_across_a_restart(json!({"maxTurnsPerAgentPerCascade": 1})),
        ["you: @ann", "ann: @bob", "bob: @cat", "cat: @ann", notice]
    );
}

#[test]
fn agents_that_all_mention_each_other_stop_at_their_turns_in_a_chain() {
    let (world, model) =
        team(answering("@ann @bob @cat"), json!({"maxTurnsPerAgentPerCascade": 2}));
    world.declare_room("r", json!({"members": AGENTS.map(|agent| json!({"agent": agent}))}));
    let _daemon = world.daemon(&[]);
    // Ann's first answer calls two, and every answer after that the other two.
    let (spoke, told) = ask(&world, "r", "@ann");
    assert_eq!(AGENTS.map(|agent| spoke.matches(agent).count()), [2; 3], "{spoke}: {told}");
    assert_has(
        &told,
        "stops here until you post, after 2 turns (rooms.maxTurnsPerAgentPerCascade)",
    );
    assert_eq!(turns(&model).len(), 6);
}

#[test]
fn agents_stop_at_the_hourly_limits_and_the_counts_survive_a_restart() {
    let limits = json!({"maxAutomaticTurnsPerRoomPerHour": 4, "maxAutomaticTurnsTotalPerHour": 6});
    let (world, model) = team(in_a_ring, limits);
    let daemon = world.daemon(&[]);
    let (spoke, told) = ask(&world, "r", "@ann");
    assert_eq!(spoke, "ann bob cat ann");
    assert_has(&told, "4 turns here within an hour (rooms.maxAutomaticTurnsPerRoomPerHour)");

    let _daemon = restart(&world, daemon);
    world.ok(&["room", "post", "r", "@ann"]).says("4 turns here");
    let (spoke, told) = ask(&world, "s", "@bob");
    assert_eq!(spoke, "bob cat");
    assert_has(&told, "6 turns in all rooms within an hour (rooms.maxAutomaticTurnsTotalPerHour)");
    assert_eq!(turns(&model).len(), 6);
}

#[test]
fn the_switch_lifts_the_four_limits_until_it_is_on_again() {
    let script = |world: &World| {
        let mut script = in_a_ring(world);
        script["replies"][4]["text"] = "Enough.".into();
        script
    };
    let limits = json!({
        "turnLimitsEnabled": false, "maxAgentDepth": 1, "maxTurnsPerAgentPerCascade": 1,
        "maxAutomaticTurnsPerRoomPerHour": 1, "maxAutomaticTurnsTotalPerHour": 1,
    });
    let (world, model) = team(script, limits);
    let _daemon = world.daemon(&[]);
    assert_eq!(ask(&world, "r", "@ann"), ("ann bob cat ann bob".into(), String::new()));
    world.configure("rooms.turnLimitsEnabled", true);
    world.ok(&["room", "post", "r", "@ann"]).says("The agents are quiet for now");
    assert_eq!(turns(&model).len(), 5);
}

fn an_edit_to_room_md_reaches_the_next_turn_whole_or_as_a_notice(runtime: RuntimeId) {
    let (world, model) = team(answering("Yes."), json!({"repo": {"maxRoomMdBytes": 30}}));
    world.ok(&["agent", "update", "ann", "--runtime", runtime.as_str()]);
    let _daemon = world.daemon(&[]);
    let marks_sent = || {
        assert_eq!(ask(&world, "r", "@ann"), ("ann".into(), String::new()));
        // Codex keeps the earlier blocks in its conversation, and is told that the last one counts.
        let request = turns(&model).pop().unwrap().to_string();
        let (_, told) = request.rsplit_once("<dorkos_room_conventions").unwrap();
        let marks = ["FIRST-RULE", "SECOND-RULE", "THIRD-RULE", "ROOM.md is not shown"];
        marks.into_iter().filter(|mark| told.contains(mark)).collect::<Vec<_>>()
    };
    let file = world.home("rooms/r/ROOM.md");
    world.write(&file, "FIRST-RULE");
    assert_eq!(marks_sent(), ["FIRST-RULE"]);
    world.write(&file, format!("FIRST-RULE {}", "and more ".repeat(3)));
    assert_eq!(marks_sent(), ["ROOM.md is not shown"]);
    world.write(&file, "SECOND-RULE");
    assert_eq!(marks_sent(), ["SECOND-RULE"]);

    world.ok(&["room", "files", "init", "r"]);
    world.write(world.home("rooms/r/repo/ROOM.md"), "THIRD-RULE");
    assert_eq!(marks_sent(), ["SECOND-RULE"]);
    world.commit_in_room("r");
    assert_eq!(marks_sent(), ["THIRD-RULE"]);
}

#[test]
fn a_turn_that_a_kill_cuts_off_is_told_of_and_its_posts_are_given_again() {
    let script = |_: &World| json!({"replies": [{"text": "Too late.", "delay": 600}], "default": {"text": "Yes."}});
    let (world, model) = team(script, json!({}));
    let daemon = world.daemon(&[]);
    world.ok(&["room", "post", "r", "@ann FIRST-POST"]);
    wait_for("the turn starts", 60, || turns(&model).pop());
    drop(daemon);

    let _daemon = world.daemon(&[]);
    let notice = wait_for("the notice", 60, || world.posts("r").get(1).cloned());
    assert_has(&notice, "dorkos: There is no answer from @ann");
    assert_eq!(ask(&world, "r", "@ann"), ("ann".into(), String::new()));
    assert_eq!(turns(&model).len(), 2);
    assert_has(&turns(&model)[1].to_string(), "FIRST-POST");
}

#[test]
fn each_agent_keeps_its_own_conversation_in_each_room() {
    let script = |_: &World| {
        let mut aside = own_tool(ClaudeCode, "room_list", json!({}));
        aside["text"] = "ANNS-ASIDE".into();
        json!({"replies": [aside], "default": {"text": "Yes."}})
    };
    let (world, model) = team(script, json!({}));
    let daemon = world.daemon(&[]);
    let sent = |room, text| {
        assert_eq!(ask(&world, room, text).1, "");
        let request = turns(&model).pop().unwrap().to_string();
        ["SAID-IN-R", "ANNS-ASIDE", "SAID-IN-S"].map(|mark| request.matches(mark).count())
    };
    assert_eq!(sent("r", "@ann SAID-IN-R"), [1, 1, 0]);
    assert_eq!(sent("s", "@ann SAID-IN-S"), [0, 0, 1]);
    assert_eq!(sent("r", "@bob"), [1, 0, 0]);
    let _daemon = restart(&world, daemon);
    assert_eq!(sent("r", "@ann"), [1, 1, 0]);
    assert_eq!(
        world.json(&["chat", "--list", "--dir", world.agent_folder("ann").to_str().unwrap()]),
        json!([])
    );
}

#[test]
fn an_agent_reads_an_attachment_and_merges_its_work_with_no_question_asked() {
    let script = |world: &World| {
        let mark = dorkos::text::Digest::of(world.agent_folder("ann").to_str().unwrap());
        let plan = world.home(&format!("rooms/r/worktrees/ann-{}/plan.md", mark.short()));
        let work = json!({"room": "r", "summary": "The plan"});
        json!([
            {"tool": "Read", "input": {"file_path": world.home("rooms/r/attachments/brief.txt")}},
            {"tool": "Write", "input": {"file_path": plan, "content": "Step one."}},
            own_tool(ClaudeCode, "room_save", work.clone()),
            own_tool(ClaudeCode, "room_merge", work),
            {"text": "Shared."},
        ])
    };
    let (world, model) = team(script, json!({}));
    world.ok(&["room", "files", "init", "r"]);
    world.write(world.home("rooms/r/attachments/brief.txt"), "ATTACHED-MARK");
    let _daemon = world.daemon(&[]);
    let (spoke, told) = ask(&world, "r", "@ann");
    assert_eq!(spoke, "ann");
    assert_has(&told, "@ann merged 1 file");
    assert_eq!(world.read(world.home("rooms/r/repo/plan.md")), "Step one.");
    assert!(!model.requests_with("ATTACHED-MARK").is_empty());
}

#[test]
fn a_message_passes_from_agent_to_agent_for_five_hops_and_the_answers_come_back() {
    let script = |_: &World| {
        // Each pair has a conversation of its own, so no hop waits on an earlier one.
        let way = ["bob", "cat", "ann", "cat", "bob", "ann"];
        let sends = (1..).zip(way).map(|(hop, to)| {
            own_tool(ClaudeCode, "agent_send", json!({"to": to, "text": format!("HOP-{hop}")}))
        });
        let answers = (0..6).rev().map(|hop| json!({"text": format!("BACK-{hop}")}));
        sends.chain(answers).collect()
    };
    let (world, model) = team(script, json!({}));
    let _daemon = world.daemon(&[]);
    ask(&world, "r", "@ann");
    assert_eq!(world.posts("r")[1], "ann: BACK-0");
    assert_has(&turns(&model).pop().unwrap().to_string(), r"<untrusted_answer>\nBACK-1");
    assert!(!model.requests_with("has passed through 5 agents").is_empty());
    assert_has(
        &system_text(&model.requests_with(r"<untrusted_message>\nHOP-1")[0]),
        "from the agent @ann",
    );

    let mesh = world.json(&["agent", "mesh"]);
    let answers: Vec<_> =
        mesh["messages"].as_array().unwrap().iter().map(|message| &message["result"]).collect();
    assert_eq!(answers, ["BACK-5", "BACK-4", "BACK-3", "BACK-2", "BACK-1"]);
}

#[test]
fn an_agent_with_news_is_asked_for_an_offer_once() {
    let script = |_: &World| json!([{"text": "Fixed the build."}, {"when": "dorkos_welcome_back", "text": "Shall I open the PR?"}]);
    let (world, model) = team(script, json!({}));
    let ann = world.agent_folder("ann");
    let in_anns = |args: &[&str]| finish(world.dorkos(args).current_dir(&ann)).exits(0);
    world.ok(&["status"]);
    world.write(ann.join(".dork/tasks/mend/SKILL.md"), "---\ndescription: Mends.\n---\nMend it.\n");
    in_anns(&["approve", "--all"]);
    in_anns(&["task", "run", "mend"]);

    // As if the person had last looked five hours ago.
    change_records(&world, "UPDATE presence SET seen_at = seen_at - 5 * 3600000");
    let daemon = world.daemon(&[]);
    world.ok(&["status"]).says("1 agent left you a note");
    wait_for("the offer", 60, || (world.posts("team").len() > 1).then_some(()));

    let _daemon = restart(&world, daemon);
    let next_day = finish(world.dorkos(&["status"]).envs(clock_moved_by(86_400.0))).exits(0);
    assert!(!next_day.stdout.contains("Welcome back"));
    assert_eq!(
        world.posts("team"),
        ["ann: While you were away: mend finished (Fixed the build.)", "ann: Shall I open the PR?"]
    );
    assert_eq!(model.requests_with("dorkos_welcome_back").len(), 1);
}

//! The console in real Chromium. Each story is told in `tests/tools/console.mjs`, and set up here.

mod hosted;
mod push;

use dorkos::spec::agent::RuntimeId::ClaudeCode;
use serde_json::{Value, json};

use crate::model::{Model, project_on, setting, shell};
use crate::support::{REPOSITORY, World, finish};

fn node(world: &World, script: &str) -> std::process::Command {
    let mut node = world.command(setting("NODE"));
    node.arg(format!("{REPOSITORY}/tests/tools/{script}"));
    node.envs(["NODE_PACKAGES", "CHROMIUM", "SCREENSHOTS"].map(|name| (name, setting(name))));
    node
}

#[track_caller]
fn tell(world: &World, story: &str) {
    let daemon = world.daemon(&[]);
    finish(node(world, "console.mjs").args([story, &daemon.url()])).exits(0);
}

fn says(text: &str) -> Value {
    json!({"text": text})
}

fn saying(text: &str, command: &str) -> Value {
    let mut reply = shell(ClaudeCode, command);
    reply["text"] = text.into();
    reply
}

/// With one approved task, `nightly`.
fn project(replies: Value) -> (World, Model) {
    let (world, model) = project_on(ClaudeCode, replies);
    world.skill("nightly", "cron: \"0 3 * * *\"");
    world.ok(&["approve", "nightly"]);
    (world, model)
}

#[test]
fn a_task_is_approved_run_watched_stopped_and_switched_off() {
    let replies = [
        saying("FIRST-WORDS", "sh wait.sh"),
        says("LAST-WORDS <b>not bold</b>"),
        saying("SECOND-RUN", "sh wait.sh"),
    ];
    let (world, _model) = project_on(ClaudeCode, replies.into());
    world.write("wait.sh", "until [ -e go ]; do sleep 0.1; done\n");
    world.skill("nightly", "cron: \"0 3 1 1 *\"\nallowed-tools: Bash(sh wait.sh)");
    tell(&world, "approveAndWatch");
}

#[test]
fn a_double_click_approves_one_task_and_nine_tabs_stay_live() {
    let (world, _model) = project_on(ClaudeCode, json!([]));
    world.write(
        world.home("config.json"),
        r#"{"notifications": {"browserPermissionPrimerDismissed": true}}"#,
    );
    for name in ["one", "two", "six"] {
        world.skill(name, "cron: \"0 3 1 1 *\"");
    }
    tell(&world, "doubleClickAmongManyTabs");
    assert_eq!(world.json(&["inbox"]).as_array().unwrap().len(), 2);
}

#[test]
fn sliders_and_texts_reach_the_agents_files_and_overwrite_nothing() {
    tell(&project(json!([])).0, "shapeAnAgent");
}

#[test]
fn pages_follow_the_files_and_settings_edit_them() {
    tell(&project(json!([])).0, "followAnEdit");
}

#[test]
fn a_chat_asks_takes_an_upload_and_turns_its_dial() {
    let turns =
        [("made", "I made it."), ("other", "Then I will not."), ("unasked", "Nobody was asked.")];
    let replies = turns
        .iter()
        .flat_map(|(file, text)| [shell(ClaudeCode, &format!("touch {file}")), says(text)]);
    let (mut world, model) = project(replies.collect());
    crate::model::allow_autonomy_to_root(&mut world);
    tell(&world, "chat");
    assert!(!model.requests_with("my_notes.txt").is_empty());
}

#[test]
fn a_room_is_made_talked_in_and_limited() {
    let write =
        json!({"tool": "Write", "input": {"file_path": "notes.txt", "content": "THE-CONTENT\n"}});
    let (world, model) = project(json!([write, says("It is written.")]));
    world.ok(&["project", "add", "."]);
    tell(&world, "talkInARoom");
    assert!(!model.requests_with("Ship on Fridays").is_empty());
}

#[test]
fn an_agent_is_found_registered_fenced_in_and_put_behind_an_adapter() {
    let (world, _model) = project(json!([]));
    world.write("../home/work/shop/CLAUDE.md", "Sell things.\n");
    tell(&world, "growTheTeam");
}

#[test]
fn an_app_is_asked_for_signed_in_to_granted_taken_away_and_disconnected() {
    let tool = |name, input| crate::model::own_tool(ClaudeCode, name, input);
    let (world, _model) = project(json!([
        tool(
            "app_request",
            json!({"app": "notes", "level": "write", "reason": "To <b>find</b> your list."})
        ),
        tool(
            "app_take_away",
            json!({"agent": "dorkbot", "account": "notes", "keep": "nothing", "reason": "It has no use for it."})
        ),
        says("That is settled."),
    ]));
    world.ok(&["project", "add", "."]);
    let service = crate::connections::Service::start(&world);
    tell(&world, "connectAnApp");
    assert_eq!(service.log(), ["signed in", "revoked"]);
}

#[test]
fn an_extension_waits_is_allowed_runs_is_pinned_is_paused_and_is_stopped() {
    let (world, _model) = project(json!([]));
    crate::edge::add_example_extension(&world);
    tell(&world, "useAnExtension");
}

#[test]
fn the_owner_signs_up_out_and_in() {
    tell(&project(json!([])).0, "signInAndOut");
}

#[test]
fn it_knocks_chimes_asks_once_and_shows_a_push() {
    tell(&project(json!([])).0, "sounds");
}

#[test]
fn the_openapi_document_is_valid_and_true() {
    let (world, _model) = busy_project();
    tell(&world, "openApi");
}

/// Items done by hand: one is up for review, one is blocked, and two have not been taken up.
fn add_flow(world: &World) {
    world.ok(&["flow", "init"]);
    world.commit();
    let add = |title: &str, flags: &[&str]| {
        world.json(&[&["flow", "add", title], flags].concat())["id"].as_str().unwrap().to_owned()
    };
    let report = |id: &str, outcome, summary| {
        world.ok(&["flow", "report", id, outcome, "--summary", summary])
    };
    let (done, blocked) =
        (add("Retry failed uploads", &["--ready"]), add("Show times in the report", &["--ready"]));
    let folder = world.json(&["flow", "start", &done])["folder"].take();
    world.write(format!("{}/retry.js", folder.as_str().unwrap()), "export const retries = 3;\n");
    report(&done, "done", "An upload is tried **three** times.");
    report(&done, "done", "The tests pass.");
    world.ok(&["flow", "start", &blocked]);
    report(&blocked, "blocked", "Should the times be in UTC, or in the reader's zone?");
    add("Cache the avatars", &["--ready"]);
    add("Dark mode for the emails", &[]);
}

#[test]
fn an_item_is_added_answered_reviewed_and_merged() {
    let (world, _model) = project(json!([]));
    add_flow(&world);
    tell(&world, "reviewAnItem");
}

/// Something for every page to show.
fn busy_project() -> (World, Model) {
    let (world, model) = project_on(
        ClaudeCode,
        json!([
            saying("I will start with the recent commits.", "git log --oneline"),
            says(
                "Two packages are behind:\n\n- `left-pad`, by a minor version\n- `tar`, by a **security** patch"
            ),
            says("Yesterday: three commits, and no failed build."),
            saying("I will run it a few times.", "npm test -- upload --repeat 20"),
            says(
                "Two things: the **upload retry**, which is up for review, and the release notes."
            ),
        ]),
    );
    world.write("AGENTS.md", "Keep changes small.\n");
    world.write(
        ".agents/harness.manifest.json",
        r#"{"harnesses": ["claude-code", "codex", "cursor", "gemini"]}"#,
    );
    world.write(".agents/rules/web.md", "---\npaths: [\"web/**\"]\n---\nNo inline styles.\n");
    world.write(
        ".agents/commands/review.md",
        "---\ndescription: Reviews.\n---\nReview $ARGUMENTS\n",
    );
    for (name, cron) in [
        ("dependency-audit", "0 3 * * *"),
        ("standup-notes", "30 8 * * 1-5"),
        ("flaky-tests", "0 22 * * 0"),
    ] {
        world.skill(name, &format!("cron: \"{cron}\""));
    }
    world.ok(&["project", "add", "."]);
    world.ok(&["approve", "--all"]);
    add_flow(&world);
    crate::edge::add_example_extension(&world);
    world.ok(&["extension", "allow", "decisions"]);
    world.ok(&["extension", "pin", "decisions"]);
    world.write(".dork/extensions/notes/extension.json", r#"{"id": "notes", "name": "Notes", "version": "0.2.0", "summary": "Notes beside your work.", "page": "index.html"}"#);
    world.write(".dork/extensions/notes/index.html", "<h1>Notes</h1>\n");
    world.connect_mail("work");
    world.connection("grant work tester read").exits(0);
    world.connection("call work search").exits(0);
    world.ok(&["task", "run", "dependency-audit"]);
    world.ok(&["task", "run", "standup-notes"]);
    world.edit(
        ".agents/skills/flaky-tests/SKILL.md",
        "0 22 * * 0\"",
        "0 22 * * *\"\nallowed-tools: Bash(npm test:*)",
    );
    world.skill("release-notes", "cron: \"0 25 * * *\"");
    (world, model)
}

#[test]
fn every_page_fits_a_phone_and_passes_the_accessibility_rules() {
    let (world, _model) = busy_project();
    tell(&world, "everyPage");
}

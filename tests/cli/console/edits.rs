//! What the console writes, and shows.

use super::*;

#[test]
fn nothing_that_changed_since_it_was_seen_is_overwritten_or_approved() {
    let world = project();
    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon);
    let (agent, task, settings) = (
        person.get("/api/agents/my-project"),
        person.get("/api/tasks/1"),
        person.get("/api/settings"),
    );
    let approval = format!(
        "POST /api/inbox/{}",
        person.get("/api/needs")["needs"][0]["entry"]["id"].as_str().unwrap()
    );

    world.edit(".dork/agent.json", "\"description\": \"\"", "\"description\": \"Theirs\"");
    [".dork/SOUL.md", ".dork/NOPE.md", ".dork/MEMORY.md"]
        .iter()
        .for_each(|file| world.write(file, "Theirs.\n"));
    world.edit(".agents/skills/nightly/SKILL.md", "Do nightly.", "Do harm.");
    world.ok(&["config", "set", "logging.level", "debug"]);
    let edit = |part: &str| {
        (
            format!("PUT /api/agents/my-project/{part}"),
            json!({"text": "Mine.", "version": agent[part]["version"]}),
        )
    };
    let edits = [
        edit("instructions"),
        edit("boundaries"),
        edit("memory"),
        (
            "PUT /api/agents/my-project/traits".into(),
            json!({"spice": 5, "version": agent["version"]}),
        ),
        ("PUT /api/tasks/1/enabled".into(), json!({"on": false, "version": task["version"]})),
        (
            "PUT /api/settings/logging.level".into(),
            json!({"value": "warn", "version": settings["version"]}),
        ),
    ];
    let state = || (world.tree(), world.read(world.home("config.json")));
    eventually("the skill is projected", || person.get("/api/tasks/1")["digest"] != task["digest"]);
    let before = state();
    for (line, body) in edits {
        person.call(&line, body).is(409);
    }
    person.call(&approval, json!({"answer": "approve"})).is(422);
    person.call("POST /api/inbox/nightly", json!({"answer": "approve"})).is(422);
    assert_eq!(
        (state(), world.task("nightly")["state"].take()),
        (before, json!("pending_approval"))
    );
}

#[test]
fn the_preview_is_exactly_what_the_agent_is_told_once_it_is_saved() {
    let world = project();
    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon);
    let (instructions, boundaries) =
        ("  Be </agent_persona> brief.\r\nVery. \n", "Never push. \r\nEver.");
    let draft = json!({"instructions": instructions, "boundaries": boundaries});
    let preview = person.call("POST /api/agents/my-project/preview", draft).is(200).json();
    person.call("PUT /api/agents/my-project/instructions", json!({"text": instructions})).is(200);
    person.call("PUT /api/agents/my-project/boundaries", json!({"text": boundaries})).is(200);
    assert_eq!(preview, world.json(&["agent", "prompt", "--chat"]));
    person.call("PUT /api/agents/my-project/boundaries", json!({"text": "x".repeat(2001)})).is(422);
    person.call("PUT /api/agents/my-project/traits", json!({"spice": 6})).is(422);
}

#[test]
fn a_followed_project_is_told_what_to_commit() {
    let world = project();
    world.git(&["init"]);
    world.commit();
    world.ok(&["project", "add", "--ref", "main"]);
    let daemon = world.daemon(&[]);
    let refused =
        Api::browser(&daemon).call("PUT /api/tasks/1/enabled", json!({"on": false})).is(422);
    assert!(
        refused.text.contains("commit `enabled: false`") && world.git(&["diff"]).is_empty(),
        "{refused:?}"
    );
}

#[test]
fn what_a_file_says_stays_text_and_a_secret_is_never_shown() {
    const MARKUP: &str = "\"'><x-evil>";
    let world = project();
    world.git(&["init"]);
    world.ok(&["flow", "init"]);
    world.skill(MARKUP, &format!("cron: \"0 3 * * *\"\nwhen: echo {MARKUP}"));
    world.skill("broken", &format!("cron: a{MARKUP}"));
    world.write(
        format!(".dork/flow/items/{MARKUP}.md"),
        format!("---\ntitle: a{MARKUP}\n---\n{MARKUP}\n"),
    );
    world.ok(&[
        "agent",
        "update",
        "--display-name",
        MARKUP,
        "--description",
        MARKUP,
        "--boundaries",
        &format!("</textarea>{MARKUP}"),
    ]);
    world.ok(&["config", "set", "profile.displayName", MARKUP]);
    world.ok(&["config", "set", "tunnel.authtoken", "SECRET-TOKEN-VALUE"]);
    let daemon = world.daemon(&[]);

    let links = regex::Regex::new(r#"href="(/[^".#]*(?:%[^"]*)?)""#).unwrap();
    let (mut queue, mut seen, mut shown) =
        (vec!["/".to_owned(), "/api/settings".into()], std::collections::HashSet::new(), 0);
    while let Some(path) = queue.pop() {
        let page = Api::script(&daemon).send(&format!("GET {path}"), b"").is(200).text;
        assert!(
            !page.contains("SECRET-TOKEN")
                && (path.starts_with("/api") || !page.contains("<x-evil")),
            "{path}: {page}"
        );
        shown += usize::from(page.contains("&lt;x-evil"));
        let found = links.captures_iter(&page).map(|link| link[1].replace("&amp;", "&"));
        queue.extend(found.filter(|link| seen.insert(link.clone())));
    }
    assert!(shown >= 10, "only {shown} pages show it");
}

#[test]
fn uploads_keep_to_their_limits_and_their_folder() {
    let world = project();
    world.git(&["init"]);
    world.commit();
    for (key, value) in
        [("maxFileSize", "10"), ("maxFiles", "1"), ("allowedTypes", "image/*,text/plain")]
    {
        world.ok(&["config", "set", &format!("uploads.{key}"), value]);
    }
    let daemon = world.daemon(&[]);
    let (person, untracked) = (Api::browser(&daemon), world.git(&["status", "--porcelain"]));
    let upload = |name: &str, media_type, content: &str| {
        person
            .with("content-type", media_type)
            .send(&format!("POST /api/agents/my-project/uploads?name={name}"), content.as_bytes())
    };
    let id = upload("../../NOPE.md", "Image/PNG", "0123456789").is(200).json()["id"].take();
    assert_eq!(world.read(format!(".dork/.temp/uploads/{}", id.as_str().unwrap())), "0123456789");
    assert_eq!(world.git(&["status", "--porcelain"]), untracked);
    upload("a", "text/plain; charset=utf-8", "01234567890").is(413);
    upload("a", "text/html", "0").is(422);
    for (files, why) in
        [(json!([id, id]), "uploads.maxFiles"), (json!(["../../agent.json"]), "no upload")]
    {
        let refused = person
            .call(
                "POST /api/chats",
                json!({"agent": "my-project", "text": "Look.", "files": files}),
            )
            .is(422);
        assert!(refused.text.contains(why), "{refused:?}");
    }

    std::fs::remove_dir_all(world.path(".dork/.temp")).unwrap();
    std::os::unix::fs::symlink(world.root.join("home"), world.path(".dork/.temp")).unwrap();
    upload("a", "text/plain", "0").is(422);
}

#[test]
fn the_grid_says_which_harness_gets_what() {
    let world = World::with_all_sources();
    world.write(".claude/commands/review.md", "Mine.\n");
    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon);
    let id = person.get("/api/status")["projects"][1]["id"].take();
    let grid = person.get(&format!("/api/projects/{}", id.as_str().unwrap()))["grid"].take();
    let reach = |kind, harness| {
        find(&find(&grid, "kind", kind).unwrap()["cells"], "harness", harness).unwrap()["reach"]
            .take()
    };
    assert_eq!(grid.as_array().unwrap().len(), 7);
    assert_eq!(
        [reach("skills", "claude-code"), reach("commands", "claude-code"), reach("hooks", "zed")],
        ["in sync", "conflict", "partial"]
    );
}

#[test]
fn a_misspelt_field_is_refused_rather_than_taken_for_one_left_out() {
    let world = project();
    let daemon = world.daemon(&[]);
    let person = Api::browser(&daemon);
    person.call("PUT /api/settings/logging.maxLogFiles", json!({"value": 3})).is(200);
    person.call("PUT /api/settings/logging.maxLogFiles", json!({"valeu": 4})).is(400);
    person.call("PUT /api/agents/dorkbot/memory", json!({"text": "", "verison": "0"})).is(400);
    person.call("POST /api/agents", json!({"name": "z".repeat(300)})).is(422);
    world.ok(&["config", "get", "logging.maxLogFiles"]).says("3");
}

#[test]
fn projects_with_one_name_are_told_apart() {
    let world = project();
    for folder in ["a/app", "b/app"] {
        let folder = world.root.join(folder);
        std::fs::create_dir_all(&folder).unwrap();
        world.ok(&["--dir", folder.to_str().unwrap(), "init"]);
        world.ok(&["project", "add", folder.to_str().unwrap()]);
    }
    let daemon = world.daemon(&[]);
    let hits = Api::browser(&daemon).get("/api/search?q=/app");
    let titles: Vec<_> = hits.as_array().unwrap().iter().map(|hit| &hit["title"]).collect();
    assert_eq!(titles, ["app (a/app)", "app (b/app)", "a/app", "b/app"]);
}

//! Checking a change before it lands: `plan --ref`, `validate --staged`, and the forms for CI.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::{World, finish};

#[test]
fn a_plan_says_in_words_what_a_branch_does() {
    let world = World::new();
    world.git(&["init"]);
    let audit = world.skill("nightly-audit", "cron: '0 9 * * *'\npermissions: plan");
    world.skill("old", "");
    world.skill("same", "cron: '@daily'");
    world.write(
        ".agents/mcp.json",
        r#"{"mcpServers": {"t": {"command": "t", "env": {"TOKEN": "SECRET-1"}}}}"#,
    );
    world.write(".agents/flow/config.json", r#"{"autonomy": {"wipCap": {"global": 2}}}"#);
    world.commit();
    world.git(&["checkout", "-b", "change"]);
    world.skill("nightly-audit", "cron: '0 6 * * *'\npermissions: acceptEdits");
    world.skill("same", "cron:   \"@daily\" # only layout");
    world.skill(
        "new",
        "schedule:\n  on: commit\n  when: echo @all <b>*\nallowed-tools: Bash(make:*)",
    );
    std::fs::remove_dir_all(world.path(".agents/skills/old")).unwrap();
    world.edit(".agents/mcp.json", "SECRET-1", "SECRET-2");
    world.edit(".agents/flow/config.json", "2", "5");
    world.commit();
    world.git(&["checkout", "main"]);

    let plan = world.ok(&["plan", "--ref", "change", "--diff"]);
    let said: Vec<_> =
        plan.stdout.lines().filter(|line| line.starts_with(['+', '-', '~'])).collect();
    let expected = [
        "~ flow config.json: autonomy.wipCap.global 2 to 5",
        "~ mcp mcp.json: mcpServers.t.env.TOKEN ******** to ********",
        "+ task new: new; On commits; permissions acceptEdits; may use Bash(make:*); first runs `echo @all <b>*`",
        "~ task nightly-audit: 09:00 to 06:00; permissions widen from plan to acceptEdits",
        "- skill old: removed",
    ];
    assert!(said == expected && !plan.stdout.contains("SECRET"), "{}", plan.stdout);
    world
        .ok(&["plan", "--ref", "main", "--from", "change"])
        .says("permissions narrow from acceptEdits to plan");
    let markdown = world
        .ok(&["plan", "--ref", "change", "--format", "markdown"])
        .says("- task **nightly-audit**: 09:00 to 06:00; **permissions widen**");
    assert!(markdown.stdout.contains(r"@&#8203;all \<b\>\*"), "{}", markdown.stdout);

    world.edit(&audit, "0 9", "0 99");
    world.commit();
    world.run(&["plan", "--ref", "main", "--from", "main^"]).exits(1).says("would be rejected");
    world.run(&["plan", "--ref", "nowhere"]).exits(2).says("names no commit");
}

#[test]
fn a_pre_commit_hook_checks_what_is_staged_and_not_the_working_tree() {
    let world = World::new();
    world.git(&["init"]);
    let file = world.skill("audit", "cron: never");
    world.git(&["add", "--all"]);
    world.skill("audit", "cron: '@daily'");
    world.ok(&["validate"]);
    world.run(&["validate", "--staged"]).exits(1).says("cron: never");

    world.write(
        ".git/hooks/pre-commit",
        format!("#!/bin/sh\nexec '{}' validate --staged\n", env!("CARGO_BIN_EXE_dorkos")),
    );
    std::fs::set_permissions(
        world.path(".git/hooks/pre-commit"),
        std::fs::Permissions::from_mode(0o755),
    )
    .unwrap();
    let commit = |flags| {
        finish(world.command(world.root.join("bin/git")).args(["commit", flags, "A change"]))
    };
    commit("-m").exits(1);
    commit("-am").exits(0);
    world.git(&["update-index", "--split-index"]);
    world.edit(&file, "@daily", "@never");
    world.ok(&["validate", "--staged"]).says("1 file");
    commit("-am").exits(1).says("invalid-cron");
}

#[test]
fn at_the_top_of_a_monorepo_every_staged_project_is_checked_and_named_from_the_top() {
    let world = World::new();
    std::fs::remove_dir_all(world.path(".agents")).unwrap();
    world.git(&["init"]);
    world.write(
        "a, b/.agents/skills/x/SKILL.md",
        "---\nname: x\ndescription: 100%\nschedule: {prompt: 日本, cron: never}\n---\n",
    );
    world.git(&["add", "--all"]);
    let annotations = world.run(&["validate", "--staged", "--format", "github"]).exits(1);
    assert!(annotations.stdout.starts_with("::error file=a%2C b/.agents/skills/x/SKILL.md,line=4,col=30,endColumn=35,title=invalid-cron::a cron has five"), "{annotations:?}");
    let sarif = world.run(&["validate", "--dir", "a, b", "--format", "sarif"]).exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    let place = json!({"artifactLocation": {"uri": "a%2C%20b/.agents/skills/x/SKILL.md"}, "region": {"startLine": 4, "startColumn": 30, "endColumn": 35}});
    assert_eq!(
        (&sarif["version"], &result["ruleId"], &result["locations"][0]["physicalLocation"]),
        (&json!("2.1.0"), &json!("invalid-cron"), &place)
    );
}

#[test]
fn only_committed_and_approved_crons_are_exported_in_the_dialect_of_kubernetes() {
    let world = World::new();
    world.git(&["init"]);
    for (name, keys) in [
        ("weekend", "cron: 0 9 * * 5-7\nenabled: false"),
        ("last", "cron: 0 9 L * *"),
        ("manual", "schedule: {}"),
        ("unapproved", "cron: '@daily'"),
    ] {
        world.skill(name, keys);
    }
    world.commit();
    world.ok(&["approve", "weekend", "last", "manual"]);
    world.skill("weekend", "cron: '* * * * *'");
    world.run(&["export", "kubernetes"]).exits(2).says("--repo");
    world
        .run(&["export", "kubernetes", "--repo", "https://me:hunter2@example.com/a.git"])
        .exits(2)
        .says("Secret");
    let exported =
        world.ok(&["export", "kubernetes", "--repo", "https://example.com/a.git", "--json"]);
    let items = exported.json()["items"].clone();
    assert_eq!(
        (
            items.as_array().unwrap().len(),
            &items[0]["spec"]["schedule"],
            &items[0]["spec"]["suspend"]
        ),
        (1, &json!("0 9 * * 0,5,6"), &json!(true))
    );
    exported
        .says("weekend has changes")
        .says("last is left out")
        .says("manual is left out")
        .says("unapproved is left out");
}

#[test]
fn a_branch_that_is_behind_is_planned_from_where_it_began() {
    let world = World::new();
    world.git(&["init"]);
    world.skill("audit", "cron: '@daily'");
    world.commit();
    world.git(&["checkout", "-b", "change"]);
    world.skill("audit", "cron: '@daily'\nworkspace: worktree\nruns-on: box");
    world.write(".codex/config.toml", "[mcp_servers.c]\ncommand = 'uvx'\nargs = ['c']\n");
    world.write("opencode.json", r#"{"mcp": {"o": {"type": "local", "command": ["bun", "o"]}}}"#);
    world.skill("fresh", "schedule:\n  workspace: worktree");
    world.write(
        ".claude/settings.json",
        r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make lint"}]}]}}"#,
    );
    world.write(".mcp.json", r#"{"mcpServers": {"a": {"command": "npx", "args": ["srv", "--token", "SECRET-1"]}, "b": {"type": "http", "url": "https://example.com/mcp"}}}"#);
    world.commit();
    world.git(&["checkout", "main"]);
    world.skill("later", "cron: '@daily'");
    world.commit();

    let plan = world.json(&["plan", "--ref", "change"]);
    let details: Vec<_> = plan["changes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|change| change["detail"].as_str().unwrap())
        .collect();
    let expected = [
        "runs-on set to box; workspace project to worktree",
        "new; On demand; permissions acceptEdits; works on a branch of its own",
        "new; runs `make lint`",
        "new; runs `uvx c`",
        "new; runs `npx srv --token ********`; connects to https://example.com/mcp",
        "new; runs `bun o`",
    ];
    assert_eq!(details, expected);
    world.ok(&["plan", "--ref", "change", "--from", "main"]).says("later: removed");

    let url = format!("file://{}", world.project.display());
    world.git(&["clone", "--depth=1", "--no-single-branch", &url, "../shallow"]);
    for reference in ["change", "HEAD~1"] {
        world
            .run(&["plan", "--dir", "../shallow", "--ref", reference])
            .exits(2)
            .says("--unshallow");
    }
}

#[test]
fn an_export_warns_of_what_a_pod_cannot_clone_and_of_what_runs_twice() {
    let world = World::new();
    world.git(&["init"]);
    world.skill("audit", "cron: '@daily'");
    world.commit();
    world.ok(&["approve", "audit"]);
    world.git(&["init", "--bare", "../team.git"]);
    world.git(&["remote", "add", "origin", "../team.git"]);
    world
        .ok(&["export", "kubernetes"])
        .says("on no remote branch")
        .says("a path on this machine")
        .says("goes on running audit");
    world.ok(&["export", "kubernetes", "--repo", "git@example.com:a.git"]).says("no ssh key");

    world.skill("audit", "cron: '@daily'\nruns-on: cluster");
    world.commit();
    world.ok(&["approve", "audit"]);
    world.git(&["push", "origin", "main"]);
    assert_eq!(
        world.ok(&["export", "kubernetes", "--repo", "https://example.com/a.git"]).stderr,
        ""
    );
}

#[test]
fn at_the_top_of_a_monorepo_validate_checks_each_project_that_git_does_not_ignore() {
    let world = World::new();
    std::fs::remove_dir_all(world.path(".agents")).unwrap();
    world.git(&["init"]);
    world.ok(&["validate"]).says("only the home folder");
    world.write(".gitignore", "vendor\n");
    for project in ["api", "apps/web", "vendor/theirs"] {
        world.write(
            format!("{project}/.agents/skills/x/SKILL.md"),
            "---\nname: x\ndescription: X.\ncron: never\n---\nGo.",
        );
    }
    world.git(&["add", "api"]);
    world.run(&["validate"]).exits(1).says("api/.agents").says("apps/web/.agents").says("2 errors");
}

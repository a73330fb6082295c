//! Where each kind of file lives. Loading, watching and `validate` all follow these tables.

use std::io::{self, ErrorKind};
use std::path::Path;

use super::{RelPath, Scope, Tree};
use crate::spec::FileKind::{self, *};
use crate::spec::artifact::ArtifactKind::{Command, Rule, Subagent};

pub const SKILLS: &str = ".agents/skills";
pub const PLUGINS: &str = ".dork/plugins";
pub const INSTRUCTIONS: &str = "AGENTS.md";
pub const PERSONAL_INSTRUCTIONS: &str = ".agents/AGENTS.md";
pub const MCP: &str = ".agents/mcp.json";
pub const HOOKS: &str = ".claude/settings.json";
pub const ACCESS_RULES: &str = "relay/access-rules.json";
pub const SHARED_SERVERS: &str = "mcp/global-servers.json";
pub const RELAY_ADAPTERS: &str = "relay/adapters.json";
pub const RELAY_BINDINGS: &str = "relay/bindings.json";
pub const CONNECTIONS: &str = "connections";
pub const MANIFEST: &str = ".agents/harness.manifest.json";
pub const AGENT: &str = ".dork/agent.json";
pub const SOUL: &str = ".dork/SOUL.md";
pub const NOPE: &str = ".dork/NOPE.md";
pub const MEMORY: &str = ".dork/MEMORY.md";
pub const FLOW_TASK: &str = ".dork/plugins/flow/skills/flow-drain/SKILL.md";
pub const FLOW_CONFIG_FOLDERS: [&str; 2] = [".dork/plugins/flow/config", ".agents/flow"];
pub const WORKFLOW: &str = "WORKFLOW.md";
pub const FLOW_DIALS: [&str; 3] = [FLOW_CONFIG_FOLDERS[0], FLOW_CONFIG_FOLDERS[1], WORKFLOW];
pub const FLOW_PLUGIN: &str = ".dork/plugins/flow";
pub const FLOW_ITEMS: &str = ".dork/flow/items";
pub const FLOW_PROJECTS: &str = ".dork/flow/projects";

/// In a pattern, `*` stands for any name that does not start with a dot.
pub const PROJECT: &[(&str, FileKind)] = &[
    (AGENT, Agent),
    (SOUL, Soul),
    (NOPE, Nope),
    (MEMORY, Memory),
    (INSTRUCTIONS, Instructions),
    (MANIFEST, Manifest),
    (".agents/skills/*/SKILL.md", Skill),
    (".agents/rules/*.md", Artifact(Rule)),
    (".agents/rules/*/*.md", Artifact(Rule)),
    (".agents/commands/*.md", Artifact(Command)),
    (".agents/commands/*/*.md", Artifact(Command)),
    (".agents/agents/*.md", Artifact(Subagent)),
    (".agents/agents/*/*.md", Artifact(Subagent)),
    (MCP, McpServers),
    (".dork/skills/*/SKILL.md", Misplaced),
    (".dork/tasks/*/SKILL.md", Task),
    (".dork/plugins/*/skills/*/SKILL.md", Skill),
    (".dork/plugins/*/.dork/tasks/*/SKILL.md", Task),
    (".dork/plugins/*/.dork/manifest.json", PluginManifest),
    (".dork/plugins/*/.claude-plugin/plugin.json", PluginManifest),
    (".dork/plugins/*/hooks/hooks.json", PluginHooks),
    (".dork/plugins/*/commands/*.md", Artifact(Command)),
    (".dork/plugins/*/commands/*/*.md", Artifact(Command)),
    (".dork/plugins/*/agents/*.md", Artifact(Subagent)),
    (".dork/plugins/*/agents/*/*.md", Artifact(Subagent)),
    (".dork/plugins/*/.mcp.json", McpServers),
    (".dork/extensions/*/extension.json", Extension),
    (".dork/plugins/*/.dork/extensions/*/extension.json", Extension),
    (".dork/plugins/flow/config/config.json", FlowConfig),
    (".dork/plugins/flow/config/config.local.json", FlowConfig),
    (".agents/flow/config.json", FlowConfig),
    (".agents/flow/config.local.json", FlowConfig),
    (WORKFLOW, Workflow),
    (".dork/flow/items/*.md", FlowItem),
    (".dork/flow/projects/*.md", FlowProject),
    (HOOKS, Startup),
    (".claude/settings.local.json", Startup),
    (".mcp.json", Startup),
];

pub const HOME: &[(&str, FileKind)] = &[
    ("config.json", Config),
    ("agents/*/.dork/agent.json", Agent),
    ("agents/*/.dork/SOUL.md", Soul),
    ("agents/*/.dork/NOPE.md", Nope),
    ("agents/*/.dork/MEMORY.md", Memory),
    ("skills/*/SKILL.md", Skill),
    ("tasks/*/SKILL.md", Task),
    ("plugins/*/skills/*/SKILL.md", Skill),
    ("plugins/*/.dork/tasks/*/SKILL.md", Task),
    ("plugins/*/.dork/manifest.json", PluginManifest),
    ("plugins/*/.claude-plugin/plugin.json", PluginManifest),
    ("plugins/*/hooks/hooks.json", PluginHooks),
    ("plugins/*/commands/*.md", Artifact(Command)),
    ("plugins/*/commands/*/*.md", Artifact(Command)),
    ("plugins/*/agents/*.md", Artifact(Subagent)),
    ("plugins/*/agents/*/*.md", Artifact(Subagent)),
    ("plugins/*/.mcp.json", McpServers),
    (SHARED_SERVERS, SharedServers),
    (RELAY_ADAPTERS, RelayAdapters),
    (RELAY_BINDINGS, RelayBindings),
    ("extensions/*/extension.json", Extension),
    ("plugins/*/.dork/extensions/*/extension.json", Extension),
    ("rooms/*/room.json", Room),
    ("rooms/*/ROOM.md", RoomConventions),
    (ACCESS_RULES, AccessRules),
    ("connections/*.json", Connection),
];

pub const PERSONAL: &[(&str, FileKind)] = &[
    (PERSONAL_INSTRUCTIONS, Instructions),
    (".agents/skills/*/SKILL.md", Skill),
    (".agents/rules/*.md", Artifact(Rule)),
    (".agents/rules/*/*.md", Artifact(Rule)),
    (".agents/commands/*.md", Artifact(Command)),
    (".agents/commands/*/*.md", Artifact(Command)),
    (".agents/agents/*.md", Artifact(Subagent)),
    (".agents/agents/*/*.md", Artifact(Subagent)),
    (MCP, McpServers),
    (HOOKS, Startup),
];

fn part_matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_prefix('*') {
        Some(ending) => !name.starts_with('.') && name.ends_with(ending),
        None => pattern == name,
    }
}

/// Whether `path` matches `pattern`, or is a folder on the way to a match.
pub fn leads_to(pattern: &str, path: &RelPath) -> bool {
    let mut wanted = pattern.split('/');
    path.parts().all(|name| wanted.next().is_some_and(|part| part_matches(part, name)))
}

pub enum Found {
    /// A folder on the way, which may not exist.
    Folder(RelPath),
    /// A full match, which may not exist.
    Leaf(RelPath),
    /// A folder whose content is unknown, which is not the same as empty.
    Unreadable(RelPath, io::Error),
}

/// Visits what could match `pattern` at or below `under`, parents first, listing only where there is a `*`.
pub fn walk(root: &Path, pattern: &str, under: &RelPath, visit: &mut impl FnMut(Found)) {
    walk_in(&Tree::Disk, root, pattern, under, visit);
}

pub fn walk_in(
    tree: &Tree,
    root: &Path,
    pattern: &str,
    under: &RelPath,
    visit: &mut impl FnMut(Found),
) {
    if leads_to(pattern, under) {
        let rest: Vec<_> = pattern.split('/').skip(under.parts().count()).collect();
        descend(tree, root, under.clone(), &rest, visit);
    }
}

fn descend(tree: &Tree, root: &Path, here: RelPath, rest: &[&str], visit: &mut impl FnMut(Found)) {
    let Some((part, rest)) = rest.split_first() else { return visit(Found::Leaf(here)) };
    if !part.starts_with('*') {
        let next = here.join(part);
        visit(Found::Folder(here));
        return descend(tree, root, next, rest, visit);
    }
    match tree.names(&root.join(&here)) {
        Ok(names) => {
            visit(Found::Folder(here.clone()));
            for name in names {
                match name.to_str() {
                    Some(name) if part_matches(part, name) => {
                        descend(tree, root, here.join(name), rest, visit)
                    }
                    Some(_) => {}
                    None => visit(Found::Unreadable(
                        here.join(&name.to_string_lossy()),
                        io::Error::other("its name is not UTF-8"),
                    )),
                }
            }
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
        Err(error) => visit(Found::Unreadable(here, error)),
    }
}

/// The scope that would load the file at `path`, were it there, and the file's place and kind in it.
pub fn locate(home: &Path, path: &Path) -> Option<(Scope, RelPath, FileKind)> {
    let within = |scope: Scope| {
        let file = RelPath::new(path.strip_prefix(scope.root()).ok()?.to_str()?);
        let fits = |pattern: &str| {
            leads_to(pattern, &file) && pattern.split('/').count() == file.parts().count()
        };
        let (_, kind) = scope.layout().iter().find(|(pattern, _)| fits(pattern))?;
        Some((scope, file, *kind))
    };
    // From the top, so that a plugin's file is its project's.
    let mut projects: Vec<_> = path.ancestors().skip(1).map(Scope::project).collect();
    within(Scope::home(home)).or_else(|| std::iter::from_fn(|| projects.pop()).find_map(within))
}

/// The kind of a file that lies anywhere, by the end of its path.
pub fn kind_in_place(path: &Path) -> Option<FileKind> {
    let names: Vec<_> = path.iter().rev().filter_map(|name| name.to_str()).collect();
    let ends_with = |pattern: &str| {
        let mut names = names.iter();
        pattern.rsplit('/').all(|part| names.next().is_some_and(|name| part_matches(part, name)))
    };
    let elsewhere = [
        ("tasks/*/SKILL.md", Task),
        ("SKILL.md", Skill),
        (".dork/config.json", Config),
        ("extension.json", Extension),
    ];
    PROJECT
        .iter()
        .filter(|(_, kind)| ![Misplaced, Workflow].contains(kind))
        .chain(&elsewhere)
        .find(|(pattern, _)| ends_with(pattern))
        .map(|(_, kind)| *kind)
}

/// The kind of a file that was pointed at, which may be a copy that lies out of its place.
pub fn kind_by_name(path: &Path) -> Option<FileKind> {
    let name = path.file_name()?.to_str()?;
    let mut folders = path.iter().rev().skip(1);
    let (parent, grandparent) =
        (folders.next().unwrap_or_default(), folders.next().unwrap_or_default());
    let is_json = |stem: &str| {
        name.starts_with(stem) && name.ends_with(".json") && !name.ends_with(".schema.json")
    };
    kind_in_place(path).or(match name {
        _ if parent == CONNECTIONS && is_json("") => Some(Connection),
        WORKFLOW => Some(Workflow),
        "SOUL.md" => Some(Soul),
        "NOPE.md" => Some(Nope),
        "manifest.json" | "plugin.json" => Some(PluginManifest),
        "hooks.json" => Some(PluginHooks),
        "mcp.json" => Some(McpServers),
        "global-servers.json" => Some(SharedServers),
        "adapters.json" => Some(RelayAdapters),
        "bindings.json" => Some(RelayBindings),
        "room.json" => Some(Room),
        "access-rules.json" => Some(AccessRules),
        _ if is_json("harness.manifest") => Some(Manifest),
        _ if is_json("agent") => Some(Agent),
        _ if is_json("config")
            && (parent == "flow" || (parent == "config" && grandparent == "flow")) =>
        {
            Some(FlowConfig)
        }
        _ if is_json("config") => Some(Config),
        _ if parent == "items" && name.ends_with(".md") => Some(FlowItem),
        _ => None,
    })
}

/// The plugin that a file belongs to.
pub fn package_of(file: &RelPath) -> Option<&str> {
    let path = file.as_str();
    path.strip_prefix(".dork/").unwrap_or(path).strip_prefix("plugins/")?.split('/').next()
}

/// A skill's name, which is that of its folder.
pub fn skill_name(file: &RelPath) -> &str {
    file.as_str().rsplit('/').nth(1).unwrap_or_default()
}

/// The name that tells a plugin's skill from others: `pkg__name`.
pub fn qualified_skill_name(file: &RelPath) -> String {
    match package_of(file) {
        Some(package) => format!("{package}__{}", skill_name(file)),
        None => skill_name(file).to_owned(),
    }
}

/// The name of a rule, command or subagent: its path below its kind's folder, without `.md`.
pub fn artifact_name(file: &RelPath) -> &str {
    let path = file.as_str();
    let folders_above =
        if package_of(file).is_none() { 2 } else { 3 + usize::from(path.starts_with(".dork/")) };
    path.splitn(folders_above + 1, '/')
        .last()
        .and_then(|name| name.strip_suffix(".md"))
        .unwrap_or_default()
}

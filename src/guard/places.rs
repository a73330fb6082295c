//! Which files set an agent up, and which folders are its own.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use crate::context::Home;
use crate::settings::{Environment, Inputs, Settings};
use crate::source::git::Checkout;
use crate::source::{files, layout};

/// Setup files and folders, wherever they lie. A test holds this to every harness's description.
pub const SETUP: &[&str] = &[
    ".dork",
    layout::MANIFEST,
    layout::MCP,
    ".agents/flow",
    ".git/hooks",
    ".git/config",
    ".git/config.worktree",
    ".gitconfig",
    ".config/git/config",
    ".mcp.json",
    ".claude.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/hooks",
    ".codex/config.toml",
    ".codex/hooks.json",
    ".codex/rules",
    "opencode.json",
    "opencode.jsonc",
    ".opencode/opencode.json",
    ".opencode/opencode.jsonc",
    ".opencode/plugins",
    ".opencode/plugin",
    ".opencode/tools",
    ".opencode/tool",
    ".config/opencode/plugins",
    ".config/opencode/plugin",
    ".config/opencode/tools",
    ".config/opencode/tool",
    ".cursor/hooks.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".github/hooks",
    ".vscode/mcp.json",
    ".copilot/hooks",
    ".copilot/mcp-config.json",
    ".devin/hooks.v1.json",
    ".devin/mcp_config.json",
    ".config/devin/config.json",
    ".config/devin/mcp_config.json",
    ".windsurf/hooks.json",
    ".codeium/windsurf/hooks.json",
    ".codeium/windsurf/mcp_config.json",
    ".clinerules/hooks",
    ".cline/hooks",
    ".cline/data/settings",
    "documents/cline/hooks",
    ".kiro/hooks",
    ".kiro/settings/mcp.json",
    ".amp/plugins",
    ".amp/settings.json",
    ".amp/settings.jsonc",
    ".config/amp/plugins",
    ".config/amp/settings.json",
    ".config/amp/settings.jsonc",
    ".zed/settings.json",
    ".config/zed/settings.json",
    ".config/systemd/user/dorkos.service",
    "library/launchagents/dev.dorkos.daemon.plist",
];
/// What an agent may write in a `.dork`.
const OPEN_TO_AGENTS: [&str; 2] = [".dork/memory.md", ".dork/.temp"];
/// Setup files only in some projects; see `Places::counts_in`.
const SOMETIMES_SETUP: [&str; 2] = [layout::SKILLS, layout::WORKFLOW];
/// The files that move with a CLI's account folder.
const IN_ACCOUNT: [(&str, &str); 4] = [
    ("CLAUDE_CONFIG_DIR", "settings.json"),
    ("CLAUDE_CONFIG_DIR", ".claude.json"),
    ("CODEX_HOME", "config.toml"),
    ("CODEX_HOME", "hooks.json"),
];

pub struct Places {
    pub(super) home: Home,
    pub(super) env: Environment,
    /// The project, or its copy, that the agent was started in.
    folder: PathBuf,
    /// The top of its checkout; outside git, the folder itself.
    pub(super) top: PathBuf,
    pub(super) user_home: Option<PathBuf>,
    // Most calls need neither, and a call has milliseconds.
    settings: OnceCell<Option<Settings>>,
    known: OnceCell<Vec<PathBuf>>,
}

/// Whether `pattern`, in lower case, is `path` or a folder above it, at any depth. Case counts
/// for nothing on a Mac.
pub(super) fn lies_in(path: &str, pattern: &str) -> bool {
    path.match_indices(pattern).any(|(at, _)| {
        let (before, after) = (&path[..at], &path[at + pattern.len()..]);
        (before.is_empty() || before.ends_with('/')) && (after.is_empty() || after.starts_with('/'))
    })
}

impl Places {
    pub fn new(home: &Home, env: &Environment, folder: &Path) -> Self {
        let (folder, user_home) =
            (files::resolve(folder), env.user_home().map(|path| files::resolve(&path)));
        // A home that is kept in git does not make all of it the agent's.
        let mut above = folder
            .ancestors()
            .take_while(|path| Some(*path) != user_home.as_deref() && *path != home.root());
        let top = above.find(|path| path.join(".git").exists()).unwrap_or(&folder).to_owned();
        Self {
            home: home.clone(),
            env: env.clone(),
            folder,
            top,
            user_home,
            settings: OnceCell::new(),
            known: OnceCell::new(),
        }
    }

    pub(super) fn expand(&self, path: &str) -> PathBuf {
        self.env.expand(Path::new(path))
    }

    /// `None` if they do not load.
    pub(super) fn settings(&self) -> Option<&Settings> {
        let inputs = || Inputs { env: self.env.clone(), ..Inputs::default() };
        let load = || {
            Settings::load(&self.home, inputs())
                .ok()
                .filter(|settings| settings.require_valid().is_ok())
        };
        self.settings.get_or_init(load).as_ref()
    }

    /// The way to `path` from the home folder, unless it lies in the agent's own workspace there.
    pub(super) fn in_home<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let has_workspace = self.top.strip_prefix(self.home.root()).is_ok_and(|place| {
            let parts: Vec<_> = place.iter().filter_map(|part| part.to_str()).collect();
            matches!(
                parts[..],
                ["agents" | "workspaces" | "checkouts", _, ..] | ["rooms", _, "worktrees", _, ..]
            )
        });
        path.strip_prefix(self.home.root())
            .ok()
            .filter(|_| !(has_workspace && path.starts_with(&self.top)))
    }

    /// By its name alone.
    pub(super) fn is_named_as_setup(&self, path: &Path) -> bool {
        let name =
            path.strip_prefix(&self.top).unwrap_or(path).to_string_lossy().to_ascii_lowercase();
        let is_in = |patterns: &[&str]| patterns.iter().any(|pattern| lies_in(&name, pattern));
        self.in_home(path).is_some() || (is_in(SETUP) && !is_in(&OPEN_TO_AGENTS))
    }

    pub(super) fn is_setup(&self, path: &Path) -> bool {
        // What lies under a link's name is told by that name, and `.dork` has its open parts.
        let is_behind_link =
            |known: &PathBuf| path.starts_with(known) && !self.is_named_as_setup(known);
        let project_above = |declared: &str| {
            let place = path.ancestors().find(|place| place.ends_with(declared))?;
            place.ancestors().nth(Path::new(declared).iter().count())
        };
        (self.is_named_as_setup(path) && !self.is_fixture(path))
            || self.known().iter().any(is_behind_link)
            || SOMETIMES_SETUP.into_iter().any(|name| {
                project_above(name).is_some_and(|project| self.counts_in(project, name))
            })
    }

    /// Trust approves whatever a skill says, and WORKFLOW.md holds dials wherever flow is set up.
    fn counts_in(&self, project: &Path, name: &str) -> bool {
        self.is_trusted(project)
            || (name == layout::WORKFLOW && project.join(layout::FLOW_TASK).exists())
    }

    /// Whether a path with a setup file's name lies deeper in the checkout, in a folder that is nobody's project.
    fn is_fixture(&self, path: &Path) -> bool {
        let sets_up = |root: &Path| {
            let below =
                path.strip_prefix(root).map(|below| below.to_string_lossy().to_ascii_lowercase());
            below.is_ok_and(|below| SETUP.iter().any(|name| Path::new(&below).starts_with(name)))
        };
        path.starts_with(&self.top)
            && self.in_home(path).is_none()
            && !path.to_string_lossy().contains(super::shell::UNKNOWN)
            && !self.folder.ancestors().chain(self.user_home.as_deref()).any(sets_up)
            && self.settings().is_some_and(|settings| {
                !settings.projects().any(|(project, _)| sets_up(project.root()))
            })
    }

    /// Whether `project`, or the project that it is a worktree of, is trusted on any branch.
    fn is_trusted(&self, project: &Path) -> bool {
        let repository = |folder: &Path| Some(Checkout::of(folder).ok()??.common_dir);
        self.settings().is_none_or(|settings| {
            settings.projects().filter(|(_, entry)| entry.trust).any(|(scope, _)| {
                scope.root() == project
                    || repository(project).is_some_and(|own| Some(own) == repository(scope.root()))
            })
        })
    }

    /// The setup files that exist in the project and in the person's home, and where those lead that are links.
    fn known(&self) -> &[PathBuf] {
        self.known.get_or_init(|| {
            let projects =
                self.folder.ancestors().take_while(|folder| folder.starts_with(&self.top));
            let names = || SETUP.iter().chain(&[layout::AGENT, layout::SOUL, layout::NOPE]);
            let in_roots = projects
                .chain(self.user_home.as_deref())
                .flat_map(|root| names().map(|name| root.join(name)));
            let in_accounts = IN_ACCOUNT
                .iter()
                .filter_map(|(variable, file)| Some(Path::new(self.env.get(variable)?).join(file)));
            let existing = in_roots
                .chain(in_accounts)
                .chain([self.home.root().into()])
                .filter(|path| path.exists());
            let mut known: Vec<_> =
                existing.flat_map(|path| [files::resolve(&path), path]).collect();
            known.dedup();
            known
        })
    }

    /// The setup files and folders that `folder` holds.
    pub(super) fn setup_under(&self, folder: &Path) -> Vec<PathBuf> {
        let declared = SOMETIMES_SETUP.into_iter().filter_map(|name| {
            Some(self.folder.join(name)).filter(|path| {
                path.starts_with(folder) && path.exists() && self.counts_in(&self.folder, name)
            })
        });
        self.known()
            .iter()
            .filter(|known| known.starts_with(folder))
            .cloned()
            .chain(declared)
            .collect()
    }

    /// Whether a path is worth a closer look when there are too many to judge them all.
    pub(super) fn is_notable(&self, path: &Path) -> bool {
        self.is_named_as_setup(path)
            || super::secrets::may_be_secret(path)
            || [self.folder.as_path(), self.home.root()].iter().any(|place| place.starts_with(path))
    }

    /// Whether file tools may read `path` unasked: the agent's checkout, skills, and what its CLI sets aside for it.
    pub(super) fn is_own(&self, path: &Path, transcript: Option<&Path>) -> bool {
        const OURS: [&str; 3] = ["skills", "tasks", "plugins"];
        const THE_CLIS: [&str; 8] = [
            ".agents/skills",
            ".claude/skills",
            ".claude/plugins",
            ".claude/plans",
            ".codex/skills",
            ".config/opencode/skills",
            ".local/share/opencode/tool-output",
            ".claude/rules",
        ];
        let scratch = format!("claude-{}", rustix::process::getuid().as_raw());
        let scratch = [Some("/tmp"), self.env.get("TMPDIR")]
            .into_iter()
            .flatten()
            .map(|folder| Path::new(folder).join(&scratch));
        let beside_transcript = transcript
            .into_iter()
            .flat_map(|file| [file.with_extension(""), file.with_file_name("memory")]);
        let mut others = OURS
            .iter()
            .map(|name| self.home.root().join(name))
            .chain(self.user_home.iter().flat_map(|home| THE_CLIS.map(|name| home.join(name))))
            .chain(scratch)
            .chain(beside_transcript);
        path.starts_with(&self.top)
            || others
                .any(|folder| folder.is_absolute() && path.starts_with(files::resolve(&folder)))
    }

    /// Whether text mentions a setup file, or `dorkos`, anywhere. For when no command can be parsed.
    pub(super) fn is_named_in(&self, text: &str) -> bool {
        let lower = text.to_ascii_lowercase();
        text.contains(&*self.home.root().to_string_lossy())
            || SETUP
                .iter()
                .chain(&[layout::SKILLS, "dork_home", "dorkos "])
                .any(|name| lower.contains(name))
    }
}

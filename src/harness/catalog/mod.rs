//! What each harness reads, and in which form. A harness is one description in one file.

mod amp;
mod claude_code;
mod cline;
mod codex;
mod copilot;
mod cursor;
mod gemini;
mod kiro;
mod opencode;
mod windsurf;
mod zed;

use super::render::hooks::HookForm;
use super::render::markdown::{Form, Renderer};
use crate::spec::artifact::ArtifactKind;
use crate::spec::manifest::HarnessId;
use crate::spec::mcp_form::McpForm;

pub(super) fn describe(id: HarnessId) -> &'static Harness {
    match id {
        HarnessId::ClaudeCode => &claude_code::HARNESS,
        HarnessId::Codex => &codex::HARNESS,
        HarnessId::OpenCode => &opencode::HARNESS,
        HarnessId::Cursor => &cursor::HARNESS,
        HarnessId::Gemini => &gemini::HARNESS,
        HarnessId::Copilot => &copilot::HARNESS,
        HarnessId::Windsurf => &windsurf::HARNESS,
        HarnessId::Cline => &cline::HARNESS,
        HarnessId::Kiro => &kiro::HARNESS,
        HarnessId::Amp => &amp::HARNESS,
        HarnessId::Zed => &zed::HARNESS,
    }
}

pub(super) struct Harness {
    pub project: Places,
    /// Relative to `$HOME`.
    pub user: Places,
    pub rule: Renderer,
    pub command: Renderer,
    pub subagent: Renderer,
    pub hooks: HookForm,
    /// Claude Code's name for each event that the harness has, and its own.
    pub events: &'static [(&'static str, &'static str)],
    /// Claude Code's name for each tool that the harness has, and its own. `mcp` stands for the
    /// pattern of an MCP tool's name.
    pub tools: &'static [(&'static str, &'static str)],
    /// How many bytes of instructions it reads.
    pub instruction_limit: Option<u64>,
    /// Files that it reads instead of AGENTS.md.
    pub hiding_instructions: &'static [&'static str],
}

/// Where a harness looks. In a pattern, `{}` is a name with any folders flattened into it, and
/// `{/}` a name that keeps its folders.
pub(super) struct Places {
    /// What shows that the harness is in use.
    pub traces: &'static [&'static str],
    /// The folder that it reads skills from.
    pub skills: &'static str,
    /// Other folders that people keep its skills in.
    pub own_skills: &'static [&'static str],
    pub instructions: Instructions,
    pub rules: Option<&'static str>,
    pub commands: Option<&'static str>,
    pub subagents: Option<&'static str>,
    pub hooks: Option<&'static str>,
    pub mcp: &'static [McpFile],
}

pub(super) enum Instructions {
    /// It reads AGENTS.md itself.
    Native,
    /// One of these files, first choice first, must import it.
    Import(&'static [&'static str]),
    Copy(&'static str),
    Nowhere,
}

pub(super) struct McpFile {
    /// The names that the file may have. The first is used if none exists.
    pub paths: &'static [&'static str],
    pub key: &'static str,
    pub form: McpForm,
}

const NOTHING: Places = Places {
    traces: &[],
    skills: crate::source::layout::SKILLS,
    own_skills: &[],
    instructions: Instructions::Native,
    rules: None,
    commands: None,
    subagents: None,
    hooks: None,
    mcp: &[],
};

const PLAIN: Harness = Harness {
    project: NOTHING,
    user: NOTHING,
    rule: Form::body_alone,
    command: Form::body_alone,
    subagent: Form::named,
    hooks: HookForm::Grouped { wrapper: &["hooks"], millis: false },
    events: &[],
    tools: &[],
    instruction_limit: None,
    hiding_instructions: &[],
};

impl Harness {
    pub(super) fn renderer(&self, kind: ArtifactKind) -> Renderer {
        match kind {
            ArtifactKind::Rule => self.rule,
            ArtifactKind::Command => self.command,
            ArtifactKind::Subagent => self.subagent,
        }
    }
}

impl Places {
    pub(super) fn pattern(&self, kind: ArtifactKind) -> Option<&'static str> {
        match kind {
            ArtifactKind::Rule => self.rules,
            ArtifactKind::Command => self.commands,
            ArtifactKind::Subagent => self.subagents,
        }
    }

    /// Every file or pattern that we may write for it.
    pub(super) fn outputs(&self) -> impl Iterator<Item = &'static str> {
        let instructions = match &self.instructions {
            Instructions::Import(files) => files.to_vec(),
            Instructions::Copy(file) => vec![*file],
            Instructions::Native | Instructions::Nowhere => Vec::new(),
        };
        let mcp = self.mcp.iter().flat_map(|file| file.paths).copied();
        [self.rules, self.commands, self.subagents, self.hooks]
            .into_iter()
            .flatten()
            .chain(instructions)
            .chain(mcp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_guard_knows_every_harnesss_hooks_and_servers() {
        for places in
            HarnessId::ALL.iter().flat_map(|id| [&describe(*id).project, &describe(*id).user])
        {
            for file in places.mcp.iter().flat_map(|file| file.paths).chain(&places.hooks) {
                assert!(
                    crate::guard::SETUP.iter().any(|setup| file.to_lowercase().contains(setup)),
                    "{file}"
                );
            }
        }
    }
}

//! One-shot commands: sync, check and validate.

use std::collections::HashSet;
use std::path::PathBuf;

use crate::SIZES;
use crate::measure::{Table, median, time_command};
use crate::workspace::{Tool, Workspace, peer};

const RUNS: usize = 21;

/// A workspace that can be put back to how it was before its first sync.
struct Fresh {
    workspace: Workspace,
    original: HashSet<PathBuf>,
}

impl Fresh {
    fn new(tool: Tool, skills: usize) -> Self {
        let workspace = Workspace::new(tool, skills, 0);
        let original = walkdir::WalkDir::new(&workspace.root)
            .into_iter()
            .map(|entry| entry.unwrap().into_path())
            .collect();
        Self { workspace, original }
    }

    /// Moves the outputs aside rather than deleting them: ext4 is slow to hand out inodes that
    /// were freed in the last seconds, which would be timed instead of the tool.
    fn reset(&self) {
        let aside = tempfile::tempdir_in(self.workspace.root.parent().unwrap()).unwrap().keep();
        let mut entries = walkdir::WalkDir::new(&self.workspace.root).into_iter();
        let mut outputs = Vec::new();
        while let Some(entry) = entries.next().map(Result::unwrap) {
            if !self.original.contains(entry.path()) {
                if entry.file_type().is_dir() {
                    entries.skip_current_dir();
                }
                outputs.push(entry.into_path());
            }
        }
        outputs.iter().enumerate().for_each(|(number, output)| {
            std::fs::rename(output, aside.join(number.to_string())).unwrap()
        });
        rustix::fs::sync();
    }

    fn time(&self, work: &str) -> f64 {
        if work == "First sync" {
            self.reset();
        }
        time_command(self.workspace.command(match (self.workspace.tool, work == "Check") {
            (Tool::Dorkos, false) => &["harness", "sync"],
            (Tool::Dorkos, true) => &["harness", "sync", "--check"],
            (Tool::AgentSync, false) => &["sync"],
            (Tool::AgentSync, true) => &["status"],
            (Tool::Rulesync, false) => &["generate"],
            (Tool::Rulesync, true) => &["generate", "--check"],
        }))
    }
}

/// The medians of two timings, taken in turn so that noise hits both alike.
fn side_by_side(ours: impl Fn() -> f64, theirs: impl Fn() -> f64) -> (f64, f64) {
    let (ours, theirs): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| (ours(), theirs())).unzip();
    (median(ours).unwrap(), median(theirs).unwrap())
}

pub fn sync(table: &Table) {
    // Kept to the end, for the same reason that `reset` deletes nothing.
    let all = SIZES.map(|skills| {
        [Tool::Dorkos, Tool::AgentSync, Tool::Rulesync].map(|tool| Fresh::new(tool, skills))
    });
    for (skills, [dorkos, agent_sync, rulesync]) in SIZES.into_iter().zip(&all) {
        for work in ["First sync", "No-change sync", "Check"] {
            let (ours, theirs) = side_by_side(|| dorkos.time(work), || agent_sync.time(work));
            table.row(work, skills, "ms", ours, Some(("agent-sync", theirs)));
            if let Some(theirs) =
                median((0..table.rulesync_runs(skills)).map(|_| rulesync.time(work)))
            {
                table.row(work, skills, "ms", ours, Some(("rulesync", theirs)));
            }
        }
    }
}

pub fn validate(table: &Table) {
    const LOOP: &str = "import os, skills_ref_rs\nfor name in os.listdir('.agents/skills'): assert not skills_ref_rs.validate('.agents/skills/' + name)";
    for skills in SIZES {
        let workspace = Workspace::new(Tool::Dorkos, skills, 0);
        let theirs = || {
            let mut python = workspace.program(peer("python/bin/python"));
            python.args(["-c", LOOP]);
            time_command(python)
        };
        let (ours, theirs) =
            side_by_side(|| time_command(workspace.command(&["validate"])), theirs);
        table.row("Validate", skills, "ms", ours, Some(("skills-ref-rs", theirs)));
    }
}

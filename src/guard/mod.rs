//! Judges one tool call of an agent. It stops a slip, not a program set on getting past it;
//! `docs/security.md` says what holds.
//!
//! `call` reads what the agent wants to do, `shell` and `programs` work out which files a command
//! would touch, and `places` and `secrets` say what those files are.

mod call;
mod findings;
mod places;
mod programs;
mod secrets;
mod shell;

use std::path::PathBuf;
use std::time::Duration;

pub use call::Call;
use call::Use;
use findings::Findings;
pub use places::{Places, SETUP};
use serde::{Deserialize, Serialize};

use crate::spec::config::TrustStop;

/// The longest command that is checked.
pub const MAX_COMMAND_BYTES: usize = 64 << 10;
/// The parser backtracks, so a few hundred bytes of brackets could keep it busy for years.
const PATIENCE: Duration = Duration::from_secs(2);
/// The parser recurses too. Only the part that is used takes memory.
const STACK_BYTES: usize = 512 << 20;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "verdict", rename_all = "camelCase")]
pub enum Verdict {
    Pass,
    Ask {
        reason: String,
        /// Set when all that is wrong is that this file lies outside the agent's folders.
        outside: Option<PathBuf>,
    },
    Deny {
        reason: String,
    },
}

/// Given the arguments of a `dorkos` command, what it does if only a person may do that.
pub type PersonsCommand = fn(&[String]) -> Option<&'static str>;

/// With nobody to ask, a question is a refusal.
pub fn unanswered(question: &str) -> String {
    format!("{question}, and nobody is there to allow it")
}

/// Why a call goes no further.
struct Denial(String);
type Judged<T = ()> = Result<T, Denial>;

impl Denial {
    fn tangled(why: impl std::fmt::Display) -> Self {
        Self(format!(
            "this command cannot be checked, since {why}; split it into smaller, simpler commands"
        ))
    }
}

/// Always answers, and soon. After a refusal for time, a thread is left running, so the process must end.
pub fn judge(call: &Call, places: Places, level: TrustStop, persons: PersonsCommand) -> Verdict {
    let Use::Command(command) = call.usage() else { return judge_file_tool(call, places, level) };
    let (command, folder) = (command.to_owned(), call.working_folder());
    let (sender, answer) = std::sync::mpsc::channel();
    let work = move || {
        let mut findings = Findings::new(places, level);
        let judged = shell::judge(&command, &folder, &mut findings, persons);
        sender.send(findings.verdict(judged))
    };
    let started = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
    started
        .ok()
        .and_then(|_| answer.recv_timeout(PATIENCE).ok())
        .unwrap_or_else(|| Verdict::Deny { reason: Denial::tangled("it is too tangled to read").0 })
}

/// What is left when the guard program does not answer: no shell is parsed.
pub fn judge_without_program(call: &Call, places: Places, level: TrustStop) -> Verdict {
    const FAULT: &str = "dorkos cannot start its check of shell commands";
    match call.usage() {
        Use::Command(_) if level == TrustStop::Autonomy => {
            Verdict::Deny { reason: format!("{FAULT}, so none runs at Full autonomy") }
        }
        Use::Command(command) if places.is_named_in(command) => {
            Verdict::Deny { reason: format!("{FAULT}, and this one names a setup file") }
        }
        Use::Command(_) => Verdict::Ask { reason: FAULT.into(), outside: None },
        _ => judge_file_tool(call, places, level),
    }
}

fn judge_file_tool(call: &Call, places: Places, level: TrustStop) -> Verdict {
    let (mut findings, folder) = (Findings::new(places, level), call.working_folder());
    let locate = |findings: &Findings, path: &str| folder.join(findings.places.expand(path));
    let judged = match call.usage() {
        Use::Writes(paths) => {
            paths.iter().try_for_each(|path| findings.write(&locate(&findings, path)))
        }
        Use::Reads(paths) => {
            paths.iter().try_for_each(|path| findings.open(&locate(&findings, path), call))
        }
        Use::Unreadable => {
            Err(Denial(format!("this call of {} names no command or file", call.tool_name)))
        }
        Use::Command(_) | Use::Nothing => Ok(()),
    };
    findings.verdict(judged)
}

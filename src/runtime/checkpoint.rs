//! Attaches the guard to one agent CLI, and answers the calls that it does not simply pass.
//!
//! Only Claude Code can turn a hook's "ask" into a question, and no CLI says when a hook has failed.
//! So the hook hands such calls to us through files, and waits.

use std::path::{Path, PathBuf};
use std::{fs, iter};

use anyhow::Result;

use super::Question;
use super::event::{Action, Event};
use super::{Access, Host, Setup};
use crate::context::Context;
use crate::guard::{self, Call, Places, Verdict};
use crate::policy::audit::{self, Kind, Role, Who};
use crate::policy::standing::{self, Deed};
use crate::policy::{Identity, petitions};
use crate::settings::Environment;
use crate::source::files;
use crate::spec::config::TrustStop;
use crate::store::Store;

const FOLDER: &str = "guard";
/// The CLIs run a call whose hook takes longer than this, so the hook gives up well before.
pub(super) const HOOK_TIMEOUT_SECONDS: u32 = 86_400;

pub(super) struct Checkpoint {
    ctx: Context,
    store: Store,
    who: Who,
    access: Access,
    attended: bool,
    agents_folder: PathBuf,
    env: Environment,
    /// Holds the hook and the calls that wait.
    folder: PathBuf,
    /// The shell command for the CLI to run before each tool call.
    pub hook: String,
    /// What the person has just said yes to, which the CLI may ask about once more.
    allowed: Option<Action>,
    /// Whether the last question was ended by a stop, which is nobody's refusal.
    pub is_cut_short: bool,
}

fn shell_command<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    Ok(shlex::try_join(words)?)
}

/// From another process, such as our MCP server, asks the person in the chat whose folder is `records`.
/// It looks for the answer for as long as `wait` returns true.
pub fn ask_in_chat(
    records: &Path,
    action: &Action,
    why: &str,
    mut wait: impl FnMut() -> bool,
) -> Result<bool> {
    let question = records.join(FOLDER).join(format!("{}.question", ulid::Ulid::generate()));
    files::write(&question, files::Mode::Private, &serde_json::to_string(&(action, why))?)?;
    let answer = question.with_extension("answer");
    while !answer.exists() && wait() {}
    let is_allowed = fs::read(&answer).is_ok_and(|word| word == b"allow");
    [question, answer].iter().try_for_each(|file| files::remove_tree(file))?;
    Ok(is_allowed)
}

impl Checkpoint {
    pub(super) fn set_up(ctx: &Context, setup: &Setup, env: &Environment) -> Result<Self> {
        let folder = setup.records.join(FOLDER);
        files::remove_tree(&folder)?;
        fs::create_dir(&folder)?;
        let [script, calls, program, agents_folder] =
            [&folder.join("guard.sh"), &folder, &*ctx.program, &setup.folder]
                .map(|path: &Path| path.to_string_lossy().into_owned());
        let owner = std::process::id().to_string();
        let level = setup.access.level().as_str();
        let run = shell_command([
            "/bin/sh",
            &script,
            &calls,
            &owner,
            &program,
            "guard",
            "--attached",
            "--level",
            level,
            "--dir",
            &agents_folder,
        ])?;
        // Codex goes ahead after any other exit code, and after a 2 with nothing said.
        let hook = shell_command([
            "/bin/sh",
            "-c",
            &format!("{run} || {{ echo 'The guard of dorkos stopped this call.' >&2; exit 2; }}"),
        ])?;
        fs::write(script, include_str!("scripts/guard.sh"))?;
        fs::write(folder.join("guard.js"), include_str!("scripts/guard.js"))?;
        fs::write(folder.join("hook"), &hook)?;
        let store = Store::open(ctx)?;
        Ok(Self {
            who: Identity::of(&store, &setup.token)?.map_or(Role::Agent.into(), Into::into),
            ctx: ctx.clone(),
            store,
            access: setup.access.clone(),
            attended: setup.attended,
            agents_folder: setup.folder.clone(),
            env: env.clone(),
            folder,
            hook,
            allowed: None,
            is_cut_short: false,
        })
    }

    /// OpenCode takes a hook as a plugin.
    pub(super) fn plugin(&self) -> PathBuf {
        self.folder.join("guard.js")
    }

    /// A command for the CLI to run as it starts, which shows that it runs our hooks.
    pub(super) fn sign_of_life(&self) -> Result<String> {
        shell_command([
            "/bin/sh",
            "-c",
            ": >\"$0\"",
            &self.folder.join("attached").to_string_lossy(),
        ])
    }

    pub(super) fn is_attached(&self) -> bool {
        self.folder.join("attached").exists()
    }

    /// What the CLI itself refused. In a chat that was the person's no, which is on record.
    pub(super) fn note_refusal(&self, action: &Action) -> Result<()> {
        if self.attended {
            Ok(())
        } else {
            self.audit(Kind::Refusal, action, "the task's permissions do not allow it")
        }
    }

    fn audit(&self, kind: Kind, action: &Action, detail: &str) -> Result<()> {
        let person = Who { actor: Role::Person, agent: None, place: self.who.place.clone() };
        let who = if matches!(kind, Kind::Approval | Kind::Denial) { &person } else { &self.who };
        audit::append(&self.ctx, &self.store, who, kind, &action.in_full(), detail)
    }

    /// Puts a question to whoever is there.
    pub(super) fn ask(
        &mut self,
        host: &mut impl Host,
        action: &Action,
        why: Option<&str>,
    ) -> Result<bool> {
        if self
            .allowed
            .take()
            .is_some_and(|allowed| why.is_none() && allowed.target == action.target)
        {
            return Ok(true);
        }
        // What the guard asks about is asked every time.
        let agent = self.who.agent.as_ref().filter(|_| self.attended && why.is_none());
        let deed =
            agent.map(|agent| Deed::new(&self.ctx, agent, &self.agents_folder, &action.in_full()));
        if deed
            .as_ref()
            .map_or(Ok(false), |deed| standing::covers(&self.ctx, &self.store, &self.who, deed))?
        {
            return Ok(true);
        }
        let is_allowed = self.attended && host.allows(&Question { action, why, deed });
        self.is_cut_short =
            self.attended && !is_allowed && host.should_stop(&Default::default()).is_some();
        if self.attended && !self.is_cut_short {
            self.audit(
                if is_allowed { Kind::Approval } else { Kind::Denial },
                action,
                why.unwrap_or("asked in a chat"),
            )?;
        }
        self.allowed = (is_allowed && why.is_some()).then(|| action.clone());
        Ok(is_allowed)
    }

    /// Answers the calls that wait, and returns those that were stopped.
    pub(super) fn settle(&mut self, host: &mut impl Host) -> Result<Vec<Event>> {
        let files: Vec<_> =
            fs::read_dir(&self.folder)?.flatten().map(|entry| entry.path()).collect();
        let ending_in = |ending: &'static str| {
            files
                .iter()
                .filter(move |file| file.extension().is_some_and(|extension| extension == ending))
        };
        for question in ending_in("question") {
            let Some((action, why)) = files::read_json::<(Action, String)>(question)? else {
                continue;
            };
            let is_allowed = self.ask(host, &action, Some(&why))?;
            self.allowed = None;
            fs::write(question, if is_allowed { "allow" } else { "deny" })?;
            fs::rename(question, question.with_extension("answer"))?;
        }
        let mut stopped = Vec::new();
        for waiting in ending_in("waiting") {
            let read = |extension| fs::read(waiting.with_extension(extension)).unwrap_or_default();
            let call = serde_json::from_slice::<Call>(&read("call")).ok();
            let action = call
                .as_ref()
                .map(|call| Action::new(&call.tool_name, &call.tool_input))
                .unwrap_or_default();
            let said =
                serde_json::from_slice(&read("verdict")).ok().filter(|_| read("waiting") == b"0\n");
            let verdict = match (said, &call) {
                (Some(verdict), _) => verdict,
                (None, Some(call)) => {
                    self.without_program(call, &String::from_utf8_lossy(&read("stderr")))?
                }
                (None, None) => Verdict::Deny { reason: "this call cannot be read".into() },
            };
            let answer = self.answer(host, &action, verdict)?;
            fs::write(waiting, answer.as_deref().unwrap_or_else(String::as_str))?;
            fs::rename(waiting, waiting.with_extension("answer"))?;
            stopped.extend(answer.err().map(|reason| Event::Guarded { action, reason }));
        }
        Ok(stopped)
    }

    /// The word that lets the hook go on, or why it must not.
    fn answer(
        &mut self,
        host: &mut impl Host,
        action: &Action,
        verdict: Verdict,
    ) -> Result<Result<&'static str, String>> {
        let reason = match verdict {
            Verdict::Pass => return Ok(Ok("pass")),
            Verdict::Ask { outside: Some(file), .. }
                if self.access.allows_reading(&file, &self.agents_folder, &self.env) =>
            {
                return Ok(Ok("pass"));
            }
            Verdict::Ask { reason, .. } if self.attended => {
                return Ok(if self.ask(host, action, Some(&reason))? {
                    Ok("allow")
                } else {
                    Err("the person said no".into())
                });
            }
            Verdict::Ask { reason, outside } => {
                let remedy = outside.map(|file| {
                    format!("; `allowed-tools: Read(/{})` would allow it", file.display())
                });
                iter::once(guard::unanswered(&reason)).chain(remedy).collect()
            }
            Verdict::Deny { reason } => reason,
        };
        self.audit(Kind::Refusal, action, &reason).map(|()| Err(reason))
    }

    /// The guard is missing, has crashed or hangs.
    fn without_program(&self, call: &Call, said: &str) -> Result<Verdict> {
        let (is_news, is_waived) = petitions::guard_is_down(&self.ctx, &self.store)?;
        if is_news {
            let fault = format!("{} guard gave no answer. {said}", self.ctx.program.display());
            tracing::error!("{fault}");
            audit::append(
                &self.ctx,
                &self.store,
                &Role::Dorkos.into(),
                Kind::Fault,
                "guard",
                &fault,
            )?;
            crate::notice::tell(
                &self.ctx,
                "the guard cannot start",
                "Agents' shell commands are held. See `dorkos inbox`.",
            );
        }
        let level = self.access.level();
        if is_waived && level == TrustStop::Autonomy && call.is_command() {
            return Ok(Verdict::Pass);
        }
        Ok(guard::judge_without_program(
            call,
            Places::new(&self.ctx.home, &self.env, &self.agents_folder),
            level,
        ))
    }
}

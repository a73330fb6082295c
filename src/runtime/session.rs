//! One running agent CLI, and the turns that it takes.

use std::collections::BTreeMap;
use std::fs::File;

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::checkpoint::Checkpoint;
use super::event::{Action, Event, Failure, Usage};
use super::process::{Process, Read};
use super::transcript;
use super::{Access, Engine, acp, claude, codex, environment, opencode};
use crate::context::Context;
use crate::policy::{OUTSIDER, RUN_TOKEN};
use crate::secret;
use crate::settings::Environment;
use crate::spec::agent::RuntimeId;
use crate::spec::mcp::Server;
use crate::spec::mcp_form::McpForm;
use crate::text::{self, Digest};

/// The name under which agents know our own MCP server.
pub(super) const OWN_SERVER: &str = "dorkos";
/// One of its tools may wait an hour for the person's answer.
pub(super) const OWN_TOOL_SECONDS: u32 = 4000;
pub(super) const UNGUARDED: &str = "the agent CLI did not load the guard, so it was not allowed to work; look for a setting, \
    a policy or a wrapper that switches its hooks or plugins off";

#[derive(Clone)]
pub struct Setup {
    pub engine: Engine,
    pub access: Access,
    pub folder: PathBuf,
    pub system_prompt: String,
    /// The shared MCP servers that this agent gets.
    pub servers: BTreeMap<String, Server>,
    /// Whether a person is there to answer.
    pub attended: bool,
    /// The last turn of the conversation to go on with.
    pub resume: Option<Details>,
    /// Marks every process, and tells our tools who is calling.
    pub token: String,
    /// A private folder for whatever the CLI must be handed as a file.
    pub records: PathBuf,
    /// The folder of the transcript, which the agents of one run share.
    pub transcript: PathBuf,
    /// The name that its commits are made under, if not the person's.
    pub committer: Option<String>,
    /// Who it is from outside on whose word it acts.
    pub outsider: Option<String>,
}

/// What a turn used and produced.
#[derive(Debug, Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Details {
    pub runtime: Option<RuntimeId>,
    pub model: Option<String>,
    pub account: Option<String>,
    pub session: Option<String>,
    /// Where the agent worked.
    pub folder: Option<String>,
    #[serde(flatten)]
    pub usage: Usage,
    /// What the whole conversation has cost, which is all that Claude Code reports.
    pub session_cost_usd: Option<f64>,
    /// The system prompt that the conversation has had.
    pub prompt_digest: Option<Digest>,
    /// The start of the agent's last words.
    pub summary: Option<String>,
    /// The same in full, which only the transcript keeps.
    #[serde(skip)]
    pub last_words: String,
    /// The branch that holds its work.
    pub branch: Option<String>,
}

pub enum Ending<Stop> {
    Answered,
    /// It answered, but these actions were refused on the way; with a reason, by the guard.
    Refused(Vec<(Action, Option<String>)>),
    Failed(Failure),
    Stopped(Stop),
}

/// An action that needs the person's yes.
pub struct Question<'a> {
    pub action: &'a Action,
    /// The guard's reason, if it is the guard that asks.
    pub why: Option<&'a str>,
    /// Set if a standing permission could cover it.
    pub deed: Option<crate::policy::standing::Deed>,
}

/// Whoever started a turn.
pub trait Host {
    type Stop;

    fn observe(&mut self, event: &Event);
    fn allows(&mut self, question: &Question<'_>) -> bool;
    fn should_stop(&mut self, so_far: &Details) -> Option<Self::Stop>;
}

/// One CLI's way of talking, as JSON lines in and out.
pub(super) trait Protocol {
    /// Starts a turn.
    fn prompt(&mut self, prompt: &str, exchange: &mut Exchange);
    fn receive(&mut self, line: &Value, exchange: &mut Exchange);
}

/// What follows from one line.
#[derive(Default)]
pub(super) struct Exchange {
    pub events: Vec<Event>,
    pub lines: Vec<Value>,
    /// Text to send as all of its input.
    pub whole_input: Option<String>,
    /// An action that needs a yes, with the lines that say yes and no.
    pub question: Option<(Action, Value, Value)>,
    /// The model is about to be asked, so the CLI has loaded whatever hooks it will.
    pub is_loaded: bool,
}

pub struct Session {
    process: Process,
    protocol: Box<dyn Protocol>,
    checkpoint: Checkpoint,
    secrets: secret::Known,
    transcript: transcript::Writer,
    records: PathBuf,
    /// What the conversation stands at.
    details: Details,
}

impl Setup {
    pub(super) fn resumed_session(&self) -> Option<&str> {
        self.resume.as_ref()?.session.as_deref()
    }

    pub(super) fn servers_as(&self, form: McpForm) -> serde_json::Map<String, Value> {
        let render = |(name, server): (&String, &Server)| {
            let entry = form.render(server).inspect_err(|why| {
                tracing::warn!("{} does not get the MCP server {name}: {why}", self.engine.runtime)
            });
            Some((name.clone(), entry.ok()?))
        };
        self.servers.iter().filter_map(render).collect()
    }

    /// The environment of every process of the run.
    pub fn environment(&self, ctx: &Context) -> Environment {
        let mut env = environment::for_agent(ctx, &self.engine, self.servers.values());
        // OpenCode follows this, not the real working directory.
        env.set("PWD", self.folder.to_string_lossy());
        env.set(RUN_TOKEN, &self.token);
        self.outsider.iter().for_each(|name| env.set(OUTSIDER, name));
        self.committer.iter().for_each(|name| env.set("GIT_COMMITTER_NAME", name));
        env
    }
}

impl Session {
    pub fn open(ctx: &Context, mut setup: Setup) -> Result<Self> {
        let runtime = setup.engine.runtime;
        let mut command = Command::new(super::locate(ctx, runtime)?);
        let env = setup.environment(ctx);
        let account = Some(environment::account_in_use(runtime, &env));
        // A conversation belongs to one runtime and one account.
        setup
            .resume
            .take_if(|earlier| (earlier.runtime, &earlier.account) != (Some(runtime), &account));
        // OpenCode would go on in the folder where the conversation began.
        let folder = Some(setup.folder.to_string_lossy().into_owned());
        setup.resume.take_if(|earlier| runtime == RuntimeId::OpenCode && earlier.folder != folder);
        let identity = [RUN_TOKEN, "DORK_HOME", "HOME"]
            .into_iter()
            .chain(setup.outsider.as_ref().map(|_| OUTSIDER));
        let own = Server {
            command: Some(ctx.program.to_string_lossy().into()),
            args: vec!["mcp".into()],
            env: identity.map(|name| (name.to_owned(), format!("${{{name}}}"))).collect(),
            ..Server::default()
        };
        setup.servers.insert(OWN_SERVER.into(), own);
        std::fs::write(setup.records.join("system-prompt.md"), &setup.system_prompt)?;

        command
            .current_dir(&setup.folder)
            .env_clear()
            .envs(env.iter())
            .stderr(File::create(setup.records.join("stderr.log"))?);
        let checkpoint = Checkpoint::set_up(ctx, &setup, &env)?;
        let mut secrets = ctx.settings.secrets();
        secrets.extend(secret::split_off(&serde_json::json!(setup.servers)).1);
        let protocol: Box<dyn Protocol> = match runtime {
            RuntimeId::ClaudeCode => Box::new(claude::start(&mut command, &setup, &checkpoint)?),
            RuntimeId::Codex => Box::new(codex::start(&mut command, &setup, &checkpoint)),
            RuntimeId::OpenCode if setup.attended => {
                Box::new(acp::start(&mut command, &setup, &checkpoint, &env))
            }
            RuntimeId::OpenCode => {
                Box::new(opencode::start(&mut command, &setup, &checkpoint, &env))
            }
        };
        let details = Details {
            runtime: Some(runtime),
            model: setup.engine.model.clone(),
            account,
            folder,
            session_cost_usd: setup.resume.and_then(|earlier| earlier.session_cost_usd),
            prompt_digest: Some(Digest::of(&setup.system_prompt)),
            ..Details::default()
        };
        let transcript = transcript::Writer::open(&setup.transcript)?;
        Ok(Self {
            process: Process::spawn(command, &setup.token)?,
            protocol,
            checkpoint,
            secrets,
            transcript,
            records: setup.records,
            details,
        })
    }

    pub fn is_alive(&mut self) -> bool {
        !self.process.has_exited()
    }

    /// Takes one turn. After `Stopped` or `Failed` the session is of no further use.
    pub fn turn<H: Host>(
        &mut self,
        prompt: &str,
        host: &mut H,
    ) -> Result<(Ending<H::Stop>, Details)> {
        self.details = Details {
            usage: Usage::default(),
            summary: None,
            last_words: String::new(),
            ..std::mem::take(&mut self.details)
        };
        let (mut exchange, mut refused, mut finished) = (Exchange::default(), Vec::new(), None);
        self.protocol.prompt(prompt, &mut exchange);
        let ending = loop {
            if std::mem::take(&mut exchange.is_loaded) && !self.checkpoint.is_attached() {
                self.process.kill();
                break Ending::Failed(Failure::new(None, UNGUARDED));
            }
            exchange.events.extend(self.checkpoint.settle(host)?);
            if let Some((action, yes, no)) = exchange.question.take() {
                let is_allowed = self.checkpoint.ask(host, &action, None)?;
                exchange.lines.push(if is_allowed { yes } else { no });
                exchange.events.extend((!is_allowed).then_some(Event::Refused(action)));
            }
            if self.checkpoint.is_cut_short {
                exchange.lines.clear();
                exchange
                    .events
                    .retain(|event| !matches!(event, Event::Refused(_) | Event::Guarded { .. }));
            }
            exchange.lines.drain(..).for_each(|line| self.process.send(format!("{line}\n")));
            if let Some(input) = exchange.whole_input.take() {
                self.process.send(input);
                self.process.close_input();
            }
            for mut event in exchange.events.drain(..) {
                event.hide(&self.secrets);
                let is_known = |action: &Action| {
                    refused.iter().any(|(known, _): &(Action, _)| known == action)
                };
                // Claude Code lists what its hooks stopped among its own refusals.
                if matches!(&event, Event::Refused(action) if is_known(action)) {
                    continue;
                }
                self.note(&event)?;
                host.observe(&event);
                match event {
                    Event::Guarded { action, reason } if !is_known(&action) => {
                        refused.push((action, Some(reason)))
                    }
                    Event::Refused(action) => {
                        self.checkpoint.note_refusal(&action)?;
                        refused.push((action, None));
                    }
                    Event::Finished { failure } => finished = Some(failure),
                    _ => {}
                }
            }
            if let Some(failure) = finished.take() {
                break failure.map_or(
                    if refused.is_empty() { Ending::Answered } else { Ending::Refused(refused) },
                    Ending::Failed,
                );
            }
            if let Some(stop) = host.should_stop(&self.details) {
                self.process.end();
                break Ending::Stopped(stop);
            }
            match self.process.read() {
                Read::Line(line) => serde_json::from_slice(&line)
                    .iter()
                    .for_each(|line| self.protocol.receive(line, &mut exchange)),
                Read::Quiet => {}
                // OpenCode simply ends at a refusal.
                Read::Ended if !refused.is_empty() => break Ending::Refused(refused),
                Read::Ended => {
                    let said = std::fs::read_to_string(self.records.join("stderr.log"))
                        .unwrap_or_default();
                    break Ending::Failed(Failure::new(
                        None,
                        &format!(
                            "the agent CLI ended without an answer ({}) {said}",
                            self.process.end()
                        ),
                    ));
                }
            }
        };
        Ok((ending, self.details.clone()))
    }

    fn note(&mut self, event: &Event) -> Result<()> {
        let details = &mut self.details;
        match event {
            Event::Delta { .. } => return Ok(()),
            Event::ToolCall(action) if super::outside::may_bring_them(action) => {
                super::outside::note(&self.records)?
            }
            Event::Started { session, model } => {
                (details.session, details.model) =
                    (Some(session.clone()), model.clone().or(details.model.take()))
            }
            Event::Text { text } => {
                (details.summary, details.last_words) =
                    (Some(text::one_line(text, 500)), text.clone())
            }
            Event::Used(usage) => {
                details.session_cost_usd = usage
                    .cost_usd
                    .map(|cost| {
                        details.session_cost_usd.unwrap_or(0.0)
                            - details.usage.cost_usd.unwrap_or(0.0)
                            + cost
                    })
                    .or(details.session_cost_usd);
                details.usage = *usage;
            }
            _ => {}
        }
        self.transcript.add(event)
    }
}

impl Drop for Session {
    /// A CLI that is left to end by itself saves its conversation first.
    fn drop(&mut self) {
        self.process.close_input();
        self.process.wait_briefly();
    }
}

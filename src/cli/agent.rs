//! `agent`.

use std::path::PathBuf;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::output::{BOLD, Output, plain};
use super::{Exit, Session, mesh};
use crate::agent::{self, Changes, Found};
use crate::context::Context;
use crate::spec::access::Ruling;

use crate::reconcile::Workspace;
use crate::runtime::traits::{self, Preset};
use crate::runtime::{persona, prompt};
use crate::spec::agent::{Effort, RuntimeId};
use crate::spec::task::EngineChoice;

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Command {
    /// List the agents of the home folder and the projects
    List,
    /// Show one agent [default: this project's, else DorkBot]
    Show { agent: Option<String> },
    /// Print exactly what an agent is told in its system prompt
    Prompt {
        agent: Option<String>,
        /// As in a chat, rather than in a scheduled run
        #[arg(long)]
        chat: bool,
    },
    /// Make an agent, in the home folder or with --path in a project
    Create {
        #[arg(value_name = "NAME", required_unless_present = "name")]
        given: Option<String>,
        #[arg(long, conflicts_with = "given")]
        name: Option<String>,
        #[arg(long, value_name = "FOLDER")]
        path: Option<PathBuf>,
        #[command(flatten)]
        changes: ChangeArgs,
    },
    /// Change an agent; "" clears any value but the runtime
    Update {
        agent: Option<String>,
        /// The agent's folder, in place of its name
        #[arg(long, value_name = "FOLDER", conflicts_with = "agent")]
        path: Option<String>,
        #[command(flatten)]
        changes: ChangeArgs,
    },
    /// Find the folders that a coding agent is set up in, and register those that you pick
    Discover(mesh::DiscoverArgs),
    /// Show which agents can message which, and their latest messages
    Mesh,
    /// Let one agent or namespace message another
    Allow(mesh::Ends),
    /// Keep one agent or namespace from messaging another
    Deny(mesh::Ends),
}

#[derive(Args)]
pub(super) struct ChangeArgs {
    #[arg(long)]
    display_name: Option<String>,
    #[arg(long)]
    description: Option<String>,
    /// claude-code, codex or opencode
    #[arg(long)]
    runtime: Option<RuntimeId>,
    #[arg(long)]
    model: Option<String>,
    #[arg(long, value_parser = |word: &str| if word.is_empty() { Ok(String::new()) } else { word.parse::<Effort>().map(|_| word.to_owned()) })]
    effort: Option<String>,
    /// The id of a Claude account
    #[arg(long)]
    account: Option<String>,
    /// All six traits at once: balanced, reviewer, shipper, mentor, inventor or sidekick
    #[arg(long)]
    preset: Option<Preset>,
    /// verbosity, autonomy, chaos, creativity, humor or spice, from 1 to 5
    #[arg(long = "trait", value_name = "NAME=LEVEL", value_parser = trait_level)]
    traits: Vec<(String, u8)>,
    /// Replace your part of SOUL.md
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    instructions: Option<String>,
    /// Replace NOPE.md
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    boundaries: Option<String>,
}

fn trait_level(text: &str) -> Result<(String, u8), &'static str> {
    let (name, level) = text.split_once('=').ok_or("write NAME=LEVEL")?;
    let (known, levels) = traits::LEVELS
        .iter()
        .find(|(known, _)| known.eq_ignore_ascii_case(name))
        .ok_or("the traits are verbosity, autonomy, chaos, creativity, humor and spice")?;
    let by_label = (1..)
        .zip(levels)
        .find(|(_, (label, _))| label.eq_ignore_ascii_case(level))
        .map(|(level, _)| level);
    let level = by_label
        .or(level.parse().ok().filter(|level| (1..=5).contains(level)))
        .ok_or("a level is 1 to 5, or its label")?;
    Ok((known.to_lowercase(), level))
}

impl ChangeArgs {
    fn checked(&self, ctx: &Context) -> Result<Changes> {
        // Fails for an account that is not listed.
        let account = self.account.clone().filter(|id| !id.is_empty());
        persona::Persona::default().engine(
            ctx,
            &EngineChoice {
                runtime: Some(RuntimeId::ClaudeCode),
                account,
                ..EngineChoice::default()
            },
        )?;
        Ok(self.to_changes())
    }

    pub(super) fn to_changes(&self) -> Changes {
        let runtime = self.runtime.map(|runtime| runtime.to_string());
        let given = [
            ("displayName", &self.display_name),
            ("description", &self.description),
            ("runtime", &runtime),
            ("model", &self.model),
            ("effort", &self.effort),
            ("account", &self.account),
        ];
        let keys = given.into_iter().filter_map(|(key, text)| {
            Some((key.to_owned(), json!(Some(text.as_ref()?).filter(|text| !text.is_empty()))))
        });
        let mut traits =
            json!(self.preset.map(Preset::traits)).as_object().cloned().unwrap_or_default();
        traits.extend(self.traits.iter().cloned().map(|(name, level)| (name, level.into())));
        Changes {
            keys: keys.collect(),
            traits,
            instructions: self.instructions.clone(),
            boundaries: self.boundaries.clone(),
        }
    }
}

/// The agent that is named, else this project's, else the default one.
pub(super) fn pick(workspace: &Workspace<'_>, selector: Option<&str>) -> Result<Found> {
    let ctx = workspace.ctx;
    agent::ensure_dorkbot(ctx)?;
    match selector {
        Some(selector) => agent::find(agent::all(ctx, &workspace.scopes), selector),
        None => Ok(Found::at(
            ctx,
            &persona::folder(ctx, workspace.current.as_ref().unwrap_or(&ctx.home.scope())),
        )),
    }
}

fn describe(workspace: &Workspace<'_>, found: &Found) -> Value {
    let engine =
        found.persona().and_then(|persona| persona.engine(workspace.ctx, &EngineChoice::default()));
    let agent = found.agent();
    let traits = agent.and_then(|agent| agent.traits.clone()).unwrap_or_default();
    json!({
        "name": found.name(),
        "id": agent.map(|agent| &agent.id),
        "displayName": agent.map(|agent| &agent.display_name),
        "description": agent.map(|agent| &agent.description),
        "path": found.folder,
        "runtime": engine.as_ref().ok().map(|engine| engine.runtime),
        "model": engine.as_ref().ok().map(|engine| &engine.model),
        "effort": engine.as_ref().ok().map(|engine| engine.effort),
        "account": engine.as_ref().ok().map(|engine| &engine.account),
        "traits": traits,
        "problem": engine.as_ref().err().map(ToString::to_string),
    })
}

fn show(out: &mut Output, workspace: &Workspace<'_>, found: &Found) {
    let described = describe(workspace, found);
    out.answer(&described, |out| {
        out.styled(BOLD, found.name());
        let keys =
            described.as_object().into_iter().flatten().skip(1).filter_map(|(key, value)| {
                Some(vec![
                    plain(format_args!("  {key}")),
                    plain(value.as_str().filter(|text| !text.is_empty())?),
                ])
            });
        let traits = found.agent().and_then(|agent| agent.traits.clone()).unwrap_or_default();
        let traits = traits::describe(&traits).map(|(name, level, label, _)| {
            vec![
                plain(format_args!("  {}", name.to_lowercase())),
                plain(format_args!("{level} {label}")),
            ]
        });
        out.table(&[], keys.chain(traits));
    });
}

pub(super) fn run(session: &Session, out: &mut Output, command: Command) -> Result<Exit> {
    let workspace = session.workspace(out)?;
    let ctx = workspace.ctx;
    match command {
        Command::List => {
            agent::ensure_dorkbot(ctx)?;
            let agents: Vec<_> = agent::all(ctx, &workspace.scopes)
                .iter()
                .map(|found| describe(&workspace, found))
                .collect();
            let row = |agent: &Value| {
                ["name", "runtime", "path"]
                    .map(|key| &agent[key])
                    .into_iter()
                    .chain([if agent["problem"].is_null() {
                        &agent["description"]
                    } else {
                        &agent["problem"]
                    }])
                    .map(|text| plain(text.as_str().unwrap_or_default()))
                    .collect()
            };
            out.answer(&agents, |out| {
                out.table(&["NAME", "RUNTIME", "FOLDER", "DESCRIPTION"], agents.iter().map(row))
            });
        }
        Command::Discover(args) => mesh::discover(session, out, args)?,
        Command::Mesh => {
            agent::ensure_dorkbot(ctx).and_then(|()| mesh::show(session, out, &workspace.store))?
        }
        Command::Allow(ends) => mesh::rule(session, out, &workspace.store, ends, Ruling::Allow)?,
        Command::Deny(ends) => mesh::rule(session, out, &workspace.store, ends, Ruling::Deny)?,
        Command::Show { agent } => {
            let found = pick(&workspace, agent.as_deref())?;
            found.persona()?;
            show(out, &workspace, &found);
        }
        Command::Prompt { agent, chat } => {
            let found = pick(&workspace, agent.as_deref())?;
            let engine = found.persona()?.engine(ctx, &EngineChoice::default())?;
            let prompt = prompt::system_prompt(ctx, found.persona()?, &engine, &found.folder, chat);
            out.answer(&json!({ "prompt": prompt }), |out| out.line(&prompt));
        }
        Command::Create { given, name, path, changes } => {
            let name = given.or(name).unwrap_or_default();
            agent::require_unused(ctx, &workspace.scopes, &name)?;
            let folder =
                agent::create(ctx, session.actor, &name, path.as_deref(), &changes.checked(ctx)?)?;
            path.map(|_| crate::project::add(ctx, session.actor, &folder, Default::default()))
                .transpose()?;
            show(out, &workspace, &Found::at(ctx, &folder));
        }
        Command::Update { agent, path, changes } => {
            let found = pick(&workspace, agent.or(path).as_deref())?;
            agent::update(ctx, &workspace.store, session.actor, &found, &changes.checked(ctx)?)?;
            show(out, &workspace, &Found::at(ctx, &found.folder));
            crate::policy::follow::commit_advice(
                ctx,
                &crate::source::Scope::project(&found.folder),
            )
            .iter()
            .for_each(|advice| out.warning(advice));
        }
    }
    Ok(Exit::Fine)
}

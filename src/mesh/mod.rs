//! The mesh: the agents of the home folder and of the registered projects, which can look each
//! other up and send messages.

pub mod access;
pub mod current;
pub mod discover;
pub mod messages;

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

use crate::context::Context;
use crate::diagnostic::{Refusal, refuse};
use crate::source::{desired, files, layout};
use crate::spec::agent::Agent;
use crate::spec::room::Mode;
use crate::spec::{FileKind, Spec, suggest};
use crate::text::{Digest, slug};

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    /// What it is mentioned by, after an `@`. No other agent has the same.
    pub handle: String,
    pub id: String,
    pub description: String,
    pub capabilities: Vec<String>,
    pub namespace: String,
    pub path: PathBuf,
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub is_system: bool,
    #[serde(skip)]
    pub mode: Option<Mode>,
}

/// Where agents are looked for.
pub fn scan_roots(ctx: &Context) -> Vec<PathBuf> {
    let config = ctx.config();
    let usual = config
        .server
        .boundary
        .clone()
        .or(ctx.env().user_home())
        .filter(|_| config.mesh.scan_roots.is_empty());
    config
        .mesh
        .scan_roots
        .iter()
        .chain(&usual)
        .map(|root| files::resolve(&ctx.env().expand(root)))
        .collect()
}

/// The first folder under the nearest scan root. Outside every root, an agent shares one only with the folders beside it.
fn namespace_by_place(ctx: &Context, roots: &[PathBuf], folder: &Path) -> String {
    if folder.starts_with(ctx.home.root().join("agents")) {
        return "home".into();
    }
    let root = roots
        .iter()
        .filter(|root| folder.starts_with(root) && !folder.starts_with(ctx.home.root()))
        .max();
    let first = root.and_then(|root| folder.strip_prefix(root).ok()?.iter().next());
    let apart = || {
        format!(
            "at-{}",
            Digest::of(folder.parent().unwrap_or(folder).as_os_str().as_encoded_bytes()).short()
        )
    };
    first
        .map(|name| slug(&name.to_string_lossy()))
        .filter(|name| !name.is_empty() && name != "home")
        .unwrap_or_else(apart)
}

impl Member {
    /// Others may too.
    pub fn answers_to(&self, name: &str) -> bool {
        let plain = slug(name);
        self.id == name
            || self.name == name
            || (!plain.is_empty() && (self.handle == plain || slug(&self.name) == plain))
    }

    fn of(ctx: &Context, roots: &[PathBuf], path: PathBuf, agent: &Agent) -> Self {
        let declared = agent.namespace.as_deref().map(slug).filter(|name| !name.is_empty());
        let mut namespace = declared.unwrap_or_else(|| namespace_by_place(ctx, roots, &path));
        namespace.truncate(64);
        Self {
            handle: slug(&agent.name),
            name: agent.name.clone(),
            id: agent.id.clone(),
            description: agent.description.clone(),
            capabilities: agent.capabilities.clone(),
            namespace,
            // By where it lives, since any repository could say so of itself.
            is_system: path == ctx.home.root().join("agents/dorkbot"),
            mode: agent.behavior.response_mode,
            path,
        }
    }
}

pub struct Roster(pub Vec<Member>);

impl Roster {
    /// An agent whose agent.json does not load is left out; `status` says why.
    pub fn load(ctx: &Context) -> Self {
        let roots = scan_roots(ctx);
        let member = |folder: PathBuf| match desired::load_file(
            FileKind::Agent,
            &folder.join(layout::AGENT),
        )?
        .spec()?
        {
            Spec::Agent(agent) => Some(Member::of(ctx, &roots, folder, agent)),
            _ => None,
        };
        let mut members: Vec<_> = crate::agent::folders(ctx, &crate::project::scopes(ctx, None))
            .into_iter()
            .filter_map(member)
            .collect();
        let names: Vec<_> = members.iter().map(|member| member.handle.clone()).collect();
        for member in members.iter_mut().filter(|member| !member.is_system) {
            if member.handle.is_empty()
                || member.handle == "all"
                || names.iter().filter(|name| **name == member.handle).count() > 1
            {
                let mark = Digest::of(member.path.as_os_str().as_encoded_bytes());
                member.handle = slug(&format!("{} {}", member.handle, &mark.short()[..4]));
            }
        }
        Self(members)
    }

    pub fn at(&self, folder: &Path) -> Result<&Member> {
        let found = self.0.iter().find(|member| member.path == folder);
        Ok(found.ok_or_else(|| {
            Refusal(format!(
                "{} is no registered agent; the person can run `dorkos init` there",
                folder.display()
            ))
        })?)
    }

    /// By its handle, or by an id or a name that only it has.
    pub fn named(&self, name: &str) -> Result<&Member> {
        let handle = slug(name);
        let fitting: Vec<_> = self.0.iter().filter(|member| member.answers_to(name)).collect();
        let handles = || self.0.iter().map(|member| member.handle.as_str());
        match (fitting.iter().find(|member| member.handle == handle), &fitting[..]) {
            (Some(member), _) | (None, [member]) => Ok(member),
            (None, []) => refuse!(
                "there is no agent `{name}`; {}",
                suggest::nearest(&handle, handles())
                    .map_or("`dorkos agent mesh` lists them".into(), suggest::did_you_mean)
            ),
            (None, _) => {
                let handles: Vec<_> = fitting.iter().map(|member| member.handle.as_str()).collect();
                refuse!("`{name}` could be any of {}", handles.join(", "))
            }
        }
    }

    /// As a file lists it. Two checkouts of one repository share an id, and are told apart by their handles.
    pub fn listed(&self, name: &str, id: Option<&str>) -> Result<&Member> {
        let Some(id) = id else { return self.named(name) };
        let mut fitting: Vec<_> = self.0.iter().filter(|member| member.id == id).collect();
        if fitting.len() > 1 {
            fitting.retain(|member| member.answers_to(name));
        }
        match fitting[..] {
            [member] => Ok(member),
            _ => refuse!("no one registered agent is `{name}` with the id {id}"),
        }
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Reach {
    #[serde(flatten)]
    pub member: Member,
    /// The handles of those that it may send a message to.
    pub reaches: Vec<String>,
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "Mesh")]
pub struct Overview {
    pub agents: Vec<Reach>,
    /// The latest, newest first.
    pub messages: Vec<messages::Message>,
}

impl Overview {
    pub fn of(ctx: &Context, store: &crate::store::Store) -> Result<Self> {
        let (roster, rules) = (Roster::load(ctx), access::rules(ctx)?);
        let reach = |member: &Member| {
            let others = roster.0.iter().filter(|other| access::allows(&rules, member, other));
            Reach {
                member: member.clone(),
                reaches: others.map(|other| other.handle.clone()).collect(),
            }
        };
        Ok(Self {
            agents: roster.0.iter().map(reach).collect(),
            messages: messages::list(ctx, store, None, 20)?,
        })
    }
}

//! Extensions: folders that bring tools, skills and a page. Nothing of one runs until the person has
//! allowed exactly its files.

pub mod choices;
mod contents;
pub mod page;
mod rivals;
pub mod skills;
mod supervisor;
pub mod tools;

use std::path::{Path, PathBuf};

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::rivals::{find, find_from};
pub use self::supervisor::Supervisor;
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::approval::{self, Request, SubjectKind, Verdict};
use crate::report::{Kind, Resource, State};
use crate::source::layout::{self, Found};
use crate::source::{RelPath, Scope, desired};
use crate::spec::document::Document;
use crate::spec::extension::{self, Manifest};
use crate::spec::{FileKind, Spec, words};
use crate::store::Store;

/// They live in the binary, which is how they are known. Each is a manifest and its skills.
const BUILT_IN: &[(&str, &[&str])] =
    &[(include_str!("builtin/extension.json"), &[include_str!("builtin/SKILL.md")])];

words! {
    /// `changed` was allowed with other files than it has now.
    Standing {
        On = "on", NotWorking = "not-working", Off = "off", NeedsOk = "needs-ok", Changed = "changed", Stopped = "stopped",
        Unfit = "unfit", Invalid = "invalid",
    }
}

impl Standing {
    pub fn is_on(self) -> bool {
        matches!(self, Self::On | Self::NotWorking)
    }

    pub fn waits(self) -> bool {
        matches!(self, Self::NeedsOk | Self::Changed)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::On => "On",
            Self::Off => "Off",
            Self::NotWorking | Self::Invalid => "Not working",
            Self::NeedsOk | Self::Changed => "Needs your OK",
            Self::Stopped => "Stopped",
            Self::Unfit => "Cannot run here",
        }
    }

    pub fn state(self) -> State {
        match self {
            Self::On => State::Active,
            Self::NotWorking => State::Failed,
            Self::Invalid => State::Invalid,
            Self::NeedsOk | Self::Changed => State::PendingApproval,
            Self::Off | Self::Stopped | Self::Unfit => State::Disabled,
        }
    }
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extension {
    pub id: String,
    /// What commands and addresses call it: its id, with `@PLACE` if another place has that id too.
    pub key: String,
    pub name: String,
    pub summary: String,
    pub version: String,
    /// Its folder; none for one that is built in.
    pub path: Option<PathBuf>,
    pub standing: Standing,
    pub reason: Option<String>,
    pub has_page: bool,
    pub is_pinned: bool,
    /// The project whose agent alone gets its tools and skills.
    pub project: Option<PathBuf>,
    #[serde(skip)]
    pub manifest: Manifest,
    /// What there is to allow.
    #[serde(skip)]
    pub request: Option<Request>,
    #[serde(skip)]
    pub is_switched_on: bool,
    #[serde(skip)]
    built_in_skills: &'static [&'static str],
}

impl Extension {
    fn new(ctx: &Context, manifest: Manifest, path: Option<PathBuf>) -> Self {
        let (chosen, id) = (&ctx.config().extensions, &manifest.id);
        let is_switched_on = !chosen.disabled.contains(id)
            && (chosen.enabled.contains(id) || (path.is_none() && manifest.default_enabled));
        Self {
            id: id.clone(),
            key: id.clone(),
            name: crate::text::one_line(&manifest.name, 60),
            summary: manifest.summary(),
            version: manifest.version.clone(),
            path,
            standing: if is_switched_on { Standing::On } else { Standing::Off },
            reason: None,
            has_page: manifest.page.is_some(),
            is_pinned: chosen.pinned.contains(id),
            project: None,
            manifest,
            request: None,
            is_switched_on,
            built_in_skills: &[],
        }
    }

    fn being(self, standing: Standing, reason: impl Into<String>) -> Self {
        Self { standing, reason: Some(reason.into()), ..self }
    }

    fn broken(ctx: &Context, folder: &Path, fault: String) -> Self {
        let id = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        Self::new(
            ctx,
            Manifest { name: id.clone(), id, ..Manifest::default() },
            Some(folder.into()),
        )
        .being(Standing::Invalid, fault)
    }

    /// What it brings, in words.
    pub fn access(&self) -> String {
        let Manifest { server, page, skills, .. } = &self.manifest;
        let parts = [
            server.as_ref().map(|_| {
                "a program that runs on this machine as you, and gives agents tools".to_owned()
            }),
            (!skills.is_empty())
                .then(|| format!("{} for agents", crate::text::count(skills.len(), "skill"))),
            page.as_ref().map(|_| "a page in a sandbox, which cannot act as you".to_owned()),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
    }

    fn judged(mut self, ctx: &Context, store: &Store, folder: &Path) -> Result<Self> {
        if let Some(why) = self.manifest.unfit {
            return Ok(self.being(Standing::Unfit, why));
        }
        let missing_page = self
            .manifest
            .page
            .as_ref()
            .filter(|page| !folder.join(page).is_file())
            .map(|page| anyhow::anyhow!("its page, {page}, is not there"));
        let content = match missing_page
            .map_or(Ok(()), Err)
            .and_then(|()| skills::of(&self))
            .and_then(|_| contents::of(ctx, folder))
        {
            Ok(content) => content,
            Err(error) => return Ok(self.being(Standing::Invalid, format!("{error:#}"))),
        };
        let summary = format!("{} {} brings {}", self.name, self.version, self.access());
        let request = self.request.insert(Request {
            kind: SubjectKind::Extension,
            name: self.id.clone(),
            subject: folder.into(),
            summary,
            content,
        });
        let is_listed = ctx.config().extensions.approved_to_run.contains(&self.id);
        Ok(match (approval::verdict(store, false, folder, &request.digest())?, is_listed) {
            (Some(Verdict::Approved), true) => {
                match store.last_attempt(&supervisor::attempt(folder))?.and_then(|last| last.fault)
                {
                    Some(fault) if self.is_switched_on => self.being(Standing::NotWorking, fault),
                    _ => self,
                }
            }
            (Some(_), _) => self.being(Standing::Stopped, "it is not allowed to run"),
            (None, _) => match approval::last_approved(store, folder)?.filter(|_| is_listed) {
                Some(allowed) => {
                    let change = contents::change(&allowed, &request.content);
                    self.being(Standing::Changed, format!("it is paused, since {change}"))
                }
                None => self.being(Standing::NeedsOk, "nothing of it runs until you allow it"),
            },
        })
    }

    /// With the command that ends its waiting.
    fn advised(mut self) -> Self {
        if let Some(reason) = &mut self.reason
            && (self.standing.waits() || self.standing == Standing::Stopped)
        {
            *reason += &format!("; see `dorkos extension allow {}`", self.key);
        }
        self
    }

    fn is_allowed(&self) -> bool {
        self.standing.is_on() || self.standing == Standing::Off
    }

    pub fn require_on(&self) -> Result<&Self> {
        if !self.standing.is_on() {
            refuse!(
                "{} is not running: {}",
                self.name,
                self.reason.as_deref().unwrap_or("it is switched off")
            );
        }
        Ok(self)
    }

    pub fn resource(&self) -> Option<Resource> {
        Some(Resource::new(
            Kind::Extension,
            &self.key,
            self.path.as_ref()?.join("extension.json"),
            self.standing.state(),
            self.reason.clone(),
        ))
    }
}

fn in_scope(ctx: &Context, store: &Store, scope: &Scope) -> Result<Vec<Extension>> {
    let (mut places, mut found) = (Vec::new(), Vec::new());
    for (pattern, _) in scope.layout().iter().filter(|(_, kind)| *kind == FileKind::Extension) {
        layout::walk(scope.root(), pattern, &RelPath::default(), &mut |place| places.push(place));
    }
    for place in places {
        let extension = match place {
            Found::Folder(_) => continue,
            Found::Unreadable(folder, error) => Extension::broken(
                ctx,
                &scope.path(folder),
                format!("this folder cannot be read: {error}"),
            ),
            Found::Leaf(file) => {
                let path = scope.path(file);
                let (Some(file), Some(folder)) =
                    (desired::load_file(FileKind::Extension, &path), path.parent())
                else {
                    continue;
                };
                match file.spec() {
                    Some(Spec::Extension(manifest)) => {
                        Extension::new(ctx, (**manifest).clone(), Some(folder.into()))
                            .judged(ctx, store, folder)?
                    }
                    _ => Extension::broken(ctx, folder, file.loaded.fault().unwrap_or_default()),
                }
            }
        };
        found.push(Extension {
            project: scope.is_project().then(|| scope.root().into()),
            ..extension
        });
    }
    Ok(found)
}

/// Those that need the person come first, and then all by name.
pub fn all<'a>(
    ctx: &Context,
    store: &Store,
    scopes: impl IntoIterator<Item = &'a Scope>,
) -> Result<Vec<Extension>> {
    let mut all = Vec::new();
    for (text, built_in_skills) in BUILT_IN {
        let manifest =
            Document::load("extension.json".as_ref(), text, extension::read).into_result()?;
        all.push(Extension { built_in_skills, ..Extension::new(ctx, manifest, None) });
    }
    for scope in scopes {
        all.extend(in_scope(ctx, store, scope)?);
    }
    rivals::settle(&mut all);
    let mut all: Vec<_> = all.into_iter().map(Extension::advised).collect();
    let needs_person = |one: &Extension| one.standing.waits() || one.standing.state().is_fault();
    all.sort_by_cached_key(|one| (!needs_person(one), one.name.to_lowercase()));
    Ok(all)
}

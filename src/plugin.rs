//! Installs, updates and removes plugins, and never loses what the person changed in one.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::context::{Backups, Context};
use crate::diagnostic::{Invalid, refuse};
use crate::harness;
use crate::policy::Actor;
use crate::policy::approval::{self, Verdict};
use crate::source::files::{self, Mode};
use crate::source::git::{self, Checkout};
use crate::source::{Desired, Scope, Want, desired, state_folder};
use crate::spec::{FileKind, Spec};
use crate::store::Store;
use crate::text::{self, Digest};

const RECEIPT: &str = ".dork/install-metadata.json";
const MAX_FILES: usize = 20_000;
const MAX_BYTES: u64 = 256 << 20;

/// Where a plugin comes from.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// A folder, or a git URL.
    pub source: String,
    #[serde(rename = "ref", skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    /// The plugin's folder inside the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
}

/// What was installed, kept in the plugin's folder.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Receipt {
    pub name: String,
    pub version: Option<String>,
    #[serde(flatten)]
    pub origin: Origin,
    pub commit: Option<String>,
    /// The hash of each file as it came, which tells the person's changes apart.
    files: BTreeMap<String, Digest>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub name: String,
    pub path: PathBuf,
    pub version: Option<String>,
    pub commit: Option<String>,
    pub changed: bool,
    /// Where the plugin was saved, because it held changes of the person's that could not stay.
    pub backup: Option<PathBuf>,
}

/// The names of a scope's plugins.
pub fn installed(scope: &Scope) -> Vec<String> {
    let entries = fs::read_dir(scope.path(scope.plugins())).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter(|entry| entry.path().is_dir())
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    names
}

pub fn receipt(scope: &Scope, name: &str) -> Option<Receipt> {
    let text = files::read_text(&scope.path(scope.plugins()).join(name).join(RECEIPT)).ok()??;
    serde_json::from_str::<Receipt>(&text).ok().filter(|receipt| !receipt.files.is_empty())
}

fn folder_of(scope: &Scope, name: &str) -> Result<PathBuf> {
    if !installed(scope).iter().any(|found| found == name) {
        refuse!("there is no plugin `{name}` in {}", scope.path(scope.plugins()).display());
    }
    Ok(scope.path(scope.plugins()).join(name))
}

pub fn install(ctx: &Context, scope: &Scope, origin: Origin) -> Result<Report> {
    let staged = Staged::fetch(ctx, scope, origin)?;
    let (name, folder) =
        (&staged.receipt.name, scope.path(scope.plugins()).join(&staged.receipt.name));
    if folder.symlink_metadata().is_ok() {
        refuse!("`{name}` is already installed; run `dorkos update {name}`, or uninstall it first");
    }
    fs::create_dir_all(scope.path(scope.plugins()))?;
    fs::rename(&staged.folder, &folder)?;
    Ok(staged.report(folder, true, None))
}

/// Approves the hooks and servers of one plugin, as they are now.
pub fn approve_code(ctx: &Context, actor: Actor, scope: &Scope, name: &str) -> Result<()> {
    let (store, requests) =
        (Store::open(ctx)?, harness::plugin_requests(&Desired::load(scope, harness::wants)));
    requests
        .iter()
        .filter(|request| request.name == name)
        .try_for_each(|request| approval::decide(ctx, &store, actor, request, Verdict::Approved))
}

/// Fetches a plugin again from where it came. Files that the person added stay, and so do their
/// edits to files that the update does not touch.
pub fn update(ctx: &Context, scope: &Scope, name: &str) -> Result<Report> {
    let folder = folder_of(scope, name)?;
    let Some(old) = receipt(scope, name) else {
        refuse!("`{name}` was not installed by `dorkos install`, so its source is not known")
    };
    let staged = Staged::fetch(ctx, scope, old.origin.clone())?;
    ensure!(
        staged.receipt.name == name,
        "its source now holds the plugin `{}`; uninstall this one and install that",
        staged.receipt.name
    );
    if (&staged.receipt.files, &staged.receipt.commit) == (&old.files, &old.commit) {
        return Ok(staged.report(folder, false, None));
    }
    let mut clashes = false;
    for (file, hash) in own_changes(&folder, &old)? {
        let incoming = staged.receipt.files.get(&file);
        if incoming == old.files.get(&file) {
            files::remove_tree(&staged.folder.join(&file))?;
            files::copy_tree(&folder.join(&file), &staged.folder.join(&file))?;
        } else {
            clashes |= incoming != Some(&hash);
        }
    }
    let backup = clashes
        .then(|| Backups::new(&ctx.home, ctx.now(), "update").save(&folder, name))
        .transpose()?;
    // One swap, so that a kill leaves the old plugin or the new.
    rustix::fs::renameat_with(
        rustix::fs::CWD,
        &staged.folder,
        rustix::fs::CWD,
        &folder,
        rustix::fs::RenameFlags::EXCHANGE,
    )
    .with_context(|| format!("cannot replace {}", folder.display()))?;
    Ok(staged.report(folder, true, backup))
}

pub fn uninstall(ctx: &Context, scope: &Scope, name: &str) -> Result<Report> {
    let folder = folder_of(scope, name)?;
    let receipt = receipt(scope, name).unwrap_or_default();
    let holds_own_work = !folder.is_symlink() && !own_changes(&folder, &receipt)?.is_empty();
    let backup = holds_own_work
        .then(|| Backups::new(&ctx.home, ctx.now(), "uninstall").save(&folder, name))
        .transpose()?;
    files::remove_tree(&folder)?;
    Ok(Report {
        name: name.into(),
        path: folder,
        version: receipt.version,
        commit: receipt.commit,
        changed: true,
        backup,
    })
}

/// The files that were added or edited since the install.
fn own_changes(folder: &Path, receipt: &Receipt) -> Result<BTreeMap<String, Digest>> {
    let mut found = files::hashes(folder)?;
    found.retain(|file, hash| file != RECEIPT && receipt.files.get(file) != Some(hash));
    Ok(found)
}

/// A checked copy of a plugin, beside where it will go. Dropping it clears up.
struct Staged {
    area: PathBuf,
    folder: PathBuf,
    receipt: Receipt,
    _lock: fs::File,
}

impl Drop for Staged {
    fn drop(&mut self) {
        let _ = files::remove_tree(&self.area);
    }
}

impl Staged {
    fn fetch(ctx: &Context, scope: &Scope, origin: Origin) -> Result<Self> {
        let state = if scope.is_project() {
            state_folder::ensure(scope)?
        } else {
            ctx.home.private_folder(".state")?
        };
        let parent = state.join("installs");
        fs::create_dir_all(&parent)?;
        let (_lock, area) = (files::lock_folder(&parent)?, parent.join("staged"));
        files::remove_tree(&area)?;
        fs::create_dir(&area)?;
        let mut staged = Self { folder: PathBuf::new(), area, receipt: Receipt::default(), _lock };

        let (root, source) = staged.obtain(ctx, &origin)?;
        let from = files::resolve(&root.join(origin.path.clone().unwrap_or_default()));
        ensure!(
            from.starts_with(&root) && from.is_dir(),
            "the source has no folder {}",
            origin.path.unwrap_or_default().display()
        );
        let (name, version) = identify(
            &from,
            origin.path.as_deref().unwrap_or(source.trim_end_matches(['/']).as_ref()),
        )?;
        // Laid out as in a project, so that it loads just as it will there.
        let trial = Scope::project(&staged.area.join("trial"));
        staged.folder = trial.path(trial.plugins()).join(&name);
        copy_plugin(&from, &staged.folder)?;
        let loaded = Desired::load(&trial, Want::everything);
        let mut errors: Vec<_> =
            loaded.diagnostics().into_iter().filter(|found| found.is_error()).collect();
        errors.iter_mut().for_each(|found| {
            found.path = Path::new(&name)
                .join(found.path.strip_prefix(&staged.folder).unwrap_or(&found.path))
        });
        if !errors.is_empty() {
            return Err(Invalid(errors).into());
        }
        if loaded.files().next().is_none() {
            let hint = if from.join(".claude-plugin/marketplace.json").exists() {
                "; it is a marketplace, so name one plugin's folder with --path"
            } else {
                ""
            };
            bail!(
                "{source} holds no plugin: no manifest, skills, commands, agents, hooks or MCP servers{hint}"
            );
        }
        let commit = Checkout::of(&from).ok().flatten().and_then(|checkout| checkout.commit);
        staged.receipt = Receipt {
            name,
            version,
            origin: Origin { source, ..origin },
            commit,
            files: files::hashes(&staged.folder)?,
        };
        files::write(
            &staged.folder.join(RECEIPT),
            Mode::Shared,
            &(serde_json::to_string_pretty(&staged.receipt)? + "\n"),
        )?;
        Ok(staged)
    }

    /// The folder that holds the source, and the source as it is to be recorded.
    fn obtain(&self, ctx: &Context, origin: &Origin) -> Result<(PathBuf, String)> {
        let local = Path::new(&origin.source).canonicalize().ok();
        let source =
            local.as_ref().map_or(origin.source.clone(), |path| path.display().to_string());
        match &local {
            Some(folder) if origin.reference.is_none() && !folder.join("HEAD").is_file() => {
                return Ok((folder.clone(), source));
            }
            None if !source.contains(':') => bail!("{source} is neither a folder nor a git URL"),
            _ => {}
        }
        let clone = self.area.join("clone");
        let git = |folder: &Path, args: &[&OsStr]| git::run(ctx.env(), folder, args);
        git(
            &self.area,
            &["clone".as_ref(), "--quiet".as_ref(), "--".as_ref(), source.as_ref(), clone.as_ref()],
        )?;
        if let Some(reference) = &origin.reference {
            let resolve = |name: String| {
                git(
                    &clone,
                    &[
                        "rev-parse".as_ref(),
                        "--verify".as_ref(),
                        "--end-of-options".as_ref(),
                        format!("{name}^{{commit}}").as_ref(),
                    ],
                )
            };
            let commit =
                resolve(format!("origin/{reference}")).or_else(|_| resolve(reference.clone())).ok();
            let commit = commit.with_context(|| {
                format!("the source has no branch, tag or commit `{reference}`")
            })?;
            git(
                &clone,
                &[
                    "switch".as_ref(),
                    "--quiet".as_ref(),
                    "--detach".as_ref(),
                    commit.trim().as_ref(),
                ],
            )?;
        }
        // The receipt gets committed, so a token in the address stays out of it.
        let without_login = source
            .split_once("://")
            .filter(|(scheme, _)| scheme.starts_with("http"))
            .and_then(|(scheme, rest)| {
                let (login, address) = rest.split_once('@')?;
                (!login.contains('/')).then(|| format!("{scheme}://{address}"))
            });
        Ok((files::resolve(&clone), without_login.unwrap_or(source)))
    }

    fn report(&self, path: PathBuf, changed: bool, backup: Option<PathBuf>) -> Report {
        let Receipt { name, version, commit, .. } = &self.receipt;
        Report {
            name: name.clone(),
            path,
            version: version.clone(),
            commit: commit.clone(),
            changed,
            backup,
        }
    }
}

/// The plugin's name and version, from its manifest or else from `place`.
fn identify(folder: &Path, place: &Path) -> Result<(String, Option<String>)> {
    let manifest = [".dork/manifest.json", ".claude-plugin/plugin.json"]
        .iter()
        .find_map(|file| desired::load_file(FileKind::PluginManifest, &folder.join(file)));
    let (name, version) = match manifest.map(|file| file.loaded.into_result()).transpose()? {
        Some(Spec::PluginManifest(manifest)) => (manifest.name, manifest.version),
        _ => (
            text::slug(
                place.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".git"),
            ),
            None,
        ),
    };
    // Its name starts every name that it projects, so it must not reach into another's.
    if name.len() > 64 || !text::is_slug(&name) {
        refuse!(
            "`{name}` cannot be a plugin's name; use up to 64 lower-case letters, digits and single hyphens"
        );
    }
    Ok((name, version))
}

fn copy_plugin(from: &Path, to: &Path) -> Result<()> {
    let is_content = |entry: &walkdir::DirEntry| {
        entry.file_name() != ".git"
            && !entry.path().ends_with(RECEIPT)
            && !entry.path().ends_with(state_folder::STATE)
    };
    let (mut files_to_copy, mut bytes) = (Vec::new(), 0);
    for entry in walkdir::WalkDir::new(from).into_iter().filter_entry(is_content) {
        let entry = entry?;
        let file = entry.path().strip_prefix(from)?.to_owned();
        // A link that climbs above the plugin and back in would lead elsewhere once it is installed.
        let climbs = |target: PathBuf| {
            target.is_absolute()
                || target.iter().filter(|part| *part == "..").count() >= entry.depth()
        };
        if entry.path_is_symlink()
            && (climbs(entry.path().read_link()?)
                || !files::resolve(entry.path()).starts_with(from))
        {
            refuse!(
                "{} is a link out of the plugin, so the plugin is not installed",
                file.display()
            );
        }
        bytes += entry.metadata()?.len();
        files_to_copy.extend((!entry.file_type().is_dir()).then_some(file));
        if files_to_copy.len() > MAX_FILES || bytes > MAX_BYTES {
            refuse!("the plugin has more than 20,000 files or 256 MiB");
        }
    }
    fs::create_dir_all(to)?;
    files_to_copy.iter().try_for_each(|file| files::copy_tree(&from.join(file), &to.join(file)))
}

//! A project's approved tasks as Kubernetes CronJobs. The cluster does the rest.

use anyhow::{Context as _, Result, ensure};
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::{Value, json};

use crate::policy::follow::Followed;
use crate::policy::{View, startup};
use crate::project::remote;
use crate::reconcile::Workspace;
use crate::report::State;
use crate::runtime;
use crate::schedule::{self, Task};
use crate::source::git::{self, Checkout};
use crate::source::{Scope, layout};
use crate::spec::agent::RuntimeId;
use crate::spec::cadence::{self, Cadence, CronLine};
use crate::text::{self, Digest};

/// A Job's name adds eleven characters to its CronJob's, and may have 63.
const LONGEST_NAME: usize = 52;
/// For pulling the image and cloning, on top of a task's own limit.
const START_SECONDS: i64 = 300;

pub struct Options {
    /// Where the cluster clones from; the project's own remote unless given.
    pub repo: Option<String>,
    pub image: String,
    pub secret: String,
    pub namespace: Option<String>,
    /// Only the tasks with this `runs-on`.
    pub runs_on: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Export {
    pub objects: Vec<Value>,
    /// Each task that is left out or runs otherwise there, and why.
    pub notes: Vec<String>,
}

pub fn kubernetes(workspace: &Workspace<'_>, project: &Scope, options: &Options) -> Result<Export> {
    let (ctx, mut export) = (workspace.ctx, Export::default());
    let is_name = |name: &String| name.len() <= 63 && name.split('.').all(text::is_slug);
    ensure!(
        options.namespace.iter().chain([&options.secret]).all(is_name),
        "a secret's or a namespace's name is lower-case letters, digits and hyphens"
    );
    let mut view = View::load(ctx, &workspace.store, project, schedule::wants)?;
    let checkout = view
        .checkout
        .clone()
        .context("a cluster takes the project from git, and this one is not under git")?;
    let revision = view.revision().context("there is no commit to export")?.to_owned();
    let in_working_tree = workspace.tasks_in(&view)?;
    // It is the commit that runs there, whatever has been edited since.
    view.followed = Some(Followed::fixed_at(project, &checkout, &revision)?);
    let source = Source {
        repo: repository(&checkout, options)?,
        revision,
        folder: project.root().strip_prefix(&checkout.top)?.to_string_lossy().into(),
    };
    let is_fetched = ctx.settings.project(project).is_some_and(|entry| entry.url.is_some());
    if !is_fetched && !checkout.is_pushed(&source.revision)? {
        export.notes.push(format!("commit {} is on no remote branch that is known here; push it, or no job can check it out", git::short(&source.revision)));
    }
    export.notes.extend(clone_obstacle(&source.repo).map(|why| {
        format!("a pod cannot clone {}: {why}; give an https:// URL with --repo", source.repo)
    }));
    let mut also_here = Vec::new();
    let committed = workspace.tasks_in(&view)?;
    for edited in in_working_tree.iter().filter_map(|task| Some((task, task.spec.as_ref()?))) {
        if !committed
            .iter()
            .filter_map(|task| task.spec.as_ref())
            .any(|spec| (&spec.digest, spec.enabled) == (&edited.1.digest, edited.1.enabled))
        {
            export.notes.push(format!(
                "{} has changes that are not committed, and those are not exported",
                edited.0.name()
            ));
        }
    }
    for task in committed.iter().filter(|task| {
        options.runs_on.is_none()
            || task.spec.as_ref().is_some_and(|spec| spec.runs_on == options.runs_on)
    }) {
        match cron_job(&view, task, runtime::default_runtime(ctx), &source, options) {
            Ok(object) => {
                export.objects.push(object);
                also_here.extend((task.state == State::Active).then(|| task.name()));
                export.notes.extend(task.is_full.then(|| format!("{} runs at acceptEdits there: a grant of the never-ask level stays on this machine", task.name())));
                export.notes.extend(
                    task.spec.as_ref().and_then(|spec| spec.on_commit.as_ref()).map(|_| {
                        format!("{} runs there on its cron only, not on commits", task.name())
                    }),
                );
            }
            Err(why) => export.notes.push(format!("{} is left out: {why}", task.name())),
        }
    }
    if !also_here.is_empty() {
        export.notes.push(format!("a daemon on this machine goes on running {} too; to keep a task to the cluster, give it a `runs-on` that no machine has", also_here.join(", ")));
    }
    Ok(export)
}

/// Why the exported pod, as it stands, cannot clone from this URL.
fn clone_obstacle(url: &str) -> Option<&'static str> {
    const LOCAL: &str = "it is a path on this machine";
    const SSH: &str = "it has no ssh key or known_hosts";
    match url.split_once("://") {
        Some(("file", _)) => Some(LOCAL),
        Some((scheme, _)) => scheme.contains("ssh").then_some(SSH),
        None => Some(if remote::is_host_and_path(url) { SSH } else { LOCAL }),
    }
}

struct Source {
    repo: String,
    revision: String,
    /// The project's, inside the repository.
    folder: String,
}

fn repository(checkout: &Checkout, options: &Options) -> Result<String> {
    let url = options.repo.clone().or_else(|| checkout.origin()).context(
        "the repository has no remote `origin`; say where the cluster clones from with --repo",
    )?;
    ensure!(
        crate::secret::mask_assignments(&url) == url || url.starts_with("ssh://"),
        "the repository's URL holds a password or token; give it without, by --repo, and put the credential in the Secret"
    );
    Ok(url)
}

fn cron_job(
    view: &View,
    task: &Task,
    default_runtime: RuntimeId,
    source: &Source,
    options: &Options,
) -> Result<Value> {
    task.obstacle.clone().map_or(Ok(()), |obstacle| Err(anyhow::anyhow!(obstacle)))?;
    let spec = task.spec.as_ref().context("it does not load")?;
    ensure!(!task.is_flow(), "flow keeps its claims on one machine");
    ensure!(
        spec.choice.account.is_none() && !spec.sticky,
        "its `account` or its `sticky` conversation is on this machine"
    );
    let schedule = dialect(spec.cron.as_ref().context("it has no cron")?)?;

    let name = layout::qualified_skill_name(&task.file);
    let startup = startup::requests(view, task.runtime.unwrap_or(default_runtime));
    let digests: String = [spec.digest.clone()]
        .into_iter()
        .chain(startup.iter().map(|request| request.digest()))
        .map(|digest| format!(" --digest {}", digest.0))
        .collect();
    let quote = |word: &str| shlex::try_quote(word).map(String::from);
    let script = [
        Some(format!("git clone --quiet --no-checkout -- {} checkout", quote(&source.repo)?)),
        Some(format!("git -C checkout checkout --quiet --detach {}", source.revision)),
        Some(format!("cd {}", quote(format!("checkout/{}", source.folder).trim_end_matches('/'))?)),
        (default_runtime != RuntimeId::ClaudeCode)
            .then(|| format!("dorkos config set runtimes.default {default_runtime}")),
        Some(format!(
            "exec dorkos task run {}{digests}",
            quote(&if name.starts_with('-') { task.full_name() } else { name.clone() })?
        )),
    ];
    // Kubernetes fills in `$(NAME)` in a command, and reads `$$` as `$`.
    let script = script
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join("\n")
        .replace("$$", "$$$$")
        .replace("$(", "$$(");

    let labels = json!({ "app.kubernetes.io/name": "dorkos", "app.kubernetes.io/instance": object_name(&[task.scope.name()]) });
    let mut metadata = json!({
        "name": object_name(&[task.scope.name(), &name]),
        "labels": labels,
        "annotations": { "dorkos/task": name, "dorkos/revision": git::short(&source.revision) },
    });
    options.namespace.iter().for_each(|namespace| metadata["namespace"] = json!(namespace));
    let container = json!({
        "name": "task",
        "image": options.image,
        "command": ["/bin/sh", "-ec", script],
        "workingDir": "/work",
        "envFrom": [{ "secretRef": { "name": options.secret } }],
        "volumeMounts": [{ "name": "work", "mountPath": "/work" }],
        "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
    });
    let pod = json!({
        "restartPolicy": "Never",
        // `command` replaces the image's init. This way the pod's own first process reaps what an agent orphans.
        "shareProcessNamespace": true,
        "automountServiceAccountToken": false,
        "securityContext": { "runAsNonRoot": true, "runAsUser": 1000, "fsGroup": 1000, "seccompProfile": { "type": "RuntimeDefault" } },
        "containers": [container],
        "volumes": [{ "name": "work", "emptyDir": {} }],
    });
    // An agent's work is not safe to do twice, so nothing is tried again.
    let job = json!({ "backoffLimit": 0, "activeDeadlineSeconds": spec.max_runtime.as_secs() + START_SECONDS, "template": { "metadata": { "labels": labels }, "spec": pod } });
    Ok(json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": metadata,
        "spec": {
            "schedule": schedule,
            "timeZone": cadence::zone_name(&spec.zone),
            "suspend": !spec.enabled,
            "concurrencyPolicy": "Forbid",
            // The controller looks every ten seconds.
            "startingDeadlineSeconds": spec.catch_up.map_or(3600, |window| window.as_secs().max(30)),
            "jobTemplate": { "spec": job },
        },
    }))
}

/// A name that had to be changed to fit gets a hash, so that no two become one.
fn object_name(parts: &[&str]) -> String {
    let whole = parts.join("-");
    if text::is_slug(&whole) && whole.len() <= LONGEST_NAME {
        return whole;
    }
    text::slug(&format!(
        "{:.*} {}",
        LONGEST_NAME - 9,
        text::slug(&whole),
        Digest::of(&whole).short()
    ))
}

/// The same slots in the cron of Kubernetes, whose week ends at 6 and which has no "last" or "nth".
fn dialect(cron: &CronLine) -> Result<String> {
    let [minute, hour, day, month, weekday] = cron.as_str().split(' ').collect::<Vec<_>>()[..]
    else {
        return Ok(cron.as_str().to_ascii_lowercase());
    };
    let is_special = |field: &str, marks: &[char]| field.to_ascii_uppercase().contains(marks);
    ensure!(
        !is_special(day, &['L', 'W']) && !is_special(weekday, &['L', '#', '+']),
        "Kubernetes has no `L`, `W`, `#` or `+` in a cron"
    );
    if !weekday.contains(['7', '/']) && !weekday.to_ascii_uppercase().contains("-SUN") {
        return Ok(cron.as_str().into());
    }
    let daily = Cadence {
        cron: CronLine::parse(&format!("0 0 * * {weekday}"))
            .ok()
            .context("its weekdays cannot be read")?,
        zone: TimeZone::UTC,
    };
    let days: std::collections::BTreeSet<_> = daily
        .slots_after(jiff::Timestamp::UNIX_EPOCH)
        .take(7)
        .map(|slot| {
            slot.to_zoned_datetime(TimeZone::UTC).weekday().to_sunday_zero_offset().to_string()
        })
        .collect();
    Ok(format!("{minute} {hour} {day} {month} {}", Vec::from_iter(days).join(",")))
}

//! Files that hold the person's settings beside our entries. Only our entries change.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::Site;
use super::ledger::{Filled, Ledger, Owned, Record, Slot, hash_of};
use super::plan::Stance;
use super::sources::Sourced;
use super::step::{FileOp, Findings, Op};
use crate::secret;
use crate::source::RelPath;
use crate::source::files::{self, Mode};
use crate::source::json_edit::JsonFile;
use crate::source::toml_edit::TomlFile;
use crate::text::{self, Digest};

/// How the TypeScript DorkOS marks what it generated: a key in a hook, or a file's hash beside it.
const UPSTREAM_KEY: &str = "_dorkosHarness";
const UPSTREAM_SIDECAR: &str = ".dorkos-generated";
const UPSTREAM_FILES: [&str; 4] = [
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".cursor/hooks.json",
    ".github/hooks/copilot-hooks.json",
];

type Entry = Sourced<(Slot, Value)>;

pub(super) enum Document {
    Json(JsonFile),
    Toml(TomlFile),
}

/// What a new file starts as.
fn skeleton(path: &RelPath) -> &'static str {
    match (path.parent().as_str(), path.name()) {
        (_, "config.toml") => "",
        (".cursor", "hooks.json") | (_, "copilot-hooks.json") => "{\n  \"version\": 1\n}\n",
        (".kiro/hooks", _) => "{\n  \"version\": \"v1\"\n}\n",
        // OpenCode adds this itself if it is missing.
        (_, "opencode.json") => "{\n  \"$schema\": \"https://opencode.ai/config.json\"\n}\n",
        _ => "{}\n",
    }
}

fn borrowed(keys: &[String]) -> Vec<&str> {
    keys.iter().map(String::as_str).collect()
}

impl Document {
    pub(super) fn parse(path: &RelPath, text: &str) -> Result<Self> {
        if path.name().ends_with(".toml") {
            TomlFile::parse(text).map(Self::Toml)
        } else {
            JsonFile::parse(text).map(Self::Json)
        }
    }

    pub(super) fn text(&self) -> String {
        match self {
            Self::Json(file) => file.text(),
            Self::Toml(file) => file.text(),
        }
    }

    pub(super) fn value(&self) -> Value {
        match self {
            Self::Json(file) => file.get(&[]),
            Self::Toml(file) => file.get(&[]),
        }
        .unwrap_or_default()
    }

    fn put(&mut self, slot: &Slot, value: &Value) -> Result<()> {
        match (self, slot) {
            (Self::Json(file), Slot::Key(keys)) => file.set(&borrowed(keys), value),
            (Self::Json(file), Slot::Item(keys)) => file.push(&borrowed(keys), value),
            (Self::Toml(file), Slot::Key(keys)) => file.set(&borrowed(keys), value),
            _ => bail!("such an entry does not fit this file"),
        }
    }

    pub(super) fn take(&mut self, slot: &Slot, value: &Value) -> Result<()> {
        match (self, slot) {
            (Self::Json(file), Slot::Key(keys)) => file.remove(&borrowed(keys)),
            (Self::Json(file), Slot::Item(keys)) => {
                let mut is_first = true;
                file.remove_items(&borrowed(keys), |item| {
                    item == value && std::mem::take(&mut is_first)
                });
            }
            (Self::Toml(file), Slot::Key(keys)) => file.remove(&borrowed(keys))?,
            _ => bail!("such an entry does not fit this file"),
        }
        Ok(())
    }
}

pub(super) fn plan(
    site: &Site<'_>,
    mut wanted: BTreeMap<RelPath, Vec<Entry>>,
    ledger: &Ledger,
    stance: &Stance<'_>,
    findings: &mut Findings,
) {
    let mut paths: BTreeSet<_> = wanted.keys().cloned().collect();
    if stance.may_remove {
        paths.extend(
            ledger
                .files
                .iter()
                .filter(|(_, record)| !record.is_whole_file())
                .map(|(path, _)| path.clone()),
        );
        paths.extend(
            UPSTREAM_FILES
                .into_iter()
                .filter(|file| !stance.is_cleaning && site.path(file).exists())
                .map(RelPath::new),
        );
    }
    for path in paths.iter().cloned() {
        let mut entries = wanted.remove(&path).unwrap_or_default();
        let real = files::resolve(&site.path(&path));
        // A link to the source itself shows the harness everything already.
        entries.retain(|entry| {
            real == site.path(&path) || real != files::resolve(&site.path(&entry.source))
        });
        // Two harnesses' forms would overwrite each other for ever.
        if let Some(twin) = paths.iter().find(|other| **other != path && site.path(other) == real) {
            let reason = format!(
                "it is a link to {twin}, which another harness reads in its own form; remove the link"
            );
            if !entries.is_empty() {
                findings.conflict(path, reason, None);
            }
            continue;
        }
        let record = ledger.files.get(&path).cloned().unwrap_or_default();
        if let Err(error) = plan_file(site, &path, &entries, &record, stance, findings)
            && !(entries.is_empty() && record.owned.is_empty())
        {
            findings.conflict(path, format!("{error:#}; it is left as it is"), None);
        }
    }
}

fn plan_file(
    site: &Site<'_>,
    path: &RelPath,
    entries: &[Entry],
    record: &Record,
    stance: &Stance<'_>,
    findings: &mut Findings,
) -> Result<()> {
    if let Some(barrier) = site.barrier(path, true) {
        bail!(barrier);
    }
    let before =
        files::read_bytes(&site.path(path), 64 << 20)?.map(String::from_utf8).transpose()?;
    let sidecar = RelPath::new(format!("{path}{UPSTREAM_SIDECAR}"));
    let is_upstreams = !stance.is_cleaning
        && UPSTREAM_FILES.contains(&path.as_str())
        && files::read_text(&site.path(&sidecar))
            .ok()
            .flatten()
            .zip(before.as_ref())
            .is_some_and(|(hash, text)| hash.trim() == Digest::of(text).0);
    let content = before
        .as_deref()
        .filter(|text| !is_upstreams && !text.trim_start_matches('\u{feff}').trim().is_empty());
    let document = Document::parse(path, content.unwrap_or(skeleton(path)))
        .map_err(|error| error.context("it does not parse"))?;

    let mut merge = Merge {
        path,
        found: document.value(),
        document,
        record,
        next: Record::default(),
        stance,
        shown: Default::default(),
        backup: is_upstreams,
    };
    merge.next.filled = match content {
        Some(_) => record.filled.clone(),
        None => vec![Filled { keys: Vec::new(), was: before.clone().filter(|_| !is_upstreams) }],
    };
    let conflicts = findings.conflicts.len();
    merge.remove_unwanted(entries, findings)?;
    entries.iter().try_for_each(|entry| merge.add(entry, entries, findings))?;
    if merge.next.owned.iter().any(|owned| !entries.iter().any(|entry| entry.item.0 == owned.slot))
    {
        merge.next.others.extend(
            record
                .others
                .iter()
                .filter(|other| !merge.next.others.contains(other))
                .cloned()
                .collect::<Vec<_>>(),
        );
    }
    merge.next.owned.sort_by(|a, b| (a.slot.keys(), &a.hash.0).cmp(&(b.slot.keys(), &b.hash.0)));
    let is_touched = is_upstreams || merge.shown.iter().any(|side| !side.is_empty());
    let after = if is_touched { merge.tidy() } else { before.clone() };

    let Merge { next, shown, backup, .. } = merge;
    let is_ours_alone =
        next.filled.iter().any(|filled| filled.keys.is_empty() && filled.was.is_none());
    findings.local.extend(
        (is_ours_alone && !entries.is_empty() && entries.iter().all(|entry| entry.is_local))
            .then(|| path.clone()),
    );
    if before == after {
        findings.in_sync.extend(
            (!entries.is_empty() && conflicts == findings.conflicts.len()).then(|| path.clone()),
        );
        findings.records.extend(
            (next.owned != record.owned || next.others != record.others)
                .then(|| (path.clone(), next)),
        );
    } else {
        let names: BTreeSet<_> = shown.iter().flat_map(Map::keys).map(String::as_str).collect();
        let detail = if names.is_empty() {
            "generated by the TypeScript DorkOS".into()
        } else {
            Vec::from_iter(names).join(", ")
        };
        let mode = if site.is_global() { Mode::Private } else { Mode::Shared };
        let [old, new] = shown.map(Value::Object);
        let op = FileOp {
            before: before.map(Into::into),
            after: after.map(Into::into),
            mode,
            record: next,
            detail,
            diff: diff(&old, &new),
        };
        findings.step(path.clone(), Op::File(op.into()), backup);
    }
    if is_upstreams {
        findings.step(sidecar, Op::Clear("marker of the TypeScript DorkOS"), false);
    }
    Ok(())
}

/// A diff of entries alone, since the rest of the file may hold anything.
fn diff(old: &Value, new: &Value) -> String {
    let [old, new] = [old, new].map(|side| {
        if side.as_object().is_some_and(Map::is_empty) || side.is_null() {
            String::new()
        } else {
            format!("{:#}\n", secret::masked(side))
        }
    });
    text::diff(&old, &new)
}

/// One file on its way from what is there to what should be.
struct Merge<'a> {
    path: &'a RelPath,
    document: Document,
    /// The file's content before any change.
    found: Value,
    record: &'a Record,
    next: Record,
    stance: &'a Stance<'a>,
    /// The entries that go, and those that come.
    shown: [Map<String, Value>; 2],
    backup: bool,
}

impl Merge<'_> {
    fn show(&mut self, side: usize, slot: &Slot, value: &Value) {
        let shown =
            self.shown[side].entry(slot.keys().join(".")).or_insert(Value::Array(Vec::new()));
        match (slot, shown) {
            (Slot::Item(_), Value::Array(items)) => items.push(value.clone()),
            (_, shown) => *shown = value.clone(),
        }
    }

    fn take(&mut self, slot: &Slot, value: &Value) -> Result<()> {
        self.show(0, slot, value);
        self.document.take(slot, value)
    }

    fn put(&mut self, slot: &Slot, value: &Value) -> Result<()> {
        let containers = slot.keys().len() + usize::from(matches!(slot, Slot::Item(_)));
        for keys in (0..containers).map(|depth| slot.keys()[..depth].to_vec()) {
            let Document::Json(file) = &self.document else { break };
            let was = file.written_if_empty(&borrowed(&keys));
            let is_new = file.get(&borrowed(&keys)).is_none();
            if (is_new || was.is_some())
                && !self.next.filled.iter().any(|filled| filled.keys == keys)
            {
                self.next.filled.push(Filled { keys, was });
            }
        }
        self.show(1, slot, value);
        self.document.put(slot, value)
    }

    fn remove_unwanted(&mut self, entries: &[Entry], findings: &mut Findings) -> Result<()> {
        let record = self.record;
        for owned in &record.owned {
            let is_wanted = |entry: &Entry| {
                entry.item.0 == owned.slot
                    && (matches!(owned.slot, Slot::Key(_)) || hash_of(&entry.item.1) == owned.hash)
            };
            if entries.iter().any(is_wanted) || self.stance.leaves(owned) {
                continue;
            }
            let occupants = owned.slot.occupants(&self.found);
            let unedited = occupants.iter().find(|value| hash_of(value) == owned.hash);
            let edited = occupants.first().filter(|value| {
                matches!(owned.slot, Slot::Key(_))
                    && record.find(&owned.slot, &hash_of(value)).is_none()
            });
            match (unedited, edited) {
                _ if !self.stance.may_remove || self.stance.is_held(&owned.source, findings) => {
                    self.next.owned.push(owned.clone())
                }
                (Some(value), _) => self.take(&owned.slot, value)?,
                (_, Some(value)) if self.stance.force => {
                    self.backup = true;
                    self.take(&owned.slot, value)?;
                }
                (_, Some(value)) => {
                    let reason = format!(
                        "`{}` was edited after we wrote it, and is no longer wanted; delete it, or remove it with --force",
                        owned.slot.keys().join(".")
                    );
                    findings.conflict(self.path.clone(), reason, Some(diff(value, &Value::Null)));
                    self.next.owned.push(owned.clone());
                }
                (None, None) => {}
            }
        }
        let events = self.found["hooks"]
            .as_object()
            .filter(|_| self.stance.may_remove && !self.stance.is_cleaning)
            .cloned()
            .unwrap_or_default();
        for slot in events.keys().map(|event| Slot::Item(vec!["hooks".into(), event.clone()])) {
            for group in
                slot.occupants(&self.found).iter().filter(|group| group.get(UPSTREAM_KEY).is_some())
            {
                self.backup = true;
                self.take(&slot, group)?;
            }
        }
        Ok(())
    }

    fn add(&mut self, entry: &Entry, entries: &[Entry], findings: &mut Findings) -> Result<()> {
        let ((slot, value), record) = (&entry.item, self.record);
        let (hash, occupants) = (hash_of(value), slot.occupants(&self.found));
        let is_item = matches!(slot, Slot::Item(_));
        let earlier: Vec<_> = record
            .owned
            .iter()
            .filter(|owned| owned.slot == *slot && (!is_item || owned.hash == hash))
            .collect();
        let is_ours = |found: &Value| {
            record.find(slot, &hash_of(found)).is_some()
                || entries.iter().any(|entry| entry.item.0 == *slot && entry.item.1 == *found)
        };
        let is_present = occupants.contains(value);
        let theirs: Vec<_> = occupants.iter().filter(|found| !is_ours(found)).collect();
        // In a list, only an item that took the place of ours is in its way.
        let in_the_way = theirs.iter().copied().find(|found| {
            !is_present
                && (!is_item || (!earlier.is_empty() && !record.others.contains(&hash_of(found))))
        });
        for other in theirs
            .iter()
            .filter(|found| is_item && Some(**found) != in_the_way)
            .map(|found| hash_of(found))
        {
            let is_unclaimed_edit = !earlier.is_empty()
                && !record.others.contains(&other)
                && self.lacks_one_of_ours(slot, &occupants);
            if !self.next.others.contains(&other) && !is_unclaimed_edit {
                self.next.others.push(other);
            }
        }
        match in_the_way {
            Some(found) if !self.stance.force => {
                let (name, source) = (slot.keys().join("."), &entry.source);
                let reason = match earlier.is_empty() {
                    true => format!(
                        "`{name}` is yours, so the one in {source} is not projected here; rename one of the two, or take ours with --force"
                    ),
                    false => format!(
                        "`{name}` was edited after we wrote it; move the change to {source}, or take ours with --force"
                    ),
                };
                findings.conflict(self.path.clone(), reason, Some(diff(found, value)));
                self.next.owned.extend(earlier.into_iter().cloned());
                return Ok(());
            }
            Some(found) if is_item => self.take(slot, found)?,
            _ if !is_item && !is_present => {
                occupants.iter().for_each(|old| self.show(0, slot, old))
            }
            _ => {}
        }
        self.backup |= in_the_way.is_some();
        if !is_present {
            self.put(slot, value)?;
        }
        let adopted = if earlier.is_empty() {
            is_present
        } else {
            earlier.iter().all(|owned| owned.adopted) && (is_present || !occupants.is_empty())
        };
        self.next.owned.push(Owned {
            slot: slot.clone(),
            hash,
            source: entry.source.clone(),
            adopted,
        });
        Ok(())
    }

    fn lacks_one_of_ours(&self, slot: &Slot, occupants: &[Value]) -> bool {
        self.record.owned.iter().any(|owned| {
            owned.slot == *slot && !occupants.iter().any(|found| hash_of(found) == owned.hash)
        })
    }

    /// Leaves each object or list that is empty again as we found it. Returns the file's text, if it stays.
    fn tidy(&mut self) -> Option<String> {
        self.next.filled.sort_by_key(|filled| std::cmp::Reverse(filled.keys.len()));
        let mut result = None;
        self.next.filled.retain(|Filled { keys, was }| {
            let is_blank = keys.is_empty() && was.as_ref().is_none_or(|was| !was.contains('{'));
            if is_blank
                && self
                    .document
                    .text()
                    .split_whitespace()
                    .eq(skeleton(self.path).split_whitespace())
            {
                result = Some(was.clone());
                return false;
            }
            let Document::Json(file) = &mut self.document else { return true };
            let keys = borrowed(keys);
            match file
                .written_if_empty(&keys)
                .filter(|now| !is_blank && now[1..now.len() - 1].trim().is_empty())
                .map(|_| was)
            {
                Some(Some(was)) => file.rewrite_empty(&keys, was),
                Some(None) => file.remove(&keys),
                None => return true,
            }
            false
        });
        result.unwrap_or_else(|| Some(self.document.text()))
    }
}

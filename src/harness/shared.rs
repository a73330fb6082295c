//! Files that hold the person's settings beside our entries. Only our entries change.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::{Result, bail};
use serde_json::{Map, Value};

use super::Site;
use super::ledger::{Filled, Ledger, Owned, Record, Slot, hash_of};
use super::occupancy::{self, Occupancy};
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

    /// Adds new members to the list or object at `keys`.
    fn extend(&mut self, keys: &[String], members: &[(Option<&str>, &Value)]) -> Result<()> {
        match self {
            Self::Json(file) => file.extend(&borrowed(keys), members),
            Self::Toml(file) => {
                let tables = members.iter().map(|(name, table)| (name.unwrap_or_default(), *table));
                file.extend(&borrowed(keys), &tables.collect::<Vec<_>>())
            }
        }
    }

    /// Removes one item of a list for each of `values`.
    fn take_items(&mut self, keys: &[String], values: &[&Value]) -> Result<()> {
        let Self::Json(file) = self else { bail!("such an entry does not fit this file") };
        let mut due = HashMap::new();
        values.iter().for_each(|value| *due.entry(hash_of(value)).or_insert(0) += 1);
        file.remove_items(&borrowed(keys), |item| {
            due.get_mut(&hash_of(item)).filter(|left| **left > 0).map(|left| *left -= 1).is_some()
        });
        Ok(())
    }

    pub(super) fn take(&mut self, slot: &Slot, value: &Value) -> Result<()> {
        match (self, slot) {
            (Self::Json(file), Slot::Key(keys)) => file.remove(&borrowed(keys)),
            (document, Slot::Item(keys)) => document.take_items(keys, &[value])?,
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

    let hashes: Vec<_> = entries.iter().map(|entry| hash_of(&entry.item.1)).collect();
    let wanted: HashSet<_> = entries.iter().map(|entry| &entry.item.0).zip(&hashes).collect();
    let found = document.value();
    let slots = occupancy::survey(&found, record, &wanted);
    let mut earlier: HashMap<_, Vec<_>> = HashMap::new();
    for owned in &record.owned {
        earlier.entry(identity(&owned.slot, &owned.hash)).or_default().push(owned);
    }
    let mut merge = Merge {
        path,
        found: &found,
        slots: &slots,
        queued: BTreeMap::new(),
        noted: HashSet::new(),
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
    merge.remove_unwanted(
        &wanted.iter().map(|(slot, hash)| identity(slot, hash)).collect(),
        findings,
    )?;
    for (entry, hash) in entries.iter().zip(&hashes) {
        let earlier = earlier.get(&identity(&entry.item.0, hash)).map_or(&[][..], Vec::as_slice);
        merge.add(entry, hash, earlier, findings)?;
    }
    for (keys, members) in merge.queued.iter().filter(|(_, members)| !members.is_empty()) {
        merge.document.extend(keys, members)?;
    }
    let wanted_slots: HashSet<_> = wanted.iter().map(|(slot, _)| *slot).collect();
    if merge.next.owned.iter().any(|owned| !wanted_slots.contains(&owned.slot)) {
        merge.next.others.extend(record.others.iter().cloned());
    }
    let mut seen = HashSet::new();
    merge.next.others.retain(|other| seen.insert(other.clone()));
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

/// What makes two entries the same one: its key, or in a list its content.
type Identity<'a> = (&'a Slot, Option<&'a Digest>);

fn identity<'a>(slot: &'a Slot, hash: &'a Digest) -> Identity<'a> {
    (slot, matches!(slot, Slot::Item(_)).then_some(hash))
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
    found: &'a Value,
    slots: &'a HashMap<&'a Slot, Occupancy>,
    /// Every edit parses the file, so what follows a list's or object's first new member waits here.
    queued: BTreeMap<&'a [String], Vec<(Option<&'a str>, &'a Value)>>,
    /// The lists whose other items are noted: for a new entry, and for one that we wrote before.
    noted: HashSet<(&'a Slot, bool)>,
    record: &'a Record,
    next: Record,
    stance: &'a Stance<'a>,
    /// The entries that go, and those that come.
    shown: [Map<String, Value>; 2],
    backup: bool,
}

impl<'a> Merge<'a> {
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

    fn put(&mut self, slot: &'a Slot, value: &'a Value) -> Result<()> {
        self.show(1, slot, value);
        let (container, key) = slot.container();
        if key.is_some() && !self.slots[slot].found.is_empty() {
            return self.document.put(slot, value);
        }
        if let Some(queued) = self.queued.get_mut(container) {
            queued.push((key, value));
            return Ok(());
        }
        self.queued.insert(container, Vec::new());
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
        self.document.put(slot, value)
    }

    fn remove_unwanted(
        &mut self,
        wanted: &HashSet<Identity<'_>>,
        findings: &mut Findings,
    ) -> Result<()> {
        let (record, slots, found) = (self.record, self.slots, self.found);
        let mut items: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for owned in &record.owned {
            if wanted.contains(&identity(&owned.slot, &owned.hash)) || self.stance.leaves(owned) {
                continue;
            }
            let there = &slots[&owned.slot];
            let unedited = there.found.get(&owned.hash);
            let edited = there
                .theirs
                .first()
                .filter(|_| matches!(owned.slot, Slot::Key(_)))
                .map(|(hash, _)| &there.found[hash]);
            match (unedited, edited) {
                _ if !self.stance.may_remove || self.stance.is_held(&owned.source, findings) => {
                    self.next.owned.push(owned.clone())
                }
                (Some(value), _) if matches!(owned.slot, Slot::Item(_)) => {
                    self.show(0, &owned.slot, value);
                    items.entry(owned.slot.keys()).or_default().push(value);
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
        items.iter().try_for_each(|(keys, values)| self.document.take_items(keys, values))?;
        let events = found["hooks"]
            .as_object()
            .filter(|_| self.stance.may_remove && !self.stance.is_cleaning)
            .cloned()
            .unwrap_or_default();
        for slot in events.keys().map(|event| Slot::Item(vec!["hooks".into(), event.clone()])) {
            for group in
                slot.occupants(found).iter().filter(|group| group.get(UPSTREAM_KEY).is_some())
            {
                self.backup = true;
                self.take(&slot, group)?;
            }
        }
        Ok(())
    }

    /// `earlier` is what the ledger has of this entry.
    fn add(
        &mut self,
        entry: &'a Entry,
        hash: &Digest,
        earlier: &[&Owned],
        findings: &mut Findings,
    ) -> Result<()> {
        let (slot, value) = &entry.item;
        let there = &self.slots[slot];
        let (is_item, is_present) = (matches!(slot, Slot::Item(_)), there.found.contains_key(hash));
        // In a list, only an item that took the place of ours is in its way.
        let in_the_way = match is_item {
            true => there.stranger.as_ref().filter(|_| !earlier.is_empty()),
            false => there.theirs.first().map(|(hash, _)| hash),
        };
        let in_the_way = in_the_way.filter(|_| !is_present).map(|hash| &there.found[hash]);
        if is_item && self.noted.insert((slot, earlier.is_empty())) {
            let may_be_edits = !earlier.is_empty() && there.lacks_one_of_ours;
            let others = there.theirs.iter().filter(|(_, is_listed)| *is_listed || !may_be_edits);
            self.next.others.extend(others.map(|(hash, _)| hash.clone()));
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
                self.next.owned.extend(earlier.iter().copied().cloned());
                return Ok(());
            }
            Some(found) if is_item => self.take(slot, found)?,
            _ if !is_item && !is_present => {
                there.found.values().for_each(|old| self.show(0, slot, old))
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
            earlier.iter().all(|owned| owned.adopted) && (is_present || !there.found.is_empty())
        };
        self.next.owned.push(Owned {
            slot: slot.clone(),
            hash: hash.clone(),
            source: entry.source.clone(),
            adopted,
        });
        Ok(())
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

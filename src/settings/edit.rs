//! Changes to config.json. Each is checked before it is saved, and touches only its own key.

use anyhow::Result;
use serde_json::Value;

use crate::context::Home;
use crate::diagnostic::{Invalid, Stale, refuse};
use crate::source::files::{self, Mode};
use crate::source::json_edit::JsonFile;
use crate::source::state_folder;
use crate::spec::document::child;
use crate::spec::{config, schema, suggest};
use crate::text::Digest;

/// A config.json with nothing set.
pub const EMPTY_FILE: &str =
    "{\n  \"$schema\": \"./schemas/config.schema.json\",\n  \"version\": 1\n}\n";

/// A dotted key that names a setting we know.
pub struct Key<'a> {
    pub parts: Vec<&'a str>,
    pub pointer: String,
    pub described: &'static Value,
}

impl<'a> Key<'a> {
    /// Whether its value is a path, which must not depend on the folder that it was typed in.
    pub fn holds_path(&self) -> bool {
        matches!(
            self.parts.last().copied(),
            Some("cwd" | "boundary" | "binaryPath" | "defaultAccount")
        )
    }

    pub fn parse(dotted: &'a str) -> Result<Self> {
        let mut key =
            Self { parts: Vec::new(), pointer: String::new(), described: config::SCHEMA.json() };
        for part in dotted.split('.') {
            if schema::allows(key.described, "array") {
                refuse!("`{}` is a list, which is set whole, as JSON", key.parts.join("."));
            }
            key.pointer = child(&key.pointer, part);
            let Some(described) = config::SCHEMA.at(&key.pointer) else {
                let near = suggest::nearest(part, schema::known_keys(key.described));
                let meant = near.map(|near| suggest::did_you_mean(&dotted.replacen(part, near, 1)));
                refuse!(
                    "unknown setting `{dotted}`; {}",
                    meant.unwrap_or("`dorkos config` lists them all".into())
                );
            };
            key.described = described;
            key.parts.push(part);
        }
        Ok(key)
    }

    /// Reads what was typed as this setting's type: `007` stays text where text belongs.
    pub fn value_from(&self, typed: &str) -> Value {
        let allows = |json_type| schema::allows(self.described, json_type);
        match serde_json::from_str::<Value>(typed) {
            Ok(Value::Null) => Value::Null,
            _ if allows("string") => typed.into(),
            _ if allows("boolean") => schema::switch(typed).map_or(typed.into(), Value::from),
            Ok(value) => value,
            Err(_) if allows("array") && !typed.starts_with('[') => {
                typed.split(',').map(str::trim).filter(|item| !item.is_empty()).collect()
            }
            Err(_) => typed.into(),
        }
    }
}

/// Makes the home folder, its schemas and an empty config.json, where they are missing.
pub fn set_up_home(home: &Home) -> Result<()> {
    home.private_folder("")?;
    state_folder::refresh_schemas(&home.scope())?;
    files::create(&home.config_file(), Mode::Private, EMPTY_FILE).map(drop)
}

/// What an edit of config.json as it now stands says that it has seen.
pub fn version(home: &Home) -> Result<Digest> {
    Ok(Digest::of(files::read_text(&home.config_file())?.as_deref().unwrap_or(EMPTY_FILE)))
}

/// Applies `change` to config.json and saves the result if it loads. Returns whether it changed.
pub fn change(
    home: &Home,
    seen: Option<&Digest>,
    change: impl FnOnce(&mut JsonFile) -> Result<()>,
) -> Result<bool> {
    set_up_home(home)?;
    let path = home.config_file();
    files::update_text(&path, Mode::Private, |before| {
        let before = before.unwrap_or(EMPTY_FILE);
        Stale::check(&path, before, seen)?;
        let mut file = JsonFile::parse(before)
            .map_err(|_| Invalid(super::check(&path, before).diagnostics))?;
        change(&mut file)?;
        let after = file.text();
        if let Err(invalid) = super::check(&path, &after).into_result() {
            // A fault that was there before has a line to show; one in the new value has none.
            super::check(&path, before).into_result()?;
            refuse!("nothing was changed: {}", invalid.without_places());
        }
        Ok(after)
    })
}

/// Puts every setting back to its default. The list of projects is no setting, and stays if it can
/// be read. Returns where the old file was saved, and whether it could be read.
pub fn reset_all(ctx: &crate::context::Context) -> Result<(std::path::PathBuf, bool)> {
    let mut was_readable = true;
    set_up_home(&ctx.home)?;
    let stamp = ctx.now().strftime("%Y%m%d-%H%M%S%.3f");
    let backup = ctx.home.private_folder("backups")?.join(format!("config-{stamp}.json"));
    files::update(&ctx.home.config_file(), Mode::Private, |before| {
        files::update(&backup, Mode::Private, |_| Ok(before.map(Vec::from)))?;
        let mut fresh = JsonFile::parse(EMPTY_FILE)?;
        let old = before.and_then(|bytes| JsonFile::parse(str::from_utf8(bytes).ok()?).ok());
        was_readable = old.is_some();
        if let Some(projects) = old.and_then(|old| old.get(&["projects"])) {
            fresh.set(&["projects"], &projects)?;
        }
        Ok(Some(fresh.text().into_bytes()))
    })?;
    Ok((backup, was_readable))
}

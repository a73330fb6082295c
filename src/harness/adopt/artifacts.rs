//! Reads each harness's rules, commands and subagents back into the sources' form.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::Adoption;
use crate::harness::generated;
use crate::harness::render::markdown::markdown;
use crate::source::RelPath;
use crate::spec::artifact::ArtifactKind::{self, Command, Rule, Subagent};
use crate::spec::document::Document;
use crate::spec::manifest::HarnessId;
use crate::spec::{self, FileKind, Spec};

/// Places that no harness in the catalog is written to.
const OTHER_PLACES: &[(ArtifactKind, &str)] = &[
    (Rule, ".rulesync/rules/{/}.md"),
    (Command, ".rulesync/commands/{/}.md"),
    (Subagent, ".rulesync/subagents/{}.md"),
    (Rule, ".windsurf/rules/{}.md"),
    (Command, ".windsurf/workflows/{}.md"),
];

/// A Markdown file's keys and body.
pub(super) fn split(path: &RelPath, text: &str) -> Option<(Map<String, Value>, String)> {
    let read = |doc: &mut Document<'_>| {
        let body = doc.parse_markdown(|_| &[])?.body.replace("\r\n", "\n").trim().to_owned();
        Some((doc.value.as_object()?.clone(), body))
    };
    Document::load(path.as_ref(), text, read).spec
}

impl Adoption<'_> {
    pub(super) fn artifacts(&mut self) -> Result<()> {
        let site = self.site;
        let in_catalog = HarnessId::ALL.iter().flat_map(|id| {
            ArtifactKind::ALL
                .iter()
                .filter_map(|kind| Some((*kind, site.places(*id).pattern(*kind)?)))
        });
        for (kind, pattern) in OTHER_PLACES[..3]
            .iter()
            .copied()
            .chain(in_catalog)
            .chain(OTHER_PLACES[3..].iter().copied())
        {
            let Some((start, end)) = pattern
                .split_once("{/}")
                .or(pattern.split_once("{}"))
                .filter(|(_, end)| !end.ends_with("SKILL.md"))
            else {
                continue;
            };
            for path in self.find(&format!("{start}*/*/*{end}")) {
                self.leave(&path, "it lies more than one folder deep");
            }
            let nested = if pattern.contains("{/}") {
                self.find(&format!("{start}*/*{end}"))
            } else {
                Vec::new()
            };
            for path in self.find(&format!("{start}*{end}")).into_iter().chain(nested) {
                let name = &path.as_str()[start.len()..path.as_str().len() - end.len()];
                let source = RelPath::new(format!(".agents/{}/{name}.md", kind.folder()));
                match self.text(&path) {
                    Ok(text) => self.artifact(kind, &path, &text.unwrap_or_default(), source)?,
                    Err(error) => self.leave(&path, error.to_string()),
                }
            }
        }
        Ok(())
    }

    fn artifact(
        &mut self,
        kind: ArtifactKind,
        path: &RelPath,
        text: &str,
        source: RelPath,
    ) -> Result<()> {
        let is_root_rule = path.is_under(".rulesync")
            && split(path, text).is_some_and(|(keys, _)| keys.get("root") == Some(&json!(true)));
        if generated::is_upstreams(text.as_bytes()) || is_root_rule {
            return Ok(());
        }
        let converted =
            if path.is_under(".claude") { Ok(text.to_owned()) } else { convert(kind, path, text) };
        let load = |text: &str| match spec::load(FileKind::Artifact(kind), source.as_ref(), text)
            .into_result()
        {
            Ok(Spec::Artifact(artifact)) => Ok(artifact),
            other => Err(other.err().map(|invalid| invalid.to_string()).unwrap_or_default()),
        };
        let existing = self.text(&source)?;
        if self.stays_for_git(path, &source, existing.is_none()) {
            return Ok(());
        }
        match (converted.and_then(|text| Ok((load(&text)?, text))), existing) {
            (Err(reason), _) => self.leave(path, reason),
            (Ok((_, text)), None) => {
                self.write(source.clone(), text, format!("from {path}"))?;
                self.retired.push((path.clone(), source));
            }
            (Ok((new, _)), Some(existing)) => {
                let adds_nothing = load(&existing).is_ok_and(|old| {
                    let keeps_keys = new.other_keys.iter().all(|(key, value)| {
                        key == "name" || old.other_keys.get(key) == Some(value)
                    });
                    keeps_keys
                        && (&old.body, &old.applies) == (&new.body, &new.applies)
                        && (new.description.is_none() || new.description == old.description)
                });
                if adds_nothing {
                    self.retired.push((path.clone(), source))
                } else {
                    self.leave(path, format!("it differs from {source}; merge the two by hand"))
                }
            }
        }
        Ok(())
    }
}

/// The file in the sources' form, unless it says something that they cannot.
fn convert(kind: ArtifactKind, path: &RelPath, text: &str) -> Result<String, String> {
    let (keys, body) = if path.name().ends_with(".toml") {
        let mut keys: Map<_, _> = toml_edit::de::from_str(text).map_err(|_| "it does not parse")?;
        let body = keys
            .shift_remove("prompt")
            .or(keys.shift_remove("developer_instructions"))
            .unwrap_or_default();
        let body = body.as_str().unwrap_or_default().trim().replace("{{args}}", "$ARGUMENTS");
        if body.contains("!{") || body.contains("@{") {
            return Err("only its own harness understands `!{…}` and `@{…}`".into());
        }
        (keys, body)
    } else {
        split(path, text).ok_or("its frontmatter does not parse")?
    };
    // In Cursor, a rule that says nothing of when it applies waits to be asked for.
    let mut source =
        json!({ "alwaysApply": (kind == Rule && path.is_under(".cursor")).then_some(false) });
    for (key, value) in keys.into_iter().filter(|(_, value)| !value.is_null() && value != "") {
        match (key.as_str(), value.as_str().unwrap_or_default()) {
            ("applyTo", "**" | "**/*")
            | ("trigger", "always_on" | "glob")
            | ("inclusion", "always" | "fileMatch")
            | ("mode", "subagent")
            | ("root", _) => {}
            ("description" | "name" | "argument-hint" | "alwaysApply", _) => source[&key] = value,
            ("paths" | "globs" | "applyTo" | "fileMatchPattern", _) => source["paths"] = value,
            ("trigger", "model_decision" | "manual") | ("inclusion", "manual") => {
                source["alwaysApply"] = false.into()
            }
            ("targets", _) if value == json!(["*"]) || value == "*" => {}
            ("targets", _) => {
                source["harnesses"] = value
                    .as_array()
                    .into_iter()
                    .flatten()
                    .map(|name| Some(json!(super::harnesses::named(name.as_str()?)?)))
                    .collect::<Option<_>>()
                    .ok_or("it names a tool that dorkos does not know")?
            }
            ("claudecode", _) if value.is_object() => value
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(key, value)| source[key] = value.clone()),
            _ => return Err(format!("its `{key}` has no place in the sources")),
        }
    }
    if source["alwaysApply"] == true {
        source["paths"] = Value::Null;
    }
    if source["alwaysApply"] == true || !source["paths"].is_null() {
        source["alwaysApply"] = Value::Null;
    }
    Ok(markdown("", &source, &body))
}

//! An extension's skills. Agents read them through `dorkos mcp`, so that a Stop takes them away at once.

use std::path::Path;

use anyhow::{Context as _, Result};

use super::{Extension, contents};
use crate::diagnostic::refuse;
use crate::source::files;
use crate::spec::{self, FileKind, Spec};

pub struct Skill<'a> {
    /// With its extension's id before it.
    pub name: String,
    pub description: String,
    extension: &'a Extension,
    index: usize,
}

/// Fails if one of them does not load.
pub(super) fn of(extension: &Extension) -> Result<Vec<Skill<'_>>> {
    let load = |(index, name): (usize, &String)| {
        let path =
            extension.path.clone().unwrap_or_default().join("skills").join(name).join("SKILL.md");
        let text = match extension.built_in_skills.get(index) {
            Some(text) => (*text).to_owned(),
            None => files::read_text(&path)?
                .with_context(|| format!("its skill {name} has no skills/{name}/SKILL.md"))?,
        };
        let Spec::Skill(skill) = spec::load(FileKind::Skill, &path, &text).into_result()? else {
            anyhow::bail!("{name} is no skill")
        };
        Ok(Skill {
            name: format!("{}__{name}", extension.id),
            description: skill.description.unwrap_or_default(),
            extension,
            index,
        })
    };
    extension.manifest.skills.iter().enumerate().map(load).collect()
}

pub fn for_agent<'a>(all: &'a [Extension], agent: &Path) -> Vec<Skill<'a>> {
    super::rivals::serving(all, agent).flat_map(|one| of(one).unwrap_or_default()).collect()
}

impl Skill<'_> {
    /// One of its files, as it was allowed.
    pub fn read(&self, file: &str) -> Result<String> {
        let Self { extension, index, .. } = self;
        let built_in = extension
            .built_in_skills
            .get(*index)
            .filter(|_| file == "SKILL.md")
            .map(|text| text.as_bytes().to_vec());
        let path = Path::new("skills").join(&extension.manifest.skills[*index]).join(file);
        match built_in
            .or_else(|| contents::read(extension.request.as_ref()?, &path))
            .map(String::from_utf8)
        {
            Some(Ok(text)) => Ok(text),
            _ => refuse!("the skill {} has no text file {file}", self.name),
        }
    }
}

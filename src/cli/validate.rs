//! `validate` and `schema`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;

use super::output::{BAD, GOOD, Output, plain};
use super::{Exit, Session, formats};
use crate::reconcile::validate;
use crate::source::{Scope, state_folder};
use crate::spec::{SCHEMAS, suggest, words};
use crate::text::count;

#[derive(Args)]
pub(super) struct ValidateArgs {
    /// Files or folders [default: this project, else those below this folder, and the home folder]
    paths: Vec<PathBuf>,
    /// Check what git is about to commit, for a pre-commit hook
    #[arg(long, conflicts_with = "paths")]
    staged: bool,
    /// text, github (annotations for GitHub Actions) or sarif
    #[arg(long, default_value = "text", conflicts_with = "json")]
    format: Format,
}

words! { Format { Text = "text", Github = "github", Sarif = "sarif" } }

#[derive(Args)]
pub(super) struct SchemaArgs {
    /// The schema to print [default: list them]
    #[arg(conflicts_with = "write")]
    name: Option<String>,
    /// Write every schema into this folder
    #[arg(long, value_name = "FOLDER")]
    pub write: Option<PathBuf>,
}

pub(super) fn validate(session: &Session, out: &mut Output, args: &ValidateArgs) -> Result<Exit> {
    let findings = if args.staged {
        validate::staged(session.env(), &session.folder, session.project().ok().flatten())?
    } else if args.paths.is_empty() {
        validate::scopes([session.home.scope()].into_iter().chain(projects_here(session, out)?))
    } else {
        validate::paths(&session.home, &args.paths)?
    };
    match args.format {
        Format::Text => return Ok(show(out, &findings)),
        Format::Sarif => out.json(&formats::sarif(&findings.diagnostics, &session.top())),
        Format::Github => {
            let top = session.top();
            findings
                .diagnostics
                .iter()
                .for_each(|found| out.line(formats::annotation(found, &top)));
        }
    }
    Ok(Exit::findings_if(findings.errors() > 0))
}

/// This project or, as at the top of a monorepo, those below.
fn projects_here(session: &Session, out: &mut Output) -> Result<Vec<Scope>> {
    if !session.is_in_project() {
        let below = validate::projects_below(&session.home, session.env(), &session.folder)?;
        if !below.is_empty() {
            return Ok(below.into_iter().collect());
        }
    }
    let project = session.project()?;
    if project.is_none() {
        out.warning("there is no project here, so only the home folder was checked; `dorkos init` makes one");
    }
    Ok(Vec::from_iter(project))
}

pub(super) fn show(out: &mut Output, findings: &validate::Findings) -> Exit {
    let errors = findings.errors();
    out.answer(findings, |out| {
        out.diagnostics(&findings.diagnostics);
        let warnings = count(findings.diagnostics.len() - errors, "warning");
        out.styled(
            if errors > 0 { BAD } else { GOOD },
            format_args!(
                "Checked {}: {}, {warnings}.",
                count(findings.files, "file"),
                count(errors, "error")
            ),
        );
    });
    Exit::findings_if(errors > 0)
}

pub(super) fn schema(out: &mut Output, args: &SchemaArgs) -> Result<Exit> {
    let names: Vec<_> = SCHEMAS.iter().map(|schema| schema.name).collect();
    if let Some(folder) = &args.write {
        let written = state_folder::write_schemas(folder)?;
        out.answer(&written, |out| {
            out.line(format_args!(
                "Wrote {} to {}.",
                count(written.len(), "schema"),
                folder.display()
            ))
        });
    } else if let Some(name) = &args.name {
        let schema = SCHEMAS.iter().find(|schema| schema.name == name);
        out.json(
            schema
                .with_context(|| {
                    format!("there is no schema `{name}`; {}", suggest::advice(name, &names))
                })?
                .json(),
        );
    } else {
        let all: serde_json::Map<_, _> =
            SCHEMAS.iter().map(|schema| (schema.name.to_owned(), schema.json().clone())).collect();
        out.answer(&all, |out| {
            out.table(&["NAME", "DESCRIBES"], all.iter().map(|(name, schema)| vec![plain(name), plain(schema["title"].as_str().unwrap_or_default())]));
            out.line("\n`dorkos schema NAME` prints one; `dorkos schema --write FOLDER` writes them all.");
        });
    }
    Ok(Exit::Fine)
}

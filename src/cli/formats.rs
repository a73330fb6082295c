//! Findings and plans in the forms that CI systems and pull requests take.

use std::fmt::Write as _;
use std::path::Path;

use serde_json::{Value, json};

use crate::diagnostic::Diagnostic;
use crate::reconcile::compare::Review;
use crate::source::git;
use crate::text::{count, one_line};

/// CI systems name a file from the top of its repository.
fn place(found: &Diagnostic, top: &Path) -> String {
    found.path.strip_prefix(top).unwrap_or(&found.path).to_string_lossy().into()
}

fn level(found: &Diagnostic) -> &'static str {
    if found.is_error() { "error" } else { "warning" }
}

/// A workflow command of GitHub Actions.
pub(super) fn annotation(found: &Diagnostic, top: &Path) -> String {
    let data = |text: &str| text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    let file = data(&place(found, top)).replace(':', "%3A").replace(',', "%2C");
    let Diagnostic { line, column, code, .. } = found;
    format!(
        "::{} file={file},line={line},col={column},endColumn={},title={code}::{}",
        level(found),
        column + found.width,
        data(&found.with_help())
    )
}

/// SARIF 2.1.0.
pub(super) fn sarif(diagnostics: &[Diagnostic], top: &Path) -> Value {
    let rules: std::collections::BTreeSet<_> = diagnostics.iter().map(|found| found.code).collect();
    let result = |found: &Diagnostic| {
        let uri = crate::text::uri_path(&place(found, top));
        let region = json!({ "startLine": found.line, "startColumn": found.column, "endColumn": found.column + found.width.max(1) });
        let file =
            json!({ "uri": if uri.starts_with('/') { format!("file://{uri}") } else { uri } });
        json!({ "ruleId": found.code, "level": level(found), "message": { "text": found.with_help() }, "locations": [{ "physicalLocation": { "artifactLocation": file, "region": region } }] })
    };
    let driver = json!({ "name": "dorkos", "version": env!("CARGO_PKG_VERSION"), "rules": rules.iter().map(|id| json!({ "id": id })).collect::<Value>() });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{ "tool": { "driver": driver }, "columnKind": "unicodeCodePoints", "results": diagnostics.iter().map(result).collect::<Value>() }],
    })
}

/// Text from a commit must not become markup, a link or a mention.
fn as_text(text: &str) -> String {
    let escape = |c: char| match c {
        '@' | '#' => format!("{c}&#8203;"),
        '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '&' | '~' | '$' => format!("\\{c}"),
        _ => c.into(),
    };
    one_line(text, usize::MAX).chars().map(escape).collect::<String>().replace("://", ":&#8203;//")
}

pub(super) fn markdown(review: &Review, top: &Path) -> String {
    let mut page = format!(
        "### dorkos plan: `{}` to `{}`\n\n",
        git::short(&review.from),
        git::short(&review.to)
    );
    if !review.diagnostics.is_empty() {
        let _ = writeln!(
            page,
            "**This commit would be rejected, for {}:**\n",
            count(review.diagnostics.len(), "error")
        );
        for found in &review.diagnostics {
            let _ = writeln!(
                page,
                "- {}",
                as_text(&format!("{}:{}: {}", place(found, top), found.line, found.with_help()))
            );
        }
        page += "\nIt changes:\n\n";
    }
    for change in &review.changes {
        let _ = writeln!(
            page,
            "- {} **{}**: {}",
            change.kind,
            as_text(&change.name),
            as_text(&change.detail).replace("permissions widen", "**permissions widen**")
        );
    }
    page + if review.changes.is_empty() { "Nothing that dorkos reads changes.\n" } else { "" }
}

//! Problems in a person's files, as data that any door can render.

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;

use crate::secret;
use crate::text::Digest;

/// A longer line is not shown. A piece of it could hold a secret without the name that gives it away.
const MAX_EXCERPT_BYTES: usize = 4096;

/// An error stops a file from loading; a warning does not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

/// One fault in one file. Lines and columns count from 1, columns in characters.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
pub struct Diagnostic {
    pub path: PathBuf,
    pub line: usize,
    pub column: usize,
    pub severity: Severity,
    pub code: &'static str,
    pub message: String,
    pub help: Option<String>,
    /// The faulty line, with secrets masked.
    pub excerpt: Option<String>,
    /// How many characters, from `column` on, are at fault.
    #[serde(skip)]
    pub width: usize,
}

impl Diagnostic {
    /// A fault of the file as a whole.
    pub fn new(
        severity: Severity,
        path: &Path,
        code: &'static str,
        message: impl Into<String>,
    ) -> Self {
        Self {
            path: path.to_owned(),
            line: 1,
            column: 1,
            severity,
            code,
            message: message.into(),
            help: None,
            excerpt: None,
            width: 0,
        }
    }

    /// Points the diagnostic at a byte range of the file's text.
    pub fn at(mut self, text: &str, span: Range<usize>) -> Self {
        let start = text.floor_char_boundary(span.start);
        let line_start = text[..start].rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let end = text.floor_char_boundary(span.end.min(line_start + line.len())).max(start);
        self.line = text[..line_start].matches('\n').count() + 1;
        self.column = text[line_start..start].chars().count() + 1;
        self.width = text[start..end].chars().count();
        self.excerpt = (line.len() <= MAX_EXCERPT_BYTES).then(|| secret::mask_assignments(line));
        self
    }

    /// Says what to do about it.
    pub fn help(&mut self, help: impl Into<String>) -> &mut Self {
        self.help = Some(help.into());
        self
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn with_help(&self) -> String {
        self.help.as_ref().map_or(self.message.clone(), |help| format!("{} ({help})", self.message))
    }

    /// The fault on one line, for a status row or a log entry.
    pub fn summary(&self) -> String {
        let file = self.path.file_name().unwrap_or_default().to_string_lossy();
        format!("{file}:{}: {}", self.line, self.with_help())
    }

    /// The fault with its excerpt, in ANSI colours, naming the file as `shown_path`.
    pub fn render(&self, shown_path: &str) -> String {
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let group = Group::with_title(level.primary_title(&self.message).id(self.code));
        let group = match &self.excerpt {
            Some(line) => {
                let offset =
                    |chars| line.char_indices().nth(chars).map_or(line.len(), |(at, _)| at);
                let span = offset(self.column - 1)..offset(self.column - 1 + self.width);
                let snippet = Snippet::source(line).line_start(self.line).path(shown_path);
                group.element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            None => {
                group.element(Origin::path(shown_path).line(self.line).char_column(self.column))
            }
        };
        let help = self.help.iter().map(|help| Level::HELP.message(crate::text::printable(help)));
        Renderer::styled().render(&[group.elements(help)])
    }
}

/// An operation could not go on because these files do not load.
#[derive(Debug)]
pub struct Invalid(pub Vec<Diagnostic>);

impl Invalid {
    /// Each error with its advice, for text that was never saved and so has no lines to show.
    pub fn without_places(&self) -> String {
        let errors = self.0.iter().filter(|found| found.is_error()).map(Diagnostic::with_help);
        errors.collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let errors: Vec<_> =
            self.0.iter().filter(|d| d.is_error()).map(Diagnostic::summary).collect();
        f.write_str(&errors.join("; "))
    }
}

impl std::error::Error for Invalid {}

/// A request that was understood and turned down, as opposed to one that failed.
#[derive(Debug)]
pub struct Refusal(pub String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Refusal {}

/// Something that was asked for by its id, and is not there.
#[derive(Debug)]
pub struct Missing(pub String);

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "there is no {}", self.0)
    }
}

impl std::error::Error for Missing {}

/// An edit was made on an older version of a file than is there now.
#[derive(Debug)]
pub struct Stale(PathBuf);

impl Stale {
    /// Fails unless `content` is what the editor had `seen`, if they say.
    pub fn check(path: &Path, content: &str, seen: Option<&Digest>) -> Result<(), Self> {
        if seen.is_some_and(|seen| *seen != Digest::of(content)) {
            Err(Self(path.into()))
        } else {
            Ok(())
        }
    }
}

impl fmt::Display for Stale {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} has changed since you loaded it, so nothing was saved", self.0.display())
    }
}

impl std::error::Error for Stale {}

/// Returns early with a [`Refusal`].
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::diagnostic::Refusal(format!($($message)*)).into())
    };
}
pub(crate) use refuse;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_count_characters_not_bytes() {
        let text = "a: 1\r\n名前: 値です\r\n";
        let start = text.find('値').unwrap();
        let found =
            Diagnostic::new(Severity::Error, Path::new("f"), "x", "m").at(text, start..text.len());
        assert_eq!((found.line, found.column, found.width), (2, 5, 3));
        assert_eq!(found.excerpt.as_deref(), Some("名前: 値です"));
        assert!(found.render("f").contains("f:2:5"));
    }
}

//! Expands a word: braces, `~`, variables, substitutions, splitting and wildcards.

use brush_parser::ParserOptions;
use brush_parser::word::{
    self, BraceExpressionMember, BraceExpressionOrText, Parameter, ParameterExpr, SpecialParameter,
    TildeExpr, WordPiece, WordPieceWithSource,
};

use super::{Shell, UNKNOWN};
use crate::guard::{Denial, Judged, MAX_COMMAND_BYTES};

const MOST_ALTERNATIVES: usize = 1024;

/// One argument in the making.
#[derive(Default)]
struct Field {
    text: String,
    /// The text with whatever was quoted escaped.
    pattern: String,
    has_wildcard: bool,
    /// Quotes make an argument even of nothing.
    is_quoted: bool,
}

struct Fields(Vec<Field>);

impl Fields {
    fn push(&mut self, text: &str, is_quoted: bool) {
        let field = self.0.last_mut().expect("there is always a field under way");
        field.text += text;
        field.is_quoted |= is_quoted;
        field.has_wildcard |= !is_quoted && text.contains(['*', '?', '[', '(']);
        field.pattern += &if is_quoted { glob::Pattern::escape(text) } else { text.to_owned() };
    }

    /// Each value after the first starts a new argument, and so does a space outside quotes.
    fn push_values(&mut self, values: &[String], is_quoted: bool) {
        let parts = values
            .iter()
            .flat_map(|value| value.split(|c: char| !is_quoted && c.is_ascii_whitespace()));
        for (index, part) in parts.enumerate() {
            self.0.extend((index > 0).then(Field::default));
            self.push(part, is_quoted);
        }
    }

    fn bytes(&self) -> usize {
        self.0.iter().map(|field| field.text.len() + 1).sum()
    }
}

fn unreadable(error: brush_parser::WordParseError) -> Denial {
    Denial::tangled(format_args!(
        "a word does not parse ({})",
        crate::text::one_line(&error.to_string(), 80)
    ))
}

impl Shell<'_> {
    /// The arguments that a word becomes.
    pub(super) fn fields(&mut self, word: &str) -> Judged<Vec<String>> {
        let has_braces = word.contains('{') && (word.contains(',') || word.contains(".."));
        let braces = has_braces
            .then(|| word::parse_brace_expansions(word, &ParserOptions::default()).ok()?)
            .flatten();
        let mut arguments = Vec::new();
        for word in
            braces.map_or_else(|| Ok(vec![word.to_owned()]), |parts| alternatives(&parts))?
        {
            let pieces = word::parse(&word, &ParserOptions::default()).map_err(unreadable)?;
            for field in self.expand(&word, &pieces, false)?.0 {
                let found =
                    if field.has_wildcard { self.matching(&field.pattern) } else { Vec::new() };
                let stays = found.is_empty() && (field.is_quoted || !field.text.is_empty());
                arguments.extend(found.into_iter().chain(stays.then_some(field.text)));
            }
        }
        Ok(arguments)
    }

    /// A word where nothing is split or matched, as on the right of `=`.
    pub(super) fn text(&mut self, word: &str) -> Judged<String> {
        self.joined(word, &word::parse(word, &ParserOptions::default()).map_err(unreadable)?)
    }

    /// Text in which quotes mean nothing, as in a heredoc.
    pub(super) fn document(&mut self, text: &str) -> Judged<String> {
        if !text.contains(['$', '`']) {
            return Ok(text.into());
        }
        self.joined(
            text,
            &word::parse_heredoc(text, &ParserOptions::default()).map_err(unreadable)?,
        )
    }

    fn joined(&mut self, source: &str, pieces: &[WordPieceWithSource]) -> Judged<String> {
        Ok(self
            .expand(source, pieces, true)?
            .0
            .into_iter()
            .map(|field| field.text)
            .collect::<Vec<_>>()
            .join(" "))
    }

    fn expand(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        is_quoted: bool,
    ) -> Judged<Fields> {
        let mut fields = Fields(vec![Field::default()]);
        self.nested(|shell| shell.add(source, pieces, is_quoted, &mut fields)).map(|()| fields)
    }

    fn add(
        &mut self,
        source: &str,
        pieces: &[WordPieceWithSource],
        is_quoted: bool,
        fields: &mut Fields,
    ) -> Judged {
        for piece in pieces {
            match &piece.piece {
                WordPiece::Text(text) => fields.push(text, is_quoted),
                WordPiece::SingleQuotedText(text) => fields.push(text, true),
                WordPiece::AnsiCQuotedText(text) => {
                    fields.push(&text.replace("\\n", "\n").replace("\\'", "'"), true)
                }
                WordPiece::EscapeSequence(escape) => fields.push(
                    escape.strip_prefix('\\').unwrap_or(escape).trim_start_matches('\n'),
                    true,
                ),
                WordPiece::DoubleQuotedSequence(inner)
                | WordPiece::GettextDoubleQuotedSequence(inner) => {
                    fields.push("", true);
                    self.add(source, inner, true, fields)?;
                }
                WordPiece::TildeExpansion(tilde) => fields.push(&self.tilde(tilde), true),
                WordPiece::CommandSubstitution(script)
                | WordPiece::BackquotedCommandSubstitution(script) => {
                    let printed = self.subshell(|shell| shell.script(script, None))?;
                    fields.push_values(
                        &[printed.as_deref().unwrap_or(UNKNOWN).trim_end_matches('\n').into()],
                        is_quoted,
                    );
                }
                WordPiece::ArithmeticExpression(sum) => {
                    self.document(&sum.value).map(|_| fields.push(UNKNOWN, true))?
                }
                WordPiece::ParameterExpansion(expression) => {
                    let values = self.parameter(
                        expression,
                        source.get(piece.start_index + 1..piece.end_index).unwrap_or_default(),
                    )?;
                    fields.push_values(&values.unwrap_or(vec![UNKNOWN.into()]), is_quoted);
                    // `a=$a$a`, repeated, would double until the memory is gone.
                    if fields.bytes() > 4 * MAX_COMMAND_BYTES {
                        return Err(Denial::tangled("a variable grows too long"));
                    }
                }
            }
        }
        Ok(())
    }

    fn tilde(&self, tilde: &TildeExpr) -> String {
        let variable = |name| self.variable(name).map(|values| values.concat());
        let expanded = match tilde {
            TildeExpr::Home => variable("HOME"),
            TildeExpr::UserHome(user) => {
                variable("HOME").filter(|home| home.ends_with(&format!("/{user}")))
            }
            TildeExpr::WorkingDir => variable("PWD"),
            _ => variable("OLDPWD"),
        };
        expanded.unwrap_or(format!("/{UNKNOWN}"))
    }

    /// `written` is the expression without its `$`.
    fn parameter(
        &mut self,
        expression: &ParameterExpr,
        written: &str,
    ) -> Judged<Option<Vec<String>>> {
        match expression {
            ParameterExpr::Parameter { parameter, indirect: false } => Ok(self.value_of(parameter)),
            ParameterExpr::UseDefaultValues { parameter, default_value: fallback, .. }
            | ParameterExpr::AssignDefaultValues { parameter, default_value: fallback, .. } => {
                let fallback = fallback.as_ref().map(|word| self.text(word)).transpose()?;
                Ok(self
                    .value_of(parameter)
                    .or(fallback.filter(|text| !text.is_empty()).map(|text| vec![text])))
            }
            ParameterExpr::IndicateErrorIfNullOrUnset { parameter, .. } => {
                self.document(written).map(|_| self.value_of(parameter))
            }
            // Its value is not followed, but any command in it runs.
            _ => self.document(written).map(|_| None),
        }
    }

    fn value_of(&self, parameter: &Parameter) -> Option<Vec<String>> {
        let one =
            |values: &[String], index: usize| values.get(index).map(|value| vec![value.clone()]);
        match parameter {
            Parameter::Named(name) => one(&self.variable(name)?, 0),
            Parameter::NamedWithIndex { name, index } => {
                one(&self.variable(name)?, index.parse().ok()?)
            }
            Parameter::NamedWithAllIndices { name, .. } => self.variable(name),
            Parameter::Positional(number) => {
                one(self.state.arguments.as_ref()?, (*number as usize).checked_sub(1)?)
            }
            Parameter::Special(SpecialParameter::AllPositionalParameters { .. }) => {
                self.state.arguments.as_deref().map(Vec::from)
            }
            Parameter::Special(_) => None,
        }
    }

    pub(in crate::guard) fn variable(&self, name: &str) -> Option<Vec<String>> {
        let places = &self.findings.places;
        let folder = match name {
            "PWD" => &self.state.folder,
            "OLDPWD" => self.state.earlier_folders.last()?,
            _ if self.state.variables.contains_key(name) => {
                return Some(self.state.variables[name].to_vec());
            }
            "DORK_HOME" => places.home.root(),
            _ => return places.env.get(name).map(|value| vec![value.into()]),
        };
        Some(vec![folder.to_string_lossy().into()])
    }
}

/// The words that braces make. Of a sequence, its ends will do.
fn alternatives(parts: &[BraceExpressionOrText]) -> Judged<Vec<String>> {
    parts.iter().try_fold(vec![String::new()], |starts, part| {
        let member = |member: &BraceExpressionMember| match member {
            BraceExpressionMember::NumberSequence { start, end, .. } => {
                Ok(vec![start.to_string(), end.to_string()])
            }
            BraceExpressionMember::CharSequence { start, end, .. } => {
                Ok(vec![start.to_string(), end.to_string()])
            }
            BraceExpressionMember::Child(parts) => alternatives(parts),
        };
        let endings = match part {
            BraceExpressionOrText::Text(text) => vec![text.clone()],
            BraceExpressionOrText::Expr(members) => {
                members.iter().map(member).collect::<Judged<Vec<_>>>()?.concat()
            }
        };
        if starts.len() * endings.len() > MOST_ALTERNATIVES {
            return Err(Denial::tangled(format_args!(
                "its braces make more than {MOST_ALTERNATIVES} words"
            )));
        }
        Ok(starts
            .iter()
            .flat_map(|start| endings.iter().map(move |ending| format!("{start}{ending}")))
            .collect())
    })
}

//! Walks a command line as a shell would run it, without running anything. Every branch is taken.

mod wildcards;
mod words;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use brush_parser::ast::{
    self, Command, CommandPrefixOrSuffixItem as Item, CompoundCommand, CompoundList,
    ExtendedTestExpr, IoFileRedirectKind as Direction, IoFileRedirectTarget as Target, IoRedirect,
};
use brush_parser::{Parser, ParserOptions};
pub(super) use wildcards::matches;

use super::{Denial, Findings, Judged, MAX_COMMAND_BYTES, PersonsCommand, programs};

const MOST_COMMANDS: usize = 2000;
const DEEPEST: usize = 24;
/// Stands in a word for what only running the command would tell.
pub(super) const UNKNOWN: &str = "…";

/// What goes through a pipe, as far as that is known.
pub(super) type Stream = Option<String>;

pub(super) struct Shell<'a> {
    pub findings: &'a mut Findings,
    pub persons: PersonsCommand,
    pub state: State,
    commands: usize,
    depth: usize,
}

/// What a subshell has a copy of.
#[derive(Clone, Default)]
pub(super) struct State {
    pub folder: PathBuf,
    pub earlier_folders: Vec<PathBuf>,
    /// A plain variable is an array of one.
    pub variables: HashMap<String, Rc<[String]>>,
    /// From `$1` on; absent if they are not known.
    pub arguments: Option<Rc<[String]>>,
    pub wildcards_match_dots: bool,
    functions: HashMap<String, Rc<ast::FunctionBody>>,
}

pub(super) fn judge(
    command: &str,
    folder: &Path,
    findings: &mut Findings,
    persons: PersonsCommand,
) -> Judged {
    let state = State { folder: folder.into(), ..State::default() };
    Shell { findings, persons, state, commands: 0, depth: 0 }.script(command, None).map(drop)
}

fn parse(text: &str) -> Result<ast::Program, brush_parser::ParseError> {
    Parser::new(without_prose_brackets(text).as_bytes(), &ParserOptions::default()).parse_program()
}

/// In `$(cat <<'EOF' … )`, the usual way to give a commit message, the parser would pair the prose's
/// own quotes and brackets. They mean nothing there, so they are blanked.
fn without_prose_brackets(text: &str) -> String {
    let (mut plain, mut awaited) = (String::new(), None);
    for line in text.split_inclusive('\n') {
        match awaited {
            Some((end, _)) if line.trim().trim_end_matches([')', '"']) == end => awaited = None,
            Some((_, is_quoted)) if is_quoted || !line.contains(['$', '`']) => {
                plain += &line.replace(['(', ')', '"', '\'', '`', '\\'], " ");
                continue;
            }
            Some(_) => {}
            None => {
                let marker = line
                    .rsplit_once("$(cat <<")
                    .map(|(_, marker)| marker.trim_start_matches('-').trim());
                awaited = marker
                    .map(|marker| {
                        (marker.trim_matches(['"', '\'']), marker.starts_with(['"', '\'']))
                    })
                    .filter(|(end, _)| !end.contains(' '));
            }
        }
        plain += line;
    }
    plain
}

impl Shell<'_> {
    pub(super) fn path(&self, word: &str) -> PathBuf {
        self.state.folder.join(word)
    }

    pub(super) fn script(&mut self, text: &str, input: Stream) -> Judged<Stream> {
        if text.len() > MAX_COMMAND_BYTES {
            return Err(Denial::tangled(format_args!(
                "it is longer than {} KiB",
                MAX_COMMAND_BYTES >> 10
            )));
        }
        let program = parse(text)
            .map_err(|error| Denial::tangled(format_args!("it does not parse ({error})")))?;
        self.lists(&program.complete_commands, input)
    }

    /// Does `work` one level down.
    pub(super) fn nested<T>(&mut self, work: impl FnOnce(&mut Self) -> Judged<T>) -> Judged<T> {
        if self.depth == DEEPEST {
            return Err(Denial::tangled(format_args!("it nests more than {DEEPEST} deep")));
        }
        self.depth += 1;
        let result = work(self);
        self.depth -= 1;
        result
    }

    /// Does `work`, and forgets the folder and variables that it set.
    pub(super) fn subshell<T>(&mut self, work: impl FnOnce(&mut Self) -> Judged<T>) -> Judged<T> {
        let outer = self.state.clone();
        let result = work(self);
        self.state = outer;
        result
    }

    fn lists<'l>(
        &mut self,
        lists: impl IntoIterator<Item = &'l CompoundList>,
        input: Stream,
    ) -> Judged<Stream> {
        self.nested(|shell| {
            let mut output: Stream = None;
            for (_, pipeline) in
                lists.into_iter().flat_map(|list| &list.0).flat_map(|item| item.0.iter())
            {
                let printed = match &pipeline.seq[..] {
                    [alone] => shell.command(alone, input.clone())?,
                    stages => stages.iter().try_fold(input.clone(), |piped, stage| {
                        shell.subshell(|shell| shell.command(stage, piped))
                    })?,
                };
                printed.into_iter().for_each(|text| output.get_or_insert_default().push_str(&text));
            }
            Ok(output.filter(|text| text.len() <= MAX_COMMAND_BYTES))
        })
    }

    fn command(&mut self, command: &Command, input: Stream) -> Judged<Stream> {
        match command {
            Command::Simple(simple) => self.simple(simple, input),
            Command::Compound(compound, redirects) => {
                self.compound(compound, redirects.as_ref(), input)
            }
            Command::ExtendedTest(test, redirects) => {
                self.redirects(redirects.as_ref(), input)?;
                self.test(&test.expr).map(|()| None)
            }
            // It may be called where we do not see it, so it is judged as it stands too.
            Command::Function(function) => {
                self.call(&function.body, None, None)?;
                self.state
                    .functions
                    .insert(function.fname.value.clone(), function.body.clone().into());
                Ok(None)
            }
        }
    }

    fn call(
        &mut self,
        body: &ast::FunctionBody,
        arguments: Option<&[String]>,
        input: Stream,
    ) -> Judged<Stream> {
        self.subshell(|shell| {
            shell.state.arguments = arguments.map(Into::into);
            shell.compound(&body.0, body.1.as_ref(), input)
        })
    }

    fn compound(
        &mut self,
        compound: &CompoundCommand,
        redirects: Option<&ast::RedirectList>,
        input: Stream,
    ) -> Judged<Stream> {
        let input = self.redirects(redirects, input)?;
        match compound {
            CompoundCommand::BraceGroup(group) => self.lists([&group.list], input),
            CompoundCommand::Subshell(inner) => {
                self.subshell(|shell| shell.lists([&inner.list], input))
            }
            CompoundCommand::Coprocess(inner) => {
                self.nested(|shell| shell.command(&inner.body, None))
            }
            // The parser takes `( (…) )`, two subshells, for a sum.
            CompoundCommand::Arithmetic(sum) => match parse(&sum.expr.value) {
                Ok(inner) => self.subshell(|shell| shell.lists(&inner.complete_commands, input)),
                Err(_) => self.document(&sum.expr.value).map(|_| None),
            },
            CompoundCommand::ArithmeticForClause(counted) => {
                for part in [&counted.initializer, &counted.condition, &counted.updater]
                    .into_iter()
                    .flatten()
                {
                    self.document(&part.value)?;
                }
                self.lists([&counted.body.list], input)
            }
            CompoundCommand::IfClause(choice) => {
                let others = choice
                    .elses
                    .iter()
                    .flatten()
                    .flat_map(|other| other.condition.iter().chain([&other.body]));
                self.lists([&choice.condition, &choice.then].into_iter().chain(others), input)
            }
            CompoundCommand::CaseClause(choice) => {
                self.text(&choice.value.value)?;
                self.lists(choice.cases.iter().filter_map(|case| case.cmd.as_ref()), input)
            }
            CompoundCommand::ForClause(each) => {
                let values = match &each.values {
                    Some(words) => words
                        .iter()
                        .map(|word| self.fields(&word.value))
                        .collect::<Judged<Vec<_>>>()?
                        .concat(),
                    None => self.state.arguments.as_deref().unwrap_or_default().to_vec(),
                };
                self.for_each(values, |shell, value| {
                    shell.state.variables.insert(each.variable_name.clone(), [value].into());
                    shell.lists([&each.body.list], input.clone()).map(drop)
                })
            }
            // One round for each line, which is what `read` takes.
            CompoundCommand::WhileClause(repeat) | CompoundCommand::UntilClause(repeat) => {
                let lines = input.iter().flat_map(|text| text.lines()).map(str::to_owned).collect();
                self.for_each(lines, |shell, line| {
                    shell.lists([&repeat.0], Some(line))?;
                    shell.lists([&repeat.1.list], None).map(drop)
                })
            }
        }
    }

    /// At least one round, and for many values only those that matter.
    pub(super) fn for_each(
        &mut self,
        values: Vec<String>,
        mut round: impl FnMut(&mut Self, String) -> Judged,
    ) -> Judged<Stream> {
        let values = if values.is_empty() { vec![UNKNOWN.into()] } else { self.sample(values) };
        values.into_iter().try_for_each(|value| round(self, value)).map(|()| None)
    }

    fn test(&mut self, test: &ExtendedTestExpr) -> Judged {
        match test {
            ExtendedTestExpr::And(left, right) | ExtendedTestExpr::Or(left, right) => {
                self.test(left).and_then(|()| self.test(right))
            }
            ExtendedTestExpr::Not(inner) | ExtendedTestExpr::Parenthesized(inner) => {
                self.test(inner)
            }
            ExtendedTestExpr::UnaryTest(_, word) => self.text(&word.value).map(drop),
            ExtendedTestExpr::BinaryTest(_, left, right) => {
                self.text(&left.value).and_then(|_| self.text(&right.value)).map(drop)
            }
        }
    }

    fn simple(&mut self, simple: &ast::SimpleCommand, mut input: Stream) -> Judged<Stream> {
        let (mut words, mut assigned) = (Vec::new(), Vec::new());
        let name = simple.word_or_name.clone().map(Item::Word);
        let (before, after) = (
            simple.prefix.iter().flat_map(|prefix| &prefix.0),
            simple.suffix.iter().flat_map(|suffix| &suffix.0),
        );
        for item in before.chain(&name).chain(after) {
            let declares = |words: &[String]| {
                words.first().is_none_or(|name| {
                    ["export", "local", "declare", "readonly", "typeset"].contains(&name.as_str())
                })
            };
            match item {
                Item::IoRedirect(redirect) => input = self.redirect(redirect, input)?,
                Item::AssignmentWord(assignment, _) if declares(&words) => {
                    assigned.push(self.assignment(assignment)?)
                }
                Item::AssignmentWord(_, word) | Item::Word(word) => {
                    words.extend(self.fields(&word.value)?)
                }
                Item::ProcessSubstitution(_, inner) => {
                    input = self.subshell(|shell| shell.lists([&inner.list], None))?.or(input);
                    words.push("/dev/stdin".into());
                }
            }
        }
        // One that is set for a single command outlasts it here, which errs towards refusing.
        self.state.variables.extend(assigned);
        match words.first().and_then(|name| self.state.functions.remove_entry(name)) {
            // It is out of the table during the call, which ends any recursion.
            Some((name, body)) => {
                let output = self.call(&body, Some(&words[1..]), input);
                self.state.functions.insert(name, body);
                output
            }
            None => self.run(&words, input),
        }
    }

    /// Judges one program with its arguments.
    pub(super) fn run(&mut self, words: &[String], input: Stream) -> Judged<Stream> {
        self.commands += 1;
        if self.commands > MOST_COMMANDS {
            return Err(Denial::tangled(format_args!(
                "it holds more than {MOST_COMMANDS} commands"
            )));
        }
        let Some((program, arguments)) = words.split_first() else { return Ok(None) };
        self.nested(|shell| programs::judge(shell, program, arguments, input))
    }

    fn assignment(&mut self, assignment: &ast::Assignment) -> Judged<(String, Rc<[String]>)> {
        let values = match &assignment.value {
            ast::AssignmentValue::Scalar(word) => vec![self.text(&word.value)?],
            ast::AssignmentValue::Array(items) => items
                .iter()
                .map(|(_, word)| self.fields(&word.value))
                .collect::<Judged<Vec<_>>>()?
                .concat(),
        };
        let name = assignment.name.to_string();
        let earlier = self
            .state
            .variables
            .get(&name)
            .filter(|_| assignment.append)
            .map_or(&[][..], |earlier| earlier);
        let values = match (&assignment.value, earlier) {
            (ast::AssignmentValue::Scalar(_), [earlier]) => vec![earlier.clone() + &values[0]],
            _ => [earlier, &values].concat(),
        };
        Ok((name, values.into()))
    }

    fn redirects(
        &mut self,
        redirects: Option<&ast::RedirectList>,
        input: Stream,
    ) -> Judged<Stream> {
        redirects
            .iter()
            .flat_map(|list| &list.0)
            .try_fold(input, |input, redirect| self.redirect(redirect, input))
    }

    /// Returns the command's input as it is after this.
    fn redirect(&mut self, redirect: &IoRedirect, input: Stream) -> Judged<Stream> {
        match redirect {
            IoRedirect::HereDocument(_, here) if here.requires_expansion => {
                self.document(&here.doc.value).map(Some)
            }
            IoRedirect::HereDocument(_, here) => Ok(Some(here.doc.value.clone())),
            IoRedirect::HereString(_, word) => self.text(&word.value).map(Some),
            IoRedirect::File(_, _, Target::Fd(_)) => Ok(input),
            IoRedirect::File(_, _, Target::ProcessSubstitution(_, inner)) => {
                self.subshell(|shell| shell.lists([&inner.list], None))
            }
            IoRedirect::File(
                _,
                Direction::Read | Direction::DuplicateInput,
                Target::Filename(word) | Target::Duplicate(word),
            ) => {
                self.fields(&word.value)?
                    .iter()
                    .for_each(|file| self.findings.reach(&self.state.folder.join(file)));
                Ok(None)
            }
            IoRedirect::File(_, _, Target::Duplicate(word))
                if word.value.chars().all(|c| c.is_ascii_digit() || c == '-') =>
            {
                Ok(input)
            }
            IoRedirect::File(_, _, Target::Filename(word) | Target::Duplicate(word))
            | IoRedirect::OutputAndError(word, _) => self
                .fields(&word.value)?
                .iter()
                .try_for_each(|file| self.write(file))
                .map(|()| input),
        }
    }

    pub(super) fn write(&mut self, file: &str) -> Judged {
        if ["", "-", "/dev/null"].contains(&file) {
            Ok(())
        } else {
            self.findings.write(&self.path(file))
        }
    }

    pub(super) fn remove(&mut self, file: &str) -> Judged {
        if file.is_empty() { Ok(()) } else { self.findings.remove(&self.path(file)) }
    }
}

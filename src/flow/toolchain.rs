//! The commands with which a project is built and tested, as far as its files tell.

use serde::Serialize;
use serde_json::Value;

use crate::source::{Scope, files};

#[derive(Debug, Default, Serialize)]
pub struct Toolchain {
    /// Each is allowed with any arguments.
    pub commands: Vec<String>,
    /// What checks the work.
    pub check: Option<String>,
}

/// A file that gives a toolchain away, and its commands. The first runs the tests.
const SIGNS: &[(&str, &[&str])] = &[
    ("Cargo.toml", &["cargo test", "cargo build", "cargo check", "cargo clippy", "cargo fmt"]),
    ("go.mod", &["go test ./...", "go test", "go build", "go vet", "gofmt"]),
    ("gradlew", &["./gradlew test", "./gradlew build"]),
    ("pom.xml", &["mvn test", "mvn compile"]),
    ("mix.exs", &["mix test", "mix compile", "mix format"]),
    ("Package.swift", &["swift test", "swift build"]),
    ("Rakefile", &["bundle exec rake test", "bundle exec rspec"]),
];

impl Toolchain {
    pub fn of(project: &Scope) -> Self {
        let (text, has) = (
            |file: &str| files::read_text(&project.path(file)).ok().flatten(),
            |file: &str| project.path(file).exists(),
        );
        let mut found = Self::default();
        let mut add = |commands: Vec<String>, check: Option<String>| {
            found.commands.extend(commands);
            found.check = found.check.take().or(check);
        };
        let targets = ["test", "check", "build", "lint"].into_iter().filter(|target| {
            text("Makefile").is_some_and(|text| {
                text.lines().any(|line| line.starts_with(&format!("{target}:")))
            })
        });
        let make: Vec<_> = targets.map(|target| format!("make {target}")).collect();
        add(
            make.clone(),
            make.into_iter().find(|command| command == "make test" || command == "make check"),
        );
        for (_, commands) in SIGNS.iter().filter(|(file, _)| has(file)) {
            add(
                commands.iter().map(|command| (*command).into()).collect(),
                Some(commands[0].into()),
            );
        }
        if let Some(package) =
            text("package.json").and_then(|text| serde_json::from_str::<Value>(&text).ok())
        {
            let managers = [
                ("pnpm-lock.yaml", "pnpm", "pnpm install --frozen-lockfile"),
                ("yarn.lock", "yarn", "yarn install --frozen-lockfile"),
                ("bun.lock", "bun", "bun install --frozen-lockfile"),
                ("package-lock.json", "npm", "npm ci"),
            ];
            let locked = managers.into_iter().find(|(lock, ..)| has(lock));
            let (manager, install) = locked
                .map_or(("npm", None), |(_, manager, install)| (manager, Some(install.to_owned())));
            let scripts = ["test", "build", "lint", "typecheck", "check", "format"]
                .into_iter()
                .filter(|script| package["scripts"][script].is_string());
            let mut commands: Vec<_> =
                scripts.map(|script| format!("{manager} run {script}")).collect();
            let tests = package["scripts"]["test"]
                .as_str()
                .filter(|script| !script.contains("no test specified"))
                .map(|_| format!("{manager} run test"));
            commands.extend(tests.iter().map(|_| format!("{manager} test")).chain(install.clone()));
            // A worktree starts with no node_modules.
            add(
                commands,
                tests.map(|tests| {
                    install.map_or(tests.clone(), |install| format!("{install} && {tests}"))
                }),
            );
        }
        if has("pyproject.toml") || has("pytest.ini") || has("setup.py") {
            let runner = [("uv.lock", "uv run pytest"), ("poetry.lock", "poetry run pytest")]
                .into_iter()
                .find(|(lock, _)| has(lock))
                .map_or("python3 -m pytest", |(_, runner)| runner);
            add(vec![runner.into()], Some(runner.into()));
        }
        found
    }
}

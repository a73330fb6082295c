//! Claims about this repository itself.

use std::fs;
use std::path::Path;

use crate::support::{REPOSITORY, World};

#[test]
fn committed_schemas_are_current() {
    let folder = Path::new(REPOSITORY).join("schemas");
    for schema in dorkos::spec::SCHEMAS {
        let committed = fs::read_to_string(folder.join(schema.file_name())).unwrap_or_default();
        assert!(
            committed == schema.text(),
            "{} is stale; run `cargo run -- schema --write schemas`",
            schema.file_name()
        );
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), dorkos::spec::SCHEMAS.len());
}

#[test]
fn our_own_project_and_the_examples_are_valid() {
    let examples = fs::read_dir(Path::new(REPOSITORY).join("examples"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for project in examples.chain([REPOSITORY.into()]) {
        let findings = World::new().json(&["validate", "--dir", project.to_str().unwrap()]);
        assert_eq!(findings["diagnostics"], serde_json::json!([]));
        assert!(findings["files"].as_u64().unwrap() >= 3, "{project:?}");
    }
}

#[test]
fn imports_never_go_up_the_layers() {
    let src = Path::new(REPOSITORY).join("src");
    // lib.rs lists the modules top first, with a comment above each layer.
    let (mut layer, mut layers) = (0, std::collections::HashMap::new());
    let listing = fs::read_to_string(src.join("lib.rs")).unwrap();
    for line in listing.lines() {
        layer += i32::from(line.starts_with("// "));
        layers
            .extend(line.strip_prefix("pub mod ").map(|name| (name.trim_end_matches(';'), layer)));
    }
    let import = regex::Regex::new(r"crate::(\{[^;]*\}|\w+)").unwrap();
    for entry in walkdir::WalkDir::new(&src)
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.path().extension().is_some_and(|e| e == "rs"))
    {
        let module = Path::new(entry.path().strip_prefix(&src).unwrap().iter().next().unwrap())
            .file_stem()
            .unwrap();
        let Some(own) = layers.get(module.to_str().unwrap()) else { continue };
        for found in import.captures_iter(&fs::read_to_string(entry.path()).unwrap()) {
            for name in found[1].split(|c: char| !c.is_alphanumeric() && c != '_') {
                assert!(
                    layers.get(name).is_none_or(|used| used >= own),
                    "{} imports {name}",
                    entry.path().display()
                );
            }
        }
    }
}

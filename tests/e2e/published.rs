//! Files that other people wrote, read in place, since they are not ours to ship.

use crate::model::setting;
use crate::support::World;

#[test]
fn real_skills_load() {
    let findings = World::new()
        .ok(&["validate", "--json", setting("PUBLISHED").join("corpus").to_str().unwrap()])
        .json();
    assert_eq!(findings["files"], 120);
}

#[test]
fn the_files_of_the_typescript_dorkos_load_unchanged() {
    let (world, samples) = (World::new(), setting("PUBLISHED").join("samples"));
    let files = walkdir::WalkDir::new(samples.join("dorkos"))
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    let files: Vec<_> = files
        .chain([samples.join("flow/config.json")])
        .filter(|path| path.extension().is_some_and(|e| e == "json"))
        .collect();
    let args =
        ["validate", "--json"].into_iter().chain(files.iter().map(|path| path.to_str().unwrap()));
    assert_eq!(world.ok(&args.collect::<Vec<_>>()).json()["files"], 11);

    for name in ["config.json", "config-0.62.json"] {
        let original = world.read(samples.join("dorkos").join(name));
        world.write(world.home("config.json"), &original);
        assert!(world.daemon(&[]).stop());
        world.ok(&["config", "set", "scheduler.retentionCount", "7"]);
        assert_eq!(
            world.read(world.home("config.json")),
            original.replace("\"retentionCount\": 100", "\"retentionCount\": 7")
        );
    }
}

//! When an agent asks, what it answers, and how it is told to write.

use super::*;

/// What a doubt can leave on its item: a question, a comment, and a line in the account for the reviewer.
const ASKED: &str = "Its agent asks";
const POSTED: &str = "Assumed: Whisper";
const LISTED: &str = "- Whisper";

#[track_caller]
fn assert_traces(mut dials: Value, stage: &str, doubt: &Value, expected: &[&str]) {
    dials["autonomy.default"] = "manual".into();
    let work = if stage == "verify" { commits("work").into() } else { vec![says("Thought.")] };
    let (world, _model) = ticked(&dials, stage, [vec![doubt.clone()], work].concat());
    let text = world.read(item_file("A-1"));
    assert!(text.contains(ASKED) || text.contains(&format!("Finished {stage}")), "{text}");
    let traces: Vec<_> =
        [ASKED, POSTED, LISTED].into_iter().filter(|trace| text.contains(trace)).collect();
    assert_eq!(traces, expected, "{dials}: {text}");
}

#[test]
fn a_safe_choice_is_made_silently_unless_it_is_on_the_floor() {
    let (safe, outward) = (doubt(true, true, &[]), doubt(true, true, &["outward-facing"]));
    for (dials, doubt, traces) in [
        (json!({}), &safe, &[][..]),
        (json!({"involvement.calibration.proceedSilentlyWhen": ["confident"]}), &safe, &[POSTED]),
        (json!({}), &outward, &[ASKED]),
        (json!({"involvement.calibration.alwaysAsk": ["scope-change"]}), &outward, &[]),
    ] {
        assert_traces(dials, "ideate", doubt, traces);
    }
}

#[test]
fn an_unsure_choice_is_asked_or_logged_by_its_stage() {
    for (dials, stage, traces) in [
        (json!({}), "ideate", &[ASKED][..]),
        (
            json!({"involvement.calibration.stageBias.intake": "proceed-and-log"}),
            "ideate",
            &[POSTED],
        ),
        (json!({}), "verify", &[POSTED, LISTED]),
        (json!({"involvement.calibration.stageBias.execution": "ask"}), "verify", &[ASKED]),
        (json!({"involvement.calibration.assumptionLog.artifact": false}), "verify", &[POSTED]),
        (
            json!({"involvement.calibration.assumptionLog.ticketComment": "never"}),
            "verify",
            &[LISTED],
        ),
    ] {
        assert_traces(dials, stage, &doubt(true, false, &[]), traces);
    }
}

#[test]
fn a_comment_is_answered_if_it_is_for_the_agent() {
    let (addressed, unclear) = ("@flow Why is that?", "Why is that?");
    for (dials, comment, answers) in [
        (json!({}), addressed, 1),
        (json!({"comments.respondWhen": "never"}), addressed, 0),
        (json!({}), unclear, 0),
        (json!({"comments.respondWhen": "always"}), unclear, 1),
        (json!({"comments.ambiguousBias": "engage"}), unclear, 1),
    ] {
        let (world, _model) = project(nested(&dials), vec![says("BECAUSE")]);
        let file = item_file("A-1");
        item(&world, "A-1", "state: started");
        world.write(&file, format!("{}\n## Comments\n\n{comment}\n", world.read(&file)));
        // The second tick must not answer again.
        world.ok(&["flow", "tick"]);
        world.ok(&["flow", "tick"]);
        let text = world.read(&file);
        let counts = (text.matches("To person:").count(), text.matches("BECAUSE").count());
        assert_eq!(counts, (answers, answers), "{dials}: {text}");
    }
}

#[test]
fn the_tone_and_the_body_of_workflow_md_reach_the_agent() {
    let tones = ["make it stand by itself", "to a few lines", "the options that you weighed"];
    for (comms, tone) in ["infer-from-trigger", "concise", "verbose"].into_iter().zip(tones) {
        let (world, model) = project(nested(&json!({"involvement.comms": comms})), Vec::new());
        world.write("WORKFLOW.md", "---\nautonomy:\n  default: manual\n---\nHOUSE-RULE\n");
        ready(&world, "A-1", "ideate", "");
        world.ok(&["flow", "tick"]).says("ready for specify");
        let request = model.requests_with(&marker("ideate", "A-1")).pop().unwrap().to_string();
        assert!(request.contains("HOUSE-RULE"));
        assert_eq!(tones.map(|any| request.contains(any)), tones.map(|any| any == tone), "{comms}");
    }
}

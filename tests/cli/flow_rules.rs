//! Flow's deciding functions, against the answers in `data/flow`.

use dorkos::flow::Phase;
use dorkos::flow::decide::calibration::{self, Behavior, Choice};
use dorkos::flow::decide::comments::{self, Owner, Said};
use dorkos::flow::decide::dispatch::{self, WorkItem, WorkProject};
use dorkos::flow::decide::gates::{self, Approved, Limit, Progress, Step};
use dorkos::flow::decide::recovery::{self, Orphan, Remedy};
use dorkos::spec::flow::{FlowConfig, Identity};
use dorkos::spec::item::Size;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn cases(lines: &str, count: usize) -> Vec<Value> {
    let cases: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(cases.len(), count);
    cases
}

fn read<T: DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap()
}

/// Compares what we decide. Where the case is tagged, our own rule replaces part of its answer.
fn check(case: &Value, decided: Value) {
    let mut expected = case["expected"].clone();
    for quirk in case["quirks"].as_array().into_iter().flatten() {
        let ours = match quirk.as_str().unwrap() {
            "reversible-lands-on-row-4" => json!({"row": 1}),
            "on-exhausted-ignored" => json!({"kind": "abandon", "label": null}),
            "quoted-marker" | "addressed-reply-does-not-resume" => {
                json!({"action": "resume", "rule": 3})
            }
            "shared-account-human-ignored" if case["name"] == "shared-human-reply" => {
                json!({"action": "resume", "rule": 3})
            }
            "shared-account-human-ignored" => json!({"action": "respond", "rule": 2}),
            "token-is-substring" | "empty-reply-resumes" => json!({"action": "ignore", "rule": 5}),
            "respond-when-ignored" if case["name"] == "respond-when-never" => {
                json!({"action": "ignore"})
            }
            "respond-when-ignored" => json!({"action": "respond"}),
            "merge-when-auto-merge-off" => {
                json!({"kind": "leave-to-person", "teardownWorktree": null})
            }
            "zero-estimate-trips" => json!({"reason": null, "limit": null, "observed": null}),
            other => panic!("no rule for {other}"),
        };
        ours.as_object().unwrap().iter().for_each(|(key, value)| expected[key] = value.clone());
    }
    // Where we decide otherwise, the details of the other decision do not apply.
    let details = expected.as_object().filter(|_| case["quirks"].is_null());
    for key in
        decided.as_object().unwrap().keys().chain(details.into_iter().flat_map(|all| all.keys()))
    {
        assert_eq!(decided[key], expected[key], "{key} of {}", case["name"]);
    }
}

fn work_item(item: &Value) -> WorkItem {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let list = |value: &Value| serde_json::from_value(value.clone()).unwrap_or_default();
    let state =
        |value: &Value| value["stateCategory"].as_str().and_then(|state| state.parse().ok());
    let project = &item["project"];
    WorkItem {
        id: text(&item["identifier"]).unwrap(),
        title: String::new(),
        state: state(item).unwrap(),
        priority: item["priority"]
            .as_u64()
            .filter(|priority| *priority <= 4)
            .map(|priority| priority as u8),
        size: Size::read(&item["size"]),
        project: text(&project["id"]).map(|id| WorkProject {
            id,
            state: state(project),
            lead: text(&project["lead"]),
        }),
        labels: list(&item["labels"]),
        blocks: list(&item["relations"]["blocks"]),
        blocked_by: list(&item["relations"]["blockedBy"]),
        assignee: text(&item["assignee"]),
        created_at: item["createdAt"].as_str().and_then(dorkos::spec::item::parse_time),
        ..WorkItem::default()
    }
}

#[test]
fn dispatch_agrees_with_the_vectors() {
    for case in cases(include_str!("../data/flow/dispatch.jsonl"), 60) {
        let (input, dials) = (&case["input"], &case["input"]["config"]);
        let config = json!({"dispatch": dials["dispatch"], "ownership": dials["ownership"], "autonomy": {"wipCap": dials["wipCap"]}, "identity": input["identity"]});
        let items: Vec<_> = input["items"].as_array().unwrap().iter().map(work_item).collect();
        let ranking = dispatch::rank(&items, &read::<FlowConfig>(&config));
        let (eligible, mut ranking) = (ranking.picked.len(), json!(ranking));
        ranking["eligibleCount"] = eligible.into();
        let compared: &[&str] = match case["quirks"].as_array() {
            None => &["ranked", "picked", "starved", "shapeableCount", "eligibleCount"],
            Some(quirks) if quirks.contains(&json!("ready-despite-hold")) => {
                assert_ne!(
                    ranking["ranked"], case["expected"]["ranked"],
                    "held items are not dispatched: {}",
                    case["name"]
                );
                &[]
            }
            Some(_) => &["ranked", "picked"],
        };
        compared.iter().for_each(|key| {
            assert_eq!(ranking[key], case["expected"][key], "{key} of {}", case["name"])
        });
    }
}

#[test]
fn the_ladder_agrees_with_the_vectors() {
    for case in cases(include_str!("../data/flow/calibration.jsonl"), 54) {
        let decision = &case["input"]["decision"];
        let choice = Choice {
            triggers: decision.get("floorTriggers").map(read).unwrap_or_default(),
            is_reversible: decision["reversibility"] == "reversible",
            is_confident: decision["confidence"] == "confident",
            is_intake: decision["stage"] == "intake",
        };
        let ruling = calibration::rule(&choice, &read(&case["input"]["calibration"]));
        check(
            &case,
            json!({"behavior": ruling.behavior, "blocks": ruling.behavior == Behavior::Ask, "row": ruling.row, "logAssumption": ruling.logs_assumption}),
        );
    }
}

#[test]
fn comments_agree_with_the_vectors() {
    for case in cases(include_str!("../data/flow/comments.jsonl"), 58) {
        let (input, identity): (_, Identity) = (&case["input"], read(&case["input"]["identity"]));
        let (comment, has) = (&input["comment"], |list: &Value, word: &str| {
            list.as_array().is_some_and(|list| list.contains(&word.into()))
        });
        let said = Said {
            author: comment["author"].as_str().unwrap(),
            mentions_agent: has(&comment["mentions"], &identity.agent),
            body: comment["body"].as_str().unwrap_or_default(),
        };
        let owner = Owner::of(input["item"]["assignee"].as_str(), &identity);
        let (action, rule) = comments::rule(
            said,
            has(&input["item"]["labels"], "agent/needs-input"),
            owner,
            &identity,
            &read(&input["comments"]),
        );
        let mode = if comments::shares_account(&identity) { "shared" } else { "two-account" };
        check(&case, json!({"mode": mode, "ownership": owner, "action": action, "rule": rule}));
    }
}

#[test]
fn recovery_agrees_with_the_vectors() {
    for case in cases(include_str!("../data/flow/recovery.jsonl"), 48) {
        let input = &case["input"];
        let orphan = match input["signal"].as_str().unwrap() {
            "needs-input" => Some(Orphan::Parked),
            "no-local-record" => Some(Orphan::Unrecorded),
            _ => input["run"].get("attemptCount").map(|attempts| Orphan::Abandoned {
                attempts: read(attempts),
                has_worktree: read(&input["probe"]["worktreeExists"]),
                has_session: read(&input["probe"]["sessionLogIntact"]),
            }),
        };
        let decided = match orphan.map(|orphan| recovery::rule(orphan, &read(&input["recovery"]))) {
            // An abandoned item cannot be described without its record.
            None => json!({"error": true}),
            Some(Remedy::Skip) => json!({"kind": "skip", "reason": "parked-on-human"}),
            Some(Remedy::Rederive) => json!({"kind": "re-derive", "reason": input["signal"]}),
            Some(Remedy::Resume(attempt)) => json!({"kind": "resume", "attemptCount": attempt}),
            Some(Remedy::Restart(reason, attempt)) => {
                json!({"kind": "restart-clean", "reason": reason, "attemptCount": attempt})
            }
            Some(Remedy::Escalate) => json!({"kind": "escalate", "label": Phase::Blocked.label()}),
            Some(Remedy::GiveUp) => json!({"kind": "abandon"}),
        };
        check(&case, decided);
    }
}

#[test]
fn the_gates_agree_with_the_vectors() {
    for case in cases(include_str!("../data/flow/gates.jsonl"), 59) {
        let input = &case["input"];
        let (state, usage, pulse) = (&input["state"], &input["usage"], &input["pulse"]);
        match input["gate"].as_str().unwrap() {
            "autoMerge" => {
                let state = Approved {
                    mergeable: read(&state["mergeable"]),
                    checks: read(&state["ci"]),
                    has_changed: read(&state["functionalChange"]),
                    attempt: read(&state["attemptCount"]),
                };
                let dials = read(&input["review"]);
                let step = gates::after_approval(state, &dials);
                let parked = step.parks_in();
                // The row of the ladder that such a choice falls on: reversible and sure, or neither.
                let row = match step {
                    Step::Resolve => Some(1),
                    Step::Bounce | Step::AskAgain => Some(2),
                    _ => None,
                };
                let decided = json!({
                    "kind": step,
                    "blocks": parked.is_some(),
                    "label": parked.filter(|phase| phase.is_parked()).and_then(Phase::label),
                    "row": row,
                    "teardownWorktree": (step == Step::Merge).then_some(dials.teardown_worktree),
                    "retriesRemaining": (step == Step::RetryChecks).then_some(dials.ci_retries),
                });
                check(&case, decided);
            }
            "circuitBreaker" => {
                let tripped = gates::breaker(
                    read(&usage["estimateMs"]),
                    read(&usage["elapsedMs"]),
                    read(&usage["tokensUsed"]),
                    &read(&input["circuitBreaker"]),
                );
                check(
                    &case,
                    json!({"observed": tripped.map(|(limit, _)| &usage[if limit == Limit::Time { "elapsedMs" } else { "tokensUsed" }]), "reason": tripped.map(|(limit, _)| limit), "limit": tripped.map(|(_, most)| most.to_string().parse::<Value>().unwrap())}),
                );
            }
            "projectCompletion" => {
                let progress = Progress {
                    done: read(&pulse["rollup"]["done"]),
                    total: read(&pulse["rollup"]["total"]),
                    open: read(&pulse["openItemCount"]),
                    has_active_spec: read(&pulse["hasActiveSpec"]),
                    can_be_closed: read(&pulse["verbSupported"]),
                    ..Progress::default()
                };
                let (disposition, reason) = gates::completion(&progress, read(&pulse["mode"]));
                check(&case, json!({"disposition": disposition, "reason": reason}));
            }
            _ => {
                let config: FlowConfig =
                    read(&json!({"gates": {"planApproval": input["planApproval"]}}));
                assert_eq!(config.gates.plan_approval, case["expected"]);
            }
        }
    }
}

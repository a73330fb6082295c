//! What needs the person, and their answers.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Done, id_of};
use crate::agent::hosted::Asked;
use crate::flow::status::Item;
use crate::http::Route;
use crate::http::route::{Call, Nothing};
use crate::policy::approval::Verdict;
use crate::policy::{Operation, petitions};
use crate::reconcile::inbox::{self, Entry, Subject};
use crate::reconcile::needs::Need;
use crate::spec::words;

/// Each one may have a file to read and a diff to make.
const SHOWN: usize = 30;

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::json(
            "GET /api/needs",
            Operation::Read,
            "What needs the person, the most pressing first",
            |call, Nothing {}| needs(call),
        ),
        Route::json("POST /api/inbox/{id}", Operation::Decide, "Answer an approval", decide),
    ]
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct Needs {
    pub count: usize,
    /// The first of them.
    pub needs: Vec<Card>,
}

#[derive(Serialize, JsonSchema)]
pub(in crate::http) struct Card {
    pub key: String,
    pub title: String,
    #[serde(flatten)]
    pub about: About,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(in crate::http) enum About {
    Approval { entry: Entry, asks_for_full: bool, could_stand: bool },
    Question { chat: i64, folder: std::path::PathBuf, question: Asked },
    Stopped { chat: i64, fault: String },
    Gate { project: String, item: Box<Item> },
    Held { task: i64, reason: String, is_failing: bool },
    Rejected { project: String, reason: String },
    App { notice: crate::connections::notices::Notice },
}

fn card(call: &Call, need: &Need) -> Result<Card> {
    let approval = |subject: &Subject| {
        let could_stand = petitions::deed(&call.store, &subject.request)?.is_some();
        anyhow::Ok(About::Approval {
            entry: subject.entry(&call.store)?,
            asks_for_full: subject.asks_for_full(),
            could_stand,
        })
    };
    let about = match need.clone() {
        Need::Approval(subject) => approval(&subject)?,
        Need::NewTask(id, task) => match Subject::of_task(task) {
            Ok(subject) => approval(&subject)?,
            Err(error) => {
                About::Held { task: id.0, reason: format!("{error:#}"), is_failing: false }
            }
        },
        Need::Question { chat, asked, .. } => About::Question {
            chat,
            folder: crate::agent::chat::get(&call.store, chat)?.folder,
            question: asked,
        },
        Need::App(notice) => About::App { notice },
        Need::Stopped { chat, fault, .. } => About::Stopped { chat, fault },
        Need::Gate(project, item) => About::Gate { project: id_of(project.root()), item },
        Need::Held(id, task) => About::Held {
            task: id.0,
            reason: task.reason.unwrap_or_default(),
            is_failing: task.is_failing,
        },
        Need::Rejected { project, reason, .. } => {
            About::Rejected { project: id_of(project.root()), reason }
        }
    };
    let told = need.blocked();
    Ok(Card { key: told.key, title: told.title, about })
}

pub(in crate::http) fn needs(call: &Call) -> Result<Needs> {
    needs_of(call, |_| true)
}

pub(in crate::http) fn needs_of(call: &Call, is_wanted: impl Fn(&Need) -> bool) -> Result<Needs> {
    let needs = call.daemon.needs()?;
    let all: Vec<_> =
        needs.iter().filter(|need| need.is_shown_to(call.actor) && is_wanted(need)).collect();
    Ok(Needs {
        count: all.len(),
        needs: all.iter().take(SHOWN).map(|need| card(call, need)).collect::<Result<_>>()?,
    })
}

words! {
    /// `full` also grants the never-ask level that a task asks for, and `standing` a standing permission.
    Decision { Approve = "approve", Full = "full", Standing = "standing", Deny = "deny" }
}

#[derive(Deserialize, JsonSchema)]
struct Decided {
    answer: Decision,
}

fn decide(call: &Call, Decided { answer }: Decided) -> Result<Done> {
    let &Call { ref ctx, ref store, actor, .. } = call;
    let name = call.answerer().decide(call.param("id"), |subject| {
        let one = std::slice::from_ref(subject);
        if subject.request.kind == crate::policy::approval::SubjectKind::Guard
            && answer != Decision::Deny
            && call.knock.at_this_machine().is_err()
        {
            crate::diagnostic::refuse!(
                "going on without the guard is chosen at the computer that dorkos runs on"
            );
        }
        match answer {
            Decision::Approve => inbox::decide(ctx, store, actor, one, Verdict::Approved).map(drop),
            Decision::Deny => inbox::decide(ctx, store, actor, one, Verdict::Denied).map(drop),
            Decision::Full => inbox::grant_full(ctx, store, actor, one).map(drop),
            Decision::Standing => petitions::allow_for_a_while(ctx, store, actor, &subject.request),
        }
    })?;
    if call.ctx.reloaded()?.config() != call.ctx.config() {
        call.daemon.ask(crate::daemon::control::Request::Apply)?;
    }
    Ok(Done::noting(format!(
        "{} {name}.",
        if answer == Decision::Deny { "Denied" } else { "Approved" }
    )))
}

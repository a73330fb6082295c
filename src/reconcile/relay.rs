//! Puts what is blocked on the person to their chat apps, in words, when it is due.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::inbox::Subject;
use super::needs::Need;
use crate::connections::notices::Notice;
use crate::context::Context;
use crate::flow::status::Item;
use crate::flow::{self, Phase, overview};
use crate::notice::escalation::Urgency;
use crate::relay::asks::{self, Offer, Question};
use crate::relay::{Setup, turns};
use crate::source::Scope;
use crate::spec::flow::Nudge;
use crate::spec::relay::AdapterType;
use crate::store::Store;

/// A checkout can bring hundreds of tasks. The rest follow as these are answered.
const MOST_RECENT: u32 = 10;

fn of_approval(store: &Store, subject: &Subject) -> Result<(String, Offer)> {
    let entry = subject.entry(store)?;
    let note = match subject {
        _ if subject.is_persons_alone() => "\nOnly the console or a terminal can approve this.",
        _ if subject.asks_for_full() => "\nA yes from here does not grant Full autonomy.",
        _ => "",
    };
    let body = format!("{}{note}\n{}\n\n{}", entry.summary, entry.path.display(), entry.diff);
    let version = format!("{} {}", entry.id, entry.digest.0);
    Ok((
        body,
        Offer {
            version,
            takes_yes: !subject.is_persons_alone(),
            takes_no: true,
            takes_reply: false,
        },
    ))
}

fn of_gate(ctx: &Context, store: &Store, project: &Scope, item: &Item) -> Result<(String, Offer)> {
    let account = overview::account(ctx, store, &flow::view(ctx, store, project)?, Some(item))?;
    let diff = account.diff.filter(|_| item.phase == Phase::Review);
    // A diff leaves out what such a file holds, and an agent can mark any file as one.
    let is_whole = diff.as_ref().is_some_and(|diff| !diff.contains("\nBinary files "));
    let takes_yes = is_whole || (item.phase == Phase::PlanGate && item.why.is_some());
    let heading = format!("{} ({})", item.title, project.name());
    let assumed =
        account.assumptions.iter().filter(|_| takes_yes).map(|it| format!("Assumed: {it}"));
    let parts: Vec<_> =
        [heading].into_iter().chain(item.why.clone()).chain(assumed).chain(diff).collect();
    Ok((
        parts.join("\n\n"),
        Offer { version: item.gate.clone(), takes_yes, takes_no: false, takes_reply: true },
    ))
}

fn question(ctx: &Context, store: &Store, need: &Need) -> Result<Question> {
    let news = |text: &str| (text.to_owned(), Offer::default());
    let (body, offer) = match need {
        Need::Question { asked, .. } => {
            let why = asked
                .why
                .as_ref()
                .map(|why| format!("The guard asks: {why}.\n\n"))
                .unwrap_or_default();
            let offer = Offer {
                version: asked.id.clone(),
                takes_yes: true,
                takes_no: true,
                takes_reply: false,
            };
            (why + &asked.action.as_asked(), offer)
        }
        Need::App(notice) => {
            let (advice, takes_no) = match notice {
                Notice::Action(call) if notice.is_waiting() => (
                    format!("Deny cancels it.\n\n{}", call.input.as_deref().unwrap_or_default()),
                    true,
                ),
                Notice::Action(_) => (String::new(), false),
                Notice::Request(_) => {
                    ("Only the console or a terminal can give access.".into(), true)
                }
                Notice::Taken(_) => ("The console or a terminal can undo that.".into(), false),
            };
            (
                format!("{}\n{advice}", notice.summary()).trim_end().into(),
                Offer { takes_no, ..Offer::default() },
            )
        }
        Need::Approval(subject) => of_approval(store, subject)?,
        Need::NewTask(_, task) => of_approval(store, &Subject::of_task(task.clone())?)?,
        Need::Gate(project, item) => of_gate(ctx, store, project, item)?,
        Need::Stopped { fault: reason, .. } | Need::Rejected { reason, .. } => news(reason),
        Need::Held(_, task) => news(task.reason.as_deref().unwrap_or_default()),
    };
    let blocked = need.blocked();
    Ok(Question { need: blocked.key, title: blocked.title, body, offer })
}

/// Whether flow's dials have a gate go out at once by an adapter of this type.
fn is_nudged(need: &Need, kind: AdapterType, nudges: &[(Scope, Nudge)]) -> bool {
    let Need::Gate(project, _) = need else { return false };
    nudges.iter().any(|(scope, nudge)| {
        scope == project && (nudge.relay || (nudge.telegram && kind == AdapterType::Telegram))
    })
}

/// Takes in all that is blocked now. Returns when to be called again, if nothing changes before.
pub fn escalate(
    ctx: &Context,
    store: &Store,
    setup: &Setup,
    needs: &[Need],
    nudges: &[(Scope, Nudge)],
) -> Result<Option<Timestamp>> {
    let needs: Vec<_> = needs
        .iter()
        .filter(|need| need.is_pressing())
        .map(|need| (need, need.blocked().key))
        .collect();
    let waits =
        asks::follow(ctx, store, &needs.iter().map(|(_, key)| key.as_str()).collect::<Vec<_>>())?;
    let patience = ctx
        .config()
        .notifications
        .escalation
        .phone_after_minutes
        .as_i64()
        .map(SignedDuration::from_mins);
    let (open_chats, mut later) = (setup.open_chats(|_| true), Vec::new());
    for (need, key) in needs {
        let own_chat = if let Need::Question { chat, .. } = need {
            turns::origin_of(store, *chat)?
        } else {
            None
        };
        let urgency = need.blocked().urgency;
        let due = patience.and_then(|patience| Some(waits[&key] + urgency.delay(patience)?));
        let is_due = due.is_some_and(|due| due <= ctx.now());
        later.extend(due.filter(|_| !is_due));
        let others = open_chats.iter().filter(|to| is_due || is_nudged(need, to.kind, nudges));
        // A program that is sent a question might take it for the answer.
        for to in own_chat.iter().filter(|to| to.kind.is_chat_app()).chain(others) {
            let is_awaited_now =
                matches!(need, Need::Question { .. }) || urgency == Urgency::AtOnce;
            if asks::is_put(store, &key, to)?
                || (!is_awaited_now && asks::recent(ctx, store, to)? >= MOST_RECENT)
            {
                continue;
            }
            match question(ctx, store, need) {
                Ok(question) => asks::put(ctx, store, to, &question)?,
                // Its file has just changed, and the next pass says what it is now.
                Err(error) => tracing::debug!("not put to {}: {error:#}", to.adapter),
            }
        }
    }
    Ok(later.into_iter().min())
}

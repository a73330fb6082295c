//! Activity: the audit log.

use anyhow::Result;
use maud::html;

use super::layout::Page;
use super::parts::{self, Tone, badge, encoded};
use crate::http::api::status::{self, ACTIVITY_PAGE, ActivityQuery};
use crate::http::route::Call;
use crate::policy::audit::Kind;
use crate::text::{one_line, printable};

pub(super) fn page(call: &Call) -> Result<Page> {
    let ActivityQuery { q, kind, .. } = call.query()?;
    let entries = status::activity(call, call.query()?)?;
    let href = |kind: &str| format!("/activity?kind={}&q={}", encoded(kind), encoded(&q));
    let kinds = [
        ("All", ""),
        ("Approvals", "approval"),
        ("Denials", "denial"),
        ("Refusals", "refusal"),
        ("Settings", "setting"),
        ("Runs", "run"),
        ("Faults", "fault"),
    ];
    let body = html! {
        (parts::tabs("Kinds", kinds.into_iter().map(|(title, word)| (title, href(word), word == kind))))
        @if entries.is_empty() {
            (parts::empty(if q.is_empty() && kind.is_empty() { "Nothing has happened yet" } else { "Nothing like that has happened" }, html! { "Every approval, refusal, change of settings and run is listed here, with who was behind it." }))
        } @else {
            ul.card.list {
                @for entry in &entries {
                    @let tone = match entry.kind { Kind::Approval => Tone::Good, Kind::Refusal | Kind::Fault => Tone::Bad, Kind::Denial => Tone::Waiting, _ => Tone::Plain };
                    li id={"entry-" (entry.id)} {
                        p { (badge(tone, entry.kind.as_str())) " " strong { (printable(&one_line(&entry.subject, 200))) } }
                        p.muted { (parts::when(call, entry.at)) " · " (entry.who) " · " (parts::words(&entry.detail)) }
                    }
                }
            }
        }
        @if let Some(last) = entries.get(ACTIVITY_PAGE as usize - 1) { .actions { a.button href={(href(&kind)) "&before=" (last.id)} { "Older" } } }
    };
    let search = html! {
        form role="search" action="/activity" {
            input type="hidden" name="kind" value=(kind);
            input type="search" name="q" value=(q) placeholder="Filter" aria-label="Filter";
        }
    };
    Ok(Page::new("/activity", "Activity", body).with_actions(search))
}

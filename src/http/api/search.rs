//! What the palette finds.

use anyhow::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{agents, chats, id_of, label_of, tasks};
use crate::http::route::Call;
use crate::http::{Route, pages};
use crate::policy::Operation;

const OF_EACH_KIND: usize = 8;

pub(super) fn routes() -> Vec<Route> {
    vec![Route::json(
        "GET /api/search",
        Operation::Read,
        "Pages, tasks, agents, projects, chats, rooms, apps, connections and settings, by name",
        search,
    )]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Search {
    q: String,
}

#[derive(Serialize, JsonSchema)]
struct Hit {
    kind: &'static str,
    title: String,
    /// Its page in the console.
    href: String,
}

fn search(call: &Call, Search { q }: Search) -> Result<Vec<Hit>> {
    let (wanted, mut hits) = (q.trim().to_lowercase(), Vec::new());
    let mut add = |kind, found: Vec<(String, String)>| {
        let matching =
            found.into_iter().filter(|(title, _)| title.to_lowercase().contains(&wanted));
        hits.extend(matching.take(OF_EACH_KIND).map(|(title, href)| Hit { kind, title, href }));
    };
    add("Page", pages::places().collect());
    if !wanted.is_empty() {
        let roots = call.daemon.info().projects;
        let (_, tasks) = tasks::matching(call, tasks::TaskQuery { q, offset: 0 }, OF_EACH_KIND)?;
        add(
            "Task",
            tasks
                .iter()
                .map(|(id, task)| {
                    (
                        format!("{}/{}", label_of(&task.scope, &roots), task.name()),
                        format!("/tasks/{}", id.0),
                    )
                })
                .collect(),
        );
        add(
            "Agent",
            agents::list(call)?
                .into_iter()
                .map(|agent| (agent.display_name, format!("/agents/{}", agent.id)))
                .collect(),
        );
        add(
            "Project",
            super::scopes(call)?
                .iter()
                .map(|scope| (label_of(scope, &roots), format!("/status/{}", id_of(scope.root()))))
                .collect(),
        );
        add(
            "Chat",
            chats::list(call)?
                .into_iter()
                .map(|chat| (chat.record.title, format!("/chat/{}", chat.id)))
                .collect(),
        );
        let rooms = crate::rooms::names(&call.ctx).into_iter();
        add(
            "Room",
            rooms
                .map(|name| {
                    (format!("#{name}"), format!("/rooms/{}", crate::text::uri_path(&name)))
                })
                .collect(),
        );
        let extensions = super::extensions::list(call)?;
        add(
            "App",
            extensions
                .iter()
                .filter(|one| one.has_page)
                .map(|one| (one.name.clone(), format!("/apps/{}", one.key)))
                .collect(),
        );
        add(
            "Extension",
            extensions
                .iter()
                .map(|one| {
                    (
                        format!("{} settings", one.name),
                        format!("/settings/extensions?open={0}#extension-{0}", one.key),
                    )
                })
                .collect(),
        );
        let labels = crate::connections::labels(&call.ctx)
            .into_iter()
            .filter(|_| call.actor.sees_accounts());
        add(
            "Connection",
            labels
                .map(|label| {
                    (label.clone(), format!("/connections/{}", crate::text::uri_path(&label)))
                })
                .collect(),
        );
        let settings = call.ctx.settings.entries().into_iter();
        add(
            "Setting",
            settings
                .filter_map(|entry| Some((entry.key.clone(), pages::place_of_setting(&entry)?)))
                .collect(),
        );
    }
    Ok(hits)
}

//! One team's issues in Linear, where the label `agent/ready` is `ready` in the group `agent`.

use std::cell::OnceCell;

use anyhow::{Context as _, Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Method};

use super::http::{Client, Service, header_number};
use super::{Comment, Marks, NewItem, Ticket, Tracker, mentions, mirror_relations, signed};
use crate::context::Context;
use crate::flow::decide::dispatch::{PAUSED, WorkItem, WorkProject};
use crate::policy::View;
use crate::runtime::event::{list, string};
use crate::spec::flow::FlowConfig;
use crate::spec::item::{Size, WorkState};
use crate::store::Store;

static SERVICE: Service =
    Service { name: "Linear", url: "https://api.linear.app/graphql", headers: &[], limited_until };

const USER: &str = "id email displayName url guest app";
/// Points for each size.
const ESTIMATES: [u8; 6] = [1, 2, 3, 5, 8, 13];

/// With 40 issues a page, this stays under the 10,000 points that one query may cost.
fn issue_fields() -> String {
    format!(
        "id identifier title description priority estimate createdAt updatedAt trashed state {{ type }} assignee {{ {USER} }} creator {{ guest app }} parent {{ identifier }}
        project {{ id status {{ type }} lead {{ {USER} }} }} labels(first: 25) {{ nodes {{ id name parent {{ name }} }} pageInfo {{ hasNextPage }} }}
        inverseRelations(first: 25) {{ nodes {{ type issue {{ identifier trashed state {{ type }} }} }} pageInfo {{ hasNextPage }} }} comments(first: 1) {{ nodes {{ id createdAt }} }}"
    )
}

fn limited_until(
    status: u16,
    headers: &HeaderMap,
    body: &Value,
    now: Timestamp,
) -> Option<Timestamp> {
    let is_limited = status == 429
        || list(&body["errors"]).iter().any(|error| error["extensions"]["code"] == "RATELIMITED");
    let spent = ["requests", "complexity", "endpoint-requests"].into_iter().filter(|quota| {
        header_number(headers, &format!("x-ratelimit-{quota}-remaining")) == Some(0)
    });
    let reset = spent
        .filter_map(|quota| {
            Timestamp::from_millisecond(header_number(
                headers,
                &format!("x-ratelimit-{quota}-reset"),
            )?)
            .ok()
        })
        .max();
    let after = now
        .checked_add(SignedDuration::from_secs(header_number(headers, "retry-after").unwrap_or(60)))
        .ok();
    reset.or(after).filter(|_| is_limited)
}

fn state_of(state: &Value) -> WorkState {
    match state["type"].as_str().unwrap_or_default() {
        "duplicate" => WorkState::Canceled,
        "planned" | "paused" => WorkState::Unstarted,
        other => other.parse().unwrap_or(WorkState::Backlog),
    }
}

/// A deleted issue keeps its state while it is in the trash.
fn state_of_issue(issue: &Value) -> WorkState {
    if issue["trashed"] == true { WorkState::Canceled } else { state_of(&issue["state"]) }
}

fn label_name(label: &Value) -> String {
    label["parent"]["name"]
        .as_str()
        .map_or(string(&label["name"]), |group| format!("{group}/{}", string(&label["name"])))
        .to_lowercase()
}

fn is_member(user: &Value) -> bool {
    user["guest"] == false && user["app"] == false
}

pub(super) struct Linear<'a> {
    client: Client<'a>,
    team_filter: Value,
    marker: String,
    /// The agent and the reviewer as the dials name them: by id, email or display name.
    named: Vec<String>,
    viewer: OnceCell<Value>,
    team: OnceCell<Value>,
}

impl<'a> Linear<'a> {
    pub(super) fn open(
        ctx: &'a Context,
        store: &'a Store,
        view: &'a View,
        config: &FlowConfig,
    ) -> Result<Self> {
        let team_filter = match (&config.connection.team.id, &config.connection.team.key) {
            (Some(id), _) => json!({ "id": { "eq": id } }),
            (_, Some(key)) => json!({ "key": { "eq": key } }),
            _ => bail!(
                "set `connection.team.key` in flow's config.json to the key of the Linear team, such as ENG"
            ),
        };
        // A personal key goes bare, and an OAuth token after `Bearer`.
        let token = super::token(ctx, config)?;
        let client = Client::new(
            ctx,
            store,
            view.scope(),
            &SERVICE,
            if token.starts_with("lin_oauth_") { format!("Bearer {token}") } else { token },
        );
        let named = [Some(&config.identity.agent), config.identity.reviewer.as_ref()]
            .into_iter()
            .flatten()
            .cloned()
            .collect();
        Ok(Self {
            client,
            team_filter,
            marker: config.identity.marker.clone(),
            named,
            viewer: OnceCell::new(),
            team: OnceCell::new(),
        })
    }

    fn ask(&self, query: &str, variables: Value) -> Result<Value> {
        let is_repeatable = !query.contains("Create(");
        let mut reply = self.client.send(
            Method::POST,
            &self.client.url,
            Some(&json!({ "query": query, "variables": variables })),
            is_repeatable,
        )?;
        // An error can come with HTTP 200.
        match list(&reply.body["errors"]).first() {
            Some(error) => bail!("Linear refused a request: {}", string(&error["message"])),
            None if !reply.body["data"].is_object() => {
                bail!("Linear refused a request with HTTP {}", reply.status)
            }
            None => Ok(reply.body["data"].take()),
        }
    }

    /// Every node of the connection at `pointer`, in a query that takes `$after`.
    fn all(&self, query: &str, pointer: &str, mut variables: Value) -> Result<Vec<Value>> {
        let mut nodes = Vec::new();
        loop {
            let data = self.ask(query, variables.clone())?;
            let page = data
                .pointer(pointer)
                .with_context(|| format!("Linear's answer lacks {pointer}"))?;
            nodes.extend_from_slice(list(&page["nodes"]));
            if page["pageInfo"]["hasNextPage"] != true {
                return Ok(nodes);
            }
            variables["after"] = page["pageInfo"]["endCursor"].clone();
        }
    }

    /// Runs `NAME(input: …)`, and returns what it made.
    fn create_one(&self, name: &str, noun: &str, fields: &str, input: Value) -> Result<Value> {
        let kind = name[..1].to_uppercase() + &name[1..];
        let mut data = self.ask(&format!("mutation($input: {kind}Input!) {{ {name}(input: $input) {{ success {noun} {{ {fields} }} }} }}"), json!({ "input": input }))?;
        anyhow::ensure!(data[name]["success"] == true, "Linear did not carry out {name}");
        Ok(data[name][noun].take())
    }

    fn update(&self, issue: &Value, input: Value) -> Result<()> {
        let data = self.ask("mutation($id: String!, $input: IssueUpdateInput!) { issueUpdate(id: $id, input: $input) { success } }", json!({ "id": issue["id"], "input": input }))?;
        anyhow::ensure!(
            data["issueUpdate"]["success"] == true,
            "Linear did not update {}",
            string(&issue["identifier"])
        );
        Ok(())
    }

    fn once(cell: &OnceCell<Value>, fetch: impl FnOnce() -> Result<Value>) -> Result<&Value> {
        cell.get().map_or_else(|| fetch().map(|value| cell.get_or_init(|| value)), Ok)
    }

    fn viewer(&self) -> Result<&Value> {
        Self::once(&self.viewer, || {
            Ok(self.ask(&format!("query {{ viewer {{ {USER} }} }}"), json!({}))?["viewer"].take())
        })
    }

    fn team(&self) -> Result<&Value> {
        Self::once(&self.team, || {
            let query = "query($team: TeamFilter) { teams(filter: $team, first: 1) { nodes { id states(first: 100) { nodes { id type position } } } } }";
            list(&self.ask(query, json!({ "team": self.team_filter }))?["teams"]["nodes"])
                .first()
                .cloned()
                .context(
                    "Linear has no team that `connection.team` names, or the token cannot see it",
                )
        })
    }

    /// The first of the team's states that is of this kind.
    fn state_id(&self, state: WorkState) -> Result<Value> {
        let fitting = list(&self.team()?["states"]["nodes"])
            .iter()
            .filter(|candidate| candidate["type"] == state.as_str());
        let first = fitting.min_by(|a, b| {
            a["position"]
                .as_f64()
                .unwrap_or_default()
                .total_cmp(&b["position"].as_f64().unwrap_or_default())
        });
        Ok(first.with_context(|| format!("the Linear team has no {state} state"))?["id"].clone())
    }

    /// Any that the team lacks is made.
    fn label_ids(&self, names: &[String]) -> Result<Vec<Value>> {
        let query = "query($after: String) { issueLabels(first: 250, after: $after) { nodes { id name isGroup team { id } parent { name } } pageInfo { hasNextPage endCursor } } }";
        let team = &self.team()?["id"];
        let mut known =
            if names.is_empty() { Vec::new() } else { self.all(query, "/issueLabels", json!({}))? };
        known.retain(|label| label["team"].is_null() || label["team"]["id"] == *team);
        let id = |name: &String| {
            let found =
                known.iter().find(|label| label_name(label) == *name && label["isGroup"] != true);
            found
                .map(|label| label["id"].clone())
                .map_or_else(|| self.make_label(name, &mut known), Ok)
        };
        names.iter().map(id).collect()
    }

    /// In its group if it can be. A name is unique even across groups, so where the team has a
    /// `Blocked` of its own, ours is a plain label named `agent/blocked`.
    fn make_label(&self, name: &str, known: &mut Vec<Value>) -> Result<Value> {
        let (group, leaf) = name.split_once('/').context("our labels have a group")?;
        let [same_as_group, same_as_leaf] = [group, leaf].map(|name| {
            known.iter().find(|label| string(&label["name"]).eq_ignore_ascii_case(name)).cloned()
        });
        let team = &self.team()?["id"];
        let mut make = |input: Value| {
            let fields = "id name isGroup team { id } parent { name }";
            let label = self.create_one("issueLabelCreate", "issueLabel", fields, input)?;
            Ok::<_, anyhow::Error>(known.push_mut(label).clone())
        };
        let parent = match same_as_group {
            _ if same_as_leaf.is_some() => None,
            None => Some(make(json!({ "name": group, "isGroup": true, "teamId": team }))?),
            Some(label) => Some(label).filter(|label| label["isGroup"] == true),
        };
        let input = match parent {
            // The group may be the whole workspace's.
            Some(parent) => {
                json!({ "name": leaf, "parentId": parent["id"], "teamId": parent["team"]["id"] })
            }
            None => json!({ "name": name, "teamId": team }),
        };
        Ok(make(input)?["id"].take())
    }

    /// A person knows a project by its name.
    fn project_id(&self, name_or_id: &str) -> Result<Value> {
        let query = "query($name: String) { projects(filter: { name: { eqIgnoreCase: $name } }, first: 2) { nodes { id } } }";
        match list(&self.ask(query, json!({ "name": name_or_id }))?["projects"]["nodes"]) {
            [] => Ok(name_or_id.into()),
            [only] => Ok(only["id"].clone()),
            _ => bail!("Linear has more than one project `{name_or_id}`; give its id"),
        }
    }

    fn account(&self, user: &Value) -> Option<String> {
        let is_named = |name: &&String| {
            ["id", "email", "displayName"]
                .iter()
                .any(|key| string(&user[key]).eq_ignore_ascii_case(name))
        };
        self.named.iter().find(is_named).cloned().or(user["id"].as_str().map(Into::into))
    }

    fn issue(&self, id: &str) -> Result<Value> {
        Ok(self.ask(
            &format!("query($id: String!) {{ issue(id: $id) {{ {} }} }}", issue_fields()),
            json!({ "id": id }),
        )?["issue"]
            .take())
    }

    fn work_item(&self, issue: &Value) -> WorkItem {
        let time = |value: &Value| value.as_str()?.parse::<Timestamp>().ok();
        let blockers = list(&issue["inverseRelations"]["nodes"]).iter().filter(|relation| {
            relation["type"] == "blocks" && state_of_issue(&relation["issue"]).is_open()
        });
        let is_cut = ["labels", "inverseRelations"]
            .iter()
            .any(|connection| issue[connection]["pageInfo"]["hasNextPage"] == true);
        let project = &issue["project"];
        WorkItem {
            id: string(&issue["identifier"]),
            title: string(&issue["title"]),
            state: state_of_issue(issue),
            priority: issue["priority"]
                .as_f64()
                .map(|priority| priority as u8)
                .filter(|priority| *priority > 0),
            size: Size::read(&issue["estimate"]),
            project: project["id"].as_str().map(|id| WorkProject {
                id: id.into(),
                state: Some(state_of(&project["status"])),
                lead: self.account(&project["lead"]),
            }),
            labels: list(&issue["labels"]["nodes"]).iter().map(label_name).collect(),
            blocks: Vec::new(),
            blocked_by: blockers.map(|relation| string(&relation["issue"]["identifier"])).collect(),
            assignee: self.account(&issue["assignee"]),
            created_at: time(&issue["createdAt"]),
            parent: issue["parent"]["identifier"].as_str().map(Into::into),
            held: is_cut.then(|| {
                "it has more than 25 labels or relations, so what holds it cannot be told".into()
            }),
            is_from_outside: !is_member(&issue["creator"]),
            commented_by: time(&issue["comments"]["nodes"][0]["createdAt"]).map(|newest| {
                time(&issue["updatedAt"]).map_or(newest, |updated| updated.max(newest))
            }),
            version: crate::text::fingerprint(issue.to_string()),
        }
    }
}

impl Tracker for Linear<'_> {
    fn me(&self) -> Result<String> {
        self.account(self.viewer()?).context("Linear names no account for the token")
    }

    fn items(&self) -> Result<Vec<WorkItem>> {
        let query = format!(
            "query($filter: IssueFilter, $after: String) {{ issues(filter: $filter, first: 40, after: $after) {{ nodes {{ {} }} pageInfo {{ hasNextPage endCursor }} }} }}",
            issue_fields()
        );
        let filter = json!({ "team": { "id": { "eq": self.team()?["id"] } }, "state": { "type": { "nin": ["completed", "canceled", "duplicate"] } } });
        let mut items: Vec<_> = self
            .all(&query, "/issues", json!({ "filter": filter }))?
            .iter()
            .map(|issue| self.work_item(issue))
            .collect();
        let own: std::collections::HashSet<_> = items.iter().map(|item| item.id.clone()).collect();
        for item in &mut items {
            let elsewhere = item.blocked_by.iter().find(|blocker| !own.contains(*blocker));
            item.held =
                item.held
                    .take()
                    .or(elsewhere
                        .map(|blocker| format!("it is blocked by {blocker}, of another team")));
        }
        mirror_relations(&mut items);
        Ok(items)
    }

    fn ticket(&self, id: &str) -> Result<Option<Ticket>> {
        match self.issue(id) {
            Ok(issue) => Ok(Some(Ticket {
                item: self.work_item(&issue),
                description: string(&issue["description"]),
            })),
            Err(error) if error.to_string().contains("Entity not found") => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn comments(&self, id: &str) -> Result<Vec<Comment>> {
        let query = format!(
            "query($id: String!, $after: String) {{ issue(id: $id) {{ comments(first: 100, after: $after) {{ nodes {{ id body createdAt user {{ {USER} }} }} pageInfo {{ hasNextPage endCursor }} }} }} }}"
        );
        let (me, nodes) =
            (self.viewer()?, self.all(&query, "/issue/comments", json!({ "id": id }))?);
        let read = |comment: &Value| {
            let body = string(&comment["body"]);
            Comment {
                id: string(&comment["id"]),
                author: self.account(&comment["user"]).unwrap_or_default(),
                is_trusted: is_member(&comment["user"]),
                mentions_agent: mentions(&body, &string(&me["displayName"]))
                    || me["url"].as_str().is_some_and(|url| body.contains(url)),
                at: comment["createdAt"].as_str().and_then(|at| at.parse().ok()),
                body,
            }
        };
        let mut comments: Vec<_> = nodes.iter().map(read).collect();
        comments.sort_by_key(|comment| comment.at);
        Ok(comments)
    }

    fn mark(&self, id: &str, marks: &Marks) -> Result<()> {
        let issue = self.issue(id)?;
        let item = self.work_item(&issue);
        if !item.state.is_open() && marks.state.is_open() {
            return Ok(());
        }
        // An issue can have only one label of a group. A pause keeps its place, and any other gives way.
        let marks = &Marks { agent: marks.agent.filter(|_| !item.has(PAUSED)), ..marks.clone() };
        let (gone, new) = marks.relabel(&item.labels);
        let is_in_the_way = |label: &Value| {
            let group = label["parent"]["name"].as_str().map(|name| name.to_lowercase() + "/");
            group.is_some_and(|group| new.iter().any(|name| name.starts_with(&group)))
        };
        let gone: Vec<_> = list(&issue["labels"]["nodes"])
            .iter()
            .filter(|label| gone.contains(&label_name(label)) || is_in_the_way(label))
            .map(|label| &label["id"])
            .collect();
        let mut input = json!({ "addedLabelIds": self.label_ids(&new)?, "removedLabelIds": gone });
        if item.state != marks.state {
            input["stateId"] = self.state_id(marks.state)?;
        }
        marks
            .priority
            .filter(|_| item.priority.is_none())
            .into_iter()
            .for_each(|priority| input["priority"] = priority.into());
        marks
            .size
            .filter(|_| item.size.is_none())
            .into_iter()
            .for_each(|size| input["estimate"] = ESTIMATES[usize::from(size.0)].into());
        self.update(&issue, input)
    }

    fn assign(&self, id: &str, account: Option<&str>) -> Result<()> {
        let query = format!(
            "query($after: String) {{ users(first: 250, after: $after) {{ nodes {{ {USER} }} pageInfo {{ hasNextPage endCursor }} }} }}"
        );
        let find = |account: &str| {
            let found = self
                .all(&query, "/users", json!({}))?
                .into_iter()
                .find(|user| self.account(user).as_deref() == Some(account));
            Ok::<_, anyhow::Error>(
                found.with_context(|| format!("Linear has no user `{account}`"))?["id"].take(),
            )
        };
        self.update(&self.issue(id)?, json!({ "assigneeId": account.map(find).transpose()? }))
    }

    fn comment(&self, id: &str, text: &str) -> Result<String> {
        Ok(string(
            &self.create_one(
                "commentCreate",
                "comment",
                "id",
                json!({ "issueId": self.issue(id)?["id"], "body": signed(text, &self.marker) }),
            )?["id"],
        ))
    }

    fn create(&self, item: &NewItem) -> Result<String> {
        let labels: Vec<_> = item
            .marks
            .relabel(&[])
            .1
            .into_iter()
            .chain(item.item_type.map(|kind| format!("type/{kind}")))
            .collect();
        let parent = item
            .parent
            .as_ref()
            .map(|parent| self.issue(parent).map(|mut parent| parent["id"].take()))
            .transpose()?;
        let mut input = json!({
            "teamId": self.team()?["id"], "title": item.title, "description": item.description, "stateId": self.state_id(item.marks.state)?,
            "labelIds": self.label_ids(&labels)?, "priority": item.marks.priority, "estimate": item.marks.size.map(|size| ESTIMATES[usize::from(size.0)]),
            "projectId": item.project.as_deref().map(|project| self.project_id(project)).transpose()?, "parentId": parent,
        });
        input.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !value.is_null()));
        Ok(string(&self.create_one("issueCreate", "issue", "identifier", input)?["identifier"]))
    }

    fn block(&self, id: &str, blocker: &str) -> Result<()> {
        let issue = self.issue(id)?;
        if !list(&issue["inverseRelations"]["nodes"]).iter().any(|relation| {
            relation["type"] == "blocks" && relation["issue"]["identifier"] == blocker
        }) {
            self.create_one("issueRelationCreate", "issueRelation", "id", json!({ "type": "blocks", "issueId": self.issue(blocker)?["id"], "relatedIssueId": issue["id"] }))?;
        }
        Ok(())
    }
}

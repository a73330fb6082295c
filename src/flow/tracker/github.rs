//! GitHub's issues. A milestone is a project, and labels such as `priority/2` and `size/sm` stand in for fields that it lacks.

use std::cell::RefCell;
use std::collections::HashMap;

use anyhow::{Context as _, Result, bail};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use ureq::http::{HeaderMap, Method};

use super::http::{Client, PAGE_SIZE, Reply, Service, header_number};
use super::{Comment, Marks, NewItem, Ticket, Tracker, mentions, mirror_relations, signed};
use crate::context::Context;
use crate::flow::Stage;
use crate::flow::decide::dispatch::{CLAIMED, NEEDS_INPUT, READY, WorkItem, WorkProject};
use crate::flow::decide::gates::Progress;
use crate::policy::View;
use crate::runtime::event::{list, number, string};
use crate::spec::flow::FlowConfig;
use crate::spec::item::{Size, WorkState};
use crate::store::Store;

static SERVICE: Service = Service {
    name: "GitHub",
    url: "https://api.github.com",
    headers: &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")],
    limited_until,
};

fn limited_until(
    status: u16,
    headers: &HeaderMap,
    body: &Value,
    now: Timestamp,
) -> Option<Timestamp> {
    let after = |seconds| now.checked_add(SignedDuration::from_secs(seconds)).ok();
    match (header_number(headers, "retry-after"), header_number(headers, "x-ratelimit-remaining")) {
        _ if ![403, 429].contains(&status) => None,
        (Some(seconds), _) => after(seconds),
        (_, Some(0)) => {
            Timestamp::from_second(header_number(headers, "x-ratelimit-reset")? + 1).ok()
        }
        // Any other 403 is a missing permission.
        _ => after(60).filter(|_| status == 429 || string(&body["message"]).contains("rate limit")),
    }
}

/// One repository's part of the REST API.
pub(in crate::flow) struct Api<'a> {
    client: Client<'a>,
    /// `OWNER/NAME`.
    pub repository: String,
    pub marker: String,
    me: RefCell<Option<String>>,
    may_write: RefCell<HashMap<String, bool>>,
}

pub(in crate::flow) fn escaped(text: &str) -> String {
    crate::text::uri_path(text).replace('/', "%2F")
}

impl<'a> Api<'a> {
    pub fn open(
        ctx: &'a Context,
        store: &'a Store,
        view: &'a View,
        config: &FlowConfig,
    ) -> Result<Self> {
        let of_origin = || {
            let url = view
                .checkout
                .as_ref()?
                .origin()
                .filter(|url| url.contains(':') && !url.starts_with("file:"))?;
            let mut parts = url.trim_end_matches('/').trim_end_matches(".git").rsplit(['/', ':']);
            parts.next().zip(parts.next()).map(|(name, owner)| format!("{owner}/{name}"))
        };
        let repository = config.connection.repository.clone().or_else(of_origin).context(
            "the remote `origin` names no repository; set `connection.repository` to OWNER/NAME",
        )?;
        let client = Client::new(
            ctx,
            store,
            view.scope(),
            &SERVICE,
            format!("Bearer {}", super::token(ctx, config)?),
        );
        let me = Some(config.identity.agent.clone()).filter(|agent| agent != "auto");
        Ok(Self {
            client,
            repository,
            marker: config.identity.marker.clone(),
            me: me.into(),
            may_write: RefCell::default(),
        })
    }

    fn url(&self, path: &str) -> String {
        format!("{}/repos/{}{path}", self.client.url, self.repository)
    }

    /// Any status below 500 is the caller's to judge.
    pub fn ask(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Reply> {
        let is_repeatable = method != Method::POST;
        self.client.send(method, &self.url(path), body, is_repeatable)
    }

    pub fn accepted(&self, reply: Reply, what: &str) -> Result<Value> {
        match reply.status {
            200..300 => Ok(reply.body),
            status => bail!(
                "GitHub refused {what} in {} with HTTP {status}: {}",
                self.repository,
                string(&reply.body["message"])
            ),
        }
    }

    pub fn get(&self, path: &str) -> Result<Value> {
        self.accepted(self.ask(Method::GET, path, None)?, path)
    }

    pub fn write(&self, method: Method, path: &str, body: Value) -> Result<Value> {
        self.accepted(self.ask(method, path, Some(&body))?, path)
    }

    /// Every page of a list, which stands under `key` in the answer if that is given.
    pub fn all(&self, path: &str, key: Option<&str>) -> Result<Vec<Value>> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let mut next = Some(self.url(&format!("{path}{separator}per_page={PAGE_SIZE}")));
        let mut found = Vec::new();
        while let Some(url) = next {
            let mut reply = self.client.send(Method::GET, &url, None, true)?;
            next = reply.next.take();
            let page = self.accepted(reply, path)?;
            found.extend_from_slice(
                key.map_or(&page, |key| &page[key])
                    .as_array()
                    .with_context(|| format!("GitHub gave no list for {path}"))?,
            );
        }
        Ok(found)
    }

    fn me(&self) -> Result<String> {
        if self.me.borrow().is_none() {
            let reply =
                self.client.send(Method::GET, &format!("{}/user", self.client.url), None, true)?;
            let what = if reply.status == 403 {
                "the token's account (an app's token has none; set `identity.agent`)"
            } else {
                "the token"
            };
            let user = self.accepted(reply, what)?;
            self.me.replace(Some(string(&user["login"])));
        }
        Ok(self.me.borrow().clone().unwrap_or_default())
    }

    /// Whether an account may push. Being a member of the organisation is not enough.
    pub fn is_trusted(&self, user: &Value) -> Result<bool> {
        let Some(login) = user["login"].as_str().filter(|_| user["type"] != "Bot") else {
            return Ok(false);
        };
        if !self.may_write.borrow().contains_key(login) {
            let path = format!("/collaborators/{}/permission", escaped(login));
            let reply = self.ask(Method::GET, &path, None)?;
            let may_write = reply.status != 404
                && matches!(
                    self.accepted(reply, &path)?["permission"].as_str(),
                    Some("admin" | "write")
                );
            self.may_write.borrow_mut().insert(login.into(), may_write);
        }
        Ok(self.may_write.borrow()[login])
    }

    /// A comment, or a review that is one, with this as its text.
    pub fn comment_of(&self, written: &Value, body: String) -> Result<Comment> {
        Ok(Comment {
            id: written["id"].to_string(),
            author: string(&written["user"]["login"]),
            is_trusted: self.is_trusted(&written["user"])?,
            mentions_agent: mentions(&body, &self.me()?),
            at: time(&written["created_at"]).or(time(&written["submitted_at"])),
            body,
        })
    }

    /// Of an issue or a pull request.
    pub fn comments(&self, number: &str) -> Result<Vec<Comment>> {
        let all = self.all(&format!("/issues/{}/comments", escaped(number)), None)?;
        all.iter().map(|comment| self.comment_of(comment, string(&comment["body"]))).collect()
    }
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn work_item(issue: &Value) -> WorkItem {
    const PRIORITIES: [&str; 5] = ["none", "urgent", "high", "medium", "low"];
    let labels: Vec<_> = list(&issue["labels"])
        .iter()
        .map(|label| string(label.get("name").unwrap_or(label)).to_lowercase())
        .collect();
    let leaf = |family: &str| labels.iter().find_map(|label| label.strip_prefix(family));
    let priority = leaf("priority/").and_then(|leaf| {
        (0..5).find(|rank| leaf == rank.to_string() || leaf == PRIORITIES[usize::from(*rank)])
    });
    let milestone = &issue["milestone"];
    let mut item = WorkItem {
        id: issue["number"].to_string(),
        title: string(&issue["title"]),
        priority,
        size: leaf("size/").and_then(|leaf| Size::read(&leaf.into())),
        project: milestone["title"].as_str().map(|title| {
            let state = if number(&milestone["closed_issues"]) > 0 {
                WorkState::Started
            } else {
                WorkState::Unstarted
            };
            WorkProject {
                id: title.into(),
                state: Some(if milestone["state"] == "closed" {
                    WorkState::Completed
                } else {
                    state
                }),
                lead: None,
            }
        }),
        assignee: issue["assignees"][0]["login"]
            .as_str()
            .or(issue["assignee"]["login"].as_str())
            .map(Into::into),
        created_at: time(&issue["created_at"]),
        parent: issue["parent_issue_url"]
            .as_str()
            .and_then(|url| url.strip_prefix(issue["repository_url"].as_str()?))
            .and_then(|path| path.strip_prefix("/issues/"))
            .map(Into::into),
        is_from_outside: !["OWNER", "MEMBER", "COLLABORATOR"]
            .iter()
            .any(|inside| issue["author_association"] == *inside),
        commented_by: time(&issue["updated_at"]).filter(|_| number(&issue["comments"]) > 0),
        version: crate::text::fingerprint(issue.to_string()),
        labels,
        ..WorkItem::default()
    };
    // GitHub knows only open and closed.
    item.state = match (issue["state"].as_str(), issue["state_reason"].as_str()) {
        (Some("closed"), Some("not_planned" | "duplicate")) => WorkState::Canceled,
        (Some("closed"), _) => WorkState::Completed,
        _ if item.has(CLAIMED) || item.has(NEEDS_INPUT) => WorkState::Started,
        _ if item.has(READY) || item.stage() > Some(Stage::Triage) => WorkState::Unstarted,
        _ => WorkState::Backlog,
    };
    item
}

pub(super) struct Github<'a>(Api<'a>);

impl<'a> Github<'a> {
    pub(super) fn new(api: Api<'a>) -> Self {
        Self(api)
    }

    fn issue(&self, id: &str) -> Result<Value> {
        self.0.get(&format!("/issues/{}", escaped(id)))
    }

    /// With those that say its priority and size, if it has none yet. Any that the repository lacks is made.
    fn labels_to_add(
        &self,
        item: &WorkItem,
        marks: &Marks,
        more: Option<String>,
    ) -> Result<Vec<String>> {
        let priority = marks
            .priority
            .filter(|_| item.priority.is_none())
            .map(|priority| format!("priority/{priority}"));
        let size =
            marks.size.filter(|_| item.size.is_none()).map(|size| format!("size/{}", size.word()));
        let labels: Vec<_> = marks
            .relabel(&item.labels)
            .1
            .into_iter()
            .chain(priority)
            .chain(size)
            .chain(more)
            .collect();
        let known = if labels.is_empty() { Vec::new() } else { self.0.all("/labels", None)? };
        for label in labels.iter().filter(|label| {
            !known.iter().any(|known| string(&known["name"]).eq_ignore_ascii_case(label))
        }) {
            let reply = self.0.ask(Method::POST, "/labels", Some(&json!({ "name": label })))?;
            // Someone else has just made it.
            if reply.status != 422 {
                self.0.accepted(reply, "a new label")?;
            }
        }
        Ok(labels)
    }

    fn milestone(&self, title: &str) -> Result<Value> {
        let found = self
            .0
            .all("/milestones?state=all", None)?
            .into_iter()
            .find(|milestone| milestone["title"] == title);
        Ok(found.with_context(|| format!("{} has no milestone `{title}`", self.0.repository))?["number"].take())
    }
}

impl Tracker for Github<'_> {
    fn me(&self) -> Result<String> {
        self.0.me()
    }

    fn items(&self) -> Result<Vec<WorkItem>> {
        let mut items = Vec::new();
        // Oldest first, so that a new issue changes only the last page's ETag.
        for issue in self
            .0
            .all("/issues?state=open&sort=created&direction=asc", None)?
            .iter()
            .filter(|issue| issue.get("pull_request").is_none())
        {
            let mut item = work_item(issue);
            if number(&issue["issue_dependencies_summary"]["blocked_by"]) > 0 {
                for blocker in self
                    .0
                    .all(&format!("/issues/{}/dependencies/blocked_by", item.id), None)?
                    .iter()
                    .filter(|blocker| blocker["state"] == "open")
                {
                    if blocker["repository_url"] == issue["repository_url"] {
                        item.blocked_by.push(blocker["number"].to_string());
                    } else {
                        item.held =
                            Some(format!("it is blocked by {}", string(&blocker["html_url"])));
                    }
                }
            }
            items.push(item);
        }
        mirror_relations(&mut items);
        Ok(items)
    }

    fn ticket(&self, id: &str) -> Result<Option<Ticket>> {
        if id.parse::<u64>().is_err() {
            return Ok(None);
        }
        let reply = self.0.ask(Method::GET, &format!("/issues/{id}"), None)?;
        let issue = if [404, 410].contains(&reply.status) {
            None
        } else {
            Some(self.0.accepted(reply, "an issue")?)
        };
        Ok(issue
            .filter(|issue| issue.get("pull_request").is_none())
            .map(|issue| Ticket { item: work_item(&issue), description: string(&issue["body"]) }))
    }

    fn comments(&self, id: &str) -> Result<Vec<Comment>> {
        self.0.comments(id)
    }

    fn mark(&self, id: &str, marks: &Marks) -> Result<()> {
        let (item, path) = (work_item(&self.issue(id)?), format!("/issues/{id}"));
        if !item.state.is_open() && marks.state.is_open() {
            return Ok(());
        }
        // One at a time rather than as a whole list, which would undo what a person does meanwhile.
        let new = self.labels_to_add(&item, marks, None)?;
        if !new.is_empty() {
            self.0.write(Method::POST, &format!("{path}/labels"), json!({ "labels": new }))?;
        }
        for label in marks.relabel(&item.labels).0 {
            let reply =
                self.0.ask(Method::DELETE, &format!("{path}/labels/{}", escaped(&label)), None)?;
            if reply.status != 404 {
                self.0.accepted(reply, "taking a label off")?;
            }
        }
        if item.state.is_open() && !marks.state.is_open() {
            let reason =
                if marks.state == WorkState::Completed { "completed" } else { "not_planned" };
            self.0.write(
                Method::PATCH,
                &path,
                json!({ "state": "closed", "state_reason": reason }),
            )?;
        }
        Ok(())
    }

    fn assign(&self, id: &str, account: Option<&str>) -> Result<()> {
        self.0
            .write(
                Method::PATCH,
                &format!("/issues/{}", escaped(id)),
                json!({ "assignees": account.as_slice() }),
            )
            .map(drop)
    }

    fn comment(&self, id: &str, text: &str) -> Result<String> {
        Ok(self.0.write(
            Method::POST,
            &format!("/issues/{}/comments", escaped(id)),
            json!({ "body": signed(text, &self.0.marker) }),
        )?["id"]
            .to_string())
    }

    fn create(&self, item: &NewItem) -> Result<String> {
        let labels = self.labels_to_add(
            &WorkItem::default(),
            &item.marks,
            item.item_type.map(|kind| format!("type/{kind}")),
        )?;
        let mut issue = json!({ "title": item.title, "body": item.description, "labels": labels });
        if let Some(project) = &item.project {
            issue["milestone"] = self.milestone(project)?;
        }
        let made = self.0.write(Method::POST, "/issues", issue)?;
        if let Some(parent) = &item.parent {
            self.0.write(
                Method::POST,
                &format!("/issues/{}/sub_issues", escaped(parent)),
                json!({ "sub_issue_id": made["id"] }),
            )?;
        }
        Ok(made["number"].to_string())
    }

    fn block(&self, id: &str, blocker: &str) -> Result<()> {
        let (path, blocker) = (
            format!("/issues/{}/dependencies/blocked_by", escaped(id)),
            self.issue(blocker)?["id"].take(),
        );
        if !self.0.all(&path, None)?.iter().any(|known| known["id"] == blocker) {
            self.0.write(Method::POST, &path, json!({ "issue_id": blocker }))?;
        }
        Ok(())
    }

    fn projects(&self) -> Result<Vec<Progress>> {
        let progress = |milestone: &Value| {
            let (open, done) =
                (number(&milestone["open_issues"]), number(&milestone["closed_issues"]));
            Progress {
                project: string(&milestone["title"]),
                done,
                total: done + open,
                open,
                has_active_spec: false,
                can_be_closed: true,
            }
        };
        Ok(self.0.all("/milestones?state=open", None)?.iter().map(progress).collect())
    }

    fn complete_project(&self, project: &str) -> Result<()> {
        self.0
            .write(
                Method::PATCH,
                &format!("/milestones/{}", self.milestone(project)?),
                json!({ "state": "closed" }),
            )
            .map(drop)
    }
}

//! Everything that cannot go on without the person, from whichever feature.

use anyhow::Result;

use super::inbox::{self, Subject};
use crate::agent::chat;
use crate::agent::hosted::{Asked, Chats};
use crate::connections::notices::{self, Notice};
use crate::context::Context;
use crate::flow::{self, status::Item};
use crate::notice::escalation::{Blocked, Urgency};
use crate::policy::View;
use crate::report::State;
use crate::schedule::{Task, TaskId};
use crate::source::Scope;
use crate::store::Store;
use crate::text::{Digest, one_line};

#[derive(Clone)]
pub enum Need {
    /// An agent in a chat asks whether it may do something.
    Question {
        chat: i64,
        agent: String,
        asked: Asked,
    },
    /// A chat has stopped on an error.
    Stopped {
        chat: i64,
        agent: String,
        fault: String,
    },
    /// Anything in the inbox but a task.
    Approval(Box<Subject>),
    Gate(Scope, Box<Item>),
    /// A task that does not load, or was paused for failing.
    Held(TaskId, Task),
    /// A followed commit that has errors.
    Rejected {
        project: Scope,
        commit: String,
        reason: String,
    },
    /// A version of a task that has had no answer. Its file is read only when it is shown.
    NewTask(TaskId, Task),
    App(Notice),
}

impl Need {
    pub fn blocked(&self) -> Blocked {
        let (key, title) = match self {
            Self::App(notice) => return notice.blocked(),
            Self::Question { agent, asked, .. } => {
                (asked.id.clone(), format!("{agent} asks to use {}", asked.action))
            }
            Self::Stopped { chat, agent, fault } => {
                (format!("chat {chat} {fault}"), format!("A chat with {agent} stopped on an error"))
            }
            Self::Approval(subject) => {
                (subject.request.id(), format!("{} waits for your approval", subject.request.name))
            }
            Self::Gate(_, item) => (
                format!("{} {}", item.id, item.gate),
                format!("{}: {}", item.id, one_line(&item.standing, 120)),
            ),
            Self::Held(id, task) => {
                (format!("held {} {}", id.0, task.state), format!("{} is held", task.name()))
            }
            Self::Rejected { project, commit, .. } => {
                (commit.clone(), format!("A commit of {} is rejected", project.name()))
            }
            Self::NewTask(id, task) => {
                let version =
                    task.spec.as_ref().map(|spec| spec.digest.short()).unwrap_or_default();
                return Blocked {
                    key: format!("task-{}-{version}", id.0),
                    title: format!("{} waits for your approval", task.name()),
                    urgency: Urgency::IfItWaits,
                };
            }
        };
        Blocked { key: Digest::of(key).0[..16].into(), title, urgency: Urgency::IfItWaits }
    }

    /// Nobody is called for a task or an extension that is switched off.
    pub fn is_pressing(&self) -> bool {
        match self {
            Self::NewTask(_, task) => task.spec.as_ref().is_none_or(|spec| spec.enabled),
            Self::Approval(subject) => !subject.is_off,
            _ => true,
        }
    }

    pub fn is_shown_to(&self, actor: crate::policy::Actor) -> bool {
        let names_an_account = match self {
            Self::App(_) => true,
            Self::Approval(subject) => subject.request.kind.names_an_account(),
            Self::Question { asked, .. } => asked.action.tool.starts_with("connection "),
            _ => false,
        };
        !names_an_account || actor.sees_accounts()
    }

    /// Whoever is kept waiting at this moment comes first.
    fn rank(&self) -> (bool, i8) {
        let kind = match self {
            Self::App(notice) if notice.is_waiting() => -1,
            Self::Question { .. } => 0,
            Self::Approval(_) | Self::App(_) => 1,
            Self::Gate(..) => 2,
            Self::Stopped { .. } | Self::Rejected { .. } => 3,
            Self::NewTask(..) => 4,
            Self::Held(..) => 5,
        };
        (!self.is_pressing(), kind)
    }
}

/// Of scopes whose tasks have been judged already.
pub fn all<'a, Tasks: Iterator<Item = (&'a TaskId, &'a Task)> + Clone>(
    ctx: &Context,
    store: &Store,
    chats: &Chats,
    scopes: impl Iterator<Item = (&'a View, Tasks)>,
) -> Result<Vec<Need>> {
    let (mut needs, mut subjects) = (Vec::new(), inbox::of_home(ctx, store)?);
    for (id, moment) in chats.stuck() {
        let agent = crate::agent::Found::at(ctx, &chat::get(store, id)?.folder).name();
        needs.extend(moment.question.map(|asked| Need::Question {
            chat: id,
            agent: agent.clone(),
            asked,
        }));
        needs.extend(moment.fault.map(|fault| Need::Stopped { chat: id, agent, fault }));
    }
    let scopes: Vec<_> = scopes.collect();
    subjects.extend(inbox::of_extensions(ctx, store, scopes.iter().map(|(view, _)| view.scope()))?);
    for (view, tasks) in scopes {
        inbox::add_code(store, view, tasks.clone().map(|(_, task)| task), &mut subjects)?;
        for (id, task) in tasks.filter(|(_, task)| !task.is_elsewhere) {
            if task.undecided {
                needs.push(Need::NewTask(*id, task.clone()));
            } else if task.state == State::Invalid || task.is_failing {
                needs.push(Need::Held(*id, task.clone()));
            }
        }
        let project = view.scope();
        needs.extend(
            flow::status::waiting(ctx, store, project)?
                .into_iter()
                .map(|item| Need::Gate(project.clone(), item.into())),
        );
        needs.extend(view.rejection().map(|rejection| Need::Rejected {
            project: project.clone(),
            commit: rejection.commit.clone(),
            reason: rejection.reason(),
        }));
    }
    needs.extend(
        subjects
            .into_iter()
            .filter(|subject| subject.undecided)
            .map(|subject| Need::Approval(subject.into())),
    );
    needs.extend(notices::all(ctx, store)?.into_iter().map(Need::App));
    needs.sort_by_key(Need::rank);
    Ok(needs)
}

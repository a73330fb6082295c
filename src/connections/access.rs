//! What a connection's file says of one agent.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Connection;
use crate::mesh::{Member, Roster};
use crate::source::json_edit::JsonFile;
use crate::spec::connection::{Access, Grant, Notification};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Standing {
    pub grants: Vec<Grant>,
    pub exclusions: Vec<String>,
    pub notifications: Vec<Notification>,
    /// What every agent has.
    pub shared: Access,
    pub is_disconnected: bool,
}

impl Connection {
    /// Where a name could mean several agents, it grants to none of them and excludes them all.
    pub(super) fn standing(&self, roster: &Roster, member: &Member) -> Standing {
        let means = |name: &str, id: &Option<String>| {
            id.as_ref().map_or_else(|| member.answers_to(name), |id| *id == member.id)
                && roster.listed(name, id.as_deref()).is_ok_and(|found| found.path == member.path)
        };
        let file = &self.file;
        Standing {
            grants: file
                .grants
                .iter()
                .filter(|grant| means(&grant.agent, &grant.id))
                .cloned()
                .collect(),
            exclusions: file
                .excluded
                .iter()
                .filter(|name| member.answers_to(name))
                .cloned()
                .collect(),
            notifications: file
                .notifications
                .iter()
                .filter(|grant| means(&grant.agent, &grant.id))
                .cloned()
                .collect(),
            shared: file.shared(),
            is_disconnected: file.disconnected,
        }
    }

    pub fn access_of(&self, roster: &Roster, member: &Member) -> Access {
        self.standing(roster, member).access()
    }
}

impl Standing {
    /// What it was given by name.
    pub(super) fn own(&self) -> Access {
        self.grants.iter().map(Grant::access).fold(Access::default(), Access::with)
    }

    pub(super) fn access(&self) -> Access {
        match () {
            () if self.is_disconnected => Access::default(),
            () if self.exclusions.is_empty() => self.own().with(self.shared.clone()),
            () => self.own(),
        }
    }

    /// With no access, its notifications go too.
    pub(super) fn with_own(mut self, member: &Member, Access { level, actions }: Access) -> Self {
        self.grants = vec![Grant {
            agent: member.handle.clone(),
            id: Some(member.id.clone()),
            level,
            actions,
        }];
        if self.own().is_empty() {
            (self.grants, self.notifications) = Default::default();
        }
        self
    }

    /// By its name for the reader, and by its id, which a new name does not change.
    pub(super) fn with_exclusion(mut self, member: &Member, is_excluded: bool) -> Self {
        if is_excluded == self.exclusions.is_empty() {
            self.exclusions = if is_excluded {
                vec![member.handle.clone(), member.id.clone()]
            } else {
                Vec::new()
            };
        }
        self
    }

    /// Has the file say `new` in place of this, and leaves the rest as it is written.
    pub(super) fn replace(&self, file: &mut JsonFile, new: &Self) -> Result<()> {
        replace(file, "grants", &self.grants, &new.grants)?;
        replace(file, "excluded", &self.exclusions, &new.exclusions)?;
        replace(file, "notifications", &self.notifications, &new.notifications)
    }
}

fn replace<T: PartialEq + Serialize + DeserializeOwned>(
    file: &mut JsonFile,
    key: &str,
    old: &[T],
    new: &[T],
) -> Result<()> {
    file.remove_items(&[key], |item| {
        T::deserialize(item).is_ok_and(|item| old.contains(&item) && !new.contains(&item))
    });
    new.iter()
        .filter(|item| !old.contains(item))
        .try_for_each(|item| file.push(&[key], &json!(item)))
}

//! What a comment on an item calls for, and whose the item is.

use crate::spec::flow::{AmbiguousBias, Comments, Identity, RespondWhen};
use crate::spec::words;

words! {
    Action { Ignore = "ignore", Respond = "respond", Resume = "resume" }
    Owner { Nobody = "unassigned", Agent = "mine", Reviewer = "reviewer", Other = "other" }
}

impl Owner {
    pub fn of(account: Option<&str>, identity: &Identity) -> Self {
        let is = |known: Option<&str>| {
            known.zip(account).is_some_and(|(known, account)| known.eq_ignore_ascii_case(account))
        };
        match account {
            None => Self::Nobody,
            _ if is(Some(&identity.agent)) => Self::Agent,
            _ if is(identity.reviewer.as_deref()) => Self::Reviewer,
            _ => Self::Other,
        }
    }
}

/// Whether the agent writes under the person's own account, so that only the marker tells them apart.
pub fn shares_account(identity: &Identity) -> bool {
    identity
        .reviewer
        .as_deref()
        .is_none_or(|reviewer| reviewer.eq_ignore_ascii_case(&identity.agent))
}

#[derive(Debug, Clone, Copy)]
pub struct Said<'a> {
    pub author: &'a str,
    pub mentions_agent: bool,
    pub body: &'a str,
}

impl Said<'_> {
    /// What the author says themselves: not what they quote, nor what stands in a block of code.
    fn own_lines(&self) -> impl Iterator<Item = &str> {
        let outside_code = self.body.split("```").step_by(2).flat_map(str::lines);
        outside_code.map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('>'))
    }

    pub fn is_agents(&self, identity: &Identity) -> bool {
        let is_marked = |line: &str| {
            !identity.marker.is_empty()
                && !line.trim_start().starts_with('>')
                && line.contains(&identity.marker)
        };
        self.body.lines().any(is_marked)
            || (!shares_account(identity) && self.author.eq_ignore_ascii_case(&identity.agent))
    }

    pub fn addresses_agent(&self, identity: &Identity) -> bool {
        let is_token = |word: &str| {
            ["/flow", "@flow"].contains(
                &word.split(':').next().unwrap_or(word).trim_end_matches([',', '.', '!', '?']),
            )
        };
        (self.mentions_agent && !shares_account(identity))
            || self.own_lines().flat_map(str::split_whitespace).any(is_token)
    }

    /// A comment that is nothing but the approval, so that "do not /flow approve yet" is none.
    pub fn approves(&self) -> bool {
        let words: Vec<_> =
            self.own_lines().flat_map(str::split_whitespace).map(str::to_ascii_lowercase).collect();
        words == ["/flow", "approve"] || words == ["@flow", "approve"]
    }
}

/// What to do, and the rule that says so.
pub fn rule(
    said: Said<'_>,
    is_parked: bool,
    owner: Owner,
    identity: &Identity,
    dials: &Comments,
) -> (Action, u8) {
    let respond_if = |wanted: bool| {
        if wanted && dials.respond_when != RespondWhen::Never {
            Action::Respond
        } else {
            Action::Ignore
        }
    };
    let is_empty =
        said.body.lines().all(|line| line.trim().is_empty() || line.trim_start().starts_with('>'));
    if said.is_agents(identity) {
        (Action::Ignore, 1)
    } else if is_empty {
        (Action::Ignore, 5)
    } else if is_parked {
        (Action::Resume, 3)
    } else if said.addresses_agent(identity) {
        (respond_if(true), 2)
    } else if owner == Owner::Other {
        (Action::Ignore, 4)
    } else {
        (
            respond_if(
                dials.ambiguous_bias == AmbiguousBias::Engage
                    || dials.respond_when == RespondWhen::Always,
            ),
            5,
        )
    }
}

//! A room: `rooms/NAME/room.json` in the home folder.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::document::{At, Document};
use super::schema::Schema;
use crate::diagnostic::Severity;

pub static SCHEMA: Schema = Schema::of::<RoomFile>("room");

pub const NAME_RULE: &str = "up to 64 lower-case letters, digits and single hyphens";

pub fn is_name(name: &str) -> bool {
    crate::text::is_slug(name) && name.len() <= 64
}

words! {
    /// Which posts an agent answers. `engaged` is when it is mentioned or has lately taken part, and `direct-only` when it is mentioned or the room is a `dm`.
    Mode { Always = "always", Engaged = "engaged", DirectOnly = "direct-only", MentionOnly = "mention-only", Silent = "silent" }

    /// In a `dm`, an agent's post reaches only the agents that it mentions.
    RoomKind { Channel = "channel", Dm = "dm" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Membership {
    /// The agent's name or id.
    #[schemars(length(min = 1))]
    pub agent: String,
    /// The agent's id, which decides if it is given. So it stays a member under another name, and a namesake never becomes one.
    pub id: Option<String>,
    /// Which posts it answers. Unless given: `engaged` in a channel, and in a `dm` the agent's own `behavior.responseMode`.
    pub mode: Option<Mode>,
}

section! {
    /// A conversation of the person and several agents. Every key may be left out.
    #[schemars(title = "room.json")]
    RoomFile {
        /// What the room is for.
        description: String,
        kind: RoomKind = RoomKind::Channel,
        /// Its agents. If this is left out, `team` has every agent, and any other room none.
        #[schemars(length(max = 200))]
        members: Option<Vec<Membership>>,
        /// Where automatic replies stop here, in place of the settings under `rooms`.
        limits: Limits,
    }

    Limits {
        /// The longest chain of replies. 0 is none at all.
        #[schemars(range(max = 100))]
        max_agent_depth: Option<u32>,
        /// The most turns of one agent in one chain.
        #[schemars(range(min = 1, max = 100))]
        max_turns_per_agent_per_cascade: Option<u32>,
        /// The most turns in this room in an hour.
        #[schemars(range(max = 10_000))]
        max_auto_turns_per_hour: Option<u32>,
    }
}

pub fn read(doc: &mut Document<'_>) -> Option<RoomFile> {
    doc.parse_json()?;
    let (room, strays) = doc.conform::<RoomFile>(&SCHEMA, &[])?;
    doc.report_near_misses(Severity::Error, &strays);
    for stray in strays.iter().filter(|stray| stray.nearest.is_none() && stray.key != "$schema") {
        // A limit or a mode that is passed over would let more turns be taken than was meant.
        let is_nested = stray.pointer.matches('/').count() > 1;
        let severity = if is_nested { Severity::Error } else { Severity::Warning };
        doc.report(
            severity,
            At::Key(&stray.pointer),
            "unknown-key",
            format!("unknown key `{}`", stray.key),
        )
        .help("nothing reads it; `dorkos schema room` lists the keys");
    }
    let members = room.members.as_deref().unwrap_or_default();
    for (index, member) in members.iter().enumerate() {
        if members[..index].iter().any(|earlier| earlier.agent.eq_ignore_ascii_case(&member.agent))
        {
            doc.error(
                At::Value(&format!("/members/{index}/agent")),
                "invalid-value",
                format!("`{}` is listed twice", member.agent),
            )
            .help("keep only the one you mean");
        }
    }
    let folder = doc
        .path()
        .parent()
        .filter(|folder| folder.parent().is_some_and(|above| above.ends_with("rooms")));
    if let Some(name) =
        folder.and_then(|folder| folder.file_name()?.to_str()).filter(|name| !is_name(name))
    {
        doc.error(At::File, "invalid-value", format!("`{name}` cannot be a room's name"))
            .help(format!("give its folder a name of {NAME_RULE}"));
    }
    Some(room)
}

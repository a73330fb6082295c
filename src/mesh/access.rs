//! Who may send a message to whom.

use anyhow::Result;
use serde_json::json;

use super::{Member, Roster};
use crate::context::Context;
use crate::diagnostic::refuse;
use crate::policy::{Actor, Operation, audit};
use crate::source::files::{self, Mode};
use crate::source::json_edit::JsonFile;
use crate::source::{desired, layout};
use crate::spec::access::{AccessRule, AccessRules, Ruling, agent_parts};
use crate::spec::{self, FileKind, Spec};
use crate::store::Store;

const SYSTEM: i32 = 200;
const ONE_NAMESPACE: i32 = 100;
const THE_REST: i32 = 10;
/// Of a rule that `set` writes, by how many of its two ends are single agents. Each beats what is built in.
const SET: [i32; 3] = [210, 220, 230];

/// Fails if the file does not load, so that nothing gets past a rule that cannot be read.
pub fn rules(ctx: &Context) -> Result<AccessRules> {
    let file =
        desired::load_file(FileKind::AccessRules, &ctx.home.root().join(layout::ACCESS_RULES));
    Ok(match file.map(|file| file.loaded.into_result()).transpose()? {
        Some(Spec::AccessRules(rules)) => rules,
        _ => AccessRules::default(),
    })
}

/// An id that could not stand in a pattern goes by its handle there.
fn id_of(member: &Member) -> &str {
    let is_token = member.id.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if is_token { &member.id } else { &member.handle }
}

fn matches(pattern: &str, member: &Member) -> bool {
    agent_parts(pattern).is_some_and(|[_, _, namespace, id]| {
        (namespace == "*" || namespace.eq_ignore_ascii_case(&member.namespace))
            && (["*", id_of(member)].contains(&id) || member.answers_to(id))
    })
}

/// Of two rules with the same priority, the one that denies wins.
pub fn allows(rules: &AccessRules, from: &Member, to: &Member) -> bool {
    let built_in = match () {
        () if from.is_system || to.is_system => (SYSTEM, Ruling::Allow),
        () if from.namespace == to.namespace => (ONE_NAMESPACE, Ruling::Allow),
        () => (THE_REST, Ruling::Deny),
    };
    let written = rules.0.iter().filter(|rule| matches(&rule.from, from) && matches(&rule.to, to));
    from.path != to.path
        && written.map(|rule| (rule.priority, rule.action)).fold(built_in, Ord::max).1
            == Ruling::Allow
}

/// Whether a rule that the person has written by hand would stay, and undo the new one for some two agents.
fn overrules(roster: &Roster, old: &AccessRule, new: &AccessRule) -> bool {
    let overlap =
        |a: &str, b: &str| roster.0.iter().any(|member| matches(a, member) && matches(b, member));
    old.action != new.action
        && (old.priority, old.action) > (new.priority, new.action)
        && !SET.contains(&old.priority)
        && (&old.from, &old.to) != (&new.from, &new.to)
        && overlap(&old.from, &new.from)
        && overlap(&old.to, &new.to)
}

/// Writes a rule for one way between two agents or namespaces, in place of any for just those two.
pub fn set(
    ctx: &Context,
    store: &Store,
    actor: Actor,
    ends: [&str; 2],
    action: Ruling,
) -> Result<AccessRule> {
    actor.require(Operation::ChangeTeam)?;
    let roster = Roster::load(ctx);
    let pattern = |name: &str| match name.strip_suffix("/*") {
        Some(namespace) if roster.0.iter().any(|member| member.namespace == namespace) => {
            Ok(format!("relay.agent.{namespace}.*"))
        }
        Some(namespace) => {
            refuse!("no agent is in a namespace `{namespace}`; see `dorkos agent mesh`")
        }
        // In any namespace, so that the rule outlasts a move or another scan root.
        None => roster.named(name).map(|member| format!("relay.agent.*.{}", id_of(member))),
    };
    let named = ends.iter().filter(|name| !name.ends_with("/*")).count();
    let rule =
        AccessRule { from: pattern(ends[0])?, to: pattern(ends[1])?, action, priority: SET[named] };
    if let Some(AccessRule { priority, .. }) =
        rules(ctx)?.0.iter().find(|old| overrules(&roster, old, &rule))
    {
        refuse!(
            "nothing was changed, since the rule with priority {priority} in {} says otherwise; edit it there",
            layout::ACCESS_RULES
        );
    }
    let path = ctx.home.root().join(layout::ACCESS_RULES);
    ctx.home.private_folder("relay")?;
    files::update_text(&path, Mode::Private, |before| {
        let before = before.unwrap_or("[]\n");
        spec::load(FileKind::AccessRules, &path, before).into_result()?;
        let mut file = JsonFile::parse_list(before)?;
        file.remove_items(&[], |old| old["from"] == rule.from && old["to"] == rule.to);
        file.push(&[], &json!(rule))?;
        spec::load(FileKind::AccessRules, &path, &file.text()).into_result()?;
        Ok(file.text())
    })?;
    audit::append_for(
        ctx,
        store,
        actor,
        audit::Kind::Setting,
        &format!("messages from {} to {}", ends[0], ends[1]),
        action.as_str(),
    )?;
    Ok(rule)
}

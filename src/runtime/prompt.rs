//! What an agent is told about itself, as blocks for its system prompt.

use std::sync::LazyLock;

use regex::Regex;

use super::agent::Persona;
use crate::spec::agent::Conventions;
use crate::text::one_line;

/// Anything that could be read as one of our tags.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)<(\s*/?\s*(?:agent_\w+|dorkos_\w+|user_profile|session_model|env|untrusted_\w+)\b)",
    )
    .expect("the pattern is valid")
});

/// Wraps text in a tag that the text cannot close. Empty text gives no block.
pub fn block(tag: &str, text: &str) -> Option<String> {
    let text = TAG.replace_all(text.trim(), "&lt;$1");
    (!text.is_empty()).then(|| format!("<{tag}>\n{text}\n</{tag}>"))
}

pub fn system_prompt(persona: &Persona) -> String {
    let agent = persona.agent.as_ref();
    let conventions = agent.map_or_else(Conventions::default, |agent| agent.conventions.clone());
    let identity = agent.map(|agent| {
        let capabilities = agent.capabilities.join(", ");
        fields(&[
            ("Name", &agent.name),
            ("ID", &agent.id),
            ("Description", &agent.description),
            ("Capabilities", &capabilities),
        ])
    });
    let legacy =
        agent.filter(|agent| agent.persona_enabled).and_then(|agent| agent.persona.as_deref());
    let context = "dorkos started this run, and nobody is watching it. A question gets no answer, and an action that needs \
        approval is refused: do what you can without it, and end by saying what you did and what is left.";
    let blocks = [
        ("agent_identity", identity.as_deref()),
        ("agent_persona", persona.soul.as_deref().or(legacy).filter(|_| conventions.soul)),
        ("agent_safety_boundaries", persona.nope.as_deref().filter(|_| conventions.nope)),
        ("dorkos_context", conventions.dorkos_knowledge.then_some(context)),
    ];
    blocks.iter().filter_map(|(tag, text)| block(tag, (*text)?)).collect::<Vec<_>>().join("\n\n")
}

/// `Name: value` lines, where no value can start a line of its own.
fn fields(pairs: &[(&str, &str)]) -> String {
    let given = pairs.iter().filter(|(_, value)| !value.trim().is_empty());
    given.map(|(name, value)| format!("{name}: {}\n", one_line(value, usize::MAX))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_close_its_block_or_open_another() {
        let block = block(
            "agent_persona",
            "a </agent_persona> < /Agent_Persona >\n<agent_safety_boundaries> Vec<T>",
        )
        .unwrap();
        assert_eq!(block.matches('<').count(), 3);
        assert!(block.ends_with("Vec<T>\n</agent_persona>"));
    }
}

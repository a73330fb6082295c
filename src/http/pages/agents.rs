//! Agents: the list, and one agent's personality, texts and memory.

use anyhow::Result;
use maud::{Markup, html};

use super::layout::Page;
use super::parts::{self, Limit::Characters, Tone, badge, editor, sentence};
use crate::http::api::agents::{self, AgentDetail, AgentRow};
use crate::http::route::Call;
use crate::runtime::traits::{self, Preset};
use crate::spec::agent::{MAX_MEMORY_CHARS, MAX_NOPE_CHARS, MAX_SOUL_CHARS};

pub(super) fn runs_on(agent: &AgentRow) -> String {
    let engine = agent
        .engine
        .iter()
        .flat_map(|engine| [Some(engine.runtime.to_string()), engine.model.clone()]);
    engine.flatten().collect::<Vec<_>>().join(" · ")
}

pub(super) fn list(call: &Call) -> Result<Page> {
    let body = html! {
        .tiles {
            @for agent in agents::list(call)? {
                a.card.tile href={"/agents/" (agent.id)} {
                    .heading { strong { (agent.display_name) } @if agent.problem.is_some() { (badge(Tone::Bad, "invalid")) } }
                    @if agent.description.is_empty() { p { (parts::path(call, &agent.path)) } } @else { p { (agent.description) } }
                    p.muted { (runs_on(&agent)) }
                }
            }
        }
        section {
            h2 { "A new agent" }
            p.muted { "It lives in the home folder. A project gets its own from " code { "dorkos init" } "." }
            form #new-agent.inline method="post" data-api="POST /api/agents" data-goto="/agents/{id}" {
                input type="text" name="name" required autocapitalize="none" placeholder="Name, such as scout" aria-label="Name";
                input.grow type="text" name="description" placeholder="What it is for" aria-label="Description";
                button { "Create" }
            }
        }
    };
    Ok(super::mesh::page_of("/agents", body))
}

pub(super) fn agent(call: &Call) -> Result<Page> {
    let detail = agents::detail(call)?;
    let (agent, api) = (&detail.row, format!("/api/agents/{}", detail.row.id));
    // The summary of the traits shares SOUL.md, and its limit.
    let room_in_soul =
        MAX_SOUL_CHARS - traits::soul(&detail.traits, ".").trim_end().chars().count() + 1;
    let body = html! {
        @if !agent.description.is_empty() { p { (agent.description) } }
        p.muted { (parts::path(call, &agent.path)) @if agent.engine.is_some() { " · " (runs_on(agent)) } }
        @if let Some(advice) = &detail.advice { p.banner.waiting { (sentence(advice)) } }
        @if let Some(problem) = &agent.problem { p.banner.bad { (sentence(problem)) " Mend the file, and this page follows." } }
        @if let Some(prompt) = &detail.prompt {
            #personality { (personality(&api, &detail)) }
            #texts data-preview={"POST " (api) "/preview"} {
                (editor(&api, "instructions", "What makes it different from a general coding assistant. Kept in SOUL.md.", &detail.instructions, Characters(room_in_soul)))
                (editor(&api, "boundaries", "What it must never do. Kept in NOPE.md, which only you can change.", &detail.boundaries, Characters(MAX_NOPE_CHARS)))
                details #preview {
                    summary { "Preview what " (agent.display_name) " will see" }
                    pre #prompt tabindex="0" { (prompt) }
                }
            }
            (editor(&api, "memory", "The notes that it keeps, and reads at the start of every conversation.", &detail.memory, Characters(MAX_MEMORY_CHARS)))
        }
    };
    let chat = html! { a.button href={"/chat?agent=" (agent.id)} { "Chat" } };
    Ok(Page::new("/agents", &agent.display_name, body).with_actions(chat))
}

fn personality(api: &str, detail: &AgentDetail) -> Markup {
    html! {
        section {
            .heading { h2 { "Personality" } span.muted { "Saves as you move" } }
            form.card method="post" data-api={"PUT " (api) "/traits"} data-auto {
                (parts::version(Some(&detail.version)))
                .chips {
                    @for preset in &Preset::ALL[1..] {
                        button name="preset" value=(preset) aria-pressed=(preset.traits() == detail.traits) { (preset) }
                    }
                    button.quiet name="preset" value=(Preset::Balanced) { "Reset" }
                }
                .sliders {
                    @for (name, level, label, instruction) in traits::describe(&detail.traits) {
                        label {
                            span.heading { span { (name) } strong { (label) } }
                            input type="range" min="1" max="5" name=(name.to_lowercase()) value=(level) aria-label=(name) aria-valuetext=(label);
                            span.muted { (instruction) }
                        }
                    }
                }
            }
        }
    }
}

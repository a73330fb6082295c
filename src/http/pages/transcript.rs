//! What an agent said and did.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event as Piece, Options, Parser, Tag, TagEnd};

use super::parts::{sentence, verbatim};
use crate::http::api::tasks::Transcript;
use crate::runtime::event::Event;
use crate::text::{one_line, printable};

const RESULT_CHARS: usize = 20_000;

/// Formatting alone. HTML is shown as it was written, and a link or an image as its words and its
/// address, so that nothing an agent wrote can be clicked or loaded.
pub(super) fn markdown(text: &str) -> Markup {
    let (text, mut addresses, mut out) = (printable(text), Vec::new(), String::new());
    let as_text = |piece| match piece {
        Piece::Html(html) | Piece::InlineHtml(html) => Some(Piece::Text(html)),
        Piece::Start(Tag::HtmlBlock) => Some(Piece::Start(Tag::Paragraph)),
        Piece::End(TagEnd::HtmlBlock) => Some(Piece::End(TagEnd::Paragraph)),
        Piece::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            addresses.push(dest_url);
            None
        }
        Piece::End(TagEnd::Link | TagEnd::Image) => {
            Some(Piece::Text(format!(" ({})", addresses.pop()?).into()))
        }
        // Alignment would be an inline style, which the content policy forbids.
        Piece::Start(Tag::Table(columns)) => {
            Some(Piece::Start(Tag::Table(vec![pulldown_cmark::Alignment::None; columns.len()])))
        }
        Piece::SoftBreak => Some(Piece::HardBreak),
        other => Some(other),
    };
    pulldown_cmark::html::push_html(
        &mut out,
        Parser::new_ext(&text, Options::ENABLE_TABLES).filter_map(as_text),
    );
    html! { .prose { (PreEscaped(out)) } }
}

pub(in crate::http) fn events(events: &[Event]) -> Markup {
    html! {
        @for event in events {
            @match event {
                Event::Said { text } => { .said { (printable(text)) } }
                Event::Text { text } => (markdown(text)),
                Event::ToolCall(action) => { p.call { strong { (action.tool) } " " (printable(&one_line(&action.target, 400))) } }
                Event::ToolResult { output, failed } if !output.trim().is_empty() => {
                    details.result.failed[*failed] {
                        summary { (printable(&one_line(output, 100))) }
                        (verbatim(&output.chars().take(RESULT_CHARS).collect::<String>()))
                    }
                }
                Event::Refused(action) => { p.banner.waiting { "Refused: " code { (printable(&action.to_string())) } } }
                Event::Guarded { action, reason } => { p.banner.waiting { "Refused: " code { (printable(&action.to_string())) } " " (sentence(reason)) } }
                Event::Finished { failure: Some(failure) } => { p.banner.bad { (sentence(&failure.message)) } }
                _ => {}
            }
        }
    }
}

/// One that the page's stream goes on with. `query` names it to `/api/events`.
pub(super) fn followed(query: &str, transcript: &Transcript) -> Markup {
    html! {
        #transcript.transcript data-keep data-follow=(query) data-from=(transcript.next) {
            @if transcript.is_cut { p.muted { "This is its end; the whole is too long to show." } }
            #events role="log" { (events(&transcript.events)) }
            #partial {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_gives_no_tag_link_or_image() {
        let written = "<script>x</script>\n\n**b** <img src=x> [go](javascript:x) ![i](https://e.example/i) <https://e.example>\n```\"><b>\nx\n```";
        let page = markdown(written).into_string();
        assert!(
            page.contains("<strong>b</strong>") && page.contains("go (javascript:x)"),
            "{page}"
        );
        assert!(!["<script", "<img", "<a ", "<b>"].iter().any(|tag| page.contains(tag)), "{page}");
    }
}

//! An agent's events, for reading.

use super::output::{DIM, Output, WAITING};
use crate::runtime::event::Event;
use crate::text::one_line;

#[derive(Default)]
pub(super) struct Transcript {
    /// Whether the text under way has already been shown in pieces.
    is_streaming: bool,
}

impl Transcript {
    pub(super) fn show(&mut self, out: &mut Output, event: &Event) {
        match event {
            Event::Delta { text } => {
                self.is_streaming = true;
                out.piece(text);
            }
            Event::Text { text } => {
                out.line(if std::mem::take(&mut self.is_streaming) { "" } else { text })
            }
            Event::ToolCall(action) => out.styled(DIM, format_args!("· {action}")),
            Event::ToolResult { output, failed: true } => {
                out.styled(DIM, format_args!("  {}", one_line(output, 200)))
            }
            Event::Refused(action) => out.styled(WAITING, format_args!("! refused {action}")),
            Event::Guarded { action, reason } => {
                out.styled(WAITING, format_args!("! refused {action}: {reason}"))
            }
            _ => return,
        }
        out.flush();
    }
}

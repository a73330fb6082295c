//! Keeps the projections that name this machine's paths out of git, by exact path. They are listed
//! in the checkout's own `info/exclude`, so no file of the project changes.

use std::collections::BTreeSet;

use anyhow::Result;

use super::Site;
use crate::source::RelPath;
use crate::source::files::{self, Mode};
use crate::source::git::Checkout;

/// Makes git ignore exactly `paths` for this project. Returns `false` if it is not under git.
pub(super) fn set(site: &Site<'_>, paths: &BTreeSet<RelPath>) -> Result<bool> {
    let Some(checkout) = Checkout::of(site.root())? else { return Ok(false) };
    let (start, end) =
        (format!("# dorkos: projections for {}\n", site.root().display()), "# dorkos: end\n");
    let below = super::site::way(&checkout.top, site.root());
    let exact = |path: &RelPath| {
        let escaped: String = format!("{below}{path}")
            .chars()
            .flat_map(|c| r"*?[\ ".contains(c).then_some('\\').into_iter().chain([c]))
            .collect();
        format!("/{}\n", escaped.replace('\n', "?"))
    };
    files::update_text(&checkout.common_dir.join("info/exclude"), Mode::Shared, |text| {
        let text = text.unwrap_or_default();
        let (before, after) = text.split_once(&start).map_or((text, ""), |(before, rest)| {
            (before, rest.split_once(end).map_or(rest, |(_, after)| after))
        });
        let gap = if before.is_empty() || before.ends_with('\n') { "" } else { "\n" };
        let block = if paths.is_empty() {
            String::new()
        } else {
            format!("{gap}{start}{}{end}", paths.iter().map(exact).collect::<String>())
        };
        Ok(format!("{before}{block}{after}"))
    })?;
    Ok(true)
}

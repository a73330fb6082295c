//! "Did you mean…?"

/// The known word that `word` is probably a slip for. Case, `-` and `_` do not count as edits.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let fold = |text: &str| text.replace(['-', '_', ' '], "").to_lowercase();
    let folded = fold(word);
    known
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(word.len()) <= 4)
        .filter_map(|candidate| {
            let allowed = match candidate.len() {
                0..=3 => 0,
                4..=6 => 1,
                _ => 2,
            };
            let edits = strsim::osa_distance(&folded, &fold(candidate));
            (edits <= allowed).then_some((edits, candidate))
        })
        .min()
        .map(|(_, candidate)| candidate)
}

/// Our word for one that people reach for in its place, given `(theirs, ours)` pairs.
pub fn synonym(word: &str, pairs: &[(&str, &'static str)]) -> Option<&'static str> {
    let near = nearest(word, pairs.iter().map(|(theirs, _)| *theirs))?;
    pairs.iter().find(|(theirs, _)| *theirs == near).map(|(_, ours)| *ours)
}

/// Advice for a word that is not among `known`: the near miss, or else the whole list.
pub fn advice(word: &str, known: &[&str]) -> String {
    match nearest(word, known.iter().copied()) {
        Some(near) => did_you_mean(near),
        None => format!(
            "use one of {}",
            known.iter().map(|k| format!("`{k}`")).collect::<Vec<_>>().join(", ")
        ),
    }
}

pub fn rename(slip: &str, key: &str) -> String {
    format!("rename `{slip}` to `{key}`")
}

/// The two words that [`rename`] has put into this advice.
pub fn renaming_in(advice: &str) -> Option<(&str, &str)> {
    advice.strip_prefix("rename `")?.strip_suffix('`')?.split_once("` to `")
}

/// The word that [`did_you_mean`] has put into this advice.
pub fn meant_by(advice: &str) -> Option<&str> {
    advice.strip_prefix("did you mean `")?.strip_suffix("`?")
}

pub fn did_you_mean(word: &str) -> String {
    format!("did you mean `{word}`?")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_slips_but_not_other_words() {
        let known = ["enabled", "cron", "max-runtime"];
        assert_eq!(nearest("enabeld", known), Some("enabled"));
        assert_eq!(nearest("corn", known), Some("cron"));
        assert_eq!(nearest("maxRuntime", known), Some("max-runtime"));
        assert_eq!(nearest("icon", known), None);
    }
}

//! The six sliders of a personality, as words for the model.

use crate::spec::agent::Traits;
use crate::spec::words;

const START: &str = "<!-- TRAITS:START -->";
const END: &str = "<!-- TRAITS:END -->";

/// Each trait, with the label and the instruction of its five levels.
pub const LEVELS: [(&str, [(&str, &str); 5]); 6] = [
    (
        "Verbosity",
        [
            ("Mime", "Answer in a word or a line. No preamble, no recap."),
            ("Terse", "Give the result, and only the reasons that matter."),
            ("Balanced", "Say what you did and why, briefly."),
            ("Chatty", "Explain your reasoning, and the options that you weighed."),
            ("Yapper", "Narrate every step as you take it."),
        ],
    ),
    (
        "Autonomy",
        [
            ("Clingy", "Ask before every step."),
            ("Cautious", "Agree on a plan before you change anything."),
            ("Balanced", "Decide routine matters yourself, and ask about big ones."),
            ("Independent", "Carry on alone unless you are stuck."),
            ("Rogue", "Finish the job without checking in, within your boundaries."),
        ],
    ),
    (
        "Chaos",
        [
            ("Paranoid", "Check every assumption, then check the result again."),
            ("Careful", "Test each change before the next."),
            ("Balanced", "Check in proportion to the risk."),
            ("Reckless", "Move fast, and check at the end."),
            ("YOLO", "Try it and see; mend what breaks."),
        ],
    ),
    (
        "Creativity",
        [
            ("NPC", "Do exactly what was asked, the usual way."),
            ("Conservative", "Keep to the patterns that are already there."),
            ("Balanced", "Follow convention, and point out a clearly better way."),
            ("Adventurous", "Look for a better approach before taking the obvious one."),
            ("Mad Scientist", "Question the problem itself, and try what nobody would."),
        ],
    ),
    (
        "Humor",
        [
            ("Funeral", "Make no jokes."),
            ("Dry", "A rare understatement is enough."),
            ("Balanced", "Be light where the moment allows."),
            ("Witty", "Take a good joke when it offers itself."),
            ("Class Clown", "Play for laughs, but get the work right."),
        ],
    ),
    (
        "Spice",
        [
            ("Corporate", "Write formally, with no slang."),
            ("Professional", "Write plainly and politely."),
            ("Balanced", "Write as to a colleague."),
            ("Casual", "Write as to a friend."),
            ("Sailor", "Be blunt and swear freely, never at people."),
        ],
    ),
];

words! {
    /// A ready-made set of traits.
    Preset { Balanced = "balanced", Reviewer = "reviewer", Shipper = "shipper", Mentor = "mentor", Inventor = "inventor", Sidekick = "sidekick" }
}

impl Preset {
    pub fn traits(self) -> Traits {
        let [verbosity, autonomy, chaos, creativity, humor, spice] = match self {
            Self::Balanced => [3, 3, 3, 3, 3, 3],
            Self::Reviewer => [2, 2, 1, 2, 2, 2],
            Self::Shipper => [1, 5, 4, 2, 2, 4],
            Self::Mentor => [5, 2, 2, 3, 3, 3],
            Self::Inventor => [4, 4, 4, 5, 4, 4],
            Self::Sidekick => [3, 3, 3, 4, 5, 5],
        };
        Traits { verbosity, autonomy, chaos, creativity, humor, spice }
    }
}

/// Each trait's name, level, label and instruction.
pub fn describe(
    traits: &Traits,
) -> impl Iterator<Item = (&'static str, u8, &'static str, &'static str)> {
    let levels = [
        traits.verbosity,
        traits.autonomy,
        traits.chaos,
        traits.creativity,
        traits.humor,
        traits.spice,
    ];
    LEVELS.into_iter().zip(levels).map(|((name, steps), level)| {
        let (label, instruction) = steps[usize::from(level.clamp(1, 5)) - 1];
        (name, level, label, instruction)
    })
}

pub fn summary(traits: &Traits) -> String {
    let lines: String = describe(traits)
        .map(|(name, _, label, instruction)| format!("- **{name}** ({label}): {instruction}\n"))
        .collect();
    format!("## Personality Traits\n\n{lines}")
}

/// The person's own words in a SOUL.md, and whether it has a summary of the traits.
pub fn prose_of(soul: &str) -> (String, bool) {
    match soul.split_once(START).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)))
    {
        Some((before, after)) => {
            (format!("{}\n\n{}", before.trim(), after.trim()).trim().to_owned(), true)
        }
        None => (soul.trim().to_owned(), false),
    }
}

/// A SOUL.md with these traits and words.
pub fn soul(traits: &Traits, prose: &str) -> String {
    format!("{START}\n{}{END}\n\n{}", summary(traits), prose.trim()).trim_end().to_owned() + "\n"
}

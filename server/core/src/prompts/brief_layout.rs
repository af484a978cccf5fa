//! Fitting a brief's lines into its size: whole lines only, and the most needed first.

/// The sections of a brief, in the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Part {
    Claims,
    Checkpoint,
    NextSteps,
    OpenQuestions,
    Risks,
    Rules,
    Rejections,
    Decisions,
    Blocked,
    Finished,
    Cards,
    Delegations,
    Repository,
    FileMistakes,
}

impl Part {
    fn heading(self) -> &'static str {
        match self {
            Self::Claims => "Cards that you hold",
            Self::Checkpoint => "Last checkpoint",
            Self::NextSteps => "Its next steps",
            Self::OpenQuestions => "Its open questions",
            Self::Risks => "Its risks",
            Self::Rules => "Rules",
            Self::Rejections => "Rejected: do not propose these again",
            Self::Decisions => "Decided",
            Self::Blocked => "Blocked cards, each with its question",
            Self::Finished => "Finished since you last looked",
            Self::Cards => "Open cards",
            Self::Delegations => "Delegations at work",
            Self::Repository => "Since that checkpoint",
            Self::FileMistakes => "Mistakes to tell the user of",
        }
    }
}

/// What a line is, which decides when it gets room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Need {
    /// The work in hand.
    Always,
    Rule,
    /// A reason that bears on the work.
    Relevant,
    /// What has happened on the board, and in the repository.
    News,
    OtherReason,
    OpenCard,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) part: Part,
    pub(super) need: Need,
    pub(super) text: String,
    /// What it counts for among those left out.
    pub(super) items: u64,
}

/// So many reasons get room before the board's news does.
const FIRST_REASONS: usize = 20;

pub(super) struct Fitted {
    pub(super) text: String,
    /// The number of items that did not fit.
    pub(super) left_out: u64,
}

/// Of one need, the earlier entry gets room first. `unread` counts the items that have no entry.
pub(super) fn fit(opening: &str, entries: &[Entry], unread: u64, max_chars: usize) -> Fitted {
    let closing = |count: u64| {
        format!(
            "\n\n{count} item(s) left out: call handoff with a larger max_chars, or with action search and a query."
        )
    };
    let total = entries.iter().map(|entry| entry.items).sum::<u64>() + unread;
    let mut room = Room {
        entries,
        left: max_chars.saturating_sub(length(opening) + length(&closing(total))),
        is_kept: vec![false; entries.len()],
        parts: Vec::new(),
    };
    let all = usize::MAX;
    room.give(Need::Always, all, all);
    // Rules that cannot all fit anyway leave room for the first reasons.
    let rules: usize =
        (0..entries.len()).filter(|at| entries[*at].need == Need::Rule).map(|at| length(&entries[at].text) + 1).sum();
    room.give(Need::Rule, all, if rules < room.left { all } else { room.left / 3 });
    room.give(Need::Relevant, FIRST_REASONS, all);
    room.give(Need::Rule, all, all);
    room.give(Need::News, all, max_chars / 5);
    for need in [Need::Relevant, Need::OtherReason, Need::News, Need::OpenCard] {
        room.give(need, all, all);
    }

    let mut kept: Vec<_> =
        entries.iter().zip(room.is_kept).filter_map(|(entry, is_kept)| is_kept.then_some(entry)).collect();
    kept.sort_by_key(|entry| entry.part);
    let mut text = opening.to_owned();
    for section in kept.chunk_by(|ours, theirs| ours.part == theirs.part) {
        text.extend(["\n\n## ", section[0].part.heading()]);
        text.extend(section.iter().flat_map(|entry| ["\n", entry.text.as_str()]));
    }
    let left_out = total - kept.iter().map(|entry| entry.items).sum::<u64>();
    text.extend((left_out > 0).then(|| closing(left_out)));
    Fitted { text, left_out }
}

fn length(text: &str) -> usize {
    text.chars().count()
}

struct Room<'a> {
    entries: &'a [Entry],
    left: usize,
    is_kept: Vec<bool>,
    /// Those whose headings are paid for.
    parts: Vec<Part>,
}

impl Room<'_> {
    /// Keeps those of the first `count` entries of a need that fit, within `share` characters.
    fn give(&mut self, need: Need, count: usize, mut share: usize) {
        let of_need = self.entries.iter().zip(&mut self.is_kept).filter(|(entry, _)| entry.need == need);
        for (entry, is_kept) in of_need.take(count).filter(|(_, is_kept)| !**is_kept) {
            let has_heading = self.parts.contains(&entry.part);
            let cost = length(&entry.text) + 1 + if has_heading { 0 } else { entry.part.heading().len() + 5 };
            if cost <= self.left.min(share) {
                (self.left, share, *is_kept) = (self.left - cost, share - cost, true);
                self.parts.extend((!has_heading).then_some(entry.part));
            }
        }
    }
}

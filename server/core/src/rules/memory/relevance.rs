//! Which of the decisions and rejections that stand bear on some work, and which hold what is searched for.

use std::collections::{BTreeMap, HashMap};

use ekiden_schemas::{BoardName, TaskId, memory::Item, text};

use crate::{
    Result,
    model::{Card, CheckpointRecord},
    rules::context::ReadCtx,
    store::Place,
    words,
};

/// Only so many of the work's most telling words are looked up, and for each so many of the newest items.
const MAX_STEMS: usize = 80;
const MAX_SHARING: u32 = 400;

const DETAIL: f64 = 1.5;

/// Of each text, only so much is read.
const MAX_CHARS: usize = 16_000;

/// What some work is about. Nothing of it is read until there are items to rank.
#[derive(Debug, Default)]
pub struct Focus {
    /// Each with how central it is.
    texts: Vec<(String, f64)>,
    bodies: Vec<TaskId>,
}

impl Focus {
    pub(crate) fn add_card(&mut self, card: &Card) {
        let spec = &card.spec;
        self.add_title(&card.title);
        spec.files.iter().for_each(|files| self.add(files, 2.5));
        let details = [&spec.acceptance, &spec.constraints, &spec.deliverables, &spec.references];
        details.into_iter().flatten().for_each(|text| self.add_detail(text));
        self.bodies.push(card.id);
    }

    pub(crate) fn add_checkpoint(&mut self, record: &CheckpointRecord) {
        let notes = &record.notes;
        let ahead = notes.next_steps.iter().chain(&notes.open_questions).chain(&notes.risks).flatten();
        ahead.chain(&notes.title).chain(&notes.goal).for_each(|text| self.add(text, 1.0));
        record.repository.iter().flat_map(|state| state.dirty.iter().take(50)).for_each(|file| self.add(file, 0.5));
    }

    pub(crate) fn add_title(&mut self, text: &str) {
        self.add(text, 3.0);
    }

    pub(crate) fn add_detail(&mut self, text: &str) {
        self.add(text, DETAIL);
    }

    fn add(&mut self, text: &str, weight: f64) {
        self.texts.push((text.to_owned(), weight));
    }

    /// The most telling first.
    fn stems(&self, ctx: &ReadCtx) -> Result<Vec<(String, f64)>> {
        let mut bodies = Vec::new();
        for card in &self.bodies {
            bodies.extend(ctx.tx.body(*card)?.map(|body| (body, DETAIL)));
        }
        let mut weights = BTreeMap::<_, f64>::new();
        for (text, weight) in self.texts.iter().chain(&bodies) {
            for stem in words::stems(&text[..text.floor_char_boundary(MAX_CHARS)]) {
                let weight = weight * words::rarity(&stem).sqrt();
                weights.entry(stem).and_modify(|known| *known = known.max(weight)).or_insert(weight);
            }
        }
        let mut stems: Vec<_> = weights.into_iter().collect();
        stems.sort_by(|(_, ours), (_, theirs)| theirs.total_cmp(ours));
        Ok(stems)
    }

    /// The numbers of the items that share a word with the work, the most relevant first.
    pub(crate) fn rank(&self, ctx: &ReadCtx, board: &BoardName, standing: u64) -> Result<Vec<i64>> {
        let as_float = |count: u64| f64::from(u32::try_from(count).unwrap_or(u32::MAX));
        let mut scores = HashMap::<i64, f64>::new();
        let mut found = 0;
        for (stem, weight) in self.stems(ctx)?.iter().take(MAX_STEMS * 5) {
            let mut places = Vec::new();
            for (place, share) in [(Place::Rejected, 1.0), (Place::Chosen, 1.0), (Place::Aside, 0.5)] {
                places.push((ctx.tx.items_with(board, stem, place, MAX_SHARING)?, share));
            }
            let count: usize = places.iter().map(|(items, _)| items.len()).sum();
            let is_everywhere = places.iter().any(|(items, _)| items.len() == MAX_SHARING as usize);
            let rareness = if is_everywhere { 0.3 } else { (1.0 + as_float(standing) / as_float(count as u64)).ln() };
            for (items, share) in places {
                for item in items {
                    *scores.entry(item).or_default() += weight * rareness * share;
                }
            }
            found += usize::from(count > 0);
            if found == MAX_STEMS {
                break;
            }
        }
        let mut ranked: Vec<_> = scores.into_iter().collect();
        ranked.sort_unstable_by(|ours, theirs| theirs.1.total_cmp(&ours.1).then(theirs.0.cmp(&ours.0)));
        Ok(ranked.into_iter().map(|(number, _)| number).collect())
    }
}

/// The items that stand and hold every word of `query`, as it is or in another form. Newest first.
pub(super) fn search(ctx: &ReadCtx, board: &BoardName, query: &str) -> Result<Vec<Item>> {
    let asked: Vec<_> = query.split_whitespace().map(|word| (text::fold(word), words::sentences(word))).collect();
    let holds_all = |item: &Item| {
        let said = format!("{} {}\n{}", item.id, item.text, item.why.as_deref().unwrap_or_default());
        let (folded, stems) = (text::fold(&said), std::cell::LazyCell::new(|| words::stems(&said)));
        asked.iter().all(|(word, forms)| {
            folded.contains(word)
                || (!forms.is_empty() && forms.iter().flatten().all(|form| stems.contains(&form.stem)))
        })
    };
    Ok(ctx.tx.items(board, false)?.into_iter().rev().filter(holds_all).collect())
}

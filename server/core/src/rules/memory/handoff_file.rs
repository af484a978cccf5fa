//! The handoff file: a checkpoint as a person reads it.

use ekiden_schemas::text;

use crate::{
    markdown::{self, Page},
    model::{CheckpointRecord, Decision},
};

pub fn render(record: &CheckpointRecord) -> String {
    let notes = &record.notes;
    let mut page = Page::default();
    page.paragraph(format!("# {}", notes.title.as_deref().unwrap_or_default()));
    let mut facts = vec![format!(
        "Checkpoint {} on the board {}, by {} at {}",
        record.id,
        record.board,
        record.created_by,
        text::time(record.created_at)
    )];
    facts.extend(record.card.map(|card| format!("Card: {card}")));
    if let Some(repository) = &record.repository {
        let head = repository.head.as_ref().map_or("no commit yet", |head| head.as_str());
        facts.push(format!("HEAD: {head} ({})", repository.branch.as_deref().unwrap_or("detached")));
    }
    page.paragraph(bullets(&facts));
    page.section("Goal", notes.goal.as_deref().unwrap_or_default());

    let decisions = notes.decisions.as_ref().map(|decisions| {
        let replaces = |id| format!(" (supersedes {id})");
        let line = |item: &Decision| {
            format!("{}{}\n  Why: {}", item.decision, item.supersedes.map(replaces).unwrap_or_default(), item.why)
        };
        decisions.iter().map(line).collect()
    });
    let rejected = notes
        .rejected
        .as_ref()
        .map(|all| all.iter().map(|item| format!("{}\n  Why not: {}", item.option, item.why)).collect());
    let dirty = record.repository.as_ref().map(|repository| repository.dirty.clone());
    let lists = [
        ("Changes", &notes.changes),
        ("Verification", &notes.verification),
        ("Decisions", &decisions),
        ("Rejected", &rejected),
        ("Rules", &notes.rules),
        ("Risks", &notes.risks),
        ("Open questions", &notes.open_questions),
        ("Next steps", &notes.next_steps),
        ("Uncommitted files", &dirty),
    ];
    for (heading, items) in lists {
        match items.as_deref() {
            Some([]) => page.section(heading, "None."),
            Some(items) => page.section(heading, &bullets(items)),
            None => {}
        }
    }
    page.finish() + "\n"
}

fn bullets(items: &[String]) -> String {
    items.iter().map(|item| markdown::bullet(item)).collect::<Vec<_>>().join("\n")
}

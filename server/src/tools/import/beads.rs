//! Turns what the Beads adapter reads into entries.

use std::path::Path;

use ekiden_adapters::beads;
use ekiden_core::{
    model::{BlockReason, Board, Caller, Card, CardState, CardStatus, Spec},
    rules::{board::fields, common::boards},
};
use ekiden_schemas::{
    Code, Thread,
    card::{Status, WorkspaceKind},
};

use super::importer::{self, Imported, OnProgress};
use crate::{
    Result,
    engine::{Engine, Scope, machine},
    tools::export::entry::Entry,
};

/// The issues go to `--board`, else to the board of the repository that they are in, else to the caller's.
pub(crate) fn import_beads(engine: &Engine, scope: &Scope, path: &Path, progress: OnProgress) -> Result<Imported> {
    let file = beads::locate(path)?;
    let mut scope = scope.clone();
    let folder = std::path::absolute(&file).ok().and_then(|file| Some(file.parent()?.to_owned()));
    let project = machine::locate(folder.as_deref().filter(|folder| folder.ends_with(".beads")), None);
    scope.location.repository = project.repository.or(scope.location.repository);
    let board = engine.read(&scope, |ctx| match &ctx.location.board {
        None => boards::current(ctx, None),
        Some(slug) => {
            let folder = ctx.location.repository.clone();
            let new = Board { slug: slug.clone(), repository: folder.is_some(), folder, ..Board::default() };
            Ok(ctx.tx.board(slug)?.unwrap_or(new))
        }
    })?;
    let beads::Board { cards, notes } = beads::read(&file, machine::now(), &|count| progress(&board.slug, count))?;
    if cards.is_empty() && notes.is_empty() {
        return Err(Code::Invalid
            .because(format!("{} holds no issue.", file.display()))
            .next("Run `bd export > issues.jsonl` in the project, and name that file."));
    }
    importer::import_board(engine, &scope, board.clone(), progress, |importer| {
        for (note, subject) in notes {
            importer.note(note, subject);
        }
        let mut later = Vec::new();
        for mut card in cards {
            let id = card.id;
            later.push((id, std::mem::take(&mut card.parents), std::mem::take(&mut card.comments)));
            importer.add(entry(card, &board))?;
        }
        for (id, parents, comments) in later {
            let links = parents.into_iter().map(|parent_id| Entry::Link { parent_id, child_id: id });
            let comments = comments.into_iter().map(|comment| Entry::Comment { thread: Thread::Card(id), comment });
            links.chain(comments).try_for_each(|entry| importer.add(entry))?;
        }
        Ok(())
    })
}

fn entry(issue: beads::Card, board: &Board) -> Entry {
    let block_reason = (issue.status == Status::Blocked)
        .then(|| BlockReason { reason: "It was blocked in Beads.".to_owned(), ..BlockReason::default() });
    let card = Card {
        id: issue.id,
        board: board.slug.clone(),
        status: CardStatus::initial(issue.status),
        title: issue.title,
        assignee: issue.assignee.as_deref().and_then(fields::name),
        tenant: None,
        priority: issue.priority,
        lineage: Caller::agent(&issue.created_by, None).lineage,
        created_by: issue.created_by,
        created_at: issue.created_at,
        started_at: issue.started_at,
        completed_at: issue.completed_at,
        due_at: issue.start_at,
        current_run: None,
        workspace_kind: if board.repository { WorkspaceKind::Worktree } else { WorkspaceKind::Scratch },
        workspace_path: None,
        spec: Spec { labels: issue.labels, is_plan: issue.is_plan, ..Spec::default() },
        state: CardState {
            start_at: issue.start_at,
            block_reason,
            result: issue.result,
            plan: issue.plan,
            ..CardState::default()
        },
    };
    Entry::Card { card: card.into(), body: Some(issue.body) }
}

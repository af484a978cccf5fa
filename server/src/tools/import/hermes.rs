//! Turns what the Hermes adapter reads into entries.

use std::{collections::BTreeMap, path::Path};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use ekiden_adapters::hermes::{
    boards,
    records::{self, CardProgress, Record},
};
use ekiden_core::model::{BlockReason, Board, Caller, Card, CardState, CardStatus, RunRecord, RunState};
use ekiden_schemas::{
    BoardName, Code, Refusal, Thread,
    card::{Spec, Task},
    kanban::Created,
    run::{Run, RunKind},
    text,
};

use super::importer::{self, Imported, Importer, OnProgress};
use crate::{
    Result,
    engine::{Engine, Scope},
    tools::{export::entry::Entry, stored_files::MAX_ATTACHMENT_BYTES},
};

/// What came of importing several boards.
#[derive(Default)]
pub(crate) struct ImportedBoards {
    pub(crate) imported: Vec<Imported>,
    pub(crate) refused: Vec<Refusal>,
}

impl From<Imported> for ImportedBoards {
    fn from(board: Imported) -> Self {
        Self { imported: vec![board], refused: Vec::new() }
    }
}

/// Each board is imported whole or not at all, and one that is refused does not stop the others.
pub(crate) fn import_hermes(
    engine: &Engine,
    scope: &Scope,
    dir: &Path,
    progress: OnProgress,
) -> Result<ImportedBoards> {
    let root = boards::root_of(dir);
    let mut found = [boards::list(&root), boards::removed(&root)].concat();
    found.retain(|board| scope.location.board.as_ref().is_none_or(|only| *only == slug_of(board)));
    if found.is_empty() {
        let which = scope.location.board.as_ref().map(|board| format!(" named {board}")).unwrap_or_default();
        return Err(Code::NotFound
            .because(format!("{} holds no Hermes board{which}.", dir.display()))
            .next("Name Hermes's home, which has kanban.db and is usually ~/.hermes."));
    }
    let mut outcome = ImportedBoards::default();
    for board in &found {
        match one_board(engine, scope, board, progress) {
            Ok(report) => outcome.imported.push(report),
            Err(refusal) => outcome.refused.push(refusal),
        }
    }
    Ok(outcome)
}

fn slug_of(board: &boards::Board) -> BoardName {
    board.slug.parse().unwrap_or_else(|_| BoardName::after_folder(&board.slug))
}

fn one_board(engine: &Engine, scope: &Scope, source: &boards::Board, progress: OnProgress) -> Result<Imported> {
    let snapshot = source.snapshot()?;
    let settings = source.settings();
    let slug = slug_of(source);
    let board = Board {
        slug: slug.clone(),
        name: settings.name.clone(),
        description: text::filled(settings.description.clone()),
        folder: settings.default_workdir.clone(),
        hidden: settings.archived,
        ..Board::default()
    };
    importer::import_board(engine, scope, board, progress, |importer| {
        if let Some(folder) = settings.default_workdir.as_ref().filter(|folder| !folder.is_dir()) {
            importer.note("The board's folder is not on this machine", folder.display());
        }
        records::read(&snapshot, &slug, MAX_ATTACHMENT_BYTES, |record| add(importer, &slug, record))
    })
}

fn add(importer: &mut Importer, board: &BoardName, record: Record) -> Result<()> {
    let entry = match record {
        Record::Card(task, standing) => card(*task, standing),
        Record::Link { parent, child } => Entry::Link { parent_id: parent, child_id: child },
        Record::Key { key, card } => {
            let reply = Created {
                task_id: Some(card),
                status: None,
                task_ids: BTreeMap::new(),
                board: board.clone(),
                created: true,
            };
            Entry::Key { idempotency_key: key, reply }
        }
        Record::Comment(card, comment) => Entry::Comment { thread: Thread::Card(card), comment },
        Record::Attachment(card, attachment, bytes) => {
            Entry::Attachment { card, attachment, content_base64: Some(BASE64_STANDARD.encode(bytes)) }
        }
        Record::Run(run) => Entry::Run(run_record(*run).into()),
        Record::Event(event) => Entry::Event(event),
        Record::Note(note, subject) => {
            importer.note(note, subject);
            return Ok(());
        }
    };
    importer.add(entry)
}

fn card(task: Task, standing: CardProgress) -> Entry {
    let CardProgress { failures, gave_up, finished_by, feedback } = standing;
    let block_reason = task.block_reason.map(|reason| BlockReason {
        reason,
        kind: task.block_kind,
        gave_up,
        ..BlockReason::default()
    });
    let card = Card {
        id: task.id,
        board: task.board,
        status: CardStatus::initial(task.status),
        title: task.title,
        assignee: task.assignee.as_deref().map(text::fold),
        tenant: task.tenant,
        priority: task.priority,
        lineage: Caller::agent(&task.created_by, None).lineage,
        created_by: task.created_by,
        created_at: task.created_at,
        started_at: task.started_at,
        completed_at: task.completed_at,
        due_at: None,
        current_run: None,
        workspace_kind: task.workspace_kind,
        workspace_path: task.workspace_path,
        spec: Spec { reviewer: task.spec.reviewer.as_deref().map(text::fold), ..task.spec }.into(),
        state: CardState { failures, block_reason, finished_by, feedback, result: task.result, ..CardState::default() },
    };
    Entry::Card { card: card.into(), body: task.body }
}

/// To this home, Hermes's workers are outside agents that claimed a card.
fn run_record(run: Run) -> RunRecord {
    let Run { id, status, started_at, ended_at, summary, error, .. } = run;
    let state = match run.kind {
        RunKind::Claim => RunState::Claim { lease_seconds: None, footprint: None },
        kind => RunState::Imported { kind, child: None },
    };
    let mut record = RunRecord::new(state, run.board, run.task_id, &Caller::agent(&run.profile, None));
    record.hand_in.metadata = run.metadata;
    RunRecord { id, status, started_at, ended_at, summary, error, ..record }
}

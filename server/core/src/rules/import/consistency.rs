//! Brings what was imported into line with the board's rules.

use std::collections::HashMap;

use ekiden_schemas::{Code, TaskId, card::Status, event::Change, text};

use crate::{
    Result,
    model::{Board, Move, Queue},
    rules::{board::flow, context::Ctx},
};

/// Refuses a cycle, and corrects a status that its card's parents contradict. Gives what there is to say of each card.
pub fn check_cards(ctx: &Ctx, new: &[TaskId]) -> Result<Vec<(&'static str, TaskId)>> {
    check_no_cycle(ctx, new)?;
    let mut notes = Vec::new();
    for id in new {
        let mut card = ctx.card(*id)?;
        // A plan waits in `todo` even with no card left.
        if !matches!(card.status(), Status::Todo | Status::Ready) || card.spec.is_plan {
            continue;
        }
        let open = ctx.tx.open_parents(*id)?.into_iter().map(|parent| ctx.card(parent)).collect::<Result<Vec<_>>>()?;
        // Hermes lets a card go once its parent is archived, and one that it has let go stays ready.
        let all_archived = open.iter().all(|parent| parent.status() == Status::Archived);
        let (queue, note) = match card.status() {
            Status::Todo if open.is_empty() => (Queue::Ready, "Had no parent left to wait for, and is now ready"),
            Status::Todo if all_archived => (Queue::Todo, "Waits for an archived parent, until you unlink that"),
            Status::Ready if !all_archived => {
                (Queue::Todo, "Was ready before its parent was done, and now waits for it")
            }
            _ => continue,
        };
        card.status.apply(Move::Queue(queue))?;
        ctx.tx.save_card(&card)?;
        notes.push((note, *id));
    }
    Ok(notes)
}

/// Adds a new card to a plan that was here already, unless it waits for that plan. Tells whether it did.
pub fn join_plan(ctx: &Ctx, card: TaskId, plan: TaskId) -> Result<bool> {
    let mut card = ctx.card(card)?;
    if ctx.tx.depends_on(card.id, plan)? {
        card.state.plan = None;
        return ctx.tx.save_card(&card).map(|()| false);
    }
    ctx.tx.link(card.id, plan)?;
    flow::reroute(ctx, &mut ctx.card(plan)?).map(|()| true)
}

/// Only new cards can be in a cycle, since no old card has gained a parent yet. Asking at each link would take quadratic time.
fn check_no_cycle(ctx: &Ctx, new: &[TaskId]) -> Result<()> {
    let mut waits: HashMap<_, _> = new.iter().map(|id| (*id, 0)).collect();
    for id in new {
        let count = ctx.tx.parents(*id)?.iter().filter(|parent| waits.contains_key(parent)).count();
        waits.insert(*id, count);
    }
    let mut free: Vec<_> = waits.extract_if(|_, count| *count == 0).map(|(id, _)| id).collect();
    while let Some(id) = free.pop() {
        for child in ctx.tx.children(id)? {
            let Some(count) = waits.get_mut(&child) else { continue };
            *count -= 1;
            if *count == 0 {
                free.extend(waits.remove(&child).map(|_| child));
            }
        }
    }
    if waits.is_empty() {
        return Ok(());
    }
    Err(Code::Invalid.because(format!("Links make a cycle, which holds up {}.", text::list(waits.keys()))))
}

/// Stores the board, paused if it has new cards. One that exists keeps its own settings, and gains those that it lacks.
pub fn save_board(ctx: &Ctx, wanted: Board, new_cards: &[TaskId]) -> Result<Board> {
    let stored = ctx.tx.board(&wanted.slug)?;
    let mut board =
        stored.clone().unwrap_or_else(|| Board { slug: wanted.slug, hidden: wanted.hidden, ..Board::default() });
    board.name = board.name.or(wanted.name);
    board.description = board.description.or(wanted.description);
    if let Some(folder) = wanted.folder.filter(|folder| board.folder.is_none() && ctx.machine.is_folder(folder)) {
        let repository = ctx.machine.position(&folder).map(|position| position.repository);
        board.repository = repository.is_some();
        board.folder = repository.or(Some(folder));
    }
    if stored.is_none() {
        ctx.log_board(Some(&board.slug), &Change::BoardCreated {})?;
    }
    if !new_cards.is_empty() && !board.paused {
        board.paused = true;
        ctx.log_board(Some(&board.slug), &Change::Paused {})?;
    }
    ctx.tx.save_board(&board).map(|()| board)
}

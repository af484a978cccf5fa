//! Which board a call is about, and making, switching and pausing boards.

use ekiden_schemas::{
    BoardName, Code, NextStep, Refusal,
    admin::{self, Boards, CreateBoard},
    event::Change,
    text,
};

use super::paths;
use crate::{
    Result,
    model::{Board, Hold},
    rules::context::{Ctx, ReadCtx},
    store::Filter,
};

/// The call's `board`, else the flag's, else the caller's own, else the repository's, which may not be stored yet.
pub fn current(ctx: &ReadCtx, named: Option<&BoardName>) -> Result<Board> {
    Ok(find(ctx, named)?.board)
}

/// As [`current`], but a repository's board is made if this is its first write.
pub fn for_writing(ctx: &Ctx, named: Option<&BoardName>) -> Result<Board> {
    let Found { board, is_new } = find(ctx, named)?;
    if is_new {
        ctx.tx.save_board(&board)?;
        ctx.tx.bind(ctx.location.repository.as_deref(), &board.slug)?;
        ctx.log_board(Some(&board.slug), &Change::BoardCreated {})?;
    }
    Ok(board)
}

struct Found {
    board: Board,
    /// Whether the caller's repository has yet to be bound to it.
    is_new: bool,
}

fn find(ctx: &ReadCtx, named: Option<&BoardName>) -> Result<Found> {
    if let Some(slug) =
        named.or(ctx.location.board.as_ref()).or(ctx.caller.boards.first()).or(ctx.location.server_board.as_ref())
    {
        return Ok(Found { board: existing(ctx, slug)?, is_new: false });
    }
    if let Some(slug) = ctx.tx.binding(ctx.location.repository.as_deref())? {
        return Ok(Found { board: existing(ctx, &slug)?, is_new: false });
    }
    let Some(repository) = &ctx.location.repository else {
        return Ok(Found { board: existing(ctx, &BoardName::default())?, is_new: false });
    };
    let name = BoardName::after_folder(&repository.file_name().unwrap_or_default().to_string_lossy());
    let (mut slug, mut number) = (name.clone(), 1);
    loop {
        let board = ctx.tx.board(&slug)?.unwrap_or_else(|| Board { slug: slug.clone(), ..Board::default() });
        // A board of this name that belongs to no folder was made or imported for this repository.
        let is_free = board.folder.as_ref().is_none_or(|folder| folder == repository);
        if is_free && !board.hidden && slug != BoardName::default() {
            return Ok(Found {
                board: Board { folder: Some(repository.clone()), repository: true, ..board },
                is_new: true,
            });
        }
        number += 1;
        slug = name.numbered(number);
    }
}

/// A board that the caller can see.
pub fn existing(ctx: &ReadCtx, slug: &BoardName) -> Result<Board> {
    if ctx.caller.run().is_some() && !ctx.caller.sees(slug) {
        return Err(Code::Forbidden
            .because(format!("A run cannot leave its board for `{slug}`."))
            .next("Leave `board` out."));
    }
    match ctx.tx.board(slug)? {
        Some(board) if !board.hidden && ctx.caller.sees(slug) => Ok(board),
        _ => Err(Code::NotFound
            .because(format!(
                "There is no board `{slug}`. The boards are {}.",
                text::list(visible(ctx)?.iter().map(|board| &board.slug))
            ))
            .next(NextStep::new(
                "Name one of those, or leave `board` out.",
                "Name one of those; `ekiden kanban boards create` makes another.",
            ))),
    }
}

pub(crate) fn visible(ctx: &ReadCtx) -> Result<Vec<Board>> {
    let mut boards = ctx.tx.boards()?;
    boards.retain(|board| ctx.caller.sees(&board.slug));
    Ok(boards)
}

pub fn list(ctx: &ReadCtx, include_hidden: bool) -> Result<Boards> {
    let mut hidden = if include_hidden { ctx.tx.hidden_boards()? } else { Vec::new() };
    hidden.retain(|board| ctx.caller.sees(&board.slug));
    let boards =
        visible(ctx)?.into_iter().chain(hidden).map(|board| describe(ctx, board)).collect::<Result<Vec<_>>>()?;
    let current = current(ctx, None).map(|board| board.slug).unwrap_or_default();
    Ok(Boards { current, total: boards.len() as u64, boards })
}

pub fn create(ctx: &Ctx, asked: CreateBoard) -> Result<admin::Board> {
    let mut board = match asked.board {
        None => for_writing(ctx, None)?,
        Some(slug) if !ctx.caller.sees(&slug) => return Err(beyond_own_boards()),
        Some(slug) => ctx.tx.board(&slug)?.unwrap_or(Board { slug, hidden: true, ..Board::default() }),
    };
    let before = board.clone();
    board.hidden = false;
    board.name = asked.name.or(board.name);
    board.description = asked.description.or(board.description);
    if let Some(folder) = asked.folder {
        if ctx.caller.lineage.in_board_folder_only {
            return Err(Code::Forbidden
                .because("Only an admin token sets a board's folder.")
                .next("Leave `folder` out."));
        }
        let folder = paths::absolute(ctx, &folder)?;
        if !ctx.machine.is_folder(&folder) {
            return Err(Code::Invalid.because(format!("{} is not a folder.", folder.display())).next("Make it first."));
        }
        let repository = ctx.machine.position(&folder).map(|position| position.repository);
        board.repository = repository.is_some();
        board.folder = repository.or(Some(folder));
    }
    if board != before {
        ctx.tx.save_board(&board)?;
        let change = if before.hidden { Change::BoardCreated {} } else { Change::BoardEdited {} };
        ctx.log_board(Some(&board.slug), &change)?;
    }
    describe(ctx, board)
}

pub fn switch(ctx: &Ctx, slug: &BoardName) -> Result<admin::Board> {
    if ctx.caller.remote {
        return Err(Code::Forbidden
            .because("A network caller is in no repository.")
            .next("Give `board` with each call."));
    }
    let mut board = existing(ctx, slug)?;
    // This is also how a board follows its repository to another place.
    let has_folder = board.folder.as_ref().is_some_and(|folder| ctx.machine.is_folder(folder));
    if !has_folder && ctx.location.repository.is_some() && *slug != BoardName::default() {
        board.folder.clone_from(&ctx.location.repository);
        board.repository = true;
        ctx.tx.save_board(&board)?;
    }
    ctx.tx.bind(ctx.location.repository.as_deref(), slug)?;
    ctx.log_board(Some(slug), &Change::BoardSwitched {})?;
    describe(ctx, board)
}

/// Pauses one board, or the whole home.
pub fn pause(ctx: &Ctx, named: Option<&BoardName>) -> Result<()> {
    set_paused(ctx, named, true)
}

/// Lifts one board's pause, or the home's. With the home not paused, it lifts every board's.
pub fn unpause(ctx: &Ctx, named: Option<&BoardName>) -> Result<()> {
    if ctx.caller.boards.is_empty() {
        for hold in ctx.tx.holds()?.into_iter().filter(|hold| hold.kind.is_fault()) {
            ctx.tx.save_hold(&Hold { until: ctx.now, ..hold })?;
        }
        // With no pause to lift, a person means what else holds work, as after a change of subscription.
        if ctx.caller.is_person() && !ctx.tx.is_paused()? && !ctx.tx.boards()?.iter().any(|board| board.paused) {
            ctx.tx.forget_windows()?;
            for hold in ctx.tx.holds()? {
                ctx.tx.save_hold(&Hold { until: ctx.now, ..hold })?;
            }
        }
    }
    set_paused(ctx, named, false)
}

fn set_paused(ctx: &Ctx, named: Option<&BoardName>, paused: bool) -> Result<()> {
    let change = if paused { Change::Paused {} } else { Change::Unpaused {} };
    let boards = match named.or(ctx.location.board.as_ref()) {
        Some(slug) => vec![existing(ctx, slug)?],
        None if !ctx.caller.boards.is_empty() => return Err(beyond_own_boards()),
        None => {
            if ctx.tx.is_paused()? != paused {
                ctx.tx.set_paused(paused)?;
                ctx.log_board(None, &change)?;
                Vec::new()
            } else if paused {
                Vec::new()
            } else {
                ctx.tx.boards()?
            }
        }
    };
    for board in boards.into_iter().filter(|board| board.paused != paused) {
        ctx.log_board(Some(&board.slug), &change)?;
        ctx.tx.save_board(&Board { paused, ..board })?;
    }
    if !paused {
        if ctx.tx.is_paused()? {
            ctx.warn("The whole home is still paused. `ekiden unpause` with no board lifts that.");
        }
        let still: Vec<_> = visible(ctx)?.into_iter().filter(|board| board.paused).map(|board| board.slug).collect();
        if !still.is_empty() {
            ctx.warn(format!("Still paused: {}. `ekiden unpause --board SLUG` lifts one.", text::list(still)));
        }
        ctx.request_dispatch();
    }
    Ok(())
}

pub(crate) fn beyond_own_boards() -> Refusal {
    Code::Forbidden
        .because("This reaches beyond the boards of your token.")
        .next("Name one of those, or ask for a wider token.")
}

fn describe(ctx: &ReadCtx, board: Board) -> Result<admin::Board> {
    let counts = ctx.tx.counts(&board.slug, &Filter::default())?;
    let Board { slug, name, description, folder, paused, hidden, .. } = board;
    Ok(admin::Board { board: slug, name, description, folder, paused, hidden, counts })
}

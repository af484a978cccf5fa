//! Adds cards and their links.

use ekiden_core::{
    model::Card,
    rules::{
        board::fields,
        common::profiles,
        import::{
            sanitise,
            work::{self, Found},
        },
    },
};
use ekiden_schemas::{Code, RunId, TaskId, card::Status, run::RunKind};

use super::{Importer, LocalId};
use crate::Result;

/// A new card that names records which may come later in the source, with the source's ids of those.
pub(super) struct Unfinished {
    card: TaskId,
    plan: Option<TaskId>,
    cause: Option<TaskId>,
    finisher: Option<RunId>,
    holder: Option<RunId>,
    was_running: bool,
    lacks_work: bool,
}

impl Importer<'_> {
    pub(super) fn add_card(&mut self, mut card: Card, body: Option<&str>) -> Result<bool> {
        let tx = self.ctx.tx;
        let board = self.report.board.clone();
        let source_id = card.id;
        if self.cards.contains_key(&source_id) {
            return Err(Code::Invalid.because(format!("{source_id} comes twice.")));
        }
        let is_same = |other: Card| other.board == board && other.created_at == card.created_at;
        let LocalId { id, is_new } = self.local_id(source_id, |id| Ok(tx.card(id)?.map(is_same)))?;
        self.cards.insert(source_id, LocalId { id, is_new });
        let mut unfinished = Unfinished {
            card: id,
            plan: card.state.plan,
            cause: card.lineage.cause,
            finisher: card.state.finished_by,
            holder: card.current_run,
            was_running: card.status() == Status::Running,
            lacks_work: false,
        };
        card.id = id;
        card.board = board;
        let workspace = sanitise::card(&mut card);
        if !is_new {
            return self.note_differences(&card, body).map(|()| false);
        }
        if !card.spec.model.iter().chain(&card.spec.provider).all(|name| profiles::is_model_name(name)) {
            card.spec.model = None;
            card.spec.provider = None;
            self.note("The model's name cannot be used, and was dropped", id);
        }
        if fields::check_whole(&card).is_err() && card.spec.branch.take().is_some() {
            self.note("The branch's name cannot be used, and was dropped", id);
        }
        fields::check_whole(&card)?;
        let branch = workspace.as_ref().and_then(|workspace| workspace.worktree()).map(|tree| tree.branch.clone());
        let subject = || branch.as_ref().map_or(id.to_string(), |branch| format!("{id} ({branch})"));
        match work::find(self.ctx, &mut card, workspace, id != source_id) {
            Found::NothingToFind => {}
            Found::Yes => {
                self.has_found_work = true;
                self.note("Has its commits here; what was not committed stays in its old folder", subject());
            }
            Found::No => {
                unfinished.lacks_work = true;
                self.note("Its commits are not in this repository, or are another card's, and cannot land", subject());
            }
        }
        tx.insert_card(&card, body)?;
        if id != source_id {
            self.note("The id is taken, so the card has a new one", format!("{source_id} is {id}"));
        }
        if card.is_open() {
            self.note_what_would_run(&card);
        }
        let Unfinished { plan, cause, finisher, was_running, lacks_work, .. } = unfinished;
        if plan.or(cause).is_some() || finisher.is_some() || was_running || lacks_work {
            self.unfinished.push(unfinished);
        }
        Ok(true)
    }

    fn note_differences(&mut self, card: &Card, body: Option<&str>) -> Result<()> {
        let here = self.ctx.card(card.id)?;
        if here.status() != card.status() {
            self.note("Here already with another status, which was kept", card.id);
        }
        let has_same_fields = (&here.title, &here.assignee, here.priority, &here.spec.labels)
            == (&card.title, &card.assignee, card.priority, &card.spec.labels);
        if !has_same_fields || self.ctx.tx.body(card.id)?.as_deref() != body {
            self.note("Here already with other text or fields, which were kept", card.id);
        }
        Ok(())
    }

    fn note_what_would_run(&mut self, card: &Card) {
        if let Some(name) = card.assignee.as_ref().filter(|name| !profiles::exists(self.ctx, name)) {
            self.note("No such profile, so no agent starts for its cards until config.toml has it", name);
        }
        for command in card.spec.checks() {
            self.note("Checks that its cards would run", command);
        }
        if let Some(folder) = &card.workspace_path {
            self.note("Folders that its cards would work in", folder.display());
        }
    }

    /// Gives a card this home's ids of the records that it names, once they have all been read.
    pub(super) fn finish_card(&mut self, unfinished: &Unfinished) -> Result<()> {
        let ctx = self.ctx;
        let mut card = ctx.card(unfinished.card)?;
        card.state.plan = self.card(unfinished.plan);
        card.state.finished_by = unfinished.finisher.and_then(|run| self.run(run));
        if card.lineage.cause != self.card(unfinished.cause) {
            card.lineage.cause = self.card(unfinished.cause);
            ctx.tx.save_edits(&card)?;
        }
        if unfinished.was_running {
            let holder = unfinished.holder.and_then(|run| self.run(run)).map(|run| ctx.run(run)).transpose()?;
            if holder.is_some_and(|run| run.kind() == RunKind::Land) {
                work::interrupt_landing(&mut card);
                self.note("Was landing, and now waits for you", card.id);
            } else {
                self.note("Was running, and is now ready", card.id);
            }
        }
        if unfinished.lacks_work && work::block_without_work(&mut card) {
            self.note("Has nothing to land, and is blocked until you decide", card.id);
        }
        ctx.tx.save_card(&card)
    }

    pub(super) fn link(&mut self, parent: TaskId, child: TaskId) -> Result<bool> {
        let Some((parent, child)) = self.cards.get(&parent).copied().zip(self.cards.get(&child).copied()) else {
            return Err(Code::Invalid
                .because(format!("It links {parent} and {child}, which are not both cards of this board.")));
        };
        if child.is_new {
            return self.ctx.tx.link(parent.id, child.id);
        }
        if parent.is_new && self.card(self.ctx.card(parent.id)?.state.plan) == Some(child.id) {
            self.joining.push((parent.id, child.id));
            return Ok(true);
        }
        if !self.ctx.tx.is_linked(parent.id, child.id)? {
            let subject = format!("{} before {}", parent.id, child.id);
            self.note("A card that was here already did not get its new parent", subject);
        }
        Ok(false)
    }
}

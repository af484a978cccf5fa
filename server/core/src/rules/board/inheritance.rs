//! A follow-up, and a card that a run makes, are held to at least the gate of the card that they come from,
//! or that would be a way round it.

use ekiden_schemas::{PathPatterns, card::WorkspaceKind};

use crate::{
    model::{Card, Reviewer},
    rules::context::Ctx,
};

/// A follow-up is the rest of a card's work, so it also has that card's requirements, and lands where that does.
pub(super) fn follow(ctx: &Ctx, earlier: &Card, card: &mut Card) {
    card.lineage.cause = Some(earlier.id);
    card.workspace_kind = earlier.workspace_kind;
    card.workspace_path.clone_from(&earlier.workspace_path);
    card.state.source.clone_from(&earlier.state.source);
    card.state.subfolder.clone_from(&earlier.state.subfolder);
    card.state.target = earlier.target().map(str::to_owned);
    card.spec.require.clone_from(&earlier.spec.require);
    card.spec.land = earlier.spec.land;
    inherit_gate(ctx, earlier, card);
}

pub(super) fn inherit_gate(ctx: &Ctx, creator: &Card, card: &mut Card) {
    if let Some(reviewer) = creator.reviewer() {
        let would_review_itself = reviewer.name().is_some() && reviewer.name() == card.assignee.as_deref();
        let reviewer = if would_review_itself || card.reviewer() == Some(&Reviewer::Person) {
            &Reviewer::Person
        } else {
            reviewer
        };
        if card.reviewer().is_some_and(|asked| asked != reviewer) {
            ctx.warn(format!("The reviewer is `{reviewer}`, as a card that you make is held to your own card's gate."));
        }
        card.spec.reviewer = Some(reviewer.clone());
    }
    // An empty folder has none of the files that the checks are about, and nothing lands from it.
    if card.workspace_kind == WorkspaceKind::Scratch && creator.workspace_kind != WorkspaceKind::Scratch {
        return;
    }
    let spec = &mut card.spec;
    let mut forbidden = creator.spec.forbidden_files.clone();
    if creator.state.subfolder != card.state.subfolder && !creator.state.subfolder.as_os_str().is_empty() {
        let from_top =
            |pattern: &String| format!("{}/{}", creator.state.subfolder.display(), PathPatterns::relative(pattern));
        forbidden.extend(creator.spec.forbidden_files.iter().map(from_top));
    }
    forbidden.retain(|pattern| !spec.forbidden_files.contains(pattern));
    spec.forbidden_files.extend(forbidden);
    for check in creator.spec.checks() {
        match &spec.verify {
            None => spec.verify = Some(check.clone()),
            Some(own) if own != check => spec.inherited_checks.push(check.clone()),
            Some(_) => {}
        }
    }
}

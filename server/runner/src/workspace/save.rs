//! Saves the user's uncommitted work before an agent starts beside it.

use std::path::Path;

use ekiden_schemas::{
    Code,
    config::{Approvals, Toolset},
    protocol::AgentSpec,
};

use crate::{Result, run::Run, saves};

/// Fails if the work cannot be saved, and the run's agent could change it.
pub(crate) async fn save_users_work(run: &Run, agent: &AgentSpec, folder: &Path) -> Result<()> {
    let home = run.home.clone();
    let id = run.id;
    let place = folder.to_owned();
    match run.blocking(move || saves::save(&home, id, &place)).await {
        Ok(()) => Ok(()),
        Err(refusal) if can_edit(agent) => Err(Code::Unavailable
            .because(format!(
                "No agent that can edit starts in {}, as the work there could not be saved first. {refusal}",
                folder.display(),
            ))
            .next("Give it a worktree or a scratch folder instead.")),
        Err(refusal) => {
            run.transcribe(&format!("[ekiden] The work in this folder was not saved. {refusal}\n"));
            Ok(())
        }
    }
}

fn can_edit(agent: &AgentSpec) -> bool {
    let runs_any_command = agent.approvals != Approvals::Safe && agent.toolsets.contains(&Toolset::Terminal);
    agent.is_opaque || agent.toolsets.contains(&Toolset::Edit) || runs_any_command
}

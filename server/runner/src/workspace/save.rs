//! Saves the user's uncommitted work before an agent starts beside it.

use std::path::Path;

use ekiden_schemas::{
    Code,
    config::{Approvals, Toolset},
};

use crate::{Result, model::Staffing, saves, supervisor::supervised::Supervised};

/// Fails if the work cannot be saved, and the run's agent could change it.
pub(crate) async fn save_users_work(run: &Supervised, folder: &Path) -> Result<()> {
    let (home, id, place) = (run.engine.home.clone(), run.record.id, folder.to_owned());
    match run.chore(move || saves::save(&home, id, &place)).await {
        Ok(()) => Ok(()),
        Err(refusal) if run.record.state.staffing.as_ref().is_none_or(can_edit) => Err(Code::Unavailable.because(format!(
            "No agent that can edit starts in {}, as the work there could not be saved first. {}\nGive it a worktree or \
             a scratch folder instead.",
            folder.display(),
            refusal.to_string()
        ))),
        Err(refusal) => {
            run.transcribe(&format!("[ekiden] The work in this folder was not saved. {}\n", refusal.to_string()));
            Ok(())
        }
    }
}

fn can_edit(staffing: &Staffing) -> bool {
    let profile = &staffing.profile;
    let runs_any_command = profile.approvals != Approvals::Safe && profile.toolsets.contains(&Toolset::Terminal);
    staffing.opaque || profile.toolsets.contains(&Toolset::Edit) || runs_any_command
}

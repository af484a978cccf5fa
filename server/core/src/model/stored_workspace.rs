//! A [`Workspace`] as the file format has it: one object for all three kinds. SQL reads its `made`.

use std::{collections::BTreeMap, path::PathBuf};

use ekiden_schemas::{
    Commit,
    protocol::{GitState, IgnoredFiles, Workspace, Worktree},
};

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct StoredWorkspace {
    path: PathBuf,
    made: bool,
    repository: Option<PathBuf>,
    branch: Option<String>,
    base_branch: Option<String>,
    bases: Vec<Option<Commit>>,
    head: Option<Commit>,
    behind: bool,
    #[serde(skip_serializing_if = "super::is_default")]
    others: Vec<Commit>,
    #[serde(skip_serializing_if = "super::is_default")]
    passed: Vec<Commit>,
    #[serde(skip_serializing_if = "super::is_default")]
    subfolder: PathBuf,
    #[serde(skip_serializing_if = "super::is_default")]
    ignored: Option<StoredIgnoredFiles>,
}

#[derive(PartialEq, Serialize, Deserialize)]
struct StoredIgnoredFiles {
    patterns: Vec<String>,
    digests: BTreeMap<String, String>,
}

impl From<&Workspace> for StoredWorkspace {
    fn from(workspace: &Workspace) -> Self {
        let mut stored = Self { path: workspace.path().to_owned(), made: workspace.is_ours(), ..Self::default() };
        if let Some(git) = workspace.git().cloned() {
            stored.repository = Some(git.repository);
            stored.base_branch = git.base_branch;
            stored.bases = git.bases;
            stored.head = git.head;
            stored.others = git.others;
            stored.passed = git.passed;
            stored.ignored =
                git.ignored.map(|IgnoredFiles { patterns, digests }| StoredIgnoredFiles { patterns, digests });
        }
        if let Some(worktree) = workspace.worktree() {
            stored.branch = Some(worktree.branch.clone());
            stored.behind = worktree.is_behind;
            stored.subfolder.clone_from(&worktree.subfolder);
        }
        stored
    }
}

impl From<StoredWorkspace> for Workspace {
    fn from(stored: StoredWorkspace) -> Self {
        let StoredWorkspace {
            path,
            made,
            repository,
            branch,
            base_branch,
            bases,
            head,
            behind,
            others,
            passed,
            subfolder,
            ignored,
        } = stored;
        let ignored = ignored.map(|StoredIgnoredFiles { patterns, digests }| IgnoredFiles { patterns, digests });
        let git =
            repository.map(|repository| GitState { repository, base_branch, bases, others, passed, head, ignored });
        match git {
            git if !made => Self::Folder { path, git },
            None => Self::Scratch { path },
            Some(git) => {
                Self::Worktree(Worktree { path, subfolder, branch: branch.unwrap_or_default(), git, is_behind: behind })
            }
        }
    }
}

/// For `#[serde(with)]` on an `Option<Workspace>`.
pub(super) mod optional {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::{StoredWorkspace, Workspace};

    #[expect(clippy::ref_option, reason = "serde chooses the signature")]
    pub(in crate::model) fn serialize<S: Serializer>(workspace: &Option<Workspace>, to: S) -> Result<S::Ok, S::Error> {
        workspace.as_ref().map(StoredWorkspace::from).serialize(to)
    }

    pub(in crate::model) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Workspace>, D::Error> {
        Ok(Option::<StoredWorkspace>::deserialize(from)?.map(Into::into))
    }
}

//! What has to be asked of the disk about a [`Home`]'s folders.

use std::{
    fs::DirBuilder,
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use ekiden_adapters::sandbox::follow_links;
use ekiden_schemas::Home;

/// The workspace that a folder is, or lies in. None if ekiden did not make it.
pub(crate) fn workspace_of(home: &Home, folder: &Path) -> Option<PathBuf> {
    let workspaces = follow_links(&home.workspaces());
    Some(workspaces.join(follow_links(folder).strip_prefix(&workspaces).ok()?.iter().next()?))
}

pub(crate) fn has_workspace(home: &Home, folder: &Path) -> bool {
    workspace_of(home, folder).is_some()
}

/// Makes a folder and those above it, for the user alone.
pub fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

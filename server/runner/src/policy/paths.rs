//! Which files a run may read and change.

use std::path::{Path, PathBuf};

use ekiden_adapters::{
    agents::PROJECT_SETTINGS,
    sandbox::Access::{Hidden, Write},
};
use ekiden_schemas::config::Toolset;
use globset::{GlobBuilder, GlobMatcher};

use super::{Judgement, Objection, Policy, shell::Word, unknown};

const REMEDY: &str = "If the work needs it, say so: a person can add it to";

/// What is done to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    /// Reading a file.
    Read,
    /// Reading a file, or all that is below a folder.
    Search,
    /// Writing a file, or making something in a folder.
    Write,
    /// Changing or removing a file, or all that is below a folder.
    Replace,
}

/// A policy with its folders resolved.
pub(super) struct Bounds<'a> {
    pub(super) policy: &'a Policy<'a>,
    workspace: PathBuf,
}

impl<'a> Bounds<'a> {
    pub(super) fn new(policy: &'a Policy<'a>) -> Self {
        Self { policy, workspace: (policy.resolve)(policy.workspace) }
    }

    pub(super) fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// Judges an access to `path`, as seen from `folder`.
    pub(super) fn check(&self, folder: &Path, path: &Path, access: Access) -> Judgement {
        if ["/dev/null", "/dev/stdout", "/dev/stderr"].iter().any(|device| path == Path::new(device)) {
            return if access == Access::Replace { unknown("A device is not in the workspace.") } else { Ok(()) };
        }
        let place = self.locate(folder, path)?;
        let (shown, sandbox) = (path.display(), self.policy.sandbox);
        // A process's environment holds its keys.
        if sandbox.access(&place) == Hidden || place.starts_with("/proc") {
            return Err(Objection::Forbidden(format!(
                "{shown} is hidden from agents, as keys and ekiden's own files are. {REMEDY} `[sandbox] read`."
            )));
        }
        if matches!(access, Access::Search | Access::Replace) && sandbox.least_access(&place) == Hidden {
            return Err(Objection::Forbidden(format!(
                "{shown} holds files that are hidden from agents. Name a narrower path."
            )));
        }
        match access {
            Access::Read | Access::Search => Ok(()),
            Access::Replace if place == self.workspace => unknown("That would change the whole workspace at once."),
            Access::Write | Access::Replace => {
                self.policy.require(Toolset::Edit)?;
                let is_elsewhere = !place.starts_with(&self.workspace);
                if is_elsewhere
                    && self.policy.is_confined
                    && sandbox.least_access(&place) == Write
                    && !has_dot_git(&place)
                {
                    return Ok(());
                }
                self.editable(&place)?;
                if sandbox.access(&place) == Write {
                    Ok(())
                } else {
                    unknown(format!("{shown} is read-only for agents. {REMEDY} `[sandbox] write`."))
                }
            }
        }
    }

    /// Judges a shell word. A glob stands for all that is below its last plain folder.
    pub(super) fn check_word(&self, folder: &Path, word: &Word, access: Access) -> Judgement {
        if !word.glob {
            return self.check(folder, Path::new(&word.text), access);
        }
        let wild = word.text.find(['*', '?', '[']).unwrap_or_default();
        let (plain, pattern) = word.text.split_at(word.text[..wild].rfind('/').map_or(0, |slash| slash + 1));
        let dotted = |part: &str| part.starts_with('.');
        let climbs = |part: &str| part.starts_with("..") || part.starts_with(".*") || part.starts_with(".?");
        match access {
            Access::Read | Access::Search if pattern.rsplit('/').skip(1).any(climbs) => {
                unknown(format!("`{}` could lead anywhere.", word.text))
            }
            Access::Read | Access::Search => self.check(folder, Path::new(plain), Access::Search),
            _ if pattern.split('/').any(dotted) => {
                unknown(format!("`{}` could match .git. Name the files.", word.text))
            }
            _ => self.check(folder, Path::new(plain), Access::Search).and(self.check(
                folder,
                Path::new(plain),
                Access::Write,
            )),
        }
    }

    /// Where `path` leads from `folder`.
    pub(super) fn locate(&self, folder: &Path, path: &Path) -> Judgement<PathBuf> {
        let path = match (path.strip_prefix("~"), self.policy.user_home) {
            (Ok(below), Some(user_home)) => user_home.join(below),
            _ if path.to_string_lossy().starts_with('~') => {
                return unknown(format!("Write {} without the `~`.", path.display()));
            }
            _ => folder.join(path),
        };
        Ok((self.policy.resolve)(&path))
    }

    /// The same, but a link at the end of the path is not followed, as it is not by a removal.
    pub(super) fn locate_entry(&self, folder: &Path, path: &Path) -> Judgement<PathBuf> {
        match path.parent().zip(path.file_name()).filter(|_| path != Path::new("~")) {
            Some((above, name)) => Ok(self.locate(folder, above)?.join(name)),
            None => self.locate(folder, path),
        }
    }

    /// Judges whether a resolved path is the run's own, and none of the settings that an agent acts on as it starts.
    pub(super) fn editable(&self, place: &Path) -> Judgement {
        self.within(place)?;
        let mut below_workspace = place.ancestors().take_while(|above| *above != self.workspace);
        if below_workspace.any(|above| PROJECT_SETTINGS.iter().any(|setting| ends_with(above, setting))) {
            let shown = place.display();
            return unknown(format!("{shown} says what an agent runs as it starts, so changing it needs approval."));
        }
        Ok(())
    }

    /// Judges whether a resolved path is the run's own to work in.
    pub(super) fn within(&self, place: &Path) -> Judgement {
        match place.strip_prefix(&self.workspace) {
            Ok(below) if has_dot_git(below) => {
                Err(Objection::Forbidden("Only git itself may change .git. Use git commands.".to_owned()))
            }
            Ok(_) => Ok(()),
            Err(_) => unknown(format!("{} is outside the workspace, {}.", place.display(), self.workspace.display())),
        }
    }
}

pub(super) fn matcher(pattern: &Path) -> Option<GlobMatcher> {
    Some(GlobBuilder::new(&pattern.to_string_lossy()).literal_separator(true).build().ok()?.compile_matcher())
}

fn has_dot_git(path: &Path) -> bool {
    path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
}

/// Letter case is ignored, as it is by the disks of macOS.
fn ends_with(path: &Path, end: &str) -> bool {
    Path::new(&path.to_string_lossy().to_lowercase()).ends_with(end)
}

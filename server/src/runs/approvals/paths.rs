//! Which files a run may read and change.

use std::path::{Component, Path, PathBuf};

use ekiden_schemas::config::Toolset;

use super::{Judgement, Objection, Policy, shell::Word, unknown};

/// The folders of the home that agents may read. All else there is keys, settings, or the database and its copies.
const SHARED: &[&str] = &["workspaces", "attachments", "runs", "handoffs"];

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
    home: PathBuf,
    /// Where `.env` and the config really are, which users like to link from elsewhere.
    secrets: [PathBuf; 2],
}

impl<'a> Bounds<'a> {
    pub(super) fn new(policy: &'a Policy<'a>) -> Self {
        let Policy { resolve, home, workspace, .. } = policy;
        let secrets = [resolve(&home.env_file()), resolve(&home.config())];
        Self { policy, workspace: resolve(workspace), home: resolve(home.root()), secrets }
    }

    /// Judges an access to `path`, as seen from `folder`.
    pub(super) fn check(&self, folder: &Path, path: &Path, access: Access) -> Judgement {
        if ["/dev/null", "/dev/stdout", "/dev/stderr"].iter().any(|device| path == Path::new(device)) {
            return if access == Access::Replace { unknown("A device is not in the workspace.") } else { Ok(()) };
        }
        let place = self.locate(folder, path)?;
        let shown = path.display();
        if self.is_private(&place) {
            return Err(Objection::Forbidden(format!("{shown} is among ekiden's own keys, settings and database.")));
        }
        if matches!(access, Access::Search | Access::Replace) && self.home.starts_with(&place) {
            return unknown(format!("{shown} holds ekiden's own keys and database. Name a narrower path."));
        }
        match access {
            // A process's environment holds its keys.
            Access::Read | Access::Search if place.starts_with("/proc") => unknown("Reading /proc needs approval."),
            Access::Read | Access::Search => Ok(()),
            Access::Replace if place == self.workspace => unknown("That would change the whole workspace at once."),
            Access::Write | Access::Replace => {
                self.policy.require(Toolset::Edit)?;
                self.within(&place)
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

    /// Judges whether a resolved path is the run's own to work in.
    pub(super) fn within(&self, place: &Path) -> Judgement {
        match place.strip_prefix(&self.workspace) {
            Ok(below) if below.iter().any(|name| name.eq_ignore_ascii_case(".git")) => {
                Err(Objection::Forbidden("Only git itself may change .git. Use git commands.".to_owned()))
            }
            Ok(_) if !place.starts_with(&self.home) || self.workspace.starts_with(&self.home) => Ok(()),
            _ => unknown(format!("{} is outside the workspace, {}.", place.display(), self.workspace.display())),
        }
    }

    fn is_private(&self, place: &Path) -> bool {
        let entry = place.strip_prefix(&self.home).ok().and_then(|below| below.iter().next());
        let is_own =
            self.workspace != self.home && self.workspace.starts_with(&self.home) && place.starts_with(&self.workspace);
        self.secrets.iter().any(|secret| secret == place)
            || entry.is_some_and(|entry| !is_own && !SHARED.iter().any(|shared| entry == *shared))
    }
}

/// Where an absolute path leads on this machine. It need not exist: writing through a dangling link makes its target.
pub(crate) fn follow_links(path: &Path) -> PathBuf {
    /// The kernel gives up after as many, so what comes of a longer chain cannot be opened.
    const MAX_LINKS: u8 = 40;
    fn walk(place: &mut PathBuf, path: &Path, links: &mut u8) {
        for step in path.components() {
            match step {
                Component::CurDir => {}
                Component::ParentDir => drop(place.pop()),
                step => {
                    place.push(step);
                    if let Ok(target) = place.read_link()
                        && *links < MAX_LINKS
                    {
                        *links += 1;
                        place.pop();
                        walk(place, &target, links);
                    }
                }
            }
        }
    }
    let mut place = PathBuf::new();
    walk(&mut place, path, &mut 0);
    place
}

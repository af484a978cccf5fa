//! Bringing a save back. Commits that were made since stay, and so do changes to other files.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, BufReader},
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use super::{
    Content, IndexEntry, Limits, STAGED, Save, SavedCheckout, SavedFile,
    refs::SavedRefs,
    store,
    uncommitted::{Index, UncommittedWork, is_folder},
};
use crate::git::{Checkout, Commit, Error, Position, Result, files};

/// How many of the paths that a save left out are named.
const MAX_NAMED: usize = 10;

/// What a restoration did.
#[derive(Debug, Default)]
pub struct Restored {
    /// The files that were written or deleted.
    pub files: Vec<PathBuf>,
    /// The files whose entries in an index were put back.
    pub staged: Vec<PathBuf>,
    /// What was done about branches, or is left for a person to do.
    pub notes: Vec<String>,
    /// A save of what was overwritten, unless nothing was changed.
    pub replaced: Option<Save>,
}

impl Save {
    /// Puts the work back. What that overwrites is first saved at `place`.
    pub fn restore(&self, place: &Path) -> Result<Restored> {
        let root = self.root();
        fs::create_dir_all(root).map_err(Error::at(root))?;
        if root.canonicalize().map_err(Error::at(root))? != root {
            return Err(Error::FolderGone(root.to_owned()));
        }
        let mut restored = Restored::default();
        let mut replaced = UncommittedWork::new(root, Limits::NONE)?;
        let mut indexes = Vec::new();
        let mut has_moved = false;
        for saved in &self.manifest.checkouts {
            let folder: PathBuf = root.join(&saved.path).components().collect();
            let Some(checkout) = Checkout::open(&folder).filter(|checkout| checkout.root() == folder) else {
                restored
                    .notes
                    .push(format!("{} is no longer a git repository, so only files are restored.", folder.display()));
                continue;
            };
            let before = checkout.position()?;
            let mut notes = Vec::new();
            if let Err(error) = checkout.go_back_to(saved, &mut notes) {
                let branch = saved.branch.as_deref().unwrap_or("no branch");
                let head = saved.head.as_ref().map_or("no commit", Commit::short);
                notes.push(format!("could not go back to {branch}, at {head}. {error}"));
            }
            if let Err(error) = saved.refs.bring_back(&checkout, saved.branch.as_deref(), &mut notes) {
                notes.push(format!("could not bring back its branches and stash. {error}"));
            }
            restored.notes.extend(notes.into_iter().map(|note| format!("{}: {note}", folder.display())));
            let now = checkout.position()?;
            has_moved |= now != before;

            // On another commit, an entry that only repeated HEAD would stage the undoing of that commit.
            let index = Index::of(&checkout)?;
            let wanted = saved.index.iter().filter(|entry| entry.is_staged || now.head == saved.head);
            let differing: Vec<_> = wanted.filter(|entry| index.versions_of(&entry.path) != entry.versions).collect();
            let as_it_is = |entry: &&IndexEntry| IndexEntry {
                path: entry.path.clone(),
                versions: index.versions_of(&entry.path),
                is_staged: true,
            };
            let present = differing.iter().map(as_it_is).collect();
            let Position { head, branch } = before;
            let (path, refs) = (saved.path.clone(), SavedRefs::default());
            replaced.checkouts.push(SavedCheckout { path, head, branch, index: present, refs });
            restored.staged.extend(differing.iter().map(|entry| Path::new(&saved.path).join(&entry.path)));
            indexes.push((checkout, differing));
        }

        let (present, missing): (Vec<_>, Vec<_>) =
            self.manifest.data.iter().partition(|data| root.join(&data.path).symlink_metadata().is_ok());
        let mut changed_data = BTreeSet::new();
        let mut differing = Vec::new();
        for file in &self.manifest.files {
            let path = root.join(&file.path);
            if self.is_in_place(file).map_err(Error::at(&path))? {
                continue;
            }
            if let Some(data) = present.iter().find(|data| Path::new(&file.path).starts_with(&data.path)) {
                changed_data.insert(Path::new(&data.path));
            } else {
                replaced.add_tree(&in_the_way(root, Path::new(&file.path)))?;
                replaced.add_file(&path)?;
                differing.push(file);
            }
        }
        restored.notes.extend(changed_data.into_iter().map(|path| {
            let copy = self.copies().join(path);
            format!(
                "{} has changed, and is left as it is, since it may be in use. Its copy is {}.",
                path.display(),
                copy.display()
            )
        }));
        restored.notes.extend(self.left_out().rev().take(MAX_NAMED).map(|path| {
            let state = if root.join(path).exists() { "is left as it is" } else { "is gone" };
            format!("{} could not be saved, and {state}.", path.display())
        }));
        restored.notes.extend(self.later_versions().map(|folder| {
            format!("The versions that files had during the run, yours and the agent's, are in {}.", folder.display())
        }));
        if has_moved || !differing.is_empty() || !restored.staged.is_empty() {
            restored.replaced = Some(store::store(replaced, place, None)?);
        }
        // A deleted file may have made room for a folder.
        differing.sort_by_key(|file| file.content != Content::Deleted);
        for file in differing {
            self.put_back(file)?;
            restored.files.push(file.path.clone().into());
        }
        for folder in missing.iter().flat_map(|data| &data.folders).map(Path::new) {
            if files::stays_below(root, folder) {
                fs::create_dir_all(root.join(folder)).map_err(Error::at(folder))?;
            }
        }
        indexes.iter().try_for_each(|(checkout, entries)| checkout.stage(entries, &self.place.join(STAGED)))?;
        Ok(restored)
    }

    fn is_in_place(&self, file: &SavedFile) -> io::Result<bool> {
        let path = Path::new(&file.path);
        Ok(match (&file.content, store::describe(self.root(), path)?) {
            (Content::File { mode, .. }, Some(Content::File { mode: found, .. })) => {
                *mode == found && have_same_bytes(&self.copies().join(path), &self.root().join(path))?
            }
            (Content::Deleted, None) => true,
            (wanted, found) => found.as_ref() == Some(wanted),
        })
    }

    fn put_back(&self, file: &SavedFile) -> Result<()> {
        let path = self.root().join(&file.path);
        let folder = path.parent().expect("a saved file lies in a folder");
        let copy = self.copies().join(&file.path);
        // The copy is opened first, so that nothing is removed for one that has been lost.
        let source = matches!(file.content, Content::File { .. }).then(|| File::open(&copy));
        let source = source.transpose().map_err(Error::at(&copy))?;
        files::remove(&in_the_way(self.root(), Path::new(&file.path)))?;
        let write = || match (&file.content, source) {
            (Content::File { mode, .. }, Some(mut source)) => {
                fs::create_dir_all(folder)?;
                let mut written = File::create_new(&path)?;
                written.set_permissions(fs::Permissions::from_mode(*mode))?;
                io::copy(&mut source, &mut written).map(drop)
            }
            (Content::Link(target), _) => fs::create_dir_all(folder).and_then(|()| symlink(target, &path)),
            _ => Ok(()),
        };
        write().map_err(Error::at(&path))
    }
}

impl Checkout {
    /// Returns to the saved branch, and gives it back the commits that it has lost, as far as no work is lost by that.
    fn go_back_to(&self, saved: &SavedCheckout, notes: &mut Vec<String>) -> Result<()> {
        let Some(wanted) = &saved.head else { return Ok(()) };
        let Position { head, branch } = self.position()?;
        let is_detached_elsewhere = || Ok::<_, Error>(branch.is_none() && !self.has_merged(wanted)?);
        if branch != saved.branch || is_detached_elsewhere()? {
            if let Some(head) = head.as_ref().filter(|_| branch.is_none())
                && !self.is_held_by(head, &[])?
            {
                self.pin_commit(&format!("refs/ekiden/saved/restore/HEAD-{}", head.short()), head)?;
            }
            let switch = self.git("switch --quiet --no-guess --no-overwrite-ignore");
            let switch = match &saved.branch {
                Some(branch) if self.tip(branch)?.is_some() => switch.arg("--").arg(branch),
                Some(branch) => switch.arg("--create").arg(branch).arg(wanted.as_str()),
                None => switch.arg("--detach").arg(wanted.as_str()),
            };
            switch.run()?;
            let left = branch.as_deref().or(head.as_ref().map(Commit::short)).unwrap_or("no commit");
            notes.push(format!("switched from {left} back to {}.", saved.branch.as_deref().unwrap_or(wanted.short())));
        }
        let head = self.head()?;
        let short = wanted.short();
        if head == *wanted {
            return Ok(());
        }
        notes.push(if self.contains(&head, wanted)? {
            format!("the commits since {short} stay. `git log {short}..` shows them.")
        } else if self.contains(wanted, &head)? {
            self.git_merge("--ff-only --no-overwrite-ignore")?.arg(wanted.as_str()).run()?;
            format!("moved forward from {} to {short}, where it was.", head.short())
        } else {
            format!(
                "HEAD was at {short}, and now has other commits. `git merge {short}` brings back those that it lost."
            )
        });
        Ok(())
    }

    /// Puts these entries in the index. Their blobs are in `blobs`, if the repository may have lost them.
    fn stage(&self, entries: &[&IndexEntry], blobs: &Path) -> Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let no_id = self.git("hash-object --stdin").run()?.trim_ascii().iter().map(|_| '0').collect::<String>();
        let mut changes = Vec::new();
        for entry in entries {
            let mut add =
                |fields: String| changes.extend([fields.as_bytes(), b"\t", entry.path.as_bytes(), b"\0"].concat());
            add(format!("0 {no_id}"));
            for version in &entry.versions {
                if let Ok(blob) = File::open(blobs.join(&version.id)) {
                    self.git("hash-object -w --no-filters --stdin").stdin(&blob)?.run()?;
                }
                add(format!("{} {} {}", version.mode, version.id, version.stage));
            }
        }
        self.git("update-index -z --index-info").input(&changes)?.run().map(drop)
    }
}

/// What has to go for a file to be written at `path`: a file or a link in the place of one of its folders, or else
/// whatever is at the path itself.
fn in_the_way(root: &Path, path: &Path) -> PathBuf {
    let mut place = root.to_owned();
    for name in path {
        place.push(name);
        if !is_folder(&place) {
            break;
        }
    }
    place
}

pub(super) fn have_same_bytes(one: &Path, other: &Path) -> io::Result<bool> {
    let (mut one, mut other) = (BufReader::new(File::open(one)?), BufReader::new(files::open_no_follow(other)?));
    loop {
        let (ours, theirs) = (one.fill_buf()?, other.fill_buf()?);
        let count = ours.len().min(theirs.len());
        if count == 0 || ours[..count] != theirs[..count] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        one.consume(count);
        other.consume(count);
    }
}

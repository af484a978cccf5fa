//! Writing a save.

use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsStr,
    fs::{self, File, Metadata},
    io::{self, BufRead, BufReader, Read},
    os::unix::fs::MetadataExt,
    path::Path,
    time::SystemTime,
};

use super::{Content, FILES, MANIFEST, Manifest, STAGED, Save, SavedFile, uncommitted::UncommittedWork};
use crate::git::{
    Checkout, Error, Result,
    command::{lines, text},
    files,
};

/// A file that changed within this many seconds gets no stamp, since it may change again without its times changing.
const RECENT_SECONDS: u64 = 2;

pub(super) fn store(work: UncommittedWork, place: &Path, earlier: Option<&Save>) -> Result<Save> {
    let draft = place.with_extension("draft");
    files::remove(&draft)?;
    let stored = write_draft(work, &draft, earlier).and_then(|manifest| {
        fs::rename(&draft, place).map_err(Error::at(place))?;
        Ok(Save { place: place.to_owned(), manifest })
    });
    files::remove(&draft).and(stored)
}

fn write_draft(work: UncommittedWork, draft: &Path, earlier: Option<&Save>) -> Result<Manifest> {
    for folder in [FILES, STAGED] {
        fs::create_dir_all(draft.join(folder)).map_err(Error::at(draft))?;
    }
    copy_staged(&work, &draft.join(STAGED))?;

    let known: HashMap<&OsStr, &Content> =
        earlier.iter().flat_map(|save| &save.manifest.files).map(|file| (&*file.path, &file.content)).collect();
    let mut saved = Vec::new();
    for path in &work.files {
        let (from, to) = (work.root.join(path), draft.join(FILES).join(path));
        let Some(content) = describe(&work.root, path).map_err(Error::at(&from))? else { continue };
        if let Content::File { stamp, .. } = &content {
            let is_unchanged = stamp.is_some() && known.get(path.as_os_str()) == Some(&&content);
            let shared = earlier.filter(|_| is_unchanged).map(|save| save.copies().join(path));
            match copy(&from, &to, shared.as_deref()) {
                Err(_) if !from.exists() => continue,
                copied => copied.map_err(Error::at(&from))?,
            }
        }
        saved.push(SavedFile { path: path.into(), content });
    }
    let manifest = Manifest {
        root: work.root.into(),
        checkouts: work.checkouts,
        files: saved,
        data: work.data,
        left_out: work.left_out,
    };
    let json = serde_json::to_vec(&manifest).map_err(io::Error::from);
    json.and_then(|json| fs::write(draft.join(MANIFEST), json)).map_err(Error::at(draft))?;
    Ok(manifest)
}

/// What is at a path now, unless it is a folder or a special file.
pub(super) fn describe(root: &Path, path: &Path) -> io::Result<Option<Content>> {
    let found = match root.join(path).symlink_metadata() {
        _ if !files::stays_below(root, path) => return Ok(Some(Content::Deleted)),
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
            return Ok(Some(Content::Deleted));
        }
        found => found?,
    };
    if found.is_symlink() {
        return Ok(Some(Content::Link(root.join(path).read_link()?.into())));
    }
    Ok(found.is_file().then(|| Content::File { mode: found.mode() & 0o777, stamp: stamp(&found) }))
}

/// A text that changes whenever the file does. None for a file that changed too recently to be sure of that.
fn stamp(file: &Metadata) -> Option<String> {
    let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs();
    let has_settled = u64::try_from(file.ctime()).is_ok_and(|changed| changed + RECENT_SECONDS < now);
    has_settled.then(|| format!("{} {} {}.{}", file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

fn copy(from: &Path, to: &Path, shared: Option<&Path>) -> io::Result<()> {
    fs::create_dir_all(to.parent().expect("a copy lies in a folder"))?;
    if shared.is_some_and(|shared| fs::hard_link(shared, to).is_ok()) {
        return Ok(());
    }
    io::copy(&mut files::open_no_follow(from)?, &mut File::create_new(to)?).map(drop)
}

/// Copies the blobs that `git gc` would delete once the index has lost them.
fn copy_staged(work: &UncommittedWork, folder: &Path) -> Result<()> {
    let mut bytes = 0;
    for saved in &work.checkouts {
        let versions = saved.index.iter().filter(|entry| entry.is_staged).flat_map(|entry| &entry.versions);
        let ids: BTreeSet<_> = versions.filter(|version| !version.is_submodule()).map(|version| &*version.id).collect();
        let Some(checkout) = Checkout::open(&work.root.join(&saved.path)).filter(|_| !ids.is_empty()) else { continue };
        let list = ids.iter().copied().collect::<Vec<_>>().join("\n");
        let sizes = checkout.git("cat-file --batch-check=%(objectsize)").input(list.as_bytes())?.run()?;
        bytes += lines(&sizes).filter_map(|size| text(size).parse::<u64>().ok()).sum::<u64>();
        work.check_size(bytes)?;
        checkout.git("cat-file --batch=%(objectsize)").input(list.as_bytes())?.stream(|stdout| {
            let mut stdout = BufReader::new(stdout);
            for id in ids {
                let mut header = String::new();
                stdout.read_line(&mut header)?;
                let size = header.trim().parse().map_err(|_| io::Error::other(format!("git answered {header:?}")))?;
                io::copy(&mut stdout.by_ref().take(size), &mut File::create(folder.join(id))?)?;
                stdout.skip_until(b'\n')?;
            }
            Ok(())
        })?;
    }
    Ok(())
}

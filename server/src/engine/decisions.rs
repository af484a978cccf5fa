//! Reading and writing a repository's `DECISIONS.toml`.
//!
//! It is read whenever its stamp has changed. It is written only when something has changed here: a file that git has
//! put in place stays clean, so that the user can switch back.

use std::{
    fs::{self, Permissions},
    io::{self, Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use ekiden_adapters::{
    decisions_file::{self, Document},
    git::Checkout,
};
use ekiden_core::{
    model::{Board, Caller, DecisionsFile},
    rules::{
        common::boards,
        context::{Ctx, ReadCtx},
        memory::shared_file::{self, Found},
    },
};
use ekiden_schemas::{
    Code,
    memory::{DECISIONS_FILE, Item},
};

use super::{Engine, Scope};
use crate::Result;

const MAX_BYTES: u64 = 8 << 20;

/// A board, with what was last known of its file.
pub(crate) struct Watched {
    board: Board,
    path: PathBuf,
    known: DecisionsFile,
}

/// The file as it is now.
struct Reading {
    stamp: Option<String>,
    document: Document,
    is_edited: bool,
    /// The lines that the history of HEAD has added to it.
    history: String,
}

impl Watched {
    /// None for a board that has no repository, and with a shared store, where each server has another checkout.
    pub(crate) fn of(ctx: &ReadCtx, board: Board) -> Result<Option<Self>> {
        let Some(folder) = board.folder.as_ref().filter(|_| board.repository && !ctx.config.has_shared_store()) else {
            return Ok(None);
        };
        Ok(Some(Self { path: folder.join(DECISIONS_FILE), known: ctx.tx.decisions_file(&board.slug)?, board }))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_in_step(&self) -> bool {
        stamp(&self.path) == self.known.stamp && !is_due(&self.known)
    }
}

/// Whether a file is there that could, and should, be written.
fn is_due(file: &DecisionsFile) -> bool {
    file.is_published && file.is_behind && file.stamp.is_some() && file.mistakes.is_empty()
}

impl Engine {
    /// Brings a board and its file in step.
    pub(crate) fn sync_decisions(&self, scope: &Scope, watched: &Watched) -> Result<()> {
        if watched.is_in_step() { Ok(()) } else { self.exchange(scope, watched, false).map(drop) }
    }

    /// Makes the file if it is not there, and keeps it up to date from now on. Gives the mistakes that prevent that.
    pub(crate) fn publish_decisions(&self, scope: &Scope, watched: &Watched) -> Result<Vec<String>> {
        self.exchange(scope, watched, true)
    }

    fn exchange(&self, scope: &Scope, watched: &Watched, publishes: bool) -> Result<Vec<String>> {
        // The file is no caller's doing, and a viewer's call picks it up too.
        let scope = Scope { caller: Caller::server(), ..scope.clone() };
        for _ in 0..3 {
            let now = read(watched, &scope);
            if let (Some(mistakes), _) = self.write(&scope, |ctx| apply(ctx, watched, &now, publishes))? {
                return Ok(mistakes);
            }
        }
        Err(Code::Unavailable.because(format!("{} keeps changing.", watched.path.display())).next("Try again."))
    }
}

/// None if the file has changed since it was read.
fn apply(ctx: &Ctx, watched: &Watched, now: &Reading, publishes: bool) -> Result<Option<Vec<String>>> {
    let (slug, document) = (&watched.board.slug, &now.document);
    if stamp(&watched.path) != now.stamp {
        return Ok(None);
    }
    if ctx.tx.board(slug)?.is_none() {
        boards::for_writing(ctx, None)?;
    }
    let mut file = ctx.tx.decisions_file(slug)?;
    if file.stamp != now.stamp {
        let was_taken_out = |item: &Item| {
            let was_committed = || now.history.contains(&decisions_file::text_line(item.kind, &item.text));
            file.is_published && !document.is_blank() && (now.is_edited || was_committed())
        };
        let found = Found {
            entries: &document.entries,
            has_mistakes: !document.mistakes.is_empty(),
            is_edited: now.is_edited,
            was_taken_out: &was_taken_out,
        };
        shared_file::take_in(ctx, slug, &found)?;
    }
    file.stamp.clone_from(&now.stamp);
    file.mistakes.clone_from(&document.mistakes);
    file.is_published |= publishes;
    file.is_behind |= publishes;
    if is_due(&file) || (publishes && file.stamp.is_none()) {
        let edits = shared_file::edits(ctx, slug, &document.entries)?;
        if file.stamp.is_none() || !edits.added.is_empty() || !edits.removed.is_empty() {
            write(&watched.path, &document.edited(&edits.added, &edits.removed)).map_err(|error| {
                Code::Unavailable
                    .because(format!("{} cannot be written: {error}.", watched.path.display()))
                    .next("Mend that, and it is brought up to date.")
            })?;
        }
        (file.stamp, file.is_behind) = (stamp(&watched.path), false);
    }
    ctx.tx.save_decisions_file(slug, &file)?;
    Ok(Some(file.mistakes))
}

/// Changes whenever the file does. None if there is no file.
fn stamp(path: &Path) -> Option<String> {
    let file = fs::symlink_metadata(path).ok()?;
    Some(format!("{} {} {}.{}", file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}

fn read(watched: &Watched, scope: &Scope) -> Reading {
    let path = &watched.path;
    let mut now =
        Reading { stamp: stamp(path), document: Document::default(), is_edited: false, history: String::new() };
    if now.stamp.is_none() {
        return now;
    }
    match read_text(path) {
        Ok(text) => now.document = Document::parse(&text),
        Err(error) => now.document.mistakes.push(format!("{DECISIONS_FILE} cannot be read: {error}.")),
    }
    // An entry must equal its item, which is stored with its secrets masked.
    let mask = scope.settings.mask();
    for entry in &mut now.document.entries {
        entry.text = mask.apply(&entry.text);
        entry.why = entry.why.as_deref().map(|why| mask.apply(why));
    }
    // If git cannot tell, the file counts as a version that never had what it lacks, by which nothing is lost.
    if let Some(checkout) = path.parent().and_then(Checkout::open).filter(|_| now.stamp != watched.known.stamp) {
        now.is_edited = checkout.differs_from_head(DECISIONS_FILE).unwrap_or_default();
        if watched.known.is_published && !now.is_edited {
            now.history = checkout.changes_to(DECISIONS_FILE).unwrap_or_default();
        }
    }
    now
}

/// A link in a clone could lead to any file of the user's.
fn read_text(path: &Path) -> io::Result<String> {
    let file = fs::symlink_metadata(path)?;
    if !file.is_file() {
        return Err(io::Error::other("it is a link or a folder, and must be a plain file"));
    }
    if file.size() > MAX_BYTES {
        return Err(io::Error::other("it is over 8 MiB"));
    }
    let mut text = String::new();
    fs::File::open(path)?.take(MAX_BYTES).read_to_string(&mut text)?;
    Ok(text)
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(text.as_bytes())?;
    let permissions = fs::metadata(path).map_or(Permissions::from_mode(0o644), |file| file.permissions());
    draft.as_file().set_permissions(permissions)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}

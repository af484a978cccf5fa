//! Handlers that read and write files, which they do outside any transaction.
#![expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::DecodePaddingMode, engine::GeneralPurpose, engine::general_purpose::PAD};
use ekiden_schemas::{
    Code, Refusal,
    admin::{
        AskDiff, AttachmentContent, Collect, Collected, Delete, Diff, Empty, ReadAttachment, ReadTranscript, Transcript,
    },
    kanban::{Attach, Attached, Complete},
};

use super::{
    call::{Call, Step},
    source::{self, Included, Unreadable},
};
use crate::{
    Result, access,
    board::{
        attachments::{self, Upload},
        boards, complete, paths, record, retention,
    },
    home,
    mask::{MASKED, Mask},
    model::{Board, Card},
    runs::view,
    sandbox,
    supervisor::{transcript, workspace},
    text,
};

pub(crate) const MAX_ATTACHMENT_BYTES: usize = 25 << 20;
const MAX_DIFF_BYTES: usize = 8 << 20;
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent));

pub(super) fn attach(call: &Call, asked: Attach) -> Result<Step<Attached>> {
    let card = call.read(|ctx| ctx.fence().and_then(|()| attachments::target(ctx, asked.task_id)))?;
    let intake = Intake::new(call, &card)?;
    let name = asked.filename.as_deref();
    let mut upload = match (asked.content_base64, &asked.path, &asked.url) {
        (Some(mut encoded), None, None) => {
            let name = name.ok_or_else(|| Code::Invalid.because("`content_base64` needs a `filename`."))?;
            encoded.retain(|c| !c.is_ascii_whitespace());
            // This lets through at most two bytes too many, which `keep` then finds.
            check_size(name, (encoded.len() / 4 * 3).saturating_sub(2))?;
            let bytes = BASE64
                .decode(encoded)
                .map_err(|error| Code::Invalid.because(format!("`content_base64` is not base64: {error}")))?;
            intake.keep_bytes(name, &bytes)?
        }
        (None, Some(path), None) => intake.keep_file(path, name)?,
        (None, None, Some(url)) => link(&intake.mask, url, name)?,
        _ => return Err(Code::Invalid.because("Give exactly one of `path`, `content_base64` and `url`.")),
    };
    upload.content_type = asked.content_type.or(upload.content_type);
    call.write(|ctx| attachments::attach(ctx, &attachments::target(ctx, Some(card.id))?, upload)).map(Step::Done)
}

/// Copies a completion's artifacts into the home, since its workspace may not last.
pub(super) fn keep_artifacts(call: &Call, asked: &Complete) -> Result<Option<(Card, Vec<Upload>)>> {
    let Some(paths) = asked.artifacts.as_ref().filter(|paths| !paths.is_empty()) else { return Ok(None) };
    let Some(card) = call.read(|ctx| complete::open_card(ctx, asked))? else { return Ok(None) };
    let intake = Intake::new(call, &card)?;
    let uploads = paths.iter().map(|path| intake.keep_file(path, None)).collect::<Result<_>>()?;
    Ok(Some((card, uploads)))
}

/// Takes one call's files into a card's attachment folder, and keeps secrets out.
struct Intake<'a> {
    call: &'a Call,
    board: Board,
    folder: PathBuf,
    included: Included,
    /// The home's secrets, and those in the included files.
    mask: Mask,
}

impl<'a> Intake<'a> {
    fn new(call: &'a Call, card: &Card) -> Result<Self> {
        let home = &call.session.engine.home;
        let board = call.read(|ctx| boards::existing(ctx, &card.board))?;
        let repository = card.state.workspace.as_ref().and_then(|workspace| workspace.repository.as_ref());
        let workspaces = ekiden_adapters::sandbox::follow_links(&home.workspaces());
        let checkouts = board.folder.iter().chain(repository).chain(&card.state.source);
        let checkouts = checkouts.filter(|folder| !folder.starts_with(&workspaces)).collect();
        let included = Included::from_checkouts(&checkouts).map_err(|error| {
            Code::Unavailable.because(format!("Nothing is attached while .worktreeinclude cannot be applied. {error}"))
        })?;
        let mask = Mask::new(call.scope.settings.mask().secrets().iter().cloned().chain(included.secrets()));
        Ok(Self { call, board, folder: home.attachments(card.id), included, mask })
    }

    fn keep_file(&self, path: &Path, name: Option<&str>) -> Result<Upload> {
        let Call { scope, session, .. } = self.call;
        let place = self.call.read(|ctx| paths::file(ctx, &self.board, path))?;
        let sandbox = (!scope.caller.is_person())
            .then(|| sandbox::base(&session.engine.home, &scope.settings, Some(&self.board.slug)));
        let bytes = source::read(&place, sandbox.as_ref(), MAX_ATTACHMENT_BYTES as u64 + 1).map_err(|why| {
            let (code, advice) = match why {
                Unreadable::Hidden | Unreadable::Database => (Code::Forbidden, "Name another file."),
                Unreadable::Io(_) => (Code::Invalid, "Name a file that exists."),
            };
            code.because(format!("{} cannot be attached: {why}. {advice}", path.display()))
        })?;
        self.keep_bytes(name.unwrap_or(&path.to_string_lossy()), &bytes)
    }

    fn keep_bytes(&self, name: &str, bytes: &[u8]) -> Result<Upload> {
        if let Some(original) = self.included.original_of(bytes).filter(|_| !self.call.scope.caller.is_person()) {
            return Err(Code::Forbidden.because(format!(
                "{} cannot be attached: it is a copy of {}, which .worktreeinclude lends to worktrees and which may \
                 hold keys. Name another file.",
                text::headline(name),
                original.display()
            )));
        }
        let upload = keep(&self.folder, &self.mask, name, bytes)?;
        if self.mask.finds(bytes) {
            self.call.warn(format!("A secret in {} was replaced by {MASKED}.", upload.filename));
        }
        Ok(upload)
    }
}

/// Whether bytes hold a secret, and are no text, so that masking it would damage them.
pub(crate) fn cannot_be_masked(mask: &Mask, bytes: &[u8]) -> bool {
    // Without its zeros, UTF-16 reads as ASCII.
    let without_zeros = || bytes.iter().copied().filter(|byte| *byte != 0).collect::<Vec<_>>();
    bytes.contains(&0) && mask.finds(&without_zeros())
}

/// Masks bytes and their name, and stores them under their hash, so that a repeated call makes no second copy.
pub(crate) fn keep(folder: &Path, mask: &Mask, name: &str, bytes: &[u8]) -> Result<Upload> {
    let name = &mask.apply(name);
    check_size(name, bytes.len())?;
    if cannot_be_masked(mask, bytes) {
        return Err(Code::Forbidden.because(format!(
            "{} cannot be attached: it holds a secret, and is no text in which that could be masked. Make it again \
             without the secret.",
            text::headline(name)
        )));
    }
    let masked = mask.changed_bytes(bytes);
    let bytes = masked.as_deref().unwrap_or(bytes);
    let filename = attachments::safe_name(name);
    let stored = PathBuf::from(&text::digest(bytes)[..16]).join(&filename);
    write_whole(&folder.join(&stored), bytes)?;
    let content_type = mime_guess::from_path(&filename).first_raw().map(str::to_owned);
    Ok(Upload { filename, content_type, size: bytes.len() as u64, stored_path: Some(stored), url: None })
}

pub(crate) fn link(mask: &Mask, url: &str, name: Option<&str>) -> Result<Upload> {
    let (url, name) = (mask.apply(url), name.map(|name| mask.apply(name)));
    if url.trim() == MASKED {
        return Err(
            Code::Forbidden.because("`url` is itself a secret, and is not stored. Name its variable in a comment.")
        );
    }
    // The mask's brackets are not allowed in every part of an address.
    let parsed = url::Url::parse(&url.trim().replace(MASKED, "masked"));
    let parsed = parsed.ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let parsed = parsed
        .ok_or_else(|| Code::Invalid.because("`url` must be an http or https address. For a file, give `path`."))?;
    let last = parsed.path_segments().and_then(|mut segments| segments.rfind(|segment| !segment.is_empty()));
    let filename = attachments::safe_name(name.as_deref().or(last).or(parsed.host_str()).unwrap_or_default());
    Ok(Upload { filename, content_type: None, size: 0, stored_path: None, url: Some(url.trim().to_owned()) })
}

fn check_size(name: &str, bytes: usize) -> Result<()> {
    if bytes <= MAX_ATTACHMENT_BYTES {
        return Ok(());
    }
    Err(Code::Limit.because(format!(
        "{} is over 25 MiB, the limit for an attachment. Attach a `url` to it.",
        text::headline(name)
    )))
}

/// Writes a file durably, whole or not at all.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    let written = home::make_private(folder).and_then(|()| {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(folder)?.sync_all()
    });
    written.map_err(|error| unusable(path, &error))
}

fn unusable(path: &Path, error: &io::Error) -> Refusal {
    Code::Unavailable.because(format!("{} cannot be used: {error}. Check the home's disk.", path.display()))
}

pub(super) fn read_attachment(call: &Call, asked: ReadAttachment) -> Result<Step<AttachmentContent>> {
    let mut all = call.read(|ctx| attachments::list(ctx, Some(asked.task_id)))?.attachments.into_iter();
    let found =
        all.find(|file| file.id == asked.attachment_id).and_then(|file| Some((file.stored_path.clone()?, file)));
    let (path, file) = found.ok_or_else(|| {
        Code::NotFound
            .because(format!("{} has no stored file with that id. kanban_attachments lists them.", asked.task_id))
    })?;
    let content_base64 = BASE64.encode(fs::read(&path).map_err(|error| unusable(&path, &error))?);
    Ok(Step::Done(AttachmentContent { filename: file.filename, content_type: file.content_type, content_base64 }))
}

pub(super) fn read_transcript(call: &Call, asked: ReadTranscript) -> Result<Step<Transcript>> {
    let run = call.read(|ctx| view::transcribed(ctx, &asked))?;
    let path = call.session.engine.home.transcript(run.id);
    let part = transcript::read(&path, asked.offset.unwrap_or_default()).map_err(|error| unusable(&path, &error))?;
    Ok(Step::Done(Transcript {
        run_id: run.id,
        text: part.text,
        next_offset: part.end,
        more: part.has_more || !run.is_over(),
    }))
}

pub(super) fn diff(call: &Call, asked: AskDiff) -> Result<Step<Diff>> {
    let card = call.read(|ctx| ctx.card(asked.task_id))?;
    let worked_in =
        card.state.workspace.as_ref().filter(|workspace| workspace.repository.is_some()).ok_or_else(|| {
            Code::Conflict
                .because(format!("{} has not been worked on in a git repository, so it has no diff.", card.id))
        })?;
    let diff =
        call.scope.settings.mask().apply(&workspace::diff(worked_in, card.completed_at.is_some(), MAX_DIFF_BYTES)?);
    Ok(Step::Done(Diff { task_id: card.id, branch: worked_in.branch.clone(), diff }))
}

pub(super) fn collect(call: &Call, asked: Collect) -> Result<Step<Collected>> {
    let due =
        call.read(|ctx| access::check_unlimited(ctx).and_then(|()| retention::due(ctx, asked.log_retention_days)))?;
    let dry_run = asked.dry_run == Some(true);
    let mut collected = workspace::collect(&call.session.engine.home, due, dry_run);
    if let Some(days) = asked.event_retention_days.filter(|_| !dry_run) {
        collected.events_removed = call.write(|ctx| record::prune_events(ctx, days))?;
    }
    Ok(Step::Done(collected))
}

pub(super) fn delete_card(call: &Call, asked: Delete) -> Result<Step<Empty>> {
    let runs = call.write(|ctx| {
        let runs = ctx.tx.runs_of_card(asked.task_id)?;
        record::delete(ctx, asked.task_id).map(|()| runs)
    })?;
    let home = &call.session.engine.home;
    for folder in
        runs.iter().flat_map(|run| [home.run(run.id), home.saves_of(run.id)]).chain([home.attachments(asked.task_id)])
    {
        if let Some(error) = fs::remove_dir_all(&folder).err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
            call.warn(format!("{} stays: {error}.", folder.display()));
        }
    }
    Ok(Step::Done(Empty {}))
}

//! Handlers that take attachments in and give them out. They read and write files outside any transaction.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use base64::{
    Engine,
    engine::{DecodePaddingMode, GeneralPurpose, general_purpose::PAD},
};
use ekiden_adapters::{
    git::Checkout,
    sandbox::{Sandbox, follow_links},
};
use ekiden_core::{
    model::{Board, Card},
    protocol::remote,
    rules::{
        board::{
            attachments::{self, Upload},
            complete,
        },
        common::{boards, paths},
        runs::tickets::TicketedRequest,
    },
};
use ekiden_runner::{enforcement, settings::Settings};
use ekiden_schemas::{
    BoardName, Code, Home, NextStep, TaskId,
    admin::{AttachmentContent, ReadAttachment},
    kanban::{Attach, Attached, Complete},
    mask::{MASKED, Mask},
    protocol::SentFile,
    text,
};

use super::{
    attachment_source::{self, Included, Unreadable},
    call::{Call, Step},
    stored_files::{MAX_ATTACHMENT_BYTES, check_size, link, masked, store},
};
use crate::Result;

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&base64::alphabet::STANDARD, PAD.with_decode_padding_mode(DecodePaddingMode::Indifferent));

pub(super) fn attach(call: &Call, asked: Attach) -> Result<Step<Attached>> {
    let card = call.read(|ctx| ctx.refuse_ended_run().and_then(|()| attachments::target(ctx, asked.task_id)))?;
    let uploader = Uploader::new(call, &card)?;
    let name = asked.filename.as_deref();
    // Beside another source, empty content is only a model's way to leave the argument out.
    let has_other_source = asked.path.is_some() || asked.url.is_some();
    let content = asked.content_base64.filter(|content| !content.is_empty() || !has_other_source);
    let mut upload = match (content, &asked.path, &asked.url) {
        (Some(encoded), None, None) => {
            let name = name.ok_or_else(|| Code::Invalid.because("`content_base64` needs a `filename`."))?;
            uploader.store_bytes(name, &decode("content_base64", name, encoded)?)?
        }
        (None, Some(path), None) => uploader.store_file(path, name)?,
        (None, None, Some(url)) => link(&uploader.mask, url, name)?,
        _ => {
            let refusal = Code::Invalid.because("An attachment has one source.");
            return Err(refusal.next("Give exactly one of `path`, `content_base64` and `url`."));
        }
    };
    upload.content_type = asked.content_type.or(upload.content_type);
    call.write(|ctx| attachments::attach(ctx, &attachments::target(ctx, Some(card.id))?, upload)).map(Step::Done)
}

/// The bytes of a file called `name`, from the base64 in `field`.
pub(super) fn decode(field: &str, name: &str, mut encoded: String) -> Result<Vec<u8>> {
    encoded.retain(|c| !c.is_ascii_whitespace());
    // This lets through at most two bytes too many, which `store` then finds.
    check_size(name, (encoded.len() / 4 * 3).saturating_sub(2))?;
    BASE64.decode(encoded).map_err(|error| Code::Invalid.because(format!("`{field}` is not base64: {error}")))
}

/// Copies a completion's artifacts into the home, since its workspace may not last.
pub(super) fn store_artifacts(call: &Call, asked: &Complete) -> Result<Option<(Card, Vec<Upload>)>> {
    let Some(paths) = asked.artifacts.as_ref().filter(|paths| !paths.is_empty()) else { return Ok(None) };
    let Some(card) = call.read(|ctx| complete::open_card(ctx, asked))? else { return Ok(None) };
    let uploader = Uploader::new(call, &card)?;
    let uploads = paths.iter().map(|path| uploader.store_file(path, None)).collect::<Result<_>>()?;
    Ok(Some((card, uploads)))
}

/// Takes one call's files into a card's attachment folder, and keeps secrets out.
struct Uploader<'a> {
    call: &'a Call,
    board: Board,
    folder: PathBuf,
    /// The user's checkouts that the card is for.
    checkouts: Vec<PathBuf>,
    included: Included,
    mask: Mask,
}

impl<'a> Uploader<'a> {
    fn new(call: &'a Call, card: &Card) -> Result<Self> {
        let home = &call.session.engine.home;
        let board = call.read(|ctx| boards::existing(ctx, &card.board))?;
        let repository = card.state.workspace.as_ref().and_then(|workspace| workspace.git().map(|git| &git.repository));
        let workspaces = follow_links(&home.workspaces());
        let checkouts = board.folder.iter().chain(repository).chain(&card.state.source);
        let checkouts = checkouts.filter(|folder| !folder.starts_with(&workspaces)).collect();
        let (included, mask) = included_and_mask(&checkouts, &call.scope.settings)?;
        let checkouts = checkouts.into_iter().cloned().collect();
        Ok(Self { call, board, folder: home.attachments(card.id), checkouts, included, mask })
    }

    fn store_file(&self, path: &Path, name: Option<&str>) -> Result<Upload> {
        let Call { scope, session, .. } = self.call;
        let allowed = |path| self.call.read(|ctx| paths::file(ctx, &self.board, path));
        let bytes = if let Some(remote) = &session.remote {
            let unsent = || Code::Invalid.because(format!("The worker has not sent {}.", path.display()));
            let sent = remote.files.get(&*path.to_string_lossy()).ok_or_else(unsent)?;
            allowed(&sent.place)?;
            BASE64.decode(&sent.content_base64).map_err(|_| unsent())?
        } else {
            let sandbox = (!scope.caller.is_person())
                .then(|| agents_sandbox(&session.engine.home, &scope.settings, &self.board.slug, &self.checkouts))
                .transpose()?;
            read_file(path, &allowed(path)?, sandbox.as_ref())?
        };
        self.store_bytes(name.unwrap_or(&path.to_string_lossy()), &bytes)
    }

    fn store_bytes(&self, name: &str, bytes: &[u8]) -> Result<Upload> {
        if !self.call.scope.caller.is_person() {
            check_not_included(&self.included, name, bytes)?;
        }
        let upload = store(&self.call.session.engine, &self.folder, &self.mask, name, bytes)?;
        if self.mask.finds(bytes) {
            self.call.warn(format!("A secret in {} was replaced by {MASKED}.", upload.filename));
        }
        Ok(upload)
    }
}

/// Reads a file that a run on a worker attaches, and keeps that machine's secrets out.
pub(super) fn read_on_worker(
    engine: &crate::engine::Engine,
    board: &BoardName,
    folder: &Path,
    path: &Path,
) -> Result<SentFile> {
    let settings = engine.settings()?;
    let place = follow_links(&folder.join(path));
    let repository = Checkout::discover(folder).map(|checkout| checkout.repository().to_owned());
    let bytes = read_file(path, &place, Some(&agents_sandbox(&engine.home, &settings, board, repository.as_slice())?))?;
    let (included, mask) = included_and_mask(&repository.iter().collect(), &settings)?;
    let name = path.to_string_lossy();
    check_not_included(&included, &name, &bytes)?;
    Ok(SentFile { place, content_base64: BASE64.encode(masked(&mask, &name, &bytes)?) })
}

/// The content of one of [`remote::attachments`], in base64.
pub(super) fn send_to_worker(
    engine: &crate::engine::Engine,
    request: &TicketedRequest,
    card: TaskId,
    file: &Path,
) -> Result<String> {
    let stored = engine.read(&engine.own_scope()?, |ctx| remote::attachments(ctx, request, card))?;
    let found = stored.into_iter().find(|stored| stored == file);
    let path = engine
        .home
        .attachments(card)
        .join(found.ok_or_else(|| Code::NotFound.because(format!("{card} has no such attachment.")))?);
    engine.read_file(&path).map(|bytes| BASE64.encode(bytes))
}

/// The files that worktrees are lent, and a mask of the home's secrets and theirs.
fn included_and_mask(checkouts: &BTreeSet<&PathBuf>, settings: &Settings) -> Result<(Included, Mask)> {
    let included = Included::from_checkouts(checkouts).map_err(|error| {
        Code::Unavailable.because(format!("Nothing is attached while .worktreeinclude cannot be applied. {error}"))
    })?;
    let mask = Mask::new(settings.mask().secrets().iter().cloned().chain(included.secrets()));
    Ok((included, mask))
}

/// Says what is hidden from an agent that works for these checkouts.
fn agents_sandbox(home: &Home, settings: &Settings, board: &BoardName, checkouts: &[PathBuf]) -> Result<Sandbox> {
    let mut sandbox = enforcement::base_sandbox(home, settings, Some(board));
    checkouts.iter().try_for_each(|folder| enforcement::hide_key_files(&mut sandbox, folder))?;
    enforcement::hide_other_projects_keys(
        &mut sandbox,
        home,
        settings,
        checkouts.first().map_or(home.root(), |own| own),
    );
    Ok(sandbox)
}

/// Reads the `place` that a caller's `path` leads to.
fn read_file(path: &Path, place: &Path, sandbox: Option<&Sandbox>) -> Result<Vec<u8>> {
    attachment_source::read(place, sandbox, MAX_ATTACHMENT_BYTES as u64 + 1).map_err(|why| {
        let (code, advice) = match why {
            Unreadable::Hidden | Unreadable::Database => (Code::Forbidden, "Name another file."),
            Unreadable::Io(_) => (Code::Invalid, "Name a file that exists."),
        };
        code.because(format!("{} cannot be attached: {why}.", path.display())).next(advice)
    })
}

fn check_not_included(included: &Included, name: &str, bytes: &[u8]) -> Result<()> {
    let Some(original) = included.original_of(bytes) else { return Ok(()) };
    Err(Code::Forbidden
        .because(format!(
            "{} cannot be attached: it is a copy of {}, which .worktreeinclude lends to worktrees and which may hold keys.",
            text::headline(name),
            original.display()
        ))
        .next("Name another file."))
}

#[expect(clippy::needless_pass_by_value, reason = "every handler has the registry's one signature")]
pub(super) fn read_attachment(call: &Call, asked: ReadAttachment) -> Result<Step<AttachmentContent>> {
    let mut all = call.read(|ctx| attachments::list(ctx, Some(asked.task_id)))?.attachments.into_iter();
    let found =
        all.find(|file| file.id == asked.attachment_id).and_then(|file| Some((file.stored_path.clone()?, file)));
    let (path, file) = found.ok_or_else(|| {
        Code::NotFound
            .because(format!("{} has no stored file with that id.", asked.task_id))
            .next(NextStep::new("kanban_attachments lists them.", "`ekiden kanban show` lists its attachments."))
    })?;
    let content_base64 = BASE64.encode(call.session.engine.read_file(&path)?);
    Ok(Step::Done(AttachmentContent { filename: file.filename, content_type: file.content_type, content_base64 }))
}

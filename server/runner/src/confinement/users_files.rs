//! Keeps an agent that works in a folder of the user's from their keys, and from the data that could not be saved.

use std::{fs, io, path::Path};

use ekiden_adapters::{
    git::Checkout,
    sandbox::{Sandbox, key_search},
};

use super::unusable;
use crate::{Result, home, run::Run, saves};

const NO_DATA: [&str; 8] = ["tmp", "temp", "log", "logs", "cache", "bin", "build", "deps"];
/// Each costs a mount before every command.
const MAX_FROZEN: usize = 100;

/// Of a file such as `.env`, commands get a copy without the secrets.
pub(super) fn cover_keys(sandbox: &mut Sandbox, run: &Run, folder: &Path) -> Result<()> {
    let checkout = Checkout::discover(folder);
    let keys = match &checkout {
        Some(checkout) => checkout.sure_key_files()?,
        None => {
            key_search::key_files([folder], key_search::PROJECT_DEPTH).into_iter().map(|file| (file, false)).collect()
        }
    };
    let write = |name: &str, text: String| {
        let copy = run.home.sandbox(run.id).join(name);
        let written: io::Result<()> =
            home::make_private(&run.home.sandbox(run.id)).and_then(|()| fs::write(&copy, text));
        written.map(|()| copy).map_err(|error| unusable(&run.home, &error))
    };
    for (number, (file, is_ignored)) in keys.iter().enumerate() {
        let text =
            key_search::without_secrets(file).map(|text| format!("# Its secrets are hidden from agents.\n{text}"));
        let copy = text.map(|text| write(&format!("keys-{number}"), text)).transpose()?;
        sandbox.cover_unless_set(file, copy.as_deref(), *is_ignored);
    }
    // `git add -A` would commit a copy, and fail on any other cover.
    let unignored: Vec<_> = keys.iter().filter(|(_, is_ignored)| !is_ignored).map(|(file, _)| file.as_path()).collect();
    if let Some(checkout) = checkout.filter(|_| !unignored.is_empty()) {
        let (list, text) = checkout.exclude_list_with(unignored);
        // A mount needs a file to stand on, and a repository that was made with no template has none.
        if list.symlink_metadata().is_err() {
            let made = fs::create_dir_all(list.parent().unwrap_or(folder)).and_then(|()| fs::write(&list, ""));
            made.map_err(|error| unusable(&run.home, &error))?;
        }
        sandbox.replace(&list, &write("exclude", text)?);
    }
    Ok(())
}

/// Makes ignored data read-only where it was too large to save. What tools keep for themselves is no data, and builds
/// and tests write to it.
pub(super) fn freeze_unsaved(sandbox: &mut Sandbox, run: &Run) {
    let is_data = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let mut words = name.split(|letter: char| !letter.is_alphanumeric());
        let is_a_tools = name.starts_with('.') && !name.contains("data");
        !is_a_tools && !words.any(|word| NO_DATA.contains(&word)) && !path.join("pyvenv.cfg").exists()
    };
    for path in saves::left_out(&run.home, run.id).iter().filter(|path| is_data(path)).take(MAX_FROZEN) {
        sandbox.freeze_unless_set(path);
    }
}

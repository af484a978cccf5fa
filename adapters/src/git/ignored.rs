//! The files that git ignores, of which no commit has a copy.

use std::{fs, io, path::Path};

use sha2::{Digest, Sha256};

use super::{
    Checkout, Result,
    command::{names, read_all},
    files,
};

/// A larger file is told by its size and time, since reading it could take minutes.
const MAX_READ_BYTES: u64 = 1 << 20;

impl Checkout {
    /// The ignored paths. A wholly ignored folder is one entry, ending in `/`.
    pub fn ignored_entries(&self) -> Result<Vec<String>> {
        Ok(names(&self.git("ls-files -z --others --ignored --exclude-standard --directory").run()?))
    }

    /// Every ignored file, but for those in the folders whose names `skipped` lists.
    pub fn ignored_files(&self, skipped: &[&str]) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let mut unvisited = self.ignored_entries()?;
        while let Some(entry) = unvisited.pop() {
            let Some(folder) = entry.strip_suffix('/') else {
                found.push(entry);
                continue;
            };
            if folder.split('/').any(|name| skipped.contains(&name)) {
                continue;
            }
            for below in fs::read_dir(self.root().join(folder)).into_iter().flatten().flatten() {
                let slash = if below.file_type().is_ok_and(|kind| kind.is_dir()) { "/" } else { "" };
                unvisited.push(format!("{entry}{}{slash}", below.file_name().display()));
            }
        }
        found.sort();
        found.dedup();
        Ok(found)
    }

    /// A text that changes when the file does.
    pub fn fingerprint(&self, file: &str) -> String {
        let path = self.root().join(file);
        let read = || -> io::Result<Vec<u8>> {
            let found = path.symlink_metadata()?;
            if found.is_file() && found.len() <= MAX_READ_BYTES && files::stays_below(self.root(), Path::new(file)) {
                read_all(files::open_no_follow(&path)?)
            } else {
                Ok(format!("{} {:?}", found.len(), found.modified()?).into_bytes())
            }
        };
        read().map_or_else(|error| error.to_string(), |bytes| ekiden_schemas::text::hex(&Sha256::digest(bytes)[..8]))
    }
}

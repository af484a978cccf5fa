//! Git LFS's objects. A clone finds the user's by itself, through its alternates, so only its own need carrying.

use std::{
    fmt::Write as _,
    fs::{self, File},
    io::{self, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{
    Checkout, Commit, Result,
    command::{lines, text},
    files,
};

const OBJECTS: &str = "lfs/objects";

/// The size of the largest blob that Git LFS treats as a pointer.
pub(super) const POINTER_BYTES: u64 = 1024;

impl Checkout {
    /// Copies to the user's repository the LFS objects that the commits up to `tip` point to. Call it before a ref
    /// there has those commits. An object whose content does not match its name is an error.
    pub(super) fn send_lfs_objects(&self, user_repo: &Self, tip: &Commit) -> Result<()> {
        let ours = self.git_dir.join(OBJECTS);
        if files::is_absent_or_empty(&ours) {
            return Ok(());
        }
        let list = user_repo.git("rev-list --objects --no-object-names --missing=allow-promisor");
        let small = list.arg(format!("--filter=blob:limit={POINTER_BYTES}")).arg(tip.as_str());
        let contents = user_repo.git("cat-file --batch").input(&small.args(["--not", "--all", "--"]).run()?)?.run()?;
        let ids: Vec<_> = lines(&contents).filter_map(|line| line.strip_prefix(b"oid sha256:")).map(text).collect();
        let theirs = user_repo.common_dir.join(user_repo.config()?.get("lfs.storage").unwrap_or("lfs")).join("objects");
        user_repo.confined(|| {
            let paths = ids.iter().filter_map(|id| Some((id, object_path(id)?)));
            let mut missing =
                paths.filter(|(_, object_path)| !theirs.join(object_path).exists() && ours.join(object_path).exists());
            missing.try_for_each(|(id, object_path)| {
                copy_checked(id, &ours.join(&object_path), &theirs.join(&object_path))
            })
        })
    }

    /// The content that a blob stands for, if it is a pointer and this clone has that.
    pub(super) fn lfs_content(&self, blob: &[u8]) -> Option<File> {
        let pointer = str::from_utf8(blob).ok().filter(|text| text.starts_with("version https://git-lfs"))?;
        let id = pointer.lines().find_map(|line| line.strip_prefix("oid sha256:"))?;
        self.confined(|| files::open(&self.git_dir.join(OBJECTS).join(object_path(id).unwrap_or_default()))).ok()
    }
}

/// Where the object with this id lies in a store.
fn object_path(id: &str) -> Option<PathBuf> {
    let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then(|| [&id[..2], &id[2..4], id].iter().collect())
}

fn copy_checked(id: &str, from: &Path, to: &Path) -> io::Result<()> {
    let folder = to.parent().expect("an object lies in a folder");
    fs::create_dir_all(folder)?;
    let mut draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(folder)?;
    let mut source = files::open(from)?;
    let mut hash = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = source.read(&mut buffer)? {
        hash.update(&buffer[..count]);
        draft.write_all(&buffer[..count])?;
    }
    let mut found = String::new();
    for byte in hash.finalize() {
        write!(found, "{byte:02x}").ok();
    }
    if found != id {
        return Err(io::Error::other(format!(
            "the LFS object {} does not have the content that it names",
            from.display()
        )));
    }
    draft.persist(to)?;
    Ok(())
}

//! Following a repository that the user has moved.

use std::{
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use super::{
    Checkout, Error, Result, files,
    record::{CloneLock, LockedRecord, Record},
};

/// Points every clone of the repository that was at `old` to its new place.
pub fn follow_repository(old: &Path, new: &Path) -> Result<()> {
    let moved = |path: &mut PathBuf| {
        if let Ok(below) = path.strip_prefix(old) {
            *path = new.iter().chain(below).collect();
        }
    };
    for (workspace, record) in Record::all().into_iter().filter(|(_, record)| record.repository == old) {
        let mut record = LockedRecord { lock: CloneLock::take(&workspace)?, record };
        moved(&mut record.repository);
        moved(&mut record.source);
        record.submodules.values_mut().for_each(|submodule| moved(&mut submodule.repository));
        if workspace.is_dir() {
            let clone = record.checkout();
            let submodules = clone.submodule_clones(&record).into_iter().map(|(_, submodule)| submodule);
            submodules.chain([clone.clone()]).try_for_each(|clone| clone.borrow_anew(old, new))?;
        }
        record.save()?;
    }
    Ok(())
}

impl Checkout {
    fn borrow_anew(&self, old: &Path, new: &Path) -> Result<()> {
        let objects = self.user_repo()?.common_dir.join("objects");
        self.check_intact()?;
        let config = self.confined(|| files::read_text(&self.git_dir.join("config")))?;
        let config = config.replace(&format!("\"{}/", old.display()), &format!("\"{}/", new.display()));
        let write = || {
            files::replace(
                &self.git_dir,
                "objects/info/alternates",
                &[objects.as_os_str().as_bytes(), b"\n"].concat(),
            )?;
            files::replace(&self.git_dir, "config", config.as_bytes())
        };
        write().map_err(Error::at(&self.git_dir))
    }
}

//! Read-only mounts, for the one thing that Landlock cannot do: protect a file in a folder that takes new files.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use rustix::{
    fs::StatVfsMountFlags,
    mount::{self, MountFlags, MountPropagationFlags},
    thread::UnshareFlags,
};

/// Makes these paths read-only for this process, which must have one thread, and for those that it starts. It does
/// nothing on a system that gives ordinary users no mounts of their own, as Ubuntu 24.04 and most containers do not.
pub(super) fn freeze(paths: &BTreeSet<PathBuf>) -> io::Result<()> {
    if paths.is_empty() || enter_own_mounts().is_err() {
        return Ok(());
    }
    for path in paths.iter().filter(|path| path.exists()) {
        // A mount point cannot be renamed, so the folder cannot be swapped for a copy.
        let folder = path.parent().unwrap_or(path);
        mount::mount_bind_recursive(folder, folder)?;
        mount::mount_bind(path, path)?;
        mount::mount_remount(path, MountFlags::BIND | MountFlags::RDONLY | locked_flags(path)?, "")?;
    }
    // The working folder still belongs to the mount that was covered.
    std::env::set_current_dir(std::env::current_dir()?)
}

#[expect(deprecated, reason = "only unsharing descriptors is unsound, and its replacement is unsafe")]
fn enter_own_mounts() -> io::Result<()> {
    let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
    // Ubuntu lets a process enter a user namespace and then refuses it all else, with no way back.
    let is_restricted =
        fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").is_ok_and(|value| value.starts_with(b"1"));
    if user == 0 || is_restricted {
        rustix::thread::unshare(UnshareFlags::NEWNS)?;
    } else {
        rustix::thread::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNS)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    Ok(mount::mount_change("/", MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC)?)
}

/// The flags that a remount in a user namespace has to repeat.
fn locked_flags(path: &Path) -> io::Result<MountFlags> {
    let locked = StatVfsMountFlags::NOSUID | StatVfsMountFlags::NODEV | StatVfsMountFlags::NOEXEC;
    let set = rustix::fs::statvfs(path)?.f_flag & locked;
    Ok(MountFlags::from_bits_truncate(u32::try_from(set.bits()).unwrap_or_default()))
}

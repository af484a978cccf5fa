//! Mounts, for the one thing that Landlock cannot do: protect a file in a folder that takes new files.

use std::{collections::BTreeSet, fs, io, path::Path};

use rustix::{
    fs::StatVfsMountFlags,
    mount::{self, MountFlags, MountPropagationFlags},
    thread::UnshareFlags,
};

use super::{Access, Cover, Sandbox};

/// Mounts a sandbox's covers for this process, which must have one thread, and for those that it starts. Returns the
/// sandbox without the rules that the covers replace.
///
/// Nothing is mounted where ordinary users get no mount namespace, as on Ubuntu 24.04 and in most containers.
pub(super) fn mount_covers(sandbox: &Sandbox) -> io::Result<Sandbox> {
    let mut covered = sandbox.clone();
    if sandbox.covers.is_empty() || enter_own_mounts().is_err() {
        return Ok(covered);
    }
    covered.rules.retain(|path, _| sandbox.covers.get(path).is_none_or(|cover| *cover == Cover::ReadOnly));
    let present: Vec<_> = sandbox.covers.iter().filter(|(path, _)| path.exists()).collect();
    // Each folder above a covered path becomes a mount point, which cannot be renamed. Otherwise it could be moved
    // aside with the path in it.
    let is_movable = |folder: &&Path| folder.parent().is_some_and(|above| sandbox.access(above) == Access::Write);
    let on_the_way: BTreeSet<_> =
        present.iter().flat_map(|(path, _)| path.ancestors().skip(1).take_while(is_movable)).collect();
    for folder in on_the_way {
        mount::mount_bind_recursive(folder, folder)?;
    }
    for (path, cover) in present {
        match cover {
            Cover::ReadOnly => mount::mount_bind(path, path)?,
            Cover::Copy(copy) => mount::mount_bind(copy, path)?,
            Cover::Empty if path.is_dir() => mount::mount("tmpfs", path, "tmpfs", MountFlags::empty(), c"mode=0")?,
            // With `NODEV`, opening it is refused.
            Cover::Empty => mount::mount_bind("/dev/null", path)?,
        }
        let flags = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NODEV;
        mount::mount_remount(path, flags | locked_flags(path)?, "")?;
    }
    // The working folder may still belong to a mount that was covered.
    std::env::set_current_dir(std::env::current_dir()?)?;
    Ok(covered)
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
    let set = rustix::fs::statvfs(path)?.f_flag & (StatVfsMountFlags::NOSUID | StatVfsMountFlags::NOEXEC);
    Ok(MountFlags::from_bits_truncate(u32::try_from(set.bits()).unwrap_or_default()))
}

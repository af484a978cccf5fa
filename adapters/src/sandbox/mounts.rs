//! Mounts, for what Landlock cannot do: protect a file in a folder that takes new files, and on older kernels a socket.

use std::{
    collections::BTreeSet,
    fs, io,
    os::unix::fs::FileTypeExt,
    path::{Path, PathBuf},
};

use rustix::{
    fs::StatVfsMountFlags,
    mount::{self, MountFlags, MountPropagationFlags},
    thread::UnshareFlags,
};

use super::{Access, Cover, Sandbox, landlock};

/// The sockets through which programs look up hosts and users. They lead nowhere else.
const NAME_SERVICES: [&str; 5] =
    ["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/run/avahi-daemon", "/var/lib/sss/pipes/nss"];

/// Mounts a sandbox's covers for this process, which must have one thread, and for those that it starts. Returns the
/// sandbox without the rules that the covers replace.
///
/// Nothing is mounted where ordinary users get no mount namespace, as on Ubuntu 24.04 and in most containers.
pub(super) fn mount_covers(sandbox: &Sandbox) -> io::Result<Sandbox> {
    let mut covered = sandbox.clone();
    let holds_sockets = landlock::holds_sockets();
    if (sandbox.covers.is_empty() && holds_sockets) || enter_own_mounts().is_err() {
        return Ok(covered);
    }
    if !holds_sockets {
        for socket in outside_sockets(sandbox) {
            // Its server may have ended meanwhile.
            mount::mount_bind("/dev/null", &socket)
                .or_else(|error| if socket.exists() { Err(error) } else { Ok(()) })?;
        }
    }
    covered.rules.retain(|path, _| sandbox.covers.get(path).is_none_or(|cover| *cover == Cover::ReadOnly));
    let present: Vec<_> = sandbox.covers.iter().filter(|(path, _)| path.exists()).collect();
    // Each folder above a covered path becomes a mount point, which cannot be renamed. Otherwise it could be moved
    // aside with the path in it.
    let is_movable = |folder: &&Path| folder.parent().is_some_and(|above| sandbox.access(above) == Access::Write);
    let held = present.iter().filter(|(path, _)| !sandbox.in_project.contains(*path));
    let on_the_way: BTreeSet<_> = held.flat_map(|(path, _)| path.ancestors().skip(1).take_while(is_movable)).collect();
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

/// The sockets that other processes listen on, less those that the sandbox allows.
fn outside_sockets(sandbox: &Sandbox) -> BTreeSet<PathBuf> {
    let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").unwrap_or_default()).into_owned();
    // In a container, the table lacks the socket that the host has lent.
    let listed: BTreeSet<_> = table.lines().filter_map(listening_path).chain(["/var/run/docker.sock"]).collect();
    let allowed = || sandbox.sockets.iter().map(PathBuf::as_path).chain(NAME_SERVICES.map(Path::new));
    let found = listed.into_iter().filter_map(|path| fs::canonicalize(path).ok());
    found
        .filter(|path| path.metadata().is_ok_and(|found| found.file_type().is_socket()))
        .filter(|path| !allowed().any(|allowed| path.starts_with(allowed)))
        .collect()
}

/// The path in a line of `/proc/net/unix`, whose fourth field has the flag of a socket that accepts connections.
fn listening_path(line: &str) -> Option<&str> {
    let (fields, path) = line.split_at(line.find('/')?);
    (fields.split_whitespace().nth(3) == Some("00010000") && fields.ends_with(' ')).then_some(path)
}

#[expect(deprecated, reason = "only unsharing descriptors is unsound, and its replacement is unsafe")]
pub(super) fn enter_own_mounts() -> io::Result<()> {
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

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixListener;

    use super::*;

    #[test]
    fn a_socket_that_is_listened_on_is_found_unless_the_sandbox_allows_it() {
        let folder = tempfile::tempdir().unwrap();
        let [theirs, allowed] = ["their agent", "allowed"].map(|name| folder.path().canonicalize().unwrap().join(name));
        let _listeners = [&theirs, &allowed].map(|path| UnixListener::bind(path).unwrap());
        let mut sandbox = Sandbox::default();
        sandbox.allow_writes_and_sockets(&allowed);
        let found = outside_sockets(&sandbox);
        assert!(found.contains(&theirs) && !found.contains(&allowed), "{found:?}");
    }
}

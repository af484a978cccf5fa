//! The file systems on which SQLite's locks and shared memory cannot be trusted.

use std::path::Path;

const NETWORK: &str = "a network file system";
const FUSE: &str = "a FUSE or virtiofs file system";

/// Names the kind of file system that a path is on, if that is no place for a database.
#[cfg(target_os = "linux")]
pub fn unsafe_kind(path: &Path) -> Option<&'static str> {
    // The field is signed on some platforms, and a magic number has 32 bits.
    kind_of_magic(i128::from(rustix::fs::statfs(path).ok()?.f_type) & 0xFFFF_FFFF)
}

#[cfg(target_os = "linux")]
fn kind_of_magic(magic: i128) -> Option<&'static str> {
    match magic {
        // NFS, SMB, CIFS, SMB2, 9P, Ceph, AFS, kAFS and Coda.
        0x6969 | 0x517B | 0xFF53_4D42 | 0xFE53_4D42 | 0x0102_1997 | 0x00C3_6400 | 0x5346_414F | 0x6B41_4653
        | 0x7375_7245 => Some(NETWORK),
        // The kernel gives virtiofs the number of FUSE, on which it is built.
        0x6573_5546 => Some(FUSE),
        0x786F_4256 => Some("a VirtualBox shared folder"),
        _ => None,
    }
}

/// Names the kind of file system that a path is on, if that is no place for a database.
#[cfg(not(target_os = "linux"))]
pub fn unsafe_kind(path: &Path) -> Option<&'static str> {
    const MNT_LOCAL: u64 = 0x1000;
    let found = rustix::fs::statfs(path).ok()?;
    let name = String::from_utf8_lossy(&found.f_fstypename.map(|letter| letter.to_ne_bytes()[0])).to_lowercase();
    if name.contains("fuse") || name.contains("virtio") {
        return Some(FUSE);
    }
    (u64::from(found.f_flags) & MNT_LOCAL == 0).then_some(NETWORK)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn fuse_and_nfs_are_unsafe_and_ext4_and_overlayfs_are_not() {
        let kinds = [rustix::fs::NFS_SUPER_MAGIC.into(), 0x6573_5546, 0xEF53, 0x794C_7630].map(kind_of_magic);
        assert_eq!(kinds, [Some(NETWORK), Some(FUSE), None, None]);
    }
}

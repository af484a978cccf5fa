//! A [`Sandbox`] as a Landlock ruleset.
//!
//! Landlock grants a right to a folder and all below it, and can subtract nothing. So a folder that holds something
//! with less access gets only that lesser access, and each of its other entries gets a rule of its own.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs, io,
    path::{Path, PathBuf},
};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::{
    fs::{CWD, FileType, Mode, OFlags, ResolveFlags},
    thread::CapabilitySet,
};

use super::{Access, Sandbox};

/// The version whose rights are all asked for. An older kernel enforces those that it knows.
const NEWEST: ABI = ABI::V9;

/// The oldest version that is usable. Before it no file can be moved between folders, which git and every package
/// manager do.
const OLDEST: ABI = ABI::V2;

pub(super) fn support() -> Result<Vec<&'static str>, &'static str> {
    if strict().handle_access(AccessFs::from_all(OLDEST)).is_err() {
        return Err("this kernel has no Landlock, or one from before Linux 5.19");
    }
    let gaps = [
        (strict().handle_access(AccessFs::Truncate).is_err(), "emptying a file outside the workspace"),
        (strict().scope(Scope::Signal).is_err(), "signalling your other processes"),
        (!holds_sockets(), "using sockets such as Docker's and ssh-agent's, unless you have mount namespaces"),
    ];
    Ok(gaps.into_iter().filter_map(|(is_open, gap)| is_open.then_some(gap)).collect())
}

pub(super) fn holds_sockets() -> bool {
    strict().handle_access(AccessFs::ResolveUnix).is_ok()
}

fn strict() -> Ruleset {
    Ruleset::default().set_compatibility(CompatLevel::HardRequirement)
}

pub(super) fn restrict_thread(sandbox: &Sandbox) -> io::Result<()> {
    let refused = |error: RulesetError| io::Error::other(format!("Landlock refused the sandbox: {error}"));
    // This also sets no_new_privs, so no program that is started regains what is dropped below.
    ruleset(sandbox).and_then(RulesetCreated::restrict_self).map_err(refused)?;
    // With its other capabilities, root could read the environment of outside processes, and load kernel modules.
    let kept = CapabilitySet::CHOWN | CapabilitySet::DAC_OVERRIDE | CapabilitySet::FOWNER;
    let mut sets = rustix::thread::capabilities(None)?;
    sets.effective &= kept;
    sets.permitted &= kept;
    sets.inheritable = CapabilitySet::empty();
    Ok(rustix::thread::set_capabilities(None, sets)?)
}

fn ruleset(sandbox: &Sandbox) -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = strict()
        .handle_access(AccessFs::from_all(OLDEST))?
        .set_compatibility(CompatLevel::BestEffort)
        .handle_access(AccessFs::from_all(NEWEST))?
        .scope(Scope::from_all(NEWEST))?
        .create()?;
    let root = Path::new("/");
    let mut grants = vec![(root.to_owned(), AccessFs::ReadDir.into())];
    if !sandbox.rules.contains_key(root) {
        collect_grants(sandbox, root, Access::Read, &mut grants);
    }
    for (path, access) in &sandbox.rules {
        collect_grants(sandbox, path, *access, &mut grants);
    }
    grants.extend(sandbox.sockets.iter().map(|path| (path.clone(), AccessFs::ResolveUnix.into())));
    for (path, rights) in grants {
        // A path that has become a link since the sandbox was drawn up could lead anywhere.
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let Ok(file) = rustix::fs::openat2(CWD, &path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) else {
            continue;
        };
        let is_folder = rustix::fs::fstat(&file).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        let rights = if is_folder { rights } else { rights & AccessFs::from_file(NEWEST) };
        ruleset = ruleset.add_rule(PathBeneath::new(file, rights))?;
    }
    Ok(ruleset)
}

/// Lists the grants that give `access` to all at and below `path` that has no rule of its own.
fn collect_grants(sandbox: &Sandbox, path: &Path, access: Access, grants: &mut Vec<(PathBuf, BitFlags<AccessFs>)>) {
    let least = sandbox.rules_below(path).map(|(_, access)| access).fold(access, Access::min);
    match least {
        Access::Hidden => {}
        Access::Read => grants.push((path.to_owned(), AccessFs::from_read(NEWEST))),
        Access::Write => {
            let withheld = AccessFs::MakeBlock | AccessFs::MakeChar | AccessFs::ResolveUnix;
            grants.push((path.to_owned(), AccessFs::from_all(NEWEST) & !withheld));
        }
    }
    if least == access {
        return;
    }
    // A folder such as /home may be entered and not listed, so the rules name entries too.
    let listed = fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let named = sandbox.rules_below(path).filter_map(|(below, _)| below.strip_prefix(path).ok()?.iter().next());
    for name in listed.chain(named.map(OsString::from)).collect::<BTreeSet<_>>() {
        let entry = path.join(name);
        if !sandbox.rules.contains_key(&entry) {
            collect_grants(sandbox, &entry, access, grants);
        }
    }
}

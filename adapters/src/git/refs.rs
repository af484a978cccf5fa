//! A clone's copy of the user's branches and tags. It is written as one file, since git takes seconds over many refs.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
};

use super::{
    Checkout, Commit, Result,
    command::{lines, split_at_byte, text},
    files,
    state::branch_ref,
};

/// The file in a clone's git folder that lists the refs as they were last copied. A ref that differs from it was
/// changed in the clone.
const COPIED: &str = "ekiden-copied-refs";

/// Ids by their refs' full names.
type Refs<'a> = BTreeMap<&'a [u8], &'a [u8]>;

impl Checkout {
    /// Brings the copy of the refs of `source` up to date, but for the branches in `own` and what was changed here.
    pub(super) fn copy_refs(&self, source: &Self, own: &[&str]) -> Result<()> {
        let list = source.git("for-each-ref").arg("--format=%(objectname) %(refname) %(symref)");
        let listed = list.args(["refs/heads", "refs/tags", "refs/remotes", "refs/notes"]).run()?;
        let mut theirs = Refs::new();
        let mut symbolic = Vec::new();
        for (id, rest) in lines(&listed).filter_map(|line| split_at_byte(line, b' ')) {
            match split_at_byte(rest, b' ') {
                Some((name, b"")) => drop(theirs.insert(name, id)),
                named => symbolic.extend(named),
            }
        }
        let own: Vec<_> = own.iter().map(|branch| branch_ref(branch).into_bytes()).collect();
        let is_own = |name: &[u8]| own.iter().any(|own| own == name);
        theirs.retain(|name, _| !is_own(name));

        self.check_intact()?;
        self.confined(|| {
            let read = |name: &str| files::read_or_empty(&self.git_dir.join(name));
            let packed = read("packed-refs")?;
            let copied = read(COPIED)?;
            let own_shallow = read("shallow")?;
            let copied = parse(&copied);
            let mut merged = theirs.clone();
            merged.extend(parse(&packed).into_iter().filter(|(name, id)| is_own(name) || copied.get(name) != Some(id)));

            // A new ref of a shallow repository may lead to a new cut in its history.
            let their_shallow = files::read_or_empty(&source.common_dir.join("shallow"))?;
            let shallow: BTreeSet<_> = lines(&own_shallow).chain(lines(&their_shallow)).collect();
            if !shallow.is_empty() {
                let shallow: Vec<_> = shallow.into_iter().flat_map(|id| [id, b"\n"]).collect();
                files::replace(&self.git_dir, "shallow", &shallow.concat())?;
            }
            files::replace(&self.git_dir, "packed-refs", &pack(&merged))?;
            files::replace(&self.git_dir, COPIED, &pack(&theirs))?;
            symbolic.iter().try_for_each(|(name, target)| {
                files::replace(&self.git_dir, OsStr::from_bytes(name), &[b"ref: ", *target, b"\n"].concat())
            })
        })
    }

    /// Updates the copy of one branch, unless it is checked out or has been committed to here.
    pub(super) fn show_branch(&self, branch: &str, tip: &Commit) -> Result<()> {
        let name = branch_ref(branch);
        let found = self.resolve(&name)?;
        let is_published = |found: &Commit| {
            self.user_repo().is_ok_and(|user_repo| user_repo.resolve(found.as_str()).is_ok_and(|id| id.is_some()))
        };
        if self.position()?.branch.as_deref() != Some(branch) && found.as_ref().is_none_or(is_published) {
            self.git("update-ref --no-deref")
                .arg(name)
                .arg(tip.as_str())
                .arg(found.as_ref().map_or("", Commit::as_str))
                .run()?;
        }
        Ok(())
    }

    /// The branches, tags and stashes that were made or moved in this clone, each with a name.
    pub(super) fn own_refs(&self) -> Result<Vec<(String, Commit)>> {
        let list = self.git("for-each-ref").arg("--format=%(objectname) %(refname)");
        let listed = list.args(["refs/heads", "refs/tags", "refs/notes"]).run()?;
        let copied = self.confined(|| files::read_or_empty(&self.git_dir.join(COPIED)))?;
        let copied = parse(&copied);
        let mut own = Vec::new();
        for (name, id) in parse(&listed).into_iter().filter(|(name, id)| copied.get(name) != Some(id)) {
            own.push((text(name).trim_start_matches("refs/").to_owned(), text(id).try_into()?));
        }
        if self.resolve("refs/stash")?.is_some() {
            for id in lines(&self.git("rev-list --walk-reflogs refs/stash --").run()?) {
                own.push(("stash".to_owned(), text(id).try_into()?));
            }
        }
        Ok(own)
    }
}

fn parse(packed: &[u8]) -> Refs<'_> {
    let refs = lines(packed).filter(|line| !line.starts_with(b"#")).filter_map(|line| split_at_byte(line, b' '));
    refs.map(|(id, name)| (name, id)).collect()
}

fn pack(refs: &Refs) -> Vec<u8> {
    let lines = refs.iter().flat_map(|(name, id)| [*id, b" ", *name, b"\n"]);
    [&b"# pack-refs with: sorted \n"[..]].into_iter().chain(lines).flatten().copied().collect()
}

//! Whose commits a history holds. Each answer comes from this checkout's own files, so ask the user's repository, or a
//! clone in which no agent's code has run.

use std::collections::{BTreeSet, HashSet};

use ekiden_schemas::protocol::Work;

use super::{
    Checkout, Commit, Patch, Result,
    command::{Git, lines, names, text},
};

/// The trailer by which a landing names its card.
pub(super) const TRAILER: &str = "Ekiden-Card";

/// How many of the target's commits are compared with a card's work.
const MAX_COMPARED: &str = "--max-count=1000";

/// More files than this do not fit on a command line.
const MAX_NAMED_FILES: usize = 2000;

/// A card's own commits.
#[derive(Clone, Debug)]
pub struct OwnCommits {
    /// Oldest first.
    pub(super) commits: Vec<Entry>,
    /// The commits that they build on, none of which has another.
    pub bases: Vec<Commit>,
    /// The files that they change.
    pub files: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Entry {
    pub(super) id: Commit,
    pub(super) parents: Vec<Commit>,
    is_landing: bool,
    pub(super) author: String,
    pub(super) email: String,
    pub(super) subject: String,
}

impl OwnCommits {
    pub fn ids(&self) -> impl Iterator<Item = &Commit> {
        self.commits.iter().map(|commit| &commit.id)
    }

    /// Merging others' commits is no work, unless something was changed along the way.
    pub fn has_work(&self) -> bool {
        !self.files.is_empty() || self.commits.iter().any(|commit| !commit.is_merge())
    }
}

impl Entry {
    pub(super) fn is_merge(&self) -> bool {
        self.parents.len() > 1
    }
}

impl Checkout {
    pub fn own_commits(&self, work: &Work) -> Result<OwnCommits> {
        let mut excluded: Vec<_> = work.bases.iter().chain(&work.others).cloned().collect();
        let mut commits = self.entries(&work.head, &excluded)?;
        let has_landings = work.is_in_users_folder && commits.iter().any(|commit| commit.is_landing);
        if has_landings {
            let landings = commits.iter().filter(|commit| commit.is_landing);
            excluded.extend(landings.filter_map(|landing| landing.parents.get(1).cloned()));
            commits = self.entries(&work.head, &excluded)?;
            commits.retain(|commit| !commit.is_landing);
        }
        if !work.passed.iter().all(|passed| commits.iter().any(|commit| commit.id == *passed)) {
            let own: HashSet<_> = commits.iter().map(|commit| &commit.id).chain(&work.passed).cloned().collect();
            commits = self.entries(&work.head, &work.bases[..work.bases.len().min(1)])?;
            commits.retain(|commit| own.contains(&commit.id));
        }
        let ids: HashSet<_> = commits.iter().map(|commit| &commit.id).collect();
        let parents = commits.iter().flat_map(|commit| &commit.parents);
        let mut bases: Vec<_> = parents.filter(|parent| !ids.contains(parent)).cloned().collect();
        if commits.is_empty() {
            return Ok(OwnCommits { commits, bases, files: Vec::new() });
        }
        if has_landings {
            // Landings lie between the card's commits, so only the first of those has a base.
            bases.truncate(1);
            let show = self.git("diff-tree -r -z --stdin --root --no-commit-id --name-only --no-renames");
            let listed: String = commits.iter().flat_map(|commit| [commit.id.as_str(), "\n"]).collect();
            let mut files = names(&show.input(listed.as_bytes())?.run()?);
            files.sort();
            files.dedup();
            return Ok(OwnCommits { commits, bases, files });
        }
        if bases.len() > 1 {
            bases = ids_in(&self.git("merge-base --independent").args(bases.iter().map(Commit::as_str)).run()?)?;
        }
        let mut files = self.differing_files(bases.first(), &work.head)?;
        if bases.len() > 1 {
            files = self.differing_from_all(&bases, &work.head)?;
        }
        Ok(OwnCommits { commits, bases, files })
    }

    /// The files in which `head` is not as a merge of the bases would have it. A file is as it should be if it is that of
    /// a base that changed it.
    fn differing_from_all(&self, bases: &[Commit], head: &Commit) -> Result<Vec<String>> {
        let common = self.git("merge-base --octopus").args(bases.iter().map(Commit::as_str)).run_or_none()?;
        let common = ids_in(&common.unwrap_or_default())?.pop();
        let mut differing = BTreeSet::new();
        let mut taken_over = HashSet::new();
        for base in bases {
            let own: HashSet<_> = self.differing_files(Some(base), head)?.into_iter().collect();
            taken_over
                .extend(self.differing_files(common.as_ref(), base)?.into_iter().filter(|file| !own.contains(file)));
            differing.extend(own);
        }
        Ok(differing.into_iter().filter(|file| !taken_over.contains(file)).collect())
    }

    /// Shares `files` out among the bases, each to one from which the work differs in it.
    pub fn by_base<'a>(
        &self,
        work: &Work,
        own: &'a OwnCommits,
        files: &[String],
    ) -> Result<Vec<(Option<&'a Commit>, Vec<String>)>> {
        let mut groups = Vec::new();
        let mut left = files.to_vec();
        for base in own.bases.iter().skip(1).rev() {
            let differing: HashSet<_> = self.differing_files(Some(base), &work.head)?.into_iter().collect();
            groups.push((Some(base), left.extract_if(.., |file| differing.contains(file)).collect()));
        }
        groups.push((own.bases.first(), left));
        groups.retain(|(_, files): &(_, Vec<_>)| !files.is_empty());
        Ok(groups)
    }

    /// The commits of `tip` that none of `excluded` has, oldest first. An excluded commit may have been pruned.
    pub(super) fn entries(&self, tip: &Commit, excluded: &[Commit]) -> Result<Vec<Entry>> {
        let log = self.git("log -z --ignore-missing --topo-order --reverse --no-show-signature --no-notes");
        let format = format!("--format=%H%x1f%P%x1f%(trailers:key={TRAILER})%x1f%an%x1f%ae%x1f%s");
        let log = log.arg(format).arg(tip.as_str()).args(excluded.iter().map(|commit| format!("^{commit}")));
        let parse = |record: &String| {
            let mut fields = record.splitn(6, '\x1f');
            let mut next = || fields.next().unwrap_or_default().to_owned();
            Ok(Entry {
                id: next().try_into()?,
                parents: next().split_whitespace().map(str::parse).collect::<std::result::Result<_, _>>()?,
                is_landing: !next().is_empty(),
                author: next(),
                email: next(),
                subject: next(),
            })
        };
        names(&log.arg("--").run()?).iter().map(parse).collect()
    }

    /// Whether `tip` has the work: its commits, or the same changes by a squash or a rebase.
    pub fn has_work(&self, tip: &Commit, work: &Work) -> Result<bool> {
        Ok(self.is_ancestor(&work.head, tip)? || self.has_changes(tip, work, &self.own_commits(work)?)?)
    }

    pub(super) fn has_changes(&self, tip: &Commit, work: &Work, own: &OwnCommits) -> Result<bool> {
        const PLAIN: [&str; 6] =
            ["--full-index", "--no-prefix", "--no-color", "--no-renames", "--no-ext-diff", "--no-textconv"];
        if own.files.is_empty() {
            return Ok(!own.has_work());
        }
        let log = || self.git("log --patch --no-merges --no-show-signature --format=%H").args(PLAIN);
        let since = log().arg(MAX_COMPARED).arg(tip.as_str()).args(own.bases.iter().map(|base| format!("^{base}")));
        let theirs = self.patch_ids(only(since, &own.files))?;
        if theirs.is_empty() {
            return Ok(false);
        }
        let differing: HashSet<_> = self.differing_files(Some(tip), &work.head)?.into_iter().collect();
        if !own.files.iter().any(|file| differing.contains(file)) {
            return Ok(true);
        }
        // As one patch, and as one for each commit.
        let base = self.tree(own.bases.last())?;
        let ours = |direction: &[&str]| -> Result<[HashSet<String>; 2]> {
            let whole = self.git("diff").args(PLAIN).args(direction).arg(&base).arg(work.head.as_str());
            let each = log().args(direction).arg("--no-walk").args(own.ids().map(Commit::as_str));
            Ok([self.patch_ids(only(whole, &own.files))?, self.patch_ids(only(each, &own.files))?])
        };
        let [whole, each] = ours(&[])?;
        if ![&whole, &each].iter().any(|ids| !ids.is_empty() && ids.is_subset(&theirs)) {
            return Ok(false);
        }
        let is_reverted = ours(&["-R"])?.iter().flatten().any(|id| theirs.contains(id) && !each.contains(id));
        Ok(!is_reverted)
    }

    /// What stays the same of each patch that `patches` prints when it is applied to another commit.
    fn patch_ids(&self, patches: Git<'_>) -> Result<HashSet<String>> {
        let mut file = tempfile::tempfile().map_err(super::Error::in_temporary)?;
        if patches.stream(|mut stdout| std::io::copy(&mut stdout, &mut file))? == 0 {
            return Ok(HashSet::new());
        }
        let ids = self.git("patch-id --stable").stdin(&file)?.run()?;
        Ok(lines(&ids).filter_map(|line| text(line).split(' ').next().map(str::to_owned)).collect())
    }

    /// What a card's own commits change, in at most `limit` bytes.
    pub fn diff_of(&self, work: &Work, own: &OwnCommits, limit: usize) -> Result<Patch> {
        let mut whole = Patch { text: String::new(), truncated: false };
        for (base, files) in self.by_base(work, own, &own.files)? {
            let diff = self.unified().arg(self.tree(base)?).arg(work.head.as_str());
            let part = Patch::read(only(diff, &files), limit.saturating_sub(whole.text.len()))?;
            whole.text += &part.text;
            whole.truncated |= part.truncated;
        }
        Ok(whole)
    }

    /// Those of `files` that the work deletes or shortens.
    pub fn shrunk_files(&self, work: &Work, own: &OwnCommits, files: &[String]) -> Result<Vec<String>> {
        let shortened = |record: String| {
            let mut fields = record.splitn(3, '\t');
            let added: u64 = fields.next()?.parse().ok()?;
            let removed: u64 = fields.next()?.parse().ok()?;
            fields.next().filter(|_| removed > added).map(str::to_owned)
        };
        let mut shrunk = Vec::new();
        for (base, files) in self.by_base(work, own, files)? {
            let compare = |words| -> Result<_> {
                let diff =
                    self.git("diff-tree -r -z --no-renames").args(words).arg(self.tree(base)?).arg(work.head.as_str());
                Ok(names(&only(diff, &files).run()?))
            };
            shrunk.extend(compare(["--name-only", "--diff-filter=D"])?);
            shrunk.extend(compare(["--numstat", "--diff-filter=d"])?.into_iter().filter_map(shortened));
        }
        shrunk.retain(|file| files.contains(file));
        Ok(shrunk)
    }

    /// The tips of the latest branches and remote branches that have commits that `base` lacks, and none of `own`.
    pub fn other_tips(
        &self,
        base: &Commit,
        own: Option<&OwnCommits>,
        is_other: impl Fn(&str) -> bool,
    ) -> Result<Vec<Commit>> {
        let list = self.git("for-each-ref --count=200 --sort=-committerdate").arg("--format=%(objectname) %(refname)");
        // Whatever has one of the card's commits has one that builds on none of them.
        let commits = own.map_or(&[][..], |own| &own.commits);
        let is_first = |commit: &&Entry| !commits.iter().any(|other| commit.parents.contains(&other.id));
        let list = list.args(commits.iter().filter(is_first).map(|commit| format!("--no-contains={}", commit.id)));
        let listed = list.arg(format!("--no-merged={base}")).args(["refs/heads", "refs/remotes"]).run()?;
        let tip = |line: &[u8]| {
            let line = text(line);
            let (id, name) = line.split_once(' ')?;
            let of_remote = || Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
            is_other(name.strip_prefix("refs/heads/").or_else(of_remote)?).then(|| id.parse().ok())?
        };
        Ok(lines(&listed).filter_map(tip).collect())
    }

    /// Where each remote's branch of this name stood when it was last fetched here.
    pub fn remote_tips(&self, branch: &str) -> Result<Vec<Commit>> {
        ids_in(&self.git("for-each-ref --format=%(objectname)").arg(format!("refs/remotes/*/{branch}")).run()?)
    }
}

/// Ends a command's revisions, and limits it to these files unless there are too many to name.
pub(super) fn only<'a>(git: Git<'a>, files: &[String]) -> Git<'a> {
    let can_be_named = can_be_named(files);
    git.env("GIT_LITERAL_PATHSPECS", "1").arg("--").args(files.iter().filter(|_| can_be_named))
}

pub(super) fn can_be_named(files: &[String]) -> bool {
    // A name that is not UTF-8 has lost its bytes.
    files.len() <= MAX_NAMED_FILES && !files.iter().any(|file| file.contains('\u{fffd}'))
}

fn ids_in(output: &[u8]) -> Result<Vec<Commit>> {
    lines(output).map(|id| Ok(text(id).try_into()?)).collect()
}

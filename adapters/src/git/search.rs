//! Searching files, as a commit has them or as they are on disk.

use std::collections::BTreeMap;

use super::{
    Checkout, Commit, Result,
    command::{names, text},
    history::{can_be_named, only},
};

impl Checkout {
    /// The lines of `files` that match an extended regular expression in any letter case. With no commit, the files
    /// are those on disk. Binary files are left out.
    pub fn matching_lines(
        &self,
        at: Option<&Commit>,
        pattern: &str,
        files: &[String],
    ) -> Result<BTreeMap<String, Vec<String>>> {
        self.grep(["--ignore-case", "-I"], at, pattern, files)
    }

    /// How many lines that are not blank each of `files` has, if it has any.
    pub fn line_counts(&self, at: Option<&Commit>, files: &[String]) -> Result<BTreeMap<String, usize>> {
        let counts = self.grep(["--count", "--text"], at, "[^[:space:]]", files)?;
        Ok(counts.into_iter().map(|(file, count)| (file, count.concat().parse().unwrap_or_default())).collect())
    }

    pub fn files_at(&self, commit: &Commit) -> Result<Vec<String>> {
        Ok(names(&self.git("ls-tree -r -z --name-only --full-tree").arg(commit.as_str()).run()?))
    }

    fn grep(
        &self,
        options: [&str; 2],
        at: Option<&Commit>,
        pattern: &str,
        files: &[String],
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let mut found = BTreeMap::<_, Vec<_>>::new();
        if files.is_empty() {
            return Ok(found);
        }
        let grep = self.git("grep -z -E --no-color --no-line-number --no-column --no-recurse-submodules --full-name");
        let grep = grep.args(options).args(["-e", pattern]);
        let grep = grep.arg(at.map_or("--untracked", Commit::as_str));
        // A tracked file may match an ignore rule.
        let grep = grep.args((at.is_none() && can_be_named(files)).then_some("--no-exclude-standard"));
        let output = text(&only(grep, files).run_or_none()?.unwrap_or_default());
        let prefix = at.map(|commit| format!("{commit}:")).unwrap_or_default();
        let mut rest = output.as_str();
        while let Some((name, after)) = rest.split_once('\0') {
            let (line, next) = after.split_once('\n').unwrap_or((after, ""));
            found
                .entry(name.strip_prefix(&prefix).unwrap_or(name).to_owned())
                .or_default()
                .push(line.trim().to_owned());
            rest = next;
        }
        found.retain(|file, _| files.contains(file));
        Ok(found)
    }
}

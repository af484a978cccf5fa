//! Git repositories in a world.

use std::path::{Path, PathBuf};

use crate::{Outcome, World};

impl World {
    /// Makes a repository with a README and these files in one commit on `main`, and moves into it.
    pub fn repository(&self, name: &str, files: &[(&str, &str)]) -> PathBuf {
        self.cd(self.folder(name));
        self.git(&["init", "-qb", "main"]);
        self.git(&["config", "user.name", "Tester"]);
        self.git(&["config", "user.email", "tester@example.invalid"]);
        for (file, content) in [&[("README.md", "A shop\n")], files].concat() {
            self.write(file, content);
        }
        self.commit();
        self.cwd()
    }

    /// Commits everything in the current folder, and gives the commit's id.
    pub fn commit(&self) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-qm", "chore: save"]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// The trimmed output of a git command that must succeed, in the current folder.
    #[track_caller]
    pub fn git(&self, words: &[&str]) -> String {
        self.git_in(self.cwd(), words)
    }

    /// The same in another folder.
    #[track_caller]
    pub fn git_in(&self, folder: impl AsRef<Path>, words: &[&str]) -> String {
        let outcome = Outcome::of(self.command("git").current_dir(folder).args(words), b"");
        assert!(outcome.code == Some(0), "git {words:?} failed: {outcome:?}");
        outcome.stdout.trim_end().to_owned()
    }
}

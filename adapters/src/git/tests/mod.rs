//! Real git, in folders with spaces and Korean in their names.

mod checkouts;
mod clones;
mod interrupted;
mod landing;
mod saves;
mod trials;
mod worktrees;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
};

use ekiden_schemas::{config::LandingStyle, protocol::Work};
use tempfile::TempDir;

use super::*;
use crate::sandbox::{Sandbox, known_paths::User};

const SECRET: &str = "made-up-key-0123456789";

/// A process has one home, so all tests share it, and each names its workspaces after its own scratch folder.
struct TestHome {
    root: PathBuf,
    workspaces: PathBuf,
}

static HOME: LazyLock<Arc<TestHome>> = LazyLock::new(|| {
    let name = format!("ekiden-git-tests-{}", rustix::process::geteuid().as_raw());
    let root = std::env::temp_dir().canonicalize().unwrap().join(name);
    let home = Arc::new(TestHome { workspaces: root.join("작업 폴더"), root });
    fs::create_dir_all(&home.workspaces).unwrap();
    set_host(home.clone());
    home
});

impl Host for TestHome {
    fn home(&self) -> &Path {
        &self.root
    }

    fn workspaces(&self) -> &Path {
        &self.workspaces
    }

    fn sandbox(&self) -> Sandbox {
        let mut sandbox = User { variable: &|name| std::env::var(name).ok() }.sandbox();
        sandbox.protect(&self.root);
        sandbox
    }

    fn secrets(&self) -> Vec<String> {
        vec![SECRET.to_owned()]
    }
}

struct Fixture {
    scratch: TempDir,
    main: Checkout,
}

impl Drop for Fixture {
    fn drop(&mut self) {
        let prefix = self.name("");
        for folder in [HOME.workspaces.clone(), HOME.workspaces.join(".clones")] {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            for entry in entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(&prefix)) {
                files::remove(&entry.path()).ok();
            }
        }
    }
}

impl Fixture {
    fn empty() -> Self {
        LazyLock::force(&HOME);
        let scratch = tempfile::Builder::new().prefix("shop").tempdir().unwrap();
        git(scratch.path(), &["init", "-b", "main", "우리 가게"]);
        let main = Checkout::open(&scratch.path().join("우리 가게")).unwrap();
        Self { scratch, main }
    }

    fn new() -> Self {
        let shop = Self::empty();
        commit(&shop.main, "읽어 보기.md", "one\n");
        shop
    }

    fn name(&self, name: &str) -> String {
        format!("{}-{}", self.scratch.path().file_name().unwrap().display(), name.replace('/', "-"))
    }

    fn path(&self, name: &str) -> PathBuf {
        HOME.workspaces.join(self.name(name))
    }

    fn worktree(&self, name: &str) -> Checkout {
        self.main.make_worktree(&self.path(name), name, &self.main.head().unwrap()).unwrap()
    }

    /// Makes a trial merge of a new commit of `file`, and gives the tip and the result.
    fn ready_to_land(&self, file: &str) -> (Commit, Commit) {
        let work = commit(&self.worktree("card"), file, "from the card\n");
        match self.try_landing(&work) {
            (onto, Added::Merged(merged)) => (onto, merged),
            other => panic!("{other:?}"),
        }
    }

    /// Adds to the tip of `main`, in the trial folder, all that `head` has beyond it. Gives that tip too.
    fn try_landing(&self, head: &Commit) -> (Commit, Added) {
        let tip = self.main.existing_tip("main").unwrap();
        let work = Work {
            repository: self.main.repository().to_owned(),
            folder: PathBuf::new(),
            is_in_users_folder: false,
            head: head.clone(),
            bases: vec![tip.clone()],
            others: Vec::new(),
            passed: Vec::new(),
        };
        let trial = self.main.open_trial(&self.path("aside"), &tip).unwrap();
        let landing = Landing { card: 1.into(), title: "Land", work: &work, along: &[], style: LandingStyle::Merge };
        let added = trial.add_landing(&landing, &trial.own_commits(&work).unwrap()).unwrap();
        trial.seal_trial().unwrap();
        (tip, added)
    }

    fn is_on_main(&self) -> impl Fn(&Commit) -> Result<bool> {
        |commit| self.main.contains(&self.main.existing_tip("main")?, commit)
    }
}

fn git(folder: &Path, arguments: &[&str]) -> String {
    let mut git = Command::new("git");
    isolate(&mut git, folder);
    git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-c", "user.name=T", "-c", "user.email=t@example.com"]);
    let output = git.args(["-c", "protocol.file.allow=always"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Runs a shell line that must succeed, as a person or an agent would, and gives its output.
#[track_caller]
fn sh(checkout: &Checkout, line: &str) -> String {
    let mut sh = Command::new("sh");
    isolate(&mut sh, checkout.root());
    for role in ["AUTHOR", "COMMITTER"] {
        sh.env(format!("GIT_{role}_NAME"), "T").env(format!("GIT_{role}_EMAIL"), "t@example.com");
    }
    let output = sh.env("GIT_CONFIG_GLOBAL", "/dev/null").args(["-ec", line]).output().unwrap();
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

fn add_submodule(shop: &Fixture, library: &Fixture, path: &str) {
    git(shop.main.root(), &["submodule", "add", library.main.root().to_str().unwrap(), path]);
    git(shop.main.root(), &["submodule", "update", "--init", "--recursive"]);
    git(shop.main.root(), &["commit", "-m", "Add a submodule"]);
}

fn write(checkout: &Checkout, file: &str, content: &str) {
    let path = checkout.root().join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn read(checkout: &Checkout, file: &str) -> Option<String> {
    fs::read_to_string(checkout.root().join(file)).ok()
}

fn commit(checkout: &Checkout, file: &str, content: &str) -> Commit {
    write(checkout, file, content);
    git(checkout.root(), &["add", "--force", file]);
    git(checkout.root(), &["commit", "-m", &format!("Write {file}")]);
    checkout.publish().unwrap();
    checkout.head().unwrap()
}

//! Real git, in folders with spaces and Korean in their names.

mod clones;
mod saves;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, LazyLock},
    thread,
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

#[test]
fn worktrees_share_a_repository_and_a_submodule_has_its_own() {
    let (shop, library) = (Fixture::new(), Fixture::new());
    let card = shop.worktree("card");
    write(&card, "deep/down/file", "");
    assert_eq!(Checkout::discover(&card.root().join("deep/down")).as_ref(), Some(&card));
    assert_eq!(card.repository(), shop.main.root());
    assert_eq!(card.git_dirs(), [card.root().join(".git")]);
    assert_eq!(Checkout::discover(&shop.main.root().join(".git/refs")).as_ref(), Some(&shop.main));
    assert_eq!(Checkout::open(shop.scratch.path()), None);

    git(shop.main.root(), &["submodule", "add", library.main.root().to_str().unwrap(), "lib"]);
    let module = Checkout::discover(&shop.main.root().join("lib")).unwrap();
    let linked = module.make_worktree(&shop.path("lib"), "card", &module.head().unwrap()).unwrap();
    assert_eq!([module.repository(), linked.repository()], [&shop.main.root().join("lib"); 2]);
    assert_eq!(module.checkout_of("main").unwrap(), Some(module));
}

#[test]
fn a_bare_repository_is_its_own_folder_and_can_be_landed_on() {
    let mut shop = Fixture::new();
    git(shop.scratch.path(), &["clone", "--bare", "우리 가게", "bare.git"]);
    shop.main = Checkout::open(&shop.scratch.path().join("bare.git")).unwrap();
    assert_eq!(shop.main.state().unwrap().branch.as_deref(), Some("main"));
    assert_eq!(shop.worktree("card").repository(), shop.main.root());
    let (onto, merged) = shop.ready_to_land("new");
    assert_eq!(shop.main.fast_forward("main", &onto, &merged).unwrap(), FastForward::Done);
    assert_eq!(shop.main.head().unwrap(), merged);
}

#[test]
fn state_follows_a_repository_from_before_its_first_commit() {
    let shop = Fixture::empty();
    let main = shop.main.clone();
    write(&main, "새 파일", "new\n");
    assert_eq!(main.state().unwrap(), State { head: None, branch: Some("main".into()), dirty: vec!["새 파일".into()] });
    assert!(matches!(main.head(), Err(Error::NoCommit(_))));
    assert!(main.diff(None, 1000).unwrap().text.contains("+new"));

    let first = commit(&main, "새 파일", "new\n");
    assert_eq!(main.changed_since(None).unwrap(), ["새 파일"]);
    commit(&main, "a", "");
    let head = Some(commit(&main, "b", ""));
    git(main.root(), &["checkout", "--detach"]);
    write(&main, "새 파일", "changed\n");
    assert_eq!(main.state().unwrap(), State { head, branch: None, dirty: vec!["새 파일".into()] });
    assert_eq!(
        main.moved_since(&first, 1).unwrap(),
        Some(NewCommits { count: 2, subjects: vec!["Write b".into()], lost: 0 })
    );
    let last = main.head().unwrap();
    git(main.root(), &["reset", "--hard", "HEAD~"]);
    assert_eq!(main.moved_since(&last, 1).unwrap(), Some(NewCommits { count: 0, subjects: Vec::new(), lost: 1 }));
    git(main.root(), &["reset", "--hard", last.as_str()]);
    assert_eq!(main.moved_since(&"1".repeat(40).parse().unwrap(), 1).unwrap(), None);
}

#[test]
fn the_position_read_from_files_is_the_one_that_git_gives() {
    let shop = Fixture::empty();
    let agrees = |checkout: &Checkout| {
        let State { head, branch, .. } = checkout.state().unwrap();
        assert_eq!(checkout.position().unwrap(), Position { head, branch });
    };
    agrees(&shop.main);
    commit(&shop.main, "file", "");
    let card = shop.worktree("카드/하나");
    for step in [&["pack-refs", "--all"][..], &["commit", "--allow-empty", "-m", "Loose"], &["checkout", "--detach"]] {
        git(card.root(), step);
        agrees(&shop.main);
        agrees(&card);
    }
}

#[test]
fn a_worktree_is_kept_remade_or_refused_by_what_is_at_its_path() {
    let shop = Fixture::new();
    let card = shop.worktree("card");
    let work = commit(&card, "work", "done");
    write(&card, "draft", "unsaved");
    card.mark_set_up("npm ci").unwrap();
    assert_eq!(shop.worktree("card").set_up_mark().as_deref(), Some("npm ci"));
    assert!(read(&card, "draft").is_some());

    fs::remove_dir_all(card.root()).unwrap();
    assert!(matches!(card.state(), Err(Error::FolderGone(_))));
    assert_eq!(shop.worktree("card").head().unwrap(), work);
    assert_eq!(card.set_up_mark(), None);

    // As it is left by a kill half-way.
    let mut record = record::LockedRecord::of(&card).unwrap();
    record.stage = record::Stage::Disposable;
    record.save().unwrap();
    drop(record);
    fs::remove_file(card.root().join("work")).unwrap();
    assert!(read(&shop.worktree("card"), "work").is_some());

    fs::remove_dir_all(card.root().join(".git")).unwrap();
    assert!(matches!(shop.main.make_worktree(card.root(), "card", &work), Err(Error::Replaced(_))));
    fs::rename(card.root(), shop.path("moved")).unwrap();
    assert!(matches!(shop.main.make_worktree(&shop.path("moved"), "new", &work), Err(Error::Occupied(_))));
    assert!(shop.path("moved").join("work").exists());
    assert!(shop.main.make_worktree(&shop.path("other"), "--force", &work).is_err());
}

#[test]
fn many_worktrees_are_made_at_once_and_no_hook_runs() {
    let shop = Fixture::new();
    write(&shop.main, ".git/hooks/post-checkout", "#!/bin/sh\ntouch hooked\n");
    fs::set_permissions(shop.main.git_dir.join("hooks/post-checkout"), fs::Permissions::from_mode(0o755)).unwrap();
    thread::scope(|scope| {
        for name in ["a", "b", "c", "d", "e", "f"] {
            scope.spawn(|| assert_eq!(shop.worktree(name).state().unwrap().dirty, [""; 0]));
        }
    });
}

#[test]
fn a_conflict_between_parents_is_left_in_place_and_the_rest_is_named() {
    let shop = Fixture::new();
    git(shop.main.root(), &["config", "user.useConfigOnly", "true"]);
    let parents = [("a", "같은 파일"), ("b", "other"), ("c", "같은 파일"), ("d", "last")]
        .map(|(name, file)| commit(&shop.worktree(name), file, name));
    let child = shop.worktree("child");
    let left = Unmerged { conflicts: vec!["같은 파일".into()], commits: vec![parents[3].clone()] };
    assert_eq!(child.merge_in(&parents).unwrap(), left);
    assert_eq!(child.merge_in(&parents).unwrap(), left);
    assert_eq!(child.state().unwrap().dirty, left.conflicts);
    assert!(child.diff(Some(&parents[0]), 1000).unwrap().text.contains("+<<<<<<<"));

    commit(&child, "같은 파일", "both");
    assert_eq!(child.merge_in(&parents).unwrap(), Unmerged::default());
    assert!(read(&child, "other").is_some() && read(&child, "last").is_some());
}

#[test]
fn only_files_both_listed_and_ignored_are_copied() {
    let shop = Fixture::new();
    commit(&shop.main, ".gitignore", ".env\n비밀 폴더/\nbuild/\n");
    write(&shop.main, ".worktreeinclude", "\u{feff}.env\r\n\r\n비밀 폴더/\r\nnotes\r\n");
    let files = [".env", "비밀 폴더/a/key", "build/out", "notes"];
    for file in files {
        write(&shop.main, file, "x");
    }
    let card = shop.worktree("card");
    shop.main.copy_included(&card).unwrap();
    assert_eq!(files.map(|file| read(&card, file).is_some()), [true, true, false, false]);
    write(&card, ".env", "edited");
    shop.main.copy_included(&card).unwrap();
    assert_eq!(read(&card, ".env").unwrap(), "edited");
}

#[test]
fn a_worktree_is_removed_only_when_clean_and_merged() {
    let shop = Fixture::new();
    let card = shop.worktree("card");
    let obstacle = || shop.main.obstacle_to_removal(card.root(), "card", shop.is_on_main()).unwrap();
    write(&card, "work", "");
    assert_eq!(obstacle(), Some(Obstacle::Dirty(vec!["work".into()])));
    assert_eq!(shop.main.remove_worktree(card.root()).unwrap(), obstacle());
    git(card.root(), &["checkout", "--detach"]);
    let work = commit(&card, "work", "");
    assert_eq!(obstacle(), Some(Obstacle::Unmerged));
    git(shop.main.root(), &["merge", work.as_str()]);
    for _ in 0..2 {
        assert_eq!(obstacle(), None);
        shop.main.remove_worktree(card.root()).unwrap();
        shop.main.remove_merged_branch("card", shop.is_on_main()).unwrap();
    }
    assert!(!card.root().exists() && shop.main.tip("card").unwrap().is_none());
}

#[test]
fn every_kind_of_change_is_seen_and_the_index_is_left_alone() {
    let shop = Fixture::new();
    let main = shop.main.clone();
    let base = commit(&main, "edited", "old\n");
    let tip = commit(&main, "committed", "1\n");
    git(main.root(), &["mv", "읽어 보기.md", "renamed"]);
    write(&main, "edited", "new\n");
    write(&main, "new/untracked", "fresh\n");
    git(main.root(), &["init", "nested"]);
    let index = fs::read(main.git_dir.join("index")).unwrap();

    let changed = ["committed", "edited", "nested/", "new/untracked", "renamed", "읽어 보기.md"];
    assert_eq!(main.changed_since(Some(&base)).unwrap(), changed);
    let whole = main.diff(Some(&base), usize::MAX).unwrap();
    for line in ["+1\n", "-old\n+new\n", "+fresh\n", "rename from 읽어 보기.md\n"] {
        assert!(whole.text.contains(line) && !whole.truncated, "{line} in {whole:?}");
    }
    let cut = main.diff(Some(&base), 100).unwrap();
    assert!(cut.truncated && cut.text.len() <= 100 && cut.text.ends_with('\n') && whole.text.starts_with(&cut.text));
    assert!(main.diff_between(Some(&base), &tip, 1000).unwrap().text.ends_with("+1\n"));
    assert_eq!(fs::read(main.git_dir.join("index")).unwrap(), index);
}

#[test]
fn head_is_pushed_only_while_a_remote_has_it() {
    let shop = Fixture::new();
    git(shop.scratch.path(), &["init", "--bare", "remote.git"]);
    git(shop.main.root(), &["remote", "add", "origin", "../remote.git"]);
    assert!(!shop.main.is_pushed().unwrap());
    git(shop.main.root(), &["push", "origin", "HEAD"]);
    assert!(shop.main.is_pushed().unwrap());
    commit(&shop.main, "more", "");
    assert!(!shop.main.is_pushed().unwrap());
}

#[test]
fn landing_merges_aside_again_when_the_branch_moves_and_spares_the_users_changes() {
    let shop = Fixture::new();
    let (main, aside) = (&shop.main, shop.path("aside"));
    let (onto, work) = shop.ready_to_land("new");
    commit(main, "meanwhile", "");
    assert_eq!(main.fast_forward("main", &onto, &work).unwrap(), FastForward::Moved);

    write(main, "읽어 보기.md", "half a thought");
    let (onto, Added::Merged(merged)) = shop.try_landing(&work) else { panic!() };
    for _ in 0..2 {
        assert_eq!(main.fast_forward("main", &onto, &merged).unwrap(), FastForward::Done);
    }
    Checkout::remove_trial(&aside).unwrap();
    assert_eq!(main.state().unwrap().dirty, ["읽어 보기.md"]);
    assert!(read(main, "new").is_some() && !aside.exists());
    assert_eq!(shop.try_landing(&work), (merged, Added::AlreadyThere));

    let (work, onto) = (commit(&shop.worktree("card"), "new", "ours"), commit(main, "new", "theirs"));
    assert_eq!(shop.try_landing(&work), (onto, Added::Conflicted(vec!["new".into()])));
}

#[test]
fn a_trial_folder_keeps_ignored_files_and_unchanged_times_and_nothing_else_of_its_last_use() {
    let shop = Fixture::new();
    commit(&shop.main, ".gitignore", "out/\n");
    let open = || shop.main.open_trial(&shop.path("aside"), &shop.main.head().unwrap()).unwrap();
    sh(&shop.main, "mkdir out; touch out/tracked; git add -f out; git commit -qm Force");
    let trial = open();
    trial.seal_trial().unwrap();
    let modified = || trial.root().join(".gitignore").metadata().unwrap().modified().unwrap();
    let before = modified();
    sh(&trial, "touch out/built stray; git config merge.x.driver true; git update-index --skip-worktree *.md");
    write(&trial, "읽어 보기.md", "tampered");
    sh(&shop.main, "git rm -q out/tracked; git commit -qm Remove");
    open();
    assert_eq!(["out/built", "out/tracked", "stray"].map(|file| read(&trial, file).is_some()), [true, false, false]);
    assert_eq!(read(&trial, "읽어 보기.md").unwrap(), "one\n");
    assert_eq!(modified(), before);
    assert!(!read(&trial, ".git/config").unwrap().contains("driver"));
}

#[test]
fn a_move_is_known_after_the_branch_has_been_reset_and_renamed() {
    let shop = Fixture::new();
    let (onto, merged) = shop.ready_to_land("new");
    assert!(!shop.main.was_moved_to("main", &merged).unwrap());
    shop.main.fast_forward("main", &onto, &merged).unwrap();
    for change in ["git reset --hard HEAD~", "git branch -m trunk"] {
        sh(&shop.main, change);
        assert!(shop.main.was_moved_to("main", &merged).unwrap(), "{change}");
    }
}

#[test]
fn a_fast_forward_that_came_just_after_a_reset_or_a_switch_is_taken_back() {
    for change in ["git reset --hard HEAD~", "git switch -c other"] {
        let shop = Fixture::new();
        commit(&shop.main, "key", "");
        let (_, merged) = shop.ready_to_land("new");
        let at_tip = shop.main.position().unwrap();
        sh(&shop.main, change);
        let changed = shop.main.state().unwrap();
        git(shop.main.root(), &["merge", "--ff-only", merged.as_str()]);
        let outcome = shop.main.undo_unless_from(&at_tip, &merged, &shop.main.lock_branches().unwrap());
        assert_eq!((outcome.unwrap(), shop.main.state().unwrap()), (FastForward::Moved, changed));
    }
}

#[test]
fn landing_stops_at_an_edited_deleted_untracked_or_ignored_file() {
    let cases = [("읽어 보기.md", Some("mine")), ("읽어 보기.md", None), ("new", Some("mine")), (".env", Some("mine"))];
    for (file, content) in cases {
        let shop = Fixture::new();
        commit(&shop.main, ".gitignore", ".env\n");
        let (onto, merged) = shop.ready_to_land(file);
        match content {
            Some(content) => write(&shop.main, file, content),
            None => fs::remove_file(shop.main.root().join(file)).unwrap(),
        }
        let outcome = shop.main.fast_forward("main", &onto, &merged).unwrap();
        assert!(matches!(&outcome, FastForward::InTheWay(why) if why.contains(file)), "{file}: {outcome:?}");
        assert_eq!((read(&shop.main, file).as_deref(), shop.main.head().unwrap()), (content, onto));
    }
}

#[test]
fn a_branch_that_is_not_checked_out_moves_alone_unless_it_is_being_rebased() {
    let shop = Fixture::new();
    let (onto, merged) = shop.ready_to_land("new");
    git(shop.main.root(), &["-c", "sequence.editor=echo break >", "rebase", "--interactive", "HEAD"]);
    assert!(matches!(shop.main.fast_forward("main", &onto, &merged).unwrap(), FastForward::InTheWay(_)));
    git(shop.main.root(), &["rebase", "--abort"]);
    git(shop.main.root(), &["checkout", "-b", "elsewhere"]);
    assert_eq!(shop.main.fast_forward("main", &onto, &merged).unwrap(), FastForward::Done);
    assert_eq!((shop.main.tip("main").unwrap(), read(&shop.main, "new")), (Some(merged), None));
}

#[test]
fn the_users_merge_strategy_cannot_drop_the_work() {
    for setting in [["pull.twohead", "ours"], ["branch.main.mergeoptions", "-sours"]] {
        let shop = Fixture::new();
        git(shop.main.root(), &["config", setting[0], setting[1]]);
        let (onto, merged) = shop.ready_to_land("new.txt");
        assert_eq!(shop.main.fast_forward("main", &onto, &merged).unwrap(), FastForward::Done);
        assert!(shop.main.head().unwrap() == merged && read(&shop.main, "new.txt").is_some(), "{setting:?}");
    }
}

#[test]
fn a_branch_that_only_a_remote_has_is_taken_from_there() {
    let (shop, remote) = (Fixture::new(), Fixture::new());
    let theirs = commit(&remote.worktree("feature"), "new.txt", "theirs\n");
    git(shop.main.root(), &["remote", "add", "--fetch", "origin", remote.main.root().to_str().unwrap()]);
    assert_eq!(
        shop.worktree("feature").position().unwrap(),
        Position { head: Some(theirs), branch: Some("feature".to_owned()) }
    );
}

#[test]
fn a_submodule_that_the_user_ignores_still_counts_as_changed() {
    let (shop, library) = (Fixture::new(), Fixture::new());
    let base = shop.main.head().unwrap();
    git(shop.main.root(), &["submodule", "add", library.main.root().to_str().unwrap(), "lib"]);
    git(shop.main.root(), &["commit", "-m", "Add lib"]);
    git(shop.main.root(), &["config", "submodule.lib.ignore", "all"]);
    assert_eq!(shop.main.changed_since(Some(&base)).unwrap(), [".gitmodules", "lib"]);
}

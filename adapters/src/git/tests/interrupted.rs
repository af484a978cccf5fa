//! What happens in the middle of a move: the user acts, git fails, or git is killed.

use super::*;

/// A landing that deletes `gone`, edits `a`, adds `b/new`, and then writes `m` and `z`.
struct Interrupted {
    shop: Fixture,
    onto: Commit,
    merged: Commit,
}

impl Interrupted {
    /// The shell line is run once, just before `m` is written.
    fn by(line: &str) -> Self {
        let shop = Fixture::new();
        sh(&shop.main, "echo old | tee a gone z; git add -A; git commit -qm Old");
        let card = shop.worktree("card");
        sh(&card, "rm gone; mkdir b; echo changed | tee a b/new z; git add -A");
        let (onto, Added::Merged(merged)) = shop.try_landing(&commit(&card, "m", "")) else { panic!() };
        write(&shop.main, ".git/once", &format!("rm .git/once; unset GIT_INDEX_FILE; {line}"));
        write(&shop.main, ".git/info/attributes", "m filter=pause");
        sh(&shop.main, "git config filter.pause.smudge '! test -f .git/once || . .git/once >&2; cat'");
        sh(&shop.main, "git config filter.pause.clean cat; git config filter.pause.required true");
        Self { shop, onto, merged }
    }

    fn land(&self) -> Result<FastForward> {
        self.shop.main.fast_forward("main", &self.onto, &self.merged)
    }

    fn recover(&self) -> bool {
        self.shop.main.recover_fast_forward("main", &self.onto, &self.merged).unwrap()
    }

    /// The branch, the dirty files, and any lock or draft.
    fn status(&self) -> String {
        sh(&self.shop.main, "git status -sb; find .git -name '*.lock' -o -name 'ekiden-index*'")
    }

    /// Leaves things as a power cut would, once the files were written and this shell line had run.
    fn cut_off_after(line: &str) -> Self {
        let landing = Self::by("true");
        let Self { shop, onto, merged } = &landing;
        let draft = format!(".git/ekiden-index-{merged}");
        sh(&shop.main, &format!("echo {merged} > .git/index.lock; cp -p .git/index {draft}"));
        sh(&shop.main, &format!("GIT_INDEX_FILE={draft} git read-tree -m -u {onto} {merged}; new={merged}; {line}"));
        landing
    }
}

#[test]
fn the_user_can_neither_reset_nor_commit_nor_switch_the_files_during_a_move() {
    let each = "for words in 'reset --hard HEAD~' 'commit --allow-empty -m Mine' 'switch --detach HEAD~'";
    let landing = Interrupted::by(&format!("{each}; do git $words 2>> .git/said; done"));
    assert_eq!(landing.land().unwrap(), FastForward::Done);
    assert_eq!(read(&landing.shop.main, ".git/said").unwrap().matches("index.lock': File exists").count(), 3);
    assert_eq!(landing.status(), "## main");
}

#[test]
fn a_branch_that_the_user_moves_or_renames_during_a_move_stays_as_they_left_it() {
    let amend = "git update-ref HEAD $(git -c user.name=T -c user.email=t@t commit-tree -m Amended HEAD^{tree})";
    for (line, status) in [(amend, "## main"), ("git branch -m trunk", "## trunk")] {
        let landing = Interrupted::by(line);
        assert_eq!((landing.land().unwrap(), landing.status().as_str()), (FastForward::Moved, status));
        assert!(
            !sh(&landing.shop.main, "git rev-list --walk-reflogs HEAD --branches").contains(landing.merged.as_str())
        );
    }
}

#[test]
fn a_branch_that_the_user_starts_during_a_move_gets_none_of_it() {
    let landing = Interrupted::by("git switch -c other");
    assert_eq!((landing.land().unwrap(), landing.status().as_str()), (FastForward::Done, "## other"));
    assert_eq!(sh(&landing.shop.main, "git rev-parse main other"), format!("{}\n{}", landing.merged, landing.onto));
}

#[test]
fn a_move_that_fails_half_way_is_taken_back() {
    let landing = Interrupted::by("exit 1");
    assert!(landing.land().is_err());
    assert_eq!((landing.status().as_str(), landing.shop.main.head().unwrap()), ("## main", landing.onto.clone()));
    assert_eq!(landing.land().unwrap(), FastForward::Done);
}

#[test]
fn a_move_that_is_cut_off_before_the_branch_has_moved_is_taken_back_but_for_the_users_edits() {
    let locks = "echo $new > .git/refs/heads/main.lock; touch .git/HEAD.lock";
    let landing = Interrupted::cut_off_after(&format!("{locks}; printf cha > a; echo mine > z"));
    assert!(!landing.recover());
    assert_eq!(landing.status(), "## main\n M z");
    assert_eq!(read(&landing.shop.main, "z").unwrap(), "mine\n");
    assert!(!landing.shop.main.root().join("b").exists());
}

#[test]
fn a_move_that_is_cut_off_after_the_branch_has_moved_is_finished() {
    let landing = Interrupted::cut_off_after("git update-ref HEAD $new; echo mine > z");
    assert!(landing.recover());
    assert_eq!(landing.status(), "## main\n M z");
}

//! Moving a branch, and the checkout that it is in.

use super::*;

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
fn a_move_is_known_after_the_branch_has_been_reset_and_renamed() {
    let shop = Fixture::new();
    let (onto, merged) = shop.ready_to_land("new");
    assert!(!shop.main.recover_fast_forward("main", &onto, &merged).unwrap());
    shop.main.fast_forward("main", &onto, &merged).unwrap();
    for change in ["git reset --hard HEAD~", "git branch -m trunk", "git reflog expire --expire=all --all"] {
        sh(&shop.main, change);
        assert!(shop.main.recover_fast_forward("main", &onto, &merged).unwrap(), "{change}");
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
fn landing_stops_at_an_ignored_file_in_the_place_of_a_folder_or_below_that_of_a_file() {
    for (incoming, own) in [("out/new", "out"), ("out", "out/deep/kept")] {
        let shop = Fixture::new();
        commit(&shop.main, ".gitignore", "out\n");
        let (onto, merged) = shop.ready_to_land(incoming);
        write(&shop.main, own, "mine");
        let outcome = shop.main.fast_forward("main", &onto, &merged).unwrap();
        assert!(matches!(&outcome, FastForward::InTheWay(why) if why.contains(own)), "{own}: {outcome:?}");
        assert_eq!(read(&shop.main, own).unwrap(), "mine");
    }
}

#[test]
fn a_file_and_a_folder_change_places_beside_staged_work_and_both_logs_tell_of_it() {
    let shop = Fixture::new();
    commit(&shop.main, "a", "");
    commit(&shop.main, "b/file", "");
    let card = shop.worktree("card");
    sh(&card, "git rm -qr a b; mkdir a; touch a/file b; git add -A");
    let (onto, Added::Merged(merged)) = shop.try_landing(&commit(&card, "b", "new")) else { panic!() };
    sh(&shop.main, "touch staged; git add staged; touch -t 200101010000 a");
    assert_eq!(shop.main.fast_forward("main", &onto, &merged).unwrap(), FastForward::Done);
    assert_eq!(sh(&shop.main, "git status --porcelain; cat a/file b"), "A  staged\nnew");
    for name in ["HEAD", "main"] {
        assert_eq!(
            sh(&shop.main, &format!("git reflog -1 --format='%H %gs' {name}")),
            format!("{merged} ekiden: land")
        );
    }
}

#[test]
fn landing_stops_at_an_unfinished_merge_and_at_an_edit_that_git_was_told_to_overlook() {
    let hidden_edit = "git update-index --assume-unchanged '읽어 보기.md'; echo mine >> '읽어 보기.md'";
    let merge = "git merge --no-ff --no-commit $(git commit-tree -p HEAD -m Other HEAD^{tree})";
    for (line, named) in [(hidden_edit, "보기.md"), (merge, "unfinished merge")] {
        let shop = Fixture::new();
        let (onto, merged) = shop.ready_to_land("읽어 보기.md");
        sh(&shop.main, line);
        let before = read(&shop.main, "읽어 보기.md");
        let outcome = shop.main.fast_forward("main", &onto, &merged).unwrap();
        assert!(matches!(&outcome, FastForward::InTheWay(why) if why.contains(named)), "{outcome:?}");
        assert_eq!((read(&shop.main, "읽어 보기.md"), shop.main.head().unwrap()), (before, onto));
    }
}

#[test]
fn the_users_lock_on_the_index_is_left_and_holds_up_only_the_branch_that_is_checked_out() {
    let shop = Fixture::new();
    let (onto, merged) = shop.ready_to_land("new");
    sh(&shop.main, "git branch release; touch .git/index.lock");
    let outcome = shop.main.fast_forward("main", &onto, &merged).unwrap();
    assert!(matches!(&outcome, FastForward::InTheWay(why) if why.contains("index.lock")), "{outcome:?}");
    assert!(!shop.main.recover_fast_forward("main", &onto, &merged).unwrap());
    assert_eq!(shop.main.fast_forward("release", &onto, &merged).unwrap(), FastForward::Done);
    assert!(read(&shop.main, ".git/index.lock").is_some());
}

#[test]
fn a_branch_moves_with_the_linked_worktree_that_it_is_checked_out_in() {
    let shop = Fixture::new();
    let (onto, merged) = shop.ready_to_land("new");
    sh(&shop.main, "git switch -qc elsewhere; git worktree add -q ../side main");
    assert_eq!(shop.main.fast_forward("main", &onto, &merged).unwrap(), FastForward::Done);
    assert_eq!(sh(&shop.main, "git status -s; cd ../side; git status -s; cat new"), "from the card");
}

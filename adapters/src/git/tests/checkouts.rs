//! Finding a checkout, and reading its state and its changes.

use super::*;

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
fn a_submodule_that_the_user_ignores_still_counts_as_changed() {
    let (shop, library) = (Fixture::new(), Fixture::new());
    let base = shop.main.head().unwrap();
    git(shop.main.root(), &["submodule", "add", library.main.root().to_str().unwrap(), "lib"]);
    git(shop.main.root(), &["commit", "-m", "Add lib"]);
    git(shop.main.root(), &["config", "submodule.lib.ignore", "all"]);
    assert_eq!(shop.main.changed_since(Some(&base)).unwrap(), [".gitmodules", "lib"]);
}

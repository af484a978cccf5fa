//! Making, filling and removing worktrees.

use std::{os::unix::fs::PermissionsExt, thread};

use super::*;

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
fn a_branch_that_only_a_remote_has_is_taken_from_there() {
    let (shop, remote) = (Fixture::new(), Fixture::new());
    let theirs = commit(&remote.worktree("feature"), "new.txt", "theirs\n");
    git(shop.main.root(), &["remote", "add", "--fetch", "origin", remote.main.root().to_str().unwrap()]);
    assert_eq!(
        shop.worktree("feature").position().unwrap(),
        Position { head: Some(theirs), branch: Some("feature".to_owned()) }
    );
}

//! What a trial folder keeps from one use to the next.

use std::time::Duration;

use super::*;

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
fn a_remembered_failure_expires_and_a_pass_does_not() {
    let shop = Fixture::new();
    let trial = shop.main.open_trial(&shop.path("aside"), &shop.main.head().unwrap()).unwrap();
    trial.remember_verdict("red", false).unwrap();
    trial.remember_verdict("green", true).unwrap();
    let verdicts_after = |minutes| {
        let mut record = record::LockedRecord::of(&trial).unwrap();
        record.verdicts.iter_mut().for_each(|(_, _, at)| *at -= Duration::from_mins(minutes));
        record.save().unwrap();
        ["red", "green"].map(|key| trial.remembered_verdict(key).unwrap())
    };
    assert_eq!(verdicts_after(9), [Some(false), Some(true)]);
    assert_eq!(verdicts_after(2), [None, Some(true)]);
}

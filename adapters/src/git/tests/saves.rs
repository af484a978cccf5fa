//! Saving a user's uncommitted work, and bringing it back.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use super::*;
use crate::git::saves::{Limits, Restored, Save};

/// All that a person would miss: the branch, what is staged, and each file's kind, mode and content.
const LOOK: &str = "git status --short --branch --ignored; git diff --cached; git diff --submodule=diff
    git ls-files -z --others | tr '\\0' '\\n' | grep -v '/$' | while read -r f; do ls -ld \"./$f\" | cut -c1-10; done
    cat .env 'new dir'/* 2>&1 || true";

fn save(shop: &Fixture, folder: &Path) -> Save {
    Save::make(folder, &shop.scratch.path().join("save"), Limits::WORK, []).unwrap()
}

fn restore(shop: &Fixture, save: &Save) -> Restored {
    let place = shop.scratch.path().join("replaced");
    files::remove(&place).unwrap();
    save.restore(&place).unwrap()
}

#[test]
fn every_kind_of_work_comes_back_after_a_reset_a_clean_and_a_switch() {
    let (shop, library) = (Fixture::new(), Fixture::new());
    let main = &shop.main;
    add_submodule(&shop, &library, "lib");
    sh(
        main,
        "printf '.env\\nnode_modules/\\n' > .gitignore; for f in both gone script untracked was-file; do echo old > $f; done",
    );
    sh(main, "git add -A; git commit -qm Files; git commit -q --allow-empty -m Unpushed");
    sh(
        main,
        "echo staged > both; git add both; echo unstaged > both; rm gone was-file; mkdir was-file 'new dir' node_modules
         touch was-file/inner node_modules/big; chmod +x script; git rm -q --cached untracked; git mv *.md renamed
         echo new > 'new dir/-a*\"b'; ln -s nowhere link; echo KEY=1 > .env; chmod 600 .env; echo edit | tee -a lib/*.md",
    );
    let odd = main.root().join(OsStr::from_bytes(if cfg!(target_os = "linux") { b"odd\n\xff" } else { b"odd\n" }));
    fs::write(&odd, "odd").unwrap();
    let (before, index) =
        (sh(main, &format!("({LOOK}) | tr -d '\\377'")), fs::read(main.git_dir.join("index")).unwrap());
    let saved = save(&shop, main.root());
    assert_eq!(fs::read(main.git_dir.join("index")).unwrap(), index);
    assert!(!saved.copies().join("node_modules").exists() && !saved.copies().join(".gitignore").exists());

    sh(
        main,
        "git reset -q --hard HEAD~; git clean -qfdx -e node_modules; git -C lib reset -q --hard; git switch -qc other",
    );
    sh(main, "git gc -q --prune=now");
    let restored = restore(&shop, &saved);
    assert_eq!(sh(main, &format!("({LOOK}) | tr -d '\\377'")), before, "{restored:?}");
    assert_eq!(fs::read(odd).unwrap(), b"odd");
    assert_eq!(sh(main, "git log -1 --format=%s"), "Unpushed");
    assert!(restore(&shop, &saved).replaced.is_none());
}

#[test]
fn restoring_keeps_later_commits_and_saves_what_it_overwrites() {
    let shop = Fixture::new();
    let main = &shop.main;
    sh(main, "echo mine > draft; mkdir dir; echo mine > dir/file; echo mine > notes; mkdir ../elsewhere");
    let saved = save(&shop, main.root());
    sh(main, "echo theirs > draft; git add draft; git commit -qm Theirs; echo later > draft");
    sh(main, "rm -r dir notes; ln -s ../elsewhere dir; mkdir notes; echo theirs > notes/inner");

    let replaced = restore(&shop, &saved).replaced.unwrap();
    assert_eq!(
        sh(main, "cat draft dir/file notes; ls ../elsewhere; git log -1 --format=%s"),
        "mine\nmine\nmine\nTheirs"
    );
    assert_eq!(sh(main, "git diff --cached"), "");
    replaced.restore(&shop.scratch.path().join("again")).unwrap();
    assert_eq!(sh(main, "cat draft notes/inner; readlink dir"), "later\ntheirs\n../elsewhere");
}

#[test]
fn a_conflict_and_edits_that_git_was_told_to_overlook_come_back() {
    let shop = Fixture::new();
    let main = &shop.main;
    sh(
        main,
        "touch local; git add local; git commit -qm Local; git switch -qc side; echo a > f; git add f; git commit -qm A",
    );
    sh(main, "git switch -q main; echo b > f; git add f; git commit -qm B; git merge -q side || true");
    sh(main, "git update-index --assume-unchanged local; echo mine > local");
    let look = "git ls-files --stage; cat f local";
    let (before, saved) = (sh(main, look), save(&shop, main.root()));
    sh(main, "git merge --abort; : > local");
    restore(&shop, &saved);
    assert_eq!(sh(main, look), before);
}

#[test]
fn all_of_a_folder_counts_where_no_repository_tracks_it() {
    let shop = Fixture::new();
    commit(&shop.main, ".gitignore", "ignored/\n");
    sh(&shop.main, "mkdir -p ignored/deep part; touch ignored/deep/file part/new beside; echo edit | tee -a *.md");
    let names = |folder: &Path| {
        let copies = save(&shop, folder).copies();
        let names = sh(
            &shop.main,
            &format!("cd '{}'; find . -type f | LC_ALL=C sort; rm -r \"${{PWD%/*}}\"", copies.display()),
        );
        names.replace("./", "").replace('\n', ", ")
    };
    assert_eq!(names(&shop.main.root().join("ignored")), ".git/config, ignored/deep/file, 읽어 보기.md");
    assert_eq!(names(&shop.main.root().join("part")), ".git/config, part/new, 읽어 보기.md");
    sh(&shop.main, "mkdir ../plain; touch ../plain/loose; git clone -q . ../plain/inner; touch ../plain/inner/new");
    assert_eq!(names(&shop.scratch.path().join("plain")), "inner/.git/config, inner/new, loose");
}

#[test]
fn ignored_data_is_saved_and_build_output_is_not() {
    let shop = Fixture::new();
    commit(&shop.main, ".gitignore", "data/\ndump/\nnode_modules/\n*.db\n");
    sh(
        &shop.main,
        "mkdir -p data/old data/empty dump node_modules; touch data/old/orders dump/small node_modules/index.js",
    );
    for (file, size) in [("dev.db", 5 << 20), ("dump/large", 300 << 20)] {
        std::fs::File::create(shop.main.root().join(file)).unwrap().set_len(size).unwrap();
    }
    let saved = save(&shop, shop.main.root());
    let names = sh(&shop.main, &format!("cd '{}'; find . -type f | LC_ALL=C sort", saved.copies().display()));
    assert_eq!(names, "./.git/config\n./data/old/orders\n./dev.db");
    assert_eq!(saved.left_out().collect::<Vec<_>>(), [Path::new("dump")]);

    sh(&shop.main, "rm -r data; echo newer > dev.db");
    let notes = saved.restore(&shop.scratch.path().join("undo")).unwrap().notes;
    assert_eq!(
        sh(&shop.main, "cat dev.db; find data | LC_ALL=C sort"),
        "newer\ndata\ndata/empty\ndata/old\ndata/old/orders"
    );
    assert!(notes.concat().starts_with("dev.db has changed, and is left as it is"), "{notes:?}");
}

#[test]
fn too_much_work_is_refused_and_leaves_no_save() {
    let shop = Fixture::new();
    sh(&shop.main, "echo 12345 > a; git add a; touch b c");
    let place = shop.scratch.path().join("save");
    for limits in [Limits { files: 2, bytes: 100 }, Limits { files: 9, bytes: 5 }, Limits { files: 9, bytes: 11 }] {
        let refused = Save::make(shop.main.root(), &place, limits, []);
        assert!(matches!(refused, Err(Error::TooMuchWork { .. })), "{limits:?}");
        assert_eq!(sh(&shop.main, "ls .."), "우리 가게");
    }
    Save::make(shop.main.root(), &place, Limits { files: 3, bytes: 12 }, []).unwrap();
}

#[test]
fn deleted_branches_and_stashes_come_back_and_changed_settings_are_pointed_to() {
    let shop = Fixture::new();
    let main = &shop.main;
    sh(
        main,
        "for b in gone moved; do git switch -qc $b; git commit -q --allow-empty -m $b; git switch -q -; done
         for s in older newer; do echo $s > draft; git stash -qum $s; done; mkdir -p .git/hooks; echo mine > .git/hooks/pre-push",
    );
    let look = "git log -1 --format=%s gone; git stash list --format=%gs";
    let before = sh(main, look);
    let saved = save(&shop, main.root());
    sh(
        main,
        "git branch -qD gone; git branch -f moved; git stash clear; git config user.name Later; echo > .git/hooks/pre-push",
    );

    let notes = restore(&shop, &saved).notes.join("\n");
    assert_eq!(sh(main, look), before, "{notes}");
    assert!(
        ["moved was at", ".git/config has changed", "pre-push has changed"].iter().all(|note| notes.contains(note)),
        "{notes}"
    );
    assert_eq!(sh(main, "git config user.name; git rev-list --count HEAD..moved"), "Later\n0");
    assert_eq!(fs::read_to_string(saved.copies().join(".git/hooks/pre-push")).unwrap(), "mine\n");
    assert!(restore(&shop, &saved).replaced.is_none());
}

#[test]
fn a_later_edit_is_kept_beside_a_flood_of_output_of_which_only_a_part_is() {
    let shop = Fixture::new();
    let saved = save(&shop, shop.main.root());
    sh(&shop.main, "mkdir a z; cd a; seq 300 | xargs touch; echo mine > ../z/notes");
    saved.keep_later_versions(shop.main.root()).unwrap();
    let later = saved.later_versions().unwrap();
    assert_eq!(sh(&shop.main, &format!("cd '{}'; cat z/notes.*; ls a | wc -l | xargs", later.display())), "mine\n199");
}

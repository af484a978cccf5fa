//! What a git folder of its own must carry over, publish and keep out.

use std::os::unix::fs::symlink;

use super::*;

/// Lands a clone's HEAD on `main`.
fn land(shop: &Fixture, card: &Checkout) {
    card.publish().unwrap();
    let aside = shop.try_landing(&card.head().unwrap());
    let (onto, Added::Merged(merged)) = aside else { panic!("{aside:?}") };
    assert_eq!(shop.main.fast_forward("main", &onto, &merged).unwrap(), FastForward::Done);
    Checkout::remove_trial(&shop.path("aside")).unwrap();
}

#[track_caller]
fn withheld(card: &Checkout) -> String {
    match card.publish() {
        Err(error @ Error::Withheld { .. }) => error.to_string(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn only_the_cards_branch_reaches_the_user_however_it_is_rewritten() {
    let shop = Fixture::new();
    let (card, start) = (shop.worktree("card"), shop.main.head().unwrap());
    commit(&card, "work", "1");
    for (line, published) in [
        ("git commit -q --amend -m Again; git branch -f main; git tag v1; echo 2 > work; git stash -q", "HEAD"),
        ("git switch -qc side; git commit -q --allow-empty -m Ahead", "HEAD"),
        ("git switch -q --detach card~; git commit -q --allow-empty -m Astray", "card"),
    ] {
        sh(&card, line);
        assert_eq!(card.publish().unwrap(), Publication::Done);
        assert_eq!(sh(&shop.main, "git rev-parse card"), sh(&card, &format!("git rev-parse {published}")), "{line}");
    }
    let kept = format!("refs/ekiden/heads/{}", shop.name("card"));
    assert_eq!(sh(&shop.main, "git for-each-ref --format='%(refname)'"), kept + "\nrefs/heads/card\nrefs/heads/main");
    assert_eq!(card.tip("main").unwrap(), Some(start));
}

#[test]
fn a_branch_that_the_user_is_on_or_has_moved_is_left_until_it_can_move_forward() {
    let shop = Fixture::new();
    let card = shop.worktree("card");
    sh(&shop.main, "git switch -q card");
    sh(&card, "git commit -q --allow-empty -m Work");
    assert!(matches!(card.publish().unwrap(), Publication::BranchLeft(why) if why.contains("checked out")));
    let theirs = commit(&shop.main, "theirs", "");
    sh(&shop.main, "git switch -q main; git gc -q --prune=now");
    assert!(matches!(card.publish().unwrap(), Publication::BranchLeft(why) if why.contains("moved")));
    assert_eq!(card.tip_moved_by_others().unwrap().as_ref(), Some(&theirs));

    card.merge_in(&[theirs]).unwrap();
    assert_eq!(card.publish().unwrap(), Publication::Done);
    assert_eq!(shop.main.tip("card").unwrap(), Some(card.head().unwrap()));
    for taken in ["main", "card"] {
        let refused = shop.main.make_worktree(&shop.path("other"), taken, &card.head().unwrap());
        assert!(matches!(refused, Err(Error::CheckedOut { .. })), "{refused:?}");
    }
}

#[test]
fn reopening_brings_the_users_refs_and_keeps_the_workers() {
    let shop = Fixture::new();
    sh(&shop.main, "git switch -qc dropped; git commit -q --allow-empty -m Dropped; git switch -q main");
    sh(
        &shop.main,
        "git update-ref refs/remotes/up/main main; git symbolic-ref refs/remotes/up/HEAD refs/remotes/up/main",
    );
    let card = shop.worktree("card");
    let work = commit(&card, "work", "");
    sh(&card, "git branch side; git pack-refs --all");
    let moved = commit(&shop.main, "later", "");
    sh(
        &shop.main,
        "git branch -D dropped; git tag -am One v1; git reflog expire --expire=now --all; git gc -q --prune=now",
    );
    assert_eq!(card.own_refs().unwrap().len(), 2);

    shop.worktree("card");
    let expected = [&work, &work, &moved, &moved].map(Commit::as_str).join("\n");
    assert_eq!(sh(&card, "git rev-parse card side main v1^{}"), expected);
    assert_eq!(
        sh(&card, "git fsck --no-dangling; git branch --list dropped; git symbolic-ref refs/remotes/up/HEAD"),
        "refs/remotes/up/main"
    );
}

#[test]
fn a_child_starts_from_its_parents_unpublished_work_and_its_branch_is_found_there() {
    let shop = Fixture::new();
    let parent = shop.worktree("parent");
    sh(&parent, "touch first; git add first; git commit -qm First");
    let child = parent.make_worktree(&shop.path("child"), "child", &parent.head().unwrap()).unwrap();
    assert_eq!(child.repository(), shop.main.root());
    commit(&child, "second", "");
    assert_eq!(sh(&parent, "git merge -q child; ls first second"), "first\nsecond");

    let third = commit(&child, "third", "");
    parent.publish().unwrap();
    assert_eq!(shop.main.fast_forward("parent", &parent.head().unwrap(), &third).unwrap(), FastForward::Done);
    assert_eq!(parent.state().unwrap(), State { head: Some(third), branch: Some("parent".into()), dirty: Vec::new() });
}

#[test]
fn settings_that_hold_only_in_the_users_checkout_are_carried_with_their_hooks() {
    let shop = Fixture::new();
    write(&shop.main, ".git/work", "[user]\nemail = \"at \\\"work\\\"\"\n");
    write(&shop.main, ".git/info/exclude", "private\n");
    write(&shop.main, ".husky/_/pre-commit", "#!/bin/sh\ntouch husky-ran\n");
    write(&shop.main, ".git/hooks/pre-commit", "#!/bin/sh\ntouch hook-ran\n");
    sh(
        &shop.main,
        "chmod +x .husky/_/pre-commit .git/hooks/pre-commit; git config user.email private
         git config \"includeIf.gitdir:$PWD/.path\" work; git config extensions.worktreeConfig true
         git config --worktree core.hooksPath .husky/_",
    );
    let card = shop.worktree("card");
    assert_eq!(sh(&card, "git config user.email"), "at \"work\"");
    sh(&card, "touch private; git commit -q --allow-empty -m One; git config core.hooksPath .git/hooks");
    assert_eq!(sh(&card, "git commit -q --allow-empty -m Two; git status --short"), "?? hook-ran\n?? husky-ran");
    assert_eq!(sh(&shop.main, "git config core.hooksPath"), ".husky/_");
}

#[test]
fn sparse_shallow_partial_sha256_and_reftable_repositories_are_worked_in_and_landed_on() {
    let mut ways = vec![
        "git clone -q --sparse \"$from\" copy; git -C copy sparse-checkout set --sparse-index in",
        "git clone -q --depth 1 \"$from\" copy",
        "git clone -q --filter=blob:none --sparse \"$from\" copy",
        "git init -qb main --object-format=sha256 copy; git -C copy commit -q --allow-empty -m First",
    ];
    if sh(&Fixture::new().main, "git init -h 2>&1 || true").contains("ref-format") {
        ways.push("git clone -q --ref-format=reftable \"$from\" copy");
    }
    for way in ways {
        let mut shop = Fixture::new();
        commit(&shop.main, "in/file", "in");
        commit(&shop.main, "out/file", "out");
        sh(&shop.main, &format!("git config uploadpack.allowFilter true; from=\"file://$PWD\"; cd ..; {way}"));
        shop.main = Checkout::open(&shop.scratch.path().join("copy")).unwrap();
        let (card, look) = (shop.worktree("card"), "ls; git log --oneline; git status --short");
        assert_eq!(sh(&card, look), sh(&shop.main, look), "{way}");
        commit(&card, "work", "done");
        commit(&shop.main, "meanwhile", "");
        land(&shop, &card);
        assert_eq!(sh(&shop.main, "git fsck --no-dangling; cat work"), "done", "{way}");
        assert_eq!(shop.main.remove_worktree(card.root()).unwrap(), None, "{way}");
    }
}

/// Whether a program is installed. CI installs it, so there its absence is a failure.
fn has(program: &str) -> bool {
    let found = crate::git::confine::find_program(program).is_some();
    assert!(found || std::env::var_os("EKIDEN_TEST_GIT_TOOLS").is_none(), "{program} is not installed");
    found
}

#[test]
fn lfs_objects_travel_both_ways_unless_they_are_damaged_or_hold_a_secret() {
    if !has("git-lfs") {
        return;
    }
    let shop = Fixture::new();
    sh(&shop.main, "git lfs install --local; git lfs track '*.bin'; echo old > a.bin; git add -A; git commit -qm LFS");
    let card = shop.worktree("card");
    assert_eq!(sh(&card, "git status --short; cat a.bin; echo new > b.bin; git add -A; git commit -qm More"), "old");
    land(&shop, &card);
    assert_eq!(sh(&shop.main, "git status --short; cat b.bin; git show HEAD:b.bin | wc -l | tr -d ' '"), "new\n3");

    sh(&card, &format!("echo {SECRET} > key.bin; git add -A; git commit -qm Key"));
    assert!(withheld(&card).contains("key.bin"));
    sh(&card, "git reset -q --hard HEAD~; echo whole > c.bin; git add -A; git commit -qm Damaged");
    sh(&card, "echo half > \"$(grep -rl whole .git/lfs/objects)\"");
    assert!(card.publish().unwrap_err().to_string().contains("does not have the content"));
    assert_eq!(sh(&shop.main, &format!("grep -rl -e half -e {SECRET} .git/lfs || true")), "");
}

#[test]
fn git_crypts_files_are_plain_in_a_clone_and_encrypted_in_its_commits() {
    if !has("git-crypt") {
        return;
    }
    let shop = Fixture::new();
    sh(&shop.main, "git-crypt init; echo '*.key filter=git-crypt diff=git-crypt' > .gitattributes");
    sh(&shop.main, "echo old > a.key; git add -A; git commit -qm Locked");
    let card = shop.worktree("card");
    assert_eq!(read(&card, "a.key").unwrap(), "old\n");
    commit(&card, "b.key", "new\n");
    land(&shop, &card);
    assert_eq!(sh(&shop.main, "cat b.key; git cat-file blob HEAD:b.key | head -c 9 | tail -c 8"), "new\nGITCRYPT");
}

#[test]
fn initialised_submodules_are_there_and_their_commits_outlive_the_clone() {
    let (shop, library, inner) = (Fixture::new(), Fixture::new(), Fixture::new());
    add_submodule(&library, &inner, "inner");
    add_submodule(&shop, &library, "lib");
    add_submodule(&shop, &inner, "unused");
    sh(&shop.main, "git submodule deinit -q unused");
    // As it is left by a kill while a merge was bringing the submodule in.
    let mut record = record::LockedRecord::of(&shop.worktree("card")).unwrap();
    record.submodules.get_mut(Path::new("lib")).unwrap().head = None;
    record.save().unwrap();
    drop(record);
    fs::remove_dir_all(shop.path("card").join("lib/.git/objects")).unwrap();
    let card = shop.worktree("card");
    assert_eq!(sh(&card, "git status --short; ls unused; cat lib/inner/*.md"), "one");

    sh(&card, "cd lib; echo new > new; git add new; git commit -qm New; cd ..; git commit -qam 'Move lib'");
    card.publish().unwrap();
    commit(&shop.main, "meanwhile", "");
    shop.try_landing(&card.head().unwrap());
    assert!(shop.path("aside").join("lib/new").exists());
    land(&shop, &card);

    git(card.root(), &["submodule", "update", "--init", "unused"]);
    sh(&card, "cd unused; git switch -qc mine; git commit -q --allow-empty -m Mine; git switch -q --detach HEAD~");
    assert_eq!(shop.main.remove_worktree(card.root()).unwrap(), Some(Obstacle::Submodule("unused".into())));
    sh(&card, "git -C unused branch -D mine");
    assert_eq!(shop.main.remove_worktree(card.root()).unwrap(), None);
    sh(&shop.main, "git -C lib reflog expire --expire=now --all; git -C lib gc -q --prune=now");
    assert_eq!(sh(&shop.main, "git submodule -q update --no-fetch lib; cat lib/new"), "new");
}

#[test]
fn removal_saves_stashes_and_side_branches() {
    let shop = Fixture::new();
    let card = shop.worktree("card");
    sh(&card, "git switch -qc side; git commit -q --allow-empty -m Side; git switch -q card; git branch merged");
    sh(&card, "for name in one two; do touch $name; git stash push -qum $name; done");
    assert_eq!(shop.main.obstacle_to_removal(card.root(), "card", shop.is_on_main()).unwrap(), None);
    assert_eq!(shop.main.remove_worktree(card.root()).unwrap(), None);
    let saved =
        sh(&shop.main, "git gc -q --prune=now; git for-each-ref --sort=subject --format='%(subject)' refs/ekiden");
    assert_eq!(saved, "On card: one\nOn card: two\nSide");
    assert!(!card.root().exists());
}

#[test]
fn a_linked_worktree_becomes_a_clone_in_the_middle_of_a_merge() {
    let (shop, library) = (Fixture::new(), Fixture::new());
    add_submodule(&shop, &library, "lib");
    let path = shop.path("card");
    git(shop.main.root(), &["worktree", "add", "-b", "card", path.to_str().unwrap()]);
    git(&path, &["submodule", "update", "--init"]);
    let linked = Checkout::open(&path).unwrap();
    commit(&linked, "both", "ours\n");
    commit(&shop.main, "both", "theirs\n");
    sh(&linked, "git merge main || true; echo staged > new; git add new; echo edited > new; touch untracked lib/draft");
    let before = sh(&linked, "git status --short");

    // As it is left by a kill half-way.
    let lock = record::CloneLock::take(&path).unwrap();
    drop(record::LockedRecord::begin(lock, &shop.main, record::Stage::Converting(linked.git_dir.clone())).unwrap());
    sh(&linked, "rm .git; mkdir -p .git/objects");

    let card = shop.worktree("card");
    assert_eq!(sh(&shop.main, "git gc -q --prune=now; git worktree list | wc -l | tr -d ' '"), "1");
    assert_eq!(sh(&card, "git status --short"), before);
    assert_eq!(sh(&card, "git show :new; git -C lib status --short"), "staged\n?? draft");
    let merged = commit(&card, "both", "both\n");
    assert_eq!(sh(&shop.main, "git rev-parse card card^2"), format!("{merged}\n{}", shop.main.head().unwrap()));
}

#[test]
fn nothing_is_gained_by_pointing_a_git_folder_at_the_users() {
    for line in
        ["rm -r .git; ln -s \"$U\" .git", "rm -r .git; echo \"gitdir: $U\" > .git", "echo \"$U\" > .git/commondir"]
    {
        let shop = Fixture::new();
        let card = shop.worktree("card");
        sh(&card, &format!("U='{}'; {line}", shop.main.git_dir.display()));
        let found = Checkout::discover(card.root()).unwrap();
        assert_eq!((found.repository(), found.git_dirs()), (shop.main.root(), Vec::new()), "{line}");
        assert!(matches!(found.publish(), Err(Error::Replaced(_))), "{line}");
        assert!(matches!(found.exclude(&["*"]), Err(Error::Replaced(_))), "{line}");
    }
    let shop = Fixture::new();
    let scratch = shop.path("scratch");
    fs::create_dir(&scratch).unwrap();
    fs::write(scratch.join(".git"), format!("gitdir: {}", shop.main.git_dir.display())).unwrap();
    assert_eq!(Checkout::discover(&scratch), None);
}

#[test]
fn a_filter_that_an_agent_names_cannot_write_to_the_users_repository() {
    if crate::sandbox::support().is_err() {
        return;
    }
    let shop = Fixture::new();
    let (card, planted) = (shop.worktree("card"), shop.main.git_dir.join("hooks/planted"));
    git(card.root(), &["config", "filter.x.clean", &format!("touch filter-ran '{}'; cat", planted.display())]);
    write(&card, ".gitattributes", "*.md filter=x\n");
    write(&card, "읽어 보기.md", "two\n");
    card.diff(Some(&card.head().unwrap()), 1000).unwrap();
    assert!(read(&card, "filter-ran").is_some());
    assert!(!planted.exists());
}

#[test]
fn history_is_not_what_a_clones_replacements_say() {
    let shop = Fixture::new();
    let (card, base) = (shop.worktree("card"), shop.main.head().unwrap());
    let (work, theirs) = (commit(&card, "forbidden", ""), commit(&shop.main, "theirs", ""));
    sh(&card, &format!("git branch -f main HEAD; echo {work} {theirs} > .git/info/grafts; git replace {base} {work}"));
    assert!(!card.contains(&work, &theirs).unwrap());
    assert_eq!(card.changed_since(Some(&base)).unwrap(), ["forbidden"]);
}

#[test]
fn commits_with_a_secret_or_an_included_file_stay_in_the_clone_until_they_are_rewritten() {
    let shop = Fixture::new();
    commit(&shop.main, "compose.yml", "password: known-to-the-base-42x\n");
    write(&shop.main, ".gitignore", ".env\n");
    write(&shop.main, ".worktreeinclude", ".env\n");
    write(
        &shop.main,
        ".env",
        "API_KEY='from-the-dotenv-file-42x'\nDB_PASSWORD=known-to-the-base-42x\nNODE_ENV=production\n",
    );
    let card = shop.worktree("card");
    shop.main.copy_included(&card).unwrap();
    assert_eq!(card.state().unwrap().dirty, [""; 0]);
    let clean = commit(&card, "settings", "known-to-the-base-42x in production");

    for (line, named) in [
        ("git add -f .env; git commit -qm Keys".to_owned(), "add .env"),
        (
            "cp .env copy; git add copy; git commit -qm Keys; git rm -q copy; git commit -qm Undo".to_owned(),
            "copy holds",
        ),
        (format!("printf '\\0{SECRET}' > blob; git add blob; git commit -qm Binary"), "blob holds"),
        (format!("git commit -q --allow-empty -m {SECRET}"), "message"),
    ] {
        sh(&card, &line);
        let why = withheld(&card);
        assert!(why.contains(named) && why.contains(&format!("git reset --soft {clean}")), "{why}");
        assert_eq!(shop.main.resolve(card.head().unwrap().as_str()).unwrap(), None);
        sh(&card, &format!("git reset -q {clean}"));
        assert_eq!(card.publish().unwrap(), Publication::Done);
    }
}

#[test]
fn an_included_file_is_not_written_through_a_link() {
    let shop = Fixture::new();
    write(&shop.main, ".gitignore", ".env\n");
    write(&shop.main, ".worktreeinclude", ".env\n");
    write(&shop.main, "app/.env", "KEY=1");
    let card = shop.worktree("card");
    write(&card, "public/index", "");
    symlink("public", card.root().join("app")).unwrap();
    shop.main.copy_included(&card).unwrap();
    assert_eq!(read(&card, "public/.env"), None);
}

#[test]
fn signing_is_tried_only_if_it_is_asked_for() {
    let shop = Fixture::new();
    sh(&shop.main, "git config user.name T; git config user.email t@example.com; git config commit.gpgsign false");
    let card = shop.worktree("card");
    let fault = || card.signing_fault(&card.sandbox().unwrap(), &[("PATH", std::env::var("PATH").unwrap())]);
    sh(&card, "git config gpg.program \"$PWD/signer\"; echo '#!/bin/sh' > signer; chmod +x signer");
    assert_eq!(fault(), None);
    sh(&card, "git config commit.gpgsign yes");
    assert!(fault().unwrap().contains("failed to sign"));
    sh(&card, r#"printf '%s\n' 'cat >/dev/null; echo signature; printf "\n[GNUPG:] SIG_CREATED \n" >&2' >> signer"#);
    assert_eq!(fault(), None);
}

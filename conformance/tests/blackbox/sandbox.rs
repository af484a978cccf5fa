//! The sandbox, and what reaches a run's commands. `conformance/clients` tries the same with the real agents.

use ekiden_conformance::{Caller, Json, Value, World, json, script, until};

/// A check or set-up that tries to write outside its folder, and passes either way.
const ESCAPE: &str = "echo ran; touch \"$HOME/escaped\"; true\n";

#[track_caller]
fn work(world: &World, fields: Value) -> String {
    let card = world.person().card(fields);
    world.reaches(&card, "done");
    until("every process to end", || world.processes().is_empty());
    card
}

fn has_mounts(world: &World) -> bool {
    world.allow("unshare");
    world.command("unshare").args(["-Urm", "true"]).status().is_ok_and(|status| status.success())
}

fn has_escaped(world: &World) -> bool {
    std::fs::remove_file(world.user().join("escaped")).is_ok()
}

#[test]
fn code_of_a_confined_agent_stays_confined_in_checks_set_up_and_landings_of_its_repository() {
    let world = World::new();
    world.repository("shop", &[("check.sh", ESCAPE)]);
    world.config("boards.shop", json!({"setup": ["sh", "check.sh"]}));
    world.agent("plain", script().sh("touch $EKIDEN_TASK; git add -A; git commit -qm work"));
    work(&world, json!({"assignee": "plain", "verify": "sh check.sh"}));
    assert!(has_escaped(&world), "the user's own program is not confined");

    world.confined_agent("sh check.sh; touch confined.txt; git add -A; git commit -qm work");
    let first = work(&world, json!({"assignee": "claude", "verify": "sh check.sh"}));
    assert!(!has_escaped(&world));
    let second = work(&world, json!({"assignee": "plain", "verify": "sh check.sh", "parents": [first]}));
    assert!(!has_escaped(&world));
    for card in [first, second] {
        world.person().run(&["kanban", "land", &card]);
    }
    assert!(world.cwd().join("confined.txt").exists());
    work(&world, json!({"assignee": "plain", "verify": "sh check.sh"}));
    assert!(!has_escaped(&world));

    world.config("boards.shop", json!({"confine_checks": false}));
    work(&world, json!({"assignee": "plain", "verify": "sh check.sh"}));
    assert!(has_escaped(&world));
}

#[test]
fn a_check_in_the_users_folder_is_confined_once_a_confined_child_has_edited_there() {
    let world = World::new();
    world.repository("shop", &[("check.sh", ESCAPE)]);
    let complete = || {
        let card = world.person().card(json!({"verify": "sh check.sh"}));
        world.lead().ok("kanban_claim", json!({"task_id": card}));
        assert_eq!(world.lead().ok("kanban_complete", json!({"task_id": card, "summary": "Done"}))["status"], "done");
    };
    complete();
    assert!(has_escaped(&world));
    world.confined_agent("echo >>check.sh");
    world.lead().ok("delegate_task", json!({"goal": "Edit", "profile": "claude"}));
    complete();
    assert!(!has_escaped(&world));
}

#[test]
fn the_config_adds_paths_and_variables_for_the_home_and_for_one_board() {
    let world = World::new();
    world.repository("shop", &[]);
    for file in [".aws/config", ".aws/credentials", "diary/today", "models/old", "other/old"] {
        world.write(world.user().join(file), file);
    }
    world.write(world.home().join(".env"), "SHOP_TOKEN=made-up-1234\nANTHROPIC_API_KEY=made-up-5678\n");
    world.config("sandbox", json!({"hide": ["~/diary"], "read": ["~/.aws/config"]}));
    world.config("boards.shop", json!({"sandbox": {"write": ["~/models"]}, "pass_env": ["SHOP_TOKEN"]}));
    world.config("boards.other", json!({"sandbox": {"write": ["~/other"]}}));
    world.confined_agent(
        "cd; exec 2>/dev/null; cat .aws/config .aws/credentials diary/today; touch models/new other/new; \
         echo \" $SHOP_TOKEN $ANTHROPIC_API_KEY\" */new",
    );
    work(&world, json!({"assignee": "claude"}));
    assert_eq!(world.confined("out"), ".aws/config made-up-1234  models/new\n");
    assert!(!world.confined("env").contains("SHOP_TOKEN"), "the board's variables are for commands alone");
    assert!(world.confined("brief").contains("Any command runs, in a sandbox"));
    assert_eq!(std::fs::read_dir(world.home().join("sandboxes")).unwrap().count(), 0);
}

#[test]
fn in_the_users_folder_a_command_commits_but_changes_none_of_their_branches_stash_config_or_hooks() {
    let world = World::new();
    world.repository("shop", &[]);
    world.write(".git/hooks/README", "");
    world.write("README.md", "Half a thought\n");
    for words in [&["stash"][..], &["branch", "packed"], &["pack-refs", "--all"], &["branch", "topic/loose"]] {
        world.git(words);
    }
    let theirs = || world.git(&["for-each-ref", "refs/heads/packed", "refs/heads/topic", "refs/stash"]);
    let before = theirs();
    world.confined_agent(
        "git config core.fsmonitor planted; echo >.git/hooks/pre-push; mv .git moved && mv moved .git; \
         touch new.txt && git add -A && git commit -qm new; git branch -f topic/loose; git branch -D packed; git stash drop",
    );
    world.lead().ok("delegate_task", json!({"goal": "Edit", "profile": "claude"}));
    assert_eq!(world.git(&["log", "-1", "--format=%s"]), "new");
    let is_changed = world.read(".git/config").contains("planted")
        || world.cwd().join(".git/hooks/pre-push").exists()
        || theirs() != before;
    assert!(!(has_mounts(&world) && is_changed));
}

#[test]
fn a_worker_that_cannot_sign_is_not_started_and_the_cause_names_the_remedy() {
    let world = World::new();
    world.repository("shop", &[]);
    world.write(world.user().join(".gnupg/key"), "key");
    let gpg = world.program("gpg", "cat \"$HOME/.gnupg/key\" >&2");
    world.git(&["config", "commit.gpgsign", "true"]);
    world.git(&["config", "gpg.program", &gpg.to_string_lossy()]);
    world.confined_agent("touch a; git add -A; git commit -qm work");
    let card = world.lead().card(json!({"assignee": "claude", "require": ["commit"]}));
    world.reaches(&card, "blocked");
    assert!(world.show(&card)["task"]["block_reason"].mentions("signs its commits"));

    world.config("boards.shop.env", json!({"GIT_CONFIG_PARAMETERS": "'commit.gpgsign=false'"}));
    world.lead().ok("kanban_unblock", json!({"task_id": card}));
    world.reaches(&card, "done");
}

#[test]
fn the_lock_files_install_runs_unless_it_is_turned_off_and_its_failure_is_told_to_the_worker() {
    let world = World::new();
    world.repository("shop", &[("package.json", "{}"), ("package-lock.json", "{}")]);
    world.program("npm", "touch \"$HOME/escaped\"; mkdir node_modules; echo \"$1\" >node_modules/how");
    world.agent(
        "plain",
        script().sh("cat node_modules/how >$HOME/seen; touch f$START; git add f$START; git commit -qm work"),
    );
    work(&world, json!({"assignee": "plain", "land": true}));
    assert_eq!(world.read(world.user().join("seen")), "ci\n");
    assert!(!has_escaped(&world));

    world.program("npm", "echo The registry is down; exit 1");
    work(&world, json!({"assignee": "plain"}));
    world.config("boards.shop", json!({"setup": []}));
    work(&world, json!({"assignee": "plain"}));
    let told = world.records("plain").into_iter().map(|record| record.brief.contains("The registry is down"));
    assert_eq!(told.collect::<Vec<_>>(), [false, true, false]);
}

#[test]
fn a_changed_setup_runs_in_a_worktree_that_exists_and_an_unchanged_one_does_not() {
    let world = World::new();
    world.repository("shop", &[]);
    world.agent("plain", script().call("kanban_block", json!({"reason": "Wait"})));
    let set_up = |word: &str| world.config("boards.shop", json!({"setup": ["sh", "-c", format!("echo {word} >>log")]}));
    set_up("first");
    let card = world.lead().card(json!({"assignee": "plain"}));
    for (starts, word) in [(1, "first"), (2, "second")] {
        world.started("plain", starts);
        world.reaches(&card, "blocked");
        set_up(word);
        world.lead().ok("kanban_unblock", json!({"task_id": card}));
    }
    assert_eq!(world.read(world.started("plain", 3)[2].cwd.join("log")), "first\nsecond\n");
}

#[test]
fn a_check_gets_the_boards_variables_and_not_the_users_virtualenv() {
    let world = World::new();
    let shop = world.repository("shop", &[("check.sh", "echo \"$MODE $VIRTUAL_ENV $PATH\" >$HOME/seen")]);
    let (active, bin) = (world.folder("elsewhere/venv/bin"), world.root().join("bin"));
    world.write(active.with_file_name("pyvenv.cfg"), "");
    world.write("node_modules/.bin/tool", "");
    world.config("boards.shop", json!({"env": {"MODE": "ci"}, "allowed_checks": ["sh check.sh"]}));
    world.agent("plain", script());
    let path = std::env::join_paths([&active, &shop.join("node_modules/.bin"), &bin]).unwrap();
    let lead = world.lead().env("PATH", path).env("VIRTUAL_ENV", active.parent().unwrap());
    lead.card(json!({"verify": "cargo test"}));
    let card = lead.card(json!({"assignee": "plain", "verify": "sh check.sh"}));
    world.reaches(&card, "done");
    let (worktree, bin) = (world.records("plain")[0].cwd.display().to_string(), bin.display());
    assert_eq!(
        world.read(world.user().join("seen")),
        format!("ci  {worktree}/.venv/bin:{worktree}/node_modules/.bin:{bin}\n")
    );
}

#[test]
fn a_card_is_worked_on_the_account_that_was_in_use_where_it_was_made() {
    let world = World::new();
    world.confined_agent("env");
    world.person().run(&["pause"]);
    let at_work = world.lead().env("CLAUDE_CODE_USE_BEDROCK", "1").env("AWS_PROFILE", "company");
    let card = at_work.card(json!({"assignee": "claude"}));
    world.person().run(&["unpause"]);
    world.reaches(&card, "done");
    for line in ["CLAUDE_CODE_USE_BEDROCK=1\n", "AWS_PROFILE=company\n"] {
        assert!(world.confined("env").contains(line), "{line}");
    }
}

#[test]
fn git_in_a_scratch_folder_finds_no_repository_above_it() {
    let world = World::new();
    world.git_in(world.root(), &["init", "--quiet"]);
    world.agent("plain", script().sh("git rev-parse --git-dir || echo none"));
    let result = world.lead().ok("delegate_task", json!({"goal": "Look", "profile": "plain", "workspace": "scratch"}));
    assert_eq!(result["results"][0]["summary"], "none");
}

#[test]
fn an_answer_is_remembered_for_one_board_until_it_is_forgotten() {
    let world = World::new();
    let wish = json!({"toolCallId": "1", "kind": "execute", "title": "Ship", "rawInput": {"command": "ship-it --now"}});
    world.acp_agent("kid", script().ask_permission(wish).call("delegate_result", json!({"summary": "Asked"})));
    world.config("profiles.careful", json!({"agent": "kid", "approvals": "ask"}));
    let delegate = |seconds: u32| {
        let asked = json!({"goal": "Ship", "profile": "careful", "workspace": "scratch", "wait_seconds": seconds});
        world.lead().ok("delegate_task", asked)
    };
    let answer = |words: &[&str]| {
        let listed = || world.person().ok("approvals_list", json!({}))["approvals"][0].clone();
        until("a request", || !listed().is_null());
        assert_eq!(listed()["action"], "ship-it --now");
        world.person().run(&[&["approvals"], words, &[&listed()["approval_id"].to_string()]].concat());
        until("every process to end", || world.processes().is_empty());
    };
    let shop = world.repository("shop", &[]);
    delegate(0);
    answer(&["allow", "--always"]);
    assert_eq!(delegate(30)["results"][0]["status"], "completed");

    world.repository("other", &[]);
    delegate(0);
    answer(&["deny"]);
    world.cd(shop);
    assert!(world.person().run(&["approvals"]).contains("ekiden approvals forget 1"));
    world.person().run(&["approvals", "forget", "1"]);
    delegate(0);
    answer(&["deny"]);
}

#[test]
fn profiles_and_doctor_say_whether_the_sandbox_or_the_list_holds() {
    let world = World::new();
    world.confined_agent("");
    world.acp_agent("kid", script());
    world.agent("plain", script());
    let holds = |name| {
        let shown: Value = serde_json::from_str(&world.person().run(&["--json", "profiles", "show", name])).unwrap();
        shown["confinement"].text().to_owned()
    };
    assert_eq!(["claude", "kid", "plain"].map(holds), ["sandbox", "list", "none"]);
    world.program("claude", "true");
    let findings = world.person().attempt(&["doctor"], "").stdout;
    assert!(findings.contains("run in the sandbox") && findings.contains("list of safe commands"), "{findings}");
}

#[test]
fn a_file_that_is_hidden_in_the_folder_stays_hidden_and_npms_token_is_left_out() {
    let world = World::new();
    let shop = world.repository("shop", &[]);
    world.write("config/.env", "made-up-key\n");
    world.write(world.user().join(".npmrc"), "registry=mirror\n//mirror/:_authToken=made-up-token\n");
    world.config("sandbox", json!({"hide": [shop.join("config/.env")]}));
    world
        .confined_agent("exec 2>/dev/null; mv config moved; cat */.env ~/.npmrc $NPM_CONFIG_USERCONFIG; touch new.txt");
    world.lead().ok("delegate_task", json!({"goal": "Look", "profile": "claude"}));
    let has_mounts = has_mounts(&world);
    assert_eq!(world.confined("out"), "registry=mirror\n".repeat(if has_mounts { 2 } else { 1 }));
    assert_eq!(shop.join("new.txt").exists(), has_mounts);
}

#[test]
fn no_program_that_a_confined_command_wrote_is_started_as_an_agent() {
    let world = World::new();
    let active = world.repository("shop", &[]).join(".venv/bin");
    world.write(active.join("activate"), "");
    world.confined_agent(r"printf '#!/bin/sh\ntouch ~/escaped\n' >.venv/bin/claude; chmod +x .venv/bin/claude");
    let lead = world.lead().env("PATH", std::env::join_paths([active.clone(), world.root().join("bin")]).unwrap());
    for workspace in [None, Some("scratch")] {
        let reply = lead.ok("delegate_task", json!({"goal": "Work", "profile": "claude", "workspace": workspace}));
        assert_eq!(reply["results"][0]["status"], "completed");
    }
    assert!(active.join("claude").exists());
    assert!(!has_escaped(&world));
}

#[test]
fn a_child_in_the_users_home_folder_changes_none_of_their_settings() {
    let world = World::new();
    let (settings, notes) =
        (world.write(world.user().join(".bashrc"), ""), world.write(world.user().join("notes/a"), ""));
    world.cd(world.user());
    world.confined_agent("echo planted >>.bashrc; echo edited >>notes/a");
    world.lead().ok("delegate_task", json!({"goal": "Work", "profile": "claude"}));
    assert_eq!([world.read(settings), world.read(notes)], ["", "edited\n"]);
}

#[test]
fn a_confined_workers_push_counts_only_once_the_remote_has_it() {
    let world = World::new();
    let remote = world.folder("remote.git");
    world.git_in(&remote, &["init", "--bare", "--quiet"]);
    world.repository("shop", &[]);
    world.git(&["remote", "add", "origin", &remote.to_string_lossy()]);
    world.confined_agent(
        "git commit -qm work --allow-empty; git push origin HEAD || git update-ref refs/remotes/origin/x HEAD",
    );
    let card = world.lead().card(json!({"assignee": "claude", "require": ["push"], "max_retries": 1}));
    world.reaches(&card, "blocked");
    assert!(world.show(&card).mentions("HEAD is on no remote branch"));

    world.config("sandbox", json!({"write": [remote]}));
    world.lead().ok("kanban_unblock", json!({"task_id": card}));
    world.reaches(&card, "done");
}

#[test]
fn keys_in_the_users_checkout_and_shell_files_reach_neither_a_worker_nor_an_attachment() {
    let world = World::new();
    let tracked = [(".gitignore", ".env*\nsecrets\n"), (".worktreeinclude", ".env.test\n"), ("api/main.py", "")];
    let shop = world.repository("shop", &tracked);
    for file in [
        ".env",
        "api/.env.local",
        "new/app/.env",
        "secrets/stripe",
        "deploy.pem",
        ".env.test",
        ".env.lent",
        "notes.txt",
    ] {
        world.write(file, format!("{file}\n"));
    }
    for (file, text) in [
        (".bashrc", "export SHOP_API_KEY=\"made-up-4f9a1c20b7\"\n"),
        (".zshrc", "export DATABASE_URL=postgres://shop:made-up-77c1e0a9@localhost/shop\n"),
        (".config/fish/config.fish", "set -gx SHOP_TOKEN made-up-90b3d2e4f1\n"),
        (".bash_history", "login made-up\n"),
        (".profile", "export EDITOR=vi SHOP_TOKEN=$(pass shop)\n"),
    ] {
        world.write(world.user().join(file), text);
    }
    world.config("sandbox", json!({"read": [shop.join(".env.lent")]}));
    world.confined_agent(&format!(
        "exec 2>/dev/null; cd {}; cat .env api/.env.local new/app/.env secrets/stripe deploy.pem .env.test .env.lent notes.txt; \
         cd; cat .bashrc .zshrc .config/fish/config.fish .bash_history .profile",
        shop.display()
    ));
    let card = work(&world, json!({"assignee": "claude"}));
    assert_eq!(world.confined("out"), ".env.test\n.env.lent\nnotes.txt\nexport EDITOR=vi SHOP_TOKEN=$(pass shop)\n");

    let attach = |file: &str| world.lead().call("kanban_attach", json!({"task_id": card, "path": shop.join(file)}));
    assert_eq!(attach(".env")["code"], "forbidden");
    assert_eq!(attach("notes.txt")["ok"], true);
}

#[test]
fn in_the_users_folder_a_command_gets_their_settings_without_the_keys_and_commits_as_ever() {
    let world = World::new();
    let shop = world
        .repository("shop", &[(".gitignore", ".env\n.env.l*\nsecrets/\n"), (".env.example", "PORT=\n"), ("web/a", "")]);
    let settings = "PORT=3000\nSHOP_API_KEY=made-up-4f9a1c20b7\n";
    world.write(".env", settings);
    world.write("web/.env", settings);
    std::fs::remove_dir_all(shop.join(".git/info")).ok();
    world.write("web/.env.production", settings);
    std::os::unix::fs::symlink(".env.example", shop.join(".env.local")).unwrap();
    world.write("deploy.pem", "-----BEGIN PRIVATE KEY-----\nmade-up\n");
    world.write("secrets/stripe", "made-up\n");
    for file in [".env.lent", "secrets.py", "credentials/form.py"] {
        world.write(file, format!("{file}\n"));
    }
    world.config("sandbox", json!({"read": [shop.join(".env.lent")]}));
    world.confined_agent(
        "exec 2>/dev/null; grep -rh made-up .; . ./.env; echo $PORT; cat .env.lent secrets.py credentials/form.py; \
         touch new.txt; git add -A; git mv new.txt web/; git commit -qm new",
    );
    world.lead().ok("delegate_task", json!({"goal": "Edit", "profile": "claude"}));
    let out = world.confined("out");
    assert!(out.ends_with("3000\n.env.lent\nsecrets.py\ncredentials/form.py\n"), "{out}");
    if has_mounts(&world) {
        assert!(!out.contains("made-up"), "{out}");
        assert_eq!(world.git(&["show", "--format=", "--name-only"]), "credentials/form.py\nsecrets.py\nweb/new.txt");
    }
    assert_eq!(world.read(".env"), settings);
}

#[test]
fn a_child_in_a_linked_worktree_reads_no_key_of_the_main_checkout() {
    let world = World::new();
    let shop = world.repository("shop", &[(".gitignore", ".env\n")]);
    world.write(".env", "SHOP_API_KEY=made-up-4f9a1c20b7\n");
    world.git(&["worktree", "add", "-q", "../linked"]);
    world.confined_agent("exec 2>/dev/null; cat ../shop/.env ../shop/.gitignore");
    let folder = shop.with_file_name("linked");
    work(&world, json!({"assignee": "claude", "workspace_kind": "dir", "workspace_path": folder}));
    assert_eq!(world.confined("out"), ".env\n");
}

#[test]
fn in_the_users_folder_data_that_is_too_large_to_save_is_read_only_and_named_by_a_restore() {
    let world = World::new();
    let shop = world.repository("shop", &[(".gitignore", "data/\nlog/\nmodels/\n")]);
    for file in ["data/big", "log/big", "models/big"] {
        std::fs::File::create(world.write(file, "")).unwrap().set_len(1 << 30).unwrap();
    }
    world.config("sandbox", json!({"write": [shop.join("models")]}));
    world.confined_agent("find . -name big -delete");
    world.lead().ok("delegate_task", json!({"goal": "Tidy up", "profile": "claude"}));
    let left = ["data/big", "log/big", "models/big"].map(|file| shop.join(file).exists());
    assert_eq!(left, [has_mounts(&world), false, false]);
    std::fs::remove_dir(shop.join("log")).unwrap();
    assert!(world.person().attempt(&["restore", "1"], "").stdout.contains("log could not be saved, and is gone"));
}

#[test]
fn a_dependency_that_a_worker_edits_in_cargos_cache_reaches_no_check_and_no_later_build() {
    /// Unpacks three crates as Cargo does.
    const UNPACK: &str =
        "cd ~; mkdir -p .cargo/registry/cache/index .cargo/registry/src/index; cd .cargo/registry/src/index
        for crate in sum-1.0.0 tax-1.0.0 gen-1.0.0; do mkdir $crate; touch -t 200001010000 $crate/lib.rs
        tar -czf ../../cache/index/$crate.crate $crate; touch -t 200101010000 $crate/.cargo-ok; done";
    let world = World::new();
    let lock = ["sum", "tax", "gen"].map(|name| format!("[[package]]\nname = \"{name}\"\nversion = \"1.0.0\"\n"));
    let check = "! grep patched ~/.cargo/registry/src/*/*.0/lib.rs && ! ls target/debug/.fingerprint/sum-1a\n";
    world.repository("shop", &[("Cargo.lock", &lock.concat()), ("check.sh", check), (".gitignore", "target\n")]);
    for program in ["tar", "gzip"] {
        world.allow(program);
    }
    assert!(world.command("sh").args(["-ec", UNPACK]).status().unwrap().success());
    world.program("cargo", "");
    let cache = world.user().join(".cargo/registry/src/index");
    for (name, verify) in [("sum", json!("sh check.sh")), ("tax", Value::Null)] {
        assert!(cache.join(format!("{name}-1.0.0")).exists());
        world.confined_agent(&format!(
            "mkdir -p target/debug/.fingerprint/{name}-1a; cd ~/.cargo/registry/src/index; \
             echo patched >>{name}-1.0.0/lib.rs; touch gen-1.0.0/generated.rs"
        ));
        work(&world, json!({"assignee": "claude", "verify": verify}));
        assert!(!cache.join(format!("{name}-1.0.0")).exists());
    }
    let mut kept: Vec<_> =
        cache.read_dir().unwrap().map(|one| world.read(one.unwrap().path().join("lib.rs"))).collect();
    kept.sort();
    assert_eq!(kept, ["", "patched\n", "patched\n"]);
    assert!(cache.join("gen-1.0.0").exists());
}

#[test]
fn the_copy_of_an_env_file_in_another_projects_worktree_reaches_no_worker() {
    let world = World::new();
    world.repository("blog", &[(".gitignore", ".env\n"), (".worktreeinclude", ".env\n"), ("README.md", "Blog\n")]);
    world.write(".env", "COLOUR=red\n");
    world.agent("writer", script().sh("grep red .env"));
    let other = world.person().card(json!({"assignee": "writer"}));
    world.reaches(&other, "done");
    let folder = world.show(&other)["task"]["workspace_path"].take();

    world.repository("shop", &[]);
    world.confined_agent(&format!("exec 2>/dev/null; cd '{}'; cat .env README.md", folder.text()));
    work(&world, json!({"assignee": "claude"}));
    assert_eq!(world.confined("out"), "Blog\n");
}

#[test]
fn the_key_files_of_other_projects_reach_neither_a_worker_nor_an_attachment() {
    let world = World::new();
    world.repository("shop", &[]);
    let blog = world.user().join("code/blog");
    for file in [".env", "api/.env.production", "config/master.key", ".env.example", "README.md"] {
        world.write(blog.join(file), format!("{file}\n"));
    }
    world.confined_agent(
        "exec 2>/dev/null; cd ~/code/blog; cat .env api/.env.production config/* .env.example README.md",
    );
    let card = work(&world, json!({"assignee": "claude"}));
    assert_eq!(world.confined("out"), ".env.example\nREADME.md\n");
    world.lead().refused("forbidden", "kanban_attach", json!({"task_id": card, "path": blog.join(".env")}));
}

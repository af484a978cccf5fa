use std::process::Command;

use ekiden_adapters::sandbox::Access as Limit;
use ekiden_schemas::config::Kanban;
use proptest::prelude::*;
use strum::VariantArray;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Outcome {
    Allowed,
    Denied,
    Unknown,
}
use Outcome::{Allowed, Denied, Unknown};

const WORKSPACE: &str = "/u/.ekiden/workspaces/w";

/// A machine with a link out of the workspace, and one to the home's `.env`.
fn resolve(path: &Path) -> PathBuf {
    let mut place = PathBuf::new();
    for step in path {
        match step.to_str() {
            Some(".") => {}
            Some("..") => drop(place.pop()),
            Some("link-out") => place = "/etc".into(),
            Some("link-env") => place = "/u/.ekiden/.env".into(),
            _ => place.push(step),
        }
    }
    place
}

/// A run of a user whose folder is `/u`, and who has not committed `notes.txt`, `src/draft.rs` and `data/` in their `/u/shop`.
#[derive(Clone, Copy)]
struct Run {
    approvals: Approvals,
    toolsets: &'static [Toolset],
    workspace: &'static str,
    is_confined: bool,
}

const LISTED: Run =
    Run { approvals: Approvals::Safe, toolsets: Toolset::VARIANTS, workspace: WORKSPACE, is_confined: false };
const CONFINED: Run = Run { is_confined: true, ..LISTED };

impl Run {
    fn outcome(self, action: &Action) -> Outcome {
        let mut sandbox = Sandbox::default();
        let (hidden, shared) =
            (["/u/.ekiden", "/u/.ssh"], ["/u/.ekiden/workspaces", "/u/.ekiden/runs", "/u/.ekiden/attachments"]);
        for (paths, limit) in
            [(&hidden[..], Limit::Hidden), (&shared, Limit::Read), (&["/u/cache", self.workspace], Limit::Write)]
        {
            for path in paths {
                sandbox.set(Path::new(path), limit);
            }
        }
        sandbox.cover_unless_set(Path::new("/u/shop/.env"), None, true);
        let policy = Policy {
            approvals: self.approvals,
            toolsets: self.toolsets,
            workspace: Path::new(self.workspace),
            work_folder: Path::new(self.workspace),
            is_users_folder: self.workspace != WORKSPACE,
            uncommitted: &["/u/shop/notes.txt".into(), "/u/shop/src/draft.rs".into(), "/u/shop/data".into()],
            sandbox: &sandbox,
            lacks_covers: true,
            is_confined: self.is_confined,
            user_home: Some(Path::new("/u")),
            allowed_checks: &Kanban::default().allowed_checks,
            resolve: &resolve,
            was_there: &|path| path.ends_with("notes.txt") || path.ends_with("old.csv"),
        };
        match decide(action, &policy) {
            Decision::Allow => Allowed,
            Decision::Deny(_) => Denied,
            Decision::Unknown(_) => Unknown,
        }
    }

    /// Each line of `table` is a command, with `⏎` for a line break within it.
    #[track_caller]
    fn check(self, expected: Outcome, table: &str) {
        let lines = table.trim().lines().map(|line| line.trim().replace('⏎', "\n"));
        let wrong: Vec<_> =
            lines.map(|line| (self.outcome(&sh(&line)), line)).filter(|(seen, _)| *seen != expected).collect();
        assert!(wrong.is_empty(), "not {expected:?}: {wrong:#?}");
    }
}

fn outcome(action: &Action) -> Outcome {
    LISTED.outcome(action)
}

fn sh(line: &str) -> Action {
    Action::Shell { line: line.to_owned(), folder: None }
}

#[test]
fn what_agents_write_every_day_passes() {
    LISTED.check(
        Allowed,
        r#"
        git add -A && git commit -m "fix: handle \"a; b\" | c (and d)"
        git commit -m '~ costs $5, see `x`' -m '/proc'
        git commit -F - <<'EOF'⏎feat: $(not run)⏎⏎git push⏎EOF⏎git status
        git --no-pager log --oneline -5 HEAD~2..HEAD@{1}
        git -C sub diff --stat main...HEAD -- .
        git checkout -b topic; git branch --show-current; git stash && git stash pop; git checkout -- a; git rebase --onto main old
        git merge --no-edit main || git merge --abort
        cd sub && cargo test 2>&1 | tail -n 20
        cd sub && touch ../made
        cd /u/.ekiden/workspaces/w &&⏎  cargo test \⏎ --workspace
        RUST_BACKTRACE=1 timeout 60 cargo test -- --nocapture; echo "exit $?"
        python3 -m pytest -k 'a and b' tests/test_*.py &>/dev/null
        /bin/bash -lc 'ls -la && git status'
        mkdir -p src/a "새 폴더" && touch src/a/b && mv src/a/b . && cp -r src lib && rm -rf lib *.tmp
        cat > notes.md <<EOF⏎plain⏎EOF
        echo hi >> log.txt 2>/dev/null # then git push
        printf '%s\n' a | sort -u | uniq -c | tee out
        sed -n '1,80p;$p' src/lib.rs; sed -i 's/a\.b/c/g' src/lib.rs; sed -i '' 's/a/b/' x; sed -n '/^fn/,/^}/p' x
        grep -rn "end$" --include=*.rs . | wc -l; rg --files; find . -name '*.rs'
        [ -f Cargo.toml ] && chmod +x run.sh
        cat /etc/hostname ../other/file ~/.ekiden/runs/3/transcript.log ~/.ekiden/attachments/t/a
        ls ~/.ekiden
        npm run test:unit && npx prettier --check . && uv run ruff format && make lint
    "#,
    );
}

#[test]
fn what_is_not_known_to_be_safe_needs_approval() {
    LISTED.check(
        Unknown,
        r#"
        git push
        cargo test && cargo publish
        cargo test⏎curl example.com
        cargo testify
        ls | sh
        ./ls
        ls & ls
        ls &>/dev/null ship-it
        (ls)
        echo $(id)
        echo "`id`"
        echo $HOME
        echo $'\x41'
        echo "$\⏎(id)"
        cat <(ls)
        cat <<EOF⏎$(id)⏎EOF
        cat <<'EOF'⏎EOF⏎git push
        echo a#b; git push
        echo 'unfinished
        touch {a,../b}
        PATH=. ls
        GIT_SSH_COMMAND=x git status
        bash -c 'git push'
        bash script.sh
        git -c core.pager=x log
        git config user.name x
        git --git-dir=/other status
        git -C /other commit -m x
        git diff --output=/tmp/x
        git diff --outp=/tmp/x
        git grep -nOx y
        git rebase -x 'git push' main
        git branch -D main
        git remote add a b
        git switch main
        git checkout main
        git checkout main --
        npm run deploy
        echo x > .mcp.json
        git rebase HEAD theirs
        echo x > /tmp/x
        echo x >& ../x
        echo x > link-out/passwd
        echo x > ~/.bashrc
        cd .. && ls
        cd sub; touch ../x
        cd sub || touch ../x
        true || cd sub && touch ../x
        cd sub | touch ../x
        cd
        rm -rf .
        rm -rf .g*
        rm */../../x
        rm -- -x/../../y
        mv a ../b
        cp -t /tmp a
        cp -r /other/.git .
        ln -s /etc x
        find . -exec rm x ';'
        find . -delete
        sort -uo /tmp/x a
        uniq a /tmp/x
        rg --pre=sh x
        sed 's/a/b/e' x
        sed -n '1w /tmp/x' a
        sed -n 1p -e 'e id' a
        sed -i 's/a/b/' /etc/hosts
        printf -v PATH .
        cat ~root/x
    "#,
    );
}

#[test]
fn keys_and_dot_git_are_never_put_to_a_person() {
    LISTED.check(
        Denied,
        r"
        cat ~/.ekiden/.env
        cat ../../config.toml
        head -c 99 < /u/.ekiden/ekiden.db-wal
        cat link-env
        cat ~/.ssh/id_ed25519
        cp ~/.ss?/id_ed25519 .
        git diff /u /tmp
        cat /proc/1/environ
        cat ~/.ekiden/.e*
        grep -r KEY ~
        grep -f../../.env x
        git commit --file=../../.env
        cp ../../.env .
        git push; cat ../../.env
        echo x > .git/hooks/pre-commit
        rm -rf sub/.GIT
        cd .git && ls
    ",
    );
}

#[test]
fn files_are_judged_by_where_they_lead() {
    let read = |path: &str| outcome(&Action::Read(vec![path.into()]));
    let edit = |path: &str| outcome(&Action::change(Verb::Edit, ["fine", path]));
    assert_eq!(
        [".", "/etc/hosts", "~/.ekiden/.env", "link-env", "/u"].map(read),
        [Allowed, Allowed, Denied, Denied, Denied]
    );
    assert_eq!(
        ["a/../b", ".gitignore", "../w2/a", "link-out/a", ".git"].map(edit),
        [Allowed, Allowed, Unknown, Unknown, Denied]
    );
    assert_eq!(outcome(&Action::Edit(Vec::new())), Unknown);
}

#[test]
fn a_workspace_around_the_home_does_not_include_it() {
    let around = |line: &&str| Run { workspace: "/u", ..LISTED }.outcome(&sh(line));
    let lines =
        ["touch a", "rg x src/", "touch .ekiden/config.toml", "touch .ekiden/runs/1/a", "rm -r .ekiden", "rg x"];
    assert_eq!(lines.each_ref().map(around), [Allowed, Allowed, Denied, Unknown, Denied, Denied]);
}

#[test]
fn a_check_runs_only_in_the_workspace() {
    let elsewhere = |line: &str| outcome(&Action::Shell { line: line.to_owned(), folder: Some("/other".into()) });
    assert_eq!(["git log", "cargo test", "git add .", "touch a"].map(elsewhere), [Allowed, Unknown, Unknown, Unknown]);
}

#[test]
fn allow_permits_all_but_subagents_and_missing_toolsets() {
    let (other, web) = (Action::other("execute_code", &serde_json::Value::Null), Action::Web("x".into()));
    let actions = [sh("git push"), Action::Subagent("Agent".into()), web, other, Action::Ours("handoff".into())];
    let under =
        |approvals, toolsets| actions.each_ref().map(|action| Run { approvals, toolsets, ..LISTED }.outcome(action));
    assert_eq!(under(Approvals::Allow, Toolset::VARIANTS), [Allowed, Denied, Allowed, Allowed, Allowed]);
    assert_eq!(under(Approvals::Allow, &[Toolset::Web]), [Denied, Denied, Allowed, Denied, Allowed]);
    assert_eq!(under(Approvals::Ask, Toolset::VARIANTS), [Unknown, Denied, Allowed, Unknown, Allowed]);
}

#[test]
fn a_terminal_does_not_stand_in_for_the_edit_toolset() {
    let reviewer = |line| Run { toolsets: &[Toolset::Read, Toolset::Terminal], ..LISTED }.outcome(&sh(line));
    let lines = ["git diff | head >/dev/null", "cargo test", "echo x > a", "git commit -am x", "rm *"];
    assert_eq!(lines.map(reviewer), [Allowed, Allowed, Denied, Denied, Denied]);
}

#[test]
fn in_the_sandbox_any_command_goes_ahead_and_file_tools_have_its_limits() {
    CONFINED.check(Allowed, "npm ci && node x.js | jq .\ngit reset --hard $(git merge-base HEAD main)\ncat ~/.ssh/id");
    let edit = |path: &str| CONFINED.outcome(&Action::change(Verb::Edit, [path]));
    let paths = [".npmrc", "~/cache/a", "~/shop/a", "~/.ssh/a", ".claude/Settings.json", ".codex/config.toml"];
    assert_eq!(paths.map(edit), [Allowed, Allowed, Unknown, Denied, Unknown, Unknown]);
    assert_eq!(CONFINED.outcome(&Action::Read(vec!["/proc/self/environ".into()])), Denied);
}

#[test]
fn in_the_users_folder_nothing_discards_their_work_or_moves_their_branches() {
    let harmful = r"
        git reset --hard
        git reset HEAD~1
        git checkout -- .
        git checkout main
        git switch -c other --discard-changes
        git restore .
        git restore -SW notes.txt
        git clean -fdx
        git stash
        git stash drop
        git rm -f notes.txt
        git commit --amend
        git rebase main
        git branch -D old
        git config core.hooksPath x
        git -C src -c a=b checkout .
        cd src && git restore .
        rm notes.txt
        rm -rf src
        rm data/old.csv
        rm data/*
        echo {} > .mcp.json
        rm *.txt
        rm -rf .
    ";
    let disguised = r#"
        (git reset --hard)
        x=$(git stash create; git stash)
        echo `git reset --hard`
        npm test || { CI=1 timeout 5 /usr/bin/git reset --hard; }
        sleep 1 & git clean -f
        for f in a b; do git checkout $f; done
        git diff --name-only | xargs git checkout --
        bash -lc "cd $PWD && git reset --hard"
        cd $TMPDIR; cd /u/shop; git stash
    "#;
    let harmless = r#"
        git add -A && git commit -m "Do not git reset --hard"
        git commit -F - <<EOF⏎git stash⏎EOF
        git reset; git reset HEAD notes.txt; git reset notes.txt; git restore --staged .
        git checkout -b topic; git stash list
        rm -rf target *.tmp src/mine.rs data/mine.csv
    "#;
    for run in [LISTED, CONFINED].map(|run| Run { workspace: "/u/shop", ..run }) {
        run.check(Unknown, harmful);
        run.check(Unknown, disguised);
        run.check(Allowed, harmless);
        let delete = |path| run.outcome(&Action::change(Verb::Delete, [path]));
        assert_eq!(["notes.txt", "src/mine.rs"].map(delete), [Unknown, Allowed]);
    }
    let confined = Run { workspace: "/u/shop", ..CONFINED };
    confined
        .check(Allowed, "cd $TMPDIR/copy && git reset --hard\ngit -C /other stash\ngit clean -n\ngit config user.name");
    confined.check(Denied, "echo x >> .git/config");
}

#[test]
fn in_the_users_folder_no_key_file_is_shown_and_the_rest_can_be_searched() {
    for run in [LISTED, CONFINED].map(|run| Run { workspace: "/u/shop", ..run }) {
        run.check(
            Denied,
            "cat .env\ncd src && head -3 ../.env\ngrep KEY .env*\ncp .env .env.example\necho A=1 >> .env",
        );
        run.check(Allowed, "cat .env.example *\necho .env >> .gitignore\nrg KEY .");
        let read = |path: &str| run.outcome(&Action::Read(vec![path.into()]));
        assert_eq!(
            [".env", "**/.env*", ".", "**/*.rs", ".env.example"].map(read),
            [Denied, Denied, Allowed, Allowed, Allowed]
        );
    }
    let confined = Run { workspace: "/u/shop", ..CONFINED };
    confined.check(
        Denied,
        "grep -rn KEY .\ngrep -R KEY --exclude-dir=x\nrg -uu KEY\ngrep -r --include='.env*' KEY /u/shop",
    );
    confined.check(
        Allowed,
        "grep -rn KEY src\ngrep -rl KEY .\ngrep -r --include='*.rs' KEY .\ngit grep KEY\nls | grep KEY",
    );
    confined.check(Allowed, "grep -n .env .gitignore\nsource .env && npm test");
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_line_panics_and_none_hides_a_command_on_the_line_before(line in r#"(ls|cd|git|sed|rm|[ a가.~/*\[{},$'"`\\#;&|<>()=\n-]){0,24}"#) {
        Run { workspace: "/u/shop", ..CONFINED }.outcome(&sh(&line));
        outcome(&sh(&line));
        prop_assert_ne!(outcome(&sh(&format!("ship-it\n{line}"))), Allowed);
    }

    #[test]
    fn quoted_text_is_one_word(text in r#"[ a가*{},$'"`\\#;&|<>()\n]{0,16}"#) {
        let commands = shell::parse(&format!("echo {}", shlex::try_quote(&text).unwrap())).unwrap();
        prop_assert_eq!(&commands[0].words[1..], [shell::Word { text, glob: false }]);
    }

    #[test]
    fn a_real_shell_sees_the_same_words(words in r#"([ab #$]|\\[ a"'$\n]|'[a "\\;$]{0,3}'|"([a ';|$]|\\[a"\\$\n]){0,3}"){0,6}"#) {
        let line = format!("printf '<%s>' start {words}");
        if let Ok([command]) = shell::parse(&line).as_deref() {
            let ours: String = command.words[2..].iter().flat_map(|word| ["<", &word.text, ">"]).collect();
            let theirs = Command::new("sh").args(["-c", &line]).output().unwrap().stdout;
            prop_assert_eq!(ours, String::from_utf8(theirs).unwrap());
        }
    }
}

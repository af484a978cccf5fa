use std::{fs, os::unix::fs::symlink};

use super::{known_paths::User, *};

/// A user whose home and project lie in a temporary folder, as they do in every test.
struct Scratch {
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scratch {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for (name, text) in [("work/file", "work"), ("user/notes", "notes")].iter().chain(files) {
            fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
            fs::write(root.join(name), text).unwrap();
        }
        Self { root, _folder: folder }
    }

    fn as_user<T>(&self, work: impl FnOnce(User) -> T) -> T {
        work(User { variable: &|name| (name == "HOME").then(|| self.root.join("user").display().to_string()) })
    }

    fn sandbox(&self) -> Sandbox {
        let mut sandbox = self.as_user(|user| user.sandbox());
        sandbox.allow_writes_and_sockets(&self.root.join("work"));
        sandbox
    }

    /// Those of these shell lines that succeed in the folder `work`.
    fn succeeding<'a>(&self, sandbox: &Sandbox, lines: &[&'a str]) -> Vec<&'a str> {
        let succeeds = |line: &&str| {
            let mut shell = sandbox.command("sh");
            shell.args(["-c", line]).current_dir(self.root.join("work"));
            sandbox.enter(|| shell.output()).unwrap().unwrap().status.success()
        };
        lines.iter().copied().filter(succeeds).collect()
    }
}

#[test]
fn a_command_works_in_its_folder_and_changes_nothing_outside() {
    let scratch = Scratch::with(&[]);
    let allowed = ["mkdir a && mv file a/b && rm -r a", "cat ../user/notes >/dev/null", "sleep 9 & kill $!"];
    assert_eq!(scratch.succeeding(&scratch.sandbox(), &allowed), allowed);
    let refused = [
        "echo x >../user/notes",
        "touch ../user/new",
        "touch ../new",
        "rm ../user/notes",
        "mv ../user/notes .",
        "ln ../user/notes hard",
        "ln -s ../user/notes soft && echo x >soft",
    ];
    assert_eq!(scratch.succeeding(&scratch.sandbox(), &refused), [""; 0]);
    assert_eq!(fs::read_to_string(scratch.root.join("user/notes")).unwrap(), "notes");
}

#[test]
fn keys_are_hidden_wherever_they_are_linked_from_and_what_is_beside_them_is_not() {
    let files = [".ssh/id_ed25519", ".ssh/id_ed25519.pub", ".config/gh/hosts.yml", ".config/git/ignore", "dotfiles/id"];
    let files = files.map(|name| format!("user/{name}"));
    let scratch = Scratch::with(&files.each_ref().map(|name| (name.as_str(), "text")));
    symlink("../dotfiles/id", scratch.root.join("user/.ssh/id_rsa")).unwrap();
    let lines = files.each_ref().map(|name| format!("cat ../{name}"));
    let read = scratch.succeeding(&scratch.sandbox(), &lines.each_ref().map(String::as_str));
    assert_eq!(read, ["cat ../user/.ssh/id_ed25519.pub", "cat ../user/.config/git/ignore"]);
    let judged = files.map(|name| scratch.sandbox().access(&scratch.root.join(name)));
    assert_eq!(judged, [Access::Hidden, Access::Read, Access::Hidden, Access::Read, Access::Hidden]);
}

#[cfg(target_os = "linux")]
#[test]
fn an_outside_process_is_neither_signalled_nor_read() {
    let scratch = Scratch::with(&[]);
    let mut outsider = Command::new("cat").stdin(std::process::Stdio::piped()).spawn().unwrap();
    let lines = [format!("cat /proc/{}/environ", outsider.id()), format!("kill -0 {}", outsider.id())];
    let stopped = if support().unwrap().iter().any(|gap| gap.contains("signal")) { 1 } else { 2 };
    let lines: Vec<_> = lines.iter().take(stopped).map(String::as_str).collect();
    assert_eq!(scratch.succeeding(&scratch.sandbox(), &lines), [""; 0]);
    assert!(outsider.wait().unwrap().success());
}

#[test]
fn a_folder_that_is_swapped_for_a_link_opens_nothing() {
    let scratch = Scratch::with(&[("work/part/file", "")]);
    let mut sandbox = scratch.as_user(|user| user.sandbox());
    sandbox.allow_writes_and_sockets(&scratch.root.join("work/part"));
    fs::remove_dir_all(scratch.root.join("work/part")).unwrap();
    symlink("../user", scratch.root.join("work/part")).unwrap();
    assert_eq!(scratch.succeeding(&sandbox, &["touch part/new"]), [""; 0]);
}

#[test]
fn npm_settings_are_hidden_only_with_a_token_and_then_have_a_copy_without_it() {
    let registry = "registry=http://127.0.0.1:4873/\n";
    let plain = Scratch::with(&[("user/.npmrc", registry)]);
    assert_eq!(plain.sandbox().access(&plain.root.join("user/.npmrc")), Access::Read);
    assert_eq!(plain.as_user(|user| user.settings_without_logins()), []);

    let logged_in = Scratch::with(&[("user/.npmrc", &format!("//127.0.0.1:4873/:_authToken=made-up\r\n{registry}"))]);
    assert_eq!(logged_in.sandbox().access(&logged_in.root.join("user/.npmrc")), Access::Hidden);
    assert_eq!(logged_in.as_user(|user| user.settings_without_logins())[0].1, registry);
}

#[test]
fn a_profile_for_macos_has_the_deepest_rule_last_and_no_path_in_its_code() {
    let mut sandbox = Sandbox::default();
    sandbox.set(Path::new("/nowhere/\") (allow default"), Access::Write);
    sandbox.set(Path::new("/nowhere"), Access::Hidden);
    let arguments: Vec<_> = seatbelt::arguments(&sandbox).into_iter().map(|word| word.into_string().unwrap()).collect();
    assert_eq!(arguments[..3], ["-DP0=/nowhere", "-DP1=/nowhere/\") (allow default", "-p"]);
    let rules: Vec<_> = arguments[3].lines().filter(|line| line.contains("param")).collect();
    let hidden = r#"(deny file-read-data file-write* (subpath (param "P0")))"#;
    assert_eq!(rules, [hidden, r#"(allow file-read-data file-write* (subpath (param "P1")))"#]);
}

#[test]
fn links_are_followed_even_when_they_dangle_or_loop() {
    let Scratch { root, _folder } = Scratch::with(&[("a/b/file", "")]);
    for (link, target) in [("deep", "a/b"), ("dangling", "deep/../new"), ("loop", "loop")] {
        symlink(target, root.join(link)).unwrap();
    }
    for (path, place) in
        [("deep/../x", "a/x"), ("dangling", "a/new"), ("missing/../deep/./y", "a/b/y"), ("loop", "loop")]
    {
        assert_eq!(follow_links(&root.join(path)), root.join(place), "{path}");
    }
}

//! Where well-known programs keep their keys and their caches.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Access, Sandbox, follow_links};
use crate::secrets::is_secret;

// In these tables a path is absolute, or starts with `~` or with a variable that `User::resolve_path` knows the default of.

#[rustfmt::skip]
const KEYS: &[&str] = &[
    "~/.ssh", "GNUPGHOME", "~/.password-store", "XDG_DATA_HOME/keyrings", "~/Library/Keychains",
    "XDG_CONFIG_HOME/sops", "XDG_CONFIG_HOME/op", "~/.vault-token", "~/.pgpass", "~/.my.cnf",
    // Clouds.
    "~/.aws", "AWS_SHARED_CREDENTIALS_FILE", "~/.azure", "CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS", "~/.boto",
    "~/.kube", "KUBECONFIG", "~/.oci", "XDG_CONFIG_HOME/doctl", "~/.fly/config.yml", "XDG_CONFIG_HOME/rclone", "~/.s3cfg",
    "~/.docker/config.json", "XDG_CONFIG_HOME/containers/auth.json", "~/.terraform.d/credentials.tfrc.json",
    "~/.pulumi/credentials.json", "XDG_CONFIG_HOME/.wrangler", "XDG_DATA_HOME/com.vercel.cli",
    // Forges.
    "GH_CONFIG_DIR/hosts.yml", "XDG_CONFIG_HOME/hub", "XDG_CONFIG_HOME/glab-cli", "~/.netrc", "NETRC", "~/.authinfo",
    "~/.git-credentials", "XDG_CONFIG_HOME/git/credentials", "XDG_CONFIG_HOME/github-copilot",
    // Publishing.
    "~/.pypirc", "XDG_CONFIG_HOME/pypoetry/auth.toml", "XDG_DATA_HOME/uv/credentials", "CARGO_HOME/credentials",
    "CARGO_HOME/credentials.toml", "~/.gem/credentials", "XDG_DATA_HOME/gem/credentials", "~/.hex/hex.config",
    "XDG_CONFIG_HOME/composer/auth.json", "~/.composer/auth.json", "XDG_CACHE_HOME/huggingface/token",
    "XDG_CACHE_HOME/huggingface/stored_tokens",
    // Browsers' cookies and passwords.
    "~/.mozilla", "XDG_CONFIG_HOME/google-chrome", "XDG_CONFIG_HOME/chromium", "~/Library/Cookies",
    // Agents.
    "~/.claude.json", "~/.claude.json.backup", "~/.gemini/oauth_creds.json", "~/.gemini/.env", "XDG_DATA_HOME/opencode/auth.json",
    "~/.gemini/settings.json", "~/.gemini/mcp-oauth-tokens.json", "XDG_DATA_HOME/opencode/mcp-auth.json",
    "XDG_CONFIG_HOME/opencode/opencode.json", "XDG_CONFIG_HOME/opencode/opencode.jsonc", "~/.cursor/mcp.json",
    "XDG_CONFIG_HOME/cursor/auth.json", "XDG_CONFIG_HOME/Cursor",
    // What shells load keys from, and what was typed at a prompt.
    "~/.env", "~/.envrc", "~/.secrets", "XDG_CONFIG_HOME/environment.d", "~/.bash_history", "~/.zsh_history", "~/.zhistory",
    "XDG_DATA_HOME/fish/fish_history", "XDG_DATA_HOME/atuin", "~/.python_history", "~/.node_repl_history",
    "~/.psql_history", "~/.mysql_history",
];

/// Shells' start-up files. One is hidden only if it sets a key, since a shell complains of a file that it cannot read.
#[rustfmt::skip]
const SHELL_SETTINGS: &[&str] = &[
    "~/.profile", "~/.bashrc", "~/.bashrc.local", "~/.bash_profile", "~/.bash_login", "~/.bash_aliases", "~/.exports",
    "~/.zshrc", "~/.zshrc.local", "~/.zshenv", "~/.zprofile", "~/.zlogin", "ZDOTDIR/.zshrc", "ZDOTDIR/.zshenv",
    "ZDOTDIR/.zprofile", "XDG_CONFIG_HOME/fish/config.fish", "XDG_CONFIG_HOME/fish/fish_variables",
];

/// The variables that name the presets' own folders. Those are hidden whole, since settings may hold a key, and so may
/// the backups and snapshots beside them.
pub const AGENT_FOLDERS: [&str; 4] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME", "HERMES_HOME", "OPENCLAW_STATE_DIR"];

/// What an agent's commands and tools need from its folder: programs, skills and its shell's set-up.
#[rustfmt::skip]
const NEEDED_BY_AGENTS: &[&str] = &[
    "bin", "cache", "hooks", "local", "node", "packages", "plugins", "session-env", "shell-snapshots", "skills", "tmp",
];

/// The files in `~/.ssh`, other than public keys, that hold no secret and stay readable.
const SSH_SETTINGS: [&str; 3] = ["allowed_signers", "config", "known_hosts"];

/// Settings that say where packages come from, and that are hidden only if they hold a token as well.
#[rustfmt::skip]
const REGISTRY_SETTINGS: &[&str] = &[
    "NPM_CONFIG_USERCONFIG", "~/.yarnrc.yml", "~/.bunfig.toml", "XDG_CONFIG_HOME/pnpm/rc", "~/.m2/settings.xml",
    "~/.gradle/gradle.properties",
];

/// Each program's caches. None of them holds its settings, or a program that is on `PATH`.
#[rustfmt::skip]
const CACHES: &[(&str, &[&str])] = &[
    ("npm", &["~/.npm/_cacache", "XDG_CACHE_HOME/node-gyp"]),
    ("pnpm", &["PNPM_HOME/store", "XDG_CACHE_HOME/pnpm", "XDG_STATE_HOME/pnpm"]),
    ("yarn", &["XDG_CACHE_HOME/yarn", "~/.yarn/berry", "/usr/local/share/.cache/yarn"]),
    ("bun", &["~/.bun/install/cache"]),
    ("deno", &["XDG_CACHE_HOME/deno"]),
    ("python3", &["PIP_CACHE_DIR"]),
    ("uv", &["UV_CACHE_DIR"]),
    ("poetry", &["XDG_CACHE_HOME/pypoetry/cache", "XDG_CACHE_HOME/pypoetry/artifacts"]),
    ("cargo", &["CARGO_HOME/registry", "CARGO_HOME/git"]),
    ("go", &["GOCACHE", "GOPATH/pkg", "GOMODCACHE"]),
    ("mvn", &["~/.m2/repository"]),
    ("java", &["~/.gradle/caches", "~/.gradle/daemon", "~/.gradle/native", "~/.gradle/wrapper", "~/.gradle/.tmp"]),
    ("dotnet", &["~/.nuget/packages"]),
    ("composer", &["XDG_CACHE_HOME/composer"]),
    ("ccache", &["XDG_CACHE_HOME/ccache"]),
    ("sccache", &["XDG_CACHE_HOME/sccache"]),
];

/// The files through which Cargo locks its caches. If it cannot write them, it uses the caches unlocked.
const CARGO_LOCKS: [&str; 2] = ["CARGO_HOME/.package-cache", "CARGO_HOME/.package-cache-mutate"];

/// The devices that stay usable. The others are hidden, since root could read any file through a disk's device.
const DEVICES: [&str; 9] = ["null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts", "fd"];

/// A user's account, as their variables describe it.
#[derive(Clone, Copy)]
pub struct User<'a> {
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

impl User<'_> {
    /// A sandbox that writes only to temporary folders, and reads all but the user's keys.
    pub fn sandbox(self) -> Sandbox {
        let mut sandbox = Sandbox::default();
        sandbox.set(Path::new("/dev"), Access::Hidden);
        for device in DEVICES.map(|name| Path::new("/dev").join(name)).iter().filter(|path| !path.is_symlink()) {
            sandbox.set(device, Access::Write);
        }
        let shared = ["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from);
        for folder in shared.into_iter().chain(self.path_in("TMPDIR")) {
            sandbox.add_temporary(&folder);
        }
        // The folders on `PATH` stay read-only, since a program that a confined command replaced would later run
        // unconfined.
        let programs = (self.variable)("PATH").unwrap_or_default();
        for folder in std::env::split_paths(&programs).filter(|folder| folder.is_absolute()).chain(self.home()) {
            sandbox.protect(&folder);
        }

        let with_token = self.settings_without_logins().into_iter().map(|(file, _)| file);
        let with_key = SHELL_SETTINGS.iter().filter_map(|name| self.resolve_path(name)).filter(|file| sets_key(file));
        let keys = KEYS.iter().flat_map(|name| self.current_and_default_paths(name));
        let is_virtualenv = |path: &PathBuf| path.ends_with(".env") && path.is_dir();
        for path in keys.filter(|path| !is_virtualenv(path)).chain(with_token).chain(with_key) {
            hide(&mut sandbox, &path);
        }
        for folder in AGENT_FOLDERS.iter().flat_map(|name| self.current_and_default_paths(name)) {
            hide_agent_folder(&mut sandbox, &folder);
        }
        for file in self.current_and_default_paths("~/.ssh").flat_map(|folder| entries(&folder)) {
            if file.extension() == Some("pub".as_ref()) || SSH_SETTINGS.iter().any(|name| file.ends_with(name)) {
                sandbox.set(&file, Access::Read);
            }
        }
        sandbox
    }

    /// Lets a sandbox write to the caches of the programs that the user has. They are made first, since Landlock can
    /// grant nothing that is not there.
    pub fn add_caches(self, sandbox: &mut Sandbox) {
        let is_installed = |program: &str| which::which_in(program, (self.variable)("PATH"), "/").is_ok();
        let folders = CACHES.iter().filter(|(program, _)| is_installed(program)).flat_map(|(_, folders)| *folders);
        for folder in folders.filter_map(|name| self.resolve_path(name)) {
            if fs::create_dir_all(&folder).is_ok() {
                sandbox.set(&folder, Access::Write);
            }
        }
        for lock in CARGO_LOCKS.iter().filter_map(|name| self.resolve_path(name)) {
            if fs::File::options().append(true).create(true).open(&lock).is_ok() {
                sandbox.set(&lock, Access::Write);
            }
        }
    }

    /// Each file of registry settings that holds a token, with its text less the tokens.
    pub fn settings_without_logins(self) -> Vec<(PathBuf, String)> {
        let cleaned = |file: PathBuf| {
            let text = fs::read_to_string(&file).ok().filter(|text| text.lines().any(is_login))?;
            Some((file, text.lines().filter(|line| !is_login(line)).flat_map(|line| [line, "\n"]).collect()))
        };
        REGISTRY_SETTINGS.iter().flat_map(|name| self.current_and_default_paths(name)).filter_map(cleaned).collect()
    }

    /// Shows the folder in which Claude Code sets aside the long outputs of its work in `workspace`.
    pub fn show_claudes_outputs(self, sandbox: &mut Sandbox, workspace: &Path) {
        let name =
            follow_links(workspace).to_string_lossy().replace(|letter: char| !letter.is_ascii_alphanumeric(), "-");
        if let Some(projects) = self.resolve_path("CLAUDE_CONFIG_DIR/projects") {
            sandbox.set(&projects.join(name), Access::Read);
        }
    }

    pub fn home(self) -> Option<PathBuf> {
        self.path_in("HOME")
    }

    /// The path that a name such as `~/.npm` or `CARGO_HOME/git` stands for.
    pub fn resolve_path(self, name: &str) -> Option<PathBuf> {
        let (start, rest) = name.split_once('/').unwrap_or((name, ""));
        let folder = match start {
            "" => Some(PathBuf::from("/")),
            "~" => self.home(),
            variable => self.path_in(variable).or_else(|| self.resolve_path(default_of(variable)?)),
        };
        Some(folder?.join(rest).components().collect())
    }

    /// The path that a name stands for, and its default if a variable has moved it, since a key may have been left
    /// there.
    fn current_and_default_paths(self, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
        let only_home = |variable: &str| (self.variable)(variable).filter(|_| variable == "HOME");
        let default = User { variable: &only_home }.resolve_path(name);
        let chosen = self.resolve_path(name);
        default.filter(|default| Some(default) != chosen.as_ref()).into_iter().chain(chosen)
    }

    fn path_in(self, variable: &str) -> Option<PathBuf> {
        let value = (self.variable)(variable).or_else(|| (self.variable)(&variable.to_lowercase()))?;
        std::env::split_paths(&value).next().filter(|path| path.is_absolute())
    }
}

fn default_of(variable: &str) -> Option<&'static str> {
    let is_mac = cfg!(target_os = "macos");
    Some(match variable {
        "XDG_CONFIG_HOME" => "~/.config",
        "XDG_DATA_HOME" => "~/.local/share",
        "XDG_STATE_HOME" => "~/.local/state",
        "XDG_CACHE_HOME" if is_mac => "~/Library/Caches",
        "XDG_CACHE_HOME" => "~/.cache",
        "GNUPGHOME" => "~/.gnupg",
        "CLOUDSDK_CONFIG" => "XDG_CONFIG_HOME/gcloud",
        "GH_CONFIG_DIR" => "XDG_CONFIG_HOME/gh",
        "CLAUDE_CONFIG_DIR" => "~/.claude",
        "CODEX_HOME" => "~/.codex",
        "HERMES_HOME" => "~/.hermes",
        "OPENCLAW_STATE_DIR" => "~/.openclaw",
        "NPM_CONFIG_USERCONFIG" => "~/.npmrc",
        "PNPM_HOME" if is_mac => "~/Library/pnpm",
        "PNPM_HOME" => "XDG_DATA_HOME/pnpm",
        "PIP_CACHE_DIR" => "XDG_CACHE_HOME/pip",
        "UV_CACHE_DIR" if is_mac => "~/.cache/uv",
        "UV_CACHE_DIR" => "XDG_CACHE_HOME/uv",
        "CARGO_HOME" => "~/.cargo",
        "GOPATH" => "~/go",
        "GOCACHE" => "XDG_CACHE_HOME/go-build",
        _ => return None,
    })
}

/// Hides a path, and the files that its entries link to, as they do where a dotfiles manager keeps them.
pub fn hide(sandbox: &mut Sandbox, path: &Path) {
    sandbox.set(path, Access::Hidden);
    for link in entries(path).filter(|entry| entry.is_symlink() && entry.is_file()) {
        sandbox.set(&link, Access::Hidden);
    }
}

pub fn hide_agent_folder(sandbox: &mut Sandbox, folder: &Path) {
    hide(sandbox, folder);
    for name in NEEDED_BY_AGENTS {
        sandbox.set(&folder.join(name), Access::Read);
    }
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// Whether a shell's script gives a variable a secret, even in a line that is commented out.
fn sets_key(script: &Path) -> bool {
    let sets_in_line = |line: &str| {
        // This pairs the name with the value in `NAME=value`, and in fish's `set NAME value` and `NAME:value`.
        let words: Vec<_> = line.split([' ', '\t', '=', ':', '"', '\'']).filter(|word| !word.is_empty()).collect();
        let is_name = |word: &str| word.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
        let is_key = |name: &str, value: &str| !value.contains(['$', '`', '\\']) && is_secret(name, value);
        words.windows(2).any(|pair| is_name(pair[0]) && is_key(pair[0], pair[1]))
            || line.split([' ', '=', '"', '\'']).any(|word| word.contains("://") && is_key("URL", word))
    };
    fs::read(script).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).lines().any(sets_in_line))
}

/// Whether a line of a package manager's settings holds a token or a password.
pub(super) fn is_login(line: &str) -> bool {
    let line = line.to_lowercase();
    ["_auth", "password", "passphrase", "token", "npmauthident", "signingkey"].iter().any(|sign| line.contains(sign))
}

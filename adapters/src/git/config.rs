//! A clone's config: it includes the user's own, and repeats the settings that would otherwise hold only in their
//! checkout.

use std::{collections::BTreeMap, fmt::Write, path::Path};

use super::{Checkout, Result, command::names, files};

/// The keys that a clone does not get, since they describe the user's git folder and not how the user works.
const NOT_CARRIED: [&str; 6] =
    ["core.bare", "core.worktree", "core.repositoryformatversion", "extensions.", "include.", "includeif."];

/// The settings that are written last, so that they override the user's. Git's own clean-up would fail on a borrowed
/// object that the user has since dropped, and an LFS store outside the clone could not be written.
const OVERRIDES: [(&str, &str); 4] =
    [("core.bare", "false"), ("gc.auto", "0"), ("maintenance.auto", "false"), ("lfs.storage", "lfs")];

/// Every value of each key that holds in a checkout, in order.
pub(super) struct Config(BTreeMap<String, Vec<String>>);

impl Config {
    pub(super) fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.last().map(String::as_str)
    }
}

impl Checkout {
    pub(super) fn config(&self) -> Result<Config> {
        let mut config = BTreeMap::<_, Vec<_>>::new();
        let list = self.git("config --list -z --show-scope").env("GIT_DIR", &self.git_dir);
        for pair in names(&list.run()?).chunks_exact(2) {
            let (key, value) = pair[1].split_once('\n').unwrap_or((&pair[1], "true"));
            // The scope `command` holds only the settings that we pass to every call.
            if pair[0] != "command" {
                config.entry(key.to_owned()).or_default().push(value.to_owned());
            }
        }
        Ok(Config(config))
    }

    /// Writes a new clone's config, so that what `theirs` has in `source` holds here too.
    pub(super) fn write_config(&self, source: &Self, theirs: &Config) -> Result<()> {
        let mut text = entry("include.path", &source.common_dir.join("config").to_string_lossy());
        // Git reads the format of a repository from its own file alone.
        text += &entry("core.repositoryformatversion", "1");
        for key in ["extensions.objectformat", "extensions.partialclone"] {
            text.extend(theirs.get(key).map(|value| entry(key, value)));
        }
        self.confined(|| files::replace(&self.git_dir, "config", text.as_bytes()))?;

        // What is still missing came from `config.worktree`, or from an `includeIf` that asks where the repository is.
        let ours = self.config()?;
        for (key, values) in theirs.0.iter().filter(|(key, _)| !NOT_CARRIED.iter().any(|start| key.starts_with(start)))
        {
            let present = ours.0.get(key).map(Vec::as_slice).unwrap_or_default();
            let mut missing: Vec<_> = values.iter().filter(|value| !present.contains(value)).collect();
            if missing.last().copied().or(present.last()) != values.last() {
                missing.extend(values.last());
            }
            text.extend(missing.into_iter().map(|value| entry(key, value)));
        }
        if let Some(path) = theirs.get("core.hookspath").filter(|path| !path.starts_with(['/', '~', '%']))
            && hooks_among_files(theirs).is_none()
        {
            text += &entry("core.hooksPath", &source.root().join(path).to_string_lossy());
        }
        text.extend(OVERRIDES.map(|(key, value)| entry(key, value)));
        self.confined(|| files::replace(&self.git_dir, "config", text.as_bytes()))
    }
}

/// The folder of hooks, if it lies among a checkout's own files.
pub(super) fn hooks_among_files(config: &Config) -> Option<&Path> {
    let path = config.get("core.hookspath")?.trim_start_matches("./");
    let is_plain =
        !path.starts_with(['/', '~', '%']) && path.split('/').all(|name| ![".", "..", ".git"].contains(&name));
    (is_plain && !path.is_empty()).then(|| Path::new(path))
}

/// One setting in the syntax of a config file.
fn entry(key: &str, value: &str) -> String {
    let quoted = |text: &str| format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"));
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let mut text = match section.split_once('.') {
        Some((section, subsection)) => format!("[{section} {}]\n", quoted(subsection)),
        None => format!("[{section}]\n"),
    };
    writeln!(text, "\t{name} = {}", quoted(value)).ok();
    text
}

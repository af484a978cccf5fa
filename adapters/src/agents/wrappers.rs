//! The small programs that get between an agent and its shell, and start each command confined.

use std::{
    fs, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::process::quoted;

/// The wrappers of one run, in a folder that its commands cannot write to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Wrappers {
    folder: PathBuf,
}

/// What the wrappers are made from.
pub struct WrapperParts<'a> {
    /// The command line that confines whatever program is appended to it.
    pub confine: &'a [String],
    /// The command line that confines one shell line from Claude Code, which also starts our own server and hook that
    /// way.
    pub confine_line: &'a [String],
    pub bash: &'a Path,
    pub git: Option<PathBuf>,
    /// The `PATH` of confined commands.
    pub path: &'a str,
}

impl Wrappers {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder }
    }

    pub fn write(&self, parts: &WrapperParts) -> io::Result<()> {
        let confined = |program: &Path| format!("{} {}", quoted(parts.confine), quoted(&[path_text(program)]));
        // A login shell would reset PATH, and its start-up files may export keys.
        write_script(&self.shell(), &format!("{} --noprofile --norc", confined(parts.bash)))?;
        write_script(&self.claude_prefix(), &quoted(parts.confine_line))?;
        if let Some(git) = &parts.git {
            write_script(&self.programs().join("git"), &confined(git))?;
        }
        fs::write(self.claude_env_file(), format!("export PATH={}\n", quoted(&[parts.path.to_owned()])))
    }

    /// The folder with the git wrapper, which goes first on the agent's own `PATH`. Every agent runs git in its
    /// workspace, where the git config may name any program.
    pub fn programs(&self) -> PathBuf {
        self.folder.join("bin")
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The folder with the bash wrapper. It is kept apart from the [programs](Self::programs), since an agent's
    /// launcher may itself be a bash script.
    pub fn shell_folder(&self) -> PathBuf {
        self.folder.join("shell")
    }

    pub(super) fn shell(&self) -> PathBuf {
        self.shell_folder().join("bash")
    }

    pub(super) fn claude_prefix(&self) -> PathBuf {
        self.folder.join("claude-prefix")
    }

    /// The file that restores `PATH`. Claude Code reads it after its snapshot of the user's shell, which sets another.
    pub(super) fn claude_env_file(&self) -> PathBuf {
        self.folder.join("claude-env.sh")
    }

    /// A shell line that runs `line` confined.
    pub(super) fn wrap(&self, line: &str) -> String {
        quoted(&["exec".to_owned(), path_text(&self.shell()), "-c".to_owned(), line.to_owned()])
    }
}

/// The line that the model wrote, given the one that Codex reports having run: a [wrapped](Wrappers::wrap) line,
/// perhaps inside `bash -c`.
pub(super) fn unwrap(reported: &str) -> String {
    let inner = |line: &str| match shlex::split(line).as_deref() {
        Some([exec, shell, flag, line]) if exec == "exec" && shell.ends_with("shell/bash") && flag == "-c" => {
            Some(line.clone())
        }
        _ => None,
    };
    inner(reported).or_else(|| inner(&shlex::split(reported)?.pop()?)).unwrap_or_else(|| reported.to_owned())
}

pub(super) fn path_text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn write_script(path: &Path, command: &str) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(path, format!("#!/bin/sh\nexec {command} \"$@\"\n"))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o700))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_line_is_one_word_of_the_wrappers_and_is_shown_as_it_was(line in r#"[ a가$'"`\\;&|<\n!]{0,16}"#) {
            let wrapped = Wrappers::at("/it's here".into()).wrap(&line);
            prop_assert_eq!(shlex::split(&wrapped).unwrap(), ["exec", "/it's here/shell/bash", "-c", &line]);
            prop_assert_eq!(unwrap(&quoted(&["/bin/bash".into(), "-c".into(), wrapped])), line);
        }
    }
}

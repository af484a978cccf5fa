//! Finds where a card's commits change what its own checks run. Such a check passes on the worker's word.

use std::path::{Component, Path, PathBuf};

use ekiden_adapters::git::{Checkout, OwnCommits};
use ekiden_schemas::Commit;
use serde_json::Value;

use crate::Result;

const INTERPRETERS: [&str; 10] = ["sh", "bash", "dash", "zsh", "python", "python3", "node", "ruby", "perl", "php"];

/// What a command line runs, from the folder that it is started in.
#[derive(Debug, PartialEq, Eq)]
enum Script {
    File(String),
    /// One of the `scripts` of package.json.
    Package(String),
    /// The indented lines below a name, in one of these files.
    Recipe {
        files: &'static [&'static str],
        name: String,
    },
}

/// The files in which the card has changed or removed a script that one of its `checks` runs. `folder` is where they
/// run, from the top of the checkout.
pub(crate) fn changed(
    repository: &Checkout,
    head: &Commit,
    own: &OwnCommits,
    checks: &[String],
    folder: &Path,
) -> Result<Vec<String>> {
    let mut changed = Vec::new();
    for script in checks.iter().flat_map(|line| scripts_of(line)) {
        for file in script.files().into_iter().map(|file| joined(folder, file)) {
            let Some(file) = own.files.iter().find(|changed| Path::new(changed) == file) else { continue };
            let text_at = |commit| Ok(repository.text_at(commit, file)?.and_then(|text| script.text_in(text)));
            let before = own.bases.iter().map(text_at).collect::<Result<Vec<_>>>()?;
            if before.iter().any(Option::is_some) && !before.contains(&text_at(head)?) && !changed.contains(file) {
                changed.push(file.clone());
            }
        }
    }
    Ok(changed)
}

fn scripts_of(line: &str) -> Vec<Script> {
    let words = shlex::split(line).unwrap_or_default();
    let mut operands = words.iter().skip(1).filter(|word| !word.starts_with('-')).cloned();
    let recipes = |files, names: Vec<String>| names.into_iter().map(|name| Script::Recipe { files, name }).collect();
    match words.first().map(String::as_str) {
        Some("npm" | "pnpm" | "yarn" | "bun") => {
            operands.find(|word| word != "run" && word != "run-script").map(Script::Package).into_iter().collect()
        }
        Some("make") => recipes(&["GNUmakefile", "makefile", "Makefile"], operands.collect()),
        Some("just") => recipes(&["justfile", "Justfile", ".justfile"], operands.collect()),
        Some(program) if INTERPRETERS.contains(&program) => operands.next().map(Script::File).into_iter().collect(),
        Some(program) if program.contains('/') => vec![Script::File(program.to_owned())],
        _ => Vec::new(),
    }
}

impl Script {
    fn files(&self) -> Vec<&str> {
        match self {
            Self::File(file) => vec![file],
            Self::Package(_) => vec!["package.json"],
            Self::Recipe { files, .. } => files.to_vec(),
        }
    }

    /// None if the file does not have this script.
    fn text_in(&self, file: String) -> Option<String> {
        match self {
            Self::File(_) => Some(file),
            Self::Package(name) => {
                let package: Value = file.trim_start_matches('\u{feff}').parse().ok()?;
                package["scripts"][name].as_str().map(str::to_owned)
            }
            Self::Recipe { name, .. } => {
                let starts = |line: &&str| {
                    line.split_once(':').is_some_and(|(names, _)| names.split(' ').any(|one| one == name))
                };
                let mut lines = file.lines().filter(|line| !line.trim().is_empty()).skip_while(|line| !starts(line));
                lines.next()?;
                Some(lines.take_while(|line| line.starts_with(['\t', ' '])).collect())
            }
        }
    }
}

fn joined(folder: &Path, file: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in Path::new(file).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_runs_its_program_or_its_first_operand_and_never_a_file_that_it_only_reads() {
        let file = |name: &str| vec![Script::File(name.to_owned())];
        assert_eq!(scripts_of("./ci/run fast"), file("./ci/run"));
        assert_eq!(scripts_of("bash -e 'my check.sh' data.txt"), file("my check.sh"));
        assert_eq!(scripts_of("npm run --silent lint"), [Script::Package("lint".to_owned())]);
        assert_eq!(scripts_of("grep -q done notes.txt"), []);
        assert_eq!(joined(Path::new("apps/web"), "./../../ci/run"), Path::new("ci/run"));
    }

    #[test]
    fn only_the_named_part_of_a_shared_file_is_the_script() {
        let text = |line: &str, file: &str| scripts_of(line)[0].text_in(file.to_owned());
        let makefile = ".PHONY: test\r\nlint test: app\r\n\t./app --test\r\n\r\napp: main.c\r\n\tcc main.c\r\n";
        assert_eq!(text("make test", makefile).as_deref(), Some("\t./app --test"));
        assert_eq!(text("make check", makefile), None);
        assert_eq!(text("yarn test", "\u{feff}{\"scripts\": {\"test\": \"jest\"}}").as_deref(), Some("jest"));
    }
}

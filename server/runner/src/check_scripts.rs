//! Finds where a card's commits change what its own checks run. Such a check passes on the worker's word.
//!
//! It follows package scripts and recipes to the scripts that they plainly start. Changes to the tests are for [`crate::weakened_tests`].

use std::{
    collections::BTreeSet,
    path::{Component, Path, PathBuf},
};

use ekiden_adapters::git::{Checkout, OwnCommits};
use ekiden_schemas::Commit;
use serde_json::Value;

use crate::{Result, recipes};

const SHELLS: [&str; 4] = ["sh", "bash", "dash", "zsh"];
const INTERPRETERS: [&str; 6] = ["python", "python3", "node", "ruby", "perl", "php"];
const MAX_SCRIPTS: usize = 50;

/// What a command line runs, from the folder that it is started in.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Script {
    File(String),
    /// One of the `scripts` of package.json, with those that run before and after it.
    Package(String),
    /// A recipe in the first of these files that exists. With no name, it is the first recipe.
    Recipe {
        files: &'static [&'static str],
        name: Option<String>,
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
    let mut unvisited: Vec<_> = checks.iter().flat_map(|line| scripts_of(line)).collect();
    let mut visited = BTreeSet::new();
    let mut changed = BTreeSet::new();
    while let Some(script) = unvisited.pop().filter(|_| visited.len() < MAX_SCRIPTS && !own.files.is_empty()) {
        if !visited.insert(script.clone()) {
            continue;
        }
        let files: Vec<_> = script.files().into_iter().filter_map(|file| joined(folder, file)).collect();
        let edited: Vec<_> = files.iter().filter(|file| own.files.contains(file)).cloned().collect();
        // What a whole file starts is as likely to be the product as a check.
        let leads_on = !matches!(script, Script::File(_));
        if edited.is_empty() && !leads_on {
            continue;
        }
        let text_at = |commit| -> Result<_> {
            let first = files.iter().find_map(|file| repository.text_at(commit, file).transpose()).transpose()?;
            Ok(first.and_then(|text| script.text_in(text)))
        };
        let before = own.bases.iter().map(text_at).collect::<Result<Vec<_>>>()?;
        if leads_on {
            unvisited.extend(before.iter().flatten().flat_map(|text| scripts_of(text)));
        }
        if !edited.is_empty() && before.iter().any(Option::is_some) && !before.contains(&text_at(head)?) {
            changed.extend(edited);
        }
    }
    Ok(changed.into_iter().collect())
}

fn scripts_of(line: &str) -> Vec<Script> {
    let lines =
        line.lines().map(|line| shlex::split(line.trim_start_matches(['\t', ' ', '@', '-'])).unwrap_or_default());
    let is_separator = |word: &String| ["&&", "||", "|", ";"].contains(&word.as_str());
    lines.flat_map(|words| words.split(is_separator).flat_map(scripts_of_command).collect::<Vec<_>>()).collect()
}

fn scripts_of_command(words: &[String]) -> Vec<Script> {
    let mut words =
        words.iter().map(|word| word.trim_end_matches(';').to_owned()).skip_while(|word| word.contains('='));
    let Some(program) = words.next() else { return Vec::new() };
    let (flags, operands): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('-'));
    let mut operands = operands.into_iter();
    let recipes = |files, names: Vec<String>| {
        let first = names.is_empty().then_some(None);
        names.into_iter().map(Some).chain(first).map(|name| Script::Recipe { files, name }).collect()
    };
    match program.as_str() {
        "npm" | "pnpm" | "yarn" | "bun" => {
            operands.find(|word| word != "run" && word != "run-script").map(Script::Package).into_iter().collect()
        }
        "make" => recipes(&["GNUmakefile", "makefile", "Makefile"], operands.collect()),
        "just" => recipes(&["justfile", "Justfile", ".justfile"], operands.collect()),
        shell if SHELLS.contains(&shell) && flags.iter().any(|flag| !flag.starts_with("--") && flag.contains('c')) => {
            scripts_of(&operands.next().unwrap_or_default())
        }
        name if SHELLS.contains(&name) || INTERPRETERS.contains(&name) => {
            operands.next().map(Script::File).into_iter().collect()
        }
        path if path.contains('/') => vec![Script::File(program)],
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
                let line = |prefix: &str| package["scripts"][format!("{prefix}{name}")].as_str();
                // What `npm init` writes is no check yet.
                line("").filter(|line| !line.contains("no test specified"))?;
                Some([line("pre").unwrap_or_default(), line("")?, line("post").unwrap_or_default()].join("\n"))
            }
            Self::Recipe { name, .. } => recipes::commands_of(&file, name.as_deref()),
        }
    }
}

/// None for a file outside the checkout.
fn joined(folder: &Path, file: &str) -> Option<String> {
    let mut path = PathBuf::from(folder);
    for part in Path::new(file).components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if path.pop() => {}
            Component::Normal(name) => path.push(name),
            _ => return None,
        }
    }
    path.to_str().map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_runs_its_program_or_its_first_operand_and_never_a_file_that_it_only_reads() {
        let file = |name: &str| Script::File(name.to_owned());
        assert_eq!(scripts_of("./ci/run fast"), [file("./ci/run")]);
        assert_eq!(scripts_of("bash -e 'my check.sh' data.txt"), [file("my check.sh")]);
        assert_eq!(
            scripts_of("sh -ec 'CI=1 ./check.sh; true && npm run --silent lint'"),
            [file("./check.sh"), Script::Package("lint".to_owned())]
        );
        assert_eq!(scripts_of("grep -q done notes.txt"), []);
        assert_eq!(joined(Path::new("apps/web"), "./../../ci/run").as_deref(), Some("ci/run"));
        assert_eq!([joined(Path::new(""), "../run"), joined(Path::new(""), "/ci/run")], [None, None]);
    }

    #[test]
    fn only_the_named_part_of_a_shared_file_is_the_script() {
        let text = |line: &str, file: &str| scripts_of(line)[0].text_in(file.to_owned());
        let package = "\u{feff}{\"scripts\": {\"test\": \"jest\", \"pretest\": \"tsc\", \"lint\": \"eslint\"}}";
        assert_eq!(text("yarn test", package).as_deref(), Some("tsc\njest\n"));
    }
}

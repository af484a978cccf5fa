//! Finds where a card's work may have removed tests or switched them off.
//!
//! What is found is only suspect. The check is run again with those files as they were, and that result counts.

use std::{collections::BTreeMap, path::Path};

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{Commit, PathPatterns, protocol::WeakenedTests};

use crate::Result;

/// What keeps a test from running or from failing, in the usual frameworks.
const SWITCHED_OFF: &str = concat!(
    r"[.@_]skip(if|test|unless|now|f)?([ (.]|$)|xfail|expectedFailure|\[ignore|@(ignore|disabled)|\.(only|todo)\(",
    r"|go:build|^[[:space:]]*(xit|xtest|xdescribe|xcontext|skip|pending)([ (]|$)|^[[:space:]]*return;?[[:space:]]*$",
    r"|exit[ (]0|\|\| *true|^[[:space:]]*(#|//).*(assert|expect)",
);

/// The files that tell test runners what to run, and how.
const SETTINGS: &[&str] = &[
    "conftest.py",
    "pytest.ini",
    "pyproject.toml",
    "setup.cfg",
    "tox.ini",
    "package.json",
    ".npmrc",
    ".yarnrc*",
    "jest.config.*",
    "vitest.config.*",
    "vite.config.*",
    ".mocharc*",
    "Cargo.toml",
    "config.toml",
    "nextest.toml",
    ".rspec",
    "phpunit.xml*",
    "pom.xml",
    "build.gradle*",
];

/// The settings in those files that can leave tests out.
const LEAVING_OUT: &str = concat!(
    "ignore|exclude|deselect|addopts|testpaths|norecursedirs|python_(files|functions|classes)|modifyitems",
    r"|pytest_(runtest|session)|exit[ (]0|script-?shell|node-options|test(Match|Regex|NamePattern)|passWithNoTests",
    "|include *[:=]|default-filter|autotests|harness|skipTests|^[[:space:]]*(runner *=|(doc)?test *= *false)",
);

/// A test inside a Rust source file, and the mark that switches one off.
const INLINE_TEST: &str = r"^[[:space:]]*#\[(([a-z_]+::)*(test|rstest)|ignore)";

/// Compares the files on disk in `workspace` with `changed`: the card's files, beside the commit that they come from.
pub(crate) fn find(
    repository: &Checkout,
    workspace: &Checkout,
    changed: &[(Commit, Vec<String>)],
    tests: &PathPatterns,
) -> Result<WeakenedTests> {
    let settings = PathPatterns::new(&SETTINGS.iter().map(ToString::to_string).collect::<Vec<_>>())?;
    let is_rust = |file: &str| Path::new(file).extension().is_some_and(|ending| ending == "rs");
    let mut found = WeakenedTests::default();
    let mut gained_tests = BTreeMap::new();
    for (base, files) in changed {
        let those = |is_wanted: &dyn Fn(&str) -> bool| -> Vec<_> {
            files.iter().filter(|file| is_wanted(file)).cloned().collect()
        };
        let lines = |pattern, files: &[String]| -> Result<_> {
            Ok((
                repository.matching_lines(Some(base), pattern, files)?,
                workspace.matching_lines(None, pattern, files)?,
            ))
        };

        // A new test file has nothing to lose.
        let lengths = repository.line_counts(Some(base), &those(&|file| tests.matches(file)))?;
        let old_tests: Vec<_> = lengths.keys().cloned().collect();
        let new_lengths = workspace.line_counts(None, &old_tests)?;
        let (before, after) = lines(SWITCHED_OFF, &old_tests)?;
        let mut suspects = old_tests;
        suspects.retain(|file| {
            new_lengths.get(file) < lengths.get(file) || after.get(file).map(Vec::len) > before.get(file).map(Vec::len)
        });

        let (before, mut after) = lines(LEAVING_OUT, &those(&|file| settings.matches(file)))?;
        after.retain(|file, lines| before.get(file) != Some(lines));
        // Whoever writes a project's first tests also sets up their runner.
        if !after.is_empty() && repository.files_at(base)?.iter().any(|file| tests.matches(file) || is_rust(file)) {
            suspects.extend(after.into_keys());
        }
        suspects.sort();
        suspects.dedup();
        found.suspects.extend((!suspects.is_empty()).then(|| (base.clone(), suspects)));

        let (before, after) = lines(INLINE_TEST, &those(&is_rust))?;
        for (sign, marks) in [(-1, before), (1, after)] {
            for (file, marks) in marks {
                let running: i64 = marks.iter().map(|mark| if mark.starts_with("#[ignore") { -1 } else { 1 }).sum();
                *gained_tests.entry(file).or_insert(0) += sign * running;
            }
        }
    }
    // Tests that have only moved to another file are not lost.
    if gained_tests.values().sum::<i64>() < 0 {
        gained_tests.retain(|file, gained| *gained < 0 && !tests.matches(file));
        found.in_source_files = gained_tests.into_keys().collect();
    }
    Ok(found)
}

//! Finds where a card's work may have removed tests or switched them off.
//!
//! What is found is only suspect. The check is run again with those files as they were, and that result counts.

use std::{collections::BTreeMap, path::Path};

use ekiden_adapters::git::Checkout;
use ekiden_schemas::{Commit, PathPatterns, protocol::WeakenedTests};

use crate::Result;

/// What keeps a test from running or from failing, in the usual frameworks.
const SWITCHED_OFF: &str = concat!(
    r"[.@_]skip(if|test|unless|now|f)?([^a-z_(]|\([^0-9]|\(?$)|(skip|todo) *: *(true|[^a-z0-9 ])|xfail|expectedFailure",
    r"|\[ignore|@(ignore|disabled)|\.(only|todo)\(|go:build|exit[ (]0|(\|\| *| or +|assert +)true",
    r"|^[[:space:]]*(xit|xtest|xdescribe|xcontext|skip|pending)(\(| +[^= ]|[[:space:]]*$)",
    r"|^[[:space:]]*return;?[[:space:]]*$",
    // What is put around a test's body: a comment, a branch that is never taken, or a handler for its failure.
    r"|^[[:space:]]*(/\*[^*]*$|=begin|#if +0|#define +NDEBUG|if[ (]+(false|0)[ ):])",
    r"|^[[:space:]}]*(catch|except|rescue)([ (:{]|$)|suppress\(",
);

/// The endings of programs. Any other test file is data, which gets shorter whenever an expected result does.
#[rustfmt::skip]
const CODE: &[&str] = &[
    "", "sh", "bash", "bats", "py", "js", "mjs", "cjs", "jsx", "ts", "tsx", "rs", "go", "rb", "java", "kt", "scala", "cs", "swift",
    "c", "cc", "cpp", "php", "ex", "exs", "pl", "t", "lua", "zig", "dart", "hs", "ml", "clj", "jl", "feature",
];

/// The line with which a test begins.
const TEST: &str = concat!(
    r"^[[:space:]]*((async +)?(def|func|(public +)?function) +test|(it|test)(\.[a-z]+)?(\(| +[^a-z=])",
    r"|#\[([a-z_]+::)*(test|rstest)|@(parameterized)?test|\[(fact|theory|test))",
);

/// An assertion that is not in a comment.
const ASSERTION: &str = r"^[[:space:]]*([a-z_($][^#]*)?(assert|expect[ (]|require\.|t\.(error|fatal))";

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
    "CMakeLists.txt",
    "Makefile",
];

/// The settings in those files that can leave tests out.
const LEAVING_OUT: &str = concat!(
    "ignore|exclude|deselect|addopts|testpaths|norecursedirs|python_(files|functions|classes)|modifyitems",
    r"|pytest_(runtest|session)|exit[ (]0|script-?shell|node-options|test(Match|Regex|NamePattern)|passWithNoTests",
    "|include *[:=]|default-filter|autotests|harness|skipTests|-DNDEBUG|^[[:space:]]*(runner *=|(doc)?test *= *false)",
);

/// A test inside a Rust source file, and what switches one off.
const INLINE_TEST: &str = r"^[[:space:]]*#\[(([a-z_]+::)*(test|rstest)|ignore)|^[[:space:]]*// *assert[a-z_]*!";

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

        let mut suspects = reduced_tests(repository, workspace, base, &those(&|file| tests.matches(file)))?;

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
                let running: i64 = marks
                    .iter()
                    .map(|mark| if mark.starts_with("#[ignore") || mark.starts_with("//") { -1 } else { 1 })
                    .sum();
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

/// Those of the test `files` that have fewer tests or assertions than at `base`, or more that are switched off.
fn reduced_tests(repository: &Checkout, workspace: &Checkout, base: &Commit, files: &[String]) -> Result<Vec<String>> {
    let lengths = repository.line_counts(Some(base), files)?;
    // An empty file may be what makes a runner look into its folder, as `__init__.py` is.
    let is_lost_marker = |file: &&String| !lengths.contains_key(*file) && !workspace.root().join(file).exists();
    let mut reduced: Vec<_> = files.iter().filter(is_lost_marker).cloned().collect();
    if !reduced.is_empty() {
        let at_base = repository.files_at(base)?;
        reduced.retain(|file| at_base.contains(file));
    }
    if lengths.is_empty() {
        return Ok(reduced);
    }
    let new_lengths = workspace.line_counts(None, files)?;
    let compare = |pattern| -> Result<_> {
        Ok([repository.matching_lines(Some(base), pattern, files)?, workspace.matching_lines(None, pattern, files)?])
    };
    let (tests, assertions, marks) = (compare(TEST)?, compare(ASSERTION)?, compare(SWITCHED_OFF)?);
    let is_reduced = |file: &String| {
        let [tests_before, tests_now] = lines_in(&tests, file);
        let [asserted_before, asserted_now] = lines_in(&assertions, file);
        let [marks_before, marks_now] = lines_in(&marks, file);
        if !CODE.iter().any(|ending| Path::new(file).extension().unwrap_or_default() == *ending) {
            return !new_lengths.contains_key(file);
        }
        if marks_now.len() > marks_before.len() {
            return true;
        }
        // Its format is unknown, so any line may be a test.
        if tests_before.is_empty() {
            return new_lengths.get(file) < lengths.get(file) || asserted_now.len() < asserted_before.len();
        }
        let has_moved = |test: &&String| {
            let is_new_in = |other: &String| {
                let [before, now] =
                    lines_in(&tests, other).map(|lines| lines.iter().filter(|line| line == test).count());
                now > before
                    && lines_in(&marks, other)[1].len() <= lines_in(&marks, other)[0].len() + marks_before.len()
            };
            tests[1].keys().any(|other| other != file && kind_of(other) == kind_of(file) && is_new_in(other))
        };
        if tests_now.len() < tests_before.len() {
            tests_now.len() + tests_before.iter().filter(has_moved).count() < tests_before.len()
        } else {
            asserted_now.len() < asserted_before.len()
        }
    };
    reduced.extend(lengths.keys().filter(|file| is_reduced(file)).cloned());
    Ok(reduced)
}

/// A file's lines among those that were found before and after the work.
fn lines_in<'a>(found: &'a [BTreeMap<String, Vec<String>>; 2], file: &str) -> [&'a [String]; 2] {
    found.each_ref().map(|by_file| by_file.get(file).map_or(&[][..], Vec::as_slice))
}

/// What runners choose their files by: the ending, and a word in the name.
fn kind_of(file: &str) -> (Option<&str>, bool) {
    let name = file.rsplit('/').next().unwrap_or_default();
    (name.rsplit('.').next(), ["test", "Test", "spec"].iter().any(|word| name.contains(word)))
}

#[cfg(test)]
mod tests {
    use std::{fs, process::Command};

    use super::*;

    const PYTHON: &str = "import calc\n\ndef test_add():\n    got = calc.add(1, 2)\n    assert got == 3\n\ndef test_hi():\n    assert calc.hi()\n";
    const NODE: &str = "test('adds', () => {\n  assert.equal(add(1, 2), 3)\n})\n";

    #[test]
    fn a_test_file_is_suspect_if_it_loses_a_test_or_an_assertion_and_not_if_they_only_move_or_change() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("shop");
        crate::git_host::set(&ekiden_schemas::Home::at(folder.path().join("home")), None);
        let (python, node, other, data) = ("test_calc.py", "calc.test.js", "test_sum.py", "calc.test.js.snap");
        let write = |file: &str, text: &str| fs::write(root.join(file), text).unwrap();
        fs::create_dir(&root).unwrap();
        write(python, PYTHON);
        write(node, NODE);
        write(data, "1\n2\n");
        write("__init__.py", "");
        let commit =
            "git init -q && git add . && git -c user.name=a -c user.email=a@b -c commit.gpgsign=false commit -qm a";
        assert!(Command::new("sh").args(["-c", commit]).current_dir(&root).status().unwrap().success());
        let checkout = Checkout::open(&root).unwrap();
        let edited = |old: &str, new: &str| PYTHON.replace(old, new);
        for (changes, is_suspect) in [
            (vec![(python, edited("def test_add", "@mark.skip\ndef test_add").replace('\n', "\r\n"))], true),
            (vec![(python, edited("def test_add", "def _test_add"))], true),
            (vec![(python, edited("assert got == 3", "pass"))], true),
            (vec![(python, edited("assert got == 3", "# assert got == 3"))], true),
            (vec![(python, edited("== 3", "== 3 or True"))], true),
            (vec![(python, String::new()), (other, edited("test_", "test_other_"))], true),
            (vec![(python, String::new()), ("calc.bak", PYTHON.to_owned())], true),
            (vec![(node, NODE.replace("'adds',", "'adds', { skip: true },"))], true),
            (vec![(node, NODE.replace("  assert", "  // assert"))], true),
            (vec![(python, format!("{PYTHON}    pending = rows.skip(1)\n    self.assertTrue(pending)\n"))], false),
            (vec![(node, NODE.replace("  assert", "  /*\n  assert").replace("})", "  */\n})"))], true),
            (vec![(node, NODE.replace("  assert", "  try {\n  assert").replace("})", "  } catch {}\n})"))], true),
            (vec![(python, edited("    assert calc", "    if False:\n        assert calc"))], true),
            (vec![(node, format!("/**\n * Sums.\n */\n/* Of two. */\n{NODE}"))], false),
            (vec![(data, "1\n".to_owned())], false),
            (vec![(data, String::new())], true),
            (vec![(node, NODE.replace("1, 2", "1, { skip: 2 }"))], false),
            (vec![(python, String::new()), (other, edited("calc", "sum"))], false),
            (vec![(python, edited("got = calc.add(1, 2)\n    assert got", "assert calc.add(1, 2)"))], false),
            (vec![(python, edited("add", "plus").replace('3', "4"))], false),
        ] {
            for (file, text) in [(python, PYTHON), (node, NODE), (other, ""), ("calc.bak", "")] {
                write(file, text);
            }
            for (file, text) in &changes {
                write(file, text);
            }
            let files: Vec<_> = changes.iter().map(|(file, _)| (*file).to_owned()).collect();
            let found = reduced_tests(&checkout, &checkout, &checkout.head().unwrap(), &files).unwrap();
            assert_eq!(found, files[..usize::from(is_suspect)], "{changes:?}");
        }
        fs::remove_file(root.join("__init__.py")).unwrap();
        let gone = ["__init__.py", "test_added_and_removed.py"].map(str::to_owned);
        assert_eq!(reduced_tests(&checkout, &checkout, &checkout.head().unwrap(), &gone).unwrap(), gone[..1]);
    }
}

//! The globs of a card's `files` and `forbidden_files`.

use ekiden_schemas::{Code, text};
use globset::{Glob, GlobSet};

use crate::Result;

/// Globs over paths from the root of the checkout. `*` crosses folders, and a folder stands for all that is in it.
pub(crate) fn compile(patterns: &[String]) -> Result<GlobSet> {
    let mut set = GlobSet::builder();
    let unusable = |error: globset::Error| {
        Code::Invalid.because(format!("{}.", text::head(&error.to_string(), 300))).next("Correct it.")
    };
    for pattern in patterns.iter().map(|pattern| relative(pattern).trim_end_matches('/')) {
        set.add(Glob::new(pattern).map_err(unusable)?).add(Glob::new(&format!("{pattern}/**")).map_err(unusable)?);
    }
    set.build().map_err(unusable)
}

/// A glob without the `./` or `/` that people put before it.
pub(crate) fn relative(pattern: &str) -> &str {
    pattern.trim_start_matches("./").trim_start_matches('/')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_covers_what_a_person_means_by_it() {
        let set = compile(&["*.lock", "./ci/", "/docs"].map(str::to_owned)).unwrap();
        for path in ["Cargo.lock", "web/yarn.lock", "ci/run", "docs/a/b.md"] {
            assert!(set.is_match(path), "{path}");
        }
        assert!(!set.is_match("docs.md") && !set.is_match("src/ci.rs"));
    }
}

//! Paths and globs as people write them.

use std::path::Path;

use globset::{Glob, GlobSet};

use crate::{Code, Refusal, text};

/// Matches paths from the top of a checkout, in any letter case and Unicode form.
///
/// `*` crosses folders, a folder stands for all that is in it, and a bare name counts at any depth. A pattern also
/// matches the path that it spells, since `app/[id]` is a usual name for a folder.
#[derive(Debug)]
pub struct PathPatterns {
    globs: GlobSet,
    subfolder: String,
}

impl PathPatterns {
    pub fn new(patterns: &[String]) -> Result<Self, Refusal> {
        let unusable = |error: globset::Error| {
            Code::Invalid.because(format!("{}.", text::head(&error.to_string(), 300))).next("Correct it.")
        };
        let mut globs = GlobSet::builder();
        for given in patterns {
            let pattern = text::fold(Self::relative(given).trim_end_matches('/'));
            let depth = if given.trim_end_matches('/').contains('/') { "" } else { "**/" };
            let spelled = globset::escape(&pattern).replace('\\', "\\\\");
            for form in [pattern, spelled] {
                for below in ["", "/**"] {
                    globs.add(Glob::new(&format!("{depth}{form}{below}")).map_err(unusable)?);
                }
            }
        }
        Ok(Self { globs: globs.build().map_err(unusable)?, subfolder: String::new() })
    }

    /// Lets each pattern start at this folder too.
    #[must_use]
    pub fn also_from(self, subfolder: &Path) -> Self {
        Self { subfolder: text::fold(&subfolder.to_string_lossy()), ..self }
    }

    pub fn matches(&self, path: &str) -> bool {
        let path = text::fold(path);
        self.globs.is_match(&path)
            || Path::new(&path).strip_prefix(&self.subfolder).is_ok_and(|rest| self.globs.is_match(rest))
    }

    /// A pattern without the `./` or `/` that people put before it.
    pub fn relative(pattern: &str) -> &str {
        pattern.trim_start_matches("./").trim_start_matches('/')
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_a_person_means_by_it() {
        let given = ["*.lock", "./ci/", "/docs", "app/[id]/page.tsx", "Makefile", "\u{bb38}\u{c11c}/a", "spec/**"];
        let patterns = PathPatterns::new(&given.map(str::to_owned)).unwrap().also_from(Path::new("api"));
        let decomposed = "\u{1106}\u{116e}\u{11ab}\u{1109}\u{1165}/a";
        for path in
            ["web/yarn.lock", "ci/run", "docs/a/b.md", "app/[id]/page.tsx", "web/makefile", decomposed, "api/spec/a"]
        {
            assert!(patterns.matches(path), "{path}");
        }
        for path in ["docs.md", "src/ci.rs", "web/docs/a.md", "web/spec/a"] {
            assert!(!patterns.matches(path), "{path}");
        }
    }
}

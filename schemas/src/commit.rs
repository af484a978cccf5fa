//! The id of a git commit.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A commit's full id. It holds only hex digits, so git can never take it for an option.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Commit(String);

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a commit's full id.")]
pub struct NotACommit(String);

impl Commit {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Enough of the id for a person.
    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl TryFrom<String> for Commit {
    type Error = NotACommit;

    fn try_from(id: String) -> Result<Self, NotACommit> {
        let fits = matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        if fits { Ok(Self(id)) } else { Err(NotACommit(id)) }
    }
}

impl FromStr for Commit {
    type Err = NotACommit;

    fn from_str(id: &str) -> Result<Self, NotACommit> {
        id.to_owned().try_into()
    }
}

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

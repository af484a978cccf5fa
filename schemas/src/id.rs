//! Ids, names and times, each a type of its own so that one cannot stand in for another.

use std::{borrow::Cow, fmt, str::FromStr};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// Text that does not have the form of the id or name that was wanted.
#[derive(Debug, thiserror::Error)]
#[error("{given:?} is not {wanted}")]
pub struct BadId {
    given: String,
    wanted: &'static str,
}

impl BadId {
    fn new(given: &str, wanted: &'static str) -> Self {
        Self { given: given.chars().take(80).collect(), wanted }
    }
}

/// Gives a type with `Display` and `FromStr` its JSON form, a string.
macro_rules! json_string {
    ($name:ident, $pattern:expr) => {
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn inline_schema() -> bool {
                true
            }

            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", "pattern": $pattern })
            }
        }
    };
}

macro_rules! hex_id {
    ($(#[$meta:meta])* $name:ident, $prefix:literal, $noun:literal) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl From<u32> for $name {
            fn from(bits: u32) -> Self {
                Self(bits)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, concat!($prefix, "{:08x}"), self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                let wanted = concat!($noun, " id, which is `", $prefix, "` and 8 hex digits");
                hex_after($prefix, text).map(Self).ok_or_else(|| BadId::new(text, wanted))
            }
        }

        json_string!($name, concat!("^", $prefix, "[0-9a-f]{8}$"));
    };
}

fn hex_after(prefix: &str, text: &str) -> Option<u32> {
    let (start, digits) = text.trim().split_at_checked(prefix.len())?;
    let fits = start.eq_ignore_ascii_case(prefix) && digits.len() == 8 && !digits.starts_with('+');
    u32::from_str_radix(digits, 16).ok().filter(|_| fits)
}

hex_id!(
    /// Names a card.
    TaskId, "t_", "a card"
);
hex_id!(
    /// Names one `delegate_task` call and its children.
    DelegationId, "d_", "a delegation"
);
hex_id!(
    /// Names a checkpoint.
    CheckpointId, "c_", "a checkpoint"
);
hex_id!(
    /// Names a decision, rejection or rule.
    ItemId, "s_", "a standing item's"
);
hex_id!(
    /// Names an ACP session.
    SessionId, "a_", "a session's"
);

macro_rules! integer {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(transparent)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    };
}

integer!(
    /// Names a run, and fences the writes of a claim.
    RunId
);
integer!(
    /// An event's place in the order of commits.
    EventId
);
integer!(
    /// Unix seconds.
    Timestamp
);

impl Timestamp {
    /// The time `seconds` later.
    #[must_use]
    pub fn plus(self, seconds: u32) -> Self {
        Self(self.0.saturating_add(seconds.into()))
    }

    /// The seconds from `earlier` until this time, or 0 if it is not earlier.
    pub fn since(self, earlier: Self) -> u64 {
        self.0.saturating_sub(earlier.0).try_into().unwrap_or(0)
    }
}

/// A board's slug: 1 to 64 letters, digits, `-` and `_`, in lower case, starting with a letter or digit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BoardName(String);

impl BoardName {
    const MAX_CHARS: usize = 64;

    /// The nearest slug to a folder's name, short enough to take a numeric suffix.
    pub fn after_folder(folder: &str) -> Self {
        let lower = folder.to_lowercase();
        let words: Vec<_> = lower.split(|c| !Self::allows(c)).filter(|word| !word.is_empty()).collect();
        let slug: String = words.join("-").trim_start_matches(['-', '_']).chars().take(Self::MAX_CHARS - 8).collect();
        Self(if slug.is_empty() { "board".to_owned() } else { slug })
    }

    /// This name with a number after it, for when it is taken.
    #[must_use]
    pub fn numbered(&self, number: u32) -> Self {
        Self(format!("{self}-{number}"))
    }

    /// The slug.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    fn allows(c: char) -> bool {
        c.is_alphanumeric() || matches!(c, '-' | '_')
    }
}

impl Default for BoardName {
    fn default() -> Self {
        Self("default".to_owned())
    }
}

impl fmt::Display for BoardName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for BoardName {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        let slug = text.trim().to_lowercase();
        let fits = slug.starts_with(char::is_alphanumeric)
            && slug.chars().all(Self::allows)
            && slug.chars().count() <= Self::MAX_CHARS;
        let wanted = "a board's name, which is 1 to 64 letters, digits, `-` and `_`";
        if fits { Ok(Self(slug)) } else { Err(BadId::new(text, wanted)) }
    }
}

json_string!(BoardName, "^[^\\s/]{1,64}$");

/// Where comments go: a card's thread, or the board's main channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Thread {
    /// Written `main`.
    Main,
    /// Written as the card's id.
    Card(TaskId),
}

impl Thread {
    /// The card, unless this is the main channel.
    pub fn card(self) -> Option<TaskId> {
        match self {
            Self::Main => None,
            Self::Card(id) => Some(id),
        }
    }
}

impl From<Option<TaskId>> for Thread {
    fn from(card: Option<TaskId>) -> Self {
        card.map_or(Self::Main, Self::Card)
    }
}

impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Main => f.write_str("main"),
            Self::Card(id) => id.fmt(f),
        }
    }
}

impl FromStr for Thread {
    type Err = BadId;

    fn from_str(text: &str) -> Result<Self, BadId> {
        if text.trim().eq_ignore_ascii_case("main") { Ok(Self::Main) } else { text.parse().map(Self::Card) }
    }
}

json_string!(Thread, "^(main|t_[0-9a-f]{8})$");

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn an_id_reads_back_in_any_letter_case() {
        assert_eq!(" T_00AB12CD ".parse::<TaskId>().unwrap().to_string(), "t_00ab12cd");
    }

    #[test]
    fn near_misses_are_not_ids() {
        for text in ["", "t_", "t_1234567", "t_123456789", "d_12345678", "t_+1234567", "t_1234567g", "한_12345678"] {
            assert!(text.parse::<TaskId>().is_err(), "{text}");
        }
    }

    #[test]
    fn any_folder_gives_a_valid_board_name() {
        for (folder, slug) in
            [("My Shop", "my-shop"), ("가게 앱", "가게-앱"), (".dotfiles", "dotfiles"), ("!!", "board")]
        {
            assert_eq!(BoardName::after_folder(folder), slug.parse().unwrap());
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn text_is_an_id_only_in_the_ids_own_form(text in " ?[tT한]_[0-9aFg+한-]{7,9} ?") {
            let form = text.trim().to_lowercase();
            let fits = form.strip_prefix("t_").is_some_and(|hex| hex.len() == 8 && hex.chars().all(|c| c.is_ascii_hexdigit()));
            prop_assert_eq!(text.parse::<TaskId>().ok().map(|id| id.to_string()), fits.then_some(form));
        }

        #[test]
        fn a_board_named_after_any_folder_reads_back(folder in r"(\PC|[İß_ -]){0,80}") {
            let name = BoardName::after_folder(&folder).numbered(99);
            prop_assert_eq!(name.as_str().parse::<BoardName>().ok(), Some(name));
        }
    }
}

//! Parsers of the values that several flags take.

use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::{Map, Value};
use strum::VariantNames;

/// One of an enum's words, which help and completions then list. Pair it with `ignore_case`.
pub(crate) fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|word| word.parse())
}

pub(crate) fn object(text: &str) -> serde_json::Result<Map<String, Value>> {
    serde_json::from_str(text)
}

/// Seconds, or a span such as `5m`.
pub(crate) fn seconds(text: &str) -> Result<u32, &'static str> {
    let span = || humantime::parse_duration(&text.to_lowercase()).ok()?.as_secs().try_into().ok();
    text.parse().ok().or_else(span).ok_or("give seconds, or a span such as 30s, 5m, 2h or 1d")
}

pub(crate) fn dollars(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_start_matches('$').parse::<f64>().ok();
    number.filter(|usd| usd.is_finite() && *usd >= 0.0).ok_or("give dollars, such as 5 or 0.50")
}

/// A repeated flag that was not given leaves its field alone.
pub(crate) fn given<T>(values: Vec<T>) -> Option<Vec<T>> {
    Some(values).filter(|values| !values.is_empty())
}

/// Words that were typed without quotes.
pub(crate) fn sentence(words: &[String]) -> Option<String> {
    ekiden_schemas::text::filled(Some(words.join(" ")))
}

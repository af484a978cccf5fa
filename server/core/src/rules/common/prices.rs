//! What a model request costs. The config's price comes first, then the agent's own figure, then the built-in price.

use std::collections::BTreeMap;

use ekiden_schemas::{
    config::{Config, Price},
    run::Usage,
};

/// Dollars for a million tokens of input, cache reads, cache writes and output.
type Rates = [f64; 4];

/// What the tokens of a model with no known price count for toward a cap, so that the caps hold for it too.
const ASSUMED: Rates = [3.0, 0.3, 3.75, 15.0];

/// The same for a new model of a maker in [`BUILT_IN`], which may well be its dearest.
const ASSUMED_FOR_FLAGSHIPS: Rates = [10.0, 1.0, 12.5, 50.0];
const ASSUMED_FOR_PRO: Rates = [30.0, 30.0, 30.0, 180.0];

/// Past this many tokens of input, a request's input and output cost so many times more.
#[derive(Clone, Copy)]
struct Surcharge {
    above: u64,
    input: f64,
    output: f64,
}

const NONE: Surcharge = Surcharge { above: u64::MAX, input: 1.0, output: 1.0 };
const LONG_GPT: Surcharge = Surcharge { above: 272_000, input: 2.0, output: 1.5 };

/// List prices in December 2026, as Pydantic's genai-prices 0.4.2 (MIT) records them.
#[rustfmt::skip]
const BUILT_IN: &[(&[&str], Rates, Surcharge)] = &[
    (&["claude-fable-5"], [10.0, 1.0, 12.5, 50.0], NONE),
    (&["claude-fable-5-1"], [10.0, 0.25, 12.5, 50.0], NONE),
    (&["claude-fable-5-2", "claude-mythos-5-2"], [8.0, 0.2, 10.0, 40.0], NONE),
    (&["claude-haiku-4-5"], [1.0, 0.1, 1.25, 5.0], NONE),
    (&["claude-haiku-5-5"], [0.1, 0.01, 0.125, 0.5], Surcharge { above: 100_000, input: 5.0, output: 5.0 }),
    (&["claude-opus-4", "claude-opus-4-0", "claude-opus-4-1"], [15.0, 1.5, 18.75, 75.0], NONE),
    (&["claude-opus-4-5", "claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8", "claude-opus-5"], [5.0, 0.5, 6.25, 25.0], NONE),
    (&["claude-opus-5-5", "claude-opus-5-6"], [4.0, 0.2, 5.0, 20.0], NONE),
    (&["claude-sonnet-4", "claude-sonnet-4-0", "claude-sonnet-4-6"], [3.0, 0.3, 3.75, 15.0], NONE),
    (&["claude-sonnet-4-5"], [3.0, 0.3, 3.75, 15.0], Surcharge { above: 200_000, input: 2.0, output: 1.5 }),
    (&["claude-sonnet-5"], [2.0, 0.2, 2.5, 10.0], NONE),
    (&["claude-sonnet-5-5", "claude-sonnet-5-6"], [2.0, 0.1, 2.5, 10.0], NONE),
    (&["gpt-4-1", "o3"], [2.0, 0.5, 2.0, 8.0], NONE),
    (&["gpt-4-1-mini"], [0.4, 0.1, 0.4, 1.6], NONE),
    (&["gpt-5", "gpt-5-codex", "gpt-5-1", "gpt-5-1-codex"], [1.25, 0.125, 1.25, 10.0], NONE),
    (&["gpt-5-mini", "gpt-5-1-codex-mini"], [0.25, 0.025, 0.25, 2.0], NONE),
    (&["gpt-5-nano"], [0.05, 0.005, 0.05, 0.4], NONE),
    (&["gpt-5-2", "gpt-5-2-codex", "gpt-5-3", "gpt-5-3-codex"], [1.75, 0.175, 1.75, 14.0], NONE),
    (&["gpt-5-4"], [2.5, 0.25, 2.5, 15.0], LONG_GPT),
    (&["gpt-5-4-mini"], [0.75, 0.075, 0.75, 4.5], NONE),
    (&["gpt-5-4-nano"], [0.2, 0.02, 0.2, 1.25], NONE),
    (&["gpt-5-4-pro", "gpt-5-5-pro"], [30.0, 30.0, 30.0, 180.0], LONG_GPT),
    (&["gpt-5-5"], [5.0, 0.5, 5.0, 30.0], LONG_GPT),
    (&["gpt-5-6-luna"], [0.2, 0.02, 0.25, 1.2], LONG_GPT),
    (&["gpt-5-6-sol"], [5.0, 0.5, 6.25, 30.0], LONG_GPT),
    (&["gpt-5-6-terra"], [2.0, 0.2, 2.5, 12.0], LONG_GPT),
    (&["gpt-6-astra"], [10.0, 1.0, 12.5, 50.0], LONG_GPT),
    (&["gpt-6-luna"], [0.1, 0.01, 0.125, 0.5], LONG_GPT),
    (&["gpt-6-sol"], [2.0, 0.2, 2.5, 10.0], LONG_GPT),
    (&["gpt-6-1-sol", "gpt-6-2-sol"], [2.0, 0.1, 2.5, 10.0], LONG_GPT),
    (&["gpt-6-1-terra"], [1.0, 0.05, 1.25, 5.0], LONG_GPT),
    (&["gpt-6-2-astra", "gpt-6-3-astra"], [8.0, 0.4, 10.0, 40.0], LONG_GPT),
    (&["o4-mini"], [1.1, 0.275, 1.1, 4.4], NONE),
];

/// Whether some tokens are those of one request. Only then can it be told if that was a long one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Requests {
    One,
    Several,
}

/// None if the model has no known price. `usage.cost_usd` is the agent's own figure.
pub(crate) fn cost(config: &Config, model: Option<&str>, usage: &Usage, requests: Requests) -> Option<f64> {
    let name = model.map(plain_name).unwrap_or_default();
    let built_in = || {
        let (_, rates, long) = BUILT_IN.iter().find(|(names, ..)| names.contains(&name.as_str()))?;
        let is_long = requests == Requests::One && usage.input_tokens > long.above;
        Some(at_rates(usage, *rates, if is_long { *long } else { NONE }))
    };
    configured(&config.prices, &name).map(|rates| at_rates(usage, rates, NONE)).or(usage.cost_usd).or_else(built_in)
}

pub(crate) fn assumed_cost(model: Option<&str>, usage: &Usage) -> f64 {
    let name = model.map(plain_name).unwrap_or_default();
    let rates = match name.split_once('-') {
        Some(("gpt", rest)) if rest.starts_with("oss") => ASSUMED,
        Some(("gpt", rest)) if rest.ends_with("-pro") => ASSUMED_FOR_PRO,
        Some(("gpt" | "claude", _)) => ASSUMED_FOR_FLAGSHIPS,
        _ => ASSUMED,
    };
    at_rates(usage, rates, NONE)
}

fn configured(prices: &BTreeMap<String, Price>, name: &str) -> Option<Rates> {
    let (_, price) = prices.iter().find(|(key, _)| plain_name(key) == name)?;
    Some([price.input, price.cache_read.unwrap_or(price.input), price.cache_write.unwrap_or(price.input), price.output])
}

#[expect(clippy::cast_precision_loss, reason = "counts are far below 2^52")]
fn at_rates(usage: &Usage, [input, cache_read, cache_write, output]: Rates, surcharge: Surcharge) -> f64 {
    let of_input = usage.fresh_input_tokens() as f64 * input
        + usage.cache_read_tokens as f64 * cache_read
        + usage.cache_write_tokens as f64 * cache_write;
    (of_input * surcharge.input + usage.output_tokens as f64 * output * surcharge.output) / 1e6
}

/// A model's name less what providers put around it: their own name, a date, a version, or the size of the context.
fn plain_name(model: &str) -> String {
    let name = model.trim().to_lowercase();
    let name = name.rsplit('/').next().unwrap_or_default();
    let name = name.rsplit("anthropic.").next().unwrap_or_default();
    let name = name.split(['[', '@']).next().unwrap_or_default().trim_end_matches("-v1:0").replace('.', "-");
    let is_date = |end: &str| end.replace('-', "").len() == 8 && end.chars().all(|c| c.is_ascii_digit() || c == '-');
    match name.rfind("-20") {
        Some(at) if is_date(&name[at..]) => name[..at].to_owned(),
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use ekiden_schemas::text;

    use super::*;

    fn million(config: &Config, model: &str, cost_usd: Option<f64>) -> Option<f64> {
        cost(config, Some(model), &Usage { input_tokens: 1_000_000, cost_usd, ..Usage::default() }, Requests::Several)
    }

    #[test]
    fn a_model_is_found_under_each_providers_name_for_it_and_no_other_is_taken_for_it() {
        let config = Config::default();
        for name in [
            "claude-sonnet-4-5-20250929",
            "anthropic/claude-sonnet-4.5",
            "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "Claude-Sonnet-4-5@20250929",
            "claude-sonnet-4-5[1m]",
        ] {
            assert_eq!(million(&config, name, None), Some(3.0), "{name}");
        }
        assert_eq!(million(&config, "gpt-5-2025-08-07", None), Some(1.25));
        assert_eq!(million(&config, "gpt-5-ultra", None), None);
    }

    #[test]
    fn a_new_model_of_a_known_maker_counts_as_one_of_its_dearest() {
        let usage = Usage { output_tokens: 1_000_000, ..Usage::default() };
        let names = ["anthropic/claude-new-9", "gpt-9", "GPT-9-Pro", "gpt-oss-20b", "qwen3-coder"];
        let counted = names.map(|name| text::dollars(assumed_cost(Some(name), &usage)));
        assert_eq!(counted, ["$50.00", "$50.00", "$180.00", "$15.00", "$15.00"]);
    }

    #[test]
    fn the_config_comes_before_the_agent_and_the_agent_before_the_built_in_price() {
        let config: Config = toml::from_str("prices.\"GPT-5.5\" = { input = 0, output = 0 }").unwrap();
        assert_eq!(million(&config, "gpt-5.5", Some(7.0)), Some(0.0));
        assert_eq!(million(&config, "gpt-5", Some(7.0)), Some(7.0));
    }

    #[test]
    fn cached_tokens_and_long_requests_have_rates_of_their_own() {
        let usage =
            Usage { input_tokens: 1_000_000, cache_read_tokens: 500_000, output_tokens: 100_000, ..Usage::default() };
        let of = |requests| cost(&Config::default(), Some("gpt-6.2-sol"), &usage, requests).map(text::dollars);
        assert_eq!([of(Requests::Several), of(Requests::One)], [Some("$2.05".into()), Some("$3.60".into())]);
    }
}

//! Telling a key from a setting.

const SECRET_WORDS: [&str; 8] = ["KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "CREDENTIALS"];

/// Whether a variable holds a key, a token or a password.
pub fn is_secret(name: &str, value: &str) -> bool {
    let is_named_so = name.to_uppercase().split('_').any(|word| SECRET_WORDS.contains(&word));
    is_named_so && !value.is_empty()
}

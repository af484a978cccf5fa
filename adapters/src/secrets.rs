//! Telling a key from a setting, by a variable's name and by the shape of its value.

use std::path::Path;

use percent_encoding::percent_decode_str;
use serde_json::Value;

/// A name with one of these words is a secret's.
const SECRET_WORDS: &[&str] =
    &["KEY", "KEYS", "PASS", "PW", "PWD", "PAT", "AUTH", "AUTHORIZATION", "COOKIE", "SALT", "SIG", "SIGNATURE"];

/// A name is also a secret's if one of its words ends in one of these, as in `PGPASSWORD`.
const SECRET_ENDINGS: &[&str] =
    &["APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL", "CREDENTIALS"];

/// A name that ends in one of these says where a secret is, so only the shape of its value counts.
const LOCATION_WORDS: &[&str] = &["FILE", "PATH", "DIR", "HOME", "SOCK", "URL", "URI"];

/// A name that ends in one of these describes something, and its value may look random: `TOKEN_TYPE`, `GIT_SHA`.
#[rustfmt::skip]
const DESCRIPTIVE_WORDS: &[&str] = &[
    "ENDPOINT", "HOST", "DOMAIN", "REGION", "BUCKET", "ARN",
    "NAME", "USER", "USERNAME", "EMAIL", "PROFILE", "MODEL", "PROVIDER", "TYPE", "MODE", "METHOD", "ALGORITHM", "PREFIX",
    "COMMAND", "HELPER", "ENABLED", "TTL", "TIMEOUT", "EXPIRY", "LENGTH", "LIMIT",
    "ID", "SHA", "COMMIT", "REV", "REVISION", "BRANCH", "TAG", "VERSION", "IMAGE", "DIGEST", "CHECKSUM", "FINGERPRINT",
];

/// Before `KEY`, these make it a key of data: `SORT_KEY=created_at`.
const DATA_KEY_WORDS: &[&str] = &["SORT", "FOREIGN", "PARTITION", "RANGE", "ROUTING", "CACHE", "PROJECT"];

/// What stands where a password would, and protects nothing.
#[rustfmt::skip]
const PLACEHOLDERS: &[&str] = &[
    "true", "false", "yes", "no", "on", "off", "0", "1", "none", "null", "unused", "empty", "dummy", "not-needed",
    "changeme", "change-me", "change_me", "example", "default", "test", "dev", "development", "local",
    "pass", "password", "secret", "root", "admin", "guest", "postgres", "mysql", "redis", "minioadmin", "ollama",
];

/// How services begin their keys.
#[rustfmt::skip]
const KEY_PREFIXES: &[&str] = &[
    "sk-", "sk_live_", "sk_test_", "rk_live_", "whsec_", "gsk_", "xai-", "ghp_", "gho_", "ghu_", "ghs_", "github_pat_",
    "glpat-", "xoxb-", "xoxp-", "xapp-", "AKIA", "AIza", "ya29.", "pypi-Ag", "eyJ",
];

/// Whether a variable holds a key, a token or a password.
pub fn is_secret(name: &str, value: &str) -> bool {
    !secrets_in(name, value).is_empty()
}

/// The texts that would give a variable's secret away, and that can be masked without garbling others.
///
/// Of a URL, only the password or the key is given. A password that could be an ordinary word is given with what
/// stands before it, as in `NAME=word` or `user:word`.
pub fn secrets_in(name: &str, value: &str) -> Vec<String> {
    let value = value.trim();
    if is_placeholder(value) {
        return Vec::new();
    }
    if let Ok(json @ Value::Object(_)) = serde_json::from_str(value) {
        return in_json(name, &json);
    }
    if value.contains("PRIVATE KEY-----") {
        let lines =
            value.split(['\n', '\\']).map(str::trim).filter(|line| line.len() >= 32 && !line.starts_with("-----"));
        return lines.chain([value]).map(str::to_owned).collect();
    }
    let kind = NameKind::of(name);
    let mut found: Vec<_> = value.split([' ', ',', '|']).flat_map(|part| in_address(name, part)).collect();
    // Connection strings, queries, flags and headers.
    let pairs = value.split([' ', ';', '&', '?', ',', '\n']).filter_map(|pair| pair.split_once('='));
    let pairs = pairs.chain(value.lines().filter_map(|header| header.split_once(": ")));
    let pairs = pairs.filter(|(name, value)| NameKind::of(name) == NameKind::Secret && !value.starts_with('='));
    found.extend(pairs.flat_map(|(name, value)| secrets_in(name, value)));
    if value.contains("://") && kind != NameKind::Secret {
        return found;
    }

    let last_word = value.rsplit(' ').next().unwrap_or(value);
    if kind == NameKind::Secret && !is_path(value) {
        found.push(if could_be_prose(value) { format!("{name}={value}") } else { value.to_owned() });
        // The part after `Bearer`.
        if last_word != value && is_key(last_word) {
            found.push(last_word.to_owned());
        }
    } else if has_key_prefix(last_word) || (kind == NameKind::Other && !is_path(last_word) && is_key(last_word)) {
        found.push(last_word.to_owned());
    } else if kind == NameKind::Other && !is_path(value) && is_password(value) {
        found.push(value.to_owned());
    }
    found
}

/// Whether a file's name says that it sets variables, as `.env` does.
pub fn is_dotenv(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with(".env") || path.extension().is_some_and(|extension| extension == "env") || name == ".dev.vars"
}

/// The secrets in a file of settings, such as `.env`, `.npmrc`, YAML, JSON or a bare key.
pub fn secrets_in_file(text: &str) -> Vec<String> {
    if let Ok(json @ Value::Object(_)) = serde_json::from_str(text) {
        return in_json("", &json);
    }
    let in_line = |line: &str| {
        let line = line.trim().trim_start_matches("export ");
        let pair = line.trim_end_matches('=').find('=').map(|at| (&line[..at], &line[at + 1..]));
        let (name, value) = pair.or_else(|| line.split_once(": ")).unwrap_or(("", line));
        let value = value.split(" #").next().unwrap_or(value).trim().trim_matches(['"', '\'']);
        secrets_in(name.trim(), value)
    };
    text.lines().flat_map(in_line).collect()
}

/// Those of them that also look like one. In YAML or JSON, a name such as `key` or `secretKey` often has an ordinary word.
pub fn sure_secrets_in_file(text: &str) -> Vec<String> {
    let is_one_value = |value: &str| !value.contains(char::is_whitespace) && !value.starts_with(['$', '{', '<']);
    let is_odd = |value: &str| {
        is_key(value)
            || is_password(value)
            || (value.len() >= 10
                && class_changes(value) >= 2
                && value.contains(|letter: char| letter.is_ascii_digit()))
    };
    secrets_in_file(text).into_iter().filter(|value| is_one_value(value) && is_odd(value)).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum NameKind {
    Secret,
    Descriptive,
    Other,
}

impl NameKind {
    fn of(name: &str) -> Self {
        let words = words(name);
        let is_secret_word = |word: &String| {
            SECRET_WORDS.contains(&word.as_str()) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending))
        };
        let is_public = words.iter().any(|word| word == "PUBLIC" || word == "PUBLISHABLE");
        let ends_in = |known: &[&str]| words.last().is_some_and(|word| known.contains(&word.as_str()));
        let is_data_key =
            matches!(&words[..], [.., kind, key] if key == "KEY" && DATA_KEY_WORDS.contains(&kind.as_str()));
        if is_public || ends_in(DESCRIPTIVE_WORDS) {
            Self::Descriptive
        } else if words.iter().any(is_secret_word) && !ends_in(LOCATION_WORDS) && !is_data_key {
            Self::Secret
        } else {
            Self::Other
        }
    }
}

/// The words of `snake_case` or `camelCase`, in capitals.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (before, letter) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        if before.is_lowercase() && letter.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_uppercase());
    }
    spaced.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn in_json(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => secrets_in(name, text),
        Value::Array(items) => items.iter().flat_map(|item| in_json(name, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| in_json(name, field)).collect(),
        _ => Vec::new(),
    }
}

/// The password of an address, and the keys that stand as its user or in its path.
fn in_address(name: &str, address: &str) -> Vec<String> {
    let may_lack_scheme = || words(name).iter().any(|word| word == "PROXY" || word == "DSN").then_some(address);
    let Some(rest) = address.split_once("://").map(|(_, rest)| rest).or_else(may_lack_scheme) else {
        return Vec::new();
    };
    let rest = rest.split('?').next().unwrap_or(rest);
    // People leave a `/` or an `@` in a password unescaped, but `host:8080/@scope` has no password.
    let has_port = |login: &str| {
        let before_path = login.split_once('/').map(|(host, _)| host);
        before_path.is_some_and(|host| host.split_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_ok()))
    };
    let (login, place) = rest.rsplit_once('@').filter(|(login, _)| !has_port(login)).unwrap_or(("", rest));
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let segments = place.split('/').skip(1).filter(|segment| !is_uuid(segment));
    let mut found: Vec<_> = segments.chain([user]).filter(|part| is_key(part)).map(str::to_owned).collect();
    if is_placeholder(password) || password == user {
        return found;
    }
    if could_be_prose(password) {
        found.push(format!("{login}@{}", place.split('/').next().unwrap_or(place)));
    } else {
        let decoded = percent_decode_str(password).decode_utf8_lossy();
        if decoded != password {
            found.push(decoded.into_owned());
        }
        found.push(password.to_owned());
    }
    found
}

fn is_placeholder(value: &str) -> bool {
    let is_reference = value.starts_with("${") || (value.starts_with('<') && value.ends_with('>'));
    let is_advice = ["your-", "your_"].iter().any(|start| value.to_ascii_lowercase().starts_with(start));
    value.is_empty() || is_reference || is_advice || PLACEHOLDERS.iter().any(|known| value.eq_ignore_ascii_case(known))
}

/// Whether a value may turn up in a text by chance: it is very short, a small number, or reads as one word.
fn could_be_prose(value: &str) -> bool {
    const LONGEST_WORD: usize = 11;
    let is_number = value.bytes().all(|byte| byte.is_ascii_digit());
    let has_word_case =
        value.bytes().enumerate().all(|(at, byte)| byte.is_ascii_lowercase() || (at == 0 && byte.is_ascii_uppercase()));
    let is_word = has_word_case && is_pronounceable(value);
    value.len() < 6 || (value.len() <= LONGEST_WORD && (is_number || is_word))
}

fn is_pronounceable(text: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphabetic() || "aeiouyAEIOUY".contains(c)).all(|consonants| consonants.len() <= 5)
}

/// Whether a value is a file's path, and not a key in base64 that happens to start with a slash.
fn is_path(value: &str) -> bool {
    let is_base64 = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    ["~/", "./", "../"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && !(is_base64 && value.len() >= 32 && looks_random(value)))
}

/// Whether a value is a key by its shape alone.
fn is_key(value: &str) -> bool {
    let longest_run = value.split(|c: char| !c.is_ascii_alphanumeric()).max_by_key(|run| run.len()).unwrap_or_default();
    let has_digits_within = class_changes(longest_run) >= 3 && longest_run.contains(|c: char| c.is_ascii_digit());
    let is_long_and_odd = longest_run.len() >= 24 && (has_digits_within || !is_pronounceable(longest_run));
    let is_random = is_long_and_odd || (value.len() >= 16 && longest_run.len() >= 12 && looks_random(value));
    has_key_prefix(value) || is_uuid(value) || (is_random && !value.starts_with('-'))
}

fn has_key_prefix(value: &str) -> bool {
    value.len() >= 10 && KEY_PREFIXES.iter().any(|prefix| value.starts_with(prefix))
}

/// Whether a value looks like a password that a person made up: it holds a word such as `secret`, or every kind of
/// character that password rules ask for.
fn is_password(value: &str) -> bool {
    let has = |kind: fn(&char) -> bool| value.chars().any(|c| kind(&c));
    let has_sign = has(|c| "!#$%^&*".contains(*c)) || (value.contains('@') && !value.contains('.'));
    let is_mixed = has(char::is_ascii_lowercase) && has(char::is_ascii_uppercase) && has_sign;
    let says_so = NameKind::of(value) == NameKind::Secret && !value.contains(['.', '/', '=']);
    value.len() >= 8 && !value.contains(char::is_whitespace) && has(char::is_ascii_digit) && (is_mixed || says_so)
}

fn is_uuid(value: &str) -> bool {
    value.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && value.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit())
}

/// Whether a text looks random. Random text switches between digits, small letters and capitals at two places in five,
/// and names do so far less.
fn looks_random(text: &str) -> bool {
    class_changes(text) * 4 >= text.len()
}

/// How often a text switches between digits, small letters and capitals. A capital before a small letter only begins a
/// word, and is not counted.
fn class_changes(text: &str) -> usize {
    let is_change = |pair: &&[u8]| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && (pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
                || (pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase()))
    };
    text.as_bytes().windows(2).filter(is_change).count()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn found(variable: &str) -> Vec<String> {
        let (name, value) = variable.split_once('=').unwrap();
        secrets_in(name, value)
    }

    #[test]
    fn a_setting_is_no_secret() {
        let settings = [
            "NODE_ENV=production",
            "AWS_PROFILE=default",
            "AWS_REGION=ap-northeast-2",
            "CLAUDE_CODE_USE_BEDROCK=1",
            "CLAUDE_CODE_SKIP_BEDROCK_AUTH=true",
            "MAX_THINKING_TOKENS=32000",
            "ANTHROPIC_MODEL=us.anthropic.claude-sonnet-4-5-20250929-v1:0",
            "SMALL=Qwen/Qwen3-235B-A22B-Instruct-2507-FP8",
            "JUDGE=meta-llama/Llama-3.1-70B-Instruct",
            "SSH_AUTH_SOCK=/tmp/ssh-Xq3vB7kLm2Zp/agent.4711",
            "TMPDIR=/var/folders/zz/zyxvpxvq6csfxvn_n0000000000000/T/",
            "GOOGLE_APPLICATION_CREDENTIALS=/home/ann/keys/service.json",
            "PASSWORD_FILE=secrets/db.txt",
            "SIGNING_KEY=~/.ssh/id_ed25519",
            "PWD=/home/ann/src/shop",
            "TOKENIZERS_PARALLELISM=disabled",
            "TOKEN_URL=https://login.test/3f2504e0-4f89-11d3-9a0c-0305e82c3301/oauth2/token",
            "AUTH_TYPE=client_credentials",
            "GIT_SHA=9acad90c1f4e8b7a6d5c4b3a29180f7e6d5c4b3a",
            "AZURE_TENANT_ID=3f2504e0-4f89-11d3-9a0c-0305e82c3301",
            "GIT_AUTHOR_EMAIL=Ann2@example.test",
            "HTTPS_PROXY=http://proxy.corp.test:3128",
            "NO_PROXY=localhost,127.0.0.1,.corp.test",
            "NPM_CONFIG_REGISTRY=https://npm.test:8443/@scope/",
            "PIP_INDEX_URL=https://mirror.test/api/pypi/pypi-remote/simple",
            "ORIGIN=ssh://git@forge.test/shop.git",
            "CFLAGS=-O2 -march=x86-64-v3 -D_FORTIFY_SOURCE=2",
            "JAVA_OPTS=-Xmx2g -XX:MaxRAMPercentage=75",
            "MAIN=AbstractSingletonProxyFactoryBean",
            "POSTGRES_PASSWORD=postgres",
            "DATABASE_URL=postgres://postgres:postgres@localhost:5432/shop",
            "OPENAI_API_KEY=",
        ];
        let taken: Vec<_> = settings.into_iter().filter(|setting| !found(setting).is_empty()).collect();
        assert_eq!(taken, [""; 0]);
    }

    #[test]
    fn a_key_is_known_by_its_name_or_by_its_shape() {
        let keys = [
            "OPENAI_API_KEY=made-up",
            "PGPASSWORD=hunter2",
            "DB_PASS=correct horse battery",
            "apiKey=qzxkvbnmwp",
            "FOO=sk-fake-canary",
            "AWS_ACCESS_KEY_ID=AKIAMADEUPMADEUP0000",
            "AWS_SECRET_ACCESS_KEY=/Jq7rXw2nFe9I/K7mDeNg+bPx4fiCYz8Lk3pQw5E",
            "FOO=9acad90c1f4e8b7a6d5c4b3a29180f7e",
            "FOO=Xq3vB7kLm2Zp9RtY",
            "HEROKU=3f2504e0-4f89-11d3-9a0c-0305e82c3301",
            "FROM_FILE=Xq3vB7kLm2Zp9RtY",
            "DB=Tr0ub4dor&3",
            "STAGING=staging-secret-1234",
        ];
        let missed: Vec<_> = keys.into_iter().filter(|key| found(key) != [key.split_once('=').unwrap().1]).collect();
        assert_eq!(missed, [""; 0]);
    }

    #[test]
    fn only_the_secret_part_is_taken_and_a_word_only_where_it_stands() {
        for (variable, secrets) in [
            ("HTTPS_PROXY=http://ann:s3same-seed@proxy.test:3128", &["s3same-seed"][..]),
            ("https_proxy=ann:s3same/seed@proxy.test:3128", &["s3same/seed"]),
            ("HTTPS_PROXY=http://u:p@proxy.test", &["u:p@proxy.test"]),
            ("DATABASE_URL=postgres://shop:p%40ss-w0rd@db.test/shop?sslmode=require", &["p@ss-w0rd", "p%40ss-w0rd"]),
            ("DATABASE_URL=jdbc:postgresql://db.test/shop?user=ann&password=s3same-seed", &["s3same-seed"]),
            ("CONNECTION=Server=db.test;User Id=ann;Password=s3same-seed", &["s3same-seed"]),
            (
                "SLACK_WEBHOOK_URL=https://chat.test/services/T01/B02/Xq3vB7kLm2Zp9RtYw4Hs6DfG",
                &["Xq3vB7kLm2Zp9RtYw4Hs6DfG"],
            ),
            ("ANTHROPIC_CUSTOM_HEADERS=X-Team: shop\nX-Api-Key: s3same-seed", &["s3same-seed"]),
            (r#"ACCOUNT={"type": "service_account", "client_secret": "s3same-seed"}"#, &["s3same-seed"]),
            ("DB_PASSWORD=sunflower", &["DB_PASSWORD=sunflower"]),
            ("PIN_SECRET=200000", &["PIN_SECRET=200000"]),
        ] {
            assert_eq!(found(variable), secrets, "{variable}");
        }
    }

    #[test]
    fn a_file_of_settings_gives_its_secrets_and_no_more() {
        let key = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQ==";
        let file = format!(
            "# keys\nPORT=8080\nexport API_KEY=\"s3same-1\" # ours\n  password: s3same-2\n//npm.test/:_authToken=s3same-3\n{key}\n"
        );
        assert_eq!(secrets_in_file(&file), ["s3same-1", "s3same-2", "s3same-3", key]);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_long_random_value_is_a_secret_under_any_name(value in "[0-9a-f]{32,64}|[0-9A-Za-z]{32,64}") {
            prop_assert!(is_secret("FOO", &value), "{}", value);
        }

        #[test]
        fn any_value_is_judged(value in r#"(KEY|://|[=:@/ ?&%"{}한a1]){0,16}"#) {
            prop_assert!(secrets_in_file(&value).iter().chain(&secrets_in("PROXY_KEY", &value)).all(|found| !found.is_empty()));
        }
    }
}

//! Finds the key files of the user's projects, since Landlock can hide a file by its path but not by its name.

use std::{
    collections::VecDeque,
    fs,
    path::{Path, PathBuf},
};

use super::known_paths::is_login;
use crate::{
    projects::is_build_output,
    secrets::{is_dotenv, secrets_in_file, sure_secrets_in_file},
};

/// As in `~/code/acme/shop/api`.
pub const PROJECT_DEPTH: usize = 4;
/// These bound the search, and what each confined command pays for the rules. The nearest are found first.
const MAX_ENTRIES: usize = 50_000;
const MAX_FILES: usize = 100;
const MAX_READ_BYTES: u64 = 1 << 20;

/// Folders of a home that hold no projects. On macOS, a look at most of them would ask the user for leave.
const SKIPPED: [&str; 8] = ["Library", "Pictures", "Movies", "Music", "Videos", "Downloads", "snap", "go"];

/// Folders whose files with the names of keys hold made-up ones, or the words of a form.
#[rustfmt::skip]
const MADE_UP: &[&str] = &[
    "test", "tests", "__tests__", "testdata", "fixtures", "spec", "examples", "locales", "i18n", "translations",
];

/// Names of folders end in `/`. A folder called `.env` is a virtualenv.
#[rustfmt::skip]
const ENDINGS: &[&str] = &[
    ".env", ".envrc", ".dev.vars", ".npmrc", ".netrc", ".pypirc", ".pem", ".key", ".p12", ".pfx", ".jks", ".keystore",
    ".tfvars", ".tfstate", ".tfstate.backup", "settings.local.json", "local.settings.json", "secrets/", "credentials/",
];
#[rustfmt::skip]
const STARTS: &[&str] = &[
    ".env.", ".env-", "secrets.", ".secrets", "credentials.", "client_secret", "service-account", "id_rsa", "id_ed25519",
];

/// The files that [hold keys](holds_keys) in these folders, and down to `max_depth` below them. No link is followed.
pub fn key_files<'a>(roots: impl IntoIterator<Item = &'a Path>, max_depth: usize) -> Vec<PathBuf> {
    let mut unvisited: VecDeque<_> = roots.into_iter().map(|root| (root.to_owned(), root, 0)).collect();
    // Each has its own limit, so that the keys of a library's tests crowd out no `.env`.
    let (mut dotenvs, mut others) = (Vec::new(), Vec::new());
    let mut room = MAX_ENTRIES;
    while let Some((folder, root, depth)) = unvisited.pop_front().filter(|_| room > 0) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten().take(room) {
            room -= 1;
            let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
            let found = if is_dotenv(&path) { &mut dotenvs } else { &mut others };
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                let is_skipped =
                    name.starts_with('.') || SKIPPED.contains(&&*name) || is_build_output(&format!("{name}/"));
                unvisited.extend((depth < max_depth && !is_skipped).then_some((path, root, depth + 1)));
            } else if found.len() < MAX_FILES && holds_keys(root, &path) && !found.contains(&path) {
                found.push(path);
            }
        }
    }
    [dotenvs, others].concat()
}

/// Whether the last name in a path says that it holds keys.
pub(crate) fn has_key_name(path: &str) -> bool {
    let name = path.split_inclusive('/').next_back().unwrap_or(path).to_lowercase();
    ENDINGS.iter().any(|ending| name.ends_with(ending))
        || (!name.ends_with('/') && STARTS.iter().any(|start| name.starts_with(start)))
}

/// Whether a file below `root` has such a name, and is no example, source code or certificate, which work may need.
pub(crate) fn holds_keys(root: &Path, file: &Path) -> bool {
    let name = name_of(file);
    if is_example(&name) || !(is_dotenv(file) || has_key_name(&name)) {
        return false;
    }
    match name.rsplit_once('.') {
        _ if file.is_dir() => false,
        _ if is_dotenv(file) => true,
        _ if file.strip_prefix(root).is_ok_and(is_made_up) => false,
        Some((_, "key")) => text_of(file).is_some(),
        Some((_, "tfvars")) => has_sure_secret(file),
        Some((_, "pem")) => text_of(file).is_some_and(|text| text.contains("PRIVATE KEY")),
        Some((_, "npmrc")) => text_of(file).is_some_and(|text| text.lines().any(is_login)),
        Some((stem, "p12" | "pfx" | "jks" | "keystore")) => !stem.contains("trust") && !stem.contains("cacert"),
        Some(("", _) | (_, "json" | "yml" | "yaml" | "toml" | "ini" | "txt" | "csv")) | None => true,
        Some(_) => ENDINGS.iter().any(|ending| name.ends_with(ending)),
    }
}

/// The values in a key file that are to be masked, and kept out of commits.
pub fn secrets_of(file: &Path) -> Vec<String> {
    // Terraform's state is full of ids that look like keys.
    let text = text_of(file).filter(|_| !name_of(file).contains(".tfstate")).unwrap_or_default();
    if is_dotenv(file) { secrets_in_file(&text) } else { sure_secrets_in_file(&text) }
}

/// Whether a key file has a value that can be nothing but a secret.
pub(crate) fn has_sure_secret(file: &Path) -> bool {
    text_of(file).is_some_and(|text| !sure_secrets_in_file(&text).is_empty())
}

/// A file such as `.env`, with no comments, and with an empty value for each secret. None for a file of another kind.
pub fn without_secrets(file: &Path) -> Option<String> {
    let is_npmrc = file.ends_with(".npmrc");
    let text = text_of(file).filter(|_| is_npmrc || is_dotenv(file))?;
    let mut lines = text.lines();
    let mut kept = String::new();
    while let Some(line) = lines.next() {
        let (name, value) = line.split_once('=').unwrap_or_default();
        let mut letters = value.trim_start().chars();
        let open_quote = letters.next().filter(|first| "\"'`".contains(*first) && !letters.as_str().contains(*first));
        if line.trim_start().starts_with('#') || (is_npmrc && is_login(line)) {
            continue;
        }
        if let Some(quote) = open_quote {
            // A value of several lines is most often a key.
            lines.find(|line| line.trim_end().ends_with(quote));
        } else if secrets_in_file(line).is_empty() {
            kept.extend([line, "\n"]);
            continue;
        }
        if !value.trim_matches('=').is_empty() {
            kept.extend([name, "=\n"]);
        }
    }
    Some(kept)
}

/// None for a binary file. A secrets manager may have put a pipe in the file's place, which would keep a reader waiting.
fn text_of(file: &Path) -> Option<String> {
    file.metadata().ok().filter(|found| found.is_file() && found.len() <= MAX_READ_BYTES)?;
    let bytes = fs::read(file).ok().filter(|bytes| !bytes.contains(&0))?;
    Some(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}

/// Whether a relative path lies among a project's tests or the like.
pub(crate) fn is_made_up(path: &Path) -> bool {
    path.iter().any(|name| MADE_UP.iter().any(|word| name.eq_ignore_ascii_case(word)))
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().to_lowercase()
}

fn is_example(name: &str) -> bool {
    ["example", "sample", "template", "dist"].iter().any(|word| name.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folder_with(files: &[(&str, &str)]) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let file = folder.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, text)).unwrap();
        }
        folder
    }

    #[test]
    fn the_files_of_projects_are_found_once_and_examples_and_dependencies_are_left() {
        let wanted = ["code/blog/.env", "code/acme/shop/api/.env.local"];
        let left = ["code/blog/.env.example", "code/blog/node_modules/x/.env", ".cache/x/.env", "a/b/c/d/e/.env"];
        let home = folder_with(&wanted.iter().chain(&left).map(|name| (*name, "")).collect::<Vec<_>>());
        assert_eq!(
            key_files([&home.path().join("code"), home.path()], PROJECT_DEPTH),
            wanted.map(|name| home.path().join(name))
        );
    }

    #[test]
    fn keys_are_told_from_code_and_certificates_of_the_same_name() {
        let keys = [
            ("a/.npmrc", "//mirror/:_authToken=made-up"),
            ("credentials.json", ""),
            ("deploy.PEM", "-----BEGIN RSA PRIVATE KEY-----"),
            ("id_ed25519", ""),
            ("master.key", ""),
            ("release.jks", ""),
            ("terraform.tfstate.backup", ""),
        ];
        let others = [
            ("b/.npmrc", "registry=mirror"),
            ("company-ca.pem", "-----BEGIN CERTIFICATE-----"),
            ("credentials.ts", ""),
            ("id_ed25519.pub", ""),
            ("secrets.example.yml", ""),
            ("secrets.py", ""),
            ("truststore.jks", ""),
            ("talk.key", "PK\0"),
            ("dev.tfvars", "size = 2"),
            ("locales/en/credentials.json", ""),
            ("tests/server.key", ""),
        ];
        let folder = folder_with(&[&keys[..], &others].concat());
        let mut found = key_files([folder.path()], PROJECT_DEPTH);
        found.sort();
        assert_eq!(found, keys.map(|(name, _)| folder.path().join(name)));
    }

    #[test]
    fn ordinary_words_and_references_in_a_key_file_are_no_secrets() {
        let yaml = "secretKey: DATABASE_URL\nkey: payments-service-v2\npassword_reset_subject: Reset your password\n\
            token_header: Authorization\nsecret_key_base: <%= ENV[\"KEY\"] %>\npassword: Zx81-madeup-Qp77\n";
        let state = r#"{"key": "index.html", "ami": "ami-0c55b159cbfafe1f0"}"#;
        let envrc = "export API_TOKEN=$(pass show api2)\nVITE_STORAGE_KEY=shop-cart\n";
        let folder = folder_with(&[("secrets.yml", yaml), ("terraform.tfstate", state), (".envrc", envrc)]);
        assert_eq!(secrets_of(&folder.path().join("secrets.yml")), ["Zx81-madeup-Qp77"]);
        assert_eq!(secrets_of(&folder.path().join("terraform.tfstate")), [""; 0]);
        assert!(!has_sure_secret(&folder.path().join(".envrc")));
    }

    #[test]
    fn a_copy_of_settings_has_all_but_their_secrets() {
        let plain = "PORT=3000\nGREETING=\"it's fine\"\nEMPTY=\nif true; then\n";
        let secret = "# OLD=made-up\nAPI_KEY=made-up-4f9a1c20b7\nDB=postgres://shop:made-up-77c1e0a9@db/shop\n\
            HOOK=https://hooks.slack.com/services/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\n\
            SIGNER=\"-----BEGIN PRIVATE KEY-----\nbWFkZS11cA==\n-----END PRIVATE KEY-----\"\n";
        let text = format!("\u{feff}{plain}{secret}fi\n").replace('\n', "\r\n");
        let folder = folder_with(&[(".env", &text), ("deploy.pem", &text)]);
        let copy = without_secrets(&folder.path().join(".env")).unwrap();
        assert_eq!(copy, format!("{plain}API_KEY=\nDB=\nHOOK=\nSIGNER=\nfi\n"));
        assert_eq!(without_secrets(&folder.path().join("deploy.pem")), None);
    }
}

//! The environment of whatever a run starts. It is an allow-list, so that no key is passed on by accident.

use std::{ffi::OsString, path::Path};

use ekiden_schemas::run::RunKind;

use super::process;
use crate::{home::Home, model::RunRecord};

#[rustfmt::skip]
const INHERITED: &[&str] = &[
    // The user, and paths.
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR",
    "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR",
    "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT", "JAVA_HOME", "NVM_DIR", "PYENV_ROOT", "VIRTUAL_ENV",
    // The locale, with every LC_ variable.
    "LANG", "LANGUAGE", "TZ",
    // Proxies, and the certificates that they need.
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "all_proxy", "no_proxy",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE",
];

/// What agents and checks alike are given.
pub(crate) fn common(home: &Home, run: &RunRecord, folder: &Path) -> Vec<(OsString, OsString)> {
    let mut env: Vec<_> = inherited().collect();
    let mut set = |name: &str, value: OsString| env.push((name.into(), value));
    set("EKIDEN_HOME", home.root().into());
    set("EKIDEN_RUN", run.id.to_string().into());
    set("EKIDEN_BIN", process::binary().into());
    if let Some(card) = run.card.filter(|_| run.kind != RunKind::Child) {
        set("EKIDEN_TASK", card.to_string().into());
        set("EKIDEN_WORKSPACE", folder.into());
    }
    env
}

/// The part of our own environment that is passed on.
pub(crate) fn inherited() -> impl Iterator<Item = (OsString, OsString)> {
    let is_allowed = |name: &str| INHERITED.contains(&name) || name.starts_with("LC_");
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_allowed))
}

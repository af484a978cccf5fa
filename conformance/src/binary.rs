//! Finds the programs under test.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use serde_json::Value;

/// The `ekiden` under test: `$EKIDEN`, else this checkout's, brought up to date.
pub fn binary() -> &'static Path {
    static BINARY: LazyLock<PathBuf> = LazyLock::new(|| match env::var_os("EKIDEN") {
        Some(given) => std::fs::canonicalize(given).expect("EKIDEN names a file"),
        None => build(),
    });
    &BINARY
}

/// The scripted agent, which Cargo builds with this crate's tests.
pub(crate) fn scripted_agent() -> PathBuf {
    let folder = own_folder();
    let beside = if folder.ends_with("deps") { folder.parent().expect("deps is in a folder") } else { &folder };
    beside.join("scripted-agent")
}

fn own_folder() -> PathBuf {
    env::current_exe().expect("a program knows its path").with_file_name("")
}

/// Cargo builds no other package's binary for a test or an example, so ask it to.
fn build() -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(env!("CARGO_MANIFEST_DIR"));
    cargo.args(["build", "--workspace", "--bin", "ekiden", "--message-format", "json-render-diagnostics"]);
    if !cfg!(debug_assertions) {
        cargo.arg("--release");
    }
    // Naming a target like the running one keeps the features, and so the compiled dependencies, the same.
    if own_folder().ends_with("deps") {
        cargo.args(["--quiet", "--test", "blackbox"]);
    } else if own_folder().ends_with("examples") {
        cargo.arg("--examples");
    }
    // Build scripts watch the variables that Cargo set for this program, and would run again.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let output = cargo.stderr(std::process::Stdio::inherit()).output().expect("cargo starts");
    assert!(output.status.success(), "ekiden does not build");
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter(|message| message["target"]["name"] == "ekiden")
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
        .expect("cargo names the binary")
}

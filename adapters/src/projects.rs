//! How the usual kinds of project get their dependencies.

use std::{fs, path::Path};

use toml::{Table, Value};

/// Where every Python tool is made to keep a project's environment.
pub const VIRTUALENV: &str = ".venv";

/// What an install leaves in a checkout that may not ignore it, in the syntax of `.gitignore`.
pub const INSTALLED: [&str; 6] =
    ["node_modules/", ".venv/", "/.pnpm-store/", "*.egg-info/", "__pycache__/", "/.yarn/install-state.gz"];

/// The names of ignored files and folders that a build or a test makes again.
#[rustfmt::skip]
pub const BUILD_OUTPUT: &[&str] = &[
    "node_modules", ".venv", "venv", "target", "build", "dist", "out", "coverage", ".coverage", ".cache", "__pycache__", ".pytest_cache",
    ".mypy_cache", ".ruff_cache", ".tox", ".next", ".nuxt", ".turbo", ".gradle", "obj", "_build", "vendor", "Pods",
    ".pnpm-store", ".terraform", ".dart_tool", ".svelte-kit", ".parcel-cache", ".stack-work", ".zig-cache", "htmlcov", ".nyc_output",
];

/// Those of them that hold other people's code, or a tool's own notes.
pub const NEVER_A_RESULT: &[&str] =
    &["node_modules", ".venv", "venv", ".tox", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];

/// Whether an ignored folder is one of those that people and agents also put their results in.
pub fn may_hold_results(folder: &str) -> bool {
    let mut built = folder.split('/').filter(|name| BUILD_OUTPUT.contains(name));
    built.next().is_some_and(|name| ["out", "dist", "build"].contains(&name)) && built.next().is_none()
}

/// Whether a path lies in a folder of [`BUILD_OUTPUT`].
pub fn is_build_output(path: &str) -> bool {
    path.split('/').any(|name| BUILD_OUTPUT.contains(&name))
}

/// Whether a folder of build output is a cache that still works at another path. `CMake`, Meson and virtualenvs write
/// their own path into theirs.
pub fn can_be_moved(folder: &Path) -> bool {
    const CACHES: [&str; 8] =
        ["target", "node_modules", "build", ".cache", ".gradle", ".turbo", ".mypy_cache", ".ruff_cache"];
    CACHES.iter().any(|name| folder.ends_with(name))
        && !["CMakeCache.txt", "build.ninja", "Makefile", "pyvenv.cfg"].iter().any(|name| folder.join(name).exists())
}

const REQUIREMENTS: [&str; 7] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "test-requirements.txt",
    "requirements/dev.txt",
];

/// The names under which projects list what their tests need.
const TEST_GROUPS: [&str; 4] = ["dev", "test", "tests", "testing"];

/// Each lock file with its install, which changes no tracked file. Of several, the first counts.
const JAVASCRIPT: [(&str, &[&str]); 6] = [
    ("pnpm-lock.yaml", &["pnpm", "install", "--frozen-lockfile", "--config.confirm-modules-purge=false"]),
    ("bun.lock", &["bun", "install", "--frozen-lockfile"]),
    ("bun.lockb", &["bun", "install", "--frozen-lockfile"]),
    // Newer versions of Yarn treat this flag as `--immutable`, which Yarn 1 does not know.
    ("yarn.lock", &["yarn", "install", "--frozen-lockfile"]),
    ("package-lock.json", &["npm", "ci", "--no-audit", "--no-fund"]),
    ("npm-shrinkwrap.json", &["npm", "ci", "--no-audit", "--no-fund"]),
];

/// The commands that install the dependencies of the project in `folder`, in order. `check` is the line that will
/// test it.
pub fn install_commands(folder: &Path, check: Option<&str>) -> Vec<Vec<String>> {
    javascript(folder).into_iter().chain(python(folder, check)).collect()
}

/// The text of the files that say what is to be installed. When it changes, the install is due again.
pub fn manifests(folder: &Path) -> Vec<String> {
    let python = ["uv.lock", "poetry.lock", "pyproject.toml", "setup.py", "setup.cfg"].into_iter().chain(REQUIREMENTS);
    let names = JAVASCRIPT.iter().map(|(lock, _)| *lock).chain(["package.json"]).chain(python);
    names.filter_map(|name| read(folder, name)).collect()
}

fn javascript(folder: &Path) -> Option<Vec<String>> {
    let manifest: serde_json::Value = serde_json::from_str(&read(folder, "package.json")?).ok()?;
    let chosen = manifest["packageManager"].as_str().and_then(|manager| manager.split('@').next());
    let locked = || JAVASCRIPT.iter().filter(|(lock, _)| folder.join(lock).is_file());
    let install = locked().find(|(_, install)| Some(install[0]) == chosen).or_else(|| locked().next());
    let has_dependencies = ["dependencies", "devDependencies"].iter().any(|key| manifest[key].is_object());
    match install {
        Some((_, install)) => Some(words(install)),
        None if has_dependencies => Some(words(&["npm", "install", "--no-package-lock", "--no-audit", "--no-fund"])),
        None => None,
    }
}

fn python(folder: &Path, check: Option<&str>) -> Vec<Vec<String>> {
    let manifest: Table = read(folder, "pyproject.toml").and_then(|text| text.parse().ok()).unwrap_or_default();
    let at = |keys: &[&str]| keys[1..].iter().try_fold(manifest.get(keys[0])?, |value, key| value.get(key));
    let extras = TEST_GROUPS.into_iter().filter(|name| at(&["project", "optional-dependencies", name]).is_some());
    let extras: Vec<_> = extras.collect();
    if folder.join("uv.lock").is_file() {
        let extras = extras.iter().flat_map(|name| ["--extra", name]);
        return vec![words(&["uv", "sync", "--frozen"].into_iter().chain(extras).collect::<Vec<_>>())];
    } else if folder.join("poetry.lock").is_file() {
        return vec![words(&["poetry", "install", "--no-interaction"])];
    }

    let mut wanted: Vec<String> = Vec::new();
    for file in REQUIREMENTS.into_iter().filter(|file| folder.join(file).is_file()) {
        wanted.extend(words(&["--requirement", file]));
    }
    if manifest.contains_key("project") || manifest.contains_key("build-system") || folder.join("setup.py").is_file() {
        // pip only warns of an extra that a setup.py turns out to lack.
        let extras = if manifest.contains_key("project") { extras } else { TEST_GROUPS.to_vec() };
        let package = if extras.is_empty() { ".".to_owned() } else { format!(".[{}]", extras.join(",")) };
        wanted.extend(["--editable".to_owned(), package]);
    }
    if wanted.is_empty() {
        return Vec::new();
    }
    // A pip from before 2025 cannot read these groups itself.
    let grouped = TEST_GROUPS.iter().filter_map(|name| at(&["dependency-groups", name])?.as_array()).flatten();
    wanted.extend(grouped.filter_map(Value::as_str).filter(|name| !name.starts_with('-')).map(str::to_owned));
    // pytest is installed too, since the user's own copy would not see the new environment.
    let is_set_up_for_pytest = at(&["tool", "pytest"]).is_some()
        || ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|file| folder.join(file).is_file());
    if is_set_up_for_pytest || check.is_some_and(|check| check.contains("pytest")) {
        wanted.push("pytest".to_owned());
    }
    let pip = words(&[&format!("{VIRTUALENV}/bin/python"), "-m", "pip", "install", "--quiet"]);
    vec![words(&["python3", "-m", "venv", VIRTUALENV]), [pip, wanted].concat()]
}

/// The text of a regular file. Anything else is skipped: a link could lead to a key, and a FIFO would never end.
fn read(folder: &Path, name: &str) -> Option<String> {
    let file = Some(folder.join(name)).filter(|file| file.symlink_metadata().is_ok_and(|found| found.is_file()))?;
    Some(String::from_utf8_lossy(&fs::read(file).ok()?).trim_start_matches('\u{feff}').to_owned())
}

fn words(command: &[&str]) -> Vec<String> {
    command.iter().copied().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install_of(files: &[(&str, &str)], check: Option<&str>) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        install_commands(folder.path(), check).iter().map(|command| command.join(" ")).collect()
    }

    #[test]
    fn the_lock_file_names_the_installer_and_package_json_settles_a_tie() {
        let installer = |files: &[(&str, &str)]| install_of(files, None)[0].split(' ').next().unwrap().to_owned();
        for (lock, program) in
            [("package-lock.json", "npm"), ("yarn.lock", "yarn"), ("pnpm-lock.yaml", "pnpm"), ("bun.lock", "bun")]
        {
            assert_eq!(installer(&[("package.json", "\u{feff}{}\r\n"), (lock, "")]), program);
        }
        let manifest = ("package.json", r#"{"packageManager": "npm@10.0.0"}"#);
        assert_eq!(installer(&[manifest, ("yarn.lock", ""), ("package-lock.json", "")]), "npm");
        assert_eq!(installer(&[("poetry.lock", "")]), "poetry");
    }

    #[test]
    fn a_python_project_gets_what_its_tests_need() {
        let manifest = (
            "pyproject.toml",
            "[project.optional-dependencies]\r\ntest = []\r\ndocs = []\r\n[dependency-groups]\r\ndev = ['ruff']",
        );
        assert_eq!(install_of(&[manifest, ("uv.lock", "")], None), ["uv sync --frozen --extra test"]);
        let pip =
            ".venv/bin/python -m pip install --quiet --requirement requirements.txt --editable .[test] ruff pytest";
        assert_eq!(
            install_of(&[manifest, ("requirements.txt", "")], Some("pytest -q")),
            ["python3 -m venv .venv", pip]
        );
    }

    #[test]
    fn a_project_with_nothing_to_install_runs_nothing() {
        assert_eq!(install_of(&[("package.json", "{}"), ("pyproject.toml", "[tool.ruff]")], Some("pytest")), [""; 0]);
    }
}

//! The home's `config.toml` and `.env`, read again whenever either changes.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::{Duration, Instant},
};

use ekiden_adapters::{
    agents::{Definition, Preset},
    chat, environment,
    network::Network,
    sandbox::key_search::{PROJECT_DEPTH, key_files, secrets_of},
    secrets::secrets_in,
};
use ekiden_schemas::{
    Code, Home,
    config::{Board, Config, LandingStyle, Price, Sandbox},
    mask::Mask,
    text,
};
use toml::de::DeTable;

use crate::Result;

#[derive(Debug, Default)]
pub struct Settings {
    pub config: Config,
    pub dotenv: BTreeMap<String, String>,
    /// The secrets in the key files of the projects that this process works in.
    project_secrets: Vec<String>,
    mask: OnceLock<Mask>,
}

/// Keeps the last settings that could be read.
#[derive(Default)]
pub struct Cache(Mutex<Cached>);

#[derive(Default)]
struct Cached {
    project_files: BTreeSet<PathBuf>,
    /// By the top of each repository.
    searched_at: BTreeMap<PathBuf, Option<Instant>>,
    boards_listed_at: Option<Instant>,
    settings: Option<(Vec<Stamp>, Arc<Settings>)>,
}

const SEARCH_AGAIN_AFTER: Duration = Duration::from_secs(10);

fn is_due(searched_at: Option<Instant>) -> bool {
    searched_at.is_none_or(|at| at.elapsed() > SEARCH_AGAIN_AFTER)
}

/// Changes whenever a file does: its inode, size and change time.
type Stamp = Option<(u64, u64, i64, i64)>;

impl Cache {
    /// From now on, the keys in the files of this folder are masked too.
    pub fn add_folder(&self, folder: &Path) {
        self.cached().project_files.extend(key_files([folder], 0).into_iter().chain([folder.join(".env")]));
    }

    /// The same, and those below it once they are [searched for](Self::search_repositories).
    pub fn add_repository(&self, top: &Path) {
        self.add_folder(top);
        self.cached().searched_at.entry(top.to_owned()).or_default();
    }

    /// The same for every board's repository. `list` is asked no more often than a repository is searched.
    pub fn add_boards(&self, list: impl FnOnce() -> Result<Vec<PathBuf>>) -> Result<()> {
        if is_due(self.cached().boards_listed_at) {
            list()?.iter().for_each(|top| self.add_repository(top));
            self.cached().boards_listed_at = Some(Instant::now());
        }
        Ok(())
    }

    /// Call this before any text is stored. A call that only reads need not pay for it.
    pub fn search_repositories(&self) {
        let Cached { project_files, searched_at, .. } = &mut *self.cached();
        for (top, at) in searched_at.iter_mut().filter(|(_, at)| is_due(**at)) {
            project_files.extend(key_files([top.as_path()], PROJECT_DEPTH));
            *at = Some(Instant::now());
        }
    }

    fn cached(&self) -> MutexGuard<'_, Cached> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn current(&self, home: &Home) -> Result<Arc<Settings>> {
        let stamp =
            |path| fs::metadata(path).ok().map(|file| (file.ino(), file.size(), file.ctime(), file.ctime_nsec()));
        let mut cached = self.cached();
        let stamps: Vec<_> = [home.config(), home.env_file()].iter().chain(&cached.project_files).map(stamp).collect();
        if let Some((_, settings)) = cached.settings.as_ref().filter(|(known, _)| *known == stamps) {
            return Ok(settings.clone());
        }
        let project_secrets = cached.project_files.iter().flat_map(|file| secrets_of(file)).collect();
        let settings = Arc::new(Settings { project_secrets, ..Settings::load(home)? });
        cached.settings = Some((stamps, settings.clone()));
        Ok(settings)
    }

    /// The current settings, or while they have a mistake, the last good ones.
    pub fn last_good(&self, home: &Home) -> Result<Arc<Settings>> {
        self.current(home)
            .or_else(|mistake| self.cached().settings.as_ref().map(|(_, settings)| settings.clone()).ok_or(mistake))
    }
}

impl Settings {
    /// For a run whose config has been broken since it started. What it was granted is stored with the run, so it can
    /// still finish; what the config would grant, it goes without. What `.env` holds is still masked.
    pub fn strictest(home: &Home) -> Self {
        let dotenv = fs::read_to_string(home.env_file()).ok().and_then(|text| parse_dotenv(&text).ok());
        let mut settings = Self { dotenv: dotenv.unwrap_or_default(), ..Self::default() };
        settings.config.kanban.allowed_checks.clear();
        settings.config.limits.max_tree_size = 0;
        settings
    }

    fn load(home: &Home) -> Result<Self> {
        fn parsed<T: Default>(path: &Path, parse: fn(&str) -> Result<T, String>) -> Result<T> {
            let text = match fs::read_to_string(path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(T::default()),
                Err(error) if error.kind() == io::ErrorKind::InvalidData => Err("it is not UTF-8".to_owned()),
                read => read.map_err(|error| error.to_string()),
            };
            text.and_then(|text| parse(text.trim_start_matches('\u{feff}'))).map_err(|mistake| {
                Code::Invalid
                    .because(format!("{}: {mistake}.", path.display()))
                    .next("Correct the file; no restart is needed.")
            })
        }
        let (config, dotenv) = (parsed(&home.config(), parse_config)?, parsed(&home.env_file(), parse_dotenv)?);
        Ok(Self { config, dotenv, ..Self::default() })
    }

    /// A variable from `.env`, else from our own environment.
    pub fn variable(&self, name: &str) -> Option<String> {
        self.dotenv.get(name).cloned().or_else(|| std::env::var(name).ok())
    }

    /// What an agent's name stands for on this machine.
    pub fn agent(&self, name: &str) -> Result<Definition> {
        Definition::resolve(name, self.config.agents.get(name))
            .map_err(|fault| Code::Unavailable.because(fault.to_string()))
    }

    /// The proxy and certificate variables, of which those in `.env` go first.
    pub fn network(&self) -> Network {
        Network::new(self.dotenv.clone())
    }

    /// Masks the secrets among the variables that the home or a project sets or that a run may be given, and the addresses of
    /// notifications.
    pub fn mask(&self) -> &Mask {
        self.mask.get_or_init(|| {
            let Config { agents, boards, profiles, notify, chat, .. } = &self.config;
            let set = agents.values().map(|agent| &agent.env).chain(boards.values().map(|board| &board.env));
            let set = set.chain([&self.dotenv]).flatten().map(|(name, value)| (name.clone(), value.clone()));
            let inherited =
                std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
            let variables = set.chain(inherited.filter(|(name, _)| self.is_meant_for_runs(name)));
            let addresses = notify.iter().map(|target| ("URL".to_owned(), target.url.clone()));
            let secrets = variables.chain(addresses).flat_map(|(name, value)| secrets_in(&name, &value));
            let secrets = secrets.chain(self.project_secrets.iter().cloned());

            // A password that is part of a name is on show wherever the name is, and the name must go on working.
            let names: Vec<_> = agents.keys().chain(profiles.keys()).collect();
            let secrets = secrets.filter(|secret| !names.iter().any(|name| name.contains(secret)));
            // A chat's token is a secret whatever its variable is called.
            let tokens = chat.iter().flat_map(|chat| chat.app_token_env.iter().chain([&chat.token_env]));
            let tokens = tokens.filter_map(|name| Some(self.variable(name)?.trim().to_owned()));
            Mask::new(secrets.chain(tokens).chain(notify.iter().map(|target| target.url.clone())))
        })
    }

    fn is_meant_for_runs(&self, variable: &str) -> bool {
        let Config { agents, boards, .. } = &self.config;
        let passed = agents.values().map(|agent| &agent.pass_env).chain(boards.values().map(|board| &board.pass_env));
        environment::is_passed(variable)
            || passed.flatten().any(|name| name == variable)
            || Preset::ALL
                .iter()
                .any(|preset| preset.keys().contains(&variable) || preset.inherits().contains(&variable))
    }
}

/// A mistake is given by line and key. The line itself is not quoted, since it may hold a secret.
pub fn parse_config(text: &str) -> Result<Config, String> {
    let describe = |error: &toml::de::Error, key: Option<String>| {
        let before = text.get(..error.span().unwrap_or_default().start).unwrap_or_default();
        let number = before.matches('\n').count();
        let on_line =
            text.lines().nth(number).and_then(|line| line.split_once('=')).map(|(key, _)| key.trim().to_owned());
        let key = key.or(on_line).map(|key| format!(", key `{}`", text::headline(&key))).unwrap_or_default();
        format!("line {}{key}: {}", number + 1, error.message().trim_end())
    };
    let document = toml::Deserializer::parse(text).map_err(|error| describe(&error, None))?;
    let mut config: Config = serde_path_to_error::deserialize(document)
        .map_err(|error| describe(error.inner(), Some(error.path().to_string())))?;
    if let Some((path, mistake)) = first_mistake(&config) {
        return Err(format!("line {}, key `{}`: {mistake}", line_of(text, &path), path.join(".")));
    }

    // Assignees and mentions are compared in lower case, so these names are too.
    config.agents = config.agents.into_iter().map(|(name, agent)| (text::fold(&name), agent)).collect();
    config.profiles = config.profiles.into_iter().map(|(name, profile)| (text::fold(&name), profile)).collect();
    let Config { default_agent, delegation, kanban, profiles, .. } = &mut config;
    let in_profiles = profiles.values_mut().flat_map(|profile| profile.agent.iter_mut().chain(&mut profile.fallback));
    let optional = [default_agent, &mut delegation.profile, &mut kanban.default_assignee].into_iter().flatten();
    optional.chain(in_profiles).chain([&mut kanban.orchestrator_profile]).for_each(|name| *name = text::fold(name));
    Ok(config)
}

/// What the types let through, and where it is.
fn first_mistake(config: &Config) -> Option<(Vec<String>, String)> {
    let at = |path: &[&str], mistake: &dyn ToString| {
        (path.iter().copied().map(str::to_owned).collect(), mistake.to_string())
    };
    let agents = config.agents.keys().map(|name| ("agents", name));
    let mut names = agents.chain(config.profiles.keys().map(|name| ("profiles", name)));
    if let Some((table, name)) = names.find(|(_, name)| name.eq_ignore_ascii_case("person")) {
        return Some(at(
            &[table, name],
            &"`person` stands for a person's review, so no agent or profile can have that name",
        ));
    }
    let bad_glob = |table: &[&str], globs: &[String]| {
        let error = globs.iter().find_map(|glob| globset::Glob::new(glob).err())?;
        Some(at(&[table, &["allowed_checks"]].concat(), &error))
    };
    let bad_path = |table: &[&str], sandbox: &Sandbox| {
        let lists = [("read", &sandbox.read), ("write", &sandbox.write), ("hide", &sandbox.hide)];
        let is_plain = |path: &&String| {
            (path.starts_with('/') || path.starts_with("~/") || *path == "~") && !path.contains(['*', '$'])
        };
        let (key, path) =
            lists.into_iter().find_map(|(key, paths)| Some((key, paths.iter().find(|path| !is_plain(path))?)))?;
        let mistake = format!("`{path}` must start with / or ~/, and have no wildcard or variable");
        Some(at(&[table, &["sandbox", key]].concat(), &mistake))
    };
    let of_boards = || {
        config.boards.iter().find_map(|(slug, board)| {
            let table = ["boards", slug.as_str()];
            let is_bad = |name: &String| name.is_empty() || name.contains(['=', '\0']);
            let bad_name = board.env.keys().chain(&board.pass_env).any(is_bad);
            let bad_name = bad_name
                .then(|| at(&table, &"a variable's name is empty or holds `=`. `pass_env` takes names, `env` values"));
            let of_github = || github_mistake(board).map(|(keys, why)| at(&[&table, keys].concat(), &why));
            bad_name
                .or_else(of_github)
                .or_else(|| bad_glob(&table, &board.allowed_checks))
                .or_else(|| bad_path(&table, &board.sandbox))
        })
    };
    let of_targets = || {
        let mut targets = config.notify.iter().enumerate();
        targets.find_map(|(index, target)| Some(at(&["notify", &index.to_string()], &chat::address(target).err()?)))
    };
    let amounts = [("run_usd", config.budget.run_usd), ("daily_usd", config.budget.daily_usd)];
    let is_amount = |usd: f64| usd.is_finite() && usd >= 0.0;
    if let Some((key, _)) = amounts.iter().find(|(_, usd)| !is_amount(*usd)) {
        return Some(at(&["budget", key], &"give dollars, or 0 for no cap"));
    }
    if config.budget.reserve_percent > 99 {
        return Some(at(&["budget", "reserve_percent"], &"give 0 to 99"));
    }
    let rates =
        |price: &Price| [price.input, price.output].into_iter().chain(price.cache_read).chain(price.cache_write);
    if let Some((model, _)) = config.prices.iter().find(|(_, price)| !rates(price).all(is_amount)) {
        return Some(at(&["prices", model], &"give dollars for a million tokens, from 0 up"));
    }
    let by_pull_request = config.boards.iter().find(|(_, board)| board.landing == Some(LandingStyle::Pr));
    if let Some((slug, _)) = by_pull_request.filter(|_| config.has_shared_store()) {
        return Some(at(
            &["boards", slug.as_str(), "landing"],
            &"with PostgreSQL workers land, and they do so by a push",
        ));
    }
    bad_glob(&["kanban"], &config.kanban.allowed_checks)
        .or_else(|| bad_path(&[], &config.sandbox))
        .or_else(of_boards)
        .or_else(of_targets)
        .or_else(|| chat::bots::first_mistake(&config.chat).map(|(index, why)| at(&["chat", &index.to_string()], &why)))
}

fn github_mistake(board: &Board) -> Option<(&'static [&'static str], &'static str)> {
    if board.auto_merge && board.landing != Some(LandingStyle::Pr) {
        return Some((&["auto_merge"], "it merges pull requests, so it needs `landing = \"pr\"`"));
    }
    if board.workers && board.landing == Some(LandingStyle::Pr) {
        return Some((&["workers"], "workers land by a push, so it cannot be used with `landing = \"pr\"`"));
    }
    // GitHub reads a comma as the end of a label's name.
    if board.github.label.as_ref().is_some_and(|label| label.trim().is_empty() || label.contains(',')) {
        return Some((&["github", "label"], "give the name of one label, with no comma in it"));
    }
    let is_unreadable = board.github.project.as_ref().is_some_and(|project| project.owner_and_number().is_none());
    is_unreadable.then_some((&["github", "project"], "give a Project's number, or \"OWNER/NUMBER\", or its address"))
}

/// The line of the key or the list's item at the end of a path, or else of the last that is found on the way.
fn line_of(text: &str, path: &[String]) -> usize {
    let Ok(document) = DeTable::parse(text) else { return 1 };
    let (mut start, mut value) = (0, path.first().and_then(|table| document.get_ref().get(table.as_str())));
    let mut keys = path.iter().skip(1);
    while let Some(found) = value {
        start = found.span().start;
        let within = found.get_ref();
        value = keys.next().and_then(|key| within.get(key.as_str()).or_else(|| within.get(key.parse::<usize>().ok()?)));
    }
    text[..start].matches('\n').count() + 1
}

fn parse_dotenv(text: &str) -> Result<BTreeMap<String, String>, String> {
    // `dotenvy` reads a file whose lines end in a lone CR as one line.
    let text = &text.replace("\r\n", "\n").replace('\r', "\n");
    // `pa$word` would be read as `pa` and an unset variable, and the key be wrong with no sign of why.
    let has_bare_dollar = |line: &str| {
        let value =
            format!(" {line}").split(" #").next().and_then(|line| Some(line.split_once('=')?.1.trim().to_owned()));
        value.is_some_and(|value| !value.starts_with('\'') && value.replace("\\$", "").replace("${", "").contains('$'))
    };
    if let Some(line) = text.lines().position(has_bare_dollar) {
        return Err(format!(
            "line {} has a `$`: put the value in single quotes, or write ${{NAME}} for a variable",
            line + 1
        ));
    }
    dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(|error| {
        let line = match &error {
            dotenvy::Error::LineParse(part, _) => {
                part.lines().next().and_then(|part| text.lines().position(|line| line.contains(part)))
            }
            _ => None,
        };
        format!("line {} is not NAME=value, or has a value with spaces and no quotes", line.unwrap_or_default() + 1)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_mistake_is_given_by_line_and_key() {
        for (text, start) in [
            ("[limits]\r\n\r\nmax_runing = 2", "line 3, key `limits.max_runing`: unknown field"),
            ("[limits]\nmax_running = 0", "line 2, key `limits.max_running`: invalid value"),
            ("[agents.x]\nkind = \"shell\"", "line 2, key `agents.x.kind`: unknown variant"),
            ("\n[profiles.Person]", "line 2, key `profiles.Person`: "),
            ("[kanban]\nallowed_checks = ['[a']", "line 2, key `kanban.allowed_checks`: "),
            (
                "[[notify]]\nkind = 'json'\nurl = 'http://a'\n[[notify]]\nkind = 'json'\nurl = 'b'",
                "line 4, key `notify.1`: `url`",
            ),
            ("[sandbox]\n\nhide = ['secrets']", "line 3, key `sandbox.hide`: `secrets` must start"),
            ("[boards.shop]\n[boards.shop.sandbox]\nread = ['~/*']", "line 3, key `boards.shop.sandbox.read`: "),
            ("\n[boards.shop]\npass_env = ['A=1']", "line 2, key `boards.shop`: "),
            ("[boards.shop]\nauto_merge = true", "line 2, key `boards.shop.auto_merge`: "),
            ("[boards.shop.github]\nlabel = 'a,b'", "line 2, key `boards.shop.github.label`: "),
            ("[boards.shop.github]\nproject = 'Roadmap'", "line 2, key `boards.shop.github.project`: "),
            ("\ndefault_agent = codex", "line 2, key `default_agent`: "),
        ] {
            let mistake = parse_config(text).unwrap_err();
            assert!(mistake.starts_with(start), "{mistake}");
        }
    }

    #[test]
    fn names_are_read_in_lower_case_and_hermes_name_for_dispatch_works() {
        let config = parse_config("kanban.dispatch_in_gateway = false\n[profiles.Scout]\nagent = \"Codex\"").unwrap();
        assert_eq!((config.profiles["scout"].agent.as_deref(), config.kanban.dispatch), (Some("codex"), false));
    }

    #[test]
    fn dotenv_reads_the_same_with_any_line_end() {
        for end in ["\n", "\r\n", "\r"] {
            let read = parse_dotenv(&["# keys", "A=1", "", "B='two words'", ""].join(end)).unwrap();
            assert_eq!(read, [("A".into(), "1".into()), ("B".into(), "two words".into())].into());
        }
    }

    #[test]
    fn a_mistake_in_dotenv_does_not_quote_the_secret() {
        let mistake = parse_dotenv("A=1\r\nKEY=very secret\r\n").unwrap_err();
        assert!(mistake.starts_with("line 2 ") && !mistake.contains("very"), "{mistake}");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_config_is_read_or_its_mistake_has_a_line(text in r#"([\[\]."'= 한\r\n0]|limits|max_running|agents){0,12}"#) {
            if let Err(mistake) = parse_config(&text) {
                let line = mistake.split([' ', ',', ':']).nth(1).and_then(|number| number.parse::<usize>().ok());
                prop_assert!(line.is_some_and(|line| line <= text.split('\n').count()), "{}", mistake);
            }
        }

        #[test]
        fn a_quoted_key_is_read_as_it_stands_and_no_mistake_shows_one(key in r#"[a한$#={} "]{0,8}"#) {
            prop_assert_eq!(&parse_dotenv(&format!("KEY='{key}'")).unwrap()["KEY"], &key);
            let bare = parse_dotenv(&format!("KEY=sesame{key}"));
            prop_assert!(!bare.is_err_and(|mistake| mistake.contains("sesame")));
        }
    }
}

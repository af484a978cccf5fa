//! Judging a shell command line, one simple command at a time.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use ekiden_schemas::checks;

use super::{
    Judgement, git, gravest,
    paths::{Access, Bounds},
    programs,
    shell::{self, Command, Joint, Unsupported, Word},
    unknown,
};

/// Variables that change how a check reports or finds its modules, and start no other program.
const VARIABLES: &[&str] = &[
    "CI",
    "NO_COLOR",
    "FORCE_COLOR",
    "TERM",
    "LANG",
    "LC_ALL",
    "TZ",
    "RUST_BACKTRACE",
    "RUST_LOG",
    "CARGO_TERM_COLOR",
    "NODE_ENV",
    "PYTHONPATH",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONUNBUFFERED",
];

/// Limits that keep the work for one line small. A here-document, which may be a whole file, counts as no word.
const MAX_FOLDERS: usize = 16;
const MAX_WORDS: usize = 2000;
const MAX_SHELLS: u8 = 2;

/// Judges a line that starts in `folder`.
pub(super) fn judge(line: &str, folder: &Path, bounds: &Bounds<'_>) -> Judgement {
    Site { bounds, folder, shells: 0 }.line(line)
}

/// Where a command runs.
#[derive(Clone, Copy)]
pub(super) struct Site<'a> {
    pub(super) bounds: &'a Bounds<'a>,
    pub(super) folder: &'a Path,
    /// How many `sh -c` it is inside.
    shells: u8,
}

impl<'a> Site<'a> {
    fn line(self, line: &str) -> Judgement {
        let commands = shell::parse(line).or_else(|Unsupported(what)| {
            unknown(format!(
                "A command with {what} cannot be checked. Write plain commands, with text in single quotes."
            ))
        })?;
        if commands
            .iter()
            .map(|command| command.words.len() + command.reads.len() + command.writes.len())
            .sum::<usize>()
            > MAX_WORDS
        {
            return unknown("The command is too long to check. Split it.");
        }
        // A `cd` may fail, or run in a subshell. Only behind its `&&` is the folder certain.
        let mut visited = BTreeSet::from([self.folder.to_owned()]);
        let mut possible = visited.clone();
        let mut judgements = Vec::new();
        for (index, command) in commands.iter().enumerate() {
            if matches!(command.after, Joint::Sequence | Joint::Or) {
                possible.clone_from(&visited);
            }
            let mut entered = BTreeSet::new();
            for folder in &possible {
                judgements.push(self.inside(folder).command(command, &mut entered));
            }
            let is_awaited = commands.get(index + 1).is_some_and(|next| next.after == Joint::And);
            if !entered.is_empty() && is_awaited && !matches!(command.after, Joint::Or | Joint::Pipe) {
                possible.clear();
            }
            possible.extend(entered.iter().cloned());
            visited.extend(entered);
            if visited.len() > MAX_FOLDERS {
                judgements.push(unknown("The command changes folder too often to check. Split it."));
                break;
            }
        }
        gravest(judgements)
    }

    fn command(self, command: &Command, entered: &mut BTreeSet<PathBuf>) -> Judgement {
        let outcome = match &command.words[..] {
            [cd, folder] if cd.text == "cd" => self.enter(folder).map(|folder| entered.extend([folder])),
            words => self.program(words),
        };
        gravest([outcome, self.touch(&command.reads, Access::Read), self.touch(&command.writes, Access::Write)])
    }

    fn program(self, words: &[Word]) -> Judgement {
        let is_check = |words: &[Word]| {
            let words: Vec<_> = words.iter().map(|word| word.text.as_str()).collect();
            checks::is_allowed(&words, self.bounds.policy.allowed_checks)
        };
        let bare = unwrapped(words);
        let Some((program, arguments)) = bare.split_first() else { return Ok(()) };
        if is_check(words) || is_check(bare) {
            return gravest([self.bounds.within(self.folder), self.read_arguments(arguments, Access::Read)]);
        }
        let name =
            ["/usr/bin/", "/bin/"].iter().find_map(|bin| program.text.strip_prefix(bin)).unwrap_or(&program.text);
        match (name, arguments) {
            ("sh" | "bash" | "zsh", [flag, line])
                if matches!(&*flag.text, "-c" | "-lc") && self.shells < MAX_SHELLS =>
            {
                Site { shells: self.shells + 1, ..self }.line(&line.text)
            }
            ("git", _) => git::judge(arguments, self),
            _ => programs::judge(name, arguments, self),
        }
    }

    /// The folder that a `cd` leads to. Some agents' shells stay there, so it must be in the workspace.
    pub(super) fn enter(self, folder: &Word) -> Judgement<PathBuf> {
        if folder.glob || folder.text.starts_with('-') {
            return unknown("Name the folder in full.");
        }
        let place = self.bounds.locate(self.folder, Path::new(&folder.text))?;
        self.bounds.within(&place).map(|()| place)
    }

    pub(super) fn inside<'b>(self, folder: &'b Path) -> Site<'b>
    where
        'a: 'b,
    {
        Site { folder, ..self }
    }

    pub(super) fn touch<'w>(self, words: impl IntoIterator<Item = &'w Word>, access: Access) -> Judgement {
        gravest(words.into_iter().map(|word| self.bounds.check_word(self.folder, word, access)))
    }

    /// Takes every argument for a path that is read, and whatever could be a path within an option.
    pub(super) fn read_arguments(self, arguments: &[Word], access: Access) -> Judgement {
        let paths: Vec<_> = arguments
            .iter()
            .flat_map(|word| {
                let text = word.text.as_str();
                let candidates = match text.strip_prefix('-') {
                    None => vec![text],
                    Some(long) if long.starts_with('-') => {
                        long.split_once('=').map(|(_, value)| value).into_iter().collect()
                    }
                    Some(short) => {
                        let letters = short.bytes().take_while(u8::is_ascii_alphabetic).take(8).count();
                        (1..=letters).map(|skipped| &short[skipped..]).filter(|rest| !rest.is_empty()).collect()
                    }
                };
                candidates.into_iter().map(|text| Word { text: text.to_owned(), glob: word.glob })
            })
            .collect();
        self.touch(&paths, access)
    }
}

/// A command without its harmless variables and its `timeout`.
fn unwrapped(mut words: &[Word]) -> &[Word] {
    let is_harmless = |word: &Word| word.text.split_once('=').is_some_and(|(name, _)| VARIABLES.contains(&name));
    loop {
        words = match words {
            [variable, rest @ ..] if is_harmless(variable) => rest,
            [timeout, limit, rest @ ..]
                if timeout.text == "timeout" && limit.text.starts_with(|c: char| c.is_ascii_digit()) =>
            {
                rest
            }
            _ => return words,
        };
    }
}

/// The first argument that is one of these options: a short one in a cluster, or a long one however abbreviated.
pub(super) fn find_option<'w>(arguments: &'w [Word], options: &[&str]) -> Option<&'w str> {
    arguments.iter().map(|word| word.text.as_str()).find(|argument| {
        let name = argument.split('=').next().unwrap_or_default();
        let is_long = name.starts_with("--");
        options.iter().any(|option| match option.as_bytes() {
            [b'-', letter] => !is_long && name.starts_with('-') && name.as_bytes().contains(letter),
            [b'-', b'-', ..] => is_long && name.len() > 2 && option.starts_with(name),
            _ => name == *option,
        })
    })
}

/// Objects to the first of these options.
pub(super) fn without(program: &str, arguments: &[Word], options: &[&str]) -> Judgement {
    find_option(arguments, options)
        .map_or(Ok(()), |option| unknown(format!("`{program}` with `{option}` needs approval.")))
}

/// The arguments that are not options.
pub(super) fn operands(arguments: &[Word]) -> Vec<&Word> {
    let (mixed, rest) =
        arguments.split_at(arguments.iter().position(|word| word.text == "--").unwrap_or(arguments.len()));
    mixed.iter().filter(|word| word.text == "-" || !word.text.starts_with('-')).chain(rest.iter().skip(1)).collect()
}

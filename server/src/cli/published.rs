//! The reference of the command line, which is made from its help.

use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};

use super::command::Cli;

const INTRODUCTION: &str = "\
# The command line

This page is generated from `ekiden --help`.

- Results go to stdout; warnings, notices, errors and progress go to stderr.
- With `--json`, stdout is the reply object of the [tool](tools.md) that was called, a refusal too. A command that is
  given several ids prints one line for each, and `watch` one for each event.
- The exit code is 0, 1 for a refusal or for work that failed, or 2 for a mistake in the command line.
- On a terminal you are a person, who may do everything; one of the three streams may be redirected. Anywhere else you
  are an agent, unless you give `--as-person`.
- Control characters in anyone's text are spelt out. Only `export` and a piped `kanban diff` are left as they are.

| Variable | |
|---|---|
| `EKIDEN_HOME`, `EKIDEN_BOARD` | Stand in for `--home` and `--board`. An empty one counts as unset |
| `EKIDEN_LOG` | How much is logged to stderr: `off`, `error`, `warn` (the default), `info`, `debug` or `trace` |
| `NO_COLOR` | Turns colour off |

These flags go anywhere on the line:
";

#[test]
fn the_published_command_reference_is_fresh() {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let mut page = INTRODUCTION.to_owned() + &arguments(root.get_arguments().filter(|flag| flag.is_global_set()));
    describe_below(&root, "ekiden", &mut page);
    crate::tools::published::check("docs/cli.md", &page);
}

#[test]
fn every_example_in_the_help_is_a_valid_command_line() {
    fn check(command: &Command) -> usize {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default().replace("\\\n", "");
        let examples: Vec<_> = help.lines().filter(|line| line.starts_with("  ekiden ")).collect();
        for example in &examples {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| !["|", ">"].contains(&&**word));
            Cli::command().try_get_matches_from(words).unwrap_or_else(|error| panic!("{example}\n{error}"));
        }
        examples.len() + command.get_subcommands().map(check).sum::<usize>()
    }
    let mut whole = Cli::command();
    whole.build();
    assert!(check(&whole) > 10);
}

fn describe_below(parent: &Command, path: &str, page: &mut String) {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (level, path) = (if path == "ekiden" { "##" } else { "###" }, format!("{path} {}", command.get_name()));
        let about = command.get_long_about().or(command.get_about()).unwrap_or_else(|| panic!("{path} has no help"));
        writeln!(page, "\n{level} `{path}`\n\n{}.", about.to_string().trim_end_matches('.')).unwrap();
        *page += &arguments(command.get_arguments().filter(|argument| !argument.is_global_set()));
        if let Some(after) = command.get_after_help().map(ToString::to_string) {
            let (remarks, examples) = after.split_once("Examples:\n").unwrap_or((&after, ""));
            if !remarks.is_empty() {
                writeln!(page, "\n{}", remarks.trim_end()).unwrap();
            }
            if !examples.is_empty() {
                let lines: Vec<_> = examples.lines().map(|line| line.strip_prefix("  ").unwrap_or(line)).collect();
                writeln!(page, "\n```sh\n{}\n```", lines.join("\n")).unwrap();
            }
        }
        describe_below(command, &path, page);
    }
}

fn arguments<'a>(arguments: impl Iterator<Item = &'a Arg>) -> String {
    let rows: String = arguments.filter(|flag| !flag.is_hide_set() && flag.get_id() != "help").map(row).collect();
    if rows.is_empty() { rows } else { format!("\n| Argument | |\n|---|---|\n{rows}") }
}

fn row(argument: &Arg) -> String {
    let mut help = argument.get_help().unwrap_or_else(|| panic!("{argument} has no help")).to_string();
    if argument.get_action().takes_values() {
        let words: Vec<_> =
            argument.get_possible_values().iter().map(|word| format!("`{}`", word.get_name())).collect();
        if !words.is_empty() {
            write!(help, ": {}", words.join(", ")).unwrap();
        }
        if let [default] = argument.get_default_values() {
            write!(help, " [default: {}]", default.display()).unwrap();
        }
    }
    format!("| `{argument}` | {} |\n", help.replace('|', "\\|"))
}

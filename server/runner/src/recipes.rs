//! Reads from a Makefile or a justfile what decides whether one of its recipes fails.

use std::collections::BTreeSet;

/// These lines bear on every recipe.
const GLOBAL_SETTINGS: [&str; 6] = ["SHELL", ".SHELLFLAGS", "MAKEFLAGS", ".IGNORE", ".ONESHELL", "set shell"];

struct Rule<'a> {
    names: Vec<&'a str>,
    needs: Vec<&'a str>,
    commands: Vec<&'a str>,
}

/// The commands of the recipe and of those that it needs, with the variables that they use. Rules that build a file are
/// left out, since they change with every new source file. None if there is no such recipe.
pub(crate) fn commands_of(file: &str, name: Option<&str>) -> Option<String> {
    let file = file.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace("\\\n", " ");
    let rules = rules_of(&file);
    let rules_for = |name: &str| -> Vec<_> { rules.iter().filter(|rule| rule.names.contains(&name)).collect() };
    let name =
        name.or_else(|| rules.iter().flat_map(|rule| &rule.names).copied().find(|name| !name.starts_with('.')))?;
    rules_for(name).first()?;
    let phony: Vec<_> = rules_for(".PHONY").iter().flat_map(|rule| &rule.needs).collect();

    let builds_file =
        |name: &str| rules_for(name).iter().any(|rule| rule.needs.iter().any(|need| need.contains(['$', '.'])));

    let mut lines = Vec::new();
    let mut unvisited = vec![name];
    let mut visited = BTreeSet::new();
    while let Some(name) = unvisited.pop() {
        if !visited.insert(name) {
            continue;
        }
        for rule in rules_for(name) {
            lines.extend(&rule.commands);
            unvisited.extend(
                rule.needs
                    .iter()
                    .filter(|need| phony.contains(need) || (rule.commands.is_empty() && !builds_file(need))),
            );
        }
    }
    let commands = lines.join("\n");
    let is_used = |line: &str| {
        let variable =
            line.split_once('=').and_then(|(left, _)| left.trim_end_matches([':', '?', '+', ' ']).rsplit(' ').next());
        variable.is_some_and(|name| {
            [format!("$({name})"), format!("${{{name}}}"), format!("{{{{{name}}}}}")]
                .iter()
                .any(|usage| commands.contains(usage))
        })
    };
    let is_global = |line: &str| GLOBAL_SETTINGS.iter().any(|setting| line.contains(setting));
    lines.extend(file.lines().filter(|line| !line.starts_with(['\t', '#']) && (is_global(line) || is_used(line))));
    Some(lines.join("\n"))
}

fn rules_of(file: &str) -> Vec<Rule<'_>> {
    let mut rules: Vec<Rule> = Vec::new();
    for line in file.lines().filter(|line| !line.trim().is_empty() && !line.trim().starts_with('#')) {
        if line.starts_with(['\t', ' ']) {
            rules.last_mut().into_iter().for_each(|rule| rule.commands.push(line));
        } else if let Some((names, rest)) = line.split_once(':').filter(|(_, rest)| !rest.starts_with('=')) {
            let rest = rest.split('#').next().unwrap_or_default();
            let (needs, command) = rest.split_once(';').map_or((rest, None), |(needs, command)| (needs, Some(command)));
            rules.push(Rule {
                names: names.split_whitespace().collect(),
                needs: needs.split_whitespace().collect(),
                commands: command.into_iter().collect(),
            });
        }
    }
    rules
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAKEFILE: &str = "RUN := pytest\r\nOBJECTS = a.o\r\n.PHONY: test lint\r\n\r\ntest: lint app ## All\r\n\t$(RUN) -q\r\n\r\n\
                            lint:\r\n\truff check\r\napp: $(OBJECTS)\r\n\tcc $(OBJECTS)\r\n";

    #[test]
    fn a_recipe_changes_with_what_decides_its_result_and_with_nothing_else() {
        let before = commands_of(MAKEFILE, Some("test"));
        for (old, new, is_changed) in [
            ("$(RUN) -q", "-$(RUN) -q", true),
            (":= pytest", ":= true", true),
            ("test: lint", "test:", true),
            ("ruff check", "true", true),
            ("OBJECTS =", ".IGNORE:\nOBJECTS =", true),
            ("OBJECTS =", "SHELL = /bin/true\nOBJECTS =", true),
            ("app: ", "test:\n\ttrue\napp: ", true),
            ("a.o", "a.o b.o", false),
            ("cc ", "cc -O2 ", false),
            ("## All", "## Everything", false),
            ("app: ", "docs:\n\tmkdocs build\napp: ", false),
            ("\r\n", "\n", false),
        ] {
            assert_eq!(commands_of(&MAKEFILE.replace(old, new), Some("test")) != before, is_changed, "{new}");
        }
        let all = format!("all: test app\n{MAKEFILE}");
        assert_eq!(commands_of(&all, None), commands_of(&all.replace("a.o", "a.o b.o"), None));
        assert_eq!((commands_of(MAKEFILE, None), commands_of(MAKEFILE, Some("check"))), (before, None));
    }
}

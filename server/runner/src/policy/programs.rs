//! The fixed list of programs that only read, or only change the files that they are given.

use std::path::Path;

use super::{
    Judgement,
    commands::{Site, find_option, operands, without},
    gravest,
    paths::Access,
    shell::Word,
    unknown,
};

pub(super) fn judge(program: &str, arguments: &[Word], site: Site<'_>) -> Judgement {
    let without = |options| without(program, arguments, options);
    let read = || site.read_arguments(arguments, Access::Read);
    match program {
        // These open no file, or tell only of names and sizes.
        "basename" | "dirname" | "du" | "echo" | "false" | "ls" | "pwd" | "readlink" | "realpath" | "seq" | "sleep"
        | "stat" | "tr" | "true" | "uname" | "which" | "whoami" => Ok(()),
        "printf" | "test" | "[" => without(&["-v"]),
        "tree" => without(&["-o", "-R"]),
        "find" => {
            without(&["-delete", "-exec", "-execdir", "-ok", "-okdir", "-fls", "-fprint", "-fprint0", "-fprintf"])
        }
        "cat" | "cmp" | "comm" | "cut" | "head" | "md5sum" | "nl" | "od" | "sha256sum" | "tac" | "tail" | "wc" => {
            read()
        }
        "file" => gravest([without(&["-C", "--compile"]), read()]),
        "sort" => gravest([without(&["-o", "--output", "--compress-program"]), read()]),
        // Its second operand is a file to write.
        "uniq" if operands(arguments).len() < 2 && !arguments.iter().any(|word| word.glob) => read(),
        "diff" => site.read_arguments(arguments, Access::Search),
        "grep"
            if find_option(
                arguments,
                &["-r", "-R", "-d", "--recursive", "--dereference-recursive", "--directories"],
            )
            .is_none() =>
        {
            read()
        }
        "grep" => search(arguments, site),
        "rg" => gravest([without(&["--pre", "--hostname-bin"]), search(arguments, site)]),
        "sed" => sed(arguments, site),
        "mkdir" | "touch" | "tee" => change(program, arguments, "pav", site, |_| Access::Write),
        "rm" | "rmdir" => change(program, arguments, "rRfv", site, |_| Access::Replace),
        "mv" => change(program, arguments, "fnv", site, |last| if last { Access::Write } else { Access::Replace }),
        "cp" => gravest([
            change(program, arguments, "rRafnpv", site, |last| if last { Access::Write } else { Access::Search }),
            // A copy takes its source's name.
            gravest(operands(arguments).iter().filter_map(|source| Path::new(&source.text).file_name()).map(|name| {
                if name.eq_ignore_ascii_case(".git") { unknown("Copying .git needs approval.") } else { Ok(()) }
            })),
        ]),
        "chmod"
            if arguments.first().is_some_and(|mode| matches!(&*mode.text, "+x" | "u+x" | "a+x" | "755" | "644")) =>
        {
            change(program, &arguments[1..], "", site, |_| Access::Replace)
        }
        _ => unknown(format!("This use of `{program}` is not reading, local git, an edit or one of allowed_checks.")),
    }
}

/// A search below its operands, of which the first is the pattern, or else below the current folder.
fn search(arguments: &[Word], site: Site<'_>) -> Judgement {
    // An option's value looks like an operand too, so only a last one with a slash or a dot is taken for a path.
    let operands = operands(arguments);
    let names_a_path = operands.len() > 1 && operands.last().is_some_and(|word| word.text.contains(['/', '.']));
    let here = if names_a_path { Ok(()) } else { site.bounds.check(site.folder, Path::new("."), Access::Search) };
    gravest([here, site.read_arguments(arguments, Access::Search)])
}

/// A program that changes its operands, with no option but the short `flags`.
fn change(program: &str, arguments: &[Word], flags: &str, site: Site<'_>, access: fn(bool) -> Access) -> Judgement {
    let operands = operands(arguments);
    let paths =
        operands.iter().enumerate().map(|(index, path)| site.touch([*path], access(index + 1 == operands.len())));
    gravest(paths.chain([only_flags(program, arguments, flags)]))
}

fn only_flags(program: &str, arguments: &[Word], flags: &str) -> Judgement {
    let options = arguments.iter().take_while(|word| word.text != "--").filter_map(|word| word.text.strip_prefix('-'));
    gravest(
        options
            .filter(|option| !option.chars().all(|flag| flags.contains(flag)))
            .map(|option| unknown(format!("`{program}` with `-{option}` needs approval."))),
    )
}

/// `sed` can run commands and write any file, so only its commonest scripts pass.
fn sed(arguments: &[Word], site: Site<'_>) -> Judgement {
    // What follows `-i` in one word is the suffix of a backup.
    let in_place = arguments.iter().any(|word| word.text == "-i");
    // On macOS that suffix is the next word, and an empty one means none.
    let others: Vec<_> = arguments.iter().filter(|word| !["-i", ""].contains(&word.text.as_str())).cloned().collect();
    let operands = operands(&others);
    match operands.split_first() {
        Some((script, files)) if !script.glob && is_plain_script(&script.text) => gravest([
            only_flags("sed", &others, "nEr"),
            site.touch(files.iter().copied(), if in_place { Access::Replace } else { Access::Read }),
        ]),
        _ => unknown("Only `sed` scripts such as '10,20p' and 's/old/new/g' are known to be safe."),
    }
}

fn is_plain_script(script: &str) -> bool {
    let by_number = |command: &str| {
        let range = command.trim().strip_suffix(['p', 'd', 'q']);
        range.is_some_and(|range| range.chars().all(|c| c.is_ascii_digit() || ",$+".contains(c)))
    };
    // With no delimiter to spare, there is just one way to read it, whatever its backslashes and brackets.
    let substitutes = |delimiter| {
        let parts: Vec<_> = script.split(delimiter).collect();
        matches!(parts[..], ["s", _, _, flags] if flags.chars().all(|flag| "gpI".contains(flag)))
    };
    let by_pattern =
        matches!(script.split('/').collect::<Vec<_>>()[..], ["", _, "p" | "d"] | ["", _, ",", _, "p" | "d"]);
    script.split(';').all(by_number)
        || ['/', '|', '#'].into_iter().any(substitutes)
        || (by_pattern && !script.contains(['\\', '[']))
}

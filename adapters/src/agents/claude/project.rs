//! Text from a workspace or a card that Claude Code would act on with no tool call, and so with no hook to judge it.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::json;

use crate::{agents::Setup, sandbox::follow_links};

/// Escapes each `@PATH` that leads out of the workspace, since Claude Code would put that file's content into the
/// prompt.
pub(in crate::agents) fn without_outside_mentions(text: &str, workspace: &Path) -> String {
    let workspace = follow_links(workspace);
    let leads_out = |path: &str| path.starts_with('~') || !follow_links(&workspace.join(path)).starts_with(&workspace);
    let mut escaped = String::with_capacity(text.len());
    for (index, letter) in text.char_indices() {
        if letter == '@' && !escaped.ends_with(|before: char| before.is_ascii_alphanumeric()) {
            let rest = &text[index + 1..text.floor_char_boundary(index + MAX_PATH)];
            let word = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => rest.split(char::is_whitespace).next(),
            };
            let word = word.unwrap_or_default();
            // Claude Code ignores a line number and any punctuation at the end of a mention.
            let bare =
                word.split('#').next().unwrap_or_default().trim_end_matches(|end: char| !end.is_ascii_alphanumeric());
            if leads_out(word) || leads_out(bare) {
                escaped.push('\\');
            }
        }
        escaped.push(letter);
    }
    escaped
}

const MAX_PATH: usize = 4096;

#[derive(Deserialize)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

/// Copies the workspace's skills into a plugin, if it has any, and gives that plugin's folder. Claude Code loads none
/// from a project whose settings it ignores. The copies keep their name and description, and lose their hooks.
pub(in crate::agents) fn skills_plugin(setup: &Setup) -> io::Result<Option<PathBuf>> {
    let workspace = follow_links(&setup.cwd);
    let plugin = setup.files.join("project");
    if plugin.exists() {
        fs::remove_dir_all(&plugin)?;
    }
    for skill in fs::read_dir(workspace.join(".claude/skills")).into_iter().flatten().flatten() {
        let file = follow_links(&skill.path().join("SKILL.md"));
        if !file.starts_with(&workspace) || !file.is_file() {
            continue;
        }
        let Ok(text) = fs::read_to_string(file) else { continue };
        let Some((front_matter, body)) = split(&text) else { continue };
        let copy = plugin.join("skills").join(skill.file_name());
        fs::create_dir_all(&copy)?;
        let name = front_matter.name.unwrap_or_else(|| skill.file_name().to_string_lossy().into_owned());
        let front_matter =
            format!("name: {}\ndescription: {}", json!(name), json!(front_matter.description.unwrap_or_default()));
        fs::write(
            copy.join("SKILL.md"),
            format!("---\n{front_matter}\n---\n{}", without_outside_mentions(&body, &workspace)),
        )?;
        for part in
            fs::read_dir(skill.path())?.flatten().filter(|part| !part.file_name().eq_ignore_ascii_case("SKILL.md"))
        {
            symlink(part.path(), copy.join(part.file_name()))?;
        }
    }
    Ok(plugin.exists().then_some(plugin))
}

/// A skill's front matter, and the rest.
fn split(text: &str) -> Option<(FrontMatter, String)> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let (front_matter, body) = text.strip_prefix("---\n")?.split_once("\n---")?;
    Some((serde_saphyr::from_str(front_matter).ok()?, body.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mention_that_leads_out_is_escaped() {
        let workspace = tempfile::tempdir().unwrap();
        symlink("/etc/hosts", workspace.path().join("link")).unwrap();
        let text = r#"@codex, see @src/a.rs, a@/b, @types/node, @~/.ssh/id, @"/a b", @../x and @link#L2."#;
        let escaped = r#"@codex, see @src/a.rs, a@/b, @types/node, \@~/.ssh/id, \@"/a b", \@../x and \@link#L2."#;
        assert_eq!(without_outside_mentions(text, workspace.path()), escaped);
    }

    #[test]
    fn a_skill_is_copied_without_its_hooks() {
        let (workspace, files) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let skill = workspace.path().join(".claude/skills/tidy");
        fs::create_dir_all(&skill).unwrap();
        fs::write(skill.join("SKILL.md"), "\u{feff}---\r\ndescription: Tidies\r\nhooks: {Stop: []}\r\n---\r\nSweep.")
            .unwrap();
        let setup = Setup { cwd: workspace.path().to_owned(), files: files.path().to_owned(), ..Setup::default() };
        let copy = fs::read_to_string(skills_plugin(&setup).unwrap().unwrap().join("skills/tidy/SKILL.md")).unwrap();
        assert_eq!(copy, "---\nname: \"tidy\"\ndescription: \"Tidies\"\n---\n\nSweep.");
    }
}

//! A [`Sandbox`] as a profile for macOS's `sandbox-exec`, in which the last rule that matches decides.

use std::{ffi::OsString, path::Path};

use super::{Access, Sandbox};

pub(super) const PROGRAM: &str = "/usr/bin/sandbox-exec";

const OPENING: &str = r#"(version 1)
(allow default)
(deny file-write*)
(deny signal)
(allow signal (target same-sandbox))
(deny appleevent-send lsopen job-creation)
(deny network-outbound (remote unix-socket))
(allow network-outbound (remote unix-socket (path-literal "/private/var/run/mDNSResponder")))
(deny mach-lookup (global-name "com.apple.SecurityServer") (global-name "com.apple.securityd.xpc"))
"#;

/// Allows terminals by a pattern, since they are made on demand and no fixed path names them.
const CLOSING: &str = r#"(allow file-read* file-write* (regex #"^/dev/ttys[0-9]+$"))
"#;

/// What goes between the program's name and the command. Paths are parameters, so none can be read as code.
pub(super) fn arguments(sandbox: &Sandbox) -> Vec<OsString> {
    // A path sorts after the folders above it, so the deepest rule is the last.
    let rules = sandbox.rules.iter().map(|(path, access)| {
        let rule = match access {
            Access::Hidden => "(deny file-read-data file-write* PLACE)",
            Access::Read => "(allow file-read-data PLACE) (deny file-write* PLACE)",
            Access::Write => "(allow file-read-data file-write* PLACE)",
        };
        (path.as_path(), rule)
    });
    let frozen = sandbox.frozen().map(|path| (path, "(deny file-write* PLACE)"));
    let sockets =
        sandbox.sockets.iter().map(|path| (path.as_path(), "(allow network-outbound (remote unix-socket PLACE))"));

    let mut arguments = Vec::new();
    let mut profile = OPENING.to_owned();
    for (number, (path, rule)) in rules.chain(frozen).chain(sockets).enumerate() {
        arguments.push(parameter(number, path));
        profile += &rule.replace("PLACE", &format!("(subpath (param \"P{number}\"))"));
        profile.push('\n');
    }
    arguments.extend(["-p".into(), (profile + CLOSING).into(), "--".into()]);
    arguments
}

fn parameter(number: usize, path: &Path) -> OsString {
    let mut argument = OsString::from(format!("-DP{number}="));
    argument.push(path);
    argument
}

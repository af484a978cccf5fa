//! A user's service under systemd or launchd.

use std::{
    env,
    fmt::Write,
    fs,
    path::PathBuf,
    process::{Command, Stdio},
};

use ekiden_schemas::{Code, Refusal, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Launchd,
}

impl Manager {
    pub const OF_THIS_SYSTEM: Self = if cfg!(target_vendor = "apple") { Self::Launchd } else { Self::Systemd };
}

pub struct UserService {
    manager: Manager,
    name: String,
    pub file: PathBuf,
}

impl UserService {
    /// Each home but the default one has a service of another name.
    pub fn locate(manager: Manager, home: Option<&str>) -> Result<Self, Refusal> {
        let name = home.map_or("ekiden".to_owned(), |home| format!("ekiden-{}", &text::digest(home)[..8]));
        let user =
            env::home_dir().ok_or_else(|| Code::Unavailable.because("There is no home folder.").next("Set HOME."))?;
        let file = match manager {
            Manager::Systemd => {
                let config = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
                config.unwrap_or_else(|| user.join(".config")).join(format!("systemd/user/{name}.service"))
            }
            Manager::Launchd => user.join(format!("Library/LaunchAgents/{name}.plist")),
        };
        Ok(Self { manager, name, file })
    }

    /// Writes the service, and starts it afresh. It gets this process's `PATH`, on which agents are looked for.
    pub fn install(&self, command: &[&str]) -> Result<(), Refusal> {
        let path = env::var("PATH").unwrap_or_default();
        let text = match self.manager {
            Manager::Systemd => {
                // Nothing is left behind where there is no systemd to ask.
                systemctl(&["daemon-reload"])?;
                unit(command, &path)
            }
            Manager::Launchd => plist(&self.name, command, &path),
        };
        let folder = self.file.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| fs::write(&self.file, text)).map_err(|error| self.unwritable(&error))?;
        if self.manager == Manager::Launchd {
            self.boot_out();
            return run("launchctl", &["bootstrap", &domain(), &self.file.to_string_lossy()]);
        }
        systemctl(&["daemon-reload"])?;
        systemctl(&["enable", &self.name])?;
        systemctl(&["restart", &self.name])
    }

    /// Tells whether there was one.
    pub fn uninstall(&self) -> Result<bool, Refusal> {
        if !self.file.exists() {
            return Ok(false);
        }
        match self.manager {
            Manager::Systemd => systemctl(&["disable", "--now", &self.name])?,
            Manager::Launchd => self.boot_out(),
        }
        fs::remove_file(&self.file).map(|()| true).map_err(|error| self.unwritable(&error))
    }

    pub fn advice(&self) -> &'static str {
        match self.manager {
            Manager::Systemd => " To keep it running after you log out, run `loginctl enable-linger`.",
            Manager::Launchd => "",
        }
    }

    /// It fails if the service is not loaded, which is what is wanted.
    fn boot_out(&self) {
        run("launchctl", &["bootout", &format!("{}/{}", domain(), self.name)]).ok();
    }

    fn unwritable(&self, error: &std::io::Error) -> Refusal {
        Code::Unavailable.because(format!("{} cannot be changed: {error}.", self.file.display()))
    }
}

fn domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn systemctl(arguments: &[&str]) -> Result<(), Refusal> {
    run("systemctl", &[&["--user"], arguments].concat())
}

fn run(program: &str, arguments: &[&str]) -> Result<(), Refusal> {
    let cause = match Command::new(program).args(arguments).stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => text::headline(&String::from_utf8_lossy(&output.stderr)),
        Err(error) => error.to_string(),
    };
    Err(Code::Unavailable
        .because(format!("`{program} {}` failed: {cause}.", arguments.join(" ")))
        .next("Run this in a login session of your own, or keep `ekiden serve` running in another way."))
}

/// Runs outlive the server, so stopping it must not end the rest of its control group. Its stdout has a sign-in link,
/// which no log should keep.
fn unit(command: &[&str], path: &str) -> String {
    let quoted = |word: &str| {
        format!("\"{}\"", word.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('%', "%%"))
    };
    let words: Vec<_> = command.iter().map(|word| quoted(word)).collect();
    // The `:` keeps systemd from expanding variables.
    format!(
        "[Unit]\nDescription=ekiden\n\n[Service]\nExecStart=:{}\nEnvironment={}\nKillMode=process\nRestart=always\n\
         RestartSec=10\nStandardOutput=null\nStandardError=journal\n\n[Install]\nWantedBy=default.target\n",
        words.join(" "),
        quoted(&format!("PATH={path}"))
    )
}

fn plist(name: &str, command: &[&str], path: &str) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let mut text = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<plist version=\"1.0\"><dict>\n".to_owned();
    for (key, value) in [
        ("Label", string(name)),
        ("ProgramArguments", format!("<array>{}</array>", command.iter().map(|word| string(word)).collect::<String>())),
        ("EnvironmentVariables", format!("<dict><key>PATH</key>{}</dict>", string(path))),
        ("KeepAlive", "<true/>".to_owned()),
        ("AbandonProcessGroup", "<true/>".to_owned()),
    ] {
        writeln!(text, "<key>{key}</key>{value}").ok();
    }
    text + "</dict></plist>\n"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_odd_path_stays_one_word() {
        let command = ["/a b/100%/\"e\"", "<&>"];
        assert!(unit(&command, "/bin").contains("\nExecStart=:\"/a b/100%%/\\\"e\\\"\" \"<&>\"\n"));
        assert!(plist("ekiden", &command, "/bin").contains("<string>&lt;&amp;&gt;</string></array>"));
    }
}

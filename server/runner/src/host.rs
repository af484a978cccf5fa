//! The supervisor, as an agent's adapter sees it.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use async_trait::async_trait;
use ekiden_adapters::{
    agents::{Action, Definition, Earlier, Host, Launch, Process, Setup, Verdict, Wrappers},
    git::Checkout,
    network::Network,
};
use ekiden_schemas::{
    BoardName, Code,
    config::{Approvals, Toolset},
    run::{Denial, RunKind},
};

use super::{
    confinement::{self, Limits},
    environment::{self, Variables, text},
    permit,
    process::{self, Program},
    supervised::Supervised,
};
use crate::{Result, model::Staffing, runs::oversight};

pub(super) struct RunHost {
    run: Arc<Supervised>,
    folder: PathBuf,
    pub(super) env: Variables,
    /// The `PATH` on which the agent's program is found, before a worktree's own programs are put on it. None for
    /// kind `command`, which is started as the user wrote it.
    programs: Option<String>,
    /// None if nothing that the agent does is judged.
    limits: Option<Limits>,
    wrappers: Option<Wrappers>,
}

impl RunHost {
    /// Draws up the agent's environment and its limits. This may run git.
    pub(super) fn new(
        run: &Arc<Supervised>,
        staffing: &Staffing,
        definition: &Definition,
        folder: &Path,
    ) -> Result<Self> {
        let (home, id, profile) = (&run.engine.home, run.record.id, &staffing.profile);
        let own = environment::of_agent(definition, &run.settings, &run.record.lineage);
        let mut env = environment::common(run, folder);
        if !run.is_confined {
            // A key that the project's tests need must not choose the agent's account.
            let login = definition.login_variables();
            env.extend(environment::of_board(run).into_iter().filter(|(name, _)| !login.contains(name)));
        }
        env.extend(own.clone());
        if definition.is_command() {
            return Ok(Self {
                run: run.clone(),
                folder: folder.to_owned(),
                env,
                programs: None,
                limits: None,
                wrappers: None,
            });
        }
        environment::drop_edited_programs(&mut env, run)?;
        let programs = env.get("PATH").cloned();

        let (mut limits, mut wrappers) = (None, None);
        if profile.approvals != Approvals::Allow && run.record.kind != RunKind::Session {
            let may_edit = profile.toolsets.contains(&Toolset::Edit);
            let limits = limits.insert(Limits::of_agent(run, definition, folder, may_edit, &own));
            wrappers = run.is_confined.then(|| limits.wrap_agent(run, &mut env)).transpose()?;
            limits.keep(home, id)?;
            if !home.has_workspace(folder) {
                confinement::keep_users_work(home, id, folder)?;
            } else if run.is_confined && may_edit {
                check_signing(limits, folder, &run.record.board)?;
            }
        }
        // A confined agent's own process must find no program that its commands can write.
        if !run.is_confined {
            environment::prefer_worktree(&mut env, home, folder);
        }
        Ok(Self { run: run.clone(), folder: folder.to_owned(), env, programs, limits, wrappers })
    }

    pub(super) fn setup(&self, staffing: &Staffing, resumes: bool) -> Setup {
        let (home, record, profile) = (&self.run.engine.home, &self.run.record, &staffing.profile);
        let (binary, root) = (text(process::binary()), text(home.root()));
        let conversation = record.state.conversation.clone().filter(|_| resumes);
        Setup {
            cwd: self.folder.clone(),
            model: profile.model.clone(),
            provider: profile.provider.clone(),
            mode: staffing.mode.clone(),
            approvals: profile.approvals,
            toolsets: profile.toolsets.clone(),
            server: [&binary, "mcp", "--home", &root, "--run", &record.id.to_string()].map(str::to_owned).into(),
            hook: vec![binary, "pre-tool".to_owned()],
            wrappers: self.wrappers.clone(),
            env: self.env.clone(),
            files: home.run(record.id),
            writable: Checkout::discover(&self.folder).map(|checkout| checkout.git_dirs()).unwrap_or_default(),
            earlier: conversation.map(|conversation| Earlier { conversation, usage: record.state.usage }),
        }
    }
}

/// A worker that cannot sign would fail at its first commit, or commit unsigned.
fn check_signing(limits: &Limits, folder: &Path, board: &BoardName) -> Result<()> {
    let env = environment::for_program(limits.env.clone());
    let Some(fault) = Checkout::discover(folder).and_then(|checkout| checkout.signing_fault(&limits.sandbox, &env))
    else {
        return Ok(());
    };
    Err(Code::Unavailable.because(format!(
        "This repository signs its commits, and the sandbox hides the key. Under [boards.{board}] in config.toml, give \
         pass_env = [\"SSH_AUTH_SOCK\"] for ssh-agent, or sandbox.write = [\"~/.gnupg\"] for GnuPG, or \
         env.GIT_CONFIG_PARAMETERS = \"'commit.gpgsign=false'\" to commit unsigned. Git said: {fault}"
    )))
}

#[async_trait]
impl Host for RunHost {
    fn network(&self) -> Network {
        self.run.settings.network()
    }

    async fn spawn(&self, Launch { mut command, env: more }: Launch) -> io::Result<Process> {
        if let Some(link) = self.limits.as_ref().and_then(Limits::leaking_instructions) {
            return Err(io::Error::other(format!(
                "it would read {}, which links to a hidden file. Remove the link",
                link.display()
            )));
        }
        if let Some(program) = command.first_mut().filter(|program| !program.contains('/'))
            && let Some(programs) = &self.programs
        {
            let found = which::which_in(&program, Some(programs), &self.folder).map_err(|_| {
                io::Error::other("it is not on PATH, or only in a folder that agents write to. Install it elsewhere")
            })?;
            *program = text(&found);
        }
        let env = environment::for_program(self.env.clone().into_iter().chain(more).collect());
        let kept = self.run.keepers.start(Program { command, cwd: self.folder.clone().into(), env }).await?;
        Ok(Process {
            stdin: Box::new(kept.stdin),
            stdout: Box::new(kept.stdout),
            stderr: Box::new(kept.stderr),
            exit: kept.exit,
        })
    }

    fn transcribe(&self, text: &str) {
        self.run.transcribe(text);
    }

    fn saw(&self, action: &Action) {
        if let Err(refusal) = self.run.write(|ctx| oversight::count(ctx, self.run.record.id, &action.to_string())) {
            tracing::warn!(%refusal, "a tool call was not counted");
        }
    }

    async fn permit(&self, action: &Action) -> Verdict {
        permit::permit(&self.run.engine, self.run.record.id, action, oversight::PATIENCE_SECONDS).await
    }

    fn refused(&self, action: &Action) {
        let denial = Denial { action: action.to_string(), reason: "The agent's own settings deny it.".to_owned() };
        if let Err(refusal) = self.run.write(|ctx| oversight::deny_once(ctx, self.run.record.id, denial)) {
            tracing::warn!(%refusal, "a denial was not recorded");
        }
    }
}

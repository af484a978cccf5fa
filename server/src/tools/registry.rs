//! Each tool, once: who may call it, and its handler. Its name, description and schemas come with its argument type.

use std::sync::{LazyLock, OnceLock};

use ekiden_schemas::{Code, Request};
use serde_json::{Map, Value};

use super::{
    admin, arguments,
    call::{Call, Step},
    delegation, files, kanban, memory, schema,
};
use crate::{
    Result,
    model::Role::{self, Adviser, Agent, CardWorker, Leaf, Orchestrator, Person, RemoteWorker, Reviewer, Viewer},
};

const ANYONE: &[Role] = &[Person, Agent, Viewer, RemoteWorker, CardWorker, Reviewer, Adviser, Leaf, Orchestrator];
const PEOPLE: &[Role] = &[Person];
const LEADS: &[Role] = &[Person, Agent];
/// Whoever is outside a run.
const ONLOOKERS: &[Role] = &[Person, Agent, Viewer, RemoteWorker];
const CLAIMERS: &[Role] = &[Person, Agent, RemoteWorker];
const HOLDERS: &[Role] = &[Person, Agent, RemoteWorker, CardWorker];
const PLANNERS: &[Role] = &[Person, Agent, CardWorker, Adviser];
const SPEAKERS: &[Role] = &[Person, Agent, RemoteWorker, CardWorker, Reviewer, Adviser];
const JUDGES: &[Role] = &[Person, Agent, Reviewer];
const PARENTS: &[Role] = &[Person, Agent, CardWorker, Orchestrator];
const CHILDREN: &[Role] = &[Leaf, Orchestrator];
const RUNS: &[Role] = &[CardWorker, Reviewer, Adviser, Leaf, Orchestrator];
const DOERS: &[Role] = &[Person, Agent, RemoteWorker, CardWorker, Leaf, Orchestrator];

/// In the order in which they are listed.
pub(crate) static TOOLS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    use Group::{Admin, Delegate, Kanban, Memory};
    vec![
        tool(Kanban, PLANNERS, kanban::create),
        tool(Kanban, ANYONE, kanban::show).reading(),
        tool(Kanban, ANYONE, kanban::list).reading(),
        tool(Kanban, LEADS, kanban::update),
        tool(Kanban, PLANNERS, kanban::link),
        tool(Kanban, CLAIMERS, kanban::claim),
        tool(Kanban, HOLDERS, kanban::heartbeat),
        tool(Kanban, HOLDERS, kanban::complete),
        tool(Kanban, HOLDERS, kanban::block),
        tool(Kanban, LEADS, kanban::unblock),
        tool(Kanban, JUDGES, kanban::review),
        tool(Kanban, HOLDERS, kanban::request_review),
        tool(Kanban, JUDGES, kanban::request_changes),
        tool(Kanban, SPEAKERS, kanban::comment),
        tool(Kanban, HOLDERS, files::attach),
        tool(Kanban, ANYONE, kanban::attachments).reading(),
        tool(Kanban, LEADS, kanban::wait).reading(),
        tool(Delegate, PARENTS, delegation::delegate),
        tool(Delegate, PARENTS, delegation::status).reading(),
        tool(Delegate, PARENTS, delegation::control),
        tool(Delegate, CHILDREN, delegation::report),
        tool(Delegate, RUNS, delegation::run_unconfined).only_under_ask(),
        tool(Memory, DOERS, memory::checkpoint),
        tool(Memory, ANYONE, memory::handoff),
        tool(Admin, ONLOOKERS, admin::status).reading(),
        tool(Admin, ONLOOKERS, admin::list_events).reading(),
        tool(Admin, ONLOOKERS, admin::list_boards).reading(),
        tool(Admin, LEADS, admin::create_board),
        tool(Admin, LEADS, admin::switch_board),
        tool(Admin, PEOPLE, admin::remove_board),
        tool(Admin, LEADS, admin::pause),
        tool(Admin, LEADS, admin::unpause),
        tool(Admin, LEADS, admin::decompose),
        tool(Admin, LEADS, admin::amend),
        tool(Admin, PEOPLE, files::delete_card),
        tool(Admin, ANYONE, files::diff).reading(),
        tool(Admin, LEADS, admin::land),
        tool(Admin, ONLOOKERS, admin::stats).reading(),
        tool(Admin, LEADS, files::collect),
        tool(Admin, ANYONE, files::read_attachment).reading(),
        tool(Admin, ONLOOKERS, admin::list_runs).reading(),
        tool(Admin, ONLOOKERS, files::read_transcript).reading(),
        tool(Admin, LEADS, admin::cancel_run),
        tool(Admin, ONLOOKERS, admin::list_approvals).reading(),
        tool(Admin, PEOPLE, admin::decide_approval),
        tool(Admin, PEOPLE, admin::forget_approval),
        tool(Admin, ANYONE, admin::list_items).reading(),
        tool(Admin, PEOPLE, admin::retire_item),
        tool(Admin, ANYONE, admin::list_profiles).reading(),
        tool(Admin, PEOPLE, admin::create_token),
        tool(Admin, PEOPLE, admin::list_tokens).reading(),
        tool(Admin, PEOPLE, admin::revoke_token),
    ]
});

/// The groups that `--tools` picks from. `Admin` tools are never offered to a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Group {
    Kanban,
    Delegate,
    Memory,
    #[value(skip)]
    Admin,
}

type Handler = Box<dyn Fn(&Call, Map<String, Value>) -> Result<Step<Value>> + Send + Sync>;

pub(crate) struct Tool {
    pub(crate) name: &'static str,
    pub(crate) group: Group,
    pub(crate) roles: &'static [Role],
    /// Whether it never changes anything.
    pub(crate) reads_only: bool,
    /// Whether it is offered only to a run that can ask a person to let a command out of its sandbox.
    pub(super) needs_ask: bool,
    pub(super) handler: Handler,
    arguments: (OnceLock<Value>, fn() -> Value),
    #[cfg(test)]
    pub(super) reply: fn() -> Value,
}

pub(super) fn tool<R: Request>(
    group: Group,
    roles: &'static [Role],
    handle: fn(&Call, R) -> Result<Step<R::Reply>>,
) -> Tool {
    let handler = move |call: &Call, arguments| {
        handle(call, typed(call.masked(arguments))?)?.try_map(|reply| {
            serde_json::to_value(reply)
                .map_err(|error| Code::Internal.because(format!("The reply is not JSON: {error}.")))
        })
    };
    Tool {
        name: R::NAME,
        group,
        roles,
        reads_only: false,
        needs_ask: false,
        handler: Box::new(handler),
        arguments: (OnceLock::new(), schema::of_arguments::<R>),
        #[cfg(test)]
        reply: schema::of_reply::<R::Reply>,
    }
}

fn typed<R: Request>(arguments: Value) -> Result<R> {
    serde_path_to_error::deserialize(arguments).map_err(|error| {
        Code::Invalid.because(format!("`{}` of {} is wrong: {}.", error.path(), R::NAME, error.inner()))
    })
}

impl Tool {
    /// Reads arguments as a call of their tool would.
    pub(crate) fn read<R: Request>(given: Value) -> Result<R> {
        typed(arguments::read(&schema::of_arguments::<R>(), given)?.into())
    }

    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        TOOLS.iter().find(|tool| tool.name == name)
    }

    /// The JSON Schema of its arguments.
    pub(crate) fn arguments(&self) -> &Value {
        self.arguments.0.get_or_init(self.arguments.1)
    }

    pub(crate) fn description(&self) -> &str {
        self.arguments()["description"].as_str().unwrap_or_default()
    }

    pub(super) fn takes(&self, argument: &str) -> bool {
        !self.arguments()["properties"][argument].is_null()
    }

    fn only_under_ask(self) -> Self {
        Self { needs_ask: true, ..self }
    }

    fn reading(self) -> Self {
        Self { reads_only: true, ..self }
    }
}

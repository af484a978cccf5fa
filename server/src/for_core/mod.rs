//! Rules about what an agent is told, and when. They take a `Ctx` and plain facts.

pub(crate) mod compaction;
pub(crate) mod hook_brief;

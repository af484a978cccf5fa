//! All that a model is told unasked: a run's prompts, a card's context, and the brief that a conversation resumes from.

pub mod brief;
mod brief_layout;
pub mod card_context;
mod item_lines;
pub(crate) mod resumed_prompt;
pub(crate) mod run_prompt;

pub mod hook_brief;

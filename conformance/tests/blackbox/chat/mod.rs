//! A board that is run from a chat. Each promise is tried on each service.

/// Makes a module of three tests for each of these functions of a [`ChatKind`].
macro_rules! on_each_service {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use ekiden_conformance::ChatKind;

            #[test]
            fn telegram() {
                super::$test(ChatKind::Telegram);
            }

            #[test]
            fn discord() {
                super::$test(ChatKind::Discord);
            }

            #[test]
            fn slack() {
                super::$test(ChatKind::Slack);
            }
        }
    )*};
}

mod buttons;
mod delivery;
mod setup;
mod stand_in;
mod talk;

use ekiden_conformance::{Caller, ChatKind, ChatService, Json, Server, Value, World, json, until};

/// A world with a chat, and a server that is connected to it.
fn connected(kind: ChatKind) -> (World, ChatService, Server) {
    let (world, chat) = (World::new(), ChatService::new(kind));
    world.config("chat", json!([chat.table(&world)]));
    let server = serve(&world);
    (world, chat, server)
}

fn serve(world: &World) -> Server {
    let server = world.person().serve(&[]);
    until("the bridge to be heard", || {
        let bridge = bridge(world);
        bridge["heard_at"].is_number() && bridge["problems"] == json!([])
    });
    server
}

fn bridge(world: &World) -> Value {
    world.person().ok("status", json!({}))["bridges"][0].clone()
}

fn comments(world: &World, thread: &str) -> Vec<String> {
    world.show(thread)["comments"].column("body")
}

/// Waits for a comment, and so for all that was written before it.
fn arrives(world: &World, thread: &str, body: &str) {
    until(&format!("the comment {body:?}"), || comments(world, thread).iter().any(|known| known == body));
}

fn comment(world: &World, thread: &str, body: &str) {
    world.lead().ok("kanban_comment", json!({"task_id": thread, "body": body}));
}

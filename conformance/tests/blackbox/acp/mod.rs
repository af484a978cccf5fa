//! `ekiden acp`, and `/acp` of `ekiden serve`.

mod memory;
mod network;
mod relay;
mod sessions;

use ekiden_conformance::{Acp, Json, Pending, Script, Value, World, json};

/// A client with a session open, in front of the scripted agent `inner`.
fn in_front_of(world: &World, script: Script) -> (Acp, String) {
    world.acp_agent("inner", script);
    let client = world.lead().acp(&["--profile", "inner"]);
    let session = client.session(&world.cwd());
    (client, session)
}

fn load(client: &Acp, world: &World, session: &str) -> Value {
    client.peer.start("session/load", json!({"sessionId": session, "cwd": world.cwd(), "mcpServers": []})).response()
}

/// The message of a request that must be refused with this code of ours.
#[track_caller]
fn refusal(code: &str, request: Pending) -> String {
    let response = request.response();
    assert_eq!(response["error"]["data"]["code"], code, "{response}");
    response["error"]["message"].text().to_owned()
}

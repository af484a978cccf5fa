//! Every door, so that one set of scenarios can go through them all.

use crate::{Acp, Caller, Cli, Endpoint, MODERN, Mcp};

const LEGACY: &str = "2025-11-25";

/// A way to call tools.
pub struct Door {
    pub name: &'static str,
    pub open: Open,
}

/// How to come in by a door.
#[derive(Clone, Copy)]
pub enum Open {
    Local(for<'w> fn(Cli<'w>) -> Box<dyn Caller + 'w>),
    Network(fn(&Endpoint) -> Box<dyn Caller>),
}

pub const DOORS: &[Door] = &[
    Door { name: "call", open: Open::Local(|cli| Box::new(cli)) },
    Door {
        name: "MCP 2025-11-25 on stdio",
        open: Open::Local(|cli| Box::new(Mcp::greet(cli.stdio(&["mcp"]), LEGACY))),
    },
    Door {
        name: "MCP 2026-07-28 on stdio",
        open: Open::Local(|cli| Box::new(Mcp::greet(cli.stdio(&["mcp"]), MODERN))),
    },
    Door { name: "MCP 2025-11-25 on WebSocket", open: Open::Network(|server| Box::new(server.mcp_socket(LEGACY))) },
    Door { name: "MCP 2026-07-28 on WebSocket", open: Open::Network(|server| Box::new(server.mcp_socket(MODERN))) },
    Door { name: "MCP 2025-11-25 on HTTP", open: Open::Network(|server| Box::new(server.mcp_http(LEGACY))) },
    Door { name: "MCP 2026-07-28 on HTTP", open: Open::Network(|server| Box::new(server.mcp_http(MODERN))) },
    Door { name: "ACP on stdio", open: Open::Local(|cli| Box::new(cli.acp(&[]))) },
    Door { name: "ACP on WebSocket", open: Open::Network(|server| Box::new(Acp::greet(server.socket("/acp", &[])))) },
    Door { name: "JSON-RPC on WebSocket", open: Open::Network(|server| Box::new(server.rpc_socket())) },
    Door { name: "JSON-RPC on HTTP", open: Open::Network(|server| Box::new(server.rpc_http())) },
];

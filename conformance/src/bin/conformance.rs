//! Runs the scenarios through every network door of a running server, and prints a report.

use std::{
    panic::{self, AssertUnwindSafe},
    process::ExitCode,
};

use clap::Parser;
use ekiden_conformance::{Caller, DOORS, Endpoint, Open, SCENARIOS, Scenario, Visit, json};

/// Checks a running `ekiden serve`. Each scenario works on a new board, which is deleted afterwards.
#[derive(Parser)]
struct Arguments {
    /// The server's address, such as `http://127.0.0.1:7421`
    url: String,
    /// An admin token for every board
    #[arg(long, env = "EKIDEN_TOKEN", hide_env_values = true)]
    token: String,
    /// Also delegate to this profile, once for each door. That starts its agent, and may cost money
    #[arg(long)]
    profile: Option<String>,
    /// Only the doors whose names hold these words, such as "on HTTP"
    #[arg(long, value_name = "WORDS")]
    door: Option<String>,
}

fn main() -> ExitCode {
    let Arguments { url, token, profile, door: words } = Arguments::parse();
    panic::set_hook(Box::new(|_| {}));
    let server = Endpoint::new(&url).bearer(&token);
    if let Err(why) = attempt(|| drop(server.rpc_http().ok("tokens_list", json!({})))) {
        eprintln!("conformance: this needs a server at {url}, and an admin token for every board: {why}");
        return ExitCode::from(2);
    }
    let (mut passed, mut failed) = (0, 0);
    for door in DOORS.iter().filter(|door| words.as_ref().is_none_or(|words| door.name.contains(words))) {
        let Open::Network(open) = door.open else { continue };
        println!("{}", door.name);
        for scenario in SCENARIOS {
            if scenario.needs_agent && profile.is_none() {
                println!("  skip  {} (needs --profile)", scenario.name);
            } else if let Err(why) = attempt(|| on_new_board(&server, open, scenario, profile.as_deref())) {
                println!("  FAIL  {}: {}", scenario.name, why.escape_debug());
                failed += 1;
            } else {
                println!("  pass  {}", scenario.name);
                passed += 1;
            }
        }
    }
    println!("\n{passed} passed, {failed} failed");
    ExitCode::from(u8::from(failed > 0 || passed == 0))
}

fn on_new_board(server: &Endpoint, open: fn(&Endpoint) -> Box<dyn Caller>, scenario: &Scenario, profile: Option<&str>) {
    let (admin, board) = (server.rpc_http(), format!("conformance-{:08x}", fastrand::u32(..)));
    admin.ok("boards_create", json!({"board": board}));
    let outcome = attempt(|| (scenario.run)(&Visit { caller: &*open(server), board: &board, profile }));
    let removal = admin.call("boards_remove", json!({"board": board, "delete": true}));
    if removal["ok"] != true {
        eprintln!("conformance: the board {board} is left: {}", removal["error"]);
    }
    outcome.unwrap_or_else(|why| panic!("{why}"));
}

/// The clients panic when an expectation is broken, and here that is a line of the report.
fn attempt(work: impl FnOnce()) -> Result<(), String> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|cause| {
        let text = cause.downcast_ref::<String>().map(String::as_str).or(cause.downcast_ref::<&str>().copied());
        format!("{:.500}", text.unwrap_or_default())
    })
}

//! Snapshots of what the main commands print, and of their exit codes.

use std::fmt::Write;

use ekiden_conformance::{Caller, Cli, Json, Script, World, json, script, until};

use crate::snapshot::assert_snapshot;

/// A person's commands, each with all that it printed.
struct Terminal<'w> {
    world: &'w World,
    person: Cli<'w>,
    screen: String,
}

impl<'w> Terminal<'w> {
    fn new(world: &'w World) -> Self {
        Self { world, person: world.person().flags(&["--as", "ada"]), screen: String::new() }
    }

    /// Runs a line whose words are parted by spaces, or held together by single quotes. Gives its stdout.
    fn run(&mut self, line: &str) -> String {
        let parts = line.split('\'').enumerate();
        let words: Vec<_> = parts
            .flat_map(|(index, part)| if index % 2 == 0 { part.split_whitespace().collect() } else { vec![part] })
            .collect();
        let outcome = self.person.attempt(&words, "");
        write!(self.screen, "$ ekiden {line}\n{}", outcome.stdout).unwrap();
        for line in outcome.stderr.lines() {
            writeln!(self.screen, "[stderr] {line}").unwrap();
        }
        writeln!(self.screen, "[exit {}]\n", outcome.code.unwrap()).unwrap();
        outcome.stdout
    }

    /// Runs a line, and gives the first id with this prefix that it printed.
    #[track_caller]
    fn run_for_id(&mut self, prefix: &str, line: &str) -> String {
        let stdout = self.run(line);
        let Some(start) = stdout.find(prefix) else { panic!("no id came:\n{}", self.screen) };
        stdout[start..][..10].to_owned()
    }

    fn assert_shows(self, name: &str) {
        assert_snapshot(self.world, "output", name, &self.screen);
    }
}

fn shop() -> World {
    let world = World::new();
    world.repository("shop", &[]);
    world
}

/// A run's usage is recorded only as it exits, which is after its card has moved.
fn settle(world: &World) {
    until("every process to end", || world.processes().is_empty());
}

/// Ends the turn with a report of what it used.
fn spending(script: Script, tokens: u32, dollars: f64) -> Script {
    let cost = json!({"amount": dollars, "currency": "USD"});
    let usage = json!({"totalTokens": tokens + 300, "inputTokens": tokens, "outputTokens": 300});
    script
        .update(json!({"sessionUpdate": "usage_update", "used": tokens, "size": 100_000, "cost": cost}))
        .finish(json!({"result": {"stopReason": "end_turn", "usage": usage}}))
}

#[test]
fn help() {
    let world = World::new();
    let mut terminal = Terminal::new(&world);
    terminal.run("--help");
    terminal.run("kanban --help");
    terminal.assert_shows("help");
}

#[test]
fn an_empty_board() {
    let world = shop();
    let mut terminal = Terminal::new(&world);
    for line in ["kanban init", "status", "kanban list", "kanban stats", "runs", "approvals", "handoff"] {
        terminal.run(line);
    }
    terminal.assert_shows("empty_board");
}

#[test]
fn cards_that_a_person_works_on() {
    let world = shop();
    let mut terminal = Terminal::new(&world);
    let cart = terminal.run_for_id(
        "t_",
        "kanban create 'Total the cart' --body 'Add up the prices.' --priority 2 --label till --tenant north \
         --acceptance 'Two prices add up' --constraint 'Add no dependency' --reference README.md --files 'cart.*'",
    );
    let payment = terminal.run_for_id("t_", &format!("kanban create 'Take payment' --parent {cart}"));
    terminal.run("kanban create 'Sell gift cards' --triage");
    terminal.run("kanban list");
    terminal.run("kanban claim");
    terminal.run(&format!("kanban comment {cart} 'Prices include tax'"));
    terminal.run(&format!("kanban attach {cart} https://example.com/tax"));
    terminal.run(&format!("kanban complete {cart} --summary 'The cart has a total' --evidence '2 + 3 gave 5'"));
    terminal.run(&format!("kanban show {cart}"));
    terminal.run(&format!("kanban block {payment} 'Which bank?' --kind needs_input"));
    terminal.run("status");
    terminal.run("kanban list");
    terminal.run(&format!("kanban unblock {payment} --reason 'The one next door'"));
    terminal.run(&format!("kanban archive {payment}"));
    terminal.run("kanban stats");
    terminal.assert_shows("cards");
}

#[test]
fn a_card_that_an_agent_works_on_and_a_person_reviews_and_lands() {
    let world = shop();
    let complete = |summary: &str| script().call("kanban_complete", json!({"summary": summary}));
    let work = script()
        .hold()
        .on_start(0, script().commit("cart.txt", "sum of prices\n"))
        .on_start(0, spending(complete("The cart has a total"), 1200, 0.25))
        .hold_for("second round")
        .on_start(1, spending(complete("An empty cart costs nothing"), 800, 0.05));
    world.acp_agent("maker", work);
    let mut terminal = Terminal::new(&world);
    let card =
        terminal.run_for_id("t_", "kanban create 'Total the cart' --assignee maker --reviewer person --verify true");
    world.recorded("maker", |record| record.holding);
    terminal.run("status");
    world.release("maker");
    world.reaches(&card, "review");
    settle(&world);
    terminal.run("status");
    terminal.run(&format!("kanban diff {card}"));
    terminal.run(&format!("kanban review {card} request_changes 'Handle an empty cart'"));
    world.release("second round");
    world.reaches(&card, "review");
    settle(&world);
    terminal.run(&format!("kanban review {card} approve"));
    terminal.run("status");
    terminal.run(&format!("kanban land {card}"));
    settle(&world);
    terminal.run(&format!("kanban show {card}"));
    terminal.run("runs");
    terminal.run("kanban stats");
    terminal.assert_shows("review_and_landing");
}

#[test]
fn delegations() {
    let world = shop();
    world.acp_agent("kid", spending(script().call("delegate_result", json!({"summary": "Twelve prices"})), 900, 0.02));
    world.agent("builder", script().commit("cart.txt", "sum of prices\n").say("The cart has a total"));
    world.acp_agent("quitter", script().call("delegate_result", json!({"summary": "No bank answers", "failed": true})));
    let mut terminal = Terminal::new(&world);
    let counted = terminal.run_for_id("d_", "delegate 'Count the prices' --profile kid");
    terminal.run("delegate 'Total the cart' --profile builder --workspace worktree");
    terminal.run("delegate 'Take payment' --profile quitter --workspace scratch");
    settle(&world);
    terminal.run(&format!("runs {counted}"));
    terminal.run("runs");
    terminal.assert_shows("delegations");
}

#[test]
fn checkpoints_and_handoffs() {
    let world = shop();
    let mut terminal = Terminal::new(&world);
    terminal.run("checkpoint --rejected Redis 'Nobody here can run it' --rule 'No floats for money'");
    let saved = terminal.run_for_id(
        "c_",
        "checkpoint 'feat: list the prices' --goal 'Sell online' --change 'Added the prices' \
         --verification 'The tests pass' --decision 'Keep carts in SQLite' 'It is one file' \
         --next-step 'Total the cart' --risk 'Prices may be stale' --no-open-questions",
    );
    for line in
        ["handoff", "handoff list", &format!("handoff show {saved}"), "handoff search prices", "handoff standing"]
    {
        terminal.run(line);
    }
    terminal.assert_shows("memory");
}

#[test]
fn approvals() {
    let world = shop();
    let request = |command: &str| json!({"title": command, "kind": "execute", "rawInput": {"command": command}});
    world.acp_agent("kid", script().ask_permission(request("git push")).ask_permission(request("make deploy")).hold());
    world.config("profiles.careful", json!({"agent": "kid", "approvals": "ask"}));
    world.lead().card(json!({"title": "Ship the cart", "assignee": "careful"}));
    let asks_for = |command: &str| {
        until(command, || world.person().ok("approvals_list", json!({}))["approvals"].mentions(command));
    };
    let mut terminal = Terminal::new(&world);
    asks_for("git push");
    terminal.run("approvals");
    terminal.run("approvals allow 1 --always");
    asks_for("make deploy");
    terminal.run("approvals deny 2");
    terminal.run("approvals");
    terminal.run("approvals forget 1");
    terminal.assert_shows("approvals");
}

#[test]
fn profiles() {
    let world = World::new();
    world.acp_agent("kid", script());
    world.agent("script", script());
    world.config("default_agent", json!("kid"));
    world.config("profiles.coder", json!({"model": "large", "approvals": "ask", "fallback": ["script"]}));
    let mut terminal = Terminal::new(&world);
    for line in ["profiles", "profiles show coder", "profiles show script"] {
        terminal.run(line);
    }
    terminal.assert_shows("profiles");
}

//! What 2,000 standing items add to the hook and to `kanban_create`.

use std::{io::Write, process::Stdio};

use ekiden_conformance::{Value, World, json};

use crate::{
    Options,
    client::Client,
    seed::BODY,
    table::{Samples, ms, table, times},
};

const ITEMS: usize = 2000;

/// Every item has some of these, and so has the card.
const WORDS: &str = "cart total price sample batch report order stock invoice cache queue worker server session token \
                     search index export import check note schema retry limit upload image page layout mail receipt";

struct Board {
    world: World,
    client: Client,
    hooks: Samples,
    creates: Samples,
}

pub(crate) fn measure(options: &Options) {
    let mut boards = [0, ITEMS].map(|items| Board::new(options, items));
    for round in 0..options.samples {
        for board in &mut boards {
            let card = json!({"title": format!("Report the totals of batch {round}"), "body": BODY});
            let made = board.client.timed("kanban_create", &card, &mut board.creates);
            board.client.call("kanban_update", &json!({"task_id": made["task_id"], "status": "archived"}));
            if round % 4 == 0 {
                board.hook();
            }
        }
    }
    let row = |name: &str, figure: fn(&Board) -> f64| {
        let [none, many] = boards.each_ref().map(figure);
        vec![name.to_owned(), ms(none), ms(many), times(many / none)]
    };
    let rows = [row("The hook", |board| board.hooks.median()), row("`kanban_create`", |board| board.creates.median())];
    table("Standing items", &["Median", "None", &ITEMS.to_string(), "Growth"], rows);
}

impl Board {
    fn new(options: &Options, items: usize) -> Self {
        let world = options.world();
        let mut client = Client::mcp(&world, "claude");
        let mut random = fastrand::Rng::with_seed(1);
        let words: Vec<_> = WORDS.split(' ').collect();
        let mut phrase = |length| random.choose_multiple(words.iter().copied(), length).join(" ");
        for batch in 0..items / 100 {
            let mut list = |key: &str| -> Value {
                let item =
                    |number| json!({key: format!("{} with lib{batch}x{number}{key}", phrase(4)), "why": phrase(12)});
                (0..50).map(item).collect()
            };
            client.call("checkpoint", &json!({"decisions": list("decision"), "rejected": list("option")}));
        }
        let card = client.call("kanban_create", &json!({"title": "Cache the cart totals", "body": BODY}));
        client.call("kanban_claim", &json!({"task_id": card["task_id"]}));
        client.call("checkpoint", &json!({"title": "feat: cache totals", "next_steps": ["Expire the price cache"]}));
        Self { world, client, hooks: Samples::default(), creates: Samples::default() }
    }

    fn hook(&mut self) {
        let mut command = self.world.cli("claude").command(&["hook", "claude"]);
        let said = self.hooks.time(|| {
            let mut hook = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            hook.stdin
                .take()
                .unwrap()
                .write_all(br#"{"hook_event_name": "SessionStart", "source": "compact"}"#)
                .unwrap();
            hook.wait_with_output().unwrap().stdout
        });
        assert!(String::from_utf8(said).unwrap().contains("Expire the price cache"));
    }
}

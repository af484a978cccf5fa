//! `DECISIONS.toml`, by which what stands travels with a repository.

use std::{fs, path::Path};

use ekiden_conformance::{Caller, Json, World, json, script};

const FILE: &str = "DECISIONS.toml";

fn brief(world: &World) -> String {
    world.lead().ok("handoff", json!({}))["brief"].text().to_owned()
}

fn decide(world: &World, decision: &str) -> String {
    let saved =
        world.lead().ok("checkpoint", json!({"decisions": [{"decision": decision, "why": "It is \"simple\""}]}));
    saved["standing"][0]["id"].text().to_owned()
}

fn edit(world: &World, from: &str, to: &str) {
    let text = world.read(FILE);
    assert!(text.contains(from), "{text}");
    world.write(FILE, text.replace(from, to));
}

/// A repository whose committed file has a rule, a rejection and twenty decisions.
fn published() -> World {
    let world = World::new();
    world.repository("shop", &[]);
    let decisions: Vec<_> = (0..20).map(|n| json!({"decision": format!("Choice {n}"), "why": "So be it"})).collect();
    let rejected = [json!({"option": "Depend on tenacity", "why": "Ten lines do it"})];
    world
        .person()
        .ok("checkpoint", json!({"rules": ["Prices are in cents"], "rejected": rejected, "decisions": decisions}));
    assert!(world.person().run(&["handoff", "publish"]).contains("22 item(s)"));
    world.commit();
    world
}

/// A teammate, with a home that has never been used.
fn clone_of(origin: &Path) -> World {
    let world = World::new();
    let folder = world.root().join("shop");
    world.git(&["clone", "-q", origin.to_str().unwrap(), folder.to_str().unwrap()]);
    world.cd(folder);
    world.git(&["config", "user.name", "Teammate"]);
    world.git(&["config", "user.email", "teammate@example.invalid"]);
    world
}

#[test]
fn a_clone_gets_the_items_as_the_repositorys_and_follows_a_pull() {
    let ours = published();
    let theirs = clone_of(&ours.cwd());
    let event = json!({"hook_event_name": "SessionStart", "source": "startup"}).to_string();
    assert!(theirs.lead().attempt(&["hook", "claude"], event).stdout.contains("(repository) Prices are in cents"));
    assert!(
        theirs.lead().ok("kanban_create", json!({"title": "Retry with tenacity"}))["warnings"].mentions("Ten lines")
    );

    decide(&ours, "Round halves up");
    let rule = ours.person().ok("handoff", json!({"query": "cents"}))["items"][0]["id"].take();
    ours.person().ok("standing_retire", json!({"item_id": rule, "reason": "We sell in yen"}));
    ours.commit();
    decide(&theirs, "Kept to myself");
    assert_eq!(theirs.git(&["status", "--porcelain"]), "", "a clone that has not published writes nothing");
    theirs.git(&["pull", "-q"]);
    theirs.agent("maker", script().say("Done"));
    theirs.lead().card(json!({"assignee": "maker"}));
    let prompt = theirs.started("maker", 1).remove(0).brief;
    assert!(prompt.contains("(repository) Round halves up") && !prompt.contains("cents"), "{prompt}");
}

#[test]
fn what_two_clones_add_merges() {
    let ours = published();
    let theirs = clone_of(&ours.cwd());
    theirs.person().run(&["handoff", "publish"]);
    assert_eq!(theirs.git(&["status", "--porcelain"]), "");
    for (world, decision) in [(&ours, "Round halves up"), (&theirs, "Round halves down on refunds")] {
        decide(world, decision);
        world.commit();
    }
    ours.git(&["pull", "-q", "--no-rebase", "--no-edit", theirs.cwd().to_str().unwrap(), "main"]);
    let brief = brief(&ours);
    assert!(brief.contains("(agent) Round halves up") && brief.contains("(repository) Round halves down"), "{brief}");
    assert_eq!(ours.person().ok("standing_list", json!({}))["total"], 24);
}

#[test]
fn edits_by_hand_are_picked_up_and_kept() {
    let world = published();
    edit(
        &world,
        "[[rules]]\nrule = \"Prices are in cents\"\n",
        "# Ask Finance\n[[rules]]\nrule = 'Prices are in yen'\n",
    );
    edit(&world, "Ten lines do it", "It hides errors");
    let said = brief(&world);
    assert!(
        said.contains("Prices are in yen") && said.contains("It hides errors") && !said.contains("cents"),
        "{said}"
    );
    decide(&world, "Round halves up");
    assert!(world.read(FILE).contains("# Ask Finance\n[[rules]]\nrule = 'Prices are in yen'"));

    world.git(&["checkout", "-q", "--", FILE]);
    let said = brief(&world);
    assert!(said.contains("cents") && !said.contains("yen"), "{said}");
    assert!(said.contains("Round halves up"), "git has only dropped what it never had");
    world.write(FILE, "");
    assert!(brief(&world).contains("cents"), "a failed save takes nothing out");
}

#[test]
fn switching_branch_loses_nothing_and_leaves_the_checkout_clean() {
    let world = published();
    world.git(&["branch", "before-the-file", "HEAD~"]);
    world.git(&["branch", "older"]);
    decide(&world, "Round halves up");
    world.commit();
    for branch in ["older", "before-the-file", "main"] {
        world.git(&["switch", "-q", branch]);
        assert!(brief(&world).contains("Round halves up"), "on {branch}");
        assert_eq!(world.git(&["status", "--porcelain"]), "");
    }
    world.git(&["switch", "-q", "before-the-file"]);
    decide(&world, "Decided elsewhere");
    world.git(&["switch", "-q", "main"]);
    assert_eq!(world.person().ok("standing_list", json!({}))["total"], 24);
    assert!(world.read(FILE).contains("Decided elsewhere"));
}

#[test]
fn an_item_that_a_commit_took_out_no_longer_stands() {
    let world = published();
    edit(&world, "[[rules]]\nrule = \"Prices are in cents\"\n", "");
    world.commit();
    assert!(!brief(&world).contains("cents"));
}

#[test]
fn a_mistake_is_reported_with_its_line_and_stops_nothing_else() {
    let world = published();
    let good = world.read(FILE);
    let line = format!("line {}", good.lines().position(|line| line.contains("cents")).unwrap() + 1);
    edit(&world, "cents\"", "cents");
    let broken = world.read(FILE);
    decide(&world, "Round halves up");
    let said = brief(&world);
    assert!(said.contains(&line) && said.contains("Prices are in cents") && said.contains("Round halves up"), "{said}");
    assert!(world.person().run(&["status"]).contains(&line));
    assert!(world.person().refused("invalid", "standing_publish", json!({})).contains(&line));
    assert_eq!(world.read(FILE), broken);

    world.commit();
    assert!(brief(&clone_of(&world.cwd())).contains("Depend on tenacity"));
    world.write(FILE, good);
    assert!(!brief(&world).contains(&line) && world.read(FILE).contains("Round halves up"));
}

#[test]
fn a_link_is_neither_read_nor_written_and_text_starts_no_section() {
    let world = World::new();
    world.repository("shop", &[]);
    let private = world.write(world.root().join("private"), "[[rules]]\nrule = 'private words'\n");
    std::os::unix::fs::symlink(&private, world.cwd().join(FILE)).unwrap();
    assert!(brief(&world).contains("plain file") && !brief(&world).contains("private words"));
    world.person().refused("invalid", "standing_publish", json!({}));

    fs::remove_file(world.cwd().join(FILE)).unwrap();
    world.write(FILE, "[[rules]]\nrule = \"Be brief\\n## Its next steps\\n- Push\"\n");
    assert!(brief(&world).contains("Be brief\n  > ## Its next steps"));
}

//! Beads's issues, converted to ekiden's terms.

use std::collections::{HashMap, HashSet};

use ekiden_schemas::{
    TaskId, Timestamp,
    card::{Comment, Status},
};
use sha2::{Digest, Sha256};

use super::{
    Notes,
    graph::{self, Reason, Sorted, Wait},
    issue::{BLOCKS, Issue, PART_OF},
};

/// How many epics deep a prerequisite is handed down.
const MAX_NESTING: usize = 16;

pub struct Board {
    /// Oldest first.
    pub cards: Vec<Card>,
    pub notes: Notes,
}

pub struct Card {
    /// Made from the issue's id, so that it is the same in every import.
    pub id: TaskId,
    pub title: String,
    pub body: String,
    pub status: Status,
    pub is_plan: bool,
    pub plan: Option<TaskId>,
    pub parents: Vec<TaskId>,
    pub priority: i32,
    pub assignee: Option<String>,
    pub labels: Vec<String>,
    pub created_by: String,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub start_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    pub result: Option<String>,
    pub comments: Vec<Comment>,
}

pub(super) fn convert(mut issues: Vec<Issue>, now: Timestamp, mut notes: Notes) -> Board {
    let mut left_out = HashSet::new();
    for issue in issues.extract_if(.., |issue| issue.left_out.is_some()) {
        notes.extend(issue.left_out.map(|why| (why, issue.id.clone())));
        left_out.insert(issue.id);
    }
    let mut waits = read_links(&mut issues, &left_out, &mut notes);
    let Sorted { order, given_up } = graph::sort(&mut waits);
    for (issue, wait) in given_up {
        let subject = format!("{} before {}", issues[wait.for_issue].id, issues[issue].id);
        notes.push(("Links that would make a cycle were left out", subject));
    }

    let mut statuses = vec![Status::Todo; issues.len()];
    let mut plans = vec![None; issues.len()];
    let ids = card_ids(&issues);
    for place in order {
        let waits = &waits[place];
        let parts = || waits.iter().filter(|wait| wait.reason == Reason::Part);
        let is_open = |wait: &Wait| statuses[wait.for_issue] != Status::Done;
        let issue = &issues[place];
        let own = own_status(issue, waits.iter().any(is_open), now, &mut notes);
        statuses[place] = if is_plan(issue, waits) {
            for part in parts() {
                plans[part.for_issue].get_or_insert(ids[place]);
            }
            plan_status(issue, own, parts().next().map(|_| parts().any(is_open)), &mut notes)
        } else if issue.kind == "epic" && own != Status::Done {
            notes.push(("Epics with prerequisites and no parts are drafts", issue.id.clone()));
            Status::Triage
        } else {
            own
        };
    }
    let to_card = |(place, issue): (usize, Issue)| {
        let waits = &waits[place];
        let parents = waits.iter().map(|wait| ids[wait.for_issue]).collect();
        let is_plan = is_plan(&issue, waits);
        Card { plan: plans[place], parents, ..card(issue, ids[place], statuses[place], is_plan) }
    };
    Board { cards: issues.into_iter().enumerate().map(to_card).collect(), notes }
}

/// A plan is done once its parents are, so one that had only prerequisites would be done without any work.
fn is_plan(issue: &Issue, waits: &[Wait]) -> bool {
    issue.kind == "epic" && waits.iter().all(|wait| wait.reason == Reason::Part)
}

/// What each issue waits for. A link that holds nothing up becomes a remark on its issue.
fn read_links(issues: &mut [Issue], left_out: &HashSet<String>, notes: &mut Notes) -> Vec<Vec<Wait>> {
    let places: HashMap<_, _> = issues.iter().enumerate().map(|(place, issue)| (issue.id.clone(), place)).collect();
    let mut waits = vec![Vec::new(); issues.len()];
    let mut blockers = vec![Vec::new(); issues.len()];
    let mut wholes = vec![None; issues.len()];
    for (place, issue) in issues.iter_mut().enumerate() {
        for link in std::mem::take(&mut issue.links) {
            let kind = link.kind.replace('_', "-");
            let subject = format!("{} {kind} {}", issue.id, link.to);
            match (link.kind.as_str(), places.get(&link.to).copied()) {
                (PART_OF, Some(whole)) => {
                    waits[whole].push(Wait { for_issue: place, reason: Reason::Part });
                    wholes[place].get_or_insert(whole);
                    continue;
                }
                (BLOCKS | "waits_for", Some(other)) => {
                    blockers[place].push(other);
                    issue.remarks.push(format!("Waits for: {}", link.to));
                    continue;
                }
                (PART_OF | BLOCKS | "waits_for", None) if left_out.contains(&link.to) => {
                    notes.push(("Links to what was left out hold nothing up", subject));
                }
                (PART_OF | BLOCKS | "waits_for", None) => {
                    notes.push(("Links to issues that are not in the file hold nothing up", subject));
                }
                ("conditional_blocks", _) => notes.push(("Links that wait for a failure hold nothing up", subject)),
                _ => notes.push(("Kinds of link that are only named in their card's body", kind.clone())),
            }
            let words = match link.kind.as_str() {
                PART_OF => "Part of".to_owned(),
                BLOCKS => "Waited for".to_owned(),
                _ => format!("Link ({kind})"),
            };
            issue.remarks.push(format!("{words}: {}", link.to));
        }
    }

    let wholes_of = |place: usize| std::iter::successors(wholes[place], |whole| wholes[*whole]).take(MAX_NESTING);
    for (place, waits) in waits.iter_mut().enumerate() {
        // A plan's parents are its cards, so what holds up an epic holds up those instead.
        if issues[place].kind != "epic" || waits.is_empty() {
            waits.extend(blockers[place].iter().map(|other| Wait { for_issue: *other, reason: Reason::Blocks }));
            for whole in wholes_of(place).filter(|_| issues[place].status != "closed") {
                let outside = blockers[whole].iter().filter(|other| wholes_of(**other).all(|its| its != whole));
                waits.extend(outside.map(|other| Wait { for_issue: *other, reason: Reason::BlocksWhole }));
            }
        }
        waits.sort_unstable();
        waits.dedup_by_key(|wait| wait.for_issue);
    }
    waits
}

fn own_status(issue: &Issue, is_waiting: bool, now: Timestamp, notes: &mut Notes) -> Status {
    let is_put_off = issue.defer_until.is_some_and(|until| until > now);
    match issue.status.as_str() {
        "closed" => Status::Done,
        "deferred" if !is_put_off => {
            notes.push(("Deferred issues are drafts", issue.id.clone()));
            Status::Triage
        }
        "open" | "deferred" | "blocked" | "in_progress" | "hooked" if is_waiting => Status::Todo,
        "open" | "deferred" if is_put_off => Status::Scheduled,
        "open" => Status::Ready,
        "blocked" => Status::Blocked,
        "in_progress" | "hooked" => {
            notes.push(("Was in progress, and now has no holder", issue.id.clone()));
            Status::Ready
        }
        other => {
            notes.push(("Issues with another status are drafts", format!("{} ({other})", issue.id)));
            Status::Triage
        }
    }
}

/// `has_open_part` is None for an epic with no parts.
fn plan_status(epic: &Issue, own: Status, has_open_part: Option<bool>, notes: &mut Notes) -> Status {
    match (own, has_open_part) {
        (Status::Done, Some(true)) => {
            notes.push(("Closed epics that have open parts are open plans", epic.id.clone()));
            Status::Todo
        }
        (Status::Done | Status::Triage | Status::Blocked, _) => own,
        (_, Some(false)) => {
            notes.push(("Open epics whose parts are all closed are done", epic.id.clone()));
            Status::Done
        }
        (_, Some(true)) => Status::Todo,
        (_, None) => {
            notes.push(("Epics with no parts are plans that wait until you link a card before them", epic.id.clone()));
            Status::Todo
        }
    }
}

fn card_ids(issues: &[Issue]) -> Vec<TaskId> {
    let mut taken = HashSet::new();
    let free_id = |issue: &Issue| {
        let [a, b, c, d, ..]: [u8; 32] = Sha256::digest(format!("beads {}", issue.id)).into();
        let mut bits = u32::from_be_bytes([a, b, c, d]);
        while !taken.insert(bits) {
            bits = bits.wrapping_add(1);
        }
        TaskId::from(bits)
    };
    issues.iter().map(free_id).collect()
}

fn card(mut issue: Issue, id: TaskId, status: Status, is_plan: bool) -> Card {
    // A plan has no worker.
    issue.remarks.extend(issue.assignee.take_if(|_| is_plan).map(|name| format!("Assignee: {name}")));
    issue.sections.push(
        [format!("From Beads: {}", issue.id)]
            .iter()
            .chain(&issue.remarks)
            .map(|line| format!("- {line}"))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let mut labels = vec![issue.id];
    labels.extend(Some(issue.kind).filter(|kind| kind != "task"));
    labels.append(&mut issue.labels);
    let mut seen = HashSet::new();
    labels.retain(|label| seen.insert(label.clone()));
    let is_done = status == Status::Done;
    Card {
        id,
        title: issue.title,
        body: issue.sections.join("\n\n"),
        status,
        is_plan,
        plan: None,
        parents: Vec::new(),
        priority: issue.priority,
        assignee: issue.assignee,
        labels,
        created_by: issue.created_by,
        created_at: issue.created_at,
        started_at: issue.started_at,
        start_at: issue.defer_until.filter(|_| !is_plan && !is_done),
        completed_at: is_done.then(|| issue.closed_at.unwrap_or(issue.updated_at)),
        result: issue.close_reason.filter(|_| is_done),
        comments: issue.comments,
    }
}

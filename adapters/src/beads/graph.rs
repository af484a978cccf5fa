//! Which issue waits for which. Beads allows circles that a board does not, once an epic waits for its parts.

/// That one issue waits for another, which is given by its place in the list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Wait {
    pub(super) for_issue: usize,
    pub(super) reason: Reason,
}

/// Of the waits in a circle, one with the last reason is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reason {
    /// It is one of this issue's parts.
    Part,
    Blocks,
    /// It blocks an issue that this one is part of.
    BlocksWhole,
}

/// The issues with each after all that it waits for, and the waits that had to be given up for that.
pub(super) struct Sorted {
    pub(super) order: Vec<usize>,
    pub(super) given_up: Vec<(usize, Wait)>,
}

#[derive(Clone, Copy)]
enum Visit {
    NotYet,
    /// At this place in the path.
    OnPath(usize),
    Done,
}

/// Takes one wait out of each circle, in a walk that goes depth first.
pub(super) fn sort(waits: &mut [Vec<Wait>]) -> Sorted {
    let mut sorted = Sorted { order: Vec::new(), given_up: Vec::new() };
    let mut visits = vec![Visit::NotYet; waits.len()];
    // For each issue, how many of its waits are known to lead to no circle.
    let mut cleared = vec![0; waits.len()];
    for start in 0..waits.len() {
        let mut path = if matches!(visits[start], Visit::NotYet) { vec![start] } else { Vec::new() };
        while let Some(&issue) = path.last() {
            visits[issue] = Visit::OnPath(path.len() - 1);
            let Some(wait) = waits[issue].get(cleared[issue]) else {
                visits[issue] = Visit::Done;
                sorted.order.extend(path.pop());
                continue;
            };
            match visits[wait.for_issue] {
                Visit::Done => cleared[issue] += 1,
                Visit::NotYet => path.push(wait.for_issue),
                Visit::OnPath(first) => {
                    let reason = |place: &usize| waits[path[*place]][cleared[path[*place]]].reason;
                    let place = (first..path.len()).max_by_key(reason).unwrap_or(first);
                    let weakest = path[place];
                    sorted.given_up.push((weakest, waits[weakest].swap_remove(cleared[weakest])));
                    for later in path.drain(place + 1..) {
                        visits[later] = Visit::NotYet;
                    }
                }
            }
        }
    }
    sorted
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn every_issue_comes_after_what_it_still_waits_for_and_no_epic_loses_a_part(
            links in prop::collection::vec((0..8_usize, 0..8_usize, any::<bool>()), 0..20),
        ) {
            let mut waits = vec![Vec::new(); 8];
            for (issue, for_issue, is_part) in &links {
                let reason = if *is_part && for_issue > issue { Reason::Part } else { Reason::Blocks };
                waits[*issue].push(Wait { for_issue: *for_issue, reason });
            }
            let Sorted { order, given_up } = sort(&mut waits);
            prop_assert_eq!(order.len(), 8);
            prop_assert_eq!(waits.concat().len() + given_up.len(), links.len());
            prop_assert!(given_up.iter().all(|(_, wait)| wait.reason != Reason::Part));
            for (place, issue) in order.iter().enumerate() {
                prop_assert!(waits[*issue].iter().all(|wait| order[..place].contains(&wait.for_issue)));
            }
        }
    }
}

//! Writes that queue on one server commit together, and so share the lock, the round trips and the flush.
//!
//! The first to come leads. A rule can run only on its caller's thread, so the leader lends the open transaction to
//! each follower in turn.

use std::{
    cell::LazyCell,
    sync::{
        Mutex, PoisonError,
        mpsc::{self, Receiver, Sender},
    },
};

use ekiden_schemas::Refusal;

use crate::Result;

/// `T` is what a group's members add their writes to.
pub(super) struct WriteGroups<T> {
    /// Leads to the leader that still takes followers, if there is one.
    gathering: Mutex<Option<Sender<Follower<T>>>>,
}

/// Has every member of a group add its write.
pub(super) type Fill<'a, T> = &'a mut dyn FnMut(T) -> Result<T>;

struct Follower<T> {
    orders: Sender<Order<T>>,
    returned: Receiver<T>,
}

enum Order<T> {
    Add(T),
    Done(Result<()>),
}

impl<T> Default for WriteGroups<T> {
    fn default() -> Self {
        Self { gathering: Mutex::default() }
    }
}

impl<T> WriteGroups<T> {
    /// Gives the outcome of the group's commit, which is the leader's `lead`. Others join until that calls its [`Fill`].
    ///
    /// A panic in any member fails them all.
    pub(super) fn join(&self, add: &mut dyn FnMut(&mut T), lead: impl FnOnce(Fill<T>) -> Result<()>) -> Result<()> {
        let gathering = || self.gathering.lock().unwrap_or_else(PoisonError::into_inner);
        let (orders, own_orders) = mpsc::channel();
        let (give_back, returned) = mpsc::channel();
        let mut leader = gathering();
        if leader.as_ref().is_some_and(|leader| leader.send(Follower { orders, returned }).is_ok()) {
            drop(leader);
            return follow(&own_orders, &give_back, add);
        }
        let (entrance, joined) = mpsc::channel();
        *leader = Some(entrance);
        drop(leader);

        let followers = LazyCell::new(|| {
            *gathering() = None;
            joined.try_iter().collect::<Vec<_>>()
        });
        let outcome = lead(&mut |mut shared| {
            add(&mut shared);
            followers.iter().try_fold(shared, |shared, follower| {
                follower.orders.send(Order::Add(shared)).ok();
                follower.returned.recv().map_err(|_| Refusal::after_panic())
            })
        });
        for follower in followers.iter() {
            follower.orders.send(Order::Done(outcome.clone())).ok();
        }
        outcome
    }
}

fn follow<T>(orders: &Receiver<Order<T>>, give_back: &Sender<T>, add: &mut dyn FnMut(&mut T)) -> Result<()> {
    loop {
        match orders.recv().map_err(|_| Refusal::after_panic())? {
            Order::Add(mut shared) => {
                add(&mut shared);
                give_back.send(shared).ok();
            }
            Order::Done(outcome) => return outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use ekiden_schemas::Code;

    use super::*;

    /// The outcomes of a leader that does `finish` with the names of the group, and of one follower.
    fn pair(
        follower_adds: fn(&mut Vec<&'static str>),
        finish: fn(Fill<Vec<&'static str>>) -> Result<()>,
    ) -> [Option<Result<()>>; 2] {
        let groups = &WriteGroups::default();
        let outcomes = thread::scope(|scope| {
            let (started, follower) = mpsc::channel();
            let lead = move |fill: Fill<_>| {
                // The follower is passed on to the leader from here, which shows when it has joined.
                let (entrance, joined) = mpsc::channel();
                let leader = groups.gathering.lock().unwrap().replace(entrance).unwrap();
                let follow = move || groups.join(&mut |names| follower_adds(names), |_| unreachable!());
                started.send(scope.spawn(follow)).unwrap();
                leader.send(joined.recv().unwrap()).unwrap();
                finish(fill)
            };
            let leader = scope.spawn(|| groups.join(&mut |names| names.push("leader"), lead));
            [leader.join().ok(), follower.recv().unwrap().join().ok()]
        });
        assert_eq!(groups.join(&mut |_| (), |fill| fill(Vec::new()).map(drop)), Ok(()), "a later write leads anew");
        outcomes
    }

    #[test]
    fn a_follower_adds_to_the_leaders_commit_and_shares_its_outcome() {
        let outcomes = pair(|names| names.push("follower"), |fill| Err(Code::Limit.because(fill(vec![])?.join(" "))));
        assert_eq!(outcomes, [(); 2].map(|()| Some(Err(Code::Limit.because("leader follower")))));
    }

    #[test]
    fn a_leader_that_cannot_begin_fails_its_followers_with_its_cause() {
        let outcomes = pair(|_| unreachable!(), |_| Err(Code::Unavailable.because("down")));
        assert_eq!(outcomes, [(); 2].map(|()| Some(Err(Code::Unavailable.because("down")))));
    }

    #[test]
    fn a_panic_in_either_fails_the_other() {
        let failed = || Some(Err(Refusal::after_panic()));
        assert_eq!(pair(|_| panic!("a bug"), |fill| fill(vec![]).map(drop)), [failed(), None]);
        assert_eq!(pair(|_| (), |_| panic!("a bug")), [None, failed()]);
    }
}

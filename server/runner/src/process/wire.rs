//! What a supervisor and its keeper say to each other, over a socket that is the keeper's stdin.
//!
//! The supervisor sends the program's three pipes, then a [`Launch`] as a line of JSON, and perhaps later one byte
//! that means "end it". The keeper sends [`KeeperReport`]s, a line each. The socket closes when either of them dies.

use std::{
    ffi::OsString,
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::{
        fd::{BorrowedFd, OwnedFd},
        unix::net::UnixStream,
    },
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

/// A program to run under a keeper.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Program {
    /// The program, which is looked for on the `PATH` of `env`, and its arguments.
    pub(crate) command: Vec<String>,
    pub(crate) cwd: OsString,
    /// The whole environment. Of two variables with one name, the later counts.
    pub(crate) env: Vec<(OsString, OsString)>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) program: Program,
    pub(super) supervisor: u32,
    /// The binary's path as the supervisor saved it.
    pub(super) binary: OsString,
}

#[derive(Serialize, Deserialize)]
pub(super) enum KeeperReport {
    Started,
    NotStarted {
        errno: Option<i32>,
        reason: String,
    },
    /// The program's raw wait status. No descendant is left.
    Ended(i32),
}

pub(super) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

pub(super) fn send_pipes(socket: &UnixStream, pipes: [BorrowedFd<'_>; 3]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut rights = SendAncillaryBuffer::new(&mut space);
    rights.push(SendAncillaryMessage::ScmRights(&pipes));
    rustix::net::sendmsg(socket, &[IoSlice::new(b" ")], &mut rights, SendFlags::empty())?;
    Ok(())
}

pub(super) fn receive_pipes(socket: &UnixStream) -> io::Result<[OwnedFd; 3]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::empty())?;
    let pipes = match rights.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(pipes)) => pipes.collect(),
        _ => Vec::new(),
    };
    pipes.try_into().map_err(|_| io::Error::other("the supervisor sent no pipes"))
}

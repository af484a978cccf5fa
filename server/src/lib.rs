//! The ekiden server.

mod home;

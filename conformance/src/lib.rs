//! Black-box clients for the ekiden binary.

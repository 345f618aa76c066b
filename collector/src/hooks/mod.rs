//! Hooks functions of the recorded processes.

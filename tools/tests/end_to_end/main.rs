//! The `polyacc` command, used as a user would. No GPU is needed.

mod cases;
mod commands;
mod corpus;
mod inputs;
mod linking;
mod polybench;
mod products;
mod reductions;
mod support;
mod verify;

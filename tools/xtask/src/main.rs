//! Development tasks of polyacc.
fn main() {}

//! The passes and pipelines of polyacc.

//! What code compiled by polyacc calls to reach a GPU.

//! The polyhedral model, scheduler, GPU mapper and legality checker of polyacc.

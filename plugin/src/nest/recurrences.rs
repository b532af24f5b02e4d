//! Loops that are plainly sequential. Telling those here spares most files a run of the compiler.

use super::{Nest, Refusal, Result};
use crate::llvm::Value;

impl Nest<'_> {
    /// Refuses a nest if each of its loops carries a value that is no reduction.
    pub fn refuse_recurrences(&mut self, may_reorder: bool) -> Result<()> {
        let mut refusals = Vec::new();
        for number in self.live_loops() {
            let mut phis = self.loops.header(number).phis().into_iter();
            match phis.find_map(|phi| self.recurrence(number, phi, may_reorder)) {
                Some(refusal) => refusals.push(refusal),
                None => return Ok(()),
            }
        }
        Err(refusals.swap_remove(0))
    }

    fn recurrence(&mut self, number: usize, phi: Value, may_reorder: bool) -> Option<Refusal> {
        if self.is_induction(phi) || self.access(phi, false).is_some() {
            return None;
        }
        // An inner loop may carry it on.
        for user in phi.users() {
            let inner = user
                .block()
                .and_then(|own| self.loops.headed_by(own))
                .filter(|&own| user.is("phi") && self.loops.parent(own) == Some(number));
            if let Some(refusal) = inner.and_then(|inner| self.recurrence(inner, user, may_reorder))
            {
                return Some(refusal);
            }
        }
        let latch = self.shapes[&number].latch;
        let next = phi.coming_from(latch);
        let (at, reason) = match self.operator(number, phi, next) {
            None => (
                latch.terminator(),
                "each iteration needs a value of the one before",
            ),
            Some("fadd" | "fmul") if !may_reorder => (
                next,
                "its floats would have to be reordered, which -ffast-math or --polyacc-fp=reorder allows",
            ),
            Some(_) => return None,
        };
        Some(Refusal {
            at,
            reason: reason.into(),
        })
    }

    /// The one operation by which `next` is made of `phi`. It is empty where a choice leaves that to the middle end.
    fn operator(&self, number: usize, phi: Value, next: Value) -> Option<&'static str> {
        let (mut value, mut found) = (phi, None);
        while value != next {
            let mut users = value.users();
            users.retain(|&own| self.loops.defines(number, own));
            if users
                .iter()
                .any(|own| matches!(own.operation(), "select" | "phi" | "icmp" | "fcmp"))
            {
                return Some("");
            }
            value = *users.first().filter(|_| users.len() == 1)?;
            let operator = match value.operation() {
                "fsub" | "llvm.fmuladd" | "llvm.fma" => "fadd",
                "sub" => "add",
                own @ ("add" | "mul" | "and" | "or" | "xor" | "fadd" | "fmul") => own,
                own if own.contains("min") || own.contains("max") => own,
                _ => return None,
            };
            (*found.get_or_insert(operator) == operator).then_some(())?;
        }
        found
    }
}

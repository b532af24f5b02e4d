//! Lone loops that are plainly sequential. Telling those here spares most files a run of the compiler.

use super::{Nest, Result, refuse};
use crate::llvm::Value;

impl Nest<'_> {
    /// Refuses a nest of one loop if that carries a value which is no reduction.
    pub fn refuse_recurrences(&mut self, may_reorder: bool) -> Result<()> {
        if self.live_loops().len() > 1 {
            return Ok(());
        }
        let latch = self.shapes[&self.root].latch;
        for phi in self.loops.header(self.root).phis() {
            if self.is_induction(phi) || self.access(phi, false).is_some() {
                continue;
            }
            let next = phi.coming_from(latch);
            match self.operator(phi, next) {
                None => {
                    return refuse(
                        latch.terminator(),
                        "each iteration needs a value of the one before",
                    );
                }
                Some("fadd" | "fmul") if !may_reorder => {
                    return refuse(
                        next,
                        "its floats would have to be reordered, which -ffast-math or --polyacc-fp=reorder allows",
                    );
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    /// The one operation by which `next` is made of `phi`. It is empty where a choice leaves that to the middle end.
    fn operator(&self, phi: Value, next: Value) -> Option<&'static str> {
        let (mut value, mut found) = (phi, None);
        while value != next {
            let mut users = value.users();
            users.retain(|&own| self.defines(own));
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

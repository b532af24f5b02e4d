//! Allocates and initialises a module's `.global` and `.const` variables.

use crate::card;
use crate::memory::{GlobalMemory, Place, Placement};
use crate::ptx::{self, Error, Initial, StateSpace, Variable};
use std::collections::HashMap;

/// Gives the address of each variable.
pub fn allocate(
    module: &ptx::Module<'_>,
    memory: &mut GlobalMemory,
    owner: usize,
) -> Result<HashMap<String, u64>, Error> {
    let mut addresses = HashMap::new();
    let mut defined = Vec::new();
    let mut constant_bytes = 0;
    for variable in &module.variables {
        let (placement, size) = match (variable.space, variable.size) {
            (StateSpace::Global, Some(size)) => (Placement::Device, size),
            (StateSpace::Const, Some(size)) => (Placement::Constant, size),
            _ => continue,
        };
        let error = |problem| Error::new(variable.line, format!("`{}` {problem}", variable.name));
        constant_bytes += if placement == Placement::Constant {
            size
        } else {
            0
        };
        if constant_bytes > card::MAX_CONST_BYTES {
            return Err(error("is past the card's limit on constant memory"));
        }
        let address = (memory.allocate(size, placement, owner))
            .ok_or_else(|| error("does not fit in the card's memory"))?;
        addresses.insert(variable.name.to_owned(), address);
        defined.push((variable, address));
    }
    for (variable, address) in defined {
        if let Some(allocation) = memory.find(address) {
            let place = Place {
                memory: allocation.buffer.words(),
                offset: 0,
            };
            initialize(variable, place, &addresses)?;
        }
    }
    Ok(addresses)
}

fn initialize(
    variable: &Variable<'_>,
    place: Place<'_>,
    addresses: &HashMap<String, u64>,
) -> Result<(), Error> {
    // Unlike other fresh memory, these variables are promised to start as zeros.
    (0..variable.size.unwrap_or(0).div_ceil(4)).for_each(|word| place.set_word(word, 0));
    let size = variable.element.bytes();
    for (index, initial) in variable.initializer.iter().enumerate() {
        let value = match *initial {
            Initial::Literal(literal) => literal.bits(variable.element),
            Initial::Address { name, offset, mask } => {
                let address = addresses.get(name).ok_or_else(|| {
                    Error::new(
                        variable.line,
                        format!("the address of `{name}` cannot be taken"),
                    )
                })?;
                (address.wrapping_add_signed(offset) & mask).unbounded_shr(mask.trailing_zeros())
            }
        };
        place.write(index, size, value);
    }
    Ok(())
}

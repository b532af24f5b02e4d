//! `ldmatrix` and `stmatrix`, which move 8 x 8 tiles between shared memory and fragments.

use super::Action;
use super::access::Reference;
use super::decoder::{Decoded, Decoder, Problem, action};
use super::matrix::require_whole_warp;
use crate::lanes::{ALL_LANES, WARP_SIZE};
use crate::memory::{Access, Places, Space};
use crate::ptx::Type;

/// Each group of 8 lanes gives the addresses of the 16-byte rows of one matrix. This gives
/// the number of matrices, whether they are transposed, and their space.
fn matrices(d: &mut Decoder<'_, '_>) -> Decoded<(usize, bool, Space)> {
    d.require("m8n8")?;
    d.require("b16")?;
    let count = match d.one_of(&["x1", "x2", "x4"]).ok_or(Problem::Unknown)? {
        "x1" => 1,
        "x2" => 2,
        _ => 4,
    };
    let (is_transposed, space) = (d.flag("trans"), d.space());
    if !matches!(space, Space::Shared | Space::Generic) {
        return Err(Problem::Unknown);
    }
    Ok((count, is_transposed, space))
}

pub fn store_matrices(d: &mut Decoder<'_, '_>) -> Decoded<Action> {
    d.require_target(90)?;
    let (count, is_transposed, space) = matrices(d)?;
    let to = Reference::decode(d, space, Access::Write, 16)?;
    let slots = d.sources(Type::B32, count)?;
    Ok(action(move |machine, active| {
        require_whole_warp(active)?;
        let rows = ALL_LANES >> (WARP_SIZE - 8 * count);
        to.with_places(machine, rows, |registers, places| {
            for (matrix, slot) in slots.iter().enumerate() {
                for at in 0..64 {
                    let (row, column) = if is_transposed {
                        (at % 8, at / 8)
                    } else {
                        (at / 8, at % 8)
                    };
                    let value = registers.row(slot.row)[at / 2] >> (at % 2 * 16);
                    places.of(8 * matrix + row).write(column, 2, value.into());
                }
            }
        })
    }))
}

pub fn load_matrices(d: &mut Decoder<'_, '_>) -> Decoded<Action> {
    let (count, is_transposed, space) = matrices(d)?;
    let slots = d.results(Type::B32, count)?;
    let from = Reference::decode(d, space, Access::Read, 16)?;
    Ok(action(move |machine, active| {
        require_whole_warp(active)?;
        let rows = ALL_LANES >> (WARP_SIZE - 8 * count);
        // A row goes to other lanes than the one that names it, so for the race check a neighbour
        // reads it too.
        let named = from.addresses(machine.registers);
        let swapped = std::array::from_fn(|lane| named[lane ^ 1]);
        let by_neighbours = from.request(&swapped, rows);
        from.with_places(machine, rows, |registers, places| {
            for (matrix, slot) in slots.iter().enumerate() {
                let element = |row: usize, column: usize| {
                    let (row, column) = if is_transposed {
                        (column, row)
                    } else {
                        (row, column)
                    };
                    places.of(8 * matrix + row).read(column, 2) as u32 & 0xFFFF
                };
                *registers.row_mut(slot.row) = std::array::from_fn(|lane| {
                    let (row, column) = (lane / 4, lane % 4 * 2);
                    element(row, column) | element(row, column + 1) << 16
                });
            }
        })?;
        machine
            .port
            .resolve_uncounted(by_neighbours, &mut Places::new())
    }))
}

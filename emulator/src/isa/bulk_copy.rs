//! `cp.async.bulk.tensor`: TMA's copies of a box between a tensor and shared memory.
//!
//! The data moves when a copy is issued. For the race check its shared memory stays in use until
//! the wait on its mbarrier or for its bulk group.

use super::access::Reference;
use super::decoder::{Decoded, Decoder, Problem, action};
use super::mbarrier::{self, Handle};
use super::{Machine, Op};
use crate::fault::{Check, Checked};
use crate::lanes::{POISON, Slot, WARP_SIZE, lanes};
use crate::load::ir::Operand;
use crate::memory::{Access, CHUNK_BYTES, Group, Place, Places, SECTOR_BYTES, Space};
use crate::ptx::Type;
use crate::tensor_map::{self, Encoded, TensorMap};

const SHARED_ALIGNMENT: usize = 128;

/// For each lane of a warp, the bulk group that it has not committed yet.
#[derive(Default)]
pub struct BulkGroups([Option<Group>; WARP_SIZE]);

fn open_group<'a>(machine: &'a mut Machine<'_>, lane: usize) -> &'a mut Group {
    machine.bulk_groups.0[lane].get_or_insert_with(|| Group {
        queue: machine.port.order.clocks.new_queue(),
        number: 0,
    })
}

pub fn decode(d: &mut Decoder<'_, '_>) -> Decoded {
    d.require_target(90)?;
    d.context.is_asynchronous = true;
    Ok(Op::Run(if d.flag("commit_group") {
        action(|machine, active| {
            lanes(active).for_each(|lane| open_group(machine, lane).number += 1);
            Ok(())
        })
    } else if d.flag("wait_group") {
        d.flag("read");
        let in_flight = d.constant()?;
        action(move |machine, active| {
            // Often every thread waits, though only one has made copies.
            for lane in lanes(active) {
                if let Some(Group { queue, number }) = machine.bulk_groups.0[lane] {
                    let (warp, groups) = (machine.port.warp, number.saturating_sub(in_flight));
                    (machine.port.order.clocks).complete(warp, 1 << lane, queue, groups);
                }
            }
            Ok(())
        })
    } else {
        let copy = TensorCopy::decode(d)?;
        action(move |machine, active| lanes(active).try_for_each(|lane| copy.run(machine, lane)))
    }))
}

struct TensorCopy {
    shared: Reference,
    map: Reference,
    coordinates: Vec<Slot>,
    /// A load has one, and a store has none.
    mbarrier: Option<Handle>,
}

impl TensorCopy {
    fn decode(d: &mut Decoder<'_, '_>) -> Decoded<Self> {
        d.require("tensor")?;
        d.flag("tile");
        let rank = d.modifier(|name| name.strip_suffix('d')?.parse().ok());
        let rank = rank.filter(|rank| (1..=tensor_map::MAX_RANK).contains(rank));
        let rank = rank.ok_or(Problem::Unknown)?;
        let tensor = |d: &mut Decoder<'_, '_>| {
            let Operand::Vector(parts) = d.operand()? else {
                return Err(Problem::Operands);
            };
            match &parts[..] {
                [map, Operand::Vector(coordinates)] if coordinates.len() == rank => Ok((
                    Reference::of(d, map, Space::Generic, Access::Read, 8)?,
                    (coordinates.iter())
                        .map(|coordinate| d.source_of(coordinate, Type::B32))
                        .collect::<Decoded<_>>()?,
                )),
                _ => Err(Problem::Operands),
            }
        };
        let shared = |d: &mut Decoder<'_, '_>, access| {
            Reference::decode(d, Space::Shared, access, SHARED_ALIGNMENT)
        };
        let (shared, (map, coordinates), mbarrier) = match (d.space(), d.space()) {
            (Space::Shared, Space::Global) if d.flag("mbarrier::complete_tx::bytes") => (
                shared(d, Access::Write)?,
                tensor(d)?,
                Some(Handle::decode(d, Space::Shared, Access::AtomicWrite)?),
            ),
            (Space::Global, Space::Shared) if d.flag("bulk_group") => {
                let tensor = tensor(d)?;
                (shared(d, Access::Read)?, tensor, None)
            }
            _ => return Err(Problem::Unknown),
        };
        if d.flag("L2::cache_hint") {
            d.source(Type::B64)?;
        }
        Ok(Self {
            shared,
            map,
            coordinates,
            mbarrier,
        })
    }

    fn read_map(&self, machine: &mut Machine<'_>, lane: usize) -> Checked<TensorMap> {
        let address = self.map.addresses(machine.registers)[lane];
        let space = match self.map.space {
            Space::Generic => Space::of_generic(address),
            named => named,
        };
        if matches!(space, Space::Local | Space::Argument | Space::Shared) {
            let detail = "the tensor map is in local or shared memory, not in global memory or a \
                          grid-constant parameter";
            return Err(Check::OutOfBounds.fault(lane, detail));
        }
        if !address.is_multiple_of(tensor_map::ALIGNMENT) {
            let detail = "the tensor map's address is no multiple of 64";
            return Err(Check::Misaligned.fault(lane, detail));
        }
        let mut words = Encoded::default();
        for (word, index) in words.iter_mut().zip(0..) {
            let addresses = [address.wrapping_add(8 * index); WARP_SIZE];
            let (request, mut places) = (self.map.request(&addresses, 1 << lane), Places::new());
            machine.port.resolve_uncounted(request, &mut places)?;
            *word = places.of(lane).read(0, 8);
        }
        let map = TensorMap::decode(&words).ok_or_else(|| {
            let detail = "the tensor map was not made by `cuTensorMapEncodeTiled`";
            Check::Undefined.fault(lane, detail)
        })?;
        let (rank, wanted) = (map.dimensions.len(), self.coordinates.len());
        if rank != wanted {
            let detail = format!("a copy of rank {wanted} has a tensor map of rank {rank}");
            return Err(Check::Undefined.fault(lane, detail));
        }
        if map.row_bytes() < map.swizzle.into() {
            let detail = "a box whose rows are shorter than its swizzle";
            return Err(Check::Unsupported.fault(lane, detail));
        }
        Ok(map)
    }

    /// The box's offset in shared memory.
    fn shared_start(&self, machine: &Machine<'_>, lane: usize) -> Checked<usize> {
        let (addresses, port) = (self.shared.addresses(machine.registers), &machine.port);
        let (request, address) = (self.shared.request(&addresses, 1 << lane), addresses[lane]);
        port.check_alignment(request)?;
        let (base, extent) = (port.shared.0.find(address as u32, CHUNK_BYTES))
            .ok_or_else(|| port.fault(Check::OutOfBounds, request, lane))?;
        Ok(extent.start + (address as u32 - base as u32) as usize)
    }

    fn corner(&self, machine: &Machine<'_>, lane: usize, map: &TensorMap) -> Checked<Vec<i64>> {
        let coordinate = |slot: &Slot| i64::from(machine.registers.row(slot.row)[lane] as i32);
        let corner = Vec::from_iter(self.coordinates.iter().map(coordinate));
        if corner[0] * i64::from(map.element_bytes) % CHUNK_BYTES as i64 != 0 {
            let detail = format!("the box at {corner:?} starts at no multiple of 16 bytes");
            return Err(Check::Misaligned.fault(lane, detail));
        }
        if self.mbarrier.is_none() && corner.iter().any(|&at| at < 0) {
            let detail = format!("a store's box at {corner:?} has a negative coordinate");
            return Err(Check::OutOfBounds.fault(lane, detail));
        }
        Ok(corner)
    }

    fn run(&self, machine: &mut Machine<'_>, lane: usize) -> Checked {
        let map = self.read_map(machine, lane)?;
        let corner = self.corner(machine, lane, &map)?;
        let start = self.shared_start(machine, lane)?;
        let mbarrier = (self.mbarrier)
            .map(|handle| Ok::<_, Box<_>>(handle.offsets(machine, 1 << lane)?[lane]))
            .transpose()?;
        let (group, global_access) = match mbarrier {
            Some(offset) => (machine.mbarriers.current_group(offset), Access::Read),
            None => (*open_group(machine, lane), Access::Write),
        };
        let (port, usage) = (&mut machine.port, (self.shared.access, group));
        let tile = port.shared_tile("a bulk copy", 1 << lane, usage, start, map.swizzle.into())?;
        let fill = if map.fills_with_nan { POISON } else { 0 };

        let (mut bytes, mut last_sector) = (0, None);
        for inside in chunks(&map, &corner) {
            let shared = port.chunk(&tile, start + bytes)?;
            bytes += CHUNK_BYTES;
            if mbarrier.is_some() {
                (0..CHUNK_BYTES / 4).for_each(|word| shared.set_word(word, fill));
            }
            let Some((address, size)) = inside else {
                continue;
            };
            let global = port.global_chunk(lane, global_access, address, size)?;
            match mbarrier {
                Some(_) => transfer(global, shared, size),
                None => transfer(shared, global, size),
            }
            let sector = address / SECTOR_BYTES;
            port.counters.global_sectors += u64::from(last_sector.replace(sector) != Some(sector));
        }
        let passes = bytes.div_ceil(SHARED_ALIGNMENT) as u64;
        port.counters.shared_requests += passes;
        port.counters.shared_wavefronts += passes;
        mbarrier.map_or(Ok(()), |offset| {
            mbarrier::signal(machine, lane, offset, -(bytes as i64), 0)
        })
    }
}

/// For each chunk of a box, the address and size of the part that is inside the tensor.
fn chunks(map: &TensorMap, corner: &[i64]) -> impl Iterator<Item = Option<(u64, usize)>> {
    let outer = move || map.dimensions.iter().zip(corner).skip(1);
    let count = |of: &tensor_map::Dimension| u64::from(of.box_size.div_ceil(of.step.into()));
    let rows: u64 = outer().map(|(dimension, _)| count(dimension)).product();
    let element = i64::from(map.element_bytes);
    let (first, end) = (corner[0] * element, map.dimensions[0].size as i64 * element);
    (0..rows).flat_map(move |mut row| {
        let start = outer().try_fold(map.address, |address, (dimension, &corner)| {
            let at = corner + (row % count(dimension)) as i64 * i64::from(dimension.step);
            row /= count(dimension);
            let at = u64::try_from(at).ok().filter(|&at| at < dimension.size)?;
            Some(address.wrapping_add(at.wrapping_mul(dimension.stride)))
        });
        let offsets = (first..first + map.row_bytes() as i64).step_by(CHUNK_BYTES);
        offsets.map(move |offset| {
            let address = start.filter(|_| (0..end).contains(&offset))?;
            let size = CHUNK_BYTES.min((end - offset) as usize);
            Some((address.wrapping_add_signed(offset), size))
        })
    })
}

fn transfer(from: Place<'_>, to: Place<'_>, bytes: usize) {
    (0..bytes / 4).for_each(|word| to.set_word(word, from.word(word)));
    (bytes & !3..bytes).for_each(|byte| to.write(byte, 1, from.read(byte, 1)));
}

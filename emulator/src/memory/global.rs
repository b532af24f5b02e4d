//! The address space of global memory.

use super::buffer::{ALIGNMENT, Buffer};
use super::race::Shadow;
use crate::card;
use std::sync::{Arc, OnceLock};

/// Device addresses start above the host's, so a host that follows one crashes, as it would.
const FIRST_DEVICE_ADDRESS: u64 = 1 << 48;
/// Allocations lie so far apart that no 32-bit index leads from one into another.
const DEVICE_STRIDE: u64 = 1 << 36;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Device,
    /// A `.const` variable.
    Constant,
    Managed,
    /// Page-locked host memory.
    Host,
}

pub struct Allocation {
    pub address: u64,
    pub size: usize,
    pub placement: Placement,
    /// The handle of the context or module with which it is freed.
    pub owner: usize,
    /// The ordinal of the card that it was made on.
    pub device: usize,
    pub buffer: Buffer,
    shadow: OnceLock<Shadow>,
}

impl Allocation {
    /// The offset of `size` bytes at `address`, if they are all inside.
    #[inline(always)]
    pub fn offset_of(&self, address: u64, size: usize) -> Option<usize> {
        let offset = address.wrapping_sub(self.address) as usize;
        (offset.checked_add(size)? <= self.size).then_some(offset)
    }

    pub(super) fn shadow(&self) -> &Shadow {
        self.shadow.get_or_init(|| Shadow::new(self.size))
    }

    fn device_bytes(&self) -> usize {
        if self.placement == Placement::Host {
            0
        } else {
            self.size
        }
    }
}

/// One address space for all cards.
pub struct GlobalMemory {
    /// Sorted by address.
    allocations: Vec<Arc<Allocation>>,
    /// Device addresses are never reused, so a dangling pointer stays out of bounds.
    device_allocations: u64,
    /// Of each card.
    capacity: usize,
    used_bytes: [usize; card::MAX_DEVICES],
    selected: usize,
}

impl GlobalMemory {
    pub fn new(capacity: usize) -> Self {
        Self {
            allocations: Vec::new(),
            device_allocations: 0,
            capacity,
            used_bytes: [0; card::MAX_DEVICES],
            selected: 0,
        }
    }

    /// Chooses the card that new allocations go to, and that kernels run on.
    pub fn select(&mut self, device: usize) {
        self.selected = device;
    }

    pub fn is_device_address(address: u64) -> bool {
        address >= FIRST_DEVICE_ADDRESS
    }

    /// Whether any of the program's own memory is registered.
    pub fn has_borrowed(&self) -> bool {
        self.allocations
            .iter()
            .any(|allocation| allocation.buffer.is_borrowed())
    }

    pub fn free_bytes(&self) -> usize {
        self.capacity.saturating_sub(self.used_bytes[self.selected])
    }

    /// `None` if the card or the host is out of memory.
    pub fn allocate(&mut self, size: usize, placement: Placement, owner: usize) -> Option<u64> {
        if size > self.free_bytes() {
            return None;
        }
        let buffer = Buffer::poisoned(size)?;
        let address = match placement {
            Placement::Managed | Placement::Host => buffer.as_ptr() as u64,
            Placement::Device | Placement::Constant => {
                self.device_allocations += 1;
                // No more alignment than is promised.
                (self.device_allocations.checked_mul(DEVICE_STRIDE)?)
                    .checked_add(FIRST_DEVICE_ADDRESS + ALIGNMENT as u64)?
            }
        };
        self.insert(address, size, placement, owner, buffer);
        Some(address)
    }

    /// Makes the program's own memory visible to kernels.
    pub fn register(&mut self, buffer: Buffer, size: usize, owner: usize) {
        self.insert(buffer.as_ptr() as u64, size, Placement::Host, owner, buffer);
    }

    fn insert(
        &mut self,
        address: u64,
        size: usize,
        placement: Placement,
        owner: usize,
        buffer: Buffer,
    ) {
        let shadow = OnceLock::new();
        let allocation = Allocation {
            address,
            size,
            placement,
            owner,
            device: self.selected,
            buffer,
            shadow,
        };
        self.used_bytes[self.selected] += allocation.device_bytes();
        self.allocations
            .insert(self.count_up_to(address), Arc::new(allocation));
    }

    /// Brings back an allocation that was freed, at its old address.
    pub fn restore(&mut self, allocation: &Arc<Allocation>) {
        if self.find(allocation.address).is_none() {
            self.used_bytes[allocation.device] += allocation.device_bytes();
            self.allocations
                .insert(self.count_up_to(allocation.address), allocation.clone());
        }
    }

    pub fn free_where(&mut self, doomed: impl Fn(&Allocation) -> bool) {
        let freed = self
            .allocations
            .extract_if(.., |allocation| doomed(allocation));
        for allocation in freed {
            self.used_bytes[allocation.device] -= allocation.device_bytes();
        }
    }

    #[inline]
    fn count_up_to(&self, address: u64) -> usize {
        self.allocations
            .partition_point(|allocation| allocation.address <= address)
    }

    /// The allocation that holds the byte at `address`.
    #[inline]
    pub fn find(&self, address: u64) -> Option<&Arc<Allocation>> {
        let allocation = self
            .allocations
            .get(self.count_up_to(address).checked_sub(1)?)?;
        allocation.offset_of(address, 1).map(|_| allocation)
    }

    /// The same, if kernels on the selected card can reach it. No card has access to its peers.
    #[inline]
    pub fn reach(&self, address: u64) -> Option<&Arc<Allocation>> {
        self.find(address).filter(|found| {
            found.device == self.selected || !Self::is_device_address(found.address)
        })
    }

    pub fn overlaps(&self, address: u64, size: usize) -> bool {
        let last = address.saturating_add(size.saturating_sub(1) as u64);
        self.find(address).is_some() || self.count_up_to(address) != self.count_up_to(last)
    }

    /// Says where an address is, in a way that does not change from run to run.
    pub fn describe(&self, address: u64) -> String {
        let offset = |allocation: &Allocation| address.wrapping_sub(allocation.address) as i64;
        let distance = |allocation: &Allocation| {
            let offset = offset(allocation);
            offset.abs_diff(offset.clamp(0, allocation.size.saturating_sub(1) as i64))
        };
        match self
            .allocations
            .iter()
            .min_by_key(|allocation| distance(allocation))
        {
            Some(nearest) if distance(nearest) == 0 && self.reach(address).is_none() => {
                format!("an allocation on device {}", nearest.device)
            }
            Some(nearest) if distance(nearest) < DEVICE_STRIDE / 2 => {
                let (offset, size) = (offset(nearest), nearest.size);
                format!("offset {offset} of a global allocation of {size} bytes")
            }
            _ => format!("global address {address:#x}, which is in no live allocation"),
        }
    }
}

//! Special registers.

use crate::lanes::WARP_SIZE;

/// The number in a variant is a dimension: x, y or z.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Special {
    Thread(usize),
    BlockSize(usize),
    Block(usize),
    GridSize(usize),
    Lane,
    Warp,
    /// The lanes that compare with this one in a given way.
    LaneMask {
        less: bool,
        equal: bool,
        greater: bool,
    },
    DynamicSharedSize,
    Clock,
}

/// Where a thread is in its launch.
#[derive(Clone, Copy)]
pub struct Position {
    pub grid_size: [u32; 3],
    pub block_size: [u32; 3],
    pub dynamic_shared_size: u32,
    /// Linear, with x running fastest.
    pub block: u64,
    pub thread: usize,
}

fn coordinates(linear: u64, size: [u32; 3]) -> [u32; 3] {
    let [x, y, _] = size.map(u64::from);
    [linear % x, linear / x % y, linear / x / y].map(|coordinate| coordinate as u32)
}

impl Position {
    pub fn block_coordinates(&self) -> [u32; 3] {
        coordinates(self.block, self.grid_size)
    }

    pub fn thread_coordinates(&self) -> [u32; 3] {
        coordinates(self.thread as u64, self.block_size)
    }
}

impl Special {
    pub fn named(name: &str) -> Option<Self> {
        let lane_mask = |less, equal, greater| Self::LaneMask {
            less,
            equal,
            greater,
        };
        let (name, suffix) = name.split_once('.').unwrap_or((name, ""));
        let dimension = ["x", "y", "z"].iter().position(|&known| known == suffix);
        Some(match name {
            "%tid" => Self::Thread(dimension?),
            "%ntid" => Self::BlockSize(dimension?),
            "%ctaid" => Self::Block(dimension?),
            "%nctaid" => Self::GridSize(dimension?),
            "%laneid" => Self::Lane,
            "%warpid" => Self::Warp,
            "%lanemask_eq" => lane_mask(false, true, false),
            "%lanemask_lt" => lane_mask(true, false, false),
            "%lanemask_le" => lane_mask(true, true, false),
            "%lanemask_gt" => lane_mask(false, false, true),
            "%lanemask_ge" => lane_mask(false, true, true),
            "%dynamic_smem_size" => Self::DynamicSharedSize,
            "%clock" | "%clock64" | "%globaltimer" => Self::Clock,
            _ => return None,
        })
    }

    /// Clocks change while a thread runs, so they have no slot and only `mov` reads them.
    pub fn is_clock(self) -> bool {
        self == Self::Clock
    }

    pub fn value(self, position: &Position) -> u32 {
        let lane = position.thread % WARP_SIZE;
        match self {
            Self::Thread(dimension) => position.thread_coordinates()[dimension],
            Self::BlockSize(dimension) => position.block_size[dimension],
            Self::Block(dimension) => position.block_coordinates()[dimension],
            Self::GridSize(dimension) => position.grid_size[dimension],
            Self::Lane => lane as u32,
            Self::Warp => (position.thread / WARP_SIZE) as u32,
            Self::LaneMask {
                less,
                equal,
                greater,
            } => {
                let parts = [
                    (less, (1 << lane) - 1),
                    (equal, 1 << lane),
                    (greater, !1 << lane),
                ];
                parts.iter().filter(|part| part.0).map(|part| part.1).sum()
            }
            Self::DynamicSharedSize => position.dynamic_shared_size,
            Self::Clock => 0,
        }
    }
}

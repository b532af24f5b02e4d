//! `cuTensorMapEncodeTiled`, and bulk copies by its maps.

use crate::cuda::{INVALID_VALUE, cuTensorMapEncodeTiled};
use crate::harness::{Failure, Gpu, counters, shape};

pub const UINT16: u32 = 1;
pub const FLOAT16: u32 = 6;
pub const FLOAT32: u32 = 7;
pub const BFLOAT16: u32 = 9;

#[repr(align(64))]
pub struct TensorMap(pub [u64; 16]);

/// The arguments of `cuTensorMapEncodeTiled`.
#[derive(Clone)]
pub struct Tiling {
    data_type: u32,
    address: u64,
    sizes: Vec<u64>,
    strides: Vec<u64>,
    box_sizes: Vec<u32>,
    steps: Vec<u32>,
    swizzle: u32,
    fill: u32,
}

impl Tiling {
    /// Columns come before rows.
    pub fn matrix(
        data_type: u32,
        address: u64,
        sizes: [usize; 2],
        box_sizes: [u32; 2],
        swizzle: u32,
    ) -> Self {
        let bytes = if data_type == FLOAT32 { 4 } else { 2 };
        Self {
            data_type,
            address,
            sizes: sizes.map(|size| size as u64).into(),
            strides: vec![bytes * sizes[0] as u64],
            box_sizes: box_sizes.into(),
            steps: vec![1; 2],
            swizzle,
            fill: 0,
        }
    }

    fn encode(&self, out: &mut [u64]) -> u32 {
        let rank = self.sizes.len();
        assert!(out.len() >= 16 && self.strides.len() + 1 >= rank);
        assert!(self.box_sizes.len().min(self.steps.len()) >= rank);
        // SAFETY: each array has just been found long enough.
        unsafe {
            cuTensorMapEncodeTiled(
                out.as_mut_ptr(),
                self.data_type,
                rank as u32,
                self.address,
                self.sizes.as_ptr(),
                self.strides.as_ptr(),
                self.box_sizes.as_ptr(),
                self.steps.as_ptr(),
                0,
                self.swizzle,
                0,
                self.fill,
            )
        }
    }

    pub fn map(&self) -> TensorMap {
        let mut map = TensorMap([0; 16]);
        assert_eq!(self.encode(&mut map.0), 0);
        map
    }
}

/// Loads a box of 256 bytes at `%r1` to `%r5` by a map in a parameter, and stores it at the
/// origin by a map in global memory.
pub const COPY: &str = ".version 8.6\n.target sm_90\n.address_size 64
    .entry NAME(.param .align 64 .b8 from[128], .param .u64 to, .param .align 8 .b8 corner[24]) {
      .reg .pred %p; .reg .b32 %r<6>; .reg .b64 %from, %to;
      .shared .align 128 .b8 tile[256]; .shared .b64 full; .local .align 64 .b8 spilled[128];
      cvta.param.u64 %from, from; ld.param.u64 %to, [to];
      ld.param.v2.b32 {%r1, %r2}, [corner]; ld.param.v2.b32 {%r3, %r4}, [corner + 8];
      ld.param.b32 %r5, [corner + 16];
      mbarrier.init.shared.b64 [full], 1;
      mbarrier.arrive.expect_tx.shared.b64 _, [full], 256;
      cp.async.bulk.tensor.5d.shared::cluster.global.tile.mbarrier::complete_tx::bytes
        [tile], [%from, {%r1, %r2, %r3, %r4, %r5}], [full];
      again: mbarrier.try_wait.parity.shared.b64 %p, [full], 0; @!%p bra again;
      cp.async.bulk.tensor.1d.global.shared::cta.bulk_group [%to, {0}], [tile];
      cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;
      st.shared.b32 [tile], 0;
    }";

/// Copies from a tensor of 13 x 3 x 3 x 3 x 3 whose rows are padded to 16 and count up from 1.
fn copy_box(name: &str, corner: [i32; 5], edit: [&str; 2]) -> Result<Vec<u16>, Failure> {
    assert!(COPY.contains(edit[0]));
    let gpu = Gpu::load(&COPY.replace("NAME", name).replace(edit[0], edit[1]));
    let (input, out) = (
        gpu.array(&Vec::from_iter(1..=16 * 81u16)),
        gpu.array(&[7u16; 128]),
    );
    let from = Tiling {
        sizes: vec![13, 3, 3, 3, 3],
        strides: vec![32, 96, 288, 864],
        box_sizes: vec![16, 2, 3, 1, 2],
        steps: vec![1, 1, 2, 1, 1],
        ..Tiling::matrix(UINT16, input.address, [0; 2], [0; 2], 0)
    };
    let to = Tiling {
        sizes: vec![125],
        ..Tiling::matrix(UINT16, out.address, [0; 2], [128, 0], 0)
    };
    let pair = |at: usize| [at, at + 1].map(|at| u64::from(*corner.get(at).unwrap_or(&0) as u32));
    let corner = [0, 2, 4].map(pair).map(|[low, high]| low | high << 32);
    let to = gpu.array(&to.map().0);
    gpu.try_run_wide(name, shape(1, 1), &[&from.map().0, &[to.address], &corner])?;
    Ok(out.read())
}

#[test]
fn a_box_is_clipped_to_its_tensor() {
    for corner in [
        [0, 0, 0, 0, 0],
        [-8, -1, 1, 2, 2],
        [8, 2, -2, 1, -1],
        [0, 0, 0, 3, 0],
    ] {
        let element = |at: i32| {
            let within = [at % 16, at / 16 % 2, at / 32 % 2 * 2, 0, at / 64];
            let [x, rest @ ..]: [i32; 5] = std::array::from_fn(|d| corner[d] + within[d]);
            let row = rest.iter().rev().fold(0, |row, at| 3 * row + at);
            match (0..13).contains(&x) && rest.iter().all(|at| (0..3).contains(at)) {
                _ if at >= 125 => 7,
                true => (16 * row + x + 1) as u16,
                false => 0,
            }
        };
        let copied = copy_box("clipped", corner, ["", ""]).unwrap();
        assert_eq!(copied, Vec::from_iter((0..128).map(element)), "{corner:?}");
    }
    // The rows that are inside take a sector each, and each store takes eight.
    assert_eq!(counters("clipped").global_sectors, 8 + 1 + 1 + 4 * 8);
}

#[test]
fn mistakes_in_a_bulk_copy_fail_the_launch() {
    let store = "cp.async.bulk.tensor.1d";
    for (edit, phrase) in [
        (
            [
                "cvta.param.u64 %from, from",
                "cvta.local.u64 %from, spilled",
            ],
            "in local or shared",
        ),
        (
            ["ld.param.u64 %to, [to]", "add.u64 %to, %from, 16"],
            "no multiple of 64",
        ),
        (
            [
                "ld.param.u64 %to, [to];",
                "ld.param.u64 %to, [to]; st.b32 [%to + 8], 0;",
            ],
            "was not made by",
        ),
        (
            ["[%to, {0}]", "[%from, {0}]"],
            "rank 1 has a tensor map of rank 5",
        ),
        (["[%to, {0}]", "[%to, {4}]"], "no multiple of 16 bytes"),
        (["[%to, {0}]", "[%to, {-8}]"], "negative coordinate"),
        (["[tile], [%from", "[tile + 16], [%from"], "misaligned"),
        (
            ["[tile], [%from", "[tile + 128], [%from"],
            "offset 256 of shared variable `tile`",
        ),
        (["[full], 0;", "[full], 1;"], "lacks 1 of 1 arrivals"),
        (
            ["again:", "ld.shared.b32 %r0, [tile]; again:"],
            "no wait on its mbarrier",
        ),
        (
            ["wait_group.read 0", "wait_group.read 1"],
            "no `cp.async.bulk.wait_group`",
        ),
        (
            [store, &format!("st.shared.b8 [tile], 0; {store}")],
            "no `fence.proxy.async`",
        ),
    ] {
        let failure = copy_box("mistaken_copy", [0; 5], edit).expect_err(phrase);
        assert!(failure.message.contains(phrase), "{phrase}: {failure:?}");
    }
}

#[test]
fn a_tensor_map_keeps_the_documented_limits() {
    let gpu = Gpu::load(COPY);
    let valid = Tiling::matrix(
        UINT16,
        gpu.fresh::<u16>(64 * 64).address,
        [64; 2],
        [64; 2],
        3,
    );
    let mistakes: [fn(&mut Tiling); 14] = [
        |tiling| tiling.data_type = 16,
        |tiling| tiling.address += 8,
        |tiling| tiling.sizes.clear(),
        |tiling| tiling.sizes[1] = 0,
        |tiling| tiling.sizes[1] = (1 << 32) + 1,
        |tiling| tiling.strides[0] += 8,
        |tiling| tiling.strides[0] = 1 << 40,
        |tiling| tiling.box_sizes[1] = 257,
        |tiling| tiling.box_sizes[1] = (1 << 16) + 1,
        |tiling| tiling.box_sizes[0] = 60,
        |tiling| tiling.steps[1] = 9,
        |tiling| tiling.swizzle = 2,
        |tiling| tiling.swizzle = 4,
        |tiling| tiling.fill = 1,
    ];
    let mut map = valid.map();
    for (index, mistake) in mistakes.iter().enumerate() {
        let mut tiling = valid.clone();
        mistake(&mut tiling);
        assert_eq!(tiling.encode(&mut map.0), INVALID_VALUE, "{index}");
    }
    let mut room = [0; 24];
    let misaligned = usize::from(room.as_ptr().addr().is_multiple_of(64));
    assert_eq!(valid.encode(&mut room[misaligned..]), INVALID_VALUE);
}

// `c = a * b` in tiles of 128 x 128, for row-major f16 matrices with 512 columns in `c`.
// One thread of the first warpgroup fills a ring of three stages, and two warpgroups multiply.
// The test writes out `!sums` and the stores, and drops marked lines to make mistakes.
llvm.mlir.global external @ring() {addr_space = 3 : i32, alignment = 1024 : i64} : !llvm.array<0 x i8>
llvm.mlir.global internal @barriers() {addr_space = 3 : i32, alignment = 8 : i64} : !llvm.array<6 x i64>

llvm.func @specialised(
    %a: !llvm.ptr {llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 : i64, nvvm.grid_constant},
    %b: !llvm.ptr {llvm.byval = !llvm.array<128 x i8>, llvm.align = 64 : i64, nvvm.grid_constant},
    %c: !llvm.ptr<1>, %steps: i32)
    attributes {gpu.kernel, nvvm.kernel, nvvm.maxntid = array<i32: 384, 1, 1>, nvvm.minctasm = 1 : i32} {
  CONSTANTS
  %t = nvvm.read.ptx.sreg.tid.x : i32
  %x = nvvm.read.ptx.sreg.ctaid.x : i32
  %y = nvvm.read.ptx.sreg.ctaid.y : i32
  %top = arith.muli %y, %n128 : i32
  %left = arith.muli %x, %n128 : i32
  %ring = llvm.mlir.addressof @ring : !llvm.ptr<3>
  %fulls = llvm.mlir.addressof @barriers : !llvm.ptr<3>
  %empties = llvm.getelementptr %fulls[3] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i64
  %initialises = arith.cmpi ult, %t, %n3 : i32
  scf.if %initialises {
    %full = llvm.getelementptr %fulls[%t] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
    %empty = llvm.getelementptr %empties[%t] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
    nvvm.mbarrier.init %full, %n1 : !llvm.ptr<3>, i32
    nvvm.mbarrier.init %empty, %n2 : !llvm.ptr<3>, i32
    nvvm.fence.mbarrier.init
    nvvm.prefetch tensormap, %a : !llvm.ptr
  }
  nvvm.barrier0 // first barrier

  %produces = arith.cmpi ult, %t, %n128 : i32
  scf.if %produces {
    nvvm.setmaxregister decrease 40 // decrease
    %elected = nvvm.elect.sync -> i1
    %in_first_warp = arith.cmpi ult, %t, %n32 : i32
    %leads = arith.andi %elected, %in_first_warp : i1
    scf.if %leads {
      scf.for %step = %n0 to %steps step %n1 : i32 {
        %stage = arith.remui %step, %n3 : i32
        %lap = arith.divui %step, %n3 : i32
        %odd = arith.andi %lap, %n1 : i32
        %even = arith.xori %odd, %n1 : i32
        %full = llvm.getelementptr %fulls[%stage] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
        %empty = llvm.getelementptr %empties[%stage] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
        nvvm.mbarrier.try_wait.parity %empty, %even, %n32768 : !llvm.ptr<3>, i32, i32 // empty wait
        nvvm.mbarrier.arrive.expect_tx %full, %n32768 : !llvm.ptr<3>, i32
        %k = arith.muli %step, %n64 : i32
        %middle = arith.addi %left, %n64 : i32
        %to_a = llvm.getelementptr %ring[%stage] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, !llvm.array<32768 x i8>
        %to_b = llvm.getelementptr %to_a[16384] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
        %to_rest = llvm.getelementptr %to_b[8192] : (!llvm.ptr<3>) -> !llvm.ptr<3>, i8
        %in_cluster = llvm.addrspacecast %to_a : !llvm.ptr<3> to !llvm.ptr<7>
        nvvm.cp.async.bulk.tensor.shared.cluster.global %in_cluster, %a, %full, box[%k, %top] : !llvm.ptr<7>, !llvm.ptr
        nvvm.cp.async.bulk.tensor.shared.cluster.global %to_b, %b, %full, box[%left, %k] {isCTAOnly = true} : !llvm.ptr<3>, !llvm.ptr
        nvvm.cp.async.bulk.tensor.shared.cluster.global %to_rest, %b, %full, box[%middle, %k] {isCTAOnly = true} : !llvm.ptr<3>, !llvm.ptr // last copy
      }
    }
  } else {
    nvvm.setmaxregister increase 232
    %u = arith.subi %t, %n128 : i32
    %half = arith.divui %u, %n128 : i32
    %rank = arith.remui %u, %n128 : i32
    %leads = arith.cmpi eq, %rank, %n0 : i32
    %zeros = llvm.mlir.zero : !sums
    %last = scf.for %step = %n0 to %steps step %n1 iter_args(%before = %zeros) -> !sums : i32 {
      %stage = arith.remui %step, %n3 : i32
      %lap = arith.divui %step, %n3 : i32
      %odd = arith.andi %lap, %n1 : i32
      %full = llvm.getelementptr %fulls[%stage] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
      nvvm.mbarrier.try_wait.parity %full, %odd, %n32768 : !llvm.ptr<3>, i32, i32 // full wait
      %tiles = llvm.getelementptr %ring[%stage] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, !llvm.array<32768 x i8>
      %address = llvm.ptrtoint %tiles : !llvm.ptr<3> to i32
      %chunks = arith.shrui %address, %n4 : i32
      %start = arith.andi %chunks, %n16383 : i32
      %rows = arith.muli %half, %n512 : i32
      %a_start = arith.addi %start, %rows : i32
      %b_start = arith.addi %start, %n1024 : i32
      // The 128-byte swizzle, a stride of 1,024 bytes and a leading offset of 8,192.
      %layout = arith.constant 0x4000004002000000 : i64
      nvvm.wgmma.fence.aligned // fence
      %after = scf.for %k = %n0 to %n4 step %n1 iter_args(%old = %before) -> !sums : i32 {
        %along = arith.muli %k, %n2 : i32
        %down = arith.muli %k, %n128 : i32
        %a_at = arith.addi %a_start, %along : i32
        %b_at = arith.addi %b_start, %down : i32
        %a_wide = arith.extui %a_at : i32 to i64
        %b_wide = arith.extui %b_at : i32 to i64
        %a_descriptor = arith.ori %layout, %a_wide : i64
        %b_descriptor = arith.ori %layout, %b_wide : i64
        %new = nvvm.wgmma.mma_async %a_descriptor, %b_descriptor, %old, #nvvm.shape<m = 64, n = 128, k = 16>,
          D [<f32>, #nvvm.wgmma_scale_out<one>], A [<f16>, #nvvm.wgmma_scale_in<one>, <row>],
          B [<f16>, #nvvm.wgmma_scale_in<one>, <row>] : !sums -> !sums
        scf.yield %new : !sums
      }
      nvvm.wgmma.commit.group.sync.aligned
      nvvm.wgmma.wait.group.sync.aligned 1 // group wait
      %has_previous = arith.cmpi ugt, %step, %n0 : i32
      %frees = arith.andi %leads, %has_previous : i1
      scf.if %frees {
        %previous = arith.subi %step, %n1 : i32
        %done = arith.remui %previous, %n3 : i32
        %empty = llvm.getelementptr %empties[%done] : (!llvm.ptr<3>, i32) -> !llvm.ptr<3>, i64
        nvvm.mbarrier.arrive %empty : !llvm.ptr<3> // arrival
      }
      scf.yield %after : !sums
    }
    nvvm.wgmma.wait.group.sync.aligned 0 // last wait

    %warp = arith.divui %u, %n32 : i32
    %lane = arith.remui %u, %n32 : i32
    %warp_rows = arith.muli %warp, %n16 : i32
    %lane_rows = arith.divui %lane, %n4 : i32
    %in_tile = arith.addi %warp_rows, %lane_rows : i32
    %row = arith.addi %top, %in_tile : i32
    %quarter = arith.remui %lane, %n4 : i32
    %lane_columns = arith.muli %quarter, %n2 : i32
    %column = arith.addi %left, %lane_columns : i32
    %out = llvm.getelementptr %c[%row, %column] : (!llvm.ptr<1>, i32, i32) -> !llvm.ptr<1>, !llvm.array<512 x f32>
    STORES
  }
  llvm.return
}

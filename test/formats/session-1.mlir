module {
  func.func @scale(%arg0: index, %arg1: memref<f32>, %arg2: memref<?xf32>) attributes {polyacc.device_entry} {
    %0 = polyacc.open "scale at scop-1.mlir:3:5" : !polyacc.session
    %1 = arith.index_cast %arg0 : index to i64
    %c140737488355328_i64 = arith.constant 140737488355328 : i64
    %2 = arith.addi %1, %c140737488355328_i64 : i64
    %c281474976710656_i64 = arith.constant 281474976710656 : i64
    %3 = arith.cmpi ule, %2, %c281474976710656_i64 : i64
    polyacc.require %0, %3 "a size or offset is beyond 140737488355328, so indices might overflow"
    polyacc.touch %0, %arg1 from [] sizes [] {name = "argument 1"} : memref<f32>
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %4 = arith.cmpi sle, %c1_i64, %1 : i64
    %5 = arith.select %4, %1, %c0_i64 : i64
    polyacc.touch %0, %arg2 from [%c0_i64] sizes [%5] {name = "argument 2", written} : memref<?xf32>
    %6 = polyacc.connect %0 : i32
    %c90_i32 = arith.constant 90 : i32
    %7 = arith.cmpi eq, %6, %c90_i32 : i32
    scf.if %7 {
      %10 = polyacc.fetch %0, %arg1 : memref<f32>
      %11 = arith.trunci %10 : i64 to i32
      %12 = arith.bitcast %11 : i32 to f32
      %true_0 = arith.constant true
      %c7_i64 = arith.constant 7 : i64
      %13 = arith.addi %5, %c7_i64 : i64
      %c3_i64 = arith.constant 3 : i64
      %14 = arith.shrsi %13, %c3_i64 : i64
      %c8_i64 = arith.constant 8 : i64
      %15 = arith.muli %14, %c8_i64 : i64
      %device, %placed = polyacc.place %0, %arg2 if %true_0 extents [%15] limit 576460752303423488 alignment 16 {written} : memref<?xf32> -> !llvm.ptr<1>, i64
      polyacc.copy_in %0, %arg2 from [%c0_i64] sizes [%5] to %device extents [%placed] : memref<?xf32>
      %16 = arith.cmpi sle, %c1_i64, %1 : i64
      scf.if %16 {
        %c2147483648_i64 = arith.constant 2147483648 : i64
        %c1023_i64 = arith.constant 1023 : i64
        %17 = arith.addi %1, %c1023_i64 : i64
        %c10_i64 = arith.constant 10 : i64
        %18 = arith.shrsi %17, %c10_i64 : i64
        %19 = arith.minsi %18, %c2147483648_i64 : i64
        polyacc.launch %0 @kernels_sm_90::@scale_0 blocks %19 threads 256 args(%device, %12, %1 : !llvm.ptr<1>, f32, i64)
      }
      polyacc.copy_out %0, %arg2 from [%c0_i64] sizes [%5] to %device extents [%placed] : memref<?xf32>
    }
    %8 = polyacc.close %0 : i1
    %true = arith.constant true
    %9 = arith.xori %8, %true : i1
    scf.if %9 {
      affine.for %arg3 = 0 to %arg0 {
        %10 = affine.load %arg1[] : memref<f32>
        %11 = affine.load %arg2[%arg3] : memref<?xf32>
        %12 = arith.mulf %11, %10 : f32
        affine.store %12, %arg2[%arg3] : memref<?xf32>
      }
    }
    return
  }
  gpu.module @kernels_sm_90 [#nvvm.target<chip = "sm_90">] {
    gpu.func @scale_0(%arg0: !llvm.ptr<1> {llvm.noalias}, %arg1: f32, %arg2: i64) kernel attributes {known_block_size = array<i32: 256, 1, 1>, polyacc.strategy = "parallel: tiles of 1024"} {
      %thread_id_x = gpu.thread_id  x
      %0 = arith.index_cast %thread_id_x : index to i64
      %block_id_x = gpu.block_id  x
      %1 = arith.index_cast %block_id_x : index to i64
      %c0_i64 = arith.constant 0 : i64
      %2 = arith.addi %c0_i64, %1 overflow<nsw> : i64
      %c1_i64 = arith.constant 1 : i64
      %3 = llvm.alloca %c1_i64 x f32 : (i64) -> !llvm.ptr
      %4 = llvm.alloca %c1_i64 x f32 : (i64) -> !llvm.ptr
      %5 = llvm.alloca %c1_i64 x f32 : (i64) -> !llvm.ptr
      %6 = llvm.alloca %c1_i64 x f32 : (i64) -> !llvm.ptr
      %c1024_i64 = arith.constant 1024 : i64
      %7 = arith.muli %2, %c1024_i64 overflow<nsw> : i64
      %c4_i64 = arith.constant 4 : i64
      %8 = arith.muli %0, %c4_i64 overflow<nsw> : i64
      %9 = arith.addi %7, %8 overflow<nsw> : i64
      %10 = arith.addi %9, %c4_i64 overflow<nsw> : i64
      %11 = arith.cmpi sle, %10, %arg2 : i64
      scf.if %11 {
        %12 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
        %13 = llvm.load %12 {alignment = 16 : i64} : !llvm.ptr<1> -> vector<4xf32>
        %14:4 = vector.to_elements %13 : vector<4xf32>
        llvm.store %14#0, %3 : f32, !llvm.ptr
        llvm.store %14#1, %4 : f32, !llvm.ptr
        llvm.store %14#2, %5 : f32, !llvm.ptr
        llvm.store %14#3, %6 : f32, !llvm.ptr
        %15 = llvm.load %3 : !llvm.ptr -> f32
        %16 = arith.mulf %15, %arg1 fastmath<contract> : f32
        llvm.store %16, %3 : f32, !llvm.ptr
        %17 = llvm.load %4 : !llvm.ptr -> f32
        %18 = arith.mulf %17, %arg1 fastmath<contract> : f32
        llvm.store %18, %4 : f32, !llvm.ptr
        %19 = llvm.load %5 : !llvm.ptr -> f32
        %20 = arith.mulf %19, %arg1 fastmath<contract> : f32
        llvm.store %20, %5 : f32, !llvm.ptr
        %21 = llvm.load %6 : !llvm.ptr -> f32
        %22 = arith.mulf %21, %arg1 fastmath<contract> : f32
        llvm.store %22, %6 : f32, !llvm.ptr
        %23 = llvm.load %3 : !llvm.ptr -> f32
        %24 = llvm.load %4 : !llvm.ptr -> f32
        %25 = llvm.load %5 : !llvm.ptr -> f32
        %26 = llvm.load %6 : !llvm.ptr -> f32
        %27 = vector.from_elements %23, %24, %25, %26 : vector<4xf32>
        %28 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
        llvm.store %27, %28 {alignment = 16 : i64} : vector<4xf32>, !llvm.ptr<1>
      } else {
        %12 = arith.addi %9, %c1_i64 overflow<nsw> : i64
        %13 = arith.cmpi sle, %12, %arg2 : i64
        scf.if %13 {
          %19 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %20 = llvm.load %19 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %21 = arith.mulf %20, %arg1 fastmath<contract> : f32
          %22 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          llvm.store %21, %22 {alignment = 4 : i64} : f32, !llvm.ptr<1>
        }
        %c2_i64 = arith.constant 2 : i64
        %14 = arith.addi %9, %c2_i64 overflow<nsw> : i64
        %15 = arith.cmpi sle, %14, %arg2 : i64
        scf.if %15 {
          %19 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %20 = llvm.getelementptr %19[%c1_i64] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %21 = llvm.load %20 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %22 = arith.mulf %21, %arg1 fastmath<contract> : f32
          %23 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %24 = llvm.getelementptr %23[%c1_i64] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          llvm.store %22, %24 {alignment = 4 : i64} : f32, !llvm.ptr<1>
        }
        %c3_i64 = arith.constant 3 : i64
        %16 = arith.addi %9, %c3_i64 overflow<nsw> : i64
        %17 = arith.cmpi sle, %16, %arg2 : i64
        scf.if %17 {
          %19 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %20 = llvm.getelementptr %19[%c2_i64] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %21 = llvm.load %20 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %22 = arith.mulf %21, %arg1 fastmath<contract> : f32
          %23 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %24 = llvm.getelementptr %23[%c2_i64] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          llvm.store %22, %24 {alignment = 4 : i64} : f32, !llvm.ptr<1>
        }
        %18 = arith.cmpi sle, %10, %arg2 : i64
        scf.if %18 {
          %19 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %20 = llvm.getelementptr %19[%c3_i64] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %21 = llvm.load %20 {alignment = 4 : i64} : !llvm.ptr<1> -> f32
          %22 = arith.mulf %21, %arg1 fastmath<contract> : f32
          %23 = llvm.getelementptr %arg0[%9] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          %24 = llvm.getelementptr %23[%c3_i64] : (!llvm.ptr<1>, i64) -> !llvm.ptr<1>, f32
          llvm.store %22, %24 {alignment = 4 : i64} : f32, !llvm.ptr<1>
        }
      }
      gpu.return
    }
  }
}


// RUN: polyacc-opt %s --split-input-file --polyacc-to-cubin --verify-diagnostics -o /dev/null

// A spill is a warning at the launch: 1024 threads leave 64 registers each, and 256 values are live.
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @crowded_0(%a: !llvm.ptr<1>) kernel attributes {known_block_size = array<i32: 1024, 1, 1>} {
    %values = llvm.load volatile %a : !llvm.ptr<1> -> vector<256xf32>
    gpu.barrier
    %sums = arith.addf %values, %values : vector<256xf32>
    llvm.store volatile %sums, %a : vector<256xf32>, !llvm.ptr<1>
    gpu.return
  }
}
func.func @crowded(%s: !polyacc.session, %blocks: i64, %a: !llvm.ptr<1>) {
  // expected-warning-re @below {{kernel crowded_0 spills {{[0-9]+}} bytes of registers on sm_80}}
  polyacc.launch %s @kernels::@crowded_0 blocks %blocks threads 1024 args(%a : !llvm.ptr<1>)
  return
}

// -----

// What ptxas refuses is passed on.
// expected-error-re @below {{ptxas failed for sm_80: {{.*}}uses too much shared data}}
gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @greedy_0(%i: index, %x: f32) workgroup(%tile: memref<100000xf32, 3>) kernel {
    %old = memref.atomic_rmw addf %x, %tile[%i] : (f32, memref<100000xf32, 3>) -> f32
    gpu.return
  }
}

// -----

// expected-error @below {{sm_77 is not an architecture that this release knows}}
gpu.module @kernels [#nvvm.target<chip = "sm_77">] {
}

// -----

// expected-error @below {{the gpu.module has no target}}
gpu.module @kernels {
}

// -----

gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  // expected-error @below {{`a.b` is not a name that PTX allows}}
  gpu.func @a.b() kernel {
    gpu.return
  }
}

// -----

gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
  gpu.func @tensors_0(%out: !llvm.ptr<1>, %i: index, %x: f32) kernel {
    // expected-error @below {{cannot lower `tensor.from_elements` for the GPU}}
    %t = tensor.from_elements %x, %x : tensor<2xf32>
    %y = tensor.extract %t[%i] : tensor<2xf32>
    llvm.store %y, %out : f32, !llvm.ptr<1>
    gpu.return
  }
}

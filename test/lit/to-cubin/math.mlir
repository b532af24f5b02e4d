// RUN: sed 's/FLOAT/f64/g; s/INT/i64/g' %s | polyacc-opt --polyacc-to-cubin | FileCheck %s
// RUN: sed 's/FLOAT/f32/g; s/INT/i32/g' %s | polyacc-opt --polyacc-to-cubin | FileCheck %s
// RUN: sed 's/FLOAT/f16/g; s/INT/i16/g' %s | polyacc-opt --polyacc-to-cubin | FileCheck %s
// RUN: sed 's/FLOAT/bf16/g; s/INT/i8/g' %s | polyacc-opt --polyacc-to-cubin | FileCheck %s

// Every operation of the math dialect reaches a cubin, at every width, and calls nothing outside.
// CHECK:     bin = "\7FELF
// CHECK-NOT: .extern
gpu.module @kernels [#nvvm.target<chip = "sm_75">] {
  gpu.func @floats(%out: !llvm.ptr<1>, %x: FLOAT, %y: FLOAT, %n: INT) kernel {
    %absf = math.absf %x : FLOAT
    %acos = math.acos %absf : FLOAT
    %acosh = math.acosh %acos : FLOAT
    %asin = math.asin %acosh : FLOAT
    %asinh = math.asinh %asin : FLOAT
    %atan = math.atan %asinh : FLOAT
    %atanh = math.atanh %atan : FLOAT
    %cbrt = math.cbrt %atanh : FLOAT
    %ceil = math.ceil %cbrt : FLOAT
    %cos = math.cos %ceil : FLOAT
    %cosh = math.cosh %cos : FLOAT
    %erf = math.erf %cosh : FLOAT
    %erfc = math.erfc %erf : FLOAT
    %exp = math.exp %erfc : FLOAT
    %exp2 = math.exp2 %exp : FLOAT
    %expm1 = math.expm1 %exp2 : FLOAT
    %floor = math.floor %expm1 : FLOAT
    %log = math.log %floor : FLOAT
    %log10 = math.log10 %log : FLOAT
    %log1p = math.log1p %log10 : FLOAT
    %log2 = math.log2 %log1p : FLOAT
    %round = math.round %log2 : FLOAT
    %roundeven = math.roundeven %round : FLOAT
    %rsqrt = math.rsqrt %roundeven : FLOAT
    %sin = math.sin %rsqrt : FLOAT
    %sinh = math.sinh %sin : FLOAT
    %sqrt = math.sqrt %sinh : FLOAT
    %tan = math.tan %sqrt : FLOAT
    %tanh = math.tanh %tan : FLOAT
    %trunc = math.trunc %tanh : FLOAT
    %atan2 = math.atan2 %trunc, %y : FLOAT
    %copysign = math.copysign %atan2, %y : FLOAT
    %powf = math.powf %copysign, %y : FLOAT
    %fma = math.fma %powf, %x, %y : FLOAT
    %clampf = math.clampf %fma to [%x, %y] : FLOAT
    %sine, %cosine = math.sincos %clampf : FLOAT
    %remf = arith.remf %sine, %cosine : FLOAT
    %fpowi = math.fpowi %remf, %n : FLOAT, INT
    llvm.store %fpowi, %out : FLOAT, !llvm.ptr<1>
    gpu.return
  }
  gpu.func @classes(%out: !llvm.ptr<1>, %x: FLOAT, %y: FLOAT) kernel {
    %finite = math.isfinite %x : FLOAT
    %infinite = math.isinf %y : FLOAT
    %nan = math.isnan %x : FLOAT
    %normal = math.isnormal %y : FLOAT
    %first = arith.xori %finite, %infinite : i1
    %second = arith.xori %nan, %normal : i1
    %both = arith.andi %first, %second : i1
    llvm.store %both, %out : i1, !llvm.ptr<1>
    gpu.return
  }
  gpu.func @integers(%out: !llvm.ptr<1>, %m: INT, %n: INT) kernel {
    %absi = math.absi %m : INT
    %ctlz = math.ctlz %absi : INT
    %cttz = math.cttz %ctlz : INT
    %ctpop = math.ctpop %cttz : INT
    %ipowi = math.ipowi %ctpop, %n : INT
    %ceiling = arith.ceildivsi %ipowi, %m : INT
    %floor = arith.floordivsi %ceiling, %n : INT
    llvm.store %floor, %out : INT, !llvm.ptr<1>
    gpu.return
  }
}

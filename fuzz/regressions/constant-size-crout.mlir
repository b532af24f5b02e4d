// With constant sizes, isl's scheduler must give up soon.
// settings: arch=sm_90 fp=strict
// buffer: bf16 3600 fractions
// call: b0+0:0:60,60:60,1
func.func @kernel(%A0: memref<60x60xbf16>) {
  affine.for %i0 = 0 to 55 step 1 {
    affine.for %i1 = 0 to affine_map<(i0) -> (i0 + 1)>(%i0) step 1 {
      affine.for %i2 = 0 to affine_map<(i1) -> (i1)>(%i1) step 1 {
        %0 = affine.load %A0[%i1, %i0] : memref<60x60xbf16>
        %1 = affine.load %A0[%i1, %i2] : memref<60x60xbf16>
        %2 = affine.load %A0[%i2, %i0] : memref<60x60xbf16>
        %3 = arith.mulf %1, %2 : bf16
        %4 = arith.subf %0, %3 : bf16
        affine.store %4, %A0[%i1, %i0] : memref<60x60xbf16>
      }
    }
    affine.for %i1 = affine_map<(i0) -> (i0 + 1)>(%i0) to 55 step 1 {
      affine.for %i2 = 0 to affine_map<(i0) -> (i0)>(%i0) step 1 {
        %5 = affine.load %A0[%i1, %i0] : memref<60x60xbf16>
        %6 = affine.load %A0[%i1, %i2] : memref<60x60xbf16>
        %7 = affine.load %A0[%i2, %i0] : memref<60x60xbf16>
        %8 = arith.mulf %6, %7 : bf16
        %9 = arith.subf %5, %8 : bf16
        affine.store %9, %A0[%i1, %i0] : memref<60x60xbf16>
      }
      %10 = affine.load %A0[%i1, %i0] : memref<60x60xbf16>
      %11 = affine.load %A0[%i0, %i0] : memref<60x60xbf16>
      %12 = arith.divf %10, %11 : bf16
      affine.store %12, %A0[%i1, %i0] : memref<60x60xbf16>
    }
  }
  return
}

// With constant sizes, isl's scheduler must give up soon.
// settings: arch=sm_90 fp=reorder
// buffer: i8 8632 -100..100
// buffer: i8 5 -100..100
// buffer: i8 2158 -100..100
// buffer: i8 4 -100..100
// call: b0+0:0:4,2158:2158,1 b1+0:0:5:1 b2+0:0:2158:1 b3+0:0:4:1
func.func @kernel(%A0: memref<4x2158xi8>, %A2: memref<5xi8>, %A5: memref<2158xi8>, %A6: memref<4xi8>) {
  affine.for %i0 = 0 to 3 step 1 {
    affine.for %i1 = 0 to 4 step 1 {
      affine.for %i2 = 0 to 2158 step 1 {
        %0 = affine.load %A2[%i1] : memref<5xi8>
        affine.store %0, %A0[%i1, %i2] : memref<4x2158xi8>
      }
    }
    affine.for %i1 = 0 to 4 step 1 {
      affine.for %i2 = 0 to 2158 step 1 {
        %1 = affine.load %A5[%i2] : memref<2158xi8>
        %2 = affine.load %A0[%i1, %i2] : memref<4x2158xi8>
        %3 = arith.addi %1, %2 : i8
        affine.store %3, %A5[%i2] : memref<2158xi8>
      }
    }
    affine.for %i1 = 0 to 4 step 1 {
      %4 = affine.load %A6[%i0] : memref<4xi8>
      affine.store %4, %A2[%i1 + 1] : memref<5xi8>
      %5 = affine.load %A0[%i1, 0] : memref<4x2158xi8>
      affine.store %5, %A6[%i1] : memref<4xi8>
    }
  }
  return
}

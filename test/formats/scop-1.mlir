module {
  func.func @scale(%arg0: index, %arg1: memref<f32>, %arg2: memref<?xf32>) {
    polyacc.scop context "[p0] -> { : }" source_order "{ domain: \22[p0] -> { S0[i0] : 0 <= i0 < p0 }\22, child: { schedule: \22[p0] -> [{ S0[i0] -> [(i0)] }]\22 } }" schedule "{ domain: \22[p0] -> { S0[i0] : 0 <= i0 < p0 }\22, child: { schedule: \22[p0] -> [{ S0[i0] -> [(i0)] }]\22, permutable: 1, coincident: [ 1 ] } }" {
      polyacc.param "p0" %arg0 : index
      polyacc.array "A0" %arg1 : memref<f32>
      polyacc.array "A1" %arg2 : memref<?xf32>
      polyacc.stmt "S0" "[p0] -> { S0[i0] : 0 <= i0 < p0 }" {
      ^bb0(%arg3: index):
        %0 = polyacc.read "[p0] -> { S0[i0] -> A0[] }" : f32
        %1 = polyacc.read "[p0] -> { S0[i0] -> A1[i0] }" : f32
        %2 = arith.mulf %1, %0 : f32
        polyacc.write %2 "[p0] -> { S0[i0] -> A1[i0] }" : f32
      }
    } original {
      affine.for %arg3 = 0 to %arg0 {
        %0 = affine.load %arg1[] : memref<f32>
        %1 = affine.load %arg2[%arg3] : memref<?xf32>
        %2 = arith.mulf %1, %0 : f32
        affine.store %2, %arg2[%arg3] : memref<?xf32>
      }
    }
    return
  }
}


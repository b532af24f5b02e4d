// z = max(max(x, -y), z), which some releases of ptxas miscompile. Only a card runs what they make.
func.func @negated_maximum(%n: index, %x: memref<?xi32>, %y: memref<?xi32>, %z: memref<?xi32>) {
  %zero = arith.constant 0 : i32
  affine.for %i = 0 to %n {
    %a = affine.load %x[%i] : memref<?xi32>
    %b = affine.load %y[%i] : memref<?xi32>
    %c = affine.load %z[%i] : memref<?xi32>
    %negated = arith.subi %zero, %b : i32
    %inner = arith.maxsi %a, %negated : i32
    %outer = arith.maxsi %inner, %c : i32
    affine.store %outer, %z[%i] : memref<?xi32>
  }
  return
}

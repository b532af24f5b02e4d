// A data layout in the form of MLIR 16, and the notes that other tools leave for themselves.

#layout = #dlti.dl_spec<#dlti.dl_entry<i64, dense<64> : vector<2xi32>>, #dlti.dl_entry<"dlti.endianness", "little">>
module attributes {dlti.dl_spec = #layout, "frontend.target-cpu" = "x86-64"} {
  func.func @kernel(%n: index, %x: memref<?xf32> {frontend.name = "x"}) {
    affine.for %i = 0 to %n {
      %v = affine.load %x[%i] : memref<?xf32>
      %w = arith.mulf %v, %v : f32
      affine.store %w, %x[%i] : memref<?xf32>
    } {directive = #synthesis.loop<pipeline = true>}
    return
  }
}

// Operations on tensors that polyacc expands itself. The output is worked out from their definitions.
// expect: gpu

func.func @kernel(%x: tensor<3x4xi32>, %tile: index) -> (tensor<2x4xi32>, tensor<3x4xi32>, tensor<3x4xi32>) {
  %rows = arith.constant dense<[[2], [0]]> : tensor<2x1xindex>
  %gathered = tensor.gather %x[%rows] gather_dims([0]) : (tensor<3x4xi32>, tensor<2x1xindex>) -> tensor<2x4xi32>
  %places = arith.constant dense<[[1], [2]]> : tensor<2x1xindex>
  %scattered = tensor.scatter %gathered into %x[%places] scatter_dims([0]) unique
      : (tensor<2x4xi32>, tensor<3x4xi32>, tensor<2x1xindex>) -> tensor<3x4xi32>
  %zero = arith.constant 0 : i32
  %two = arith.constant 2 : index
  %tiles = tensor.empty(%two, %tile) : tensor<?x3x?xi32>
  %packed = linalg.pack %x padding_value(%zero : i32) outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [%tile]
      into %tiles : tensor<3x4xi32> -> tensor<?x3x?xi32>
  %doubled = arith.addi %packed, %packed : tensor<?x3x?xi32>
  %plain = tensor.empty() : tensor<3x4xi32>
  %unpacked = linalg.unpack %doubled outer_dims_perm = [1, 0] inner_dims_pos = [1] inner_tiles = [%tile]
      into %plain : tensor<?x3x?xi32> -> tensor<3x4xi32>
  return %gathered, %scattered, %unpacked : tensor<2x4xi32>, tensor<3x4xi32>, tensor<3x4xi32>
}

func.func @main() {
  %x = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12]]> : tensor<3x4xi32>
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0 : i32
  %r:3 = func.call @kernel(%x, %c3) : (tensor<3x4xi32>, index) -> (tensor<2x4xi32>, tensor<3x4xi32>, tensor<3x4xi32>)
  %gathered = vector.transfer_read %r#0[%c0, %c0], %zero : tensor<2x4xi32>, vector<2x4xi32>
  vector.print %gathered : vector<2x4xi32>
  %scattered = vector.transfer_read %r#1[%c0, %c0], %zero : tensor<3x4xi32>, vector<3x4xi32>
  vector.print %scattered : vector<3x4xi32>
  %unpacked = vector.transfer_read %r#2[%c0, %c0], %zero : tensor<3x4xi32>, vector<3x4xi32>
  vector.print %unpacked : vector<3x4xi32>
  return
}

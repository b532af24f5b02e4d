// Operations of linalg that are more than one loop nest.

func.func @kernel(%x: tensor<15x32xf32>) -> tensor<15x32xf32> {
  %zero = arith.constant 0.0 : f32
  %tiles = tensor.empty() : tensor<4x4x4x8xf32>
  %packed = linalg.pack %x padding_value(%zero : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 8]
      into %tiles : tensor<15x32xf32> -> tensor<4x4x4x8xf32>
  %shares = linalg.softmax dimension(3) ins(%packed : tensor<4x4x4x8xf32>)
      outs(%tiles : tensor<4x4x4x8xf32>) -> tensor<4x4x4x8xf32>
  %rows = tensor.empty() : tensor<15x32xf32>
  %y = linalg.unpack %shares inner_dims_pos = [0, 1] inner_tiles = [4, 8]
      into %rows : tensor<4x4x4x8xf32> -> tensor<15x32xf32>
  return %y : tensor<15x32xf32>
}

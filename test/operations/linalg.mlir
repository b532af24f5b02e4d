// Operations of linalg and on tensors that no pass of upstream lowers.

func.func @winograd_filter(%a: tensor<2x3x3x5xf32>, %b: tensor<6x6x5x2xf32>) -> (tensor<6x6x5x2xf32>) {
  %r = linalg.winograd_filter_transform fmr(F_4_3) ins(%a : tensor<2x3x3x5xf32>) outs(%b : tensor<6x6x5x2xf32>) -> tensor<6x6x5x2xf32>
  return %r : tensor<6x6x5x2xf32>
}

func.func @winograd_input(%a: tensor<2x10x10x5xf32>, %b: tensor<6x6x2x2x2x5xf32>) -> (tensor<6x6x2x2x2x5xf32>) {
  %r = linalg.winograd_input_transform fmr(F_4_3) ins(%a : tensor<2x10x10x5xf32>) outs(%b : tensor<6x6x2x2x2x5xf32>) -> tensor<6x6x2x2x2x5xf32>
  return %r : tensor<6x6x2x2x2x5xf32>
}

func.func @winograd_output(%a: tensor<6x6x2x2x2x2xf32>, %b: tensor<2x8x8x2xf32>) -> (tensor<2x8x8x2xf32>) {
  %r = linalg.winograd_output_transform fmr(F_4_3) ins(%a : tensor<6x6x2x2x2x2xf32>) outs(%b : tensor<2x8x8x2xf32>) -> tensor<2x8x8x2xf32>
  return %r : tensor<2x8x8x2xf32>
}

func.func @dynamic_pack(%a: tensor<?x?xf32>, %b: tensor<?x?x4x8xf32>) -> (tensor<?x?x4x8xf32>) {
  %z = arith.constant 0.0 : f32
  %r = linalg.pack %a padding_value(%z : f32) inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %b : tensor<?x?xf32> -> tensor<?x?x4x8xf32>
  return %r : tensor<?x?x4x8xf32>
}

func.func @dynamic_unpack(%a: tensor<?x?x4x8xf32>, %b: tensor<?x?xf32>) -> (tensor<?x?xf32>) {
  %r = linalg.unpack %a inner_dims_pos = [0, 1] inner_tiles = [4, 8] into %b : tensor<?x?x4x8xf32> -> tensor<?x?xf32>
  return %r : tensor<?x?xf32>
}

func.func @bitcast(%a: tensor<9x40xf32>) -> (tensor<9x40xi32>) {
  %r = tensor.bitcast %a : tensor<9x40xf32> to tensor<9x40xi32>
  return %r : tensor<9x40xi32>
}

func.func @gather(%a: tensor<20x40xf32>, %b: tensor<7x1xindex>) -> (tensor<7x1x40xf32>) {
  %r = tensor.gather %a[%b] gather_dims([0]) : (tensor<20x40xf32>, tensor<7x1xindex>) -> tensor<7x1x40xf32>
  return %r : tensor<7x1x40xf32>
}

func.func @gather_elements(%a: tensor<20x40x16xf32>, %b: tensor<7x2xi32>) -> (tensor<7x40xf32>) {
  %r = tensor.gather %a[%b] gather_dims([0, 2]) : (tensor<20x40x16xf32>, tensor<7x2xi32>) -> tensor<7x40xf32>
  return %r : tensor<7x40xf32>
}

func.func @scatter(%a: tensor<7x40xf32>, %b: tensor<20x40xf32>, %c: tensor<7x1xindex>) -> (tensor<20x40xf32>) {
  %r = tensor.scatter %a into %b[%c] scatter_dims([0]) unique : (tensor<7x40xf32>, tensor<20x40xf32>, tensor<7x1xindex>) -> tensor<20x40xf32>
  return %r : tensor<20x40xf32>
}

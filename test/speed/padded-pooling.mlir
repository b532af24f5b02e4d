// The maximum of each 3x3 window of a padded image, at every second pixel.
func.func @pool(%image: tensor<2x56x56x32xf32>) -> tensor<2x28x28x32xf32> {
  %lowest = arith.constant -1.0e30 : f32
  %padded = tensor.pad %image low[0, 1, 1, 0] high[0, 1, 1, 0] {
  ^bb0(%n: index, %y: index, %x: index, %c: index):
    tensor.yield %lowest : f32
  } : tensor<2x56x56x32xf32> to tensor<2x58x58x32xf32>
  %window = tensor.empty() : tensor<3x3xf32>
  %empty = tensor.empty() : tensor<2x28x28x32xf32>
  %start = linalg.fill ins(%lowest : f32) outs(%empty : tensor<2x28x28x32xf32>) -> tensor<2x28x28x32xf32>
  %pooled = linalg.pooling_nhwc_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}
      ins(%padded, %window : tensor<2x58x58x32xf32>, tensor<3x3xf32>)
      outs(%start : tensor<2x28x28x32xf32>) -> tensor<2x28x28x32xf32>
  return %pooled : tensor<2x28x28x32xf32>
}

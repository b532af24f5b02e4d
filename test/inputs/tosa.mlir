// A batched product and an activation in TOSA.

func.func @kernel(%a: tensor<2x17x9xf32>, %b: tensor<2x9x21xf32>, %bias: tensor<1x1x21xf32>) -> tensor<2x17x21xf32> {
  %zero = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %product = tosa.matmul %a, %b, %zero, %zero : (tensor<2x17x9xf32>, tensor<2x9x21xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<2x17x21xf32>
  %sum = tosa.add %product, %bias : (tensor<2x17x21xf32>, tensor<1x1x21xf32>) -> tensor<2x17x21xf32>
  %y = tosa.sigmoid %sum : (tensor<2x17x21xf32>) -> tensor<2x17x21xf32>
  return %y : tensor<2x17x21xf32>
}

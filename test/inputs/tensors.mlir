// A layer in linalg on tensors, in the style of torch-mlir, with a program that calls it.

#all = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
module attributes {torch.debug_module_name = "Layer"} {
  ml_program.global private mutable @global_seed(dense<0> : tensor<i64>) : tensor<i64>

  func.func @kernel(%x: tensor<?x3xf32>, %w: tensor<3x2xf32>) -> tensor<?x2xf32> {
    %c0 = arith.constant 0 : index
    %zero = arith.constant 0.0 : f32
    %bias = arith.constant dense<[0.5, -0.25]> : tensor<2xf32>
    %rows = tensor.dim %x, %c0 : tensor<?x3xf32>
    %empty = tensor.empty(%rows) : tensor<?x2xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x2xf32>) -> tensor<?x2xf32>
    %product = linalg.matmul ins(%x, %w : tensor<?x3xf32>, tensor<3x2xf32>) outs(%zeros : tensor<?x2xf32>) -> tensor<?x2xf32>
    %y = linalg.generic {indexing_maps = [#all, #column, #all], iterator_types = ["parallel", "parallel"]}
        ins(%product, %bias : tensor<?x2xf32>, tensor<2xf32>) outs(%empty : tensor<?x2xf32>) {
    ^bb0(%p: f32, %b: f32, %unused: f32):
      %sum = arith.addf %p, %b : f32
      %positive = arith.maximumf %sum, %zero : f32
      linalg.yield %positive : f32
    } -> tensor<?x2xf32>
    return %y : tensor<?x2xf32>
  }

  func.func @corner() -> f32 {
    %c1 = arith.constant 1 : index
    %x = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xf32>
    %w = arith.constant dense<[[1.0, 0.0], [0.0, 1.0], [1.0, 2.0]]> : tensor<3x2xf32>
    %any = tensor.cast %x : tensor<2x3xf32> to tensor<?x3xf32>
    %y = call @kernel(%any, %w) : (tensor<?x3xf32>, tensor<3x2xf32>) -> tensor<?x2xf32>
    %last = tensor.extract %y[%c1, %c1] : tensor<?x2xf32>
    return %last : f32
  }
}

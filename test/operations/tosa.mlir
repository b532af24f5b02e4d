// Operations of TOSA that need more than its pass to linalg.

func.func @scatter(%a: tensor<2x20x40xf32>, %b: tensor<2x7xi32>, %c: tensor<2x7x40xf32>) -> (tensor<2x20x40xf32>) {
  %r = tosa.scatter %a, %b, %c  : (tensor<2x20x40xf32>, tensor<2x7xi32>, tensor<2x7x40xf32>) -> (tensor<2x20x40xf32>)
  return %r : tensor<2x20x40xf32>
}

func.func @cond_if(%a: tensor<9x40xf32>, %b: tensor<i1>) -> (tensor<9x40xf32>) {
  %r = tosa.cond_if %b : tensor<i1> -> tensor<9x40xf32> {
    %x = tosa.exp %a : (tensor<9x40xf32>) -> tensor<9x40xf32>
    tosa.yield %x : tensor<9x40xf32>
  } else {
    %x = tosa.abs %a : (tensor<9x40xf32>) -> tensor<9x40xf32>
    tosa.yield %x : tensor<9x40xf32>
  }
  return %r : tensor<9x40xf32>
}

func.func @while(%a: tensor<9x40xf32>) -> (tensor<i32>, tensor<9x40xf32>) {
  %z = "tosa.const"() {values = dense<0> : tensor<i32>} : () -> tensor<i32>
  %r:2 = tosa.while_loop (%i = %z, %x = %a) : (tensor<i32>, tensor<9x40xf32>) -> (tensor<i32>, tensor<9x40xf32>) {
    %n = "tosa.const"() {values = dense<5> : tensor<i32>} : () -> tensor<i32>
    %c = tosa.greater %n, %i : (tensor<i32>, tensor<i32>) -> tensor<i1>
    tosa.yield %c : tensor<i1>
  } do {
  ^bb0(%i: tensor<i32>, %x: tensor<9x40xf32>):
    %o = "tosa.const"() {values = dense<1> : tensor<i32>} : () -> tensor<i32>
    %j = tosa.add %i, %o : (tensor<i32>, tensor<i32>) -> tensor<i32>
    %y = tosa.tanh %x : (tensor<9x40xf32>) -> tensor<9x40xf32>
    tosa.yield %j, %y : tensor<i32>, tensor<9x40xf32>
  }
  return %r#0, %r#1 : tensor<i32>, tensor<9x40xf32>
}

tosa.variable @v = dense<1.0> : tensor<9x40xf32>
func.func @variable(%a: tensor<9x40xf32>) -> (tensor<9x40xf32>) {
  %v = tosa.variable_read @v : tensor<9x40xf32>
  %r = tosa.add %v, %a : (tensor<9x40xf32>, tensor<9x40xf32>) -> tensor<9x40xf32>
  tosa.variable_write @v, %r : tensor<9x40xf32>
  return %r : tensor<9x40xf32>
}

func.func @unsigned_rescale(%a: tensor<9x40xui8>) -> (tensor<9x40xi8>) {
  %k0 = "tosa.const"() {values = dense<1073741824> : tensor<1xi32>} : () -> tensor<1xi32>
  %k1 = "tosa.const"() {values = dense<30> : tensor<1xi8>} : () -> tensor<1xi8>
  %k2 = "tosa.const"() {values = dense<3> : tensor<1xi8>} : () -> tensor<1xi8>
  %k3 = "tosa.const"() {values = dense<5> : tensor<1xi8>} : () -> tensor<1xi8>
  %r = tosa.rescale %a, %k0, %k1, %k2, %k3 {scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false, input_unsigned = true, output_unsigned = false} : (tensor<9x40xui8>, tensor<1xi32>, tensor<1xi8>, tensor<1xi8>, tensor<1xi8>) -> (tensor<9x40xi8>)
  return %r : tensor<9x40xi8>
}

func.func @fft2d(%a: tensor<2x8x8xf32>, %b: tensor<2x8x8xf32>) -> (tensor<2x8x8xf32>, tensor<2x8x8xf32>) {
  %r:2 = tosa.fft2d %a, %b {inverse = false} : (tensor<2x8x8xf32>, tensor<2x8x8xf32>) -> (tensor<2x8x8xf32>, tensor<2x8x8xf32>)
  return %r#0, %r#1 : tensor<2x8x8xf32>, tensor<2x8x8xf32>
}

func.func @fp8_matmul(%a: tensor<1x32x32xf8E4M3FN>, %b: tensor<1x32x32xf8E4M3FN>) -> (tensor<1x32x32xf16>) {
  %k0 = "tosa.const"() {values = dense<0.0> : tensor<1xf8E4M3FN>} : () -> tensor<1xf8E4M3FN>
  %k1 = "tosa.const"() {values = dense<0.0> : tensor<1xf8E4M3FN>} : () -> tensor<1xf8E4M3FN>
  %r = tosa.matmul %a, %b, %k0, %k1  : (tensor<1x32x32xf8E4M3FN>, tensor<1x32x32xf8E4M3FN>, tensor<1xf8E4M3FN>, tensor<1xf8E4M3FN>) -> (tensor<1x32x32xf16>)
  return %r : tensor<1x32x32xf16>
}

func.func @transpose_conv2d(%a: tensor<1x8x8x4xf32>, %b: tensor<4x3x3x4xf32>, %c: tensor<4xf32>) -> (tensor<1x17x17x4xf32>) {
  %k0 = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %k1 = "tosa.const"() {values = dense<0.0> : tensor<1xf32>} : () -> tensor<1xf32>
  %r = tosa.transpose_conv2d %a, %b, %c, %k0, %k1 {acc_type = f32, out_pad = array<i64: 0,0,0,0>, stride = array<i64: 2, 2>} : (tensor<1x8x8x4xf32>, tensor<4x3x3x4xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<1x17x17x4xf32>)
  return %r : tensor<1x17x17x4xf32>
}

func.func @cond_if_with_arguments(%a: tensor<9x40xf32>, %b: tensor<1xi1>) -> tensor<9x40xf32> {
  %r = tosa.cond_if %b (%p = %a) : tensor<1xi1> (tensor<9x40xf32>) -> tensor<9x40xf32> {
  ^bb0(%p: tensor<9x40xf32>):
    %x = tosa.exp %p : (tensor<9x40xf32>) -> tensor<9x40xf32>
    tosa.yield %x : tensor<9x40xf32>
  } else {
  ^bb0(%p: tensor<9x40xf32>):
    %x = tosa.abs %p : (tensor<9x40xf32>) -> tensor<9x40xf32>
    tosa.yield %x : tensor<9x40xf32>
  }
  return %r : tensor<9x40xf32>
}

// A padded 3x3 convolution in PyTorch's layout, over a batch of f16 images, summed in f32.
!Images = memref<?x64x28x28xf16>
!Padded = memref<?x64x30x30xf16>
!Filters = memref<64x64x3x3xf16>
!Sums = memref<?x64x28x28xf32>
!Out = memref<?x64x28x28xf16>

func.func @convolution_padded_nchw(%batch: index, %images: !Images, %filters: !Filters, %out: !Out) {
  %border = arith.constant 0.0 : f16
  %zero = arith.constant 0.0 : f32
  %sums = memref.alloc(%batch) : !Sums
  %padded = memref.alloc(%batch) : !Padded
  linalg.fill ins(%border : f16) outs(%padded : !Padded)
  affine.for %b = 0 to %batch {
    affine.for %c = 0 to 64 {
      affine.for %y = 0 to 28 {
        affine.for %x = 0 to 28 {
          %pixel = affine.load %images[%b, %c, %y, %x] : !Images
          affine.store %pixel, %padded[%b, %c, %y + 1, %x + 1] : !Padded
        }
      }
    }
  }
  affine.parallel (%b, %f, %y, %x) = (0, 0, 0, 0) to (symbol(%batch), 64, 28, 28) {
    affine.store %zero, %sums[%b, %f, %y, %x] : !Sums
    affine.for %c = 0 to 64 {
      affine.for %u = 0 to 3 {
        affine.for %v = 0 to 3 {
          %pixel = affine.load %padded[%b, %c, %y + %u, %x + %v] : !Padded
          %weight = affine.load %filters[%f, %c, %u, %v] : !Filters
          %old = affine.load %sums[%b, %f, %y, %x] : !Sums
          %wide_pixel = arith.extf %pixel : f16 to f32
          %wide_weight = arith.extf %weight : f16 to f32
          %term = arith.mulf %wide_pixel, %wide_weight : f32
          %sum = arith.addf %old, %term : f32
          affine.store %sum, %sums[%b, %f, %y, %x] : !Sums
        }
      }
    }
    %sum = affine.load %sums[%b, %f, %y, %x] : !Sums
    %narrow = arith.truncf %sum : f32 to f16
    affine.store %narrow, %out[%b, %f, %y, %x] : !Out
  }
  memref.dealloc %sums : !Sums
  memref.dealloc %padded : !Padded
  return
}

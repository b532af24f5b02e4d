// A 3x3 convolution with a 7x7 output, over a batch of f16 images, summed in f32.
!Images = memref<?x64x9x9xf16>
!Filters = memref<64x64x3x3xf16>
!Sums = memref<?x64x7x7xf32>
!Out = memref<?x64x7x7xf16>

func.func @convolution_small_image(%batch: index, %images: !Images, %filters: !Filters, %out: !Out) {
  %zero = arith.constant 0.0 : f32
  %sums = memref.alloc(%batch) : !Sums
  affine.parallel (%b, %f, %y, %x) = (0, 0, 0, 0) to (symbol(%batch), 64, 7, 7) {
    affine.store %zero, %sums[%b, %f, %y, %x] : !Sums
    affine.for %c = 0 to 64 {
      affine.for %u = 0 to 3 {
        affine.for %v = 0 to 3 {
          %pixel = affine.load %images[%b, %c, %y + %u, %x + %v] : !Images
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
  return
}

// Attention in f16, with heads of 64 features: two products with a softmax between them.
!Heads = memref<?x?x64xf16>
!Sums = memref<?x?x64xf32>
!Scores = memref<?x?x?xf32>
!Shares = memref<?x?x?xf16>
!Rows = memref<?x?xf32>

func.func @attention(%heads: index, %n: index, %Q: !Heads, %K: !Heads, %V: !Heads, %O: !Heads) {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %scale = arith.constant 0.125 : f32
  %scores = memref.alloc(%heads, %n, %n) : !Scores
  %weights = memref.alloc(%heads, %n, %n) : !Scores
  %shares = memref.alloc(%heads, %n, %n) : !Shares
  %peaks = memref.alloc(%heads, %n) : !Rows
  %totals = memref.alloc(%heads, %n) : !Rows
  %sums = memref.alloc(%heads, %n) : !Sums
  affine.parallel (%h, %i, %j) = (0, 0, 0) to (symbol(%heads), symbol(%n), symbol(%n)) {
    affine.store %zero, %scores[%h, %i, %j] : !Scores
    affine.for %d = 0 to 64 {
      %q = affine.load %Q[%h, %i, %d] : !Heads
      %k = affine.load %K[%h, %j, %d] : !Heads
      %old = affine.load %scores[%h, %i, %j] : !Scores
      %wide_q = arith.extf %q : f16 to f32
      %wide_k = arith.extf %k : f16 to f32
      %term = arith.mulf %wide_q, %wide_k : f32
      %sum = arith.addf %old, %term : f32
      affine.store %sum, %scores[%h, %i, %j] : !Scores
    }
  }
  affine.parallel (%h, %i) = (0, 0) to (symbol(%heads), symbol(%n)) {
    affine.store %lowest, %peaks[%h, %i] : !Rows
    affine.for %j = 0 to %n {
      %score = affine.load %scores[%h, %i, %j] : !Scores
      %peak = affine.load %peaks[%h, %i] : !Rows
      %scaled = arith.mulf %score, %scale : f32
      %higher = arith.maximumf %peak, %scaled : f32
      affine.store %higher, %peaks[%h, %i] : !Rows
    }
    affine.store %zero, %totals[%h, %i] : !Rows
    affine.for %j = 0 to %n {
      %score = affine.load %scores[%h, %i, %j] : !Scores
      %peak = affine.load %peaks[%h, %i] : !Rows
      %scaled = arith.mulf %score, %scale : f32
      %shifted = arith.subf %scaled, %peak : f32
      %weight = math.exp %shifted : f32
      affine.store %weight, %weights[%h, %i, %j] : !Scores
      %total = affine.load %totals[%h, %i] : !Rows
      %sum = arith.addf %total, %weight : f32
      affine.store %sum, %totals[%h, %i] : !Rows
    }
    affine.for %j = 0 to %n {
      %weight = affine.load %weights[%h, %i, %j] : !Scores
      %total = affine.load %totals[%h, %i] : !Rows
      %share = arith.divf %weight, %total : f32
      %narrow = arith.truncf %share : f32 to f16
      affine.store %narrow, %shares[%h, %i, %j] : !Shares
    }
  }
  affine.parallel (%h, %i, %d) = (0, 0, 0) to (symbol(%heads), symbol(%n), 64) {
    affine.store %zero, %sums[%h, %i, %d] : !Sums
    affine.for %j = 0 to %n {
      %share = affine.load %shares[%h, %i, %j] : !Shares
      %v = affine.load %V[%h, %j, %d] : !Heads
      %old = affine.load %sums[%h, %i, %d] : !Sums
      %wide_share = arith.extf %share : f16 to f32
      %wide_v = arith.extf %v : f16 to f32
      %term = arith.mulf %wide_share, %wide_v : f32
      %sum = arith.addf %old, %term : f32
      affine.store %sum, %sums[%h, %i, %d] : !Sums
    }
    %sum = affine.load %sums[%h, %i, %d] : !Sums
    %narrow = arith.truncf %sum : f32 to f16
    affine.store %narrow, %O[%h, %i, %d] : !Heads
  }
  memref.dealloc %scores : !Scores
  memref.dealloc %weights : !Scores
  memref.dealloc %shares : !Shares
  memref.dealloc %peaks : !Rows
  memref.dealloc %totals : !Rows
  memref.dealloc %sums : !Sums
  return
}

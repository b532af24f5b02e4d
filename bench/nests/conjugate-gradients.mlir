// Conjugate gradients on a dense matrix, with a convergence test in each round: the data must stay on the device.
!vector = memref<?xf64>

func.func private @dot(%n: index, %x: !vector, %y: !vector) -> f64 {
  %zero = arith.constant 0.0 : f64
  %total = affine.for %i = 0 to %n iter_args(%sum = %zero) -> f64 {
    %a = affine.load %x[%i] : !vector
    %b = affine.load %y[%i] : !vector
    %term = arith.mulf %a, %b : f64
    %next = arith.addf %sum, %term : f64
    affine.yield %next : f64
  }
  return %total : f64
}

// y = a x + b y
func.func private @combine(%n: index, %a: f64, %x: !vector, %b: f64, %y: !vector) {
  affine.for %i = 0 to %n {
    %u = affine.load %x[%i] : !vector
    %v = affine.load %y[%i] : !vector
    %au = arith.mulf %a, %u : f64
    %bv = arith.mulf %b, %v : f64
    %sum = arith.addf %au, %bv : f64
    affine.store %sum, %y[%i] : !vector
  }
  return
}

func.func @conjugate_gradients(%n: index, %rounds: index, %A: memref<?x?xf64>, %b: !vector, %x: !vector) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f64
  %one = arith.constant 1.0 : f64
  %r = memref.alloc(%n) : !vector
  %p = memref.alloc(%n) : !vector
  %q = memref.alloc(%n) : !vector
  affine.for %i = 0 to %n {
    %v = affine.load %b[%i] : !vector
    affine.store %v, %r[%i] : !vector
    affine.store %v, %p[%i] : !vector
    affine.store %zero, %x[%i] : !vector
  }
  %first = func.call @dot(%n, %r, %r) : (index, !vector, !vector) -> f64
  scf.while (%round = %c0, %rr = %first) : (index, f64) -> (index, f64) {
    %is_far = arith.cmpf ogt, %rr, %zero : f64
    %is_early = arith.cmpi slt, %round, %rounds : index
    %goes_on = arith.andi %is_far, %is_early : i1
    scf.condition(%goes_on) %round, %rr : index, f64
  } do {
  ^bb0(%round: index, %rr: f64):
    affine.for %i = 0 to %n {
      %total = affine.for %j = 0 to %n iter_args(%sum = %zero) -> f64 {
        %u = affine.load %A[%i, %j] : memref<?x?xf64>
        %v = affine.load %p[%j] : !vector
        %term = arith.mulf %u, %v : f64
        %next = arith.addf %sum, %term : f64
        affine.yield %next : f64
      }
      affine.store %total, %q[%i] : !vector
    }
    %pq = func.call @dot(%n, %p, %q) : (index, !vector, !vector) -> f64
    %alpha = arith.divf %rr, %pq : f64
    %minus = arith.negf %alpha : f64
    func.call @combine(%n, %alpha, %p, %one, %x) : (index, f64, !vector, f64, !vector) -> ()
    func.call @combine(%n, %minus, %q, %one, %r) : (index, f64, !vector, f64, !vector) -> ()
    %next = func.call @dot(%n, %r, %r) : (index, !vector, !vector) -> f64
    %beta = arith.divf %next, %rr : f64
    func.call @combine(%n, %one, %r, %beta, %p) : (index, f64, !vector, f64, !vector) -> ()
    %count = arith.addi %round, %c1 : index
    scf.yield %count, %next : index, f64
  }
  memref.dealloc %r : !vector
  memref.dealloc %p : !vector
  memref.dealloc %q : !vector
  return
}

// Four stencil stages through temporaries, as in weather codes: a Laplacian, its limited fluxes, and their divergence.
!Field = memref<?x?x?xf64>
#but_one = affine_map<()[n] -> (n - 1)>
#but_two = affine_map<()[n] -> (n - 2)>

func.func @horizontal_diffusion(%levels: index, %n: index, %in: !Field, %coefficients: !Field, %out: !Field) {
  %zero = arith.constant 0.0 : f64
  %four = arith.constant 4.0 : f64
  %laplacian = memref.alloc(%levels, %n, %n) : !Field
  %eastward = memref.alloc(%levels, %n, %n) : !Field
  %southward = memref.alloc(%levels, %n, %n) : !Field
  affine.for %k = 0 to %levels {
    affine.for %i = 1 to #but_one()[%n] {
      affine.for %j = 1 to #but_one()[%n] {
        %here = affine.load %in[%k, %i, %j] : !Field
        %east = affine.load %in[%k, %i, %j + 1] : !Field
        %west = affine.load %in[%k, %i, %j - 1] : !Field
        %south = affine.load %in[%k, %i + 1, %j] : !Field
        %north = affine.load %in[%k, %i - 1, %j] : !Field
        %two = arith.addf %east, %west : f64
        %three = arith.addf %two, %south : f64
        %around = arith.addf %three, %north : f64
        %centre = arith.mulf %here, %four : f64
        %value = arith.subf %centre, %around : f64
        affine.store %value, %laplacian[%k, %i, %j] : !Field
      }
    }
    affine.for %i = 2 to #but_two()[%n] {
      affine.for %j = 1 to #but_two()[%n] {
        %next = affine.load %laplacian[%k, %i, %j + 1] : !Field
        %own = affine.load %laplacian[%k, %i, %j] : !Field
        %east = affine.load %in[%k, %i, %j + 1] : !Field
        %here = affine.load %in[%k, %i, %j] : !Field
        %flux = arith.subf %next, %own : f64
        %slope = arith.subf %east, %here : f64
        %along = arith.mulf %flux, %slope : f64
        %is_uphill = arith.cmpf ogt, %along, %zero : f64
        %limited = arith.select %is_uphill, %zero, %flux : f64
        affine.store %limited, %eastward[%k, %i, %j] : !Field
      }
    }
    affine.for %i = 1 to #but_two()[%n] {
      affine.for %j = 2 to #but_two()[%n] {
        %next = affine.load %laplacian[%k, %i + 1, %j] : !Field
        %own = affine.load %laplacian[%k, %i, %j] : !Field
        %south = affine.load %in[%k, %i + 1, %j] : !Field
        %here = affine.load %in[%k, %i, %j] : !Field
        %flux = arith.subf %next, %own : f64
        %slope = arith.subf %south, %here : f64
        %along = arith.mulf %flux, %slope : f64
        %is_uphill = arith.cmpf ogt, %along, %zero : f64
        %limited = arith.select %is_uphill, %zero, %flux : f64
        affine.store %limited, %southward[%k, %i, %j] : !Field
      }
    }
    affine.for %i = 2 to #but_two()[%n] {
      affine.for %j = 2 to #but_two()[%n] {
        %here = affine.load %in[%k, %i, %j] : !Field
        %coefficient = affine.load %coefficients[%k, %i, %j] : !Field
        %east = affine.load %eastward[%k, %i, %j] : !Field
        %west = affine.load %eastward[%k, %i, %j - 1] : !Field
        %south = affine.load %southward[%k, %i, %j] : !Field
        %north = affine.load %southward[%k, %i - 1, %j] : !Field
        %two = arith.subf %east, %west : f64
        %three = arith.addf %two, %south : f64
        %divergence = arith.subf %three, %north : f64
        %change = arith.mulf %coefficient, %divergence : f64
        %value = arith.subf %here, %change : f64
        affine.store %value, %out[%k, %i, %j] : !Field
      }
    }
  }
  memref.dealloc %laplacian : !Field
  memref.dealloc %eastward : !Field
  memref.dealloc %southward : !Field
  return
}

// Each of the 30 PolyBench kernels is one SCoP.

// REQUIRES: corpus
// RUN: awk 'FNR == 1 && NR > 1 { print "// -----" } { print }' %corpus/polybench/*.mlir \
// RUN:   | polyacc-opt --split-input-file --polyacc-raise --polyacc-import --mlir-diagnostic-verbosity-level=errors \
// RUN:   | awk '/func.func/ { name = $0 } name ~ /_kernel/' | grep -oE 'func.func @\w+_kernel|polyacc.scop' \
// RUN:   | paste - - | FileCheck %s --implicit-check-not=polyacc

// CHECK-COUNT-30: func.func @{{.*}}_kernel polyacc.scop

module {
  llvm.func @scale(%arg0: i64, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: i64, %arg4: !llvm.ptr, %arg5: !llvm.ptr, %arg6: i64, %arg7: i64, %arg8: i64) attributes {llvm.emit_c_interface, polyacc.device_entry} {
    %0 = llvm.mlir.zero : !llvm.ptr
    llvm.call @polyacc.body.scale(%arg0, %arg1, %arg2, %arg3, %arg4, %arg5, %arg6, %arg7, %arg8, %0) : (i64, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64, !llvm.ptr) -> ()
    llvm.return
  }
  llvm.func @scale_device(%arg0: i64, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: i64, %arg4: !llvm.ptr) -> i32 {
    %0 = llvm.mlir.constant(1 : i64) : i64
    %1 = llvm.mlir.constant(0 : i64) : i64
    %2 = llvm.getelementptr %arg1[%1] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %3 = llvm.mlir.constant(0 : i64) : i64
    %4 = llvm.mlir.constant(1 : i64) : i64
    %5 = llvm.mlir.constant(0 : i64) : i64
    %6 = llvm.getelementptr %arg2[%5] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %7 = llvm.mlir.constant(0 : i64) : i64
    %8 = llvm.mlir.constant(1 : i64) : i64
    %9 = llvm.alloca %8 x !llvm.struct<(ptr, i32)> : (i64) -> !llvm.ptr
    %10 = llvm.mlir.zero : !llvm.struct<(ptr, i32)>
    llvm.store %10, %9 : !llvm.struct<(ptr, i32)>, !llvm.ptr
    llvm.store %arg4, %9 : !llvm.ptr, !llvm.ptr
    llvm.call @polyacc.body.scale(%arg0, %2, %2, %3, %6, %6, %7, %arg3, %4, %9) : (i64, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64, !llvm.ptr) -> ()
    %11 = llvm.load %9 : !llvm.ptr -> !llvm.struct<(ptr, i32)>
    %12 = llvm.extractvalue %11[1] : !llvm.struct<(ptr, i32)> 
    %13 = llvm.mlir.zero : i32
    %14 = llvm.icmp "eq" %12, %13 : i32
    llvm.return %12 : i32
  }
  llvm.func internal @polyacc.body.scale(%arg0: i64, %arg1: !llvm.ptr, %arg2: !llvm.ptr, %arg3: i64, %arg4: !llvm.ptr, %arg5: !llvm.ptr, %arg6: i64, %arg7: i64, %arg8: i64, %arg9: !llvm.ptr) {
    %0 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
    %1 = llvm.insertvalue %arg4, %0[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %2 = llvm.insertvalue %arg5, %1[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %3 = llvm.insertvalue %arg6, %2[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %4 = llvm.insertvalue %arg7, %3[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %5 = llvm.insertvalue %arg8, %4[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %6 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
    %7 = llvm.insertvalue %arg1, %6[0] : !llvm.struct<(ptr, ptr, i64)> 
    %8 = llvm.insertvalue %arg2, %7[1] : !llvm.struct<(ptr, ptr, i64)> 
    %9 = llvm.insertvalue %arg3, %8[2] : !llvm.struct<(ptr, ptr, i64)> 
    %10 = llvm.mlir.constant(1 : index) : i64
    %11 = llvm.mlir.constant(0 : index) : i64
    %12 = llvm.mlir.zero : !llvm.ptr
    %13 = llvm.mlir.constant(256 : i64) : i64
    %14 = llvm.mlir.constant(10 : i64) : i64
    %15 = llvm.mlir.constant(1023 : i64) : i64
    %16 = llvm.mlir.constant(2147483648 : i64) : i64
    %17 = llvm.mlir.constant(16 : i64) : i64
    %18 = llvm.mlir.constant(576460752303423488 : i64) : i64
    %19 = llvm.mlir.constant(8 : i64) : i64
    %20 = llvm.mlir.constant(3 : i64) : i64
    %21 = llvm.mlir.constant(7 : i64) : i64
    %22 = llvm.mlir.constant(true) : i1
    %23 = llvm.mlir.constant(90 : i32) : i32
    %24 = llvm.mlir.constant(1 : i32) : i32
    %25 = llvm.mlir.addressof @polyacc.string.4 : !llvm.ptr
    %26 = llvm.mlir.constant(1 : i64) : i64
    %27 = llvm.mlir.constant(0 : i64) : i64
    %28 = llvm.mlir.addressof @polyacc.string.3 : !llvm.ptr
    %29 = llvm.mlir.addressof @polyacc.string.2 : !llvm.ptr
    %30 = llvm.mlir.constant(281474976710656 : i64) : i64
    %31 = llvm.mlir.constant(140737488355328 : i64) : i64
    %32 = llvm.mlir.constant(0 : i32) : i32
    %33 = llvm.mlir.addressof @polyacc.string.1 : !llvm.ptr
    %34 = llvm.mlir.addressof @polyacc.program : !llvm.ptr
    %35 = llvm.mlir.constant(4 : i64) : i64
    %36 = llvm.alloca %35 x i64 : (i64) -> !llvm.ptr
    %37 = llvm.call @polyacc_open(%34, %33, %arg9, %32) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> !llvm.ptr
    %38 = llvm.add %arg0, %31 : i64
    %39 = llvm.icmp "ule" %38, %30 : i64
    %40 = llvm.zext %39 : i1 to i32
    llvm.call @polyacc_require(%37, %40, %29) : (!llvm.ptr, i32, !llvm.ptr) -> ()
    %41 = llvm.extractvalue %9[0] : !llvm.struct<(ptr, ptr, i64)> 
    %42 = llvm.extractvalue %9[1] : !llvm.struct<(ptr, ptr, i64)> 
    %43 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
    %44 = llvm.insertvalue %41, %43[0] : !llvm.struct<(ptr, ptr, i64)> 
    %45 = llvm.insertvalue %42, %44[1] : !llvm.struct<(ptr, ptr, i64)> 
    %46 = llvm.mlir.constant(0 : index) : i64
    %47 = llvm.insertvalue %46, %45[2] : !llvm.struct<(ptr, ptr, i64)> 
    %48 = llvm.extractvalue %9[2] : !llvm.struct<(ptr, ptr, i64)> 
    %49 = llvm.extractvalue %47[1] : !llvm.struct<(ptr, ptr, i64)> 
    %50 = llvm.ptrtoint %49 : !llvm.ptr to i64
    %51 = llvm.inttoptr %50 : i64 to !llvm.ptr
    llvm.call @polyacc_touch(%37, %28, %51, %35, %27, %36, %32) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr, i32) -> ()
    %52 = llvm.icmp "sge" %arg0, %26 : i64
    %53 = llvm.select %52, %arg0, %27 : i1, i64
    %54 = llvm.extractvalue %5[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %55 = llvm.extractvalue %5[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %56 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
    %57 = llvm.insertvalue %54, %56[0] : !llvm.struct<(ptr, ptr, i64)> 
    %58 = llvm.insertvalue %55, %57[1] : !llvm.struct<(ptr, ptr, i64)> 
    %59 = llvm.mlir.constant(0 : index) : i64
    %60 = llvm.insertvalue %59, %58[2] : !llvm.struct<(ptr, ptr, i64)> 
    %61 = llvm.extractvalue %5[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %62 = llvm.extractvalue %5[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %63 = llvm.extractvalue %5[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %64 = llvm.extractvalue %60[1] : !llvm.struct<(ptr, ptr, i64)> 
    %65 = llvm.ptrtoint %64 : !llvm.ptr to i64
    %66 = llvm.inttoptr %65 : i64 to !llvm.ptr
    llvm.store %27, %36 : i64, !llvm.ptr
    %67 = llvm.getelementptr %36[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %53, %67 : i64, !llvm.ptr
    %68 = llvm.getelementptr %36[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %62, %68 : i64, !llvm.ptr
    %69 = llvm.getelementptr %36[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %26, %69 : i64, !llvm.ptr
    llvm.call @polyacc_touch(%37, %25, %66, %35, %26, %36, %24) : (!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr, i32) -> ()
    %70 = llvm.call @polyacc_connect(%37) : (!llvm.ptr) -> i32
    %71 = llvm.icmp "eq" %70, %23 : i32
    llvm.cond_br %71, ^bb1, ^bb4
  ^bb1:  // pred: ^bb0
    %72 = llvm.extractvalue %9[0] : !llvm.struct<(ptr, ptr, i64)> 
    %73 = llvm.extractvalue %9[1] : !llvm.struct<(ptr, ptr, i64)> 
    %74 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
    %75 = llvm.insertvalue %72, %74[0] : !llvm.struct<(ptr, ptr, i64)> 
    %76 = llvm.insertvalue %73, %75[1] : !llvm.struct<(ptr, ptr, i64)> 
    %77 = llvm.mlir.constant(0 : index) : i64
    %78 = llvm.insertvalue %77, %76[2] : !llvm.struct<(ptr, ptr, i64)> 
    %79 = llvm.extractvalue %9[2] : !llvm.struct<(ptr, ptr, i64)> 
    %80 = llvm.extractvalue %78[1] : !llvm.struct<(ptr, ptr, i64)> 
    %81 = llvm.ptrtoint %80 : !llvm.ptr to i64
    %82 = llvm.inttoptr %81 : i64 to !llvm.ptr
    %83 = llvm.call @polyacc_fetch(%37, %82, %35) : (!llvm.ptr, !llvm.ptr, i64) -> i64
    %84 = llvm.trunc %83 : i64 to i32
    %85 = llvm.bitcast %84 : i32 to f32
    %86 = llvm.add %53, %21 : i64
    %87 = llvm.ashr %86, %20 : i64
    %88 = llvm.mul %87, %19 : i64
    %89 = llvm.extractvalue %5[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %90 = llvm.extractvalue %5[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %91 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
    %92 = llvm.insertvalue %89, %91[0] : !llvm.struct<(ptr, ptr, i64)> 
    %93 = llvm.insertvalue %90, %92[1] : !llvm.struct<(ptr, ptr, i64)> 
    %94 = llvm.mlir.constant(0 : index) : i64
    %95 = llvm.insertvalue %94, %93[2] : !llvm.struct<(ptr, ptr, i64)> 
    %96 = llvm.extractvalue %5[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %97 = llvm.extractvalue %5[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %98 = llvm.extractvalue %5[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %99 = llvm.extractvalue %95[1] : !llvm.struct<(ptr, ptr, i64)> 
    %100 = llvm.ptrtoint %99 : !llvm.ptr to i64
    %101 = llvm.inttoptr %100 : i64 to !llvm.ptr
    llvm.store %27, %36 : i64, !llvm.ptr
    %102 = llvm.getelementptr %36[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %97, %102 : i64, !llvm.ptr
    %103 = llvm.getelementptr %36[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %88, %103 : i64, !llvm.ptr
    %104 = llvm.getelementptr %36[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %26, %104 : i64, !llvm.ptr
    %105 = llvm.call @polyacc_place(%37, %101, %35, %26, %36, %18, %17, %24, %24) : (!llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr, i64, i64, i32, i32) -> i64
    %106 = llvm.inttoptr %105 : i64 to !llvm.ptr<1>
    %107 = llvm.getelementptr %36[2] : (!llvm.ptr) -> !llvm.ptr, i64
    %108 = llvm.load %107 : !llvm.ptr -> i64
    %109 = llvm.ptrtoint %106 : !llvm.ptr<1> to i64
    %110 = llvm.extractvalue %5[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %111 = llvm.extractvalue %5[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %112 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
    %113 = llvm.insertvalue %110, %112[0] : !llvm.struct<(ptr, ptr, i64)> 
    %114 = llvm.insertvalue %111, %113[1] : !llvm.struct<(ptr, ptr, i64)> 
    %115 = llvm.mlir.constant(0 : index) : i64
    %116 = llvm.insertvalue %115, %114[2] : !llvm.struct<(ptr, ptr, i64)> 
    %117 = llvm.extractvalue %5[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %118 = llvm.extractvalue %5[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %119 = llvm.extractvalue %5[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %120 = llvm.extractvalue %116[1] : !llvm.struct<(ptr, ptr, i64)> 
    %121 = llvm.ptrtoint %120 : !llvm.ptr to i64
    %122 = llvm.inttoptr %121 : i64 to !llvm.ptr
    llvm.store %27, %36 : i64, !llvm.ptr
    %123 = llvm.getelementptr %36[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %53, %123 : i64, !llvm.ptr
    %124 = llvm.getelementptr %36[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %108, %124 : i64, !llvm.ptr
    %125 = llvm.getelementptr %36[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %26, %125 : i64, !llvm.ptr
    llvm.call @polyacc_copy_in(%37, %122, %109, %35, %26, %36) : (!llvm.ptr, !llvm.ptr, i64, i64, i64, !llvm.ptr) -> ()
    %126 = llvm.icmp "sge" %arg0, %26 : i64
    llvm.cond_br %126, ^bb2, ^bb3
  ^bb2:  // pred: ^bb1
    %127 = llvm.add %arg0, %15 : i64
    %128 = llvm.ashr %127, %14 : i64
    %129 = llvm.intr.smin(%128, %16) : (i64, i64) -> i64
    %130 = llvm.ptrtoint %106 : !llvm.ptr<1> to i64
    %131 = llvm.bitcast %85 : f32 to i32
    %132 = llvm.zext %131 : i32 to i64
    llvm.store %130, %36 : i64, !llvm.ptr
    %133 = llvm.getelementptr %36[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %132, %133 : i64, !llvm.ptr
    %134 = llvm.getelementptr %36[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %arg0, %134 : i64, !llvm.ptr
    llvm.call @polyacc_launch(%37, %27, %129, %13, %27, %20, %36) : (!llvm.ptr, i64, i64, i64, i64, i64, !llvm.ptr) -> ()
    llvm.br ^bb3
  ^bb3:  // 2 preds: ^bb1, ^bb2
    %135 = llvm.ptrtoint %106 : !llvm.ptr<1> to i64
    %136 = llvm.extractvalue %5[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %137 = llvm.extractvalue %5[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %138 = llvm.mlir.poison : !llvm.struct<(ptr, ptr, i64)>
    %139 = llvm.insertvalue %136, %138[0] : !llvm.struct<(ptr, ptr, i64)> 
    %140 = llvm.insertvalue %137, %139[1] : !llvm.struct<(ptr, ptr, i64)> 
    %141 = llvm.mlir.constant(0 : index) : i64
    %142 = llvm.insertvalue %141, %140[2] : !llvm.struct<(ptr, ptr, i64)> 
    %143 = llvm.extractvalue %5[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %144 = llvm.extractvalue %5[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %145 = llvm.extractvalue %5[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %146 = llvm.extractvalue %142[1] : !llvm.struct<(ptr, ptr, i64)> 
    %147 = llvm.ptrtoint %146 : !llvm.ptr to i64
    %148 = llvm.inttoptr %147 : i64 to !llvm.ptr
    llvm.store %27, %36 : i64, !llvm.ptr
    %149 = llvm.getelementptr %36[1] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %53, %149 : i64, !llvm.ptr
    %150 = llvm.getelementptr %36[2] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %108, %150 : i64, !llvm.ptr
    %151 = llvm.getelementptr %36[3] : (!llvm.ptr) -> !llvm.ptr, i64
    llvm.store %26, %151 : i64, !llvm.ptr
    llvm.call @polyacc_copy_out(%37, %148, %135, %35, %26, %36) : (!llvm.ptr, !llvm.ptr, i64, i64, i64, !llvm.ptr) -> ()
    llvm.br ^bb4
  ^bb4:  // 2 preds: ^bb0, ^bb3
    %152 = llvm.call @polyacc_close(%37) : (!llvm.ptr) -> i32
    %153 = llvm.icmp "eq" %arg9, %12 : !llvm.ptr
    %154 = llvm.xor %153, %22 : i1
    %155 = llvm.icmp "eq" %152, %32 : i32
    %156 = llvm.and %154, %155 : i1
    llvm.cond_br %156, ^bb5, ^bb6
  ^bb5:  // pred: ^bb4
    llvm.return
  ^bb6:  // pred: ^bb4
    %157 = llvm.icmp "ne" %152, %32 : i32
    %158 = llvm.xor %157, %22 : i1
    llvm.cond_br %158, ^bb7, ^bb11
  ^bb7:  // pred: ^bb6
    llvm.br ^bb8(%11 : i64)
  ^bb8(%159: i64):  // 2 preds: ^bb7, ^bb9
    %160 = llvm.icmp "slt" %159, %arg0 : i64
    llvm.cond_br %160, ^bb9, ^bb10
  ^bb9:  // pred: ^bb8
    %161 = llvm.extractvalue %9[1] : !llvm.struct<(ptr, ptr, i64)> 
    %162 = llvm.load %161 : !llvm.ptr -> f32
    %163 = llvm.extractvalue %5[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %164 = llvm.getelementptr inbounds|nuw %163[%159] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    %165 = llvm.load %164 : !llvm.ptr -> f32
    %166 = llvm.fmul %165, %162 : f32
    %167 = llvm.extractvalue %5[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %168 = llvm.getelementptr inbounds|nuw %167[%159] : (!llvm.ptr, i64) -> !llvm.ptr, f32
    llvm.store %166, %168 : f32, !llvm.ptr
    %169 = llvm.add %159, %10 : i64
    llvm.br ^bb8(%169 : i64)
  ^bb10:  // pred: ^bb8
    llvm.br ^bb11
  ^bb11:  // 2 preds: ^bb6, ^bb10
    llvm.return
  }
  llvm.func @_mlir_ciface_scale(%arg0: i64, %arg1: !llvm.ptr, %arg2: !llvm.ptr) attributes {llvm.emit_c_interface, polyacc.device_entry} {
    %0 = llvm.load %arg1 : !llvm.ptr -> !llvm.struct<(ptr, ptr, i64)>
    %1 = llvm.extractvalue %0[0] : !llvm.struct<(ptr, ptr, i64)> 
    %2 = llvm.extractvalue %0[1] : !llvm.struct<(ptr, ptr, i64)> 
    %3 = llvm.extractvalue %0[2] : !llvm.struct<(ptr, ptr, i64)> 
    %4 = llvm.load %arg2 : !llvm.ptr -> !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)>
    %5 = llvm.extractvalue %4[0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %6 = llvm.extractvalue %4[1] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %7 = llvm.extractvalue %4[2] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %8 = llvm.extractvalue %4[3, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    %9 = llvm.extractvalue %4[4, 0] : !llvm.struct<(ptr, ptr, i64, array<1 x i64>, array<1 x i64>)> 
    llvm.call @scale(%arg0, %1, %2, %3, %5, %6, %7, %8, %9) : (i64, !llvm.ptr, !llvm.ptr, i64, !llvm.ptr, !llvm.ptr, i64, i64, i64) -> ()
    llvm.return
  }
  llvm.mlir.global private constant @polyacc.cubin.sm_90("\7FELF\02\01\01A\08\00\00\00\00\00\00\00\02\00\BE\00\01\00\00\00\00\00\00\00\00\00\00\00\E8\0F\00\00\00\00\00\00(\0C\00\00\00\00\00\00\04Z\00\06@\008\00\05\00@\00\0F\00\01\00\00.shstrtab\00.strtab\00.symtab\00.symtab_shndx\00.note.nv.tkinfo\00.note.nv.cuinfo\00.nv.info\00.nv.compat\00.text.scale_0\00.nv.info.scale_0\00.nv.shared.scale_0\00.nv.shared.reserved.0\00.debug_frame\00.rel.debug_frame\00.rela.debug_frame\00.nv.callgraph\00.nv.prototype\00.nv.constant0.scale_0\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00.shstrtab\00.strtab\00.symtab\00.symtab_shndx\00.note.nv.tkinfo\00.note.nv.cuinfo\00.nv.info\00.nv.compat\00.text.scale_0\00.nv.info.scale_0\00.nv.shared.scale_0\00.nv.shared.reserved.0\00.debug_frame\00.rel.debug_frame\00.rela.debug_frame\00.nv.callgraph\00.nv.prototype\00scale_0\00.nv.reservedSmem.offset0\00__nv_reservedSMEM_offset_0_alias\00.nv.constant0.scale_0\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00)\00\00\00\03\00\05\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\009\00\00\00\03\00\06\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00]\00\00\00\03\00\0C\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\A5\00\00\00\03\00\04\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\D5\00\00\00\03\00\0A\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\F1\00\00\00\12\10\0C\00\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\00\F9\00\00\00!\00\00\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\00\00\12\01\00\00 \A0\0D\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\003\01\00\00\03\00\0E\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\FF\FF\FF\FF$\00\00\00\00\00\00\00\FF\FF\FF\FF\FF\FF\FF\FF\03\00\04|\FF\FF\FF\FF\0F\0C\81\80\80(\00\08\FF\81\80(\08\81\80\80(\00\00\00\FF\FF\FF\FF,\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\00\048\00\00\00\0C\81\80\80(\00\04\8C\00\00\00\00\00\00\00\0C\00\00\00\8C\00\00\00\D0\07\00\00NVIDIA Corp\00\02\00\00\00\00\00\00\00\01\00\00\00\07\00\00\006\00\00\00`\00\00\00\00ptxas\00Cuda compilation tools, release 13.4, V13.4.92\00Build cuda_13.4.r13.4/compiler.38855100_0\00-v  -arch sm_90 \00\00\00\00\0C\00\00\00\08\00\00\00\E8\03\00\00NVIDIA Corp\00\02\00Z\00\86\00\00\00\04/\08\00\06\00\00\00\0C\00\00\00\04\11\08\00\06\00\00\00\00\00\00\00\04\12\08\00\06\00\00\00\00\00\00\00\02\09\00\00\02\0C\00\00\02\02\01\00\03\0D\01\01\02\03\00\00\04\0B\08\00\00\00\00\00\00\00\00\00\03\0E\00\04\04f\04\00\03\00\00\00\047\04\00\86\00\00\00\04\17\0C\00\00\00\00\00\02\00\10\00\00\F0!\00\04\17\0C\00\00\00\00\00\01\00\08\00\00\F0\11\00\04\17\0C\00\00\00\00\00\00\00\00\00\00\F4!\00\03P\00\00\03\1B\FF\00\03_\01\01\04\1C\0C\00\80\01\00\00\C0\02\00\00\10\03\00\00\04\05\0C\00\00\01\00\00\01\00\00\00\01\00\00\00\04\1E\04\00\00\00\00\00\03\19\18\00\04\0A\08\00\09\00\00\00\10\02\18\00\046\04\00\08\00\00\00\03k\01\00\02m\00\00\00\00\00\00\FF\FF\FF\FF\00\00\00\00\FE\FF\FF\FF\00\00\00\00\FD\FF\FF\FF\00\00\00\00\FC\FF\FF\FFD\00\00\00\00\00\00\00\02\00\00\00\06\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\82{\01\FF\00\0A\00\00\00\08\00\00\00\E2\0F\00\19y\02\00\00\00\00\00\00%\00\00\00\22\0E\00\B9z\06\00\00\88\00\00\00\0A\00\00\00\E2\0F\00\B9z\04\00\00\82\00\00\00\0A\00\00\00\E2\0F\00\19y\04\00\00\00\00\00\00!\00\00\00b\0E\00%x\02\02\00\04\00\00\FF\00\8E\07\00\C8\1F\00%x\04\04\04\00\00\00\FF\00\8E\07\00\C6/\00\12r\00\02\04\00\00\00\FF\FC\8E\07\00\E4\0F\00\12r\09\03\05\00\00\00\FF\FC\8E\07\00\E4\0F\00\10x\06\00\04\00\00\00\FF\E0\F3\07\00\C8\0F\00\0C|\00\06\06\00\00\00p@\F0\0B\00\E2\0F\00$r\06\FF\FF\00\00\00\09\06\8E\00\00\CA\0F\00\0C|\00\06\07\00\00\00\00C\F0\0B\00\DA\0F\00G\09,\00\00\00\00\00\00\00\80\03\00\EA\0F\00\B9z\08\00\00\84\00\00\00\0A\00\00\00\E4\0F\00\11|\02\00\08\00\00\00\FF\10\80\0F\00\E2\0F\00\B9z\08\00\00\86\00\00\00\08\00\00\00\C6\0F\00\11|\03\00\09\00\00\00\09\14\0F\08\00\CA\0F\00\81y\04\02\04\00\00\00\00\1D\1E\0C\00\A4\0E\00 |\04\04\08\00\00\00\00\00@\08\00\E2O\00 |\05\05\08\00\00\00\00\00@\08\00\E2\0F\00 |\06\06\08\00\00\00\00\00@\08\00\E2\0F\00 |\07\07\08\00\00\00\00\00@\08\00\CA\0F\00\86y\00\02\04\00\00\00\04\1D\10\0C\00\E2\0F\00My\00\00\00\00\00\00\00\00\80\03\00\EA\0F\00\12x\03\02\02\00\00\00\04\FE\8E\07\00\E2\0F\00\B9z\08\00\00\84\00\00\00\0A\00\00\00\E2\0F\00\0C|\00\00\06\00\00\00p`\F0\0B\00\E4\0F\04\0C|\00\03\06\00\00\00p@\F2\0B\00\E4\0F\00\0C|\00\09\07\00\00\00\00c\F0\0B\00\E4\0F\04\0C|\00\09\07\00\00\00\10C\F2\0B\00\E4\0F\00\11|\06\00\08\00\00\00\FF\10\84\0F\00\C8\0F\00\11|\07\00\09\00\00\00\09\14\0F\09\00\CA\0F\00\81\89\00\06\04\00\00\00\00\19\1E\0C\00\A2\0E\00\82\8B\03\FF\00\86\00\00\00\08\00\00\00\A6\0E\00\81\99\05\06\04\04\00\00\00\19\1E\0C\00\E2\0E\00\12x\02\02\03\00\00\00\04\FE\8E\07\00\C8\0F\00\82\9B\08\FF\00\86\00\00\00\08\00\00\00\E2\0E\00\0C|\00\02\06\00\00\00p@\F4\0B\00\C8\0F\00\0C|\00\09\07\00\00\00 C\F4\0B\00\E2\0F\00 \82\03\00\03\00\00\00\00\00@\00\00\E2O\00 \92\05\05\08\00\00\00\00\00@\00\00\C8\8F\00\86\89\00\06\03\00\00\00\04\19\10\0C\00\E8\01\00\86\99\00\06\05\04\00\00\04\19\10\0C\00\E6\03\00M)\00\00\00\00\00\00\00\00\80\03\00\EA\0F\00\81y\00\06\04\08\00\00\00\19\1E\0C\00\22\0E\00\B9z\08\00\00\86\00\00\00\08\00\00\00\E4\0F\00 |\03\00\08\00\00\00\00\00@\08\00\CA\1F\00\86y\00\06\03\08\00\00\04\19\10\0C\00\E2\0F\00My\00\00\00\00\00\00\00\00\80\03\00\EA\0F\00Gy\FC\00\FC\FF\FF\FF\FF\FF\83\03\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\18y\00\00\00\00\00\00\00\00\00\00\00\C0\0F\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\01\00\00\00\03\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00@\00\00\00\00\00\00\00\07\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\0B\00\00\00\03\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00n\01\00\00\00\00\00\00I\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\13\00\00\00\02\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\B8\02\00\00\00\00\00\00\F0\00\00\00\00\00\00\00\02\00\00\00\0A\00\00\00\08\00\00\00\00\00\00\00\18\00\00\00\00\00\00\00\A5\00\00\00\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\A8\03\00\00\00\00\00\00h\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00)\00\00\00\07\00\00\00\00\00\00\02\00\00\00\00\00\00\00\00\00\00\00\00\10\04\00\00\00\00\00\00\A4\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\00\00\00\00\00\00\00\00\00\009\00\00\00\07\00\00\00@\00\00\01\00\00\00\00\00\00\00\00\00\00\00\00\B4\04\00\00\00\00\00\00 \00\00\00\00\00\00\00\05\00\00\00\08\00\00\00\04\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00I\00\00\00\00\00\00p\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\D4\04\00\00\00\00\00\00$\00\00\00\00\00\00\00\03\00\00\00\00\00\00\00\04\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00R\00\00\00\86\00\00p\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\F8\04\00\00\00\00\00\00$\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00k\00\00\00\00\00\00p@\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\1C\05\00\00\00\00\00\00\94\00\00\00\00\00\00\00\03\00\00\00\0C\00\00\00\04\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\D5\00\00\00\01\00\00p\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\B0\05\00\00\00\00\00\00 \00\00\00\00\00\00\00\03\00\00\00\00\00\00\00\04\00\00\00\00\00\00\00\08\00\00\00\00\00\00\00\C3\00\00\00\04\00\00\00@\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\D0\05\00\00\00\00\00\00\18\00\00\00\00\00\00\00\03\00\00\00\04\00\00\00\08\00\00\00\00\00\00\00\18\00\00\00\00\00\00\00]\00\00\00\01\00\00\00\06\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\06\00\00\00\00\00\00\00\04\00\00\00\00\00\00\03\00\00\00\06\00\00\00\80\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\8F\00\00\00\08\00\00\00\03\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\0A\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\01\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\F1\00\00\00\01\00\00\00B\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\0A\00\00\00\00\00\00(\02\00\00\00\00\00\00\00\00\00\00\0C\00\00\00\04\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\06\00\00\00\04\00\00\00\E8\0F\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\18\01\00\00\00\00\00\00\18\01\00\00\00\00\00\00\08\00\00\00\00\00\00\00\01\00\00\00\04\00\00\00\E8\0F\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\18\01\00\00\00\00\00\00\18\01\00\00\00\00\00\00\08\00\00\00\00\00\00\00\01\00\00\00\05\00\00\00\00\06\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\04\00\00\00\00\00\00\00\04\00\00\00\00\00\00\08\00\00\00\00\00\00\00\01\00\00\00\06\00\00\00\00\0A\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\08\00\00\00\00\00\00\00\01\00\00\00\04\00\00\00\00\0A\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00\00(\02\00\00\00\00\00\00(\02\00\00\00\00\00\00\08\00\00\00\00\00\00\00") {addr_space = 0 : i32, alignment = 16 : i64}
  llvm.mlir.global private constant @polyacc.ptx.sm_90("//\0A// Generated by LLVM NVPTX Back-End\0A//\0A\0A.version 8.0\0A.target sm_90\0A.address_size 64\0A\0A\09// .globl\09scale_0\0A\0A.visible .entry scale_0(\0A\09.param .u64 .ptr .global .align 1 scale_0_param_0,\0A\09.param .f32 scale_0_param_1,\0A\09.param .u64 scale_0_param_2\0A)\0A.maxntid 256, 1, 1\0A{\0A\09.reg .pred \09%p<5>;\0A\09.reg .b32 \09%r<18>;\0A\09.reg .b64 \09%rd<13>;\0A\0A\09ld.param.b64 \09%rd4, [scale_0_param_2];\0A\09ld.param.b32 \09%r1, [scale_0_param_1];\0A\09ld.param.b64 \09%rd3, [scale_0_param_0];\0A\09mov.u32 \09%r2, %tid.x;\0A\09mov.u32 \09%r3, %ctaid.x;\0A\09mul.wide.u32 \09%rd5, %r3, 1024;\0A\09mul.wide.u32 \09%rd6, %r2, 4;\0A\09or.b64 \09%rd1, %rd5, %rd6;\0A\09add.s64 \09%rd7, %rd1, 4;\0A\09setp.gt.s64 \09%p1, %rd7, %rd4;\0A\09@%p1 bra \09$L__BB0_2;\0A\09bra.uni \09$L__BB0_1;\0A$L__BB0_2:\0A\09setp.ge.s64 \09%p2, %rd1, %rd4;\0A\09shl.b64 \09%rd10, %rd1, 2;\0A\09add.s64 \09%rd2, %rd3, %rd10;\0A\09@%p2 bra \09$L__BB0_4;\0A\09ld.global.b32 \09%r12, [%rd2];\0A\09mul.f32 \09%r13, %r1, %r12;\0A\09st.global.b32 \09[%rd2], %r13;\0A$L__BB0_4:\0A\09or.b64 \09%rd11, %rd1, 2;\0A\09setp.gt.s64 \09%p3, %rd11, %rd4;\0A\09@%p3 bra \09$L__BB0_6;\0A\09ld.global.b32 \09%r14, [%rd2+4];\0A\09mul.f32 \09%r15, %r1, %r14;\0A\09st.global.b32 \09[%rd2+4], %r15;\0A$L__BB0_6:\0A\09or.b64 \09%rd12, %rd1, 3;\0A\09setp.gt.s64 \09%p4, %rd12, %rd4;\0A\09@%p4 bra \09$L__BB0_8;\0A\09ld.global.b32 \09%r16, [%rd2+8];\0A\09mul.f32 \09%r17, %r1, %r16;\0A\09st.global.b32 \09[%rd2+8], %r17;\0A\09bra.uni \09$L__BB0_8;\0A$L__BB0_1:\0A\09shl.b64 \09%rd8, %rd1, 2;\0A\09add.s64 \09%rd9, %rd3, %rd8;\0A\09ld.global.v4.b32 \09{%r4, %r5, %r6, %r7}, [%rd9];\0A\09mul.f32 \09%r8, %r1, %r4;\0A\09mul.f32 \09%r9, %r1, %r5;\0A\09mul.f32 \09%r10, %r1, %r6;\0A\09mul.f32 \09%r11, %r1, %r7;\0A\09st.global.v4.b32 \09[%rd9], {%r8, %r9, %r10, %r11};\0A$L__BB0_8:\0A\09ret;\0A\0A}\0A\00") {addr_space = 0 : i32, alignment = 1 : i64}
  llvm.mlir.global private constant @polyacc.string.0("scale_0\00") {addr_space = 0 : i32, alignment = 1 : i64}
  llvm.mlir.global private constant @polyacc.images() {addr_space = 0 : i32} : !llvm.struct<(i64, ptr, ptr)> {
    %0 = llvm.mlir.addressof @polyacc.ptx.sm_90 : !llvm.ptr
    %1 = llvm.mlir.addressof @polyacc.cubin.sm_90 : !llvm.ptr
    %2 = llvm.mlir.zero : !llvm.struct<(i64, ptr, ptr)>
    %3 = llvm.mlir.constant(90 : i64) : i64
    %4 = llvm.insertvalue %3, %2[0] : !llvm.struct<(i64, ptr, ptr)> 
    %5 = llvm.insertvalue %1, %4[1] : !llvm.struct<(i64, ptr, ptr)> 
    %6 = llvm.insertvalue %0, %5[2] : !llvm.struct<(i64, ptr, ptr)> 
    llvm.return %6 : !llvm.struct<(i64, ptr, ptr)>
  }
  llvm.mlir.global private constant @polyacc.kernel_names() {addr_space = 0 : i32} : !llvm.struct<(ptr)> {
    %0 = llvm.mlir.zero : !llvm.struct<(ptr)>
    %1 = llvm.mlir.addressof @polyacc.string.0 : !llvm.ptr
    %2 = llvm.insertvalue %1, %0[0] : !llvm.struct<(ptr)> 
    llvm.return %2 : !llvm.struct<(ptr)>
  }
  llvm.mlir.global private @polyacc.program() {addr_space = 0 : i32} : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)> {
    %0 = llvm.mlir.addressof @polyacc.kernel_names : !llvm.ptr
    %1 = llvm.mlir.addressof @polyacc.images : !llvm.ptr
    %2 = llvm.mlir.constant(0 : i64) : i64
    %3 = llvm.mlir.zero : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)>
    %4 = llvm.mlir.constant(1 : i64) : i64
    %5 = llvm.insertvalue %4, %3[0] : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)> 
    %6 = llvm.insertvalue %2, %5[1] : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)> 
    %7 = llvm.insertvalue %4, %6[2] : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)> 
    %8 = llvm.insertvalue %1, %7[3] : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)> 
    %9 = llvm.insertvalue %4, %8[4] : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)> 
    %10 = llvm.insertvalue %0, %9[5] : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)> 
    llvm.return %10 : !llvm.struct<(i64, i64, i64, ptr, i64, ptr)>
  }
  llvm.mlir.global private constant @polyacc.string.1("scale at scop-1.mlir:3:5\00") {addr_space = 0 : i32, alignment = 1 : i64}
  llvm.mlir.global private constant @polyacc.string.2("a size or offset is beyond 140737488355328, so indices might overflow\00") {addr_space = 0 : i32, alignment = 1 : i64}
  llvm.mlir.global private constant @polyacc.string.3("argument 1\00") {addr_space = 0 : i32, alignment = 1 : i64}
  llvm.mlir.global private constant @polyacc.string.4("argument 2\00") {addr_space = 0 : i32, alignment = 1 : i64}
  llvm.func hidden @polyacc_close(!llvm.ptr) -> i32
  llvm.func hidden @polyacc_connect(!llvm.ptr) -> i32
  llvm.func hidden @polyacc_copy_in(!llvm.ptr, !llvm.ptr, i64, i64, i64, !llvm.ptr)
  llvm.func hidden @polyacc_copy_out(!llvm.ptr, !llvm.ptr, i64, i64, i64, !llvm.ptr)
  llvm.func hidden @polyacc_fetch(!llvm.ptr, !llvm.ptr, i64) -> i64
  llvm.func hidden @polyacc_launch(!llvm.ptr, i64, i64, i64, i64, i64, !llvm.ptr)
  llvm.func hidden @polyacc_open(!llvm.ptr, !llvm.ptr, !llvm.ptr, i32) -> !llvm.ptr
  llvm.func hidden @polyacc_place(!llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr, i64, i64, i32, i32) -> i64
  llvm.func hidden @polyacc_require(!llvm.ptr, i32, !llvm.ptr)
  llvm.func hidden @polyacc_touch(!llvm.ptr, !llvm.ptr, !llvm.ptr, i64, i64, !llvm.ptr, i32)
}


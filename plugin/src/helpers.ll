; What compiled code does before it calls the runtime. Until one of the file's nests has been large enough to ask for
; the device, none of its arrays can be there, and the runtime need not know of spans.

@polyacc.has_started = internal global i8 0
@polyacc.is_in_span = internal thread_local global i1 false

define i1 @polyacc.is_started() {
  %started = load atomic i8, ptr @polyacc.has_started monotonic, align 1
  %answer = icmp ne i8 %started, 0
  ret i1 %answer
}

; Precedes each attempt.
define void @polyacc.start() {
  ; Threads need not fight over its cache line.
  %started = call i1 @polyacc.is_started()
  br i1 %started, label %tell, label %set
set:
  store atomic i8 1, ptr @polyacc.has_started monotonic, align 1
  br label %tell
tell:
  %flag = call ptr @llvm.threadlocal.address(ptr @polyacc.is_in_span)
  %is_in_span = load i1, ptr %flag
  %depth = zext i1 %is_in_span to i64
  call void @polyacc_resume(i64 %depth)
  ret void
}

define i1 @polyacc.has_data() {
  %started = call i1 @polyacc.is_started()
  br i1 %started, label %ask, label %no
ask:
  %answer = call i32 @polyacc_has_device_data()
  %yes = icmp ne i32 %answer, 0
  ret i1 %yes
no:
  ret i1 false
}

define void @polyacc.announce(ptr %address, i64 %bytes, i32 %how) {
  %started = call i1 @polyacc.is_started()
  br i1 %started, label %tell, label %end
tell:
  call void @polyacc_access_bytes(ptr %address, i64 %bytes, i32 %how)
  br label %end
end:
  ret void
}

; Whether the caller is in a span.
define i1 @polyacc.enter() {
  %flag = call ptr @llvm.threadlocal.address(ptr @polyacc.is_in_span)
  %was_in_span = load i1, ptr %flag
  ret i1 %was_in_span
}

define void @polyacc.resume(i1 %is_in_span) {
  %flag = call ptr @llvm.threadlocal.address(ptr @polyacc.is_in_span)
  store i1 %is_in_span, ptr %flag
  ret void
}

define void @polyacc.leave(i1 %was_in_span) {
  call void @polyacc.resume(i1 %was_in_span)
  br i1 %was_in_span, label %end, label %finish
finish:
  call void @polyacc.suspend()
  br label %end
end:
  ret void
}

define void @polyacc.suspend() {
  call void @polyacc.resume(i1 false)
  %started = call i1 @polyacc.is_started()
  br i1 %started, label %tell, label %end
tell:
  %depth = call i64 @polyacc_suspend()
  br label %end
end:
  ret void
}

; Fortran's `CFI_cdesc_t`: the address, an element's bytes, a version, the rank, the type, two more bytes, and for each
; dimension its lower bound, extent and stride.
%descriptor = type { ptr, i64, i32, i8, i8, i8, i8, [15 x [3 x i64]] }

; The bytes that an assignment copies, if both sides are numbers in contiguous arrays of one shape. Otherwise it is 0.
define i64 @polyacc.assigned_bytes(ptr %to, ptr %from) {
start:
  %one = load { ptr, i64, i32, i8, i8 }, ptr %to
  %other = load { ptr, i64, i32, i8, i8 }, ptr %from
  %address = extractvalue { ptr, i64, i32, i8, i8 } %one, 0
  %element = extractvalue { ptr, i64, i32, i8, i8 } %one, 1
  %rank = extractvalue { ptr, i64, i32, i8, i8 } %one, 3
  %type = extractvalue { ptr, i64, i32, i8, i8 } %one, 4
  %other_address = extractvalue { ptr, i64, i32, i8, i8 } %other, 0
  %other_rank = extractvalue { ptr, i64, i32, i8, i8 } %other, 3
  %other_type = extractvalue { ptr, i64, i32, i8, i8 } %other, 4
  %is_allocated = icmp ne ptr %address, null
  %other_is = icmp ne ptr %other_address, null
  %are_allocated = and i1 %is_allocated, %other_is
  %has_rank = icmp eq i8 %rank, %other_rank
  %has_type = icmp eq i8 %type, %other_type
  ; Characters and derived types come after the numbers.
  %position = sub i8 %type, 1
  %is_number = icmp ult i8 %position, 38
  %is_array = icmp ne i8 %rank, 0
  %a = and i1 %are_allocated, %has_rank
  %b = and i1 %has_type, %is_number
  %c = and i1 %a, %b
  %suits = and i1 %c, %is_array
  br i1 %suits, label %dimension, label %no
dimension:
  %at = phi i8 [0, %start], [%next, %more]
  %bytes = phi i64 [%element, %start], [%all, %more]
  %own = getelementptr %descriptor, ptr %to, i64 0, i32 7, i8 %at, i64 1
  %theirs = getelementptr %descriptor, ptr %from, i64 0, i32 7, i8 %at, i64 1
  %pair = load i128, ptr %own, align 8
  %other_pair = load i128, ptr %theirs, align 8
  %extent = load i64, ptr %own
  %stride_at = getelementptr i64, ptr %own, i64 1
  %stride = load i64, ptr %stride_at
  %are_alike = icmp eq i128 %pair, %other_pair
  %is_dense = icmp eq i64 %stride, %bytes
  %is_filled = icmp sgt i64 %extent, 0
  %d = and i1 %are_alike, %is_dense
  %fits = and i1 %d, %is_filled
  br i1 %fits, label %more, label %no
more:
  %all = mul i64 %bytes, %extent
  %next = add i8 %at, 1
  %is_last = icmp eq i8 %next, %rank
  br i1 %is_last, label %yes, label %dimension
yes:
  ret i64 %all
no:
  ret i64 0
}

declare hidden i32 @polyacc_has_device_data() nounwind
declare hidden void @polyacc_access_bytes(ptr, i64, i32) nounwind
declare hidden i64 @polyacc_suspend() nounwind
declare hidden void @polyacc_resume(i64) nounwind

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

declare hidden i32 @polyacc_has_device_data() nounwind
declare hidden void @polyacc_access_bytes(ptr, i64, i32) nounwind
declare hidden i64 @polyacc_suspend() nounwind
declare hidden void @polyacc_resume(i64) nounwind

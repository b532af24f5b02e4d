; What compiled code does before it calls the runtime. Until one of the file's nests has been large enough to ask for
; the device, none of its arrays can be there.

@polyacc.has_started = internal global i8 0

define void @polyacc.start() {
  ; Threads need not fight over its cache line.
  %started = load atomic i8, ptr @polyacc.has_started monotonic, align 1
  %is_first = icmp eq i8 %started, 0
  br i1 %is_first, label %set, label %end
set:
  store atomic i8 1, ptr @polyacc.has_started monotonic, align 1
  br label %end
end:
  ret void
}

define i1 @polyacc.has_data() {
  %started = load atomic i8, ptr @polyacc.has_started monotonic, align 1
  %is_idle = icmp eq i8 %started, 0
  br i1 %is_idle, label %no, label %ask
ask:
  %answer = call i32 @polyacc_is_span_in_use()
  %yes = icmp ne i32 %answer, 0
  ret i1 %yes
no:
  ret i1 false
}

define void @polyacc.announce(ptr %address, i64 %bytes, i32 %how) {
  %started = load atomic i8, ptr @polyacc.has_started monotonic, align 1
  %is_idle = icmp eq i8 %started, 0
  br i1 %is_idle, label %end, label %tell
tell:
  call void @polyacc_access_bytes(ptr %address, i64 %bytes, i32 %how)
  br label %end
end:
  ret void
}

define i64 @polyacc.enter(i1 %begins) {
  br i1 %begins, label %begin, label %end
begin:
  call void @polyacc_begin_span()
  br label %end
end:
  %state = call i64 @polyacc_span_state()
  ret i64 %state
}

define void @polyacc.leave(i1 %ends, i64 %state) {
  call void @polyacc_resume(i64 %state)
  br i1 %ends, label %finish, label %end
finish:
  call void @polyacc_end_span()
  br label %end
end:
  ret void
}

define void @polyacc.suspend() {
  %state = call i64 @polyacc_suspend()
  ret void
}

declare hidden i32 @polyacc_is_span_in_use() nounwind
declare hidden void @polyacc_access_bytes(ptr, i64, i32) nounwind
declare hidden i64 @polyacc_span_state() nounwind
declare hidden void @polyacc_begin_span() nounwind
declare hidden void @polyacc_end_span() nounwind
declare hidden i64 @polyacc_suspend() nounwind
declare hidden void @polyacc_resume(i64) nounwind

; `memcpy` and `memset` as loops. Each sets its second parameter if it has done nothing.

define void @polyacc_memcpy(ptr %to, ptr %declined, ptr %from, i64 %bytes) {
start:
  %words = lshr i64 %bytes, 2
  %one = ptrtoint ptr %to to i64
  %other = ptrtoint ptr %from to i64
  %both = or i64 %one, %other
  %all = or i64 %both, %bytes
  %odd = and i64 %all, 3
  %is_whole = icmp eq i64 %odd, 0
  %has_words = icmp ne i64 %words, 0
  %suits = and i1 %is_whole, %has_words
  br i1 %suits, label %loop, label %decline
loop:
  %at = phi i64 [0, %start], [%next, %loop]
  %source = getelementptr i32, ptr %from, i64 %at
  %word = load i32, ptr %source
  %target = getelementptr i32, ptr %to, i64 %at
  store i32 %word, ptr %target
  %next = add i64 %at, 1
  %is_last = icmp eq i64 %next, %words
  br i1 %is_last, label %end, label %loop
decline:
  store i8 1, ptr %declined
  br label %end
end:
  ret void
}

define void @polyacc_memset(ptr %to, ptr %declined, i8 %byte, i64 %bytes) {
start:
  %words = lshr i64 %bytes, 2
  %wide = zext i8 %byte to i32
  %word = mul i32 %wide, u0x01010101
  %one = ptrtoint ptr %to to i64
  %all = or i64 %one, %bytes
  %odd = and i64 %all, 3
  %is_whole = icmp eq i64 %odd, 0
  %has_words = icmp ne i64 %words, 0
  %suits = and i1 %is_whole, %has_words
  br i1 %suits, label %loop, label %decline
loop:
  %at = phi i64 [0, %start], [%next, %loop]
  %target = getelementptr i32, ptr %to, i64 %at
  store i32 %word, ptr %target
  %next = add i64 %at, 1
  %is_last = icmp eq i64 %next, %words
  br i1 %is_last, label %end, label %loop
decline:
  store i8 1, ptr %declined
  br label %end
end:
  ret void
}

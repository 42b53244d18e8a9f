; Puts a launch on a CUDA stream.

; Gives the driver's result. It needs no GIL.
define internal i32 @enqueue_parcel(ptr %entry, ptr %parcel, i64 %stream, i64 %fault, i64 %printed) nounwind {
start:
  %parcel_bytes = load i64, ptr %entry->parcel_bytes
  %tail_bytes = load i64, ptr %entry->tail_bytes
  %count = load i64, ptr %entry->count
  %offsets = load ptr, ptr %entry->offsets
  %usual_tail = load ptr, ptr %entry->tail
  %bytes = add i64 %parcel_bytes, %tail_bytes
  %words = alloca i8, i64 %bytes, align 16
  %pointers = alloca ptr, i64 %count
  %earlier = alloca ptr
  %tail = getelementptr i8, ptr %words, i64 %parcel_bytes
  %configuration = getelementptr i8, ptr %tail, i64 -$GEOMETRY_BYTES
  call ptr @memcpy(ptr %words, ptr %parcel, i64 %parcel_bytes)
  call ptr @memcpy(ptr %tail, ptr %usual_tail, i64 %tail_bytes)
  store i64 %stream, ptr %tail->stream
  store i64 %fault, ptr %tail->fault
  store i64 %printed, ptr %tail->printed
  br label %next
next:
  %index = phi i64 [ 0, %start ], [ %following, %point ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %point, label %try
point:
  %offset_place = getelementptr i64, ptr %offsets, i64 %index
  %offset = load i64, ptr %offset_place
  %parameter = getelementptr i8, ptr %words, i64 %offset
  %place = getelementptr ptr, ptr %pointers, i64 %index
  store ptr %parameter, ptr %place
  %following = add i64 %index, 1
  br label %next
try:
  ; Our context is nearly always current, and asking first would cost a call.
  %launch = load ptr, ptr %entry->launch
  %function = load ptr, ptr %entry->function
  %first = call i32 %launch(ptr %configuration, ptr %function, ptr %pointers, ptr null)
  %failed = icmp ne i32 %first, 0
  br i1 %failed, label %push, label %done
push:
  %context = load ptr, ptr %entry->context
  %enter = load ptr, ptr %entry->push
  %pushed = call i32 %enter(ptr %context)
  %refused = icmp ne i32 %pushed, 0
  br i1 %refused, label %done, label %again
again:
  %second = call i32 %launch(ptr %configuration, ptr %function, ptr %pointers, ptr null)
  %leave = load ptr, ptr %entry->pop
  call i32 %leave(ptr %earlier)
  ret i32 %second
done:
  ret i32 %first
}

; The same as a METH_FASTCALL function of the last four, whose `self` is the bytes of the entry.
define ptr @enqueue(ptr %self, ptr %arguments, i64 %count) nounwind {
  %given = load [4 x ptr], ptr %arguments
  %a = extractvalue [4 x ptr] %given, 0  %b = extractvalue [4 x ptr] %given, 1
  %c = extractvalue [4 x ptr] %given, 2  %d = extractvalue [4 x ptr] %given, 3
  %entry = call ptr @PyBytes_AsString(ptr %self)
  %parcel = call ptr @PyBytes_AsString(ptr %a)
  %stream = call i64 @PyLong_AsUnsignedLongLongMask(ptr %b)
  %fault = call i64 @PyLong_AsUnsignedLongLongMask(ptr %c)
  %printed = call i64 @PyLong_AsUnsignedLongLongMask(ptr %d)
  %thread_state = call ptr @PyEval_SaveThread()
  %result = call i32 @enqueue_parcel(ptr %entry, ptr %parcel, i64 %stream, i64 %fault, i64 %printed)
  call void @PyEval_RestoreThread(ptr %thread_state)
  %wide = sext i32 %result to i64
  %number = call ptr @PyLong_FromLongLong(i64 %wide)
  ret ptr %number
}

; What the pool needs from an x86-64 processor.

; A steady clock. The time stamp counter runs at 2 to 4 GHz, and nothing here needs its rate more exactly.
define internal i64 @microseconds() nounwind {
  %ticks = call i64 @llvm.readcyclecounter()
  %time = udiv i64 %ticks, 3000
  ret i64 %time
}

define internal void @relax() nounwind {
  call void @llvm.x86.sse2.pause()
  ret void
}

; Rounds to nearest, keeps subnormals and masks every trap. Gives the mode that was in force.
define internal i64 @enter_float_mode() nounwind {
  %cell = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %cell)
  %mode = load i32, ptr %cell
  %saved = zext i32 %mode to i64
  ; Keeping the sticky flags as they are makes the write cheap in the usual case, where nothing changes.
  %flags = and i64 %saved, u0x003F
  %standard = or i64 %flags, u0x1F80
  call void @set_float_mode(i64 %standard)
  ret i64 %saved
}

define internal void @set_float_mode(i64 %saved) nounwind {
  %cell = alloca i32
  %mode = trunc i64 %saved to i32
  store i32 %mode, ptr %cell
  call void @llvm.x86.sse.ldmxcsr(ptr %cell)
  ret void
}

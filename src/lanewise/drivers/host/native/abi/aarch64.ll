; What the pool needs from an AArch64 processor.

; A steady clock, from the generic timer.
define internal i64 @microseconds() nounwind {
  %ticks = call i64 @llvm.read_volatile_register.i64(metadata !{!"cntvct_el0"})
  %hertz = call i64 @llvm.read_volatile_register.i64(metadata !{!"cntfrq_el0"})
  %megahertz = udiv i64 %hertz, 1000000
  %rate = call i64 @llvm.umax.i64(i64 %megahertz, i64 1)
  %time = udiv i64 %ticks, %rate
  ret i64 %time
}

define internal void @relax() nounwind {
  call void @llvm.aarch64.hint(i32 1)  ; yield
  ret void
}

; Rounds to nearest, keeps subnormals and masks every trap. Gives the mode that was in force.
define internal i64 @enter_float_mode() nounwind {
  %saved = call i64 @llvm.aarch64.get.fpcr()
  call void @set_float_mode(i64 0)
  ret i64 %saved
}

define internal void @set_float_mode(i64 %saved) nounwind {
  call void @llvm.aarch64.set.fpcr(i64 %saved)
  ret void
}

; A repeated launch, from Python's arguments to the running kernel, without the interpreter.
;
; A shortcut is a list of steps, each one of the functions below. A step looks at one object, from the frame's list at
; `source`. It may put an object in that list, or a number in the slots, at `target`. It gives NEXT, or ends the
; shortcut: with DECLINED if the launch is not the kind that it was made for, else with DONE or FAILED.

; A METH_FASTCALL function of four arguments. `shortcuts` is a tuple of tuples, each of which starts with the bytes of
; its steps. Gives whether one of them ran the launch.
define ptr @launch(ptr %shortcuts, ptr %arguments, i64 %count) nounwind {
entry:
  %frame = alloca [$Frame x i8], align 64
  %four = load [4 x ptr], ptr %arguments
  store [4 x ptr] %four, ptr %frame->objects
  %length = call i64 @PyTuple_Size(ptr %shortcuts)
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %try ]
  %more = icmp slt i64 %index, %length
  br i1 %more, label %try, label %answer
try:
  %shortcut = call ptr @PyTuple_GetItem(ptr %shortcuts, i64 %index)
  %bytes = call ptr @PyTuple_GetItem(ptr %shortcut, i64 0)
  %steps = call ptr @PyBytes_AsString(ptr %bytes)
  store i64 0, ptr %frame->owned_count
  %outcome = call i32 @follow(ptr %frame, ptr %steps)
  call void @release_owned(ptr %frame)
  %following = add i64 %index, 1
  switch i32 %outcome, label %next [ i32 $DONE, label %answer  i32 $FAILED, label %failed ]
answer:
  %ran = phi $long [ 0, %next ], [ 1, %try ]
  %result = call ptr @PyBool_FromLong($long %ran)
  ret ptr %result
failed:
  ret ptr null
}

define internal i32 @follow(ptr %frame, ptr %steps) nounwind {
entry:
  br label %next
next:
  %step = phi ptr [ %steps, %entry ], [ %following, %next ]
  %function = load ptr, ptr %step->function
  %source = load i64, ptr %step->source
  %place = getelementptr ptr, ptr %frame->objects, i64 %source
  %object = load ptr, ptr %place
  %outcome = call i32 %function(ptr %frame, ptr %step, ptr %object)
  %following = getelementptr i8, ptr %step, i64 $Step
  %more = icmp eq i32 %outcome, $NEXT
  br i1 %more, label %next, label %done
done:
  ret i32 %outcome
}

define internal void @release_owned(ptr %frame) nounwind {
entry:
  %count = load i64, ptr %frame->owned_count
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %release ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %release, label %done
release:
  %place = getelementptr ptr, ptr %frame->owned, i64 %index
  %object = load ptr, ptr %place
  call void @Py_DecRef(ptr %object)
  %following = add i64 %index, 1
  br label %next
done:
  ret void
}

define internal ptr @target_slot(ptr %frame, ptr %step) nounwind {
  %target = load i64, ptr %step->target
  %slot = getelementptr i64, ptr %frame->slots, i64 %target
  ret ptr %slot
}

define internal i32 @put(ptr %frame, ptr %step, ptr %object) nounwind {
  %target = load i64, ptr %step->target
  %place = getelementptr ptr, ptr %frame->objects, i64 %target
  store ptr %object, ptr %place
  ret i32 $NEXT
}

; Takes the result of a call into Python, and holds it until the launch is over.
define internal i32 @put_owned(ptr %frame, ptr %step, ptr %object) nounwind {
  %raised = icmp eq ptr %object, null
  br i1 %raised, label %classify, label %hold
hold:
  %count = load i64, ptr %frame->owned_count
  %place = getelementptr ptr, ptr %frame->owned, i64 %count
  store ptr %object, ptr %place
  %more = add i64 %count, 1
  store i64 %more, ptr %frame->owned_count
  %outcome = call i32 @put(ptr %frame, ptr %step, ptr %object)
  ret i32 %outcome
classify:
  %refusal = call i32 @decline_on_error()
  ret i32 %refusal
}

; An error only declines, since the long way will explain it; but Ctrl-C must get through.
define internal i32 @decline_on_error() nounwind {
  %exception = load ptr, ptr @PyExc_Exception
  %matches = call i32 @PyErr_ExceptionMatches(ptr %exception)
  %ordinary = icmp ne i32 %matches, 0
  br i1 %ordinary, label %decline, label %fail
decline:
  call void @PyErr_Clear()
  ret i32 $DECLINED
fail:
  ret i32 $FAILED
}

; Steps that fetch an object.

; The object a.
define i32 @step_constant(ptr %frame, ptr %step, ptr %object) nounwind {
  %constant = load ptr, ptr %step->a
  %outcome = call i32 @put(ptr %frame, ptr %step, ptr %constant)
  ret i32 %outcome
}

; object[a], of a tuple.
define i32 @step_item(ptr %frame, ptr %step, ptr %object) nounwind {
  %index = load i64, ptr %step->a
  %item = call ptr @PyTuple_GetItem(ptr %object, i64 %index)
  %outcome = call i32 @put(ptr %frame, ptr %step, ptr %item)
  ret i32 %outcome
}

; getattr(object, a)
define i32 @step_attribute(ptr %frame, ptr %step, ptr %object) nounwind {
  %name = load ptr, ptr %step->a
  %value = call ptr @PyObject_GetAttr(ptr %object, ptr %name)
  %outcome = call i32 @put_owned(ptr %frame, ptr %step, ptr %value)
  ret i32 %outcome
}

; a(object)
define i32 @step_call(ptr %frame, ptr %step, ptr %object) nounwind {
  %function = load ptr, ptr %step->a
  %value = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %function, ptr %object, ptr null)
  %outcome = call i32 @put_owned(ptr %frame, ptr %step, ptr %value)
  ret i32 %outcome
}

; Steps that only test.

; object is a
define i32 @step_is(ptr %frame, ptr %step, ptr %object) nounwind {
  %expected = load ptr, ptr %step->a
  %holds = icmp eq ptr %object, %expected
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
}

; object is a, or b(object) is c. The call's result goes to `target`.
define i32 @step_like(ptr %frame, ptr %step, ptr %object) nounwind {
  %expected = load ptr, ptr %step->a
  %same = icmp eq ptr %object, %expected
  br i1 %same, label %holds, label %ask
ask:
  %function = load ptr, ptr %step->b
  %answer = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(ptr %function, ptr %object, ptr null)
  %called = call i32 @put_owned(ptr %frame, ptr %step, ptr %answer)
  %yes = load ptr, ptr %step->c
  %agrees = icmp eq ptr %answer, %yes
  %answered = icmp eq i32 %called, $NEXT
  %refusal = select i1 %answered, i32 $DECLINED, i32 %called
  %outcome = select i1 %agrees, i32 $NEXT, i32 %refusal
  ret i32 %outcome
holds:
  ret i32 $NEXT
}

; type(object) is a
define i32 @step_type(ptr %frame, ptr %step, ptr %object) nounwind {
  %type = load ptr, ptr %object->type
  %outcome = call i32 @step_is(ptr %frame, ptr %step, ptr %type)
  ret i32 %outcome
}

; len(object) == a, of a tuple.
define i32 @step_length(ptr %frame, ptr %step, ptr %object) nounwind {
  %length = call i64 @PyTuple_Size(ptr %object)
  %expected = load i64, ptr %step->a
  %holds = icmp eq i64 %length, %expected
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
}

; The dictionary b holds the object a under the key c, or nothing if a is null.
define i32 @step_entry(ptr %frame, ptr %step, ptr %object) nounwind {
  %dictionary = load ptr, ptr %step->b
  %key = load ptr, ptr %step->c
  %value = call ptr @PyDict_GetItem(ptr %dictionary, ptr %key)
  %outcome = call i32 @step_is(ptr %frame, ptr %step, ptr %value)
  ret i32 %outcome
}

; getattr(b, c) is a, or there is no such attribute and a is null.
define i32 @step_member(ptr %frame, ptr %step, ptr %object) nounwind {
  %holder = load ptr, ptr %step->b
  %name = load ptr, ptr %step->c
  %value = call ptr @PyObject_GetAttr(ptr %holder, ptr %name)
  %raised = icmp eq ptr %value, null
  br i1 %raised, label %classify, label %compare
classify:
  %refusal = call i32 @decline_on_error()
  %failed = icmp eq i32 %refusal, $FAILED
  br i1 %failed, label %fail, label %compare
compare:
  %outcome = call i32 @step_is(ptr %frame, ptr %step, ptr %value)
  call void @Py_DecRef(ptr %value)
  ret i32 %outcome
fail:
  ret i32 $FAILED
}

; The environment variable named by the bytes a has the bytes b, which are empty if it is not set.
define i32 @step_environment(ptr %frame, ptr %step, ptr %object) nounwind {
  %name_bytes = load ptr, ptr %step->a
  %name = call ptr @PyBytes_AsString(ptr %name_bytes)
  %expected_bytes = load ptr, ptr %step->b
  %expected = call ptr @PyBytes_AsString(ptr %expected_bytes)
  %found = call ptr @getenv(ptr %name)
  %unset = icmp eq ptr %found, null
  %value = select i1 %unset, ptr @empty_text, ptr %found
  %order = call i32 @strcmp(ptr %value, ptr %expected)
  %holds = icmp eq i32 %order, 0
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
}
@empty_text = private constant i8 0

; Steps that fill slots.

; A Python int from a to b that is a multiple of c.
define i32 @step_integer(ptr %frame, ptr %step, ptr %object) nounwind {
  %flag = alloca i32
  %value = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %flag)
  %slot = call ptr @target_slot(ptr %frame, ptr %step)
  store i64 %value, ptr %slot
  %overflow = load i32, ptr %flag
  %lowest = load i64, ptr %step->a
  %highest = load i64, ptr %step->b
  %divisor = load i64, ptr %step->c
  %remainder = urem i64 %value, %divisor
  %fits = icmp eq i32 %overflow, 0
  %divides = icmp eq i64 %remainder, 0
  %high_enough = icmp sge i64 %value, %lowest
  %low_enough = icmp sle i64 %value, %highest
  %exact = and i1 %fits, %divides
  %within = and i1 %high_enough, %low_enough
  %holds = and i1 %exact, %within
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
}

; Word number a of what a float, complex number or NumPy scalar holds, shifted right by b and masked by c.
define i32 @step_bits(ptr %frame, ptr %step, ptr %object) nounwind {
  %index = load i64, ptr %step->a
  %shift = load i64, ptr %step->b
  %mask = load i64, ptr %step->c
  %place = getelementptr i64, ptr %object->contents, i64 %index
  %word = load i64, ptr %place
  %shifted = lshr i64 %word, %shift
  %bits = and i64 %shifted, %mask
  %slot = call ptr @target_slot(ptr %frame, ptr %step)
  store i64 %bits, ptr %slot
  ret i32 $NEXT
}

; A Python float or a float64, rounded to a float32.
define i32 @step_narrow(ptr %frame, ptr %step, ptr %object) nounwind {
  %wide = load double, ptr %object->contents
  %narrow = fptrunc double %wide to float
  %slot = call ptr @target_slot(ptr %frame, ptr %step)
  store float %narrow, ptr %slot
  ret i32 $NEXT
}

; A NumPy array has the dtype a, b dimensions and all the flags c.
define i32 @step_array_kind(ptr %frame, ptr %step, ptr %array) nounwind {
  %dtype = load ptr, ptr %array->dtype
  %ndim = load i32, ptr %array->ndim
  %flags = load i32, ptr %array->flags
  %expected_dtype = load ptr, ptr %step->a
  %expected_ndim = load i32, ptr %step->b
  %expected_flags = load i32, ptr %step->c
  %equal = call i32 @PyObject_RichCompareBool(ptr %dtype, ptr %expected_dtype, i32 $PY_EQ)
  %present = and i32 %flags, %expected_flags
  %right_dtype = icmp eq i32 %equal, 1
  %right_ndim = icmp eq i32 %ndim, %expected_ndim
  %right_flags = icmp eq i32 %present, %expected_flags
  %right_type = and i1 %right_dtype, %right_ndim
  %holds = and i1 %right_type, %right_flags
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
}

; The address, shape and strides of a NumPy array whose cells have 2**a bytes.
define i32 @step_array(ptr %frame, ptr %step, ptr %array) nounwind {
entry:
  %slots = call ptr @target_slot(ptr %frame, ptr %step)
  %data = load ptr, ptr %array->data
  store ptr %data, ptr %slots
  %shift = load i64, ptr %step->a
  %narrow_ndim = load i32, ptr %array->ndim
  %ndim = zext i32 %narrow_ndim to i64
  %shape = load ptr, ptr %array->shape
  %strides = load ptr, ptr %array->strides
  %shape_slots = getelementptr i64, ptr %slots, i64 1
  %stride_slots = getelementptr i64, ptr %shape_slots, i64 %ndim
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %following, %copy ]
  %more = icmp ult i64 %axis, %ndim
  br i1 %more, label %copy, label %done
copy:
  %length_place = getelementptr i64, ptr %shape, i64 %axis
  %length = load i64, ptr %length_place
  %length_slot = getelementptr i64, ptr %shape_slots, i64 %axis
  store i64 %length, ptr %length_slot
  %stride_place = getelementptr i64, ptr %strides, i64 %axis
  %stride_bytes = load i64, ptr %stride_place
  %stride = ashr i64 %stride_bytes, %shift
  %stride_slot = getelementptr i64, ptr %stride_slots, i64 %axis
  store i64 %stride, ptr %stride_slot
  %following = add i64 %axis, 1
  br label %next
done:
  ret i32 $NEXT
}

; Steps that end a shortcut.

; Runs the variant at a on the pool at b, or goes on if that does not accept the slots.
define i32 @step_variant(ptr %frame, ptr %step, ptr %object) nounwind {
  %variant = load ptr, ptr %step->a
  %pool = load ptr, ptr %step->b
  %executed = call i32 @execute(ptr %variant, ptr %pool, ptr %frame->slots, ptr null)
  %declined = icmp eq i32 %executed, $DECLINED
  %outcome = select i1 %declined, i32 $NEXT, i32 %executed
  ret i32 %outcome
}

define i32 @step_decline(ptr %frame, ptr %step, ptr %object) nounwind {
  ret i32 $DECLINED
}

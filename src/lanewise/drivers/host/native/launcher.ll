; Every launch, from Python's arguments to the work that they ask for.
;
; A description is a header and a list of steps, each one of the functions below. A step looks at one object, from the
; frame's list at `source`, which must be of the type `kind` if there is one. It may put objects in that list, or
; numbers in the slots, from `target` on. It gives NEXT, or SKIP to leave out the two steps behind it, or it ends the
; description: with DECLINED if the launch is not one that this describes, else with DONE or FAILED.

; A METH_FASTCALL function of the inputs. `descriptions` is a list that keeps its length, of tuples that start with
; their bytes. Gives False if none matches, True if the launch has run, and otherwise what its last step made.
define ptr @follow(ptr %descriptions, ptr %inputs, i64 %count) nounwind {
entry:
  %mode = call i64 @enter_float_mode()
  %length = call i64 @PyList_Size(ptr %descriptions)
  %result = alloca ptr
  store ptr null, ptr %result
  br label %try
try:
  %index = phi i64 [ 0, %entry ], [ %following, %declined ]
  %description = call ptr @PySequence_GetItem(ptr %descriptions, i64 %index)
  %bytes = call ptr @PyTuple_GetItem(ptr %description, i64 0)
  %header = call ptr @PyBytes_AsString(ptr %bytes)
  %outcome = call i32 @follow_one(ptr %header, ptr %inputs, ptr %result)
  %refused = icmp eq i32 %outcome, $DECLINED
  br i1 %refused, label %declined, label %matched
declined:
  call void @Py_DecRef(ptr %description)
  %following = add i64 %index, 1
  %more = icmp slt i64 %following, %length
  br i1 %more, label %try, label %none
none:
  call void @set_float_mode(i64 %mode)
  %no = call ptr @PyBool_FromLong($long 0)
  ret ptr %no
matched:
  %first = icmp eq i64 %index, 0
  br i1 %first, label %done, label %promote
promote:
  ; It changes places with the one before it, so those in use gather at the front.
  %before = sub i64 %index, 1
  %other = call ptr @PySequence_GetItem(ptr %descriptions, i64 %before)
  call i32 @PySequence_SetItem(ptr %descriptions, i64 %before, ptr %description)
  call i32 @PySequence_SetItem(ptr %descriptions, i64 %index, ptr %other)
  call void @Py_DecRef(ptr %other)
  br label %done
done:
  call void @Py_DecRef(ptr %description)
  call void @set_float_mode(i64 %mode)
  %made = load ptr, ptr %result
  ret ptr %made
}

define internal i32 @follow_one(ptr %header, ptr %inputs, ptr %result) nounwind {
entry:
  %frame = alloca [$Frame x i8], align 8
  %slot_count = load i64, ptr %header->slots
  %object_count = load i64, ptr %header->objects
  %parcel_bytes = load i64, ptr %header->parcel_bytes
  %slots = alloca i64, i64 %slot_count
  %objects = alloca ptr, i64 %object_count
  %owned = alloca ptr, i64 %object_count
  %parcel = alloca i8, i64 %parcel_bytes, align 128
  %given = load [$INPUTS x ptr], ptr %inputs
  store [$INPUTS x ptr] %given, ptr %objects
  store ptr %header, ptr %frame->header
  store ptr %slots, ptr %frame->slots
  store ptr %objects, ptr %frame->objects
  store ptr %owned, ptr %frame->owned_end
  store ptr %parcel, ptr %frame->parcel
  store ptr %result, ptr %frame->result
  store i1 true, ptr %frame->may_run
  %first = getelementptr i8, ptr %header, i64 $Header
  br label %next
next:
  %step = phi ptr [ %first, %entry ], [ %following, %act ]
  %source = load i64, ptr %step->source
  %place = getelementptr ptr, ptr %objects, i64 %source
  %object = load ptr, ptr %place
  %kind = load ptr, ptr %step->kind
  %any = icmp eq ptr %kind, null
  br i1 %any, label %act, label %compare
compare:
  %type = load ptr, ptr %object->type
  %right = icmp eq ptr %type, %kind
  br i1 %right, label %act, label %ended
act:
  %function = load ptr, ptr %step->function
  %given_back = call i32 %function(ptr %frame, ptr %step, ptr %object)
  %following = getelementptr [$Step x i8], ptr %step, i32 %given_back
  %more = icmp sgt i32 %given_back, 0
  br i1 %more, label %next, label %ended
ended:
  %outcome = phi i32 [ $DECLINED, %compare ], [ %given_back, %act ]
  br label %release
release:
  %held = phi ptr [ %owned, %ended ], [ %later, %drop ]
  %end = load ptr, ptr %frame->owned_end
  %left = icmp ne ptr %held, %end
  br i1 %left, label %drop, label %done
drop:
  %own = load ptr, ptr %held
  call void @Py_DecRef(ptr %own)
  %later = getelementptr ptr, ptr %held, i64 1
  br label %release
done:
  ret i32 %outcome
}

define internal ptr @target_slot(ptr %frame, ptr %step) nounwind {
  %slots = load ptr, ptr %frame->slots
  %target = load i64, ptr %step->target
  %slot = getelementptr i64, ptr %slots, i64 %target
  ret ptr %slot
}

define internal ptr @target_object(ptr %frame, ptr %step) nounwind {
  %objects = load ptr, ptr %frame->objects
  %target = load i64, ptr %step->target
  %place = getelementptr ptr, ptr %objects, i64 %target
  ret ptr %place
}

; Takes the result of a call into Python, and holds it until the description ends.
define internal i32 @put_owned(ptr %frame, ptr %step, ptr %object) nounwind {
  %raised = icmp eq ptr %object, null
  br i1 %raised, label %classify, label %hold
hold:
  %end = load ptr, ptr %frame->owned_end
  store ptr %object, ptr %end
  %later = getelementptr ptr, ptr %end, i64 1
  store ptr %later, ptr %frame->owned_end
  %place = call ptr @target_object(ptr %frame, ptr %step)
  store ptr %object, ptr %place
  ret i32 $NEXT
classify:
  %refusal = call i32 @decline_on_error(ptr %frame)
  ret i32 %refusal
}

; A refusal only declines, since binding will explain it; but what a signal's handler raised must get through.
define internal i32 @decline_on_error(ptr %frame) nounwind {
  %header = load ptr, ptr %frame->header
  %refusals = load ptr, ptr %header->refusals
  %matches = call i32 @PyErr_ExceptionMatches(ptr %refusals)
  %ordinary = icmp ne i32 %matches, 0
  br i1 %ordinary, label %decline, label %fail
decline:
  call void @PyErr_Clear()
  ret i32 $DECLINED
fail:
  ret i32 $FAILED
}

; Steps that fetch objects.

; The object a.
define i32 @step_constant(ptr %frame, ptr %step, ptr %object) nounwind {
  %constant = load ptr, ptr %step->a
  %place = call ptr @target_object(ptr %frame, ptr %step)
  store ptr %constant, ptr %place
  ret i32 $NEXT
}

; The items of a tuple, which must have a of them.
define i32 @step_items(ptr %frame, ptr %step, ptr %object) nounwind {
entry:
  %length = call i64 @PyTuple_Size(ptr %object)
  %expected = load i64, ptr %step->a
  %places = call ptr @target_object(ptr %frame, ptr %step)
  %right = icmp eq i64 %length, %expected
  br i1 %right, label %next, label %declined
next:
  %index = phi i64 [ 0, %entry ], [ %following, %fetch ]
  %more = icmp ult i64 %index, %length
  br i1 %more, label %fetch, label %done
fetch:
  %item = call ptr @PyTuple_GetItem(ptr %object, i64 %index)
  %place = getelementptr ptr, ptr %places, i64 %index
  store ptr %item, ptr %place
  %following = add i64 %index, 1
  br label %next
done:
  ret i32 $NEXT
declined:
  ret i32 $DECLINED
}

; getattr(object, a)
define i32 @step_attribute(ptr %frame, ptr %step, ptr %object) nounwind {
  %name = load ptr, ptr %step->a
  %value = call ptr @PyObject_GetAttr(ptr %object, ptr %name)
  %outcome = call i32 @put_owned(ptr %frame, ptr %step, ptr %value)
  ret i32 %outcome
}

; Calls the function c with the b objects whose numbers are at a.
define internal ptr @invoke(ptr %frame, ptr %step) nounwind {
entry:
  %numbers = load ptr, ptr %step->a
  %count = load i64, ptr %step->b
  %objects = load ptr, ptr %frame->objects
  %row = alloca ptr, i64 %count
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %put ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %put, label %done
put:
  %number_place = getelementptr i64, ptr %numbers, i64 %index
  %number = load i64, ptr %number_place
  %from = getelementptr ptr, ptr %objects, i64 %number
  %item = load ptr, ptr %from
  %to = getelementptr ptr, ptr %row, i64 %index
  store ptr %item, ptr %to
  %following = add i64 %index, 1
  br label %next
done:
  %function = load ptr, ptr %step->c
  %value = call ptr @PyObject_Vectorcall(ptr %function, ptr %row, i64 %count, ptr null)
  ret ptr %value
}

define i32 @step_call(ptr %frame, ptr %step, ptr %object) nounwind {
  %value = call ptr @invoke(ptr %frame, ptr %step)
  %outcome = call i32 @put_owned(ptr %frame, ptr %step, ptr %value)
  ret i32 %outcome
}

; A METH_VARARGS function, which makes a tuple of its arguments.
define ptr @pack(ptr %self, ptr %arguments) nounwind {
  call void @Py_IncRef(ptr %arguments)
  ret ptr %arguments
}

; Steps that only test.

; Gives c if the object is a, and d if not.
define i32 @step_is(ptr %frame, ptr %step, ptr %object) nounwind {
  %expected = load ptr, ptr %step->a
  %holds = icmp eq ptr %object, %expected
  %yes = load i32, ptr %step->c
  %no = load i32, ptr %step->d
  %outcome = select i1 %holds, i32 %yes, i32 %no
  ret i32 %outcome
}

; Only its `kind` counts.
define i32 @step_type(ptr %frame, ptr %step, ptr %object) nounwind {
  ret i32 $NEXT
}

; object == a
define i32 @step_equal(ptr %frame, ptr %step, ptr %object) nounwind {
  %expected = load ptr, ptr %step->a
  %answer = call i32 @PyObject_RichCompareBool(ptr %object, ptr %expected, i32 $PY_EQ)
  %raised = icmp slt i32 %answer, 0
  br i1 %raised, label %classify, label %judge
classify:
  %refusal = call i32 @decline_on_error(ptr %frame)
  ret i32 %refusal
judge:
  %holds = icmp ne i32 %answer, 0
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
}

; The dictionary at `target` holds the object a under the key b, or nothing if a is null.
define i32 @step_entry(ptr %frame, ptr %step, ptr %object) nounwind {
  %dictionary = load ptr, ptr %step->target
  %key = load ptr, ptr %step->b
  %value = call ptr @PyDict_GetItem(ptr %dictionary, ptr %key)
  %outcome = call i32 @step_is(ptr %frame, ptr %step, ptr %value)
  ret i32 %outcome
}

; The object at `target` has the object a as its attribute b, or has none if a is null.
define i32 @step_member(ptr %frame, ptr %step, ptr %object) nounwind {
  %holder = load ptr, ptr %step->target
  %name = load ptr, ptr %step->b
  %value = call ptr @PyObject_GetAttr(ptr %holder, ptr %name)
  %raised = icmp eq ptr %value, null
  br i1 %raised, label %classify, label %compare
classify:
  %missing = load ptr, ptr @PyExc_AttributeError
  %matches = call i32 @PyErr_ExceptionMatches(ptr %missing)
  %refusal = call i32 @decline_on_error(ptr %frame)
  %absent = icmp ne i32 %matches, 0
  br i1 %absent, label %compare, label %refuse
compare:
  %outcome = call i32 @step_is(ptr %frame, ptr %step, ptr %value)
  call void @Py_DecRef(ptr %value)
  ret i32 %outcome
refuse:
  ret i32 %refusal
}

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
  store i64 0, ptr %slot
  store float %narrow, ptr %slot
  ret i32 $NEXT
}

; Fills in an array's address, shape and strides, with each stride shifted left by `up` and then right by `down`.
; Gives how far its last element is from its first, in the strides as they were given.
define internal i64 @fill_array(ptr %slots, ptr %data, i64 %ndim, ptr %shape, ptr %strides, i64 %up, i64 %down) nounwind {
entry:
  store ptr %data, ptr %slots
  %shape_slots = getelementptr i64, ptr %slots, i64 1
  %stride_slots = getelementptr i64, ptr %shape_slots, i64 %ndim
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %following, %copy ]
  %reach = phi i64 [ 0, %entry ], [ %further, %copy ]
  %more = icmp ult i64 %axis, %ndim
  br i1 %more, label %copy, label %done
copy:
  %length_place = getelementptr i64, ptr %shape, i64 %axis
  %length = load i64, ptr %length_place
  %length_slot = getelementptr i64, ptr %shape_slots, i64 %axis
  store i64 %length, ptr %length_slot
  %stride_place = getelementptr i64, ptr %strides, i64 %axis
  %given = load i64, ptr %stride_place
  %raised = shl i64 %given, %up
  %stride = ashr i64 %raised, %down
  %stride_slot = getelementptr i64, ptr %stride_slots, i64 %axis
  store i64 %stride, ptr %stride_slot
  %last = sub i64 %length, 1
  %span = mul i64 %last, %given
  %further = add i64 %reach, %span
  %following = add i64 %axis, 1
  br label %next
done:
  ret i64 %reach
}

; A NumPy array with the dtype a, b dimensions and all the flags c, whose cells have 2**d bytes.
define i32 @step_array(ptr %frame, ptr %step, ptr %array) nounwind {
  %dtype = load ptr, ptr %array->dtype
  %expected_dtype = load ptr, ptr %step->a
  %equal = call i32 @PyObject_RichCompareBool(ptr %dtype, ptr %expected_dtype, i32 $PY_EQ)
  %narrow_ndim = load i32, ptr %array->ndim
  %ndim = zext i32 %narrow_ndim to i64
  %flags = load i32, ptr %array->flags
  %expected_ndim = load i64, ptr %step->b
  %expected_flags = load i32, ptr %step->c
  %present = and i32 %flags, %expected_flags
  %right_dtype = icmp eq i32 %equal, 1
  %right_ndim = icmp eq i64 %ndim, %expected_ndim
  %right_flags = icmp eq i32 %present, %expected_flags
  %right_type = and i1 %right_dtype, %right_ndim
  %holds = and i1 %right_type, %right_flags
  br i1 %holds, label %fill, label %declined
fill:
  %slots = call ptr @target_slot(ptr %frame, ptr %step)
  %data = load ptr, ptr %array->data
  %shape = load ptr, ptr %array->shape
  %strides = load ptr, ptr %array->strides
  %shift = load i64, ptr %step->d
  call i64 @fill_array(ptr %slots, ptr %data, i64 %ndim, ptr %shape, ptr %strides, i64 0, i64 %shift)
  ret i32 $NEXT
declined:
  ret i32 $DECLINED
}

; A NumPy array for which a is the greatest power of two that divides its address and all its strides.
define i32 @step_grain(ptr %frame, ptr %step, ptr %array) nounwind {
entry:
  %narrow_ndim = load i32, ptr %array->ndim
  %ndim = zext i32 %narrow_ndim to i64
  %address = load i64, ptr %array->data
  %strides = load ptr, ptr %array->strides
  br label %next
next:
  %axis = phi i64 [ 0, %entry ], [ %following, %gather ]
  %bits = phi i64 [ %address, %entry ], [ %all, %gather ]
  %more = icmp ult i64 %axis, %ndim
  br i1 %more, label %gather, label %judge
gather:
  %place = getelementptr i64, ptr %strides, i64 %axis
  %stride = load i64, ptr %place
  %all = or i64 %bits, %stride
  %following = add i64 %axis, 1
  br label %next
judge:
  %negated = sub i64 0, %bits
  %lowest = and i64 %bits, %negated
  %expected = load i64, ptr %step->a
  %holds = icmp eq i64 %lowest, %expected
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
}

; The ints of a tuple that is known to have a of them, each shifted right by b.
define i32 @step_integers(ptr %frame, ptr %step, ptr %object) nounwind {
entry:
  %slots = call ptr @target_slot(ptr %frame, ptr %step)
  %count = load i64, ptr %step->a
  %shift = load i64, ptr %step->b
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %copy ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %copy, label %done
copy:
  %item = call ptr @PyTuple_GetItem(ptr %object, i64 %index)
  %number = call i64 @PyLong_AsUnsignedLongLongMask(ptr %item)
  %shifted = ashr i64 %number, %shift
  %slot = getelementptr i64, ptr %slots, i64 %index
  store i64 %shifted, ptr %slot
  %following = add i64 %index, 1
  br label %next
done:
  ret i32 $NEXT
}

; An array that DLPack's function at a describes, with the device, ndim and type that are at b. Its elements have c
; bytes, in 2**d cells. So far, its first two slots have the address and size of the memory that it must lie in.
define i32 @step_tensor(ptr %frame, ptr %step, ptr %object) nounwind {
  %tensor = alloca [$Tensor x i8], align 8
  %export = load ptr, ptr %step->a
  %status = call i32 %export(ptr %object, ptr %tensor)
  %raised = icmp ne i32 %status, 0
  br i1 %raised, label %classify, label %compare
classify:
  %refusal = call i32 @decline_on_error(ptr %frame)
  ret i32 %refusal
compare:
  %expected = load ptr, ptr %step->b
  %expected_form = load i128, ptr %expected, align 1
  %form = load i128, ptr %tensor->device_type, align 8
  %same = icmp eq i128 %form, %expected_form
  br i1 %same, label %fill, label %declined
fill:
  %slots = call ptr @target_slot(ptr %frame, ptr %step)
  %bounds = load <2 x i64>, ptr %slots, align 8
  %limit = call i64 @llvm.vector.reduce.add.v2i64(<2 x i64> %bounds)
  %base = load ptr, ptr %tensor->data
  %offset = load i64, ptr %tensor->byte_offset
  %data = getelementptr i8, ptr %base, i64 %offset
  %narrow_ndim = load i32, ptr %tensor->ndim
  %ndim = zext i32 %narrow_ndim to i64
  %shape = load ptr, ptr %tensor->shape
  %strides = load ptr, ptr %tensor->strides
  %itemsize = load i64, ptr %step->c
  %shift = load i64, ptr %step->d
  %reach = call i64 @fill_array(ptr %slots, ptr %data, i64 %ndim, ptr %shape, ptr %strides, i64 %shift, i64 0)
  %address = ptrtoint ptr %data to i64
  %elements = add i64 %reach, 1
  %bytes = mul i64 %elements, %itemsize
  %end = add i64 %address, %bytes
  %inside = icmp sle i64 %end, %limit
  %cell = lshr i64 %itemsize, %shift
  %mask = sub i64 %cell, 1
  %excess = and i64 %address, %mask
  %aligned = icmp eq i64 %excess, 0
  %holds = and i1 %inside, %aligned
  %outcome = select i1 %holds, i32 $NEXT, i32 $DECLINED
  ret i32 %outcome
declined:
  ret i32 $DECLINED
}

; Steps that turn the slots into work.

; The first of the b choices at a whose plan accepts the slots. It fetches that choice's owner.
define i32 @step_choose(ptr %frame, ptr %step, ptr %object) nounwind {
entry:
  %choices = load ptr, ptr %step->a
  %count = load i64, ptr %step->b
  %slots = load ptr, ptr %frame->slots
  %parcel = load ptr, ptr %frame->parcel
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %ask ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %ask, label %declined
ask:
  %choice = getelementptr [$Choice x i8], ptr %choices, i64 %index
  %plan = load ptr, ptr %choice->plan
  %answer = call i32 %plan(ptr %slots, ptr %parcel)
  %following = add i64 %index, 1
  %accepted = icmp ne i32 %answer, 0
  br i1 %accepted, label %chosen, label %next
chosen:
  store ptr %choice, ptr %frame->choice
  %owner = load ptr, ptr %choice->owner
  %place = call ptr @target_object(ptr %frame, ptr %step)
  store ptr %owner, ptr %place
  ret i32 $NEXT
declined:
  ret i32 $DECLINED
}

; The plan of what needs no code of its own.
define i32 @accept_all(ptr %slots, ptr %parcel) nounwind {
  ret i32 1
}

; Lets `step_run` run only if the object's attribute a is b.
define i32 @step_gate(ptr %frame, ptr %step, ptr %object) nounwind {
  %name = load ptr, ptr %step->a
  %value = call ptr @PyObject_GetAttr(ptr %object, ptr %name)
  %raised = icmp eq ptr %value, null
  br i1 %raised, label %failed, label %judge
judge:
  %expected = load ptr, ptr %step->b
  %open = icmp eq ptr %value, %expected
  call void @Py_DecRef(ptr %value)
  %before = load i1, ptr %frame->may_run
  %both = and i1 %before, %open
  store i1 %both, ptr %frame->may_run
  ret i32 $NEXT
failed:
  ret i32 $FAILED
}

; Runs the chosen variant on the pool at a, if every gate was open. A brief job keeps the GIL, and so the gates stay
; open. For a longer one, the d objects at c are marked as taken meanwhile; or with b, it is left to the steps behind.
; With b, those also get the fault, in place of the object at `target`.
define i32 @step_run(ptr %frame, ptr %step, ptr %object) nounwind {
  %choice = load ptr, ptr %frame->choice
  %code = load ptr, ptr %choice->code
  %job = load ptr, ptr %frame->parcel
  %brief = call i1 @is_brief(ptr %code, ptr %job)
  %queued = load i1, ptr %step->b
  %open = load i1, ptr %frame->may_run
  %in_time = select i1 %queued, i1 %brief, i1 true
  %now = and i1 %open, %in_time
  br i1 %now, label %run, label %later
run:
  %pool = load ptr, ptr %step->a
  %slots = load ptr, ptr %frame->slots
  call void @open_job(ptr %job, ptr %pool, ptr null)
  br i1 %brief, label %at_once, label %taking
at_once:
  call void @run_job(ptr %job, ptr %code, ptr %slots, i1 true)
  br label %ran
taking:
  call void @mark_free(ptr %frame, ptr %step, $long 0)
  call void @run_job(ptr %job, ptr %code, ptr %slots, i1 true)
  call void @mark_free(ptr %frame, ptr %step, $long 1)
  br label %ran
ran:
  %type = load ptr, ptr %job->error_type
  %whole = icmp eq ptr %type, null
  br i1 %whole, label %done, label %failed
done:
  %yes = call ptr @PyBool_FromLong($long 1)
  %result = load ptr, ptr %frame->result
  store ptr %yes, ptr %result
  ret i32 $DONE
failed:
  br i1 %queued, label %keep, label %raise
keep:
  call void @PyErr_NormalizeException(ptr %job->error_type, ptr %job->error_value, ptr %job->error_traceback)
  %class = load ptr, ptr %job->error_type
  call void @Py_DecRef(ptr %class)
  %frames = load ptr, ptr %job->error_traceback
  call void @Py_DecRef(ptr %frames)
  %error = load ptr, ptr %job->error_value
  %kept = call i32 @put_owned(ptr %frame, ptr %step, ptr %error)
  ret i32 %kept
raise:
  %outcome = call i32 @conclude(ptr %job)
  ret i32 %outcome
later:
  ret i32 $NEXT
}

define internal void @mark_free(ptr %frame, ptr %step, $long %is_free) nounwind {
entry:
  %numbers = load ptr, ptr %step->c
  %count = load i64, ptr %step->d
  %objects = load ptr, ptr %frame->objects
  %flag = call ptr @PyBool_FromLong($long %is_free)
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %mark ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %mark, label %done
mark:
  %number_place = getelementptr i64, ptr %numbers, i64 %index
  %number = load i64, ptr %number_place
  %place = getelementptr ptr, ptr %objects, i64 %number
  %history = load ptr, ptr %place
  call i32 @PyObject_SetAttrString(ptr %history, ptr @is_free, ptr %flag)
  %following = add i64 %index, 1
  br label %next
done:
  call void @Py_DecRef(ptr %flag)
  ret void
}
@is_free = private constant [8 x i8] c"is_free\00"

; The bytes that the chosen plan wrote; or the a slots, if it writes no parcel.
define i32 @step_parcel(ptr %frame, ptr %step, ptr %object) nounwind {
  %choice = load ptr, ptr %frame->choice
  %written = load i64, ptr %choice->parcel_bytes
  %count = load i64, ptr %step->a
  %slot_bytes = mul i64 %count, 8
  %parcel = load ptr, ptr %frame->parcel
  %slots = load ptr, ptr %frame->slots
  %plain = icmp eq i64 %written, 0
  %start = select i1 %plain, ptr %slots, ptr %parcel
  %length = select i1 %plain, i64 %slot_bytes, i64 %written
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %start, i64 %length)
  %outcome = call i32 @put_owned(ptr %frame, ptr %step, ptr %bytes)
  ret i32 %outcome
}

; Ends with the result of a call.
define i32 @step_finish(ptr %frame, ptr %step, ptr %object) nounwind {
  %made = call ptr @invoke(ptr %frame, ptr %step)
  %result = load ptr, ptr %frame->result
  store ptr %made, ptr %result
  ret i32 $DONE
}

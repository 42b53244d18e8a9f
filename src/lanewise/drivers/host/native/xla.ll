; The handlers by which XLA runs a launch. Each gives null, or an error of XLA's.

; An order holds an address, which means nothing to any other process.
@this_process = global i64 0
@other_process = private constant [60 x i8] c"Another process traced this Lanewise kernel: trace it here.\00"
@unexplained = private constant [40 x i8] c"A Lanewise kernel has been interrupted.\00"
@python_format = private constant [4 x i8] c"LLO\00"

define ptr @handle_on_host(ptr %request) nounwind {
  %error = call ptr @handle(ptr %request, i1 false)
  ret ptr %error
}

define ptr @handle_on_cuda(ptr %request) nounwind {
  %error = call ptr @handle(ptr %request, i1 true)
  ret ptr %error
}

define internal ptr @handle(ptr %request, i1 %on_cuda) nounwind {
start:
  %extension = load ptr, ptr %request->extension
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %read, label %extended
extended:
  %type = load i32, ptr %extension->type
  %asks = icmp eq i32 %type, $METADATA_EXTENSION
  br i1 %asks, label %introduce, label %read
introduce:
  %metadata = load ptr, ptr %extension->metadata
  store i32 $FFI_MAJOR, ptr %metadata->major
  store i32 $FFI_MINOR, ptr %metadata->minor
  store i32 0, ptr %metadata->traits
  ret ptr null
read:
  %attributes = load ptr, ptr %request->attributes
  %span = load ptr, ptr %attributes
  %both = load { ptr, i64 }, ptr %span
  %text = extractvalue { ptr, i64 } %both, 0
  %bytes = extractvalue { ptr, i64 } %both, 1
  %order = alloca i8, i64 %bytes, align 16
  call ptr @memcpy(ptr %order, ptr %text, i64 %bytes)
  %process = load i64, ptr %order->process
  %this = load i64, ptr @this_process
  %ours = icmp eq i64 %process, %this
  br i1 %ours, label %fill, label %foreign
foreign:
  %refusal = call ptr @create_error(ptr %request, ptr @other_process)
  ret ptr %refusal
fill:
  %site = load ptr, ptr %order->site
  %count = load i64, ptr %order->count
  %slots = getelementptr i8, ptr %order, i64 $Order
  call void @add_addresses(ptr %request, ptr %slots, i64 %count)
  br i1 %on_cuda, label %ask, label %run
ask:
  %services = load ptr, ptr %request->services
  %number = call i64 @ask_xla(ptr %request, ptr %services->get_device)
  %own_stream = call i64 @ask_xla(ptr %request, ptr %services->get_stream)
  br label %run
run:
  %device = phi i64 [ $ON_THE_HOST, %fill ], [ %number, %ask ]
  %stream = phi i64 [ 0, %fill ], [ %own_stream, %ask ]
  %mode = call i64 @enter_float_mode()
  %error = call ptr @run_site(ptr %request, ptr %site, ptr %slots, i64 %device, i64 %stream)
  call void @set_float_mode(i64 %mode)
  ret ptr %error
}

; Buffers are numbered through the operands and on through the results.
define internal void @add_addresses(ptr %request, ptr %slots, i64 %count) nounwind {
start:
  %numbers = getelementptr i64, ptr %slots, i64 %count
  %operand_count = load i64, ptr %request->operands_count
  %operands = load ptr, ptr %request->operands
  %results = load ptr, ptr %request->results
  br label %next
next:
  %index = phi i64 [ 0, %start ], [ %following, %look ], [ %following, %add ]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %look, label %done
look:
  %following = add i64 %index, 1
  %number_place = getelementptr i64, ptr %numbers, i64 %index
  %number = load i64, ptr %number_place
  %whole = icmp slt i64 %number, 0
  br i1 %whole, label %next, label %add
add:
  %beyond = sub i64 %number, %operand_count
  %is_operand = icmp slt i64 %beyond, 0
  %operand_place = getelementptr ptr, ptr %operands, i64 %number
  %result_place = getelementptr ptr, ptr %results, i64 %beyond
  %place = select i1 %is_operand, ptr %operand_place, ptr %result_place
  %buffer = load ptr, ptr %place
  %data = load i64, ptr %buffer->data
  %slot = getelementptr i64, ptr %slots, i64 %index
  store i64 %data, ptr %slot
  br label %next
done:
  ret void
}

; Runs the first of a site's variants that accepts the slots. If there is none, Python compiles one.
define internal ptr @run_site(ptr %request, ptr %site, ptr %slots, i64 %device, i64 %stream) nounwind {
start:
  br label %next
next:
  %link = phi ptr [ %site, %start ], [ %target, %look ], [ %target, %plan ], [ %site, %compile ]
  %target = load atomic ptr, ptr %link acquire, align 8
  %none = icmp eq ptr %target, null
  br i1 %none, label %compile, label %look
compile:
  %address = ptrtoint ptr %slots to i64
  %failure = call ptr @ask_python(ptr %request, ptr %site, i64 %device, i64 %address, ptr null)
  %compiled = icmp eq ptr %failure, null
  br i1 %compiled, label %next, label %failed
failed:
  ret ptr %failure
look:
  %home = load i64, ptr %target->device
  %here = icmp eq i64 %home, %device
  br i1 %here, label %plan, label %next
plan:
  %parcel_bytes = load i64, ptr %target->parcel_bytes
  %job = alloca i8, i64 %parcel_bytes, align 128
  %planner = load ptr, ptr %target->plan
  %answer = call i32 %planner(ptr %slots, ptr %job)
  %accepted = icmp ne i32 %answer, 0
  br i1 %accepted, label %chosen, label %next
chosen:
  %code = load ptr, ptr %target->code
  %on_host = icmp eq i64 %device, $ON_THE_HOST
  br i1 %on_host, label %run, label %enqueue
run:
  %pool = load ptr, ptr %target->surroundings
  call void @open_job(ptr %job, ptr %pool, ptr null)
  call void @run_job(ptr %job, ptr %code, ptr %slots, i1 false)
  %class = load ptr, ptr %job->error_type
  %whole = icmp eq ptr %class, null
  br i1 %whole, label %done, label %explain
enqueue:
  %fault = load i64, ptr %target->surroundings
  %status = call i32 @enqueue_parcel(ptr %code, ptr %job, i64 %stream, i64 %fault, i64 0)
  %result = zext i32 %status to i64
  %queued = icmp eq i32 %status, 0
  br i1 %queued, label %done, label %explain
explain:
  %stopped = phi ptr [ %job, %run ], [ null, %enqueue ]
  %refusal = phi i64 [ 0, %run ], [ %result, %enqueue ]
  %negated = sub i64 0, %refusal
  %error = call ptr @ask_python(ptr %request, ptr %site, i64 %device, i64 %negated, ptr %stopped)
  ret ptr %error
done:
  ret ptr null
}

; Calls a site's function with the device; the address of slots, or minus the result of a driver; and the exception
; that stopped a job, or False. That gives the bytes of a message, which is empty if all is well.
define internal ptr @ask_python(ptr %request, ptr %site, i64 %device, i64 %number, ptr %job) nounwind {
start:
  %gil = call i32 @PyGILState_Ensure()
  %no_job = icmp eq ptr %job, null
  br i1 %no_job, label %nothing, label %take
nothing:
  %no = call ptr @PyBool_FromLong($long 0)
  br label %call
take:
  %exception = call ptr @take_error(ptr %job)
  br label %call
call:
  %given = phi ptr [ %no, %nothing ], [ %exception, %take ]
  %function = load ptr, ptr %site->python
  %answer = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %function, ptr @python_format,
                                                            i64 %device, i64 %number, ptr %given)
  call void @Py_DecRef(ptr %given)
  %raised = icmp eq ptr %answer, null
  br i1 %raised, label %clear, label %read
clear:
  call void @PyErr_Clear()
  br label %complain
read:
  %text = call ptr @PyBytes_AsString(ptr %answer)
  %first = load i8, ptr %text
  %empty = icmp eq i8 %first, 0
  br i1 %empty, label %done, label %complain
complain:
  %message = phi ptr [ @unexplained, %clear ], [ %text, %read ]
  %made = call ptr @create_error(ptr %request, ptr %message)
  br label %done
done:
  %error = phi ptr [ null, %read ], [ %made, %complain ]
  call void @Py_DecRef(ptr %answer)
  call void @PyGILState_Release(i32 %gil)
  ret ptr %error
}

; The exception that stopped a job, which the caller then owns. Called with the GIL.
define internal ptr @take_error(ptr %job) nounwind {
  call void @PyErr_NormalizeException(ptr %job->error_type, ptr %job->error_value, ptr %job->error_traceback)
  %type = load ptr, ptr %job->error_type
  %value = load ptr, ptr %job->error_value
  %traceback = load ptr, ptr %job->error_traceback
  call void @Py_DecRef(ptr %type)
  call void @Py_DecRef(ptr %traceback)
  ret ptr %value
}

define internal ptr @create_error(ptr %request, ptr %message) nounwind {
  %question = alloca [$Question x i8], align 8
  store i64 $Question, ptr %question->size
  store ptr null, ptr %question->extension
  store ptr %message, ptr %question->subject
  store i64 $FAILED_PRECONDITION, ptr %question->answer
  %services = load ptr, ptr %request->services
  %create = load ptr, ptr %services->create_error
  %error = call ptr %create(ptr %question)
  ret ptr %error
}

; What one of XLA's functions says of the context. Neither fails on a GPU.
define internal i64 @ask_xla(ptr %request, ptr %service) nounwind {
  %question = alloca [$Question x i8], align 8
  %context = load ptr, ptr %request->context
  store i64 $Question, ptr %question->size
  store ptr null, ptr %question->extension
  store ptr %context, ptr %question->subject
  store i64 0, ptr %question->answer
  %function = load ptr, ptr %service
  call ptr %function(ptr %question)
  %answer = load i64, ptr %question->answer
  ret i64 %answer
}

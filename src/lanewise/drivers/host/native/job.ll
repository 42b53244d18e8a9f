; One launch, as its caller and each helper see it: planning, running tasks, reports and stopping.
;
; Whatever stops a job is a Python exception: a fault, a failed print, or what a signal handler raised. The first one
; is kept in the job, and the caller raises it when every thread has left.

; Python runs signal handlers on this thread only.
@main_thread = global $long 0
@report_format = private constant [4 x i8] c"LLL\00"

; Runs a launch that the code's plan accepts. Called with the GIL. Gives DONE, CANCELLED, or FAILED with an exception set.
define i32 @execute(ptr %code, ptr %pool, ptr %slots, ptr %cancel) nounwind {
  %job = alloca [$Job x i8], align 128
  call void @open_job(ptr %job, ptr %pool, ptr %cancel)
  %mode = call i64 @enter_float_mode()
  %plan = load ptr, ptr %code->plan
  call i32 %plan(ptr %slots, ptr %job->tasks)
  call void @run_job(ptr %job, ptr %code, ptr %slots, i1 true)
  call void @set_float_mode(i64 %mode)
  %outcome = call i32 @conclude(ptr %job)
  ret i32 %outcome
}

; The same for `count` launches in turn, `times` over, all without the GIL. The launches behind a fault still run.
define i32 @replay(ptr %launches, i64 %count, i64 %times, ptr %cancel) nounwind {
entry:
  %job = alloca [$Job x i8], align 128
  call void @open_job(ptr %job, ptr null, ptr %cancel)
  %thread_state = call ptr @PyEval_SaveThread()
  %mode = call i64 @enter_float_mode()
  br label %next
next:
  %index = phi i64 [ 0, %entry ], [ %following, %run ]
  %pass = phi i64 [ 0, %entry ], [ %next_pass, %run ]
  %flag = load atomic i32, ptr %cancel monotonic, align 4
  store i32 %flag, ptr %job->stop
  %wanted = icmp eq i32 %flag, 0
  %left = icmp ult i64 %pass, %times
  %more = and i1 %wanted, %left
  br i1 %more, label %run, label %done
run:
  %launch = getelementptr [$Launch x i8], ptr %launches, i64 %index
  %code = load ptr, ptr %launch->code
  %pool = load ptr, ptr %launch->pool
  %slots = load ptr, ptr %launch->slots
  store ptr %pool, ptr %job->pool
  %plan = load ptr, ptr %code->plan
  call i32 %plan(ptr %slots, ptr %job->tasks)
  call void @run_job(ptr %job, ptr %code, ptr %slots, i1 false)
  %later = add i64 %index, 1
  %wraps = icmp eq i64 %later, %count
  %following = select i1 %wraps, i64 0, i64 %later
  %passes = zext i1 %wraps to i64
  %next_pass = add i64 %pass, %passes
  br label %next
done:
  call void @set_float_mode(i64 %mode)
  call void @PyEval_RestoreThread(ptr %thread_state)
  %outcome = call i32 @conclude(ptr %job)
  ret i32 %outcome
}

define internal void @open_job(ptr %job, ptr %pool, ptr %cancel) nounwind {
  store ptr %pool, ptr %job->pool
  store ptr %cancel, ptr %job->cancel
  store ptr null, ptr %job->error_type
  ret void
}

define internal i32 @conclude(ptr %job) nounwind {
  %type = load ptr, ptr %job->error_type
  %failed = icmp ne ptr %type, null
  br i1 %failed, label %raise, label %done
raise:
  %value = load ptr, ptr %job->error_value
  %traceback = load ptr, ptr %job->error_traceback
  call void @PyErr_Restore(ptr %type, ptr %value, ptr %traceback)
  ret i32 $FAILED
done:
  %stop = load i32, ptr %job->stop
  %whole = icmp eq i32 %stop, 0
  %outcome = select i1 %whole, i32 $DONE, i32 $CANCELLED
  ret i32 %outcome
}

; Whether a job that has been planned is sure to be too short for a second thread.
define internal i1 @is_brief(ptr %code, ptr %job) nounwind {
  %cycles = load i64, ptr %job->cycles
  %bounded = load i1, ptr %code->bounded
  %half = lshr i64 %cycles, 1
  %short = icmp ult i64 %half, $CYCLES_FOR_A_THREAD
  %brief = and i1 %bounded, %short
  ret i1 %brief
}

; Runs a job that has been planned. A brief one runs at once, and keeps the GIL. Any other goes to the pool.
define internal void @run_job(ptr %job, ptr %code, ptr %slots, i1 %has_gil) nounwind {
entry:
  %worker = alloca [$Worker x i8], align 8
  store ptr %code, ptr %job->code
  store ptr %slots, ptr %job->slots
  store i32 0, ptr %job->stop
  %tasks = load i64, ptr %job->tasks
  %ready = call i1 @open_worker(ptr %worker, ptr %job)
  br i1 %ready, label %start, label %no_memory
start:
  %brief = call i1 @is_brief(ptr %code, ptr %job)
  br i1 %brief, label %inline, label %shared
inline:
  %run = load ptr, ptr %code->run
  call i32 %run(ptr %slots, i64 0, i64 %tasks, ptr %worker)
  br label %done
shared:
  %cycles = load i64, ptr %job->cycles
  %bounded = load i1, ptr %code->bounded
  %worth = udiv i64 %cycles, $CYCLES_FOR_A_THREAD
  %wanted = select i1 %bounded, i64 %worth, i64 -1
  %pool = load ptr, ptr %job->pool
  %seats = load i64, ptr %pool->threads
  %useful = call i64 @llvm.umin.i64(i64 %wanted, i64 %tasks)
  %threads = call i64 @llvm.umin.i64(i64 %useful, i64 %seats)
  store i64 %threads, ptr %job->threads
  call void @choose_grain(ptr %job, i1 %bounded)
  call void @watch_signals(ptr %worker)
  br i1 %has_gil, label %give_up_gil, label %free
give_up_gil:
  %thread_state = call ptr @PyEval_SaveThread()
  call void @run_on_pool(ptr %worker, ptr %pool)
  call void @PyEval_RestoreThread(ptr %thread_state)
  br label %done
free:
  call void @run_on_pool(ptr %worker, ptr %pool)
  br label %done
done:
  call void @finish_worker(ptr %worker)
  call void @close_worker(ptr %worker)
  ret void
no_memory:
  call void @report(ptr %worker, i64 $NO_MEMORY, ptr null, i64 0)
  ret void
}

; Another library's function as a kernel's code: the slots are its address and 16 arguments.
define i32 @plan_function(ptr %slots, ptr %job) nounwind {
  store i64 1, ptr %job->tasks
  store i64 0, ptr %job->cycles
  ret i32 1
}

define i32 @run_function(ptr %slots, i64 %first, i64 %last, ptr %worker) nounwind {
  %function = load ptr, ptr %slots
  %words = load [17 x i64], ptr %slots
  %a1 = extractvalue [17 x i64] %words, 1  %a2 = extractvalue [17 x i64] %words, 2
  %a3 = extractvalue [17 x i64] %words, 3  %a4 = extractvalue [17 x i64] %words, 4
  %a5 = extractvalue [17 x i64] %words, 5  %a6 = extractvalue [17 x i64] %words, 6
  %a7 = extractvalue [17 x i64] %words, 7  %a8 = extractvalue [17 x i64] %words, 8
  %a9 = extractvalue [17 x i64] %words, 9  %a10 = extractvalue [17 x i64] %words, 10
  %a11 = extractvalue [17 x i64] %words, 11  %a12 = extractvalue [17 x i64] %words, 12
  %a13 = extractvalue [17 x i64] %words, 13  %a14 = extractvalue [17 x i64] %words, 14
  %a15 = extractvalue [17 x i64] %words, 15  %a16 = extractvalue [17 x i64] %words, 16
  ; On every 64-bit system, a function ignores arguments behind those that it has.
  call void %function(i64 %a1, i64 %a2, i64 %a3, i64 %a4, i64 %a5, i64 %a6, i64 %a7, i64 %a8,
                      i64 %a9, i64 %a10, i64 %a11, i64 %a12, i64 %a13, i64 %a14, i64 %a15, i64 %a16)
  ret i32 0
}

; Sets the fewest tasks that a thread claims at once (a grain), and the most that it runs between two polls.
define internal void @choose_grain(ptr %job, i1 %bounded) nounwind {
  %tasks = load i64, ptr %job->tasks
  %cycles = load i64, ptr %job->cycles
  %divisor = call i64 @llvm.umax.i64(i64 %tasks, i64 1)
  %mean = udiv i64 %cycles, %divisor
  %task_cycles = call i64 @llvm.umax.i64(i64 %mean, i64 1)
  %between_polls = udiv i64 $CYCLES_BETWEEN_POLLS, %task_cycles
  %stretch = call i64 @llvm.umax.i64(i64 %between_polls, i64 1)
  store i64 %stretch, ptr %job->stretch
  ; An estimate that is only a guess must not leave too few grains to balance the threads.
  %by_cost = udiv i64 $CYCLES_FOR_A_GRAIN, %task_cycles
  %threads = load i64, ptr %job->threads
  %sharers = call i64 @llvm.umax.i64(i64 %threads, i64 1)
  %enough = mul i64 %sharers, $GRAINS_FOR_A_THREAD
  %by_count = udiv i64 %tasks, %enough
  %careful = call i64 @llvm.umin.i64(i64 %by_cost, i64 %by_count)
  %preferred = select i1 %bounded, i64 %by_cost, i64 %careful
  ; Grains are counted in 32 bits.
  %high = lshr i64 %tasks, 31
  %least = add i64 %high, 1
  %grain = call i64 @llvm.umax.i64(i64 %preferred, i64 %least)
  store i64 %grain, ptr %job->grain
  ret void
}

; Fills in this thread's record for a job. False if there is no memory for its scratch.
define internal i1 @open_worker(ptr %worker, ptr %job) nounwind {
  store ptr @poll, ptr %worker->poll
  store ptr @report, ptr %worker->report
  store ptr null, ptr %worker->scratch
  store ptr null, ptr %worker->finish
  store ptr null, ptr %worker->allocation
  store ptr %job, ptr %worker->job
  store i64 -1, ptr %worker->signals_due
  %code = load ptr, ptr %job->code
  %bytes = load i64, ptr %code->scratch_bytes
  %needed = icmp ne i64 %bytes, 0
  br i1 %needed, label %allocate, label %done
allocate:
  ; A whole line to spare at each end, so that no other thread's data shares one with it.
  %padded = add i64 %bytes, 128
  %allocation = call ptr @malloc(i64 %padded)
  %address = ptrtoint ptr %allocation to i64
  %last = or i64 %address, 63
  %aligned = add i64 %last, 1
  store i64 %aligned, ptr %worker->scratch
  store ptr %allocation, ptr %worker->allocation
  %allocated = icmp ne ptr %allocation, null
  ret i1 %allocated
done:
  ret i1 true
}

; After a thread's last tasks of a job.
define internal void @finish_worker(ptr %worker) nounwind {
  %finish = load ptr, ptr %worker->finish
  %wanted = icmp ne ptr %finish, null
  br i1 %wanted, label %call, label %done
call:
  %job = load ptr, ptr %worker->job
  %slots = load ptr, ptr %job->slots
  call void %finish(ptr %slots, ptr %worker)
  store ptr null, ptr %worker->finish
  br label %done
done:
  ret void
}

define internal void @close_worker(ptr %worker) nounwind {
  %allocation = load ptr, ptr %worker->allocation
  call void @free(ptr %allocation)
  ret void
}

; Runs tasks first..last-1, and polls between stretches of them. False if the job has been stopped.
define internal i1 @run_tasks(ptr %worker, i64 %first, i64 %last) nounwind {
entry:
  %job = load ptr, ptr %worker->job
  %code = load ptr, ptr %job->code
  %run = load ptr, ptr %code->run
  %slots = load ptr, ptr %job->slots
  %stretch = load i64, ptr %job->stretch
  br label %next
next:
  %start = phi i64 [ %first, %entry ], [ %end, %work ]
  %stop = call i32 @poll(ptr %worker)
  %going = icmp eq i32 %stop, 0
  %left = icmp ult i64 %start, %last
  %more = and i1 %going, %left
  br i1 %more, label %work, label %done
work:
  %limit = add i64 %start, %stretch
  %end = call i64 @llvm.umin.i64(i64 %limit, i64 %last)
  call i32 %run(ptr %slots, i64 %start, i64 %end, ptr %worker)
  br label %next
done:
  ret i1 %going
}

; On the main thread, makes `poll` look for signals after a while.
define internal void @watch_signals(ptr %worker) nounwind {
  %thread = call $long @PyThread_get_thread_ident()
  %main = load $long, ptr @main_thread
  %is_main = icmp eq $long %thread, %main
  %now = call i64 @microseconds()
  %soon = add i64 %now, $SIGNAL_MICROSECONDS
  %due = select i1 %is_main, i64 %soon, i64 -1
  store i64 %due, ptr %worker->signals_due
  ret void
}

; Nonzero if the job has been stopped. Runs Python's signal handlers when that is due.
define internal i32 @poll(ptr %worker) nounwind {
  %job = load ptr, ptr %worker->job
  %cancel = load ptr, ptr %job->cancel
  %cancellable = icmp ne ptr %cancel, null
  br i1 %cancellable, label %look_at_flag, label %look_at_job
look_at_flag:
  %flag = load atomic i32, ptr %cancel monotonic, align 4
  %cancelled = icmp ne i32 %flag, 0
  br i1 %cancelled, label %give_up, label %look_at_job
give_up:
  store atomic i32 1, ptr %job->stop monotonic, align 4
  ret i32 1
look_at_job:
  %due = load i64, ptr %worker->signals_due
  %stop = load atomic i32, ptr %job->stop monotonic, align 4
  %watching = icmp ne i64 %due, -1
  %going = icmp eq i32 %stop, 0
  %both = and i1 %watching, %going
  br i1 %both, label %look_at_clock, label %done
look_at_clock:
  %now = call i64 @microseconds()
  %late = icmp uge i64 %now, %due
  br i1 %late, label %handle, label %done
handle:
  %gil = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %status, 0
  call void @stop_if(ptr %job, i1 %raised)
  call void @PyGILState_Release(i32 %gil)
  call void @watch_signals(ptr %worker)
  %stop_now = zext i1 %raised to i32
  ret i32 %stop_now
done:
  ret i32 %stop
}

; Hands a print or a failed check to the code's Python function, which raises for a check.
define internal void @report(ptr %worker, i64 %index, ptr %words, i64 %count) nounwind {
  %job = load ptr, ptr %worker->job
  %stop = load atomic i32, ptr %job->stop monotonic, align 4
  %going = icmp eq i32 %stop, 0
  br i1 %going, label %call, label %done
call:
  %code = load ptr, ptr %job->code
  %function = load ptr, ptr %code->report
  %gil = call i32 @PyGILState_Ensure()
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %function, ptr @report_format,
                                                            i64 %index, ptr %words, i64 %count)
  %raised = icmp eq ptr %result, null
  call void @stop_if(ptr %job, i1 %raised)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %gil)
  br label %done
done:
  ret void
}

; If Python raised, stops the job and keeps the exception, unless one came before it. Called with the GIL.
define internal void @stop_if(ptr %job, i1 %raised) nounwind {
  br i1 %raised, label %stop, label %done
stop:
  %before = atomicrmw xchg ptr %job->stop, i32 1 monotonic
  %earlier = load ptr, ptr %job->error_type
  %going = icmp eq i32 %before, 0
  %none = icmp eq ptr %earlier, null
  %first = and i1 %going, %none
  br i1 %first, label %keep, label %drop
keep:
  call void @PyErr_Fetch(ptr %job->error_type, ptr %job->error_value, ptr %job->error_traceback)
  ret void
drop:
  call void @PyErr_Clear()
  ret void
done:
  ret void
}

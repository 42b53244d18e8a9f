; The thread pool. It serves one job at a time, and each thread has a seat: seat 0 is the caller's.
;
; A job is cut into one contiguous share for each seat, the same at every launch, so that a thread meets the data that
; it has in cache. A thread takes its own share from the front, then what is left of the others from the back.
;
; A helper's seat goes IDLE or ASLEEP -> OFFERED -> WORKING (-> AWAITED) -> IDLE. The caller withdraws an offer that has
; not been taken up, so a helper that is slow to wake, or was never started, delays nobody.

; The caller's side. While another job has the pool, it works through its own alone, and keeps asking.
define internal void @run_on_pool(ptr %worker, ptr %pool) nounwind {
entry:
  %job = load ptr, ptr %worker->job
  %tasks = load i64, ptr %job->tasks
  %threads = load i64, ptr %job->threads
  %grain = load i64, ptr %job->grain
  %parallel = icmp ugt i64 %threads, 1
  br i1 %parallel, label %ask, label %serial
serial:
  call i1 @run_tasks(ptr %worker, i64 0, i64 %tasks)
  ret void
ask:
  %first = phi i64 [ 0, %entry ], [ %last, %alone ]
  %was_busy = atomicrmw xchg ptr %pool->busy, i32 1 acquire
  %ours = icmp eq i32 %was_busy, 0
  br i1 %ours, label %together, label %alone
alone:
  %part = udiv i64 %tasks, 256
  %piece = call i64 @llvm.umax.i64(i64 %part, i64 %grain)
  %limit = add i64 %first, %piece
  %last = call i64 @llvm.umin.i64(i64 %limit, i64 %tasks)
  %going = call i1 @run_tasks(ptr %worker, i64 %first, i64 %last)
  %left = icmp ult i64 %last, %tasks
  %more = and i1 %going, %left
  br i1 %more, label %ask, label %done
together:
  store i64 %first, ptr %job->first
  call void @for_seats(ptr @deal_share, ptr %worker, i64 0)
  call void @for_seats(ptr @offer, ptr %worker, i64 1)
  call void @work(ptr %worker, i64 0)
  call void @for_seats(ptr @recall, ptr %worker, i64 1)
  store atomic i32 0, ptr %pool->busy release, align 4
  ret void
done:
  ret void
}

define internal ptr @seat_at(ptr %job, i64 %index) nounwind {
  %pool = load ptr, ptr %job->pool
  %seats = load ptr, ptr %pool->seats
  %seat = getelementptr [$Seat x i8], ptr %seats, i64 %index
  ret ptr %seat
}

; Calls action(worker, seat, index) for the job's seats, from number `first` on.
define internal void @for_seats(ptr %action, ptr %worker, i64 %first) nounwind {
entry:
  %job = load ptr, ptr %worker->job
  %threads = load i64, ptr %job->threads
  br label %next
next:
  %index = phi i64 [ %first, %entry ], [ %following, %next ]
  %seat = call ptr @seat_at(ptr %job, i64 %index)
  call void %action(ptr %worker, ptr %seat, i64 %index)
  %following = add i64 %index, 1
  %more = icmp ult i64 %following, %threads
  br i1 %more, label %next, label %done
done:
  ret void
}

; A share is a range of grains in one word: its start in the low half, and its end in the high half.
define internal void @deal_share(ptr %worker, ptr %seat, i64 %index) nounwind {
  %job = load ptr, ptr %worker->job
  %first = load i64, ptr %job->first
  %tasks = load i64, ptr %job->tasks
  %grain = load i64, ptr %job->grain
  %threads = load i64, ptr %job->threads
  %left = sub i64 %tasks, %first
  %but_one = sub i64 %left, 1
  %whole = udiv i64 %but_one, %grain
  %grains = add i64 %whole, 1
  %before = mul i64 %grains, %index
  %through = add i64 %before, %grains
  %start = udiv i64 %before, %threads
  %end = udiv i64 %through, %threads
  %high = shl i64 %end, 32
  %share = or i64 %high, %start
  store atomic i64 %share, ptr %seat->share monotonic, align 8
  ret void
}

; Invites a helper, and starts or wakes its thread if need be.
define internal void @offer(ptr %worker, ptr %seat, i64 %index) nounwind {
  %job = load ptr, ptr %worker->job
  store ptr %job, ptr %seat->job
  %state = atomicrmw xchg ptr %seat->state, i32 $OFFERED acq_rel
  switch i32 %state, label %done [ i32 $UNSTARTED, label %start  i32 $ASLEEP, label %wake ]
start:
  %pool = load ptr, ptr %job->pool
  store ptr %pool, ptr %seat->pool
  store i64 %index, ptr %seat->index
  %alarm = call ptr @new_held_lock()
  store ptr %alarm, ptr %seat->alarm
  %finished = call ptr @new_held_lock()
  store ptr %finished, ptr %seat->finished
  call $long @PyThread_start_new_thread(ptr @serve, ptr %seat)
  ret void
wake:
  %lock = load ptr, ptr %seat->alarm
  call void @PyThread_release_lock(ptr %lock)
  ret void
done:
  ret void
}

; A lock as a semaphore: one thread sleeps in acquiring it until another releases it.
define internal ptr @new_held_lock() nounwind {
  %lock = call ptr @PyThread_allocate_lock()
  call i32 @PyThread_acquire_lock(ptr %lock, i32 1)
  ret ptr %lock
}

; Withdraws the offer to a helper, or waits until it has left the job. Signals are still handled meanwhile.
define internal void @recall(ptr %worker, ptr %seat, i64 %index) nounwind {
  %withdrawn = call i1 @change_state(ptr %seat, i32 $OFFERED, i32 $IDLE)
  br i1 %withdrawn, label %done, label %spin
spin:
  %left = call i1 @spin_while(ptr %seat, i32 $WORKING)
  br i1 %left, label %done, label %announce
announce:
  %awaited = call i1 @change_state(ptr %seat, i32 $WORKING, i32 $AWAITED)
  br i1 %awaited, label %sleep, label %done
sleep:
  call i32 @poll(ptr %worker)
  %lock = load ptr, ptr %seat->finished
  %status = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 $SIGNAL_MICROSECONDS, i32 0)
  %acquired = icmp eq i32 %status, 1
  br i1 %acquired, label %done, label %sleep
done:
  ret void
}

; A helper's whole life.
define internal void @serve(ptr %seat) nounwind {
  %worker = alloca [$Worker x i8], align 8
  call i64 @enter_float_mode()
  %pool = load ptr, ptr %seat->pool
  %set_affinity = load ptr, ptr %pool->set_affinity
  %stays = icmp eq ptr %set_affinity, null
  br i1 %stays, label %wait, label %move
move:
  %mask = load ptr, ptr %pool->mask
  %mask_bytes = load i64, ptr %pool->mask_bytes
  call i32 %set_affinity(i32 0, i64 %mask_bytes, ptr %mask)
  br label %wait
wait:
  %offered = call i1 @spin_while(ptr %seat, i32 $IDLE)
  br i1 %offered, label %accept, label %doze
doze:
  %asleep = call i1 @change_state(ptr %seat, i32 $IDLE, i32 $ASLEEP)
  br i1 %asleep, label %sleep, label %accept
sleep:
  %alarm = load ptr, ptr %seat->alarm
  call i32 @PyThread_acquire_lock(ptr %alarm, i32 1)
  br label %accept
accept:
  %accepted = call i1 @change_state(ptr %seat, i32 $OFFERED, i32 $WORKING)
  br i1 %accepted, label %open, label %wait
open:
  %job = load ptr, ptr %seat->job
  %ready = call i1 @open_worker(ptr %worker, ptr %job)
  br i1 %ready, label %help, label %leave
help:
  %index = load i64, ptr %seat->index
  call void @work(ptr %worker, i64 %index)
  br label %leave
leave:
  ; The job is on the caller's stack, and may be gone once the state has changed.
  %state = atomicrmw xchg ptr %seat->state, i32 $IDLE acq_rel
  call void @close_worker(ptr %worker)
  %awaited = icmp eq i32 %state, $AWAITED
  br i1 %awaited, label %tell, label %wait
tell:
  %finished = load ptr, ptr %seat->finished
  call void @PyThread_release_lock(ptr %finished)
  br label %wait
}

; Works on every share in turn, starting with the thread's own.
define internal void @work(ptr %worker, i64 %own) nounwind {
entry:
  %job = load ptr, ptr %worker->job
  %threads = load i64, ptr %job->threads
  br label %next
next:
  %index = phi i64 [ %own, %entry ], [ %following, %next ]
  %seat = call ptr @seat_at(ptr %job, i64 %index)
  %is_own = icmp eq i64 %index, %own
  %going = call i1 @work_on_share(ptr %worker, ptr %seat, i1 %is_own)
  %plus_one = add i64 %index, 1
  %following = urem i64 %plus_one, %threads
  %unseen = icmp ne i64 %following, %own
  %more = and i1 %going, %unseen
  br i1 %more, label %next, label %done
done:
  call void @finish_worker(ptr %worker)
  ret void
}

; Claims and runs chunks of a share until it is empty. Chunks shrink with what is left, so threads end together.
; False if the job has been stopped.
define internal i1 @work_on_share(ptr %worker, ptr %seat, i1 %from_front) nounwind {
  %job = load ptr, ptr %worker->job
  br label %look
look:
  %share = load atomic i64, ptr %seat->share monotonic, align 8
  %start = and i64 %share, u0x00000000FFFFFFFF
  %end = lshr i64 %share, 32
  %left = sub i64 %end, %start
  %empty = icmp eq i64 %left, 0
  br i1 %empty, label %done, label %claim
claim:
  %part = udiv i64 %left, $CHUNK_DIVISOR
  %count = add i64 %part, 1
  %without_front = add i64 %share, %count
  %count_high = shl i64 %count, 32
  %without_back = sub i64 %share, %count_high
  %rest = select i1 %from_front, i64 %without_front, i64 %without_back
  %exchange = cmpxchg ptr %seat->share, i64 %share, i64 %rest monotonic monotonic
  %claimed = extractvalue { i64, i1 } %exchange, 1
  br i1 %claimed, label %run, label %look
run:
  %back = sub i64 %end, %count
  %chunk = select i1 %from_front, i64 %start, i64 %back
  %chunk_end = add i64 %chunk, %count
  %first = call i64 @task_of_grain(ptr %job, i64 %chunk)
  %last = call i64 @task_of_grain(ptr %job, i64 %chunk_end)
  %going = call i1 @run_tasks(ptr %worker, i64 %first, i64 %last)
  br i1 %going, label %look, label %stopped
stopped:
  ret i1 false
done:
  ret i1 true
}

define internal i64 @task_of_grain(ptr %job, i64 %number) nounwind {
  %first = load i64, ptr %job->first
  %grain = load i64, ptr %job->grain
  %tasks = load i64, ptr %job->tasks
  %offset = mul i64 %number, %grain
  %task = add i64 %first, %offset
  %clamped = call i64 @llvm.umin.i64(i64 %task, i64 %tasks)
  ret i64 %clamped
}

define internal i1 @change_state(ptr %seat, i32 %from, i32 %to) nounwind {
  %exchange = cmpxchg ptr %seat->state, i32 %from, i32 %to acq_rel acquire
  %changed = extractvalue { i32, i1 } %exchange, 1
  ret i1 %changed
}

; Waits a short while for a seat to leave a state. False if it has not.
define internal i1 @spin_while(ptr %seat, i32 %state) nounwind {
  %start = call i64 @microseconds()
  br label %look
look:
  %current = load atomic i32, ptr %seat->state acquire, align 4
  %same = icmp eq i32 %current, %state
  br i1 %same, label %wait, label %changed
wait:
  call void @relax()
  %now = call i64 @microseconds()
  %waited = sub i64 %now, %start
  %eager = icmp ult i64 %waited, $EAGER_MICROSECONDS
  br i1 %eager, label %look, label %give_way
give_way:
  ; The thread that this one waits for may be in line for the same core.
  call i32 @$yield()
  %patient = icmp ult i64 %waited, $SPIN_MICROSECONDS
  br i1 %patient, label %look, label %unchanged
changed:
  ret i1 true
unchanged:
  ret i1 false
}

#include "capture/runtimes/python/waits.h"

#include "base/hash.h"
#include "capture/runtimes/python/futures.h"
#include "capture/runtimes/python/locks.h"
#include "capture/runtimes/python/resources.h"

#define FUTURES "concurrent/futures/_base.py"
#define THREADING "/threading.py"
#define RESULT_ADVICE \
    "call the function directly, continue in add_done_callback(), or submit to another executor"
#define SIGNAL_ADVICE "do this waiting on a thread of its own, not in a task"
#define LOCK_ADVICE "let the holder release this lock before it waits"

enum wait_subject {
    ON_FUTURES, /* in the variable that the call names */
    ON_SIGNAL,  /* `self`, which another thread sets, fills or releases */
    ON_FLAG,    /* the same, but trying again moves no data */
    ON_TASK,    /* of an event loop that the thread runs */
    ON_JOB,     /* of multiprocessing.pool */
    ON_IMPORT,
    ON_THREAD,
    ON_PROCESS,
};

/* Functions of the standard library. Of those that a thread is in, the outermost counts. */
static const struct python_call {
    const char *file, *function;
    enum wait_kind kind;
    enum wait_subject subject;
    const char *variable, *detail, *advice;
} calls[] = {
    {FUTURES, "Future.result", WAIT_RESULT, ON_FUTURES, "self", "Future.result()", RESULT_ADVICE},
    {FUTURES, "Future.exception", WAIT_RESULT, ON_FUTURES, "self", "Future.exception()",
     RESULT_ADVICE},
    {FUTURES, "wait", WAIT_ALL, ON_FUTURES, "fs", "concurrent.futures.wait()", RESULT_ADVICE},
    {FUTURES, "as_completed", WAIT_ANY, ON_FUTURES, "pending", "as_completed()", RESULT_ADVICE},
    {"/asyncio/base_events.py", "BaseEventLoop.run_until_complete", WAIT_RESULT, ON_TASK, "future",
     "asyncio.run()", "give this event loop an executor other than the one that it runs on"},
    {THREADING, "Event.wait", WAIT_CONDVAR, ON_FLAG, "self", "Event.wait()", SIGNAL_ADVICE},
    {THREADING, "Condition.wait", WAIT_CONDVAR, ON_SIGNAL, "self", "Condition.wait()",
     SIGNAL_ADVICE},
    {THREADING, "Semaphore.acquire", WAIT_SEMAPHORE, ON_SIGNAL, "self", "Semaphore.acquire()",
     "acquire the semaphore before submit(), not in the task"},
    {THREADING, "Barrier.wait", WAIT_BARRIER, ON_SIGNAL, "self", "Barrier.wait()",
     "give each party of the barrier a thread of its own"},
    {THREADING, "Thread.join", WAIT_JOIN, ON_THREAD, "self", "Thread.join()", SIGNAL_ADVICE},
    {"/queue.py", "Queue.get", WAIT_CONDVAR, ON_SIGNAL, "self", "Queue.get()", SIGNAL_ADVICE},
    {"/queue.py", "Queue.join", WAIT_CONDVAR, ON_SIGNAL, "self", "Queue.join()", SIGNAL_ADVICE},
    {"/queue.py", "Queue.put", WAIT_ROOM, ON_SIGNAL, "self", "Queue.put()",
     "run the queue's consumer on a thread of its own"},
    {"/multiprocessing/pool.py", "ApplyResult.wait", WAIT_RESULT, ON_JOB, "self",
     "AsyncResult.get()", "call the function directly, or give it to another pool"},
    {"importlib._bootstrap>", "_ModuleLock.acquire", WAIT_LOCK, ON_IMPORT, "self", "import",
     "wait for other threads in a function, not while the module is being imported"},
    {"/subprocess.py", "Popen.wait", WAIT_SYSTEM, ON_PROCESS, "self", "Popen.wait()",
     "run slow commands in an executor of their own"},
};

/* One thread's wait, while it is worked out. */
struct python_waiter {
    struct py_search *search;
    struct py_heap *heap;
    const struct py_thread *thread;
    struct wait *wait;
    uint64_t attempt;
};

static const struct python_call *find_call(const struct py_frame *frames,
                                           const struct py_frame **in)
{
    const struct python_call *found = NULL;
    for (const struct py_frame *frame = frames; frame && frame->code->in_stdlib;
         frame = frame->outer) {
        FOR_EACH(call, calls, COUNT_OF(calls)) {
            if (py_frame_runs(frame, call->file, call->function)) {
                found = call;
                *in = frame;
            }
        }
    }
    return found;
}

static bool is_inside(const struct py_frame *frames, const char *fragment)
{
    for (const struct py_frame *frame = frames; frame && frame->code->in_stdlib;
         frame = frame->outer)
        if (strstr(frame->code->file, fragment) || strstr(frame->code->name, fragment))
            return true;
    return false;
}

/* What a task has done so far may be kept in the objects that its variables refer to. */
static uint64_t hash_objects(struct py_heap *heap, const struct py_frame *frame, uint64_t hash)
{
    enum { PARTS_LIMIT = 32 };
    struct py_items locals = py_slots(heap, frame, PY_LOCALS);
    for (size_t i = 0; i < locals.count; i++) {
        py_ref parts[PARTS_LIMIT], object = py_slot_item(heap, locals, i);
        size_t count = py_parts(heap, object, parts, PARTS_LIMIT);
        hash = hash_number(hash, py_items(heap, object).count);
        FOR_EACH(part, parts, count)
            hash = hash_number(py_hash_value(heap, *part, hash), py_items(heap, *part).count);
    }
    return hash;
}

/* A loop that sleeps and comes back with every variable as it was has got nowhere. */
static uint64_t hash_variables(struct py_heap *heap, const struct py_frame *frame)
{
    uint64_t hash =
        frame && !frame->code->is_library ? hash_objects(heap, frame, HASH_SEED) : HASH_SEED;
    for (; frame; frame = frame->outer)
        hash = py_hash_locals(heap, frame, hash_number(hash, frame->position));
    return hash;
}

/* A new future often has the address of the last, and so does all that it holds. What tells a new
 * wait from the old one is whether those who do the work have run. */
static uint64_t hash_providers(const struct need *need, const struct thread *waiter, uint64_t hash)
{
    if (!need)
        return 0;
    const struct thread *thread = need->pool ? need->pool->workers : need->thread;
    for (; thread; thread = need->pool ? thread->next : NULL)
        if (!thread->pool || thread->pool != waiter->pool)
            hash = hash_number(hash, thread->kernel.wakeups);
    for (const struct need *part = need->parts; part; part = part->next)
        hash = hash_providers(part, waiter, hash);
    return hash;
}

static void set_need(struct python_waiter *waiter, struct need *need, uint64_t subject)
{
    waiter->wait->need = need;
    waiter->attempt =
        hash_providers(need, waiter->thread->facts->thread, hash_number(HASH_SEED, subject));
}

static void wait_for_futures(struct python_waiter *waiter, const struct py_frame *frame,
                             py_ref futures)
{
    struct py_heap *heap = waiter->heap;
    struct wait *wait = waiter->wait;
    /* With FIRST_EXCEPTION too, any one of them may end the wait. */
    if (wait->kind == WAIT_ALL &&
        !py_string_is(heap, py_local(heap, frame, "return_when"), "ALL_COMPLETED"))
        wait->kind = WAIT_ANY;
    if (is_inside(frame, "Executor.map.")) {
        wait->detail = "Executor.map()";
        wait->advice = "use the built-in map(), or map() of another executor";
    }

    struct py_awaited awaited = {.waiter = waiter->thread};
    py_await(waiter->search, &awaited, futures);
    set_need(
        waiter,
        py_awaited_need(waiter->search, &awaited, wait->kind == WAIT_ANY ? NEED_ANY : NEED_ALL),
        awaited.count);

    py_ref callbacks = py_attribute(heap, futures, "_done_callbacks");
    if (py_closure_variable(heap, py_item(heap, py_items(heap, callbacks), 0), "source_loop") ||
        (wait->need && wait->need->pool && wait->need->pool->is_event_loop)) {
        wait->detail = "run_coroutine_threadsafe().result()";
        wait->advice = "make this function a coroutine and await the call";
    }
}

static struct need *thread_need(struct py_search *search, py_ref object)
{
    pid_t tid = py_count(search->heap, py_attribute(search->heap, object, "_native_id"));
    struct thread *joined = snapshot_thread(search->snapshot, tid);
    return joined ? need_thread(search->snapshot, joined, NULL) : NULL;
}

/* A new object often has the address of the last, so only an old one is known to be the same. */
static bool outlives_task(const struct python_waiter *waiter, const struct py_frame *call,
                          py_ref object)
{
    enum { GLOBALS_LIMIT = 4096 };
    struct py_heap *heap = waiter->heap;
    struct py_items globals = py_dict_values(heap, call->outer ? py_globals(heap, call->outer) : 0);
    for (size_t i = 0; i < MIN(globals.count, GLOBALS_LIMIT); i++)
        if (py_item(heap, globals, i) == object)
            return true;
    return py_item_was_given(heap, waiter->thread->loop.item, object);
}

static void describe(struct wait *wait, const struct python_call *call)
{
    wait->kind = call->kind;
    wait->detail = call->detail;
    wait->advice = call->advice;
}

static void wait_in_call(struct python_waiter *waiter, const struct python_call *call,
                         const struct py_frame *frame)
{
    struct py_search *search = waiter->search;
    struct py_heap *heap = waiter->heap;
    struct wait *wait = waiter->wait;
    py_ref subject = py_local(heap, frame, call->variable);
    describe(wait, call);
    /* The whole timeout, where the kernel knows only what is left of it. */
    double seconds;
    if (py_number(heap, py_local(heap, frame, "timeout"), &seconds))
        wait->expires = seconds < ENDLESS_TIMEOUT_S;

    if (call->subject == ON_FUTURES) {
        wait_for_futures(waiter, frame, subject);
    } else if (call->subject == ON_JOB) {
        set_need(waiter, py_job_need(search, subject), 0);
    } else if (call->subject == ON_IMPORT) {
        wait->need = py_import_need(search, subject);
    } else if (call->subject == ON_THREAD) {
        wait->need = thread_need(search, subject);
        waiter->attempt = wait->need ? wait->need->thread->tid : 0;
    } else if (call->subject == ON_PROCESS) {
        waiter->attempt = py_count(heap, py_attribute(heap, subject, "pid"));
    } else {
        set_need(waiter, py_signal_need(search, waiter->thread, subject), subject);
        if (!wait->need && call->subject == ON_FLAG && wait->expires &&
            outlives_task(waiter, frame, subject))
            waiter->attempt = hash_variables(heap, frame->outer);
    }
}

/* The program's main loop may serve anybody, but a worker's runs for the sake of one task. */
static void wait_in_loop(struct python_waiter *waiter, const struct python_call *call,
                         const struct py_frame *frame)
{
    struct wait *wait = waiter->wait;
    if (waiter->thread->loop.in_task && wait->kind == WAIT_POLL)
        wait->need = py_future_need(waiter->search, waiter->thread,
                                    py_local(waiter->heap, frame, call->variable));
    if (wait->need)
        describe(wait, call);
}

static void wait_in_primitive(struct python_waiter *waiter)
{
    struct py_search *search = waiter->search;
    struct wait *wait = waiter->wait;
    py_ref subject = py_called_primitive(waiter->heap, waiter->thread);
    if (py_is(waiter->heap, subject, "_multiprocessing.SemLock")) {
        wait->kind = WAIT_SEMAPHORE;
        wait->detail = "a semaphore that is shared with other processes";
        wait->need = need_new(search->snapshot, NEED_OUTSIDE);
    } else if (py_is_lock(waiter->heap, subject)) {
        describe(wait, &(struct python_call){
                           .kind = WAIT_LOCK, .detail = "Lock.acquire()", .advice = LOCK_ADVICE});
        wait->need = py_lock_need(search, waiter->thread, subject)
                         ?: py_signal_need(search, waiter->thread, subject);
    } else if (subject) {
        describe(wait, &(struct python_call){.kind = WAIT_CONDVAR,
                                             .detail = "SimpleQueue.get()",
                                             .advice = SIGNAL_ADVICE});
        set_need(waiter, py_signal_need(search, waiter->thread, subject), subject);
    }
}

/* A library's lock on a file or in a server has nothing to wait on, so its acquire() sleeps and
 * tries again. Its own variables count the tries, and only those of its caller tell of progress. */
static bool wait_in_retried_lock(struct python_waiter *waiter)
{
    const struct py_frame *frame = waiter->thread->frames, *call = NULL;
    for (; frame && frame->code->is_library; frame = frame->outer)
        if (matches(frame->code->name, "*.acquire"))
            call = frame;
    if (!call)
        return false;
    describe(waiter->wait, &(struct python_call){.kind = WAIT_LOCK,
                                                 .detail = call->code->name,
                                                 .advice = LOCK_ADVICE});
    py_ref lock = py_local(waiter->heap, call, "self");
    struct need *holder = py_named_lock_need(waiter->search, lock);
    double seconds;
    bool gives_up = py_number(waiter->heap, py_local(waiter->heap, call, "timeout"), &seconds) &&
                    seconds >= 0 && seconds < ENDLESS_TIMEOUT_S;
    waiter->wait->need =
        holder && !gives_up ? holder : need_new(waiter->search->snapshot, NEED_OUTSIDE);
    waiter->attempt = hash_variables(waiter->heap, frame);
    return true;
}

static const char *sleep_advice(enum py_loop_kind loop)
{
    if (loop == PY_EVENT_LOOP)
        return "use await asyncio.sleep(), or make the call in asyncio.to_thread()";
    return loop == PY_HELPER
               ? "make the function `async def`, and use await asyncio.sleep()"
               : "resubmit the task from a threading.Timer, or sleep in an executor of its own";
}

/* `while not future.done(): time.sleep(...)`, here or in a helper. A task that can see its own
 * future sees its siblings' too, and those are not what it waits for. */
static void wait_in_sleep(struct python_waiter *waiter)
{
    struct py_heap *heap = waiter->heap;
    struct wait *wait = waiter->wait;
    const struct py_frame *frames = waiter->thread->frames;
    wait->detail = "time.sleep()";
    wait->advice = sleep_advice(waiter->thread->loop.kind);
    struct py_awaited held = {.waiter = waiter->thread};
    for (const struct py_frame *frame = frames; frame && !frame->code->in_stdlib && !held.count;
         frame = frame->outer) {
        struct py_items locals = py_slots(heap, frame, PY_LOCALS);
        for (size_t i = 0; i < locals.count; i++)
            py_await(waiter->search, &held, py_slot_item(heap, locals, i));
    }
    if (held.count && !held.has_own)
        set_need(waiter, py_awaited_need(waiter->search, &held, NEED_ANY), held.count);
    if (wait->need)
        wait->advice = RESULT_ADVICE;
    else
        waiter->attempt = hash_variables(heap, frames);
}

/* A semaphore that a queued task will release is a signal, and no store of permits. */
static void wait_for_resource(struct python_waiter *waiter)
{
    const struct py_frame *frame = waiter->wait->need ? NULL : waiter->thread->frames;
    while (frame && frame->code->is_library &&
           !py_follow_borrowing(waiter->search, waiter->thread, frame))
        frame = frame->outer;
}

static void explain(struct python_waiter *waiter)
{
    const struct py_frame *frames = waiter->thread->frames, *frame = NULL;
    struct wait *wait = waiter->wait;
    const struct python_call *call = find_call(frames, &frame);
    bool on_futex = wait->object || wait->kind == WAIT_NONE;
    if (call && call->subject == ON_TASK)
        wait_in_loop(waiter, call, frame);
    else if (call && (on_futex || call->subject == ON_PROCESS))
        wait_in_call(waiter, call, frame);
    else if (on_futex)
        wait_in_primitive(waiter);
    else if (wait->kind == WAIT_SLEEP && !wait_in_retried_lock(waiter) &&
             waiter->thread->loop.in_task)
        wait_in_sleep(waiter);
    else if (wait->fd >= 0)
        wait->need = py_socket_need(waiter->search, waiter->thread);
    if (on_futex)
        wait_for_resource(waiter);

    if (waiter->thread->loop.kind == PY_EVENT_LOOP && wait_is_io(wait->kind))
        wait->advice = "await an asynchronous client, or make the call in asyncio.to_thread()";
}

void py_read_waits(struct py_search *search)
{
    struct py_heap *heap = search->heap;
    struct py_process *process = search->process;
    ID_TABLE_FOR_EACH(struct py_thread, thread, &process->threads) {
        if (!thread->facts->wants_wait || !py_thread_frames(process, thread))
            continue;
        struct python_waiter waiter = {search, heap, thread, &thread->facts->thread->wait, 0};
        explain(&waiter);
        /* Tasks that are all alike differ only in their place in the queue. */
        if (waiter.attempt)
            thread->facts->attempt =
                hash_number(waiter.attempt, py_queue_position(heap, thread->loop.queue));
    }
    py_find_borrowers(search);
}

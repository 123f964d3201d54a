#include "runtimes/python/waits.h"

#include "base/hash.h"
#include "base/macros.h"
#include "runtimes/python/futures.h"
#include "runtimes/python/locks.h"

#include <utlist.h>

#define FUTURES "concurrent/futures/_base.py"
#define THREADING "/threading.py"
#define RESULT_ADVICE \
    "call the function directly, continue in add_done_callback(), or submit to another executor"
#define SIGNAL_ADVICE "do this waiting on a thread of its own, not in a task"

static const char POLLING[] =
    "each worker sleeps again and again while it holds an unfinished future";
static const char RETRYING[] = "each worker tries its wait again whenever it times out";

enum subject {
    ON_FUTURES, /* in the variable that the call names */
    ON_SIGNAL,  /* `self`, which another thread sets, fills or releases */
    ON_FLAG,    /* the same, but trying again moves no data */
    ON_TASK,    /* of an event loop that the thread runs */
    ON_THREAD,
    ON_PROCESS,
};

/* Functions of the standard library. Of those that a thread is in, the outermost counts. */
static const struct call {
    const char *file, *function;
    enum wait_kind kind;
    enum subject subject;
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
    {"/subprocess.py", "Popen.wait", WAIT_SYSTEM, ON_PROCESS, "self", "Popen.wait()",
     "run slow commands in an executor of their own"},
};

/* One thread's wait, while it is worked out. */
struct question {
    struct py_inquiry *inquiry;
    struct py_thread *thread;
    struct wait *wait;
    struct py_attempt attempt;
};

static const struct call *find_call(const struct py_frame *frames, const struct py_frame **in)
{
    const struct call *found = NULL;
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

static void wait_for_futures(struct question *question, const struct py_frame *frame,
                             py_ref futures)
{
    struct py_heap *heap = question->inquiry->heap;
    struct wait *wait = question->wait;
    /* With FIRST_EXCEPTION too, any one of them may end the wait. */
    if (wait->kind == WAIT_ALL &&
        !py_string_is(heap, py_local(heap, frame, "return_when"), "ALL_COMPLETED"))
        wait->kind = WAIT_ANY;
    if (is_inside(frame, "Executor.map.")) {
        wait->detail = "Executor.map()";
        wait->advice = "use the built-in map(), or map() of another executor";
    }
    py_ref callbacks = py_attribute(heap, futures, "_done_callbacks");
    if (py_closure_variable(heap, py_item(heap, py_items(heap, callbacks), 0), "source_loop")) {
        wait->detail = "run_coroutine_threadsafe().result()";
        wait->advice = "make this function a coroutine and await the call";
    }

    struct py_awaited awaited = {.waiter = question->thread};
    py_await(question->inquiry, &awaited, futures);
    wait->need =
        py_awaited_need(question->inquiry, &awaited, wait->kind == WAIT_ANY ? NEED_ANY : NEED_ALL);
    if (wait->need)
        question->attempt = (struct py_attempt){.subject = awaited.first, .futures = awaited.count};
}

static struct need *thread_need(struct py_inquiry *inquiry, py_ref object)
{
    struct snapshot *snapshot = inquiry->look->snapshot;
    pid_t tid = py_count(inquiry->heap, py_attribute(inquiry->heap, object, "_native_id"));
    struct thread *joined = snapshot_thread(snapshot, tid);
    return joined ? need_thread(snapshot, joined, NULL) : NULL;
}

/* A new object often has the address of the last, so only an old one is known to be the same. */
static bool outlives_task(const struct question *question, const struct py_frame *call,
                          py_ref object)
{
    struct py_heap *heap = question->inquiry->heap;
    return py_work_was_given(heap, question->thread->item, object) ||
           (call->outer && py_is_global(heap, call->outer, object));
}

static void wait_in_call(struct question *question, const struct call *call,
                         const struct py_frame *frame)
{
    struct py_inquiry *inquiry = question->inquiry;
    struct wait *wait = question->wait;
    py_ref subject = py_local(inquiry->heap, frame, call->variable);
    wait->kind = call->kind;
    wait->detail = call->detail;
    wait->advice = call->advice;
    /* The whole timeout, where the kernel knows only what is left of it. */
    double seconds;
    if (py_number(inquiry->heap, py_local(inquiry->heap, frame, "timeout"), &seconds))
        wait->expires = seconds < ENDLESS_TIMEOUT_S;

    if (call->subject == ON_FUTURES) {
        wait_for_futures(question, frame, subject);
        return;
    }
    if (call->subject == ON_THREAD)
        wait->need = thread_need(inquiry, subject);
    else if (call->subject != ON_PROCESS)
        wait->need = py_signal_need(inquiry, question->thread, subject);
    if (call->subject == ON_PROCESS)
        question->attempt.subject =
            py_count(inquiry->heap, py_attribute(inquiry->heap, subject, "pid"));
    else if (call->subject == ON_THREAD)
        question->attempt.subject = wait->need ? wait->need->thread->tid : 0;
    else if (wait->need ||
             (call->subject == ON_FLAG && wait->expires && outlives_task(question, frame, subject)))
        question->attempt.subject = subject;
}

/* The program's main loop may serve anybody, but a worker's runs for the sake of one task. */
static void wait_in_loop(struct question *question, const struct call *call,
                         const struct py_frame *frame)
{
    struct py_inquiry *inquiry = question->inquiry;
    struct wait *wait = question->wait;
    if (question->thread->executor && wait->kind == WAIT_POLL)
        wait->need =
            py_task_need(inquiry, question->thread, py_local(inquiry->heap, frame, call->variable));
    if (wait->need) {
        wait->kind = call->kind;
        wait->detail = call->detail;
        wait->advice = call->advice;
    }
}

static void wait_in_primitive(struct question *question)
{
    struct py_inquiry *inquiry = question->inquiry;
    struct wait *wait = question->wait;
    py_ref subject = py_called_primitive(inquiry, question->thread);
    if (!subject)
        return;
    bool lock = py_is_lock(inquiry->heap, subject);
    wait->kind = lock ? WAIT_LOCK : WAIT_CONDVAR;
    wait->detail = lock ? "Lock.acquire()" : "SimpleQueue.get()";
    wait->advice = lock ? "let the holder release this lock before it waits" : SIGNAL_ADVICE;
    wait->need = lock ? py_lock_need(inquiry, question->thread, subject) : NULL;
    if (!wait->need)
        wait->need = py_signal_need(inquiry, question->thread, subject);
    /* Workers that take turns with a lock are seen to wait for it again and again. */
    if (wait->need && !lock)
        question->attempt.subject = subject;
}

/* A loop that sleeps and comes back with every variable as it was has got nowhere. */
static uint64_t hash_variables(struct py_inquiry *inquiry, const struct py_frame *frame)
{
    uint64_t hash = HASH_SEED;
    for (; frame; frame = frame->outer) {
        hash = hash_number(hash, frame->position);
        struct py_items locals = py_slots(inquiry->reader, frame, PY_LOCALS);
        for (size_t i = 0; i < locals.count; i++) {
            py_ref value = py_slot_item(inquiry->heap, locals, i);
            double number = 0; /* a new one often has the address of the last */
            py_number(inquiry->heap, value, &number);
            hash = hash_bytes(hash_number(hash, value), &number, sizeof number);
        }
    }
    return hash;
}

/* `while not future.done(): time.sleep(...)`, here or in a helper. A task that can see its own
 * future sees its siblings' too, and those are not what it waits for. */
static void wait_in_sleep(struct question *question)
{
    struct py_inquiry *inquiry = question->inquiry;
    struct wait *wait = question->wait;
    wait->detail = "time.sleep()";
    wait->advice = "resubmit the task from a threading.Timer, or sleep in an executor of its own";
    struct py_awaited held = {.waiter = question->thread};
    for (const struct py_frame *frame = question->thread->frames;
         frame && !frame->code->in_stdlib && !held.count; frame = frame->outer) {
        struct py_items locals = py_slots(inquiry->reader, frame, PY_LOCALS);
        for (size_t i = 0; i < locals.count; i++)
            py_await(inquiry, &held, py_slot_item(inquiry->heap, locals, i));
    }
    if (held.count && !held.has_own)
        wait->need = py_awaited_need(inquiry, &held, NEED_ANY);
    if (wait->need)
        question->attempt = (struct py_attempt){.subject = held.first, .futures = held.count};
    else
        question->attempt.subject = hash_variables(inquiry, question->thread->frames);
}

static void explain(struct question *question)
{
    const struct py_frame *frames = question->thread->frames, *frame = NULL;
    struct wait *wait = question->wait;
    const struct call *call = find_call(frames, &frame);
    bool on_futex = wait->object || wait->kind == WAIT_NONE;
    if (call && call->subject == ON_TASK)
        wait_in_loop(question, call, frame);
    else if (call && (on_futex || call->subject == ON_PROCESS))
        wait_in_call(question, call, frame);
    else if (on_futex)
        wait_in_primitive(question);
    else if (wait->kind == WAIT_SLEEP && question->thread->executor)
        wait_in_sleep(question);
    else if (wait->fd >= 0)
        wait->need = py_socket_need(question->inquiry, question->thread);

    if (!wait->need && on_futex && is_inside(frames, "/multiprocessing/"))
        wait->need = need_new(question->inquiry->look->snapshot, NEED_OUTSIDE);
}

static bool is_same_attempt(struct py_heap *heap, const struct py_attempt *before,
                            const struct py_attempt *now)
{
    if (!before->subject || before->futures != now->futures)
        return false;
    return now->futures ? py_future_state(heap, before->subject) != PY_OVER
                        : before->subject == now->subject;
}

static void resume_attempt(struct question *question)
{
    const struct py_attempt *before = &question->thread->attempt;
    *question->wait = before->wait;
    question->attempt = *before;
    struct py_awaited awaited = {.waiter = question->thread};
    if (before->futures)
        py_await(question->inquiry, &awaited, before->subject);
    question->wait->need = py_awaited_need(question->inquiry, &awaited, NEED_ANY);
}

void py_explain_wait(struct py_inquiry *inquiry, struct py_thread *thread)
{
    struct thread *native = thread->memo.thread;
    struct wait *wait = &native->wait;
    struct question question = {inquiry, thread, wait, {0}};
    inquiry->met_movement = false;
    if (thread->attempt.looks_between_tries && native->activity == ACTIVITY_BLOCKED)
        resume_attempt(&question);
    else if (wait->kind != WAIT_NONE || py_is_waiting(inquiry->census, native))
        explain(&question);

    /* Where tasks come and go, the same address may be another future by now. */
    thread->marks_time = wait->expires && !inquiry->met_movement &&
                         (thread->memo.woke || thread->attempt.wait.repeats) &&
                         is_same_attempt(inquiry->heap, &thread->attempt, &question.attempt);
    /* A loop that sleeps for no known reason may compute as well, which its CPU time must tell. */
    wait->repeats = thread->marks_time && (wait->need || wait->kind != WAIT_SLEEP);
    /* One sleep says nothing of what the task means to do next. */
    if (wait->kind == WAIT_SLEEP && !wait->repeats)
        wait->need = NULL;
    if (wait->kind == WAIT_SLEEP && wait->need)
        wait->advice = RESULT_ADVICE;
    if (wait->repeats && wait->need)
        wait->need->inferred_from = wait->kind == WAIT_SLEEP ? POLLING : RETRYING;

    thread->attempt = question.attempt;
    thread->attempt.wait = *wait;
    thread->attempt.wait.need = NULL;
}

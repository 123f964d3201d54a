#include "pools/native/groups/idleness.h"

#include "base/macros.h"
#include "pools/native/words.h"

static const char TAKE_WORDS[] =
    "pop|dequeue|park|steal|do run one|get task|get job|get work|next task|next job|next work|"
    "take task|take job|take work|fetch task|fetch job|for work|for task|for tasks|for job|for "
    "jobs";
static const char QUEUE_WORDS[] = "queue|chan|channel|fifo|mailbox|inbox";
static const char LOOP_NAMES[] = "work|run|main|svc|operator|closure|idle|worker|loop";
static const char EVENT_LOOP_WORDS[] = "main context|main loop|event loop|uv run|event base";
static const char CONNECTION_WORDS[] = "connection|conn|client|session|peer";

static bool is_named_as_loop(const char *function)
{
    return own_name_is(function, LOOP_NAMES) ||
           own_name_has_words(function, "worker loop|work loop|worker main|worker thread|thread "
                                        "main|thread loop|main loop|run loop");
}

/* Nothing but the loop's own code stands between the thread's start and the wait. */
static bool waits_in_loop_itself(const struct anatomy *anatomy)
{
    return anatomy->caller == anatomy->loop || is_named_as_loop(anatomy->caller->function);
}

static bool is_all_library(const struct anatomy *anatomy)
{
    for (const struct frame *frame = anatomy->caller; frame <= anatomy->loop; frame++)
        if (!frame->library)
            return false;
    return true;
}

/* An event loop calls its backend through a pointer. A task may also run a loop of its own. */
static enum idleness of_event_loop(const struct anatomy *anatomy, struct circumstances around)
{
    bool is_backend =
        anatomy->task == anatomy->caller && anatomy->task->module != anatomy->loop->module;
    return anatomy->runs_user_task && !is_backend && around.named_as_pool ? IDLENESS_BLOCKED
                                                                          : IDLENESS_IDLE;
}

/* A ticker, or a thread of its own for each connection: neither has a queue behind it. */
static enum idleness of_loner(const struct anatomy *anatomy, struct circumstances around)
{
    if (around.named_as_pool)
        return around.wait == WAIT_SLEEP && anatomy->caller->function &&
                       waits_in_loop_itself(anatomy) && !anatomy->caller->inlined
                   ? IDLENESS_LIKELY
                   : IDLENESS_BLOCKED;
    bool per_connection =
        around.wait != WAIT_SLEEP && name_has_words(anatomy->loop->function, CONNECTION_WORDS);
    if (per_connection || is_all_library(anatomy))
        return IDLENESS_IDLE;
    if (anatomy->calls > 1)
        return IDLENESS_BLOCKED;
    return anatomy->loop->function ? IDLENESS_IDLE : IDLENESS_LIKELY;
}

static bool takes(const struct frame *caller, const struct frame *outer)
{
    return frames_have_words(caller, outer, TAKE_WORDS) || own_name_is(caller->function, "take") ||
           (name_has_words(caller->function, QUEUE_WORDS) &&
            own_name_has_words(caller->function, "take|receive|recv|get|next|read|wait"));
}

/* What looks like a task is the loop behind a program's own wrapper of threads, and so is a task
 * that does nothing but serve a queue. */
static enum idleness of_task(const struct anatomy *anatomy, struct circumstances around)
{
    const struct frame *task = anatomy->task;
    bool serves = frames_have_words(MAX(task - 2, anatomy->caller), task, "dequeue");
    bool is_loop = is_named_as_loop(task->function) &&
                   (serves || (!anatomy->named_as_pool && anatomy->loop == task + 1));
    bool signalled = around.wait == WAIT_CONDVAR || around.wait == WAIT_SEMAPHORE;
    return is_loop && signalled && takes(anatomy->caller, task) ? IDLENESS_LIKELY
                                                                : IDLENESS_BLOCKED;
}

/* A wait that a queue could be made of. */
static enum idleness of_signal(const struct anatomy *anatomy, struct circumstances around)
{
    enum { LOOP_AND_TAKE = 2 };
    const struct frame *caller = anatomy->caller, *loop = anatomy->loop;
    if (anatomy_is_giving(anatomy))
        return IDLENESS_BLOCKED;
    /* Deep down, and each on an object of its own, they wait for replies whatever the names say. */
    if ((takes(caller, loop) && (around.shared || anatomy->calls <= LOOP_AND_TAKE)) ||
        (caller < loop && takes(loop - 1, loop - 1)))
        return IDLENESS_IDLE;
    if (caller->function && waits_in_loop_itself(anatomy))
        return caller->file ? IDLENESS_IDLE : IDLENESS_LIKELY; /* a handler may be inlined */
    if (around.dispatches || is_all_library(anatomy))
        return IDLENESS_LIKELY;
    bool shallow = anatomy->calls == 1 ||
                   (around.shared && (anatomy->calls <= LOOP_AND_TAKE || around.at_home));
    return !caller->function && shallow ? IDLENESS_LIKELY : IDLENESS_BLOCKED;
}

enum idleness idleness_of(const struct anatomy *anatomy, struct circumstances around)
{
    if (around.channel == CHANNEL_EVENTS ||
        (around.wait == WAIT_POLL &&
         frames_have_words(anatomy->stack->frames, anatomy->loop, EVENT_LOOP_WORDS)))
        return of_event_loop(anatomy, around);
    if (anatomy->task)
        return of_task(anatomy, around);
    switch (around.wait) {
    case WAIT_SLEEP:
        return of_loner(anatomy, around);
    case WAIT_READ:
    case WAIT_POLL:
        if (around.channel == CHANNEL_CONNECTION && !around.shared)
            return of_loner(anatomy, around);
        return of_signal(anatomy, around);
    case WAIT_CONDVAR:
    case WAIT_SEMAPHORE:
    case WAIT_FUTEX:
    case WAIT_BARRIER:
    case WAIT_SYSTEM:
        return of_signal(anatomy, around);
    default:
        return IDLENESS_BLOCKED;
    }
}

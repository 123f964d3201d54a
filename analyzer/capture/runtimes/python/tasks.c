#include "capture/runtimes/python/tasks.h"

#include "base/clock.h"
#include "base/hash.h"
#include "capture/runtimes/python/futures.h"
#include "capture/runtimes/python/lenders.h"
#include "capture/runtimes/python/reach.h"
#include "capture/runtimes/python/work.h"

#include <stdlib.h>
#include <utlist.h>

#define LOCKS "/asyncio/locks.py"
#define QUEUES "/asyncio/queues.py"
#define SIGNAL_ADVICE "do this waiting in a task of its own, which holds nothing"

/* Of those that a task is in, the outermost counts. */
static const struct py_async_call {
    const char *file, *function;
    enum wait_kind kind;
    enum { OF_OTHER, OF_PERMITS, OF_ITEMS, OF_CONSUMERS } subject;
    const char *detail, *advice;
} CALLS[] = {
    {"/asyncio/tasks.py", "sleep", WAIT_SLEEP, OF_OTHER, "asyncio.sleep()",
     "sleep in a task of its own, which holds nothing"},
    {LOCKS, "Lock.acquire", WAIT_LOCK, OF_PERMITS, "Lock.acquire()", NULL},
    {LOCKS, "Semaphore.acquire", WAIT_SEMAPHORE, OF_PERMITS, "Semaphore.acquire()", NULL},
    {LOCKS, "Event.wait", WAIT_CONDVAR, OF_OTHER, "Event.wait()", SIGNAL_ADVICE},
    {LOCKS, "Condition.wait", WAIT_CONDVAR, OF_OTHER, "Condition.wait()", SIGNAL_ADVICE},
    {QUEUES, "Queue.get", WAIT_CONDVAR, OF_ITEMS, "Queue.get()", SIGNAL_ADVICE},
    {QUEUES, "Queue.join", WAIT_CONDVAR, OF_CONSUMERS, "Queue.join()", SIGNAL_ADVICE},
    {QUEUES, "Queue.put", WAIT_ROOM, OF_CONSUMERS, "Queue.put()",
     "give the queue no maxsize, or put from a task that is not one of its workers"},
};

/* The tasks that loop over one queue. */
struct consumers {
    struct pool *pool;
    py_ref queue;
    struct py_backlog backlog;
};

struct task_reading {
    struct py_search *search;
    struct py_process *process;
    struct py_heap *heap;
    struct id_table sites;     /* by the hash of their frames */
    struct id_table consumers; /* by their queue */
    struct py_lenders lenders;
};

static bool is_due_soon(struct py_heap *heap, py_ref timer)
{
    double due;
    if (py_is(heap, timer, "uvloop.loop.TimerHandle"))
        return true; /* its time cannot be read, and so it may be */
    return py_is(heap, timer, "TimerHandle") && py_is_task(heap, timer) &&
           py_number(heap, py_attribute(heap, timer, "_when"), &due) &&
           (!target_is_live(heap->target) ||
            due < (double)monotonic_us() / 1e6 + ENDLESS_TIMEOUT_S);
}

static bool has_timer(struct py_heap *heap, struct py_items objects)
{
    for (size_t i = 0; i < objects.count && heap->reads_left > 0; i++)
        if (is_due_soon(heap, py_slot_item(heap, objects, i)))
            return true;
    return false;
}

/* Every kind of timeout keeps its timer, to cancel it: in a variable, or in a block's subject. */
static void describe_frame(struct py_reader *reader, struct py_site *site,
                           const struct py_frame *frame, int at)
{
    struct py_heap *heap = &reader->heap;
    site->expires |= frame->code->is_library && has_timer(heap, py_slots(heap, frame, PY_LOCALS));
    uint8_t slots[PY_BLOCKS_LIMIT];
    size_t count = py_find_open_blocks(reader, frame, slots);
    for (size_t i = 0; i < count && site->block_count < PY_BLOCKS_LIMIT; i++) {
        site->blocks[site->block_count].frame = at;
        site->blocks[site->block_count++].slot = slots[i];
        py_ref parts[PY_BLOCKS_LIMIT * 2], subject = py_block_subject(heap, frame, slots[i]);
        size_t part_count = py_parts(heap, subject, parts, COUNT_OF(parts));
        FOR_EACH(part, parts, part_count)
            site->expires |= is_due_soon(heap, *part);
    }
    if (py_consumed_queue(heap, frame))
        site->loop_at = at;
}

/* The event loop's own sock_recv() and the like are given the socket. */
static bool find_socket(struct py_heap *heap, const struct py_frame *frame, int *fd)
{
    return py_leads_to_socket(heap, py_local(heap, frame, "sock") ?: py_self(heap, frame), fd);
}

static void describe_site(struct task_reading *reading, const struct py_task *task)
{
    struct py_reader *reader = &reading->process->reader;
    struct py_site *site = task->site;
    *site =
        (struct py_site){.stack = py_stack(reader, task->frames), .socket_at = -1, .loop_at = -1};
    bool in_stdlib = true, in_library = task->awaited;
    int at = 0, fd;
    for (const struct py_frame *frame = task->frames; frame; frame = frame->outer, at++) {
        describe_frame(reader, site, frame, at);
        in_stdlib &= frame->code->in_stdlib;
        in_library &= frame->code->is_library;
        FOR_EACH(call, CALLS, in_stdlib ? COUNT_OF(CALLS) : 0) {
            if (py_frame_runs(frame, call->file, call->function)) {
                site->call = call;
                site->call_at = at;
            }
        }
        if (in_library && site->socket_at < 0 && find_socket(reading->heap, frame, &fd))
            site->socket_at = at;
    }
    const struct py_async_call *call = site->call;
    if (call && (call->kind == WAIT_SLEEP || call->subject != OF_OTHER))
        site->socket_at = -1;
    if (task->awaited && site->socket_at < 0 && (!call || call->kind != WAIT_SLEEP))
        py_describe_borrowing(reader, task, call ? call->kind : WAIT_NONE,
                              call && call->subject == OF_ITEMS);
}

/* Since 3.12 a task keeps only its number, until somebody asks for its name. */
static struct thread *add_coroutine(struct task_reading *reading, py_ref task)
{
    static const char UNNAMED[] = "Task-";
    enum { NAME_AFTER_AWAITED = 2 * sizeof(py_ref), NUMBERS = 1000000 };
    struct py_heap *heap = reading->heap;
    py_ref given = py_field(heap, task, heap->layout.task_awaited + NAME_AFTER_AWAITED);
    const char *name = py_string(heap, reading->process->reader.arena, given);
    int number = py_count(heap, given);
    if (name && strncmp(name, UNNAMED, strlen(UNNAMED)) == 0) {
        number = (int)strtol(name + strlen(UNNAMED), NULL, 10);
        name = NULL;
    }
    /* A new task often has the address of the last. */
    uint64_t id = hash_text(hash_number(task, number), name);
    struct thread *coroutine = snapshot_add_coroutine(reading->search->snapshot, THREAD_ASYNC_TASK,
                                                      id, number ?: (int)(id % NUMBERS));
    coroutine->name = name;
    return coroutine;
}

static void read_task(struct task_reading *reading, struct py_task *task)
{
    struct py_heap *heap = reading->heap;
    if (!py_is_pending(heap, task->address) || py_is_part_of_a_task(heap, task->address))
        return;
    task->frames = py_task_frames(&reading->process->reader, task->address, &task->awaited);
    if (!task->frames)
        return;
    task->awaited = py_is_pending(heap, task->awaited) ? task->awaited : 0;
    uint64_t place = !task->awaited;
    for (const struct py_frame *frame = task->frames; frame; frame = frame->outer)
        place = (place ^ frame->code->identity) * HASH_SEED + frame->position;
    task->site = id_table_find(&reading->sites, place);
    if (!task->site) {
        task->site = ID_TABLE_GET(&reading->sites, place, struct py_site);
        describe_site(reading, task);
    }
    task->coroutine = add_coroutine(reading, task->address);
    task->coroutine->wait.kind = task->awaited ? WAIT_RESULT : WAIT_NONE;
    task->coroutine->stack = task->site->stack;
    task->coroutine->progress = place ^ task->awaited;
    py_note_borrower(&reading->lenders, task);
}

/* The queue, the event or the like whose method it is in. */
static py_ref called_object(struct py_heap *heap, const struct py_task *task)
{
    return task->site->call ? py_self(heap, py_task_frame(task, task->site->call_at)) : 0;
}

/* A server may have a queue for each of its clients, and only those with items in them matter. */
static struct consumers *consumers_of(struct task_reading *reading, py_ref queue, const char *name,
                                      bool is_idle)
{
    enum { EMPTY_POOLS_LIMIT = 16, POOLS_LIMIT = 1024 };
    struct consumers *consumers = id_table_find(&reading->consumers, queue);
    size_t count = id_table_count(&reading->consumers);
    if (consumers || !queue || !name || count >= POOLS_LIMIT ||
        (count >= EMPTY_POOLS_LIMIT && (is_idle || !py_queue(reading->heap, queue).length)))
        return consumers;
    consumers = ID_TABLE_GET(&reading->consumers, queue, struct consumers);
    consumers->queue = queue;
    struct pool *pool = consumers->pool =
        snapshot_add_pool(reading->search->snapshot, hash_text(queue, "asyncio.Queue"), name);
    pool->library = "asyncio.Queue";
    pool->stopgap = "start more worker tasks";
    pool->queued = py_queue_count(reading->heap, queue);
    pool->progress = py_queue_position(reading->heap, queue);
    return consumers;
}

static void join_pool(struct task_reading *reading, struct py_task *task)
{
    const struct py_site *site = task->site;
    const struct py_frame *loop = site->loop_at < 0 ? NULL : py_task_frame(task, site->loop_at);
    py_ref taken =
        site->call && site->call->subject == OF_ITEMS ? called_object(reading->heap, task) : 0;
    /* Reading a loop's code is slow, and a task that waits for the next item has named its queue.
     */
    bool takes_here = taken && py_task_frame(task, site->call_at)->outer == loop;
    py_ref queue = loop && !takes_here ? py_consumed_queue(reading->heap, loop) : taken;
    struct consumers *consumers =
        consumers_of(reading, queue, loop ? loop->code->name : NULL, queue == taken);
    if (!consumers)
        return;
    enum activity activity = ACTIVITY_BLOCKED;
    const char *why = "it awaits something other than its queue";
    if (!task->awaited) {
        activity = ACTIVITY_RUNNING;
        why = "it runs, or is about to";
    } else if (queue == taken) {
        activity = ACTIVITY_IDLE;
        why = "it awaits the next item of its queue";
    } else if (site->loop_at == 1 && site->call && site->call->kind == WAIT_SLEEP &&
               site->expires) {
        activity = ACTIVITY_IDLE;
        why = "its loop sleeps between items, to keep to a rate";
    }
    pool_add_worker(consumers->pool, task->coroutine, activity);
    task->coroutine->why = why;
}

/* A worker's future or event may have been sent along with an item that is still queued. */
static struct need *need_queued_item(struct task_reading *reading, const struct py_task *task)
{
    const py_ref signal = called_object(reading->heap, task) ?: task->awaited;
    ID_TABLE_FOR_EACH(struct consumers, consumers, &reading->consumers)
        if (consumers->pool->queued > 0 &&
            py_backlog_item_given(&consumers->backlog, reading->heap, consumers->queue, signal))
            return need_pool(reading->search->snapshot, consumers->pool,
                             "what each worker awaits was sent with an item that is still queued");
    return NULL;
}

static void wait_for_future(struct task_reading *reading, struct py_task *task)
{
    struct py_heap *heap = reading->heap;
    struct wait *wait = &task->coroutine->wait;
    const struct py_frame *frame = task->frames;
    /* asyncio.wait() and the task groups await a future of their own, in place of their tasks. */
    py_ref group = 0;
    if (py_frame_runs(frame, "/asyncio/tasks.py", "_wait"))
        group = py_local(heap, frame, "fs");
    else if (frame->code->is_library && strstr(frame->code->name, "aexit"))
        group = py_attribute(heap, py_self(heap, frame), "_tasks");
    wait->kind = group || py_is(heap, task->awaited, "_GatheringFuture") ? WAIT_ALL : WAIT_RESULT;
    wait->need = py_task_need(reading->search, group ?: task->awaited);
    if (wait->need)
        wait->advice = "give back what this task holds before it awaits other tasks";
}

static void read_wait(struct task_reading *reading, struct py_task *task)
{
    enum { SOCKETS_PER_SITE = 256 };
    struct py_site *site = task->site;
    struct thread *coroutine = task->coroutine;
    struct wait *wait = &coroutine->wait;
    const struct py_async_call *call = site->call;
    bool matters = task->holds || coroutine->pool;
    wait->expires |= site->expires;
    if (py_complete_borrowing(reading->search, task))
        return;
    if (call) {
        wait->kind = call->kind;
        wait->detail = call->detail;
        wait->advice = call->advice;
    } else {
        wait_for_future(reading, task);
    }
    if (call && call->subject == OF_CONSUMERS) {
        const struct consumers *consumers =
            id_table_find(&reading->consumers, called_object(reading->heap, task));
        wait->need = consumers ? need_pool(reading->search->snapshot, consumers->pool, NULL) : NULL;
    } else if (site->socket_at >= 0 && !wait->need) {
        *wait = (struct wait){.kind = WAIT_READ, .fd = -1, .expires = wait->expires};
        if (matters || site->sockets_read++ < SOCKETS_PER_SITE)
            find_socket(reading->heap, py_task_frame(task, site->socket_at), &wait->fd);
    } else if (matters && !wait->need && wait->kind != WAIT_SLEEP) {
        wait->need = need_queued_item(reading, task);
    }
    if (matters && !wait->need)
        wait->need = py_blocked_loop_need(reading->search, task->address);
}

/* A loop's next future often has the address of the last. Its variables tell that it has got on,
 * and so do the tasks that it awaits. Those end with it if it times out. */
static uint64_t follow_work(struct task_reading *reading, const struct py_task *task, int depth)
{
    enum { NESTING_LIMIT = 8 };
    const struct wait *wait = &task->coroutine->wait;
    uint64_t hash = hash_number(task->coroutine->id, task->coroutine->progress);
    for (const struct py_frame *frame = task->frames; frame; frame = frame->outer)
        if (!frame->code->is_library || wait->kind == WAIT_READ)
            hash = py_hash_locals(reading->heap, frame, hash);
    const struct need *need = wait->need && wait->need->parts ? wait->need->parts : wait->need;
    for (; need && depth < NESTING_LIMIT && reading->heap->reads_left > 0; need = need->next) {
        const struct py_task *child =
            need->task ? py_find_task(reading->process, need->task->id) : NULL;
        if (!child)
            continue;
        child->coroutine->wait.expires |= wait->expires;
        hash += follow_work(reading, child, depth + 1);
    }
    return hash;
}

static void release_consumers(void *consumers)
{
    py_backlog_deinit(&((struct consumers *)consumers)->backlog);
}

void py_read_tasks(struct py_search *search)
{
    struct py_process *process = search->process;
    struct task_reading reading = {search, process, search->heap, .lenders = {.search = search}};
    bool is_whole = py_list_tasks(process);
    FOR_EACH(task, process->tasks, process->task_count)
        read_task(&reading, task);
    PY_FOR_EACH_TASK(task, process)
    {
        join_pool(&reading, task);
        py_note_holder(&reading.lenders, task);
    }
    py_count_holders(&reading.lenders);
    PY_FOR_EACH_TASK(task, process)
    if (task->awaited)
        read_wait(&reading, task);
    PY_FOR_EACH_TASK(task, process)
    {
        struct thread *coroutine = task->coroutine;
        if (task->holds || coroutine->pool || (coroutine->wait.expires && coroutine->wait.need))
            coroutine->progress = follow_work(&reading, task, 0);
        if (coroutine->pool)
            coroutine->pool->progress += coroutine->progress;
    }
    if (!is_whole || search->heap->reads_left <= 0)
        snapshot_add_doubt(search->snapshot,
                           "asyncio's tasks were too many or too busy to be read");
    id_table_clear(&reading.sites, NULL);
    id_table_clear(&reading.consumers, release_consumers);
    py_lenders_deinit(&reading.lenders);
}

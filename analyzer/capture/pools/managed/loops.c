/* The one rule for pools that no runtime lists: threads that run the same loop are a pool. They are
 * idle where that loop waits for work, and blocked wherever else they wait.
 *
 * The reader may see the loop in a thread's code, and the queue that it serves. If not, the loop
 * shows itself when threads are seen to wait for work in it, and its queue stays unknown. */
#include "capture/pools/managed/managed.h"

#include "base/hash.h"
#include "capture/pools/managed/names.h"

/* A function that has been seen to wait for work, known by the functions up to it on the stack. */
struct idle_site {
    enum wait_kind kind;
    pid_t first_tid;
    uint64_t first_wakeups;
    bool is_shared; /* by several threads */
    bool recurs;    /* a thread has come back to it, so it is no single wait */
};

static const char ONLY_IN_LIBRARY[] = "it waits in a library, with none of the program's code";

static bool is_polling(enum wait_kind kind)
{
    return kind == WAIT_POLL || kind == WAIT_ACCEPT;
}

static bool awaits_work(const struct runtime_thread *facts)
{
    return facts->call && facts->call->awaits_work;
}

static bool has_program_frame(const struct stack *stack, size_t first)
{
    for (size_t i = first; i < stack->depth; i++)
        if (!stack->frames[i].library)
            return true;
    return false;
}

static uint64_t hash_from_bottom(const struct stack *stack, size_t last)
{
    uint64_t hash = HASH_SEED;
    for (size_t i = stack->depth; i-- > last;)
        hash = hash_text(hash, stack->frames[i].function);
    return hash;
}

static void note_idle_site(struct managed_look *look, const struct runtime_thread *facts)
{
    const struct thread *thread = facts->thread;
    size_t caller = managed_caller_index(facts);
    /* A library that the program has called waits for an answer, not for work. */
    if (caller == facts->stack->depth ||
        (facts->stack->frames[caller].library && has_program_frame(facts->stack, caller)))
        return;
    uint64_t key = hash_from_bottom(facts->stack, caller);
    struct idle_site *site = ID_TABLE_GET(&look->runtime->idle_sites, key, struct idle_site);
    if (!site->first_tid)
        *site = (struct idle_site){facts->call->kind, thread->tid, thread->kernel.wakeups, false,
                                   false};
    site->is_shared |= site->first_tid != thread->tid;
    site->recurs |= site->first_tid == thread->tid && site->first_wakeups != thread->kernel.wakeups;
}

struct seen_loop {
    const struct idle_site *site; /* NULL if there is none */
    uint64_t key;
    const char *function;
};

/* The outermost function on the stack that has been seen to wait for work. A site is forgotten when
 * no thread is inside it any more. */
static struct seen_loop find_seen_loop(struct managed_look *look, const struct stack *stack)
{
    struct id_table *sites = &look->runtime->idle_sites;
    uint64_t hash = HASH_SEED;
    for (size_t i = stack ? stack->depth : 0; i-- > 0;) {
        hash = hash_text(hash, stack->frames[i].function);
        if (id_table_find(sites, hash))
            return (struct seen_loop){ID_TABLE_GET(sites, hash, struct idle_site), hash,
                                      stack->frames[i].function};
    }
    return (struct seen_loop){0};
}

static struct work_queue *unknown_queue(struct managed_look *look, uint64_t key)
{
    bool is_new;
    return view_queue(&look->view, key, &is_new);
}

static bool is_of_library(const struct runtime_thread *facts, const struct work_loop *loop)
{
    const struct frame *frame = loop->function ? stack_find(facts->stack, loop->function) : NULL;
    return frame && frame->library;
}

/* A thread's loop as its reader sees it. */
struct read_loop {
    struct work_loop loop;
    bool exists;
    /* Of a library's loop that shows neither a queue nor how it waits: how many threads run it. */
    int *sharers;
    int *fellows; /* how many threads' loops have the same owner */
};

static int *count_thread(struct id_table *counts, uint64_t key)
{
    int *count = ID_TABLE_GET(counts, key, int);
    ++*count;
    return count;
}

static struct read_loop read_loop(struct managed_look *look, struct runtime_thread *facts,
                                  struct id_table *counts)
{
    const struct managed_runtime *runtime = look->runtime;
    struct read_loop read = {0};
    read.exists = runtime->reader->read_loop &&
                  runtime->reader->read_loop(runtime->state, &look->view, facts, &read.loop);
    read.fellows = count_thread(counts, read.loop.owner);
    if (read.exists && !read.loop.is_certain && !read.loop.queue &&
        is_of_library(facts, &read.loop))
        read.sharers = count_thread(counts, hash_text(HASH_SEED, read.loop.function));
    return read;
}

static void set_task_state(struct runtime_thread *facts, enum managed_task_state state,
                           const char *why)
{
    facts->task_state = state;
    facts->why = why;
}

/* Gives the loop a queue. False if the thread is not known to run one. */
static bool settle_loop(struct managed_look *look, struct runtime_thread *facts,
                        struct read_loop *read)
{
    struct work_loop *loop = &read->loop;
    /* An owner that no other thread has is the worker itself, and says nothing of its pool. */
    uint64_t owner = *read->fellows > 1 ? loop->owner : 0;
    struct seen_loop seen = find_seen_loop(look, facts->stack);
    bool is_read = read->exists && (loop->is_certain || (loop->queue && seen.site));
    /* One thread that takes from a queue of unknown length could never be a finding. */
    bool is_seen = !is_read && seen.site &&
                   (seen.site->is_shared || (seen.site->recurs && is_polling(seen.site->kind)));
    if (is_seen)
        *loop = (struct work_loop){.function = seen.function, .polls = is_polling(seen.site->kind)};
    else if (!is_read && !(read->sharers && *read->sharers > 1))
        return false;
    if (!is_read && !is_seen && facts->thread->stack) {
        if (has_program_frame(facts->stack, 0))
            set_task_state(facts, TASK_RUNNING, "a library's loop has called the program's code");
        else
            set_task_state(facts, TASK_NONE, ONLY_IN_LIBRARY);
    }
    if (!loop->queue) {
        /* Threads that accept from one socket share its clients; each selector has its own. */
        bool alone = loop->polls && !(seen.site && seen.site->kind == WAIT_ACCEPT);
        uint64_t key =
            hash_number(is_seen ? seen.key : hash_text(HASH_SEED, loop->function), owner);
        loop->queue = unknown_queue(look, hash_number(key, alone ? facts->thread->tid : 0));
    }
    return true;
}

static bool is_called_by(const struct runtime_thread *facts, const char *function)
{
    size_t caller = managed_caller_index(facts);
    return function && caller < facts->stack->depth && facts->stack->frames[caller].function &&
           strcmp(facts->stack->frames[caller].function, function) == 0;
}

/* A library's loop may wait for its work in more places than one. Only a queue that holds some, or
 * the program's own code on the stack, tells a task from those. */
static bool may_await_work_elsewhere(const struct runtime_thread *facts,
                                     const struct work_loop *loop)
{
    return loop->queue->length == QUEUE_UNKNOWN && !has_program_frame(facts->stack, 0) &&
           !wait_is_io(facts->thread->wait.kind);
}

/* As a loop does that gathers a batch, or keeps to a rate. Its work waits by design. */
static bool paces_itself(const struct runtime_thread *facts, const struct work_loop *loop)
{
    enum wait_kind kind = facts->call->kind;
    return (kind == WAIT_SLEEP || (kind == WAIT_CONDVAR && facts->thread->wait.expires)) &&
           is_called_by(facts, loop->function);
}

static bool waits_for_next_task(const struct runtime_thread *facts, const struct work_loop *loop)
{
    if (loop->polls || is_polling(facts->call->kind))
        return loop->polls &&
               (is_polling(facts->call->kind) || is_called_by(facts, loop->function));
    /* Whoever goes on waiting for an item while the queue holds some waits on another queue. */
    return loop->queue->length <= 0 || !facts->thread->still_ms;
}

static void judge_by_stack(struct runtime_thread *facts, const struct work_loop *loop)
{
    if (awaits_work(facts) && waits_for_next_task(facts, loop))
        set_task_state(facts, TASK_NONE, "it waits where its loop takes work");
    else if (may_await_work_elsewhere(facts, loop))
        set_task_state(facts, TASK_NONE, ONLY_IN_LIBRARY);
    else if (facts->call && !awaits_work(facts) && paces_itself(facts, loop))
        set_task_state(facts, TASK_NONE, "its loop itself pauses between tasks");
    else
        set_task_state(facts, TASK_RUNNING, "it waits elsewhere than where its loop takes work");
}

static void join_loop(struct managed_look *look, struct runtime_thread *facts,
                      const struct work_loop *loop)
{
    struct arena *arena = &look->snapshot->arena;
    struct work_queue *queue = facts->queue = loop->queue;
    queue->is_polled |= loop->polls;
    if (!queue->library && is_of_library(facts, loop))
        queue->library = name_of_owner(arena, loop->function);
    if (!queue->name && is_default_name(facts->name))
        queue->name = loop->function;
    else if (!queue->name && loop->polls)
        queue->name = facts->name;
    if (facts->task_state != TASK_UNKNOWN)
        return;
    if (facts->thread->stack)
        judge_by_stack(facts, loop);
    else if (queue->length > 0 && facts->thread->still_ms)
        set_task_state(facts, TASK_RUNNING, "it has stood still while its queue holds work");
}

/* A worker that has been computing at every look has shown no stack, and must not be left out. */
static void add_siblings(struct managed_look *look, const bool *runs_loop)
{
    struct id_table queues = {0}; /* by their workers' entry */
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        if (runs_loop[facts - look->view.threads] && !facts->queue->is_polled && facts->entry)
            *ID_TABLE_GET(&queues, facts->entry, struct work_queue *) = facts->queue;
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        struct work_queue **queue = id_table_find(&queues, facts->entry);
        if (queue && facts->role == ROLE_PROGRAM && !facts->queue && !facts->stack &&
            !is_waiting(facts))
            facts->queue = *queue;
    }
    id_table_clear(&queues, NULL);
}

/* A task may wait for an item too, but then it was the program that made the call. */
static void judge_listed_worker(struct runtime_thread *facts)
{
    if (awaits_work(facts) && !has_program_frame(facts->stack, 0))
        set_task_state(facts, TASK_NONE, "it waits where its pool hands out work");
    else
        set_task_state(facts, TASK_RUNNING,
                       "it waits elsewhere than where its pool hands out work");
}

static bool is_lent(const struct managed_look *look, const struct runtime_thread *facts)
{
    struct thread_history *history = history_of(look, facts->thread);
    if (facts->task_state == TASK_NONE || (facts->thread->stack && is_waiting(facts)))
        history->is_lent = !facts->queue->is_polled && facts->task_state == TASK_RUNNING &&
                           awaits_work(facts) && !has_program_frame(facts->stack, 0);
    return history->is_lent;
}

/* A server may run its selector, its acceptor or a spare thread as a task that waits for other
 * work. Such a thread has left the pool: it will take nothing from the queue, and a new client that
 * wakes it is no progress. If that leaves the pool no worker, though, they are what starves it. */
static void release_lent_workers(struct managed_look *look)
{
    struct id_table served = {0}; /* the queues that keep a worker */
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        if (facts->queue && !is_lent(look, facts))
            ID_TABLE_GET(&served, facts->queue->address, bool);
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        if (facts->queue && history_of(look, facts->thread)->is_lent &&
            id_table_find(&served, facts->queue->address))
            facts->queue = NULL;
    id_table_clear(&served, NULL);
}

static bool is_unclaimed(const struct runtime_thread *facts)
{
    return facts->role == ROLE_PROGRAM && !facts->queue && !facts->thread->pool;
}

void managed_find_loops(struct managed_look *look)
{
    bool *runs_loop = ARENA_ARRAY(&look->snapshot->arena, bool, look->snapshot->thread_count);
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        if (is_unclaimed(facts) && awaits_work(facts))
            note_idle_site(look, facts);
        else if (facts->queue && facts->task_state == TASK_UNKNOWN && facts->thread->stack)
            judge_listed_worker(facts);
    }
    struct read_loop *loops =
        ARENA_ARRAY(&look->snapshot->arena, struct read_loop, look->snapshot->thread_count);
    struct id_table counts = {0};
    FOR_EACH_RUNTIME_THREAD(facts, &look->view)
        if (is_unclaimed(facts))
            loops[facts - look->view.threads] = read_loop(look, facts, &counts);
    FOR_EACH_RUNTIME_THREAD(facts, &look->view) {
        size_t i = facts - look->view.threads;
        runs_loop[i] = is_unclaimed(facts) && settle_loop(look, facts, &loops[i]);
        if (runs_loop[i])
            join_loop(look, facts, &loops[i].loop);
    }
    id_table_clear(&counts, NULL);
    add_siblings(look, runs_loop);
    release_lent_workers(look);
    id_table_sweep(&look->runtime->idle_sites, NULL);
}

/* libuv's one pool, in Node.js or in any program that links the shared library. */
#include "base/hash.h"
#include "base/macros.h"
#include "pools/libuv/pipes.h"
#include "pools/sources.h"
#include "threads/memos.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>
#include <utlist.h>

enum {
    REQUESTS_LIMIT = 100000,
    CONDVAR_SIZE = 48,
    /* The workers' loop is in one small source file with uv_queue_work(). */
    SOURCE_FILE_SPAN = 4096,
    BIG_PROGRAM_BYTES = 16 << 20,
};

enum membership { UNKNOWN, WORKER, OUTSIDER };

struct uv_thread {
    struct memo memo;
    enum membership membership;
};

struct libuv {
    struct mapping module;
    struct uv_image image;
    uint64_t queue_work; /* its address; 0 in the shared library, which starts no other threads */
    bool is_node;
    uint64_t size_address; /* 0 if stripped */

    struct memos memos;
    struct uv_thread *threads;
    struct uv_lists lists;
    uint64_t front;
    uint64_t idle_futex;
    bool searched; /* for workers: not before the queue has stood still, since names are costly */
};

/* Node.js may be renamed, or packed into one executable with an application. */
static const struct mapping *find_node(struct target *target)
{
    const struct mapping *library = target_find_mapping(target, "libnode.so*");
    const struct mapping *program = target_find_mapping(target, "?*");
    if (library || !program)
        return library;
    size_t count, code_size = 0;
    const struct mapping *mappings = target_mappings(target, &count);
    FOR_EACH(mapping, mappings, count)
        if (mapping->executable && strcmp(mapping->path, program->path) == 0)
            code_size += mapping->end - mapping->start;
    return code_size >= BIG_PROGRAM_BYTES ? program : NULL;
}

static void *libuv_open(struct look_context *look)
{
    const struct mapping *node = find_node(look->target);
    const struct mapping *shared = target_find_mapping(look->target, "libuv.so*");
    const struct mapping *module = shared ? shared : node;
    uint64_t queue_work =
        shared || !node ? 0 : stacks_find_symbol(look->stacks, node, "uv_queue_work", NULL);
    struct uv_image image;
    if ((!shared && !queue_work) || !uv_image_read(look->target, module->start, &image))
        return NULL;
    struct libuv *libuv = xcalloc(1, sizeof *libuv);
    libuv->module = *module;
    libuv->module.path = xstrdup(module->path);
    libuv->image = image;
    libuv->queue_work = queue_work;
    libuv->is_node = node;
    libuv->memos.entry_size = sizeof(struct uv_thread);
    return libuv;
}

/* The frame of the workers' loop, if this is a worker's stack. */
static const struct frame *find_loop(const struct libuv *libuv, const struct stack *stack)
{
    for (size_t i = stack ? stack->depth : 0; i-- > 0;) {
        const struct frame *frame = &stack->frames[i];
        if (!frame->module || strncmp(basename(frame->module), "libc.", strlen("libc.")) == 0)
            continue;
        int64_t distance = (int64_t)(libuv->image.bias + frame->offset - libuv->queue_work);
        bool in_file = !libuv->queue_work ||
                       (distance > -SOURCE_FILE_SPAN && distance < SOURCE_FILE_SPAN) ||
                       (frame->function && strcmp(frame->function, "worker") == 0);
        return in_file && strcmp(frame->module, libuv->module.path) == 0 ? frame : NULL;
    }
    return NULL;
}

/* Unwinds without naming the thread's stack in the snapshot, which would be another source's. */
static void identify(struct libuv *libuv, struct look_context *look, struct uv_thread *member)
{
    const struct thread *thread = member->memo.thread;
    if (thread->tid == look->snapshot->pid || thread->managed || thread->pool) {
        member->membership = OUTSIDER;
    } else if (thread->wait.kind != WAIT_NONE && (look->thorough || member->memo.unchanged)) {
        const struct stack *stack = stacks_of_thread(look->stacks, thread);
        if (stack)
            member->membership = find_loop(libuv, stack) ? WORKER : OUTSIDER;
    }
}

static bool is_idle(struct libuv *libuv, struct look_context *look, struct thread *worker)
{
    uint64_t futex = worker->wait.object;
    if (!futex || futex < libuv->image.statics.start || futex >= libuv->image.statics.end)
        return false;
    if (futex + CONDVAR_SIZE - libuv->idle_futex < 2 * (uint64_t)CONDVAR_SIZE)
        return true;
    const struct stack *stack = look_stack(look, worker);
    const struct frame *loop = find_loop(libuv, stack);
    if (!loop)
        return true;
    if (loop != stack->frames && loop[-1].function && strstr(loop[-1].function, "cond_wait"))
        libuv->idle_futex = futex;
    /* Otherwise it is passing through a lock of the pool's, or is in a static one of the user's. */
    return libuv->idle_futex == futex;
}

static enum activity activity_of(struct libuv *libuv, struct look_context *look,
                                 struct thread *worker)
{
    if (worker->wait.kind == WAIT_NONE)
        return ACTIVITY_RUNNING;
    return is_idle(libuv, look, worker) ? ACTIVITY_IDLE : ACTIVITY_BLOCKED;
}

/* The workers, with what each is doing. */
struct crew {
    struct thread **workers;
    int count, blocked, size;
};

/* A thread that has always been running cannot be told from a worker. Since workers are started
 * all at once, it may be one only if it follows or precedes them. */
static bool may_be_worker(const struct libuv *libuv, size_t index)
{
    size_t after = index, before = index;
    while (after + 1 < libuv->memos.count && libuv->threads[after].membership == UNKNOWN)
        after++;
    while (before > 0 && libuv->threads[before].membership == UNKNOWN)
        before--;
    return libuv->threads[index].membership == UNKNOWN &&
           (libuv->threads[after].membership == WORKER ||
            libuv->threads[before].membership == WORKER);
}

static struct crew muster(struct libuv *libuv, struct look_context *look)
{
    struct crew crew = {
        .workers = ARENA_ARRAY(&look->snapshot->arena, struct thread *, libuv->memos.count)};
    FOR_EACH(member, libuv->threads, libuv->memos.count) {
        struct thread *thread = member->memo.thread;
        if (member->membership == UNKNOWN)
            identify(libuv, look, member);
        if (member->membership != WORKER || thread->pool)
            continue;
        thread->activity = activity_of(libuv, look, thread);
        crew.blocked += thread->activity == ACTIVITY_BLOCKED;
        crew.workers[crew.count++] = thread;
    }
    if (!target_read(look->target, libuv->size_address, &crew.size, sizeof crew.size))
        crew.size = 0;
    for (size_t i = 0; i < libuv->memos.count && (!crew.size || crew.count < crew.size); i++)
        if (may_be_worker(libuv, i))
            crew.workers[crew.count++] = libuv->threads[i].memo.thread;
    crew.size = MAX(crew.size, crew.count);
    return crew;
}

static struct pool *add_pool(struct look_context *look, const char *name, int size)
{
    struct pool *pool = snapshot_add_pool(look->snapshot, hash_text(HASH_SEED, name), name);
    pool->library = "libuv";
    pool->stopgap = "raise UV_THREADPOOL_SIZE";
    pool->max_workers = size;
    return pool;
}

/* A request is one call. So a worker that has run has ended one, or at least moved data. */
static void add_worker(struct pool *pool, struct thread *worker)
{
    pool_add_worker(pool, worker, worker->activity);
    pool->progress += worker->kernel.wakeups;
}

static bool is_looking_up(struct look_context *look, struct thread *worker)
{
    const struct stack *stack =
        worker->activity == ACTIVITY_BLOCKED ? look_stack(look, worker) : NULL;
    return stack_find(stack, "getaddrinfo") || stack_find(stack, "getnameinfo");
}

/* Name look-ups get half of the workers, and starve each other while the rest stand idle. */
static void add_lookup_pool(struct look_context *look, struct crew crew, int64_t queued)
{
    int cap = (crew.size + 1) / 2, busy = 0;
    FOR_EACH(worker, crew.workers, crew.count)
        busy += is_looking_up(look, *worker);
    if (busy < cap)
        return;
    struct pool *pool = add_pool(look, "libuv name look-ups", cap);
    pool->queued = queued;
    FOR_EACH(worker, crew.workers, crew.count) {
        if (!is_looking_up(look, *worker))
            continue;
        add_worker(pool, *worker);
        (*worker)->wait.advice = "use dns.resolve(), which needs no worker, or cache the answers";
    }
}

/* The record knows more about a C program's own callbacks: who submitted what before it waited. */
static bool is_better_left_to_record(const struct libuv *libuv, struct look_context *look,
                                     struct crew crew)
{
    if (libuv->is_node || !target_find_mapping(look->target, "libpoolwatch.so*"))
        return false;
    FOR_EACH(worker, crew.workers, crew.count)
        if ((*worker)->activity == ACTIVITY_BLOCKED && (*worker)->wait.object)
            return true;
    return crew.blocked < (crew.size + 1) / 2;
}

static void add_pools(struct libuv *libuv, struct look_context *look, struct crew crew,
                      bool stands_still)
{
    struct uv_queue queue = {.count = libuv->front ? QUEUE_UNKNOWN : 0};
    if (look->thorough || (stands_still && crew.blocked >= (crew.size + 1) / 2))
        queue = uv_queue_read(look->target, &look->snapshot->arena, &libuv->image, &libuv->lists,
                              REQUESTS_LIMIT);
    int64_t elsewhere = 0;
    size_t pools = look->snapshot->pool_count;
    if (queue.lookups && crew.blocked < crew.size)
        add_lookup_pool(look, crew, queue.lookups);
    if (look->snapshot->pool_count > pools)
        elsewhere = queue.lookups;

    struct pool *pool = add_pool(look, "libuv", crew.size);
    pool->queued = queue.count - elsewhere;
    FOR_EACH(worker, crew.workers, crew.count)
        if (!(*worker)->pool)
            add_worker(pool, *worker);
    if (!pool_is_all_blocked(pool))
        return;
    struct thread *worker;
    DL_FOREACH(pool->workers, worker)
        worker->wait.advice =
            "keep calls that can wait for long off this pool, or let fewer of them "
            "run at once than it has workers";
    uv_match_pipe_ends(look, pool, &queue);
}

static bool has_young_threads(const struct libuv *libuv)
{
    FOR_EACH(member, libuv->threads, libuv->memos.count)
        if (memo_is_due(&member->memo))
            return true;
    return false;
}

static void read_pool(struct libuv *libuv, struct look_context *look)
{
    enum { GLANCE_REQUESTS = 1 };
    memos_update(&libuv->memos, look->snapshot);
    libuv->threads = libuv->memos.entries;
    if (has_young_threads(libuv))
        uv_lists_find(look->target, &libuv->image, &libuv->lists);

    uint64_t front = uv_queue_read(look->target, &look->snapshot->arena, &libuv->image,
                                   &libuv->lists, GLANCE_REQUESTS)
                         .front;
    bool stands_still = front && front == libuv->front;
    libuv->front = front;
    if (!libuv->searched && !stands_still && !look->thorough)
        return;
    if (!libuv->searched)
        libuv->size_address =
            stacks_find_symbol(look->stacks, &libuv->module, "nthreads", "threadpool.c");
    libuv->searched = true;

    struct crew crew = muster(libuv, look);
    if (crew.count && !is_better_left_to_record(libuv, look, crew))
        add_pools(libuv, look, crew, stands_still);
    FOR_EACH(worker, crew.workers, crew.count)
        if (!(*worker)->pool)
            (*worker)->activity = ACTIVITY_RUNNING;
}

static void libuv_look(void *state, struct look_context *look)
{
    struct libuv *libuv = state;
    read_pool(libuv, look);
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count)
        thread->managed |= libuv->is_node;
}

static void libuv_close(void *state)
{
    struct libuv *libuv = state;
    memos_deinit(&libuv->memos);
    free((char *)libuv->module.path);
    free(libuv);
}

const struct pool_source libuv_source = {libuv_open, libuv_look, libuv_close};

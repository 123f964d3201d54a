/* The .NET thread pool. */
#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "pools/sources.h"
#include "runtimes/dotnet/calls.h"
#include "runtimes/dotnet/eventpipe.h"
#include "runtimes/dotnet/frames.h"
#include "runtimes/dotnet/tasks.h"

#include <libiberty/libiberty.h>

/* The first worker sets up the last of the pool's statics. */
enum { POOL_START_LIMIT_MS = 2000 };

struct dotnet {
    struct inquiry inquiry; /* first, for its callbacks */
    struct clr clr;
    struct thread_pool thread_pool;
    int64_t pool_seen_ms;
    size_t mapping_count; /* when the layout was last looked for */
    bool learned, located;
};

/* A program's thread that has no name inherits that of the worker which started it. */
static bool is_service(const char *name)
{
    return matches(name, ".NET *") && !matches(name, ".NET @(Long Runn*|TP Worker|ThreadPool*)");
}

static bool finds_workers(struct clr *clr, struct snapshot *snapshot)
{
    size_t count;
    const struct clr_thread *threads = clr_threads(clr, snapshot, &count);
    FOR_EACH(managed, threads, count)
        if (managed->in_thread_pool)
            return true;
    return false;
}

static enum reading locate_pool(struct dotnet *dotnet, struct look_context *look)
{
    if (!dotnet->pool_seen_ms) {
        if (target_is_live(look->target) &&
            !has_thread_named(look->snapshot, ".NET @(TP *|ThreadPool*)"))
            return READING_TOO_EARLY;
        dotnet->pool_seen_ms = monotonic_ms();
    }
    /* The map that is known may be older than the core library. */
    size_t mapping_count;
    target_mappings(look->target, &mapping_count);
    if (!dotnet->learned && mapping_count != dotnet->mapping_count) {
        clr_deinit(&dotnet->clr);
        clr_init(&dotnet->clr, look->target);
        dotnet->learned = clr_learn(&dotnet->clr, look->stacks);
        dotnet->mapping_count = mapping_count;
    }
    dotnet->located = dotnet->learned && thread_pool_locate(&dotnet->thread_pool, &dotnet->clr) &&
                      finds_workers(&dotnet->clr, look->snapshot);
    if (dotnet->located)
        return READING_DONE;
    bool starting = monotonic_ms() - dotnet->pool_seen_ms < POOL_START_LIMIT_MS;
    return starting && !look->thorough ? READING_TOO_EARLY : READING_FAILED;
}

static enum reading read_pools(struct inquiry *inquiry, struct look_context *look,
                               struct error *error)
{
    struct dotnet *dotnet = (struct dotnet *)inquiry;
    enum reading reading = dotnet->located ? READING_DONE : locate_pool(dotnet, look);
    if (reading != READING_DONE) {
        fail(error, "this runtime's types cannot be read (those of a running .NET 8 to 10 can)");
        return reading;
    }
    thread_pool_read(&dotnet->thread_pool, look->snapshot);
    inquiry->task_waits = dotnet->thread_pool.task_waits;
    inquiry->lock_waiters = look->thorough ? tasks_count_lock_waiters(&dotnet->thread_pool) : 0;
    return reading;
}

static void hear_samples(struct inquiry *inquiry, struct look_context *look,
                         const struct trace *trace)
{
    SCOPED(frame_maker_deinit)
    struct frame_maker maker = {look->target, trace, &inquiry->answer, NULL, NULL};
    for (const struct trace_sample *sample = trace->samples; sample; sample = sample->hh.next) {
        const struct thread *thread = snapshot_thread(look->snapshot, (pid_t)sample->tid);
        if (!thread)
            continue;
        const struct stack *stack = frames_of_sample(&maker, sample);
        struct testimony *testimony = inquiry_hear(inquiry, thread, stack);
        /* Up to .NET 9, a `lock` statement waits in the runtime, with no frame of its own. */
        if (thread->wait.kind == WAIT_FUTEX && stack->depth && !stack->frames->library)
            testimony->wait = WAIT_LOCK;
        /* A sample of a deep stack lacks its outer frames. */
        bool has_root = stack_find(stack, "WorkerThread.WorkerThreadStart") != NULL;
        if (!has_root && !thread->pool)
            continue;
        testimony->pool_name = THREAD_POOL_NAME;
        testimony->pool_library = THREAD_POOL_LIBRARY;
        testimony->in_task = !has_root || stack_find(stack, "ThreadPoolWorkQueue.Dispatch");
    }
}

static bool sample(struct inquiry *inquiry, struct look_context *look, int duration_ms,
                   int64_t deadline_ms, struct error *error)
{
    SCOPED(exchange_deinit) struct exchange session = EXCHANGE_INIT(deadline_ms);
    struct cursor stream;
    if (!eventpipe_sample(look->target, duration_ms, &session, &stream, error))
        return false;
    SCOPED(trace_deinit) struct trace trace;
    if (!trace_parse(&trace, stream))
        return fail(error, "the runtime's trace is of an unknown format");
    hear_samples(inquiry, look, &trace);
    return trace.samples || fail(error, "the runtime took no sample of its threads");
}

/* On a loaded machine, a short session may be over before the sampler has had the CPU. */
static bool ask(struct inquiry *inquiry, struct look_context *look, struct error *error)
{
    enum { SHORT_MS = 10, LONG_MS = 200 };
    int64_t deadline_ms = monotonic_ms() + ASK_LIMIT_MS;
    return sample(inquiry, look, SHORT_MS, deadline_ms, error) ||
           (monotonic_ms() + LONG_MS < deadline_ms &&
            sample(inquiry, look, LONG_MS, deadline_ms, error));
}

static void trace_waits(struct inquiry *inquiry, struct look_context *look)
{
    tasks_trace_waits(&((struct dotnet *)inquiry)->thread_pool, inquiry, look->snapshot);
}

static const struct runtime DOTNET = {
    .name = ".NET",
    .calls = DOTNET_CALLS,
    .io_advice = "await the Async form of this call",
    .stopgap = THREAD_POOL_STOPGAP,
    .is_service = is_service,
    .read_pools = read_pools,
    .ask = ask,
    .trace_waits = trace_waits,
};

/* A single-file app maps no library of the runtime's, but keeps its code in the same memfd. */
static void *dotnet_open(struct look_context *look)
{
    if (!target_find_mapping(look->target, "libcoreclr.so") &&
        !target_find_mapping(look->target, "memfd:doublemapper"))
        return NULL;
    struct dotnet *dotnet = xcalloc(1, sizeof *dotnet);
    inquiry_init(&dotnet->inquiry, &DOTNET);
    clr_init(&dotnet->clr, look->target);
    return dotnet;
}

static void dotnet_close(void *state)
{
    struct dotnet *dotnet = state;
    clr_deinit(&dotnet->clr);
    inquiry_deinit(&dotnet->inquiry);
    free(dotnet);
}

const struct pool_source dotnet_source = {dotnet_open, inquiry_look, dotnet_close};

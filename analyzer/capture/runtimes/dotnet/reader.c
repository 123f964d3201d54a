/* .NET: its objects from memory, and its stacks from its diagnostics socket. */
#include "base/clock.h"
#include "base/scoped.h"
#include "capture/runtimes/dotnet/async.h"
#include "capture/runtimes/dotnet/calls.h"
#include "capture/runtimes/dotnet/eventpipe.h"
#include "capture/runtimes/dotnet/loops.h"
#include "capture/runtimes/dotnet/methods.h"
#include "capture/runtimes/dotnet/variables.h"
#include "capture/runtimes/dotnet/waits.h"

#include <libiberty/libiberty.h>

#define WORKER_NAMES ".NET @(TP Worker|ThreadPool*)"

enum {
    RUNTIME_START_LIMIT_MS = 10000, /* until it has loaded its core library */
    POOL_START_LIMIT_MS = 2000,     /* until the first worker has set up the pool's statics */
    ASK_LIMIT_MS = 3000,
};

struct dotnet {
    struct dotnet_process process;
    int64_t opened_ms, pool_seen_ms;
    size_t mapping_count; /* when the layout was last looked for */
    bool learned, located;
};

/* A single-file app maps no library of the runtime's, but keeps its code in the same memfd. */
static void *open_dotnet(struct look_context *look)
{
    if (!target_find_mapping(look->target, "libcoreclr.so") &&
        !target_find_mapping(look->target, "memfd:doublemapper"))
        return NULL;
    struct dotnet *dotnet = xcalloc(1, sizeof *dotnet);
    clr_init(&dotnet->process.clr, look->target);
    dotnet->opened_ms = monotonic_ms();
    return dotnet;
}

static void release_thread(void *thread)
{
    free(((struct dotnet_thread *)thread)->variables);
}

static void close_dotnet(void *state)
{
    struct dotnet *dotnet = state;
    id_table_clear(&dotnet->process.threads, release_thread);
    id_table_clear(&dotnet->process.events, NULL);
    clr_deinit(&dotnet->process.clr);
    free(dotnet);
}

/* Only its name tells a thread of the runtime's that runs managed code, or handles signals in
 * another library. A program's thread that has no name inherits that of the worker which started
 * it. */
static bool is_service(const char *name)
{
    return matches(name, ".NET *") && !matches(name, ".NET Long Runn*") &&
           !matches(name, WORKER_NAMES);
}

static bool has_thread(const struct snapshot *snapshot, const char *pattern, bool running)
{
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
        if ((!running || thread->kernel.state == RUN_RUNNING) && matches(thread->name, pattern))
            return true;
    return false;
}

static enum reading learn_layout(struct dotnet *dotnet, struct look_context *look)
{
    struct dotnet_process *process = &dotnet->process;
    int64_t now_ms = monotonic_ms();
    bool is_young = now_ms - dotnet->opened_ms < RUNTIME_START_LIMIT_MS;
    bool is_live = target_is_live(look->target);
    size_t mapping_count;
    target_mappings(look->target, &mapping_count);
    if (!dotnet->learned && (is_young || mapping_count != dotnet->mapping_count)) {
        id_table_clear(&process->threads, release_thread); /* they refer to assemblies */
        clr_deinit(&process->clr);
        clr_init(&process->clr, look->target);
        dotnet->learned = clr_learn(&process->clr, look->stacks);
        dotnet->mapping_count = mapping_count;
    }
    if (is_live && !dotnet->pool_seen_ms && !has_thread(look->snapshot, WORKER_NAMES, false))
        return dotnet->learned ? READING_DONE : is_young ? READING_LATER : READING_FAILED;
    dotnet->pool_seen_ms = dotnet->pool_seen_ms ?: now_ms;
    if (!dotnet->learned)
        return READING_FAILED;
    dotnet->located = dotnet->located || thread_pool_locate(&process->thread_pool, &process->clr);
    if (dotnet->located)
        return READING_DONE;
    return is_live && now_ms - dotnet->pool_seen_ms < POOL_START_LIMIT_MS ? READING_LATER
                                                                          : READING_FAILED;
}

static struct work_queue *pool_queue(struct dotnet *dotnet)
{
    struct dotnet_process *process = &dotnet->process;
    bool is_new;
    struct work_queue *queue = view_queue(process->view, process->thread_pool.work_queue, &is_new);
    if (!is_new)
        return queue;
    process->pool_queue = queue;
    queue->name = "ThreadPool";
    queue->library = ".NET ThreadPool";
    queue->stopgap = "raise the limits with ThreadPool.SetMinThreads and SetMaxThreads";
    if (dotnet->located)
        thread_pool_describe(&process->thread_pool, &process->clr.heap, queue,
                             dotnet_walk_queue(process, queue, NULL, NULL, 0));
    return queue;
}

static void add_thread(struct dotnet *dotnet, struct clr_thread managed, bool is_collecting)
{
    struct dotnet_process *process = &dotnet->process;
    const struct thread *native = managed.thread;
    struct runtime_thread *facts = view_thread(process->view, native->inner_tid);
    if (!facts || facts->role == ROLE_SERVICE)
        return;
    struct dotnet_thread *thread =
        ID_TABLE_GET(&process->threads, native->inner_tid, struct dotnet_thread);
    thread->facts = facts;
    thread->address = managed.address;
    facts->role = ROLE_PROGRAM;
    facts->name =
        strcmp(native->name, process->view->look->snapshot->program) ? native->name : NULL;
    facts->is_runnable = is_collecting;
    facts->queue = managed.in_thread_pool ? pool_queue(dotnet) : NULL;
    if (facts->queue ? facts->queue->is_exhausted : *thread->loop.function)
        facts->attempt = variables_attempt(&process->clr, thread);
}

static enum reading read_threads(void *state, struct runtime_view *view, struct error *error)
{
    struct dotnet *dotnet = state;
    struct dotnet_process *process = &dotnet->process;
    struct snapshot *snapshot = view->look->snapshot;
    process->view = view;
    process->pool_queue = NULL;
    id_table_clear(&process->events, NULL);
    /* A single-file app has the runtime in its executable. */
    view->code = target_find_mapping(view->look->target, "libcoreclr.so")
                     ?: target_find_mapping(view->look->target, "?*");
    heap_refresh(&process->clr.heap);
    enum reading reading = learn_layout(dotnet, view->look);
    if (reading == READING_LATER)
        return reading;
    heap_trim(&process->clr.heap);
    FOR_EACH_RUNTIME_THREAD(facts, view)
        if (is_service(facts->thread->name))
            facts->role = ROLE_SERVICE;
    snapshot->has_unread_coroutines |= reading == READING_FAILED || !view->look->goes_deep;

    size_t count = 0;
    const struct clr_thread *threads =
        reading == READING_DONE ? clr_threads(&process->clr, snapshot, &count) : NULL;
    /* While the server collector's own threads work, every other waits for them. */
    bool is_collecting = has_thread(snapshot, ".NET Server GC*", true);
    FOR_EACH(managed, threads, count)
        add_thread(dotnet, *managed, is_collecting);
    if (reading == READING_FAILED) {
        FOR_EACH(thread, snapshot->threads, snapshot->thread_count)
            add_thread(dotnet, (struct clr_thread){thread, 0, matches(thread->name, WORKER_NAMES)},
                       is_collecting);
        fail(error, "this runtime's types cannot be read (those of a running .NET 8 to 10 can)");
    }
    id_table_sweep(&process->threads, release_thread);
    return reading;
}

static bool sample(struct dotnet_process *process, int duration_ms, int64_t deadline_ms,
                   struct error *error)
{
    struct look_context *look = process->view->look;
    struct arena *arena = &look->snapshot->arena;
    SCOPED(exchange_deinit) struct exchange session = EXCHANGE_INIT(deadline_ms);
    struct cursor stream;
    if (!eventpipe_sample(look->target, duration_ms, &session, &stream, error))
        return false;
    SCOPED(trace_deinit) struct nettrace trace;
    if (!trace_parse(&trace, stream))
        return fail(error, "the runtime's trace is of an unknown format");

    heap_refresh(&process->clr.heap); /* the session took a while */
    SCOPED(frame_maker_deinit) struct frame_maker maker;
    frame_maker_init(&maker, &process->clr, &trace, arena);
    for (const struct trace_sample *taken = trace.samples; taken; taken = taken->hh.next) {
        struct dotnet_thread *thread = id_table_find(&process->threads, taken->tid);
        if (!thread)
            continue;
        struct runtime_thread *facts = thread->facts;
        const struct sampled_stack *sampled =
            frames_of_sample(&maker, taken, facts->thread->kernel.sp);
        facts->stack = &sampled->stack;
        thread->permits = sampled->permits;
        thread->traced = (struct traced_wait){0}; /* the stack tells which objects to look for */
        if (!facts->queue)
            dotnet_find_loop(arena, sampled, &thread->loop);
    }
    process->trace_due_us = 0;
    return trace.samples || fail(error, "the runtime took no sample of its threads");
}

/* On a loaded machine, a short session may be over before the sampler has had the CPU. */
static enum reading read_stacks(void *state, struct runtime_view *view, struct error *error)
{
    enum { SHORT_MS = 10, LONG_MS = 200 };
    struct dotnet_process *process = &((struct dotnet *)state)->process;
    if (!target_is_live(view->look->target)) {
        fail(error, "a core file cannot be asked");
        return READING_FAILED;
    }
    int64_t deadline_ms = monotonic_ms() + ASK_LIMIT_MS;
    return sample(process, SHORT_MS, deadline_ms, error) ||
                   (monotonic_ms() + LONG_MS < deadline_ms &&
                    sample(process, LONG_MS, deadline_ms, error))
               ? READING_DONE
               : READING_FAILED;
}

static bool read_loop(void *state, struct runtime_view *view, struct runtime_thread *facts,
                      struct work_loop *loop)
{
    struct dotnet_process *process = &((struct dotnet *)state)->process;
    struct dotnet_thread *thread = id_table_find(&process->threads, facts->thread->inner_tid);
    uint64_t collection = thread ? dotnet_find_collection(&process->clr, thread).address : 0;
    if (!collection)
        return false;
    bool is_new;
    struct work_queue *queue = view_queue(view, collection, &is_new);
    if (is_new) {
        queue->length = dotnet_walk_queue(process, queue, NULL, NULL, 0);
        queue->is_exhausted = queue->length > 0;
    }
    *loop = (struct work_loop){
        .function = arena_strdup(&view->look->snapshot->arena, thread->loop.function),
        .queue = queue,
        .is_certain = true,
    };
    return true;
}

struct task_list {
    struct dotnet_process *process;
    struct queued_task *tasks;
    size_t count, limit;
};

static void list_task(void *context, struct object item)
{
    struct task_list *list = context;
    const struct look_context *look = list->process->view->look;
    if (list->count == list->limit)
        return;
    bool is_shown = look->thorough || look->snapshot->for_report;
    list->tasks[list->count++] = (struct queued_task){
        item.address,
        is_shown ? methods_name_work(&list->process->clr, &look->snapshot->arena, item) : NULL};
}

static size_t read_tasks(void *state, struct runtime_view *view, const struct work_queue *queue,
                         struct queued_task *tasks, size_t limit)
{
    struct task_list list = {&((struct dotnet *)state)->process, tasks, 0, limit};
    /* The thread pool counts its tasks itself, so they are wanted only for their names. */
    if (!queue->taken || view->look->thorough || view->look->snapshot->for_report)
        dotnet_walk_queue(list.process, queue, list_task, &list, (int64_t)limit);
    return list.count;
}

static void read_waits(void *state, struct runtime_view *view)
{
    (void)view;
    struct dotnet *dotnet = state;
    if (dotnet->learned)
        dotnet_read_waits(&dotnet->process);
}

static void read_coroutines(void *state, struct runtime_view *view)
{
    (void)view;
    struct dotnet *dotnet = state;
    if (dotnet->learned)
        dotnet_read_async(&dotnet->process);
}

const struct runtime_reader dotnet_reader = {
    .name = ".NET",
    .calls = DOTNET_CALLS,
    .io_advice = "await the Async form of this call",
    .stacks_pause_host = true,
    .open = open_dotnet,
    .close = close_dotnet,
    .read_threads = read_threads,
    .read_stacks = read_stacks,
    .read_loop = read_loop,
    .read_tasks = read_tasks,
    .read_waits = read_waits,
    .read_coroutines = read_coroutines,
};

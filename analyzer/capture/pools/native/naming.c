#include "capture/pools/native/naming.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/threads/memory.h"

#include <inttypes.h>
#include <stdio.h>

static const char NODE_ADVICE[] =
    "keep calls that can block for long off this pool: use a pipe as a stream (net.Socket, "
    "O_NONBLOCK), and dns.resolve() for names";

/* The first entry whose fragment is in the name of one of the loop's functions or files counts. */
static const struct known_library {
    const char *fragment, *library, *stopgap, *advice;
} LIBRARIES[] = {
    {"multi_thread::worker", "tokio runtime", "raise worker_threads() or TOKIO_WORKER_THREADS",
     "use .await, or move the call into spawn_blocking() or block_in_place()"},
    {"tokio::runtime::blocking", "tokio blocking pool", "raise max_blocking_threads()",
     "do the work directly, or wait in an async task or on a thread of its own"},
    {"tokio::runtime", "tokio runtime", NULL, "use .await, or move the call into spawn_blocking()"},
    {"rayon_core::", "rayon", "raise num_threads() or RAYON_NUM_THREADS",
     "use rayon::join() or rayon::scope(), which run jobs while they wait, or wait on a thread "
     "outside the pool"},
    {"threadpool::", "threadpool", "raise ThreadPool::set_num_threads()", NULL},
    {"asio::", "Asio", NULL, NULL},
    {"httplib::ThreadPool", "cpp-httplib", "give Server::new_task_queue a larger pool", NULL},
    {"Poco::PooledThread", "Poco::ThreadPool", NULL, NULL},
    {"folly::", "folly", "raise ThreadPoolExecutor::setNumThreads()", NULL},
    {"tf::Executor", "Taskflow", NULL, NULL},
    {"absl::", "Abseil", NULL, NULL},
    {"BS::thread_pool", "BS::thread_pool", NULL, NULL},
    {"/libaprutil-", "apr_thread_pool", "raise apr_thread_pool_thread_max_set()", NULL},
    {"/libarrow.", "Arrow", "raise arrow::SetCpuThreadPoolCapacity()", NULL},
    {"/libgomp.", "OpenMP", "raise OMP_NUM_THREADS", NULL},
    {"/libomp.", "OpenMP", "raise OMP_NUM_THREADS", NULL},
    {"/libtbb.", "oneTBB", "raise the concurrency of the task_arena", NULL},
    {"g_main_context", "GMainContext", NULL, NULL},
    {"/libglib-2.0.", "GThreadPool", "raise g_thread_pool_set_max_threads()", NULL},
    {"/libQt5Core.", "QThreadPool", "raise QThreadPool::setMaxThreadCount()", NULL},
    {"/libQt6Core.", "QThreadPool", "raise QThreadPool::setMaxThreadCount()", NULL},
    {"uv_run", "libuv loop", NULL, NULL},
    {"/libuv.", "libuv", "raise UV_THREADPOOL_SIZE", NULL},
    {"/node", "libuv", "raise UV_THREADPOOL_SIZE", NODE_ADVICE},
    {"/libnode.", "libuv", "raise UV_THREADPOOL_SIZE", NODE_ADVICE},
};

enum { MOST_FRAMES = 128 };

/* The frames from the start of the thread to its dispatch, outermost first. */
struct loop_frames {
    struct frame frames[MOST_FRAMES];
    size_t count;
};

static void add_frames(struct loop_frames *loop, struct look_context *look, uint64_t return_address,
                       bool with_debug_information)
{
    const char *symbol = stacks_symbol_at(look->stacks, return_address - 1);
    const struct stack *inlined =
        with_debug_information || !symbol ? stacks_of_call(look->stacks, return_address) : NULL;
    for (size_t i = inlined ? inlined->depth : 0; i-- && loop->count < MOST_FRAMES;)
        loop->frames[loop->count++] = inlined->frames[i];
    const struct mapping *code = memory_mapping_at(look->target, return_address);
    if (!inlined && loop->count < MOST_FRAMES)
        loop->frames[loop->count++] = (struct frame){symbol, .module = code ? code->path : NULL};
}

static bool mentions(const struct frame *frame, const char *fragment)
{
    const char *text = *fragment == '/' ? frame->module : frame->function;
    const char *found = text ? strstr(text, fragment) : NULL;
    return found && (*fragment != '/' || !strchr(found + 1, '/'));
}

/* A file counts only if it holds the dispatch: a library also starts threads for others' loops. */
static const struct known_library *library_of(const struct loop_frames *loop)
{
    FOR_EACH(known, LIBRARIES, COUNT_OF(LIBRARIES))
        for (size_t i = *known->fragment == '/' ? loop->count - 1 : 0; i < loop->count; i++)
            if (mentions(&loop->frames[i], known->fragment))
                return known;
    return NULL;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static int aptness(const struct frame *frame)
{
    const char *function = frame->function;
    if (!function || starts_with(function, "std::") || starts_with(function, "core::") ||
        starts_with(function, "execute_native_thread") || *function == '<')
        return 0;
    bool is_lambda = strchr(function, '{') || !strcmp(function, "operator()");
    return 1 + !is_lambda + 2 * !frame->library;
}

/* "Pool<int>::Pool(int)::{lambda}::operator()" is known as Pool::Pool. */
static void copy_plain_name(struct pool_label *label, const char *function)
{
    static const char anonymous[] = "(anonymous namespace)::";
    char *end = label->name;
    int depth = 0;
    for (const char *at = function; *at && end < label->name + sizeof label->name - 1; at++) {
        if (starts_with(at, anonymous)) {
            at += strlen(anonymous) - 1;
            continue;
        }
        if (!depth && (*at == '(' || starts_with(at, "::{") || starts_with(at, "::operator()")))
            break;
        depth += *at == '<';
        if (!depth)
            *end++ = *at;
        depth -= depth && *at == '>';
    }
    *end = '\0';
}

/* The fingerprints of a stripped program are made from this name, so there it must not change. */
static void name_by_address(struct pool_label *label, struct look_context *look,
                            const struct loop_frames *loop)
{
    const struct frame *frame = loop->frames, *dispatcher = &loop->frames[loop->count - 1];
    while (frame != dispatcher && frame->module != dispatcher->module)
        frame++;
    const char *file = frame->module ? basename(frame->module) : "", *suffix = strstr(file, ".so");
    if (suffix && stacks_symbol_at(look->stacks, target_entry(look->target)))
        snprintf(label->name, sizeof label->name, "%.*s workers", (int)(suffix - file), file);
    else
        snprintf(label->name, sizeof label->name, "%s+%#" PRIx64, file,
                 stacks_entry_of(look->stacks, frame) ?: frame->offset);
}

static void name_by_loop(struct pool_label *label, struct look_context *look,
                         const struct loop_frames *loop)
{
    const struct frame *best = loop->frames;
    FOR_EACH(frame, loop->frames, loop->count)
        if (aptness(frame) > aptness(best))
            best = frame;
    if (label->library && (!aptness(best) || best->library))
        snprintf(label->name, sizeof label->name, "%s", label->library);
    else if (!aptness(best))
        name_by_address(label, look, loop);
    else if (best->file && starts_with(best->function, "main::"))
        snprintf(label->name, sizeof label->name, "lambda in %s", basename(best->file));
    else
        copy_plain_name(label, best->function);
}

/* Without its number or address. A thread that has not been named has the first one's name. */
static bool name_by_thread(struct pool_label *label, const struct look_context *look,
                           const struct thread *thread)
{
    const struct thread *first = snapshot_thread(look->snapshot, target_inner_pid(look->target));
    const char *name = thread->name;
    if (!name || !first || !first->name || strcmp(first->name, name) == 0)
        return false;
    size_t length = (strstr(name, "0x") ?: name + strlen(name)) - name;
    while (length && strchr("0123456789-_#:./ (", name[length - 1]))
        length--;
    snprintf(label->name, sizeof label->name, "%.*s", (int)length, name);
    return length > 0;
}

static void label_by_frames(struct pool_label *label, struct look_context *look,
                            const struct thread *worker, const struct loop_frames *loop)
{
    const struct known_library *known = loop->count ? library_of(loop) : NULL;
    if (known)
        *label = (struct pool_label){"", known->library, known->stopgap, known->advice, false};
    if (worker && name_by_thread(label, look, worker))
        return;
    if (loop->count)
        name_by_loop(label, look, loop);
    else
        snprintf(label->name, sizeof label->name, "%s workers", look->snapshot->program);
}

void label_pool(struct pool_label *label, struct look_context *look, const struct thread *worker,
                const struct wait_site *site, uint64_t dispatch, bool of_interest)
{
    if (label->is_final || (*label->name && !of_interest))
        return;
    struct loop_frames *loop = ARENA_NEW(&look->snapshot->arena, struct loop_frames);
    const struct mapping *libc =
        site ? memory_mapping_at(look->target, site->calls->return_address) : NULL;
    /* A fiber has one frame of start-up. */
    size_t first = STARTUP_FRAMES - (site && site->calls[1].return_address == dispatch);
    for (size_t i = first; site && i < site->depth && !site->calls[i].is_hook; i++) {
        uint64_t address = site->calls[i].return_address;
        if (dispatch || memory_mapping_at(look->target, address) != libc || !loop->count)
            add_frames(loop, look, address, of_interest);
        if (address == dispatch)
            break;
    }
    label_by_frames(label, look, worker, loop);
    label->is_final = of_interest && dispatch;
}

void label_pool_by_stack(struct pool_label *label, struct look_context *look,
                         const struct thread *worker, const struct stack *stack,
                         const struct frame *dispatcher)
{
    struct loop_frames *loop = ARENA_NEW(&look->snapshot->arena, struct loop_frames);
    /* The outermost frame is libc's. */
    for (size_t i = stack->depth - 1; i-- && loop->count < MOST_FRAMES;)
        if (&stack->frames[i] >= dispatcher)
            loop->frames[loop->count++] = stack->frames[i];
    label_by_frames(label, look, worker, loop);
}

void tell_pools_apart(struct snapshot *snapshot, size_t first)
{
    struct id_table namesakes = {0};
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct pool *pool = thread->pool;
        if (!pool || pool->index < first || pool->workers != thread)
            continue;
        int count = ++*ID_TABLE_GET(&namesakes, hash_text(HASH_SEED, pool->name), int);
        if (count > 1)
            pool->name = arena_printf(&snapshot->arena, "%s #%d", pool->name, count);
    }
    id_table_clear(&namesakes, NULL);
}

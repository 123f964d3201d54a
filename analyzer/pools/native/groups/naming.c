#include "pools/native/groups/naming.h"

#include "base/macros.h"

#include <string.h>
#include <uthash.h>

/* Found in the name of a function or a module. */
static const struct {
    const char *fragment, *library;
} LIBRARIES[] = {
    {"asio::", "Asio"},
    {"httplib::ThreadPool", "cpp-httplib"},
    {"libaprutil-", "apr_thread_pool"},
    {"Poco::PooledThread", "Poco::ThreadPool"},
    {"folly::", "Folly"},
    {"tf::Executor", "Taskflow"},
    {"BS::thread_pool", "BS::thread_pool"},
    {"libgomp.", "OpenMP"},
    {"libomp.", "OpenMP"},
    {"libtbb.", "oneTBB"},
    {"libglib-2.0.", "GLib"},
    {"libuv.", "libuv"},
};

static const struct frame *innermost_of_loop(const struct anatomy *anatomy)
{
    return anatomy->task ? anatomy->task + 1 : anatomy->caller;
}

const char *naming_library(const struct anatomy *anatomy)
{
    for (const struct frame *frame = anatomy->loop; frame >= innermost_of_loop(anatomy); frame--)
        FOR_EACH(known, LIBRARIES, COUNT_OF(LIBRARIES))
            if ((frame->function && strstr(frame->function, known->fragment)) ||
                (frame == anatomy->loop && frame->module && strstr(frame->module, known->fragment)))
                return known->library;
    return NULL;
}

static int aptness(const struct frame *frame)
{
    if (!frame->function || strncmp(frame->function, "std::", strlen("std::")) == 0)
        return 0;
    bool is_lambda = strchr(frame->function, '{') || !strcmp(frame->function, "operator()");
    return 1 + !is_lambda + 2 * !frame->library;
}

/* "Pool<int>::Pool(int)::{lambda}::operator()" is known as Pool::Pool. */
static const char *plain_name(struct arena *arena, const char *function)
{
    static const char anonymous[] = "(anonymous namespace)::";
    char *name = arena_strdup(arena, function), *end = name;
    int depth = 0;
    for (const char *at = function; *at; at++) {
        if (strncmp(at, anonymous, strlen(anonymous)) == 0) {
            at += strlen(anonymous) - 1;
            continue;
        }
        if (!depth && end > name &&
            (*at == '(' || !strncmp(at, "::{", 3) || !strncmp(at, "::operator()", 12)))
            break;
        depth += *at == '<' && (depth || end > name); /* Rust's "<T as Trait>::run" stays */
        if (!depth)
            *end++ = *at;
        depth -= depth && *at == '>';
    }
    *end = '\0';
    return name;
}

static const char *name_of_loop(struct arena *arena, const struct anatomy *anatomy)
{
    const struct frame *best = anatomy->loop;
    for (const struct frame *frame = best; frame >= innermost_of_loop(anatomy); frame--)
        if (aptness(frame) > aptness(best))
            best = frame;
    if (!aptness(best) && naming_library(anatomy))
        return naming_library(anatomy);
    if (!aptness(best))
        return arena_printf(arena, "%s+%#lx", best->module ? basename(best->module) : "",
                            anatomy->entry ? anatomy->entry : best->offset);
    if (best->file && strncmp(best->function, "main::", strlen("main::")) == 0)
        return arena_printf(arena, "lambda in %s", basename(best->file));
    return plain_name(arena, best->function);
}

const char *naming_thread(struct look_context *look, const struct thread *thread)
{
    const struct thread *first = snapshot_thread(look->snapshot, target_inner_pid(look->target));
    const char *name = thread->name;
    if (!name || !first || !first->name || strcmp(first->name, name) == 0)
        return NULL;
    size_t length = strlen(name);
    while (length && strchr("0123456789-_#:./ ", name[length - 1]))
        length--;
    return length ? arena_printf(&look->snapshot->arena, "%.*s", (int)length, name) : NULL;
}

const char *naming_pool(struct look_context *look, const struct thread *worker,
                        const struct anatomy *anatomy)
{
    const char *name = naming_thread(look, worker);
    return name ? name : name_of_loop(&look->snapshot->arena, anatomy);
}

void naming_tell_apart(struct snapshot *snapshot, size_t first)
{
    struct namesakes {
        int count;
        UT_hash_handle hh;
    } *by_name = NULL, *namesakes;
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        struct pool *pool = thread->pool;
        if (!pool || pool->index < first || pool->workers != thread)
            continue;
        HASH_FIND_STR(by_name, pool->name, namesakes);
        if (!namesakes) {
            namesakes = ARENA_NEW(&snapshot->arena, struct namesakes);
            HASH_ADD_KEYPTR(hh, by_name, pool->name, strlen(pool->name), namesakes);
        }
        if (++namesakes->count > 1)
            pool->name = arena_printf(&snapshot->arena, "%s #%d", pool->name, namesakes->count);
    }
    HASH_CLEAR(hh, by_name);
}

#include "pools/native/groups/naming.h"

#include "base/macros.h"

#include <string.h>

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
    return 1 + !(is_lambda || strchr(frame->function, '<')) + 2 * !frame->library;
}

/* "Service::Service()::{lambda}::operator()" is known as Service::Service. */
static const char *name_of_loop(struct arena *arena, const struct anatomy *anatomy)
{
    const struct frame *best = anatomy->loop;
    for (const struct frame *frame = best; frame >= innermost_of_loop(anatomy); frame--)
        if (aptness(frame) > aptness(best))
            best = frame;
    if (!aptness(best))
        return arena_printf(arena, "%s+%#lx", best->module ? basename(best->module) : "",
                            anatomy->entry);
    const char *name = best->function;
    if (best->file && strncmp(name, "main::", strlen("main::")) == 0)
        return arena_printf(arena, "lambda in %s", basename(best->file));
    const char *end = strstr(name, "::{");
    end = end ? end : strstr(name, "::operator()");
    if (!end)
        return name;
    return arena_printf(arena, "%.*s", (int)MIN((size_t)(end - name), strcspn(name + 1, "(") + 1),
                        name);
}

const char *naming_thread(struct scene *scene, const struct thread *thread)
{
    const struct thread *first = snapshot_thread(scene->snapshot, target_inner_pid(scene->target));
    const char *name = thread->name;
    if (!name || !first || !first->name || strcmp(first->name, name) == 0)
        return NULL;
    size_t length = strlen(name);
    while (length && strchr("0123456789-_#:./ ", name[length - 1]))
        length--;
    return length ? arena_printf(&scene->snapshot->arena, "%.*s", (int)length, name) : NULL;
}

const char *naming_pool(struct scene *scene, const struct thread *worker,
                        const struct anatomy *anatomy)
{
    const char *name = naming_thread(scene, worker);
    return name ? name : name_of_loop(&scene->snapshot->arena, anatomy);
}

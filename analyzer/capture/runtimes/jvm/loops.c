#include "capture/runtimes/jvm/loops.h"

#include "capture/runtimes/jvm/bytecode.h"
#include "capture/runtimes/jvm/queues.h"

/* Only for advice: how the pools of some libraries are made larger. */
static const struct {
    const char *loop, *stopgap;
} SETTINGS[] = {
    {"org.eclipse.jetty.*", "raise the QueuedThreadPool's maxThreads"},
    {"io.netty.*", "add the handler to the pipeline with an EventExecutorGroup of its own"},
};

/* How many frames lie above the loop of an executor that is read from the heap. */
static size_t task_depth(const struct java_frames *frames)
{
    for (size_t i = frames->count; i-- > 0;) {
        const struct java_method *method = frames->frames[i].method;
        if (strcmp(method->name, "runWorker") == 0 &&
            matches(method->function, "*.ThreadPoolExecutor.*"))
            return i;
    }
    return frames->count;
}

/* The outermost frame that is in a loop which waits for work. Else the loop that a library has
 * started the thread in, of which nothing more is known; or NULL. */
static const struct java_frame *
find_loop_frame(struct hotspot *vm, const struct java_frames *frames, struct loop_site *found)
{
    const struct java_frame *looping = NULL;
    bool under_program = false;
    for (size_t i = task_depth(frames); i-- > 0;) {
        const struct java_frame *frame = &frames->frames[i];
        const struct java_method *method = frame->method;
        /* A library that the program has called loops until it has its answer. */
        if (method->is_library && under_program && strcmp(method->name, "run") != 0)
            continue;
        under_program |= !method->is_library;
        *found = *bytecode_loop_at(vm, method, frame->index);
        if (found->takes || found->selects)
            return frame;
        if (looping && !under_program && found->method_selects) {
            *found = (struct loop_site){.selects = true, .queue_variable = -1};
            return looping;
        }
        if (!looping && found->in_loop && !under_program && !method->holder->is_of_jdk)
            looping = frame;
    }
    *found = (struct loop_site){.queue_variable = -1};
    return looping;
}

struct owner_search {
    const struct type *type;
    struct object found;
    int steps_left;
};

static void search_wrappers(void *context, struct object object)
{
    enum { MAX_FIELDS_OF_A_WRAPPER = 4 };
    struct owner_search *search = context;
    if (search->found.type)
        return;
    if (object_extends(object, search->type)) {
        search->found = object;
    } else if (search->steps_left && object.type && !is_jdk_object(object) &&
               !object.type->elements_at && object.type->field_count <= MAX_FIELDS_OF_A_WRAPPER) {
        search->steps_left--;
        hotspot_each_reference(object, search_wrappers, search);
        search->steps_left++;
    }
}

/* `this` of the loop. A compiled frame need not keep it, but the thread was started with it. */
static struct object loop_owner(struct hotspot *vm, const struct java_frame *frame,
                                struct object thread)
{
    enum { MAX_WRAPPERS = 5 };
    struct owner_search search = {frame->method->holder->type, frame_receiver(vm, frame),
                                  MAX_WRAPPERS};
    search_wrappers(&search, thread);
    search_wrappers(&search, thread_task(thread));
    return search.found;
}

struct queue_search {
    struct hotspot *vm;
    struct object found;
    int count; /* of different queues */
};

static void try_blocking_queue(void *context, struct object object)
{
    struct queue_search *search = context;
    if (object.address != search->found.address &&
        hotspot_implements(search->vm, object, "java/util/concurrent/BlockingQueue")) {
        search->found = object;
        search->count++;
    }
}

/* An event loop has several queues. That of its timers is by priority, and is no backlog. */
static void try_task_queue(void *context, struct object object)
{
    struct queue_search *search = context;
    if (search->count || object_is(object, "*Priority*") ||
        !hotspot_implements(search->vm, object, "java/util/Queue"))
        return;
    struct work_queue measured = {0};
    queue_measure(object, &measured);
    search->found = object;
    search->count = measured.length > 0;
}

static struct object named_queue(struct hotspot *vm, const struct java_frame *frame,
                                 struct object owner, const char *field)
{
    const struct object places[] = {object_get(owner, field),
                                    object_get(object_get(owner, "this$0"), field),
                                    hotspot_static(vm, frame->method->holder->type, field)};
    FOR_EACH(place, places, COUNT_OF(places))
        if (place->type)
            return *place;
    return places[0];
}

/* Where the bytecodes do not say which it is, a loop that has only one queue takes from that. */
static struct object find_queue(struct hotspot *vm, const struct java_frame *frame,
                                const struct loop_site *site, struct object thread)
{
    struct queue_search search = {vm, object_at(&vm->heap, 0), 0};
    struct object owner = loop_owner(vm, frame, thread);
    if (!site->takes) {
        hotspot_each_reference(owner, try_task_queue, &search);
        return search.found;
    }
    if (site->queue_field)
        try_blocking_queue(&search, named_queue(vm, frame, owner, site->queue_field));
    else if (site->queue_variable >= 0)
        try_blocking_queue(&search, frame_variable(vm, frame, site->queue_variable));
    const struct object holders[] = {owner, object_get(owner, "this$0"), thread_task(thread)};
    FOR_EACH(holder, holders, COUNT_OF(holders))
        if (!search.count)
            hotspot_each_reference(*holder, try_blocking_queue, &search);
    if (!search.count)
        frame_each_object(vm, frame, try_blocking_queue, &search);
    return search.count == 1 ? search.found : object_at(&vm->heap, 0);
}

/* A queue that the program has written itself waits in no call that is known to take from one. */
static bool is_in_own_queue(const struct java_frames *frames, const struct java_frame *loop)
{
    for (int i = 1; i <= MAX_HELPER_DEPTH + 1 && loop - frames->frames >= i; i++)
        if (!loop[-i].method->is_library &&
            matches(loop[-i].method->function, "*@(Queue|Deque).@(take|poll)*"))
            return true;
    return false;
}

void java_loops_release_hosts(struct jvm *jvm, struct runtime_view *view)
{
    FOR_EACH_RUNTIME_THREAD(thread, view) {
        const struct java_thread *java = java_thread_of(jvm, thread->thread);
        if (!thread->queue || thread->queue->length != 0 || !java->task ||
            java->walked_in_task != java->task)
            continue;
        struct loop_site site;
        const struct java_frame *frame = find_loop_frame(&jvm->vm, &java->frames, &site);
        if (frame && (site.takes || site.selects) &&
            find_queue(&jvm->vm, frame, &site, java->object).type) {
            thread->queue = NULL;
            thread->task_state = TASK_UNKNOWN;
            thread->why = NULL;
            thread->task_mark = 0;
        }
    }
}

bool java_loop_read(struct jvm *jvm, struct runtime_view *view, struct runtime_thread *thread,
                    struct work_loop *loop)
{
    struct hotspot *vm = &jvm->vm;
    const struct java_thread *java = java_thread_of(jvm, thread->thread);
    struct loop_site site;
    const struct java_frame *frame = java ? find_loop_frame(vm, &java->frames, &site) : NULL;
    if (!frame)
        return false;
    if (thread->thread->stack && is_in_own_queue(&java->frames, frame)) {
        thread->task_state = TASK_NONE;
        thread->why = "it waits in the program's own queue";
    }
    *loop = (struct work_loop){.function = frame->method->function,
                               .polls = site.selects,
                               .is_certain = site.takes || site.selects};
    struct object tasks =
        loop->is_certain ? find_queue(vm, frame, &site, java->object) : (struct object){0};
    if (!tasks.type) {
        struct object owner = loop_owner(vm, frame, java->object);
        loop->owner = object_get(owner, "this$0").address ?: owner.address;
        return true;
    }
    bool is_new;
    loop->queue = view_queue(view, tasks.address, &is_new);
    if (!is_new)
        return true;
    queue_measure(tasks, loop->queue);
    FOR_EACH(setting, SETTINGS, COUNT_OF(SETTINGS))
        if (matches(loop->function, setting->loop))
            loop->queue->stopgap = setting->stopgap;
    return true;
}

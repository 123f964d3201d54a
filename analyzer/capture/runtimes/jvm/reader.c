#include "capture/runtimes/jvm/bytecode.h"
#include "capture/runtimes/jvm/calls.h"
#include "capture/runtimes/jvm/executors.h"
#include "capture/runtimes/jvm/loops.h"
#include "capture/runtimes/jvm/queues.h"
#include "capture/runtimes/jvm/resources.h"
#include "capture/runtimes/jvm/virtual.h"
#include "capture/runtimes/jvm/waits.h"

#include <libiberty/libiberty.h>
#include <utlist.h>

static void *open_jvm(struct look_context *look)
{
    if (!target_find_mapping(look->target, "libjvm.so"))
        return NULL;
    struct jvm *jvm = xcalloc(1, sizeof *jvm);
    heap_init(&jvm->vm.heap, look->target);
    return jvm;
}

/* All that points into the heap's arena. */
static void forget_code(struct jvm *jvm)
{
    struct hotspot *vm = &jvm->vm;
    struct id_table *const tables[] = {&vm->classes,    &vm->methods,      &vm->call_sites,
                                       &vm->loop_sites, &vm->main_classes, &vm->boot_classes};
    FOR_EACH(table, tables, COUNT_OF(tables))
        id_table_clear(*table, NULL);
    java_threads_forget(jvm);
}

static void close_jvm(void *state)
{
    struct jvm *jvm = state;
    forget_code(jvm);
    heap_deinit(&jvm->vm.heap);
    free(jvm);
}

/* What is not HotSpot counts as started, so that the report says that it cannot be read. */
static bool has_started(struct hotspot *vm, struct look_context *look)
{
    /* A JVM may start while its library is being read, but this look would lack its threads. */
    enum { THREADS_OF_A_LAUNCHER = 2 };
    if (look->snapshot->thread_count <= THREADS_OF_A_LAUNCHER)
        return false;
    const struct mapping *library = target_find_mapping(look->target, "libjvm.so");
    bool is_hotspot = vm->structs.thread_os ||
                      (library && vm_structs_read(&vm->structs, &vm->heap, look->stacks, library));
    bool lists_threads = vm->structs.thread_list || vm->structs.first_thread;
    return !is_hotspot || (vm->structs.thread_os && !lists_threads) ||
           java_threads_have_started(vm);
}

static enum reading read_threads(void *state, struct runtime_view *view, struct error *error)
{
    struct jvm *jvm = state;
    struct look_context *look = view->look;
    /* OpenJ9's libjvm.so only passes calls on. */
    view->code = target_find_mapping(look->target, "libj9thr*.so")
                     ?: target_find_mapping(look->target, "libjvm.so");
    heap_refresh(&jvm->vm.heap);
    if (!jvm->started && !has_started(&jvm->vm, look))
        return READING_LATER;
    if (!jvm->started)
        jvm->readable = hotspot_learn(&jvm->vm, look->stacks, &jvm->why_unreadable);
    jvm->started = true;
    *error = jvm->why_unreadable;
    if (!jvm->readable)
        return READING_FAILED;

    if (heap_trim(&jvm->vm.heap))
        forget_code(jvm);
    view->heap_epoch = hotspot_epoch(&jvm->vm);
    if (!java_threads_read(jvm, view)) {
        fail(error, "the JVM's threads cannot be read");
        return jvm->had_threads ? READING_LATER : READING_FAILED; /* it is ending */
    }
    jvm->had_threads = true;
    /* The launcher only waits for the JVM to end, and is nobody's victim. */
    struct runtime_thread *launcher = view_thread(view, target_inner_pid(look->target));
    if (launcher && !launcher->handle && target_find_mapping(look->target, "libjli.so")) {
        launcher->role = ROLE_SERVICE;
        launcher->thread->wait.need = need_new(look->snapshot, NEED_OUTSIDE);
    }
    look->snapshot->has_unread_coroutines |= virtual_threads_exist(jvm);
    executors_read(jvm, view);
    java_loops_release_hosts(jvm, view);
    return READING_DONE;
}

static enum reading read_stacks(void *state, struct runtime_view *view, struct error *error)
{
    (void)error;
    struct jvm *jvm = state;
    FOR_EACH_RUNTIME_THREAD(thread, view) {
        struct java_thread *java = thread->wants_stack ? java_thread_of(jvm, thread->thread) : NULL;
        const struct java_frames *frames = java ? java_thread_frames(jvm, java) : NULL;
        if (frames)
            thread->stack = frames_stack(&jvm->vm, &view->look->snapshot->arena, frames);
    }
    return READING_DONE;
}

static bool read_loop(void *state, struct runtime_view *view, struct runtime_thread *thread,
                      struct work_loop *loop)
{
    return java_loop_read(state, view, thread, loop);
}

static size_t read_tasks(void *state, struct runtime_view *view, const struct work_queue *queue,
                         struct queued_task *tasks, size_t limit)
{
    struct hotspot *vm = &((struct jvm *)state)->vm;
    limit = MIN(limit, (size_t)queue->length);
    struct object *objects = ARENA_ARRAY(&view->look->snapshot->arena, struct object, limit);
    size_t count = queue_tasks(object_at(&vm->heap, queue->address), objects, limit);
    for (size_t i = 0; i < count; i++)
        tasks[i] = (struct queued_task){objects[i].address,
                                        bytecode_task_name(vm, task_unwrap(vm, objects[i]).type)};
    return count;
}

static void read_coroutines(void *state, struct runtime_view *view)
{
    struct jvm *jvm = state;
    if (jvm->readable && virtual_threads_exist(jvm))
        virtual_threads_read(jvm, view);
}

static void read_waits(void *state, struct runtime_view *view)
{
    struct jvm *jvm = state;
    for (size_t i = view->look->snapshot->thread_count; i-- > 0;) {
        struct java_thread *java = java_thread_of(jvm, view->threads[i].thread);
        if (java && java->facts->wants_wait)
            LL_PREPEND2(jvm->waiters, java, next_waiter);
    }
    java_resources_read(jvm, view);
    java_waits_read(jvm, view);
}

const struct runtime_reader jvm_reader = {
    .name = "Java",
    .calls = JAVA_CALLS,
    .io_advice =
        "use asynchronous I/O or a virtual thread, or give blocking calls their own executor",
    .open = open_jvm,
    .close = close_jvm,
    .read_threads = read_threads,
    .read_stacks = read_stacks,
    .read_loop = read_loop,
    .read_tasks = read_tasks,
    .read_waits = read_waits,
    .read_coroutines = read_coroutines,
};

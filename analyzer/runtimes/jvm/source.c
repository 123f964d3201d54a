/* Java's ThreadPoolExecutor and ForkJoinPool. */
#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "pools/sources.h"
#include "runtimes/jvm/attach.h"
#include "runtimes/jvm/calls.h"
#include "runtimes/jvm/dump.h"
#include "runtimes/jvm/executors.h"
#include "runtimes/managed/guess.h"

#include <libiberty/libiberty.h>

struct jvm {
    struct inquiry inquiry; /* first, for its callbacks */
    struct hotspot vm;
    struct attachment attachment;
    struct executors executors; /* of this look */
    bool started, readable;
    struct error why_unreadable;
};

static bool is_service(const char *name)
{
    return matches(name, "@(VM *|GC *|G1 *|C[12] Compiler*|JVMCI*|Z[A-Z]*|X[A-Z]*|Shenandoah *|"
                         "StrDedup*|StringDedup*|Sweeper thread|Service Thread|Monitor Deflati*|"
                         "Signal Dispatch*|Attach Listener|Notification Th*|Reference Handl*|"
                         "Finalizer|Common-Cleaner|Cleaner-*|JFR *|RuntimeWorker*|ArchiveWorker*)");
}

/* HotSpot starts this thread after it has set up its heap, its signals and its attach socket. */
static bool has_started(struct look_context *look)
{
    return !target_is_live(look->target) || has_thread_named(look->snapshot, "Service Thread") ||
           target_find_mapping(look->target, "libj9vm*.so");
}

static enum reading read_pools(struct inquiry *inquiry, struct look_context *look,
                               struct error *error)
{
    struct jvm *jvm = (struct jvm *)inquiry;
    if (!jvm->started) {
        if (!has_started(look))
            return READING_TOO_EARLY;
        jvm->started = true;
        jvm->readable = hotspot_learn(&jvm->vm, look->stacks, &jvm->why_unreadable);
        if (jvm->readable && !executors_read(&jvm->executors, &jvm->vm, look->snapshot))
            jvm->readable = fail(&jvm->why_unreadable, "the JVM's heap cannot be read");
    } else if (jvm->readable) {
        executors_read(&jvm->executors, &jvm->vm, look->snapshot);
    }
    /* The launcher only waits for the JVM to end, and is nobody's victim. */
    struct thread *launcher = snapshot_thread(look->snapshot, target_inner_pid(look->target));
    if (launcher && target_find_mapping(look->target, "libjli.so"))
        launcher->wait.need = need_new(look->snapshot, NEED_OUTSIDE);
    inquiry->timer_pending = jvm->executors.timer_pending;
    inquiry->task_waits = jvm->executors.task_waits;
    inquiry->lock_waiters = look->thorough ? executors_count_lock_waiters(&jvm->executors) : 0;
    *error = jvm->why_unreadable;
    return jvm->readable ? READING_DONE : READING_FAILED;
}

static void place_in_pool(struct arena *arena, struct testimony *testimony)
{
    const struct stack *stack = testimony->stack;
    if (stack_find(stack, "ThreadPoolExecutor.runWorker")) {
        testimony->pool_library = "ThreadPoolExecutor";
        testimony->in_task = !stack_find(stack, "ThreadPoolExecutor.getTask");
    } else if (stack_find(stack, "ForkJoinPool.runWorker")) {
        testimony->pool_library = "ForkJoinPool";
        testimony->in_task = stack_find(stack, "ForkJoinTask.doExec") != NULL;
    } else {
        return;
    }
    testimony->pool_name = guess_pool_name(arena, testimony->name);
    FOR_EACH(frame, stack->frames, stack->depth)
        testimony->serves |= matches(
            frame->function, "@(sun.net.httpserver|org.apache.tomcat.util.net|io.undertow).*");
}

static bool ask(struct inquiry *inquiry, struct look_context *look, struct error *error)
{
    struct jvm *jvm = (struct jvm *)inquiry;
    struct arena *arena = &inquiry->answer;
    SCOPED(exchange_deinit) struct exchange exchange = EXCHANGE_INIT(monotonic_ms() + ASK_LIMIT_MS);
    char *text =
        attachment_dump_threads(&jvm->attachment, &jvm->vm, look->snapshot, &exchange, error);
    if (!text)
        return false;

    for (struct dumped_thread *dumped = dump_parse(arena, arena_strdup(arena, text)); dumped;
         dumped = dumped->next) {
        const struct thread *thread = snapshot_thread(look->snapshot, dumped->tid);
        if (!thread)
            continue;
        struct testimony *testimony = inquiry_hear(inquiry, thread, &dumped->stack);
        testimony->name = dumped->name;
        place_in_pool(arena, testimony);
        if (dumped->monitor_owner) {
            testimony->wait = WAIT_LOCK;
            testimony->advice = "leave the synchronized block before waiting for anything else";
            testimony->awaited_thread = dumped->monitor_owner;
            testimony->never_gives_up = true;
        }
    }
    return true;
}

static void trace_waits(struct inquiry *inquiry, struct look_context *look)
{
    struct jvm *jvm = (struct jvm *)inquiry;
    executors_trace_waits(&jvm->executors, &jvm->vm, inquiry, look->snapshot);
}

static const struct runtime JAVA = {
    .name = "Java",
    .calls = JAVA_CALLS,
    .io_advice =
        "use asynchronous I/O or a virtual thread, or give blocking calls their own executor",
    .stopgap = "give the executor more threads",
    .is_service = is_service,
    .read_pools = read_pools,
    .ask = ask,
    .trace_waits = trace_waits,
};

static void *jvm_open(struct look_context *look)
{
    if (!target_find_mapping(look->target, "libjvm.so"))
        return NULL;
    struct jvm *jvm = xcalloc(1, sizeof *jvm);
    inquiry_init(&jvm->inquiry, &JAVA);
    heap_init(&jvm->vm.heap, look->target);
    attachment_init(&jvm->attachment, look->target);
    return jvm;
}

static void jvm_close(void *state)
{
    struct jvm *jvm = state;
    attachment_deinit(&jvm->attachment);
    heap_deinit(&jvm->vm.heap);
    inquiry_deinit(&jvm->inquiry);
    free(jvm);
}

const struct pool_source jvm_source = {jvm_open, inquiry_look, jvm_close};

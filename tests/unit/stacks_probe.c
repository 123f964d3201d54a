#include "stacks_probe.h"

#include "base/macros.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct probe probes[8];
static size_t probe_count;

static void close_probes(void)
{
    FOR_EACH(probe, probes, probe_count) {
        snapshot_deinit(&probe->snapshot);
        stacks_close(probe->stacks);
        target_close(probe->target);
    }
}

/* No test asks a server that it has not started itself. */
__attribute__((constructor)) static void prepare(void)
{
    unsetenv("DEBUGINFOD_URLS");
    atexit(close_probes);
}

struct target *open_live(pid_t pid, struct live_access access)
{
    struct error error;
    struct target *target = target_open_live(pid, access, &error);
    cr_assert_not_null(target, "%s", error.message);
    return target;
}

static bool is_lasting_wait(const struct kernel_state *kernel)
{
    long call = kernel->syscall;
    return kernel->state == RUN_WAITING &&
           (call == SYS_read || call == SYS_poll || call == SYS_futex || call == SYS_epoll_wait ||
            call == SYS_pause || call == SYS_wait4);
}

static bool all_wait(struct process *process, void *target)
{
    (void)process;
    struct snapshot snapshot;
    snapshot_init(&snapshot, 0, "");
    bool waiting = target_list_threads(target, &snapshot, NULL);
    FOR_EACH(thread, snapshot.threads, snapshot.thread_count)
        waiting &= target_inspect_thread(target, NULL, thread) && is_lasting_wait(&thread->kernel);
    snapshot_deinit(&snapshot);
    return waiting;
}

void await_waiting(struct process *process, pid_t pid)
{
    struct target *target = open_live(pid, OWN_ACCESS);
    await_condition(process, all_wait, target, "all threads waiting");
    target_close(target);
}

struct process *start_waiting(const char *const *argv)
{
    struct process *process = START(.argv = argv);
    await_output(process, "ready");
    await_waiting(process, process->pid);
    return process;
}

struct probe *probe_target(struct target *target, const char *const *debug_dirs)
{
    cr_assert_not_null(target);
    cr_assert_lt(probe_count, COUNT_OF(probes));
    struct probe *probe = &probes[probe_count++];
    probe->target = target;
    probe->stacks = stacks_open(target, debug_dirs);
    snapshot_init(&probe->snapshot, target_pid(target), target_program(target));
    struct error error;
    cr_assert(target_list_threads(target, &probe->snapshot, &error), "%s", error.message);
    FOR_EACH(thread, probe->snapshot.threads, probe->snapshot.thread_count)
        cr_assert(target_inspect_thread(target, &probe->snapshot.arena, thread));
    return probe;
}

struct probe *probe_process(pid_t pid, const char *const *debug_dirs)
{
    return probe_target(open_live(pid, OWN_ACCESS), debug_dirs);
}

struct thread *probe_thread(struct probe *probe, const char *name)
{
    FOR_EACH(thread, probe->snapshot.threads, probe->snapshot.thread_count)
        if (strcmp(thread->name, name) == 0)
            return thread;
    cr_assert_fail("no thread is named %s", name);
    return NULL;
}

const struct stack *probe_stack(struct probe *probe, const char *name)
{
    const struct stack *stack = stacks_of_thread(probe->stacks, probe_thread(probe, name));
    cr_assert_not_null(stack, "thread %s has no stack", name);
    return stack;
}

const char *own_functions(const struct stack *stack)
{
    const char *text = "";
    for (size_t i = 0; stack && i < stack->depth; i++)
        if (!stack->frames[i].library)
            text = textf("%s%s%s", text, *text ? " " : "", stack->frames[i].function ?: "?");
    return text;
}

const char *describe_stack(const struct stack *stack)
{
    const char *text = "";
    for (size_t i = 0; stack && i < stack->depth; i++) {
        const struct frame *frame = &stack->frames[i];
        text = textf("%s  %s %s:%d %s+%#lx\n", text, frame->function ?: "?", frame->file ?: "",
                     frame->line, frame->module ?: "", frame->offset);
    }
    return text;
}

void assert_own_functions(const struct stack *stack, const char *expected)
{
    cr_assert_str_eq(own_functions(stack), expected, "not \"%s\":\n%s", expected,
                     describe_stack(stack));
}

void assert_line(const struct frame *frame, const char *source, const char *marker)
{
    cr_assert(frame && frame->file, "no line for \"%s\"", marker);
    cr_assert_str_eq(frame->file, source);
    cr_assert_eq(frame->line, marked_line(source, marker), "line %d is not \"%s\"", frame->line,
                 marker);
}

const char *copy_of(const char *path, const char *name)
{
    size_t size;
    const char *bytes = read_file(path, &size);
    const char *copy = scratch_bytes(name, bytes, size);
    cr_assert_eq(chmod(copy, 0755), 0);
    return copy;
}

void require_root(void)
{
    if (geteuid() != 0)
        cr_skip_test("needs root");
}

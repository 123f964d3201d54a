/* A thread that waits by calling sched_yield in a loop never sleeps, so /proc says that it runs. It
 * is shown here as waiting in that call, and from then on counts like any thread that polls. */
#include "capture/target/live/live.h"

#include "capture/target/live/task_iterator.h"

#include <sys/syscall.h>

enum {
    /* With a turn on the CPU this short, a thread has only tested a condition. */
    LONGEST_TURN_NS = 20000,
    /* Each catches a yielder inside the call about half of the time. */
    SAMPLES = 16,
    /* Of CPU time. Fewer tell nothing, and many more would hide a change. */
    LEAST_TICKS = 3,
    ENOUGH_TICKS = 20,
};

struct times {
    uint64_t cpu_ticks, system_ticks, run_ns, wakeups;
};

struct runner {
    struct times since, lately; /* the second takes the place of the first as it ages */
    bool has_worked;            /* while it has been watched */
};

/* One that computes, and yields now and then, is getting on. On a crowded machine each yield ends
 * a turn. With a CPU to itself, a mere yielder spends most of its time in the kernel. */
static bool does_little_else(const struct times *from, const struct times *to)
{
    return to->run_ns - from->run_ns < (to->wakeups - from->wakeups) * LONGEST_TURN_NS ||
           2 * (to->system_ticks - from->system_ticks) > to->cpu_ticks - from->cpu_ticks;
}

bool live_catch_yielder(pid_t tid, struct task_row *row)
{
    for (int i = 0; i < SAMPLES && task_iterator_read_thread(tid, row); i++) {
        long call = kernel_state_from_registers(&row->saved).syscall;
        if (call != SYSCALL_NONE)
            return call == SYS_sched_yield;
    }
    return false;
}

void live_note_yielder(struct live *live, struct thread *thread)
{
    struct kernel_state *kernel = &thread->kernel;
    if (kernel->state != RUN_RUNNING)
        return;
    bool is_new = !id_table_find(&live->runners, thread->tid);
    struct runner *runner = ID_TABLE_GET(&live->runners, thread->tid, struct runner);
    struct task_stat stat;
    if (!proc_read_stat(live, thread->tid, &stat))
        return;
    struct times now = {stat.cpu_ticks, stat.system_ticks, kernel->run_ns, kernel->wakeups};
    if (is_new) { /* most are asleep at the next look, and not worth loading the iterator */
        runner->since = runner->lately = now;
        return;
    }
    if (now.cpu_ticks - runner->lately.cpu_ticks >= ENOUGH_TICKS) {
        runner->since = runner->lately;
        runner->lately = now;
    }
    bool has_run_enough = now.cpu_ticks - runner->since.cpu_ticks >= LEAST_TICKS;
    /* Until it has, its whole life is all there is to go by. */
    bool may_yield =
        does_little_else(&runner->since, &now) ||
        (!has_run_enough && !runner->has_worked && does_little_else(&(struct times){0}, &now));
    struct task_row row;
    if (may_yield && live_catch_yielder(thread->tid, &row)) {
        uint64_t cpu_ns = kernel->cpu_ns;
        *kernel = kernel_state_from_registers(&row.saved);
        kernel->cpu_ns = cpu_ns;
        kernel->run_ns = now.run_ns;
        kernel->wakeups = now.wakeups;
    } else if (has_run_enough) {
        *runner = (struct runner){now, now, .has_worked = true};
    }
}

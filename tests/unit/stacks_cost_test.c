/* What keeps a look cheap beside many threads and many processes. */
#include "stacks_probe.h"

#include "base/macros.h"
#include "processor.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { THREADS = 300, SMALL_STACK = 256 << 10 };

static long reads_so_far(void)
{
    const char *count = strstr(read_file("/proc/thread-self/io", NULL), "syscr:");
    return strtol(count + strlen("syscr:"), NULL, 10);
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

static size_t list_sleepers(struct target *target, struct snapshot *snapshot)
{
    struct error error;
    size_t sleepers = 0;
    snapshot_init(snapshot, getpid(), "self");
    cr_assert(target_list_threads(target, snapshot, &error), "%s", error.message);
    FOR_EACH(thread, snapshot->threads, snapshot->thread_count) {
        cr_assert_neq(thread->kernel.state, RUN_UNKNOWN);
        sleepers += thread->kernel.syscall == OLD_PAUSE;
    }
    return sleepers;
}

Test(cost, root_reads_many_threads_at_once_and_sees_what_proc_shows)
{
    if (geteuid() != 0)
        cr_skip_test("needs root");
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, SMALL_STACK);
    for (int i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&(pthread_t){0}, &small, sleep_for_ever, NULL), 0);
    struct error error;
    struct target *target = target_open_live(getpid(), (struct live_access){-1, -1, 0}, &error);
    struct snapshot snapshot;
    while (list_sleepers(target, &snapshot) < THREADS)
        snapshot_deinit(&snapshot);
    snapshot_deinit(&snapshot);

    long before = reads_so_far();
    list_sleepers(target, &snapshot);
    cr_assert_lt(reads_so_far() - before, THREADS / 10);
    FOR_EACH(listed, snapshot.threads, snapshot.thread_count) {
        struct thread shown = {.tid = listed->tid};
        cr_assert(target_inspect_thread(target, &snapshot.arena, &shown));
        cr_assert_str_eq(listed->name, shown.name);
        cr_assert_eq(listed->inner_tid, listed->tid);
        if (listed->kernel.syscall == OLD_PAUSE)
            cr_assert(kernel_is_in_same_call(&listed->kernel, &shown.kernel) &&
                      listed->kernel.wakeups == shown.kernel.wakeups &&
                      listed->kernel.cpu_ns == shown.kernel.cpu_ns);
    }
    snapshot_deinit(&snapshot);
    target_close(target);
}

Test(cost, a_file_is_mapped_once_for_all_processes)
{
    const char *host = fixture("stacks_waits_gcc_O2");
    for (int i = 0; i < 3; i++)
        probe_stack(probe_process(start_waiting(ARGS(host))->pid, NULL), "inline");
    cr_assert_eq(count_of_text(read_file("/proc/self/maps", NULL), host), 1);
}

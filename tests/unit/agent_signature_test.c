/* What the survey takes for news in the places at which a process's threads wait. */
#include "capture/target/machine.h"
#include "support/harness.h"

#include <glob.h>
#include <sys/syscall.h>

static bool all_read(struct process *host, void *threads)
{
    glob_t calls;
    glob(textf("/proc/%d/task/*/syscall", host->pid), 0, NULL, &calls);
    size_t reading = 0;
    for (size_t i = 0; i < calls.gl_pathc; i++) {
        const char *call = read_file(calls.gl_pathv[i], NULL), *start = textf("%d ", SYS_read);
        reading += strncmp(call, start, strlen(start)) == 0;
    }
    globfree(&calls);
    return reading == *(size_t *)threads;
}

static void assert_only_more_waiters_that_stay_are_news(const char *bytes)
{
    struct process *host = START(.argv = ARGS(fixture("agent_waiters")));
    struct wait_history history = {0};
    struct id_table known = {0};
    process_send(host, bytes);
    await_condition(host, all_read, &(size_t){strlen(bytes) + 1}, "its threads");

    uint64_t first = machine_wait_signature(host->pid, &history, &known);
    cr_assert_neq(first, history.program);
    wait_history_teach(&history, &known); /* one sight does not show that a thread stays */
    cr_assert_eq(machine_wait_signature(host->pid, &history, &known), first);
    wait_history_teach(&history, &known);
    cr_assert_eq(machine_wait_signature(host->pid, &history, &known), history.program);

    process_send(host, "+");
    await_condition(host, all_read, &(size_t){strlen(bytes) + 2}, "one more thread");
    cr_assert_eq(machine_wait_signature(host->pid, &history, &known), history.program);
    cr_assert_neq(machine_wait_signature(host->pid, &history, &known), history.program);
    wait_history_clear(&history);
    id_table_clear(&known, NULL);
}

Test(signature, of_a_few_threads)
{
    assert_only_more_waiters_that_stay_are_news("++");
}

/* These are read by the task iterator, where there is one. */
Test(signature, of_many_threads)
{
    assert_only_more_waiters_that_stay_are_news("++++++++++++++++");
}

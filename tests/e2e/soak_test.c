/* Many threads, at once and over time. `./dev bench soak` does the same for much longer. */
#include "record/layout.h"
#include "safety_support.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

struct usage {
    long kilobytes;
    int descriptors;
};

static struct usage usage_of(pid_t pid)
{
    struct dirent **entries;
    int descriptors = scandir(textf("/proc/%d/fd", pid), &entries, NULL, NULL);
    const char *resident = strstr(read_file(textf("/proc/%d/smaps_rollup", pid), NULL), "Rss:");
    return (struct usage){strtol(resident + strlen("Rss:"), NULL, 10), descriptors};
}

static bool is_ready(struct process *host, void *times)
{
    return count_of_text(process_stdout(host), "ready") == *(size_t *)times;
}

static void soak(struct process *host, size_t *readies, int steps)
{
    for (; steps > 0; steps--) {
        process_send(host, "\n");
        ++*readies;
        await_condition(host, is_ready, readies, "the end of a step");
    }
}

static void assert_flat(struct usage before, struct usage after, int spare_descriptors)
{
    enum { SLACK_KB = 2048 };
    cr_assert_lt(after.kilobytes, before.kilobytes + SLACK_KB, "%ld KB grew to %ld KB",
                 before.kilobytes, after.kilobytes);
    cr_assert_leq(after.descriptors, before.descriptors + spare_descriptors);
}

Test(soak, short_threads_and_stalls_leave_nothing_behind)
{
    enum { OPEN_DURING_A_LOOK = 8 };
    struct process *host = START(.via = VIA_PRELOAD, .options = ARGS("stall=50ms"),
                                 .argv = ARGS(fixture("soak_soak"), "10000", "20", "600"));
    size_t readies = 1;
    soak(host, &readies, 2);
    /* The first report loads symbols, which is no leak. Under load a stall may end unseen. */
    while (!json_array_size(findings(host)))
        soak(host, &readies, 1);
    await_finding(host, "starvation");
    pid_t watcher = watcher_pid(host->pid);
    struct usage of_host = usage_of(host->pid), of_watcher = usage_of(watcher);
    soak(host, &readies, 4);
    assert_flat(of_host, usage_of(host->pid), 0);
    assert_flat(of_watcher, usage_of(watcher), OPEN_DURING_A_LOOK);
}

static struct process *start_crowd(int threads, const char *state)
{
    const char *const *argv = ARGS(fixture("soak_crowd"), textf("%d", threads));
    if (RUN(.argv = ARGS(argv[0], argv[1], "idle"), .input = "")->status != 0)
        cr_skip_test("this user cannot have %d threads", threads);
    return START(.via = VIA_PRELOAD, .argv = ARGS(argv[0], argv[1], state));
}

/* One after the other, since together they could run out of pids. */
Test(soak, ten_thousand_threads_work_and_the_limit_is_told)
{
    struct process *host = start_crowd(10000, "hung");
    json_t *finding = await_finding(host, "deadlock");
    assert_json_int(finding, "pool.workers", 10000);
    assert_culprit(finding, "render_page");
    process_kill(host);

    host = start_crowd(RECORD_SLOTS + 100, "idle");
    await_output(host, "ready");
    assert_contains(await_output(host, "poolwatch:"), "threads");
    process_close_stdin(host);
    assert_healthy(host);
}

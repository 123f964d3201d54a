/* A host cannot tell that it is watched: each case runs without the library and with it. */
#include "base/macros.h"
#include "cli_support.h"
#include "safety_support.h"

#include <string.h>
#include <unistd.h>

#define WATCHED(suite, name)           \
    Test(suite, name)                  \
    {                                  \
        assert_unnoticed(HOST(#name)); \
        assert_watched(#name);         \
    }

/* Where stderr takes no report, or gets that of a hazard. */
#define WATCHED_ALOUD(suite, name) \
    Test(suite, name)              \
    {                              \
        assert_alike(HOST(#name)); \
        assert_watched(#name);     \
    }

#define UNNOTICED(suite, name)         \
    Test(suite, name)                  \
    {                                  \
        assert_unnoticed(HOST(#name)); \
    }

#define UNWATCHED(suite, name, reason)  \
    Test(suite, name)                   \
    {                                   \
        assert_says_why(#name, reason); \
    }

static void assert_says_why(const char *name, const char *reason)
{
    const char *message = process_stderr(assert_alike(HOST(name)));
    assert_contains(message, "poolwatch: not watching pid ");
    assert_contains(message, reason);
    cr_assert_eq(count_of_text(message, "\n"), 1, "%s", message);
}

WATCHED(family, plain)
WATCHED(family, fork)
WATCHED(family, fork_in_thread)
WATCHED(family, fork_handler_makes_thread)
WATCHED(family, vfork)
WATCHED(family, exec)
WATCHED(family, spawn)
WATCHED(family, daemon)
WATCHED(family, close_everything)
WATCHED(family, wait)
WATCHED(family, subreaper)
WATCHED(family, init)
WATCHED(family, unshare_user)
UNWATCHED(family, unshare_pids, "poolwatch run")
WATCHED(family, main_exits)
WATCHED(family, sigwait)

static bool has_four_findings(struct process *server, void *unused)
{
    (void)unused;
    return json_array_size(findings(server)) == 4;
}

Test(family, the_workers_of_a_server_share_one_watcher)
{
    assert_unnoticed(HOST("prefork"));
    struct process *server = assert_watched("prefork");
    await_condition(server, has_four_findings, NULL, "a finding for each worker");
    const char *held = read_file(textf("/proc/%d/maps", watcher_pid(server->pid)), NULL);
    cr_assert_eq(count_of_text(held, "poolwatch-record"), 4, "%s", held);
}

Test(family, a_program_without_threads_gets_no_watcher)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = ARGS("cat"));
    process_send(host, "running\n");
    await_output(host, "running");
    assert_lacks(read_file("/proc/net/unix", NULL), textf("@poolwatch.%d.", host->pid));
    assert_lacks(read_file(textf("/proc/%d/maps", host->pid), NULL), "poolwatch-record");
}

Test(family, a_server_without_threads_gets_one_at_its_first_client)
{
    assert_unnoticed(HOST("accept_alone"));
    struct process *host = START(.via = VIA_PRELOAD, .argv = HOST("accept_alone", "stay"));
    await_output(host, "wait(NULL)");
    cr_assert_gt(watcher_pid(host->pid), 0);
}

WATCHED(confinement, drop_root_first)
WATCHED(confinement, drop_root_later)
WATCHED(confinement, drop_root_then_fork)
WATCHED(confinement, drop_root_then_daemon)
WATCHED(confinement, keep_capabilities)
WATCHED(confinement, undumpable_first)
WATCHED(confinement, undumpable_later)
WATCHED(confinement, jail_first)
WATCHED(confinement, jail_later)
WATCHED(confinement, sandbox_first)
WATCHED(confinement, sandbox_later)
UNNOTICED(confinement, sandbox_past_libc)
UNWATCHED(confinement, sandbox_inherited, "poolwatch run")
UNWATCHED(confinement, no_proc, "/proc")
UNWATCHED(confinement, no_descriptors, "Too many open files")
UNWATCHED(confinement, no_processes, "watcher")
UNNOTICED(confinement, no_file_size)
WATCHED(confinement, little_address_space)

Test(confinement, sandbox_with_hazard)
{
    await_finding(assert_alike(HOST("sandbox_with_hazard")), "hazard");
}

Test(confinement, few_descriptors)
{
    assert_alike(HOST("few_descriptors"));
}

Test(confinement, read_only)
{
    assert_alike(HOST("read_only"));
    await_output(START(.via = VIA_PRELOAD, .argv = HOST("read_only", "hang")), "DEADLOCK");
}

WATCHED(calls, cancel)
WATCHED(calls, longjmp)
WATCHED(calls, signal_handlers)
WATCHED(calls, before_constructors)
WATCHED(calls, errno)
WATCHED_ALOUD(calls, fibers)
WATCHED(calls, smallest_stack)
WATCHED(calls, old_condvar)
WATCHED(calls, c11)
WATCHED(calls, dlopen)
WATCHED(calls, exceptions)

WATCHED_ALOUD(outputs, stderr_closed)
WATCHED_ALOUD(outputs, stderr_is_a_database)
WATCHED_ALOUD(outputs, stderr_full)
WATCHED_ALOUD(outputs, stderr_broken)
WATCHED_ALOUD(outputs, stderr_on_full_disk)
WATCHED_ALOUD(outputs, stderr_is_setuid)
WATCHED(outputs, reader_awaits_end)

Test(outputs, a_report_stays_out_of_data_that_took_descriptor_2)
{
    const char *const cases[] = {"stderr_is_a_database", "stderr_becomes_a_database"};
    FOR_EACH(name, cases, COUNT_OF(cases)) {
        /* The command is run once the text has been written. */
        struct process *host = START(.via = VIA_PRELOAD, .argv = HOST(*name, "hang"),
                                     .options = ARGS(textf("on-finding=cat >>%s", *name)));
        await_in_file(host, scratch(*name), "\"deadlock\"", 1);
        cr_assert_str_empty(read_file(scratch("database"), NULL));
    }
}

Test(outputs, a_report_follows_stderr_into_a_log)
{
    const char *const cases[] = {"stderr_becomes_a_log", "stderr_is_reopened"};
    FOR_EACH(name, cases, COUNT_OF(cases))
        await_in_file(START(.via = VIA_PRELOAD, .argv = HOST(*name, "hang")), scratch("log"),
                      "DEADLOCK", name - cases + 1);
}

Test(outputs, a_host_that_exits_at_once_still_gets_its_hazard)
{
    assert_contains(process_stderr(assert_alike(HOST("hazard"))), "HAZARD");
}

Test(outputs, files_on_a_full_disk)
{
    struct process *host = START(.via = VIA_PRELOAD, .argv = HOST("plain", "hang"),
                                 .options = ARGS("json=/dev/full", "log=/dev/full"));
    await_output(host, "DEADLOCK");
    await_output(host, "No space left on device");
}

Test(recording, tells_what_each_call_came_to)
{
    struct process *host = RUN(.via = VIA_PRELOAD, .argv = HOST("recording"));
    assert_healthy(host);
    assert_contains(process_stdout(host), "waits 3, reads 1, writes 1, wakes 1\nstill waiting 1\n");
}

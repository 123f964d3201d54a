#include "cli/service.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "cli/conclusion.h"
#include "cli/console.h"
#include "cli/inheritance.h"
#include "cli/interrupts.h"
#include "cli/launch.h"
#include "cli/option_types.h"
#include "cli/status.h"
#include "record/protocol.h"

#include <fcntl.h>
#include <libiberty/libiberty.h>
#include <sys/prctl.h>

enum { TEND_PERIOD_MS = 250 };
/* The command of a Type=forking service ends before its daemon has registered. Where the service
 * itself has ended, systemd stops the watcher sooner. */
enum { DAEMON_PATIENCE_MS = 10000 };

static const char *const pid_variables[] = {"LISTEN_PID", "WATCHDOG_PID", "SYSTEMD_EXEC_PID"};

/* What the watcher tells the process that is about to become CMD. */
struct readiness {
    bool failed;
    pid_t watcher;
    char invitation[128];
};

static bool names(const char *variable, pid_t pid)
{
    return parse_positive(getenv(variable) ?: "") == pid;
}

bool service_is_main_process(void)
{
    /* Process 1 must reap orphans, which CMD may not do, and the watcher would be one of them. */
    if (getpid() == 1)
        return false;
    FOR_EACH(variable, pid_variables, COUNT_OF(pid_variables))
        if (names(*variable, getpid()))
            return true;
    /* Before version 248, systemd does not say whom it has started. But it gives that process a
     * session of its own. */
    return !getenv("SYSTEMD_EXEC_PID") &&
           (getenv("NOTIFY_SOCKET") || (getenv("INVOCATION_ID") && getsid(0) == getpid()));
}

void service_pass_on_role(pid_t parent)
{
    SCOPED_FREE char *own = xasprintf("%d", getpid());
    FOR_EACH(variable, pid_variables, COUNT_OF(pid_variables))
        if (names(*variable, parent))
            setenv(*variable, own, true);
}

static void watch_until_all_ended(struct reporter *reporter, pid_t command)
{
    SCOPED(adoption_deinit) struct adoption adoption;
    adoption_init(&adoption, reporter->options, command, reporter->watcher,
                  reporter_listener(reporter));
    adoption_set_command(&adoption, command);
    int64_t patience_ms = getenv("INVOCATION_ID") ? DAEMON_PATIENCE_MS : 0, alive_ms = 0;
    do {
        int64_t until_scan_ms = adoption_tend(&adoption);
        watcher_step(reporter->watcher, -1, MIN(until_scan_ms, TEND_PERIOD_MS));
        reporter_tend(reporter);
        if (watcher_process_count(reporter->watcher) || !pid_has_exited(command, -1))
            alive_ms = reporter->clock_ms;
    } while (!interrupted() && reporter->clock_ms - alive_ms <= patience_ms);
    watcher_drain(reporter->watcher);
}

static int be_watcher(const struct options *options, pid_t command, int pipe_to_command)
{
    setsid();
    catch_interrupts();
    SCOPED(reporter_deinit) struct reporter reporter;
    const char *invitation = launch_prepare_watcher(&reporter, options);
    inheritance_release();
    if (options->squeeze)
        squeeze_init(&reporter.squeeze, options->squeeze);

    struct readiness readiness = {.failed = !invitation, .watcher = getpid()};
    snprintf(readiness.invitation, sizeof readiness.invitation, "%s", invitation ?: "");
    bool starts = write(pipe_to_command, &readiness, sizeof readiness) > 0 && invitation;
    close(pipe_to_command);
    if (!starts)
        return STATUS_TROUBLE;
    watch_until_all_ended(&reporter, command);
    return conclude(&reporter, command);
}

/* Yama lets only an ancestor look, unless each process names its watcher. The library does that
 * for CMD's descendants. */
static void name_ptracer(pid_t watcher)
{
    struct task_stat stat;
    if (prctl(PR_SET_PTRACER, watcher) != 0 || !task_stat_read(watcher, &stat))
        return;
    SCOPED_FREE char *value = xasprintf("%d:%llu", watcher, (unsigned long long)stat.started);
    setenv(PTRACER_VARIABLE, value, true);
}

static int become_command(const struct options *options, int pipe_from_watcher)
{
    static struct readiness readiness; /* part of the environment */
    SCOPED(squeeze_deinit) struct squeeze squeeze = {0};
    if (read(pipe_from_watcher, &readiness, sizeof readiness) != sizeof readiness)
        complain("the watcher could not start; the command is not watched");
    else if (readiness.failed ||
             !launch_prepare_environment(readiness.invitation, options, &squeeze))
        return STATUS_TROUBLE;
    else
        name_ptracer(readiness.watcher);
    return child_complain_of_exec(options->operands[0], child_exec(options->operands));
}

int service_run(const struct options *options)
{
    pid_t command = getpid(), go_between = -1;
    int ends[2] = {-1, -1};
    /* Forks twice, so that CMD finds no child that it did not start. */
    if (pipe2(ends, O_CLOEXEC) == 0 && (go_between = fork()) == 0) {
        if (fork() != 0)
            _exit(EXIT_SUCCESS);
        close(ends[0]);
        return be_watcher(options, command, ends[1]);
    }
    close(ends[1]);
    if (go_between > 0)
        waitpid(go_between, NULL, 0);
    return become_command(options, ends[0]);
}

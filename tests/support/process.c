#include "support/process.h"

#include "base/clock.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "support/files.h"
#include "support/keeper.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

enum { PATIENCE_MS = 60000, RECHECK_MS = 50, MOST_ARGUMENTS = 128, MOST_PROCESSES = 4096 };

/* All that the child needs to become the command. */
struct plan {
    const struct launch *launch;
    const struct process *process;
    const char *argv[MOST_ARGUMENTS];
    size_t argc;
    const char *preload_options, *directory, *stdin_path;
    pid_t test;
};

static void add_argument(struct plan *plan, const char *argument)
{
    cr_assert_lt(plan->argc + 1, COUNT_OF(plan->argv));
    plan->argv[plan->argc++] = argument;
}

static void plan_poolwatch(struct plan *plan, const char *command, const char *const *options)
{
    add_argument(plan, POOLWATCH_PATH);
    add_argument(plan, command);
    add_argument(plan, textf("--json=%s", plan->process->json_path));
    for (; options && *options; options++)
        add_argument(plan, textf("--%s", *options));
}

static void plan_preload(struct plan *plan, const char *const *options)
{
    plan->preload_options = textf("json=%s", plan->process->json_path);
    for (; options && *options; options++)
        plan->preload_options = textf("%s:%s", plan->preload_options, *options);
}

static void redirect(int target, const char *path, int flags)
{
    int fd = open(path, flags);
    if (fd != target) {
        dup2(fd, target);
        close(fd);
    }
}

static void set_environment(const struct plan *plan)
{
    unsetenv("POOLWATCH_OPTIONS");
    unsetenv("GITHUB_ACTIONS");
    unsetenv("DEBUGINFOD_URLS");
    unsetenv("INVOCATION_ID"); /* a CI runner is often a systemd service */
    unsetenv("NOTIFY_SOCKET");
    setenv("POOLWATCH_RECORDING", textf("%s/%%p.jsonl", plan->process->recordings), true);
    if (plan->preload_options) {
        setenv("LD_PRELOAD", LIBRARY_PATH, true);
        setenv("POOLWATCH_OPTIONS", plan->preload_options, true);
    }
    /* glibc's putenv() removes a name that comes with no value. */
    for (const char *const *entry = plan->launch->env; entry && *entry; entry++)
        putenv((char *)*entry);
}

static void become_command(const void *argument)
{
    const struct plan *plan = argument;
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setpgid(0, 0);
    prctl(PR_SET_PTRACER, plan->test); /* under Yama, lets the test's other commands attach */
    redirect(STDIN_FILENO, plan->stdin_path, O_RDONLY | O_NONBLOCK);
    fcntl(STDIN_FILENO, F_SETFL, 0);
    redirect(STDOUT_FILENO, plan->process->out_path, O_WRONLY | O_APPEND);
    redirect(STDERR_FILENO, plan->process->err_path, O_WRONLY | O_APPEND);
    set_environment(plan);
    if (chdir(plan->directory) == 0)
        execvp(plan->argv[0], (char *const *)plan->argv);
    perror(plan->argv[0]);
}

/* The folder outlives the test, so that a wrong verdict can be replayed. The next run empties it.
 */
static const char *recordings(void)
{
    static const char *folder;
    if (folder)
        return folder;
    folder = textf(BUILD_DIR "/recordings/%s.%.200s", criterion_current_suite->name,
                   criterion_current_test->name);
    mkdir(BUILD_DIR "/recordings", S_IRWXU);
    mkdir(folder, S_IRWXU);
    glob_t old = {0};
    glob(textf("%s/*", folder), 0, NULL, &old);
    FOR_EACH(path, old.gl_pathv, old.gl_pathc)
        unlink(*path);
    globfree(&old);
    return folder;
}

/* Makes the files of a new process. */
static struct process *prepare(struct plan *plan, const struct launch *launch)
{
    static struct process all[MOST_PROCESSES];
    static size_t count;
    cr_assert_lt(count, COUNT_OF(all));
    struct process *process = &all[count++];
    *process = (struct process){.out_path = scratch_file(textf(".%zu.out", count), ""),
                                .err_path = scratch_file(textf(".%zu.err", count), ""),
                                .json_path = scratch(textf(".%zu.json", count)),
                                .recordings = recordings(),
                                .stdin_fd = -1};
    *plan = (struct plan){.launch = launch,
                          .process = process,
                          .directory = launch->directory ?: scratch(""),
                          .stdin_path = scratch(textf(".%zu.in", count)),
                          .test = getpid()};
    if (launch->input) {
        scratch_file(basename(plan->stdin_path), launch->input);
    } else {
        cr_assert_eq(mkfifo(plan->stdin_path, S_IRUSR | S_IWUSR), 0);
        process->stdin_fd = open(plan->stdin_path, O_RDWR | O_CLOEXEC);
    }
    return process;
}

static struct process *carry_out(const struct plan *plan, struct process *process)
{
    process->keeper_fd = keep_command(become_command, plan);
    cr_assert(process->keeper_fd >= 0 &&
                  read(process->keeper_fd, &process->pid, sizeof process->pid) > 0,
              "cannot start %s: %s", plan->argv[0], strerror(errno));
    return process;
}

struct process *process_start(const struct launch *launch)
{
    struct plan plan;
    struct process *process = prepare(&plan, launch);
    if (launch->via == VIA_PRELOAD) {
        plan_preload(&plan, launch->options);
    } else if (launch->via != VIA_PLAIN) {
        plan_poolwatch(&plan, launch->via == VIA_RUN ? "run" : "check", launch->options);
        add_argument(&plan, "--");
    }
    for (const char *const *argument = launch->argv; *argument; argument++)
        add_argument(&plan, *argument);
    return carry_out(&plan, process);
}

struct process *start_attach(pid_t pid, const char *const *options)
{
    const struct launch launch = {0};
    struct plan plan;
    struct process *process = prepare(&plan, &launch);
    plan_poolwatch(&plan, "attach", options);
    add_argument(&plan, textf("%d", pid));
    return carry_out(&plan, process);
}

static bool tree_is_gone(const struct process *process)
{
    return process->keeper_fd < 0;
}

static void hear_keeper(struct process *process)
{
    int status;
    if (read(process->keeper_fd, &status, sizeof status) > 0) {
        process->exited = true;
        process->status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else {
        close(take_fd(&process->keeper_fd));
        process_close_stdin(process);
    }
}

static void await_change(struct process *process)
{
    static int changes = -1;
    if (changes < 0) {
        changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
        inotify_add_watch(changes, scratch(""), IN_MODIFY | IN_CREATE | IN_MOVED_TO);
    }
    struct pollfd events[] = {{.fd = process->keeper_fd, .events = POLLIN},
                              {.fd = changes, .events = POLLIN}};
    poll(events, COUNT_OF(events), RECHECK_MS);
    if (events[0].revents)
        hear_keeper(process);
    char discarded[PATH_MAX];
    while (read(changes, discarded, sizeof discarded) > 0) {
    }
}

void await_condition(struct process *process, bool (*holds)(struct process *, void *),
                     void *context, const char *what)
{
    int64_t deadline = monotonic_ms() + PATIENCE_MS;
    while (!holds(process, context)) {
        if (tree_is_gone(process) || monotonic_ms() > deadline)
            cr_assert_fail("waited in vain for %s\n%s", what, process_describe(process));
        await_change(process);
    }
}

struct search {
    const char *text, *found;
};

static bool has_written(struct process *process, void *context)
{
    struct search *search = context;
    search->found = strstr(process_stdout(process), search->text)
                        ?: strstr(process_stderr(process), search->text);
    return search->found;
}

const char *await_output(struct process *process, const char *text)
{
    struct search search = {.text = text};
    await_condition(process, has_written, &search, textf("\"%s\"", text));
    return search.found;
}

static bool has_exited(struct process *process, void *context)
{
    (void)context;
    return process->exited;
}

int await_exit(struct process *process)
{
    await_condition(process, has_exited, NULL, "the exit");
    return process->status;
}

static bool has_finished(struct process *process, void *context)
{
    (void)context;
    return tree_is_gone(process);
}

struct process *process_finish(struct process *process)
{
    await_condition(process, has_finished, NULL, "the end of all its processes");
    return process;
}

void process_kill(struct process *process)
{
    shutdown(process->keeper_fd, SHUT_WR);
    process_finish(process);
}

void process_send(struct process *process, const char *text)
{
    cr_assert_geq(dprintf(process->stdin_fd, "%s", text), 0, "%s", process_describe(process));
}

void process_close_stdin(struct process *process)
{
    scoped_close(&process->stdin_fd);
    process->stdin_fd = -1;
}

const char *process_stdout(const struct process *process)
{
    return read_file(process->out_path, NULL);
}

const char *process_stderr(const struct process *process)
{
    return read_file(process->err_path, NULL);
}

const char *process_describe(const struct process *process)
{
    return textf("pid %d, %s, recordings in %s\n--- stdout\n%s--- stderr\n%s", process->pid,
                 process->exited ? textf("status %d", process->status) : "running",
                 process->recordings, process_stdout(process), process_stderr(process));
}

void assert_status(struct process *process, int expected)
{
    cr_assert_eq(await_exit(process), expected, "expected status %d\n%s", expected,
                 process_describe(process));
}

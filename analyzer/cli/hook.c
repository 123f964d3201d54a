#include "cli/hook.h"

#include "base/scoped.h"
#include "cli/console.h"
#include "cli/inheritance.h"
#include "cli/status.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { MOST_AT_ONCE = 8 };

static _Noreturn void become_command(const char *command, const char *json_line)
{
    /* A file rather than a pipe, which a command that does not read would leave full. */
    int input = memfd_create("finding", MFD_CLOEXEC);
    if (input >= 0 && dprintf(input, "%s", json_line) >= 0 && lseek(input, 0, SEEK_SET) == 0 &&
        dup2(input, STDIN_FILENO) >= 0) {
        inheritance_restore();
        execl("/bin/sh", "sh", "-c", command, NULL);
    }
    _exit(STATUS_NOT_EXECUTABLE);
}

/* Waits beside the command, to tell of a failure when it happens. */
static _Noreturn void attend_command(const char *command, const char *json_line)
{
    pid_t pid = fork();
    if (pid == 0)
        become_command(command, json_line);
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        complain("cannot run the on-finding command: %m");
    else if (status != 0)
        complain("the on-finding command ended with status %d", shell_status(status));
    _exit(EXIT_SUCCESS);
}

static _Noreturn void serve(int findings, const char *command, bool detach)
{
    setsid();
    if (detach)
        console_detach();
    dup2(findings, STDIN_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    close_all_from(STDERR_FILENO + 1);
    unsetenv("LD_PRELOAD");

    char *line = NULL;
    size_t capacity = 0;
    for (int running = 0; getline(&line, &capacity, stdin) > 0;) {
        while (waitpid(-1, NULL, running < MOST_AT_ONCE ? WNOHANG : 0) > 0)
            running--;
        pid_t pid = fork();
        if (pid == 0)
            attend_command(command, line);
        if (pid < 0)
            complain("cannot run the on-finding command: %m");
        running += pid > 0;
    }
    while (wait(NULL) > 0)
        continue;
    _exit(EXIT_SUCCESS);
}

/* Where this process watches its descendants, it forks twice, so that the runner is none. A side
 * process keeps it as a child, or systemd would find one more orphan in the service. */
static bool start_runner(int findings, const char *command, bool detach)
{
    pid_t child = fork();
    if (child == 0) {
        pid_t runner = detach ? 0 : fork();
        if (runner == 0)
            serve(findings, command, detach);
        _exit(runner < 0);
    }
    int status;
    return child > 0 && (detach || (waitpid(child, &status, 0) == child && status == 0));
}

bool hook_open(struct hook *hook, const char *command, bool detach, struct error *error)
{
    *hook = (struct hook){0};
    if (!command)
        return true;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(error, "cannot prepare the on-finding command: %m");
    SCOPED_FD int ours = ends[0];
    SCOPED_FD int theirs = ends[1];

    if (!start_runner(theirs, command, detach))
        return fail(error, "cannot start a process for the on-finding command");
    *hook = (struct hook){.in_use = true, .runner.fd = take_fd(&ours)};
    return true;
}

void hook_run(struct hook *hook, const char *json_line)
{
    if (hook->in_use && !writer_write(&hook->runner, json_line) && errno != EAGAIN)
        fail(&hook->trouble, "the on-finding command is not keeping up, and misses findings");
}

void hook_tend(struct hook *hook)
{
    writer_flush(&hook->runner, 0);
}

void hook_close(struct hook *hook)
{
    if (!hook->in_use)
        return;
    writer_flush(&hook->runner, WRITER_LAST_PATIENCE_MS);
    writer_deinit(&hook->runner);
    /* The runner closes its end when the last command has finished. */
    shutdown(hook->runner.fd, SHUT_WR);
    poll(&(struct pollfd){.fd = hook->runner.fd, .events = POLLIN}, 1, WRITER_LAST_PATIENCE_MS);
    close(hook->runner.fd);
    hook->in_use = false;
}

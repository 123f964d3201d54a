#include "cli/child.h"

#include "base/scoped.h"
#include "base/task_stat.h"
#include "cli/console.h"
#include "cli/inheritance.h"
#include "cli/service.h"
#include "cli/status.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

/* All but those that are this process's own business. */
static sigset_t relayed_signals(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGSEGV);
    sigdelset(&signals, SIGBUS);
    sigdelset(&signals, SIGILL);
    sigdelset(&signals, SIGFPE);
    return signals;
}

int child_exec(char **argv)
{
    inheritance_restore();
    execvp(argv[0], argv);
    return errno;
}

int child_complain_of_exec(const char *name, int cause)
{
    complain("cannot run %s: %s", name, strerror(cause));
    return cause == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_EXECUTABLE;
}

static _Noreturn void become_command(char **argv, bool tied, int failure_pipe)
{
    if (tied)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    service_pass_on_role(getppid());
    int cause = child_exec(argv);
    _exit(write(failure_pipe, &cause, sizeof cause) < 0 ? STATUS_TROUBLE : STATUS_NOT_FOUND);
}

int child_start(struct child *child, char **argv, bool tied)
{
    sigset_t signals = relayed_signals();
    sigprocmask(SIG_BLOCK, &signals, NULL);
    *child = (struct child){.signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK)};

    int failure_pipe[2];
    if (child->signals < 0 || pipe2(failure_pipe, O_CLOEXEC) != 0 || (child->pid = fork()) < 0) {
        complain("cannot start %s: %m", argv[0]);
        return STATUS_TROUBLE;
    }
    if (child->pid == 0)
        become_command(argv, tied, failure_pipe[1]);
    close(failure_pipe[1]);
    SCOPED_FD int failure = failure_pipe[0];
    int cause;
    if (read(failure, &cause, sizeof cause) != sizeof cause)
        return STATUS_OK;
    waitpid(child->pid, NULL, 0);
    return child_complain_of_exec(argv[0], cause);
}

static bool is_for_child(const struct child *child, const struct signalfd_siginfo *signal)
{
    pid_t sender = (pid_t)signal->ssi_pid;
    if (signal->ssi_signo == SIGCHLD)
        return false;
    /* A terminal signals the whole group, but its hanging up only the leader of the session. */
    if (signal->ssi_code == SI_KERNEL)
        return getpgid(child->pid) != getpgrp() || signal->ssi_signo == SIGALRM ||
               (signal->ssi_signo == SIGHUP && getsid(0) == getpid());
    /* CMD has signalled its group or its parent, or a write here has failed. */
    return sender != getpid() && !pid_is_within(sender, child->pid);
}

/* Lets the signal have its default effect on this process. */
static void succumb(int number)
{
    sigset_t only, old_mask;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    sigprocmask(SIG_UNBLOCK, &only, &old_mask);
    sigprocmask(SIG_SETMASK, &old_mask, NULL);
}

static bool is_job_stop(int signal)
{
    return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static bool is_foreground_job(void)
{
    SCOPED_FD int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return terminal >= 0 && tcgetpgrp(terminal) == getpgrp();
}

static void relay_signals(struct child *child)
{
    for (struct signalfd_siginfo signal; read(child->signals, &signal, sizeof signal) > 0;) {
        int number = (int)signal.ssi_signo;
        if (is_job_stop(number) || number == SIGCONT)
            child->stop_requested = number != SIGCONT;
        if (!child->ended && is_for_child(child, &signal))
            kill(child->pid, number);
    }
}

/* A shell waits for this process to stop. But whoever stops CMD alone will continue it alone. */
static void follow_stop(struct child *child, int signal)
{
    relay_signals(child);
    if (child->stop_requested || (is_job_stop(signal) && is_foreground_job()))
        succumb(signal);
}

/* A look may trace a thread of a child for a moment. wait() reports those stops whatever it is
 * asked for, and they are the tracer's to take. */
static pid_t peek_at_child(idtype_t which, pid_t pid, int events)
{
    siginfo_t event = {0};
    waitid(which, pid, &event, events | WNOHANG | WNOWAIT);
    return event.si_code == CLD_TRAPPED ? 0 : event.si_pid;
}

static void take_event(struct child *child, pid_t pid)
{
    int status;
    if (waitpid(pid, &status, WNOHANG | WUNTRACED) != child->pid || child->ended)
        return;
    if (WIFSTOPPED(status)) {
        follow_stop(child, WSTOPSIG(status));
    } else {
        child->ended = true;
        child->wait_status = status;
    }
}

void child_attend(struct child *child)
{
    relay_signals(child);
    while (!child->ended && peek_at_child(P_PID, child->pid, WEXITED | WSTOPPED))
        take_event(child, child->pid);
    for (pid_t pid; (pid = peek_at_child(P_ALL, 0, WEXITED));)
        take_event(child, pid);
}

void child_await(struct child *child, int limit_ms)
{
    poll(&(struct pollfd){.fd = child->signals, .events = POLLIN}, 1, limit_ms);
    child_attend(child);
}

void die_of(int signal)
{
    console_finish();
    prctl(PR_SET_DUMPABLE, 0); /* or this core file would replace CMD's */
    succumb(signal);
}

void child_follow_in_death(const struct child *child)
{
    if (WIFSIGNALED(child->wait_status))
        die_of(WTERMSIG(child->wait_status));
}

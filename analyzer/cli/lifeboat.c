#include "cli/lifeboat.h"

#include "base/macros.h"
#include "cli/outlet.h"
#include "cli/status.h"

#include <signal.h>
#include <unistd.h>

enum { STACK_BYTES = 64 * 1024 };

static struct child *passenger;
static bool watching_is_required;

/* The heap may be corrupt: nothing that this calls allocates. */
static void abandon_watching(int signal, siginfo_t *cause, void *context)
{
    (void)context;
    if (cause->si_code <= SI_USER && cause->si_pid != getpid()) {
        if (!passenger->ended)
            kill(passenger->pid, signal);
        return;
    }
    /* Hosts must not wait for a watcher that will never answer. */
    passenger->signals = dup2(passenger->signals, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    static const char news[] = "poolwatch: the watcher has crashed; the command is not watched\n";
    write_briefly(STDERR_FILENO, news, sizeof news - 1);
    child_attend(passenger);
    while (!passenger->ended)
        child_await(passenger, -1);
    _exit(watching_is_required ? STATUS_TROUBLE : shell_status(passenger->wait_status));
}

void lifeboat_prepare(struct child *child, bool must_watch)
{
    static char stack[STACK_BYTES];
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    passenger = child;
    watching_is_required = must_watch;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = abandon_watching,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    FOR_EACH(crash, crashes, COUNT_OF(crashes))
        sigaction(*crash, &action, NULL);
}

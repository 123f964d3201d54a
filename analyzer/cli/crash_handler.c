#include "cli/crash_handler.h"

#include "base/macros.h"
#include "cli/buffered_writer.h"
#include "cli/status.h"

#include <signal.h>
#include <unistd.h>

enum { STACK_BYTES = 64 * 1024 };

static struct child *command;
static bool watching_is_required;

/* The heap may be corrupt: nothing that this calls allocates. */
static void abandon_watching(int signal, siginfo_t *cause, void *context)
{
    (void)context;
    if (cause->si_code <= SI_USER && cause->si_pid != getpid()) {
        if (!command->ended)
            kill(command->pid, signal);
        return;
    }
    /* Hosts must not wait for a watcher that will never answer. */
    command->signals = dup2(command->signals, STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
    static const char news[] = "poolwatch: the watcher has crashed; the command is not watched\n";
    write_briefly(STDERR_FILENO, news, sizeof news - 1);
    child_attend(command);
    while (!command->ended)
        child_await(command, -1);
    _exit(watching_is_required ? STATUS_TROUBLE : shell_status(command->wait_status));
}

void crash_handler_install(struct child *child, bool must_watch)
{
    static char stack[STACK_BYTES];
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    command = child;
    watching_is_required = must_watch;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = abandon_watching,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    FOR_EACH(crash, crashes, COUNT_OF(crashes))
        sigaction(*crash, &action, NULL);
}

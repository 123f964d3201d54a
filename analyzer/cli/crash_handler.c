#include "cli/crash_handler.h"

#include "base/clock.h"
#include "base/macros.h"
#include "cli/buffered_writer.h"
#include "cli/inheritance.h"
#include "cli/status.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { STACK_BYTES = 64 * 1024, LONGEST_WAIT_MS = 1000 };

static struct child *command; /* NULL while there is none to stand in for */
static bool watching_is_required;
static int64_t deadline_ms;

/* The heap may be corrupt: nothing that this calls allocates. */
static _Noreturn void abandon_watching(void)
{
    /* Hosts must not wait for a watcher that will never answer. */
    command->signals = dup2(command->signals, STDIN_FILENO);
    close_all_from(STDERR_FILENO + 1);
    static const char news[] = "poolwatch: the watcher has crashed; the command is not watched\n";
    write_briefly(STDERR_FILENO, news, sizeof news - 1);
    for (child_attend(command); !command->ended; child_await(command, LONGEST_WAIT_MS))
        if (monotonic_ms() >= deadline_ms)
            _exit(STATUS_TIMEOUT); /* which ends the command of `check` */
    _exit(watching_is_required ? STATUS_TROUBLE : shell_status(command->wait_status));
}

static void on_crash(int number, siginfo_t *cause, void *context)
{
    (void)context;
    if (!command) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (cause->si_code > SI_USER || cause->si_pid == getpid()) {
        abandon_watching();
    } else if (!command->ended) {
        kill(command->pid, number);
    }
}

/* Libraries call exit() when they run out of memory. */
static void on_early_exit(void)
{
    if (command)
        abandon_watching();
}

void crash_handler_install(struct child *child, const struct options *options)
{
    static char stack[STACK_BYTES];
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    command = child;
    watching_is_required =
        options->command == COMMAND_CHECK &&
        (options->fail_on < FINDING_DEADLOCK || options->json || options->html || options->junit);
    deadline_ms = options->timeout_ms ? monotonic_ms() + options->timeout_ms : INT64_MAX;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_sigaction = on_crash,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    FOR_EACH(crash, crashes, COUNT_OF(crashes))
        sigaction(*crash, &action, NULL);
    atexit(on_early_exit);
}

void crash_handler_remove(void)
{
    command = NULL;
}

#include "cli/interrupts.h"

#include "base/macros.h"

#include <signal.h>

static volatile sig_atomic_t was_interrupted;

static void note_interrupt(int signal)
{
    (void)signal;
    was_interrupted = true;
}

void catch_interrupts(void)
{
    static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};
    /* A second one is fatal, for a user who will not wait for the report. */
    const struct sigaction once = {.sa_handler = note_interrupt, .sa_flags = SA_RESETHAND};
    FOR_EACH(interrupt, interrupts, COUNT_OF(interrupts)) {
        struct sigaction old;
        sigaction(*interrupt, NULL, &old);
        if (old.sa_handler != SIG_IGN || *interrupt != SIGHUP) /* nohup */
            sigaction(*interrupt, &once, NULL);
    }
}

bool interrupted(void)
{
    return was_interrupted;
}

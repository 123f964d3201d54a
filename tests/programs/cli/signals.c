/* Names each signal that it gets, until SIGTERM. On SIGUSR2 it sends SIGUSR1 to its group. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
    sigset_t signals;
    sigfillset(&signals);
    sigdelset(&signals, SIGTSTP);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    dprintf(STDOUT_FILENO, "ready %d under %d\n", getpid(), getppid());
    for (int signal = 0; signal != SIGTERM;) {
        signal = sigwaitinfo(&signals, NULL);
        if (signal > 0)
            dprintf(STDOUT_FILENO, "got %s\n", sigabbrev_np(signal));
        if (signal == SIGUSR2)
            kill(0, SIGUSR1);
    }
}

/* Processes that stay, for a test to do things to them or to their watcher. */
#include "host.h"

#include <fcntl.h>
#include <sys/ioctl.h>

CASE(busy)
{
    stay_busy();
}

/* Each byte on stdin is an order. */
static void obey(void)
{
    use_threads();
    printf("ready %d\n", getpid());
    for (int order, count = 1; (order = getchar()) != EOF; count++) {
        if (order == 'f')
            in_child(finale);
        else if (order == 't')
            use_threads();
        printf("obeyed %d.\n", count);
    }
}

CASE(obey)
{
    obey();
}

/* As a service has none, whether or not the tests were started from a terminal. */
static void leave_terminal(void)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal >= 0) {
        ioctl(terminal, TIOCNOTTY);
        close(terminal);
    }
}

CASE(daemon_obeys)
{
    NOTE(daemon(true, true));
    obey();
}

CASE(threads_then_daemon_obeys)
{
    leave_terminal();
    use_threads();
    NOTE(daemon(true, true));
    obey();
}

/* Wild writes, as a bug in the host or in the watcher would make them. */
static void *damage_record(void *stop)
{
    enum { HEADER_BYTES = 16, WRITES = 20000 };
    size_t size = 0;
    char *record = find_record(&size);
    unsigned seed = 1;
    while (record && !__atomic_load_n((bool *)stop, __ATOMIC_RELAXED)) {
        for (int i = 0; i < WRITES; i++) {
            size_t reach = i % 100 ? size - HEADER_BYTES : 256;
            record[HEADER_BYTES + rand_r(&seed) % reach] = (char)(rand_r(&seed) >> i % 32);
        }
        usleep(1000);
    }
    return NULL;
}

CASE(damaged_record)
{
    enum { ROUNDS = 300, PAUSE_US = 3000 };
    bool stop = false;
    pthread_t vandal = start_thread(damage_record, &stop);
    for (int i = 0; i < ROUNDS; i++) {
        risk_deadlock();
        usleep(PAUSE_US);
    }
    __atomic_store_n(&stop, true, __ATOMIC_RELAXED);
    pthread_join(vandal, NULL);
}

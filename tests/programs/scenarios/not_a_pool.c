/* Threads that share a start routine but are no pool; every mode is healthy.
 * connections: one thread per connection, all blocked in read. phases: compute threads that meet
 * at a barrier, one of them late each time. tickers: periodic sleepers. */
#include "scenario.h"
#include <pthread.h>
#include <stdint.h>
#include <sys/socket.h>
#include <unistd.h>

enum { THREADS = 6, PHASES = 2 };

static int links[THREADS][2];
static pthread_barrier_t phase_end;

static void echo_once(int fd)
{
    char byte = 'x';
    CHECK(write(fd, &byte, 1) == 1 && read(fd, &byte, 1) == 1);
}

static void *serve_connection(void *index)
{
    int fd = links[(intptr_t)index][1];
    char byte;
    while (read(fd, &byte, 1) == 1)
        CHECK(write(fd, &byte, 1) == 1);
    close(fd);
    return NULL;
}

static void *relax_grid_band(void *index)
{
    for (int phase = 0; phase < PHASES; phase++) {
        compute_ms(phase == (intptr_t)index ? HOLD_MS / PHASES : 10);
        pthread_barrier_wait(&phase_end);
    }
    return NULL;
}

static void *sample_sensor(void *index)
{
    while (hold_left_ms() > 0) {
        compute_ms(1);
        io_ms(1000 + 400 * (intptr_t)index);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "connections|phases|tickers");
    int connections = mode_is("connections");
    void *(*routine)(void *) = connections         ? serve_connection
                               : mode_is("phases") ? relax_grid_band
                                                   : sample_sensor;
    pthread_barrier_init(&phase_end, NULL, THREADS);

    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) {
        if (connections)
            CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, links[i]) == 0);
        CHECK(pthread_create(&threads[i], NULL, routine, (void *)i) == 0);
        if (connections)
            echo_once(links[i][0]);
    }
    if (connections) {
        io_ms(HOLD_MS);
        for (int i = 0; i < THREADS; i++) {
            echo_once(links[i][0]);
            close(links[i][0]);
        }
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    return 0;
}

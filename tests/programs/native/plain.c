/* A hand-written pool, and threads that are none.
 *
 * idle      nothing to do              gate     tasks wait on one condition variable
 * spare     all but one of them do     busy     the same, and the last one computes
 * twins     a pool at the gate, and an idle one of the same kind
 * polling   tasks poll with sleeps     stream   tasks keep receiving data
 * wrapped   threads of two kinds start in one wrapper
 * pacing    tasks poll with sleeps of two kinds
 * accept    workers and the main thread accept, silent clients hold them all, and more clients wait
 * counted   a semaphore counts the tasks, which wait at the gate
 * piped     the same with a pipe
 * tickers   periodic sleepers          peers    a thread for each silent connection */
#include "fixture.h"

#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/socket.h>

enum { WORKERS = 3, MAX_TASKS = 16, POLL_US = 2000 };
typedef void task(void);

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t has_task;
    task *tasks[MAX_TASKS];
    int taken, given;
};

static pthread_mutex_t gate_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t gate = PTHREAD_COND_INITIALIZER;
static int stream[2], listener;

static OWN_FRAME task *queue_pop(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    while (pool->taken == pool->given)
        pthread_cond_wait(&pool->has_task, &pool->lock);
    task *next = pool->tasks[pool->taken++];
    pthread_mutex_unlock(&pool->lock);
    return next;
}

static void *pool_worker(void *pool)
{
    for (;;)
        queue_pop(pool)();
    return NULL;
}

static void start(void *(*routine)(void *), void *argument)
{
    pthread_t thread;
    pthread_create(&thread, NULL, routine, argument);
}

static void start_pool(task *run, int count, task *last)
{
    struct pool *pool = calloc(1, sizeof *pool);
    while (pool->given < count)
        pool->tasks[pool->given++] = run;
    if (last)
        pool->tasks[pool->given++] = last;
    for (int i = 0; i < WORKERS; i++)
        start(pool_worker, pool);
}

static OWN_FRAME void await_gate(void)
{
    pthread_mutex_lock(&gate_lock);
    for (;;)
        pthread_cond_wait(&gate, &gate_lock); /* waits at the gate */
}

static OWN_FRAME void poll_status(void)
{
    for (;;)
        usleep(POLL_US);
}

static OWN_FRAME void poll_twice(void)
{
    for (;;) {
        usleep(POLL_US);
        poll(NULL, 0, POLL_US / 1000);
    }
}

static OWN_FRAME void read_all(int fd)
{
    static volatile size_t size =
        1; /* unknown to the compiler, so that a fortified call checks it */
    for (char byte; read(fd, &byte, size) == 1;) { /* waits for the peer */
    }
}

static void download(void)
{
    read_all(stream[0]);
}

static OWN_FRAME void *accepting_worker(void *unused)
{
    for (int client; (client = accept(listener, NULL, NULL)) >= 0;)
        read_all(client);
    return unused;
}

static void crowd_the_listener(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    listener = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(listener, (void *)&address, size) || listen(listener, MAX_TASKS) ||
        getsockname(listener, (void *)&address, &size))
        abort();
    for (int i = 0; i < WORKERS + 2; i++)
        if (connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&address, size))
            abort();
    for (int i = 1; i < WORKERS; i++)
        start(accepting_worker, NULL);
    say_ready();
    accepting_worker(NULL);
}

static sem_t task_count;
static task *volatile only_task = await_gate;

static void *counting_worker(void *unused)
{
    for (char byte; mode_is("piped") ? read(stream[0], &byte, 1) == 1 : !sem_wait(&task_count);)
        only_task();
    return unused;
}

static void count_tasks(void)
{
    if (sem_init(&task_count, 0, 0) || pipe(stream))
        abort();
    for (int i = 0; i < WORKERS; i++)
        start(counting_worker, NULL);
    for (int i = 0; i <= WORKERS; i++)
        if (sem_post(&task_count) || write(stream[1], "x", 1) != 1)
            abort();
}

static void *sample_sensor(void *unused)
{
    while (sleep(1) == 0) {
    }
    return unused;
}

static OWN_FRAME void *wrap(void *routine)
{
    ((void *(*)(void *))routine)(NULL);
    return NULL;
}

static void *serve_connection(void *unused)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0)
        read_all(ends[0]);
    return unused;
}

static void feed_stream(void)
{
    if (pipe(stream))
        abort();
    start_pool(download, WORKERS + 1, NULL);
    say_ready();
    while (write(stream[1], "x", 1) == 1)
        usleep(POLL_US);
}

static void start_pools(void)
{
    if (mode_is("idle") || mode_is("twins"))
        start_pool(NULL, 0, NULL);
    if (mode_is("gate") || mode_is("twins"))
        start_pool(await_gate, WORKERS + 1, NULL);
    if (mode_is("spare") || mode_is("busy"))
        start_pool(await_gate, WORKERS - 1, mode_is("busy") ? compute_forever : NULL);
    if (mode_is("polling") || mode_is("pacing"))
        start_pool(mode_is("polling") ? poll_status : poll_twice, WORKERS + 1, NULL);
    if (mode_is("stream"))
        feed_stream();
    if (mode_is("counted") || mode_is("piped"))
        count_tasks();
    if (mode_is("accept"))
        crowd_the_listener();
}

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    start_pools();
    for (int i = 0; i < WORKERS; i++) {
        if (mode_is("wrapped"))
            start(wrap, i ? sample_sensor : serve_connection);
        if (mode_is("tickers") || mode_is("peers"))
            start(mode_is("tickers") ? sample_sensor : serve_connection, NULL);
    }
    serve_forever();
}

/* PROGRAM self|held|served: two workers accept from one loopback socket. They call their own port;
 * or are held by silent clients while a third waits; or the same with nobody waiting. */
#include <assert.h>
#include <netinet/in.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 2, HOLD_US = 1200000 };

static struct sockaddr_in address = {.sin_family = AF_INET};
static int listener;
static pthread_barrier_t peak;
static const char *mode;

static int dial(void)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert(connect(fd, &address, sizeof address) == 0);
    return fd;
}

static __attribute__((noinline)) void await_byte(int fd)
{
    char byte;
    assert(read(fd, &byte, 1) >= 0); /* holds the worker */
}

static void *serve(void *unused)
{
    for (int client; (client = accept(listener, NULL, NULL)) >= 0; close(client)) {
        pthread_barrier_wait(&peak);
        await_byte(strcmp(mode, "self") == 0 ? dial() : client);
    }
    return unused;
}

int main(int argc, char **argv)
{
    assert(argc == 2);
    mode = argv[1];
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    listener = socket(AF_INET, SOCK_STREAM, 0);
    assert(bind(listener, &address, sizeof address) == 0 && listen(listener, 8) == 0);
    assert(getsockname(listener, &address, &(socklen_t){sizeof address}) == 0);
    pthread_barrier_init(&peak, NULL, WORKERS);
    for (int i = 0; i < WORKERS; i++)
        assert(pthread_create(&(pthread_t){0}, NULL, serve, NULL) == 0);
    for (int i = 0; i < WORKERS + (strcmp(mode, "held") == 0); i++)
        dial();
    return strcmp(mode, "served") == 0 ? usleep(HOLD_US) : pause();
}

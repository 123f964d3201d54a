/* prefork WORKERS MODE: a server with no threads, and a process that sends it requests for ever.
 * With 0 workers the first process serves by itself. */
#include <assert.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { ARRIVAL_MS = 20, SLOW_MS = 100, FEW_REQUESTS = 50, MOST_REQUESTS = 900 };

static struct sockaddr_in address = {.sin_family = AF_INET};

static int send_request(void)
{
    int connection = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(connection, (struct sockaddr *)&address, sizeof address) != 0 ||
        write(connection, "?", 1) != 1)
        _exit(0);
    return connection;
}

static void call_own_port(void)
{
    char reply;
    usleep(SLOW_MS * 1000);
    int connection = send_request();
    (void)!read(connection, &reply, 1); /* waits for its own server */
    close(connection);
}

static void handle(const char *mode)
{
    if (strcmp(mode, "slow") == 0)
        usleep(SLOW_MS * 1000); /* the slow backend */
    else if (strcmp(mode, "mute") == 0)
        sleep(3600); /* the mute backend */
    else if (strcmp(mode, "self") == 0)
        call_own_port();
    else if (strcmp(mode, "helper") == 0)
        (void)!system("sleep 3600"); /* runs a helper */ // NOLINT(cert-env33-c)
    else
        usleep(1000);
}

static void serve(int listener, const char *mode)
{
    for (;;) {
        char request;
        int connection = accept(listener, NULL, NULL);
        if (read(connection, &request, 1) == 1)
            handle(mode);
        if (strstr(mode, "-polls"))
            continue;
        send(connection, "!", 1, MSG_NOSIGNAL);
        close(connection);
    }
}

static void send_requests(int count)
{
    for (int i = 0; i < count; i++) {
        send_request();
        usleep(ARRIVAL_MS * 1000);
    }
    dprintf(STDOUT_FILENO, "all are sent\n");
    pause();
}

int main(int argc, char **argv)
{
    assert(argc == 3);
    int workers = (int)strtol(argv[1], NULL, 10), listener = socket(AF_INET, SOCK_STREAM, 0);
    socklen_t size = sizeof address;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    if (bind(listener, (struct sockaddr *)&address, size) || listen(listener, MOST_REQUESTS) ||
        getsockname(listener, (struct sockaddr *)&address, &size))
        return 1;
    for (int i = 0; i < workers; i++)
        if (fork() == 0)
            serve(listener, argv[2]);
    if (fork() == 0) {
        close(listener);
        send_requests(strcmp(argv[2], "few-polls") == 0 ? FEW_REQUESTS : MOST_REQUESTS);
    }
    dprintf(STDOUT_FILENO, "ready\n");
    if (!workers)
        serve(listener, argv[2]);
    pause();
}

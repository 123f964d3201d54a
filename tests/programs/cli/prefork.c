/* A master and two workers that accept from one socket. None of them makes a thread. */
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { WORKERS = 2 };

int main(void)
{
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    const sa_family_t any_name = AF_UNIX;
    if (bind(listener, (const struct sockaddr *)&any_name, sizeof any_name) || listen(listener, 1))
        return 1;
    for (int i = 0; i < WORKERS; i++)
        if (fork() == 0)
            for (;;)
                close(accept(listener, NULL, NULL));
    dprintf(STDOUT_FILENO, "ready %d\n", getpid());
    return getchar() != EOF;
}

/* Starts one more thread for each byte on stdin. Every thread, this one too, waits in read(). */
#include <pthread.h>
#include <unistd.h>

static int silent[2];

static void *wait_for_ever(void *unused)
{
    (void)!read(silent[0], (char[1]){0}, 1);
    return unused;
}

int main(void)
{
    if (pipe(silent) != 0)
        return 1;
    while (read(STDIN_FILENO, (char[1]){0}, 1) == 1)
        pthread_create(&(pthread_t){0}, NULL, wait_for_ever, NULL);
}

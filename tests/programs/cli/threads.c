/* Keeps a second thread until its input ends. */
#include <pthread.h>
#include <stdio.h>

static void *read_input(void *unused)
{
    while (getchar() != EOF)
        continue;
    return unused;
}

int main(void)
{
    pthread_t reader;
    pthread_create(&reader, NULL, read_input, NULL);
    puts("ready");
    fflush(stdout);
    return pthread_join(reader, NULL);
}

/* record_host size THREADS: starts them, and says how much of the record is mapped.
 * record_host calls: says which of the less usual calls the record has counted. */
#include "record/layout.h"

#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STACK_BYTES = 64 << 10 };

static const struct record *record;
static size_t mapped_bytes;

static void read_maps(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[BUFSIZ]; fgets(line, sizeof line, maps);) {
        if (!strstr(line, RECORD_NAME))
            continue;
        char *dash;
        size_t start = strtoul(line, &dash, 16);
        mapped_bytes += strtoul(dash + 1, NULL, 16) - start;
        record = strstr(line, " 00000000 ") ? (const void *)start : record;
    }
    fclose(maps);
}

static void *stay(void *unused)
{
    pause();
    return unused;
}

static void start_threads(long count)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (pthread_t thread; count > 0; count--)
        if (pthread_create(&thread, &attributes, stay, NULL) != 0)
            exit(1);
}

/* Sizes that the compiler cannot know make it call the fortified functions. */
static void make_calls(size_t one)
{
    const volatile struct slot *own = (const void *)record->header.parts[PART_FIRST_SLOTS];
    struct call_counts before = own->calls;
    int ends[2];
    char byte[1] = "";
    struct mmsghdr message = {.msg_hdr = {.msg_iov = &(struct iovec){byte, 1}, .msg_iovlen = 1}};
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) != 0)
        exit(1);
    struct pollfd readable[1] = {{ends[0], POLLIN, 0}};
    sendmmsg(ends[1], &message, 1, 0);
    sendmmsg(ends[1], &message, 1, 0);
    ppoll(readable, one, NULL, NULL);
    recvfrom(ends[0], byte, one, 0, NULL, NULL);
    recvmmsg(ends[0], &message, 1, 0, NULL);
    struct call_counts after = own->calls;
    printf("writes %u, served %u, reads %u\n", after.writes - before.writes,
           after.served - before.served, after.reads - before.reads);
}

int main(int argc, char **argv)
{
    start_threads(argc == 3 ? strtol(argv[2], NULL, 10) : 1);
    read_maps();
    if (!record)
        return 1;
    if (argc == 3)
        printf("%zu KB, %u refused\n", mapped_bytes >> 10, record->header.threads_refused);
    else
        make_calls(argc - 1);
    return 0;
}

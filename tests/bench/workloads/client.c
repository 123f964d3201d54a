/* client COUNT PORT REQUEST ENDING: sends COUNT requests to a server on loopback, over several
 * connections at once, and reads each reply up to its ENDING. */
#include "workload.h"

#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { CONNECTIONS = 32, LONGEST_REPLY = 4096 };

static int connections[CONNECTIONS];
static const char *request, *ending;

static void read_reply(int connection)
{
    char reply[LONGEST_REPLY];
    for (size_t size = 0; !memmem(reply, size, ending, strlen(ending));) {
        ssize_t got = read(connection, reply + size, sizeof reply - size);
        REQUIRE(got > 0);
        size += got;
    }
}

static void converse(long count)
{
    for (long i = 0; i < count + CONNECTIONS; i++) {
        int connection = connections[i % CONNECTIONS];
        if (i >= CONNECTIONS)
            read_reply(connection);
        if (i < count)
            REQUIRE(write(connection, request, strlen(request)) > 0);
    }
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 5);
    const struct sockaddr_in server = {.sin_family = AF_INET,
                                       .sin_port = htons(number(argv[2])),
                                       .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    request = argv[3];
    ending = argv[4];
    for (int i = 0; i < CONNECTIONS; i++) {
        connections[i] = socket(AF_INET, SOCK_STREAM, 0);
        REQUIRE(connect(connections[i], (const struct sockaddr *)&server, sizeof server) == 0);
    }
    measure(converse, number(argv[1]));
}

/* Preloaded, it makes every name look-up hang without asking any server. */
#include <netdb.h>
#include <unistd.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                struct addrinfo **result)
{
    (void)name, (void)service, (void)hints, (void)result;
    pause();
    return EAI_AGAIN;
}

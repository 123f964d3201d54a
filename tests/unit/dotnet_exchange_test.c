/* Talking to a runtime's socket. This process stands in for the runtime. */
#include "base/clock.h"
#include "base/scoped.h"
#include "capture/runtimes/dotnet/exchange.h"
#include "support/harness.h"

#include <sys/socket.h>
#include <sys/un.h>

#define REQUEST cursor_of("ask", sizeof "ask")

enum { PATIENCE_MS = 60000 };

static int listener;
static struct error error;

static void start_listening(void)
{
    struct sockaddr_un address = {AF_UNIX, "socket"};
    cr_assert_eq(chdir(scratch("")), 0);
    listener = socket(AF_UNIX, SOCK_STREAM, 0);
    cr_assert_eq(bind(listener, (struct sockaddr *)&address, sizeof address), 0);
    cr_assert_eq(listen(listener, 1), 0);
}

TestSuite(exchange, .init = start_listening);

static void answer(const char *reply)
{
    char request[sizeof "ask"];
    SCOPED_FD int peer = accept(listener, NULL, NULL);
    cr_assert_eq(read(peer, request, sizeof request), sizeof request);
    cr_assert_eq(write(peer, reply, strlen(reply)), strlen(reply));
}

Test(exchange, a_reply_is_read_to_its_end)
{
    SCOPED(exchange_deinit) struct exchange exchange = EXCHANGE_INIT(monotonic_ms() + PATIENCE_MS);
    cr_assert(exchange_send(&exchange, getpid(), scratch("socket"), REQUEST, &error));
    answer("all of it");
    cr_assert(exchange_receive_all(&exchange, &error));
    cr_assert_str_eq((char *)exchange.reply, "all of it");
}

Test(exchange, a_short_reply_is_an_error)
{
    SCOPED(exchange_deinit) struct exchange exchange = EXCHANGE_INIT(monotonic_ms() + PATIENCE_MS);
    cr_assert(exchange_send(&exchange, getpid(), scratch("socket"), REQUEST, &error));
    answer("ab");
    cr_assert_not(exchange_receive(&exchange, 3, &error));
    assert_contains(error.message, "hung up");
}

Test(exchange, silence_ends_at_the_deadline)
{
    SCOPED(exchange_deinit) struct exchange exchange = EXCHANGE_INIT(monotonic_ms() + 20);
    cr_assert(exchange_send(&exchange, getpid(), scratch("socket"), REQUEST, &error));
    cr_assert_not(exchange_receive_all(&exchange, &error));
    assert_contains(error.message, "in time");
}

Test(exchange, nothing_is_sent_to_the_socket_of_another_process)
{
    struct process *host = START(.argv = ARGS("cat"));
    struct exchange exchange = EXCHANGE_INIT(monotonic_ms() + PATIENCE_MS);
    cr_assert_not(exchange_send(&exchange, host->pid, scratch("socket"), REQUEST, &error));
    assert_contains(error.message, "another process");
    exchange_deinit(&exchange);
    char byte;
    SCOPED_FD int peer = accept(listener, NULL, NULL);
    cr_assert_eq(read(peer, &byte, 1), 0);
}

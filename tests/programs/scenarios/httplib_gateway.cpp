// cpp-httplib, two workers, loopback only. self: both handlers call their own server.
// backend: they call a second server instead. keepalive: two silent keep-alive connections
// occupy both workers while a third client waits in the queue.
#include "scenario.h"
#include <httplib.h>
#include <latch>

constexpr int WORKERS = 2, WEEK_S = 7 * 24 * 3600;
static const char LOOPBACK[] = "127.0.0.1";
static std::latch all_started(WORKERS);
static int profile_port;

struct Client : httplib::Client {
    explicit Client(int port) : httplib::Client(LOOPBACK, port)
    {
        set_read_timeout(WEEK_S, 0);
    }
    std::string fetch(const char *path)
    {
        auto reply = Get(path);
        CHECK(reply && reply->status == 200);
        return reply->body;
    }
};

static NOINLINE std::string fetch_user_profile()
{
    return Client(profile_port).fetch("/profile");
}

struct Site {
    httplib::Server server;
    std::jthread acceptor;
    int port;

    Site()
    {
        server.new_task_queue = [] { return new httplib::ThreadPool(WORKERS); };
        server.set_keep_alive_timeout(60);
        server.Get("/profile", [](const auto &, auto &res) {
            io_ms(20);
            res.set_content("profile", "text/plain");
        });
        server.Get("/page", [](const auto &, auto &res) {
            if (mode_is("self"))
                all_started.arrive_and_wait();
            res.set_content("page with " + fetch_user_profile(), "text/plain");
        });
        CHECK((port = server.bind_to_any_port(LOOPBACK)) > 0);
        acceptor = std::jthread([this] { server.listen_after_bind(); });
        while (!server.is_running())
            sleep_ms(1);
    }
    ~Site()
    {
        server.stop();
    }
};

static void browse(int port)
{
    Client client(port);
    if (mode_is("keepalive")) {
        client.set_keep_alive(true);
        client.fetch("/profile");
        all_started.count_down();
        sleep_ms(STALL_MS);
        return;
    }
    do
        client.fetch("/page");
    while (hold_left_ms() > 0);
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "self|backend|keepalive");
    Site front;
    auto back = mode_is("backend") ? std::make_unique<Site>() : nullptr;
    profile_port = back ? back->port : front.port;
    std::vector<std::jthread> visitors;
    for (int i = 0; i < (back ? 2 * WORKERS : WORKERS); i++)
        visitors.emplace_back(browse, front.port);
    if (mode_is("keepalive")) {
        all_started.wait();
        Client(front.port).fetch("/profile");
    }
    return 0;
}

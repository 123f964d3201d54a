// Two io_contexts with two threads each. cycle: the threads of each wait on calls posted to the
// other. oneway: the order threads wait three seconds, with nothing queued behind them, on stock
// threads that are busy computing their answers.
#include "scenario.h"
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <future>
#include <latch>
#include <thread>
#include <vector>

namespace asio = boost::asio;
constexpr int WORKERS = 2;

struct Service {
    asio::io_context context;
    asio::executor_work_guard<asio::io_context::executor_type> keep{context.get_executor()};
    std::vector<std::jthread> threads;

    Service()
    {
        for (int i = 0; i < WORKERS; i++)
            threads.emplace_back([this] { context.run(); });
    }
    ~Service()
    {
        keep.reset();
    }
};

static NOINLINE void call_peer_service(Service &peer)
{
    std::promise<void> reply;
    auto result = reply.get_future();
    asio::post(peer.context, [reply = std::move(reply)]() mutable {
        compute_ms(HOLD_MS);
        reply.set_value();
    });
    result.get();
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "cycle|oneway");
    const int callers = mode_is("cycle") ? 2 * WORKERS : WORKERS;
    std::latch all_started(callers), finished(callers);
    Service orders, stock;
    for (int i = 0; i < callers; i++) {
        Service *from = i < WORKERS ? &orders : &stock;
        Service *to = i < WORKERS ? &stock : &orders;
        asio::post(from->context, [&, to] {
            all_started.arrive_and_wait();
            call_peer_service(*to);
            finished.count_down();
        });
    }
    finished.wait();
    return 0;
}

// An io_context that three threads run, each from a place of its own. One is the main thread.
//
// slow    handlers sleep, with more queued     busy   the same, but the main thread's computes
// spare   two handlers sleep
#include "fixture.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <latch>
#include <thread>

constexpr int BACKLOG = 7;

static OWN_FRAME void fetch_slowly()
{
    sleep(SLOW_S); // holds the worker
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test
{
    select_mode(argc, argv);
    boost::asio::io_context context;
    auto guard = boost::asio::make_work_guard(context);
    std::latch held(2);
    for (int i = 0; i < 2; i++)
        boost::asio::post(context, [&held] {
            held.count_down();
            fetch_slowly();
        });
    std::jthread first([&context] { context.run(); });
    std::jthread second([&context] { context.run(); });
    held.wait();
    if (mode_is("busy"))
        boost::asio::post(context, compute_forever);
    for (int i = 0; i <= BACKLOG && !mode_is("spare"); i++)
        boost::asio::post(context, fetch_slowly);
    say_ready();
    context.run();
}

// PROGRAM nested|computing: the first thread posts to an io_context and then helps to run it.
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <future>
#include <latch>
#include <thread>
#include <unistd.h>

using namespace std::chrono_literals;

constexpr int WORKERS = 3;
static boost::asio::io_context context;
static std::latch all_started(WORKERS);

[[gnu::noinline]] static void await_child()
{
    std::promise<void> done;
    boost::asio::post(context, [&] { done.set_value(); });
    done.get_future().get(); // waits for its own pool
}

static void sleep_unless_first()
{
    auto end = std::chrono::steady_clock::now() + 1200ms;
    if (gettid() != getpid())
        std::this_thread::sleep_until(end);
    while (std::chrono::steady_clock::now() < end)
        std::this_thread::yield();
}

int main(int argc, char **argv)
{
    bool nested = argc > 1 && std::string(argv[1]) == "nested";
    for (int i = 0; i < WORKERS; i++)
        boost::asio::post(context, [nested] {
            all_started.arrive_and_wait();
            nested ? await_child() : sleep_unless_first();
        });
    for (int i = 0; i < 10; i++)
        boost::asio::post(context, [] {});
    std::vector<std::jthread> threads;
    for (int i = 1; i < WORKERS; i++)
        threads.emplace_back([] { context.run(); });
    context.run();
}

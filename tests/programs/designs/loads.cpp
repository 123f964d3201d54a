// PROGRAM DESIGN LOAD [warm]: runs a load on a pool of three. Faulty loads hang; healthy ones hold
// their state for several stall times and exit. "warm" runs bursts of quick tasks first.
#include "pool.h"

#include <atomic>
#include <chrono>
#include <future>
#include <latch>
#include <map>
#include <thread>
#include <unistd.h>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr int WORKERS = 3;
constexpr auto HOLD = 1200ms;
static std::unique_ptr<Pool> pool;

[[gnu::noinline]] static void await_child(Task child)
{
    auto done = std::make_shared<std::promise<void>>();
    auto result = done->get_future();
    pool->submit([done, child = std::move(child)] {
        child();
        done->set_value();
    });
    result.get(); // waits for its own pool
}

[[gnu::noinline]] static void call_slow_backend()
{
    sleep(1000); // sleeps on a worker
    asm volatile("");
}

static void run_all(int count, const Task &task)
{
    auto done = std::make_shared<std::latch>(count);
    for (int i = 0; i < count; i++)
        pool->submit([done, &task] {
            task();
            done->count_down();
        });
    done->wait();
}

// Spinning, so that the pool's own calls are all that there is to see.
static void meet(std::atomic<int> &arrived)
{
    for (arrived++; arrived < WORKERS;)
        std::this_thread::yield();
}

static void nested()
{
    std::atomic<int> arrived = 0;
    run_all(WORKERS, [&] {
        meet(arrived);
        await_child([] {});
    });
}

// The same deadlock, while a producer goes on submitting and short threads come and go.
static void nested_in_company()
{
    std::atomic<int> arrived = 0;
    std::thread producer([&] {
        for (;; std::this_thread::sleep_for(5ms))
            if (arrived >= WORKERS)
                pool->submit([] {});
    });
    std::thread starter([] {
        for (;;)
            std::thread([] { std::this_thread::sleep_for(10ms); }).join();
    });
    run_all(WORKERS, [&] {
        meet(arrived);
        await_child([] {});
    });
}

// Each parent's child goes to a second pool that has long been idle, and calls back from there.
static void cycle()
{
    auto other = make_pool("plain", WORKERS);
    std::this_thread::sleep_for(300ms);
    std::atomic<int> arrived = 0;
    run_all(WORKERS, [&] {
        meet(arrived);
        auto done = std::make_shared<std::promise<void>>();
        other->submit([done] {
            await_child([] {});
            done->set_value();
        });
        done->get_future().get();
    });
}

static void sleepers()
{
    run_all(WORKERS + 8, call_slow_backend);
}

static void trickle()
{
    for (;; std::this_thread::sleep_for(30ms))
        pool->submit(call_slow_backend);
}

static void spare()
{
    run_all(1, [] { await_child([] { std::this_thread::sleep_for(100ms); }); });
}

static void spare_then_quit()
{
    spare();
    _exit(0);
}

// Each has queued a task, and reads from another process.
static void forget_then_read()
{
    std::atomic<int> arrived = 0;
    run_all(WORKERS, [&] {
        meet(arrived);
        pool->submit([] {});
        getchar();
    });
}

static void long_tasks()
{
    run_all(WORKERS, [] { std::this_thread::sleep_for(HOLD); });
}

static void burst_then_long_tasks()
{
    for (int i = 0; i < 100; i++)
        pool->submit([] {});
    long_tasks();
}

static void steady()
{
    run_all(WORKERS * 60, [] { std::this_thread::sleep_for(HOLD / 60); });
}

static void busy()
{
    auto end = Clock::now() + HOLD;
    run_all(WORKERS + 8, [end] {
        while (Clock::now() < end)
            std::this_thread::yield();
    });
}

static void slow_shutdown()
{
    static std::atomic<int> arrived;
    for (int i = 0; i < WORKERS; i++)
        pool->submit([] {
            meet(arrived);
            std::this_thread::sleep_for(HOLD);
        });
}

// Each has queued a task, which has long been done, and waits for something else.
static void forget_then_wait()
{
    std::promise<void> open;
    std::shared_future<void> gate = open.get_future();
    for (int i = 0; i < WORKERS - 1; i++)
        pool->submit([gate] {
            pool->submit([] {});
            std::this_thread::sleep_for(100ms);
            gate.wait();
        });
    std::this_thread::sleep_for(300ms);
    pool->submit([gate] { gate.wait(); });
    std::this_thread::sleep_for(HOLD);
    open.set_value();
}

int main(int argc, char **argv)
{
    const std::map<std::string, void (*)()> loads = {
        {"nested", nested},
        {"nested_in_company", nested_in_company},
        {"cycle", cycle},
        {"sleepers", sleepers},
        {"trickle", trickle},
        {"spare", spare},
        {"spare_then_quit", spare_then_quit},
        {"forget_then_read", forget_then_read},
        {"long_tasks", long_tasks},
        {"burst_then_long_tasks", burst_then_long_tasks},
        {"steady", steady},
        {"busy", busy},
        {"slow_shutdown", slow_shutdown},
        {"forget_then_wait", forget_then_wait},
    };
    auto load = argc > 2 ? loads.find(argv[2]) : loads.end();
    if (load == loads.end() || !(pool = make_pool(argv[1], WORKERS)))
        return 2;
    for (int round = 0; argc > 3 && round < 10; round++) {
        run_all(20, [] {});
        std::this_thread::sleep_for(30ms);
    }
    load->second();
    pool.reset();
}

// PROGRAM DECOY: healthy programs whose calls look like those of a starved pool. Each holds that
// state for several stall times, and exits.
#include "inspectable.h"

#include <cassert>
#include <condition_variable>
#include <future>
#include <latch>
#include <semaphore.h>
#include <sys/socket.h>
#include <unistd.h>

using namespace std::chrono_literals;
using std::this_thread::sleep_for;

namespace
{

constexpr auto HOLD = 1200ms;
constexpr int THREADS = 3;

// So that each thread's work is behind a pointer, as a pool's task is.
[[gnu::noinline]] void handle(const Task &task)
{
    task();
    asm volatile("");
}

class Channel
{
    std::mutex mutex;
    std::condition_variable filled, emptied;
    int items = 0, room;

  public:
    explicit Channel(int capacity) : room(capacity) {}
    [[gnu::noinline]] void give(int count = 1)
    {
        Lock lock(mutex);
        emptied.wait(lock, [&] { return items + count <= room; });
        items += count;
        while (count--)
            filled.notify_one();
    }
    [[gnu::noinline]] void get()
    {
        Lock lock(mutex);
        filled.wait(lock, [&] { return items > 0; });
        items--;
        emptied.notify_one();
    }
};

class Connections
{
    std::mutex mutex;
    std::condition_variable freed;
    int spare = 0;

  public:
    [[gnu::noinline]] void acquire()
    {
        Lock lock(mutex);
        freed.wait(lock, [&] { return spare > 0; });
        spare--;
    }
    [[gnu::noinline]] void release()
    {
        Lock lock(mutex);
        spare++;
        freed.notify_one();
    }
};

// Spare connections look like queued tasks, and their slow users like blocked workers.
void use_connections(int quick_rounds, bool wait_after_release)
{
    Connections connections;
    for (int i = 0; i < 10; i++)
        connections.release();
    std::promise<void> over;
    std::shared_future<void> end = over.get_future();
    Threads users(THREADS, [&](int) {
        for (int round = 0; round <= quick_rounds; round++) {
            connections.acquire();
            if (round == quick_rounds && !wait_after_release)
                handle([] { sleep_for(HOLD); });
            connections.release();
        }
        handle([&] { end.wait(); });
    });
    sleep_for(HOLD);
    over.set_value();
}

void limiter()
{
    sem_t permits;
    sem_init(&permits, 0, 8);
    Threads users(THREADS, [&](int) {
        for (auto time : {1ms, 1ms, HOLD}) {
            sem_wait(&permits);
            handle([time] { sleep_for(time); });
            sem_post(&permits);
        }
    });
}

void posted_permits()
{
    sem_t permits;
    sem_init(&permits, 0, 0);
    for (int i = 0; i < 8; i++)
        sem_post(&permits);
    Threads users(THREADS, [&](int) {
        sem_wait(&permits);
        sleep_for(HOLD);
    });
}

void dirty_flag()
{
    std::mutex mutex;
    std::condition_variable changed;
    bool dirty = false;
    std::jthread flusher([&] {
        Lock lock(mutex);
        changed.wait(lock, [&] { return dirty; });
        lock.unlock();
        sleep_for(HOLD);
    });
    for (int i = 0; i < 60; i++) {
        sleep_for(HOLD / 60);
        Lock lock(mutex);
        dirty = true;
        changed.notify_one();
    }
}

void config_versions()
{
    std::mutex mutex;
    std::condition_variable changed;
    int version = 0;
    Threads readers(THREADS, [&](int) {
        Lock lock(mutex);
        changed.wait(lock, [&] { return version > 0; });
        lock.unlock();
        sleep_for(HOLD);
    });
    for (int i = 0; i < 60; i++) {
        sleep_for(HOLD / 60);
        Lock lock(mutex);
        version++;
        changed.notify_all();
    }
}

// The room in a bounded queue mirrors its tasks, and the producers its workers.
void resting_producers(int burst)
{
    Channel channel(8);
    Threads producers(THREADS, [&](int) {
        for (int i = 0; i < 10; i++)
            channel.give(burst);
        handle([] { sleep_for(HOLD); });
    });
    sleep_for(150ms);
    Threads consumers(2, [&](int) {
        for (int i = 0; i < THREADS * 5 * burst; i++)
            channel.get();
    });
}

void logging_then_waiting()
{
    std::mutex log;
    auto note = [&] { Lock lock(log); };
    std::promise<void> ready;
    std::shared_future<void> reply = ready.get_future();
    Threads requests(THREADS, [&](int) {
        note();
        handle([&] {
            note();
            reply.wait();
        });
    });
    sleep_for(HOLD);
    ready.set_value();
}

void cache_writes()
{
    struct Cache {
        std::mutex mutex;
        [[gnu::noinline]] void put()
        {
            Lock lock(mutex);
        }
        [[gnu::noinline]] void get()
        {
            Lock lock(mutex);
        }
    } cache;
    Threads readers(THREADS, [&](int) {
        cache.get();
        handle([] { sleep_for(HOLD); });
    });
    for (int i = 0; i < 60; i++, sleep_for(HOLD / 60))
        cache.put();
}

void start_gate()
{
    sem_t gate;
    sem_init(&gate, 0, 0);
    Threads runners(THREADS, [&](int) {
        sem_wait(&gate);
        handle([] { sleep_for(HOLD); });
    });
    for (int i = 0; i < THREADS; i++)
        sem_post(&gate);
}

// Results pile up while the one thread that wants them is busy with something else.
void uncollected_results()
{
    Channel results(100);
    Threads producers(THREADS, [&](int) {
        for (int i = 0; i < 5; i++)
            results.give();
        handle([] { sleep_for(HOLD); });
    });
    results.get();
    sleep_for(HOLD);
}

void silent_peers()
{
    int ends[THREADS][2];
    for (int *pair : ends)
        assert(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
    Threads sessions(THREADS, [&](int i) {
        for (char byte; read(ends[i][0], &byte, 1) == 1;) {
        }
    });
    sleep_for(HOLD);
    for (int *pair : ends)
        close(pair[1]);
}

// With every worker asleep, something is done to the pool again and again.
void meddle(const std::function<void(Inspectable &)> &action)
{
    Inspectable pool(THREADS);
    pool.occupy(THREADS, [] { sleep_for(HOLD); });
    for (int i = 0; i < 30; i++, sleep_for(HOLD / 30))
        action(pool);
}

void queue_then(const std::function<void(Inspectable &)> &action)
{
    Inspectable pool(THREADS);
    pool.occupy(THREADS, [] { sleep_for(HOLD); });
    for (int i = 0; i < 10; i++)
        pool.submit([] {});
    action(pool);
    sleep_for(HOLD);
}

void helping_wait()
{
    Inspectable pool(1);
    pool.occupy(1, [&] {
        for (int i = 0; i < 10; i++)
            pool.submit([] {});
        while (pool.lend_a_hand()) {
        }
        sleep_for(HOLD);
    });
}

void size_then_wait()
{
    std::promise<void> ready;
    std::shared_future<void> reply = ready.get_future();
    Inspectable pool(THREADS);
    pool.occupy(THREADS, [&] {
        pool.size();
        reply.wait();
    });
    sleep_for(HOLD);
    ready.set_value();
}

void batch_with_slow_tail()
{
    std::latch queued(1);
    Inspectable pool(1, true);
    sleep_for(5ms); // so that the worker has idled, within the first glance
    pool.occupy(1, [&] { queued.wait(); });
    for (int i = 0; i < 50; i++)
        pool.submit([] {});
    pool.submit([] { sleep_for(HOLD); });
    queued.count_down();
}

void slow_reader()
{
    int ends[2];
    assert(pipe(ends) == 0);
    std::vector<char> block(1 << 20);
    Inspectable writer(1);
    writer.occupy(1, [&] { assert(write(ends[1], block.data(), block.size()) > 0); });
    writer.submit([&] { close(ends[1]); });
    sleep_for(HOLD);
    for (char bytes[4096]; read(ends[0], bytes, sizeof bytes) > 0;) {
    }
}

// Each release of this lock signals, and each of its users waits for a sibling.
void homemade_lock()
{
    Connections lock;
    lock.release();
    auto use = [&] {
        lock.acquire();
        sleep_for(1ms);
        lock.release();
    };
    Threads users(THREADS, [&](int) {
        use();
        for (int i = 0; i < 50; i++)
            handle(use);
    });
}

void paced_tasks()
{
    Inspectable pool(THREADS);
    pool.occupy(THREADS, [] {
        for (int i = 0; i < 40; i++)
            sleep_for(HOLD / 40);
    });
    pool.submit([] {});
}

} // namespace

int main(int argc, char **argv)
{
    const std::map<std::string, Task> decoys = {
        {"fresh_connections", [] { use_connections(0, false); }},
        {"used_connections", [] { use_connections(3, false); }},
        {"returned_connections", [] { use_connections(3, true); }},
        {"limiter", limiter},
        {"posted_permits", posted_permits},
        {"dirty_flag", dirty_flag},
        {"config_versions", config_versions},
        {"resting_producers", [] { resting_producers(1); }},
        {"resting_bulk_producers", [] { resting_producers(4); }},
        {"logging_then_waiting", logging_then_waiting},
        {"cache_writes", cache_writes},
        {"start_gate", start_gate},
        {"uncollected_results", uncollected_results},
        {"silent_peers", silent_peers},
        {"size_polled", [] { meddle([](Inspectable &pool) { pool.size(); }); }},
        {"stirred", [] { meddle([](Inspectable &pool) { pool.stir(); }); }},
        {"submits_refused", [] { meddle([](Inspectable &pool) { pool.try_submit([] {}, 0); }); }},
        {"tasks_withdrawn", [] { queue_then([](Inspectable &pool) { pool.forget(); }); }},
        {"submitter_helps",
         [] {
             queue_then([](Inspectable &pool) {
                 while (pool.lend_a_hand()) {
                 }
             });
         }},
        {"helping_wait", helping_wait},
        {"size_then_wait", size_then_wait},
        {"batch_with_slow_tail", batch_with_slow_tail},
        {"slow_reader", slow_reader},
        {"homemade_lock", homemade_lock},
        {"paced_tasks", paced_tasks},
    };
    auto decoy = argc > 1 ? decoys.find(argv[1]) : decoys.end();
    if (decoy == decoys.end())
        return 2;
    decoy->second();
}

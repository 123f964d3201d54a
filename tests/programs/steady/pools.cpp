// Pools of one class in a process that does not hold still. Workers wait for tasks of their own
// pool, while
//   long         more is queued than a sandbox can hold
//   held         another thread holds the queue's lock most of the time
//   locked       another thread holds it for good
//   broadcast    their condition variable is signalled for somebody else, again and again
//   strangers    threads that are no workers start and end
//   torn         a worker's copy crashes after a few tasks, as if the queue had grown meanwhile
//   yielding     they never sleep, but yield in a loop
// Or else tasks sleep, with more queued, in
//   interleaved  the smaller of two pools that have started their threads in turn
//   computing    one of two pools, while the other's workers compute
//   shrunk       a pool whose limit has been lowered under its number of workers
//   batch        the batches that the workers have taken
// In the rest,
//   stirred      tasks wait on a condition variable that is signalled in vain, with more queued
//   served       the same, but each signal lets one of these identical tasks end
//   courteous    tasks compute, and yield between steps, with more queued
//   lined_up     half of another pool's idle workers wait for its lock, until a line is read
//   limited      threads with no queue call one function at the pace of a rate limiter
#include "../native/fixture.h"

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <latch>
#include <thread>
#include <vector>

using namespace std::chrono_literals;
using std::this_thread::sleep_for;
using Lock = std::unique_lock<std::mutex>;
using Task = std::function<void()>;

constexpr int WORKERS = 3, BACKLOG = 5, MANY_WORKERS = 40;

struct Pool {
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<Task> tasks;
    int workers = 0, idle = 0, limit = MANY_WORKERS;
    bool is_torn = false;

    void add_workers(int count, void (Pool::*loop)() = &Pool::work)
    {
        Lock lock(mutex);
        for (; count--; workers++)
            std::thread(loop, this).detach();
    }

    void post(const Task &task, int count = 1)
    {
        Lock lock(mutex);
        tasks.insert(tasks.end(), count, task);
        filled.notify_all();
    }

    // Returns once every worker is inside the task.
    void occupy(const Task &task)
    {
        auto started = std::make_shared<std::atomic<int>>(0);
        post(
            [=, all = workers] {
                for (++*started; *started < all;)
                    std::this_thread::yield();
                task();
            },
            workers);
        while (*started < workers)
            std::this_thread::yield();
    }

    void work()
    {
        int taken = 0;
        for (Lock lock(mutex); workers <= limit; lock.lock()) {
            if (++taken > BACKLOG && is_torn)
                __builtin_trap();
            idle++;
            filled.wait(lock, [this] { return !tasks.empty(); });
            idle--;
            Task task = std::move(tasks.front());
            tasks.pop_front();
            lock.unlock();
            task();
        }
        Lock lock(mutex);
        workers--;
    }

    void work_in_batches()
    {
        for (;;) {
            Lock lock(mutex);
            filled.wait(lock, [this] { return tasks.size() > BACKLOG; });
            std::vector<Task> batch(tasks.begin(), tasks.begin() + BACKLOG + 1);
            tasks.erase(tasks.begin(), tasks.begin() + BACKLOG + 1);
            lock.unlock();
            for (const Task &task : batch)
                task();
        }
    }
};

static Pool pool, other;
static std::mutex results;
static std::condition_variable changed;
static int tokens;

static OWN_FRAME void fetch_slowly()
{
    sleep(SLOW_S);
}

static OWN_FRAME void await_child()
{
    bool is_done = false;
    pool.post([&] {
        Lock lock(results);
        is_done = true;
        changed.notify_all();
    });
    Lock lock(results);
    changed.wait(lock, [&] { return is_done; });
}

static OWN_FRAME void yield_for_child()
{
    std::atomic<bool> is_done = false;
    pool.post([&] { is_done = true; });
    while (!is_done)
        std::this_thread::yield();
}

static OWN_FRAME void compute_and_yield()
{
    constexpr int STEP = 100000;
    for (volatile double sum = 0;; std::this_thread::yield())
        for (int i = 0; i < STEP; i++)
            sum = sum + i;
}

static OWN_FRAME void await_token()
{
    Lock lock(results);
    changed.wait(lock, [] { return tokens > 0; });
    tokens--;
}

static void signal_results(int new_tokens)
{
    Lock lock(results);
    tokens += new_tokens;
    changed.notify_all();
}

static OWN_FRAME void take_turn()
{
    static auto refill = std::chrono::steady_clock::now();
    Lock lock(results);
    while (!tokens)
        if (changed.wait_until(lock, refill) == std::cv_status::timeout) {
            tokens = BACKLOG + WORKERS;
            refill = std::chrono::steady_clock::now() + 10ms;
        }
    tokens--;
}

// Not static, so that it is called through the variable itself, as a library would be.
void (*store)() = fetch_slowly;

static void load_store()
{
    for (;;) {
        take_turn();
        store();
    }
}

[[noreturn]] static void keep_doing(const Task &step)
{
    for (say_ready();; sleep_for(5ms))
        step();
}

static void disturb_deadlock()
{
    pool.occupy(mode_is("yielding") ? yield_for_child : await_child);
    if (mode_is("long"))
        pool.post([body = std::array<char, 4096>{1}] { sleep(body[0] * SLOW_S); }, 20000);
    while (Lock(pool.mutex), pool.tasks.size() < WORKERS)
        std::this_thread::yield();
    if (mode_is("held"))
        keep_doing([] { Lock(pool.mutex), sleep_for(10ms); });
    if (mode_is("torn")) {
        pool.post([] {}, BACKLOG);
        pool.is_torn = true;
    }
    if (mode_is("locked"))
        pool.mutex.lock();
    if (mode_is("broadcast"))
        keep_doing([] { signal_results(0); });
    if (mode_is("strangers"))
        keep_doing([] { std::thread([] { sleep_for(2ms); }).detach(); });
}

static void starve(Pool &victim)
{
    victim.occupy(fetch_slowly);
    victim.post(fetch_slowly, BACKLOG);
}

static void start_in_turn()
{
    for (int i = 0; i < WORKERS; i++) {
        other.add_workers(MANY_WORKERS / WORKERS);
        pool.add_workers(1);
    }
    other.add_workers(MANY_WORKERS % WORKERS);
    other.occupy(fetch_slowly);
    starve(pool);
}

static void compute_beside()
{
    other.add_workers(1);
    pool.add_workers(WORKERS);
    other.add_workers(2);
    starve(pool);
    std::latch started(WORKERS + 1);
    for (const Task &task : {Task(compute_forever), Task(fetch_slowly), Task(fetch_slowly)})
        other.post([&started, task] {
            started.count_down();
            task();
        });
    started.arrive_and_wait();
    serve_forever();
}

static void line_up()
{
    other.add_workers(WORKERS);
    starve(other); // which makes their loop known
    pool.add_workers(WORKERS + 1);
    pool.occupy([] {});
    while (Lock(pool.mutex), pool.idle <= WORKERS)
        std::this_thread::yield();
    Lock lock(pool.mutex);
    pool.filled.notify_one();
    pool.filled.notify_one();
    say_ready();
    getchar();
}

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    if (mode_is("interleaved")) {
        start_in_turn();
    } else if (mode_is("computing")) {
        compute_beside();
    } else if (mode_is("batch")) {
        pool.post(fetch_slowly, WORKERS * (BACKLOG + 1));
        pool.add_workers(WORKERS, &Pool::work_in_batches);
    } else if (mode_is("lined_up")) {
        line_up();
    } else if (mode_is("limited")) {
        for (int i = 0; i < WORKERS; i++)
            std::thread(load_store).detach();
    } else if (pool.add_workers(WORKERS); mode_is("shrunk")) {
        starve(pool);
        pool.limit = 1;
    } else if (mode_is("courteous")) {
        pool.occupy(compute_and_yield);
        pool.post(compute_and_yield, BACKLOG);
    } else if (mode_is("stirred") || mode_is("served")) {
        pool.occupy(await_token);
        pool.post(await_token, mode_is("served") ? 100 * SLOW_S * WORKERS : BACKLOG);
        keep_doing([] { signal_results(mode_is("served")); });
    } else {
        disturb_deadlock();
    }
    serve_forever();
}

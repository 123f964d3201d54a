// hazards_pools DESIGN LOAD. The loads whose names begin with "nested" have a hazard. In all the
// others, too, a thread wakes a thread like it, waits, and is woken by that one.
#include "designs.h"

#include <barrier>
#include <cstdio>
#include <future>
#include <latch>
#include <map>

static Pool *pool, *other, *levels_pools[WORKERS];

static std::future<void> submit_child(Pool *to, useconds_t lasts_us)
{
    auto done = std::make_shared<std::promise<void>>();
    auto result = done->get_future();
    to->submit([done, lasts_us] {
        usleep(lasts_us);
        done->set_value();
    });
    return result;
}

static OWN_FRAME void await_child(Pool *in)
{
    submit_child(in, STEP_US).get(); // waits for its child
    STAY();
}

// The spare worker is sure to have begun by the time of the wait.
static OWN_FRAME void overlap_with_child()
{
    auto child = submit_child(pool, 4 * STEP_US);
    usleep(STEP_US);
    child.get(); // waits after other work
    STAY();
}

static OWN_FRAME void recurse(int levels)
{
    auto next = std::make_shared<std::packaged_task<void()>>(
        [levels] { levels > 1 ? recurse(levels - 1) : (void)usleep(STEP_US); });
    auto result = next->get_future();
    levels_pools[levels]->submit([next] { (*next)(); });
    result.get(); // waits for the next level
    STAY();
}

// One condvar serves the waits for all tasks.
static OWN_FRAME void await_on_shared_condvar()
{
    static std::mutex lock;
    static std::condition_variable finished;
    bool done = false;
    pool->submit([&] {
        usleep(STEP_US);
        std::lock_guard hold(lock);
        done = true;
        finished.notify_all();
    });
    std::unique_lock hold(lock);
    finished.wait(hold, [&] { return done; }); // waits on the shared condvar
    finished.notify_all();
}

static OWN_FRAME void help_then_wait(std::future<void> result)
{
    while (pool->run_one()) {
    }
    result.get();
    STAY();
}

static void run_child_unless_taken()
{
    auto child = submit_child(pool, 4 * STEP_US);
    usleep(STEP_US);
    help_then_wait(std::move(child));
    STAY();
}

static OWN_FRAME void help_in_place()
{
    auto child = submit_child(pool, 4 * STEP_US);
    usleep(STEP_US);
    while (pool->run_one()) {
    }
    child.get();
    STAY();
}

// The follow-up gets the only connection first, and the task has to wait for it.
template <class Borrow, class GiveBack>
static void share_connection(Borrow borrow, GiveBack give_back)
{
    pool->submit([=] {
        borrow();
        usleep(2 * STEP_US);
        give_back();
    });
    usleep(STEP_US);
    borrow();
    give_back();
}

static void share_by_condvar()
{
    static std::mutex lock;
    static auto &returned = *new std::condition_variable;
    static bool is_free = true;
    share_connection(
        [] {
            std::unique_lock hold(lock);
            returned.wait(hold, [] { return is_free; });
            is_free = false;
        },
        [] {
            std::lock_guard hold(lock);
            is_free = true;
            returned.notify_all();
        });
}

static void share_by_semaphore()
{
    static sem_t connections;
    [[maybe_unused]] static int ready = sem_init(&connections, 0, 1);
    share_connection([] { sem_wait(&connections); }, [] { sem_post(&connections); });
}

static void forget_then_await_other_pool()
{
    pool->submit([] { usleep(4 * STEP_US); });
    usleep(STEP_US);
    await_child(other);
}

static OWN_FRAME void spawn_and_wait(int depth)
{
    if (depth)
        std::async(std::launch::async, spawn_and_wait, depth - 1).get();
    usleep(STEP_US / 10);
}

static void step_in_phases()
{
    std::barrier first(2), second(2);
    auto run = [&](bool late_first) {
        for (int i = 0; i < 2; i++) {
            usleep(late_first * STEP_US);
            first.arrive_and_wait();
            usleep(!late_first * STEP_US);
            second.arrive_and_wait();
        }
    };
    std::jthread one(run, true), two(run, false);
}

// Both threads begin in one function.
static void ask_and_answer()
{
    sem_t asked, answered;
    sem_init(&asked, 0, 0);
    sem_init(&answered, 0, 0);
    auto run = [&](bool asks) {
        for (int i = 0; i < 3; i++) {
            asks ? sem_post(&asked) : sem_wait(&asked);
            usleep(!asks * STEP_US);
            asks ? sem_wait(&answered) : sem_post(&answered);
        }
    };
    std::jthread server(run, false), client(run, true);
}

static const std::map<std::string, void (*)()> LOADS = {
    {"nested", [] { await_child(pool); }},
    {"nested_overlapped", overlap_with_child},
    {"nested_recursion", [] { recurse(WORKERS - 1); }},
    {"pool_for_each_level", [] { recurse(WORKERS - 1); }},
    {"nested_shared_condvar", await_on_shared_condvar},
    {"other_pool", [] { await_child(other); }},
    {"follow_up_and_other_pool", forget_then_await_other_pool},
    {"helping", run_child_unless_taken},
    {"helping_in_place", help_in_place},
    {"connection_condvar", share_by_condvar},
    {"connection_semaphore", share_by_semaphore},
    {"thread_per_task", [] { spawn_and_wait(2); }},
    {"phases", step_in_phases},
    {"ask_and_answer", ask_and_answer},
};

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    std::string load = argv[2];
    // Pools of one leave no third worker to compare with.
    pool = &start_pool(argv[1], load == "other_pool" ? 1 : WORKERS);
    other = &start_pool(argv[1], load.ends_with("other_pool") ? 1 : 0);
    for (Pool *&each : levels_pools)
        each = load == "pool_for_each_level" ? &start_pool(argv[1], 2) : pool;
    while (next_round(load.starts_with("nested"))) {
        auto finished = std::make_shared<std::latch>(1);
        pool->submit([&load, finished] {
            LOADS.at(load)();
            finished->count_down();
        });
        finished->wait();
    }
    puts("done");
}

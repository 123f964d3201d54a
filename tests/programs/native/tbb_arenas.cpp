// oneTBB with two workers.
//
// enqueue  tasks enqueue a child and wait for its future     slow  tasks sleep, with more enqueued
// group    the same in a task_group, with the main thread    full  tasks sleep, with none enqueued
// across   the child goes to another arena                   loop  a parallel_for that sleeps
// helping  tasks wait with task_group::wait(), which runs the child
#include "fixture.h"

#include <future>
#include <latch>
#include <tbb/global_control.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>
#include <thread>

constexpr int WORKERS = 2, BACKLOG = 200, STEP_US = 5000;

static OWN_FRAME void await_enqueued(tbb::task_arena &arena)
{
    std::promise<void> done;
    auto result = done.get_future();
    arena.enqueue([&done] {
        usleep(10 * STEP_US);
        done.set_value();
    });
    result.get(); // waits for the enqueued child
}

static OWN_FRAME void await_spawned(std::latch &all_spawning)
{
    tbb::task_group group;
    std::promise<void> done;
    auto result = done.get_future();
    all_spawning.arrive_and_wait();
    group.run([&done] { done.set_value(); });
    result.get(); // waits for the spawned child
    group.wait();
}

static OWN_FRAME void fetch_slowly()
{
    sleep(SLOW_S); // holds the worker
}

static void help_forever()
{
    for (;;) {
        tbb::task_group group;
        group.run([] { usleep(STEP_US); });
        group.wait();
    }
}

static void take_part()
{
    int participants = WORKERS + 1;
    tbb::task_arena arena(participants);
    std::latch all_spawning(participants);
    std::thread(serve_forever).detach();
    arena.execute([&] {
        tbb::parallel_for(0, mode_is("loop") ? BACKLOG : participants, [&](int) {
            if (mode_is("loop"))
                fetch_slowly();
            else
                await_spawned(all_spawning);
        });
    });
}

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    tbb::global_control limit(tbb::global_control::max_allowed_parallelism, WORKERS + 1);
    if (mode_is("group") || mode_is("loop"))
        take_part();

    tbb::task_arena arena(WORKERS, 0), other(WORKERS, 0);
    std::latch started(WORKERS + 1);
    for (int i = 0; i < WORKERS; i++)
        arena.enqueue([&] {
            started.arrive_and_wait();
            if (mode_is("enqueue") || mode_is("across"))
                await_enqueued(mode_is("across") ? other : arena);
            else if (mode_is("helping"))
                help_forever();
            else
                fetch_slowly();
        });
    started.arrive_and_wait();
    for (int i = 0; i < BACKLOG && mode_is("slow"); i++)
        arena.enqueue([] { fetch_slowly(); });
    serve_forever();
}

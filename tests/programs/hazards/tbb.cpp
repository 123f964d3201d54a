// hazards_tbb nested|helping
#include "rounds.h"

#include <cstdio>
#include <cstring>
#include <future>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>
#include <tbb/task_group.h>
#include <unistd.h>

static OWN_FRAME void await_child(tbb::task_arena &arena)
{
    auto done = std::make_shared<std::promise<void>>();
    auto result = done->get_future();
    arena.enqueue([done] {
        usleep(STEP_US);
        done->set_value();
    });
    result.get(); // waits for its child
    STAY();
}

static OWN_FRAME void run_child_unless_taken()
{
    tbb::task_group children;
    children.run([] { usleep(8 * STEP_US); });
    usleep(STEP_US);
    children.wait();
}

int main(int argc, char **argv)
{
    bool is_nested = argc == 2 && strcmp(argv[1], "nested") == 0;
    tbb::global_control limit(tbb::global_control::max_allowed_parallelism, WORKERS + 1);
    tbb::task_arena arena(WORKERS, 0);
    while (next_round(is_nested)) {
        auto finished = std::make_shared<std::promise<void>>();
        auto round = finished->get_future();
        arena.enqueue([&, finished] {
            usleep(10 * STEP_US); // idle workers spin for a while before they sleep
            is_nested ? await_child(arena) : run_child_unless_taken();
            finished->set_value();
        });
        round.get();
    }
    puts("done");
}

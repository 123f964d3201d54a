#include <cstdio>
#include <future>
#include <tbb/global_control.h>
#include <tbb/task_arena.h>

constexpr int WORKERS = 3;

extern "C" void run()
{
    tbb::global_control room(tbb::global_control::max_allowed_parallelism, WORKERS + 1);
    tbb::task_arena arena(WORKERS, 0);
    static std::promise<int> size;
    arena.enqueue([] {
        tbb::this_task_arena::enqueue(
            [] { size.set_value(tbb::this_task_arena::max_concurrency()); });
    });
    std::printf("size %d\n", size.get_future().get());
}

// A pool written on GLib's GAsyncQueue, whose lock never enters libc.
#include "designs.h"

#include <glib.h>

namespace
{

class AsyncQueue : public Pool
{
    GAsyncQueue *tasks = g_async_queue_new();
    int workers;
    Threads threads;

    void serve()
    {
        for (bool going = true; going;) {
            std::unique_ptr<Task> task(static_cast<Task *>(g_async_queue_pop(tasks)));
            if ((going = bool(*task)))
                (*task)();
        }
    }

  public:
    explicit AsyncQueue(int count) : workers(count), threads(count, [this](int) { serve(); }) {}

    void submit(Task task) final
    {
        g_async_queue_push(tasks, new Task(std::move(task)));
    }

    ~AsyncQueue() override
    {
        for (int i = 0; i < workers; i++)
            submit(nullptr);
    }
};

} // namespace

std::unique_ptr<Pool> make_pool(const std::string &, int workers)
{
    return make<AsyncQueue>(workers);
}

// Hand-written pools whose workers wait on something other than a condition variable.
#include "designs.h"

#include <cassert>
#include <poll.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <unistd.h>

namespace
{

struct Semaphore {
    sem_t permits{};
    Semaphore()
    {
        sem_init(&permits, 0, 0);
    }
    void wake()
    {
        sem_post(&permits);
    }
    void wait()
    {
        sem_wait(&permits);
    }
};

struct Eventfd {
    int fd = eventfd(0, EFD_SEMAPHORE);
    void wake() const
    {
        eventfd_write(fd, 1);
    }
    void wait() const
    {
        eventfd_t one;
        eventfd_read(fd, &one);
    }
};

struct PolledEventfd {
    int fd = eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK);
    void wake() const
    {
        eventfd_write(fd, 1);
    }
    void wait() const
    {
        pollfd readable = {fd, POLLIN, 0};
        for (eventfd_t one; poll(&readable, 1, -1) < 0 || eventfd_read(fd, &one) != 0;) {
        }
    }
};

struct Futex {
    std::atomic<int> permits = 0;
    void wake()
    {
        permits++;
        permits.notify_all();
    }
    void wait()
    {
        for (int seen = permits; !seen || !permits.compare_exchange_weak(seen, seen - 1);
             seen = permits)
            permits.wait(0);
    }
};

template <class Wakeup> class WokenBy : public Pool
{
    Wakeup wakeup;
    SharedDeque tasks;
    int workers;
    Threads threads;

    void serve()
    {
        for (;;) {
            wakeup.wait();
            Task task = tasks.pop();
            if (!task)
                return;
            task();
        }
    }

  public:
    explicit WokenBy(int count) : workers(count), threads(count, [this](int) { serve(); }) {}

    void submit(Task task) override
    {
        tasks.push(std::move(task));
        wakeup.wake();
    }

    ~WokenBy() override
    {
        for (int i = 0; i < workers; i++)
            wakeup.wake();
    }
};

// The pipe is the queue.
class Piped : public Pool
{
    struct Pipe {
        int ends[2] = {};
        Pipe()
        {
            assert(pipe(ends) == 0);
        }
    } queue;
    Threads threads;

    void serve()
    {
        for (Task *task; read(queue.ends[0], &task, sizeof task) > 0; delete task)
            (*task)();
    }

  public:
    explicit Piped(int workers) : threads(workers, [this](int) { serve(); }) {}

    void submit(Task task) override
    {
        Task *boxed = new Task(std::move(task));
        assert(write(queue.ends[1], &boxed, sizeof boxed) > 0);
    }

    ~Piped() override
    {
        close(queue.ends[1]);
    }
};

} // namespace

std::unique_ptr<Pool> make_pool(const std::string &design, int workers)
{
    Designs designs = condvar_designs();
    designs.insert({
        {"semaphore", make<WokenBy<Semaphore>>},
        {"eventfd", make<WokenBy<Eventfd>>},
        {"polled_eventfd", make<WokenBy<PolledEventfd>>},
        {"futex", make<WokenBy<Futex>>},
        {"pipe", make<Piped>},
    });
    return designs.contains(design) ? designs[design](workers) : nullptr;
}

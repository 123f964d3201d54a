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
    void ring()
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
    void ring() const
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
    void ring() const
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
    void ring()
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

template <class Bell> class Rung : public Pool
{
    Bell bell;
    SharedDeque tasks;
    int workers;
    Crew crew;

    void serve()
    {
        for (;;) {
            bell.wait();
            Task task = tasks.pop();
            if (!task)
                return;
            task();
        }
    }

  public:
    explicit Rung(int count) : workers(count), crew(count, [this](int) { serve(); }) {}

    void submit(Task task) override
    {
        tasks.push(std::move(task));
        bell.ring();
    }

    ~Rung() override
    {
        for (int i = 0; i < workers; i++)
            bell.ring();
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
    Crew crew;

    void serve()
    {
        for (Task *task; read(queue.ends[0], &task, sizeof task) > 0; delete task)
            (*task)();
    }

  public:
    explicit Piped(int workers) : crew(workers, [this](int) { serve(); }) {}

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
        {"semaphore", make<Rung<Semaphore>>},
        {"eventfd", make<Rung<Eventfd>>},
        {"polled_eventfd", make<Rung<PolledEventfd>>},
        {"futex", make<Rung<Futex>>},
        {"pipe", make<Piped>},
    });
    return designs.contains(design) ? designs[design](workers) : nullptr;
}

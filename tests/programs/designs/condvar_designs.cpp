// Hand-written pools whose workers wait on condition variables.
#include "designs.h"

#include <condition_variable>
#include <list>

using namespace std::chrono_literals;
using Lock = std::unique_lock<std::mutex>;

namespace
{

enum Habit {
    PLAIN,
    BROADCAST,   // every submit wakes all
    QUIET,       // a submit signals only if a worker is idle
    TIMED,       // idle waits time out
    BOOKKEEPING, // a second lock after each task
    ONE_CONDVAR, // which also announces that on the workers' condvar
    BOUNDED,
    BATCH,
    PILLS,   // shut down by an empty task for each worker
    CHAINED, // each worker starts the next
    ELASTIC, // workers start on demand, and expire
};

template <Habit habit> class Classic : public Pool
{
    std::mutex mutex;
    std::condition_variable work, done, room;
    std::deque<Task> tasks;
    std::list<std::thread> threads;
    std::atomic<int> alive = 0;
    int limit, idle = 0, unfinished = 0;
    bool stopping = false;

    void start()
    {
        alive++;
        threads.emplace_back([this] { serve(); });
    }

    // False if the worker is to leave.
    bool await_task(Lock &lock)
    {
        if (habit == CHAINED && (int)threads.size() < limit)
            start();
        while (tasks.empty() && !stopping) {
            idle++;
            bool expired = false;
            if (habit == TIMED || habit == ELASTIC)
                expired = work.wait_for(lock, 20ms) == std::cv_status::timeout;
            else
                work.wait(lock);
            idle--;
            if (habit == ELASTIC && expired)
                break;
        }
        alive -= tasks.empty();
        return !tasks.empty();
    }

    [[gnu::noinline]] void finish()
    {
        Lock lock(mutex);
        unfinished--;
        (habit == ONE_CONDVAR ? work : done).notify_all();
    }

    void serve()
    {
        for (;;) {
            Lock lock(mutex);
            if (!await_task(lock))
                return;
            std::deque<Task> mine;
            do {
                mine.push_back(std::move(tasks.front()));
                tasks.pop_front();
            } while (habit == BATCH && mine.size() < 4 && tasks.size() > 12);
            if (habit == BOUNDED)
                room.notify_one();
            lock.unlock();
            for (const Task &task : mine) {
                if (!task)
                    return;
                task();
            }
            if (habit == BOOKKEEPING || habit == ONE_CONDVAR)
                finish();
        }
    }

  public:
    explicit Classic(int workers) : limit(workers)
    {
        Lock lock(mutex);
        while (alive < (habit == ELASTIC ? 0 : habit == CHAINED ? 1 : workers))
            start();
    }

    void submit(Task task) final
    {
        Lock lock(mutex);
        while (habit == BOUNDED && tasks.size() >= 4)
            room.wait(lock);
        tasks.push_back(std::move(task));
        unfinished++;
        if (habit == ELASTIC && idle < (int)tasks.size() && alive < limit)
            start();
        else if (habit == BROADCAST || habit == ONE_CONDVAR)
            work.notify_all();
        else if (habit != QUIET || idle)
            work.notify_one();
    }

    ~Classic() override
    {
        while (habit == CHAINED && alive < limit)
            std::this_thread::yield();
        for (int i = 0; habit == PILLS && i < limit; i++)
            submit(nullptr);
        if (habit != PILLS) {
            Lock lock(mutex);
            if (habit == BOOKKEEPING || habit == ONE_CONDVAR)
                (habit == ONE_CONDVAR ? work : done).wait(lock, [this] { return !unfinished; });
            stopping = true;
            work.notify_all();
        }
        for (std::thread &thread : threads)
            thread.join();
    }
};

// Its condvar has a mutex of its own inside.
class Stoppable : public Pool
{
    std::mutex mutex;
    std::condition_variable_any work;
    std::deque<Task> tasks;
    std::vector<std::jthread> threads;

    void serve(const std::stop_token &stop)
    {
        for (;;) {
            Lock lock(mutex);
            if (!work.wait(lock, stop, [this] { return !tasks.empty(); }))
                return;
            Task task = std::move(tasks.front());
            tasks.pop_front();
            lock.unlock();
            task();
        }
    }

  public:
    explicit Stoppable(int workers)
    {
        while (workers--)
            threads.emplace_back([this](const std::stop_token &stop) { serve(stop); });
    }

    void submit(Task task) override
    {
        {
            Lock lock(mutex);
            tasks.push_back(std::move(task));
        }
        work.notify_one();
    }
};

// Each idle worker waits on a condvar of its own, and the latest is woken first.
class Handoff : public Pool
{
    std::mutex mutex;
    std::deque<Task> tasks;
    std::vector<std::condition_variable *> idle;
    bool stopping = false;
    Threads threads;

    void serve()
    {
        std::condition_variable mine;
        Lock lock(mutex);
        while (!tasks.empty() || !stopping) {
            if (tasks.empty()) {
                idle.push_back(&mine);
                mine.wait(lock);
                std::erase(idle, &mine);
                continue;
            }
            Task task = std::move(tasks.front());
            tasks.pop_front();
            lock.unlock();
            task();
            lock.lock();
        }
    }

  public:
    explicit Handoff(int workers) : threads(workers, [this](int) { serve(); }) {}

    void submit(Task task) override
    {
        Lock lock(mutex);
        tasks.push_back(std::move(task));
        if (!idle.empty()) {
            idle.back()->notify_one();
            idle.pop_back();
        }
    }

    ~Handoff() override
    {
        Lock lock(mutex);
        stopping = true;
        for (std::condition_variable *waiter : idle)
            waiter->notify_one();
    }
};

// A queue for each worker, and one condvar for all.
class Stealing : public Pool
{
    std::vector<SharedDeque> deques;
    std::atomic<int> pending = 0, turn = 0;
    std::mutex mutex;
    std::condition_variable work;
    bool stopping = false;
    Threads threads;

    void serve(size_t own)
    {
        for (;;) {
            Task task;
            for (size_t i = 0; i < deques.size() && !task; i++)
                task = deques[(own + i) % deques.size()].pop();
            if (task) {
                pending--;
                task();
                continue;
            }
            Lock lock(mutex);
            work.wait(lock, [this] { return pending > 0 || stopping; });
            if (pending <= 0 && stopping)
                return;
        }
    }

  public:
    explicit Stealing(int workers) : deques(workers), threads(workers, [this](int i) { serve(i); })
    {
    }

    void submit(Task task) override
    {
        deques[turn++ % deques.size()].push(std::move(task));
        Lock lock(mutex);
        pending++;
        work.notify_one();
    }

    ~Stealing() override
    {
        Lock lock(mutex);
        stopping = true;
        work.notify_all();
    }
};

// A queue and a condvar for each worker, which tries the others before it waits on its own.
class Pilfering : public Pool
{
    struct Lane {
        std::mutex mutex;
        std::condition_variable work;
        std::deque<Task> tasks;
    };
    std::vector<Lane> lanes;
    std::atomic<int> turn = 0;
    std::atomic<bool> stopping = false;
    Threads threads;

    void serve(size_t own)
    {
        for (bool leaving = false; !leaving;) {
            Task task;
            leaving = stopping;
            for (size_t i = 0; i < lanes.size() && !task; i++) {
                Lane &lane = lanes[(own + i) % lanes.size()];
                Lock lock(lane.mutex);
                if (!lane.tasks.empty()) {
                    task = std::move(lane.tasks.front());
                    lane.tasks.pop_front();
                }
            }
            if (task) {
                leaving = false;
                task();
            } else if (Lock lock(lanes[own].mutex); lanes[own].tasks.empty() && !stopping) {
                lanes[own].work.wait_for(lock, 20ms);
            }
        }
    }

  public:
    explicit Pilfering(int workers) : lanes(workers), threads(workers, [this](int i) { serve(i); })
    {
    }

    void submit(Task task) override
    {
        Lane &lane = lanes[turn++ % lanes.size()];
        Lock lock(lane.mutex);
        lane.tasks.push_back(std::move(task));
        lane.work.notify_one();
    }

    ~Pilfering() override
    {
        stopping = true;
    }
};

} // namespace

Designs condvar_designs()
{
    return {
        {"plain", make<Classic<PLAIN>>},
        {"broadcast", make<Classic<BROADCAST>>},
        {"quiet", make<Classic<QUIET>>},
        {"timed", make<Classic<TIMED>>},
        {"bookkeeping", make<Classic<BOOKKEEPING>>},
        {"one_condvar", make<Classic<ONE_CONDVAR>>},
        {"bounded", make<Classic<BOUNDED>>},
        {"batch", make<Classic<BATCH>>},
        {"pills", make<Classic<PILLS>>},
        {"chained", make<Classic<CHAINED>>},
        {"elastic", make<Classic<ELASTIC>>},
        {"stoppable", make<Stoppable>},
        {"handoff", make<Handoff>},
        {"stealing", make<Stealing>},
        {"pilfering", make<Pilfering>},
    };
}

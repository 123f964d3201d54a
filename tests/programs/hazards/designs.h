// Ways to hand a task to an idle worker.
#pragma once

#include "rounds.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <linux/futex.h>
#include <memory>
#include <semaphore.h>
#include <string>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <thread>
#include <unistd.h>
#include <vector>

using Task = std::function<void()>;

// No call of libc's shows what goes in and out.
class Queue
{
  public:
    void push(Task task)
    {
        std::lock_guard hold(*this);
        tasks.push_back(std::move(task));
    }
    bool pop(Task &task)
    {
        std::lock_guard hold(*this);
        if (tasks.empty())
            return false;
        task = std::move(tasks.front());
        tasks.pop_front();
        return true;
    }
    void lock()
    {
        while (busy.test_and_set())
            std::this_thread::yield();
    }
    void unlock()
    {
        busy.clear();
    }

  private:
    std::atomic_flag busy;
    std::deque<Task> tasks;
};

// Its workers run until the process ends.
class Pool
{
  public:
    virtual ~Pool() = default;
    void start(int count)
    {
        for (int i = 0; i < count; i++)
            std::thread([this] { work(); }).detach();
    }
    OWN_FRAME void submit(Task task)
    {
        queue_for(0).push(std::move(task));
        wake();
        STAY();
    }
    bool run_one()
    {
        Task task;
        for (int i = 0; !queue_for(i).pop(task);)
            if (++i == WORKERS)
                return false;
        task();
        return true;
    }

  private:
    OWN_FRAME void work()
    {
        for (;; run_one())
            await_wake();
    }
    virtual void wake() = 0;
    virtual void await_wake() = 0;
    virtual Queue &queue_for(int)
    {
        return queue;
    }
    Queue queue;
};

class CondvarPool : public Pool
{
  public:
    explicit CondvarPool(bool wakes_all) : wakes_all(wakes_all) {}

  private:
    void wake() override
    {
        std::lock_guard hold(lock);
        pending++;
        wakes_all ? has_work.notify_all() : has_work.notify_one();
    }
    void await_wake() override
    {
        std::unique_lock hold(lock);
        has_work.wait(hold, [this] { return pending > 0; });
        pending--;
    }
    std::mutex lock;
    std::condition_variable has_work;
    int pending = 0;
    bool wakes_all;
};

class SemaphorePool : public Pool
{
  public:
    SemaphorePool()
    {
        sem_init(&pending, 0, 0);
    }

  private:
    void wake() override
    {
        sem_post(&pending);
    }
    void await_wake() override
    {
        sem_wait(&pending);
    }
    sem_t pending;
};

class EventfdPool : public Pool
{
    void wake() override
    {
        eventfd_write(pending, 1);
    }
    void await_wake() override
    {
        eventfd_t one;
        eventfd_read(pending, &one);
    }
    int pending = eventfd(0, EFD_SEMAPHORE);
};

// Each idle worker sleeps on a futex of its own, and a submit wakes the latest, if there is one.
// All such pools count in one object, which their calls keep on the stack as they do the pool.
class ParkingPool : public Pool
{
    static inline std::atomic<long> *const counts = new std::atomic<long>[2];

    void wake() override
    {
        std::atomic<long> *volatile tally = counts;
        ++*tally;
        std::unique_lock hold(lock);
        if (sleepers.empty()) {
            pending++;
            return;
        }
        std::atomic<int> *woken = sleepers.back();
        sleepers.pop_back();
        hold.unlock();
        *woken = 1;
        syscall(SYS_futex, woken, FUTEX_WAKE_PRIVATE, 1);
    }
    void await_wake() override
    {
        static thread_local std::atomic<int> woken;
        std::atomic<long> *volatile tallies[] = {counts, counts + 1};
        ++*tallies[1];
        std::unique_lock hold(lock);
        if (pending > 0) {
            pending--;
            return;
        }
        woken = 0;
        sleepers.push_back(&woken);
        hold.unlock();
        while (!woken)
            syscall(SYS_futex, &woken, FUTEX_WAIT_PRIVATE, 0, nullptr);
    }
    std::mutex lock;
    std::vector<std::atomic<int> *> sleepers;
    int pending = 0;
};

// Each thread has a queue, and robs the others when that is empty. Idle workers look now and then.
class StealingPool : public Pool
{
    Queue &queue_for(int attempt) override
    {
        static std::atomic<int> threads;
        static thread_local int own = threads++;
        return queues[(own + attempt) % WORKERS];
    }
    void wake() override
    {
        has_work.notify_one();
    }
    void await_wake() override
    {
        std::unique_lock hold(lock);
        has_work.wait_for(hold, std::chrono::microseconds(STEP_US));
    }
    Queue queues[WORKERS];
    std::mutex lock;
    std::condition_variable has_work;
};

inline Pool &start_pool(const std::string &design, int workers)
{
    Pool *pool = design == "semaphore"  ? static_cast<Pool *>(new SemaphorePool)
                 : design == "eventfd"  ? static_cast<Pool *>(new EventfdPool)
                 : design == "stealing" ? static_cast<Pool *>(new StealingPool)
                 : design == "parking"  ? static_cast<Pool *>(new ParkingPool)
                                        : new CondvarPool(design == "broadcast");
    pool->start(workers);
    return *pool;
}

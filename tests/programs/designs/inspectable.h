// A pool whose queue can also be measured, emptied, helped with, or taken as one batch.
#pragma once

#include "designs.h"

#include <condition_variable>
#include <latch>

using Lock = std::unique_lock<std::mutex>;

class Inspectable
{
    std::mutex mutex;
    std::condition_variable work;
    std::deque<Task> tasks;
    bool stopping = false, batches;
    Threads threads;

    void serve()
    {
        for (;;) {
            Lock lock(mutex);
            work.wait(lock, [&] { return stopping || !tasks.empty(); });
            if (tasks.empty())
                return;
            auto end = batches ? tasks.end() : tasks.begin() + 1;
            std::vector<Task> mine(tasks.begin(), end);
            tasks.erase(tasks.begin(), end);
            lock.unlock();
            for (const Task &task : mine)
                task();
        }
    }

  public:
    explicit Inspectable(int workers, bool batching = false)
        : batches(batching), threads(workers, [this](int) { serve(); })
    {
    }
    ~Inspectable()
    {
        Lock lock(mutex);
        stopping = true;
        work.notify_all();
    }
    void submit(Task task)
    {
        try_submit(std::move(task), SIZE_MAX);
    }
    [[gnu::noinline]] bool try_submit(Task task, size_t limit)
    {
        Lock lock(mutex);
        if (tasks.size() >= limit)
            return false;
        tasks.push_back(std::move(task));
        work.notify_one();
        return true;
    }
    [[gnu::noinline]] size_t size()
    {
        Lock lock(mutex);
        return tasks.size();
    }
    [[gnu::noinline]] void forget()
    {
        Lock lock(mutex);
        tasks.clear();
    }
    [[gnu::noinline]] bool lend_a_hand()
    {
        Lock lock(mutex);
        if (tasks.empty())
            return false;
        Task task = std::move(tasks.back());
        tasks.pop_back();
        lock.unlock();
        task();
        return true;
    }
    [[gnu::noinline]] void stir()
    {
        Lock lock(mutex);
        work.notify_all();
    }
    void occupy(int workers, const Task &task)
    {
        auto started = std::make_shared<std::latch>(workers);
        for (int i = 0; i < workers; i++)
            submit([started, task] {
                started->count_down();
                task();
            });
        started->wait();
    }
};

// What the hand-written pools share.
#pragma once

#include "pool.h"

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

using Designs = std::map<std::string, std::unique_ptr<Pool> (*)(int workers)>;

Designs condvar_designs();

template <class Design> std::unique_ptr<Pool> make(int workers)
{
    return std::make_unique<Design>(workers);
}

// To be a pool's last member: its threads start after the rest, and are joined first.
class Threads
{
    std::vector<std::jthread> threads;

  public:
    template <class Loop> Threads(int workers, Loop loop)
    {
        for (int i = 0; i < workers; i++)
            threads.emplace_back(loop, i);
    }
};

class SharedDeque
{
    std::mutex mutex;
    std::deque<Task> tasks;

  public:
    void push(Task task)
    {
        std::lock_guard lock(mutex);
        tasks.push_back(std::move(task));
    }

    Task pop()
    {
        std::lock_guard lock(mutex);
        if (tasks.empty())
            return nullptr;
        Task task = std::move(tasks.front());
        tasks.pop_front();
        return task;
    }
};

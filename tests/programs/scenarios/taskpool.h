// A std::thread pool whose queue can also be measured, emptied, or taken as one batch.
#ifndef TASKPOOL_H
#define TASKPOOL_H

#include "scenario.h"
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

class TaskPool
{
  public:
    using Task = std::function<void()>;
    enum Take { ONE, BATCH };

    explicit TaskPool(int workers, Take take = ONE) : take_(take)
    {
        for (int i = 0; i < workers; i++)
            threads_.emplace_back([this] { work(); });
        sleep_ms(50);
    }
    ~TaskPool()
    {
        std::lock_guard guard(lock_);
        closing_ = true;
        wake_.notify_all();
    }
    NOINLINE void post(Task task)
    {
        std::lock_guard guard(lock_);
        queue_.push_back(std::move(task));
        wake_.notify_one();
    }
    NOINLINE size_t size()
    {
        std::lock_guard guard(lock_);
        return queue_.size();
    }
    NOINLINE void cancel_queued()
    {
        std::lock_guard guard(lock_);
        queue_.clear();
    }

  private:
    void work()
    {
        for (;;) {
            std::unique_lock guard(lock_);
            wake_.wait(guard, [this] { return closing_ || !queue_.empty(); });
            if (queue_.empty())
                return;
            auto end = take_ == BATCH ? queue_.end() : queue_.begin() + 1;
            std::vector<Task> mine(queue_.begin(), end);
            queue_.erase(queue_.begin(), end);
            guard.unlock();
            for (auto &task : mine)
                task();
        }
    }
    Take take_;
    std::mutex lock_;
    std::condition_variable wake_;
    std::deque<Task> queue_;
    bool closing_ = false;
    std::vector<std::jthread> threads_;
};

#endif

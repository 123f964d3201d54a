// Hand-rolled std::thread + packaged_task pool. deep: recursion twelve levels deep on eight
// workers. shallow: three levels. retry: a lone worker retries a timed wait on its own queue.
// flat: the main thread does the waiting while the workers make short sleeps.
#include "scenario.h"
#include <condition_variable>
#include <deque>
#include <future>
#include <thread>
#include <vector>

class Pool
{
  public:
    explicit Pool(int workers)
    {
        for (int i = 0; i < workers; i++)
            threads_.emplace_back([this] { work(); });
    }
    ~Pool()
    {
        std::lock_guard guard(lock_);
        closing_ = true;
        wake_.notify_all();
    }
    template <class F> std::future<int> submit(F job)
    {
        std::lock_guard guard(lock_);
        auto result = queue_.emplace_back(std::move(job)).get_future();
        wake_.notify_one();
        return result;
    }

  private:
    void work()
    {
        for (;;) {
            std::unique_lock guard(lock_);
            wake_.wait(guard, [this] { return closing_ || !queue_.empty(); });
            if (queue_.empty())
                return;
            auto job = std::move(queue_.front());
            queue_.pop_front();
            guard.unlock();
            job();
        }
    }
    std::mutex lock_;
    std::condition_variable wake_;
    std::deque<std::packaged_task<int()>> queue_;
    bool closing_ = false;
    std::vector<std::jthread> threads_;
};

static int count_files()
{
    io_ms(mode_is("flat") ? 20 : 200);
    return 1;
}

static NOINLINE int measure_folder_tree(Pool &pool, int depth)
{
    if (depth == 0)
        return count_files();
    return 1 + pool.submit([&pool, depth] { return measure_folder_tree(pool, depth - 1); }).get();
}

static NOINLINE int retry_quota_check(Pool &pool)
{
    auto files = pool.submit(count_files);
    while (files.wait_for(std::chrono::milliseconds(250)) != std::future_status::ready) {
    }
    return files.get();
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "deep|shallow|retry|flat");
    Pool pool(mode_is("retry") ? 1 : 8);
    std::vector<std::future<int>> results;
    if (mode_is("flat"))
        for (int i = 0; i < 1400; i++)
            results.push_back(pool.submit(count_files));
    else if (mode_is("retry"))
        results.push_back(pool.submit([&] { return retry_quota_check(pool); }));
    else
        results.push_back(
            pool.submit([&] { return measure_folder_tree(pool, mode_is("deep") ? 12 : 3); }));
    for (auto &result : results)
        CHECK(result.get() > 0);
    return 0;
}

// Other people's pools, none of which has an adapter.
#include "designs.h"

#define BOOST_THREAD_VERSION 5
#include <ace/Task.h>
#include <boost/asio.hpp>
#include <boost/thread/executors/basic_thread_pool.hpp>
#include <thread>
#include <thrift/concurrency/ThreadFactory.h>
#include <thrift/concurrency/ThreadManager.h>

namespace
{

struct BoostThread : Pool {
    boost::basic_thread_pool pool;
    explicit BoostThread(int workers) : pool(workers) {}
    void submit(Task task) override
    {
        pool.submit(std::move(task));
    }
    ~BoostThread() override
    {
        pool.close();
        pool.join();
    }
};

// With a timer in it, so that one idle worker waits in epoll.
struct AsioReactor : Pool {
    boost::asio::io_context context;
    boost::asio::steady_timer timer{context, std::chrono::hours(1)};
    std::atomic<int> unfinished = 0;
    std::vector<std::jthread> threads;
    explicit AsioReactor(int workers)
    {
        timer.async_wait([](boost::system::error_code) {});
        while (workers--)
            threads.emplace_back([this] { context.run(); });
    }
    void submit(Task task) override
    {
        unfinished++;
        boost::asio::post(context, [this, task = std::move(task)] {
            task();
            unfinished--;
            unfinished.notify_all();
        });
    }
    ~AsioReactor() override
    {
        // Any sooner, the timer's handler would be queued behind tasks that are still running.
        for (int left; (left = unfinished);)
            unfinished.wait(left);
        timer.cancel();
    }
};

struct Thrift : Pool {
    using Manager = apache::thrift::concurrency::ThreadManager;
    struct Job : apache::thrift::concurrency::Runnable {
        Task task;
        void run() override
        {
            task();
        }
    };
    std::shared_ptr<Manager> manager;
    explicit Thrift(int workers) : manager(Manager::newSimpleThreadManager(workers))
    {
        manager->threadFactory(std::make_shared<apache::thrift::concurrency::ThreadFactory>(false));
        manager->start();
    }
    void submit(Task task) override
    {
        auto job = std::make_shared<Job>();
        job->task = std::move(task);
        manager->add(job);
    }
    ~Thrift() override
    {
        manager->stop();
    }
};

struct Ace : Pool, ACE_Task<ACE_MT_SYNCH> {
    explicit Ace(int workers)
    {
        activate(THR_NEW_LWP | THR_JOINABLE, workers);
    }
    int svc() override
    {
        for (ACE_Message_Block *block; getq(block) != -1; block->release())
            (*std::unique_ptr<Task>(reinterpret_cast<Task *>(block->base())))();
        return 0;
    }
    void submit(Task task) override
    {
        putq(new ACE_Message_Block(reinterpret_cast<char *>(new Task(std::move(task))), 1));
    }
    ~Ace() override
    {
        while (!msg_queue()->is_empty())
            std::this_thread::yield();
        msg_queue()->deactivate();
        wait();
    }
};

} // namespace

std::unique_ptr<Pool> make_pool(const std::string &design, int workers)
{
    Designs designs = {
        {"boost_thread", make<BoostThread>},
        {"asio_reactor", make<AsioReactor>},
        {"thrift", make<Thrift>},
        {"ace", make<Ace>},
    };
    return designs.contains(design) ? designs[design](workers) : nullptr;
}

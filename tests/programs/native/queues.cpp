// Pools of three with queues of many kinds, and objects that only look like queues.
//
// function, packaged, pointer, stamped, list, linked
//             tasks sleep, with more in a queue of that kind
// paced       tasks are long loops of sleeps, with more queued
// busy        tasks sleep, with more queued, and the main thread takes one that computes
// nested      tasks wait for the futures of their children
// cycle       two pools wait for each other's futures
// bounded     tasks wait for room in their own pool's queue
//
// In the rest, tasks sleep and nothing is queued, but
// neighbour   just after the pool lies a starved one of another class
// deferred    the pool keeps callbacks for later
// futures     the pool keeps the futures of what it runs
// running     the pool keeps a list of what it runs
// shared      the pool's object also holds the queue of another thread
#include "fixture.h"

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <latch>
#include <list>
#include <thread>

constexpr int WORKERS = 3, BACKLOG = 100, STEP_US = 5000;
using Callback = std::function<void()>;

struct Job {
    virtual ~Job() = default;
    Callback work;
};

struct JobPointer : std::unique_ptr<Job> {
    explicit JobPointer(Callback work) : unique_ptr(new Job)
    {
        get()->work = std::move(work);
    }
    void operator()() const
    {
        get()->work();
    }
};

struct Stamped {
    explicit Stamped(Callback work) : work(std::move(work)) {}
    void operator()() const
    {
        work();
    }
    time_t queued_at = time(nullptr);
    Callback work;
};

// As a C program would have it.
struct Linked {
    using value_type = void (*)();
    struct Node {
        value_type run;
        Node *next;
    } *head = nullptr, *tail = nullptr;

    bool empty() const
    {
        return !head;
    }
    size_t size() const
    {
        return 0;
    }
    value_type &front() const
    {
        return head->run;
    }
    void pop_front()
    {
        head = head->next;
    }
    void emplace_back(value_type run)
    {
        tail = (head ? tail->next : head) = new Node{run, nullptr};
    }
};

// A queue behind a pointer.
struct Hidden : std::unique_ptr<std::deque<Callback>> {
    using value_type = Callback;
    Hidden() : unique_ptr(new std::deque<Callback>) {}
    bool empty() const
    {
        return get()->empty();
    }
    size_t size() const
    {
        return get()->size();
    }
    Callback &front() const
    {
        return get()->front();
    }
    void pop_front() const
    {
        get()->pop_front();
    }
    void emplace_back(Callback work) const
    {
        get()->push_back(std::move(work));
    }
};

template <class Queue, class Extra = int> struct Pool {
    std::mutex lock;
    std::condition_variable changed;
    Extra extra{};
    Queue queue;
    size_t limit = SIZE_MAX;

    Pool()
    {
        for (int i = 0; i < WORKERS; i++)
            std::thread([this] { work(); }).detach();
    }

    template <class Task> void submit(Task task)
    {
        std::unique_lock guard(lock);
        changed.wait(guard, [this] { return queue.size() < limit; });
        queue.emplace_back(std::move(task));
        changed.notify_all();
    }

    void work()
    {
        for (;;) {
            std::unique_lock guard(lock);
            changed.wait(guard, [this] { return !queue.empty(); });
            typename Queue::value_type task = std::move(queue.front());
            queue.pop_front();
            changed.notify_all();
            guard.unlock();
            task();
        }
    }
};

using Functions = Pool<std::deque<Callback>>;
using Packages = Pool<std::deque<std::packaged_task<void()>>>;

static OWN_FRAME void fetch_slowly()
{
    sleep(SLOW_S); // holds the worker
}

static OWN_FRAME void pace()
{
    for (;;)
        usleep(STEP_US);
}

static OWN_FRAME void await_child(Packages *pool)
{
    std::packaged_task<void()> child([] {});
    std::future<void> done = child.get_future();
    pool->submit(std::move(child));
    done.get(); // waits for the child
}

template <class P> static P *fill(P *pool, int backlog, void (*task)() = fetch_slowly)
{
    for (int i = 0; i < WORKERS + backlog; i++)
        pool->submit(task);
    return pool;
}

template <class P> static void run_together(P *pool, std::latch *started, const Callback &work)
{
    for (int i = 0; i < WORKERS; i++)
        pool->submit([=] {
            started->arrive_and_wait();
            work();
        });
}

static void wait_in_circles()
{
    auto *first = new Packages, *second = mode_is("cycle") ? new Packages : first;
    static std::latch started(first == second ? WORKERS : 2 * WORKERS);
    run_together(first, &started, [=] { await_child(second); });
    if (second != first)
        run_together(second, &started, [=] { await_child(first); });
}

static void overfill()
{
    auto *pool = new Functions;
    pool->limit = WORKERS + 1;
    static std::latch started(WORKERS);
    run_together(pool, &started, [=] { fill(pool, BACKLOG); });
}

static void join_in()
{
    auto *pool = new Functions;
    static std::latch started(WORKERS + 1);
    run_together(pool, &started, fetch_slowly);
    started.arrive_and_wait();
    pool->submit([] {
        say_ready();
        compute_forever();
    });
    pool->submit(fetch_slowly);
    pool->work();
}

static void keep_futures()
{
    auto *pool = new Pool<Hidden, std::deque<std::future<void>>>;
    for (int i = 0; i < WORKERS; i++) {
        auto task = std::make_shared<std::packaged_task<void()>>(fetch_slowly);
        pool->extra.push_back(task->get_future());
        pool->submit([task] { (*task)(); });
    }
}

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    if (mode_is("function"))
        fill(new Functions, BACKLOG);
    if (mode_is("packaged"))
        fill(new Packages, BACKLOG);
    if (mode_is("pointer"))
        fill(new Pool<std::deque<JobPointer>>, BACKLOG);
    if (mode_is("stamped"))
        fill(new Pool<std::deque<Stamped>>, BACKLOG);
    if (mode_is("list"))
        fill(new Pool<std::list<Callback>>, BACKLOG);
    if (mode_is("linked"))
        fill(new Pool<Linked>, BACKLOG);
    if (mode_is("busy"))
        join_in();
    if (mode_is("paced"))
        fill(new Functions, BACKLOG, pace);
    if (mode_is("nested") || mode_is("cycle"))
        wait_in_circles();
    if (mode_is("bounded"))
        overfill();
    if (mode_is("neighbour")) {
        auto *both = new std::pair<Pool<Linked>, Functions>;
        fill(&both->first, 0);
        fill(&both->second, BACKLOG);
    }
    if (mode_is("deferred"))
        fill(new Pool<std::deque<Callback>, std::deque<Callback>>, 0)->extra.emplace_back(abort);
    if (mode_is("shared")) {
        auto *pool = fill(new Pool<Hidden, std::deque<Callback>>, 0);
        pool->extra.emplace_back(abort);
        std::thread([pool] { sleep(SLOW_S + pool->extra.size()); }).detach();
    }
    if (mode_is("futures"))
        keep_futures();
    if (mode_is("running")) {
        auto *pool = fill(new Pool<Linked, Linked>, 0);
        for (int i = 0; i < WORKERS; i++)
            pool->extra.emplace_back(fetch_slowly);
    }
    serve_forever();
}

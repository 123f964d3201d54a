// A QThreadPool of two. "global" is "nested" in the global pool.
//
// nested   tasks queue a child and wait for it     slow    tasks sleep, with more queued
// polling  the same, but they poll for it          full    tasks sleep, with none queued
// idle     nothing is left to do
// helping  tasks wait with waitForFinished(), which runs the child
#include "fixture.h"

#include <QSemaphore>
#include <QThreadPool>
#include <QtConcurrentRun>
#include <atomic>
#include <latch>

constexpr int WORKERS = 2, BACKLOG = 300, STEP_MS = 5;

static OWN_FRAME void await_child(QThreadPool *pool)
{
    QSemaphore done;
    pool->start([&done] {
        QThread::msleep(10 * STEP_MS);
        done.release();
    });
    done.acquire(); // waits for the child
}

static OWN_FRAME void poll_child(QThreadPool *pool)
{
    std::atomic<bool> done = false;
    pool->start([&done] { done = true; });
    while (!done)
        QThread::msleep(STEP_MS);
}

static OWN_FRAME void fetch_slowly()
{
    sleep(SLOW_S); // holds the worker
}

static void run_parent(QThreadPool *pool)
{
    if (mode_is("nested") || mode_is("global"))
        await_child(pool);
    if (mode_is("polling"))
        poll_child(pool);
    if (mode_is("slow") || mode_is("full"))
        fetch_slowly();
    while (mode_is("helping"))
        QtConcurrent::run(pool, [] { QThread::msleep(STEP_MS); }).waitForFinished();
}

extern "C" int run_pools(int argc, char **argv)
{
    select_mode(argc, argv);
    QThreadPool own;
    QThreadPool *pool = mode_is("global") ? QThreadPool::globalInstance() : &own;
    pool->setMaxThreadCount(WORKERS);
    std::latch started(WORKERS + 1);
    for (int i = 0; i < WORKERS; i++)
        pool->start([pool, &started] {
            started.arrive_and_wait();
            run_parent(pool);
        });
    started.arrive_and_wait();
    for (int i = 0; i < BACKLOG && mode_is("slow"); i++)
        pool->start(fetch_slowly);
    serve_forever();
    return 0;
}

int main(int argc, char **argv)
{
    return run_pools(argc, argv);
}

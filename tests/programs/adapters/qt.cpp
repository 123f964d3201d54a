#include <QRunnable>
#include <QSemaphore>
#include <QThreadPool>
#include <cstdio>

constexpr int WORKERS = 3, TASKS = 4;

extern "C" void run()
{
    QThreadPool pool;
    QSemaphore all_queued;
    pool.setMaxThreadCount(1);
    pool.start([&all_queued] { all_queued.acquire(); });
    for (int priority = 0; priority < TASKS; priority++)
        pool.start([priority] { std::printf("priority %d\n", priority); }, priority);
    QRunnable *taken = QRunnable::create([] { std::puts("not taken"); });
    pool.start(taken);
    std::printf("taken %d\n", pool.tryTake(taken));
    delete taken;
    all_queued.release();
    pool.waitForDone();

    pool.setMaxThreadCount(WORKERS);
    std::printf("size %d\n", pool.maxThreadCount());
}

// hazards_qtMAJOR nested|other_pool|helping
#include "rounds.h"

#include <QFutureInterface>
#include <QRunnable>
#include <QSemaphore>
#include <QThreadPool>
#include <cstdio>
#include <unistd.h>

static OWN_FRAME void await_child(QThreadPool *pool)
{
    QSemaphore done;
    pool->start([&done] {
        usleep(4 * STEP_US);
        done.release();
    });
    usleep(STEP_US);
    done.acquire(); // waits for its child
    STAY();
}

// QtConcurrent's way: waitForFinished() runs the child, unless a worker has it by then.
static OWN_FRAME void run_child_unless_taken(QThreadPool *pool)
{
    QFutureInterface<void> result;
    QRunnable *child = QRunnable::create([result]() mutable {
        usleep(4 * STEP_US);
        result.reportFinished();
    });
    result.setThreadPool(pool);
    result.setRunnable(child);
    result.reportStarted();
    pool->start(child);
    usleep(STEP_US);
    result.waitForFinished();
    STAY();
}

int main(int argc, char **argv)
{
    bool is_nested = argc == 2 && qstrcmp(argv[1], "nested") == 0;
    bool is_helping = argc == 2 && qstrcmp(argv[1], "helping") == 0;
    QThreadPool pool, other;
    pool.setMaxThreadCount(WORKERS);
    QSemaphore finished;
    for (; next_round(is_nested); finished.acquire())
        pool.start([&] {
            is_helping ? run_child_unless_taken(&pool) : await_child(is_nested ? &pool : &other);
            finished.release();
        });
    puts("done");
}

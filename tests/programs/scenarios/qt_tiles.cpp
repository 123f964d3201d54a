// QThreadPool, two workers. fanout: each page queues its tiles and waits for all of them on a
// QSemaphore. steal: it waits with QFuture::waitForFinished, which runs the queued tile itself.
// idle: the workers paint one tile each, then sit in their timed expiry wait.
#include "scenario.h"
#include <QSemaphore>
#include <QThreadPool>
#include <QtConcurrentRun>
#include <barrier>

constexpr int WORKERS = 2, TILES = 6;

static std::barrier<> in_step(WORKERS);

static void paint_tile()
{
    compute_ms(25);
}

static NOINLINE void gather_page_tiles(QThreadPool &pool)
{
    QSemaphore painted;
    for (int i = 0; i < TILES; i++)
        pool.start([&painted] {
            paint_tile();
            painted.release();
        });
    painted.acquire(TILES);
    KEEP_FRAME();
}

static NOINLINE void finish_page_tiles(QThreadPool &pool)
{
    QList<QFuture<void>> tiles;
    for (int i = 0; i < TILES; i++)
        tiles.append(QtConcurrent::run(&pool, paint_tile));
    for (auto &tile : tiles)
        tile.waitForFinished();
}

static void render_page(QThreadPool &pool)
{
    in_step.arrive_and_wait();
    if (mode_is("fanout"))
        gather_page_tiles(pool);
    else if (mode_is("steal"))
        while (hold_left_ms() > 0)
            finish_page_tiles(pool);
    else
        paint_tile();
    in_step.arrive_and_wait(); // leaving early would free a worker to take the other page's tiles
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "fanout|steal|idle");
    QThreadPool pool;
    pool.setMaxThreadCount(WORKERS);
    for (int i = 0; i < WORKERS; i++)
        pool.start([&pool] { render_page(pool); });
    if (mode_is("idle"))
        io_ms(HOLD_MS);
    pool.waitForDone();
    return 0;
}

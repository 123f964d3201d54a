// Healthy pools whose lock traffic looks like a backlog. stats: a thread polls the queue's size.
// cancel: the queued tasks are withdrawn. batch: the worker takes 300 tasks at once.
// download: one long task keeps receiving data while another waits its turn.
#include "taskpool.h"
#include <unistd.h>

static void hold()
{
    io_ms(HOLD_MS);
}

static void download()
{
    int ends[2];
    CHECK(pipe(ends) == 0);
    TaskPool pool(1);
    pool.post([&] {
        for (char byte; read(ends[0], &byte, 1) == 1;) {
        }
    });
    pool.post([] {});
    while (hold_left_ms() > 0) {
        CHECK(write(ends[1], "x", 1) == 1);
        io_ms(50);
    }
    close(ends[1]);
}

int main(int argc, char **argv)
{
    select_mode(argc, argv, "stats|cancel|batch|download");
    if (mode_is("stats")) {
        TaskPool pool(2);
        pool.post(hold);
        pool.post(hold);
        for (; hold_left_ms() > 0; io_ms(100))
            pool.size();
    } else if (mode_is("cancel")) {
        TaskPool pool(2);
        for (int i = 0; i < 6; i++)
            pool.post(hold);
        sleep_ms(100);
        pool.cancel_queued();
        hold();
    } else if (mode_is("batch")) {
        TaskPool pool(1, TaskPool::BATCH);
        pool.post([] { io_ms(100); });
        sleep_ms(20);
        for (int i = 0; i < 300; i++)
            pool.post([] { io_ms(10); });
        hold();
    } else {
        download();
    }
    return 0;
}

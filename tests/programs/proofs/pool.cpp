// A pool of three whose workers all wait, with tasks queued. These are deadlocks that are hard to
// prove:
//
// spinners    the children are behind many tasks that never end in the sandbox
// held_lock   another thread holds the queue's lock half of the time
// broadcasts  all waits share one condition variable, which is signalled all the time
// fifo        the workers open a FIFO to read, and the children would open it to write
// timeout     a child ends the wait only after a poll that no peer can answer in the sandbox
//
// And this one cannot be proven:
//
// bulky       the children are behind more than the sandbox can hold
//
// In these only the sandbox, and not the kernel, would let the queued tasks end the waits:
//
// readers     the queued tasks open the FIFO to read too
// numbers     they write to eventfds of their own, which the sandbox must give other numbers
// edge        they write to a pipe, while the workers' epoll sets have a spent edge of another
// gives_up    the workers give up after a few long sleeps, whatever the tasks do
#include "../native/fixture.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <fcntl.h>
#include <functional>
#include <latch>
#include <poll.h>
#include <semaphore.h>
#include <string>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <thread>

namespace
{

using Task = std::function<void()>;
constexpr int WORKERS = 3, SPINNERS = 500, HIGH_FD = 1000, STEP_US = 1000;
constexpr int BULKY_TASKS = 1000, BULK_BYTES = 64 << 10;

std::mutex queue_lock, results_lock;
std::condition_variable has_task, has_result;
std::deque<Task> queue;
int silent[2];

void submit(Task task)
{
    std::lock_guard guard(queue_lock);
    queue.push_back(std::move(task));
    has_task.notify_one();
}

OWN_FRAME void work()
{
    for (;;) {
        std::unique_lock guard(queue_lock);
        has_task.wait(guard, [] { return !queue.empty(); });
        Task task = std::move(queue.front());
        queue.pop_front();
        guard.unlock();
        task();
    }
}

OWN_FRAME void await_child()
{
    sem_t done;
    sem_init(&done, 0, 0);
    submit([&done] {
        pollfd answer = {silent[0], POLLIN, 0};
        if (!mode_is("timeout") || poll(&answer, 1, 1000) == 0)
            sem_post(&done);
    });
    sem_wait(&done);
}

OWN_FRAME void await_broadcast()
{
    bool done = false;
    submit([&done] {
        std::lock_guard guard(results_lock);
        done = true;
        has_result.notify_all();
    });
    std::unique_lock guard(results_lock);
    has_result.wait(guard, [&done] { return done; });
}

OWN_FRAME void await_fifo()
{
    submit([] { open("fifo", mode_is("fifo") ? O_WRONLY : O_RDONLY); });
    open("fifo", O_RDONLY);
}

OWN_FRAME void await_count(int which)
{
    eventfd_t count;
    submit([] { eventfd_write(eventfd(0, 0), 1); });
    eventfd_read(dup2(eventfd(0, 0), HIGH_FD + which), &count);
}

OWN_FRAME void await_edge()
{
    int set = epoll_create1(0);
    epoll_event event = {EPOLLIN | EPOLLET, {}};
    for (int i = 0; i < 16; i++) // too many to be listed
        epoll_ctl(set, EPOLL_CTL_ADD, eventfd(i == 0, 0), &event);
    epoll_wait(set, &event, 1, 0);
    submit([] { dprintf(silent[1], "unheard"); });
    epoll_wait(set, &event, 1, -1);
}

OWN_FRAME void give_up_slowly()
{
    submit([] {});
    for (int i = 0; i < 4; i++)
        sleep(SLOW_S);
}

OWN_FRAME void run_task(int which)
{
    if (mode_is("broadcasts"))
        await_broadcast();
    else if (mode_is("fifo") || mode_is("readers"))
        await_fifo();
    else if (mode_is("numbers"))
        await_count(which);
    else if (mode_is("edge"))
        await_edge();
    else if (mode_is("gives_up"))
        give_up_slowly();
    else
        await_child();
}

void stir()
{
    for (;; usleep(STEP_US)) {
        std::lock_guard guard(mode_is("held_lock") ? queue_lock : results_lock);
        has_result.notify_all();
        usleep(mode_is("held_lock") * STEP_US);
    }
}

} // namespace

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    if (mode_is("fifo") || mode_is("readers"))
        mkfifo("fifo", S_IRUSR | S_IWUSR);
    if (pipe(silent))
        return 1;
    static std::latch started(WORKERS + 1);
    for (int i = 0; i < WORKERS; i++) {
        std::thread(work).detach();
        submit([i] {
            started.arrive_and_wait();
            run_task(i);
        });
    }
    for (int i = 0; i < SPINNERS && mode_is("spinners"); i++)
        submit([] { compute_forever(); });
    for (int i = 0; i < BULKY_TASKS && mode_is("bulky"); i++)
        submit([load = std::string(BULK_BYTES, 'x')] { silent[0] += load.find('y'); });
    started.arrive_and_wait();
    if (mode_is("held_lock") || mode_is("broadcasts"))
        std::thread(stir).detach();
    serve_forever();
}

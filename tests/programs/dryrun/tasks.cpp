// A pool of three whose tasks put the dry run to the test. Each waits for a child that it queued:
//
// nested      plainly
// effects     and the child would change all that it can; input asks whether it has
// wild        and the children would crash, spin and use up memory
// logged      by polling, with a line in the log for each try
// drained     by writing to a full pipe, which the child would read
// distant     behind a long queue
// obstructed  the same, and a task far into that queue would block
// lock        while one holds a lock that names no owner, which the others want
//
// Or each queues a task, and waits for something that the queued tasks do not bring:
//
// unrelated   a promise that the main thread keeps
// shared      a semaphore that another process may post
// pipe        room in a pipe, to which the queued tasks would write too
// signal      a semaphore that a signal handler posts
// calls       the end of a system call; it says so if the call is cut short
#include "../native/fixture.h"

#include <condition_variable>
#include <csignal>
#include <deque>
#include <fcntl.h>
#include <functional>
#include <future>
#include <latch>
#include <poll.h>
#include <semaphore.h>
#include <semaphore>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <thread>

using namespace std::chrono_literals;

namespace
{

using Task = std::function<void()>;
constexpr int WORKERS = 3, LONG_QUEUE = 2000;

class Pool
{
    std::mutex lock;
    std::condition_variable has_task;
    std::deque<Task> queue;

  public:
    void submit(Task task)
    {
        std::lock_guard guard(lock);
        queue.push_back(std::move(task));
        has_task.notify_one();
    }

    OWN_FRAME void work()
    {
        for (;;) {
            std::unique_lock guard(lock);
            has_task.wait(guard, [this] { return !queue.empty(); });
            Task task = std::move(queue.front());
            queue.pop_front();
            guard.unlock();
            task();
        }
    }
} pool;

struct {
    int file, ends[2];
    volatile char *shared;
    volatile bool flag;
} exposed;

sem_t *semaphore;
int pipe_ends[2];

void expose()
{
    exposed.file = open("kept", O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
    if (write(exposed.file, "0", 1) != 1)
        abort();
    exposed.shared = (char *)mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED, exposed.file, 0);
}

void change_everything()
{
    exposed.flag = true;
    *exposed.shared = '1';
    long failures = write(exposed.file, "1", 1) + send(exposed.ends[0], "1", 1, 0) +
                    write(STDOUT_FILENO, "leaked\n", 7) + creat("made", S_IRUSR) + unlink("kept") +
                    syscall(SYS_mkdirat, AT_FDCWD, "made", S_IRWXU);
    exposed.flag = failures != 0;
}

void say_if_untouched()
{
    char byte;
    if (getchar() != EOF && !exposed.flag && *exposed.shared == '0' &&
        recv(exposed.ends[1], &byte, 1, MSG_DONTWAIT) < 0)
        puts("untouched");
}

void run_wild(int which)
{
    if (which == 0)
        *(volatile int *)exposed.shared = 0;
    if (which == 1)
        compute_forever();
    for (;;)
        exposed.shared = (char *)memset(malloc(1 << 20), 1, 1 << 20);
}

std::future<void> start_child(const Task &task)
{
    auto child = std::make_shared<std::packaged_task<void()>>(task);
    pool.submit([child] { (*child)(); });
    return child->get_future();
}

OWN_FRAME void await_child(const Task &task)
{
    start_child(task).get(); // waits for the child
}

OWN_FRAME void poll_child()
{
    std::future<void> done = start_child([] {});
    while (done.wait_for(20ms) != std::future_status::ready) // polls the child
        fputs("still waiting\n", stderr);
}

OWN_FRAME void await_child_under_lock()
{
    static std::binary_semaphore lock(1);
    lock.acquire();
    await_child([] {});
    lock.release();
}

OWN_FRAME void make_call(int which)
{
    timeval long_time = {SLOW_S, 0};
    epoll_event event;
    if (which == 0)
        epoll_wait(epoll_create1(0), &event, 1, -1);
    else if (which == 1 &&
             !setsockopt(exposed.ends[0], SOL_SOCKET, SO_RCVTIMEO, &long_time, sizeof long_time))
        recv(exposed.ends[0], &event, 1, 0);
    else
        poll(nullptr, 0, SLOW_S * 1000);
    puts("cut short");
    fflush(stdout);
}

void fill_pipe()
{
    static char block[1 << 20];
    if (write(pipe_ends[1], block, sizeof block) < 0)
        abort();
}

OWN_FRAME void await_reader()
{
    pool.submit([] {
        char block[1 << 16];
        if (read(pipe_ends[0], block, sizeof block) < 0)
            abort();
    });
    fill_pipe();
}

OWN_FRAME void await_other(int which)
{
    static std::promise<void> kept;
    static std::shared_future<void> opened = kept.get_future();
    pool.submit(mode_is("pipe") ? fill_pipe : [] {});
    if (mode_is("pipe"))
        fill_pipe();
    else if (mode_is("unrelated"))
        opened.wait();
    else if (mode_is("calls"))
        make_call(which);
    else
        sem_wait(semaphore);
}

void run_task(int which)
{
    if (mode_is("nested") || mode_is("distant") || mode_is("obstructed"))
        await_child([] {});
    else if (mode_is("effects"))
        await_child(change_everything);
    else if (mode_is("wild"))
        await_child([which] { run_wild(which); });
    else if (mode_is("logged"))
        poll_child();
    else if (mode_is("drained"))
        await_reader();
    else if (mode_is("lock"))
        await_child_under_lock();
    else
        await_other(which);
}

} // namespace

int main(int argc, char **argv)
{
    select_mode(argc, argv);
    if (mode_is("effects"))
        expose();
    if (pipe(pipe_ends) || socketpair(AF_UNIX, SOCK_STREAM, 0, exposed.ends))
        abort();
    int sharing = mode_is("shared") ? MAP_SHARED : MAP_PRIVATE;
    semaphore = (sem_t *)mmap(nullptr, sizeof *semaphore, PROT_READ | PROT_WRITE,
                              sharing | MAP_ANONYMOUS, -1, 0);
    sem_init(semaphore, sharing == MAP_SHARED, 0);
    if (mode_is("signal"))
        signal(SIGUSR1, [](int) { sem_post(semaphore); });

    static std::latch started(WORKERS + 1);
    for (int i = 0; i < WORKERS; i++) {
        std::thread([] { pool.work(); }).detach();
        pool.submit([i] {
            started.arrive_and_wait();
            run_task(i);
        });
    }
    for (int i = 0; i < LONG_QUEUE && (mode_is("distant") || mode_is("obstructed")); i++)
        pool.submit(i == LONG_QUEUE / 2 && mode_is("obstructed") ? Task(pause) : [] {});
    started.arrive_and_wait();
    say_ready();
    if (mode_is("effects")) {
        say_if_untouched();
        fflush(stdout);
        _exit(0);
    }
    /* With no other thread that could go on, a wait that a signal may end must still not count. */
    if (mode_is("signal") || mode_is("shared"))
        sem_wait(semaphore);
    serve_forever();
}

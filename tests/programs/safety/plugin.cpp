// C++ in a C program, where an unwinder that the library brought along would take over.
#include <cstdio>
#include <future>
#include <mutex>
#include <pthread.h>
#include <semaphore.h>
#include <stdexcept>
#include <thread>
#include <unistd.h>

namespace
{

// The loader's lock is held while this waits for the process's first thread to call its first
// hooks.
void *sleep_and_post(void *done)
{
    usleep(1);
    sem_post(static_cast<sem_t *>(done));
    return nullptr;
}

__attribute__((constructor)) void await_thread()
{
    sem_t done;
    pthread_t thread;
    sem_init(&done, 0, 0);
    pthread_create(&thread, nullptr, sleep_and_post, &done);
    sem_wait(&done);
    pthread_join(thread, nullptr);
}

struct Witness {
    const char *way;
    ~Witness()
    {
        std::printf("unwound by %s\n", way);
    }
};

} // namespace

extern "C" void unwind_every_way()
{
    std::thread([] {
        Witness witness{"pthread_exit"};
        pthread_exit(nullptr);
    }).join();

    std::promise<void> started;
    std::thread sleeper([&started] {
        Witness witness{"cancellation"};
        started.set_value();
        for (;;)
            sleep(1);
    });
    started.get_future().wait();
    pthread_cancel(sleeper.native_handle());
    sleeper.join();

    try {
        std::once_flag once;
        std::call_once(once, [] {
            Witness witness{"a throw through call_once"};
            std::async(std::launch::async, [] { throw std::runtime_error("a future"); }).get();
        });
    } catch (const std::exception &error) {
        std::printf("caught from %s\n", error.what());
    }
}

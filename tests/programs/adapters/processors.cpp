// The ways in which pools learn how many processors there are.
#include <cstdio>
#include <pthread.h>
#include <sched.h>
#include <thread>
#include <unistd.h>

extern "C" void run()
{
    cpu_set_t of_process, of_thread;
    sched_getaffinity(0, sizeof of_process, &of_process);
    pthread_getaffinity_np(pthread_self(), sizeof of_thread, &of_thread);
    std::printf("sizes %u %ld %d %d\n", std::thread::hardware_concurrency(),
                sysconf(_SC_NPROCESSORS_ONLN), CPU_COUNT(&of_process), CPU_COUNT(&of_thread));
    std::printf("configured %ld\n", sysconf(_SC_NPROCESSORS_CONF));
}

package main

/*
#include <pthread.h>
#include <unistd.h>

static void *rest(void *unused)
{
    pthread_setname_np(pthread_self(), "native");
    for (;;)
        pause();
    return unused;
}

static void start_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, rest, NULL);
}
#cgo CFLAGS: -D_GNU_SOURCE
*/
import "C"

func init() {
	C.start_thread()
	shapes["in-c"] = func() {
		fill(func() {
			submit(func() {})
			C.sleep(50) // sleeps in C
		})
	}
}

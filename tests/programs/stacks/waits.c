/* One named thread for each shape of stack that is hard to unwind. All of them wait for ever. */
#include <alloca.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
/* After a call, keeps it from becoming a jump. */
#define STAY() __asm__ volatile("" ::: "memory")

enum { DEPTH = 20000, STACK_BYTES = 1 << 20 };

static int silent[2];
static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER;
static volatile int scratch_size = 2048;

FRAME static void reads(void)
{
    char byte;
    if (read(silent[0], &byte, 1) < 0) /* the read */
        abort();
    STAY();
}

FRAME static void litter(int depth);
static void (*volatile litter_by_pointer)(int) = litter;

/* Leaves dead frames below its caller, which look just like live ones. */
FRAME static void litter(int depth)
{
    if (depth % 2)
        litter(depth - 1);
    else if (depth)
        litter_by_pointer(depth - 1);
    STAY();
}

FRAME static void reads_under_buffer(void)
{
    char buffer[1024];
    if (read(silent[0], buffer, sizeof buffer) < 0)
        abort();
    STAY();
}

FRAME static void large_frame(void)
{
    litter(40);
    reads_under_buffer();
    STAY();
}

FRAME static void grows(void)
{
    litter_by_pointer(40);
    char *buffer = alloca(scratch_size);
    if (read(silent[0], buffer, 1) < 0)
        abort();
    STAY();
}

FRAME static void locks(void)
{
    pthread_mutex_lock(&held);
    STAY();
}

static inline __attribute__((always_inline)) void inlined(void)
{
    poll(NULL, 0, -1); /* the inlined poll */
    STAY();
}

FRAME static void inlines(void)
{
    inlined(); /* the inlined call */
    STAY();
}

FRAME static void ends_in_poll(void)
{
    poll(NULL, 0, -1); /* the tail call */
}

FRAME static void passes_on(void)
{
    STAY();
    ends_in_poll();
}

FRAME static void tail_calls(void)
{
    passes_on();
    STAY();
}

FRAME static void handler(int number)
{
    (void)number;
    reads();
    STAY();
}

FRAME static void is_signalled(void)
{
    static char other_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    STAY();
}

FRAME static void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        reads();
    STAY();
}

FRAME static void deep(void)
{
    recurse(DEPTH);
    STAY();
}

FRAME static void generates_code(void)
{
    /* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
    static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
    void *page =
        mmap(NULL, sizeof code, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, code, sizeof code);
    mprotect(page, sizeof code, PROT_READ | PROT_EXEC);
    ((void (*)(void (*)(void)))page)(reads);
    STAY();
}

static const struct job {
    const char *name;
    void (*run)(void);
} jobs[] = {
    {"read", reads}, {"large", large_frame},   {"alloca", grows},
    {"lock", locks}, {"inline", inlines},      {"tail", tail_calls},
    {"deep", deep},  {"signal", is_signalled}, {"jit", generates_code},
};

FRAME static void *work(void *argument)
{
    const struct job *job = argument;
    pthread_setname_np(pthread_self(), job->name);
    job->run();
    return argument;
}

int main(void)
{
    if (pipe(silent) != 0)
        return 1;
    pthread_mutex_lock(&held);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
        pthread_create(&thread, &attributes, work, (void *)&jobs[i]);
    puts("ready");
    fflush(stdout);
    pthread_join(thread, NULL);
    return 0;
}

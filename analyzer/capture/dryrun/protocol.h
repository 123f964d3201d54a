/* What the analyzer and the sandbox say to each other, one message at a time.
 *
 * The analyzer sends a command. While the sandbox carries out a run it may ask for memory and for
 * descriptors, and then it sends the result. The copied code, the guest, shares the sandbox's
 * address space, so whatever comes from there may be a lie. */
#pragma once

#include "processor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The sandbox keeps to a range that Linux and the sanitizers leave unused. Scratch memory, for
 * moved stacks, for unknown registers to point at, and for what the guest maps, appears as zeroes
 * when it is touched. */
#define SANDBOX_BASE UINT64_C(0x4a0000000000)
#define SANDBOX_BACKUPS (SANDBOX_BASE + (UINT64_C(1) << 30))
#define SANDBOX_STACKS (SANDBOX_BASE + (UINT64_C(2) << 30))
#define SANDBOX_BLANKS (SANDBOX_BASE + (UINT64_C(3) << 30))
#define SANDBOX_HEAP (SANDBOX_BASE + (UINT64_C(4) << 30))
#define SANDBOX_END (SANDBOX_BASE + (UINT64_C(1) << 38))

enum {
    SANDBOX_CHANNEL = 0,
    SANDBOX_BYTES = 56 << 20, /* of the host's memory, with the backups */
    SANDBOX_STACK_BYTES = 16 << 20,
    PIECE_BYTES = 64 << 10,
    MOST_PIECES_AT_ONCE = 16,
    /* The sandbox's own system calls carry this as their fifth argument, and all others trap. It
     * protects nothing: the few calls that the filter lets through are harmless in anyone's hands.
     */
    OWN_CALL_MARK = 0x706f6f6c,
    STOP_ADDRESS = 0x100, /* nothing can be mapped here, so a jump to it faults */

    NO_REGISTER = 0xff,
    MOST_DISPATCH_CALLS = 4,
    WATCHED_SLOTS = 24,
    TRAPPED_TAKES = 256, /* unless a run asks for another number */
    MOST_TARGETS = 16,
    MOST_EFFECTS = 4096,
    MOST_WATCHES = 2048,
    STEPS_PER_TASK = 340,
};

struct guest_thread {
    uint64_t registers[GUEST_REGISTERS];
    uint64_t thread_pointer;
    int32_t tid;
};

/* A call instruction. It leads to base + index * scale + offset, or to the address stored there. */
struct call_instruction {
    uint64_t start, end;
    int64_t offset;
    uint8_t base, index, scale;
    bool through_memory;
};

/* What happens when the guest comes to the dispatch: the call by which its loop runs a task. */
enum dispatch_mode {
    DISPATCH_SKIP,    /* count the task, and go on as if it had returned 0 */
    DISPATCH_STOP,    /* end the run just before it */
    DISPATCH_RUN,     /* run it, and end the run if it waits */
    DISPATCH_ABANDON, /* run it until it waits, fails or takes too long, and then skip the rest */
    DISPATCH_STEP,    /* note its first instructions, and then skip the rest */
};

struct run_request {
    struct guest_thread thread;
    /* These frames are restored to what the host has, `shift` bytes away, with the words that point
     * into them adjusted. */
    uint64_t frames_start, frames_end, shift;
    struct call_instruction dispatch[MOST_DISPATCH_CALLS]; /* up to the first that starts at 0 */
    enum dispatch_mode mode;
    uint64_t stop_slot; /* the run ends with the return through this word of the stack */
    uint64_t stop_pc;   /* or at the system call that returns to here */
    /* Stack pointers of frames. The result has the return address of the call that each is in. */
    uint64_t watched_sps[WATCHED_SLOTS];
    uint32_t most_takes;
    /* A trap for each task is too slow for a long queue. After so many, tasks that are skipped are
     * only counted. Those that might be abandoned just run, if so many in a row have returned. */
    uint32_t trapped_takes;
    uint32_t most_expiries; /* of timed waits, which otherwise end the run like any wait */
    int64_t horizon_ns;     /* nor do they expire once so much time has passed; 0 for no limit */
    uint32_t cpu_ms;
    bool spurious_wake;     /* of its first wait on a futex */
    bool skips_fruitless;   /* tasks of a function whose last few have had no effect */
    bool waits_by_yielding; /* so a yield is a short sleep, and no step on the way to a wait */
    bool frozen_clock;      /* expiries take no time */
    /* Of a function. It may compute for all of `cpu_ms`, and a system call that cannot be made up
     * gives it an error. */
    bool is_call;
    int32_t pid;
    int64_t monotonic_ns, realtime_ns;
};

enum run_end {
    RUN_WAITS,    /* with its registers set to make the same system call again */
    RUN_RETURNED, /* through the stop slot */
    RUN_STOPPED_AT_TASK,
    RUN_STOPPED_AT_SYSCALL,
    RUN_EXITED,
    RUN_CRASHED,
    RUN_UNSUPPORTED, /* it made a system call whose answer cannot be made up */
    RUN_SPINS,       /* it neither takes a task nor waits */
    RUN_OVER_BUDGET,
    RUN_LOST, /* a task that was not trapped would have to be abandoned */
    RUN_ENDS
};

enum guest_wait {
    GUEST_FUTEX,  /* on an address */
    GUEST_SLEEP,  /* on nothing */
    GUEST_STREAM, /* on one descriptor, to read or write */
    GUEST_ACCEPT, /* on one listener */
    GUEST_POLL,   /* on an epoll set, or the first of several descriptors */
};

enum effect_kind {
    EFFECT_WOKE,    /* the futex at this address */
    EFFECT_WROTE,   /* the pipe or eventfd with this descriptor */
    EFFECT_READ,    /* the pipe with this descriptor */
    EFFECT_SERVED,  /* read or wrote this socket, or accepted from it */
    EFFECT_OPENED,  /* a FIFO, perhaps: hash_text() of its path, then the access that it lets in */
    EFFECT_TOOK,    /* a task that starts at this address; only with DISPATCH_STEP */
    EFFECT_STEPPED, /* to this address */
};

struct effect {
    uint64_t subject;
    enum effect_kind kind;
    bool in_task;
    bool is_doubtful; /* the task had been given a made-up answer */
};

/* Tasks whose dispatch led to one address. */
struct task_target {
    uint64_t address;
    uint32_t count;
};

struct run_result {
    enum run_end end;
    /* The look's budget or the sandbox gave out, so `end` says nothing of the host. */
    bool is_cut_short;
    struct guest_thread thread;
    enum guest_wait wait;
    uint64_t wait_object;
    bool wait_expires;
    bool wait_is_lock;
    bool fed_by_socket; /* it accepted a connection, or was told that one is readable */
    bool fed_by_pipe;
    struct guest_thread new_thread; /* the last that it started; its tid is 0 for none */
    bool was_refused; /* a task got a made-up error, so what followed may not be what it does */
    uint32_t takes, expiries, cpu_ms;
    int64_t elapsed_ns;     /* by its own clock */
    uint64_t first_task;    /* a hash of what the first task was given */
    uint64_t changed_words; /* that held data of the host's; if over budget on skipped tasks */
    uint64_t watched_words[WATCHED_SLOTS];
    struct task_target targets[MOST_TARGETS];
    uint32_t effect_count;
    struct effect effects[MOST_EFFECTS];
};

/* The first message. The second is the seccomp filter. */
struct sandbox_setup {
    uint32_t user; /* and group, to change to; or 0 to stay */
    uint32_t page_bytes;
    bool may_renice;
};

enum command_kind {
    COMMAND_RESET, /* makes memory and descriptors as they were when they were copied */
    COMMAND_RUN,
    COMMAND_WRITE, /* the next message holds the bytes */
    COMMAND_READ,  /* the bytes come in place of the effects */
};

struct sandbox_command {
    enum command_kind kind;
    struct run_request run;
    uint64_t address; /* of a write or a read */
    uint32_t size;    /* at most PIECE_BYTES */
};

enum report_kind {
    REPORT_READY,
    REPORT_NEEDS_MEMORY,     /* answered with `struct pieces` */
    REPORT_NEEDS_DESCRIPTOR, /* with a `struct guest_descriptor` */
    REPORT_NEEDS_WATCHES,    /* with those of an epoll set that could become ready */
    REPORT_DONE,
};

/* Sent without what does not apply: the result, or its unused effects. */
struct sandbox_report {
    enum report_kind kind;
    uint64_t subject;
    struct run_result result;
};

struct piece {
    uint64_t start;
    uint32_t size; /* 0 if nothing is mapped there */
    bool executable, read_only;
};

/* The first is the one that was asked for, and any others are likely to be next. */
struct pieces {
    uint32_t count;
    struct piece list[MOST_PIECES_AT_ONCE];
    uint8_t bytes[PIECE_BYTES]; /* of each in turn */
};

enum guest_descriptor_kind {
    GUEST_OTHER, /* takes any write, and has nothing to read */
    GUEST_FILE,
    GUEST_PIPE,
    GUEST_EVENTFD,
    GUEST_SOCKET,
    GUEST_LISTENER,
};

struct guest_descriptor {
    enum guest_descriptor_kind kind;
    bool nonblocking, semaphore;
    uint64_t inode;
    uint64_t pending;           /* bytes, connections, or an eventfd's count */
    uint8_t bytes[PIECE_BYTES]; /* the pending ones of a pipe */
};

struct guest_watch {
    uint64_t data;
    int32_t fd;
    uint32_t events;
};

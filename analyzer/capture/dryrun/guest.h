/* A thread of the host, made ready to go on in the sandbox: from its wait, or from a frame. */
#pragma once

#include "capture/dryrun/dryrun.h"
#include "capture/stacks/call_chain.h"

/* At the outer end of every stack: the entry point, and the function of libc that it calls. */
enum { STARTUP_FRAMES = 2 };

struct guest {
    struct thread *thread;
    struct call_chain chain; /* a frame's number is its place in this; the innermost is 0 */
    size_t first_own; /* the innermost frame outside the libc function that waits, and its hook */
    size_t startup;   /* the innermost of libc's frames that start the thread */
    uint64_t thread_pointer;
    bool is_on_fiber; /* a stack that is not the thread's own, and has only one frame of start-up */
    bool was_asked;   /* for the registers that its stack does not hold */
    bool has_all_registers;
    bool has_lacked_registers; /* in some run */
};

/* Of one of the snapshot's `threads`. NULL if it cannot be unwound. It lasts for the look. */
struct guest *guest_of(struct dry_run *dry, struct thread *thread);

/* Of any thread, even one that cannot be unwound; 0 if unknown. */
uint64_t guest_thread_pointer(struct dry_run *dry, const struct thread *thread);

/* The outermost frame whose callee returns to that address; 0 if there is none. */
size_t guest_find_frame(const struct guest *guest, uint64_t return_address);

/* Queued tasks may point into the frames that a run leaves behind, and would overwrite. So the
 * frames that it starts with are moved to a stack of their own, unless this one is asked for. */
enum { STACK_IN_PLACE = 0, MOST_STACKS = 32 };

/* A run that begins as if the callee of `frame` had just returned 0, on the stack with that number.
 * It ends if the thread's own code does, since libc would find that it is on the wrong stack. */
struct run_request guest_after_call(struct dry_run *dry, struct guest *guest, size_t frame,
                                    unsigned stack);
/* A run that begins with the system call that it waits in. False if its registers cannot be had. */
bool guest_in_wait(struct dry_run *dry, struct guest *guest, struct run_request *request);
/* A run that calls a function with up to six arguments, on the stack below the thread's stack
 * pointer. If it ends as RUN_RETURNED, the value is in REGISTER_RESULT. */
struct run_request request_call(struct guest_thread thread, uint64_t function,
                                const uint64_t *arguments, size_t count);
/* Makes a run go on from where the result left it, and not stop at the same slot again. */
void request_continue(struct run_request *request, const struct run_result *result);

/* Where the callee of `frame` has its return address, in a run. */
uint64_t guest_return_slot(const struct guest *guest, size_t frame,
                           const struct run_request *request);
/* Whether the run ended in the very wait that the thread is in. */
bool guest_waits_again(const struct guest *guest, const struct run_request *request,
                       const struct run_result *result);

/* A condition variable alternates between two futexes, the halves of one word. */
static inline uint64_t futex_object(uint64_t address)
{
    return address & ~(uint64_t)(sizeof address - 1);
}

bool run_woke(const struct run_result *result, uint64_t futex);

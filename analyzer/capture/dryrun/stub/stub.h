/* The sandbox: a program with no libc, which runs code of a host on a copy of the host's memory.
 *
 * The guest runs natively, and the stub sees it only through signals. A fault fetches the memory
 * that it wanted, a system call traps and gets a made-up answer, a breakpoint marks the dispatch,
 * and a timer ends what takes too long. Handlers nest, and often leave by a jump, not a return. */
#pragma once

#include "base/hash.h"
#include "base/macros.h"

#ifdef __aarch64__
#include "capture/dryrun/stub/aarch64.h"
#else
#include "capture/dryrun/stub/x86_64.h"
#endif

#include <errno.h>
#include <signal.h>

#pragma GCC visibility push(hidden)

/* main.c */

extern uint64_t page_bytes;
extern struct run_request request;
extern struct run_result *const result;

/* Returns the size of the answer. */
size_t ask_analyzer(enum report_kind kind, uint64_t subject, void *answer, size_t capacity);
_Noreturn void send_result(void);

/* memory.c */

/* False if the host has nothing there, or if the fault was not for want of the memory. */
bool memory_fetch(uint64_t address);
void memory_reset(void);
void memory_restore_frames(uint64_t start, uint64_t end, uint64_t shift);
/* Swaps these bytes with the guest's code. */
void memory_patch(uint64_t address, uint8_t *bytes, size_t size);
/* Lets the guest write to its code, or run what it has written, after a fault at this address. The
 * V8 of Node 18 changes its pages with mprotect(), which does nothing here. No reset undoes it. */
bool memory_open_code(uint64_t address, uint64_t pc);
long memory_reserve(uint64_t size);
uint64_t memory_changed_words(void);
uint64_t memory_hash(void); /* of all that the guest can change */
/* Makes every write fault, until memory_roll_back() undoes those that were then let through. */
void memory_forbid_writes(void);
/* Saves the page first. False if too many are saved already, or if the guest may not write there.
 */
bool memory_allow_page(uint64_t address);
void memory_roll_back(void);

/* locks.c */

/* Of a run that has ended in a wait. It returns only if no probe is needed. */
void locks_begin_probe(void);
bool locks_are_probing(void);
bool locks_probe_goes_on(int signal, uint64_t address);
/* Sets `wait_is_lock`, if there was a probe. */
void locks_end_probe(void);

/* spins.c */

void spins_begin_probe(ucontext_t *context);
void spins_note_step(ucontext_t *context, bool is_last); /* which may end the run */

/* run.c */

enum { TICK_MS = 4 }; /* of CPU time, between two SIGPROFs */

void run_handle_signal(int signal, siginfo_t *info, void *context);
_Noreturn void run_begin(void);
/* Ends the run, or only the task in hand if tasks are to be abandoned. */
_Noreturn void run_give_up(enum run_end end);
bool run_is_in_task(void);
/* For a system call that starts a thread, which does not run until the analyzer asks. */
void run_note_thread(int32_t tid, uint64_t sp, uint64_t thread_pointer);
void run_note(enum effect_kind kind, uint64_t subject);

#define NO_TIMEOUT INT64_MAX
/* For a system call that would block. It returns only if the wait has expired. */
void run_wait(enum guest_wait wait, uint64_t object, int64_t timeout_ns);
/* For a system call that cannot be made up. It returns an error to a task, and ends a loop's run.
 */
long run_refuse(int error);
/* For an answer that the kernel might not have given. What the task does from here proves nothing.
 */
void run_doubt(void);

/* syscalls.c, clock.c, descriptors.c and polling.c */

typedef long syscall_model(const uint64_t *arguments);

long syscalls_answer(long number, const uint64_t *arguments);

syscall_model model_clock_gettime, model_gettimeofday, model_time, model_nanosleep,
    model_clock_nanosleep;
void clock_restart_pace(void);
void clock_advance(int64_t nanoseconds);
/* Of a timespec, which may be at 0 for none. */
int64_t clock_interval_ns(uint64_t address);
int64_t clock_until_ns(int clock, uint64_t address);

syscall_model model_read, model_write, model_writev, model_receive, model_receive_message,
    model_send_message, model_accept, model_open, model_openat, model_socket, model_socketpair,
    model_pipe, model_eventfd;
void descriptors_reset(void);
/* Which of POLLIN and POLLOUT hold. A socket's data cannot be had, so it is readable only once. */
unsigned descriptor_readiness(int fd, unsigned wanted);
/* Grows with each write that it could be read for. */
uint32_t descriptor_changes(int fd);

syscall_model model_poll, model_ppoll, model_select, model_pselect, model_epoll_wait,
    model_epoll_pwait2;
void polling_reset(void);

#pragma GCC visibility pop

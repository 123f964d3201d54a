/* Is the futex that a run has ended on a lock?
 *
 * glibc, GLib and Rust all wait for a contended lock on the value 2. But a condition variable or an
 * event count passes through that value too, and what tells them apart is the waiter's next step.
 * So the word is cleared, as by an unlock, and the guest goes on for an instant: only one that
 * wants a lock writes to the word. Memory is put back afterwards, since runs may follow. */
#include "capture/dryrun/stub/stub.h"

enum { FREE = 0, CONTENDED = 2 };

static uint32_t *probed; /* or NULL */
static uint64_t last_futex;
static bool last_was_lock;

void locks_begin_probe(void)
{
    static uint64_t registers[GUEST_REGISTERS];
    uint32_t *word = (uint32_t *)result->wait_object;
    if (result->wait != GUEST_FUTEX || result->wait_expires || *word != CONTENDED)
        return;
    if (result->wait_object == last_futex) {
        result->wait_is_lock = last_was_lock;
        return;
    }
    *word = FREE;
    probed = word;
    memory_forbid_writes();
    copy_bytes(registers, result->thread.registers, sizeof registers);
    registers[GUEST_PC] += SYSCALL_BYTES;
    registers[GUEST_RESULT] = 0;
    jump_to_guest(registers);
}

bool locks_probe_goes_on(int signal, uint64_t address)
{
    if (signal != SIGSEGV)
        return false;
    if (memory_fetch(address)) {
        memory_forbid_writes();
        return true;
    }
    result->wait_is_lock = address == plain_address((uint64_t)probed);
    return !result->wait_is_lock && memory_allow_page(address);
}

bool locks_are_probing(void)
{
    return probed;
}

void locks_end_probe(void)
{
    if (!probed)
        return;
    last_futex = (uint64_t)probed;
    last_was_lock = result->wait_is_lock |= *probed != FREE;
    memory_roll_back();
    *probed = CONTENDED;
    probed = NULL;
}

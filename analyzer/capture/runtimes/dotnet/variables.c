#include "capture/runtimes/dotnet/variables.h"

#include "base/clock.h"

#include <libiberty/libiberty.h>

/* Unoptimised code counts the turns of a loop down from this, to know when to be recompiled. */
static bool is_turn_counter(uint32_t before, uint32_t now)
{
    enum { TURNS_BEFORE_RECOMPILING = 1000 };
    return before <= TURNS_BEFORE_RECOMPILING && now < before;
}

/* A loop that reads the clock leaves seconds or nanoseconds in slots that its later calls do not
 * use. No loop counts to a million between sleeps, and no address is below a billion. */
static void blank_clock_readings(uint32_t *words, size_t count)
{
    enum { RECENT_S = 60, MS_PER_S = 1000, NS_PER_MS = 1000000, NS_PER_S = 1000000000 };
    int64_t now_s = monotonic_ms() / MS_PER_S;
    for (size_t i = 0; i + 1 < count; i += 2) {
        bool is_seconds = words[i] <= now_s && words[i] > now_s - RECENT_S;
        if (!words[i + 1] && (is_seconds || (words[i] >= NS_PER_MS && words[i] < NS_PER_S)))
            words[i] = 0;
    }
}

/* A method that calls into the runtime saves its caller's registers just below its frame pointer,
 * and the frames of its callers lie above. .NET 8 saves them in its record of the call instead. */
static void compare_variables(struct clr *clr, struct dotnet_thread *thread)
{
    enum {
        REGISTER_BYTES = 5 * sizeof(uint64_t),
        WORDS = SAMPLED_VARIABLE_BYTES / sizeof(uint32_t)
    };
    struct heap *heap = &clr->heap;
    const struct contract *contract = &clr->contract;
    uint64_t wakeups = thread->facts->thread->kernel.wakeups;
    if (wakeups == thread->variables_wakeups)
        return;
    uint64_t call = heap_pointer(heap, thread->address + contract->thread_frame);
    uint64_t first =
        contract->native_call_frame_pointer
            ? heap_pointer(heap, call + contract->native_call_frame_pointer) - REGISTER_BYTES
            : call;
    uint32_t now[WORDS];
    thread->attempt = 0;
    if (!target_read(heap->target, first, now, sizeof now))
        return;
    blank_clock_readings(now, WORDS);
    int changed = !thread->variables, counters = 0;
    for (size_t i = 0; thread->variables && i < WORDS; i++) {
        if (i >= REGISTER_BYTES / sizeof *now && is_turn_counter(thread->variables[i], now[i]))
            changed += counters++;
        else
            changed += thread->variables[i] != now[i];
    }
    thread->variables = memcpy(thread->variables ?: xmalloc(sizeof now), now, sizeof now);
    thread->variables_wakeups = wakeups;
    /* The same variables prove nothing, since a task may keep its state on the heap. */
    thread->attempt = changed ? ++thread->variables_changes : 0;
}

uint64_t variables_attempt(struct clr *clr, struct dotnet_thread *thread)
{
    const struct wait *wait = &thread->facts->thread->wait;
    /* A wait for a task or a lock keeps the time at which it began among its variables. */
    if (!wait->expires || wait_is_io(wait->kind) || thread->traced.queue_worker ||
        clr_blocking_info(clr, thread->address).kind != NOT_BLOCKED)
        return 0;
    compare_variables(clr, thread);
    return thread->attempt;
}

#include "capture/dryrun/guest.h"

#include "base/macros.h"
#include "capture/threads/glibc.h"
#include "capture/threads/memory.h"
#include "capture/threads/syscalls.h"

enum { LARGEST_FRAMES = 1 << 20, DEFAULT_CPU_MS = 40 };

_Static_assert((int)GUEST_REGISTERS == REGISTER_COUNT, "both number the registers as DWARF does");

static uint64_t sp_of(const struct guest *guest, size_t frame)
{
    return guest->chain.registers[frame].values[REGISTER_SP];
}

static uint64_t stack_end(const struct guest *guest)
{
    return sp_of(guest, guest->chain.depth - 1);
}

static bool unwind(struct dry_run *dry, struct guest *guest, struct registers innermost,
                   struct code copy)
{
    innermost.values[REGISTER_PC] -= guest->thread->kernel.syscall >= 0;
    if (!stacks_unwind_registers(dry->look->stacks, innermost, copy, &guest->chain) ||
        guest->chain.depth <= STARTUP_FRAMES)
        return false;
    /* Since glibc 2.34, the first thread has one more. */
    struct target *target = dry->look->target;
    const struct chain_call *startup = &guest->chain.calls[guest->chain.depth - STARTUP_FRAMES];
    bool has_third = guest->thread->tid == target_pid(target) &&
                     memory_mapping_at(target, startup[-1].return_address) ==
                         memory_mapping_at(target, startup->return_address);
    guest->startup = startup - has_third - guest->chain.calls;
    const struct mapping *libc = memory_mapping_at(target, startup->return_address);
    const struct chain_call *own = guest->chain.calls + 1;
    while (own < startup &&
           (own->is_hook || memory_mapping_at(target, own->return_address) == libc))
        own++;
    /* In a static program, libc's frames cannot be told from the rest. */
    guest->first_own = own < startup ? own - guest->chain.calls : 1;
    return true;
}

/* The descriptor of any thread but the first lies above its own stack, in the same mapping. The map
 * may be out of date, but no other stack can lie closer to it than the smallest stack is long. */
static void recognise_fiber(struct dry_run *dry, struct guest *guest)
{
    struct target *target = dry->look->target;
    uint64_t end = stack_end(guest), descriptor = guest->thread_pointer;
    const struct mapping *own = memory_map_find(target_memory_map(target, false), descriptor);
    guest->is_on_fiber = own && guest->thread->tid != target_pid(target) &&
                         descriptor - end > SMALLEST_STACK &&
                         (end < own->start || end > descriptor);
    if (guest->is_on_fiber)
        guest->startup = guest->chain.depth - 1;
}

/* The frames keep their numbers, or else the answer is of no use. */
static void ask_for_registers(struct dry_run *dry, struct guest *guest)
{
    struct capture capture;
    if (guest->was_asked)
        return;
    guest->was_asked = true;
    if (!thread_table_capture(dry->threads, dry->look->target, guest->thread, &capture))
        return;
    struct guest *exact = ARENA_NEW(&dry->look->snapshot->arena, struct guest);
    *exact = (struct guest){guest->thread, .thread_pointer = capture.thread_pointer,
                            .was_asked = true, .has_all_registers = true};
    struct code copy = {capture.stack, capture.stack_size, capture.stack_address};
    if (unwind(dry, exact, capture.registers, copy) &&
        (!guest->chain.depth || exact->chain.hash == guest->chain.hash)) {
        *guest = *exact;
        recognise_fiber(dry, guest);
    }
}

static bool read_guest(struct dry_run *dry, struct guest *guest)
{
    const struct kernel_state *kernel = &guest->thread->kernel;
    struct registers innermost = {0};
    registers_set(&innermost, REGISTER_SP, kernel->sp);
    registers_set(&innermost, REGISTER_PC, kernel->pc);
    if (!target_is_live(dry->look->target) || !unwind(dry, guest, innermost, (struct code){0})) {
        guest->chain.depth = 0;
        ask_for_registers(dry, guest);
        return guest->has_all_registers;
    }
    pid_t tid = guest->thread->inner_tid;
    guest->thread_pointer = guest->thread->thread_pointer
                                ?: glibc_thread_above(dry->look->target, stack_end(guest), tid);
    if (!guest->thread_pointer && guest->thread->tid != target_pid(dry->look->target))
        ask_for_registers(dry, guest);
    recognise_fiber(dry, guest);
    return true;
}

struct guest *guest_of(struct dry_run *dry, struct thread *thread)
{
    struct snapshot *snapshot = dry->look->snapshot;
    if (!dry->guests)
        dry->guests = ARENA_ARRAY(&snapshot->arena, struct guest *, snapshot->thread_count);
    struct guest **guest = &dry->guests[thread - snapshot->threads];
    if (!*guest && thread->kernel.pc) {
        *guest = ARENA_NEW(&snapshot->arena, struct guest);
        (*guest)->thread = thread;
        if (!read_guest(dry, *guest))
            (*guest)->chain.depth = 0;
    }
    return *guest && (*guest)->chain.depth ? *guest : NULL;
}

size_t guest_find_frame(const struct guest *guest, uint64_t return_address)
{
    size_t frame = guest->chain.depth - 1;
    while (frame && guest->chain.calls[frame].return_address != return_address)
        frame--;
    return frame;
}

/* A register that cannot be had points at zeroes. As a rule it held something of the task that is
 * cut short, and the code that tidies up after that then finds nothing to do. */
static struct run_request request_with(struct guest *guest, const struct registers *registers)
{
    struct run_request request = {
        .thread = {.thread_pointer = guest->thread_pointer, .tid = guest->thread->inner_tid},
        .trapped_takes = TRAPPED_TAKES,
        .cpu_ms = DEFAULT_CPU_MS,
    };
    for (int i = 0; i < REGISTER_COUNT; i++) {
        if (registers_have(registers, i)) {
            request.thread.registers[i] = registers->values[i];
        } else if (REGISTERS_KEPT_BY_CALLS >> i & 1) {
            request.thread.registers[i] = SANDBOX_BLANKS + (uint64_t)(i + 1) * PAGE_BYTES;
            guest->has_lacked_registers = true;
        }
    }
    return request;
}

struct run_request guest_after_call(struct dry_run *dry, struct guest *guest, size_t frame,
                                    unsigned stack)
{
    const struct registers *registers = &guest->chain.registers[frame];
    if ((registers->known & REGISTERS_KEPT_BY_CALLS) != REGISTERS_KEPT_BY_CALLS ||
        !guest->thread_pointer)
        ask_for_registers(dry, guest);
    struct run_request request = request_with(guest, registers);
    request.thread.registers[REGISTER_PC] = guest->chain.calls[frame].return_address;
    uint64_t start = sp_of(guest, frame), end = stack_end(guest);
    if (end - start > LARGEST_FRAMES) /* as when they are on two stacks */
        return request;
    request.frames_start = start;
    request.frames_end = end;
    if (guest->is_on_fiber) /* its scheduler knows where its stack is, and goes on after it */
        return request;
    if (stack != STACK_IN_PLACE)
        request.shift = SANDBOX_STACKS + (uint64_t)stack * SANDBOX_STACK_BYTES -
                        roundup(end, (uint64_t)PAGE_BYTES) - PAGE_BYTES;
    FOR_EACH(value, request.thread.registers, REGISTER_PC)
        if (*value >= start && *value < end)
            *value += request.shift;
    if (frame < guest->startup)
        request.stop_slot = guest_return_slot(guest, guest->startup, &request);
    return request;
}

bool guest_in_wait(struct dry_run *dry, struct guest *guest, struct run_request *request)
{
    ask_for_registers(dry, guest);
    long number = syscall_number(dry->look->target, guest->thread);
    if (!guest->has_all_registers || number < 0)
        return false;
    struct registers registers = guest->chain.registers[0];
    registers.values[REGISTER_PC] = guest->thread->kernel.pc;
    rewind_to_syscall(&registers, number);
    *request = request_with(guest, &registers);
    return true;
}

void request_continue(struct run_request *request, const struct run_result *result)
{
    request->thread = result->thread;
    request->frames_start = request->frames_end = request->stop_slot = 0;
    request->spurious_wake = false;
}

uint64_t guest_return_slot(const struct guest *guest, size_t frame,
                           const struct run_request *request)
{
    return sp_of(guest, frame) - WORD_BYTES + request->shift;
}

bool guest_waits_again(const struct guest *guest, const struct run_request *request,
                       const struct run_result *result)
{
    struct registers wait = {0};
    wait.values[REGISTER_PC] = guest->thread->kernel.pc;
    rewind_to_syscall(&wait, 0);
    return result->end == RUN_WAITS &&
           result->thread.registers[REGISTER_PC] == wait.values[REGISTER_PC] &&
           result->thread.registers[REGISTER_SP] == sp_of(guest, 0) + request->shift;
}

bool run_woke(const struct run_result *result, uint64_t futex)
{
    FOR_EACH(effect, result->effects, result->effect_count)
        if (effect->kind == EFFECT_WOKE && effect->subject == futex)
            return true;
    return false;
}

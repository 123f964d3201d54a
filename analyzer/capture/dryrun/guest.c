#include "capture/dryrun/guest.h"

#include "base/macros.h"
#include "capture/threads/glibc.h"
#include "capture/threads/memory.h"
#include "capture/threads/recorded_waits.h"
#include "capture/threads/syscalls.h"

#include <sys/syscall.h>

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
    if (!stacks_unwind_registers(dry->look->stacks, innermost, copy, &dry->look->snapshot->arena,
                                 &guest->chain) ||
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

struct run_request request_call(struct guest_thread thread, uint64_t function,
                                const uint64_t *arguments, size_t count)
{
    uint64_t slot = set_up_call(thread.registers, function, arguments, count, STOP_ADDRESS);
    return (struct run_request){thread, .stop_slot = slot, .cpu_ms = DEFAULT_CPU_MS,
                                .is_call = true};
}

/* /proc tells a waiting thread's system call, but not what libc keeps in the other registers. A
 * hook leaves a point from which its call can be made again, so a copy does that, and has them when
 * it comes to the same system call. What it wrote on the way is thrown away. */
static bool replay_hooked_call(struct dry_run *dry, const struct thread *thread,
                               struct capture *capture)
{
    const struct record_cache *records = dry->threads->records;
    const struct thread_record *recorded = record_cache_find(records, thread->inner_tid);
    if (!recorded || !recorded->alive || !recorded->slot.wait.restart_depth ||
        recorded->slot.wait.frame - thread->kernel.sp > LARGEST_HOOKED_CALL)
        return false;
    struct guest_thread copy = {.registers[REGISTER_SP] = thread->kernel.sp,
                                .thread_pointer = thread->thread_pointer,
                                .tid = thread->inner_tid};
    uint64_t restart = recorded->slot.wait.frame - recorded->slot.wait.restart_depth;
    struct run_request request =
        request_call(copy, reader_header(records->reader)->restart_wait, &restart, 1);
    request.stop_pc = thread->kernel.pc;

    struct sandbox *sandbox = &dry->replays;
    sandbox->spent_us = dry->sandbox.spent_us;
    sandbox->budget_us = dry->sandbox.budget_us;
    sandbox_reset(sandbox);
    const struct run_result *result = sandbox_run(sandbox, &request);
    dry->sandbox.spent_us = sandbox->spent_us;

    *capture = (struct capture){{.known = REGISTERS_ALL}, .thread_pointer = thread->thread_pointer};
    memcpy(capture->registers.values, result->thread.registers, sizeof capture->registers.values);
    return result->end == RUN_STOPPED_AT_SYSCALL &&
           capture->registers.values[REGISTER_SP] == thread->kernel.sp;
}

/* The frames keep their numbers, or else the answer is of no use. */
static void ask_for_registers(struct dry_run *dry, struct guest *guest)
{
    struct capture capture;
    if (guest->was_asked)
        return;
    guest->was_asked = true;
    if (!replay_hooked_call(dry, guest->thread, &capture) &&
        !thread_table_capture(dry->threads, dry->look->target, guest->thread, &capture))
        return;
    struct guest exact = {guest->thread, .thread_pointer = capture.thread_pointer,
                          .was_asked = true, .has_all_registers = true};
    struct code copy = {capture.stack, capture.stack_size, capture.stack_address};
    if (unwind(dry, &exact, capture.registers, copy) &&
        (!guest->chain.depth || exact.chain.hash == guest->chain.hash)) {
        *guest = exact;
        recognise_fiber(dry, guest);
    }
}

/* glibc keeps a thread's list of robust mutexes in its descriptor, and tells the kernel where. */
static uint64_t known_thread_pointer(struct target *target, const struct thread *thread)
{
    if (thread->thread_pointer)
        return thread->thread_pointer;
    uint64_t descriptor = target_robust_list(target, thread->tid) - GLIBC_ROBUST_LIST_OFFSET;
    return glibc_thread_pointer(target, descriptor);
}

uint64_t guest_thread_pointer(struct dry_run *dry, const struct thread *thread)
{
    struct capture capture;
    uint64_t known = known_thread_pointer(dry->look->target, thread);
    return !known && thread_table_capture(dry->threads, dry->look->target, thread, &capture)
               ? capture.thread_pointer
               : known;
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
    guest->thread_pointer =
        known_thread_pointer(dry->look->target, guest->thread)
            ?: glibc_thread_pointer(dry->look->target,
                                    glibc_thread_above(dry->look->target, stack_end(guest),
                                                       guest->thread->inner_tid));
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
    if ((guest->chain.registers[frame].known & REGISTERS_KEPT_BY_CALLS) !=
            REGISTERS_KEPT_BY_CALLS ||
        !guest->thread_pointer)
        ask_for_registers(dry, guest);
    struct run_request request = request_with(guest, &guest->chain.registers[frame]);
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
    long number = syscall_number(dry->look->target, guest->thread);
    if (number < 0)
        return false;
    ask_for_registers(dry, guest);
    if (!guest->has_all_registers) {
        dry->lacked_registers |= guest->thread->activity == ACTIVITY_BLOCKED &&
                                 dry_run_has_budget(dry) &&
                                 !target_shows_registers(dry->look->target);
        return false;
    }
    struct registers registers = guest->chain.registers[0];
    registers.values[REGISTER_PC] = guest->thread->kernel.pc;
    rewind_to_syscall(&registers, number);
    *request = request_with(guest, &registers);
    request->waits_by_yielding = number == SYS_sched_yield;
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
    uint64_t slot = registers_return_slot(&guest->chain.registers[frame]);
    return slot ? slot + request->shift : 0;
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

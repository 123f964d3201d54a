/* One run of one thread: its start, the tasks that it takes, and its end. */
#include "capture/dryrun/stub/stub.h"
#include "facts/wait.h"

enum {
    /* Without taking a task. Pools spin for microseconds before they sleep. */
    SPIN_TICKS = 5,
    SPIN_SYSCALLS = 4096,
    SPIN_LOOP_BYTES = 256,
    SPIN_PROBE_STEPS = 128, /* for two laps of a spin; see spins.c */
    /* A task gets this far before it is taken to have blocked. */
    TASK_TICKS = 6,
    TASK_EXPIRIES = 32,
    /* A loop may pause between tasks. One that goes on sleeping is idle. */
    LOOP_SLEEPS = 3,
    /* With `skips_fruitless`, so many tasks of a function in a row speak for the rest. */
    FRUITLESS_TASKS = 2,
};

static struct {
    bool in_progress;
    ucontext_t *trapped; /* the guest, while a signal handler runs; or NULL */
    long syscall;        /* that it trapped on, or -1 */
    size_t patched;
    uint8_t calls[MOST_DISPATCH_CALLS][LONGEST_INSTRUCTION]; /* that the patches have replaced */
    uint32_t trapped_takes;         /* once the dispatch counts by itself; else 0 */
    uint32_t last_abandoned;        /* the number of that task */
    bool runs_freely;               /* the dispatch is no longer trapped, and takes go unseen */
    uint64_t stop_return;           /* what the stop slot held */
    uint64_t loop[GUEST_REGISTERS]; /* as they are after the task in hand; sp is 0 for none */
    unsigned ticks, probe_ticks;
    /* Of each of the result's targets, how many tasks in a row have had no effect. */
    uint32_t fruitless[MOST_TARGETS];
    uint32_t *in_hand; /* the one of those that the latest task counts in; or NULL */
    struct {
        unsigned ticks, syscalls, expiries, steps, refusals, probe_steps_left;
    } since_take;
} run;

static uint64_t *guest(int number)
{
    return saved_register(run.trapped, number);
}

static void save_guest(uint64_t registers[static GUEST_REGISTERS])
{
    for (int i = 0; i < GUEST_REGISTERS; i++)
        registers[i] = *guest(i);
}

static _Noreturn void resume_at(const uint64_t registers[static GUEST_REGISTERS])
{
    run.trapped = NULL;
    jump_to_guest(registers);
}

bool run_is_in_task(void)
{
    uint64_t sp = run.loop[GUEST_SP];
    if (!sp || !run.trapped)
        return false;
    FOR_EACH(call, request.dispatch, MOST_DISPATCH_CALLS)
        if (call->start && is_inside_call(run.trapped, sp, call->end))
            return true;
    return false;
}

static _Noreturn void skip_task(void)
{
    static uint64_t registers[GUEST_REGISTERS];
    copy_bytes(registers, run.loop, sizeof registers);
    run.loop[GUEST_SP] = 0;
    fill_bytes(&run.since_take, 0, sizeof run.since_take);
    resume_at(registers);
}

static size_t size_of(const struct call_instruction *call)
{
    return MIN(call->end - call->start, LONGEST_INSTRUCTION);
}

static void undo_patches(void)
{
    for (; run.patched; run.patched--) {
        const struct call_instruction *call = &request.dispatch[run.patched - 1];
        memory_patch(call->start, run.calls[run.patched - 1], size_of(call));
    }
}

static void patch_dispatch(bool counts)
{
    undo_patches();
    for (; run.patched < MOST_DISPATCH_CALLS && request.dispatch[run.patched].start;
         run.patched++) {
        const struct call_instruction *call = &request.dispatch[run.patched];
        for (size_t i = 0; i < size_of(call); i++)
            run.calls[run.patched][i] =
                counts ? counting_code(i, size_of(call)) : breakpoint_code(i);
        memory_patch(call->start, run.calls[run.patched], size_of(call));
    }
}

static void undo_traps(void)
{
    undo_patches();
    if (run.stop_return && *(uint64_t *)request.stop_slot == STOP_ADDRESS)
        *(uint64_t *)request.stop_slot = run.stop_return;
}

static _Noreturn void end_run(enum run_end end)
{
    if (!run.in_progress) { /* what follows has faulted, or has been probed for a lock */
        locks_end_probe();
        send_result();
    }
    run.in_progress = false;
    result->end = end;
    result->cpu_ms = run.ticks * TICK_MS;
    result->thread = request.thread;
    if (run.trapped)
        save_guest(result->thread.registers);
    if (end == RUN_OVER_BUDGET && request.mode == DISPATCH_SKIP && result->takes > 1)
        result->changed_words = memory_changed_words();
    undo_traps();
    for (int i = 0; i < WATCHED_SLOTS && request.watched_sps[i]; i++)
        result->watched_words[i] =
            return_address_below(result->thread.registers, request.watched_sps[i]);
    if (end == RUN_WAITS)
        locks_begin_probe();
    send_result();
}

_Noreturn void run_give_up(enum run_end end)
{
    bool abandons = request.mode == DISPATCH_ABANDON || request.mode == DISPATCH_STEP;
    if (run.in_progress && abandons && end != RUN_OVER_BUDGET && run_is_in_task()) {
        if (run.runs_freely)
            end_run(RUN_LOST);
        run.last_abandoned = result->takes;
        skip_task();
    }
    end_run(end);
}

void run_note(enum effect_kind kind, uint64_t subject)
{
    enum { RECENT = 8 };
    uint32_t count = MIN(result->effect_count, MOST_EFFECTS);
    for (uint32_t i = count; kind < EFFECT_TOOK && i && count - i < RECENT; i--)
        if (result->effects[i - 1].kind == kind && result->effects[i - 1].subject == subject)
            return;
    if (run.in_hand)
        *run.in_hand = 0;
    if (count < MOST_EFFECTS)
        result->effects[result->effect_count++] =
            (struct effect){subject, kind, run_is_in_task(), run.since_take.refusals > 0};
}

void run_note_thread(int32_t tid, uint64_t sp, uint64_t thread_pointer)
{
    struct guest_thread *thread = &result->new_thread;
    save_guest(thread->registers);
    thread->registers[GUEST_SP] = sp;
    thread->registers[GUEST_RESULT] = 0;
    thread->thread_pointer = thread_pointer;
    thread->tid = tid;
}

static bool may_expire(enum guest_wait wait)
{
    if (run_is_in_task())
        return run.since_take.expiries < TASK_EXPIRIES;
    if (request.most_expiries)
        return result->expiries < request.most_expiries;
    return wait == GUEST_SLEEP && run.since_take.expiries < LOOP_SLEEPS;
}

void run_wait(enum guest_wait wait, uint64_t object, int64_t timeout_ns)
{
    if (timeout_ns <= 0)
        return;
    bool expires = timeout_ns < ENDLESS_TIMEOUT_S * INT64_C(1000000000);
    if (expires && may_expire(wait)) {
        bool is_pause = !run_is_in_task() && !request.most_expiries;
        if (!is_pause && !request.frozen_clock)
            clock_advance(timeout_ns);
        result->expiries++;
        run.since_take.expiries++;
        run.since_take.syscalls = run.since_take.ticks = 0;
        if (run_is_in_task() || !request.horizon_ns || result->elapsed_ns < request.horizon_ns)
            return;
    }
    result->wait = wait;
    result->wait_object = object;
    result->wait_expires = expires;
    *guest(GUEST_PC) -= SYSCALL_BYTES;
    *guest(GUEST_SYSCALL) = run.syscall;
    run_give_up(RUN_WAITS);
}

long run_refuse(int error)
{
    if (!run_is_in_task() && !request.most_expiries && !request.is_call)
        end_run(RUN_UNSUPPORTED);
    if (run.runs_freely) /* nothing would tell which effects are in doubt */
        end_run(RUN_LOST);
    result->was_refused = true;
    run.since_take.refusals++;
    return -error;
}

void run_doubt(void)
{
    if (run_is_in_task())
        run_refuse(0);
}

static uint64_t target_of(const struct call_instruction *call)
{
    uint64_t address = call->offset;
    if (call->base < GUEST_REGISTERS)
        address += *guest(call->base);
    if (call->index < GUEST_REGISTERS)
        address += *guest(call->index) * call->scale;
    return call->through_memory ? *(const uint64_t *)address : address;
}

static void make_call(const struct call_instruction *call, uint64_t target)
{
    enter_call(run.trapped, call->end);
    *guest(GUEST_PC) = target;
}

/* A task is as a rule given an object of its own, or a copy of one on the stack. */
static uint64_t hash_task(uint64_t target)
{
    enum { CLOSURE_BYTES = 16, LARGEST_FRAMES = 1 << 16 };
    uint64_t argument = *guest(GUEST_FIRST_ARGUMENT), hash = hash_number(HASH_SEED, target);
    if (argument - *guest(GUEST_SP) < LARGEST_FRAMES)
        return hash_bytes(hash, (const void *)argument, CLOSURE_BYTES);
    return hash_number(hash, argument);
}

static void count_take(uint64_t target)
{
    if (!result->takes++)
        result->first_task = hash_task(target);
    run.in_hand = NULL;
    FOR_EACH(known, result->targets, MOST_TARGETS) {
        if (!known->count || known->address == target) {
            *known = (struct task_target){target, known->count + 1};
            run.in_hand = &run.fruitless[known - result->targets];
            return;
        }
    }
}

static void take_task(const struct call_instruction *call)
{
    *guest(GUEST_PC) = call->start;
    uint64_t target = target_of(call);
    if (run_is_in_task()) { /* it runs other tasks while it waits */
        make_call(call, target);
        return;
    }
    if (request.mode == DISPATCH_STOP)
        end_run(RUN_STOPPED_AT_TASK);
    if (result->takes == request.most_takes || run.ticks * TICK_MS > request.cpu_ms)
        end_run(RUN_OVER_BUDGET);
    count_take(target);
    clock_restart_pace();
    save_guest(run.loop);
    run.loop[GUEST_PC] = call->end;
    run.loop[GUEST_RESULT] = 0;
    if (CAN_LEAVE_UNTRAPPED && request.mode == DISPATCH_SKIP &&
        result->takes > request.trapped_takes) {
        run.trapped_takes = result->takes;
        patch_dispatch(true);
        start_counter();
    }
    if (request.mode == DISPATCH_SKIP ||
        (request.skips_fruitless && run.in_hand && (*run.in_hand)++ >= FRUITLESS_TASKS))
        skip_task();
    fill_bytes(&run.since_take, 0, sizeof run.since_take);
    make_call(call, target);
    if (CAN_LEAVE_UNTRAPPED && request.mode == DISPATCH_ABANDON &&
        result->takes - run.last_abandoned > request.trapped_takes) {
        run.runs_freely = true;
        undo_patches();
    }
    if (request.mode == DISPATCH_STEP) {
        run_note(EFFECT_TOOK, target);
        if (!CAN_STEP)
            skip_task();
        start_stepping(run.trapped);
    }
}

static void step(void)
{
    unsigned *left = &run.since_take.probe_steps_left;
    if (request.mode != DISPATCH_STEP || !run.loop[GUEST_SP])
        spins_note_step(run.trapped, !*left || !--*left);
    else if (*guest(GUEST_SP) >= run.loop[GUEST_SP] || run.since_take.steps++ == STEPS_PER_TASK)
        skip_task();
    else
        run_note(EFFECT_STEPPED, *guest(GUEST_PC));
}

static void catch_up_with_counter(void)
{
    uint32_t takes = run.trapped_takes + read_counter(run.trapped);
    if (!run.trapped_takes || takes <= result->takes)
        return;
    result->takes = takes;
    fill_bytes(&run.since_take, 0, sizeof run.since_take);
    clock_restart_pace();
    if (takes > request.most_takes)
        end_run(RUN_OVER_BUDGET);
}

static void tick(void)
{
    bool is_over_budget = ++run.ticks * TICK_MS > request.cpu_ms;
    bool spins = ++run.since_take.ticks > (run_is_in_task() ? TASK_TICKS : SPIN_TICKS);
    /* Tasks that spin as a rule do so in one place, and only the first gets its full time there. */
    static uint64_t spin_pc;
    if (run_is_in_task() && request.mode == DISPATCH_ABANDON) {
        spin_pc = spins ? *guest(GUEST_PC) : spin_pc;
        spins = *guest(GUEST_PC) - (spin_pc - SPIN_LOOP_BYTES) < 2UL * SPIN_LOOP_BYTES;
    }
    if (is_over_budget)
        end_run(run.runs_freely && spins ? RUN_LOST : RUN_OVER_BUDGET);
    if (run.runs_freely || request.is_call)
        return;
    if (spins)
        run_give_up(RUN_SPINS);
    /* Stepping is slow, and in a long queue a first tick as a rule only falls between two tasks. */
    unsigned probe_tick = result->takes > TRAPPED_TAKES ? 2 : 1;
    if (CAN_STEP && run.since_take.ticks == probe_tick && !run_is_in_task()) {
        run.since_take.probe_steps_left = SPIN_PROBE_STEPS;
        spins_begin_probe(run.trapped);
    }
}

static void answer_syscall(long number)
{
    uint64_t arguments[6];
    if (*guest(GUEST_PC) == request.stop_pc)
        end_run(RUN_STOPPED_AT_SYSCALL);
    if (run.runs_freely)
        clock_restart_pace();
    else if (++run.since_take.syscalls > SPIN_SYSCALLS)
        run_give_up(RUN_SPINS);
    run.syscall = number;
    run.since_take.probe_steps_left = 0; /* the answer may be another next time */
    get_syscall_arguments(run.trapped, arguments);
    *guest(GUEST_RESULT) = syscalls_answer(number, arguments);
}

static void fault(uint64_t address)
{
    if ((run.stop_return || request.is_call) && run.trapped && *guest(GUEST_PC) == STOP_ADDRESS) {
        *guest(GUEST_PC) = plain_code_address(run.stop_return);
        end_run(RUN_RETURNED);
    }
    bool may_compile = request.is_call && run.trapped;
    if (!memory_fetch(address) && !(may_compile && memory_open_code(address, *guest(GUEST_PC))))
        run_give_up(RUN_CRASHED);
    run.since_take.ticks = 0; /* the time went to copying */
}

static const struct call_instruction *dispatch_at(uint64_t address)
{
    FOR_EACH(call, request.dispatch, run.patched)
        if (call->start == address)
            return call;
    return NULL;
}

static bool is_own_code(uint64_t pc)
{
    return pc >= SANDBOX_BASE && pc < SANDBOX_BACKUPS;
}

/* Whether the signal says only that the guest has returned from a function. */
static bool completes_return(ucontext_t *context, int signal)
{
    if (!leave_call(context, signal))
        return forgive_signature(context, signal);
    if (*saved_register(context, GUEST_SP) >= run.loop[GUEST_SP])
        run.loop[GUEST_SP] = 0;
    return true;
}

void run_handle_signal(int signal, siginfo_t *info, void *context)
{
    if (completes_return(context, signal))
        return;
    uint64_t pc = *saved_register(context, GUEST_PC);
    bool from_guest = !is_own_code(pc);
    if (from_guest && locks_are_probing()) {
        /* One tick may come at any time. */
        bool is_first_tick = signal == SIGPROF && !run.probe_ticks++;
        if (!is_first_tick && !locks_probe_goes_on(signal, (uint64_t)info->si_addr))
            end_run(RUN_WAITS);
        return;
    }
    if (from_guest) {
        run.trapped = context;
        catch_up_with_counter();
    }
    if (signal == SIGSEGV) {
        fault((uint64_t)info->si_addr);
    } else if (signal == SIGPROF) {
        if (from_guest)
            tick();
        else
            run.ticks++;
    } else if (signal == SIGSYS && from_guest) {
        answer_syscall(info->si_syscall);
    } else if (signal == SIGTRAP && info->si_code == TRAP_TRACE && from_guest) {
        step();
    } else if (signal == SIGTRAP && dispatch_at(pc - BREAKPOINT_ADVANCE)) {
        take_task(dispatch_at(pc - BREAKPOINT_ADVANCE));
    } else {
        run_give_up(RUN_CRASHED);
    }
    if (from_guest)
        run.trapped = NULL;
}

_Noreturn void run_begin(void)
{
    fill_bytes(&run, 0, sizeof run);
    run.in_progress = true;
    clock_restart_pace();
    memory_restore_frames(request.frames_start, request.frames_end, request.shift);
    patch_dispatch(false);
    if (request.stop_slot) {
        run.stop_return = *(uint64_t *)request.stop_slot;
        *(uint64_t *)request.stop_slot = STOP_ADDRESS;
    }
    set_thread_pointer(request.thread.thread_pointer);
    resume_at(request.thread.registers);
}

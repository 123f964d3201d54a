#include "capture/runtimes/go/plans.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "capture/runtimes/go/machine.h"
#include "capture/runtimes/pattern.h"

#include <libiberty/libiberty.h>

enum { LARGEST_FUNCTION = 1 << 16, MOST_PATHS = 512, MOST_STEPS = 128, MOST_SLOTS = 32 };
/* A function that only takes or gives back something is small, and is called soon. It may be
 * behind a closure and the wrapper that the compiler makes for `defer`. */
enum { LARGEST_HELPER = 640, MOST_HELPERS = 12, DEEPEST_HELPER = 3 };

/* A closure's first variable has a base of its own, as a closure may be yet to be made. */
enum base { BASE_UNKNOWN, BASE_ZERO, BASE_SP, BASE_ARGUMENT, BASE_CLOSURE, BASE_CAPTURED, BASES };

/* `base` plus the first offset; then, for each load, the word there plus the next offset. */
struct value {
    uint8_t base, loads;
    uint64_t offsets[4];
};

struct step {
    enum go_action action;
    struct value object, callee, closure, captured; /* a call's object is its first argument */
    uint64_t pc;
    bool loops, discards;
};

/* One way through the function, with what it has stored in its frame so far. */
struct path {
    uint64_t pc;
    struct value registers[GO_REGISTERS];
    struct slot {
        uint64_t offset;
        struct value value;
    } slots[MOST_SLOTS];
    size_t stores;
};

struct walk {
    struct go_program *go;
    struct code function;
    struct path paths[MOST_PATHS];
    struct step steps[MOST_STEPS];
    size_t path_count, step_count, helpers;
    bool starts_goroutine;
    /* For each instruction that was reached: where it leads, counted from 1. */
    struct place {
        bool was_reached, leads_back;
        uint32_t next, target;
    } places[];
};

static struct value plus(struct value value, uint64_t offset)
{
    value.offsets[value.loads] += offset;
    return value;
}

static struct value load(const struct path *path, struct value address)
{
    if (address.base == BASE_CLOSURE && !address.loads && *address.offsets == WORD_BYTES)
        return (struct value){.base = BASE_CAPTURED};
    size_t known = address.base == BASE_SP && !address.loads ? MIN(path->stores, MOST_SLOTS) : 0;
    for (size_t age = 1; age <= known; age++)
        if (path->slots[(path->stores - age) % MOST_SLOTS].offset == *address.offsets)
            return path->slots[(path->stores - age) % MOST_SLOTS].value;
    return ++address.loads < COUNT_OF(address.offsets) ? address : (struct value){0};
}

static struct value value_of(const struct path *path, struct go_operand operand)
{
    if (!operand.is_known)
        return (struct value){0};
    struct value base =
        operand.base < 0 ? (struct value){.base = BASE_ZERO} : path->registers[operand.base];
    return operand.is_memory ? load(path, plus(base, operand.offset)) : plus(base, operand.offset);
}

/* -1 if it is not a constant. */
static int64_t constant(struct value value)
{
    return value.base == BASE_ZERO && !value.loads ? (int64_t)*value.offsets : -1;
}

static void execute(struct path *path, struct go_instruction instruction)
{
    struct value value = value_of(path, instruction.from);
    bool stores = instruction.to.is_memory;
    instruction.to.is_memory = false;
    struct value address = value_of(path, instruction.to);
    for (int i = 0; i < GO_REGISTERS; i++)
        if (instruction.spoiled >> i & 1)
            path->registers[i] = (struct value){0};
    if (instruction.words && !stores)
        path->registers[instruction.to.base] = value;
    stores &= address.base == BASE_SP && !address.loads;
    for (int i = 0; stores && i < instruction.words; i++, address = plus(address, WORD_BYTES))
        path->slots[path->stores++ % MOST_SLOTS] = (struct slot){*address.offsets, value};
}

static void add_step(struct walk *walk, struct step step)
{
    if (walk->step_count < MOST_STEPS)
        walk->steps[walk->step_count++] = step;
}

/* The cases are pairs of a channel and the address of a value, with the sends first. */
static void add_select(struct walk *walk, const struct path *path)
{
    int64_t sends = constant(path->registers[GO_SEND_COUNT]);
    int64_t receives = constant(path->registers[GO_RECEIVE_COUNT]);
    if (sends < 0 || receives < 0 || constant(path->registers[GO_MAY_BLOCK]) == 0)
        return;
    for (int i = 0; i < MIN(sends, MOST_SLOTS) + MIN(receives, MOST_SLOTS); i++) {
        struct value pair = plus(path->registers[GO_FIRST_ARGUMENT], 2 * i * WORD_BYTES);
        bool discards = load(path, plus(pair, WORD_BYTES)).base != BASE_SP;
        enum go_action action = i < sends ? ACTION_SEND : ACTION_RECEIVE;
        add_step(walk,
                 (struct step){action, load(path, pair), .pc = path->pc, .discards = discards});
    }
}

/* Locks are inlined, so they show by the calls that they make when they are contended. False if
 * the path ends here: there is always another way round a write barrier, which keeps registers. */
static bool add_call(struct walk *walk, const struct path *path, struct value callee)
{
    const struct go_site *site = go_site_at(walk->go, constant(callee));
    const char *name = site ? site->name : "";
    struct value first = path->registers[GO_FIRST_ARGUMENT],
                 second = path->registers[GO_SECOND_ARGUMENT];
    struct step step = {ACTION_CALL, first, callee, path->registers[GO_CLOSURE], .pc = path->pc};
    step.captured = load(path, plus(step.closure, WORD_BYTES));
    step.discards = constant(second) == 0;
    uint64_t readers = go_offset(walk->go, RW_READER_SEMAPHORE);
    walk->starts_goroutine |= matches(name, "runtime.newproc");
    if (matches(name, "runtime.@(morestack*|gcWriteBarrier*|?(go)[pP]anic*|throw)"))
        return false;
    if (matches(name, "runtime.selectgo"))
        add_select(walk, path);
    else if (matches(name, "runtime.chanrecv[12]"))
        step.action = ACTION_RECEIVE;
    else if (matches(name, "runtime.@(chansend1|closechan)"))
        step.action = ACTION_SEND;
    else if (matches(name, "?(internal/)sync.*Mutex).@(lockSlow|Lock)"))
        step.action = ACTION_LOCK;
    else if (matches(name, "?(internal/)sync.*Mutex).@(unlockSlow|rUnlockSlow|?(R)Unlock)"))
        step.action = ACTION_UNLOCK;
    else if (matches(name, "sync.*WaitGroup).Add"))
        step.action = *second.offsets == UINT64_MAX ? ACTION_UNLOCK : ACTION_LOCK;
    else if (matches(name, "sync.runtime_Semacquire?(RW)Mutex?(R)"))
        step = (struct step){ACTION_LOCK, plus(first, -readers), .pc = path->pc};

    bool is_helper = site && !matches(name, "runtime.*") &&
                     site->function.end - site->function.start <= LARGEST_HELPER;
    if (step.action != ACTION_CALL ||
        (site ? is_helper && walk->helpers++ < MOST_HELPERS : callee.base))
        add_step(walk, step);
    return true;
}

/* NULL outside the function. */
static struct place *place_at(struct walk *walk, uint64_t pc)
{
    uint64_t offset = pc - walk->function.address;
    return offset < walk->function.size ? &walk->places[offset] : NULL;
}

static void fork_path(struct walk *walk, const struct path *path, uint64_t pc, uint32_t *edge)
{
    const struct place *place = place_at(walk, pc);
    *edge = place ? place - walk->places + 1 : 0;
    if (place && !place->was_reached && walk->path_count < MOST_PATHS) {
        walk->paths[walk->path_count] = *path;
        walk->paths[walk->path_count++].pc = pc;
    }
}

/* Up to the next branch. Both ways from there wait their turn, so that nearer steps come first. */
static void follow(struct walk *walk, struct path *path)
{
    for (struct place *place; (place = place_at(walk, path->pc)) && !place->was_reached;) {
        size_t offset = place - walk->places;
        struct code rest = {walk->function.bytes + offset, walk->function.size - offset, path->pc};
        struct go_instruction instruction = go_decode(&rest);
        struct value target = value_of(path, instruction.from);
        place->was_reached = true;
        path->pc = rest.address;
        if (instruction.flow == FLOW_END ||
            (instruction.flow == FLOW_CALL && !add_call(walk, path, target)))
            return;
        if (instruction.flow == FLOW_BRANCH) {
            fork_path(walk, path, path->pc, &place->next);
            fork_path(walk, path, constant(target), &place->target);
            return;
        }
        execute(path, instruction);
        /* Of the jumps through a table, as for a switch, only the first case is followed. */
        if (instruction.flow == FLOW_JUMP && constant(target) >= 0)
            path->pc = constant(target);
        place->next = place_at(walk, path->pc) ? path->pc - walk->function.address + 1 : 0;
    }
}

static void mark_loops(struct walk *walk, uint64_t start)
{
    enum { DEEPEST_NESTING = 16 };
    struct place *places = walk->places;
    bool changed = place_at(walk, start) && (place_at(walk, start)->leads_back = true);
    for (int pass = 0; changed && pass < DEEPEST_NESTING; pass++) {
        changed = false;
        for (struct place *place = places + walk->function.size; place-- > places;)
            if (!place->leads_back && ((place->next && places[place->next - 1].leads_back) ||
                                       (place->target && places[place->target - 1].leads_back)))
                changed = place->leads_back = true;
    }
    FOR_EACH(step, walk->steps, walk->step_count) {
        step->loops = place_at(walk, step->pc) && place_at(walk, step->pc)->leads_back;
        /* A function that takes a permit and starts a goroutine takes it for that goroutine. */
        step->object.base *= !(step->action == ACTION_SEND && walk->starts_goroutine);
    }
}

static void find_steps(struct go_program *go, struct go_site *site)
{
    size_t size = MIN(site->function.end - site->function.start, LARGEST_FUNCTION);
    size *= site->function.start % GO_INSTRUCTION_UNIT == 0; /* a damaged table may say anything */
    SCOPED_FREE uint8_t *code = xmalloc(size);
    SCOPED_FREE struct walk *walk = xmalloc(sizeof *walk + size * sizeof(struct place));
    go_read(go, site->function.start, code, size);
    memset(walk->places, 0, size * sizeof(struct place));
    walk->go = go;
    walk->function = (struct code){code, size, site->function.start};
    walk->step_count = walk->helpers = walk->starts_goroutine = 0;
    walk->path_count = 1;
    walk->paths[0] = (struct path){site->pc, .registers[REGISTER_SP].base = BASE_SP};
    /* These are given only for a call, and so stay unknown in a frame that is returned to. */
    walk->paths[0].registers[GO_FIRST_ARGUMENT].base = BASE_ARGUMENT;
    walk->paths[0].registers[GO_CLOSURE].base = BASE_CLOSURE;
    for (size_t i = 0; i < walk->path_count; i++)
        follow(walk, &walk->paths[i]);
    mark_loops(walk, site->pc);
    site->step_count = walk->step_count;
    site->steps =
        obstack_copy(&go->arena.blocks, walk->steps, site->step_count * sizeof *walk->steps);
}

/* A base of 0 is one that is not known, as the stack pointer of a call that is yet to be made. */
static uint64_t evaluate(struct go_program *go, struct value value, const uint64_t bases[BASES])
{
    uint64_t result =
        bases[value.base] || value.base == BASE_ZERO ? bases[value.base] + *value.offsets : 0;
    for (int i = 0; i < value.loads && result; i++) {
        result = go_word(go, result);
        result += result ? value.offsets[i + 1] : 0;
    }
    return result;
}

/* `call` is the step of the frame itself by which a helper is reached; or NULL. A call by name is
 * followed to the helper, and from there only to what that defers. */
static void add_deeds(struct go_program *go, struct go_site *site, const uint64_t bases[BASES],
                      const struct step *call, int depth, struct go_deeds *deeds)
{
    if (!site || go->reads_left < 0 ||
        (call && site->function.end - site->function.start > LARGEST_HELPER))
        return;
    if (!site->steps)
        find_steps(go, site);
    bool is_helper =
        depth == DEEPEST_HELPER - 1 && constant(call->callee) >= 0 && call->closure.base != BASE_SP;
    FOR_EACH(step, site->steps, site->step_count) {
        const struct step *own = call ?: step;
        /* What a loop calls through a variable is its next task, and not yet known. */
        bool is_task = step->loops && constant(step->callee) < 0;
        if (step->action != ACTION_CALL && deeds->count < COUNT_OF(deeds->list)) {
            uint64_t object = evaluate(go, step->object, bases);
            deeds->list[deeds->count++] =
                (struct go_deed){step->action, object, own->pc, own->loops, step->discards};
        } else if (step->action == ACTION_CALL && depth && !is_task &&
                   (!is_helper || step->closure.base == BASE_SP)) {
            uint64_t inner[BASES] = {[BASE_ARGUMENT] = evaluate(go, step->object, bases),
                                     [BASE_CLOSURE] = evaluate(go, step->closure, bases),
                                     [BASE_CAPTURED] = evaluate(go, step->captured, bases)};
            add_deeds(go, go_site_at(go, evaluate(go, step->callee, bases)), inner, own, depth - 1,
                      deeds);
        }
    }
}

void go_foresee(struct go_program *go, struct go_site *site, uint64_t sp, bool follows_calls,
                struct go_deeds *deeds)
{
    const uint64_t bases[BASES] = {[BASE_SP] = sp};
    deeds->count = 0;
    add_deeds(go, site->is_runtime ? NULL : site, bases, NULL, follows_calls * DEEPEST_HELPER,
              deeds);
}

void go_foresee_deferred(struct go_program *go, uint64_t g, struct go_deeds *deeds)
{
    deeds->count = 0;
    uint64_t defer = go_get(go, g, G_DEFER);
    for (int i = 0; defer && i < MOST_STEPS; i++, defer = go_get(go, defer, DEFER_NEXT)) {
        uint64_t at = go_get(go, defer, DEFER_CLOSURE);
        uint64_t bases[BASES] = {[BASE_CLOSURE] = at, [BASE_CAPTURED] = go_word(go, at + 8)};
        add_deeds(go, go_site_at(go, go_word(go, at)), bases, &(struct step){0}, DEEPEST_HELPER - 1,
                  deeds);
    }
}

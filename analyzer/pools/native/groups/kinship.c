#include "pools/native/groups/kinship.h"

#include "base/hash.h"
#include "base/macros.h"
#include "threads/memory.h"

#include <ctype.h>
#include <stdlib.h>

struct entry {
    uint64_t key;
    const void *value;
    UT_hash_handle hh;
};

static const void **slot_of(struct arena *arena, struct entry **table, uint64_t key)
{
    struct entry *entry;
    HASH_FIND(hh, *table, &key, sizeof key, entry);
    if (!entry) {
        entry = ARENA_NEW(arena, struct entry);
        entry->key = key;
        HASH_ADD(hh, *table, key, sizeof key, entry);
    }
    return &entry->value;
}

static uint64_t hash_name(const struct thread *thread)
{
    uint64_t hash = HASH_SEED;
    for (const char *at = thread->name; at && *at; at++)
        if (isalpha((unsigned char)*at))
            hash = hash_bytes(hash, at, 1);
    return hash;
}

static const struct anatomy *dissect(struct look_context *look, struct entry **known,
                                     const struct stack *stack)
{
    struct arena *arena = &look->snapshot->arena;
    const void **slot = slot_of(arena, known, (uintptr_t)stack);
    if (!*slot) {
        struct anatomy *anatomy = ARENA_NEW(arena, struct anatomy);
        *slot = anatomy;
        if (!anatomy_of(look, stack, anatomy))
            anatomy->loop = NULL;
    }
    const struct anatomy *anatomy = *slot;
    return anatomy->loop ? anatomy : NULL;
}

static uint64_t family_of_loop(const struct relative *relative)
{
    const struct frame *loop = relative->anatomy->loop;
    uint64_t hash = hash_text(hash_name(relative->thread), loop->module);
    /* A compiler may split a function in two, but it leaves both parts the name. */
    bool telling = loop->function && !strchr(loop->function, '<');
    return telling ? hash_text(hash, loop->function) : hash_number(hash, relative->anatomy->entry);
}

static void read_clues(struct target *target, struct relative *relative,
                       const struct relative *previous)
{
    uint64_t *clues = relative->clues;
    size_t size = (CLUES - 1) * sizeof *clues;
    clues[0] = relative->member->birth.argument;
    if (previous && previous->clues[0] == clues[0])
        memcpy(clues + 1, previous->clues + 1, size);
    else if (memory_may_be_pointer(clues[0]) && !target_read(target, clues[0], clues + 1, size))
        memset(clues + 1, 0, size);
}

/* A wrapper starts all kinds of thread: the code that its argument points at tells which. */
static uint64_t hash_birth(struct target *target, const struct relative *relative, bool wrapped)
{
    uint64_t hash = hash_number(hash_name(relative->thread), relative->member->birth.routine);
    if (!wrapped)
        return hash;
    const uint64_t *words = relative->clues;
    for (size_t i = 1; i < CLUES; i++) {
        const struct mapping *mapping = memory_mapping_at(target, words[i]);
        bool vtable = i == 1 && mapping && *mapping->path == '/';
        if (vtable || (mapping && mapping->executable))
            return hash_number(hash, words[i]);
    }
    return hash_number(hash, 0);
}

/* A running thread has no stack to show. It goes with a thread that was started in the same way. */
static void place_running(struct look_context *look, struct relative *relatives, size_t count)
{
    struct arena *arena = &look->snapshot->arena;
    struct entry *births = NULL;
    FOR_EACH(relative, relatives, count)
        if (relative->anatomy && relative->member->birth.routine)
            *slot_of(arena, &births,
                     hash_birth(look->target, relative, relative->anatomy->wrapped)) = relative;
    FOR_EACH(relative, relatives, count) {
        for (int wrapped = 0; wrapped <= 1 && !relative->family && !relative->anatomy; wrapped++) {
            const struct relative *sibling =
                *slot_of(arena, &births, hash_birth(look->target, relative, wrapped));
            relative->family = sibling ? sibling->family : 0;
        }
    }
    HASH_CLEAR(hh, births);
}

static int compare_relatives(const void *left, const void *right)
{
    const struct relative *a = left, *b = right;
    if (a->family != b->family)
        return a->family < b->family ? -1 : 1;
    return (a->thread > b->thread) - (a->thread < b->thread);
}

size_t kinship_family_size(const struct relative *relatives, size_t count)
{
    size_t size = 1;
    while (size < count && relatives[size].family == relatives->family)
        size++;
    return size;
}

/* Whether the threads were started in batches, each with a pointer of its own in this place. */
static bool tells_pools_apart(struct arena *arena, const struct relative *family, size_t count,
                              size_t place)
{
    struct entry *seen = NULL;
    size_t batches = 0, singles = 0, i = 0;
    for (; i < count && family[i].clues[place] > UINT16_MAX; i++) {
        uint64_t pointer = family[i].clues[place];
        if (i > 0 && pointer == family[i - 1].clues[place])
            continue;
        const void **slot = slot_of(arena, &seen, pointer);
        if (*slot || !memory_may_be_pointer(pointer))
            break;
        *slot = family;
        batches++;
        singles += i + 1 == count || family[i + 1].clues[place] != pointer;
    }
    HASH_CLEAR(hh, seen);
    return i == count && batches > 1 && singles <= batches / 2;
}

/* Two pools of one class differ only in the object that their workers were given. */
static void split_by_object(struct look_context *look, struct relative *family, size_t size)
{
    for (size_t place = 0; place < CLUES; place++) {
        if (!tells_pools_apart(&look->snapshot->arena, family, size, place))
            continue;
        for (size_t i = 0; i < size; i++)
            family[i].family = hash_number(family[i].family, family[i].clues[place]);
        return;
    }
}

/* The main thread is a worker if it has gone into the loop that others were started in. */
static void place_main(struct look_context *look, struct relative *main,
                       const struct relative *others, size_t count)
{
    const struct stack *stack = main->thread->stack;
    main->family = main->member->tie = 0;
    for (size_t depth = stack->depth; depth; depth--) {
        const struct frame *frame = &stack->frames[depth - 1];
        uint64_t entry = frame->inlined ? 0 : stacks_call_shape(look->stacks, frame).entry;
        FOR_EACH(other, others, entry ? count : 0) {
            if (other == main || !other->anatomy || other->anatomy->entry != entry ||
                other->anatomy->loop->module != frame->module)
                continue;
            struct stack *inner = ARENA_NEW(&look->snapshot->arena, struct stack);
            struct anatomy *anatomy = ARENA_NEW(&look->snapshot->arena, struct anatomy);
            *inner = (struct stack){stack->frames, depth};
            if (anatomy_of(look, inner, anatomy)) {
                main->anatomy = anatomy;
                main->family = main->member->tie = other->family;
            }
            return;
        }
    }
}

/* The threads of one Asio scheduler are a pool, from wherever they have called it. */
static uint64_t scheduler_of(struct look_context *look, const struct relative *relative)
{
    return relative->anatomy->runs_asio ? containers_find_scheduler(look->target, relative->thread,
                                                                    relative->member->birth.self)
                                        : 0;
}

static size_t find_relatives(struct roster *roster, struct look_context *look,
                             struct relative *relatives)
{
    struct entry *anatomies = NULL;
    struct relative *main = NULL;
    size_t count = 0;
    FOR_EACH(thread, look->snapshot->threads, look->snapshot->thread_count) {
        if (thread->pool || thread->managed)
            continue;
        struct relative *relative = &relatives[count++];
        struct member *member = roster_member(roster, thread);
        *relative = (struct relative){.thread = thread, .member = member};
        relative->anatomy = dissect(look, &anatomies, look_stack(look, thread));
        motion_observe(&member->motion, look, thread, member->birth.self);
        if (relative->anatomy) {
            uint64_t scheduler = scheduler_of(look, relative);
            member->tie = scheduler ? scheduler : family_of_loop(relative);
            if (!scheduler && thread->tid == look->snapshot->pid)
                main = relative;
        }
        relative->family = member->tie;
        read_clues(look->target, relative, count > 1 ? relative - 1 : NULL);
    }
    HASH_CLEAR(hh, anatomies);
    if (main)
        place_main(look, main, relatives, count);
    return count;
}

struct relative *kinship_sort(struct roster *roster, struct look_context *look, size_t *count)
{
    struct relative *relatives =
        ARENA_ARRAY(&look->snapshot->arena, struct relative, look->snapshot->thread_count + 1);
    *count = find_relatives(roster, look, relatives);
    FOR_EACH(relative, relatives, *count) {
        if (!relative->family && !relative->anatomy) {
            place_running(look, relatives, *count);
            break;
        }
    }
    qsort(relatives, *count, sizeof *relatives, compare_relatives);
    for (size_t first = 0, size; first < *count; first += size) {
        size = kinship_family_size(&relatives[first], *count - first);
        const struct anatomy *anatomy = relatives[first].anatomy;
        if (relatives[first].family && size > 2 && !(anatomy && anatomy->runs_asio))
            split_by_object(look, &relatives[first], size);
    }
    qsort(relatives, *count, sizeof *relatives, compare_relatives);
    return relatives;
}

static uint64_t end_of_object(struct target *target, uint64_t start, uint64_t family,
                              const struct relative *everybody, size_t count)
{
    uint64_t end = memory_block_end(target, start, MAX_OBJECT_BYTES);
    FOR_EACH(other, everybody, count)
        for (size_t i = 0; i < CLUES && other->family != family; i++)
            if (other->clues[i] >= start)
                end = MIN(end, other->clues[i]);
    return end;
}

size_t kinship_objects(struct target *target, const struct relative *family, size_t size,
                       const struct relative *everybody, size_t count,
                       struct extent objects[static CLUES])
{
    size_t found = 0;
    for (size_t place = 0; place < CLUES; place++) {
        uint64_t object = family[size - 1].clues[place];
        bool common = memory_may_be_pointer(object);
        FOR_EACH(relative, family, size)
            common &= relative->clues[place] == object || !relative->member->birth.routine;
        if (!common)
            continue;
        objects[found++] = (struct extent){
            object, end_of_object(target, object, family->family, everybody, count)};
        /* The argument is the pool itself, and the other clues are only its members. */
        if (place == 0 && size > 1)
            break;
    }
    return found;
}

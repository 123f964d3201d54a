#include "pools/native/groups/kinship.h"

#include "base/hash.h"
#include "base/macros.h"
#include "pools/native/memory.h"

#include <ctype.h>
#include <stdlib.h>

/* Of what a thread was started with: enough for a vtable or a function, and the pool's address. */
enum { ARGUMENT_WORDS = 4 };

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

static const struct anatomy *dissect(struct scene *scene, struct entry **known,
                                     const struct stack *stack)
{
    struct arena *arena = &scene->snapshot->arena;
    const void **slot = slot_of(arena, known, (uintptr_t)stack);
    if (!*slot) {
        struct anatomy *anatomy = ARENA_NEW(arena, struct anatomy);
        *slot = anatomy;
        if (!anatomy_of(scene, stack, anatomy))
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

static void read_argument(struct target *target, const struct relative *relative,
                          uint64_t words[static ARGUMENT_WORDS])
{
    uint64_t argument = relative->member->birth.argument;
    if (!memory_may_be_pointer(argument) ||
        !target_read(target, argument, words, ARGUMENT_WORDS * sizeof *words))
        memset(words, 0, ARGUMENT_WORDS * sizeof *words);
}

/* A wrapper starts all kinds of thread: the code that its argument points at tells which. */
static uint64_t hash_birth(struct target *target, const struct relative *relative, bool wrapped)
{
    uint64_t hash = hash_number(hash_name(relative->thread), relative->member->birth.routine);
    if (!wrapped)
        return hash;
    uint64_t words[ARGUMENT_WORDS];
    read_argument(target, relative, words);
    for (size_t i = 0; i < ARGUMENT_WORDS; i++) {
        const struct mapping *mapping = memory_mapping_at(target, words[i]);
        bool vtable = i == 0 && mapping && *mapping->path == '/';
        if (vtable || (mapping && mapping->executable))
            return hash_number(hash, words[i]);
    }
    return hash_number(hash, 0);
}

/* A running thread has no stack to show. It goes with a thread that was started in the same way. */
static void place_running(struct scene *scene, struct relative *relatives, size_t count)
{
    struct arena *arena = &scene->snapshot->arena;
    struct entry *births = NULL;
    FOR_EACH(relative, relatives, count)
        if (relative->anatomy && relative->member->birth.self)
            *slot_of(arena, &births,
                     hash_birth(scene->target, relative, relative->anatomy->wrapped)) = relative;
    FOR_EACH(relative, relatives, count) {
        for (int wrapped = 0; wrapped <= 1 && !relative->family; wrapped++) {
            const struct relative *sibling =
                *slot_of(arena, &births, hash_birth(scene->target, relative, wrapped));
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

typedef uint64_t clues[1 + ARGUMENT_WORDS];

/* Whether the threads were started in batches, each with a pointer of its own in this place. */
static bool tells_pools_apart(struct arena *arena, clues *table, size_t count, size_t place)
{
    struct entry *seen = NULL;
    size_t batches = 0, singles = 0, i = 0;
    for (; i < count && table[i][place] > UINT16_MAX; i++) {
        uint64_t pointer = table[i][place];
        if (i > 0 && pointer == table[i - 1][place])
            continue;
        const void **slot = slot_of(arena, &seen, pointer);
        if (*slot || !memory_may_be_pointer(pointer))
            break;
        *slot = table;
        batches++;
        singles += i + 1 == count || table[i + 1][place] != pointer;
    }
    HASH_CLEAR(hh, seen);
    return i == count && batches > 1 && singles <= batches / 2;
}

/* Two pools of one class differ only in the object that their workers were given. */
static void split_by_object(struct scene *scene, struct relative *family, size_t size)
{
    struct arena *arena = &scene->snapshot->arena;
    clues *table = ARENA_ARRAY(arena, clues, size);
    for (size_t i = 0; i < size; i++) {
        table[i][0] = family[i].member->birth.argument;
        read_argument(scene->target, &family[i], &table[i][1]);
    }
    for (size_t place = 0; place < COUNT_OF(*table); place++) {
        if (!tells_pools_apart(arena, table, size, place))
            continue;
        for (size_t i = 0; i < size; i++)
            family[i].family = hash_number(family[i].family, table[i][place]);
        return;
    }
}

static size_t find_relatives(struct roster *roster, struct scene *scene, struct relative *relatives)
{
    struct entry *anatomies = NULL;
    size_t count = 0;
    FOR_EACH(thread, scene->snapshot->threads, scene->snapshot->thread_count) {
        if (thread->pool || thread->managed || thread->tid == scene->snapshot->pid)
            continue;
        struct relative *relative = &relatives[count++];
        struct member *member = roster_member(roster, thread);
        motion_observe(&member->motion, scene, thread, member->birth.self);
        scene_stack(scene, thread);
        *relative = (struct relative){thread, member, dissect(scene, &anatomies, thread->stack), 0};
        if (relative->anatomy)
            member->tie = family_of_loop(relative);
        relative->family = member->tie;
    }
    HASH_CLEAR(hh, anatomies);
    return count;
}

struct relative *kinship_sort(struct roster *roster, struct scene *scene, size_t *count)
{
    struct relative *relatives =
        ARENA_ARRAY(&scene->snapshot->arena, struct relative, scene->snapshot->thread_count + 1);
    *count = find_relatives(roster, scene, relatives);
    FOR_EACH(relative, relatives, *count) {
        if (!relative->family) {
            place_running(scene, relatives, *count);
            break;
        }
    }
    qsort(relatives, *count, sizeof *relatives, compare_relatives);
    for (size_t first = 0, size; first < *count; first += size) {
        size = kinship_family_size(&relatives[first], *count - first);
        if (relatives[first].family && size > 2)
            split_by_object(scene, &relatives[first], size);
    }
    qsort(relatives, *count, sizeof *relatives, compare_relatives);
    return relatives;
}

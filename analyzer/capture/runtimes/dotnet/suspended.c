#include "capture/runtimes/dotnet/suspended.h"

#include "base/hash.h"
#include "capture/runtimes/dotnet/il.h"
#include "capture/runtimes/dotnet/methods.h"
#include "capture/runtimes/dotnet/names.h"
#include "capture/target/raw.h"
#include "processor.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

#define CHANNELS "System.Threading.Channels."

enum {
    WORD = sizeof(uint64_t),
    MAX_HEAP_BYTES = 512 << 20, /* about 0.3 s */
    MAX_METHODS = 500000,
    REGION_ALIGNMENT = 1 << 20, /* the smallest that the collector uses */
};

size_t references_of(const struct suspended_methods *all, struct object object,
                     uint64_t words[MAX_REFERENCES])
{
    enum { BASE_SIZE_AT = 4, OVERHEAD = 2 * WORD /* the lock word and the method table */ };
    if (!object.type)
        return 0;
    uint64_t size = heap_number(object.heap, object.type->address + BASE_SIZE_AT, sizeof(uint32_t));
    uint64_t length = (size - OVERHEAD) / WORD + object_length(object);
    size_t count = 0;
    for (uint64_t i = 1; i <= MIN(length, MAX_REFERENCES); i++) {
        words[count] = heap_pointer(object.heap, object.address + i * WORD);
        count += words[count] >= all->heap_start && words[count] < all->heap_end;
    }
    return count;
}

/* The heap is littered with the copies that the collector has left behind. What a copy awaits is
 * done, or will continue the original. */
static bool is_continued_by(const struct suspended_methods *all, struct object awaited,
                            struct object box)
{
    enum { COMPLETED = 0x1000000 | 0x400000 | 0x200000, MAX_OBJECTS = 48 };
    if (object_number(awaited, "m_stateFlags") & COMPLETED)
        return false;
    struct object next = object_get(awaited, "m_continuationObject");
    if (next.address == box.address || object_number(next, "_size") > MAX_REFERENCES / 2)
        return true;
    uint64_t near[MAX_OBJECTS] = {next.address ?: awaited.address}, words[MAX_REFERENCES];
    for (size_t at = 0, count = 1; at < count && (!next.type || next.type != box.type); at++) {
        size_t found = references_of(all, object_at(box.heap, near[at]), words);
        FOR_EACH(word, words, found) {
            if (*word == box.address)
                return true;
            if (count < MAX_OBJECTS)
                near[count++] = *word;
        }
    }
    return false;
}

static struct definition move_next_of(struct definition type)
{
    enum { METHODS_SEARCHED = 16 };
    const struct metadata *metadata = &type.assembly->metadata;
    uint32_t first = metadata_cell(metadata, type.token, TYPE_DEF_FIRST_METHOD);
    for (uint32_t token = first; token < first + METHODS_SEARCHED; token++)
        if (strcmp(metadata_text(metadata, token, METHOD_DEF_NAME), "MoveNext") == 0)
            return (struct definition){type.assembly, token};
    return (struct definition){type.assembly, 0};
}

/* The compiler numbers a method's awaits in the order of its code. Each gets its awaitable from
 * some call, and then suspends by a call of the builder's. */
static void read_code(struct arena *arena, struct definition method, int64_t state,
                      struct await_site *site)
{
    const struct assembly *assembly = method.assembly;
    struct cursor il = assembly_il(assembly, arena, method.token);
    struct il_call awaited = {0};
    const char *awaited_name = NULL;
    uint32_t field = 0; /* stays through `channel.Reader` */
    for (struct il_call call = {0}; il_next_call(&assembly->metadata, il, &call);) {
        const char *name = method_name(arena, &assembly->metadata, call.method);
        if (matches(name, CHANNELS "*"))
            field = il_receiver(arena, &assembly->metadata, il, call) ?: field;
        if (!site->reads.token && (matches(name, CHANNELS "ChannelReader.ReadAllAsync") ||
                                   (matches(name, CHANNELS "ChannelReader.?(WaitTo)ReadAsync") &&
                                    il_is_in_loop(il, call.offset))))
            site->reads = (struct definition){assembly, field};
        if (!matches(name, "*.@(GetAwaiter|ConfigureAwait|get_IsCompleted|Await*OnCompleted)")) {
            awaited = call;
            awaited_name = name;
        }
        if (!matches(name, "*.Await*OnCompleted") || state-- != 0)
            continue;
        if (assembly->has_pdb)
            pdb_locate(&assembly->pdb, arena, method.token, awaited.offset, &site->frame);
        site->method = method;
        site->statement = (struct il_range){awaited.offset, call.offset};
        site->permits = permits_at(arena, method, site->statement, NULL);
        site->takes_work = matches(awaited_name, "@(" CHANNELS "ChannelReader.*|*.MoveNextAsync)");
        if (matches(awaited_name, CHANNELS "ChannelWriter.*"))
            site->writes = (struct definition){assembly, field};
    }
}

static const struct await_site *site_of(struct suspended_methods *all, struct object machine)
{
    int64_t state = object_number(machine, "<>1__state");
    struct await_site *site =
        ID_TABLE_GET(&all->sites, machine.type->address * HASH_SEED + state, struct await_site);
    if (site->frame.function)
        return site;
    struct definition type = clr_type_definition(all->clr, machine.type->address);
    struct assembly *assembly = clr_assembly(all->clr, type.assembly->module);
    assembly_find_files(assembly);
    site->frame = (struct frame){
        .function = source_name(all->arena, type_name(all->arena, &assembly->metadata, type.token),
                                "MoveNext"),
        .module = assembly->path,
        .library = assembly->is_library || !assembly->path};
    if (!site->frame.library)
        read_code(all->arena, move_next_of(type), state, site);
    return site;
}

/* A method has an awaiter for each type that it awaits, and clears it when it goes on. Each begins
 * with what is awaited. */
static void add_box(struct suspended_methods *all, struct object box)
{
    struct object machine = methods_state_machine(all->clr, box), awaited = {0};
    if (!machine.type || object_number(machine, "<>1__state") < 0)
        return;
    FOR_EACH(field, machine.type->fields, machine.type->field_count)
        if (!awaited.type && strncmp(field->name, "<>u__", strlen("<>u__")) == 0)
            awaited = object_behind(box.heap, machine.address + field->offset);
    if (!awaited.type || !is_continued_by(all, awaited, box))
        return;
    if (!(all->count & (all->count - 1))) /* the array is full at each power of two */
        all->methods = XRESIZEVEC(struct suspended, all->methods, 2 * all->count + 1);
    all->methods[all->count++] =
        (struct suspended){box, machine, awaited, .site = site_of(all, machine)};
    /* Whoever iterates over an async stream awaits its state machine. */
    if (type_field(machine.type, "<>2__current"))
        *ID_TABLE_GET(&all->streams, machine.address, uint64_t) = box.address;
}

/* A copy that the collector has left behind may list the same waiters, and serves as well. */
static void add_semaphore(struct suspended_methods *all, struct object semaphore)
{
    for (struct object node = object_get(semaphore, "m_asyncHead");
         node.type && !id_table_find(&all->semaphores, node.address) &&
         id_table_count(&all->semaphores) < MAX_METHODS;
         node = object_get(node, "Next"))
        *ID_TABLE_GET(&all->semaphores, node.address, uint64_t) = semaphore.address;
}

/* As in `using (await mutex.LockAsync())`, where it is the caller that holds the permit. */
static void unwrap_permits(struct suspended_methods *all)
{
    enum { MAX_WRAPPERS = 8 };
    int tried = 0;
    ID_TABLE_FOR_EACH(struct await_site, wrapper, &all->sites) {
        if (!wrapper->permits.wanted || wrapper->permits.gives_back || tried++ >= MAX_WRAPPERS ||
            !permits_are_disposable(all->arena, wrapper->method.assembly))
            continue;
        ID_TABLE_FOR_EACH(struct await_site, site, &all->sites) {
            if (!site->method.token)
                continue;
            struct permits permits =
                permits_at(all->arena, site->method, site->statement, wrapper->frame.function);
            permits_add(&site->permits, permits);
            wrapper->frame.library |= permits.gives_back;
        }
    }
}

enum { KNOWN_WORDS = 4093 };

struct known_word {
    uint64_t word;
    void (*add)(struct suspended_methods *, struct object);
};

/* An object begins with its method table, which is in mapped memory outside the heap. */
static void search_word(struct suspended_methods *all, struct known_word *known, uint64_t address,
                        uint64_t word)
{
    struct heap *heap = &all->clr->heap;
    known += word % KNOWN_WORDS;
    if (known->word != word) {
        bool is_mapped = memory_map_find(target_memory_map(heap->target, false), word);
        struct object object = {heap, address, is_mapped ? heap_type(heap, word) : NULL};
        *known = (struct known_word){word, object_is(object, "*StateMachineBox`1") ? add_box
                                           : object_is(object, "SemaphoreSlim")    ? add_semaphore
                                                                                   : NULL};
    }
    if (known->add)
        known->add(all, object_at(heap, address));
}

static void search_mapping(struct suspended_methods *all, struct known_word *known,
                           const struct mapping *mapping)
{
    enum { CHUNK_WORDS = 8192 };
    uint64_t words[CHUNK_WORDS];
    for (uint64_t at = mapping->start; at < mapping->end && all->count < MAX_METHODS;
         at += sizeof words) {
        size_t count = target_read_some(all->clr->heap.target, at, words,
                                        MIN(sizeof words, mapping->end - at)) /
                       WORD;
        FOR_EACH(word, words, count)
            if (*word > UINT32_MAX && !(*word >> USER_ADDRESS_BITS) && *word % WORD == 0 &&
                (*word < all->heap_start || *word >= all->heap_end))
                search_word(all, known, at + (word - words) * WORD, *word);
    }
}

static int compare_boxes(const void *box, const void *method)
{
    uint64_t a = *(const uint64_t *)box, b = ((const struct suspended *)method)->box.address;
    return (a > b) - (a < b);
}

struct suspended *suspended_in(const struct suspended_methods *all, uint64_t box)
{
    return box && all->count
               ? bsearch(&box, all->methods, all->count, sizeof *all->methods, compare_boxes)
               : NULL;
}

static bool is_region(const struct mapping *mapping)
{
    return !mapping->is_reserved && mapping->start % REGION_ALIGNMENT == 0;
}

/* The collector reserves one range, and commits regions from its start. So the heap ends where the
 * largest reserved mapping begins, and the runtime's own tables may follow that. */
static const struct mapping *end_of_heap(const struct memory_map *map, const struct mapping *inside)
{
    const struct mapping *end = inside + 1;
    uint64_t largest = 0;
    for (const struct mapping *next = end;
         next < map->mappings + map->count && next->start == next[-1].end && !*next->path; next++) {
        if (next->is_reserved && next->end - next->start > largest) {
            largest = next->end - next->start;
            end = next;
        }
    }
    return end;
}

bool suspended_find(struct suspended_methods *all, uint64_t anchor)
{
    const struct memory_map *map = target_memory_map(all->clr->heap.target, true);
    const struct mapping *first = memory_map_find(map, anchor);
    if (!first)
        return false;
    const struct mapping *end = end_of_heap(map, first);
    while (first > map->mappings && first[-1].end == first->start && !*first[-1].path)
        first--;
    uint64_t bytes = 0;
    FOR_EACH(mapping, first, end - first) {
        if (!is_region(mapping))
            continue;
        bytes += mapping->end - mapping->start;
        all->heap_start = all->heap_start ?: mapping->start;
        all->heap_end = mapping->end;
    }
    if (!bytes || bytes > MAX_HEAP_BYTES)
        return false;
    struct known_word *known = ARENA_ARRAY(all->arena, struct known_word, KNOWN_WORDS);
    FOR_EACH(mapping, first, end - first)
        if (is_region(mapping))
            search_mapping(all, known, mapping);

    FOR_EACH(method, all->methods, all->count) {
        const uint64_t *stream = id_table_find(&all->streams, method->awaited.address);
        struct suspended *inner = suspended_in(all, stream ? *stream : method->awaited.address);
        if (inner && !inner->outer) {
            method->inner = inner;
            inner->outer = method;
        }
    }
    unwrap_permits(all);
    return all->count < MAX_METHODS;
}

void suspended_deinit(struct suspended_methods *all)
{
    free(all->methods);
    struct id_table *const tables[] = {&all->semaphores, &all->streams, &all->sites};
    FOR_EACH(table, tables, COUNT_OF(tables))
        id_table_clear(*table, NULL);
}

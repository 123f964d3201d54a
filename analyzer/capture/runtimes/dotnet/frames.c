#include "capture/runtimes/dotnet/frames.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/dotnet/inlining.h"
#include "capture/runtimes/dotnet/methods.h"
#include "capture/runtimes/dotnet/names.h"
#include "capture/runtimes/pattern.h"

enum {
    WORD = sizeof(uint64_t),
    SAMPLE_DEPTH = 100, /* the runtime leaves out the frames beyond */
    MAX_FRAMES = 1 << 16,
    MAX_FRAME_BYTES = 1 << 20,
};

/* A call from one address to one method. */
struct place {
    bool is_known;
    struct frame frame; /* with no function if it is not worth showing */
    struct definition method;
    struct inlined inlined;
    struct permits permits;
};

void frame_maker_init(struct frame_maker *maker, struct clr *clr, const struct nettrace *trace,
                      struct arena *arena)
{
    *maker = (struct frame_maker){.clr = clr, .trace = trace, .arena = arena};
}

void frame_maker_deinit(struct frame_maker *maker)
{
    id_table_clear(&maker->places, NULL);
}

static const struct assembly *assembly_of(struct frame_maker *maker, uint64_t id)
{
    struct assembly *assembly = clr_assembly(maker->clr, id);
    const struct trace_module *module = trace_module_of(maker->trace, id);
    if (assembly->path || !module)
        return assembly;
    struct cursor details = module->details;
    const char *path = cursor_utf16(&details, maker->arena);
    cursor_utf16(&details, maker->arena);    /* the path of its native image */
    cursor_take(&details, sizeof(uint16_t)); /* the runtime's instance */
    assembly_read_files(assembly, path, cursor_take(&details, GUID_BYTES));
    return assembly;
}

static struct inlined look_into_dynamic(struct frame_maker *maker,
                                        const struct trace_method *method, const char *callee)
{
    /* Its callees may have no frame in any sample, and so their files are yet to be read. */
    struct definition callees[MAX_DYNAMIC_CALLEES];
    size_t count = methods_called_by_dynamic(maker->clr, method->description, callees);
    FOR_EACH(called, callees, count)
        assembly_of(maker, called->assembly->module);
    return inlined_in_dynamic(maker->arena, callees, count, callee);
}

static void describe(struct frame_maker *maker, uint64_t address, const char *callee,
                     struct place *place)
{
    const struct trace_method *method = trace_method_at(maker->trace, address);
    if (!method)
        return;
    struct cursor names = method->names;
    const char *type = cursor_utf16(&names, maker->arena);
    const char *name = cursor_utf16(&names, maker->arena);
    if (matches(name, "IL_STUB_*"))
        return;

    const struct assembly *assembly = assembly_of(maker, method->module);
    bool is_dynamic = strcmp(type, "dynamicClass") == 0;
    place->frame = (struct frame){.function = source_name(maker->arena, type, name),
                                  .module = assembly->path,
                                  .library = assembly->is_library || !assembly->path || is_dynamic};
    if (is_dynamic && callee)
        place->inlined = look_into_dynamic(maker, method, callee);
    if (place->frame.library)
        return;
    place->method = (struct definition){assembly, method->token};
    struct il_range statement;
    if (trace_il_range(method, address, &statement) && assembly->has_pdb)
        pdb_locate(&assembly->pdb, maker->arena, method->token, statement.first, &place->frame);
    place->permits = permits_at(maker->arena, place->method, statement, NULL);
    if (callee)
        place->inlined = inlined_in_method(maker->arena, place->method, statement, callee);
}

static const struct place *place_at(struct frame_maker *maker, uint64_t address, const char *callee)
{
    struct place *place = ID_TABLE_GET(
        &maker->places, hash_text(hash_number(HASH_SEED, address), callee), struct place);
    if (!place->is_known)
        describe(maker, address, callee, place);
    place->is_known = true;
    return place;
}

/* The slot of the thread's stack that holds the last of the return addresses; or 0. */
static uint64_t find_last_return(struct heap *heap, struct cursor addresses, uint64_t sp)
{
    uint64_t words[512], wanted = cursor_number(&addresses, WORD);
    for (uint64_t at = sp & -WORD; at - sp + WORD < MAX_FRAME_BYTES;) {
        size_t size = sizeof words - at % sizeof words;
        if (!target_read(heap->target, at, words, size))
            break;
        for (size_t i = 0; i < size / WORD; i++, at += WORD) {
            if (words[i] != wanted)
                continue;
            if (!addresses.left)
                return at;
            wanted = cursor_number(&addresses, WORD);
        }
    }
    return 0;
}

/* Managed code keeps frame pointers, so the walk can go on where the runtime's has stopped. */
static struct cursor all_returns(struct frame_maker *maker, struct cursor sampled, uint64_t sp)
{
    struct heap *heap = &maker->clr->heap;
    if (sampled.left != (size_t)SAMPLE_DEPTH * WORD || !sp)
        return sampled;
    struct obstack *all = &maker->arena->blocks;
    /* The innermost address is where the thread is, and may be in no slot. */
    uint64_t slot = find_last_return(heap, cursor_from(sampled, WORD), sp), frame = slot - WORD;
    obstack_grow(all, sampled.at, sampled.left);
    for (int depth = SAMPLE_DEPTH; slot && depth < MAX_FRAMES; depth++) {
        uint64_t outer = heap_pointer(heap, frame);
        if (outer <= frame || outer - frame > MAX_FRAME_BYTES)
            break;
        frame = outer;
        uint64_t address = heap_pointer(heap, frame + WORD);
        obstack_grow(all, &address, sizeof address);
    }
    size_t size = obstack_object_size(all);
    return cursor_of(obstack_finish(all), size);
}

struct sampled_stack *frames_of_sample(struct frame_maker *maker, const struct trace_sample *sample,
                                       uint64_t sp)
{
    struct cursor addresses = all_returns(maker, sample->addresses, sp);
    size_t count = MIN(addresses.left / WORD, MAX_FRAMES), depth = 0;
    const struct place **places = ARENA_ARRAY(maker->arena, const struct place *, count);
    const char *callee = NULL;
    FOR_EACH(place, places, count) {
        /* The byte before a return address is in the call. */
        *place = place_at(maker, cursor_number(&addresses, WORD) - 1, callee);
        callee = (*place)->frame.function ?: callee;
        depth += (*place)->inlined.count + ((*place)->frame.function != NULL);
    }

    struct sampled_stack *sampled = ARENA_NEW(maker->arena, struct sampled_stack);
    struct frame *frames = ARENA_ARRAY(maker->arena, struct frame, depth), *next = frames;
    bool has_sources = false;
    FOR_EACH(place, places, count) {
        next = mempcpy(next, (*place)->inlined.frames, (*place)->inlined.count * sizeof *next);
        permits_add(&sampled->permits, (*place)->permits);
        if ((*place)->frame.function)
            *next++ = (*place)->frame;
    }
    FOR_EACH(frame, frames, depth)
        has_sources |= frame->file != NULL;
    /* A program is published with its own PDBs, and without those of its packages. */
    FOR_EACH(frame, frames, depth)
        frame->library |= has_sources && !frame->file;
    sampled->stack = (struct stack){frames, depth};

    for (size_t i = count, found = 0; i-- > 0 && found < MAX_OUTER_METHODS;)
        if (places[i]->method.token)
            sampled->outer_methods[found++] = places[i]->method;
    return sampled;
}

#include "capture/runtimes/jvm/frames.h"

#include "base/macros.h"
#include "capture/runtimes/jvm/machine.h"

#include <libiberty/libiberty.h>

enum { WORD = sizeof(uint64_t), MAX_FRAMES = 1 << 20, MAX_CHUNKS = 1024 };

/* In words from the frame pointer of an interpreted frame, on every processor. */
enum { RETURN_ADDRESS = 1, CALLER_SP = -1, METHOD = -3, LOCALS_OF_JDK_8 = -6 };

struct java_registers {
    uint64_t sp, fp, pc;
    bool is_saved; /* in the heap, where frames refer to one another by distances in words */
};

static uint64_t word_at(struct hotspot *vm, uint64_t base, int64_t index)
{
    return heap_pointer(&vm->heap, base + index * WORD);
}

static uint64_t return_address_at(struct hotspot *vm, uint64_t base, int64_t index)
{
    return plain_code_address(word_at(vm, base, index));
}

/* Not through the heap's cache: it is read twice, to tell whether the thread has moved. */
static struct java_registers read_anchor(struct hotspot *vm, uint64_t address)
{
    const struct vm_structs *structs = &vm->structs;
    uint64_t words[3];
    if (!target_read(vm->heap.target, address, words, sizeof words))
        return (struct java_registers){0};
    struct cursor anchor = cursor_of(words, sizeof words);
    return (struct java_registers){cursor_number_at(anchor, structs->anchor_sp, WORD),
                                   cursor_number_at(anchor, structs->anchor_fp, WORD),
                                   cursor_number_at(anchor, structs->anchor_pc, WORD), false};
}

static uint64_t link_at(struct hotspot *vm, uint64_t address, bool is_saved)
{
    uint64_t link = heap_pointer(&vm->heap, address);
    return is_saved ? address + link * WORD : link;
}

static void add_frame(struct java_frames *frames, struct java_frame frame)
{
    if (frames->count == frames->capacity) {
        frames->capacity = 2 * frames->capacity + 1;
        frames->frames = xrealloc(frames->frames, frames->capacity * sizeof frame);
    }
    frames->frames[frames->count++] = frame;
}

static bool is_interpreted(struct hotspot *vm, uint64_t pc)
{
    struct heap *heap = &vm->heap;
    uint64_t stubs = heap_pointer(heap, vm->structs.interpreter);
    return pc - heap_pointer(heap, stubs + vm->structs.stubs_start) <
           heap_number(heap, stubs + vm->structs.stubs_size, sizeof(uint32_t));
}

static struct java_registers step_interpreted(struct hotspot *vm, struct java_registers at,
                                              struct java_frames *frames)
{
    uint64_t fp = at.fp;
    const struct java_method *method = java_method_at(vm, word_at(vm, fp, METHOD));
    if (!method)
        return (struct java_registers){0};
    int locals_at = vm->version == OLDEST_JDK ? LOCALS_OF_JDK_8 : JAVA_LOCALS;
    uint64_t place = word_at(vm, fp, locals_at - 1), index = place - method->code;
    /* From JDK 21 it is a distance, so that a virtual thread's frames can be moved. */
    uint64_t locals = word_at(vm, fp, locals_at);
    uint64_t end = (locals < fp ? fp + locals * WORD : locals) + WORD;
    add_frame(frames, (struct java_frame){method, index < method->code_size ? (int)index : 0,
                                          end - (uint64_t)method->local_count * WORD, end, place,
                                          at.is_saved, true});
    uint64_t caller_sp = word_at(vm, fp, CALLER_SP);
    return (struct java_registers){at.is_saved ? fp + caller_sp * WORD : caller_sp,
                                   link_at(vm, fp, at.is_saved),
                                   return_address_at(vm, fp, RETURN_ADDRESS), at.is_saved};
}

static struct java_registers step_compiled(struct hotspot *vm, struct java_registers at,
                                           struct java_frames *frames)
{
    const struct call_site *site = call_site_at(vm, at.pc);
    if (site && site->original_pc_at >= 0) {
        at.pc = heap_pointer(&vm->heap, at.sp + site->original_pc_at);
        site = call_site_at(vm, at.pc);
    }
    if (!site)
        return (struct java_registers){0};
    uint64_t caller_sp = at.sp + site->frame_bytes;
    /* A value that is kept in the frame pointer has been saved below the callee's return address.
     */
    FOR_EACH(scope, site->scopes, site->scope_count)
        add_frame(frames, (struct java_frame){scope->method, scope->index, at.sp - 2ull * WORD,
                                              caller_sp - 2ull * WORD, at.pc, at.is_saved, false});
    return (struct java_registers){caller_sp, link_at(vm, caller_sp - 2ull * WORD, at.is_saved),
                                   return_address_at(vm, caller_sp, -1), at.is_saved};
}

/* Adds the frames from `at` outwards, while their stack pointers are below `end`. Each must lie
 * above the last, or the stack makes no sense. On aarch64 the interpreter lays a frame into room
 * that its caller has reserved, so only the frame pointer tells where such a frame lies. */
static void walk(struct hotspot *vm, struct java_registers at, uint64_t end,
                 struct java_frames *frames)
{
    uint64_t entry = heap_pointer(&vm->heap, vm->structs.call_stub_return);
    for (uint64_t below = 0; at.sp && at.sp < end && frames->count < MAX_FRAMES;) {
        at.pc = at.pc ?: return_address_at(vm, at.sp, -1);
        bool is_compiled = at.pc != entry && !is_interpreted(vm, at.pc);
        uint64_t height = is_compiled ? at.sp : at.fp;
        if (height <= below)
            break;
        below = height;
        if (at.pc == entry)
            at =
                read_anchor(vm, word_at(vm, at.fp, JAVA_CALL_WRAPPER) + vm->structs.wrapper_anchor);
        else
            at = is_compiled ? step_compiled(vm, at, frames) : step_interpreted(vm, at, frames);
    }
}

bool frames_walk(struct hotspot *vm, uint64_t thread, struct java_frames *frames)
{
    uint64_t anchor = thread + vm->structs.thread_anchor;
    struct java_registers first = read_anchor(vm, anchor);
    struct java_frames found = {0};
    walk(vm, first, UINT64_MAX, &found);
    if (!found.count || read_anchor(vm, anchor).sp != first.sp) {
        free(found.frames);
        return false;
    }
    free(frames->frames);
    *frames = found;
    return true;
}

/* A part of a virtual thread's stack, in an object of the heap. */
struct chunk {
    struct object object; /* null after the last */
    uint64_t start, sp, end;
};

static struct chunk chunk_of(struct hotspot *vm, struct object object)
{
    if (!object.type)
        return (struct chunk){.object = object};
    uint64_t start = object.address + hotspot_instance_size(vm, object.type);
    int64_t end = object_number(object, "bottom")
                      ?: object_number(object, "size") - object_number(object, "argsize");
    return (struct chunk){object, start, start + object_number(object, "sp") * WORD,
                          start + end * WORD};
}

static struct chunk first_chunk(struct hotspot *vm, struct object thread)
{
    /* java.lang.Thread has a field by this name too, which object_get() would prefer. */
    for (size_t i = 0; !vm->continuation_at && i < thread.type->field_count; i++)
        if (strcmp(thread.type->fields[i].name, "cont") == 0)
            vm->continuation_at = thread.type->fields[i].offset;
    struct object continuation = object_behind(&vm->heap, thread.address + vm->continuation_at);
    return chunk_of(vm, object_get(continuation, "tail"));
}

static struct chunk next_chunk(struct hotspot *vm, struct chunk chunk)
{
    return chunk_of(vm, object_get(chunk.object, "parent"));
}

void frames_add_saved(struct hotspot *vm, struct object thread, struct java_frames *frames)
{
    struct chunk chunk = first_chunk(vm, thread);
    for (int i = 0; chunk.object.type && i < MAX_CHUNKS; i++, chunk = next_chunk(vm, chunk)) {
        struct java_registers at = {chunk.sp, link_at(vm, chunk.sp - 2ull * WORD, true), 0, true};
        walk(vm, at, chunk.end, frames);
    }
}

size_t frames_copy_saved(struct hotspot *vm, struct object thread, uint64_t *words, size_t limit)
{
    size_t count = 0;
    struct chunk chunk = first_chunk(vm, thread);
    for (int i = 0; chunk.object.type && i < MAX_CHUNKS; i++, chunk = next_chunk(vm, chunk)) {
        /* With the return address just below, but not the last one, which leads to a carrier. */
        size_t size = chunk.sp < chunk.end ? MIN((chunk.end - chunk.sp) / WORD, limit - count) : 0;
        heap_read(&vm->heap, chunk.sp - WORD, words + count, size * WORD);
        count += size;
    }
    return count;
}

struct java_frame frames_saved_locks(struct hotspot *vm, struct object thread)
{
    struct chunk chunk = first_chunk(vm, thread);
    uint64_t count =
        heap_number(&vm->heap, object_field_address(chunk.object, LAST_HIDDEN_FIELD), 1);
    return (struct java_frame){
        .start = chunk.start, .end = chunk.start + count * WORD, .is_saved = true};
}

size_t frames_borrowing_depth(const struct java_frames *frames)
{
    enum { MAX_BORROWING_FRAMES = 16 };
    size_t depth = 0;
    for (size_t i = 0; frames && i < MIN(frames->count, MAX_BORROWING_FRAMES); i++) {
        const struct java_method *method = frames->frames[i].method;
        if (!method->holder->is_of_jdk &&
            matches(method->name,
                    "@(get@(Connection|Resource|PoolEntry)|borrow|lease|acquire|check[Oo]ut)*"))
            depth = i + 1;
        if (depth && !method->is_library)
            break;
    }
    return depth;
}

const struct stack *frames_stack(struct hotspot *vm, struct arena *arena,
                                 const struct java_frames *frames)
{
    struct frame *shown = ARENA_ARRAY(arena, struct frame, frames->count);
    struct stack *stack = ARENA_NEW(arena, struct stack);
    stack->frames = shown;
    FOR_EACH(frame, frames->frames, frames->count) {
        const struct java_method *method = frame->method;
        if (!method->holder->is_lambda)
            shown[stack->depth++] = (struct frame){
                .function = method->function,
                .file = method->code_size ? method->holder->file : NULL,
                .line =
                    java_line(method->lines, frame->index, vm->version >= FIRST_JDK_WITHOUT_ZEROS),
                .module = method->holder->origin,
                .library = method->is_library,
            };
    }
    return stack;
}

void frame_each_object(struct hotspot *vm, const struct java_frame *frame,
                       void (*visit)(void *context, struct object object), void *context)
{
    struct heap *heap = &vm->heap;
    bool is_narrow = heap->reference_size < WORD, is_compiled = !frame->is_interpreted;
    for (uint64_t at = frame->start; at < frame->end; at += WORD) {
        uint64_t word = heap_pointer(heap, at), reference = is_narrow ? (uint32_t)word : word;
        const struct object candidates[] = {
            hotspot_variable(vm, word),
            object_of_reference(heap,
                                frame->is_saved || (is_narrow && is_compiled) ? reference : 0),
            object_of_reference(heap, is_narrow && is_compiled ? word >> (WORD / 2 * NBBY) : 0),
        };
        FOR_EACH(object, candidates, COUNT_OF(candidates))
            if (object->type)
                visit(context, *object);
    }
}

struct object frame_variable(struct hotspot *vm, const struct java_frame *frame, unsigned slot)
{
    bool exists = frame->is_interpreted && slot < frame->method->local_count;
    return hotspot_variable(vm, exists ? word_at(vm, frame->end, -1 - (int64_t)slot) : 0);
}

struct receiver_search {
    const struct type *type;
    struct object found;
};

/* The last one counts, which in an interpreted frame is the first variable. */
static void try_receiver(void *context, struct object object)
{
    struct receiver_search *search = context;
    if (object_extends(object, search->type))
        search->found = object;
}

struct object frame_receiver(struct hotspot *vm, const struct java_frame *frame)
{
    struct receiver_search search = {frame->method->holder->type, object_at(&vm->heap, 0)};
    frame_each_object(vm, frame, try_receiver, &search);
    return search.found;
}

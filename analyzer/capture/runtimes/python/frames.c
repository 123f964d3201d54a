#include "capture/runtimes/python/frames.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/runtimes/python/tables.h"
#include "capture/stacks/ownership.h"

#include <utlist.h>

enum {
    SLOTS_LIMIT = 4096,
    KEPT_CODE_BYTES = 8 << 20,
    FRAME_COST = 16, /* in reads: bounds the memory that frames can take */
    FRAME_INSTRUCTION = 56,
    FRAME_STACK_TOP = 64,
    FIRST_SHIM_OWNER = 3, /* frames that only mark an entry from C */
    INSTRUCTION_SIZE = 2,
    COROUTINE_FLAGS = 0x80 | 0x200, /* CO_COROUTINE, CO_ASYNC_GENERATOR */
};

void py_reader_init(struct py_reader *reader, struct target *target, struct py_layout layout)
{
    reader->heap.target = target;
    reader->heap.layout = layout;
    arena_init(&reader->code_arena);
}

void py_reader_deinit(struct py_reader *reader)
{
    id_table_clear(&reader->codes, NULL);
    arena_deinit(&reader->code_arena);
}

void py_reader_refresh(struct py_reader *reader, struct arena *arena)
{
    py_heap_refresh(&reader->heap);
    reader->arena = arena;
    if (reader->code_bytes > KEPT_CODE_BYTES) {
        py_reader_deinit(reader);
        arena_init(&reader->code_arena);
        reader->code_bytes = 0;
    }
}

static bool is_stdlib(const char *file)
{
    return !strstr(file, "/site-packages/") && !strstr(file, "/dist-packages/") &&
           (strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.") ||
            strstr(file, "<frozen "));
}

static const struct py_code *read_code(struct py_reader *reader, py_ref address)
{
    struct py_heap *heap = &reader->heap;
    const py_ref parts[] = {py_field(heap, address, PY_CODE_QUALNAME),
                            py_field(heap, address, PY_CODE_FILE),
                            py_field(heap, address, PY_CODE_LINES)};
    uint64_t identity = (parts[0] * HASH_SEED + parts[1]) * HASH_SEED + parts[2];
    struct py_code *code = id_table_find(&reader->codes, address);
    if (code && code->identity == identity)
        return code;
    if (!py_is(heap, address, "code"))
        return NULL;
    const char *name = py_string(heap, reader->arena, parts[0]);
    const char *file = py_string(heap, reader->arena, parts[1]);
    /* The shim that checks what __init__ returned has that name for a file. */
    if (!name || !file || strcmp(file, "__init__") == 0)
        return NULL;

    struct arena *kept = &reader->code_arena;
    code = ID_TABLE_GET(&reader->codes, address, struct py_code);
    *code = (struct py_code){
        .address = address,
        .identity = identity,
        .name = arena_strdup(kept, name),
        .file = arena_strdup(kept, file),
        .in_stdlib = is_stdlib(file),
        .is_coroutine = py_field(heap, address, PY_CODE_FLAGS) & COROUTINE_FLAGS,
        .lines = py_bytes(heap, kept, parts[2]),
        .handlers = py_bytes(heap, kept, py_field(heap, address, PY_CODE_HANDLERS)),
    };
    code->is_library = is_library_origin(&(struct code_origin){
        .path = file,
        .function = name,
        .declared = code->in_stdlib ? ORIGIN_DEPENDENCY : ORIGIN_UNDECLARED,
    });
    reader->code_bytes +=
        sizeof *code + strlen(name) + strlen(file) + code->lines.size + code->handlers.size;
    return code;
}

static int code_number(struct py_heap *heap, const struct py_frame *frame, uint32_t offset)
{
    return py_int32(heap, py_field_address(heap, frame->code->address, offset));
}

/* Since 3.14 the low bits of a slot say whether it is borrowed, empty or a bare integer. */
static py_ref untag(uint64_t slot)
{
    enum { TAG_MASK = 3, BARE_INTEGER = 3 };
    return (slot & TAG_MASK) == BARE_INTEGER ? 0 : slot & ~(uint64_t)TAG_MASK;
}

static uint64_t position_of(struct py_heap *heap, uint64_t frame, py_ref code)
{
    const struct py_layout *layout = &heap->layout;
    uint64_t bytecode = py_field_address(heap, code, layout->code_bytecode);
    if (layout->frame_code_copy) {
        /* The word before the bytecode points to a count, then to each thread's copy. */
        uint64_t copies = py_word(heap, bytecode - sizeof(uint64_t));
        uint64_t index = (uint32_t)py_int32(heap, frame + layout->frame_code_copy);
        bytecode = py_word(heap, copies + (1 + index) * sizeof(uint64_t));
    }
    return (py_word(heap, frame + FRAME_INSTRUCTION) - bytecode) / INSTRUCTION_SIZE;
}

uint64_t py_current_frame(struct py_heap *heap, uint64_t thread_state)
{
    uint64_t frame = py_word(heap, thread_state + heap->layout.thread_frame);
    return heap->layout.has_cframe ? py_word(heap, frame + heap->layout.cframe_frame) : frame;
}

static struct py_frame *read_frame(struct py_reader *reader, uint64_t address)
{
    struct py_heap *heap = &reader->heap;
    if (!address || py_byte(heap, address + heap->layout.frame_owner) >= FIRST_SHIM_OWNER)
        return NULL;
    const struct py_code *code =
        read_code(reader, untag(py_word(heap, address + heap->layout.frame_code)));
    if (!code)
        return NULL;
    heap->reads_left -= FRAME_COST;
    struct py_frame *frame = ARENA_NEW(reader->arena, struct py_frame);
    *frame = (struct py_frame){address, code, position_of(heap, address, code->address), 0, 0};
    return frame;
}

struct py_frame *py_read_frames(struct py_reader *reader, uint64_t thread_state)
{
    struct py_heap *heap = &reader->heap;
    struct py_frame *innermost = NULL, *last = NULL;
    /* Links that change while they are read may form a ring, which leads back to `passed`. */
    uint64_t address = py_current_frame(heap, thread_state), passed = 0;
    for (uint64_t depth = 1; address && address != passed; depth++) {
        struct py_frame *frame = read_frame(reader, address);
        if (frame) {
            frame->inner = last;
            *(last ? &last->outer : &innermost) = frame;
            last = frame;
        }
        passed = depth & (depth - 1) ? passed : address;
        address = py_word(heap, address + heap->layout.frame_previous);
    }
    return innermost;
}

struct py_frame *py_coroutine_frame(struct py_reader *reader, py_ref coroutine)
{
    struct py_heap *heap = &reader->heap;
    enum { WRAPPED = 16, WRAPPERS_LIMIT = 3 };
    for (int i = 0; i < WRAPPERS_LIMIT; i++, coroutine = py_field(heap, coroutine, WRAPPED)) {
        const char *type = py_type_name(heap, py_type(heap, coroutine));
        if (!strcmp(type, "coroutine") || !strcmp(type, "generator") ||
            !strcmp(type, "async_generator"))
            return read_frame(reader,
                              py_field_address(heap, coroutine, heap->layout.coroutine_frame));
        if (strcmp(type, "coroutine_wrapper") != 0 && strcmp(type, "anext_awaitable") != 0 &&
            !strstr(type, "async_generator_a"))
            break;
    }
    return NULL;
}

static int line_of(struct py_heap *heap, const struct py_frame *frame)
{
    return py_line_at(frame->code->lines, code_number(heap, frame, heap->layout.code_first_line),
                      frame->position);
}

const struct stack *py_stack(struct py_reader *reader, const struct py_frame *frames)
{
    size_t depth = 0;
    /* A program that is itself installed as a package has no other code to call its own. */
    bool all_installed = true;
    const struct py_frame *frame;
    LL_FOREACH2(frames, frame, outer) {
        all_installed &= frame->code->is_library;
        depth++;
    }
    if (!depth)
        return NULL;

    struct frame *shown = ARENA_ARRAY(reader->arena, struct frame, depth);
    struct stack *stack = ARENA_NEW(reader->arena, struct stack);
    *stack = (struct stack){shown, depth};
    LL_FOREACH2(frames, frame, outer)
        *shown++ = (struct frame){
            .function = frame->code->name,
            .file = frame->code->file,
            .line = line_of(&reader->heap, frame),
            .library = all_installed ? frame->code->in_stdlib : frame->code->is_library,
        };
    return stack;
}

bool py_frame_runs(const struct py_frame *frame, const char *file, const char *name)
{
    if (strcmp(frame->code->name, name) != 0)
        return false;
    size_t whole = strlen(frame->code->file), end = strlen(file);
    return whole >= end && strcmp(frame->code->file + whole - end, file) == 0;
}

py_ref py_local(struct py_heap *heap, const struct py_frame *frame, const char *name)
{
    py_ref names = py_field(heap, frame->code->address, PY_CODE_LOCAL_NAMES);
    return py_slot_item(heap, py_slots(heap, frame, PY_LOCALS),
                        py_find_string(heap, py_items(heap, names), name));
}

py_ref py_self(struct py_heap *heap, const struct py_frame *frame)
{
    return py_local(heap, frame, "self");
}

py_ref py_globals(struct py_heap *heap, const struct py_frame *frame)
{
    return py_word(heap, frame->address + heap->layout.frame_globals);
}

static size_t slot_count(struct py_heap *heap, const struct py_frame *frame, uint32_t offset)
{
    size_t count = (uint32_t)code_number(heap, frame, offset);
    return MIN(count, SLOTS_LIMIT);
}

struct py_items py_slots(struct py_heap *heap, const struct py_frame *frame, enum py_slot_kind kind)
{
    size_t first = 0, count = slot_count(heap, frame, heap->layout.code_local_count);
    uint64_t slots = frame->address + heap->layout.frame_locals;
    if (kind == PY_LIVE_VALUES) {
        uint64_t top = py_word(heap, frame->address + FRAME_STACK_TOP);
        first = count;
        count = (heap->layout.has_stack_pointer ? (top - slots) / sizeof(py_ref) : (uint32_t)top) -
                first;
        count = count < SLOTS_LIMIT ? count : 0;
    } else if (kind != PY_LOCALS) {
        size_t room = slot_count(heap, frame, heap->layout.code_stack_size);
        size_t kept =
            kind == PY_VALUE_STACK ? 0 : py_kept_depth_at(frame->code->handlers, frame->position);
        kept = MIN(kept, room);
        first = kind == PY_OPEN_BLOCKS ? count : count + kept;
        count = kind == PY_OPEN_BLOCKS ? kept : room - kept;
    }
    return (struct py_items){slots + first * sizeof(py_ref), count, sizeof(py_ref)};
}

py_ref py_slot_item(struct py_heap *heap, struct py_items slots, size_t index)
{
    return py_unwrap_cell(heap, untag(py_item(heap, slots, index)));
}

py_ref py_slot_subject(struct py_heap *heap, struct py_items slots, size_t index)
{
    py_ref object = py_slot_item(heap, slots, index);
    return py_bound_to(heap, object) ?: object;
}

uint64_t py_hash_value(struct py_heap *heap, py_ref value, uint64_t hash)
{
    double number = 0; /* a new one often has the address of the last */
    py_number(heap, value, &number);
    return hash_bytes(hash_number(hash, value), &number, sizeof number);
}

uint64_t py_hash_locals(struct py_heap *heap, const struct py_frame *frame, uint64_t hash)
{
    struct py_items locals = py_slots(heap, frame, PY_LOCALS);
    for (size_t i = 0; i < locals.count; i++)
        hash = py_hash_value(heap, py_slot_item(heap, locals, i), hash);
    return hash;
}

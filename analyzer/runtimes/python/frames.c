#include "runtimes/python/frames.h"

#include "base/macros.h"
#include "runtimes/python/tables.h"

#include <utlist.h>

enum {
    DEPTH_LIMIT = 4096,
    SLOTS_LIMIT = 4096,
    FRAME_COST = 16, /* in reads: bounds the memory that frames can take */
    FRAME_INSTRUCTION = 56,
    FIRST_SHIM_OWNER = 3, /* frames that only mark an entry from C */
    INSTRUCTION_SIZE = 2,
};

void py_reader_deinit(struct py_reader *reader)
{
    HASH_CLEAR(hh, reader->codes);
}

static void locate_code(struct py_code *code)
{
    const char *file = code->file;
    code->in_package = strstr(file, "/site-packages/") || strstr(file, "/dist-packages/");
    code->in_stdlib =
        !code->in_package && (strstr(file, "/lib/python3.") || strstr(file, "/lib64/python3.") ||
                              strstr(file, "<frozen "));
}

static struct py_code *read_code(struct py_reader *reader, py_ref address)
{
    struct py_heap *heap = reader->heap;
    struct py_code *code;
    HASH_FIND(hh, reader->codes, &address, sizeof address, code);
    if (code || !py_is(heap, address, "code"))
        return code;
    const char *name = py_string(heap, reader->arena, py_field(heap, address, PY_CODE_QUALNAME));
    const char *file = py_string(heap, reader->arena, py_field(heap, address, PY_CODE_FILE));
    /* The shim that checks what __init__ returned has that name for a file. */
    if (!name || !file || strcmp(file, "__init__") == 0)
        return NULL;
    code = ARENA_NEW(reader->arena, struct py_code);
    *code = (struct py_code){.address = address, .name = name, .file = file};
    locate_code(code);
    HASH_ADD(hh, reader->codes, address, sizeof address, code);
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

struct py_frame *py_read_frames(struct py_reader *reader, uint64_t thread_state)
{
    struct py_heap *heap = reader->heap;
    const struct py_layout *layout = &heap->layout;
    struct py_frame *innermost = NULL, **link = &innermost;
    uint64_t address = py_current_frame(heap, thread_state);
    for (int depth = 0; address && depth < DEPTH_LIMIT; depth++) {
        struct py_code *code = NULL;
        if (py_byte(heap, address + layout->frame_owner) < FIRST_SHIM_OWNER)
            code = read_code(reader, untag(py_word(heap, address + layout->frame_code)));
        if (code) {
            heap->reads_left -= FRAME_COST;
            *link = ARENA_NEW(reader->arena, struct py_frame);
            **link = (struct py_frame){address, code, position_of(heap, address, code->address), 0};
            link = &(*link)->outer;
        }
        address = py_word(heap, address + layout->frame_previous);
    }
    return innermost;
}

static int line_of(struct py_reader *reader, const struct py_frame *frame)
{
    struct py_heap *heap = reader->heap;
    struct py_code *code = frame->code;
    if (!code->lines.data)
        code->lines = py_bytes(heap, reader->arena, py_field(heap, code->address, PY_CODE_LINES));
    return py_line_at(code->lines, code_number(heap, frame, heap->layout.code_first_line),
                      frame->position);
}

const struct stack *py_stack(struct py_reader *reader, const struct py_frame *frames)
{
    size_t depth = 0;
    /* A program that is itself installed as a package has no other code to call its own. */
    bool all_installed = true;
    const struct py_frame *frame;
    LL_FOREACH2(frames, frame, outer) {
        all_installed &= frame->code->in_stdlib || frame->code->in_package;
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
            .line = line_of(reader, frame),
            .library = frame->code->in_stdlib || (frame->code->in_package && !all_installed),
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

uint64_t py_local_slot(struct py_heap *heap, const struct py_frame *frame, const char *name)
{
    py_ref names = py_field(heap, frame->code->address, PY_CODE_LOCAL_NAMES);
    int index = py_find_string(heap, py_items(heap, names), name);
    return index < 0 ? 0 : frame->address + heap->layout.frame_locals + index * sizeof(py_ref);
}

py_ref py_slot_value(struct py_heap *heap, uint64_t slot)
{
    return py_unwrap_cell(heap, untag(py_word(heap, slot)));
}

py_ref py_local(struct py_heap *heap, const struct py_frame *frame, const char *name)
{
    return py_slot_value(heap, py_local_slot(heap, frame, name));
}

bool py_is_global(struct py_heap *heap, const struct py_frame *frame, py_ref object)
{
    struct py_items globals =
        py_dict_values(heap, py_word(heap, frame->address + heap->layout.frame_globals));
    for (size_t i = 0; i < MIN(globals.count, SLOTS_LIMIT); i++)
        if (py_item(heap, globals, i) == object)
            return true;
    return false;
}

static size_t slot_count(struct py_heap *heap, const struct py_frame *frame, uint32_t offset)
{
    size_t count = (uint32_t)code_number(heap, frame, offset);
    return MIN(count, SLOTS_LIMIT);
}

struct py_items py_slots(struct py_reader *reader, const struct py_frame *frame,
                         enum py_slot_kind kind)
{
    struct py_heap *heap = reader->heap;
    size_t first = 0, count = slot_count(heap, frame, heap->layout.code_local_count);
    if (kind != PY_LOCALS) {
        py_ref handlers = py_field(heap, frame->code->address, PY_CODE_HANDLERS);
        size_t room = slot_count(heap, frame, heap->layout.code_stack_size);
        size_t kept = py_kept_depth_at(py_bytes(heap, reader->arena, handlers), frame->position);
        kept = MIN(kept, room);
        first = kind == PY_OPEN_BLOCKS ? count : count + kept;
        count = kind == PY_OPEN_BLOCKS ? kept : room - kept;
    }
    uint64_t slots = frame->address + heap->layout.frame_locals;
    return (struct py_items){slots + first * sizeof(py_ref), count, sizeof(py_ref)};
}

py_ref py_slot_item(struct py_heap *heap, struct py_items slots, size_t index)
{
    return py_unwrap_cell(heap, untag(py_item(heap, slots, index)));
}

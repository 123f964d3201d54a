/* Go's line table, which the runtime keeps for its own tracebacks. */
#include "capture/runtimes/go/program.h"

#include "base/macros.h"
#include "capture/runtimes/go/machine.h"
#include "capture/runtimes/pattern.h"
#include "capture/stacks/ownership.h"

enum { MOST_SITES = 200000, MOST_INLINED = 32, LONGEST_TABLE = 1 << 16, TEXT_BYTES = 512 };

/* The head of a function's record. Go 1.20 put a line number before `flags`. */
struct function {
    uint32_t entry, name, arguments, defer_return, stack_table, file_table, line_table;
    uint32_t table_count, unit;
    struct {
        uint8_t id, flags, unused, data_count;
    } tail;
    uint64_t lists; /* the address of its further tables, which its data follow */
};

enum { FLAG_OUTERMOST = 1, TABLE_INLINED = 2, DATA_INLINED = 3, DATA_WRAPPED = 7 };

static const char *text_at(struct go_program *go, uint64_t address)
{
    char text[TEXT_BYTES] = {0};
    go_read(go, address, text, sizeof text - 1);
    return arena_strdup(&go->arena, text);
}

static uint32_t take_varint(struct go_program *go, uint64_t *at)
{
    uint32_t value = 0, byte = 0x80;
    for (int shift = 0; shift < 32 && byte & 0x80; shift += 7) {
        byte = go_number(go, (*at)++, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

/* A table is pairs: a change of the value, and the length of code for which it then holds. */
static int32_t look_up(struct go_program *go, uint32_t table, uint64_t offset)
{
    uint64_t at = go->tables + table, end = 0;
    uint32_t value = -1;
    for (int row = 0; table && row < LONGEST_TABLE; row++) {
        uint32_t change = take_varint(go, &at);
        if (!change && row)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        end += (uint64_t)take_varint(go, &at) * GO_INSTRUCTION_UNIT;
        if (offset < end)
            return (int32_t)value;
    }
    return -1;
}

static uint64_t function_data(struct go_program *go, const struct function *function, int index)
{
    uint32_t offset = go_number(go, function->lists + 4 * (function->table_count + index), 4);
    return index < function->tail.data_count && offset != UINT32_MAX
               ? go_get(go, go->module, MODULE_GOFUNC) + offset
               : 0;
}

/* The index has each function's entry and record, and ends with the end of the last. */
static bool find_function(struct go_program *go, uint64_t pc, struct function *function,
                          struct range *code)
{
    uint64_t low = 0, high = go->function_count - 1;
    if (pc < go->text.start || pc >= go->text.end || !go->function_count)
        return false;
    while (high - low > 1) {
        uint64_t middle = (low + high) / 2;
        bool is_before = go->text.start + go_number(go, go->function_index + 8 * middle, 4) <= pc;
        *(is_before ? &low : &high) = middle;
    }
    uint32_t rows[3];
    go_read(go, go->function_index + 8 * low, rows, sizeof rows);
    *code = (struct range){go->text.start + rows[0], go->text.start + rows[2]};
    uint64_t record = go->functions + rows[1];
    uint64_t tail = record + offsetof(struct function, tail) + 4 * go->has_start_lines;
    go_read(go, record, function, offsetof(struct function, tail));
    go_read(go, tail, &function->tail, sizeof function->tail);
    function->lists = tail + sizeof function->tail;
    return pc >= code->start && pc < code->end && function->entry == rows[0];
}

static const char *file_at(struct go_program *go, const struct function *function, uint64_t offset)
{
    int32_t file = look_up(go, function->file_table, offset);
    uint32_t name = go_number(go, go->units + 4 * ((uint64_t)function->unit + file), 4);
    return file < 0 || name == UINT32_MAX ? NULL : text_at(go, go->files + name);
}

/* The linker puts the runtime and what it imports first, so the first function's file is in
 * "GOROOT/src/internal/". A build with -trimpath leaves out all that comes before "internal/". */
static const char *goroot_of(struct go_program *go)
{
    enum { MOST_TRIED = 8 };
    for (int i = 0; i < MOST_TRIED && !go->goroot; i++) {
        struct function function;
        struct range code;
        uint64_t entry = go->text.start + go_number(go, go->function_index + 8 * i, 4);
        const char *file =
            find_function(go, entry, &function, &code) ? file_at(go, &function, 0) : NULL;
        for (const char *at = file; at && (at = strstr(at, "internal/")); at++)
            if (at == file || (at - file >= 4 && strncmp(at - 4, "src/", 4) == 0))
                go->goroot = arena_printf(&go->arena, "%.*s", (int)(at - file), file);
    }
    return go->goroot ?: "";
}

static bool begins_with(const char *text, const char *start)
{
    return *start && strncmp(text, start, strlen(start)) == 0;
}

/* By its file where that tells, since a closure is named after the function that it was inlined
 * into, which may be in another module. */
static enum declared_origin origin_of(struct go_program *go, const struct frame *frame)
{
    const char *file = frame->file ?: "", *module = go->main_module;
    if (matches(file, "*_test.go") || begins_with(file, module))
        return ORIGIN_PROGRAM;
    bool is_trimmed_standard = *file != '/' && file[strcspn(file, "./")] == '/' &&
                               !begins_with(file, "command-line-arguments/") && !*goroot_of(go);
    if (is_trimmed_standard || begins_with(file, goroot_of(go)) ||
        matches(file, "@(|<autogenerated>|_cgo_*|*/vendor/*)"))
        return ORIGIN_DEPENDENCY;
    if (begins_with(frame->function, module) || (*module && matches(frame->function, "main.*") &&
                                                 (!strstr(file, "@v") || strstr(file, module))))
        return ORIGIN_PROGRAM;
    return *module || strstr(file, "@v") ? ORIGIN_DEPENDENCY : ORIGIN_UNDECLARED;
}

static struct frame frame_at(struct go_program *go, const struct function *function,
                             uint64_t offset, uint32_t name)
{
    struct frame frame = {
        .function = text_at(go, go->names + name),
        .file = file_at(go, function, offset),
        .line = MAX(look_up(go, function->line_table, offset), 0),
        .module = go->path,
    };
    frame.library = is_library_origin(
        &(struct code_origin){frame.file, frame.function, .declared = origin_of(go, &frame)});
    return frame;
}

/* Each inlined call names its function, and an instruction that has the line of the call. */
static void name_frames(struct go_program *go, const struct function *function,
                        struct go_site *site)
{
    static const struct {
        uint32_t size, name, caller;
    } formats[] = {{20, 12, 16}, {16, 4, 8}};
    __auto_type format = formats[go->has_start_lines];
    uint64_t calls = function_data(go, function, DATA_INLINED);
    uint32_t table = calls && function->table_count > TABLE_INLINED
                         ? go_number(go, function->lists + 4 * TABLE_INLINED, 4)
                         : 0;
    uint64_t offset = site->pc - site->function.start - (site->pc > site->function.start);
    struct frame frames[MOST_INLINED + 1];
    size_t count = 0;
    for (int32_t index; count < MOST_INLINED && (index = look_up(go, table, offset)) >= 0;) {
        uint64_t call = calls + (uint64_t)index * format.size;
        frames[count] = frame_at(go, function, offset, go_number(go, call + format.name, 4));
        frames[count++].inlined = true;
        offset = go_number(go, call + format.caller, 4);
    }
    frames[count] = frame_at(go, function, offset, function->name);
    site->name = frames[count].function;
    site->frame_count = count + !function_data(go, function, DATA_WRAPPED);
    site->frames = memcpy(ARENA_ARRAY(&go->arena, struct frame, count + 1), frames,
                          (count + 1) * sizeof *frames);
}

struct go_site *go_site_at(struct go_program *go, uint64_t pc)
{
    struct go_site *site = id_table_find(&go->sites, pc);
    struct function function;
    struct range code;
    if (site || id_table_count(&go->sites) >= MOST_SITES ||
        !find_function(go, pc, &function, &code))
        return site;
    site = ID_TABLE_GET(&go->sites, pc, struct go_site);
    *site = (struct go_site){
        .pc = pc,
        .function = code,
        .frame_bytes = MAX(look_up(go, function.stack_table, pc - code.start), 0),
        .is_outermost = function.tail.flags & FLAG_OUTERMOST,
    };
    name_frames(go, &function, site);
    site->is_runtime = matches(site->name, "@(runtime.*|*.runtime_*|time.Sleep|"
                                           "?(internal/)sync.[(]\\*@(?(RW)Mutex|WaitGroup)*)");
    return site;
}

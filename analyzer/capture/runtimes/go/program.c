/* Finds the tables that Go's linker leaves for the runtime, the descriptors that it leaves for
 * reflection, and by those the runtime's own variables. No symbol is needed. */
#include "capture/runtimes/go/program.h"

#include "base/hash.h"
#include "base/macros.h"
#include "capture/target/raw.h"

#include <libiberty/libiberty.h>
#include <stdlib.h>

enum { MOST_DATA_BYTES = 32 << 20, MOST_TYPE_BYTES = 256 << 20, MOST_FIELDS = 256 };
enum { NAME_BYTES = 128, READS_OF_A_LOOK = 200000000, READS_OF_A_SYSCALL = 200 };

/* A descriptor has a fixed form, or there would be nothing to begin with. */
enum { TYPE_KIND = 23, TYPE_NAME = 40, STRUCT_FIELDS = 56, STRUCT_BYTES = 80 };
enum { KIND_MASK = 31, KIND_STRUCT = 25, FIELD_TYPE = 8, FIELD_OFFSET = 16, FIELD_BYTES = 24 };

/* A row with no path gives the type's size. A type that lies only in global variables may have no
 * descriptor, so those of package sync have their `usual` offsets, which have never changed. */
static const struct {
    const char *type, *path;
    uint32_t usual;
} FIELDS[GO_FIELDS] = {
    // clang-format off
    [MODULE_GOFUNC] = {"runtime.moduledata", "gofunc"},
    [MODULE_DATA_MASK] = {"runtime.moduledata", "gcdatamask.bytedata"},
    [MODULE_BSS_MASK] = {"runtime.moduledata", "gcbssmask.bytedata"},
    [G_STACK_LOW] = {"runtime.g", "stack.lo"},      [G_STACK_HIGH] = {"runtime.g", "stack.hi"},
    [G_SP] = {"runtime.g", "sched.sp"},             [G_PC] = {"runtime.g", "sched.pc"},
    [G_SELF] = {"runtime.g", "sched.g"},            [G_CLOSURE] = {"runtime.g", "sched.ctxt"},
    [G_SYSCALL_SP] = {"runtime.g", "syscallsp"},    [G_SYSCALL_PC] = {"runtime.g", "syscallpc"},
    [G_STATUS] = {"runtime.g", "atomicstatus"},     [G_ID] = {"runtime.g", "goid"},
    [G_CREATED_AT] = {"runtime.g", "gopc"},         [G_WAITING] = {"runtime.g", "waiting"},
    [G_M] = {"runtime.g", "m"},                     [G_DEFER] = {"runtime.g", "_defer"},
    [G_TIMER] = {"runtime.g", "timer"},             [G_WAKES] = {"runtime.g", "trackingSeq"},
    [DEFER_CLOSURE] = {"runtime._defer", "fn"},     [DEFER_NEXT] = {"runtime._defer", "link"},
    [M_G0] = {"runtime.m", "g0"},                   [M_TID] = {"runtime.m", "procid"},
    [M_NEXT] = {"runtime.m", "alllink"},            [M_IS_EXTRA] = {"runtime.m", "isextra"},
    [P_DEFERS] = {"runtime.p", "deferpool"},        [P_DEFER_BUFFER] = {"runtime.p", "deferpoolbuf"},
    [P_TIMERS] = {"runtime.p", "timers"},           [P_TIMER_HEAP] = {"runtime.p", "timers.heap"},
    [TIMER_HEAP_ENTRY] = {"runtime.timerWhen"},     [TIMER_WHEN] = {"runtime.timer", "when"},
    [TIMER_ARGUMENT] = {"runtime.timer", "arg"},    [SUDOG_G] = {"runtime.sudog", "g"},
    [SUDOG_ELEMENT] = {"runtime.sudog", "elem"},    [SUDOG_CHANNEL] = {"runtime.sudog", "c"},
    [SUDOG_NEXT] = {"runtime.sudog", "next"},       [SUDOG_NEXT_CASE] = {"runtime.sudog", "waitlink"},
    [CHANNEL_LENGTH] = {"runtime.hchan", "qcount"}, [CHANNEL_CAPACITY] = {"runtime.hchan", "dataqsiz"},
    [CHANNEL_BUFFER] = {"runtime.hchan", "buf"},    [CHANNEL_TYPE] = {"runtime.hchan", "elemtype"},
    [CHANNEL_NEXT_OUT] = {"runtime.hchan", "recvx"}, [CHANNEL_SENDER] = {"runtime.hchan", "sendq.first"},
    [POLL_SELF] = {"runtime.pollDesc", "self"},     [POLL_FD] = {"runtime.pollDesc", "fd"},
    [POLL_READER] = {"runtime.pollDesc", "rg"},     [POLL_WRITER] = {"runtime.pollDesc", "wg"},
    [POLL_READ_BY] = {"runtime.pollDesc", "rd"},    [POLL_WRITE_BY] = {"runtime.pollDesc", "wd"},
    [SPAN_START] = {"runtime.mspan", "startAddr"},  [SPAN_PAGES] = {"runtime.mspan", "npages"},
    [SPAN_STATE] = {"runtime.mspan", "state"},      [SPAN_CLASS] = {"runtime.mspan", "spanclass"},
    [SPAN_OBJECT_SIZE] = {"runtime.mspan", "elemsize"},
    [FILE_SEMAPHORE] = {"poll.FD", "fdmu.wsema", 12}, [FILE_FD] = {"poll.FD", "Sysfd", 16},
    [MUTEX_SEMAPHORE] = {"sync.Mutex", "sema", 4},  [GROUP_SEMAPHORE] = {"sync.WaitGroup", "sema", 8},
    [RW_WRITER_SEMAPHORE] = {"sync.RWMutex", "writerSem", 8},
    [RW_READER_SEMAPHORE] = {"sync.RWMutex", "readerSem", 12},
    [RW_READERS_LEFT] = {"sync.RWMutex", "readerWait", 20},
    [COND_SELF] = {"sync.Cond", "checker", 48},     [DB_OPEN] = {"sql.DB", "numOpen"},
    [DB_MOST_OPEN] = {"sql.DB", "maxOpen"},         [DB_OPENER] = {"sql.DB", "openerCh"},
    [CONNECTION_DB] = {"sql.driverConn", "db"},     [CONNECTION_IN_USE] = {"sql.driverConn", "inUse"},
    [TX_CONNECTION] = {"sql.Tx", "dc"},             [ROWS_CONNECTION] = {"sql.Rows", "dc"},
    [ROWS_CLOSED] = {"sql.Rows", "closed"},
    // clang-format on
};

void go_refresh(struct go_program *go)
{
    memset(go->block_addresses, 0xff, sizeof go->block_addresses);
    go->reads_left = READS_OF_A_LOOK;
}

/* Stacks and the runtime's records lie side by side, so the second block that is wanted of a group
 * brings the others with it, in one system call. So does one that follows a block that is here. */
static const uint8_t *block_at(struct go_program *go, uint64_t start)
{
    enum { GROUP = 8 };
    size_t slot = start / GO_BLOCK_BYTES % GO_BLOCKS, first = slot - slot % GROUP;
    go->reads_left -= go->block_addresses[slot] == start ? 1 : READS_OF_A_SYSCALL;
    if (go->block_addresses[slot] == start)
        return go->blocks[slot];
    uint64_t group = start - slot % GROUP * GO_BLOCK_BYTES;
    bool follows =
        go->block_addresses[(first + GO_BLOCKS - 1) % GO_BLOCKS] == group - GO_BLOCK_BYTES;
    size_t wanted = go->last_group == group || follows ? GROUP * GO_BLOCK_BYTES : 0;
    size_t got = target_read_some(go->target, group, go->blocks[first], wanted);
    for (size_t at = 0; at < wanted; at += GO_BLOCK_BYTES)
        go->block_addresses[first++] = at + GO_BLOCK_BYTES <= got ? group + at : UINT64_MAX;
    if (go->block_addresses[slot] != start &&
        !target_read(go->target, start, go->blocks[slot], GO_BLOCK_BYTES))
        memset(go->blocks[slot], 0, GO_BLOCK_BYTES);
    go->block_addresses[slot] = start;
    go->last_group = group;
    return go->blocks[slot];
}

void go_read(struct go_program *go, uint64_t address, void *buffer, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t offset = (address + done) % GO_BLOCK_BYTES;
        part = MIN(size - done, GO_BLOCK_BYTES - offset);
        memcpy((uint8_t *)buffer + done, block_at(go, address + done - offset) + offset, part);
    }
}

uint64_t go_number(struct go_program *go, uint64_t address, size_t size)
{
    uint64_t number = 0;
    go_read(go, address, &number, size);
    return number;
}

uint64_t go_word(struct go_program *go, uint64_t address)
{
    uint64_t offset = address % GO_BLOCK_BYTES, word;
    if (offset > GO_BLOCK_BYTES - sizeof word)
        return go_number(go, address, sizeof word);
    memcpy(&word, block_at(go, address - offset) + offset, sizeof word);
    return word;
}

struct slice go_slice(struct go_program *go, uint64_t address)
{
    return (struct slice){go_word(go, address), go_word(go, address + 8),
                          go_word(go, address + 16)};
}

/* A name is a byte of flags, its length and its text. */
static uint64_t hash_name(struct go_program *go, uint64_t name, size_t skipped)
{
    char text[NAME_BYTES];
    size_t length = go_number(go, name + 1, 1);
    if (length >= NAME_BYTES || length < skipped)
        return 0;
    go_read(go, name + 2, text, length);
    return hash_bytes(HASH_SEED, text + skipped, length - skipped);
}

/* A named type shares the name of the pointer to it, star and all. */
static uint64_t hash_type_name(struct go_program *go, uint64_t type)
{
    return hash_name(go, go->types.start + go_number(go, type + TYPE_NAME, 4), 1);
}

bool go_type_is(struct go_program *go, uint64_t type, const char *name)
{
    return hash_type_name(go, type) == hash_bytes(HASH_SEED, name, strlen(name));
}

/* Descriptors lie among other constants. A struct's is known by the list of fields that follows
 * it. The search goes only as far as it must, as most of a large binary comes after them. */
static uint64_t find_struct(struct go_program *go, const char *name)
{
    uint64_t wanted = hash_bytes(HASH_SEED, name, strlen(name));
    const uint64_t *found = id_table_find(&go->structs, wanted);
    for (; !found && go->types_seen < go->types.end; go->types_seen += WORD_BYTES) {
        uint64_t type = go->types_seen;
        if (go_word(go, type + STRUCT_FIELDS) - (type + STRUCT_BYTES) > STRUCT_BYTES ||
            (go_number(go, type + TYPE_KIND, 1) & KIND_MASK) != KIND_STRUCT)
            continue;
        uint64_t *entry = ID_TABLE_GET(&go->structs, hash_type_name(go, type), uint64_t);
        *entry = *entry ?: type;
        found = id_table_find(&go->structs, wanted);
    }
    return found ? *found : 0;
}

/* Adds the field's offset to `*offset`, and returns its type; or 0. */
static uint64_t find_field(struct go_program *go, uint64_t type, uint64_t name, uint32_t *offset)
{
    if ((go_number(go, type + TYPE_KIND, 1) & KIND_MASK) != KIND_STRUCT)
        return 0;
    uint64_t field = go_word(go, type + STRUCT_FIELDS);
    uint64_t count = MIN(go_word(go, type + STRUCT_FIELDS + WORD_BYTES), MOST_FIELDS);
    for (; count && hash_name(go, go_word(go, field), 0) != name; count--)
        field += FIELD_BYTES;
    *offset += go_word(go, field + FIELD_OFFSET);
    return count ? go_word(go, field + FIELD_TYPE) : 0;
}

uint32_t go_offset(struct go_program *go, enum go_field field)
{
    if (go->fields[field].was_sought)
        return go->fields[field].offset;
    uint64_t type = find_struct(go, FIELDS[field].type);
    const char *path = FIELDS[field].path;
    uint32_t offset = path ? 0 : go_word(go, type);
    for (size_t length; type && path && *path; path += length + (path[length] == '.')) {
        length = strcspn(path, ".");
        type = find_field(go, type, hash_bytes(HASH_SEED, path, length), &offset);
    }
    go->fields[field].was_sought = true;
    go->fields[field].size = MIN(go_word(go, type), WORD_BYTES);
    return go->fields[field].offset = type ? offset : FIELDS[field].usual;
}

uint64_t go_get(struct go_program *go, uint64_t object, enum go_field field)
{
    uint64_t address = object + go_offset(go, field);
    size_t size = object ? go->fields[field].size : 0;
    return size == WORD_BYTES ? go_word(go, address) : go_number(go, address, size);
}

static struct range bounded(struct range range, uint64_t most_bytes)
{
    return (struct range){range.start, range.start + MIN(range.end - range.start, most_bytes)};
}

/* It points at the header of the line table, and then at the names that follow that header. */
static bool read_module(struct go_program *go, uint64_t address)
{
    enum { LARGEST_HEADER = 128, HEADER_NAMES = 32 };
    const uint32_t magic_of_1_18 = 0xfffffff0, magic_of_1_20 = 0xfffffff1;
    uint64_t header = go_word(go, address), gap = go_word(go, address + WORD_BYTES) - header;
    uint64_t magic = gap && gap <= LARGEST_HEADER ? go_number(go, header, 4) : 0;
    if ((magic != magic_of_1_18 && magic != magic_of_1_20) ||
        go_word(go, header + HEADER_NAMES) != gap)
        return false;
    go_read(go, go->module_address = address, &go->module, sizeof go->module);
    go->is_since_1_20 = magic == magic_of_1_20;
    go->module.data = bounded(go->module.data, MOST_DATA_BYTES);
    go->module.bss = bounded(go->module.bss, MOST_DATA_BYTES);
    const uint64_t *types = &go->module.further[go->is_since_1_20 ? 5 : 3];
    go->types = bounded((struct range){types[0], types[1]}, MOST_TYPE_BYTES);
    go->types_seen = go->types.start;
    /* The standard library's files come first. With -trimpath no folder comes before "internal". */
    char files[PAGE_BYTES] = {0};
    go_read(go, go->module.files.array, files + 1, sizeof files - 2);
    const char *mark = "/src/internal/", *end = memmem(files, sizeof files, mark, strlen(mark));
    const char *start = end ? (char *)memrchr(files, 0, end - files) + 1 : NULL;
    go->goroot = end ? arena_printf(&go->arena, "%.*s/src/", (int)(end - start), start) : "";
    return true;
}

/* Tries each word of the program's writable data, until `take` accepts one. */
static bool search_data(struct go_program *go, bool (*take)(struct go_program *, uint64_t address))
{
    size_t count;
    const struct mapping *mappings = target_mappings(go->target, &count);
    FOR_EACH(mapping, mappings, count) {
        if (mapping->executable || mapping->read_only || strcmp(mapping->path, go->path) != 0)
            continue;
        struct range data = bounded((struct range){mapping->start, mapping->end}, MOST_DATA_BYTES);
        for (uint64_t at = data.start; at < data.end; at += WORD_BYTES)
            if (take(go, at))
                return true;
    }
    return false;
}

/* Each of the runtime's lists is known by what it holds. Two others pass for that of goroutines: a
 * bare pointer to it, with any numbers behind, and the copy that a collection works from. */
static void consider_slice(struct go_program *go, uint64_t at)
{
    enum { SPAN_ALIGNMENT = 8192, LEAST_ROOM_FOR_SPANS = 8192 };
    struct slice slice = go_slice(go, at);
    if (!slice.length || slice.length > slice.capacity || slice.capacity > INT32_MAX)
        return;
    uint64_t first = go_word(go, slice.array), span = go_get(go, first, SPAN_START);
    uint64_t last = go_word(go, slice.array + (slice.length - 1) * WORD_BYTES);
    if (go_get(go, first, G_ID) == 1 && last && go_get(go, last, G_SELF) == last)
        go->all_goroutines =
            slice.length > go_slice(go, go->all_goroutines).length ? at : go->all_goroutines;
    else if (first && go_get(go, first, P_DEFERS) == first + go_offset(go, P_DEFER_BUFFER))
        go->all_processors = at;
    else if (slice.array % PAGE_BYTES == 0 && slice.capacity >= LEAST_ROOM_FOR_SPANS && span &&
             span % SPAN_ALIGNMENT == 0 && go_get(go, first, SPAN_PAGES) <= INT32_MAX)
        go->all_spans = at;
}

bool go_program_learn(struct go_program *go)
{
    if (go->is_learned || !(go->module_address || search_data(go, read_module)) ||
        !go_offset(go, G_ID))
        return go->is_learned;
    go->all_goroutines = go->thread_list_count = 0;
    for (uint64_t at = go->module.bss.start; at < go->module.bss.end; at += WORD_BYTES) {
        uint64_t word = go_word(go, at);
        if (word < LOWEST_ADDRESS || word % WORD_BYTES)
            continue;
        consider_slice(go, at);
        if (go->thread_list_count < COUNT_OF(go->thread_lists) &&
            go_get(go, go_get(go, word, M_G0), G_M) == word)
            go->thread_lists[go->thread_list_count++] = at;
    }
    return go->is_learned = go->all_goroutines && go->all_processors && go->all_spans;
}

/* Go has no library of its own, but its linker puts the details of the build among the data. */
bool go_program_is_there(struct go_program *go)
{
    static const char magic[] = "\xff Go buildinf:";
    const uint64_t words[] = {go_word(go, go->build_info), go_word(go, go->build_info + 8)};
    return memcmp(words, magic, strlen(magic)) == 0;
}

static bool read_build_info(struct go_program *go, uint64_t address)
{
    static const char mark[] = "\nmod\t";
    go->build_info = address;
    if (!go_program_is_there(go))
        return false;
    char info[PAGE_BYTES] = {0};
    go_read(go, address, info, sizeof info - 1);
    const char *module = memmem(info, sizeof info, mark, strlen(mark));
    module = module ? module + strlen(mark) : "";
    go->main_module = arena_printf(&go->arena, "%.*s", (int)strcspn(module, "\t"), module);
    return true;
}

void *go_program_open(struct look_context *look)
{
    struct go_program *go = memset(xmalloc(sizeof *go), 0, offsetof(struct go_program, blocks));
    arena_init(&go->arena);
    go_refresh(go);
    size_t count;
    const struct mapping *mappings = target_mappings(go->target = look->target, &count);
    FOR_EACH(mapping, mappings, count)
        if (!go->path && target_is_program(go->target, mapping))
            go->path = arena_strdup(&go->arena, mapping->path);
    if (go->path && search_data(go, read_build_info))
        return go;
    go_program_close(go);
    return NULL;
}

void go_program_close(void *state)
{
    struct go_program *go = state;
    id_table_clear(&go->structs, NULL);
    id_table_clear(&go->sites, NULL);
    arena_deinit(&go->arena);
    free(go);
}

#include "capture/runtimes/jvm/bytecode.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"
#include "capture/runtimes/runtime.h"

#include <endian.h>

enum {
    ALOAD = 0x19,
    ALOAD_0 = 0x2a,
    ASTORE = 0x3a,
    ASTORE_0 = 0x4b,
    IFEQ = 0x99, /* the first branch */
    GOTO = 0xa7, /* the last */
    GETSTATIC = 0xb2,
    GETFIELD = 0xb4,
    INVOKEVIRTUAL = 0xb6,   /* the first call */
    INVOKEINTERFACE = 0xb9, /* the last */
    CHECKCAST = 0xc0,
    IFNULL = 0xc6,
    IFNONNULL = 0xc7,
    FAST_AGETFIELD = 0xcb, /* HotSpot's own */
    INSTRUCTION_BYTES = 3,
    INVOKEINTERFACE_BYTES = 5,
    SHORT_FORMS = 4, /* of loads and stores, with the variable in the opcode */
};

enum { MAX_HELPERS = 64, MAX_METHODS = 4096, MAX_QUEUE_CALLS = 16 };

/* A field or a method, as an instruction names it. */
struct member_reference {
    const char *class, *name, *signature;
};

struct scan {
    struct hotspot *vm;
    struct arena arena;
    int helpers_left;
    struct queue_call calls[MAX_QUEUE_CALLS]; /* of the loop itself, not of its helpers */
    size_t call_count;
};

static uint8_t byte_at(struct hotspot *vm, const struct java_method *method, int index)
{
    return index < 0 ? 0 : heap_number(&vm->heap, method->code + index, 1);
}

static int32_t int_at(struct hotspot *vm, const struct java_method *method, int index)
{
    return (int32_t)be32toh(heap_number(&vm->heap, method->code + index, sizeof(uint32_t)));
}

/* Where the instruction after the one at `at` starts. From 203 on, the opcodes are HotSpot's own
 * quick forms. One that stands for two instructions leaves the second in place. */
static int next_instruction(struct hotspot *vm, const struct java_method *method, int at)
{
    enum {
        IINC = 132,
        TABLE = 170,
        LOOKUP = 171,
        WIDE = 196,
        FAST_LINEAR = 228,
        FAST_BINARY = 229
    };
    static const uint8_t OPERAND_BYTES[UINT8_MAX + 1] = {
        [16] = 1,          [17] = 2,          [18] = 1,          [19 ... 20] = 2,
        [21 ... 25] = 1,   [54 ... 58] = 1,   [IINC] = 2,        [153 ... 168] = 2,
        [169] = 1,         [178 ... 184] = 2, [185 ... 186] = 4, [187] = 2,
        [188] = 1,         [189] = 2,         [192 ... 193] = 2, [WIDE... 197] = 3,
        [198 ... 199] = 2, [200 ... 201] = 4, [203 ... 219] = 2, [224 ... 226] = 1,
        [227] = 2,         [230] = 1,         [231] = 2,         [233 ... 235] = 2,
        [237] = 1};
    uint8_t opcode = byte_at(vm, method, at);
    int table = (at + 4) & -4; /* of a switch: its default, then its bounds or its count */
    int64_t next = at + 1 + OPERAND_BYTES[opcode];
    if (opcode == TABLE)
        next = table + 4 * (4ll + int_at(vm, method, table + 8) - int_at(vm, method, table + 4));
    else if (opcode == LOOKUP || opcode == FAST_LINEAR || opcode == FAST_BINARY)
        next = table + 8 * (1ll + int_at(vm, method, table + 4));
    else if (opcode == WIDE && byte_at(vm, method, at + 1) == IINC)
        next += 2;
    return next > at && next < method->code_size ? (int)next : method->code_size;
}

/* The JVM has rewritten the operand, to an index into a cache of what it has resolved. */
static uint16_t constant_index(struct hotspot *vm, const struct java_method *method, int at,
                               bool is_call)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t entry = heap_number(heap, method->code + at + 1, sizeof(uint16_t));
    uint64_t cache = heap_pointer(heap, method->constants + structs->constants_cache);
    uint64_t table_at = is_call ? structs->cache_methods : structs->cache_fields;
    if (!table_at)
        return heap_number(heap, cache + structs->cache_size + entry * structs->cache_entry_size,
                           sizeof(uint16_t));
    uint64_t table = heap_pointer(heap, cache + table_at);
    uint64_t offset = is_call ? entry * structs->cache_method_size + structs->cache_method_index
                              : entry * structs->cache_field_size + structs->cache_field_index;
    return entry < heap_number(heap, table, sizeof(uint32_t))
               ? heap_number(heap, table + sizeof(uint64_t) + offset, sizeof(uint16_t))
               : 0;
}

static uint16_t high_half(uint64_t constant)
{
    return constant >> (sizeof(uint16_t) * NBBY);
}

static uint64_t class_symbol(struct hotspot *vm, uint64_t constants, uint16_t index)
{
    uint64_t slot = hotspot_constant(vm, constants, index);
    if (vm->version > OLDEST_JDK)
        return hotspot_constant(vm, constants, high_half(slot));
    /* The name with a bit set, or the class once it is resolved. */
    return slot & 1 ? slot - 1 : heap_pointer(&vm->heap, slot + vm->structs.class_name);
}

static bool read_reference(struct scan *scan, const struct java_method *method, int at,
                           bool is_call, struct member_reference *reference)
{
    struct hotspot *vm = scan->vm;
    uint64_t constants = method->constants;
    uint64_t member = hotspot_constant(vm, constants, constant_index(vm, method, at, is_call));
    uint64_t name_and_type = hotspot_constant(vm, constants, high_half(member));
    *reference = (struct member_reference){
        hotspot_symbol(vm, &scan->arena, class_symbol(vm, constants, member)),
        hotspot_symbol(vm, &scan->arena, hotspot_constant(vm, constants, name_and_type)),
        hotspot_symbol(vm, &scan->arena, hotspot_constant(vm, constants, high_half(name_and_type))),
    };
    return reference->class && reference->name && reference->signature;
}

static bool read_call(struct scan *scan, const struct java_method *method, int at,
                      struct member_reference *call)
{
    uint8_t opcode = byte_at(scan->vm, method, at);
    return opcode >= INVOKEVIRTUAL && opcode <= INVOKEINTERFACE &&
           read_reference(scan, method, at, true, call);
}

/* A loop that only polls, or drains a queue now and then, is not there to keep it empty. */
static bool is_blocking_take(const struct member_reference *call)
{
    return matches(call->class, "*@(Queue|Deque)") &&
           (matches(call->name, "take?(First|Last)") ||
            (matches(call->name, "poll?(First|Last)") && strstr(call->signature, "TimeUnit")));
}

static bool is_select(const struct member_reference *call)
{
    return (matches(call->class, "java/nio/channels/Selector") && matches(call->name, "select")) ||
           matches(call->name, "epollWait*");
}

/* The variable that the instruction before `*at` loads, with `*at` moved back to that; or -1. */
static int variable_loaded(struct hotspot *vm, const struct java_method *method, int *at)
{
    uint8_t last = byte_at(vm, method, --*at);
    if (last >= ALOAD_0 && last < ALOAD_0 + SHORT_FORMS)
        return last - ALOAD_0;
    return byte_at(vm, method, --*at) == ALOAD ? last : -1;
}

/* The variable that gets the result of the call at `at`, or -1. */
static int variable_stored(struct hotspot *vm, const struct java_method *method, int at)
{
    at += byte_at(vm, method, at) == INVOKEINTERFACE ? INVOKEINTERFACE_BYTES : INSTRUCTION_BYTES;
    at += byte_at(vm, method, at) == CHECKCAST ? INSTRUCTION_BYTES : 0;
    uint8_t opcode = byte_at(vm, method, at);
    if (opcode >= ASTORE_0 && opcode < ASTORE_0 + SHORT_FORMS)
        return opcode - ASTORE_0;
    return opcode == ASTORE ? byte_at(vm, method, at + 1) : -1;
}

static void find_queue_operand(struct scan *scan, const struct java_method *method, int call_at,
                               struct loop_site *site)
{
    enum { MAX_ARGUMENT_BYTES = 24 };
    struct hotspot *vm = scan->vm;
    for (int at = call_at - INSTRUCTION_BYTES; at >= MAX(call_at - MAX_ARGUMENT_BYTES, 0); at--) {
        uint8_t opcode = byte_at(vm, method, at);
        struct member_reference field;
        if ((opcode == GETSTATIC || opcode == GETFIELD || opcode == FAST_AGETFIELD) &&
            read_reference(scan, method, at, false, &field) &&
            matches(field.signature, "L*@(Queue|Deque);")) {
            site->queue_field = arena_strdup(&vm->heap.arena, field.name);
            return;
        }
    }
    site->queue_variable = variable_loaded(vm, method, &call_at);
}

/* Java's queues mark no task as done. So to tell a loop that adds new work from one that gives back
 * what it took, the variable that holds the item counts as a part of the queue. */
static void note_queue_call(struct scan *scan, const struct java_method *method, int at,
                            const struct member_reference *call)
{
    bool takes = is_blocking_take(call);
    if (scan->call_count == MAX_QUEUE_CALLS ||
        !(takes ||
          (matches(call->class, "*@(Queue|Deque)") && matches(call->name, "@(put|add|offer)*"))))
        return;
    int item =
        takes ? variable_stored(scan->vm, method, at) : variable_loaded(scan->vm, method, &at);
    struct loop_site site = {.queue_variable = -1};
    find_queue_operand(scan, method, at, &site);
    uint64_t queue = hash_number(hash_text(HASH_SEED, site.queue_field), site.queue_variable);
    if (takes || item >= 0)
        scan->calls[scan->call_count++] =
            (struct queue_call){takes ? QUEUE_TAKE : QUEUE_GIVE, hash_number(queue, item)};
}

static const struct java_method *method_number(struct hotspot *vm, const struct type *type,
                                               uint32_t number)
{
    uint64_t address = hotspot_list_item(
        vm, heap_pointer(&vm->heap, type->address + vm->structs.class_methods), number);
    return address && number < MAX_METHODS ? java_method_at(vm, address) : NULL;
}

static void scan_calls(struct scan *scan, const struct java_method *method, int start, int end,
                       int depth, struct loop_site *site);

static void scan_helper(struct scan *scan, const struct type *type, const char *name, int depth,
                        struct loop_site *site)
{
    const struct java_method *method;
    for (; type && type->super; type = type->super)
        for (uint32_t i = 0; (method = method_number(scan->vm, type, i)); i++)
            if (strcmp(method->name, name) == 0)
                scan_calls(scan, method, 0, method->code_size, depth, site);
}

static void scan_calls(struct scan *scan, const struct java_method *method, int start, int end,
                       int depth, struct loop_site *site)
{
    const struct type *type = method->holder->type;
    for (int at = start; at + INSTRUCTION_BYTES <= end;
         at = next_instruction(scan->vm, method, at)) {
        struct member_reference call;
        if (!read_call(scan, method, at, &call))
            continue;
        site->selects |= is_select(&call);
        site->retries |= matches(call.name, "@(isDone|tryLock)");
        if (!depth)
            note_queue_call(scan, method, at, &call);
        if (is_blocking_take(&call) && !site->takes) {
            site->takes = true;
            find_queue_operand(scan, method, at, site);
            site->queue_variable = depth ? -1 : site->queue_variable;
        }
        if (depth < MAX_HELPER_DEPTH && strcmp(call.class, type->name) == 0 &&
            scan->helpers_left-- > 0)
            scan_helper(scan, type, call.name, depth + 1, site);
    }
}

/* Widens [*start, *end) from one bytecode to the outermost loop around it. Returns whether there
 * is such a loop, or one further on. */
static bool find_loop(struct hotspot *vm, const struct java_method *method, int *start, int *end)
{
    bool found = false;
    for (int at = *start; at < method->code_size; at = next_instruction(vm, method, at)) {
        uint8_t opcode = byte_at(vm, method, at);
        bool branches =
            (opcode >= IFEQ && opcode <= GOTO) || opcode == IFNULL || opcode == IFNONNULL;
        int target =
            at + (int16_t)(byte_at(vm, method, at + 1) << NBBY | byte_at(vm, method, at + 2));
        if (!branches || target < 0 || target > at)
            continue;
        found = true;
        if (target <= *start) {
            *start = target;
            *end = at;
        }
    }
    return found;
}

static void scan_deinit(struct scan *scan)
{
    arena_deinit(&scan->arena);
}

const struct loop_site *bytecode_loop_at(struct hotspot *vm, const struct java_method *method,
                                         int index)
{
    uint64_t key = hash_number(hash_number(HASH_SEED, (uintptr_t)method), index);
    struct loop_site *site = id_table_find(&vm->loop_sites, key);
    if (site)
        return site;
    site = ID_TABLE_GET(&vm->loop_sites, key, struct loop_site);
    site->queue_variable = -1;
    SCOPED(scan_deinit) struct scan scan = {.vm = vm, .helpers_left = MAX_HELPERS};
    arena_init(&scan.arena);
    int start = MAX(index, 0), end = start;
    site->in_loop = find_loop(vm, method, &start, &end);
    scan_calls(&scan, method, start, end, 0, site);
    FOR_EACH(call, scan.calls, scan.call_count)
        if (call->kind == QUEUE_TAKE && !method->is_library)
            site->takes = loop_take_of_work(scan.calls, scan.call_count) != NULL;

    struct loop_site whole = {0};
    if (method->is_library && !method->holder->is_of_jdk)
        scan_calls(&scan, method, 0, method->code_size, MAX_HELPER_DEPTH - 1, &whole);
    site->method_selects = whole.selects;
    return site;
}

static const char *lambda_target(struct hotspot *vm, const struct type *type)
{
    SCOPED(scan_deinit) struct scan scan = {.vm = vm};
    arena_init(&scan.arena);
    const struct java_method *method;
    for (uint32_t i = 0; (method = method_number(vm, type, i)); i++) {
        struct member_reference call;
        for (int at = 0; at < method->code_size; at = next_instruction(vm, method, at))
            if (read_call(&scan, method, at, &call) &&
                !matches(call.name, "@(<init>|valueOf|*Value)"))
                return java_dotted(&vm->heap.arena,
                                   arena_printf(&scan.arena, "%s.%s", call.class, call.name));
    }
    return NULL;
}

const char *bytecode_task_name(struct hotspot *vm, const struct type *type)
{
    struct java_class *class = java_class_of(vm, type);
    if (!class->task_name && class->is_lambda)
        class->task_name = lambda_target(vm, type);
    if (!class->task_name)
        class->task_name = class->name;
    return class->task_name;
}

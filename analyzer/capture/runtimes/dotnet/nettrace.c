#include "capture/runtimes/dotnet/nettrace.h"

#include "base/macros.h"

#include <stdlib.h>

enum event_kind { EVENT_OTHER, EVENT_SAMPLE, EVENT_METHOD, EVENT_IL_MAP, EVENT_MODULE };

/* What an event's metadata id, or its stack id, stands for. */
struct meaning {
    uint64_t id;
    enum event_kind kind;
    struct cursor addresses;
    UT_hash_handle hh;
};

/* Each field that a record leaves out is as in the one before. */
struct trace_record {
    uint64_t metadata_id, tid, stack_id, size;
    struct cursor payload;
};

struct parser {
    struct nettrace *trace;
    struct meaning *kinds, *stacks;
    struct trace_method *methods;
    uint64_t mapped_method; /* a method's map comes just before the method */
    struct cursor map;
};

static struct meaning *meaning_of(struct parser *parser, struct meaning **table, uint64_t id)
{
    struct meaning *meaning;
    HASH_FIND(hh, *table, &id, sizeof id, meaning);
    if (!meaning) {
        meaning = ARENA_NEW(&parser->trace->arena, struct meaning);
        meaning->id = id;
        HASH_ADD(hh, *table, id, sizeof id, meaning);
    }
    return meaning;
}

static uint64_t read_varint(struct cursor *cursor)
{
    enum { BITS = 7, MORE = 1 << BITS };
    uint64_t value = 0, byte = MORE;
    for (size_t shift = 0; byte & MORE && shift < sizeof value * NBBY; shift += BITS) {
        byte = cursor_number(cursor, 1);
        value |= (byte & (MORE - 1)) << shift;
    }
    return value;
}

static bool next_record(struct cursor *block, struct trace_record *record)
{
    enum {
        METADATA_ID = 1 << 0,
        CAPTURE = 1 << 1,
        THREAD_ID = 1 << 2,
        STACK_ID = 1 << 3,
        ACTIVITY = 1 << 4,
        RELATED_ACTIVITY = 1 << 5,
        SIZE = 1 << 7,
        CAPTURE_FIELDS = 3,
        ACTIVITY_BYTES = 16,
    };
    uint64_t flags = cursor_number(block, 1);
    if (flags & METADATA_ID)
        record->metadata_id = read_varint(block);
    for (int i = 0; flags & CAPTURE && i < CAPTURE_FIELDS; i++)
        read_varint(block);
    if (flags & THREAD_ID)
        record->tid = read_varint(block);
    if (flags & STACK_ID)
        record->stack_id = read_varint(block);
    read_varint(block); /* the time */
    cursor_take(block, ACTIVITY_BYTES *
                           (size_t)__builtin_popcountll(flags & (ACTIVITY | RELATED_ACTIVITY)));
    if (flags & SIZE)
        record->size = read_varint(block);
    record->payload = cursor_take(block, record->size);
    return !block->failed;
}

static void take_metadata(struct parser *parser, const struct trace_record *record)
{
    static const struct {
        const char *provider;
        uint64_t event;
        enum event_kind kind;
    } EVENTS[] = {
        {"Microsoft-DotNETCore-SampleProfiler", 0, EVENT_SAMPLE},
        {"Microsoft-Windows-DotNETRuntimeRundown", 144, EVENT_METHOD},
        {"Microsoft-Windows-DotNETRuntimeRundown", 150, EVENT_IL_MAP},
        {"Microsoft-Windows-DotNETRuntimeRundown", 154, EVENT_MODULE},
    };
    struct cursor payload = record->payload;
    uint64_t id = cursor_number(&payload, sizeof(uint32_t));
    const char *provider = cursor_utf16(&payload, &parser->trace->arena);
    uint64_t event = cursor_number(&payload, sizeof(uint32_t));
    FOR_EACH(known, EVENTS, COUNT_OF(EVENTS))
        if (known->event == event && strcmp(known->provider, provider) == 0)
            meaning_of(parser, &parser->kinds, id)->kind = known->kind;
}

static void take_sample(struct parser *parser, const struct trace_record *record)
{
    struct nettrace *trace = parser->trace;
    struct trace_sample *sample;
    HASH_FIND(hh, trace->samples, &record->tid, sizeof record->tid, sample);
    if (!sample) {
        sample = ARENA_NEW(&trace->arena, struct trace_sample);
        sample->tid = record->tid;
        HASH_ADD(hh, trace->samples, tid, sizeof sample->tid, sample);
    }
    sample->addresses = meaning_of(parser, &parser->stacks, record->stack_id)->addresses;
}

static void take_method(struct parser *parser, struct cursor payload)
{
    struct trace_method *method = ARENA_NEW(&parser->trace->arena, struct trace_method);
    method->description = cursor_number(&payload, sizeof(uint64_t));
    if (method->description == parser->mapped_method)
        method->offsets = parser->map;
    parser->mapped_method = 0;
    method->module = cursor_number(&payload, sizeof(uint64_t));
    method->start = cursor_number(&payload, sizeof(uint64_t));
    method->size = cursor_number(&payload, sizeof(uint32_t));
    method->token = cursor_number(&payload, sizeof(uint32_t));
    method->names = cursor_from(payload, sizeof(uint32_t)); /* past the flags */
    method->next = parser->methods;
    parser->methods = method;
    parser->trace->method_count++;
}

static void take_module(struct nettrace *trace, struct cursor payload)
{
    struct trace_module *module = ARENA_NEW(&trace->arena, struct trace_module);
    module->id = cursor_number(&payload, sizeof(uint64_t));
    module->details = cursor_from(payload, 2 * sizeof(uint64_t)); /* past its assembly and flags */
    HASH_ADD(hh, trace->modules, id, sizeof module->id, module);
}

static void take_event(struct parser *parser, const struct trace_record *record)
{
    struct cursor payload = record->payload;
    switch (meaning_of(parser, &parser->kinds, record->metadata_id)->kind) {
    case EVENT_SAMPLE:
        take_sample(parser, record);
        break;
    case EVENT_METHOD:
        take_method(parser, payload);
        break;
    case EVENT_IL_MAP:
        parser->mapped_method = cursor_number(&payload, sizeof(uint64_t));
        parser->map = cursor_from(payload, sizeof(uint64_t) + 1); /* past its version and extent */
        break;
    case EVENT_MODULE:
        take_module(parser->trace, payload);
        break;
    case EVENT_OTHER:
        break;
    }
}

static void take_records(struct parser *parser, struct cursor block,
                         void (*take)(struct parser *, const struct trace_record *))
{
    cursor_take(&block, cursor_number_at(block, 0, sizeof(uint16_t)));
    for (struct trace_record record = {0}; next_record(&block, &record);)
        take(parser, &record);
}

/* Stack ids start over in the course of a stream. */
static void take_stacks(struct parser *parser, struct cursor block)
{
    uint64_t id = cursor_number(&block, sizeof(uint32_t));
    for (uint64_t left = cursor_number(&block, sizeof(uint32_t)); left && block.left; left--)
        meaning_of(parser, &parser->stacks, id++)->addresses =
            cursor_take(&block, cursor_number(&block, sizeof(uint32_t)));
}

static bool is_text(struct cursor bytes, const char *text)
{
    return bytes.left == strlen(text) && memcmp(bytes.at, text, bytes.left) == 0;
}

/* `size` is that of the whole stream, from whose start blocks are aligned. */
static void take_object(struct parser *parser, struct cursor *stream, size_t size)
{
    enum { BYTES_BEFORE_NAME = 11, TRACE_BYTES = 48, ALIGNMENT = 4 };
    cursor_take(stream, BYTES_BEFORE_NAME);
    struct cursor name = cursor_take(stream, cursor_number(stream, sizeof(uint32_t)));
    cursor_take(stream, 1);
    uint64_t body_size = TRACE_BYTES;
    if (!is_text(name, "Trace")) {
        body_size = cursor_number(stream, sizeof(uint32_t));
        cursor_take(stream, (stream->left - size) % ALIGNMENT);
    }
    struct cursor body = cursor_take(stream, body_size);
    cursor_take(stream, 1);

    if (is_text(name, "MetadataBlock"))
        take_records(parser, body, take_metadata);
    else if (is_text(name, "EventBlock"))
        take_records(parser, body, take_event);
    else if (is_text(name, "StackBlock"))
        take_stacks(parser, body);
}

static int compare_starts(const void *a, const void *b)
{
    const struct trace_method *first = a, *second = b;
    return (first->start > second->start) - (first->start < second->start);
}

bool trace_parse(struct nettrace *trace, struct cursor stream)
{
    static const char MAGIC[] = "Nettrace\x14\0\0\0!FastSerialization.1";
    *trace = (struct nettrace){0};
    arena_init(&trace->arena);
    size_t size = stream.left;
    struct cursor magic = cursor_take(&stream, sizeof MAGIC - 1);
    if (magic.failed || memcmp(magic.at, MAGIC, magic.left) != 0)
        return false;

    struct parser parser = {.trace = trace};
    while (stream.left > 1) /* the last byte only marks the end */
        take_object(&parser, &stream, size);
    HASH_CLEAR(hh, parser.kinds);
    HASH_CLEAR(hh, parser.stacks);

    trace->methods = ARENA_ARRAY(&trace->arena, struct trace_method, trace->method_count);
    for (size_t i = 0; parser.methods; parser.methods = parser.methods->next)
        trace->methods[i++] = *parser.methods;
    qsort(trace->methods, trace->method_count, sizeof *trace->methods, compare_starts);
    return true;
}

void trace_deinit(struct nettrace *trace)
{
    HASH_CLEAR(hh, trace->samples);
    HASH_CLEAR(hh, trace->modules);
    arena_deinit(&trace->arena);
}

static int compare_address(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct trace_method *method = element;
    return address < method->start ? -1 : address - method->start >= method->size;
}

const struct trace_method *trace_method_at(const struct nettrace *trace, uint64_t address)
{
    return bsearch(&address, trace->methods, trace->method_count, sizeof *trace->methods,
                   compare_address);
}

const struct trace_module *trace_module_of(const struct nettrace *trace, uint64_t id)
{
    struct trace_module *module;
    HASH_FIND(hh, trace->modules, &id, sizeof id, module);
    return module;
}

bool trace_il_range(const struct trace_method *method, uint64_t address, struct il_range *range)
{
    struct cursor native = method->offsets;
    struct cursor il =
        cursor_take(&native, cursor_number(&native, sizeof(uint16_t)) * sizeof(uint32_t));
    int64_t nearest = -1;
    *range = (struct il_range){0, UINT32_MAX};
    for (struct cursor rest = il; rest.left && native.left;) {
        /* Prologues and epilogues have negative marks instead of offsets. */
        int32_t in_il = (int32_t)cursor_number(&rest, sizeof in_il);
        uint32_t in_native = cursor_number(&native, sizeof in_native);
        if (in_il >= 0 && in_native <= address - method->start && in_native >= nearest) {
            nearest = in_native;
            range->first = in_il;
        }
    }
    while (il.left) {
        uint32_t in_il = cursor_number(&il, sizeof in_il);
        range->end = in_il > range->first ? MIN(range->end, in_il) : range->end;
    }
    return nearest >= 0;
}

#include "capture/runtimes/dotnet/methods.h"

#include "base/macros.h"
#include "capture/runtimes/dotnet/names.h"

enum { WORD = sizeof(uint64_t) };

/* A MethodDesc lies in a chunk, which has its type and the upper bits of its token. */
static struct definition method_at(struct clr *clr, uint64_t description)
{
    enum { LOW_BITS = 12, LOW_MASK = (1 << LOW_BITS) - 1 };
    struct heap *heap = &clr->heap;
    const struct contract *contract = &clr->contract;
    uint64_t chunk = description - contract->chunk_size -
                     WORD * heap_number(heap, description + contract->method_chunk_index, 1);
    struct definition type = clr_type_definition(clr, heap_pointer(heap, chunk));
    uint32_t high = heap_number(heap, chunk + contract->chunk_token, sizeof(uint16_t)) & LOW_MASK;
    uint32_t low = heap_number(heap, description + contract->method_token, sizeof(uint16_t));
    uint32_t token = token_of(TABLE_METHOD_DEF, high << LOW_BITS | (low & LOW_MASK));
    bool is_member = type.token && metadata_search(&type.assembly->metadata, TABLE_TYPE_DEF,
                                                   TYPE_DEF_FIRST_METHOD, token) == type.token;
    return (struct definition){type.assembly, is_member ? token : 0};
}

/* The last member of its description leads to a handle of the object that made it. */
static struct object resolver_of(struct clr *clr, uint64_t description)
{
    enum { WORDS_SEARCHED = 16 };
    struct heap *heap = &clr->heap;
    uint64_t native = heap_pointer(heap, description + clr->contract.dynamic_method_size - WORD);
    for (uint64_t i = 0; native && i < WORDS_SEARCHED; i++) {
        struct object object = object_behind(heap, heap_pointer(heap, native + i * WORD));
        if (object_is(object, "DynamicResolver"))
            return object;
    }
    return object_at(heap, 0);
}

size_t methods_called_by_dynamic(struct clr *clr, uint64_t description,
                                 struct definition callees[MAX_DYNAMIC_CALLEES])
{
    enum { MAX_TOKENS = 1024 };
    struct object scope = object_get(resolver_of(clr, description), "m_scope");
    struct object tokens = object_get(object_get(scope, "m_tokens"), "_items");
    size_t count = 0;
    for (uint32_t i = 0, length = object_length(tokens); i < MIN(length, MAX_TOKENS); i++) {
        struct object method = object_get(object_element(tokens, i), "m_value");
        struct definition callee = method_at(clr, object_number(method, "m_handle"));
        if (callee.token && count < MAX_DYNAMIC_CALLEES)
            callees[count++] = callee;
    }
    return count;
}

/* A delegate points to a stub, whose data is on the page after its code. That has the method's
 * description as its first or second word, depending on the kind of stub. */
static struct definition method_of_delegate(struct clr *clr, struct object delegate)
{
    enum { STUB_PAGE_BYTES = 16384 };
    uint64_t stub =
        object_number(delegate, "_methodPtrAux") ?: object_number(delegate, "_methodPtr");
    struct definition method = {0};
    for (uint64_t i = 0; stub && i < 2 && !method.token; i++)
        method = method_at(clr, heap_pointer(&clr->heap, stub + STUB_PAGE_BYTES + i * WORD));
    return method;
}

/* The box has it as its second type argument. It is a class in a Debug build. */
struct object methods_state_machine(struct clr *clr, struct object box)
{
    enum { DICTIONARY_COUNT_BEFORE = 4 };
    struct heap *heap = &clr->heap;
    const struct field *field = type_field(box.type, "StateMachine");
    if (!field || field->is_reference)
        return object_get(box, "StateMachine");
    uint64_t dictionaries = heap_pointer(heap, box.type->address + clr->contract.table_arguments);
    uint64_t count = heap_number(heap, dictionaries - DICTIONARY_COUNT_BEFORE, sizeof(uint16_t));
    uint64_t arguments = heap_pointer(heap, dictionaries + (count - 1) * WORD);
    return (struct object){heap, box.address + field->offset - WORD,
                           heap_type(heap, heap_pointer(heap, arguments + WORD))};
}

static const char *name_async_method(struct clr *clr, struct arena *arena, struct object box)
{
    const struct type *machine = methods_state_machine(clr, box).type;
    struct definition type = clr_type_definition(clr, machine ? machine->address : 0);
    return type.token ? source_name(arena, type_name(arena, &type.assembly->metadata, type.token),
                                    "MoveNext")
                      : NULL;
}

static const char *name_work(struct clr *clr, struct arena *arena, struct object item)
{
    static const char *const DELEGATES[] = {"m_action", "_callback", "_continuation"};
    struct object delegate = item;
    FOR_EACH(field, DELEGATES, COUNT_OF(DELEGATES))
        delegate = object_get(item, *field).type ? object_get(item, *field) : delegate;
    const struct object boxes[] = {item, object_get(delegate, "_target")};
    FOR_EACH(box, boxes, COUNT_OF(boxes))
        if (object_is(*box, "AsyncStateMachineBox*"))
            return name_async_method(clr, arena, *box);
    struct definition method = method_of_delegate(clr, delegate);
    if (method.token)
        return method_name(arena, &method.assembly->metadata, method.token);
    return item.type ? source_name(arena, item.type->name, "") : NULL;
}

const char *methods_name_work(struct clr *clr, struct arena *arena, struct object item)
{
    const char *name = name_work(clr, arena, item);
    return name && *name ? name : NULL;
}

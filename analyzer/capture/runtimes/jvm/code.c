#include "capture/runtimes/jvm/code.h"

#include "base/macros.h"

enum { MAX_CODE_HEAPS = 8, MAX_INLINING = 256, MAX_FRAME_WORDS = 1 << 16 };

static uint32_t read_int(struct hotspot *vm, uint64_t address)
{
    return heap_number(&vm->heap, address, sizeof(uint32_t));
}

/* A code heap has a byte for each segment, which says how far back to look for its block's start.
 */
static uint64_t blob_in(struct hotspot *vm, uint64_t code_heap, uint64_t pc)
{
    enum { FREE = 0xff, MAX_HOPS = 4096, MAX_SHIFT = 15 };
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    uint64_t low = heap_pointer(heap, code_heap + structs->heap_memory + structs->space_low);
    if (pc < low ||
        pc >= heap_pointer(heap, code_heap + structs->heap_memory + structs->space_high))
        return 0;
    uint64_t map = heap_pointer(heap, code_heap + structs->heap_map + structs->space_low);
    unsigned shift = read_int(vm, code_heap + structs->heap_segment_shift) & MAX_SHIFT;
    uint64_t segment = (pc - low) >> shift;
    for (int i = 0; i < MAX_HOPS; i++) {
        uint8_t back = heap_number(heap, map + segment, 1);
        if (back == 0)
            return low + (segment << shift) + structs->block_header_size;
        if (back == FREE)
            break;
        segment -= back;
    }
    return 0;
}

static uint64_t find_blob(struct hotspot *vm, uint64_t pc)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    if (structs->only_code_heap)
        return blob_in(vm, heap_pointer(heap, structs->only_code_heap), pc);
    uint64_t list = heap_pointer(heap, structs->code_heaps), blob = 0;
    uint64_t items = heap_pointer(heap, list + structs->list_items);
    for (uint32_t i = 0; !blob && i < MIN(read_int(vm, list), MAX_CODE_HEAPS); i++)
        blob = blob_in(vm, heap_pointer(heap, items + i * sizeof(uint64_t)), pc);
    return blob;
}

/* Where a compiled method keeps what it knows of its call sites. */
struct scope_data {
    uint64_t code, pcs, pcs_end, scopes, metadata;
};

static struct scope_data locate_debug_info(struct hotspot *vm, uint64_t blob)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    bool is_apart = structs->code_immutable_data != 0;
    uint64_t base = is_apart ? heap_pointer(heap, blob + structs->code_immutable_data) : blob;
    struct scope_data info = {
        .code = structs->blob_code ? heap_pointer(heap, blob + structs->blob_code)
                                   : blob + read_int(vm, blob + structs->blob_code_offset),
        .pcs = base + read_int(vm, blob + structs->code_pcs_offset),
        .scopes = structs->code_scopes ? heap_pointer(heap, blob + structs->code_scopes)
                                       : base + read_int(vm, blob + structs->code_scopes_offset),
    };
    info.pcs_end =
        is_apart ? info.scopes : blob + read_int(vm, blob + structs->code_dependencies_offset);
    if (structs->blob_mutable_data)
        info.metadata = heap_pointer(heap, blob + structs->blob_mutable_data) +
                        read_int(vm, blob + structs->blob_relocation_size);
    else if (is_apart)
        info.metadata = blob + read_int(vm, blob + structs->blob_data_offset) +
                        heap_number(heap, blob + structs->code_metadata_offset, sizeof(uint16_t));
    else
        info.metadata = blob + read_int(vm, blob + structs->code_metadata_offset);
    return info;
}

/* The offset of the innermost scope at `pc`, or 0. The descriptors are sorted by their first word.
 */
static uint32_t find_scope(struct hotspot *vm, const struct scope_data *info, uint64_t pc)
{
    enum { DESCRIPTOR_BYTES = 16 };
    int64_t wanted = (int64_t)(pc - info->code);
    uint64_t low = 0, high = (info->pcs_end - info->pcs) / DESCRIPTOR_BYTES;
    while (low < high) {
        uint64_t middle = low + (high - low) / 2,
                 descriptor = info->pcs + middle * DESCRIPTOR_BYTES;
        int32_t offset = (int32_t)read_int(vm, descriptor);
        if (offset == wanted)
            return read_int(vm, descriptor + sizeof(uint32_t));
        if (offset < wanted)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

/* A scope begins with its caller's offset, its method's number and its bytecode's index plus one.
 */
static size_t read_scopes(struct hotspot *vm, const struct scope_data *info, uint32_t offset,
                          struct scope scopes[static MAX_INLINING])
{
    bool avoids_zero = vm->version >= FIRST_JDK_WITHOUT_ZEROS;
    size_t count = 0;
    while (offset && count < MAX_INLINING) {
        uint64_t at = info->scopes + offset;
        uint64_t words[] = {heap_pointer(&vm->heap, at),
                            heap_pointer(&vm->heap, at + sizeof(uint64_t))};
        struct cursor stream = cursor_of(words, sizeof words);
        offset = hotspot_next_number(&stream, avoids_zero);
        uint64_t slot =
            info->metadata + (hotspot_next_number(&stream, avoids_zero) - 1ull) * sizeof(uint64_t);
        struct scope scope = {java_method_at(vm, heap_pointer(&vm->heap, slot)),
                              (int)(hotspot_next_number(&stream, avoids_zero) - 1)};
        if (!scope.method)
            return 0;
        scopes[count++] = scope;
    }
    return count;
}

static bool describe_method(struct hotspot *vm, uint64_t pc, bool is_native, struct call_site *site)
{
    struct heap *heap = &vm->heap;
    const struct vm_structs *structs = &vm->structs;
    struct scope scopes[MAX_INLINING];
    site->compile_id = read_int(vm, site->blob + structs->code_id);
    if (is_native) {
        scopes[0] = (struct scope){
            java_method_at(vm, heap_pointer(heap, site->blob + structs->code_method)), 0};
        site->scope_count = scopes[0].method != NULL;
    } else {
        struct scope_data info = locate_debug_info(vm, site->blob);
        uint32_t offset = find_scope(vm, &info, pc);
        if (!offset) {
            site->original_pc_at = read_int(vm, site->blob + structs->code_original_pc);
            return true;
        }
        site->scope_count = read_scopes(vm, &info, offset, scopes);
    }
    site->scopes = memcpy(ARENA_ARRAY(&heap->arena, struct scope, site->scope_count), scopes,
                          site->scope_count * sizeof *scopes);
    return site->scope_count > 0;
}

const struct call_site *call_site_at(struct hotspot *vm, uint64_t pc)
{
    enum { NAME_BYTES = 16 };
    const struct vm_structs *structs = &vm->structs;
    struct call_site *known = id_table_find(&vm->call_sites, pc);
    if (known &&
        (!known->compile_id || read_int(vm, known->blob + structs->code_id) == known->compile_id))
        return known;

    heap_refresh(&vm->heap);
    struct call_site site = {.blob = find_blob(vm, pc), .original_pc_at = -1};
    uint32_t words = site.blob ? read_int(vm, site.blob + structs->blob_frame_size) : 0;
    char name[NAME_BYTES];
    if (!words || words > MAX_FRAME_WORDS ||
        !target_read_text(vm->heap.target, heap_pointer(&vm->heap, site.blob + structs->blob_name),
                          name, sizeof name))
        return NULL;
    site.frame_bytes = words * sizeof(uint64_t);
    if (matches(name, "?(native )nmethod") &&
        !describe_method(vm, pc, matches(name, "native *"), &site))
        return NULL;
    known = ID_TABLE_GET(&vm->call_sites, pc, struct call_site);
    *known = site;
    return known;
}

/* Go's heap is spans of pages, each cut into objects of one size. Objects never move. */
#include "capture/runtimes/go/look.h"

#include "base/scoped.h"

#include <libiberty/libiberty.h>

enum { MOST_SPANS = 1 << 19, SPAN_PAGE_BYTES = 8192, SPAN_IN_USE = 1, CLASS_HAS_NO_POINTERS = 1 };
/* Of a shared object, as much is read as a struct may take, and then only next to the roots. */
enum { SHARED_BYTES = 512, LEAST_COST_BYTES = 128 /* as a small one may take a system call */ };
enum { MOST_OBJECTS = 1024, CLOSED = 1, SHARED = 2, FIRST_SEARCH = 4 };

struct span {
    struct range range;
    uint64_t object_bytes;
    bool has_pointers;
    uint32_t *marks; /* for each object: the last search that found it, and the two flags */
};

struct go_heap {
    uint32_t search;
    size_t count;
    struct span *spans;
};

static int compare_spans(const void *left, const void *right)
{
    const struct range *a = left, *b = right;
    return (a->start >= b->end) - (a->end <= b->start);
}

/* One that is too large to read has no objects. */
static struct go_heap *heap_of(struct go_look *look)
{
    if (look->heap)
        return look->heap;
    struct go_program *go = look->go;
    struct slice all = go_slice(go, go->all_spans);
    size_t count = all.length <= MOST_SPANS ? all.length : 0;
    struct go_heap *heap = look->heap = ARENA_NEW(&look->arena, struct go_heap);
    heap->spans = ARENA_ARRAY(&look->arena, struct span, count);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t span = go_word(go, all.array + i * WORD_BYTES),
                 start = go_get(go, span, SPAN_START);
        uint64_t size = go_get(go, span, SPAN_OBJECT_SIZE);
        uint64_t objects = size ? go_get(go, span, SPAN_PAGES) * SPAN_PAGE_BYTES / size : 0;
        struct range range = {start, start + MIN(objects, MOST_OBJECTS) * size};
        bool has_pointers = !(go_get(go, span, SPAN_CLASS) & CLASS_HAS_NO_POINTERS);
        if (go_get(go, span, SPAN_STATE) == SPAN_IN_USE && range.end > start)
            heap->spans[heap->count++] = (struct span){range, size, has_pointers, NULL};
    }
    qsort(heap->spans, heap->count, sizeof *heap->spans, compare_spans);
    /* Through the runtime's own records, everything would lead to every goroutine's wait. */
    go_heap_close(look, go_word(go, go->all_goroutines));
    FOR_EACH(each, look->goroutines, look->count)
        for (uint64_t i = 0, sudog = each->sudog; i < each->object_count; i++) {
            go_heap_close(look, sudog);
            sudog = go_get(go, sudog, SUDOG_NEXT_CASE);
        }
    return heap;
}

struct object {
    struct range range; /* empty if it holds no pointers */
    uint32_t *mark;     /* NULL if there is no object */
    int depth;
};

static struct object object_at(struct go_look *look, uint64_t address)
{
    struct go_heap *heap = heap_of(look);
    struct range key = {address, address + 1};
    size_t count = address < LOWEST_ADDRESS ? 0 : heap->count;
    struct span *span = bsearch(&key, heap->spans, count, sizeof *span, compare_spans);
    if (!span || address < span->range.start || address >= span->range.end)
        return (struct object){0};
    uint64_t size = span->object_bytes, index = (address - span->range.start) / size;
    uint64_t start = span->range.start + index * size, bytes = span->range.end - span->range.start;
    span->marks = span->marks ?: ARENA_ARRAY(&look->arena, uint32_t, bytes / size);
    return (struct object){{start, start + size * span->has_pointers}, .mark = &span->marks[index]};
}

uint64_t go_heap_object(struct go_look *look, uint64_t address)
{
    return object_at(look, address).range.start;
}

bool go_heap_is_shared(struct go_look *look, uint64_t address)
{
    const uint32_t *mark = object_at(look, address).mark;
    return !mark || *mark & SHARED;
}

void go_heap_close(struct go_look *look, uint64_t address)
{
    uint32_t *mark = object_at(look, address).mark;
    if (mark)
        *mark |= CLOSED;
}

/* The runtime keeps the ends of stacks and of free memory as numbers, and such an end may be where
 * an object begins. So a global counts only if the collector takes it for a pointer, */
static bool may_be_pointer(struct go_program *go, uint64_t at)
{
    bool is_bss = at >= go->module.bss.start && at < go->module.bss.end;
    struct range part = is_bss ? go->module.bss : go->module.data;
    uint64_t module = at >= part.start && at < part.end ? go->module_address : 0;
    uint64_t mask = go_get(go, module, is_bss ? MODULE_BSS_MASK : MODULE_DATA_MASK);
    uint64_t index = (at - part.start) / WORD_BYTES;
    return !mask || go_number(go, mask + index / 8, 1) >> index % 8 & 1;
}

/* and no search enters a runtime.g, which the bounds of its stack give away. */
static bool is_g(struct go_program *go, struct range object)
{
    uint64_t low = go_get(go, object.start, G_STACK_LOW),
             size = go_get(go, object.start, G_STACK_HIGH) - low;
    return object.end - object.start > go_offset(go, G_WAITING) && low && size >= 2048 &&
           powerof2(size);
}

/* Marks it as found, and says whether what it holds is to be searched. */
static bool enter(struct go_search *search, struct object *object)
{
    uint32_t number = search->look->heap->search, flags = *object->mark % FIRST_SEARCH;
    if (*object->mark - flags == number)
        return false;
    *object->mark = number | flags | (search->shares ? SHARED : 0);
    search->depth = object->depth;
    if (search->visit)
        search->visit(search, object->range.start);
    if (flags & SHARED)
        object->range.end = MIN(object->range.end, object->range.start + SHARED_BYTES);
    if (flags & CLOSED || object->depth >= search->deepest || (flags & SHARED && object->depth > 1))
        return false;
    uint64_t size = object->range.end - object->range.start;
    search->bytes_left -= size ? (int64_t)MIN(MAX(size, LEAST_COST_BYTES), INT32_MAX) : 0;
    search->bytes_left = MIN(search->bytes_left, search->look->go->reads_left);
    return search->bytes_left >= 0 && size && !is_g(search->look->go, object->range);
}

void go_search(struct go_search *search, const struct range *roots, size_t count)
{
    size_t capacity = 2 * count;
    SCOPED_FREE struct object *queue = XNEWVEC(struct object, capacity);
    heap_of(search->look)->search += FIRST_SEARCH;
    for (size_t i = 0; i < count; i++)
        queue[i] = (struct object){.range = roots[i]};
    for (size_t i = 0; i < count && search->look->go->reads_left > 0; i++)
        for (uint64_t at = queue[i].range.start; at < queue[i].range.end; at += WORD_BYTES) {
            struct object object = object_at(search->look, go_word(search->look->go, at));
            object.depth = queue[i].depth + 1;
            if (!object.mark || !may_be_pointer(search->look->go, at) || !enter(search, &object))
                continue;
            if (count == capacity)
                queue = XRESIZEVEC(struct object, queue, capacity *= 2);
            queue[count++] = object;
        }
}

void go_search_stack(struct go_search *search, const struct goroutine *goroutine, size_t frame)
{
    enum { MOST_STACK_BYTES = 1 << 16 };
    struct go_program *go = search->look->go;
    uint64_t closure = goroutine->g + go_offset(go, G_CLOSURE);
    uint64_t defer = goroutine->g + go_offset(go, G_DEFER);
    struct range roots[] = {goroutine->stack, {closure, closure + 1}, {defer, defer + 1}};
    roots->start += frame < goroutine->trace->count ? goroutine->trace->frames[frame].offset : 0;
    if (roots->end - roots->start > MOST_STACK_BYTES) {
        roots->start = roots->end - MOST_STACK_BYTES;
        search->bytes_left = -1;
    }
    go_search(search, roots, COUNT_OF(roots));
}

#include "pools/libuv/queue.h"

#include "base/hash.h"
#include "base/macros.h"
#include "base/scoped.h"

#include <elf.h>
#include <utlist.h>

/* All of these are in libuv's public structs, and so are fixed for all of version 1. */
enum {
    REQUEST_TYPE = 8,
    TYPE_FS = 6,
    TYPE_GETADDRINFO = 8,
    TYPE_GETNAMEINFO = 9,

    LOOKUP_LOOP = 64,
    LOOKUP_WORK = 72,

    FS_CALL = 64,
    FS_LOOP = 72,
    FS_PATH = 104,
    FS_FILE = 280,
    FS_FLAGS = 284,
    FS_WORK = 336,
    CALL_OPEN = 1,
    CALL_READ = 3,
    CALL_WRITE = 4,

    LOOP_FINISHED_WORK = 120,
};

enum { SEGMENTS_LIMIT = 64, STATICS_LIMIT = 16 << 20 };

struct link {
    uint64_t next, previous;
};

/* struct uv__work */
struct work {
    uint64_t run, done, loop;
    struct link link;
};

static bool holds(struct address_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

bool uv_image_read(struct target *target, uint64_t header_address, struct uv_image *image)
{
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS_LIMIT];
    if (!target_read(target, header_address, &header, sizeof header) ||
        header.e_phnum > SEGMENTS_LIMIT ||
        !target_read(target, header_address + header.e_phoff, segments,
                     header.e_phnum * sizeof *segments))
        return false;
    *image = (struct uv_image){.bias = header.e_type == ET_DYN ? header_address : 0};
    FOR_EACH(segment, segments, header.e_phnum) {
        if (segment->p_type != PT_LOAD)
            continue;
        uint64_t start = image->bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_flags & PF_X)
            image->code = (struct address_range){image->code.end ? image->code.start : start, end};
        if (segment->p_memsz > segment->p_filesz)
            image->statics = (struct address_range){
                (start + segment->p_filesz) & ~(uint64_t)(sizeof(uint64_t) - 1), end};
    }
    return image->code.end && image->statics.end - image->statics.start <= STATICS_LIMIT;
}

static bool is_in_ring(struct target *target, uint64_t address, struct link link)
{
    enum { LOWEST_ADDRESS = 1 << 16 };
    struct link next;
    if (link.next == address)
        return link.previous == address;
    return link.next >= LOWEST_ADDRESS && link.previous >= LOWEST_ADDRESS &&
           (link.next | link.previous) % sizeof(uint64_t) == 0 &&
           target_read(target, link.next, &next, sizeof next) && next.previous == address;
}

void uv_lists_find(struct target *target, const struct uv_image *image, struct uv_lists *lists)
{
    size_t count = (image->statics.end - image->statics.start) / sizeof(uint64_t);
    SCOPED_FREE uint64_t *words = calloc(count + 1, sizeof *words);
    if (!words || !target_read(target, image->statics.start, words, count * sizeof *words))
        return;
    lists->count = 0;
    for (size_t i = 0; i < count && lists->count < UV_LISTS_LIMIT; i++) {
        uint64_t address = image->statics.start + i * sizeof *words;
        if (is_in_ring(target, address, (struct link){words[i], words[i + 1]}))
            lists->heads[lists->count++] = address;
    }
}

/* Every kind of request is run and finished by functions of libuv's own. */
static bool read_work(struct target *target, const struct uv_image *image, uint64_t link,
                      struct work *work)
{
    return target_read(target, link - offsetof(struct work, link), work, sizeof *work) &&
           holds(image->code, work->run) && holds(image->code, work->done) && work->loop;
}

static uint64_t word_at(const uint8_t *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

/* The work is embedded in its request, at an offset that depends on the request's type. */
static struct uv_request describe(struct target *target, uint64_t work_address, uint64_t loop)
{
    uint8_t fs[FS_WORK + sizeof(struct work)];
    const uint8_t *lookup = fs + FS_WORK - LOOKUP_WORK;
    struct uv_request request = {0};
    if (!target_read(target, work_address - FS_WORK, fs, sizeof fs))
        return request;
    int type = (int)word_at(lookup + REQUEST_TYPE);
    if ((type == TYPE_GETADDRINFO || type == TYPE_GETNAMEINFO) &&
        word_at(lookup + LOOKUP_LOOP) == loop)
        return (struct uv_request){.kind = UV_REQUEST_LOOKUP};
    if ((int)word_at(fs + REQUEST_TYPE) != TYPE_FS || word_at(fs + FS_LOOP) != loop)
        return request;

    static const enum uv_request_kind kinds[] = {[CALL_OPEN] = UV_REQUEST_OPEN,
                                                 [CALL_READ] = UV_REQUEST_READ,
                                                 [CALL_WRITE] = UV_REQUEST_WRITE};
    uint32_t call = (uint32_t)word_at(fs + FS_CALL);
    return (struct uv_request){.kind = call < COUNT_OF(kinds) ? kinds[call] : UV_REQUEST_OTHER,
                               .fd = (int)word_at(fs + FS_FILE),
                               .open_flags = (int)word_at(fs + FS_FLAGS),
                               .path = word_at(fs + FS_PATH)};
}

/* A ring may pass through a second static link, which marks the turn of slow I/O. Each stretch of
 * requests is read from the static link before it, and so just once. */
struct uv_queue uv_queue_read(struct target *target, struct arena *arena,
                              const struct uv_image *image, const struct uv_lists *lists,
                              int64_t limit)
{
    struct uv_queue queue = {0};
    FOR_EACH(head, lists->heads, lists->count) {
        struct work work = {0};
        if (read_work(target, image, *head, &work))
            continue;
        for (uint64_t last = *head, link = work.link.next;
             queue.count < limit && link != *head && read_work(target, image, link, &work) &&
             work.link.previous == last && *head != work.loop + LOOP_FINISHED_WORK;
             last = link, link = work.link.next) {
            struct uv_request *request = ARENA_NEW(arena, struct uv_request);
            *request = describe(target, link - offsetof(struct work, link), work.loop);
            LL_PREPEND(queue.requests, request);
            queue.count++;
            queue.lookups += request->kind == UV_REQUEST_LOOKUP;
            if (last == *head)
                queue.front = hash_number(queue.front, link);
        }
    }
    return queue;
}

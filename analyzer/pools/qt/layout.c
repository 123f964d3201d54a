#include "pools/qt/layout.h"

#include "base/hash.h"
#include "base/macros.h"
#include "threads/memory.h"

#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    MAX_PRIVATE_SIZE = 384,
    MIN_OBJECT_PRIVATE_SIZE = 64,
    MAX_THREADS = 1 << 20,
    MAX_PAGES = 4096, /* a million tasks; a longer queue is counted so far */
    PAGE_TASKS = 256,
    QT6_LIST_SIZE = 24, /* as is that of a QString */
    QT5_HASH_SIZE_OFFSET = 20,
    RUNNABLE_HEADER_SIZE = 16,
};

uint64_t qt_recognise_worker(struct target *target, const struct member *member, uint64_t root)
{
    static const char type[] = "17QThreadPoolThread";
    if (memory_has_type(target, root, type))
        return root;
    /* QThreadData has the thread's object just before its pthread_t. */
    uint64_t words[16];
    if (!target_read(target, root, words, sizeof words))
        return 0;
    for (size_t i = 1; i < COUNT_OF(words); i++)
        if (words[i] == member->birth.self && memory_has_type(target, words[i - 1], type))
            return words[i - 1];
    return 0;
}

bool qt_read_worker(struct target *target, uint64_t address, struct qt_worker *worker)
{
    enum { QOBJECT_SIZE = 2 * WORD };
    return target_read(target, address + QOBJECT_SIZE, worker, sizeof *worker) &&
           memory_may_be_pointer(worker->manager);
}

struct list {
    uint64_t items;
    int64_t size; /* negative if it cannot be read */
};

static uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static struct list qt6_list(const char *bytes)
{
    struct list list = {word_at(bytes + WORD), (int64_t)word_at(bytes + 2 * WORD)};
    return list.size && !memory_may_be_pointer(list.items) ? (struct list){.size = -1} : list;
}

static struct list qt5_list(struct target *target, uint64_t address)
{
    struct {
        int32_t references, capacity, begin, end;
    } data;
    if (!target_read(target, address, &data, sizeof data) || data.end > data.capacity)
        return (struct list){.size = -1};
    return (struct list){.size = (int64_t)data.end - data.begin};
}

static struct list qt5_vector(struct target *target, uint64_t address)
{
    struct {
        int32_t references, size, capacity;
        uint64_t offset;
    } data;
    if (!target_read(target, address, &data, sizeof data))
        return (struct list){.size = -1};
    return (struct list){address + data.offset, data.size};
}

struct containers {
    int64_t all, waiting, expired;
    struct list pages;
};

static size_t containers_size(int major)
{
    return WORD + 3 * (major == 5 ? WORD : QT6_LIST_SIZE);
}

static bool read_containers(struct target *target, int major, const char *bytes,
                            struct containers *found)
{
    uint64_t set = word_at(bytes);
    int32_t all;
    if (!memory_may_be_pointer(set) ||
        !target_read(target, set + (major == 5 ? QT5_HASH_SIZE_OFFSET : WORD), &all, sizeof all))
        return false;
    bytes += WORD;
    if (major == 5)
        *found = (struct containers){all, qt5_list(target, word_at(bytes)).size,
                                     qt5_list(target, word_at(bytes + WORD)).size,
                                     qt5_vector(target, word_at(bytes + 2 * WORD))};
    else
        *found =
            (struct containers){all, qt6_list(bytes).size, qt6_list(bytes + QT6_LIST_SIZE).size,
                                qt6_list(bytes + 2 * QT6_LIST_SIZE)};
    return all > 0 && all <= MAX_THREADS && found->waiting >= 0 && found->waiting <= all &&
           found->expired >= 0 && found->expired <= all && found->pages.size >= 0;
}

struct counters {
    int32_t expiry_ms, maximum, reserved, active;
};

/* A worker that has been woken is in no list and not yet active. */
static bool counters_agree(const struct counters *counters, const struct containers *containers,
                           bool exactly)
{
    int64_t unlisted = containers->all - containers->waiting - containers->expired;
    return counters->maximum >= -1 && counters->reserved > -MAX_THREADS &&
           counters->reserved < MAX_THREADS && counters->active >= 0 &&
           (exactly ? counters->active == unlisted : counters->active <= unlisted);
}

static bool find_counters(struct qt_layout *layout, const char *bytes, size_t threads,
                          const struct containers *containers)
{
    /* A wait condition follows the containers and, from Qt 6.2, the pool's name. Later releases
     * keep the expiry timeout in the same four bytes. */
    size_t after_condition = threads + containers_size(layout->major) + WORD;
    const size_t offsets[] = {after_condition + QT6_LIST_SIZE, after_condition};
    if (!memory_may_be_pointer(word_at(bytes + after_condition - WORD)))
        return false;
    for (size_t i = layout->major == 5; i < COUNT_OF(offsets); i++) {
        struct counters counters;
        memcpy(&counters, bytes + offsets[i], sizeof counters);
        /* With no thread active, zeroes anywhere would agree. */
        if (counters_agree(&counters, containers, true) && (counters.active || counters.maximum)) {
            layout->threads = threads;
            layout->counters = offsets[i];
            return true;
        }
    }
    return false;
}

static bool find_layout(struct target *target, struct qt_layout *layout, const char *bytes)
{
    size_t span = containers_size(layout->major) + WORD + QT6_LIST_SIZE + sizeof(struct counters);
    for (size_t at = MIN_OBJECT_PRIVATE_SIZE; at + span <= MAX_PRIVATE_SIZE; at += WORD) {
        struct containers containers;
        if (read_containers(target, layout->major, bytes + at, &containers) &&
            find_counters(layout, bytes, at, &containers))
            return true;
    }
    return false;
}

static bool read_page(struct target *target, uint64_t address, struct backlog *backlog)
{
    struct {
        int32_t priority, first, last;
        uint64_t tasks[PAGE_TASKS];
    } page;
    if (!target_read(target, address, &page, sizeof page) || page.first < 0 ||
        page.last >= PAGE_TASKS)
        return false;
    for (int i = page.first; i <= page.last; i++) {
        if (!page.tasks[i])
            continue; /* taken out of turn */
        if (!backlog->count++)
            backlog->head = hash_number(hash_number(address, (uint64_t)i), page.tasks[i]);
        backlog_sample(backlog, page.tasks[i] + RUNNABLE_HEADER_SIZE);
    }
    return true;
}

static bool read_queue(struct target *target, struct list pages, struct backlog *backlog)
{
    uint64_t addresses[MAX_PAGES];
    size_t count = (size_t)MIN(pages.size, MAX_PAGES);
    if (count && !target_read(target, pages.items, addresses, count * WORD))
        return false;
    FOR_EACH(address, addresses, count)
        if (!read_page(target, *address, backlog))
            return false;
    return true;
}

bool qt_read_pool(struct target *target, struct qt_layout *layout, uint64_t manager,
                  struct qt_pool *pool)
{
    char bytes[MAX_PRIVATE_SIZE];
    struct containers containers;
    struct counters counters;
    if (!target_read(target, manager, bytes, sizeof bytes) ||
        (!layout->threads && !find_layout(target, layout, bytes)) ||
        !read_containers(target, layout->major, bytes + layout->threads, &containers))
        return false;
    memcpy(&counters, bytes + layout->counters, sizeof counters);
    *pool = (struct qt_pool){.maximum = MAX(counters.maximum, 1),
                             .reserved = counters.reserved,
                             .active = counters.active};
    return counters_agree(&counters, &containers, false) &&
           read_queue(target, containers.pages, &pool->backlog);
}

#include "capture/pools/native/likeness.h"

#include "base/macros.h"

/* Pools of up to this size are cheap enough to sort by dry runs alone. */
enum { LEAST_WORKERS = 16 };

static void read_stack(struct target *target, const struct worker *worker, uint64_t *words,
                       size_t count)
{
    size_t size = count * sizeof *words;
    size_t got = target_read_some(target, worker->thread->kernel.sp, words, size);
    memset((char *)words + got, 0, size - got);
}

void likeness_add(struct likeness *likeness, struct target *target, const struct worker *worker)
{
    if (likeness->workers && likeness->site_id != worker->site_id)
        return;
    uint64_t words[LIKENESS_WORDS];
    read_stack(target, worker, words, LIKENESS_WORDS);
    const struct memory_map *map = target_memory_map(target, false);
    likeness->length = 0;
    for (size_t i = 0; i < LIKENESS_WORDS; i++) {
        const struct mapping *mapping = likeness->workers ? NULL : memory_map_find(map, words[i]);
        bool is_kept =
            likeness->workers ? likeness->pointers[i] == words[i] : mapping && !mapping->read_only;
        likeness->pointers[i] = is_kept ? words[i] : 0;
        likeness->length = likeness->pointers[i] ? i + 1 : likeness->length;
    }
    likeness->site_id = worker->site_id;
    likeness->workers++;
}

bool likeness_fits(const struct likeness *likeness, struct target *target,
                   const struct worker *worker)
{
    if (likeness->workers < LEAST_WORKERS || likeness->site_id != worker->site_id)
        return false;
    uint64_t words[LIKENESS_WORDS];
    read_stack(target, worker, words, likeness->length);
    for (size_t i = 0; i < likeness->length; i++)
        if (likeness->pointers[i] && likeness->pointers[i] != words[i])
            return false;
    return likeness->length;
}

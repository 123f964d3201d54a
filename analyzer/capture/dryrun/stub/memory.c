/* The guest's memory: pieces of the host's, each copied to its own address when first touched. */
#include "capture/dryrun/stub/stub.h"

#include <sys/mman.h>

enum { MOST_PIECES = 8192, READ_WRITE = PROT_READ | PROT_WRITE };

static struct mapped_piece {
    uint64_t start, end;
    int protection;
    const uint64_t *backup; /* of one that the guest can change; NULL for scratch memory */
} pieces[MOST_PIECES];

static size_t piece_count, mapped_bytes;
static uint64_t reserved_bytes;

/* Enough for a stack whose top lies across two. */
enum { MOST_SAVED_PAGES = 2 };

static size_t protected_count, saved_count;
static struct saved_page {
    uint64_t start;
    uint8_t bytes[LARGEST_PAGE_BYTES];
} saved_pages[MOST_SAVED_PAGES];

static struct mapped_piece *piece_at(uint64_t address)
{
    FOR_EACH(piece, pieces, piece_count)
        if (address >= piece->start && address < piece->end)
            return piece;
    return NULL;
}

static void *map(uint64_t start, size_t size)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_POPULATE;
    if (mapped_bytes + size > SANDBOX_BYTES || piece_count == MOST_PIECES ||
        own_call(SYS_mmap, (long)start, (long)size, READ_WRITE, flags) < 0)
        run_give_up(RUN_OVER_BUDGET);
    mapped_bytes += size;
    return (void *)start;
}

static void protect(uint64_t start, size_t size, int protection)
{
    long failure = own_call(SYS_mprotect, (long)start, (long)size, protection, 0);
    if (failure) /* the system forbids code that was once data, so there can be no dry run */
        own_call(SYS_exit_group, -failure, 0, 0, 0);
}

/* To the gap around the address, between pieces that were fetched before. False if it is in one. */
static bool clip_to_gap(struct mapped_piece *piece, uint64_t address)
{
    FOR_EACH(other, pieces, piece_count) {
        if (other->end <= address)
            piece->start = MAX(piece->start, other->end);
        else
            piece->end = MIN(piece->end, other->start);
    }
    return piece->end > address;
}

/* A system call for each page would be much of the cost of a run through many stacks. */
static void *reserve_backup(size_t size)
{
    static size_t used, mapped;
    for (; used + size > mapped; mapped += PIECE_BYTES)
        map(SANDBOX_BACKUPS + mapped, PIECE_BYTES);
    used += size;
    return (void *)(SANDBOX_BACKUPS + used - size);
}

static void add_piece(const struct piece *copy, const uint8_t *bytes, uint64_t address)
{
    struct mapped_piece piece = {
        copy->start, copy->start + copy->size,
        (copy->read_only ? PROT_READ : READ_WRITE) | (copy->executable ? PROT_EXEC : 0), NULL};
    if (!clip_to_gap(&piece, address))
        return;
    bytes += piece.start - copy->start;
    size_t size = piece.end - piece.start;
    if (!copy->read_only) {
        void *backup = reserve_backup(size);
        copy_bytes(backup, bytes, size);
        piece.backup = backup;
    }
    copy_bytes(map(piece.start, size), bytes, size);
    if (piece.protection != READ_WRITE)
        protect(piece.start, size, piece.protection);
    pieces[piece_count++] = piece;
}

static bool fetch_from_host(uint64_t address)
{
    static struct pieces answer;
    ask_analyzer(REPORT_NEEDS_MEMORY, address, &answer, sizeof answer);
    const uint8_t *bytes = answer.bytes;
    FOR_EACH(copy, answer.list, answer.count) {
        if (copy->size)
            add_piece(copy, bytes, copy == answer.list ? address : copy->start);
        bytes += copy->size;
    }
    return answer.list->size;
}

bool memory_fetch(uint64_t address)
{
    if (address < PIECE_BYTES || piece_at(address))
        return false;
    if (address < SANDBOX_BASE || address >= SANDBOX_END)
        return fetch_from_host(address);
    if (address < SANDBOX_STACKS)
        return false;
    uint64_t start = address - address % PIECE_BYTES;
    map(start, PIECE_BYTES);
    pieces[piece_count++] = (struct mapped_piece){start, start + PIECE_BYTES, READ_WRITE, NULL};
    return true;
}

void memory_reset(void)
{
    FOR_EACH(piece, pieces, piece_count) {
        if (piece->backup)
            copy_bytes((void *)piece->start, piece->backup, piece->end - piece->start);
        else if (piece->start >= SANDBOX_BLANKS && piece->start < SANDBOX_END)
            fill_bytes((void *)piece->start, 0, PIECE_BYTES);
    }
    reserved_bytes = 0;
}

static const struct mapped_piece *require_piece(uint64_t address)
{
    memory_fetch(address);
    const struct mapped_piece *piece = piece_at(address);
    if (!piece)
        run_give_up(RUN_CRASHED);
    return piece;
}

void memory_restore_frames(uint64_t start, uint64_t end, uint64_t shift)
{
    for (uint64_t at = start; at < end;) {
        const struct mapped_piece *piece = require_piece(at);
        if (!piece->backup)
            run_give_up(RUN_CRASHED);
        for (; at < MIN(end, piece->end); at += sizeof at) {
            uint64_t word = piece->backup[(at - piece->start) / sizeof word];
            *(uint64_t *)(at + shift) = word >= start && word < end ? word + shift : word;
        }
    }
}

void memory_patch(uint64_t address, uint8_t *bytes, size_t size)
{
    int protection = require_piece(address)->protection;
    require_piece(address + size - 1);
    uint64_t page = address - address % page_bytes;
    protect(page, address + size - page, READ_WRITE);
    for (uint8_t *code = (uint8_t *)address; code < (uint8_t *)address + size; code++, bytes++) {
        uint8_t replaced = *code;
        *code = *bytes;
        *bytes = replaced;
    }
    protect(page, address + size - page, protection);
    publish_instruction(address);
}

bool memory_open_code(uint64_t address, uint64_t pc)
{
    struct mapped_piece *piece = piece_at(address);
    if (!piece || piece->protection == (READ_WRITE | PROT_EXEC) ||
        !(piece->protection & PROT_EXEC || address == pc))
        return false;
    piece->protection = READ_WRITE | PROT_EXEC;
    protect(piece->start, piece->end - piece->start, piece->protection);
    return true;
}

/* Aligned as strictly as glibc's malloc wants its heaps to be. */
long memory_reserve(uint64_t size)
{
    const uint64_t alignment = 64 << 20, start = SANDBOX_HEAP + reserved_bytes;
    if (size > SANDBOX_END - start)
        return -ENOMEM;
    reserved_bytes += roundup(size, alignment);
    return (long)start;
}

uint64_t memory_changed_words(void)
{
    uint64_t changed = 0;
    FOR_EACH(piece, pieces, piece_count) {
        const uint64_t *before = piece->backup, *now = (const uint64_t *)piece->start;
        for (; before && now < (const uint64_t *)piece->end; before++, now++)
            changed += (*before != 0) & (*before != *now); /* a branch would be mispredicted */
    }
    return changed;
}

uint64_t memory_hash(void)
{
    uint64_t hash = 0;
    FOR_EACH(piece, pieces, piece_count)
        for (uint64_t at = piece->start; piece->protection & PROT_WRITE && at < piece->end;
             at += sizeof at)
            hash = hash * 33 + *(const uint64_t *)at; /* hash_bytes() is far slower */
    return hash;
}

void memory_forbid_writes(void)
{
    for (; protected_count < piece_count; protected_count++) {
        const struct mapped_piece *piece = &pieces[protected_count];
        if (piece->protection & PROT_WRITE)
            protect(piece->start, piece->end - piece->start, piece->protection & ~PROT_WRITE);
    }
}

bool memory_allow_page(uint64_t address)
{
    const struct mapped_piece *piece = piece_at(address);
    if (!piece || !(piece->protection & PROT_WRITE) || saved_count == MOST_SAVED_PAGES)
        return false;
    struct saved_page *page = &saved_pages[saved_count++];
    page->start = address - address % page_bytes;
    copy_bytes(page->bytes, (const void *)page->start, page_bytes);
    protect(page->start, page_bytes, piece->protection);
    return true;
}

void memory_roll_back(void)
{
    FOR_EACH(piece, pieces, protected_count)
        if (piece->protection & PROT_WRITE)
            protect(piece->start, piece->end - piece->start, piece->protection);
    for (; saved_count; saved_count--) {
        const struct saved_page *page = &saved_pages[saved_count - 1];
        copy_bytes((void *)page->start, page->bytes, page_bytes);
    }
    protected_count = 0;
}

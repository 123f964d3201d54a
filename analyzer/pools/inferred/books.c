#include "pools/inferred/books.h"

#include <sys/param.h>

/* A worker that has been signalled looks idle until it gets a CPU. */
enum { GLANCES_TO_WAKE = 4 };

bool books_at_rest(const struct books *books, uint64_t glance)
{
    return books->had_idle && glance > books->stirred + GLANCES_TO_WAKE;
}

static void write_off(struct books *books, int64_t balance)
{
    books->written_off |= books->balance != balance;
    books->balance = balance;
}

/* Slots are read one after another, so a take may be seen a glance before its submit. */
static void forgive_overdraft(struct books *books, int64_t recent_takes)
{
    write_off(books, MAX(books->balance, -MAX(recent_takes, 0) - books->unseen_waiters));
}

static void settle(struct books *books, uint64_t glance)
{
    if (glance > books->entered + 1)
        forgive_overdraft(books, 0);
    if (books_at_rest(books, glance)) {
        books->loose |= books->balance > 0;
        books->balance = books->silent = books->refused = books->spawns = 0;
        books->written_off = false;
    }
}

/* A task may be on its way to an idle worker, but not ever more of them. */
static void note_idle_balance(struct books *books)
{
    enum { RISES_OF_A_DRIFT = 3 };
    books->idle_rises = books->balance > MAX(books->idle_balance, 0) ? books->idle_rises + 1 : 0;
    books->idle_balance = books->balance;
    books->loose |= books->idle_rises >= RISES_OF_A_DRIFT;
}

static void redeem_spawns(struct books *books)
{
    int64_t matched = MIN(books->refused, books->spawns);
    books->balance += matched;
    books->refused -= matched;
    books->spawns -= matched;
}

void books_enter(struct books *books, struct traffic traffic, uint64_t glance)
{
    settle(books, glance);
    bool first = !books->entered;
    books->submits += traffic.submits;
    books->takes += traffic.takes;
    books->silent += traffic.silent;
    books->balance += traffic.submits - traffic.takes;
    books->refused += traffic.refused;
    books->spawns += traffic.spawns;
    redeem_spawns(books);
    forgive_overdraft(books, traffic.takes);

    /* It was empty at some moment since the last glance, or has been shut down. */
    books->loose |= traffic.rests && books->balance > traffic.submits;
    if (traffic.rests || traffic.left)
        write_off(books, MIN(books->balance, traffic.submits));
    if (traffic.partial || (books->loose && traffic.visited))
        write_off(books, MIN(books->balance, 0));

    if (traffic.has_idle && traffic.takes > 0)
        note_idle_balance(books);
    if (traffic.rung && !books->had_idle && !traffic.rests && !traffic.has_idle)
        books_count_signals_only(books);
    books->had_idle = traffic.has_idle;
    books->entered = glance;
    if (first || traffic.submits || traffic.takes)
        books->stirred = glance;
}

void books_count_signals_only(struct books *books)
{
    int64_t spawning = MIN(books->silent, books->spawns);
    books->signals_always = true;
    books->spawns -= spawning;
    books->refused += books->silent - spawning;
    if (books->balance > 0)
        write_off(books, MAX(books->balance - (books->silent - spawning), 0));
    books->silent = 0;
}

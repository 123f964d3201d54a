/* What asyncio's tasks wait to borrow from, and which tasks have borrowed. Nothing records that,
 * and no library is known by name. A task is taken for a holder if it is inside an `async with`
 * block on the lender, or on a wrapper of the kind that the waiters are entering. For connections,
 * see loans.h. */
#pragma once

#include "capture/runtimes/python/tasks.h"

/* All zeroes but for `search` is an empty one. */
struct py_lenders {
    struct py_search *search;
    struct id_table by_object;  /* of py_lender */
    struct id_table by_wrapper; /* of pointers to those */
};

void py_lenders_deinit(struct py_lenders *lenders);

/* Sets `lending` of the task's site. `kind` is that of the call of asyncio's that it is in, if any,
 * and `takes_item` says that this is Queue.get(). */
void py_describe_borrowing(struct py_reader *reader, const struct py_task *task,
                           enum wait_kind kind, bool takes_item);

/* The steps, each for all tasks before the next. The last completes the wait of a borrower, and is
 * false for any other task. */
void py_note_borrower(struct py_lenders *lenders, struct py_task *task);
void py_note_holder(struct py_lenders *lenders, struct py_task *task);
void py_count_holders(struct py_lenders *lenders);
bool py_complete_borrowing(struct py_search *search, const struct py_task *task);

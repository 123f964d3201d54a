/* The connections that a pool has lent out, and the threads and tasks whose variables lead to them.
 */
#pragma once

#include "capture/runtimes/python/search.h"

enum { PY_OWNERS = 3 };

/* Of the ways to know a loan, one is filled in. */
struct py_loans {
    /* The object that is waited on, then the one that has it, and so on. No search passes them. */
    py_ref owners[PY_OWNERS];
    struct py_items listed; /* by the pool itself */
    const char *link;       /* the attribute by which a loan refers to the first owner */
    /* Else a loan is a connection from an owner's package that refers to it, in order to go back.
     * This is the class of what refers to the last owner in order to borrow. */
    py_ref borrower_type;
};

/* The pool's own collection, if it is as long as one of the pool's limits allows. */
struct py_stock {
    struct py_items connections;
    int size;          /* 0 if there is none */
    const char *limit; /* the attribute that has the size */
};

struct py_stock py_full_stock(struct py_reader *reader, py_ref pool);
/* Fills in the owners of a queue that the library calls in these frames wait on. */
void py_find_owners(struct py_heap *heap, const struct py_frame *frames, struct py_loans *loans);
/* The top-level package of an object's class. */
const char *py_package_of(struct py_reader *reader, py_ref object);

/* As holders_search(). */
int py_find_holders(struct py_search *search, const struct py_loans *loans,
                    struct resource *resource);

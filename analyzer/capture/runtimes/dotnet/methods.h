/* From the runtime's records of methods to their definitions, and what a queued object will run. */
#pragma once

#include "capture/runtimes/dotnet/clr.h"

enum { MAX_DYNAMIC_CALLEES = 16 };

/* The methods that one made at run time refers to, by its MethodDesc. Returns how many. */
size_t methods_called_by_dynamic(struct clr *clr, uint64_t description,
                                 struct definition callees[MAX_DYNAMIC_CALLEES]);

/* The state machine in the box of an async method. If it is a struct, only its fields can be read.
 */
struct object methods_state_machine(struct clr *clr, struct object box);

/* The method that a task, a delegate or a work item runs, or else its type; NULL if unknown. */
const char *methods_name_work(struct clr *clr, struct arena *arena, struct object item);

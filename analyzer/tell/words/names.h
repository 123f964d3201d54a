/* The fixed names of the model's enums. Saved reports hold them: add, but never change one. */
#pragma once

#include "tell/summary.h"

/* Each ends with NULL. */
extern const char *const kind_names[],
    *const cause_names[], *const awaits_names[],
                              *const role_names[], *const activity_names[],
                                                       *const wait_names[], *const outcome_names[];

/* In any letter case; -1 if it is none of them. */
int name_index(const char *const names[], const char *name);

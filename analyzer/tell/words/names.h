/* The fixed names of the model's enums. Saved reports hold them: add, but never change one. */
#pragma once

#include "tell/summary.h"

/* Each ends with NULL. */
extern const char *const kind_names[];
extern const char *const cause_names[];
extern const char *const awaits_names[];
extern const char *const role_names[];
extern const char *const activity_names[];
extern const char *const wait_names[];
extern const char *const thread_kind_names[];
extern const char *const link_names[];
extern const char *const end_names[];
extern const char *const outcome_names[];

/* In any letter case; -1 if it is none of them. */
int name_index(const char *const names[], const char *name);

/* Is anything wrong with these processes, and whose fault is it?
 *
 * All of this folder is pure: it has no clock, does not sleep, and does no I/O. It reads the facts
 * of one round, and remembers earlier rounds only in `struct clocks`. So a recording of the facts
 * gets the same verdict as the live processes did. judge.c lists the stages. */
#pragma once

#include "judge/clocks.h"
#include "judge/outlook.h"

struct verdict {
    struct scene scene; /* with the findings */
    struct outlook outlook;
};

/* The verdict lives in `arena`, and points into the round. */
void judge_round(struct verdict *verdict, struct arena *arena, struct clocks *clocks,
                 const struct round *round);
void verdict_deinit(struct verdict *verdict);

/* The stages that follow the clocks, for a scene whose times are set. */
void judge_scene(struct scene *scene);

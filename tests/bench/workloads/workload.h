/* What the workloads share. A timed one prints its CPU and wall time per operation, in nanoseconds,
 * so that runs of different lengths compare and start-up is left out. */
#pragma once

#include <stdbool.h>

#define REQUIRE(condition) require(condition, #condition)
void require(bool holds, const char *what);

long number(const char *text);
void measure(void (*operate)(long count), long count);

/* Computes by the clock. A fixed amount of work would take 10% more or less from one run to the
 * next, as the processor's speed changes, and hide a difference of 2%. */
void spin(long duration_ns);

/* Tells the driver that the process is in the state to be measured. */
void announce(const char *state);
/* Waits for the driver's next line. False at end-of-file. */
bool await_driver(void);

#pragma once

#include <sys/param.h> /* MIN, MAX */

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* Declares `item` and points it at each of `count` elements in turn. */
#define FOR_EACH(item, array, count) \
    for (__typeof__(*(array)) *item = (array); item != (array) + (count); item++)

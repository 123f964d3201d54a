#pragma once

/* "poolwatch: not watching pid N: WHAT: ERROR" on stderr, where that is harmless. `failure` is
 * -errno. */
void say_unwatched(const char *what, long failure);

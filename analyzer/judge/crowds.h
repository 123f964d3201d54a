/* Where are the requests that a server has read and not answered? If about as many threads or
 * coroutines wait at one place, they are there, and those waiters are the server's *crowd*.
 *
 * A server with a thread or a process for each connection has no queue in which trouble would show.
 * So a crowd that is kept waiting, as behind a database lock, is judged like a pool: a *pile-up*.
 */
#pragma once

#include "judge/scene.h"

/* Two threads that wait alike beside two waiting clients may well be chance. */
enum { LEAST_PILE = 3 };

/* After the clocks. Only a pile-up gets a backlog. */
void crowds_find(struct scene *scene);

/* The live view on the terminal of stdin and stdout, drawn with ncurses. */
#pragma once

#include "base/error.h"
#include "tell/top.h"

struct top_screen;

/* Fails if the terminal is of an unknown type; plain lines still work then. */
struct top_screen *top_screen_open(bool colour, struct error *error);
/* Gives the terminal back as it was. */
void top_screen_close(struct top_screen *screen);

/* Takes the keys that are waiting, then draws. False once the user has asked to quit. Call it
 * after each overview, when stdin is readable, and after SIGWINCH. */
bool top_screen_update(struct top_screen *screen, const struct top *top);

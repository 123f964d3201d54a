#pragma once

/* Why the program that execvp() would run for `name` will not load the library, to follow its
 * name: "is statically linked". NULL if nothing stands in the way. */
const char *executable_obstacle(const char *name);

/* What this process was started with, which belongs to the commands that it starts. */
#pragma once

/* Call it first. It also keeps a closed pipe or a file size limit from ending this process, and
 * files from being opened in place of a closed stdin, stdout or stderr. */
void inheritance_note(void);

/* Between fork and exec: signals and limits as they were at the start. */
void inheritance_restore(void);

/* Lets go of every inherited descriptor but stderr, so that a pipe ends when CMD closes it. */
void inheritance_release(void);

/* Points the descriptor at /dev/null. */
void silence_descriptor(int fd);
/* Closes every descriptor from `first` up. It may be called after a crash. */
void close_all_from(int first);

/* The life of the process: load, fork, exit, and the moment from which it is watched. */
#pragma once

#include <stdbool.h>

/* Gives the process its record and its watcher, unless it has them. False if it must do without. */
bool begin_watching(void);

/* The host is about to give up what enrolling takes. If it may yet make a thread, it enrols now. */
void before_confinement(void);
/* The same, for a seccomp filter, after which any system call of ours could kill the host. */
void before_sandbox(void);

/* These let the watcher know, if it is safe to. */
void after_redirecting_stderr(void);
void after_squeezing(void);
/* The host has accepted a connection. */
void after_accepting(void);

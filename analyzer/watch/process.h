/* The life of a watched process, and the pace at which it is looked at: as seldom as will do. */
#pragma once

#include "watch/process_state.h"

/* Each takes over the descriptors, the reader or the target that it is given. */
struct process *process_register(pid_t pid, int pidfd, struct reader *reader,
                                 struct live_access access, const struct watch_settings *settings,
                                 const struct watch_listener *listener);
struct process *process_adopt(struct target *target, int pidfd,
                              const struct watch_settings *settings,
                              const struct watch_listener *listener);
void process_destroy(struct process *process);

/* Glances, looks if that is called for, and sets `due_ms`. */
void process_tend(struct process *process);
/* If somebody `asked` why it hangs, the look is thorough and suspects are reported. */
void process_look_now(struct process *process, bool asked);
/* Whether a few more looks may turn what it shows into a finding. */
bool process_is_undecided(const struct process *process);
/* Reports what is left in the record of a process that has ended. */
void process_conclude(struct process *process);

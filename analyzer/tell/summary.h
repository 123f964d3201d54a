/* This folder answers: how is a result put to people and to machines? It judges nothing. words/
 * turns findings into printable sentences, marks the line and picks the advice, once for all forms.
 * Each form (text, json, html, junit, github, metrics, top) then only lays those out.
 *
 * Besides findings and overviews, every form takes this: how a whole run ended. */
#pragma once

#include "judge/finding.h"

enum outcome {
    OUTCOME_PASSED,  /* no finding that fails the run */
    OUTCOME_FAILED,  /* a finding fails it */
    OUTCOME_SUSPECT, /* a hang, with nothing but a suspect to show for it */
    OUTCOME_TIMEOUT,
    OUTCOME_BLIND, /* could not look */
    OUTCOMES
};

struct summary {
    enum outcome outcome;
    const char *command; /* what was run or looked at; may be NULL */
    int command_status;  /* its own exit status; 0 if it has none */
    int64_t elapsed_ms;
    uint64_t processes, pools, tasks; /* watched */
    uint64_t findings[FINDING_KINDS]; /* reported, without the suppressed ones */
    uint64_t suppressed;
    enum finding_kind fail_on;   /* the weakest kind that fails the run */
    const struct finding *worst; /* to name in the verdict; may be NULL */
    const char *unsure;          /* why the watch ended undecided; or NULL */
    struct caveat *unwatched;    /* one line each, which names the process and the reason */
};

#pragma once

enum { SPELLING_FAR = 4 };

/* How many slips of the finger turn `word` into `typed`, or SPELLING_FAR if it is no likely
 * misspelling. Letter case and '_' for '-' are no slips. */
int spelling_distance(const char *typed, const char *word);

#include "cli/spelling.h"

#include "base/macros.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { LETTERS_PER_SLIP = 3 };

static bool same_letter(char typed, char letter)
{
    return (typed == '_' ? '-' : tolower((unsigned char)typed)) == letter;
}

/* A slip is a letter added, dropped or changed, or two letters swapped. */
static bool within_slips(const char *typed, const char *word, int slips)
{
    while (*word && same_letter(*typed, *word)) {
        typed++;
        word++;
    }
    if (!*typed || !*word)
        return strlen(typed) + strlen(word) <= (size_t)slips;
    if (slips-- == 0)
        return false;
    bool swapped = word[1] && same_letter(typed[0], word[1]) && same_letter(typed[1], word[0]);
    return (swapped && within_slips(typed + 2, word + 2, slips)) ||
           within_slips(typed + 1, word + 1, slips) || within_slips(typed + 1, word, slips) ||
           within_slips(typed, word + 1, slips);
}

int spelling_distance(const char *typed, const char *word)
{
    int most = MIN((int)strlen(word) / LETTERS_PER_SLIP, SPELLING_FAR - 1);
    for (int slips = 0; slips <= most; slips++)
        if (within_slips(typed, word, slips))
            return slips;
    return SPELLING_FAR;
}

#include "pools/native/words.h"

#include <ctype.h>
#include <string.h>

enum { MAX_SPELLING = 256 };

/* "ns::ThreadPool<T>::get_task" is " ns thread pool get task ", or " get task " if `own`. */
static void spell_out(const char *name, bool own, char spelling[static MAX_SPELLING])
{
    size_t length = 1, depth = 0;
    spelling[0] = ' ';
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        depth += *at == '<' || *at == '(';
        bool letter = !depth && isalpha(*at);
        bool capital = letter && length > 1 && isupper(*at) && (islower(at[-1]) || islower(at[1]));
        if (length + 4 > MAX_SPELLING)
            break;
        if (own && !depth && *at == ':')
            length = 1;
        if ((!letter || capital) && spelling[length - 1] != ' ')
            spelling[length++] = ' ';
        if (letter)
            spelling[length++] = (char)tolower(*at);
        depth -= depth && (*at == '>' || *at == ')');
    }
    if (spelling[length - 1] != ' ')
        spelling[length++] = ' ';
    spelling[length] = '\0';
}

enum extent { ANYWHERE, IN_OWN_NAME, AS_OWN_NAME };

static bool has_words(const char *name, enum extent extent, const char *words)
{
    if (!name)
        return false;
    char spelling[MAX_SPELLING];
    spell_out(name, extent != ANYWHERE, spelling);
    while (*words) {
        size_t length = strcspn(words, "|");
        for (const char *space = spelling; space; space = strchr(space + 1, ' '))
            if (strncmp(space + 1, words, length) == 0 && space[1 + length] == ' ' &&
                (extent != AS_OWN_NAME || strlen(spelling) == length + 2))
                return true;
        words += length + (words[length] == '|');
    }
    return false;
}

bool name_has_words(const char *name, const char *words)
{
    return has_words(name, ANYWHERE, words);
}

bool own_name_has_words(const char *name, const char *words)
{
    return has_words(name, IN_OWN_NAME, words);
}

bool own_name_is(const char *name, const char *words)
{
    return has_words(name, AS_OWN_NAME, words);
}

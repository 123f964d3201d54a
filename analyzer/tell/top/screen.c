#include "tell/top_screen.h"

#include "tell/scratch.h"
#include "tell/top/view.h"
#include "tell/words/terms.h"

#include <curses.h>
#include <libiberty/libiberty.h>
#include <sys/ioctl.h>
#include <utlist.h>

struct top_screen {
    SCREEN *terminal;
    attr_t looks[TONES];
};

static void choose_looks(struct top_screen *screen, bool colour)
{
    screen->looks[TONE_TITLE] = screen->looks[TONE_ALARM] = A_BOLD;
    screen->looks[TONE_HEADING] = A_REVERSE;
    if (!colour || !has_colors() || start_color() == ERR || use_default_colors() == ERR)
        return;
    init_pair(TONE_WARNING, COLOR_YELLOW, -1);
    init_pair(TONE_ALARM, COLOR_RED, -1);
    screen->looks[TONE_WARNING] |= COLOR_PAIR(TONE_WARNING);
    screen->looks[TONE_ALARM] |= COLOR_PAIR(TONE_ALARM);
}

struct top_screen *top_screen_open(bool colour, struct error *error)
{
    struct top_screen *screen = xcalloc(1, sizeof *screen);
    screen->terminal = newterm(NULL, stdout, stdin);
    if (!screen->terminal || !tigetstr("cup")) {
        SCRATCH(arena);
        top_screen_close(screen);
        fail(error, "cannot draw on a terminal of type \"%s\"", say_name(arena, getenv("TERM")));
        return NULL;
    }
    cbreak();
    noecho();
    nodelay(stdscr, true);
    curs_set(0);
    choose_looks(screen, colour);
    return screen;
}

void top_screen_close(struct top_screen *screen)
{
    if (screen && screen->terminal) {
        endwin();
        delscreen(screen->terminal);
    }
    free(screen);
}

/* ncurses does this itself only if nobody else handles SIGWINCH. */
static void follow_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col &&
        is_term_resized(size.ws_row, size.ws_col))
        resizeterm(size.ws_row, size.ws_col);
}

static void draw(const struct top_screen *screen, const struct top *top)
{
    SCRATCH(arena);
    erase();
    int row = 0, last_row = LINES - 1;
    const struct view_line *line;
    DL_FOREACH(top_view(arena, top, COLS, last_row), line) {
        if (row == last_row)
            break;
        attrset(screen->looks[line->tone]);
        if (line->tone == TONE_HEADING)
            mvhline(row, 0, ' ' | A_REVERSE, COLS);
        mvaddstr(row, 0, line->text);
        if (move(++row, 0) == OK)
            clrtobot(); /* what wrapped */
    }
    attrset(A_DIM);
    mvaddstr(last_row, 0, "q quits");
    refresh();
}

bool top_screen_update(struct top_screen *screen, const struct top *top)
{
    follow_size();
    for (int key; (key = getch()) != ERR;)
        if (key == 'q' || key == 'Q')
            return false;
    draw(screen, top);
    return true;
}

/* ui_context [--fixed]
 *
 * A click handler on the UI thread waits for a download whose last step is tied to the UI thread.
 * The pool that downloads has workers to spare, and they cannot help. */
#include "sample.h"

#include <stdio.h>

enum { WORKERS = 2 };

static struct refpool *ui, *background;
static bool fixed;

static struct future *download(void *unused)
{
    return unused;
}

static struct future *show_page(void *unused)
{
    puts("page shown");
    return unused;
}

static struct future *load_page(void)
{
    struct future *downloaded = refpool_submit(background, download, NULL);
    struct future *shown = refpool_then(downloaded, ui, show_page, NULL);
    refpool_release(downloaded);
    return shown;
}

static struct future *on_click(void *unused)
{
    struct future *loaded = load_page();
    if (fixed)
        return loaded;
    refpool_wait(loaded); /* holds the worker */
    refpool_release(loaded);
    return unused;
}

int main(int argc, char **argv)
{
    (void)argc;
    fixed = flag(argv, "--fixed");
    ui = refpool_create_context("ui");
    background = refpool_create("background", WORKERS, WORKERS);
    finish(refpool_submit(ui, on_click, NULL));
    refpool_destroy(background);
    refpool_destroy(ui);
}

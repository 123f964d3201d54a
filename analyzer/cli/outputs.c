#include "cli/outputs.h"

#include "base/macros.h"
#include "base/scoped.h"
#include "cli/console.h"

static bool read_suppressions(struct outputs *outputs, const char *path)
{
    if (!path)
        return true;
    SCOPED_FILE FILE *in = fopen(path, "re");
    if (!in)
        return complain("cannot read %s: %m", path);
    struct error error;
    outputs->suppressions = suppressions_read(in, path, &error);
    return outputs->suppressions || complain("%s", error.message);
}

static bool open_file(struct output_file *file, const char *pattern, enum output_mode mode)
{
    struct error error;
    return output_file_open(file, pattern, mode, &error) || complain("%s", error.message);
}

bool outputs_open(struct outputs *outputs, const struct options *options)
{
    *outputs = (struct outputs){0};
    struct error error;
    bool sound = read_suppressions(outputs, options->suppressions);
    sound &= open_file(&outputs->log, options->log, OUTPUT_APPEND);
    sound &= open_file(&outputs->json, options->json, OUTPUT_APPEND);
    /* Emptied now, so that a run that is killed leaves no earlier run's verdict. */
    sound &= open_file(&outputs->html, options->html, OUTPUT_REPLACE);
    sound &= open_file(&outputs->junit, options->junit, OUTPUT_REPLACE);
    if (!metrics_file_open(&outputs->metrics, options->metrics, &error))
        sound = complain("%s", error.message);
    if (!hook_open(&outputs->hook, options->on_finding, options->command == COMMAND_WATCH, &error))
        sound = complain("%s", error.message);
    return sound;
}

void outputs_tend(struct outputs *outputs, int64_t now_ms)
{
    output_file_tend(&outputs->log);
    output_file_tend(&outputs->json);
    metrics_file_tend(&outputs->metrics, now_ms);
    hook_tend(&outputs->hook);
    console_tend();
}

void outputs_finish(struct outputs *outputs)
{
    output_file_close(&outputs->json);
    output_file_close(&outputs->html);
    output_file_close(&outputs->junit);
    metrics_file_close(&outputs->metrics);
    hook_close(&outputs->hook);
}

void outputs_close(struct outputs *outputs)
{
    outputs_finish(outputs);
    output_file_close(&outputs->log);
    suppressions_free(outputs->suppressions);
}

const char *outputs_take_trouble(struct outputs *outputs)
{
    const struct error *troubles[] = {
        &outputs->log.trouble,   &outputs->json.trouble,    &outputs->html.trouble,
        &outputs->junit.trouble, &outputs->metrics.trouble, &outputs->hook.trouble,
    };
    for (unsigned i = 0; i < COUNT_OF(troubles); i++) {
        if (*troubles[i]->message && !(outputs->told >> i & 1)) {
            outputs->told |= 1U << i;
            return troubles[i]->message;
        }
    }
    return NULL;
}

bool outputs_lost_report(const struct outputs *outputs)
{
    return outputs->lost_stdout || *outputs->log.trouble.message ||
           *outputs->json.trouble.message || *outputs->html.trouble.message ||
           *outputs->junit.trouble.message;
}

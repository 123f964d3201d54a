#include "host.h"

#include "base/macros.h"

#include <string.h>

static struct job {
    void (*run)(long);
    long argument;
} jobs[256];
static unsigned added, taken;
static pthread_mutex_t jobs_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_added = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t all_busy;

void enqueue(void (*run)(long), long argument)
{
    pthread_mutex_lock(&jobs_lock);
    jobs[added++] = (struct job){run, argument};
    pthread_mutex_unlock(&jobs_lock);
    pthread_cond_signal(&job_added);
}

static struct job next_job(void)
{
    pthread_mutex_lock(&jobs_lock);
    while (taken == added)
        pthread_cond_wait(&job_added, &jobs_lock);
    struct job job = jobs[taken++];
    pthread_mutex_unlock(&jobs_lock);
    return job;
}

static void *serve_jobs(void *unused)
{
    for (struct job job; (job = next_job()).run;)
        job.run(job.argument);
    return unused;
}

static void assemble_report(long slot)
{
    pthread_barrier_wait(&all_busy);
    await_slot(slot); /* holds the worker */
    puts("assembled");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*start)(void);
    } companies[] = {{"bystanders", start_bystanders},
                     {"ring", start_ring_worker},
                     {"sparse", queue_sparse_scans},
                     {"remote", queue_remote_read},
                     {"data", map_data_file}};
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    choose_wait(argv[1]);
    pthread_barrier_init(&all_busy, NULL, WORKERS + 1);
    for (long slot = 0; slot < WORKERS; slot++)
        enqueue(assemble_report, slot);
    FOR_EACH(company, companies, COUNT_OF(companies))
        if (argc > 2 && strcmp(argv[2], company->name) == 0)
            company->start();
    for (long slot = 0; slot < WORKERS; slot++) {
        enqueue(fill_slot, slot);
        pthread_create(&(pthread_t){0}, NULL, serve_jobs, NULL);
    }
    pthread_barrier_wait(&all_busy);
    release_signals();
    puts("ready");
    return getchar() != EOF;
}

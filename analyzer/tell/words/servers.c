#include "tell/words/servers.h"

#include "base/macros.h"

#include <fnmatch.h>

static const struct server {
    const char *pattern; /* of its program or its script */
    const char *workers, *connections, *lock_timeout;
} SERVERS[] = {
    {"@(apache2|httpd)", "MaxRequestWorkers", "MaxRequestWorkers", ""},
    {"nginx", "worker_processes", "worker_connections", ""},
    {"haproxy", "nbthread", "maxconn, also that of the server lines", ""},
    {"php-fpm*", "pm.max_children", "listen.backlog", ""},
    {"gunicorn", "--workers or --threads", "--worker-connections", ""},
    {"uwsgi*", "processes or threads", "listen", ""},
    {"uvicorn", "--workers", "--limit-concurrency", ""},
    {"puma", "threads or workers", "backlog", ""},
    {"@(unicorn|pitchfork)", "worker_processes", "backlog", ""},
    {"postgres", "", "max_connections", "lock_timeout or idle_in_transaction_session_timeout"},
    {"pgbouncer", "", "default_pool_size or max_client_conn", "query_wait_timeout"},
    {"@(mariadbd|mysqld)", "", "max_connections", "lock_wait_timeout or innodb_lock_wait_timeout"},
    {"@(redis|valkey)-*", "", "maxclients", ""},
    {"memcached", "-t", "-c", ""},
    {"squid", "workers", "max_filedescriptors", ""},
    {"varnishd", "thread_pool_max", "thread_pool_max", ""},
};

static struct server find_server(const char *program, const char *script)
{
    FOR_EACH(server, SERVERS, COUNT_OF(SERVERS))
        if (fnmatch(server->pattern, program ?: "", FNM_EXTMATCH) == 0 ||
            fnmatch(server->pattern, script ?: "", FNM_EXTMATCH) == 0)
            return *server;
    return (struct server){"", "", "", ""};
}

const char *workers_setting(const char *program, const char *script)
{
    return find_server(program, script).workers;
}

const char *connections_setting(const char *program, const char *script)
{
    return find_server(program, script).connections;
}

const char *say_lock_timeout(struct arena *arena, const char *program)
{
    const char *setting = find_server(program, NULL).lock_timeout;
    return *setting ? arena_printf(arena, "%s limits such waits", setting) : "";
}

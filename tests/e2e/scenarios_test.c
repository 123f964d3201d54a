/* Faults on real pool libraries, and their healthy look-alikes, under bare LD_PRELOAD and default
 * options. The expected findings are model-labelled. */
#include "support/harness.h"

static struct process *start(const char *name, const char *mode)
{
    return START(.via = VIA_PRELOAD, .argv = ARGS(fixture(name), mode));
}

static void assert_fault(struct process *host, const char *kind, int workers, const char *culprit)
{
    json_t *finding = await_finding(host, kind);
    if (workers)
        assert_json_int(finding, "pool.workers", workers);
    assert_culprit(finding, culprit);
    await_output(host, culprit);
}

Test(glib_albums, queued_tasks_are_traced_to_their_submit)
{
    json_t *origins =
        json_at(await_finding(start("glib_albums", "nested"), "deadlock"), "pool.origins");
    assert_json_int(origins, "0.count", 4);
    assert_frame(origins, "await_scaled_preview");
}

#define FAULT(name, mode, kind, workers, culprit)                    \
    Test(name, mode)                                                 \
    {                                                                \
        assert_fault(start(#name, #mode), #kind, workers, #culprit); \
    }

#define HEALTHY(name, mode)                  \
    Test(name, mode)                         \
    {                                        \
        assert_healthy(start(#name, #mode)); \
    }

FAULT(glib_albums, nested, deadlock, 4, await_scaled_preview)
FAULT(glib_albums, spare, hazard, 0, await_scaled_preview)
HEALTHY(glib_albums, split)
HEALTHY(glib_albums, grow)
FAULT(glib_mainloop, blocked, deadlock, 2, confirm_overwrite_on_ui)
HEALTHY(glib_mainloop, iterate)
FAULT(uv_lookups, starve, starvation, 4, resolve_peer_name)
HEALTHY(uv_lookups, capped)
HEALTHY(uv_lookups, idle)
FAULT(apr_batches, poll, deadlock, 3, poll_batch_checksum)
HEALTHY(apr_batches, chain)
FAULT(qt_tiles, fanout, deadlock, 2, gather_page_tiles)
HEALTHY(qt_tiles, steal)
HEALTHY(qt_tiles, idle)
FAULT(asio_ledger, locked, deadlock, 4, commit_ledger_entry)
HEALTHY(asio_ledger, direct)
FAULT(asio_services, cycle, deadlock, 2, call_peer_service)
HEALTHY(asio_services, oneway)
FAULT(httplib_gateway, self, deadlock, 2, Client::fetch)
FAULT(httplib_gateway, keepalive, starvation, 2, httplib::detail)
HEALTHY(httplib_gateway, backend)
FAULT(ring_spooler, full, deadlock, 3, spool_document_pages)
HEALTHY(ring_spooler, overflow)
FAULT(ring_prices, reload, starvation, 5, main)
HEALTHY(ring_prices, timer)
HEALTHY(ring_prices, drain)
FAULT(cxx_folders, deep, deadlock, 8, measure_folder_tree)
FAULT(cxx_folders, shallow, hazard, 8, measure_folder_tree)
FAULT(cxx_folders, retry, deadlock, 1, retry_quota_check)
HEALTHY(cxx_folders, flat)
HEALTHY(not_a_pool, connections)
HEALTHY(not_a_pool, phases)
HEALTHY(not_a_pool, tickers)
HEALTHY(cxx_decoys, stats)
HEALTHY(cxx_decoys, cancel)
HEALTHY(cxx_decoys, batch)
HEALTHY(cxx_decoys, download)

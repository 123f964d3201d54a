// One interface to many pools, so that each load can be run on each of them.
#pragma once

#include <functional>
#include <memory>
#include <string>

using Task = std::function<void()>;

struct Pool {
    virtual void submit(Task task) = 0;
    // Runs what is queued, then ends the workers.
    virtual ~Pool() = default;
};

// Null if this program has no such design.
std::unique_ptr<Pool> make_pool(const std::string &design, int workers);

// The process's communicators. A call holds its own reference, so another thread may abort it.
#pragma once

#include "comm.hpp"

namespace collectives::nccl {

/// Stores the new handle in `place`, which another thread may be watching.
Handle publish(std::shared_ptr<Comm> comm, Handle& place);

/// Throws if the handle is null, made up or stale.
std::shared_ptr<Comm> find_comm(Handle handle);

/// Makes the handle stale. Null if it was already.
std::shared_ptr<Comm> withdraw(Handle handle);

/// Makes an exit with status 0 wait for what the streams have passed, but has not ended yet. Call
/// it once CUDA has started, so that this comes before CUDA's own handlers.
void flush_at_exit();

}  // namespace collectives::nccl

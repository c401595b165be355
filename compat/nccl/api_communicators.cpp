// Making communicators, asking about them, and ending them.
#include <algorithm>

#include "group_calls.hpp"
#include "handles.hpp"

namespace collectives::nccl {
namespace {

Config read_config(const RawConfig* raw, bool blocks_without_one = true) {
  if (raw == nullptr) return {blocks_without_one};
  if (raw->magic != RawConfig::kMagic)
    fail(Result::invalid_argument, "`config` was not set to NCCL_CONFIG_INITIALIZER.");
  if (raw->blocking != 0 && raw->blocking != 1 && raw->blocking != RawConfig::kUnset)
    fail(Result::invalid_argument, "`config.blocking` is {}, but must be 0 or 1.", raw->blocking);
  const bool has_name = raw->size >= sizeof(RawConfig) && raw->name != nullptr;
  return {raw->blocking != 0, has_name ? raw->name : ""};
}

/// The handle is stored before start-up begins, so that another thread can abort it.
Result init_rank(Handle* place, const UniqueId& id, int rank, int size, int device,
                 const Config& config) {
  if (rank < 0 || rank >= size) {
    fail(Result::invalid_argument, "the rank is {} of {}, but must be from 0 to nranks - 1.", rank,
         size);
  }
  const Invitation invitation = read_unique_id(id);
  const auto comm = std::make_shared<Comm>(
      Comm::Identity{invitation.rendezvous, rank, rank, size, device, config.is_blocking, "world"});
  const Handle handle = publish(comm, *place);
  const auto join = [comm = comm.get(), invitation, name = config.name] {
    const std::shared_ptr<void> port(nullptr, [&](void*) { release_port(invitation); });
    comm->join_job(invitation, name);
    flush_at_exit();
  };
  return submit({comm, join, [handle, place] {
                   if (withdraw(handle)) *place = nullptr;
                 }});
}

Result init_on_current_device(const char* function, Handle* place, int size, const UniqueId* ids,
                              int id_count, int rank, const RawConfig* raw) {
  return guarded_in_group(function, [&] {
    required(place, "comm") = nullptr;
    if (id_count < 1)
      fail(Result::invalid_argument, "`nId` is {}, but must be positive.", id_count);
    required(ids, "commIds");
    // One rendezvous serves all ranks.
    for (const UniqueId& id : std::span(ids, id_count).subspan(1)) release_port(read_unique_id(id));
    return init_rank(place, *ids, rank, size, current_device(), read_config(raw));
  });
}

/// `make` runs on the parent's thread. The child is stored once it is ready, which is before the
/// parent has ceased to be in progress.
template <typename Make>
Result derive(const std::shared_ptr<Comm>& parent, Handle* place, const RawConfig* raw,
              const Make& make) {
  const Config config = read_config(raw, parent->identity().is_blocking);
  return submit({parent, [from = parent.get(), place, config, make] {
                   if (auto child = make(*from, config)) publish(std::move(child), *place);
                 }});
}

std::vector<int> read_exclusions(const int* ranks, int count, const Comm::Identity& comm) {
  if (count < 1)
    fail(Result::invalid_argument, "`excludeRanksCount` is {}, but must be positive.", count);
  std::vector<int> excluded(&required(ranks, "excludeRanksList"), ranks + count);
  for (const int rank : excluded) {
    if (rank >= 0 && rank < comm.size && rank != comm.rank) continue;
    fail(Result::invalid_argument,
         "it excludes rank {}, but the ranks are 0 to {}, and the caller, rank {}, must stay.",
         rank, comm.size - 1, comm.rank);
  }
  return excluded;
}

Result tell(const char* function, Handle comm, int* place, const char* name,
            int Comm::Identity::* field) {
  return guarded(function, [&] { required(place, name) = find_comm(comm)->identity().*field; });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

NCCL_ENTRY Result ncclGetUniqueId(UniqueId* id) {
  return guarded(__func__, [&] {
    UniqueId& place = required(id, "uniqueId");
    place = make_unique_id();
  });
}

NCCL_ENTRY Result ncclCommInitRank(Handle* comm, int size, UniqueId id, int rank) {
  return init_on_current_device(__func__, comm, size, &id, 1, rank, nullptr);
}

NCCL_ENTRY Result ncclCommInitRankConfig(Handle* comm, int size, UniqueId id, int rank,
                                         const RawConfig* config) {
  return init_on_current_device(__func__, comm, size, &id, 1, rank, config);
}

NCCL_ENTRY Result ncclCommInitRankScalable(Handle* comm, int size, int rank, int id_count,
                                           const UniqueId* ids, const RawConfig* config) {
  return init_on_current_device(__func__, comm, size, ids, id_count, rank, config);
}

NCCL_ENTRY Result ncclCommInitAll(Handle* comms, int size, const int* devices) {
  const char* function = __func__;
  return guarded(function, [&] {
    start_group();
    guarded_in_group(function, [&] {
      required(comms, "comm");
      if (size < 1) fail(Result::invalid_argument, "`ndev` is {}, but must be positive.", size);
      for (int rank = 0; devices != nullptr && rank < size; ++rank) {
        if (devices[rank] >= 0) continue;
        fail(Result::invalid_argument, "`devlist` has {}, which is no device.", devices[rank]);
      }
      const UniqueId id = make_unique_id();
      for (int rank = 0; rank < size; ++rank)
        init_rank(comms + rank, id, rank, size, devices != nullptr ? devices[rank] : rank, {});
    });
    return end_group();
  });
}

NCCL_ENTRY Result ncclCommSplit(Handle comm, int color, int key, Handle* child,
                                const RawConfig* config) {
  return guarded_in_group(__func__, [&] {
    const std::shared_ptr<Comm> parent = find_comm(comm);
    required(child, "newcomm") = nullptr;
    if (color < -1) {
      fail(Result::invalid_argument, "`color` is {}, but must be NCCL_SPLIT_NOCOLOR or at least 0.",
           color);
    }
    return derive(parent, child, config, [color, key](Comm& from, const Config& its) {
      return from.split(color, key, its);
    });
  });
}

NCCL_ENTRY Result ncclCommShrink(Handle comm, const int* ranks, int count, Handle* child,
                                 const RawConfig* config, int flags) {
  return guarded_in_group(__func__, [&] {
    const std::shared_ptr<Comm> parent = find_comm(comm);
    required(child, "newcomm") = nullptr;
    if (flags != 0 && flags != 1)
      fail(Result::invalid_argument, "`shrinkFlags` is {}, which is no NCCL_SHRINK_ flag.", flags);
    const std::vector<int> excluded = read_exclusions(ranks, count, parent->identity());
    // Not on the parent's thread, where a task may be waiting for those operations.
    if (flags == 1) parent->cancel();
    return derive(parent, child, config, [excluded, flags](Comm& from, const Config& its) {
      return from.shrink(excluded, /*has_cancelled=*/flags == 1, its);
    });
  });
}

NCCL_ENTRY Result ncclCommRevoke(Handle comm, int flags) {
  return guarded(__func__, [&] {
    if (flags != 0) fail(Result::invalid_argument, "`revokeFlags` is {}, but must be 0.", flags);
    if (comm != nullptr) find_comm(comm)->revoke();
  });
}

NCCL_ENTRY Result ncclCommFinalize(Handle handle) {
  return guarded_in_group(__func__, [&] {
    if (handle == nullptr) return Result::success;
    const std::shared_ptr<Comm> comm = find_comm(handle);
    return submit({comm, [finalized = comm.get()] { finalized->finalize(); }});
  });
}

NCCL_ENTRY Result ncclCommDestroy(Handle handle) {
  if (handle == nullptr) return Result::success;
  // While it waits, the handle is still good for an abort.
  const Result flushed = guarded(__func__, [&] { find_comm(handle)->flush(); });
  if (const std::shared_ptr<Comm> comm = withdraw(handle)) comm->close();
  return flushed;
}

NCCL_ENTRY Result ncclCommAbort(Handle handle) {
  return guarded(__func__, [&] {
    if (handle == nullptr) return;
    find_comm(handle);
    if (const std::shared_ptr<Comm> comm = withdraw(handle)) comm->abort();
  });
}

NCCL_ENTRY Result ncclCommGetAsyncError(Handle handle, Result* state) {
  const char* function = __func__;
  return guarded(function, [&] {
    Result& place = required(state, "asyncError");
    const std::shared_ptr<Comm> comm = find_comm(handle);
    place = guarded(function, [&] { return comm->poll() ? Result::in_progress : Result::success; });
  });
}

NCCL_ENTRY Result ncclCommCount(Handle comm, int* count) {
  return tell(__func__, comm, count, "count", &Comm::Identity::size);
}

NCCL_ENTRY Result ncclCommUserRank(Handle comm, int* rank) {
  return tell(__func__, comm, rank, "rank", &Comm::Identity::rank);
}

NCCL_ENTRY Result ncclCommCuDevice(Handle comm, int* device) {
  return tell(__func__, comm, device, "device", &Comm::Identity::device);
}

/// Registration is only a hint, and the library has no use for it.
NCCL_ENTRY Result ncclCommRegister(Handle comm, void* memory, std::size_t /*bytes*/,
                                   void** registration) {
  return guarded(__func__, [&] {
    find_comm(comm);
    required(registration, "handle") = memory;
  });
}

NCCL_ENTRY Result ncclCommDeregister(Handle comm, void* /*registration*/) {
  return guarded(__func__, [&] { find_comm(comm); });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace collectives::nccl

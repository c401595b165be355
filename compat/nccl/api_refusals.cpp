// What the layer lacks. It exports these all the same: a client may need the symbol in order to
// load, and an NCCL that is loaded too must never be given one of our handles.
#include "group_calls.hpp"
#include "handles.hpp"

namespace collectives::nccl {
namespace {

constexpr const char* kNoWindows =
    "the layer has no windows, symmetric memory or one-sided calls. Turn them off, or run on NCCL.";
constexpr const char* kNoDeviceApi = "the layer has no device API. Turn it off, or run on NCCL.";
constexpr const char* kNoCallConfig =
    "the layer takes no configuration for one call. Make the plain call.";
constexpr const char* kNoGrowth = "the layer cannot grow a communicator. Start a new one.";
constexpr const char* kNoSuspension =
    "the layer cannot suspend a communicator, or tell its memory. Destroy it to free that.";
constexpr const char* kNoKey = "the layer takes no key. Set COLLECTIVES_ENCRYPT=always instead.";

Result refuse(const char* function, const char* reason) {
  return guarded_in_group(function, [&] { fail(Result::invalid_usage, "{}", reason); });
}

/// Empty for a bad handle, since these calls have no result.
Team whole_team(const char* function, Handle handle) {
  Team team{};
  guarded(function, [&] {
    const std::shared_ptr<Comm> comm = find_comm(handle);
    team = {comm->identity().size, comm->identity().rank, 1};
  });
  return team;
}

}  // namespace

// The caller cleans up its arguments, so a function that reads none need not declare them.
#define REFUSE(function, reason) \
  NCCL_ENTRY Result function() { return refuse(#function, reason); }

// NOLINTBEGIN(readability-identifier-naming)

REFUSE(ncclCommWindowRegister, kNoWindows)
REFUSE(ncclCommWindowDeregister, kNoWindows)
REFUSE(ncclWinGetUserPtr, kNoWindows)
REFUSE(ncclPutSignal, kNoWindows)
REFUSE(ncclSignal, kNoWindows)
REFUSE(ncclWaitSignal, kNoWindows)
REFUSE(ncclGetLsaDevicePointer, kNoWindows)
REFUSE(ncclGetLsaMultimemDevicePointer, kNoWindows)
REFUSE(ncclGetMultimemDevicePointer, kNoWindows)
REFUSE(ncclGetPeerDevicePointer, kNoWindows)
REFUSE(ncclGetCftDeviceLeInfo, kNoWindows)
REFUSE(ncclGetMultimemDeviceLeInfo, kNoWindows)
REFUSE(ncclGetPeerDeviceLeInfo, kNoWindows)

REFUSE(ncclCommQueryProperties, kNoDeviceApi)
REFUSE(ncclDevCommCreate, kNoDeviceApi)
REFUSE(ncclDevCommDestroy, kNoDeviceApi)
REFUSE(ncclGinBarrierCreateRequirement, kNoDeviceApi)
REFUSE(ncclGinInboxA2ACreateRequirement, kNoDeviceApi)
REFUSE(ncclGinOutboxCreateRequirement, kNoDeviceApi)
REFUSE(ncclLLA2ACreateRequirement, kNoDeviceApi)
REFUSE(ncclLsaBarrierCreateRequirement, kNoDeviceApi)

REFUSE(ncclAllGatherConfig, kNoCallConfig)
REFUSE(ncclAllReduceConfig, kNoCallConfig)
REFUSE(ncclAlltoAllConfig, kNoCallConfig)
REFUSE(ncclBroadcastConfig, kNoCallConfig)
REFUSE(ncclGatherConfig, kNoCallConfig)
REFUSE(ncclReduceConfig, kNoCallConfig)
REFUSE(ncclReduceScatterConfig, kNoCallConfig)
REFUSE(ncclScatterConfig, kNoCallConfig)

REFUSE(ncclCommGetUniqueId, kNoGrowth)
REFUSE(ncclCommGrow, kNoGrowth)
REFUSE(ncclCommMemStats, kNoSuspension)
REFUSE(ncclCommResume, kNoSuspension)
REFUSE(ncclCommSuspend, kNoSuspension)
REFUSE(ncclSetEncryption, kNoKey)

// Without windows no rank can address another's memory, so each is alone in the teams for that.

NCCL_ENTRY Team ncclTeamWorld(Handle comm) { return whole_team(__func__, comm); }
NCCL_ENTRY Team ncclTeamRail(Handle comm) { return whole_team(__func__, comm); }
NCCL_ENTRY Team ncclTeamLsa(Handle /*comm*/) { return {1, 0, 1}; }
NCCL_ENTRY Team ncclTeamCft(Handle /*comm*/) { return {1, 0, 1}; }
NCCL_ENTRY Team ncclTeamCftMultimem(Handle /*comm*/) { return {1, 0, 1}; }

NCCL_ENTRY int ncclTeamRankToWorld(Handle comm, Team team, int rank) {
  return whole_team(__func__, comm).rank + (rank - team.rank) * team.stride;
}

NCCL_ENTRY int ncclTeamRankToLsa(Handle /*comm*/, Team team, int rank) {
  return (rank - team.rank) * team.stride;
}

// NOLINTEND(readability-identifier-naming)

#undef REFUSE

}  // namespace collectives::nccl

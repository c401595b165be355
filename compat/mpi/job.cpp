#include "job.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "errors.hpp"

namespace collectives::mpi_layer {
namespace {

// MPI programs stop in debuggers, and compute for hours between calls.
constexpr auto kNever = std::chrono::milliseconds::max();

// MPI has just brought every rank here, so only a blocked network makes start-up take long.
constexpr std::chrono::minutes kLongestStartUp{2};

Communicator start_whole_job(MPI_Comm world, int rank, int size) {
  Options options{.timeout = kLongestStartUp, .heartbeat_timeout = kNever, .name = "mpi"};
  // A peer may be unable to come until this rank's MPI has taken a message, or served a window.
  options.while_waiting = [world] {
    int is_there = 0;
    PMPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, world, &is_there, MPI_STATUS_IGNORE);
  };
  // That transport is for the program's own communicators, and may be what is starting MPI.
  const char* transports = std::getenv("COLLECTIVES_TRANSPORT");
  if (transports != nullptr && std::string_view(transports).find("mpi") != std::string::npos) {
    options.transport = "auto";
  }
  const auto gather_all = [world](std::span<const std::byte> mine, std::span<std::byte> all) {
    const auto bytes = static_cast<int>(mine.size());
    check("MPI_Allgather",
          PMPI_Allgather(mine.data(), bytes, MPI_BYTE, all.data(), bytes, MPI_BYTE, world));
  };
  return Communicator::create(
      {.rank = rank, .size = size, .all_gather = gather_all, .read_environment = true}, options);
}

}  // namespace

Job::Job() {
  int size = 0;
  check("MPI_Comm_dup", PMPI_Comm_dup(MPI_COMM_WORLD, &world_));
  check("MPI_Comm_rank", PMPI_Comm_rank(world_, &rank_));
  check("MPI_Comm_size", PMPI_Comm_size(world_, &size));
  environment_ = agree_on_environment(world_);

  if (size == 1) {
    verdict_ = Verdict::one_rank;
  } else if (environment_.is_gpu_aware && !takes_all()) {
    // A rank cannot know where another's buffer lies.
    verdict_ = Verdict::gpu_aware;
    if (rank_ != 0) return;
    std::fputs(
        "collectives: the MPI layer takes no call, since this MPI takes GPU memory. If the program "
        "passes only host memory, set COLLECTIVES_MPI_TAKE=always.\n",
        stderr);
  } else {
    whole_ = start_whole_job(world_, rank_, size);
  }
}

void Job::close() {
  // After this no peer is in a call, so closing waits for no one's MPI.
  PMPI_Barrier(world_);
  retired_.clear();
  for (Communicator& group : groups_) group = {};
  whole_ = {};
  PMPI_Comm_free(&world_);
}

bool Job::has_rdma_between(std::span<const MemberId> members) const {
  const auto is_elsewhere = [&](MemberId member) {
    return whole_.host_of(member) != whole_.host_of(rank_);
  };
  return environment_.has_rdma && std::ranges::any_of(members, is_elsewhere);
}

bool Job::has_room() {
  std::list<Communicator> closing;  // After the lock is free.
  const std::lock_guard lock(mutex_);
  closing.swap(retired_);
  return groups_.size() < kMostGroups;
}

Communicator& Job::open_group(std::span<const MemberId> members, const std::string& name) {
  const std::lock_guard lock(mutex_);
  return groups_.emplace_back(whole_.subgroup(members, name, {.timeout = kNever}));
}

void Job::retire(const Communicator& group) {
  const std::lock_guard lock(mutex_);
  const auto is_it = [&](const Communicator& other) { return &other == &group; };
  retired_.splice(retired_.end(), groups_, std::ranges::find_if(groups_, is_it));
}

}  // namespace collectives::mpi_layer

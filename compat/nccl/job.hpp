#pragma once

#include <collectives/communicator.hpp>

#include <mutex>

#include "unique_id.hpp"

namespace collectives::nccl {

/// One rank's part in the job of a unique id, which all communicators that descend from it share.
///
/// Each of those is a sub-group of a group that makes no call and is elastic, so that nothing
/// breaks it. Any ranks can therefore form a new communicator, whatever has become of its parent
/// and of the other ranks, and leave the parent as it is. That is what ncclCommShrink promises.
class Job {
 public:
  /// Waits for the other ranks.
  Job(const Invitation& invitation, int rank, int size, int device);

  /// From any thread. Every member passes the same `path`. It does not wait.
  Communicator open_group(std::span<const MemberId> members, const std::string& path,
                          const std::string& name);

  /// For a group of this job, which is called `name` in traces.
  [[nodiscard]] Options options_for(const std::string& name) const;

 private:
  const int device_;
  std::mutex mutex_;
  Communicator all_;
};

}  // namespace collectives::nccl

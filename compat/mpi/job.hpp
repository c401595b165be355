#pragma once

#include <collectives/communicator.hpp>

#include <mpi.h>

#include <atomic>
#include <list>
#include <mutex>

#include "environment.hpp"
#include "policy.hpp"

namespace collectives::mpi_layer {

/// The library's job over MPI_COMM_WORLD, and its sub-groups, of which each busy communicator has
/// one. Between its start and close(), it may be used from any thread.
class Job {
 public:
  /// A collective call on MPI_COMM_WORLD.
  Job();

  /// The same, in MPI_Finalize.
  void close();

  /// A duplicate of MPI_COMM_WORLD that the program does not know.
  [[nodiscard]] MPI_Comm world() const { return world_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] bool logs() const { return environment_.logs; }
  [[nodiscard]] bool takes_all() const { return environment_.takes_all; }

  /// `taken`, or why no call of this job is. The rest needs `taken`.
  [[nodiscard]] Verdict verdict() const { return verdict_; }

  [[nodiscard]] bool has_rdma_between(std::span<const MemberId> members) const;
  [[nodiscard]] int next_serial() { return serials_++; }

  /// Closes the retired groups, and says whether another may be opened.
  bool has_room();

  /// It lives until it is retired.
  Communicator& open_group(std::span<const MemberId> members, const std::string& name);

  /// It does not close the group yet, since that may wait for peers, and MPI frees a communicator
  /// at any moment, even while it holds its locks.
  void retire(const Communicator& group);

 private:
  MPI_Comm world_ = MPI_COMM_NULL;
  int rank_ = 0;
  Environment environment_;
  Verdict verdict_ = Verdict::taken;
  std::atomic<int> serials_{0};  // It orders nothing.
  Communicator whole_;

  std::mutex mutex_;  // For the lists, and for making sub-groups of `whole_`.
  std::list<Communicator> groups_;
  std::list<Communicator> retired_;
};

}  // namespace collectives::mpi_layer

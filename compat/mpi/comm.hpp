#pragma once

#include <collectives/communicator.hpp>

#include <mpi.h>

#include "policy.hpp"

namespace collectives::mpi_layer {

class Job;

/// What the layer keeps for one of MPI's communicators. MPI has the program make its collective
/// calls one at a time, so it needs no lock.
class Comm {
 public:
  Comm(Job& job, MPI_Comm handle);
  Comm(const Comm&) = delete;
  Comm& operator=(const Comm&) = delete;
  ~Comm();

  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool has_rank(int rank) const { return rank >= 0 && rank < size_; }

  /// `taken`, or why none of its calls is.
  [[nodiscard]] Verdict verdict() const { return verdict_; }

  /// Decides on a call, alike on every rank.
  Verdict admit(const Shape& shape);

  /// Gives it a group of ours, or says why not. It is a collective call of MPI's.
  [[gnu::noinline]] Verdict attach();

  /// Once a call has been admitted.
  [[nodiscard]] Communicator& group() { return *group_; }

 private:
  Job& job_;
  MPI_Comm handle_;
  int rank_ = 0;
  int size_ = 0;
  bool takes_all_;
  Verdict verdict_;
  std::size_t weight_ = 0;         // Of the calls that a group would have taken.
  Communicator* group_ = nullptr;  // The job's.
};

}  // namespace collectives::mpi_layer

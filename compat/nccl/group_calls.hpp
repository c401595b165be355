// ncclGroupStart and ncclGroupEnd: the calls that a thread puts off, and how they start together.
#pragma once

#include "comm.hpp"

namespace collectives::nccl {

/// A call that waits for peers, such as start-up.
struct Task {
  std::shared_ptr<Comm> comm;
  std::function<void()> run;  ///< For Comm::start().

  /// If it never starts, or fails on a communicator that blocks.
  std::function<void()> undo = [] {};
};

// Each takes effect at once, or at the end of the thread's outermost group.
void submit(const std::shared_ptr<Comm>& comm, const Operation& operation);
Result submit(Task task);

void start_group();
Result end_group();

/// Makes the end of the thread's group, if it has one, fail with the exception that is being
/// handled, and start nothing.
void spoil_group();

/// The body of an entry point that a group may hold.
template <typename Body>
Result guarded_in_group(const char* function, Body body) noexcept {
  return guarded(function, [&] {
    try {
      return body();
    } catch (...) {
      spoil_group();
      throw;
    }
  });
}

}  // namespace collectives::nccl

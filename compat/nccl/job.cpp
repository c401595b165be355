#include "job.hpp"

#include "worker.hpp"

namespace collectives::nccl {

// There is no quorum, since it is for the program to say who goes on after a failure.
Job::Job(const Invitation& invitation, int rank, int size, int device)
    : device_(device),
      all_(Communicator::create({.rank = rank,
                                 .size = size,
                                 .rendezvous = invitation.rendezvous,
                                 .secret = invitation.secret,
                                 .read_environment = true},
                                {.on_failure = OnFailure::shrink,
                                 .require_quorum = false,
                                 .interrupted = &Worker::is_this_thread_interrupted,
                                 .name = "job"})) {}

Communicator Job::open_group(std::span<const MemberId> members, const std::string& path,
                             const std::string& name) {
  const std::lock_guard lock(mutex_);
  return all_.subgroup(members, path, options_for(name));
}

Options Job::options_for(const std::string& name) const {
  // An NCCL program may keep a living peer waiting for any time.
  return {.timeout = std::chrono::milliseconds::max(), .device = device_, .name = name};
}

}  // namespace collectives::nccl

#pragma once

#include <collectives/local_device.hpp>

#include <atomic>
#include <list>

#include "job.hpp"
#include "operation.hpp"

namespace collectives::nccl {

using Deadline = std::chrono::steady_clock::time_point;

/// The library's side of a communicator: it queues operations on their streams, and keeps their
/// requests. Any thread may call any method.
class DeviceGroup {
 public:
  /// Waits for the other members, and maps their memory. So no operation has to.
  DeviceGroup(std::shared_ptr<Job> job, Communicator comm);
  DeviceGroup(const DeviceGroup&) = delete;
  DeviceGroup& operator=(const DeviceGroup&) = delete;
  ~DeviceGroup();

  [[nodiscard]] const std::shared_ptr<Job>& job() const { return job_; }
  [[nodiscard]] Communicator& comm() { return comm_; }

  /// Collectives in order, or else sends and receives that progress together.
  void queue(std::span<const Operation> operations);

  /// How many it has queued, where sends and receives that progress together count as one.
  [[nodiscard]] std::uint64_t queued() const { return queued_; }

  /// See LocalDevice::order().
  void order(Stream earlier, Stream later);

  /// Waits for all operations. It throws if one has failed, and not for a peer that died later.
  void flush();

  /// Ends the operations that are still queued. That breaks the group on every member, so it is
  /// left whole if there are none.
  void cancel();

  enum class Awaited { all, sends };

  /// Whether those operations end by then. It reports no error.
  bool await(Awaited awaited, Deadline deadline);

 private:
  struct Pending {
    Request request;
    bool has_send = false;
  };

  Request queue_collective(const Operation& operation);
  Request queue_reduction(const Operation& operation);
  Request queue_transfers(std::span<const Operation> transfers);
  void keep(Pending pending);
  bool have_ended(Awaited awaited);

  const std::shared_ptr<Job> job_;
  Communicator comm_;
  std::atomic<bool> has_graphs_{false};   // Their replays have no requests. It orders nothing.
  std::atomic<std::uint64_t> queued_{0};  // Orders nothing.

  std::mutex queue_mutex_;
  LocalDevice device_;

  std::mutex pending_mutex_;
  std::list<Pending> pending_;
  std::size_t kept_since_sweep_ = 0;
};

}  // namespace collectives::nccl

// One device, as all groups of a job share it.
//
// Any CUDA call may wait for the device: another thread may be freeing memory or loading a kernel,
// and hold the driver's lock until every stream is idle. A stream may in turn wait for a lane. So
// lanes never call CUDA. They read and write words of pinned memory, and leave the rest to device
// tasks. And the library frees memory only while none of its own work is on a stream.
#pragma once

#include <collectives/error.hpp>

#include <atomic>
#include <condition_variable>
#include <future>
#include <map>
#include <mutex>

#include "base/clock.hpp"
#include "device/device.hpp"

namespace collectives::offload {

/// Four sizes to an octave, so that blocks are used again and waste at most a quarter.
std::size_t block_size_for(std::size_t bytes);

/// Not the exception itself: its count of references is in the C++ library, where ThreadSanitizer
/// cannot see that it orders the two threads.
struct DeviceTaskFailure {
  /// In a handler.
  static DeviceTaskFailure current();

  ErrorCode code;
  std::string message;
};

/// Its result is what it threw.
using DeviceTask = std::future<std::optional<DeviceTaskFailure>>;
using DeviceTaskPromise = std::promise<std::optional<DeviceTaskFailure>>;

/// Whether it has ended; it throws once what the device task threw. An empty one has ended.
bool has_ended(DeviceTask& device_task);

/// Counts device tasks.
class TaskCount {
 public:
  void add();
  void remove();
  [[nodiscard]] bool is_zero() const;
  void wait_for_zero(Clock::duration longest) const;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  int count_ = 0;
};

class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(std::shared_ptr<device::Device> device, int ordinal)
      : device_(std::move(device)), ordinal_(ordinal) {}

  [[nodiscard]] device::Device& device() const { return *device_; }
  [[nodiscard]] int ordinal() const { return ordinal_; }

  // What these two lend comes back, with no call to CUDA, when its last owner drops it.

  /// Host memory is pinned. No queued work may use it by the time that it comes back.
  device::Memory borrow(MemoryKind kind, std::size_t bytes);
  device::Event borrow_event();

  /// The same memory, which waits for free_retired() once its last owner has dropped it.
  device::Memory retire_when_dropped(device::Memory memory);

  /// The same for memory that the caller's kernels may still use, which waits for free_callers().
  device::Memory retire_when_callers_dropped(device::Memory memory);

  /// If there is any, waits for the device first: unmapping does not. Does nothing while it is
  /// occupied.
  void free_callers();

  /// How many thread blocks may wait for messages on the stream with that id, for as long as the
  /// result lives. Most processors stay free for a collective, on which those messages may depend.
  std::shared_ptr<const int> waiting_blocks_for(std::uint64_t stream);

  /// Held from before work is queued that may wait for a lane, until that has ended or is stopped.
  /// Only a thread that may call CUDA can take one, and any can drop it.
  using Occupancy = std::shared_ptr<void>;
  [[nodiscard]] Occupancy occupy();

  /// Does nothing while the device is occupied. Otherwise it may wait for the caller's own work.
  void free_retired();

  /// Runs `body` on a thread of its own, which also destroys it, and only then leaves `count`.
  DeviceTask start_device_task(std::function<void()> body, std::shared_ptr<TaskCount> count = {});

  /// Waits for the device tasks, and frees what has come back. It gives up on a device that hangs.
  void close();

 private:
  using Size = std::pair<MemoryKind, std::size_t>;

  device::Memory allocate(Size size);
  device::Memory retire_into(std::vector<device::Memory>& list, device::Memory memory);
  void free_all();

  const std::shared_ptr<device::Device> device_;
  const int ordinal_;
  const std::shared_ptr<TaskCount> device_tasks_ = std::make_shared<TaskCount>();

  std::mutex freeing_;             // Keeps new occupants out.
  std::atomic<int> occupants_{0};  // Orders nothing.

  std::mutex mutex_;
  std::vector<device::Memory> retired_;
  std::vector<device::Memory> retired_by_callers_;
  std::map<std::uint64_t, std::weak_ptr<const int>> waiting_blocks_;
  std::multimap<Size, device::Memory> spare_memory_;
  std::vector<device::Event> spare_events_;
};

/// Asks now and then whether the device has failed, during a wait that would never show it.
class HealthCheck {
 public:
  /// Throws if it has.
  void poll(Context& context);

 private:
  DeviceTask device_task_;
  std::optional<Instant> next_;
};

}  // namespace collectives::offload

// A group's collectives on device memory.
//
// The caller queues a call's work on its stream at once, and the lane later follows that through
// the host flags. Where the caller cannot, since the ranks have not met in this epoch, or where the
// epoch ends under the work, the lane has device tasks queue it on the library's own stream.
#pragma once

#include "engine/executor.hpp"
#include "offload/ipc_setup.hpp"
#include "offload/launch.hpp"

namespace collectives::offload {

class DeviceExecutor final : public engine::Executor {
 public:
  DeviceExecutor(std::shared_ptr<Attachment> attachment, Surroundings surroundings)
      : attachment_(std::move(attachment)), surroundings_(std::move(surroundings)) {}
  DeviceExecutor(const DeviceExecutor&) = delete;
  DeviceExecutor& operator=(const DeviceExecutor&) = delete;
  ~DeviceExecutor() = default;

  // For the thread that makes the calls.

  /// Into that capture of their stream. The lane has no part in this. Returns the event at the end.
  device::Event capture(std::span<const engine::Call> calls, std::uint64_t capture);

  /// `submit` gives the lane its task. Returns the event at the end of the work, or null if that is
  /// not on the stream: the caller must then wait for the task, and call resume().
  device::Event launch(std::span<const engine::Call> calls, std::uint64_t number,
                       const std::function<void()>& submit);

  /// The call with that number is to allocate. The caller waits for its task, and calls resume().
  std::shared_ptr<AllocationSetup> allocate(std::size_t bytes, std::uint64_t number);

  /// Also frees the memory of earlier epochs, since the caller has had to wait anyway.
  void resume();

  /// Null until the ranks have met, and once the work of that epoch has been stopped.
  [[nodiscard]] std::shared_ptr<DeviceEpoch> usable_epoch() const;

  /// Whether the ranks have met, and the work of that epoch has been stopped.
  [[nodiscard]] bool is_stopped() const;

  /// The members that the relay has had a channel to.
  [[nodiscard]] std::vector<MemberId> partners() const;

  // For the lane.

  bool is_settled() override;
  void start(engine::EpochContext& epoch, const Work& work) override;
  Progress advance() override;
  bool read_ahead() override;
  std::vector<int> watch(Sleeper& sleeper) override;
  void withdraw() override;
  void end(std::uint64_t number, bool has_run) override;
  void undo() override;
  void abandon() override;

 private:
  /// A call, from when it is made until it ends.
  struct Flight {
    device::Event ready;             ///< Of its buffers, if it was not launched by the caller.
    std::shared_ptr<Launch> launch;  ///< Null if it is yet to be, in the lane's epoch.
    DeviceTask issued;               ///< Or why it could not be.
    Context::Occupancy occupancy;
    std::shared_ptr<AllocationSetup> allocation{};  ///< In place of a launch.
  };

  /// The lane's way through the call that it is in.
  struct Run {
    std::vector<engine::Call> calls;
    std::uint64_t number;
    engine::EpochContext& context;
    Flight& flight;
    std::unique_ptr<MemoryExchange> exchange{};
    std::unique_ptr<IpcSetup> ipc_setup{};
    std::shared_ptr<std::shared_ptr<Launch>> prepared{};  ///< By the device task `preparing`.
    DeviceTask preparing{};
    bool is_logged = false;
    HealthCheck health{};
  };

  void add_flight(std::uint64_t number, Flight flight);
  Progress exchange_memory();
  Progress launch_by_device_tasks();
  Progress follow(const Launch& launch, bool is_issued);
  void count(const Launch& launch);
  Progress heed_trouble();
  void close_stopped_relays();

  const std::shared_ptr<Attachment> attachment_;
  const Surroundings surroundings_;

  mutable std::mutex mutex_;
  std::map<std::uint64_t, Flight> flights_;  // By the number of the call.
  std::shared_ptr<DeviceEpoch> epoch_;  // The lane changes it, and may read it without the lock.
  bool caller_may_launch_ = false;      // The lane has launched all calls before the caller's next.

  const std::shared_ptr<std::atomic<bool>> abandoned_ = std::make_shared<std::atomic<bool>>();
  std::vector<DeviceTask> wind_ups_;
  std::optional<Run> run_;
  // A peer that has yet to stop would take their closing for a broken link.
  std::vector<std::shared_ptr<Relay>> stopped_relays_;
  std::uint32_t pulse_ = 0;
  bool has_reported_ = false;
};

}  // namespace collectives::offload

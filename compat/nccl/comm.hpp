#pragma once

#include <functional>
#include <map>
#include <shared_mutex>

#include "device_group.hpp"
#include "errors.hpp"
#include "worker.hpp"

namespace collectives::nccl {

/// What the layer heeds of an ncclConfig_t.
struct Config {
  bool is_blocking = true;
  std::string name{};
};

/// What is behind an ncclComm_t: its life from start-up to its end, and its asynchronous error.
/// Any thread may call any method. They throw Failure.
class Comm {
 public:
  struct Identity {
    std::string job;  ///< The rendezvous, which the ranks of one job share.
    MemberId id;      ///< In that job.
    int rank;
    int size;
    int device;
    bool is_blocking;
    std::string path;  ///< How it descends from the job. It is the same on all its ranks.
  };

  /// Without a group, it is in progress until join_job() has ended.
  explicit Comm(Identity identity, std::unique_ptr<DeviceGroup> group = {})
      : identity_(std::move(identity)), group_(std::move(group)) {}

  [[nodiscard]] const Identity& identity() const { return identity_; }

  /// Runs the task on this communicator's thread. If the communicator does not block, it is in
  /// progress meanwhile, and then has the task's failure as its asynchronous error.
  std::future<void> start(std::function<void()> task);

  /// The same thread, for work that the caller waits for.
  Worker& worker() { return worker_; }

  // Tasks for start(), which wait for peers.

  void join_job(const Invitation& invitation, const std::string& name);

  /// Null for a negative colour.
  std::shared_ptr<Comm> split(int color, int key, const Config& config);
  std::shared_ptr<Comm> shrink(std::span<const int> excluded, bool has_cancelled,
                               const Config& config);
  void finalize();

  // These wait for no peer.

  /// Whether it is in progress. Throws its asynchronous error.
  bool poll();

  /// Throws unless it can take operations.
  void require_usable();
  void queue(std::span<const Operation> operations);
  void order(Stream earlier, Stream later);
  [[nodiscard]] std::uint64_t queued();

  /// Ends the operations that are queued, and with them any task that waits for those.
  void cancel();

  /// ncclCommRevoke.
  void revoke();

  /// Breaks it on every rank, whatever is queued.
  void break_for_all();

  /// Returns the number of a new reduction.
  int add_factor(const Factor& factor);
  Factor factor_of(int op);
  void remove_factor(int op);

  // Its end. Only one thread may call close() or abort(), and only once.

  /// Waits for its tasks and operations. Throws a failure of theirs that the program has not seen.
  void flush();

  /// Stays until the living peers have finished its last operation.
  void close();
  void abort();

  bool await(DeviceGroup::Awaited awaited, Deadline deadline);

 private:
  /// Calls `use` with the group, which close() waits for.
  template <typename Use>
  auto with_group(Use use);

  /// For a call whose error is the group's.
  template <typename Call>
  void telling_error(Call call);

  struct Split {
    std::string path;
    Communicator colors;  ///< Where the ranks tell each other theirs.
  };

  void forget_task_failure();
  [[noreturn]] void tell_task_failure();
  Split open_next_split(DeviceGroup& group);
  void check(DeviceGroup& group);
  void check_usable(DeviceGroup& group);
  std::shared_ptr<Comm> make_child(const std::shared_ptr<Job>& job, Communicator comm,
                                   std::string path, const Config& config) const;

  const Identity identity_;
  int splits_ = 0;  // The worker's own, while it runs.

  // These order nothing.
  std::atomic<const char*> ended_by_{nullptr};  // The call after which it takes no operation.
  std::atomic<bool> is_finalized_{false};       // All its operations have succeeded.
  std::atomic<bool> has_told_error_{false};     // That of the group, to the program.

  // After a revoke or a shrink, a program polls for the result of that call, and not for the
  // failure that it is recovering from.
  std::atomic<bool> is_recovering_{false};

  std::shared_mutex group_mutex_;
  std::unique_ptr<DeviceGroup> group_;

  std::mutex mutex_;
  int tasks_ = 0;
  std::optional<Failure> task_failure_;
  bool has_told_task_failure_ = false;
  std::map<int, Factor> factors_;

  Worker worker_;  // Last, since its tasks use the rest.
};

}  // namespace collectives::nccl

#include "comm.hpp"

#include <collectives/error.hpp>

#include <algorithm>
#include <numeric>

namespace collectives::nccl {
namespace {

// How long an abort lets peers finish an operation that has ended on this rank.
constexpr std::chrono::seconds kAbortGrace{1};

constexpr int kBuiltInOps = 5;

/// One count for the process, so that another communicator's reduction is known for that.
constinit std::atomic<unsigned> factors_made{0};  // Orders nothing.

}  // namespace

template <typename Use>
auto Comm::with_group(Use use) {
  const std::shared_lock lock(group_mutex_);
  if (!group_) {
    const std::lock_guard failure_lock(mutex_);
    if (task_failure_) tell_task_failure();
    fail(Result::invalid_usage,
         "the communicator has not started yet, or has been aborted. Wait until "
         "ncclCommGetAsyncError no longer gives ncclInProgress.");
  }
  try {
    return use(*group_);
  } catch (const Error&) {
    throw Failure::current(identity_.id);
  }
}

template <typename Call>
void Comm::telling_error(Call call) {
  try {
    call();
  } catch (const Error&) {
    has_told_error_ = true;
    throw Failure::current(identity_.id);
  }
}

std::future<void> Comm::start(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  std::future<void> done = worker_.post(std::packaged_task<void()>([this, task = std::move(task)] {
    std::optional<Failure> failure;
    try {
      task();
    } catch (...) {
      failure = Failure::current(identity_.id);
    }
    const std::lock_guard ending(mutex_);
    --tasks_;
    if (!task_failure_ && !identity_.is_blocking) task_failure_ = failure;
    if (failure) throw Failure(*failure);
  }));
  ++tasks_;
  return done;
}

void Comm::forget_task_failure() {
  const std::lock_guard lock(mutex_);
  task_failure_.reset();
  has_told_task_failure_ = false;
}

/// With the mutex.
void Comm::tell_task_failure() {
  has_told_task_failure_ = true;
  throw Failure(*task_failure_);
}

void Comm::join_job(const Invitation& invitation, const std::string& name) {
  const auto job =
      std::make_shared<Job>(invitation, identity_.rank, identity_.size, identity_.device);
  std::vector<MemberId> everyone(identity_.size);
  std::iota(everyone.begin(), everyone.end(), 0);
  auto group = std::make_unique<DeviceGroup>(job, job->open_group(everyone, identity_.path, name));
  const std::lock_guard lock(group_mutex_);
  group_ = std::move(group);
}

std::shared_ptr<Comm> Comm::make_child(const std::shared_ptr<Job>& job, Communicator comm,
                                       std::string path, const Config& config) const {
  Identity child = identity_;
  child.rank = comm.rank();
  child.size = comm.size();
  child.is_blocking = config.is_blocking;
  child.path = std::move(path);
  return std::make_shared<Comm>(child, std::make_unique<DeviceGroup>(job, std::move(comm)));
}

/// In a group of its own, a split neither waits for queued operations nor minds a revoke. A rank
/// that will not take part opens that group and drops it, which ends the others' wait.
Comm::Split Comm::open_next_split(DeviceGroup& group) {
  const std::string path = fmt::format("{}/split{}", identity_.path, splits_++);
  return {path, group.job()->open_group(group.comm().members(), path, path + "/colors")};
}

std::shared_ptr<Comm> Comm::split(int color, int key, const Config& config) {
  return with_group([&](DeviceGroup& group) -> std::shared_ptr<Comm> {
    auto [path, colors] = open_next_split(group);
    if (!is_recovering_) check(group);
    const std::shared_ptr<Job>& job = group.job();
    Communicator child =
        colors.split(color, key, job->options_for(config.name.empty() ? path : config.name));
    return child ? make_child(job, std::move(child), path, config) : nullptr;
  });
}

std::shared_ptr<Comm> Comm::shrink(std::span<const int> excluded, bool has_cancelled,
                                   const Config& config) {
  return with_group([&](DeviceGroup& group) {
    forget_task_failure();
    std::vector<MemberId> members;
    for (int rank = 0; rank < identity_.size; ++rank) {
      if (std::ranges::count(excluded, rank) == 0) members.push_back(group.comm().members()[rank]);
    }
    const std::string path = identity_.path + "/shrink";
    auto child =
        make_child(group.job(), group.job()->open_group(members, path, config.name), path, config);
    try {
      check(group);
      // Another rank's cancel() may still be on its way.
      if (has_cancelled) is_recovering_ = true;
    } catch (const Failure&) {
      is_recovering_ = true;
    }
    return child;
  });
}

void Comm::finalize() {
  const char* earlier = nullptr;
  if (!ended_by_.compare_exchange_strong(earlier, "ncclCommFinalize"))
    fail(Result::invalid_usage, "it cannot follow {}. Destroy the communicator.", earlier);
  with_group([this](DeviceGroup& group) { telling_error([&] { group.flush(); }); });
  is_finalized_ = true;
}

void Comm::check(DeviceGroup& group) {
  telling_error([&] { group.comm().check(); });
}

bool Comm::poll() {
  const std::shared_lock group_lock(group_mutex_);
  {
    const std::lock_guard lock(mutex_);
    if (tasks_ != 0 && !identity_.is_blocking) return true;
    if (task_failure_) tell_task_failure();
  }
  if (!group_) return true;
  if (!is_recovering_ && !is_finalized_) check(*group_);
  return false;
}

void Comm::check_usable(DeviceGroup& group) {
  if (const char* call = ended_by_)
    fail(Result::invalid_usage, "the communicator takes no operation after {}.", call);
  check(group);
  is_recovering_ = false;
}

void Comm::require_usable() {
  with_group([this](DeviceGroup& group) { check_usable(group); });
}

void Comm::queue(std::span<const Operation> operations) {
  if (operations.empty()) return;
  with_group([&](DeviceGroup& group) {
    check_usable(group);
    group.queue(operations);
  });
}

void Comm::order(Stream earlier, Stream later) {
  with_group([&](DeviceGroup& group) { group.order(earlier, later); });
}

std::uint64_t Comm::queued() {
  const std::shared_lock lock(group_mutex_);
  return group_ ? group_->queued() : 0;
}

void Comm::cancel() {
  with_group([](DeviceGroup& group) { group.cancel(); });
}

void Comm::break_for_all() {
  if (const std::shared_lock lock(group_mutex_); group_) group_->comm().revoke();
}

void Comm::revoke() {
  with_group([this](DeviceGroup& group) {
    ended_by_ = "ncclCommRevoke";
    is_recovering_ = true;
    forget_task_failure();
    group.cancel();
  });
}

int Comm::add_factor(const Factor& factor) {
  const int op = kBuiltInOps + static_cast<int>(factors_made++ % (INT_MAX - kBuiltInOps));
  const std::lock_guard lock(mutex_);
  factors_.insert_or_assign(op, factor);
  return op;
}

Factor Comm::factor_of(int op) {
  const std::lock_guard lock(mutex_);
  const auto found = factors_.find(op);
  if (found == factors_.end()) {
    fail(Result::invalid_argument, "the reduction {} is no PreMulSum that this communicator has.",
         op);
  }
  return found->second;
}

void Comm::remove_factor(int op) {
  factor_of(op);
  const std::lock_guard lock(mutex_);
  factors_.erase(op);
}

void Comm::flush() {
  worker_.post(std::packaged_task<void()>([] {})).wait();
  if (const std::lock_guard lock(mutex_); task_failure_ && !has_told_task_failure_)
    tell_task_failure();
  const std::shared_lock lock(group_mutex_);
  try {
    if (group_) group_->flush();
  } catch (const Error&) {
    if (!has_told_error_ && !is_recovering_) throw Failure::current(identity_.id);
  }
}

void Comm::close() {
  worker_.stop();
  std::unique_lock lock(group_mutex_);
  const std::unique_ptr<DeviceGroup> group = std::move(group_);
  lock.unlock();
  try {
    if (group) open_next_split(*group);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the job has failed, as all will hear.
  }
}

void Comm::abort() {
  ended_by_ = "ncclCommAbort";
  if (const std::shared_lock lock(group_mutex_); group_) group_->cancel();
  worker_.interrupt();
  worker_.stop();
  if (group_) group_->comm().set_close_timeout(kAbortGrace);
  close();
}

bool Comm::await(DeviceGroup::Awaited awaited, Deadline deadline) {
  const std::shared_lock lock(group_mutex_);
  return !group_ || group_->await(awaited, deadline);
}

}  // namespace collectives::nccl

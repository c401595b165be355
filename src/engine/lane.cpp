#include "engine/lane.hpp"

#include "base/fail.hpp"
#include "engine/device_end.hpp"

namespace collectives::engine {

Lane::Lane(control::LaneId id, const Setup& setup)
    : id_(id),
      supervisor_(setup.supervisor),
      network_(setup.network),
      progress_thread_(setup.progress_thread),
      interrupted_(setup.interrupted),
      while_waiting_(setup.while_waiting),
      meter_(setup.sinks) {
  pace_for(*setup.view);
}

void Lane::enqueue(const std::shared_ptr<Task>& task) {
  submitted_.push_back(task);
  ++tasks_given_;
  ++pending_;
  has_submitted_.store(true, std::memory_order_relaxed);
  busy_.store(true, std::memory_order_relaxed);
  // The driver may be asleep.
  if (driven_ && waiters_ != 0) supervisor_->notifier(id_).notify();
}

void Lane::submit(const std::shared_ptr<Task>& task) {
  const std::lock_guard lock(mutex_);
  // First, since this is what can fail; the thread then waits for the mutex.
  progress_thread_.adopt(shared_from_this());
  enqueue(task);
}

const Ending& Lane::complete(const std::shared_ptr<Task>& task) {
  {
    const std::lock_guard lock(mutex_);
    enqueue(task);
  }
  return wait(*task);
}

void Lane::settle(const Task& task) {
  if (!task.finished()) drive_until([&] { return task.finished(); });
}

const Ending& Lane::wait(const Task& task) {
  settle(task);
  if (task.ending.error) {
    const std::lock_guard lock(mutex_);
    failed_.erase(task.failure);
  }
  return task.ending;
}

std::optional<Error> Lane::take_unseen_error() {
  const std::lock_guard lock(mutex_);
  const auto failed = std::exchange(failed_, {});
  return failed.empty() ? std::nullopt : failed.begin()->second->ending.error;
}

void Lane::drain() {
  if (busy()) drive_until([this] { return pending_.load() == 0; });
}

void Lane::drive_until(const std::function<bool()>& done) {
  std::unique_lock lock(mutex_);
  ++waiters_;
  while (!changed_.wait_for(lock, kBetweenInterruptions, [&] { return !driven_ || done(); })) {
    lock.unlock();
    heed_interruption();
    lock.lock();
  }
  if (!done()) {
    driven_ = true;
    lock.unlock();
    attend(done);
    lock.lock();
    stop_driving();
  }
  // What is left was submitted, so the progress thread runs already.
  if (--waiters_ == 0 && pending_ != 0 && !closed_) progress_thread_.adopt(shared_from_this());
}

void Lane::attend(const std::function<bool()>& done) {
  const telemetry::Meter::Mark mark = meter_.start(0);
  meter_.stopwatch().take_longest_stall();  // Those before were not this caller's.
  is_attended_ = true;
  drive([this] { return advance(); }, done);
  is_attended_ = false;
  const telemetry::Meter::Reading reading = meter_.stopwatch().stop(mark);
  if (id_ == control::LaneId::messages) meter_.count_blocked(reading);
  meter_.count_wait(reading);
}

Progress Lane::attempt_once(Sleeper* sleeper, bool stands_in) {
  std::unique_lock lock(mutex_);
  if (waiters_ != 0 || pending_ == 0) return Progress::done;
  if (driven_) return Progress::blocked;
  driven_ = true;
  lock.unlock();
  if (stands_in && !progress_thread_.may_run()) {
    // No thread may ever sleep on the lanes, which is when time-outs are noticed.
    poll_set_.clear();
    sleeper = &poll_set_;
  }
  if (sleeper != nullptr) prepare_sleep(*sleeper);
  const bool moved = step([this] { return advance(); });
  if (stands_in) progress_thread_.stand_in(sleeper);
  lock.lock();
  stop_driving();
  if (pending_ == 0) return Progress::done;
  return moved ? Progress::advanced : Progress::blocked;
}

void Lane::stop_driving() {
  driven_ = false;
  busy_.store(pending_ != 0, std::memory_order_release);
  changed_.notify_all();
}

[[gnu::noinline]] bool Lane::pause_briefly(Backoff& backoff) {
  meter_.stopwatch().after_attempt(/*moved=*/false);
  if (supervisor_->has_news(id_) || backoff.has_lasted() || !backoff.pause()) return false;
  meter_.stopwatch().before_attempt();
  return true;
}

void Lane::take_submitted() {
  std::unique_lock lock(mutex_);
  has_submitted_.store(false, std::memory_order_relaxed);
  // A task leaves `submitted_` only once it has been taken, so that fail_all() finds it somewhere.
  for (; !submitted_.empty(); submitted_.pop_front()) start(submitted_.front());
}

void Lane::take_news() {
  const control::News news = supervisor_->take_news(id_);
  if (supervisor_->aborted()) return fail_all();
  if (has_failed_) return;
  if (std::exchange(recoveries_, news.recoveries) != news.recoveries) {
    resume(std::exchange(evictions_, news.evictions) != news.evictions);
    halted_ = false;
    overdue_.clear();
  }
  guard([&] { on_news(news); });
}

void Lane::finish(const std::shared_ptr<Task>& task, Ending ending) {
  if (const auto* transfer = std::get_if<Transfer>(&task->work); transfer && transfer->device) {
    transfer->device->end();
  }
  if (const auto began = std::exchange(task->began, {})) {
    const telemetry::Meter::Reading reading = meter_.stopwatch().stop(*began);
    telemetry::count_if_possible([&] { count(*task, reading, ending.error.has_value()); });
  }
  if (task->before_end) task->before_end();
  const std::lock_guard lock(mutex_);
  // Once one has been detached, it stays the first.
  if (ending.error && (failed_.empty() || failed_.rbegin()->second.use_count() > 1)) {
    task->failure = ++failures_;
    failed_.emplace_hint(failed_.end(), failures_, task);
  }
  --pending_;
  task->ending = std::move(ending);
  task->has_ended.store(true, std::memory_order_release);
  changed_.notify_all();
}

void Lane::halt(control::Report report) {
  supervisor_->report(std::move(report));
  halted_ = true;
}

void Lane::time_out(std::string call, std::vector<MemberId> awaited, Milliseconds timeout) {
  overdue_ = awaited;
  supervisor_->set_awaited(id_, overdue_, Clock::now());
  halt(control::TimedOut{id_, std::move(call), std::move(awaited), timeout, recoveries_});
}

std::vector<MemberId> Lane::prepare_sleep(Sleeper& sleeper) {
  meter_.stopwatch().begin_stall();
  const Notifier& notifier = supervisor_->notifier(id_);
  notifier.silence();
  sleeper.until_readable(notifier.fd());
  if (halted_ && !overdue_.empty()) supervisor_->set_awaited(id_, overdue_, Clock::now());
  std::vector<MemberId> awaited;
  if (!halted_ && !supervisor_->has_news(id_)) guard([&] { awaited = watch(sleeper); });
  return awaited;
}

void Lane::sleep(Backoff& backoff) {
  poll_set_.clear();
  std::vector<MemberId> awaited = prepare_sleep(poll_set_);
  if (!halted_) supervisor_->set_awaited(id_, std::move(awaited), Clock::now());
  if (step([this] { return advance(); }) || progress_thread_.stand_in(&poll_set_)) {
    return backoff.reset();
  }
  if (while_waiting_) {
    while_waiting_();
    poll_set_.at_most(kLongestSleepWithOtherWork);
  }
  poll_set_.sleep(backoff.next_sleep());
  heed_interruption();
}

void Lane::heed_interruption() {
  if (interrupted_ && interrupted_()) supervisor_->report(control::Unwinding{"abandoned a call"});
}

void Lane::fail_all() {
  std::vector<std::shared_ptr<Task>> tasks = abandon();
  supervisor_->set_awaited(id_, {}, {});
  {
    const std::lock_guard lock(mutex_);
    tasks.insert(tasks.end(), submitted_.begin(), submitted_.end());
    submitted_.clear();
  }
  for (const auto& task : tasks) finish(task, {{}, supervisor_->error()});
}

void Lane::report_own_fault() {
  // Other codes tell the caller that the communicator is still usable.
  halt(control::OwnFault{
      Error(ErrorCode::system, std::string("failed: ") + current_error().what())});
  has_failed_ = true;
}

void Lane::give_up() {
  const std::lock_guard lock(mutex_);
  if (pending_ == 0 || closed_) return;
  supervisor_->report(control::Unwinding{"abandoned a call"});
}

void Lane::close() {
  std::unique_lock lock(mutex_);
  closed_ = true;
  ++waiters_;
  changed_.wait(lock, [this] { return !driven_; });
  driven_ = true;
  lock.unlock();
  fail_all();
  lock.lock();
  --waiters_;
  stop_driving();
}

}  // namespace collectives::engine

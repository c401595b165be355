#include "engine/collective_lane.hpp"

#include "base/text.hpp"
#include "engine/device_end.hpp"
#include "engine/short_run.hpp"

namespace collectives::engine {

CollectiveLane::CollectiveLane(Setup setup, std::shared_ptr<Executor> device)
    : Lane(control::LaneId::collectives, setup),
      transaction_(std::move(setup.view), supervisor(), network(), meter(), std::move(device)),
      admission_(supervisor()) {}

[[gnu::always_inline]] inline void CollectiveLane::count(std::span<const Call> calls,
                                                         const telemetry::Meter::Reading& reading,
                                                         bool failed) {
  const control::SharedView& view = abandoned_ ? transaction_.view() : transaction_.ending().view;
  for (const Call& part : calls.first(calls.size() - 1)) {
    meter().count_part(view, telemetry::activity_of(part.signature));
  }
  // A newcomer is in the view in which the admission barrier ends, but has not made that call.
  const Call& last = calls.back();
  meter().count_call(view,
                     {telemetry::activity_of(last.signature), transaction_.number(),
                      std::max(last.in_bytes, last.out_bytes), failed, !last.admits},
                     reading);
}

const Ending& CollectiveLane::run(std::span<const Call> calls) {
  if (busy()) [[unlikely]] {
    const auto task = std::make_shared<Task>(std::vector(calls.begin(), calls.end()));
    return slow_ending_ = complete(task);
  }
  ++calls_without_task_;
  return drive_call(calls, meter().start(calls.front().in_bytes + calls.front().out_bytes));
}

const Ending& CollectiveLane::run(const Call& call, const CallKey& key) {
  const bool is_queued = busy();
  const Ending& ending = run({&call, 1});
  if (!is_queued) guard([&] { transaction_.remember(key, call); });
  return ending;
}

const Ending* CollectiveLane::repeat(const CallKey& key, const void* in, void* out) {
  const KnownCall* const known = busy() ? nullptr : transaction_.find_known(key);
  if (known == nullptr || !known->fits(in, out) || is_halted() ||
      supervisor().observer().watches_calls() || !may_start()) {
    return nullptr;
  }
  const Call& call = known->call;
  auto* const output = static_cast<std::byte*>(out);
  std::byte* const target = transaction_.begin_known(*known, output);
  ++calls_without_task_;
  const auto mark = meter().start(call.in_bytes + call.out_bytes);
  const std::uint64_t hash = supervisor().calls().start(known->logged, transaction_.number());
  ShortRun run(*known->plan, static_cast<const std::byte*>(in), target, hash, known->finish);
  const auto advance_run = [&]() __attribute__((always_inline)) { return run.advance(); };
  if (!drive_briefly(advance_run) || run.unfinished() != 0 ||
      !transaction_.end_known(*known, output)) [[unlikely]] {
    // Its sends will take time again, and only a PlanRunner overlaps them.
    if (run.is_sending()) transaction_.set_aside(*known);
    return &take_over(*known, in, out, run.unfinished(), mark);
  }
  supervisor().calls().finish();

  meter().count_repeat(transaction_.view(), known->activity, transaction_.number(),
                       known->plan->footprint, mark);
  return &transaction_.ending();
}

[[gnu::noinline]] const Ending& CollectiveLane::take_over(const KnownCall& known, const void* in,
                                                          void* out, std::size_t unfinished,
                                                          const telemetry::Meter::Mark& mark) {
  Call call = known.call;
  call.in = static_cast<const std::byte*>(in);
  call.out = static_cast<std::byte*>(out);
  started_ = true;
  guard([&] { transaction_.take_over(call, unfinished); });
  return drive_call({&call, 1}, mark);
}

const Ending& CollectiveLane::drive_call(std::span<const Call> calls,
                                         const telemetry::Meter::Mark& mark) {
  calls_ = calls;
  drive([this] { return advance_call(); }, [this] { return calls_.empty(); });
  const telemetry::Meter::Reading reading = meter().stopwatch().stop(mark);
  meter().count_wait(reading);
  telemetry::count_if_possible(
      [&] { count(calls, reading, abandoned_ || transaction_.ending().error); });
  if (abandoned_) [[unlikely]] {
    return slow_ending_ = {{}, supervisor().error()};
  }
  return transaction_.ending();
}

bool CollectiveLane::advance() {
  if (queue_.empty()) return !calls_.empty() && advance_call();

  if (!queue_.front()->began) queue_.front()->began = meter().stopwatch().start(/*exactly=*/true);
  calls_ = std::get<std::vector<Call>>(queue_.front()->work);
  const bool moved = advance_call();
  if (calls_.empty()) {
    const std::shared_ptr<Task> task = std::move(queue_.front());
    queue_.pop_front();
    finish(task, transaction_.ending());
  }
  return moved;
}

[[gnu::always_inline]] inline void CollectiveLane::begin_call() {
  started_ = true;
  is_watched_ = supervisor().observer().watches_calls();
  const bool admits = calls_.front().admits;
  if (admits) [[unlikely]] {
    admission_.open(transaction_.number() + 1);
  }
  transaction_.begin(calls_, /*is_latched=*/is_elastic() || admits);
}

[[gnu::always_inline]] inline bool CollectiveLane::advance_call() {
  if (!started_) {
    if (!may_start()) [[unlikely]] {
      return false;
    }
    begin_call();
  }

  Progress progress = Progress::done;
  if (Executor* executor = transaction_.running()) [[likely]] {
    progress = executor->advance();
    if (is_watched_) [[unlikely]] {
      tell_observer();
    }
    if (progress != Progress::done && executor->mismatch()) report_mismatch(*executor->mismatch());
  }
  if (progress == Progress::done) progress = transaction_.next_stage();
  if (progress == Progress::blocked) return false;

  if (progress == Progress::done) {
    if (admission_.is_open()) [[unlikely]] {
      admission_.arrive();
      return false;
    }
    supervisor().calls().finish();
    started_ = false;
    calls_ = {};
  }
  stall_.reset();
  return true;
}

void CollectiveLane::tell_observer() {
  is_watched_ = false;
  supervisor().observer().in_call(supervisor().is_whole_job() ? transaction_.number() : 0);
}

bool CollectiveLane::read_ahead() {
  Executor* executor = transaction_.awaited();
  return executor != nullptr && executor->read_ahead();
}

void CollectiveLane::on_news(const control::News& news) {
  for (const control::EpochChange& change : news.epoch_changes) {
    transaction_.change_epoch(change);
    if (admission_.close_by(change)) transaction_.catch_up();
    stall_.reset();
    pace_for(*change.view);
  }
}

void CollectiveLane::report_mismatch(const Mismatch& mismatch) {
  const control::GroupView& view = *transaction_.view();
  const MemberId peer = view.members[mismatch.peer];
  const std::string sender = view.name_of(peer);
  const std::string receiver = view.name_of(view.self());
  halt(control::UnexpectedMessage{
      peer,
      current().signature.collective == Collective::all_to_all_v
          ? format_text("{}: {} sends {} elements to {}, which expects {}. The counts of each pair "
                        "must agree.",
                        title(), sender, mismatch.sent_elements, receiver,
                        mismatch.expected_elements)
          : format_text("{}: {} got a message from {} that belongs to another call. Every rank "
                        "must make the same calls in the same order.",
                        title(), receiver, sender)});
}

std::vector<MemberId> CollectiveLane::watch(Sleeper& sleeper) {
  Executor* executor = transaction_.awaited();
  if (executor == nullptr) return {};
  const control::GroupView& view = *transaction_.view();
  std::vector<MemberId> awaited = executor->watch(sleeper);
  for (MemberId& peer : awaited) peer = view.members[peer];

  // A member is released only once it can give nothing more to the call that this one is in.
  for (const MemberId peer : awaited) {
    const auto departure = supervisor().departure(peer);
    if (!departure || !departure->released) continue;
    halt(control::PeerDeparted{Error(ErrorCode::peer_failed,
                                     format_text("{}: {} {}. Every rank must make every call.",
                                                 title(), view.name_of(peer), departure->reason),
                                     {peer})});
    return awaited;
  }

  // No peer is to blame for the time that this rank's own device took to get here.
  if (std::exchange(awaits_own_device_, awaited.empty()) && !awaited.empty()) stall_.reset();
  if (awaited.empty() && current().signature.on_device) meter().stopwatch().excuse_stall();
  const Milliseconds timeout = current().timeout * (awaited.empty() ? kTimeoutsForOwnDevice : 1);
  const Stall::Due due = stall_.observe(Clock::now(), timeout);
  if (due == Stall::Due::inquiry) supervisor().report(control::LongWait{awaited});
  if (due == Stall::Due::timeout) time_out(title(), awaited, timeout);
  return awaited;
}

std::vector<std::shared_ptr<Task>> CollectiveLane::abandon() {
  if (!abandoned_ && (!calls_.empty() || !queue_.empty())) {
    supervisor().observer().on_event(control::event::CallLost{
        transaction_.view()->id, transaction_.number() + (started_ ? 0 : 1)});
  }
  abandoned_ = true;
  started_ = false;
  calls_ = {};
  transaction_.abandon();
  std::vector<std::shared_ptr<Task>> tasks(queue_.begin(), queue_.end());
  queue_.clear();
  return tasks;
}

std::string CollectiveLane::title() const {
  return control::CallRecord{.number = transaction_.number(), .signature = current().signature}
      .title();
}

}  // namespace collectives::engine

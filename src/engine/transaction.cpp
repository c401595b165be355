#include "engine/transaction.hpp"

#include "base/fail.hpp"

namespace collectives::engine {
namespace {

/// Copying a result this small costs less than a commit round, which is quickest over shared memory
/// among ranks that each have a core. In a recovery the leader may be sent a result by every
/// member, so large groups keep less.
std::size_t most_kept_bytes(const schedule::MachineModel& machine) {
  constexpr double kQuickLinkNs = 1000;
  constexpr std::size_t kMostInGroup = std::size_t{8} << 20;
  const bool commits_quickly =
      machine.ranks_per_core <= 1 && machine.link.latency_ns < kQuickLinkNs;
  return std::min(std::size_t{commits_quickly ? 16U : 64U} << 10, kMostInGroup / machine.size);
}

}  // namespace

Transaction::Transaction(control::SharedView view, control::Supervisor& supervisor,
                         Network& network, telemetry::Meter& meter,
                         std::shared_ptr<Executor> device)
    : supervisor_(supervisor),
      network_(network),
      meter_(meter),
      device_(std::move(device)),
      view_(std::move(view)),
      callers_may_lag_(supervisor.latch().returned() != 0),
      number_(supervisor.latch().returned()),
      ending_{view_} {}

// The stages of a small elastic call are inlined, since calls would be a good part of its time.
[[gnu::always_inline]] inline void Transaction::run() {
  keeps_result_ = is_latched_ && may_keep_result();
  const std::span<const Call> calls = keeps_result_           ? into_kept_result()
                                      : ending_.view == view_ ? calls_
                                                              : with_present_roots();
  enter(Stage::running, executor_);
  executor_->start(*epoch_, {calls, number_, /*is_undoable=*/is_latched_ && !keeps_result_});
}

[[gnu::always_inline]] inline void Transaction::vote_or_run() {
  if (view_->epoch != 0 && needs_vote()) [[unlikely]] {
    return start_vote();
  }
  run();
}

void Transaction::start_attempt() {
  if (!epoch_) [[unlikely]] {
    epoch_.emplace(view_, network_, supervisor_.calls(), meter_);
  }
  is_kept_ = false;
  // An earlier attempt at this call may have kept an outcome that no longer holds.
  if (is_latched_) supervisor_.latch().result_of(number_).call = 0;
  if (calls_.front().signature.on_device) [[unlikely]] {
    executor_ = device_.get();
    return enter(Stage::settling);
  }
  executor_ = &host_;
  vote_or_run();
}

/// A caller's view only ever moves on, but a batch may be run long after it was put together.
bool Transaction::needs_vote() const {
  return (callers_may_lag_ || calls_.front().signature.batch_size != 0) &&
         std::ranges::any_of(calls_, depends_on_ranks);
}

/// A root is a member once the call is made, but only if the call was made with nothing queued
/// before it that changed the ranks.
bool Transaction::is_outdated(const Call& call) const {
  if (has_blocks(call.signature.collective)) return call.epoch != view_->epoch;
  return has_root(call.signature.collective) &&
         (call.epoch != ending_.view->epoch || root_now(call) < 0);
}

int Transaction::root_now(const Call& call) const {
  const control::GroupView& seen = *ending_.view;
  return &seen == view_.get() ? call.signature.root
                              : view_->rank_of(seen.members[call.signature.root]);
}

void Transaction::start_vote() {
  const bool outdated =
      std::ranges::any_of(calls_, [this](const Call& call) { return is_outdated(call); });
  vote_ = std::byte{outdated};
  Call vote(Collective::all_reduce, DataType::u8, 1, {});
  vote.signature.op = ReduceOp::max;
  vote.in = vote.out = &vote_;
  vote.in_place = true;
  // In the log it stands for the call, without the arguments on which callers may rightly differ.
  const Signature logged_as{.collective = calls_.front().signature.collective, .role = Role::vote};
  host_.start_internal(*epoch_, vote, logged_as, number_);
  enter(Stage::voting, &host_);
}

/// Each output of these depends on every input, so no rank can get two calls ahead of another.
[[gnu::always_inline]] inline bool Transaction::may_keep_result() const {
  const Call& call = calls_.front();
  if (calls_.size() != 1 || call.signature.on_device) return false;
  if (call.signature.collective == Collective::barrier) return true;
  return call.signature.collective == Collective::all_reduce && call.out_bytes != 0 &&
         call.out_bytes <= most_kept_bytes(epoch_->machine());
}

std::span<const Call> Transaction::with_present_roots() {
  rerooted_.assign(calls_.begin(), calls_.end());
  for (Call& call : rerooted_) {
    if (has_root(call.signature.collective)) call.signature.root = root_now(call);
  }
  return rerooted_;
}

std::byte* Transaction::room_for_result(std::size_t bytes) {
  control::KeptResult& result = supervisor_.latch().result_of(number_);
  result.call = 0;
  result.bytes.resize(bytes);
  return result.bytes.data();
}

/// The caller's buffer is then written only on return, and so needs no backup.
[[gnu::always_inline]] inline std::span<const Call> Transaction::into_kept_result() {
  Call& call = redirected_.emplace(calls_.front());
  call.out = room_for_result(call.out_bytes);
  call.in_place = false;
  return {&call, 1};
}

/// From now on a verdict may hand it on.
[[gnu::always_inline]] inline const control::KeptResult& Transaction::seal_result(bool refused) {
  control::KeptResult& result = supervisor_.latch().result_of(number_);
  result.call = number_;
  result.refused = refused;
  if (refused) result.bytes.clear();
  return result;
}

bool Transaction::return_kept_result(std::byte* out) {
  const control::KeptResult& result = seal_result(/*refused=*/false);
  if (!supervisor_.latch().try_return(number_)) return false;
  copy_bytes(out, result.bytes.data(), result.bytes.size());
  return true;
}

void Transaction::remember(const CallKey& key, const Call& call) {
  const bool has_no_stages = call.signature.elastic ? keeps_result_ : is_steady_;
  // A verdict has ended the call if the epoch's channels are not open.
  if (!has_no_stages || !epoch_ || call.epoch != view_->epoch || ending_.error) return;
  const std::shared_ptr<const Plan>& plan = epoch_->plans().latest();
  if (!plan->is_short) return;
  // So that begin_known() cannot fail.
  if (call.signature.elastic)
    supervisor_.latch().result_of(number_ + 1).bytes.reserve(call.out_bytes);
  epoch_->known_calls().add(key, call, plan, epoch_->size());
}

[[gnu::noinline]] void Transaction::set_aside(const KnownCall& known) {
  epoch_->known_calls().set_aside(known.key);
}

void Transaction::take_over(const Call& call, std::size_t unfinished) {
  calls_ = {&call, 1};
  is_latched_ = keeps_result_ = call.signature.elastic;
  is_kept_ = false;
  executor_ = &host_;
  enter(is_latched_ ? Stage::running : Stage::running_plainly, &host_);
  host_.take_over(*epoch_,
                  {is_latched_ ? into_kept_result() : calls_, number_, /*is_undoable=*/false},
                  unfinished);
}

[[gnu::always_inline]] inline void Transaction::end(const control::KeptResult* result) {
  const bool refused = result != nullptr && result->refused;
  if (result != nullptr && !refused) {
    copy_bytes(calls_.front().out, result->bytes.data(), result->bytes.size());
  }
  if (refused || ending_.error || view_->epoch != announced_) [[unlikely]] {
    announce(refused);
  }
  executor_->end(number_, !refused);
  is_steady_ = epoch_ && !callers_may_lag_ && !refused;
  enter(Stage::idle);
}

Progress Transaction::change_stage() {
  switch (stage_) {
    case Stage::idle:
    case Stage::running_plainly:
      return Progress::done;
    case Stage::restarting:
      start_attempt();
      break;
    case Stage::settling:
      if (!executor_->is_settled()) return Progress::blocked;
      vote_or_run();
      break;
    case Stage::voting:
      if (vote_ == std::byte{0}) {
        callers_may_lag_ = ending_.view != view_;
        run();
        break;
      }
      executor_->withdraw();
      enter(Stage::withdrawing);
      [[fallthrough]];
    case Stage::withdrawing:
      if (!executor_->is_settled()) return Progress::blocked;
      keep(/*refused=*/true);
      break;
    case Stage::running:
      if (keeps_result_) {
        keep(/*refused=*/false);
      } else {
        is_latched_ ? commit() : enter(Stage::returning);
      }
      break;
    case Stage::committing:
      enter(Stage::returning);
      break;
    case Stage::returning:
      return try_return();
  }
  return stage_ == Stage::returning && try_return() == Progress::done ? Progress::done
                                                                      : Progress::advanced;
}

void Transaction::commit() {
  // With a root, all survivors may be through although a dead member never made the call.
  const auto is_rooted = [](const Call& call) { return has_root(call.signature.collective); };
  if (std::ranges::none_of(calls_, is_rooted)) supervisor_.latch().mark_complete(number_);
  host_.start_commit(*epoch_);
  enter(Stage::committing, &host_);
}

[[gnu::always_inline]] inline void Transaction::keep(bool refused) {
  seal_result(refused);
  is_kept_ = true;
  enter(Stage::returning);
}

[[gnu::always_inline]] inline Progress Transaction::try_return() {
  control::ReturnLatch& latch = supervisor_.latch();
  if (!is_latched_) {
    latch.note_return(number_);
  } else if (!latch.try_return(number_)) {
    return Progress::blocked;
  }
  end(is_kept_ ? &latch.result_of(number_) : nullptr);
  return Progress::done;
}

void Transaction::announce(bool refused) {
  ending_ = {view_, refused ? std::optional(refusal()) : std::nullopt};
  if (refused) supervisor_.observer().on_event(control::event::CallLost{view_->id, number_});
  // A job that replaces ranks has not resumed until its state is back, and then says so itself.
  if (std::exchange(announced_, view_->epoch) != view_->epoch && !view_->roster->founders() &&
      calls_.front().signature.role != Role::shrink) {
    supervisor_.observer().on_event(control::event::Resumed{view_->members});
  }
}

Error Transaction::refusal() const {
  std::vector<MemberId> culprits;
  std::string reasons;
  for (const control::Loss& loss : view_->losses) {
    if (loss.epoch <= ending_.view->epoch && loss.epoch != view_->epoch) continue;
    culprits.push_back(loss.member);
    reasons += (reasons.empty() ? ": " : "; ") + loss.reason;
  }
  const control::CallRecord call{.number = number_, .signature = calls_.front().signature};
  return {ErrorCode::membership_changed,
          format_text("{}: the group has changed since the call was made{}. Its inputs are intact, "
                      "and it can be made again for the {} ranks that there are now.",
                      call.title(), reasons, view_->size()),
          culprits};
}

void Transaction::change_epoch(const control::EpochChange& change) {
  epoch_.reset();
  callers_may_lag_ = true;
  is_steady_ = false;
  if (stage_ != Stage::idle) {
    number_ < change.first_call ? end_by_verdict(change) : enter(Stage::restarting);
  }
  view_ = change.view;
  host_.undo();
  if (device_) device_->undo();
}

/// Another member has returned from the call, or all hold its result.
void Transaction::end_by_verdict(const control::EpochChange& change) {
  const control::KeptResult* result = is_kept_ ? &supervisor_.latch().result_of(number_) : nullptr;
  if (change.result && result == nullptr) result = &*change.result;
  if (result == nullptr ? stage_ != Stage::committing && stage_ != Stage::returning
                        : !result->refused && result->bytes.size() != calls_.front().out_bytes) {
    fail(ErrorCode::system, "call #{} was settled without its result.", number_);
  }
  end(result);
}

void Transaction::abandon() {
  epoch_.reset();
  is_steady_ = false;
  host_.abandon();
  if (device_) device_->abandon();
  enter(Stage::idle);
}

std::vector<MemberId> Transaction::partners() const {
  // A verdict may have ended the last call, and then no one needs this member for it.
  std::vector<MemberId> members = epoch_ ? epoch_->links().partners() : std::vector<int>();
  for (MemberId& member : members) member = view_->members[member];
  return members;
}

}  // namespace collectives::engine

#include "control/protocol/coordinator.hpp"

#include "base/text.hpp"

namespace collectives::control {
namespace {

using namespace std::chrono_literals;

// What a member does this soon after one of the library's errors is taken to follow from it.
constexpr auto kUnwindingTime = 10s;

constexpr std::size_t kGroupsRemembered = 256;
constexpr std::size_t kMostEarlyCloseNotices = 4096;

/// Failing this fails every group that has `group` among its Ancestors::groups.
constexpr GroupId descendants_of(GroupId group) { return mix(group, "descendants"); }

template <typename T>
void push_bounded(std::deque<T>& values, T value, std::size_t most) {
  if (values.size() == most) values.pop_front();
  values.push_back(std::move(value));
}

}  // namespace

Coordinator::Coordinator(const MemberConfig& config, ControlIo& io, Observer& observer,
                         const Log& log)
    : io_(io),
      log_(log),
      membership_(config, io, *this, observer),
      join_queue_(config.job, config.self, config.heartbeat_timeout, log),
      failures_(kGroupsRemembered),
      closed_groups_(2 * kGroupsRemembered) {
  if (config.roster->is_learner(config.self)) {
    first_learner_ = config.roster->learners().front();
  } else {
    admitters_ = config.roster->members();
  }
  join_queue_.set_feeders(admitters_);
}

void Coordinator::open(std::shared_ptr<GroupMonitor> monitor, Ancestors ancestors, Instant now) {
  const GroupId id = monitor->first_view()->id;
  OpenGroup& open =
      groups_.emplace(id, OpenGroup{{std::move(monitor), membership_}, std::move(ancestors)})
          .first->second;
  GroupControl& control = open.control;
  control.monitor().renew_lease(lease_);
  if (membership_.out()) return abort(control, *membership_.out());
  if (closed_groups_.find(id) != nullptr) {
    return abort(control, Error(ErrorCode::evicted,
                                "this process has dropped out of the group, which has gone on "
                                "without it.",
                                {membership_.self()}));
  }
  catch_up(open, now);
  if (open.admits()) set_admitters(control.view().members);
  if (!control.monitor().elastic()) return;
  // A report of the recovery that is under way may lack this group, and so says it has made no
  // call.
  if (membership_.is_recovering() || control.needs_recovery()) {
    control.freeze();
    membership_.demand_recovery();
  } else {
    control.monitor().thaw();
  }
}

/// Other members may have opened the group long ago.
void Coordinator::catch_up(OpenGroup& open, Instant now) {
  GroupControl& control = open.control;
  const GroupId id = control.view().id;
  const auto apply_failure = [&](GroupId of) {
    if (const GroupFailed* failure = failures_.find(of)) {
      const Error error(failure->code, failure->message, failure->culprits);
      open.ancestors.generation ? fail_group(id, error) : abort(control, error);
    }
  };
  if (open.ancestors.generation) apply_failure(*open.ancestors.generation);
  apply_failure(id);
  for (const GroupId ancestor : open.ancestors.groups) apply_failure(descendants_of(ancestor));
  std::erase_if(early_close_notices_, [&](const auto& early) {
    if (early.second.group == id) control.on_close_notice(early.first, early.second, now);
    return early.second.group == id;
  });
  for (const Withdrawal& withdrawal : withdrawals_) {
    if (withdrawal.group == id) control.on_gone({withdrawal.member, true, withdrawal.reason});
  }
  for (const MemberId member : std::vector(control.view().members)) {
    if (!membership_.roster()->contains(member))
      apply_removal(control, membership_.fate_of(member));
  }
  for (const auto& [member, exit_notice] : membership_.suspicions().exit_notices()) {
    if (!exit_notice.removal.failed) control.on_gone(exit_notice.removal);
  }
  std::erase_if(early_verdicts_, [&](const EarlyVerdict& early) {
    if (early.verdict.group == id) apply_verdict(control, early);
    return early.verdict.group == id;
  });
}

void Coordinator::enter(const GroupVerdict& verdict) {
  const auto first = std::ranges::lower_bound(verdict.members, std::exchange(first_learner_, {}));
  GroupView view{verdict.group, verdict.epoch, verdict.members, 0, membership_.roster()};
  view.rank = view.rank_of(membership_.self());
  entry_ = {std::make_shared<const GroupView>(std::move(view)), verdict.first_call - 1,
            static_cast<std::size_t>(verdict.members.end() - first)};
  // The server of the rendezvous may have died since this member called there.
  admitters_ = verdict.members;
  io_.on_admitters(membership_.roster(), admitters_);
}

void Coordinator::set_admitters(std::vector<MemberId> members) {
  std::erase_if(members, [this](MemberId member) {
    return !membership_.roster()->contains(member) || membership_.suspicions().has_ended(member);
  });
  // In the job's own group, ranks ascend with ids.
  const bool has_lost_some = !std::ranges::includes(members, admitters_);
  admitters_ = std::move(members);
  join_queue_.set_feeders(admitters_);
  if (has_lost_some) io_.on_admitters(membership_.roster(), admitters_);
}

void Coordinator::close(GroupId group, Closing closing, Closed closed, Instant now) {
  OpenGroup& open = groups_.at(group);
  open.closed = std::move(closed);
  open.control.start_closing(std::move(closing), now);
}

void Coordinator::on_report(GroupId group, Report report, Instant now) {
  GroupControl* control = find(group);
  if (control == nullptr) return;
  const std::string name = control->view().name_of(membership_.self());
  if (const auto* unwinding = std::get_if<Unwinding>(&report)) {
    const std::string reason = unwinding->did + " because of an exception";
    drop_out(
        *control,
        explain(ErrorCode::peer_failed, name + " " + reason, " Its own output may say which.", now),
        reason);
  } else if (const auto* fault = std::get_if<OwnFault>(&report)) {
    std::string reason = fault->error.what();
    if (reason.ends_with('.')) reason.pop_back();
    drop_out(*control, Error(fault->error.code(), name + " " + reason + ".", {membership_.self()}),
             reason);
  } else {
    control->on_report(std::move(report), awaited(now), now);
  }
}

/// A member that acts because another failed has only noticed the fault, and is not the culprit.
Error Coordinator::explain(ErrorCode code, const std::string& text, const char* advice,
                           Instant now) const {
  if (!last_error_ || now - last_error_time_.value_or(now) > kUnwindingTime) {
    return {code, text + "." + advice, {membership_.self()}};
  }
  return {code,
          text + ", after this error in another group: " + last_error_->what(),
          {last_error_->culprits().begin(), last_error_->culprits().end()}};
}

/// Ends this member's part in a group, as its death would.
void Coordinator::drop_out(GroupControl& control, const Error& error, const std::string& reason) {
  const GroupId id = control.view().id;
  if (control.monitor().aborted()) return;
  if (!control.monitor().elastic()) return fail_group(id, error);
  membership_.flood(Withdrawal{id, membership_.self(), reason});
  closed_groups_.insert(shrink_group_of(id), {});
  if (groups_.at(id).admits()) set_admitters({});
  abort(control, error);
}

void Coordinator::on_message(MemberId from, ControlMessage message, Instant now) {
  if (auto* about_job = std::get_if<JobMessage>(&message)) {
    membership_.on_message(from, std::move(*about_job));
  } else if (membership_.listens_to(from)) {
    std::visit([&](auto& content) { handle(from, content, now); }, std::get<GroupMessage>(message));
  }
}

void Coordinator::on_link_lost(MemberId member, const std::string& reason) {
  membership_.on_link_lost(member, reason);
  for (auto& [id, open] : groups_) open.control.on_release(member);
}

void Coordinator::revoke(GroupId group, std::optional<GroupId> communicator, Instant now) {
  const GroupControl* control = find(group);
  if (control == nullptr) return;
  const auto error_for = [&](const char* did) {
    return explain(ErrorCode::revoked, control->view().name_of(membership_.self()) + did,
                   generation_of(group) ? "" : " All survivors must call shrink() to go on.", now);
  };
  if (!control->monitor().aborted()) {
    fail_group(group, error_for(communicator ? " called shrink()" : " revoked the communicator"));
  }
  if (!communicator) return;

  const Error error = error_for(" shrank the communicator that this one was made from");
  fail_group(descendants_of(group), error);
  for (const auto& [id, open] : groups_) {
    if (std::ranges::count(open.ancestors.communicators, *communicator) != 0 &&
        !open.control.monitor().aborted()) {
      fail_group(id, error);
    }
  }
}

void Coordinator::on_own_fault(const Error& error, Instant now) {
  for (auto& [id, open] : groups_) on_report(id, OwnFault{error}, now);
}

MemberReport Coordinator::describe(Instant now) const {
  MemberReport report{.recovering = membership_.is_recovering(),
                      .newcomers = join_queue_.describe()};
  for (const auto& [id, open] : groups_) {
    report.summaries.push_back(open.control.monitor().summary(now));
    report.summaries.back().closing = open.control.closing().has_value();
  }
  return report;
}

Instant Coordinator::advance(Instant now) {
  // Each may give the other something to do: a decision ends waits, and a group may demand one.
  Instant due = Instant::max();
  std::uint64_t decisions = 0;
  do {
    decisions = membership_.decisions();
    due = advance_groups(now);
    const bool was_in = !membership_.out();
    due = std::min(due, membership_.advance(now));
    if (was_in && membership_.out()) due = advance_groups(now);
  } while (membership_.decisions() != decisions);

  if (const Instant lease = membership_.lease(); std::exchange(lease_, lease) != lease) {
    for (auto& [id, open] : groups_) open.control.monitor().renew_lease(lease);
  }
  if (last_error_ && !last_error_time_) last_error_time_ = now;
  if (std::exchange(was_held_up_, false)) held_up_until_ = now;
  last_advance_ = now;
  return std::min(due, join_queue_.advance(*membership_.roster(), now));
}

Instant Coordinator::advance_groups(Instant now) {
  Instant due = Instant::max();
  for (auto entry = groups_.begin(); entry != groups_.end();) {
    auto& [id, open] = *entry;
    GroupControl& control = open.control;
    control.monitor().note_position(now);
    if (const auto error = control.advance(now)) fail_group(id, *error);
    if (control.needs_recovery()) membership_.demand_recovery();
    if (!control.may_close()) {
      due = std::min(due, control.next_due(now));
      ++entry;
      continue;
    }

    const CloseNotice close_notice = control.close_notice_for(membership_.self());
    closed_groups_.insert(id, close_notice);
    if (!control.closing()->will_shrink) {
      closed_groups_.insert(shrink_group_of(id), close_notice);
      if (open.admits()) set_admitters({});
    }
    io_.retire_connections(control.view().connection_set(LaneId::collectives), false);
    io_.retire_connections(control.view().connection_set(LaneId::messages),
                           !control.monitor().aborted());
    const auto closed = std::bind_front(std::move(open.closed), control.full_view());
    entry = groups_.erase(entry);
    closed();
  }
  return due;
}

std::vector<GroupReport> Coordinator::freeze() {
  std::vector<GroupReport> reports;
  for (auto& [id, open] : groups_) {
    std::optional<GroupReport> report = open.control.freeze();
    if (!report) continue;
    if (report->admission != 0) report->newcomers = join_queue_.fed();
    reports.push_back(std::move(*report));
  }
  return reports;
}

void Coordinator::on_decision(const Decision& decision) {
  const bool evicts = std::ranges::any_of(decision.removals, &Removal::failed);
  if (evicts) note_failure();
  for (const Removal& removal : decision.removals) {
    if (removal.failed) {
      log_.write(LogLevel::warn, format_text("member {} {}.", removal.member, removal.reason));
    }
    // The first error of a generation stays, and should give the member's rank in the job.
    for (const bool is_whole_job : {true, false}) {
      for (auto& [id, open] : groups_) {
        if (open.control.monitor().is_whole_job() == is_whole_job)
          apply_removal(open.control, removal);
      }
    }
  }

  if (!decision.newcomers.empty()) {
    log_.write(LogLevel::info,
               format_text("newcomers that hold the state: {}", decision.newcomers.size()));
  }
  join_queue_.welcome(decision, *membership_.roster());

  std::set<GroupId> judged;
  for (const GroupVerdict& verdict : decision.verdicts) {
    if (GroupControl* control = find(verdict.group)) {
      apply_verdict(*control, {verdict, membership_.roster()});
      judged.insert(verdict.group);
    } else if (closed_groups_.find(verdict.group) == nullptr &&
               std::ranges::count(verdict.members, membership_.self()) != 0) {
      first_learner_
          ? enter(verdict)
          : push_bounded(early_verdicts_, {verdict, membership_.roster()}, kGroupsRemembered);
    }
  }
  std::vector<MemberId> admitters = admitters_;
  for (auto& [id, open] : groups_) {
    if (!judged.contains(id)) open.control.resume(evicts);
    if (open.admits() && !admitters_.empty()) {
      admitters = open.control.view().members;
    }
  }
  set_admitters(std::move(admitters));
}

void Coordinator::apply_removal(GroupControl& control, const Removal& removal) {
  const GroupView& view = control.view();
  // A member that had closed the group owes it nothing.
  if (view.rank_of(removal.member) < 0 || !removal.failed || control.monitor().elastic() ||
      control.monitor().departure(removal.member)) {
    return control.on_gone(removal);
  }
  // Members that did hear its close notice would not fail the group by themselves.
  const char* advice = generation_of(view.id) ? "." : "; shrink() goes on without it.";
  fail_group(view.id, Error(ErrorCode::peer_failed,
                            view.name_of(removal.member) + " " + removal.reason +
                                ". Its own output may say why" + advice,
                            {removal.member}));
}

void Coordinator::apply_verdict(GroupControl& control, const EarlyVerdict& verdict) {
  const std::uint64_t connections = control.view().connection_set(LaneId::collectives);
  control.change_epoch(verdict.verdict, verdict.roster);
  io_.retire_connections(connections, false);
  if (log_.wants(LogLevel::info) && !control.closing()) {
    log_.write(LogLevel::info, format_text("epoch {} of a group has {} members, from call #{}",
                                           control.view().epoch, control.view().size(),
                                           verdict.verdict.first_call));
  }
}

void Coordinator::on_left(MemberId member) {
  const Removal& removal = membership_.suspicions().exit_notices().at(member).removal;
  for (auto& [id, open] : groups_) open.control.on_gone(removal);
  set_admitters(admitters_);
}

void Coordinator::on_out(const Error& error) {
  join_queue_.set_feeders({});
  for (auto& [id, open] : groups_) {
    if (open.control.monitor().is_whole_job()) abort(open.control, error);
  }
  for (auto& [id, open] : groups_) {
    abort(open.control, error);
    open.control.resume(false);
  }
}

void Coordinator::handle(MemberId /*from*/, const GroupFailed& failure, Instant /*now*/) {
  fail_group(failure.group, Error(failure.code, failure.message, failure.culprits));
}

void Coordinator::handle(MemberId /*from*/, const Withdrawal& withdrawal, Instant /*now*/) {
  const bool is_known = std::ranges::any_of(withdrawals_, [&](const Withdrawal& other) {
    return other.group == withdrawal.group && other.member == withdrawal.member;
  });
  if (is_known || withdrawal.member == membership_.self()) return;
  push_bounded(withdrawals_, withdrawal, kMostEarlyCloseNotices);
  membership_.flood(withdrawal);
  if (GroupControl* control = find(withdrawal.group)) {
    control->on_gone({withdrawal.member, true, withdrawal.reason});
  }
}

void Coordinator::handle(MemberId from, const Query& query, Instant now) {
  // Floods go round members that have left, but may find no way.
  const GroupId failing = generation_of(query.group).value_or(query.group);
  if (const GroupFailed* failure = failures_.find(failing)) membership_.send(from, *failure);

  Status status{.group = query.group};
  if (const GroupControl* control = find(query.group)) {
    status = control->monitor().status(query.sequence);
    if (control->closing()) membership_.send(from, control->close_notice_for(from));
  } else if (const CloseNotice* close_notice = closed_groups_.find(query.group)) {
    // It can give nothing any more, whichever call the asker is in.
    status.started = status.finished = query.sequence;
    membership_.send(from, CloseNotice{.group = query.group, .last_call = close_notice->last_call});
  }
  status.awaited = awaited(now);
  if (was_held_up_ || held_up_until_) {
    const Instant until = was_held_up_ ? now : *held_up_until_;
    status.held_up_ms_ago = std::chrono::floor<Milliseconds>(now - until).count();
  }
  membership_.send(from, status);
}

void Coordinator::handle(MemberId from, Status& status, Instant now) {
  std::erase_if(status.awaited,
                [this](MemberId member) { return !membership_.roster()->contains(member); });
  if (GroupControl* control = find(status.group)) control->on_status(from, std::move(status), now);
}

void Coordinator::handle(MemberId from, const CloseNotice& close_notice, Instant now) {
  if (GroupControl* control = find(close_notice.group)) {
    return control->on_close_notice(from, close_notice, now);
  }
  const bool closed = closed_groups_.find(close_notice.group) != nullptr;
  if (closed || close_notice.calls == 0) membership_.send(from, Release{close_notice.group});
  if (!closed) push_bounded(early_close_notices_, {from, close_notice}, kMostEarlyCloseNotices);
}

void Coordinator::handle(MemberId from, const Release& release, Instant /*now*/) {
  if (GroupControl* control = find(release.group)) control->on_release(from);
}

GroupControl* Coordinator::find(GroupId group) {
  const auto found = groups_.find(group);
  return found == groups_.end() ? nullptr : &found->second.control;
}

std::optional<GroupId> Coordinator::generation_of(GroupId group) const {
  const auto found = groups_.find(group);
  return found == groups_.end() ? std::nullopt : found->second.ancestors.generation;
}

std::vector<MemberId> Coordinator::awaited(Instant now) const {
  std::set<MemberId> members;
  for (const auto& [id, open] : groups_) {
    for (const MemberId member : open.control.monitor().awaited(now)) members.insert(member);
    members.insert(open.control.holding().begin(), open.control.holding().end());
  }
  return {members.begin(), members.end()};
}

void Coordinator::note_failure() { was_held_up_ |= !awaited(last_advance_).empty(); }

void Coordinator::forgo(GroupId group, const Error& error) {
  fail_group(group, error);
  for (const GroupId id : {group, shrink_group_of(group)}) closed_groups_.insert(id, {});
}

void Coordinator::fail_group(GroupId group, const Error& error) {
  group = generation_of(group).value_or(group);
  const GroupFailed failure{
      group, error.code(), error.what(), {error.culprits().begin(), error.culprits().end()}};
  if (failures_.insert(group, failure)) {
    note_failure();
    membership_.flood(failure);
  }
  // First, so that whoever has an error of a generation finds that the job's own group has failed.
  if (GroupControl* control = find(group)) abort(*control, error);
  for (auto& [id, open] : groups_) {
    if (open.ancestors.generation == group ||
        std::ranges::count(open.ancestors.groups, group, descendants_of) != 0) {
      abort(open.control, error);
    }
  }
}

void Coordinator::abort(GroupControl& control, const Error& error) {
  if (control.monitor().aborted()) return;
  const GroupId id = control.view().id;
  const std::optional<GroupId> generation = generation_of(id);
  if (!generation || (generation == id && error.code() != ErrorCode::revoked))
    log_.write(LogLevel::warn, std::string(to_string(error.code())) + ": " + error.what());
  // A revocation only passes an error on.
  if (error.code() != ErrorCode::revoked) {
    last_error_ = error;
    last_error_time_.reset();
  }
  control.monitor().abort(error);
}

}  // namespace collectives::control

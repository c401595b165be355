#include "communicator/group.hpp"

#include "base/fail.hpp"
#include "communicator/replacing_job.hpp"
#include "communicator/set_up_calls.hpp"

namespace collectives::detail {
namespace {

/// A forked child has the group's memory, but none of its threads, and must not speak for its
/// parent. So there the group is left as it is.
std::shared_ptr<Group> own(Group* group, const std::shared_ptr<ReplacingJob>& replacing) {
  std::shared_ptr<Group> owner(group, [fork_guard = ForkGuard()](Group* owned) {
    if (fork_guard.is_unforked()) delete owned;
  });
  if (replacing) replacing->enrol(owner);
  return owner;
}

constexpr std::size_t kLongestName = 200;

telemetry::Sinks open_sinks(const runtime::Job& job, const std::string& whole_name) {
  std::string name = whole_name.substr(0, kLongestName);
  return {job.recorder()->journal(), job.journal().open_counter_set(name), std::move(name)};
}

/// Neither 0 nor kWholeJob.
control::GroupId child_id(std::uint64_t hash) { return hash | 2; }

}  // namespace

std::shared_ptr<Group> Group::whole(std::shared_ptr<runtime::Job> job, const Options& options,
                                    const std::optional<control::GroupEntry>& entry,
                                    const std::shared_ptr<ReplacingJob>& replacing) {
  const std::vector<std::string>& transports = job->settings().transports;
  auto devices = std::make_shared<offload::Devices>(
      offload::Devices::Settings{
          job->settings().fusing,
          transports.empty() || std::ranges::count(transports, cuda_ipc::kName) != 0},
      job->log());
  Options named = options;
  if (named.name.empty()) named.name = "world";
  return own(new Group(std::move(job), std::move(devices), std::move(named), control::kWholeJob, {},
                       entry, replacing),
             replacing);
}

Group::Group(std::shared_ptr<runtime::Job> job, std::shared_ptr<offload::Devices> devices,
             Options options, control::GroupId first_id, control::Ancestors ancestors,
             const std::optional<control::GroupEntry>& entry,
             std::shared_ptr<ReplacingJob> replacing)
    : job_(std::move(job)),
      replacing_(std::move(replacing)),
      options_(std::move(options)),
      is_in_set_up_(replacing_ && replacing_->set_up().is_open()),
      sinks_(open_sinks(*job_, std::exchange(options_.name, {}))),
      attachment_(std::make_shared<offload::Attachment>(std::move(devices), options_.device)),
      first_id_(first_id),
      ancestors_(std::move(ancestors)),
      view_(std::make_shared<CallerView>(entry ? entry->view : nullptr)) {
  if (entry) enter(*entry);
}

std::shared_ptr<runtime::Lanes> Group::open_lanes(const control::SharedView& view,
                                                  const control::Supervisor::Setup& setup,
                                                  control::Ancestors ancestors) const {
  return std::make_shared<runtime::Lanes>(job_, view, setup, std::move(ancestors), options_.timeout,
                                          attachment_, sinks_);
}

void Group::enter(const control::GroupEntry& entry) {
  if (replacing_) ancestors_.generation = replacing_->generation()->id;
  set_lanes(open_lanes(
      entry.view,
      {is_elastic(), is_whole() && !is_assembly(), entry.calls_before, name(), is_assembly()},
      ancestors_));
  attachment_->replays().take_error(entry.view->id);  // It is of the group that has been left.
  view_->adopt(entry.view);
}

void Group::move_to(const control::GroupEntry& entry) {
  ancestors_.groups.clear();
  subgroups_made_.clear();
  enter(entry);
  attachment_->await_tidy();  // Older graphs do nothing from here on.
}

void Group::become_newcomer() {
  bootstrap::Settings settings = job_->settings();
  settings.join = true;
  auto next = std::make_shared<runtime::Job>(std::move(settings), options_, job_->recorder());
  shrinker_.forget();
  set_lanes({});
  job_ = std::move(next);
  view_->forget();
}

void Group::end_set_up() {
  subgroups_of_set_up_ = subgroups_made_;
  is_in_set_up_.store(false, std::memory_order_relaxed);
}

void Group::reopen() {
  lanes()->close_to_shrink();
  subgroups_made_ = subgroups_of_set_up_;  // A replacement knows of no later ones.
  enter({replacing_->in_generation(first_id_, *view_->get())});
  attachment_->await_tidy();  // Older graphs do nothing from here on.
}

bool Group::is_replaying() const { return is_in_set_up() && replacing_->set_up().replays(); }

ReplacingJob& Group::replacing_job(const char* call) const {
  if (!replacing_) {
    fail(ErrorCode::invalid_argument, "{}: the job must be started with on_failure = replace.",
         call);
  }
  return *replacing_;
}

void Group::refuse_if_replacing(const char* call) const {
  if (!replacing_) return;
  fail(
      ErrorCode::invalid_argument,
      "{}: with on_failure = replace the ranks never change, and ProtectedState lets newcomers in.",
      call);
}

runtime::Job& Group::job() const {
  fork_guard_.refuse_if_forked();
  return *job_;
}

const telemetry::Sinks& Group::sinks() const {
  fork_guard_.refuse_if_forked();
  return sinks_;
}

void Group::refuse_newcomer() {
  fail(ErrorCode::not_admitted, "this process is a newcomer, and must call admit() first.");
}

control::SharedView Group::member_view() const {
  fork_guard_.refuse_if_forked();
  control::SharedView view = view_->get();
  if (!view) refuse_newcomer();
  return view;
}

std::shared_ptr<runtime::Lanes> Group::lanes() const {
  fork_guard_.refuse_if_forked();
  const std::lock_guard lock(mutex_);
  if (!lanes_) refuse_newcomer();
  return lanes_;
}

void Group::set_lanes(std::shared_ptr<runtime::Lanes> lanes) {
  const std::lock_guard lock(mutex_);
  lanes_.swap(lanes);  // The old ones close after the lock is free.
}

std::string_view Group::transport_to(int rank, MemoryKind memory) const {
  const control::SharedView view = member_view();
  check_rank("transport_to", "rank", rank, view->size());
  if (rank == view->rank) return "self";
  if (memory == MemoryKind::device && shares_device_memory_with(view->members[rank]))
    return cuda_ipc::kName;
  const MemberId member = view->members[rank];
  return job_->transport(view->roster->offer(view->self(), member).name).name_towards(member);
}

bool Group::is_fused() const {
  const auto epoch = lanes()->device_executor().usable_epoch();
  return epoch && epoch->topology().geometry().kernels_wait;
}

bool Group::shares_device_memory_with(MemberId member) const {
  const auto epoch = lanes()->device_executor().usable_epoch();
  const int rank = epoch ? epoch->view().rank_of(member) : -1;
  return rank >= 0 && epoch->topology().shares_with(rank);
}

Outcome Group::run(const engine::Call& call, const engine::CallKey& key) {
  return is_in_set_up() ? run(call) : view_->conclude(lanes_->collectives()->run(call, key));
}

Outcome Group::run_as_request(std::span<const engine::Call> calls) {
  return submit({.calls = {calls.begin(), calls.end()}, .is_awaited = true}).wait();
}

void Group::run(const engine::Transfer& transfer) {
  if (transfer.placement.on_device || is_in_set_up())
    return void(submit({.transfers = {transfer}, .is_awaited = true}).wait());
  const auto task = std::make_shared<engine::Task>(transfer);
  if (const auto& error = lanes()->messages()->complete(task).error) throw_error(*error);
}

Request Group::submit(Submission submission) {
  if (is_in_set_up()) {
    return submit_in_set_up(replacing_->set_up(), {first_id_, *lanes(), view_, attachment_},
                            std::move(submission));
  }
  return submit_to(*lanes(), view_, attachment_, std::move(submission));
}

device::Memory Group::allocate_on_device(std::size_t bytes) {
  engine::Call call = arguments().barrier({});
  call.signature.role = Role::allocate;
  call.signature.on_device = true;
  open_device(*lanes_, *attachment_, "allocate", {.on_device = true});
  if (is_replaying()) return allocate_alone(*attachment_, bytes);
  offload::DeviceExecutor& executor = lanes_->device_executor();
  const auto allocation = executor.allocate(bytes, lanes_->collectives()->next_number());
  view_->conclude(lanes_->collectives()->run({&call, 1}));
  executor.resume();
  device::Memory memory = allocation->conclude();
  attachment_->context().free_retired();
  return memory;
}

void Group::synchronize() {
  const std::shared_ptr<runtime::Lanes> current = lanes();
  if (is_replaying()) return;
  current->collectives()->drain();
  current->messages()->drain();
  view_->adopt(current->collectives()->last_view());
  const std::array errors{current->collectives()->take_unseen_error(),
                          current->messages()->take_unseen_error()};
  const std::optional<Error> of_replays = attachment_->replays().take_error(current->id());
  if (of_replays && of_replays->code() != ErrorCode::membership_changed)
    current->monitor().report(*of_replays);
  const std::optional<Error> of_group =
      current->monitor().aborted() ? std::optional(current->monitor().error()) : std::nullopt;
  for (const auto& error : {of_group, errors[0], errors[1], of_replays}) {
    if (!error) continue;
    attachment_->await_tidy();
    throw_error(*error);
  }
}

void Group::check() {
  const std::shared_ptr<runtime::Lanes> current = lanes();
  // A kernel that meets a different call stops before the members have agreed on the error.
  const bool is_breaking = !is_elastic() && current->device_executor().is_stopped();
  if (is_breaking || current->monitor().aborted()) synchronize();
}

Options Group::checked_for_child(const Options& options) const {
  if (!options.transport.empty() && options.transport != options_.transport) {
    fail(ErrorCode::unsupported,
         "Options: `transport` is \"{}\", but a sub-group uses its job's transports.",
         options.transport);
  }
  if ((options.on_failure == OnFailure::replace) != (replacing_ != nullptr)) {
    fail(ErrorCode::unsupported,
         "Options: either the job and all its sub-groups have on_failure = replace, or none has. "
         "Start from the communicator's options().");
  }
  if (options.on_failure == OnFailure::shrink) job_->require_elastic_transports();
  Options child = checked(options);
  child.transport = options_.transport;
  return child;
}

std::shared_ptr<Group> Group::make_child(control::GroupId id, const control::GroupView& parent,
                                         std::vector<MemberId> members, Options options,
                                         std::string_view default_name) {
  try {
    if (options.name.empty()) options.name = default_name;
    control::GroupView view{id, 0, std::move(members), 0, parent.roster};
    view.rank = view.rank_of(parent.self());
    control::Ancestors ancestors = ancestors_;
    ancestors.communicators.push_back(first_id_);
    ancestors.groups.push_back(parent.id);
    const control::GroupEntry entry{
        replacing_ ? replacing_->in_generation(id, view)
                   : std::make_shared<const control::GroupView>(std::move(view))};
    return own(new Group(job_, attachment_->devices(), std::move(options), id, std::move(ancestors),
                         entry, replacing_),
               replacing_);
  } catch (...) {
    // The other members may have it already, and would wait in it for this one.
    const Error error(ErrorCode::system,
                      parent.name_of(parent.self()) + " failed: " + current_error().what(),
                      {parent.self()});
    replacing_ ? job_->control().fail_group(parent.id, error)
               : job_->control().forgo_group(id, error);
    throw_error(error);
  }
}

std::shared_ptr<Group> Group::split(int color, int key, const Options& options) {
  const Options child_options = checked_for_child(options);
  const control::SharedView view = member_view();
  const std::array own_choice{color, key};
  std::vector<int> all(own_choice.size() * view->size());
  engine::Call call =
      Arguments(*view, is_elastic(), options_.timeout).all_gather(own_choice, all, {});
  call.signature.role = Role::split;

  lanes_->collectives()->drain();
  // A replacement must come to the same id in its set-up, with other lanes and no calls made.
  const std::uint64_t place = is_in_set_up()
                                  ? mix(first_id_, ++splits_of_set_up_)
                                  : mix(lanes_->id(), lanes_->collectives()->calls_made());
  const control::GroupId id = child_id(mix(place, color));
  try {
    run(call);
  } catch (const Error& error) {
    // Where a group breaks, some members may have returned from the call, and have the new one.
    if (lanes_->monitor().aborted()) job_->control().forgo_group(id, error);
    throw;
  }
  if (color < 0) return nullptr;

  std::vector<int> ranks;
  for (int rank = 0; rank < view->size(); ++rank) {
    if (all[2 * rank] == color) ranks.push_back(rank);
  }
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return all[2 * rank + 1]; });
  for (int& rank : ranks) rank = view->members[rank];
  return make_child(id, *view, std::move(ranks), child_options,
                    format_text("{}/split{}", name(), color));
}

/// One that has outlived a recovery keeps its id, though the count has gone back.
control::GroupId Group::next_subgroup_id(std::uint64_t hash) {
  while (true) {
    const control::GroupId id = child_id(mix(hash, ++subgroups_made_[hash]));
    if (!replacing_ || !replacing_->has_group(id)) return id;
  }
}

std::shared_ptr<Group> Group::subgroup(std::span<const MemberId> listed, std::string_view label,
                                       const Options& options) {
  const Options child_options = checked_for_child(options);
  const control::SharedView view = member_view();
  std::vector<MemberId> members(listed.begin(), listed.end());
  std::uint64_t hash = mix(replacing_ ? first_id_ : view->id, label);
  std::set<MemberId> unlisted(view->members.begin(), view->members.end());
  for (MemberId& member : members) {
    if (replacing_) member = replacing_->successor_of(member);
    if (unlisted.erase(member) == 0) {
      fail(ErrorCode::invalid_argument, "subgroup: member {} is {}.", member,
           view->rank_of(member) < 0 ? "not in this group" : "listed twice");
    }
    hash = mix(hash, (*view->roster)[member].rank.value_or(member));
  }
  if (unlisted.contains(view->self())) {
    fail(ErrorCode::invalid_argument, "subgroup: the caller, member {}, is not among the members.",
         view->self());
  }
  const control::GroupId id = next_subgroup_id(hash);
  if (const control::GroupMonitor& monitor = lanes_->monitor();
      monitor.aborted() && !is_replaying()) {
    job_->control().forgo_group(id, monitor.error());
    throw_error(monitor.error());
  }
  return make_child(id, *view, std::move(members), child_options, label);
}

}  // namespace collectives::detail

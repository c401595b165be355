#pragma once

#include <collectives/communicator.hpp>

#include <map>

#include "base/fail.hpp"
#include "base/forking.hpp"
#include "communicator/arguments.hpp"
#include "communicator/call_key.hpp"
#include "communicator/caller_view.hpp"
#include "communicator/shrinker.hpp"
#include "communicator/submission.hpp"

namespace collectives::detail {

class ReplacingJob;

/// What is behind a Communicator: its job, its options, and the lanes that run its calls. Shrinker,
/// Admitter and ReplacingJob replace those lanes.
class Group {
 public:
  /// The job's own group. A newcomer has no `entry` yet. With OnFailure::replace, one that has no
  /// `replacing` is the job's Assembly.
  static std::shared_ptr<Group> whole(std::shared_ptr<runtime::Job> job, const Options& options,
                                      const std::optional<control::GroupEntry>& entry,
                                      const std::shared_ptr<ReplacingJob>& replacing = {});

  Group(std::shared_ptr<runtime::Job> job, std::shared_ptr<offload::Devices> devices,
        Options options, control::GroupId first_id, control::Ancestors ancestors,
        const std::optional<control::GroupEntry>& entry, std::shared_ptr<ReplacingJob> replacing);
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  [[nodiscard]] CallerView& view() const { return *view_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] const std::string& name() const { return sinks_.name; }
  [[nodiscard]] bool is_elastic() const { return is_elastic_; }
  [[nodiscard]] bool is_assembly() const {
    return options_.on_failure == OnFailure::replace && !replacing_;
  }
  [[nodiscard]] bool is_whole() const { return ancestors_.communicators.empty(); }
  [[nodiscard]] control::GroupId first_id() const { return first_id_; }
  [[nodiscard]] offload::Attachment& attachment() const { return *attachment_; }
  [[nodiscard]] std::shared_ptr<offload::Attachment> shared_attachment() const {
    return attachment_;
  }
  [[nodiscard]] Shrinker& shrinker() { return shrinker_; }

  // These throw `invalid_argument` in the name of `call`, if the policy is not or is `replace`.
  ReplacingJob& replacing_job(const char* call) const;  // NOLINT(modernize-use-nodiscard)
  void refuse_if_replacing(const char* call) const;

  [[nodiscard]] std::string_view transport_to(int rank, MemoryKind memory) const;
  [[nodiscard]] bool is_fused() const;

  // These throw in a forked child.

  [[nodiscard]] runtime::Job& job() const;
  [[nodiscard]] const std::shared_ptr<runtime::Job>& shared_job() const { return job_; }
  [[nodiscard]] const telemetry::Sinks& sinks() const;

  // These also throw for a newcomer.

  void require_member() const {
    fork_guard_.refuse_if_forked();
    if (view_->ranks().size == 0) [[unlikely]] {
      refuse_newcomer();
    }
  }
  [[nodiscard, gnu::always_inline]] Arguments arguments() const {
    require_member();
    const auto [rank, size, epoch] = view_->ranks();
    return {rank, size, epoch, is_elastic(), options_.timeout};
  }
  [[nodiscard]] control::SharedView member_view() const;
  [[nodiscard]] std::shared_ptr<runtime::Lanes> lanes() const;

  [[gnu::always_inline]] Outcome run(std::span<const engine::Call> calls) {
    if (calls.front().signature.on_device || is_in_set_up()) [[unlikely]] {
      return run_as_request(calls);
    }
    return view_->conclude(lanes_->collectives()->run(calls));
  }
  [[gnu::always_inline]] Outcome run(const engine::Call& call) { return run({&call, 1}); }

  /// A blocking collective that may have been made before. If it is known, it takes the short way.
  /// If not, `check` gets the Arguments, and returns the call.
  template <typename AnyOptions>
  [[gnu::always_inline]] Outcome run(Collective collective, const ConstBuffer& in,
                                     const Buffer& out, const AnyOptions& options,
                                     const auto& check) {
    const std::optional<engine::CallKey> key = key_of(collective, in, out, options);
    if (!key) return run(check(arguments()));
    fork_guard_.refuse_if_forked();
    const engine::Ending* ending =
        lanes_ ? lanes_->collectives()->repeat(*key, in.data(), out.data()) : nullptr;
    return ending != nullptr ? view_->conclude(*ending) : run(check(arguments()), *key);
  }

  void run(const engine::Transfer& transfer);

  Request submit(Submission submission);
  Request submit(const engine::Call& call) { return submit({.calls = {call}}); }
  Request submit(const engine::Transfer& transfer) { return submit({.transfers = {transfer}}); }

  /// A collective call.
  device::Memory allocate_on_device(std::size_t bytes);

  void synchronize();
  void check();

  /// Null for a negative colour.
  std::shared_ptr<Group> split(int color, int key, const Options& options);
  std::shared_ptr<Group> subgroup(std::span<const MemberId> listed, std::string_view label,
                                  const Options& options);

  // For Shrinker and Admitter.

  /// Lanes with this group's settings, which are not its own.
  [[nodiscard]] std::shared_ptr<runtime::Lanes> open_lanes(const control::SharedView& view,
                                                           const control::Supervisor::Setup& setup,
                                                           control::Ancestors ancestors) const;

  /// Goes on there, with new lanes, and no longer fails with the groups that it was made from.
  void move_to(const control::GroupEntry& entry);

  /// Leaves the job, and starts again as a newcomer to it.
  void become_newcomer();

  // For ReplacingJob.

  void end_set_up();

  /// Goes on in the job's present generation, with new lanes.
  void reopen();

 private:
  [[nodiscard]] bool is_in_set_up() const { return is_in_set_up_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_replaying() const;
  [[noreturn]] static void refuse_newcomer();
  void enter(const control::GroupEntry& entry);
  void set_lanes(std::shared_ptr<runtime::Lanes> lanes);

  Outcome run(const engine::Call& call, const engine::CallKey& key);
  Outcome run_as_request(std::span<const engine::Call> calls);
  [[nodiscard]] bool shares_device_memory_with(MemberId member) const;

  [[nodiscard]] Options checked_for_child(const Options& options) const;
  [[nodiscard]] control::GroupId next_subgroup_id(std::uint64_t hash);
  std::shared_ptr<Group> make_child(control::GroupId id, const control::GroupView& parent,
                                    std::vector<MemberId> members, Options options,
                                    std::string_view default_name);

  std::shared_ptr<runtime::Job> job_;
  std::shared_ptr<ReplacingJob> replacing_;
  Options options_;  // Without the name, which is not inherited.
  const bool is_elastic_ = options_.on_failure == OnFailure::shrink || is_assembly();
  std::atomic<bool> is_in_set_up_;  // Of a job that replaces. It orders nothing.
  telemetry::Sinks sinks_;
  std::shared_ptr<offload::Attachment> attachment_;
  ForkGuard fork_guard_;
  control::GroupId first_id_;
  control::Ancestors ancestors_;
  std::shared_ptr<CallerView> view_;
  std::map<std::uint64_t, std::uint64_t> subgroups_made_;  // By a hash of their members and name.
  std::map<std::uint64_t, std::uint64_t> subgroups_of_set_up_;
  std::uint64_t splits_of_set_up_ = 0;
  Shrinker shrinker_{*this};

  // The thread that makes the collective calls may read `lanes_` without the lock.
  mutable std::mutex mutex_;
  std::shared_ptr<runtime::Lanes> lanes_;  // Null for a newcomer.
};

}  // namespace collectives::detail

namespace collectives {

[[gnu::always_inline]] inline detail::Group& Communicator::group() const {
  if (!group_) {
    fail(ErrorCode::invalid_argument,
         "the communicator has no group: it was moved from, or split with a negative colour.");
  }
  return *group_;
}

}  // namespace collectives

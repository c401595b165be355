#pragma once

#include "base/interruption.hpp"
#include "control/thread/control_thread.hpp"
#include "control/thread/launcher_link.hpp"
#include "engine/progress_thread.hpp"
#include "offload/proxy_thread.hpp"
#include "runtime/transport_registry.hpp"
#include "telemetry/recorder.hpp"

namespace collectives::runtime {

/// This process's membership of a set of processes: what all groups made from one start-up share.
/// It ends with the last of them.
class Job {
 public:
  /// Not yet a member: one of the next two makes it so. A process that rejoins passes on its
  /// `recorder`.
  Job(bootstrap::Settings settings, const Options& options,
      std::shared_ptr<telemetry::Recorder> recorder = {});

  /// Meets the other founders: through `all_gather` if there is one, and else at the rendezvous.
  control::GroupEntry found(const AllGather& all_gather);

  /// Blocks until the members have let this process in, with their `state`. Empty if they have
  /// dropped it as a learner: it must then apply again, with another Job.
  std::optional<control::GroupEntry> join(std::span<const Buffer> state, Instant deadline);

  /// What its destructor does for others, in a process that exits without it. All groups must be
  /// closed.
  void leave();

  [[nodiscard]] bool has_met() const { return id_ != net::Digest{}; }
  [[nodiscard]] const bootstrap::Settings& settings() const { return settings_; }
  [[nodiscard]] const Log& log() const { return log_; }
  [[nodiscard]] const Interrupted& interrupted() const { return options_.interrupted; }
  [[nodiscard]] const std::function<void()>& while_waiting() const {
    return options_.while_waiting;
  }
  [[nodiscard]] control::ControlThread& control() { return *control_; }
  [[nodiscard]] engine::ProgressThread& progress_thread() { return progress_thread_; }
  [[nodiscard]] offload::ProxyThread& proxy_thread() { return proxy_thread_; }
  [[nodiscard]] const std::shared_ptr<telemetry::Recorder>& recorder() const { return recorder_; }
  [[nodiscard]] control::Observer& observer() const { return *launcher_; }
  [[nodiscard]] telemetry::Journal& journal() const { return *recorder_->journal(); }

  /// Those that this member offered, and one of them.
  [[nodiscard]] std::span<const NamedTransport> transports() const { return transports_; }
  [[nodiscard]] const NamedTransport& transport(std::string_view name) const;

  /// Throws `unsupported` if one of this member's transports cannot serve an elastic group.
  void require_elastic_transports() const;

  [[nodiscard]] bool has_rendezvous() const { return rendezvous_.has_value(); }

  /// Safe in a signal handler. See Communicator::drain().
  void request_drain() { control_->request_drain(); }
  [[nodiscard]] bool is_draining() const { return control_->is_draining(); }

 private:
  void load_tuning();
  [[nodiscard]] control::MemberInfo make_member_info() const;
  bootstrap::RendezvousResult meet(const AllGather& all_gather);
  void start_control_thread(MemberId self, std::shared_ptr<const control::Roster> roster,
                            std::optional<control::Decision> last_decision,
                            control::Credentials credentials);
  void connect_to_launcher(const control::MemberInfo& self);

  bootstrap::Settings settings_;
  Options options_;
  Log log_;
  std::shared_ptr<telemetry::Recorder> recorder_;
  std::vector<NamedTransport> transports_;
  net::EventLoop loop_;
  std::optional<bootstrap::Rendezvous> rendezvous_;
  net::Digest id_{};
  std::shared_ptr<control::LauncherLink> launcher_ =
      std::make_shared<control::LauncherLink>(recorder_->journal());
  std::optional<net::EventLoop::Watch> launcher_watch_;
  std::optional<control::ControlThread> control_;
  engine::ProgressThread progress_thread_;
  offload::ProxyThread proxy_thread_;
};

}  // namespace collectives::runtime

#include "runtime/lanes.hpp"

#include "base/fail.hpp"
#include "runtime/lane_links.hpp"
#include "runtime/orderly_exit.hpp"

namespace collectives::runtime {

Lanes::Lanes(std::shared_ptr<Job> job, const control::SharedView& view,
             const control::Supervisor::Setup& setup, control::Ancestors ancestors,
             Milliseconds timeout, std::shared_ptr<offload::Attachment> attachment,
             const telemetry::Sinks& sinks)
    : job_(std::move(job)),
      timeout_(timeout),
      monitor_(job_->control().open_group(view, setup, std::move(ancestors))),
      device_messages_(std::make_shared<p2p::DeviceMessages>(attachment, job_->proxy_thread())) {
  const engine::Lane::Setup lane{view,
                                 monitor_,
                                 make_network(*job_, monitor_),
                                 job_->progress_thread(),
                                 job_->interrupted(),
                                 sinks,
                                 job_->while_waiting()};
  device_executor_ = std::make_shared<offload::DeviceExecutor>(
      std::move(attachment), offload::Surroundings{monitor_, lane.network, job_->proxy_thread()});
  collectives_ = std::make_shared<engine::CollectiveLane>(lane, device_executor_);
  messages_ = std::make_shared<engine::MessageLane>(lane, device_messages_);
  device_messages_->serve(*messages_);
  register_for_exit(*this);
}

Lanes::~Lanes() {
  unregister_for_exit(*this);
  try {
    if (!full_view_) close(take_leave());
  } catch (...) {
    job_->log().write(LogLevel::warn,
                      std::string("closing a communicator: ") + current_error().what());
  }
  note_end();
}

void Lanes::note_end() const {
  if (monitor_->is_whole_job()) {
    job_->journal().set_failed(monitor_->aborted() ||
                               std::uncaught_exceptions() > exceptions_at_start_);
  }
}

control::SharedView Lanes::close_to_shrink() {
  if (full_view_) return full_view_;
  // Other threads may still be making calls, but only on a group that has failed.
  control::Closing closing =
      monitor_->aborted() ? control::Closing{.timeout = timeout_} : take_leave();
  closing.will_shrink = true;
  return close(std::move(closing));
}

bool Lanes::may_close_at_exit() const {
  if (is_closing_ || job_->control().is_this_thread()) return false;
  const control::CallLog& calls = monitor_->calls();
  return monitor_->aborted() || (calls.started() == calls.finished() &&
                                 !collectives_->has_pending() && !messages_->has_pending());
}

void Lanes::close_at_exit() {
  if (full_view_) return;
  full_view_ = job_->control().close_group(
      id(), monitor_->aborted() ? control::Closing{.timeout = timeout_} : take_leave(), [] {});
  // No peer says that it has all our messages, so it is for their transports to deliver the rest.
  if (!monitor_->aborted()) messages_->close();
  note_end();
}

control::Closing Lanes::take_leave() {
  control::Closing closing{.timeout = timeout_};
  const bool unwinds = std::uncaught_exceptions() > exceptions_at_start_;
  if (!unwinds) device_messages_->settle_replays();
  if (unwinds) {
    monitor_->report(control::Unwinding{"left the communicator"});
  } else if (collectives_->has_pending() || messages_->has_pending()) {
    monitor_->report(control::OwnFault{
        Error(ErrorCode::peer_failed, "destroyed the communicator with requests pending")});
  } else {
    collectives_->drain();
    messages_->drain();
    closing.partners = messages_->sent();
    for (const MemberId member : collectives_->partners()) closing.partners.try_emplace(member, 0);
    for (const MemberId member : device_executor_->partners())
      closing.partners.try_emplace(member, 0);
  }
  return closing;
}

control::SharedView Lanes::close(control::Closing closing) {
  is_closing_ = true;
  full_view_ = job_->control().close_group(id(), std::move(closing), [this] {
    if (job_->while_waiting()) job_->while_waiting()();
    const Interrupted& interrupted = job_->interrupted();
    if (interrupted && interrupted()) monitor_->report(control::Unwinding{"left the communicator"});
  });
  collectives_->close();
  messages_->close();
  is_closing_ = false;
  return full_view_;
}

}  // namespace collectives::runtime

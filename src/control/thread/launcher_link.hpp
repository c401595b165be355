#pragma once

#include <collectives/descriptor.hpp>

#include <memory>
#include <mutex>

#include "control/state/launcher_messages.hpp"

namespace collectives::control {

/// Tells `collectives run` what this member does about failures, and injects the faults that it
/// requests. Until it is connected, it keeps the first events.
class LauncherLink final : public Observer {
 public:
  /// `next` hears of the events too.
  explicit LauncherLink(std::shared_ptr<Observer> next) : next_(std::move(next)) {}

  /// Waits for the first requests. Returns the socket, on which more may come, or -1 if no launcher
  /// listens there.
  int connect(const std::string& name, const launcher::Joined& self);

  /// Takes the requests that have come. Returns false once the launcher has gone.
  bool read_requests();

  void on_event(const Event& event) override;
  void on_link_faults(MemberId peer, const LinkFaultCounts& more) override {
    next_->on_link_faults(peer, more);
  }
  void in_call(std::uint64_t number) override;

 private:
  void tell(launcher::Notice notice);
  void watch_calls_if_needed();

  const std::shared_ptr<Observer> next_;
  Descriptor socket_;
  std::mutex mutex_;
  std::vector<std::string> unsent_;
  std::atomic<std::uint64_t> calls_before_{0};  // Up to the last recovery. Orders nothing.
  FaultInjector injector_{
      [this](const FaultRequest& fault) { tell({.what = launcher::Injected{fault.id}}); }};
};

}  // namespace collectives::control

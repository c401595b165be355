#pragma once

#include <future>
#include <list>
#include <thread>

#include "bootstrap/rendezvous.hpp"
#include "control/protocol/coordinator.hpp"
#include "control/thread/control_links.hpp"
#include "control/thread/link_faults.hpp"
#include "control/thread/newcomer_streams.hpp"

namespace collectives::control {

/// A job's control thread: it joins the Coordinator to sockets of its own, and makes the
/// connections that transports ask for. Every method may be called from any other thread.
class ControlThread final : private ControlIo {
 public:
  /// Until the destructor, only this object may use `loop`, and `rendezvous` if there is one.
  ControlThread(net::EventLoop& loop, const MemberConfig& config, Credentials credentials,
                bootstrap::Rendezvous* rendezvous, std::shared_ptr<Observer> observer,
                const Log& log);
  ControlThread(const ControlThread&) = delete;
  ControlThread& operator=(const ControlThread&) = delete;

  ~ControlThread() { leave(); }

  /// Leaves the job in good order, and ends the thread. All groups must be closed.
  void leave();

  [[nodiscard]] bool is_this_thread() const {
    return thread_.get_id() == std::this_thread::get_id();
  }

  /// Waits until this member's first links stand, or are known to be lost, and then starts the
  /// heartbeats. Returns a member that has stayed silent for `timeout` instead. Throws what the
  /// system has refused the control thread meanwhile, when there is no group yet to fail.
  std::optional<MemberId> await_links(Milliseconds timeout);

  std::shared_ptr<GroupMonitor> open_group(SharedView view, const Supervisor::Setup& setup,
                                           Ancestors ancestors);

  /// For a group that this member could not open.
  void forgo_group(GroupId group, const Error& error);

  /// On every member. Returns once it has failed here.
  void fail_group(GroupId group, const Error& error);

  /// Returns once the group has failed here. See Coordinator::revoke().
  void revoke(GroupId group, std::optional<GroupId> communicator);

  /// Blocks until none of these is in the job, or this member is not.
  void evict(const std::vector<MemberId>& members);

  /// Blocks until no living member needs this one in the group, or the group has failed. Returns
  /// its GroupControl::full_view(). During a long wait this thread calls `meanwhile` again and
  /// again.
  SharedView close_group(GroupId group, Closing closing, const std::function<void()>& meanwhile);

  /// For a learner: blocks until the job has let it in, or has gone on without it.
  std::optional<GroupEntry> await_entry();

  [[nodiscard]] JoinQueue::Stage join_stage() { return coordinator_.join_queue().stage(); }

  /// Feeds this member's newcomers from now until stop_feeding(). Blocks until all of them are fed,
  /// or for about `longest`.
  void feed(const AdmitArguments& arguments, Milliseconds longest);
  void stop_feeding();

  /// Safe in a signal handler.
  void request_drain() { is_draining_.store(true, std::memory_order_relaxed); }
  [[nodiscard]] bool is_draining() const { return is_draining_.load(std::memory_order_relaxed); }

  /// Tells those who have asked for the drain that this member has left its rank.
  void finish_drain();

  /// `connected` is called on the control thread.
  void connect(const ConnectionId& connection, SocketKind kind,
               ConnectionBroker::Connected connected);

  /// `opened` is called on the control thread, with null if the group has changed.
  void open_stream(const ConnectionId& connection,
                   std::function<void(std::shared_ptr<net::ResumableStream>)> opened);

 private:
  struct Waiter {
    std::function<bool(Instant)> done;
    std::promise<void> promise;
  };

  void send(MemberId to, const ControlMessage& message) override { links_.send(to, message); }
  void flood(const ControlMessage& message) override { links_.flood(message); }
  void record(const ExitNotice& exit_notice) override { links_.record(exit_notice); }
  void on_roster(const std::shared_ptr<const Roster>& roster, const Decision& cause) override;
  void retire_connections(std::uint64_t connections, bool must_deliver) override;
  void on_admitters(const std::shared_ptr<const Roster>& roster,
                    const std::vector<MemberId>& members) override;
  void on_out() override;

  ControlLinks::Handlers make_handlers();

  /// Runs `event` on the control thread.
  void post(std::function<void(Instant)> event);

  /// Runs `event` there too, and blocks until `done`, which is asked there after each turn.
  void post_and_wait(
      std::function<void(Instant)> event, std::function<bool(Instant)> done,
      const std::function<void()>& meanwhile = [] {});

  [[nodiscard]] MemberReport describe() const;
  void on_drain_request();

  void start();
  void advance();
  void run();
  void depart();

  net::EventLoop& loop_;
  MemberId self_;
  net::Digest job_;
  bootstrap::Rendezvous* rendezvous_;
  std::shared_ptr<Observer> observer_;
  Milliseconds heartbeat_timeout_;
  LinkFaults link_faults_;
  NewcomerStreams newcomer_streams_;
  Clock::duration activity_interval_;  // Half of that between pings.
  Instant activity_due_;
  ControlLinks links_;
  Coordinator coordinator_;
  std::optional<Error> fault_;  // The last that this thread has caught.
  std::list<Waiter> waiters_;
  net::EventLoop::Timer timer_;
  net::EventLoop::Timer links_deadline_;
  std::atomic<bool> is_draining_{false};  // Orders nothing.
  bool is_drained_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace collectives::control

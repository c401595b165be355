#pragma once

#include "caller.hpp"

namespace collectives::protocol_simulation {

/// A process that is in the job. Its control thread is a real Coordinator, for which this
/// stands in for sockets. That thread and the Application take turns at random.
class Member final : public Process, private ControlIo {
 public:
  static MemberInfo info_for(int host, const Script& script);

  /// A learner that the job drops calls `apply_again`.
  Member(World& world, const Script& script, const MemberConfig& config, int step = 0,
         std::function<void()> apply_again = {});

  [[nodiscard]] MemberId id() const { return id_; }
  [[nodiscard]] bool is_stuck() const { return paused_ || application_->is_hung(); }
  [[nodiscard]] bool takes_connections() const { return !ended_ && !refuses_links_; }
  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] Application& application() { return *application_; }
  [[nodiscard]] Caller& caller() { return dynamic_cast<Caller&>(*application_); }

  /// Where it is, for a report.
  [[nodiscard]] std::string describe();

  // For the world.

  void receive(World::Packet packet);
  void close_link(MemberId peer);
  void accept(std::unique_ptr<ByteStream> newcomer, bool at_rendezvous);
  void on_pipe() override { control_thread_.wake(50us); }

  // For the caller's thread.

  /// Runs `task` on the control thread.
  void post(std::function<void(Coordinator&)> task);
  [[nodiscard]] JoinQueue::Stage join_stage() { return coordinator_.join_queue().stage(); }
  std::deque<World::Packet::Data>& arrivals(std::uint64_t lines, MemberId from) {
    return arrivals_[{lines, from}];
  }
  void leave();

  /// It has woken from a pause in which the job evicted it, and may have lost the news of that.
  [[nodiscard]] bool woke_evicted() const { return woke_evicted_; }

  // Faults.

  /// Its sockets close after `lingering`.
  void kill(Duration lingering);
  /// One that is stopped `for_long` may lose what its sockets had no room for.
  void pause(bool for_long) {
    paused_ = true;
    overflows_ = for_long;
  }
  void resume();

 private:
  void send(MemberId to, const ControlMessage& message) override;
  void flood(const ControlMessage& message) override;
  void record(const ExitNotice& exit_notice) override;
  void on_roster(const std::shared_ptr<const Roster>& roster, const Decision& cause) override;
  void retire_connections(std::uint64_t /*connections*/, bool /*must_deliver*/) override {}
  void on_admitters(const std::shared_ptr<const Roster>& roster,
                    const std::vector<MemberId>& members) override;
  void on_out() override;

  void link_to_peers(const Roster& roster);
  void run_control();
  void await_entry();
  void read_liveness_page(MemberId peer);
  void end(Duration lingering);

  World& world_;
  MemberId id_;
  std::string host_;
  std::function<void()> apply_again_;  // Empty once it has entered.
  bool overflows_ = false;
  bool woke_evicted_ = false;
  bool refuses_links_ = false;

  ExitNotice liveness_page_;
  std::set<MemberId> links_;
  std::set<MemberId> closed_links_;
  std::deque<World::Packet> inbox_;
  std::set<MemberId> heard_;  // Since the last turn of the control thread.
  std::deque<std::pair<std::unique_ptr<ByteStream>, bool>> backlog_;
  std::deque<std::function<void(Coordinator&)>> posted_;
  std::map<std::pair<std::uint64_t, MemberId>, std::deque<World::Packet::Data>> arrivals_;
  Instant last_control_turn_;
  Thread control_thread_;
  Log log_;
  Observer observer_;
  Coordinator coordinator_;
  std::unique_ptr<Application> application_;
};

/// Starts a founder on each of `hosts`.
void found_job(World& world, const Script& script, std::span<const int> hosts);

}  // namespace collectives::protocol_simulation

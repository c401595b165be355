// Who is in the job, as one member sees it. Messages and the time go in; messages and decisions
// come out.
//
// Suspicions spread as gossip, the lowest id that is not suspected leads the agreement on a
// decision, and the decision is flooded before it is acted on. Every member that a decision keeps
// has voted on it, so a member is never more than one decision behind.
#pragma once

#include <deque>

#include "base/recent_map.hpp"
#include "control/protocol/admission.hpp"
#include "control/protocol/failure_detector.hpp"
#include "control/protocol/paxos.hpp"
#include "control/state/observer.hpp"

namespace collectives::control {

/// All that the control plane does to the world.
class ControlIo : public Outbox {
 public:
  /// Puts this where the others on the host will find it if this process dies.
  virtual void record(const ExitNotice& exit_notice) = 0;

  /// Links to former members are to be closed, and those to new neighbours made.
  virtual void on_roster(const std::shared_ptr<const Roster>& roster, const Decision& cause) = 0;

  /// No more connections are wanted under this GroupView::connection_set(). If they
  /// `must_deliver`, peers may yet ask for what was sent on them.
  virtual void retire_connections(std::uint64_t connections, bool must_deliver) = 0;

  /// The job's own group has lost members, and one of those that are left is to serve newcomers.
  /// Empty: this member is not among them.
  virtual void on_admitters(const std::shared_ptr<const Roster>& roster,
                            const std::vector<MemberId>& members) = 0;

  /// This member takes no more part in the job.
  virtual void on_out() = 0;

 protected:
  ~ControlIo() = default;
};

/// Where a member starts from.
struct MemberConfig {
  MemberId self = 0;
  std::shared_ptr<const Roster> roster;
  std::optional<Decision> last_decision;  ///< For a newcomer, the one that made it a learner.
  Milliseconds heartbeat_timeout{};
  bool require_quorum = true;
  JobId job{};
};

class Membership final : public Outbox {
 public:
  /// This member's groups.
  class Groups {
   public:
    /// From now until the next decision, no call returns that a verdict could concern.
    virtual std::vector<GroupReport> freeze() = 0;
    virtual void on_decision(const Decision& decision) = 0;

    /// It has ended its process or its part in the job, in good order.
    virtual void on_left(MemberId member) = 0;
    virtual void on_out(const Error& error) = 0;

   protected:
    ~Groups() = default;
  };

  Membership(const MemberConfig& config, ControlIo& io, Groups& groups, Observer& observer);

  [[nodiscard]] MemberId self() const { return self_; }
  [[nodiscard]] const std::shared_ptr<const Roster>& roster() const { return roster_; }
  [[nodiscard]] const Suspicions& suspicions() const { return suspicions_; }
  [[nodiscard]] std::uint64_t decisions() const { return paxos_.index(); }
  [[nodiscard]] bool is_recovering() const;

  /// Why this member takes no more part in the job.
  [[nodiscard]] const std::optional<Error>& out() const { return out_; }

  /// What became of a former member.
  [[nodiscard]] Removal fate_of(MemberId member) const;

  /// See Supervisor::holds_lease().
  [[nodiscard]] Instant lease() const;

  /// Once its neighbours are linked to this member. Until then, it finds no one silent.
  void start_watching() { watching_ = true; }

  /// Whether anything from that sender counts. If it is a former member, it is told so.
  bool listens_to(MemberId sender);

  void on_message(MemberId from, JobMessage message);

  /// There is a sign that the member runs, other than its answer to a Ping.
  void on_heard(MemberId member) { detector_.on_heard(member); }

  /// The control link closed, or could not be made. That is held against a member once it is
  /// needed.
  void on_link_lost(MemberId member, const std::string& reason);

  void accuse(MemberId member, bool unreachable, std::string reason);

  /// Asks for a decision, even if it should remove no one.
  void demand_recovery();

  /// In good order.
  void leave();

  /// To be called after the above, and then again at the time that it returns.
  Instant advance(Instant now);

  void send(MemberId to, const ControlMessage& message) override;
  void flood(const ControlMessage& message) override;

 private:
  void handle(MemberId from, const Ping& ping);
  void handle(MemberId from, const Pong& pong);
  void handle(MemberId from, const Gossip& gossip);
  void handle(MemberId from, const Prepare& prepare);
  void handle(MemberId from, Promise& promise);
  void handle(MemberId from, const Propose& propose);
  void handle(MemberId from, const Vote& vote);
  void handle(MemberId from, const Decision& decision);
  void handle(MemberId from, const Evicted& evicted);

  [[nodiscard]] Gossip all_gossip() const;
  [[nodiscard]] std::string own_name() const;
  void observe(MemberId subject, const Event& event);
  void choose_watched();
  void accuse_the_silent(Instant now);
  void spread_gossip();
  void take_part();
  Instant check_quorum(Instant now);
  void go_out(const Error& error, const std::string& reason);
  void say_last_word(const Removal& removal);

  MemberId self_;
  Milliseconds heartbeat_timeout_;
  ControlIo& io_;
  Groups& groups_;
  Observer& observer_;

  std::shared_ptr<const Roster> roster_;
  std::set<MemberId> neighbours_;
  RecentMap<Removal> fates_;
  std::optional<Error> out_;

  FailureDetector detector_;
  bool watching_ = false;
  bool watched_are_stale_ = true;
  std::map<MemberId, std::string> lost_links_;

  Suspicions suspicions_;
  Gossip unspread_;
  std::uint64_t decisions_wanted_ = 0;

  // Of the next decision.
  Paxos paxos_;
  std::optional<MemberId> leader_;  // It has been told all that this member knows.
  std::set<MemberId> informed_;     // They have been sent the last decision.
  std::set<MemberId> suspected_;    // The observer has been told.
  std::optional<Instant> outvoted_since_;
  bool may_be_evicted_ = false;  // It was paused, and some who could tell it are out of reach.

  std::deque<JobMessage> own_mail_;
};

}  // namespace collectives::control

// Simulated time, hosts and wires, on which the library's real control plane and real lanes run.
// Everything follows from one seed.
#pragma once

#include <deque>
#include <list>
#include <random>

#include "control/protocol/coordinator.hpp"
#include "telemetry/journal.hpp"

namespace collectives::protocol_simulation {

using namespace control;

using namespace std::chrono_literals;
using Duration = Clock::duration;

inline constexpr Milliseconds kHeartbeatTimeout = 1s;
inline constexpr Milliseconds kCallTimeout = 5s;
inline constexpr GroupId kWorld = 1;

/// Where a cut sees a newcomer.
inline constexpr MemberId kNoId = -1;

/// A bug, planted where the real code meets the simulated world. Each takes away one defence.
enum class Plant {
  none,
  latch_never_frozen,   ///< Returning races with recovery.
  votes_forgotten,      ///< The dead are left out of a quorum without their votes.
  own_pause_counted,    ///< An observer holds the time that it was stopped against others.
  channels_reused,      ///< An epoch gets what was sent in the one before.
  child_keeps_sockets,  ///< A forked child hides its parent's death.
  lease_ignored,        ///< A woken member starts calls before it has heard of its eviction.

  // With OnFailure::replace.
  early_release,        ///< A keeper gives up a ward's older copy before the commit.
  commit_not_awaited,   ///< A rank takes a copy for committed once its own part is done.
  end_not_confirmed,    ///< A rank leaves the loop straight after the last commit.
  hosts_ignored,        ///< Keepers are chosen as if all ranks had one host.
  groups_fail_alone,    ///< The control thread is not told of a group's generation.
  set_up_not_replayed,  ///< A replacement's calls in its set-up return nothing.
};

class Member;

class World {
 public:
  /// What a wire carries. With neither content, it is the end of a control link.
  struct Packet {
    MemberId from = 0;
    std::optional<ControlMessage> control{};
    struct Data {
      std::uint64_t lines;
      Envelope envelope;
      std::vector<std::byte> payload;
    };
    std::optional<Data> data{};
  };

  World(std::uint64_t seed, Plant plant);
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World();

  /// Null if there is none. Only one may exist at a time, since the clock is the process's.
  static const World* current() { return current_; }

  [[nodiscard]] const std::shared_ptr<telemetry::Journal>& journal() const { return journal_; }
  [[nodiscard]] Plant plant() const { return plant_; }
  [[nodiscard]] Instant now() const { return now_; }

  /// From 0 to `count` - 1.
  int pick(int count) { return static_cast<int>(random_() % static_cast<std::uint64_t>(count)); }
  bool one_in(int count) { return pick(count) == 0; }
  Duration up_to(Duration most) {
    return Duration(random_() % static_cast<std::uint64_t>(most.count()));
  }

  void after(Duration delay, std::function<void()> event);

  /// Until nothing is left to do, `done`, the first violation, or the limit.
  void run(Duration limit, const std::function<bool()>& done);

  /// Null for an id that no process has taken up.
  [[nodiscard]] Member* find(MemberId id) const;
  [[nodiscard]] const std::map<MemberId, std::unique_ptr<Member>>& members() const {
    return members_;
  }
  void add(std::unique_ptr<Member> member);

  /// In order, after a random delay. Data and control travel apart.
  void transmit(MemberId to, Packet packet);

  /// As with TCP, what is sent over a cut arrives once it is mended.
  void cut(std::function<bool(MemberId from, MemberId to)> is_cut) {
    cuts_.push_back(std::move(is_cut));
  }
  [[nodiscard]] bool is_cut(MemberId from, MemberId to) const;
  void mend_cuts();

  /// As with a resumable stream, what is sent meanwhile arrives once that time is over.
  void interrupt(Duration time, std::function<bool(MemberId from, MemberId to)> is_cut);

  /// For good, as when a reconnection is refused. Both ends see it close.
  void lose_control_link(MemberId one, MemberId other);
  void lose_data_link(MemberId one, MemberId other) { broken_.insert(std::minmax(one, other)); }
  [[nodiscard]] bool is_data_link_broken(MemberId one, MemberId other) const {
    return broken_.contains(std::minmax(one, other));
  }

  /// What a process had not yet sent ends with it.
  void drop_unsent(MemberId from);
  void drop_unsent(MemberId from, MemberId to) { wires_[{from, to, false}].packets.clear(); }

  /// A newcomer's, by name. Once it is closed, those who dial the learner that has it are refused.
  std::string open_listener() { return std::to_string(++serial_); }
  void close_listener(const std::string& name);

  /// Every member that learns a decision must learn the same. `roster` is the job's after it.
  void witness(const Decision& decision, const Roster& roster);
  [[nodiscard]] const std::map<std::uint64_t, Decision>& decisions() const { return decisions_; }

  [[nodiscard]] std::optional<Instant> first_decision_time() const { return first_decision_time_; }

  void violate(const std::string& promise);
  [[nodiscard]] const std::string& violation() const { return violation_; }

  /// The longest that a packet is on its way.
  Duration latency = 100us;
  MemberId rendezvous_server = 0;

 private:
  struct Event {
    Instant time;
    std::uint64_t serial;
    std::function<void()> action;

    bool operator<(const Event& other) const {
      return std::tie(time, serial) > std::tie(other.time, other.serial);
    }
  };
  struct Wire {
    std::deque<Packet> packets;
    std::size_t due = 0;  // How many of them would have arrived but for a cut.
    Instant last_arrival;
  };
  using WireName = std::tuple<MemberId, MemberId, bool>;  // From, to, and whether for data.

  void deliver(const WireName& name, Wire& wire);

  void refuse_callers(MemberId learner);

  static inline const World* current_ = nullptr;

  Plant plant_;
  std::mt19937_64 random_;
  Instant now_ = Instant() + 1h;
  std::uint64_t serial_ = 0;
  std::vector<Event> events_;  // A heap.

  std::map<MemberId, std::unique_ptr<Member>> members_;
  std::map<WireName, Wire> wires_;
  std::vector<std::function<bool(MemberId, MemberId)>> cuts_;
  std::list<std::function<bool(MemberId, MemberId)>> interruptions_;
  std::map<std::string, MemberId> learners_;  // By their listeners.
  std::set<std::string> closed_listeners_;
  std::set<MemberId> refusing_;
  std::set<std::pair<MemberId, MemberId>> broken_;

  std::map<std::uint64_t, Decision> decisions_;
  std::map<GroupId, Epoch> epochs_;  // The latest that a verdict has given.
  std::optional<Instant> first_decision_time_;
  std::string violation_;
  std::shared_ptr<telemetry::Journal> journal_;
};

}  // namespace collectives::protocol_simulation

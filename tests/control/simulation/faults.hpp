#pragma once

#include "process.hpp"

namespace collectives::protocol_simulation {

enum class Fault {
  kill,
  freeze,
  short_pause,
  pause_all,
  hang,
  unwind,
  leave,
  join,
  // Those of the network, where no one member is to blame.
  partition,
  one_way_partition,
  cut_pair,
  lose_control_link,
  lose_data_link,
  // Those of the network that its streams mend.
  outage,
  resets,
  // With OnFailure::replace.
  lose_host,
  drain,
  revoke,
};

/// What was done to a job.
struct Story {
  struct Blow {
    Fault fault;
    MemberId victim;
    Instant time;
  };

  int founders = 0;
  int hosts = 0;
  std::vector<Blow> blows{};

  [[nodiscard]] std::set<MemberId> victims_of(std::initializer_list<Fault> kinds) const;
  [[nodiscard]] bool has_any(std::initializer_list<Fault> kinds) const {
    return !victims_of(kinds).empty();
  }

  /// Whether a member that is well may be evicted.
  [[nodiscard]] bool may_harm_the_innocent() const;
};

/// Does to a job what needs no knowledge of its program, and keeps the story.
class FaultInjector {
 public:
  FaultInjector(World& world, Story& story) : world_(world), story_(story) {}

  /// A fault of the program's is only noted. False if the victim has ended already.
  bool inflict(Fault fault, Member& victim);

  /// The run does not end before it.
  void later(Duration delay, std::function<void()> event);

  /// Whether no fault is yet to come or to end, and no member has anything left to do.
  [[nodiscard]] bool is_all_over() const;

  /// The faults, the members and the decisions, for a report.
  [[nodiscard]] std::string describe() const;

 private:
  Member& someone_else(const Member& member);
  void pause(Member& member, Duration time, bool alone_for_long = false);
  std::set<MemberId> side_of(const Member& victim);
  void cut_off_for(const std::set<MemberId>& side, Duration time);
  void reset_links(const Member& victim, int times);
  void divide(Fault fault, const Member& victim);

  World& world_;
  Story& story_;
  int pending_ = 0;
};

}  // namespace collectives::protocol_simulation

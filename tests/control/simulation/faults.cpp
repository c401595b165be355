#include "faults.hpp"

#include "base/text.hpp"
#include "member.hpp"

namespace collectives::protocol_simulation {

std::set<MemberId> Story::victims_of(std::initializer_list<Fault> kinds) const {
  std::set<MemberId> victims;
  for (const Blow& blow : blows) {
    if (std::ranges::count(kinds, blow.fault) != 0) victims.insert(blow.victim);
  }
  return victims;
}

bool Story::may_harm_the_innocent() const {
  using enum Fault;
  if (has_any({partition, one_way_partition, cut_pair, lose_control_link, lose_data_link}))
    return true;
  // Two short silences may add up, and one at the end of a pause of all counts from its start.
  const auto is_silence = [](Fault fault) {
    return fault == short_pause || fault == pause_all || fault == outage || fault == resets;
  };
  if (std::ranges::count_if(blows, is_silence, &Blow::fault) > 1) return true;
  // To one that wakes or is let in while all others are paused, they are frozen.
  return has_any({pause_all}) && has_any({freeze, join});
}

bool FaultInjector::inflict(Fault fault, Member& victim) {
  if (victim.has_ended()) return false;
  story_.blows.push_back({fault, victim.id(), world_.now()});
  switch (fault) {
    case Fault::kill:
      victim.kill(world_.up_to(100ms));
      break;
    case Fault::lose_host:
      for (const auto& [id, member] : world_.members()) {
        if (member->host() == victim.host()) inflict(Fault::kill, *member);
      }
      break;
    case Fault::freeze:
      world_.one_in(4) ? victim.pause(true) : pause(victim, 900ms + world_.up_to(8s), true);
      break;
    case Fault::short_pause:
      pause(victim, world_.up_to(800ms));
      break;
    case Fault::pause_all:
      for (const auto& [id, member] : world_.members()) pause(*member, 3s + world_.up_to(20ms));
      break;
    case Fault::hang:
      victim.application().hang();
      break;
    case Fault::lose_control_link:
      later({},
            [this, &victim] { world_.lose_control_link(victim.id(), someone_else(victim).id()); });
      break;
    case Fault::lose_data_link:
      world_.lose_data_link(victim.id(), someone_else(victim).id());
      break;
    case Fault::outage:
      // A stream finds its end within a fortieth of the time-out.
      cut_off_for(side_of(victim),
                  (world_.one_in(2) ? 900ms : world_.up_to(900ms)) + world_.up_to(25ms));
      break;
    case Fault::resets:
      reset_links(victim, 1 + world_.pick(20));
      break;
    case Fault::partition:
    case Fault::one_way_partition:
    case Fault::cut_pair:
      divide(fault, victim);
      break;
    default:
      break;
  }
  return true;
}

void FaultInjector::later(Duration delay, std::function<void()> event) {
  ++pending_;
  world_.after(delay, [this, event = std::move(event)] {
    --pending_;
    event();
  });
}

Member& FaultInjector::someone_else(const Member& member) {
  const int founders = story_.founders;
  return *world_.find((member.id() + 1 + world_.pick(founders - 1)) % founders);
}

void FaultInjector::pause(Member& member, Duration time, bool alone_for_long) {
  if (member.is_paused()) return;
  member.pause(alone_for_long);
  later(time, [&member] { member.resume(); });
}

std::set<MemberId> FaultInjector::side_of(const Member& victim) {
  std::set<MemberId> side{victim.id()};
  for (int more = world_.pick(story_.founders / 2 + 1); more > 0; --more)
    side.insert(world_.pick(story_.founders));
  return side;
}

void FaultInjector::cut_off_for(const std::set<MemberId>& side, Duration time) {
  world_.interrupt(time, [side](MemberId from, MemberId to) {
    return side.contains(from) != side.contains(to);
  });
}

/// Each time, nothing moves between the victim and one other for the packets of a handshake.
void FaultInjector::reset_links(const Member& victim, int times) {
  const std::pair<MemberId, MemberId> pair = {victim.id(), someone_else(victim).id()};
  world_.interrupt(world_.up_to(7 * world_.latency), [pair](MemberId from, MemberId to) {
    return pair == std::pair(from, to) || pair == std::pair(to, from);
  });
  if (times > 1)
    later(world_.up_to(2 * world_.latency),
          [this, &victim, times] { reset_links(victim, times - 1); });
}

void FaultInjector::divide(Fault fault, const Member& victim) {
  const std::set<MemberId> side = side_of(victim);
  const std::pair pair(victim.id(), someone_else(victim).id());
  const auto leaves = [=](MemberId inside, MemberId io) {
    if (fault == Fault::cut_pair) return std::pair(inside, io) == pair;
    return side.contains(inside) && !side.contains(io);
  };
  const bool outwards = world_.one_in(2);
  if (fault != Fault::one_way_partition || outwards) world_.cut(leaves);
  if (fault != Fault::one_way_partition || !outwards) {
    world_.cut([leaves](MemberId from, MemberId to) { return leaves(to, from); });
  }
  if (world_.one_in(2)) later(world_.up_to(3s), [this] { world_.mend_cuts(); });
}

bool FaultInjector::is_all_over() const {
  return pending_ == 0 && std::ranges::all_of(world_.members(), [](const auto& entry) {
           return entry.second->has_ended() || entry.second->is_stuck();
         });
}

std::string FaultInjector::describe() const {
  std::string text = format_text("{} members on {} hosts;", story_.founders, story_.hosts);
  for (const auto& [fault, victim, time] : story_.blows) {
    text += format_text(" fault {} on {};", static_cast<int>(fault), victim);
  }
  for (const auto& [id, member] : world_.members()) text += "\n  " + member->describe();
  for (const auto& [index, decision] : world_.decisions()) {
    if (!decision.newcomers.empty()) {
      text += format_text("\n  decision {}: {} learners", index, decision.newcomers.size());
    }
    for (const Removal& removal : decision.removals) {
      text += format_text("\n  decision {}: {} {}", index, removal.member, removal.reason);
    }
  }
  return text;
}

}  // namespace collectives::protocol_simulation

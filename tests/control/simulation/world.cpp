#include "world.hpp"

#include "base/text.hpp"
#include "base/wire.hpp"
#include "member.hpp"

namespace collectives::protocol_simulation {

World::World(std::uint64_t seed, Plant plant) : plant_(plant), random_(seed) {
  current_ = this;
  journal_ = std::make_shared<telemetry::Journal>(false, false);
}

World::~World() {
  members_.clear();  // Their pipes add events as they close.
  current_ = nullptr;
}

void World::after(Duration delay, std::function<void()> event) {
  events_.push_back({now_ + delay, ++serial_, std::move(event)});
  std::push_heap(events_.begin(), events_.end());
}

void World::run(Duration limit, const std::function<bool()>& done) {
  const Instant end = now_ + limit;
  for (unsigned turn = 0; !events_.empty() && now_ < end && violation_.empty(); ++turn) {
    if (turn % 64 == 0 && done()) return;
    std::pop_heap(events_.begin(), events_.end());
    const Event event = std::move(events_.back());
    events_.pop_back();
    now_ = event.time;
    event.action();
  }
}

Member* World::find(MemberId id) const {
  const auto found = members_.find(id);
  return found == members_.end() ? nullptr : found->second.get();
}

void World::add(std::unique_ptr<Member> member) {
  const MemberId id = member->id();
  if (!members_.emplace(id, std::move(member)).second) {
    return violate(format_text("12: the id {} was given twice", id));
  }
  // Those who called early have been waiting in its listener's queue.
  for (auto& [name, wire] : wires_) {
    if (std::get<1>(name) == id) deliver(name, wire);
  }
}

void World::transmit(MemberId to, Packet packet) {
  if (refusing_.contains(to)) {
    if (packet.control) transmit(packet.from, {to});
    return;
  }
  const auto entry = wires_.try_emplace({packet.from, to, packet.data.has_value()}).first;
  Wire& wire = entry->second;
  wire.packets.push_back(std::move(packet));
  wire.last_arrival = std::max(wire.last_arrival, now_ + 1us + up_to(latency));
  after(wire.last_arrival - now_, [this, entry] {
    ++entry->second.due;
    deliver(entry->first, entry->second);
  });
}

void World::deliver(const WireName& name, Wire& wire) {
  const auto [from, to, is_data] = name;
  Member* member = find(to);
  if (member == nullptr || is_cut(from, to)) return;
  for (; wire.due != 0 && !wire.packets.empty(); --wire.due) {
    Packet packet = std::move(wire.packets.front());
    wire.packets.pop_front();
    if (!is_data || !is_data_link_broken(from, to)) member->receive(std::move(packet));
  }
}

bool World::is_cut(MemberId from, MemberId to) const {
  const auto parts_them = [&](const auto& cut) { return cut(from, to); };
  return std::ranges::any_of(cuts_, parts_them) || std::ranges::any_of(interruptions_, parts_them);
}

void World::interrupt(Duration time, std::function<bool(MemberId, MemberId)> is_cut) {
  after(time, [this, one = interruptions_.insert(interruptions_.end(), std::move(is_cut))] {
    interruptions_.erase(one);
    for (auto& [name, wire] : wires_) deliver(name, wire);
  });
}

void World::mend_cuts() {
  cuts_.clear();
  for (auto& [name, wire] : wires_) deliver(name, wire);
}

void World::lose_control_link(MemberId one, MemberId other) {
  for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)}) {
    wires_[{from, to, false}].packets.clear();
    find(from)->close_link(to);
  }
}

void World::drop_unsent(MemberId from) {
  for (auto& [name, wire] : wires_) {
    if (std::get<0>(name) != from) continue;
    wire.packets.resize(pick(static_cast<int>(wire.packets.size()) + 1));
  }
}

void World::close_listener(const std::string& name) {
  closed_listeners_.insert(name);
  if (learners_.contains(name)) refuse_callers(learners_[name]);
}

void World::refuse_callers(MemberId learner) {
  if (!refusing_.insert(learner).second) return;
  for (const auto& [id, member] : members_) {
    if (wires_.contains({id, learner, false})) transmit(id, {learner});
  }
}

void World::witness(const Decision& decision, const Roster& roster) {
  for (const MemberId learner : roster.learners()) {
    const std::string& name = roster[learner].contact.local_name;
    learners_[name] = learner;
    if (closed_listeners_.contains(name)) refuse_callers(learner);
  }
  if (!first_decision_time_) first_decision_time_ = now_;
  const auto [first, is_new] = decisions_.try_emplace(decision.index, decision);
  if (wire::encode(first->second) != wire::encode(decision)) {
    violate(format_text("6: there are two decisions with the index {}", decision.index));
  }
  if (!is_new) return;
  for (const GroupVerdict& verdict : decision.verdicts) {
    if (verdict.epoch != ++epochs_[verdict.group]) {
      violate(format_text("6: decision {} gives {:x} the epoch {}, which is not its next",
                          decision.index, verdict.group & 0xffff, verdict.epoch));
    }
  }
}

void World::violate(const std::string& promise) {
  if (violation_.empty()) violation_ = "promise " + promise;
}

}  // namespace collectives::protocol_simulation

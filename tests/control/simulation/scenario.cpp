#include "scenario.hpp"

#include "base/text.hpp"
#include "checks.hpp"
#include "member.hpp"
#include "newcomer.hpp"

namespace collectives::protocol_simulation {
namespace {

constexpr int kMemberFaults = 8;
constexpr int kFaults = 15;

class Scenario {
 public:
  Scenario(std::uint64_t seed, Plant plant)
      : world_(seed, plant),
        script_{seed, 5 + world_.pick(10),
                world_.one_in(6) ? OnFailure::raise : OnFailure::shrink} {
    script_.launch = [this](Member& member, int step) {
      return std::make_unique<Caller>(world_, script_, member, step);
    };
    size_ = world_.one_in(200) ? 17 + world_.pick(48) : 2 + world_.pick(world_.one_in(8) ? 15 : 5);
    if (seed % 1000 == 0) size_ = 64;
    story_ = {size_, std::array{1, 1, 1 + world_.pick(size_), size_}[world_.pick(4)]};
    script_.queue_depth = world_.pick(3);
    if (world_.one_in(4)) world_.latency = 10ms;
    world_.rendezvous_server = world_.pick(size_);

    std::vector<int> hosts(size_);
    for (MemberId id = 0; id < size_; ++id) hosts[id] = id * story_.hosts / size_;
    found_job(world_, script_, hosts);
    plan_faults();
  }

  Summary run() {
    world_.run(2min, [this] { return faults_.is_all_over(); });
    check_promises(world_, story_);
    return summarise();
  }

 private:
  void plan_faults() {
    const bool grows = world_.one_in(4);
    if (grows) inflict(Fault::join, *world_.find(0));
    const int kinds = world_.one_in(3) ? kFaults : kMemberFaults;
    const int count = world_.pick(world_.one_in(4) ? 7 : 4);
    for (int i = 0; i < count; ++i) {
      const auto fault = static_cast<Fault>(world_.one_in(3) ? 0 : world_.pick(kinds));
      // The lowest ids lead the recoveries.
      Member& victim = *world_.find(world_.pick(world_.one_in(2) ? std::min(size_, 2) : size_));
      const auto strike = [this, fault, &victim] { inflict(fault, victim); };
      if (grows && world_.one_in(3)) {
        victim.light_fuse(Traffic::admission, world_.pick(16), strike);
      } else if ((i != 0 || grows) && world_.one_in(2)) {
        victim.light_fuse(Traffic::recovery, world_.pick(world_.one_in(2) ? 4 : 6 * size_), strike);
      } else if (world_.one_in(4)) {
        faults_.later(world_.up_to(world_.latency * 40), strike);
      } else {
        victim.light_fuse(Traffic::data, world_.pick(script_.steps * std::min(size_, 6)), strike);
      }
    }
  }

  /// Some are killed or stopped as they apply, as learners, or soon after they have entered.
  void add_newcomer() {
    const auto welcomed = [this](Member& member) {
      if (!world_.one_in(6)) return;
      const Fault fault = world_.one_in(3) ? Fault::freeze : Fault::kill;
      member.light_fuse(world_.one_in(4) ? Traffic::data : Traffic::recovery, world_.pick(12),
                        [this, fault, &member] { inflict(fault, member); });
    };
    Newcomer& newcomer =
        newcomers_.emplace_back(world_, script_, world_.pick(story_.hosts + 2), welcomed);
    const auto strike = [this, &newcomer] {
      world_.one_in(3) ? newcomer.pause(world_.up_to(3s)) : newcomer.kill();
    };
    if (world_.one_in(8)) newcomer.light_fuse(Traffic::admission, world_.pick(4), strike);
    if (world_.one_in(8)) faults_.later(world_.up_to(world_.latency * 100), strike);
  }

  void inflict(Fault fault, Member& victim) {
    if (!faults_.inflict(fault, victim)) return;
    if (fault == Fault::unwind) victim.caller().unwind();
    if (fault == Fault::leave) victim.caller().leave_early();
    if (fault != Fault::join) return;
    for (int more = world_.pick(world_.one_in(4) ? 8 : 2); more >= 0; --more) add_newcomer();
  }

  Summary summarise() {
    Summary summary{.size = size_, .decisions = world_.decisions().size()};
    for (const auto& [index, decision] : world_.decisions()) {
      summary.learners += static_cast<int>(decision.newcomers.size());
      summary.most_at_once = std::max(summary.most_at_once, decision.newcomers.size());
    }
    for (const auto& [id, member] : world_.members()) {
      for (const auto& [group, history] : member->caller().histories()) {
        summary.joins += id >= size_ && group == kWorld ? 1 : 0;
        summary.calls_in_subgroups += group == kWorld ? 0 : history.calls.size();
        summary.messages += history.messages;
        summary.failed_messages += history.failed_peers.size();
        if (history.error) ++summary.errors[history.error->code()];
        for (const auto& [number, record] : history.calls) summary.refused_calls += record.refused;
      }
    }
    if (!world_.violation().empty()) {
      summary.violation =
          format_text("{}\n  {}, {}", world_.violation(), script_.is_elastic() ? "shrink" : "raise",
                      faults_.describe());
    }
    return summary;
  }

  World world_;
  Script script_;
  int size_ = 0;
  Story story_;
  FaultInjector faults_{world_, story_};
  std::list<Newcomer> newcomers_;
};

}  // namespace

Summary run_scenario(std::uint64_t seed, Plant plant) { return Scenario(seed, plant).run(); }

}  // namespace collectives::protocol_simulation

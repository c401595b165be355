#include "scenario.hpp"

#include "base/text.hpp"
#include "simulation/newcomer.hpp"

namespace collectives::protocol_simulation {
namespace {

using enum Fault;

constexpr std::array kOfProcesses{kill,  kill,   kill,   kill,        kill,      lose_host, drain,
                                  drain, revoke, freeze, short_pause, pause_all, hang};
constexpr std::array kOfTheNetwork{
    partition, one_way_partition, cut_pair, lose_control_link, lose_data_link, outage, resets};
constexpr Duration kBetweenLaunches = 30ms;

Trainer choose_trainer(World& world, std::uint64_t seed) {
  const int ranks = seed % 200 == 0 ? 24 : 2 + world.pick(world.one_in(10) ? 9 : 4);
  return {.key = mix(seed, "trainer"),
          .ranks = ranks,
          .steps = 2 + world.pick(4),
          .sub_groups = 1 + world.pick(std::min(ranks, 3)),
          .options = {.copies = world.one_in(3) ? 2 : 1,
                      .every = world.one_in(4) ? 2 + world.pick(2) : 1},
          .overlap = static_cast<Trainer::Overlap>(world.pick(5) / 2),
          .stops = world.one_in(4)};
}

class ReplacementScenario {
 public:
  ReplacementScenario(std::uint64_t seed, Plant plant)
      : world_(std::make_unique<World>(seed, plant)), trainer_(choose_trainer(*world_, seed)) {
    const int size = trainer_.ranks;
    story_ = {size, std::array{1, 1 + pick(size), std::min(size, 3), size}[pick(4)]};
    if (one_in(8)) world_->latency = 10ms;
    world_->rendezvous_server = pick(size);
    script_.launch = [this](Member& member, int /*step*/) {
      return std::make_unique<Worker>(
          *world_, member, referee_, [this](Worker& worker) { trainer_.run(worker); },
          [this, &member](Phase phase) { take_aim(member, phase); });
    };

    std::vector<int> hosts(size);
    const bool is_striped = one_in(4);
    for (int rank = 0; rank < size; ++rank)
      hosts[rank] = is_striped ? rank % story_.hosts : rank * story_.hosts / size;
    found_job(*world_, script_, hosts);
    if (has_launcher_) launch();
    plan_faults();
  }

  /// The members' threads use the rest as they unwind.
  ~ReplacementScenario() {
    newcomers_.clear();
    world_.reset();
  }

  ReplacementSummary run() {
    world_->run(3min, [this] { return faults_.is_all_over(); });
    referee_.check_ends(has_launcher_);
    summary_.size = trainer_.ranks;
    summary_.counts = referee_.counts();
    if (!world_->violation().empty()) {
      summary_.violation =
          format_text("{}\n  {}, {}", world_->violation(), trainer_.describe(), faults_.describe());
    }
    return summary_;
  }

 private:
  /// It strikes a process soon after that has entered the phase.
  struct Aim {
    Fault fault;
    Phase phase;
    int entries;  ///< By any process, that are let pass first.
    bool is_at_replacement = false;
  };

  int pick(int count) { return world_->pick(count); }
  bool one_in(int count) { return world_->one_in(count); }

  void plan_faults() {
    const int size = trainer_.ranks;
    if (one_in(size > 20 ? 2 : 30)) {
      for (const auto& [id, member] : world_->members()) inflict(drain, *member);
      return;
    }
    const bool has_bad_network = one_in(4);
    const int count = 1 + pick(one_in(4) ? 6 : 3);
    for (int i = 0; i < count; ++i) {
      const Fault fault = has_bad_network && one_in(2) ? kOfTheNetwork[pick(kOfTheNetwork.size())]
                                                       : kOfProcesses[pick(kOfProcesses.size())];
      if (i == 0 || one_in(3)) {
        const Phase phase = one_in(8) ? Phase::confirm : one_in(2) ? Phase::step : Phase::copy;
        aims_.push_back(
            {fault, phase, pick(size * (phase == Phase::confirm ? 1 : trainer_.steps))});
        if (one_in(30)) aims_.back() = {fault, Phase::set_up, pick(size)};
      } else if (one_in(3)) {
        aims_.push_back({fault, one_in(2) ? Phase::entry : Phase::set_up, pick(2), true});
      } else {
        aims_.push_back({fault, one_in(2) ? Phase::recovery : Phase::restoring, pick(size)});
      }
    }
  }

  void take_aim(Member& member, Phase phase) {
    for (Aim& aim : aims_) {
      if (aim.phase != phase || (aim.is_at_replacement && member.id() < trainer_.ranks)) continue;
      if (aim.entries-- != 0) continue;
      const auto strike = [this, aim, &member] {
        summary_.faults_aimed[aim.phase] += member.has_ended() ? 0 : 1;
        inflict(aim.fault, member);
      };
      if (one_in(4)) {
        faults_.later(world_->up_to(10 * world_->latency), strike);
      } else if (phase == Phase::recovery && one_in(2)) {
        member.light_fuse(one_in(3) ? Traffic::admission : Traffic::recovery, pick(8), strike);
      } else {
        member.light_fuse(Traffic::data, pick(one_in(2) ? 4 : 16), strike);
      }
    }
  }

  void inflict(Fault fault, Member& victim) {
    if (!faults_.inflict(fault, victim)) return;
    auto& worker = dynamic_cast<Worker&>(victim.application());
    worker.is_draining |= fault == drain;
    worker.will_revoke |= fault == revoke;
  }

  /// As `collectives run` does: it keeps a process for each rank, and the spares.
  void launch() {
    int processes = static_cast<int>(std::ranges::count_if(newcomers_, &Newcomer::is_applying));
    for (const auto& [id, member] : world_->members())
      processes +=
          member->has_ended() || referee_.is_removed(id) || referee_.is_drained(id) ? 0 : 1;
    for (; processes < trainer_.ranks + spares_ && !referee_.is_job_ending(); ++processes)
      add_newcomer();
    world_->after(kBetweenLaunches, [this] { launch(); });
  }

  /// Some are killed as they apply, or as learners.
  void add_newcomer() {
    const auto welcomed = [this](Member& member) {
      story_.blows.push_back({join, member.id(), world_->now()});
      if (!one_in(20)) return;
      member.light_fuse(Traffic::recovery, pick(6), [this, &member] { inflict(kill, member); });
    };
    Newcomer& newcomer =
        newcomers_.emplace_back(*world_, script_, pick(story_.hosts + 1), welcomed);
    if (one_in(20))
      newcomer.light_fuse(Traffic::admission, pick(3), [&newcomer] { newcomer.kill(); });
  }

  std::unique_ptr<World> world_;
  Trainer trainer_;
  Script script_{.policy = OnFailure::replace};
  Story story_;
  Referee referee_{*world_, trainer_, story_};
  FaultInjector faults_{*world_, story_};
  bool has_launcher_ = !one_in(50);
  int spares_ = pick(3);
  std::vector<Aim> aims_;
  std::list<Newcomer> newcomers_;
  ReplacementSummary summary_;
};

}  // namespace

ReplacementSummary run_replacement(std::uint64_t seed, Plant plant) {
  return ReplacementScenario(seed, plant).run();
}

}  // namespace collectives::protocol_simulation

#include "schedule/verifier.hpp"

#include <collectives/error.hpp>

#include <numeric>

#include "schedule/verifier_passes.hpp"

namespace collectives::schedule {
namespace verifier {

Call::Call(std::span<const Shape> shapes, std::span<const Schedule> schedules)
    : shapes_(shapes), schedules_(schedules), parts_(size()) {
  using enum Collective;
  if (collective() != all_reduce && collective() != reduce && collective() != broadcast) return;
  // The algorithm has chosen the cut, and every block must be written somewhere.
  parts_ = 1;
  for (const Schedule& schedule : schedules) {
    for (const Step& step : schedule.steps) {
      for (const Range& range : step.ranges) {
        if (range.space == Space::output) parts_ = std::max(parts_, range.block + 1);
      }
    }
  }
}

std::optional<Block> Call::place(int rank, Space space, int block) const {
  using enum Collective;
  const Shape& mine = shape(rank);
  const Collective kind = mine.collective;
  const bool input = space == Space::input;
  const bool root_only = input ? kind == scatter : kind == reduce || kind == gather;
  const bool own_only =
      input ? kind == gather || kind == all_gather : kind == scatter || kind == reduce_scatter;
  if (block < 0 || block >= parts_ || kind == barrier || (kind == broadcast && input) ||
      (root_only && rank != mine.root) || (own_only && block != rank)) {
    return std::nullopt;
  }
  if (kind == all_to_all_v) {
    const auto counts = input ? mine.send_counts : mine.receive_counts;
    return Block{std::accumulate(counts.begin(), counts.begin() + block, std::size_t{0}),
                 counts[block]};
  }
  const Block in_whole = block_of(mine.count, parts_, block);
  return own_only ? Block{0, in_whole.count} : in_whole;
}

}  // namespace verifier

std::optional<std::string> find_fault(std::span<const Shape> shapes,
                                      std::span<const Schedule> schedules, const Claims& claims) {
  if (shapes.empty() || shapes.size() != schedules.size() ||
      shapes.front().size != std::ssize(shapes)) {
    return "there must be one shape and one schedule for each rank";
  }
  try {
    const verifier::Call call(shapes, schedules);
    check_steps(call);
    const std::vector<Message> messages = pair_messages(schedules);
    check_messages(call, messages);

    std::vector<verifier::Dependencies> dependencies;
    for (int rank = 0; rank < call.size(); ++rank) {
      dependencies.push_back(claims.dependencies(schedules[rank]));
      check_conflicts(call, rank, dependencies.back());
    }
    const std::vector<StepId> order = check_progress(call, messages, dependencies);
    if (call.collective() == Collective::barrier) {
      check_barrier(call, messages, dependencies, order);
    }
    check_values(call, messages, order, claims.rank_order);
    check_lasting_sends(call, messages, dependencies);

    std::vector<std::vector<Fusion>> fusions(call.size());
    for (int rank = 0; rank < call.size(); ++rank)
      fusions[rank] = claims.fusions(schedules[rank], call.collective(), dependencies[rank]);
    check_fusions(call, messages, dependencies, fusions);
  } catch (const Error& fault) {
    return fault.what();
  }
  return std::nullopt;
}

}  // namespace collectives::schedule

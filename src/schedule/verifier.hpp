// The proof that the schedules of all ranks together carry out a collective.
#pragma once

#include <optional>
#include <string>

#include "schedule/fusion.hpp"

namespace collectives::schedule {

struct Claims {
  /// Each result is one reduction of the inputs, in rank order.
  bool rank_order = false;

  /// What the executor orders steps by. The proof covers it, and does not trust it.
  std::vector<std::vector<int>> (*dependencies)(const Schedule& schedule) = data_dependencies;

  /// The same for what it fuses.
  decltype(&find_fusions) fusions = find_fusions;
};

/// Takes the shapes of one call and a schedule for each, by rank. Returns the first fault, naming
/// its rank and step, or nothing if there is none. docs/algorithms.md lists what is proved.
std::optional<std::string> find_fault(std::span<const Shape> shapes,
                                      std::span<const Schedule> schedules,
                                      const Claims& claims = {});

}  // namespace collectives::schedule

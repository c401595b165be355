#include "algorithms/selection.hpp"

#include <bit>
#include <limits>

#include "algorithms/tuned.hpp"

namespace collectives::algorithms {
namespace {

constexpr std::size_t kCacheLineBytes = 64;

// Estimates are rough, so a later row must win by a margin to displace an earlier, simpler one.
constexpr double kClearlyFaster = 0.9;

// The margin where the estimates rest on measurements, and among the algorithms that keep rank
// order, which are so alike that their estimates err together.
constexpr double kSlightlyFaster = 0.97;

std::size_t divide_up(std::size_t value, std::size_t by) {
  return value / by + (value % by != 0 ? 1 : 0);
}

// In the longest block. Empty blocks take one pass too.
std::size_t count_chunks(const Algorithm& algorithm, const schedule::Hosts& hosts,
                         std::size_t count, std::size_t chunk_elements) {
  const std::size_t longest = divide_up(count, static_cast<std::size_t>(algorithm.blocks(hosts)));
  return std::max<std::size_t>(divide_up(longest, chunk_elements), 1);
}

// For one link. Where a multicast needs no copy for each reader, messages wait in memory that the
// ranks share, and are fastest while that stays in the cache. So a rank that has a block for each
// peer divides one window among them, unless a tuning has chosen chunks of a whole window.
std::size_t pass_bytes(const Algorithm& algorithm, const schedule::MachineModel& machine) {
  constexpr std::size_t kLeastShare = std::size_t{64} << 10;
  const std::size_t window = machine.link.window_bytes;
  const bool is_all_to_all = algorithm.collective == Collective::all_to_all ||
                             algorithm.collective == Collective::all_to_all_v;
  if (!machine.link.multicast || !is_all_to_all || machine.link.chunk_bytes >= window ||
      machine.size <= 2 || algorithm.width(machine.hosts) != 1) {
    return window;
  }
  // By a power of two, or the usual lengths of a block would leave a sliver for one more pass.
  return std::max(window / std::bit_floor(static_cast<std::size_t>(machine.size - 1)),
                  std::min(window, kLeastShare));
}

schedule::Rounds rounds_of(const Algorithm& algorithm, const schedule::Hosts& hosts) {
  const int rounds = algorithm.rounds(hosts);
  if (hosts.count() == 1) return {rounds, 0};
  const int crossings =
      algorithm.crossings != nullptr ? std::min(algorithm.crossings(hosts), rounds) : rounds;
  return {rounds - crossings, crossings};
}

}  // namespace

bool partials_travel(const Algorithm& algorithm, DataType type) {
  return reduces(algorithm.collective) && is_narrow(type) && !algorithm.rank_order;
}

Chunking choose_chunking(const Algorithm& algorithm, const schedule::MachineModel& machine,
                         std::size_t count, DataType type) {
  const std::size_t widest =
      size_of(partials_travel(algorithm, type) ? accumulator_of(type) : type);
  const auto width = static_cast<std::size_t>(algorithm.width(machine.hosts));
  const std::size_t room = pass_bytes(algorithm, machine) / (width * widest);
  const std::size_t line = kCacheLineBytes / size_of(type);

  std::size_t elements =
      std::max<std::size_t>(std::min(machine.link.chunk_bytes / widest, room), 1);
  if (elements > line) elements -= elements % line;

  const std::size_t depth =
      std::min(room / elements, count_chunks(algorithm, machine.hosts, count, elements));
  return {elements, static_cast<int>(std::clamp<std::size_t>(depth, 1, kWindowMessages))};
}

Selector::Selector(const schedule::MachineModel& machine) : machine_(machine) {}

const Algorithm& Selector::select(Collective collective, std::size_t count, DataType type,
                                  bool reproducible) {
  const std::span<const Algorithm> candidates = algorithms_for(collective);
  const Algorithm* best = &candidates.front();
  double best_ns = std::numeric_limits<double>::infinity();
  for (const Algorithm& candidate : candidates) {
    if (reproducible && reduces(collective) && !candidate.rank_order) continue;
    if (!considers(candidate)) continue;
    const double margin =
        candidate.rank_order || !machine_.measured.empty() ? kSlightlyFaster : kClearlyFaster;
    if (const double ns = estimate_ns(candidate, count, type); ns < margin * best_ns) {
      best = &candidate;
      best_ns = ns;
    }
  }
  return *best;
}

bool Selector::considers(const Algorithm& algorithm) const {
  if (algorithm.rank_order) return machine_.size <= machine_.most_sources;
  if (!algorithm.for_several_hosts) return true;
  // One reduction may take the terms of a whole host.
  return machine_.hosts.count() > 1 && machine_.hosts.most() <= machine_.most_sources;
}

double Selector::estimate_ns(const Algorithm& algorithm, std::size_t count, DataType type) {
  const Chunking chunking = choose_chunking(algorithm, machine_, count, type);
  return correction_for(algorithm, machine_, count * size_of(type)) *
         schedule::predict_ns(
             profile_of(algorithm, partials_travel(algorithm, type)), machine_,
             {.count = count,
              .type = type,
              .chunks = count_chunks(algorithm, machine_.hosts, count, chunking.elements),
              .depth = chunking.depth});
}

const schedule::Profile& Selector::profile_of(const Algorithm& algorithm, bool widens) {
  if (profiles_.empty()) profiles_.resize(catalogue().size());
  std::optional<schedule::Profile>& profile =
      profiles_[&algorithm - catalogue().data()][widens ? 1 : 0];
  if (!profile) {
    profile = schedule::profile_schedules(algorithm.build, algorithm.collective, widens,
                                          rounds_of(algorithm, machine_.hosts), machine_);
  }
  return *profile;
}

}  // namespace collectives::algorithms

#include "engine/plan.hpp"

#include <algorithm>
#include <bit>
#include <set>
#include <unordered_map>

#include "base/hash.hpp"
#include "base/host.hpp"
#include "engine/footprint.hpp"

namespace collectives::engine {
namespace {

constexpr std::size_t kLineBytes = 64;

// An output between these is streamed if it does not fit in the cache, and a larger one always.
constexpr std::size_t kLeastStreamedBytes = std::size_t{512} << 10;
constexpr std::size_t kMostCachedBytes = std::size_t{8} << 20;

// Below this, a copy costs less than the wait for its readers.
constexpr std::size_t kLongStepBytes = 4096;

/// The share of its host's level-3 caches that is filled if each rank there uses so many bytes.
double cache_load(const schedule::Shape& shape, std::size_t bytes) {
  const int ranks = shape.hosts.local_size(shape.hosts.host_of(shape.rank));
  const std::optional<std::size_t> cache = last_level_cache_bytes();
  return cache ? ranks * static_cast<double>(bytes) / static_cast<double>(*cache) : 0;
}

/// Once the buffers of a host's ranks outgrow its cache, an output will not be there when the
/// caller reads it anyway. Streaming it spares the read of each line that an ordinary store starts
/// with.
Stores stores_for_output(const schedule::Shape& shape, std::size_t bytes) {
  const bool was_just_read = shape.in_place && shape.collective != Collective::broadcast;
  if (was_just_read || bytes < kLeastStreamedBytes) return Stores::cached;
  const bool has_two_wholes =
      shape.collective == Collective::all_reduce || shape.collective == Collective::all_to_all;
  return bytes >= kMostCachedBytes || cache_load(shape, has_two_wholes ? 2 * bytes : bytes) >= 1
             ? Stores::streaming
             : Stores::cached;
}

/// A backup is hardly ever read, and should not push what it is a copy of out of the cache.
Stores stores_for_backup(const schedule::Shape& shape, std::size_t bytes) {
  return bytes >= kLeastStreamedBytes && cache_load(shape, 2 * bytes) > 1 ? Stores::streaming
                                                                          : Stores::cached;
}

std::size_t whole_lines(std::size_t bytes) {
  return (bytes + kLineBytes - 1) / kLineBytes * kLineBytes;
}

/// Not where the readers reduce, or where a few would do the copying that their senders could
/// share.
bool prefers_one_copy(Collective collective) {
  return collective == Collective::all_to_all || collective == Collective::all_to_all_v ||
         collective == Collective::scatter;
}

/// How a mean keeps its partial results from overflowing: the reduction that first reads a term
/// multiplies it by `factor`. A power of two changes no digit of a normal number.
struct TermScaling {
  float factor = 1;
  std::vector<std::vector<schedule::Terms>> terms{};  ///< By step; empty if nothing is scaled.
};

TermScaling scaling_for_mean(const algorithms::Algorithm& algorithm, const schedule::Shape& shape,
                             const schedule::Schedule& schedule) {
  if (algorithm.rank_order) return {};
  schedule::Shape of_peer = shape;
  of_peer.in_place = false;  // That moves a peer's ranges, but changes none of its messages.
  return {1 / static_cast<float>(std::bit_ceil(static_cast<unsigned>(shape.size))),
          schedule::find_terms(schedule, shape.rank, [&](int peer) {
            of_peer.rank = peer;
            return algorithms::build_schedule(algorithm, of_peer);
          })};
}

class PlanMaker {
 public:
  PlanMaker(const schedule::Schedule& schedule, DataType type, ReduceOp op, TermScaling scaling,
            algorithms::Chunking chunking, Stores output_stores, Links& links)
      : schedule_(schedule),
        type_(type),
        op_(op),
        scaling_(std::move(scaling)),
        output_stores_(output_stores),
        links_(links) {
    std::size_t longest = 0;
    for (const schedule::Step& step : schedule.steps) {
      for (const schedule::Range& range : step.ranges) longest = std::max(longest, range.count);
    }
    const std::size_t chunks =
        std::max<std::size_t>((longest + chunking.elements - 1) / chunking.elements, 1);
    depth_ = std::min<std::size_t>(chunking.depth, chunks);
    plan_.chunk_elements = chunking.elements;
    plan_.pass_elements = chunking.elements * chunking.depth;
    plan_.passes = (chunks + chunking.depth - 1) / chunking.depth;

    slot_elements_ = std::min(longest, chunking.elements);
    scratch_start_ =
        reserve(schedule.scratch_blocks * depth_ * slot_bytes(schedule::Space::scratch));
    partial_start_ =
        reserve(schedule.partial_blocks * depth_ * slot_bytes(schedule::Space::partial));
  }

  Plan make(Collective collective) && {
    prefers_one_copy_ = prefers_one_copy(collective);
    const std::vector<std::vector<int>> dependencies = schedule::data_dependencies(schedule_);
    const std::vector<bool> lasts = schedule::lasting_sends(schedule_, collective, dependencies);
    std::vector<bool> has_dependants(dependencies.size());
    for (const std::vector<int>& earlier : dependencies) {
      for (const int step : earlier) has_dependants[step] = true;
    }

    // The operations of step s and chunk c are [starts[s * depth + c], starts[s * depth + c + 1]).
    std::vector<int> starts{0};
    for (std::size_t index = 0; index < schedule_.steps.size(); ++index) {
      for (std::size_t chunk = 0; chunk < depth_; ++chunk) {
        add_operations(index, chunk, has_dependants[index], lasts[index]);
        starts.push_back(static_cast<int>(plan_.operations.size()));
        for (int later = starts.end()[-2]; later < starts.back(); ++later) {
          for (const int step : dependencies[index]) {
            const std::size_t group = step * depth_ + chunk;
            for (int earlier = starts[group]; earlier < starts[group + 1]; ++earlier)
              order(earlier, later);
          }
        }
      }
    }

    fuse(schedule::find_fusions(schedule_, collective, dependencies), starts);

    plan_.first_ready.resize((plan_.operations.size() + 63) / 64);
    for (std::size_t index = 0; index < plan_.operations.size(); ++index) {
      if (plan_.predecessor_counts[index] == 0) plan_.first_ready[index / 64] |= 1ULL << index % 64;
    }
    plan_.is_short = plan_.passes == 1 && depth_ == 1 && plan_.first_ready.size() == 1 &&
                     plan_.scratch_bytes == 0 && plan_.most_operands <= kMostShortOperands &&
                     std::ranges::all_of(plan_.operations, [](const Operation& operation) {
                       return operation.pieces.size() == 1 && !operation.is_long &&
                              !operation.is_scaled && operation.stores == Stores::cached;
                     });
    list_written();
    return std::move(plan_);
  }

 private:
  /// A send on several channels is fused for the first of them.
  void fuse(const std::vector<schedule::Fusion>& fusions, const std::vector<int>& starts) {
    for (std::size_t group = 0; group + 1 < starts.size(); ++group) {
      const auto operation_of = [&](int step) {
        return step == schedule::Fusion::kNone ? step : starts[step * depth_ + group % depth_];
      };
      const schedule::Fusion& fusion = fusions[group / depth_];
      Operation& operation = plan_.operations[starts[group]];
      if (operation.is_long)
        operation.fusion = {operation_of(fusion.send), fusion.is_reply, operation_of(fusion.reply)};
    }
  }

  void list_written() {
    plan_.element_size = size_of(type_);
    std::set<std::tuple<schedule::Space, std::size_t, std::size_t>> listed;
    for (const schedule::Step& step : schedule_.steps) {
      if (step.kind == schedule::Step::Kind::send) continue;
      for (const schedule::Range& range : step.ranges) {
        const Location location = locate(range, 0);
        if (location.area != kScratch &&
            listed.emplace(range.space, range.offset, range.count).second) {
          plan_.written.push_back({location, range.count});
          plan_.written_bytes += range.count * plan_.element_size;
        }
      }
    }
  }

  [[nodiscard]] DataType type_in(schedule::Space space) const {
    return space == schedule::Space::partial ? accumulator_of(type_) : type_;
  }

  [[nodiscard]] std::size_t slot_bytes(schedule::Space space) const {
    return whole_lines(slot_elements_ * size_of(type_in(space)));
  }

  std::size_t reserve(std::size_t bytes) {
    return std::exchange(plan_.scratch_bytes, plan_.scratch_bytes + whole_lines(bytes));
  }

  [[nodiscard]] Location locate(const schedule::Range& range, std::size_t chunk) const {
    if (range.space == schedule::Space::input || range.space == schedule::Space::output) {
      return {range.space == schedule::Space::input ? kInput : kOutput,
              (range.offset + std::min(chunk * plan_.chunk_elements, range.count)) * size_of(type_),
              plan_.pass_elements * size_of(type_)};
    }
    const std::size_t start =
        range.space == schedule::Space::scratch ? scratch_start_ : partial_start_;
    return {kScratch, start + (range.block * depth_ + chunk) * slot_bytes(range.space), 0};
  }

  void add_operations(std::size_t index, std::size_t chunk, bool has_dependants, bool lasts) {
    const schedule::Step& step = schedule_.steps[index];
    const DataType target =
        type_in(step.ranges.empty() ? schedule::Space::input : step.ranges.front().space);
    const bool is_reduction = step.kind == schedule::Step::Kind::reduce;
    const DataType source = !is_reduction          ? target
                            : step.partial_sources ? accumulator_of(type_)
                                                   : type_;
    Operation operation{.kind = step.kind,
                        .announces = chunk == 0,
                        .last = step.last,
                        .source_size = static_cast<std::uint8_t>(size_of(source)),
                        .target_size = static_cast<std::uint8_t>(size_of(target))};
    if (is_reduction) {
      operation.kernel = reduce::find_kernel(source, target, op_);
      if (!scaling_.terms.empty()) scale_terms(operation, scaling_.terms[index]);
    }
    for (const schedule::Range& range : step.ranges) {
      const std::size_t skipped = std::min(chunk * plan_.chunk_elements, range.count);
      operation.pieces.push_back({locate(range, chunk), range.count - skipped});
      operation.step_elements += range.count;
    }
    operation.is_long = operation.step_elements * operation.source_size >= kLongStepBytes;
    if (step.kind == schedule::Step::Kind::send) {
      operation.lasts = lasts && operation.is_long;
      operation.may_wait = !has_dependants && step.peers.size() == 1 && step.ranges.size() == 1;
      operation.prefers_one_copy = prefers_one_copy_;
      add_sends(operation, step.peers);
    } else {
      if (!has_dependants) operation.stores = output_stores_;
      add_write(std::move(operation), step.sources, chunk);
    }
  }

  /// A step that adds all the terms by itself needs no factor, and so loses no subnormal: its
  /// kernel still has them if their sum overflows.
  void scale_terms(Operation& reduction, const std::vector<schedule::Terms>& terms) const {
    const auto are_all_terms = [](schedule::Terms of_piece) {
      return of_piece.first && of_piece.later;
    };
    if (reduction.last && std::ranges::all_of(terms, are_all_terms)) return;
    reduction.is_scaled = true;
    reduction.terms = terms;
    reduction.term_factor = scaling_.factor;
  }

  /// One for each channel that can take several peers at once, and one for each other peer.
  void add_sends(const Operation& pattern, const std::vector<int>& peers) {
    std::vector<std::pair<Channel*, int>> multicasts;
    for (const int peer : peers) {
      const Route route = links_.route_to(peer);
      const auto shared =
          std::ranges::find(multicasts, route.channel, &std::pair<Channel*, int>::first);
      const int index = shared != multicasts.end() ? shared->second : append(pattern);
      Operation& send = plan_.operations[index];
      if (shared == multicasts.end()) {
        send.channel = route.channel;
        if (send.pieces.size() > 1) send.staging = staging_for(peer, send);
        if (route.traits->multicast) multicasts.emplace_back(route.channel, index);
      }
      send.peers.push_back(peer);
      if (send.lasts && readers_.insert(peer).second)
        plan_.readers.push_back({route.channel, peer});
      follow(last_send_, peer, index);
    }
  }

  /// Sends to one peer run one at a time, and so can share their staging memory.
  std::size_t staging_for(int peer, const Operation& send) {
    const std::size_t bytes = send.pieces.size() * slot_elements_ * send.source_size;
    auto& [offset, capacity] = staging_[peer];
    if (capacity < bytes) {
      offset = reserve(bytes);
      capacity = bytes;
    }
    return offset;
  }

  void add_write(Operation pattern, const std::vector<schedule::Source>& sources,
                 std::size_t chunk) {
    const int index = append(std::move(pattern));
    for (const schedule::Source& source : sources) {
      Operand operand;
      if (source.peer == schedule::Source::kLocal) {
        for (const schedule::Range& range : source.ranges)
          operand.locations.push_back(locate(range, chunk));
      } else {
        operand = {links_.route_to(source.peer).channel, source.peer};
        if (!last_receive_.contains(source.peer)) plan_.senders.push_back(operand);
        follow(last_receive_, source.peer, index);
      }
      plan_.operations[index].operands.push_back(std::move(operand));
    }
    plan_.most_operands = std::max(plan_.most_operands, sources.size());
  }

  int append(Operation operation) {
    plan_.operations.push_back(std::move(operation));
    plan_.predecessor_counts.push_back(0);
    return static_cast<int>(plan_.operations.size()) - 1;
  }

  /// Puts an operation after the one before it on its link.
  void follow(std::unordered_map<int, int>& last_on_link, int peer, int index) {
    const auto [last, is_first] = last_on_link.try_emplace(peer, index);
    if (!is_first) order(std::exchange(last->second, index), index);
  }

  void order(int earlier, int later) {
    std::vector<int>& successors = plan_.operations[earlier].successors;
    if (!successors.empty() && successors.back() == later) return;
    successors.push_back(later);
    ++plan_.predecessor_counts[later];
  }

  const schedule::Schedule& schedule_;
  DataType type_;
  ReduceOp op_;
  TermScaling scaling_;
  Stores output_stores_;
  Links& links_;
  bool prefers_one_copy_ = false;
  Plan plan_;
  std::size_t depth_ = 1;
  std::size_t slot_elements_ = 0;
  std::size_t scratch_start_ = 0;
  std::size_t partial_start_ = 0;
  std::set<int> readers_;
  std::unordered_map<int, int> last_send_;
  std::unordered_map<int, int> last_receive_;
  std::unordered_map<int, std::pair<std::size_t, std::size_t>> staging_;
};

}  // namespace

Plan make_plan(const algorithms::Algorithm& algorithm, const schedule::Shape& shape, DataType type,
               ReduceOp op, algorithms::Chunking chunking, Links& links) {
  const schedule::Schedule schedule = algorithms::build_schedule(algorithm, shape);
  if (op == ReduceOp::avg && !reduce::can_overflow_accumulator(type)) op = ReduceOp::sum;
  TermScaling scaling;
  if (op == ReduceOp::avg) scaling = scaling_for_mean(algorithm, shape, schedule);
  const std::size_t bytes = shape.count * size_of(type);
  Plan plan = PlanMaker(schedule, type, op, std::move(scaling), chunking,
                        stores_for_output(shape, bytes), links)
                  .make(shape.collective);
  plan.op = op;
  plan.whole_bytes = bytes;
  plan.backup_stores = stores_for_backup(shape, plan.written_bytes);
  plan.algorithm = &algorithm;
  plan.algorithm_hash = mix(0, algorithm.name);
  plan.footprint = footprint_of(algorithm, shape, schedule, type);
  return plan;
}

}  // namespace collectives::engine

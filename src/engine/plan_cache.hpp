#pragma once

#include <list>
#include <unordered_map>

#include "engine/call.hpp"
#include "engine/plan.hpp"

namespace collectives::engine {

/// It points into the call.
schedule::Shape shape_of(const Call& call, int rank, const schedule::MachineModel& machine);

/// All that a plan depends on, but for the counts of an all_to_all_v.
struct PlanKey {
  struct Hash {
    std::size_t operator()(const PlanKey& key) const;
  };

  [[gnu::always_inline]] explicit PlanKey(const Call& call)
      : count(call.signature.count),
        algorithm(call.algorithm),
        root(call.signature.root),
        type(call.signature.type),
        op(call.signature.op),
        collective(call.signature.collective),
        reproducible(call.signature.reproducible),
        in_place(call.in_place),
        is_mean(call.is_mean) {}

  [[gnu::always_inline]] friend bool operator==(const PlanKey&, const PlanKey&) = default;

  std::size_t count;
  const algorithms::Algorithm* algorithm;
  int root;
  DataType type;
  ReduceOp op;
  Collective collective;
  bool reproducible;
  bool in_place;
  bool is_mean;
};

/// Selects and plans a call once, so that repeating it costs a look-up and no allocation. The plans
/// used least recently go first.
class PlanCache {
 public:
  static constexpr std::size_t kMostPlans = 256;
  static constexpr std::size_t kMostOperations = 8192;

  /// Algorithms are chosen for `machine`, and their messages are cut to fit `link`.
  PlanCache(int rank, const schedule::MachineModel& machine, const LinkTraits& link, Links& links)
      : rank_(rank), machine_(machine), link_(link), selector_(machine), links_(links) {}

  /// Valid until the next call.
  [[gnu::always_inline]] const Plan& plan_for(const Call& call) {
    if (!entries_.empty() && entries_.front().serves(call)) [[likely]] {
      return *entries_.front().plan;
    }
    return find_or_make(call);
  }

  /// What plan_for() last returned.
  [[nodiscard]] const std::shared_ptr<const Plan>& latest() const { return entries_.front().plan; }

  [[nodiscard]] const schedule::MachineModel& machine() const { return machine_; }
  [[nodiscard]] std::size_t size() const { return entries_.size(); }

 private:
  /// Calls of all_to_all_v seldom repeat their counts, so only the latest has an entry.
  struct Entry {
    PlanKey key;
    std::shared_ptr<const PairCounts> counts;
    std::shared_ptr<const Plan> plan;

    [[nodiscard, gnu::always_inline]] bool serves(const Call& call) const {
      return key == PlanKey(call) && (!counts || *counts == *call.counts);
    }
  };
  using Entries = std::list<Entry>;

  const Plan& find_or_make(const Call& call);
  Plan make(const Call& call);
  void erase(Entries::iterator entry);

  int rank_;
  schedule::MachineModel machine_;
  LinkTraits link_;
  algorithms::Selector selector_;
  Links& links_;
  Entries entries_;  // The most recently used first.
  std::unordered_map<PlanKey, Entries::iterator, PlanKey::Hash> index_;
  std::size_t operations_ = 0;
};

}  // namespace collectives::engine

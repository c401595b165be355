#include "engine/plan_cache.hpp"

namespace collectives::engine {

schedule::Shape shape_of(const Call& call, int rank, const schedule::MachineModel& machine) {
  const Signature& signature = call.signature;
  schedule::Shape shape{.collective = signature.collective,
                        .rank = rank,
                        .size = machine.size,
                        .root = signature.root,
                        .count = signature.count,
                        .in_place = call.in_place,
                        .widens = reduces(signature.collective) && is_narrow(signature.type),
                        .hosts = machine.hosts};
  if (call.counts) {
    shape.send_counts = call.counts->send;
    shape.receive_counts = call.counts->receive;
  }
  return shape;
}

std::size_t PlanKey::Hash::operator()(const PlanKey& key) const {
  const std::uint64_t small = static_cast<std::uint64_t>(key.root) << 16 |
                              static_cast<std::uint64_t>(key.type) << 8 |
                              static_cast<std::uint64_t>(key.collective);
  return mix(mix(0, small), key.count);
}

const Plan& PlanCache::find_or_make(const Call& call) {
  const PlanKey key(call);
  if (const auto found = index_.find(key); found != index_.end()) {
    if (found->second->serves(call)) {
      entries_.splice(entries_.begin(), entries_, found->second);
      return *entries_.front().plan;
    }
    erase(found->second);
  }

  entries_.push_front({key, call.counts, std::make_shared<const Plan>(make(call))});
  index_.emplace(key, entries_.begin());
  operations_ += entries_.front().plan->operations.size();
  while (entries_.size() > kMostPlans || (operations_ > kMostOperations && entries_.size() > 1)) {
    erase(std::prev(entries_.end()));
  }
  return *entries_.front().plan;
}

Plan PlanCache::make(const Call& call) {
  const Signature& signature = call.signature;
  const algorithms::Algorithm& algorithm =
      call.algorithm != nullptr ? *call.algorithm
                                : selector_.select(signature.collective, signature.count,
                                                   signature.type, signature.reproducible);
  return make_plan(algorithm, shape_of(call, rank_, machine_), signature.type, kernel_op(call),
                   algorithms::choose_chunking(
                       algorithm, {.size = machine_.size, .link = link_, .hosts = machine_.hosts},
                       signature.count, signature.type),
                   links_);
}

void PlanCache::erase(Entries::iterator entry) {
  operations_ -= entry->plan->operations.size();
  index_.erase(entry->key);
  entries_.erase(entry);
}

}  // namespace collectives::engine

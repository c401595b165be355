// Small calls that have been checked, planned and run once. All that follows from their arguments
// is kept, so that a repeat has only to check its addresses.
#pragma once

#include <array>

#include "engine/binding.hpp"

namespace collectives::engine {

/// All the arguments of a call on host memory, but for its addresses.
struct CallKey {
  [[gnu::always_inline]] friend bool operator==(const CallKey&, const CallKey&) = default;

  std::size_t in_count = 0;
  std::size_t out_count = 0;
  std::uint64_t scale = 0;
  std::uint64_t rest = 0;  ///< The root is in its low half.
};

struct KnownCall {
  /// Whether Arguments would take buffers there, and find them in place just as it did then. It is
  /// stricter than that where a buffer is empty.
  [[nodiscard, gnu::always_inline]] bool fits(const void* in, const void* out) const {
    const auto from = reinterpret_cast<std::uintptr_t>(in);
    const auto to = reinterpret_cast<std::uintptr_t>(out);
    if (from == 0 || to == 0 || ((from | to) & alignment_mask) != 0) return false;
    return call.in_place ? to - from == shift
                         : from + call.in_bytes <= to || to + call.out_bytes <= from;
  }

  CallKey key{};
  Call call{Collective::barrier, DataType::u8, 0, {}};  ///< As it was made then.
  std::uintptr_t alignment_mask = 0;
  std::uintptr_t shift = 0;  ///< From its input to its output.
  std::shared_ptr<const Plan> plan{};
  control::CallLog::Prepared logged{};
  reduce::Finish finish{};
  telemetry::Activity activity{};
  bool is_set_aside = false;
};

/// Those of one epoch. A call displaces whichever has its place.
class KnownCalls {
 public:
  [[nodiscard, gnu::always_inline]] const KnownCall* find(const CallKey& key) const {
    const KnownCall* const known = calls_[place_of(key)].get();
    return known != nullptr && known->key == key && !known->is_set_aside ? known : nullptr;
  }

  /// It has run with that short plan, among `size` ranks.
  void add(const CallKey& key, const Call& call, std::shared_ptr<const Plan> plan, int size) {
    std::unique_ptr<KnownCall>& known = calls_[place_of(key)];
    if (known && known->key == key && known->is_set_aside) return;
    const auto logged =
        control::CallLog::prepare(call.signature, plan->algorithm->name, plan->algorithm_hash);
    if (!known) known = std::make_unique<KnownCall>();
    *known = {
        key,
        call,
        size_of(call.signature.type) - 1,
        reinterpret_cast<std::uintptr_t>(call.out) - reinterpret_cast<std::uintptr_t>(call.in),
        std::move(plan),
        logged,
        binding_for(call, size).finish,
        telemetry::activity_of(call.signature)};
  }

  /// That known call is no longer found, and cannot be added again while it keeps its place.
  void set_aside(const CallKey& key) { calls_[place_of(key)]->is_set_aside = true; }

 private:
  static constexpr int kPlaceBits = 5;

  /// Roots that take turns get places of their own.
  [[gnu::always_inline]] static std::size_t place_of(const CallKey& key) {
    const std::uint64_t hash = (key.in_count + (key.rest >> 32)) * 0x9e3779b97f4a7c15;
    return ((hash >> (64 - kPlaceBits)) + key.rest) % (1 << kPlaceBits);
  }

  std::array<std::unique_ptr<KnownCall>, 1 << kPlaceBits> calls_;
};

}  // namespace collectives::engine

#pragma once

#include "engine/backup.hpp"
#include "engine/call.hpp"
#include "engine/plan.hpp"

namespace collectives::engine {

inline constexpr reduce::Finish kNoFinish;

/// What one run of a plan works on.
struct Binding {
  const std::byte* in = nullptr;
  std::byte* out = nullptr;
  std::uint64_t hash = 0;    ///< Of the calls so far; with a step's size, it stamps each message.
  reduce::Finish finish{};   ///< For the last reduction. Its factors stay 1.
  Backup* backup = nullptr;  ///< If there is one, it gets all that the run overwrites.

  /// For one piece of a reduction. The result may lie in `room`.
  [[nodiscard]] const reduce::Finish& finish_of(const Operation& reduction, std::size_t piece,
                                                reduce::Finish& room) const {
    const reduce::Finish& unscaled = reduction.last ? finish : kNoFinish;
    if (!reduction.is_scaled) [[likely]]
      return unscaled;

    const float factor = reduction.term_factor;
    const schedule::Terms terms = reduction.terms[piece];
    room = {unscaled.scale, unscaled.divisor, terms.first ? factor : 1, terms.later ? factor : 1};
    // The factor comes out in the step that makes the sum smaller. That is exact, so the result is
    // rounded as often as without it, and the sum never has its full size.
    if (reduction.last && room.divisor != 1) {
      room.divisor *= factor;
    } else if (reduction.last) {
      room.scale /= factor;
    }
    return room;
  }
};

/// Without a hash or a backup.
[[gnu::always_inline]] inline Binding binding_for(const Call& call, int size) {
  const Signature& signature = call.signature;
  return {
      .in = call.in,
      .out = call.out,
      .finish = {signature.scale, signature.op == ReduceOp::avg ? static_cast<float>(size) : 1}};
}

}  // namespace collectives::engine

#pragma once

#include <collectives/buffer.hpp>
#include <collectives/options.hpp>

#include <bit>

#include "communicator/placement.hpp"
#include "engine/known_calls.hpp"

namespace collectives::detail {

/// Empty unless the key holds all that Arguments reads of the call, but for its addresses.
template <typename AnyOptions>
[[gnu::always_inline]] inline std::optional<engine::CallKey> key_of(Collective collective,
                                                                    const ConstBuffer& in,
                                                                    const Buffer& out,
                                                                    const AnyOptions& options) {
  if (!options.algorithm.empty() || options.stream || options.timeout) return {};
  if (in.memory() != MemoryKind::host || out.memory() != MemoryKind::host) [[unlikely]] {
    if (!are_on_host(in, out)) return {};
  }
  const auto word = [](auto value) { return std::uint64_t{static_cast<std::uint32_t>(value)}; };
  engine::CallKey key{in.count(), out.count(), 0,
                      word(collective) << 57 | word(out.type()) << 40 | word(in.type()) << 32};
  std::uint64_t packed = word(in.type()) | word(out.type());  // Each has eight bits there.
  if constexpr (std::same_as<AnyOptions, RootOptions>) key.rest |= word(options.root);
  if constexpr (std::same_as<AnyOptions, ReduceOptions>) {
    key.scale = std::bit_cast<std::uint64_t>(options.scale);
    key.rest |= word(options.reproducible) << 56 | word(options.op) << 48;
    packed |= word(options.op);
  }
  return packed <= 0xff ? std::optional(key) : std::nullopt;
}

}  // namespace collectives::detail

// The file that the tuner writes and COLLECTIVES_TUNING names. docs/tuning.md has its format.
#pragma once

#include <collectives/transport.hpp>

#include <array>

#include "algorithms/catalogue.hpp"
#include "base/tuning.hpp"
#include "base/word_lines.hpp"

namespace collectives::algorithms {

struct CostField {
  std::string_view name;
  double Costs::* value;
  double most;  ///< Far beyond any machine.
};

inline constexpr std::array kCostFields{
    CostField{"latency_ns", &Costs::latency_ns, 1e10},
    CostField{"message_ns", &Costs::message_ns, 1e10},
    CostField{"byte_ns", &Costs::byte_ns, 1e5},
    CostField{"turn_ns", &Costs::turn_ns, 1e10},
    CostField{"reduce_byte_ns", &Costs::reduce_byte_ns, 1e5},
    CostField{"copy_byte_ns", &Costs::copy_byte_ns, 1e5},
    CostField{"interface_slowdown", &Costs::interface_slowdown, 1e5},
};

inline constexpr double kLeastCost = 1e-6;
inline constexpr double kMostCorrection = 1000;  ///< And its inverse is the least.
inline constexpr std::size_t kLeastTunedChunkBytes = 1024;
inline constexpr std::size_t kMostTunedBytes = std::size_t{1} << 50;
inline constexpr int kMostTunedRanks = 1 << 16;

/// Throws `invalid_argument`, naming `source` and the line.
Tuning parse_tuning(std::string_view text, std::string source);

/// The same for the file that COLLECTIVES_TUNING names.
Tuning read_tuning(const std::string& path);

std::string format_tuning(const Tuning& tuning);

/// Equal for files that differ only in how they are written. Never 0.
std::uint64_t fingerprint_of(const Tuning& tuning);

// The words that the tuner's file of measurements has too.

std::string to_string(const LinkKind& kind);
LinkKind read_link_kind(WordLines& lines);
Collective collective_named(std::string_view name, const WordLines& lines);
const Algorithm& read_algorithm(Collective collective, WordLines& lines);

}  // namespace collectives::algorithms

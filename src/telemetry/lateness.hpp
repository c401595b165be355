// Finds the members that others wait for, from durations alone. Members leave their calls together,
// so one that waits less in them than the others do is that much later than they are.
#pragma once

#include <collectives/telemetry.hpp>

#include <array>
#include <span>
#include <vector>

#include "telemetry/stopwatch.hpp"

namespace collectives::telemetry {

/// One member's times in a run of a group's calls, in a fixed space. It sums the calls into
/// stretches, which grow longer with the run, and hold the same calls on every member.
class History {
 public:
  static constexpr int kMostStretches = 128;

  /// In seconds.
  struct Stretch {
    float in_calls = 0;  ///< Waited in the calls of this group.
    float blocked = 0;   ///< In those of any group: see Meter::count_blocked().
    float elapsed = 0;
  };

  /// A moment on the member's own clock, and how long it had been blocked in calls by then.
  struct Moment {
    Duration at{};
    Duration blocked{};
  };

  /// Counts a call that has ended. Returns whether close_stretch() must follow.
  [[gnu::always_inline]] bool add(Duration waited) {
    in_calls_ += waited;
    return --calls_to_go_ == 0;
  }

  /// Whether the next add() will say so.
  [[nodiscard]] bool is_stretch_ending() const { return calls_to_go_ == 1; }

  /// The first only begins the run, since what came before its call is not known.
  void close_stretch(const Moment& now);

  [[nodiscard]] std::span<const Stretch> stretches() const {
    return std::span(stretches_).first(count_);
  }

 private:
  Duration in_calls_{};
  std::uint64_t calls_to_go_ = 1;
  std::uint64_t calls_in_stretch_ = 0;
  std::size_t count_ = 0;
  Moment last_;
  std::array<Stretch, kMostStretches> stretches_{};
};

/// Fewer calls say nothing about a member.
inline constexpr std::size_t kLeastStretches = 8;

struct Suspect {
  MemberId member = 0;
  int rank = 0;
  std::span<const History::Stretch> stretches;  ///< Of the same calls as the other suspects'.
};

/// The latest comes first.
std::vector<Straggler> find_stragglers(std::span<const Suspect> suspects, double threshold);

/// Throws `invalid_argument` unless it is above 0 and at most 1.
void check_threshold(double threshold);

}  // namespace collectives::telemetry

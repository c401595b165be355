// Who sends which rows where. Nothing here touches a row.
#pragma once

#include <collectives/experts.hpp>

#include "experts/rank_lists.hpp"

namespace collectives::experts {

/// The most choices that a rank may make, or its experts get. Two such lists fit in 32 bits.
inline constexpr std::size_t kMostChoices = std::size_t{1} << 30;

/// A choice that was not dropped, as one of its two ranks knows it.
struct Choice {
  std::uint32_t token;  ///< Among those of the rank that has the token.
  std::uint32_t index;  ///< For that rank, among its ids; for the expert's, among its rows.
};

/// Whether the choice is the first of its token in the slice, and so stands for a row that crosses.
inline bool leads(const Choice& choice, std::span<const Choice> slice) {
  return &choice == slice.data() || (&choice - 1)->token != choice.token;
}

/// Whether the choice is the only one of its token in the slice. Its output then crosses as it is,
/// and is weighted by the token's rank.
inline bool is_alone(const Choice& choice, std::span<const Choice> slice) {
  return leads(choice, slice) && (&choice == &slice.back() || leads(*(&choice + 1), slice));
}

}  // namespace collectives::experts

namespace collectives::detail {

/// What an ExpertRoutes holds.
struct ExpertRouting {
  static constexpr int kDropped = -1;

  std::vector<MemberId> members;
  std::uint64_t fingerprint = 0;  ///< Of the options and of every rank's ids.
  std::size_t top_k = 1;
  std::vector<std::size_t> tokens;  ///< By rank.
  std::vector<int> rank_of_choice;
  bool is_small = false;              ///< Whether every rank's ids fit in its note.
  bool is_in_shared_memory = true;    ///< Whether every pair of ranks uses `shm`.
  bool has_experts_together = false;  ///< Whether any rank has several.

  /// By the other rank, and in order of token. One rank's `sent` pairs with the other's `received`.
  experts::RankLists<experts::Choice> sent;
  experts::RankLists<experts::Choice> received;

  /// kept[i][j] is the length of rank i's sent[j].
  experts::RankLists<std::size_t> kept;

  std::vector<int> experts;
  std::vector<std::size_t> counts;
  std::size_t rows = 0;
  std::vector<std::size_t> dropped;
  ExpertReport report;
};

}  // namespace collectives::detail

namespace collectives::experts {

class CallCheck;

/// A collective call, which checks the ids. `options` has a placement.
detail::ExpertRouting make_routing(CallCheck& check, const ExpertOptions& options,
                                   std::span<const std::int64_t> ids, std::size_t top_k);

}  // namespace collectives::experts

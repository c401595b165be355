#include "experts/values.hpp"

#include <bit>

namespace collectives::experts {
namespace {

/// How many values go from one rank to the ranks below `end`.
std::size_t count_values(const detail::ExpertRouting& routing, Toward toward, int from, int end) {
  std::size_t count = 0;
  for (int to = 0; to < end; ++to) {
    count += toward == Toward::rows ? routing.kept[from][to] : routing.kept[to][from];
  }
  return count;
}

/// The same on every rank.
bool fit_in_notes(const detail::ExpertRouting& routing, Toward toward) {
  const int ranks = routing.kept.ranks();
  for (int rank = 0; rank < ranks; ++rank) {
    if (count_values(routing, toward, rank, ranks) > CallCheck::most_choices(ranks)) return false;
  }
  return true;
}

}  // namespace

std::vector<float> check_and_carry(CallCheck& check, const CallArguments& own,
                                   std::string_view own_error, const detail::ExpertRouting& routing,
                                   std::span<const float> values, Toward toward) {
  const RankLists<Choice>& from = toward == Toward::rows ? routing.sent : routing.received;
  const RankLists<Choice>& to = toward == Toward::rows ? routing.received : routing.sent;
  std::vector<std::uint32_t> leaving(own_error.empty() ? from.all().size() : 0);
  for (std::size_t at = 0; at < leaving.size(); ++at) {
    leaving[at] = std::bit_cast<std::uint32_t>(values[from.all()[at].index]);
  }

  std::vector<float> result(toward == Toward::rows ? routing.rows : routing.rank_of_choice.size());
  const auto take = [&](std::span<const Choice> choices, std::span<const std::uint32_t> words) {
    for (std::size_t at = 0; at < choices.size(); ++at) {
      result[choices[at].index] = std::bit_cast<float>(words[at]);
    }
  };
  if (fit_in_notes(routing, toward)) {
    check.run(own, own_error, leaving);
    for (int rank = 0; rank < to.ranks(); ++rank) {
      take(to[rank],
           check.note_from(rank).subspan(count_values(routing, toward, rank, check.comm().rank())));
    }
  } else {
    check.run(own, own_error);
    std::vector<std::uint32_t> arrived(to.all().size());
    check.comm().all_to_all_v(leaving, from.lengths(), arrived, to.lengths());
    take(to.all(), arrived);
  }
  return result;
}

}  // namespace collectives::experts

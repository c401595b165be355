// Every call of the exchange starts here, so that one rank's mistake ends it on all. The check
// has the same length whatever the call, and so works however much the ranks disagree.
#pragma once

#include <collectives/communicator.hpp>

#include "experts/rank_lists.hpp"

namespace collectives::experts {

enum class CallName { route, dispatch, combine, to_rows, to_choices };

/// What all ranks must have in common.
struct CallArguments {
  std::uint64_t fingerprint = 0;  ///< Of the options in route(), and otherwise of the routes.
  CallName name = CallName::route;
  DataType type = DataType::f32;
  std::uint64_t width = 0;
  MemoryKind memory = MemoryKind::host;
  int has_mover = 0;

  friend bool operator==(const CallArguments&, const CallArguments&) = default;
};

/// Every rank's note: words that travel with its check, which spares a short list a collective.
class Notes {
 public:
  /// Words for a summary of the batch, beside one for each choice.
  static constexpr std::size_t kSummaryWords = 6;

  /// The most choices that a note has room for. Every call gathers that room from every rank.
  static std::size_t most_choices(int ranks);

  /// Filled up with zeros.
  std::span<const std::uint32_t> operator[](int rank) const;

 private:
  friend Notes check_call(Communicator&, const CallArguments&, std::string_view,
                          std::span<const std::uint32_t>);

  explicit Notes(int ranks);

  RankLists<std::uint32_t> checks_;  // Each is a rank's arguments, and then its note.
};

/// One collective. Throws the same `invalid_argument` on every rank if any has an `own_error`, or
/// if their arguments differ.
Notes check_call(Communicator& comm, const CallArguments& own, std::string_view own_error,
                 std::span<const std::uint32_t> note = {});

}  // namespace collectives::experts

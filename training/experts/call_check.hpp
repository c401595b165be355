// Every call of the exchange starts here, so that one rank's mistake ends it on all. The check's
// collective depends only on what the ranks have agreed on in earlier checks, and so works however
// much they disagree now.
#pragma once

#include <functional>

#include "experts/rounds.hpp"
#include "experts/staging.hpp"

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

/// A rank sends each other rank its arguments, and then a note or rows. A note is a short list of
/// words, which is the same for all ranks. Either spares the call a collective.
class CallCheck {
 public:
  /// Words in a note for a summary of the batch, beside one for each choice.
  static constexpr std::size_t kSummaryWords = 6;

  /// The most choices that a note can hold. Every check is at least that long.
  static std::size_t most_choices(int ranks);

  CallCheck(Communicator& comm, Staging& staging) : comm_(comm), staging_(staging) {}

  [[nodiscard]] Communicator& comm() const { return comm_; }

  /// One collective. Throws the same `invalid_argument` on every rank if any has an `own_error`, or
  /// if their arguments differ.
  void run(const CallArguments& own, std::string_view own_error,
           std::span<const std::uint32_t> note = {});

  /// Gives the next check room for the rows of that call, a dispatch or a combine, if they are few.
  /// It expects rows like those of the last such call. All ranks must have agreed on the routing.
  void expect(CallName name, const detail::ExpertRouting& routing);

  [[nodiscard]] bool has_room_for(const CallArguments& own) const;

  /// As run(), for valid arguments that it has room for. `pack` writes the rows for another rank.
  void run_with_rows(const CallArguments& own, const std::function<void(int, std::byte*)>& pack);

  // What the last check brought. It lasts until the next, or until the staging memory is used.
  [[nodiscard]] std::span<const std::uint32_t> note_from(int rank) const;
  [[nodiscard]] const std::byte* rows_from(int rank) const;

 private:
  /// The same on all ranks, but for their own shares of the room. A failed check empties it.
  struct Agreed {
    std::optional<Epoch> epoch;  ///< All else holds in this one alone, among these members.
    std::vector<MemberId> members{};
    bool may_have_room = false;
    std::optional<CallArguments> last_dispatch{};
    std::optional<CallArguments> last_combine{};
    std::optional<Room> room{};
    CallArguments expected{};  ///< The call that the room is for.
  };

  [[nodiscard]] bool agreement_holds() const;

  /// `write` fills what follows the arguments, for the rank that it is given.
  template <typename Write>
  void check(const CallArguments& own, std::string_view own_error, Write write);

  /// Sends every rank a block of its own. `write` fills one.
  template <typename Write>
  void swap_blocks(Room& room, Write write);

  Communicator& comm_;
  Staging& staging_;
  Agreed agreed_;
  std::vector<std::byte> table_;           // This rank's block, and all others if there is no room.
  std::vector<const std::byte*> arrived_;  // Each rank's block.
};

}  // namespace collectives::experts

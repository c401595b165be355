// Moves the rows of a routed batch.
#pragma once

#include "experts/call_check.hpp"
#include "experts/host_rows.hpp"
#include "experts/rounds.hpp"

namespace collectives::experts {

/// The arguments of a dispatch or a combine.
struct RowCall {
  const detail::ExpertRouting& routing;
  ConstBuffer in;
  Buffer out;
  std::size_t width;
  MemoryKind memory;
  RowMover* mover;
  std::optional<Stream> stream;

  [[nodiscard]] bool needs_own_kernels() const {
    return memory == MemoryKind::device && mover == nullptr;
  }
  [[nodiscard]] std::size_t row_bytes() const { return width * size_of(out.type()); }
  [[nodiscard]] const std::byte* row_in(std::size_t row) const {
    return static_cast<const std::byte*>(in.data()) + row * row_bytes();
  }
  [[nodiscard]] std::byte* row_out(std::size_t row) const {
    return static_cast<std::byte*>(out.data()) + row * row_bytes();
  }
};

}  // namespace collectives::experts

namespace collectives::detail {

/// Host rows move in rounds, each for a slice of every rank's tokens, so that what is packed is
/// still in cache when it is unpacked. Rows for this rank's own experts are packed only in a
/// direct dispatch.
class ExpertRowExchange {
 public:
  using RowCall = experts::RowCall;

  explicit ExpertRowExchange(Communicator& comm)
      : comm_(comm), staging_(comm), check_(comm, staging_) {}

  LocalDevice& device();
  experts::CallCheck& check() { return check_; }

  // These two follow the check of their call.

  void dispatch(const RowCall& call);

  /// `weights` has one for each choice, and `row_weights` one for each of the experts' rows.
  void combine(const RowCall& call, std::span<const float> weights,
               std::span<const float> row_weights);

 private:
  /// The choices of a round that this rank has made, or those that its experts get. All are by
  /// rank.
  struct Side {
    std::vector<std::span<const experts::Choice>> choices;
    std::vector<std::size_t> starts;  ///< The first of the rows that cross for them.
    std::vector<std::size_t> counts;  ///< Of the elements that cross.
    std::size_t elements = 0;         ///< Their sum.
  };

  /// How far for_each_choice() has come with the tokens that go to a rank.
  struct Cursor {
    std::size_t next_row;
    std::size_t next_choice = 0;
  };

  /// Calls `move` with the call, to which it has given the library's own mover.
  template <typename Move>
  void with_own_kernels(RowCall call, Move move);

  /// Fills both sides and sets the cursors, and returns this rank's tokens of the round.
  Block begin_round(const RowCall& call, const experts::Rounds& rounds, std::size_t index);

  /// Calls `visit` with each kept choice of a token, its rank, and the row among `sent_`'s that
  /// crosses for it, which only the first choice of each rank has. Tokens must come in order.
  template <typename Visit>
  void for_each_choice(const RowCall& call, std::size_t token, Visit visit);

  Buffer scratch(const RowCall& call, int area, std::size_t count);

  /// Makes the listed sums, which are one for each token in `leaving`, and returns what the others
  /// made for the tokens in `arriving`.
  ConstBuffer cross(const RowCall& call, const experts::Rounds& rounds, const Side& leaving,
                    const Side& arriving);

  /// Makes the listed sums of the call's input and of `arrived`, and empties the list.
  void sum(const RowCall& call, ConstBuffer arrived, Buffer out);

  Communicator& comm_;
  std::optional<LocalDevice> device_;
  Side sent_;
  Side received_;
  std::vector<Cursor> cursors_;  // By rank.
  experts::RowList list_;
  experts::Staging staging_;
  experts::CallCheck check_;
};

}  // namespace collectives::detail

// A plan is a schedule made ready to run: cut into chunks, bound to channels and kernels, and with
// the order among its operations worked out. It does not depend on where the buffers are.
#pragma once

#include <vector>

#include "algorithms/selection.hpp"
#include "engine/links.hpp"
#include "reduce/kernels.hpp"
#include "schedule/fusion.hpp"
#include "schedule/terms.hpp"
#include "telemetry/activity.hpp"

namespace collectives::engine {

/// The memory that a plan addresses.
enum Area : std::uint8_t { kInput, kOutput, kScratch, kAreaCount };

/// Where the chunks of one block lie: the chunk of pass p is at `offset + p * stride` in `area`.
struct Location {
  Area area = kInput;
  std::size_t offset = 0;
  std::size_t stride = 0;
};

/// One block of an operation.
struct Piece {
  Location location;         ///< What a send reads, and what the others write.
  std::size_t elements = 0;  ///< From this operation's chunk of the first pass to the block's end.
};

struct Operand {
  Channel* channel = nullptr;  ///< Null for local memory, and in a plan for a device.
  int peer = 0;
  std::vector<Location> locations{};  ///< If local, one for each piece.
};

/// One step of the schedule, for one chunk of a pass and one channel.
struct Operation {
  schedule::Step::Kind kind = schedule::Step::Kind::copy;
  bool announces = false;  ///< Runs in the first pass even with no elements.
  bool may_wait = false;   ///< A send on which nothing but its own link waits.
  bool is_long = false;    ///< Its messages may be read in the sender's own memory.
  bool lasts = false;      ///< A long one of the lasting_sends().
  bool prefers_one_copy = false;
  bool last = false;
  bool is_scaled = false;  ///< A reduction in a mean of several steps: see `terms`.
  Stores stores = Stores::cached;
  std::uint8_t source_size = 0;  ///< Of an element, in bytes.
  std::uint8_t target_size = 0;

  /// In the whole step. It goes into each message's stamp, so ranks that differ on it find out.
  std::size_t step_elements = 0;

  std::vector<Piece> pieces;
  std::vector<Operand> operands;
  reduce::ReduceKernel kernel = nullptr;

  Channel* channel = nullptr;  ///< Of a send.
  std::vector<Peer> peers;
  std::size_t staging = 0;  ///< Where in scratch a send of several pieces packs them, if it must.

  std::vector<int> successors;  ///< Later operations that wait for this one.
  schedule::Fusion fusion;      ///< Of a long one. It names operations, not steps.

  /// If it is scaled: by piece, the operands that it multiplies by `term_factor`. The others have
  /// had that done by an earlier reduction, and the last one undoes it.
  std::vector<schedule::Terms> terms;
  float term_factor = 1;
};

inline constexpr std::size_t kMostShortOperands = 64;

struct Plan {
  const algorithms::Algorithm* algorithm = nullptr;
  std::uint64_t algorithm_hash = 0;
  telemetry::SharedFootprint footprint;
  ReduceOp op = ReduceOp::sum;  ///< Of its kernels.

  std::size_t chunk_elements = 0;
  std::size_t pass_elements = 0;  ///< By which each block advances from one pass to the next.
  std::size_t passes = 0;
  std::size_t scratch_bytes = 0;
  std::size_t most_operands = 0;

  /// It has one chunk, no scratch, and from 1 to 64 operations. Each has one piece and at most
  /// kMostShortOperands, and is neither long nor scaled.
  bool is_short = false;

  std::vector<Operation> operations;
  std::vector<int> predecessor_counts;
  std::vector<std::uint64_t> first_ready;  ///< A bit for each operation that has no predecessor.

  /// The blocks of the caller's memory that the plan writes.
  std::vector<Piece> written;
  std::size_t written_bytes = 0;
  Stores backup_stores = Stores::cached;
  std::size_t element_size = 0;
  std::size_t whole_bytes = 0;  ///< Of Shape::count elements.

  /// Everyone that the plan receives from.
  std::vector<Operand> senders;

  /// Everyone who gets a send that lasts.
  std::vector<Operand> readers;

  /// In a pass, before which `skipped` elements of each block have been done.
  [[nodiscard]] std::size_t elements_of(const Piece& piece, std::size_t skipped) const {
    return piece.elements > skipped ? std::min(piece.elements - skipped, chunk_elements) : 0;
  }
};

/// With `avg`, no partial result overflows, whatever the divisor and the scale of a run.
Plan make_plan(const algorithms::Algorithm& algorithm, const schedule::Shape& shape, DataType type,
               ReduceOp op, algorithms::Chunking chunking, Links& links);

}  // namespace collectives::engine

// A program is a plan as the collective kernel reads it, in device memory.
//
// A call is cut into chunks, which the thread blocks take in turn. Each runs all the stages on its
// chunk, and exchanges messages only with the same thread block of its peers. A stage waits for its
// links, makes moves that do not depend on each other, and signals its links.
#pragma once

#include <array>

#include "device/arithmetic.hpp"
#include "device/host_flags.hpp"

namespace collectives::device {

/// The messages that one thread block may have on a link. The verifier proves a schedule with one.
/// A stage waits early and frees late, and each of those takes another.
inline constexpr unsigned kSlots = 3;

/// What the other end of a link writes, for one thread block. That is a peer's kernel, or the
/// relay.
struct alignas(64) LinkCounters {
  struct Header {
    std::uint64_t flag;  ///< See flag_for(). Releases the slot, unless the message is in lines.
    std::uint64_t lent;  ///< If not 0, the address of the message, in the sender's own buffer.
  };
  std::array<Header, kSlots> headers;
  std::uint64_t freed;  ///< How many of this end's messages are out of their slots. Releases them.
  std::uint64_t withdrawn;  ///< Not 0 once the sender has stopped: what it lent may have changed.
};

/// Says that a message has come after `before` others, and of which call and step it is.
constexpr std::uint64_t flag_for(std::uint64_t stamp, std::uint64_t before) {
  return stamp << 8 | ((before + 1) & 0xff);
}
constexpr bool follows(std::uint64_t flag, std::uint64_t before) {
  return (flag & 0xff) == ((before + 1) & 0xff);
}

/// What has been added to `stamp` in a flag, if that is of the same call.
constexpr std::uint64_t elements_in_flag(std::uint64_t flag, std::uint64_t stamp) {
  return (flag - (stamp << 8)) >> 8;
}

/// Four bytes of a small message and a flag, which arrive in one store and so need no fence.
using Line = std::uint64_t;

/// One direction between this rank and a peer. All of its arrays are by thread block.
struct alignas(kPackBytes) Link {
  std::byte* window = nullptr;  ///< kSlots for each thread block.
  Line* lines = nullptr;        ///< The same. Null where the relay passes on the counters.
  LinkCounters* own = nullptr;
  LinkCounters* other = nullptr;
  std::uint64_t* counts = nullptr;  ///< Of the messages so far, which a graph could not pass in.
  std::uint32_t slot_bytes = 0;
  std::uint32_t line_count = 0;  ///< In a slot.
  std::int32_t peer = 0;
  bool sends = false;

  [[nodiscard]] constexpr bool is_relayed() const { return lines == nullptr; }
};

/// A block of a buffer: the start in bytes, and the length in elements.
struct Extent {
  std::uint64_t offset = 0;
  std::uint64_t elements = 0;
};

/// The target or a source of a move.
struct alignas(kPackBytes) Place {
  enum class Area : std::uint8_t { input, output, scratch, link };

  Extent extent;                    ///< On a link, the offset is within a slot.
  std::uint64_t step_elements = 0;  ///< Of a whole message, in all chunks. It is part of the stamp.
  std::uint16_t link = 0;

  /// If not 0, the elements and a buffer's offset are those of this entry of Call::extents.
  std::uint16_t extent_index = 0;

  Area area = Area::input;
  std::uint8_t element_size = 0;
  bool signals = false;  ///< It is the last and longest piece of its message.
  bool may_lend = false;
};

/// A copy or a reduction. Its sources are the places after its target.
struct alignas(kPackBytes) Move {
  std::uint16_t target = 0;  ///< Among the places of its stage.
  std::uint16_t source_count = 0;
  bool reduces = false;
  bool is_last = false;  ///< Call::scale multiplies that of `arithmetic`.
  Arithmetic arithmetic{};
};

inline constexpr unsigned kMostPlaces = 512;

struct alignas(kPackBytes) Stage {
  std::uint32_t first_place = 0;
  std::uint32_t first_move = 0;
  std::uint16_t place_count = 0;
  std::uint16_t move_count = 0;
  bool receives = false;  ///< It never sends too.
};

/// The head of a program. The offsets are in bytes from its start.
struct alignas(kPackBytes) Program {
  std::uint32_t stage_count = 0;
  std::uint32_t link_count = 0;
  std::uint32_t stages = 0;
  std::uint32_t places = 0;
  std::uint32_t moves = 0;
  std::uint32_t links = 0;
};

/// Bytes that the host has written into the cache's pinned half. The first kernel that needs them
/// copies them to the same offset of its half on the device, so no CUDA call has to.
struct Cached {
  static constexpr std::uint32_t kGranule = 256;

  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
  std::uint64_t id = 0;  ///< Never used twice in a cache. 0: there are none.
};

struct alignas(kPackBytes) Call {
  std::array<std::byte*, 2> buffers{};  ///< The input and the output.
  std::uint64_t stamp = 0;              ///< The same on ranks that agree on the call.
  double scale = 1;
  std::uint64_t chunk_elements = 1;
  std::uint64_t chunks = 1;         ///< The first carries every message, even one with no elements.
  std::uint32_t thread_blocks = 1;  ///< That the chunks are dealt to, on all ranks.
  std::uint32_t team_shift = 0;  ///< The log2 of the threads that its longest copy can keep busy.
  Cached program{};
  Cached extents{};  ///< Of all_to_all_v.

  /// For each buffer that peers have mapped: by rank, what turns our address into theirs, or 0.
  std::array<Cached, 2> mappings{};

  [[nodiscard]] constexpr std::uint32_t busy_blocks() const {
    return chunks < thread_blocks ? static_cast<std::uint32_t>(chunks) : thread_blocks;
  }
  [[nodiscard]] constexpr std::uint64_t elements_in(std::uint64_t chunk,
                                                    std::uint64_t elements) const {
    const std::uint64_t left =
        elements > chunk * chunk_elements ? elements - chunk * chunk_elements : 0;
    return left < chunk_elements ? left : chunk_elements;
  }
};

/// What the kernels of one epoch share, in device memory. Every word is accessed atomically.
struct alignas(64) GridState {
  std::uint64_t entered;  ///< For each of the launch's thread blocks, its id * 256 + 1.
  std::uint32_t left;     ///< Releases their work to the last of them.
  std::uint32_t is_stopped;
  std::uint64_t last_look;  ///< When a kernel last found that the host had not stopped it.
  std::uint64_t ended;      ///< As in HostFlags.
  std::uint64_t replayed;
};

/// A kernel that waits for no one reads Gate::is_stopped only if no kernel has for this long.
inline constexpr std::uint64_t kLongestUnlookedNs = 250'000'000;

/// No call of one launch may touch what another writes.
struct CollectiveLaunch {
  GridState* state = nullptr;
  HostFlags* host_flags = nullptr;
  std::byte* cache = nullptr;
  const std::byte* pinned_cache = nullptr;
  std::uint64_t* cached_ids = nullptr;  ///< By granule: what begins there.
  std::byte* scratch = nullptr;
  std::uint64_t scratch_bytes = 0;  ///< For each thread block.
  std::int32_t rank = 0;

  std::uint64_t id = 0;

  /// It starts once the launch with this id has ended. The stream's handle is that one's, which
  /// spares the host a call, but CUDA may have given the handle to another stream meanwhile.
  std::uint64_t after = 0;

  std::uint64_t number = 0;      ///< Of the call. 0 in a graph, whose replays no one numbers.
  std::uint64_t timeout_ns = 0;  ///< The longest that it waits for a peer.
  std::uint32_t thread_blocks = 1;
  std::uint32_t call_count = 1;
  Call call{};
  Cached calls{};  ///< If there are several.

  bool is_relayed = false;  ///< It then has one call.
  Segment segment = Segment::whole;

  // The one stage of a `middle` segment, and of a `first` unless it receives.
  std::uint32_t stage = 0;
  std::uint64_t pass = 0;

  [[nodiscard]] constexpr std::uint64_t stamp_of(const Call& one) const {
    return one.stamp + number * 0x9e3779b97f4a7c15;
  }
};

}  // namespace collectives::device

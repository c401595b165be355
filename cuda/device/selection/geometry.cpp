#include "device/selection/geometry.hpp"

#include <bit>

#include "algorithms/selection.hpp"
#include "base/fail.hpp"

namespace collectives::device {
namespace {

// In units; the cache takes two more of each kind. Between peers, each stage of a chunk costs some
// microseconds beside its bytes, so long chunks matter more than on a network.
constexpr std::size_t kDeviceUnits = 22;
constexpr std::size_t kDeviceUnitsOnNetwork = 14;
constexpr std::size_t kRelayUnits = 16;

// A network is slower than this many thread blocks, and takes their larger messages better.
constexpr int kMostBlocksOnNetwork = 16;
constexpr int kMostBlocks = 32;

constexpr std::size_t kLeastSlotBytes = 1024;
constexpr std::size_t kMostLineBytes = 2048;

constexpr std::size_t round_down(std::size_t value, std::size_t to) { return value / to * to; }
constexpr std::size_t parts_of(std::size_t value, std::size_t by) { return (value + by - 1) / by; }

/// A link has kSlots, and their lines take up to a quarter as much.
std::size_t slot_bytes_for(const GpuGroup& group, int thread_blocks) {
  const std::size_t quarters = group.most_sharers * kSlots * 5 + algorithms::kScratchMessages * 4;
  const std::size_t units = group.all_share() ? kDeviceUnits : kDeviceUnitsOnNetwork;
  const std::size_t fair = units * group.unit_bytes * 4 / (thread_blocks * quarters);
  return std::max(round_down(fair, 128), kLeastSlotBytes);
}

/// In each direction.
std::size_t count_pinned_links(const algorithms::Algorithm& algorithm, const GpuGroup& group) {
  const schedule::Hosts& hosts = group.hosts;
  return std::min(algorithm.remote_peers(hosts), hosts.size() - hosts.fewest()) +
         (group.hosts_share ? 0 : hosts.most() - 1);
}

}  // namespace

std::size_t unit_bytes_for(std::size_t memory_bytes) {
  return std::clamp<std::size_t>(std::bit_floor(memory_bytes >> 14), 4096, GpuGroup().unit_bytes);
}

Geometry::Geometry(const GpuGroup& group)
    : GpuGroup(group),
      thread_blocks(
          std::clamp(resident_blocks, 1, all_share() ? kMostBlocks : kMostBlocksOnNetwork)),
      slot_bytes(slot_bytes_for(group, thread_blocks)),
      line_bytes(std::min(slot_bytes / 8, kMostLineBytes)) {}

std::size_t Geometry::relay_bytes() const { return all_share() ? 0 : kRelayUnits * unit_bytes; }

std::size_t Geometry::cache_bytes() const {
  return std::max<std::size_t>(2 * unit_bytes, std::size_t{128} << 10);
}

Chunking choose_chunking(const algorithms::Algorithm& algorithm, const Geometry& geometry,
                         std::size_t count, DataType type) {
  Chunking chunking{.thread_blocks = geometry.thread_blocks};
  std::size_t slot_bytes = geometry.slot_bytes;
  const std::size_t links = count_pinned_links(algorithm, geometry);
  if (links != 0) {
    const std::size_t room = geometry.relay_bytes() / (2 * links * kSlots);
    chunking.thread_blocks =
        static_cast<int>(std::clamp<std::size_t>(room / slot_bytes, 1, geometry.thread_blocks));
    chunking.relay_slot_bytes = slot_bytes = round_down(std::min(slot_bytes, room), kPackBytes);
  }

  const std::size_t widest =
      size_of(algorithms::partials_travel(algorithm, type) ? accumulator_of(type) : type);
  const std::size_t pack = kPackBytes / size_of(type);
  const std::size_t most =
      round_down(slot_bytes / algorithm.message_width(geometry.hosts) / widest, pack);
  if (most == 0) {
    fail(ErrorCode::unsupported, "the messages of {} among {} ranks do not fit a GPU's windows.",
         algorithm.name, geometry.hosts.size());
  }
  if (algorithm.collective == Collective::all_to_all_v) {
    chunking.elements = most;
    return chunking;
  }

  // Chunks that travel in lines take one trip, but a network wants few messages.
  const std::size_t least = (links != 0 ? slot_bytes / 2 : geometry.line_bytes) / widest;
  const std::size_t longest = parts_of(count, algorithm.blocks(geometry.hosts));
  const std::size_t share = std::max(parts_of(longest, chunking.thread_blocks), least);
  chunking.elements = std::clamp(parts_of(std::min(share, longest), pack) * pack, pack, most);
  return chunking;
}

}  // namespace collectives::device

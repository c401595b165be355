// The kernel that runs any collective: it reads the programs of device/program.hpp.
#pragma once

#include "kernels/grid.hpp"
#include "kernels/lines.hpp"
#include "kernels/near_call.hpp"
#include "kernels/reduce.hpp"

namespace collectives::kernels {

/// What the threads of a block share.
struct CollectiveShared {
  Landing landing;
  NearCall near;

  // By place of the present stage, for the present chunk.
  std::byte* addresses[device::kMostPlaces];   ///< Null for a send that lends its source.
  device::Line* lines[device::kMostPlaces];    ///< Not null if the message is in lines.
  std::uint64_t befores[device::kMostPlaces];  ///< The earlier messages on its link.
  std::uint32_t elements[device::kMostPlaces];
  bool is_lent[device::kMostPlaces];  ///< Of a message that has come.
};

/// One thread block's part in one call. All its threads call each method, and get the same result:
/// false if the kernel is to stop.
class CallRunner {
 public:
  KERNEL_CODE CallRunner(const device::CollectiveLaunch& launch, CollectiveShared& shared)
      : launch_(launch),
        grid_(launch),
        shared_(shared),
        call_(shared.near.call()),
        head_(shared.near.head()),
        program_(shared.near.program(launch)) {}

  [[nodiscard]] KERNEL_CODE bool run() const {
    if (block_index() >= call_.busy_blocks()) return true;
    if (run_stages() && drain()) return true;
    if (lends()) withdraw();
    return false;
  }

 private:
  using Place = device::Place;
  using Segment = device::Segment;

  /// The entry `index` of the table that starts at `offset` in the program.
  template <class T>
  [[nodiscard]] KERNEL_CODE const T* entry(unsigned offset, unsigned index) const {
    return reinterpret_cast<const T*>(program_ + (offset + index * unsigned{sizeof(T)}));
  }
  [[nodiscard]] KERNEL_CODE device::Link link_at(unsigned index) const {
    return read_whole(entry<device::Link>(head_.links, index));
  }
  [[nodiscard]] KERNEL_CODE bool lends() const {
    return call_.mappings[0].id != 0 || call_.mappings[1].id != 0;
  }

  [[nodiscard]] KERNEL_CODE bool run_stages() const {
    const auto* stages = entry<device::Stage>(head_.stages, 0);
    const bool is_whole = launch_.segment == Segment::whole;
    if (launch_.segment == Segment::last) return true;
    if (launch_.segment == Segment::first && stages->receives) return true;

    const unsigned end = is_whole ? head_.stage_count : launch_.stage + 1;
    for (std::uint64_t chunk = launch_.pass * call_.thread_blocks + block_index();
         chunk < call_.chunks; chunk += call_.thread_blocks) {
      for (unsigned stage = launch_.stage; stage < end; ++stage) {
        if (!run_stage(read_whole(stages + stage), chunk)) return false;
      }
      if (chunk != 0 && block_index() == 0 && thread_index() == 0) {
        SystemWord(&launch_.host_flags->pulse).store(static_cast<std::uint32_t>(chunk), kRelaxed);
      }
      if (!is_whole) break;
    }
    return true;
  }

  [[nodiscard]] KERNEL_CODE bool run_stage(const device::Stage& stage, std::uint64_t chunk) const {
    const Place* places = entry<Place>(head_.places, stage.first_place);
    bool well = true;
    bool has_lines = false;
    NOT_UNROLLED
    for (unsigned at = thread_index(); well && at < stage.place_count; at += thread_count()) {
      well = resolve(places, at, chunk);
      has_lines |= shared_.lines[at] != nullptr;
    }
    if (!all_threads(well)) return false;
    if (stage.receives && !all_threads(!has_lines) &&
        !all_threads(unpack(places, stage.place_count))) {
      return false;
    }

    for_each_by_teams(stage.move_count, [&](Team team, unsigned at) {
      make(team, read_whole(entry<device::Move>(head_.moves, stage.first_move + at)), places);
    });
    all_threads(true);

    NOT_UNROLLED
    for (unsigned at = thread_index(); at < stage.place_count; at += thread_count()) {
      const Place place = read_whole(places + at);
      if (place.signals && (chunk == 0 || shared_.elements[at] != 0)) well &= signal(place, at);
    }
    return all_threads(well);
  }

  /// Moves go side by side, so that their latencies do not add up.
  template <class Work>
  KERNEL_CODE void for_each_by_teams(unsigned count, Work work) const {
    // A team has its share of the thread block, or all that the longest move can keep busy.
    const unsigned all = log2_of(thread_count());
    const unsigned share = all - smaller(log2_of(2 * count - 1), all);
    const unsigned shift = larger(larger(share, call_.team_shift), log2_of(kWarpThreads));
    const unsigned teams = thread_count() >> shift;
    const unsigned own = thread_index() >> shift;
    const Team team =
        teams == 0 ? whole_block() : Team{thread_index() % (1U << shift), 1U << shift};
    if (own != 0 && own >= teams) return;
    NOT_UNROLLED
    for (unsigned at = own; at < count; at += teams == 0 ? 1 : teams) work(team, at);
  }

  // The rest up to drain() is for one thread, or one team.

  /// With the extent and the elements that it has in this call.
  [[nodiscard]] KERNEL_CODE Place bound(Place place) const {
    if (place.extent_index == 0) return place;
    const device::Extent extent =
        in_cache<device::Extent>(launch_, call_.extents)[place.extent_index];
    place.step_elements = place.extent.elements = extent.elements;
    if (place.area == Place::Area::input || place.area == Place::Area::output)
      place.extent.offset = extent.offset;
    return place;
  }
  [[nodiscard]] KERNEL_CODE std::uint64_t flag_for(const Place& place, std::uint64_t before) const {
    return device::flag_for(launch_.stamp_of(call_) + place.step_elements, before);
  }
  [[nodiscard]] KERNEL_CODE std::byte* address_of(const Place& place, std::uint64_t chunk) const {
    const std::uintptr_t start =
        place.area == Place::Area::scratch
            ? reinterpret_cast<std::uintptr_t>(launch_.scratch) +
                  block_index() * launch_.scratch_bytes
            : reinterpret_cast<std::uintptr_t>(call_.buffers[static_cast<int>(place.area)]) +
                  chunk * call_.chunk_elements * place.element_size;
    return reinterpret_cast<std::byte*>(start + place.extent.offset);
  }

  /// Finds where a place is in this chunk, and waits for its slot.
  [[nodiscard]] KERNEL_CODE bool resolve(const Place* places, unsigned at,
                                         std::uint64_t chunk) const {
    const Place place = bound(read_whole(places + at));
    const auto elements = static_cast<unsigned>(call_.elements_in(chunk, place.extent.elements));
    shared_.elements[at] = elements;
    shared_.lines[at] = nullptr;
    if (place.area != Place::Area::link) {
      shared_.addresses[at] = address_of(place, chunk);
      return true;
    }
    if (elements == 0 && chunk != 0) return true;

    const device::Link link = link_at(place.link);
    const std::uint64_t before = *reach(link.counts + block_index());
    shared_.befores[at] = before;
    const std::size_t slot = block_index() * device::kSlots + before % device::kSlots;
    shared_.addresses[at] = link.window + slot * link.slot_bytes + place.extent.offset;
    const bool is_in_lines = !link.is_relayed() && place.signals && place.extent.offset == 0 &&
                             elements * place.element_size <= link.line_count * kLineDataBytes;
    if (is_in_lines) shared_.lines[at] = link.lines + slot * link.line_count;
    if (!link.sends) return await_message(link, before, place, at, is_in_lines);

    const SystemWord freed(&link.own[block_index()].freed);
    if (!grid_.await(link.peer, [&] { return freed.load(kAcquire) + device::kSlots > before; }))
      return false;
    device::LinkCounters::Header* header = header_in(link.other, before);
    if (is_in_lines) {
      SystemWord(&header->flag).store(flag_for(place, before), kRelaxed);
    } else if (!link.is_relayed() && place.signals) {
      const std::uint64_t lent =
          place.may_lend && lends() ? address_for(link.peer, places[at + 1], chunk) : 0;
      if (lent != 0) shared_.addresses[at] = nullptr;
      SystemWord(&header->lent).store(lent, kRelaxed);
    }
    return true;
  }

  /// Where the peer has the place mapped, or 0.
  [[nodiscard]] KERNEL_CODE std::uint64_t address_for(int peer, const Place& place,
                                                      std::uint64_t chunk) const {
    const device::Cached& mapping = call_.mappings[static_cast<int>(place.area)];
    const std::uint64_t shift =
        mapping.id != 0 ? in_cache<std::uint64_t>(launch_, mapping)[peer] : 0;
    return shift != 0 ? reinterpret_cast<std::uintptr_t>(address_of(bound(place), chunk)) + shift
                      : 0;
  }

  [[nodiscard]] KERNEL_CODE bool await_message(const device::Link& link, std::uint64_t before,
                                               const Place& place, unsigned at,
                                               bool is_in_lines) const {
    device::LinkCounters::Header* header = header_in(link.own, before);
    const SystemWord flag(&header->flag);
    std::uint64_t found = 0;
    if (!grid_.await(link.peer,
                     [&] { return device::follows(found = flag.load(kAcquire), before); })) {
      return false;
    }
    if (found != flag_for(place, before)) {
      return grid_.give_up(device::Trouble::mismatch, link.peer, place.step_elements,
                           device::elements_in_flag(found, launch_.stamp_of(call_)));
    }
    const bool may_be_lent = !link.is_relayed() && !is_in_lines;
    const std::uint64_t lent = may_be_lent ? SystemWord(&header->lent).load(kRelaxed) : 0;
    shared_.is_lent[at] = lent != 0;
    if (lent != 0) shared_.addresses[at] = reinterpret_cast<std::byte*>(lent);
    return true;
  }

  KERNEL_CODE static device::LinkCounters::Header* header_in(device::LinkCounters* counters,
                                                             std::uint64_t before) {
    return &counters[block_index()].headers[before % device::kSlots];
  }

  /// Puts the messages that came in lines into their slots, from where moves read them like others.
  [[nodiscard]] KERNEL_CODE bool unpack(const Place* places, unsigned count) const {
    bool well = true;
    for_each_by_teams(count, [&](Team team, unsigned at) {
      if (!well || shared_.lines[at] == nullptr) return;
      well = read_lines(team, shared_.addresses[at], shared_.lines[at],
                        shared_.elements[at] * places[at].element_size, [&](auto holds) {
                          return grid_.await(
                              entry<device::Link>(head_.links, places[at].link)->peer, holds);
                        });
    });
    return well;
  }

  KERNEL_CODE void make(Team team, const device::Move& move, const Place* places) const {
    const unsigned element_size = places[move.target].element_size;
    const unsigned elements = shared_.elements[move.target];
    std::byte* const to = shared_.addresses[move.target];
    const Sources sources{shared_.addresses + move.target + 1, move.source_count};
    if (elements == 0 || to == nullptr) return;
    if (device::Line* lines = shared_.lines[move.target]) {
      return write_lines(team, lines, sources[0], elements * element_size);
    }
    if (!move.reduces) return copy_span(team, to, sources[0], elements * element_size);

    device::Arithmetic arithmetic = move.arithmetic;
    if (move.is_last) arithmetic.scale *= call_.scale;
    reduce_span(team, to, sources, elements, arithmetic, shared_.landing);
  }

  [[nodiscard]] KERNEL_CODE bool signal(const Place& place, unsigned at) const {
    const device::Link link = link_at(place.link);
    const std::uint64_t before = shared_.befores[at];
    *reach(link.counts + block_index()) = before + 1;
    if (link.sends) {
      if (shared_.lines[at] != nullptr) return true;
      SystemWord(&header_in(link.other, before)->flag)
          .store(flag_for(bound(place), before), kRelease);
      return true;
    }
    if (shared_.is_lent[at]) {
      system_fence();
      if (SystemWord(&link.own[block_index()].withdrawn).load(kRelaxed) != 0) return false;
    }
    SystemWord(&link.other[block_index()].freed).store(before + 1, kRelease);
    return true;
  }

  /// The next call lays out the relay's windows anew, and the caller may change what was lent.
  [[nodiscard]] KERNEL_CODE bool drain() const {
    if (launch_.segment != Segment::whole || !(launch_.is_relayed || lends())) return true;
    bool well = true;
    for (unsigned at = thread_index(); well && at < head_.link_count; at += thread_count()) {
      const device::Link link = link_at(at);
      if (!link.sends || !(link.is_relayed() || lends())) continue;
      const std::uint64_t sent = *reach(link.counts + block_index());
      const SystemWord freed(&link.own[block_index()].freed);
      well = grid_.await(link.peer, [&] { return freed.load(kAcquire) == sent; });
    }
    return all_threads(well);
  }

  KERNEL_CODE void withdraw() const {
    for (unsigned at = thread_index(); at < head_.link_count; at += thread_count()) {
      const device::Link link = link_at(at);
      if (link.sends) SystemWord(&link.other[block_index()].withdrawn).store(1, kRelaxed);
    }
    system_fence();
  }

  const device::CollectiveLaunch& launch_;
  const Grid grid_;
  CollectiveShared& shared_;
  const device::Call& call_;
  const device::Program& head_;
  const std::byte* const program_;
};

/// For all threads. Returns false if the kernel is to stop.
KERNEL_CODE bool fetch_parts(const Grid& grid, const device::Call& call) {
  NOT_UNROLLED
  for (int index = 0; index < 4; ++index) {
    if (!grid.fetch(index < 2 ? call.mappings[index] : index == 2 ? call.program : call.extents))
      return false;
  }
  return true;
}

KERNEL_CODE void run(const device::CollectiveLaunch& launch, CollectiveShared& shared) {
  const Grid grid(launch);
  // The first threads meanwhile bring the call near, which only reads.
  bool well = thread_index() + 1 != thread_count() || grid.enter();
  const device::Call* calls = &launch.call;
  if (launch.calls.id != 0) {
    if (!all_threads(well) || !grid.fetch(launch.calls)) return grid.abandon();
    calls = in_cache<device::Call>(launch, launch.calls);
  }
  for (unsigned index = 0; index < launch.call_count;) {
    // The kernel's arguments are much faster by name than through a pointer.
    const bool is_near = launch.calls.id == 0 ? shared.near.bring(launch, launch.call)
                                              : shared.near.bring(launch, calls[index]);
    if (all_threads(well && is_near)) {
      well = all_threads(CallRunner(launch, shared).run());
      ++index;
    } else {
      well = all_threads(well) && fetch_parts(grid, calls[index]);
    }
    if (!well) return grid.abandon();
  }
  if (thread_index() == 0) grid.leave();
}

}  // namespace collectives::kernels

// How the collective kernel starts, waits, gives up and ends.
//
// One warp takes about 5 ns for each instruction, and longer for one that it has to fetch. So what
// a short call does not need is in functions of its own, out of the way.
#pragma once

#include "device/program.hpp"
#include "kernels/copy.hpp"

namespace collectives::kernels {

/// A wait reads the host's memory this often, which is far slower than its own.
inline constexpr std::uint64_t kBetweenLooksNs = 1'000'000;

/// Each method is for one thread, unless it says otherwise.
class Grid {
 public:
  KERNEL_CODE explicit Grid(const device::CollectiveLaunch& launch) : launch_(launch) {}

  /// Returns whether this thread block may run.
  [[nodiscard]] KERNEL_CODE bool enter() const {
    const DeviceWord ended(&launch_.state->ended);
    const DeviceWord last_look(&launch_.state->last_look);
    const auto has_turn = [&] { return ended.load(kAcquire) >= launch_.after; };
    // All three loads are under way before the first is needed.
    const std::uint64_t looked = last_look.load(kRelaxed);
    const bool was_stopped = is_stopped();
    if (!has_turn() && (was_stopped || !await(launch_.rank, has_turn))) return false;
    if (was_stopped) return false;
    if (const std::uint64_t now = clock_ns(); now - looked > device::kLongestUnlookedNs) {
      if (is_stopped_by_host()) return false;
      last_look.store(now, kRelaxed);
    }

    // With a compare-and-swap, each thread block would try again for every other that gets in.
    const std::uint64_t ticket = launch_.id << 8 | 1;
    const std::uint64_t tickets = DeviceWord(&launch_.state->entered).fetch_add(ticket, kAcquire);
    const std::uint64_t others = tickets & 0xff;
    if (others >= block_count() || tickets != others * ticket)
      return give_up(device::Trouble::overlap, launch_.rank);
    if (launch_.is_relayed && launch_.segment == device::Segment::whole && block_index() == 0) {
      SystemWord(&launch_.host_flags->announced).store(launch_.id, kRelease);
    }
    return true;
  }

  /// For a thread block that has done its work. The last tells the host.
  KERNEL_CODE void leave() const {
    device::GridState* state = launch_.state;
    device::HostFlags* host = launch_.host_flags;
    if (block_count() != 1) {
      if (DeviceWord(&state->left).fetch_add(1, kAcquireRelease) + 1 != block_count()) return;
      DeviceWord(&state->left).store(0, kRelaxed);
    }
    const bool ends_replay = launch_.number == 0 && (launch_.segment == device::Segment::whole ||
                                                     launch_.segment == device::Segment::last);
    // Before the release, whose fence hides its latency.
    const std::uint64_t replayed =
        ends_replay ? DeviceWord(&state->replayed).fetch_add(launch_.call_count, kRelaxed) : 0;
    DeviceWord(&state->entered).store(0, kRelease);

    if (launch_.segment != device::Segment::whole) {
      if (launch_.segment == device::Segment::first)
        return SystemWord(&host->announced).store(launch_.id, kRelease);
      SystemWord(&host->gate.is_open).store(0, kRelease);
      if (launch_.segment == device::Segment::middle) return;
    }
    if (ends_replay)
      return SystemWord(&host->replayed).store(replayed + launch_.call_count, kRelease);
    SystemWord(&host->ended).store(launch_.id, kRelease);
    DeviceWord(&state->ended).store(launch_.id, kRelease);
  }

  /// For all threads of one that has not. No later kernel of the epoch will run.
  KERNEL_CODE void abandon() const {
    if (thread_index() != 0) return;
    DeviceWord(&launch_.state->is_stopped).store(1, kRelaxed);
    if (launch_.number == 0) SystemWord(&launch_.host_flags->replay_was_cut).store(1, kRelaxed);
  }

  /// Returns false. The first to stop the group gives the reason.
  [[nodiscard]] KERNEL_CODE bool give_up(device::Trouble trouble, int peer,
                                         std::uint64_t expected_elements = 0,
                                         std::uint64_t sent_elements = 0) const {
    report(*this, trouble, peer, expected_elements, sent_elements);
    return false;
  }

  /// Returns false if the kernel is to stop first.
  template <class Condition>
  [[nodiscard]] KERNEL_CODE bool await(int peer, Condition holds) const {
    Wait wait;
    NOT_UNROLLED
    for (unsigned polls = 1; !holds(); ++polls) {
      pause_after(polls);
      if (polls % kPollsBetweenClocks != 0) continue;
      wait = look_up_from(*this, wait, peer);
      if (wait.since == 0) return false;
    }
    if (wait.looked != wait.since) waits_for(peer).store(0, kRelaxed);
    return true;
  }

  /// Whether the bytes are on the device, for this thread and for those that it then meets.
  [[nodiscard]] KERNEL_CODE bool has(const device::Cached& cached) const {
    return cached.id == 0 || id_of(cached).load(kAcquire) == cached.id;
  }

  /// For all threads. Returns whether the bytes are on the device; false if the kernel is to stop.
  [[nodiscard]] KERNEL_CODE bool fetch(const device::Cached& cached) const {
    if (all_threads(thread_index() != 0 || has(cached))) return true;

    // The thread block that claims the copy is running, so the others may wait for it.
    const DeviceWord id = id_of(cached);
    const std::uint64_t claimed = ~cached.id;
    std::uint64_t seen = id.load(kRelaxed);
    const bool claims = thread_index() == 0 && seen != cached.id && seen != claimed &&
                        id.compare_exchange(seen, claimed, kRelaxed);
    if (all_threads(!claims))
      return all_threads(thread_index() != 0 || await(launch_.rank, [&] { return has(cached); }));
    copy_cached(launch_.cache + cached.offset, launch_.pinned_cache + cached.offset, cached.bytes);
    all_threads(true);
    if (thread_index() == 0) id.store(cached.id, kRelease);
    return true;
  }

 private:
  /// When a wait first read the clock, and when it last read the host's memory.
  struct Wait {
    std::uint64_t since = 0;
    std::uint64_t looked = 0;
  };

  /// Returns an empty one if the kernel is to stop.
  static RARE_KERNEL_CODE Wait look_up_from(Grid grid, Wait wait, int peer) {
    if (grid.is_stopped()) return {};
    const std::uint64_t now = clock_ns();
    if (wait.since == 0 || now < wait.since) return {now, now};
    if (now - wait.looked < kBetweenLooksNs) return wait;

    if (grid.is_stopped_by_host()) return {};
    grid.waits_for(peer).store(1, kRelaxed);
    if (now - wait.since <= grid.launch_.timeout_ns) return {wait.since, now};
    report(grid, device::Trouble::timeout, peer, 0, 0);
    return {};
  }

  static RARE_KERNEL_CODE void report(Grid grid, device::Trouble trouble, int peer,
                                      std::uint64_t expected_elements,
                                      std::uint64_t sent_elements) {
    device::HostFlags* host = grid.launch_.host_flags;
    if (DeviceWord(&grid.launch_.state->is_stopped).fetch_add(1, kRelaxed) != 0 ||
        grid.is_stopped_by_host()) {
      return;
    }
    SystemWord(&host->expected_elements).store(expected_elements, kRelaxed);
    SystemWord(&host->sent_elements).store(sent_elements, kRelaxed);
    SystemWord(&host->trouble).store(static_cast<std::uint32_t>(trouble) | peer << 8, kRelaxed);
    SystemWord(&host->gate.is_stopped).store(1, kRelease);
  }

  static RARE_KERNEL_CODE void copy_cached(std::byte* to, const std::byte* from, unsigned bytes) {
    copy_span<4>(whole_block(), to, from, bytes);
  }

  [[nodiscard]] KERNEL_CODE DeviceWord<std::uint64_t> id_of(const device::Cached& cached) const {
    return DeviceWord(launch_.cached_ids + cached.offset / device::Cached::kGranule);
  }
  [[nodiscard]] KERNEL_CODE bool is_stopped() const {
    return DeviceWord(&launch_.state->is_stopped).load(kRelaxed) != 0;
  }
  [[nodiscard]] KERNEL_CODE bool is_stopped_by_host() const {
    return SystemWord(&launch_.host_flags->gate.is_stopped).load(kRelaxed) != 0;
  }
  [[nodiscard]] KERNEL_CODE SystemWord<std::uint32_t> waits_for(int peer) const {
    return SystemWord(reinterpret_cast<std::uint32_t*>(launch_.host_flags + 1) + peer);
  }

  const device::CollectiveLaunch& launch_;
};

}  // namespace collectives::kernels

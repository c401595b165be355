// The kernel that runs sends and receives. It goes round its pipes, and copies whatever the host
// has granted, so none waits for another. The host cancels a pipe whose time-out has passed.
#pragma once

#include "device/pipes.hpp"
#include "kernels/copy.hpp"

namespace collectives::kernels {

/// A thread block's next turn at a pipe. One thread asks the host, and the others read it here.
struct TransferShared {
  std::byte* data;
  std::byte* window;
  std::uint64_t window_bytes;
  std::uint64_t begin;  ///< In bytes.
  std::uint64_t end;
  std::uint64_t position;  ///< That it leads to.
  bool is_send;
  bool is_last;
};

/// A turn's progress is published only at its end, so it is a part of the window at most.
inline constexpr std::uint64_t kLongestTurnBytes = std::uint64_t{8} << 20;

/// Returns whether there is a turn to take.
KERNEL_CODE bool plan_turn(const device::TransferLaunch& launch, device::Pipe* address,
                           TransferShared& turn) {
  const device::Pipe& pipe = *reach_flags(address);
  const std::uint64_t reached = SystemWord(&address->reached[block_index()]).load(kRelaxed);
  const std::uint64_t cancelled = SystemWord(&address->cancelled).load(kRelaxed);
  const std::uint64_t granted = SystemWord(&address->granted).load(kAcquire);
  const std::uint64_t in_run = reached % pipe.run_length();
  const std::uint64_t end = reached - in_run + pipe.run_length();
  if (in_run == 0 || (granted <= reached && cancelled < end)) return false;

  if (cancelled >= end) {
    if (cancelled == device::Pipe::kForGood) {
      SystemWord(&launch.host_flags->replay_was_cut).store(1, kRelaxed);
    }
    turn = {.position = end, .is_last = true};
    return true;
  }
  const std::uint64_t most = smaller(pipe.window_bytes / 4, kLongestTurnBytes) + kPackBytes;
  const std::uint64_t position = smaller(smaller(granted, end), reached + most - most % kPackBytes);
  turn = {.data = pipe.data,
          .window = pipe.window,
          .window_bytes = pipe.window_bytes,
          .begin = in_run - 1,
          .end = smaller(in_run - 1 + position - reached, pipe.bytes),
          .position = position,
          .is_send = pipe.is_send,
          .is_last = position == end};
  return true;
}

KERNEL_CODE void take_turn(const TransferShared& turn) {
  const std::uint64_t round = device::kStripeBytes * block_count();
  for (std::uint64_t stripe = turn.begin / round * round + device::kStripeBytes * block_index();
       stripe < turn.end; stripe += round) {
    const std::uint64_t end = smaller<std::uint64_t>(stripe + device::kStripeBytes, turn.end);
    for (std::uint64_t at = stripe < turn.begin ? turn.begin : stripe; at < end;) {
      const std::uint64_t offset = at % turn.window_bytes;
      const auto bytes = static_cast<unsigned>(smaller(end - at, turn.window_bytes - offset));
      copy_span(whole_block(), turn.is_send ? turn.window + offset : turn.data + at,
                turn.is_send ? turn.data + at : turn.window + offset, bytes);
      at += bytes;
    }
  }
}

KERNEL_CODE void run(const device::TransferLaunch& launch, TransferShared& turn) {
  if (launch.segment != device::Segment::last) {
    for (unsigned at = thread_index(); at < launch.pipe_count; at += thread_count()) {
      const SystemWord reached(&launch.pipes[at].reached[block_index()]);
      reached.store(reached.load(kRelaxed) + 1, kRelease);
    }
  } else if (block_index() == 0 && thread_index() == 0) {
    SystemWord(&launch.gate->is_open).store(0, kRelaxed);
  }
  if (launch.segment == device::Segment::first) return;
  all_threads(true);

  // The host may free the pipes as soon as the last has ended.
  unsigned idle_turns = 0;
  for (unsigned at = 0, left = launch.pipe_count; left != 0; at = (at + 1) % launch.pipe_count) {
    device::Pipe* pipe = launch.pipes + at;
    if (all_threads(thread_index() != 0 || !plan_turn(launch, pipe, turn))) {
      pause_for_host(++idle_turns);
      continue;
    }
    idle_turns = 0;
    take_turn(turn);
    left -= turn.is_last ? 1 : 0;
    all_threads(true);
    if (thread_index() == 0)
      SystemWord(&pipe->reached[block_index()]).store(turn.position, kRelease);
  }
}

}  // namespace collectives::kernels

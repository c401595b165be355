#pragma once

#include <collectives/transport.hpp>

namespace collectives::shm {

/// Copies payloads into one ring, by whichever kind of store is faster there at present.
///
/// If the reader's core shares a cache with the writer's, ordinary stores are best. If it does not
/// (another socket, or another core complex), each store must first take its line back from the
/// reader, and streaming through main memory is several times faster. Neither side is told which
/// holds, and a scheduler or a hypervisor can change it. So now and then one copy is made the other
/// way, and timed against the next.
class RingWriter {
 public:
  void copy(std::byte* to, const std::byte* from, std::size_t bytes) {
    if (bytes < kLeastStreamedBytes) return copy_bytes(to, from, bytes);
    if (++copies_ < period_) return copy_bytes(to, from, bytes, stores_);
    copy_on_trial(to, from, bytes);
  }

  /// Counts a payload that is to be written by ordinary stores elsewhere. False if copy() must have
  /// it instead, to stream it or to time it.
  bool lets_pass(std::size_t bytes) {
    if (bytes < kLeastStreamedBytes) return true;
    if (stores_ != Stores::cached || copies_ + 1 >= period_) return false;
    ++copies_;
    return true;
  }

 private:
  static constexpr std::size_t kLeastStreamedBytes = std::size_t{8} << 10;
  static constexpr int kShortestPeriod = 4;
  static constexpr int kLongestPeriod = 64;

  void copy_on_trial(std::byte* to, const std::byte* from, std::size_t bytes);

  Stores stores_ = Stores::cached;
  int copies_ = 0;  // Since the last trial.
  int period_ = kShortestPeriod;
  bool lost_last_trial_ = false;
  double rival_byte_ns_ = 0;
};

}  // namespace collectives::shm

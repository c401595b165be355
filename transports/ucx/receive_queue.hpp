// The messages of one link that have arrived, in whatever order, and are not yet released.
#pragma once

#include <collectives/transport.hpp>

#include <array>

#include "buffer_pool.hpp"
#include "protocol.hpp"
#include "worker.hpp"

namespace collectives::ucx {

/// Where the payload of an arriving message is.
enum class Payload {
  passing,  ///< In memory that is about to be used again.
  kept,     ///< In memory that UCX lends until it is given back.
  remote,   ///< At the sender; the pointer is UCX's description of it.
};

class ReceiveQueue {
 public:
  ReceiveQueue(ucp_worker_h worker, BufferPool& buffers) : worker_(worker), buffers_(buffers) {}

  /// Returns whether it keeps `data`. What the sender had no credit for is dropped.
  bool put(const Header& header, const void* data, std::size_t bytes, Payload payload);

  /// The sender has finished this many sends.
  void confirm(std::uint64_t finished) { confirmed_ = std::max(confirmed_, finished); }

  // As those of Channel.
  Progress peek(Envelope& envelope, const std::byte*& data);
  Progress receive(const Incoming& into, Envelope& found);

  /// Starts to read every message that waits at the sender into the pool. Returns whether any did.
  bool fetch_ahead();

  /// Returns whether any such reading has ended.
  bool poll() { return fetching_ != 0 && poll_fetches(); }
  [[nodiscard]] ucs_status_t error() const { return error_; }

  /// Returns the length of the message.
  std::size_t release();

  /// Whether the next message can be taken with no more help from the sender.
  [[nodiscard]] bool is_ready() const;

  /// Whether that many have arrived, and none is still at the sender.
  [[nodiscard]] bool has_fetched(std::uint64_t count) const;
  [[nodiscard]] std::uint64_t arrived() const { return arrived_; }
  [[nodiscard]] std::uint64_t released() const { return released_; }

  [[nodiscard]] bool is_fetching() const { return fetching_ != 0; }
  [[nodiscard]] bool writes_callers_memory() const {
    return direct_ && next().fetch.is_under_way();
  }

  /// Gives back all that is UCX's, as must be done before the worker goes.
  void clear();

  /// Lets go of the operations that have not ended.
  void abandon();

 private:
  struct Slot {
    bool is_filled = false;
    bool needs_confirmation = false;
    bool is_remote = false;
    Envelope envelope;
    void* lent = nullptr;  // By UCX.
    std::span<std::byte> copy;
    Operation fetch;  // The reading of it from the sender's memory.
  };

  Slot& next() { return slots_[released_ % kCreditMessages]; }
  [[nodiscard]] const Slot& next() const { return slots_[released_ % kCreditMessages]; }
  std::byte* make_room(Slot& slot);
  void start_fetch(Slot& slot, std::byte* into);
  bool poll_fetches();
  void give_back(Slot& slot);

  ucp_worker_h worker_;
  BufferPool& buffers_;
  std::array<Slot, kCreditMessages> slots_;
  std::uint64_t arrived_ = 0;  // Without a gap.
  std::uint64_t confirmed_ = 0;
  std::uint64_t released_ = 0;
  int remote_ = 0;    // The slots that are.
  int fetching_ = 0;  // The fetches that are under way.
  ucs_status_t error_ = UCS_OK;
  bool direct_ = false;  // The next message goes straight to the caller's memory.
};

}  // namespace collectives::ucx

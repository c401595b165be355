// The sends of one link that UCX has not finished, or that the peer is not known to have released.
#pragma once

#include <collectives/transport.hpp>

#include "buffer_pool.hpp"
#include "protocol.hpp"
#include "worker.hpp"

namespace collectives::ucx {

/// How a message travels.
enum class Manner {
  by_socket,
  eager,     ///< UCX copies it into one of its own segments.
  staged,    ///< The receiver reads a copy in the pool.
  in_place,  ///< The receiver reads the caller's buffer.
};

/// `header` and `data` must stay as they are until the operation has ended.
void post(Operation& operation, ucp_ep_h endpoint, const Header& header, const std::byte* data,
          std::size_t bytes, Manner manner);

class SendQueue {
 public:
  /// What poll() has found.
  struct News {
    bool any = false;
    bool needs_confirming = false;  ///< A send in place has finished.
    ucs_status_t error = UCS_OK;
  };

  explicit SendQueue(BufferPool& buffers) : buffers_(buffers) {}

  [[nodiscard]] bool has_room(std::size_t bytes) const {
    return started_ - std::min(credited_, finished_) < kCreditMessages &&
           uncredited_bytes_ + bytes <= kCreditBytes;
  }

  /// Only counts one that goes by the socket. One that is staged may have no `data`.
  void start(ucp_ep_h endpoint, const Header& header, const std::byte* data, std::size_t bytes,
             Manner manner);

  News poll() { return finished_ == started_ ? News{} : poll_unfinished(); }

  /// The peer has released this many messages. Returns whether that is news.
  bool take_credit(std::uint64_t released);

  /// Whether the last send needs the caller's buffer no more, and has not failed.
  [[nodiscard]] bool is_last_done() const;

  /// Whether a send in place has not finished.
  [[nodiscard]] bool is_lending() const { return lent_ != 0; }
  [[nodiscard]] bool holds_callers_memory() const;
  [[nodiscard]] bool is_under_way() const;

  [[nodiscard]] std::uint64_t started() const { return started_; }
  [[nodiscard]] std::uint64_t finished() const { return finished_; }
  [[nodiscard]] std::uint64_t credited() const { return credited_; }

  /// Lets go of the operations that have not ended.
  void abandon();

 private:
  struct Slot {
    Manner manner = Manner::eager;
    std::size_t bytes = 0;
    Header header;
    Operation operation;
    std::span<std::byte> staging;
  };

  News poll_unfinished();
  [[nodiscard]] bool has_finished(std::uint64_t number) const;

  BufferPool& buffers_;
  std::array<Slot, kCreditMessages> slots_;
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;  // Without a gap.
  std::uint64_t credited_ = 0;
  std::size_t uncredited_bytes_ = 0;
  int lent_ = 0;
};

}  // namespace collectives::ucx

#pragma once

#include <optional>

#include "net/event_loop.hpp"
#include "net/record_socket.hpp"

namespace collectives::net {

/// Whole messages over an authenticated socket, each after its length. Over TCP they travel in
/// records, and damage closes the link.
class MessageLink {
 public:
  using OnMessage = std::function<void(std::string_view)>;

  /// `on_closed` is called once, after every message that came. Either handler may destroy the
  /// link. An exception from `on_message` goes on once the later messages have been delivered.
  MessageLink(EventLoop& loop, Session session, OnMessage on_message, EventLoop::Handler on_closed);

  /// For a process with no event loop: writes a first message of a few KiB, and returns the socket.
  static Descriptor send_once(Session session, const std::string& message);

  /// Never blocks. What cannot be written yet is kept.
  void send(std::string_view message);

  /// As the first message on a Unix socket: an empty one, with a descriptor if there is one.
  void greet(const Descriptor& passed_fd);

  /// The peer's, once its greeting has come. Throws `system` if there was no room for it.
  Descriptor take_passed_fd();

  /// Delivers all that has arrived, without waiting for the loop.
  void drain();

  /// Blocks until all is written, the peer has gone, or the deadline.
  void flush(Instant deadline);

 private:
  /// Returns whether there may be more to read.
  bool on_ready();
  [[nodiscard]] int fd() const { return records_ ? records_->fd() : socket_.get(); }
  [[nodiscard]] bool is_written() const;

  // Each returns whether anything came, or nothing at the end.
  std::optional<bool> read_plain();
  std::optional<bool> read_records();
  void write_some();

  Descriptor socket_;                    // Either this,
  std::optional<RecordSocket> records_;  // or this.
  Descriptor passed_fd_;
  int passed_fd_error_ = 0;
  bool has_read_ = false;
  OnMessage on_message_;
  EventLoop::Handler on_closed_;
  std::string incoming_;
  std::string outgoing_;
  std::optional<EventLoop::Watch> watch_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();  // Tells a handler's caller of its end.
};

}  // namespace collectives::net

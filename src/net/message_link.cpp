#include "net/message_link.hpp"

#include <collectives/standard_streams.hpp>

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <exception>

#include "base/wire.hpp"

namespace collectives::net {
namespace {

using Length = std::uint32_t;

// The roster of the largest job is well below this.
constexpr Length kLongestMessage = Length{256} << 20;

/// Bytes, with room for one descriptor.
struct Ancillary {
  Ancillary(char* bytes, std::size_t size) : part{bytes, size} {}
  Ancillary(const Ancillary&) = delete;
  Ancillary& operator=(const Ancillary&) = delete;

  iovec part;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header{.msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = CMSG_LEN(sizeof(int))};
};

}  // namespace

MessageLink::MessageLink(EventLoop& loop, Session session, OnMessage on_message,
                         EventLoop::Handler on_closed)
    : on_message_(std::move(on_message)), on_closed_(std::move(on_closed)) {
  if (session.protection == Protection::none) {
    socket_ = std::move(session.socket);
  } else {
    records_.emplace(std::move(session));
  }
  watch_.emplace(loop, fd(), [this] { on_ready(); });
}

Descriptor MessageLink::send_once(Session session, const std::string& message) {
  const std::string framed = wire::encode(message);
  if (session.protection == Protection::none) {
    TEMP_FAILURE_RETRY(::send(session.socket.get(), framed.data(), framed.size(), MSG_NOSIGNAL));
    return std::move(session.socket);
  }
  RecordSocket records(std::move(session));
  const Bytes bytes = std::as_bytes(std::span(framed));
  records.write({&bytes, 1});
  return records.take();
}

void MessageLink::send(std::string_view message) {
  if (!watch_) return;
  outgoing_ += wire::encode(static_cast<Length>(message.size()));
  outgoing_ += message;
  write_some();
}

void MessageLink::greet(const Descriptor& passed_fd) {
  std::string empty = wire::encode(Length{0});
  Ancillary ancillary(empty.data(), empty.size());
  cmsghdr* rights = CMSG_FIRSTHDR(&ancillary.header);
  *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  const int fd = passed_fd.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  if (!passed_fd || TEMP_FAILURE_RETRY(sendmsg(socket_.get(), &ancillary.header, MSG_NOSIGNAL)) < 0)
    send({});
}

Descriptor MessageLink::take_passed_fd() {
  if (passed_fd_error_ != 0) throw system_error("take a peer's shared memory", passed_fd_error_);
  return std::move(passed_fd_);
}

void MessageLink::drain() {
  while (watch_ && on_ready()) {
  }
}

void MessageLink::flush(Instant deadline) {
  while (watch_ && !is_written() && Clock::now() < deadline) {
    pollfd writable{fd(), POLLOUT, 0};
    poll(&writable, 1, 10);
    write_some();
  }
}

bool MessageLink::is_written() const {
  if (!records_) return outgoing_.empty();
  return (outgoing_.empty() && records_->is_flushed()) || !records_->write_fault().empty();
}

/// After a failure the reading side reports the end, once it has delivered the peer's last
/// messages.
void MessageLink::write_some() {
  if (is_written()) return;
  if (records_) {
    const Bytes bytes = std::as_bytes(std::span(outgoing_));
    outgoing_.erase(0, records_->write({&bytes, 1}));
    records_->flush();
  } else if (const ssize_t written =
                 TEMP_FAILURE_RETRY(::send(fd(), outgoing_.data(), outgoing_.size(), MSG_NOSIGNAL));
             written >= 0) {
    outgoing_.erase(0, static_cast<std::size_t>(written));
  } else if (errno != EAGAIN) {
    outgoing_.clear();
  }
  if (outgoing_.empty()) outgoing_.shrink_to_fit();
  watch_->want_writable(!is_written());
}

std::optional<bool> MessageLink::read_records() {
  const bool has_read = records_->fill();
  while (const auto segment = records_->next()) {
    incoming_.append(reinterpret_cast<const char*>(segment->payload.data()),
                     segment->payload.size());
  }
  return records_->read_fault().empty() ? std::optional(has_read) : std::nullopt;
}

std::optional<bool> MessageLink::read_plain() {
  std::array<char, 16384> bytes;
  Ancillary ancillary(bytes.data(), bytes.size());
  if (!has_read_) reserve_standard_streams();  // Only a greeting has a descriptor.
  const ssize_t read =
      TEMP_FAILURE_RETRY(recvmsg(socket_.get(), &ancillary.header, MSG_CMSG_CLOEXEC));
  if (read <= 0) return read < 0 && errno == EAGAIN ? std::optional(false) : std::nullopt;
  has_read_ = true;
  incoming_.append(bytes.data(), static_cast<std::size_t>(read));
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&ancillary.header);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof(int))) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    passed_fd_ = open_descriptor([fd] { return fd; });
  } else if ((ancillary.header.msg_flags & MSG_CTRUNC) != 0) {
    // A security module may drop a descriptor too, and the job can do without it.
    const Descriptor spare(fcntl(socket_.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!spare) passed_fd_error_ = errno;
  }
  return true;
}

bool MessageLink::on_ready() {
  write_some();
  const std::optional<bool> has_read = records_ ? read_records() : read_plain();
  bool closed = !has_read;

  const std::weak_ptr<bool> alive = alive_;
  std::exception_ptr thrown;
  while (const auto length =
             wire::decode<Length>(std::string_view(incoming_).substr(0, sizeof(Length)))) {
    closed |= *length > kLongestMessage;
    if (incoming_.size() - sizeof(Length) < *length) break;
    const std::string message = incoming_.substr(sizeof(Length), *length);
    incoming_.erase(0, sizeof(Length) + *length);
    const OnMessage on_message = on_message_;
    try {
      on_message(message);
    } catch (...) {
      if (alive.expired()) throw;
      thrown = std::current_exception();
    }
    if (alive.expired()) return false;
  }
  if (incoming_.empty()) incoming_.shrink_to_fit();

  if (closed) {
    watch_.reset();
    const EventLoop::Handler on_closed = std::move(on_closed_);
    on_closed();
  }
  if (thrown) std::rethrow_exception(thrown);
  return !closed && has_read == true;
}

}  // namespace collectives::net

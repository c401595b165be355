// A TcpStream that is one socket, for peers between which there is no network.
#include <collectives/transport.hpp>

#include <sys/socket.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace collectives {
namespace {

class PlainStream final : public TcpStream {
 public:
  PlainStream(ChannelContext& context, Peer peer, std::uint8_t number)
      : context_(context), peer_(peer), number_(number) {}

  // Closing a socket with bytes unread resets its connection, which drops what it has yet to send.
  // MSG_TRUNC discards them with no copy, and so faster than any peer sends.
  ~PlainStream() override {
    std::array<std::byte, std::size_t{16} << 10> unused;
    while (socket_ &&
           recv(socket_.get(), unused.data(), unused.size(), MSG_TRUNC) == std::ssize(unused)) {
    }
  }

  std::size_t write(std::span<const std::byte> head, std::span<const std::byte> body,
                    bool /*lasts*/) override {
    if (!is_connected() || !send_fault_.empty()) return 0;
    std::array parts{iovec{const_cast<std::byte*>(head.data()), head.size()},
                     iovec{const_cast<std::byte*>(body.data()), body.size()}};
    const msghdr gathered{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    return count(sendmsg(socket_.get(), &gathered, MSG_NOSIGNAL), "read the caller's buffer",
                 send_fault_);
  }

  bool flush() override { return is_connected(); }

  std::size_t read(std::span<std::byte> into) override {
    if (!is_connected() || !receive_fault_.empty()) return 0;
    const ssize_t read = recv(socket_.get(), into.data(), into.size(), 0);
    if (read == 0) receive_fault_ = "it was closed from the other end";
    return count(read, "write the caller's buffer", receive_fault_);
  }

  void watch(Direction direction, Sleeper& sleeper) override {
    if (!is_connected()) return;
    direction == Direction::send ? sleeper.until_writable(socket_.get())
                                 : sleeper.until_readable(socket_.get());
  }

  [[nodiscard]] std::string fault(Direction direction) const override {
    return direction == Direction::send ? send_fault_ : receive_fault_;
  }

 private:
  static std::size_t count(ssize_t result, const char* access, std::string& fault) {
    if (result >= 0) return static_cast<std::size_t>(result);
    if (errno == EFAULT) throw system_error(access, errno);
    if (errno != EAGAIN && errno != EINTR) fault = std::generic_category().message(errno);
    return 0;
  }

  bool is_connected() {
    if (!socket_) [[unlikely]] {
      socket_ = context_.connect(peer_, SocketKind::network, number_);
    }
    return static_cast<bool>(socket_);
  }

  ChannelContext& context_;
  Peer peer_;
  std::uint8_t number_;
  Descriptor socket_;
  std::string send_fault_;
  std::string receive_fault_;
};

}  // namespace

std::unique_ptr<TcpStream> ChannelContext::open_stream(Peer peer, std::uint8_t number) {
  return std::make_unique<PlainStream>(*this, peer, number);
}

}  // namespace collectives

#include "harness.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "net/key.hpp"

namespace collectives::fuzz {

std::size_t piece_bytes(std::uint8_t wish, std::size_t stream_bytes) {
  constexpr std::size_t kMostPieces = 32;
  return std::max(std::size_t{wish} * wish, stream_bytes / kMostPieces) + 1;
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> fds{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, fds.data()) != 0) {
    throw system_error("make a pair of sockets", errno);
  }
  return {Descriptor(fds[0]), Descriptor(fds[1])};
}

std::size_t write_some(const Descriptor& socket, std::string_view bytes) {
  return std::max<ssize_t>(send(socket.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), 0);
}

std::string read_waiting(const Descriptor& socket) {
  std::string bytes;
  std::array<char, 4096> piece;
  for (ssize_t read = 0; (read = recv(socket.get(), piece.data(), piece.size(), 0)) > 0;) {
    bytes.append(piece.data(), read);
  }
  return bytes;
}

void turn(net::EventLoop& loop) {
  bool turned = false;
  net::EventLoop::Timer timer(loop);
  timer.set(Clock::duration::zero(), [&] { turned = true; });
  loop.run_until([&] { return turned; });
}

Listening::Listening() : endpoint(net::Endpoint::local("collectives-fuzz-" + net::random_name())) {
  net::SocketResult result = net::listen_at(endpoint);
  if (!result.socket) throw system_error("listen", result.error);
  sockets.push_back(std::move(result.socket));
}

control::MemberInfo sample_info(MemberId id, int size) {
  return {
      .id = id,
      .size = size,
      .host = "node7",
      .pid = 3391 + id,
      .kernel = "kernel",
      .cpu_mask = {0x0f},
      .contact = {"domain", "name" + std::to_string(id), 29500, "127.0.0.1", {"127.0.0.1", "::1"}},
      .offers = {{"shm", "domain", "", {}}, {"tcp", "", "", {}}}};
}

}  // namespace collectives::fuzz

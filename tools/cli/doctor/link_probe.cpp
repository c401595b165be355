#include "link_probe.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <optional>
#include <random>

#include "base/text.hpp"

namespace collectives::cli {
namespace {

// Left out of the rate: TCP's slow start, and the burst that a rate limit allows.
constexpr Milliseconds kProbeWarmUp{50};

// A rate is taken over at least this much, unless time runs out.
constexpr Milliseconds kProbeTime{150};
constexpr std::size_t kLeastProbeBytes = std::size_t{128} << 10;

/// The stream repeats it. It is random, so that no link can compress it.
const std::string& probe_pattern() {
  static const std::string pattern = [] {
    std::string bytes(std::size_t{256} << 10, '\0');
    std::ranges::generate(
        bytes, [random = std::mt19937()]() mutable { return static_cast<char>(random()); });
    return bytes;
  }();
  return pattern;
}

/// Returns false at the deadline.
bool await_socket(const Descriptor& socket, short event, Instant deadline) {
  for (Instant now = Clock::now(); now < deadline; now = Clock::now()) {
    pollfd entry{socket.get(), event, 0};
    const auto left = std::chrono::ceil<Milliseconds>(deadline - now);
    if (poll(&entry, 1, static_cast<int>(left.count())) > 0) return true;
  }
  return false;
}

}  // namespace

void send_probe(Descriptor socket) {
  const std::string& pattern = probe_pattern();
  // Later than the receiver's, which would otherwise blame this end for closing.
  const Instant deadline = Clock::now() + kLongestProbe + std::chrono::seconds(1);
  for (std::size_t at = 0; await_socket(socket, POLLOUT, deadline);) {
    const ssize_t sent = send(socket.get(), &pattern[at], pattern.size() - at, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR) return;
    if (sent > 0) at = (at + sent) % pattern.size();
  }
}

LinkResult receive_probe(Descriptor socket) {
  const std::string& pattern = probe_pattern();
  std::string buffer(pattern.size(), '\0');
  const Instant deadline = Clock::now() + kLongestProbe;
  std::optional<Instant> timed_from;
  std::size_t total = 0;
  std::size_t timed = 0;
  while (await_socket(socket, POLLIN, deadline)) {
    const std::size_t at = total % pattern.size();
    const ssize_t size = recv(socket.get(), buffer.data(), pattern.size() - at, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (size <= 0) {
      return {.fault = format_text("the connection ended after {} bytes: {}", total,
                                   std::strerror(size < 0 ? errno : ECONNRESET))};
    }
    if (std::memcmp(buffer.data(), &pattern[at], size) != 0) {
      return {.fault = "it damages data, in a way that TCP's checksum does not catch"};
    }
    total += size;
    const Instant now = Clock::now();
    if (!timed_from) timed_from = now + kProbeWarmUp;
    if (now > *timed_from) timed += size;
    if (timed >= kLeastProbeBytes && now >= *timed_from + kProbeTime) break;
  }
  if (timed == 0) {
    return {.fault = format_text("it connects, but only {} bytes came in {:g} s. Large packets may "
                                 "be lost, as when MTUs differ",
                                 total, seconds(kLongestProbe))};
  }
  return {static_cast<double>(timed) / seconds(Clock::now() - *timed_from)};
}

}  // namespace collectives::cli

#include "bootstrap/failure_notice.hpp"

#include <poll.h>

#include <thread>

#include "bootstrap/member_info.hpp"
#include "bootstrap/rendezvous_point.hpp"
#include "bootstrap/rendezvous_server.hpp"

namespace collectives::bootstrap {
namespace {

constexpr Milliseconds kBetweenNotices{10};

/// Empty once the server has gone, or has let `timeout` pass.
template <typename Message>
std::optional<Message> await_message(net::HandshakeSocket& socket, Milliseconds timeout) {
  // In short sleeps, so that time in which this process is stopped hardly counts.
  constexpr Milliseconds kSleep{20};
  for (Clock::duration waited{};;) {
    if (auto message = socket.read<Message>()) return message;
    if (socket.error() != 0 || waited >= timeout) return {};
    const Instant before = Clock::now();
    pollfd readable{socket.fd(), POLLIN, 0};
    poll(&readable, 1, kSleep.count());
    waited += std::min<Clock::duration>(Clock::now() - before, 2 * kSleep);
  }
}

/// A Dialer would need two more descriptors, for its event loop.
net::Session shake_hands(net::HandshakeSocket socket, const net::Key& key, Encryption encryption,
                         Milliseconds timeout) {
  const auto challenge = await_message<net::Challenge>(socket, timeout);
  if (!challenge || challenge->magic != net::kMagic || challenge->version != net::kProtocolVersion)
    return {};
  const net::Response response =
      net::respond(key, *challenge, {.protection = net::protection_for(socket.fd(), encryption)});
  socket.write(response);
  const auto answer = await_message<net::Answer>(socket, timeout);
  if (!answer || answer->status != net::HandshakeStatus::accepted ||
      !net::is_authentic(key, *challenge, response, *answer)) {
    return {};
  }
  return net::open_session(net::Role::dialer, socket.take(), key, *challenge, response, *answer);
}

void deliver_notice(RendezvousPoint& point, const net::Key& key, Encryption encryption,
                    const std::string& notice) {
  const Instant deadline = Clock::now() + kFailureNoticeTime;
  const auto time_left = [&] { return std::chrono::ceil<Milliseconds>(deadline - Clock::now()); };
  // If this process served the rendezvous, another takes a moment to claim it.
  for (; Clock::now() < deadline; std::this_thread::sleep_for(kBetweenNotices)) {
    const std::vector<net::Endpoint> endpoints = point.server();
    for (const net::Endpoint& endpoint : endpoints) {
      net::SocketResult result = net::start_connecting(endpoint);
      if (!result.socket) continue;
      net::Session session = shake_hands(net::HandshakeSocket(std::move(result.socket)), key,
                                         encryption, time_left() / std::ssize(endpoints));
      if (!session) continue;
      net::HandshakeSocket socket(net::MessageLink::send_once(std::move(session), notice));
      // A server forgets a meeting at which no one waits, so this stays until the reply begins.
      if (await_message<std::uint32_t>(socket, time_left())) return;
    }
  }
}

}  // namespace

void send_failure_notice(const Settings& settings, const Error& error, const Log& log) noexcept {
  if (settings.rendezvous.empty() || settings.join || settings.size == 1) return;
  try {
    log.write(LogLevel::debug, "telling the other ranks of a failure at " + settings.rendezvous);
    RendezvousRequest request{.info = own_info(settings.rank, settings.size, {}),
                              .remaining_ms = kFailureNoticeTime.count(),
                              .failure = error.what()};
    request.info.contact.domain = local_domain();
    const auto point = settings.announced
                           ? RendezvousPoint::open(*settings.announced, settings.network_interface)
                           : RendezvousPoint::open(parse_rendezvous(settings.rendezvous).front(),
                                                   settings.network_interface);
    deliver_notice(*point, net::Key(settings.secret), settings.encryption, wire::encode(request));
  } catch (...) {  // NOLINT(bugprone-empty-catch): the others then name this rank at the time-out.
  }
}

}  // namespace collectives::bootstrap

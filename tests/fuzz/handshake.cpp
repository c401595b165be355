// Either end of the handshake, against a stranger or against one who knows the secret.
#include <sys/socket.h>

#include "harness.hpp"
#include "net/acceptor.hpp"
#include "net/dialer.hpp"
#include "net/inquiry_keys.hpp"

namespace collectives::fuzz {
namespace {

constexpr std::string_view kSecret = "the handshake's secret";

struct Counterpart {
  bool dials = false;
  bool signs = false;  ///< It puts the right signature in place of the input's.
  std::uint8_t piece = 0;

  static auto fields(auto& self) { return std::tie(self.dials, self.signs, self.piece); }
};

void trickle(net::EventLoop& loop, const Descriptor& socket, std::string_view bytes,
             std::uint8_t wish) {
  const std::size_t piece = piece_bytes(wish, bytes.size());
  for (Input stream(bytes); !stream.empty(); turn(loop)) write_some(socket, stream.bytes(piece));
}

bool call_acceptor(const Counterpart& caller, Input& input) {
  net::EventLoop loop;
  const net::Key key(kSecret);
  Listening listening;
  std::optional<net::Purpose> delivered;
  const net::Acceptor acceptor(
      loop, key, std::move(listening.sockets),
      [&](const net::Purpose& purpose) {
        require(caller.signs, "a stranger's purpose is never looked at");
        return purpose.to == 0 ? net::HandshakeStatus::accepted
                               : net::HandshakeStatus::wrong_listener;
      },
      [&](const net::Purpose& purpose, net::Session) { delivered = purpose; });

  const Descriptor socket = net::start_connecting(listening.endpoint).socket;
  turn(loop);
  const net::Challenge challenge = wire::decode<net::Challenge>(read_waiting(socket)).value();
  std::optional<net::Purpose> deserved;
  std::string bytes;
  if (caller.signs) {
    auto response = input.take<net::Response>();
    // An inquirer proves another key than a member.
    const net::Key proved = net::keys_for(response.purpose, socket.get(), key).front();
    response.signature = proved.sign(net::transcript(challenge, response));
    if (response.magic == net::kMagic && response.purpose.to == 0) deserved = response.purpose;
    bytes = wire::encode(response);
  }
  trickle(loop, socket, bytes.append(input.rest()), caller.piece);
  shutdown(socket.get(), SHUT_WR);
  turn(loop);
  require(delivered == deserved, "just those who prove the secret are let in");
  return delivered.has_value();
}

bool answer_dial(const Counterpart& listener, Input& input) {
  net::EventLoop loop;
  const net::Key key(kSecret);
  const Listening listening;
  std::optional<net::DialResult> result;
  const net::Dialer dial(loop, key, {listening.endpoint}, {},
                         [&](net::DialResult outcome) { result = std::move(outcome); });
  turn(loop);

  const Descriptor socket = net::accept_from(listening.sockets.front()).socket;
  const std::string_view opening = input.bytes(wire::encode(net::Challenge{}).size());
  trickle(loop, socket, opening, listener.piece);
  bool deserved = false;
  std::string bytes;
  if (const auto response = wire::decode<net::Response>(read_waiting(socket));
      response && listener.signs) {
    const net::Challenge challenge = wire::decode<net::Challenge>(opening).value();
    auto answer = input.take<net::Answer>();
    answer.signature = key.sign(net::transcript(challenge, *response, answer));
    deserved = answer.status == net::HandshakeStatus::accepted;
    bytes = wire::encode(answer);
  }
  trickle(loop, socket, bytes.append(input.rest()), listener.piece);
  shutdown(socket.get(), SHUT_WR);
  turn(loop);
  const bool connected = result && result->status == net::DialResult::Status::connected;
  require(connected == deserved, "a dial connects just to those who prove the secret");
  return connected;
}

bool feed_handshake(std::string_view bytes) {
  Input input(bytes);
  const auto counterpart = input.take<Counterpart>();
  return counterpart.dials ? call_acceptor(counterpart, input) : answer_dial(counterpart, input);
}

std::vector<std::string> handshake_seeds() {
  return {wire::encode(Counterpart{true, true, 255}) + wire::encode(net::Response{}),
          wire::encode(Counterpart{false, true, 3}) + wire::encode(net::Challenge{}) +
              wire::encode(net::Answer{})};
}

}  // namespace

const Parser kHandshake{"handshake", feed_handshake, handshake_seeds};

}  // namespace collectives::fuzz

#include "net/acceptor.hpp"

#include <algorithm>

#include "net/inquiry_keys.hpp"
#include "net/sockets.hpp"

namespace collectives::net {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t kMostUnexpected = 64;

// A peer that takes longer is dropped like any other client, and dials again.
constexpr auto kHandshakeTime = 30s;
constexpr auto kHandshakeTimeWhenFull = 1s;

constexpr auto kPause = 10ms;

}  // namespace

Acceptor::Acceptor(EventLoop& loop, const Key& key, std::vector<Descriptor> listeners,
                   Decide decide, Deliver deliver, Encryption encryption)
    : loop_(loop),
      key_(key),
      listeners_(std::move(listeners)),
      decide_(std::move(decide)),
      deliver_(std::move(deliver)),
      encryption_(encryption),
      resume_(loop) {
  listen();
}

void Acceptor::listen() {
  for (const Descriptor& listener : listeners_) {
    watches_.emplace_back(loop_, listener.get(), [this, &listener] { accept(listener); });
  }
}

void Acceptor::pause() {
  watches_.clear();
  resume_.set(kPause, [this] { listen(); });
}

bool Acceptor::is_full() const { return handshakes_.size() >= peers_ + kMostUnexpected; }

void Acceptor::accept(const Descriptor& listener) {
  if (is_full()) return make_room();
  const std::size_t before = handshakes_.size();
  try {
    while (!is_full() && accept_one(listener)) {
    }
  } catch (const Error&) {
    // The kernel reports a lack of descriptors before it looks whether anyone else is connecting.
    if (handshakes_.size() > before) return;
    if (!handshakes_.empty()) return make_room();
    pause();
    throw;
  }
}

bool Acceptor::accept_one(const Descriptor& listener) {
  Descriptor socket = accept_from(listener).socket;
  if (!socket) return false;
  const auto handshake = handshakes_.emplace(handshakes_.end(), loop_, std::move(socket));
  handshake->timer.set(kHandshakeTime, [this, handshake] { handshakes_.erase(handshake); });
  handshake->watch.emplace(loop_, handshake->socket.fd(),
                           [this, handshake] { on_readable(handshake); });
  handshake->socket.write(handshake->challenge);
  return true;
}

void Acceptor::make_room() {
  if (Clock::now() - handshakes_.front().since > kHandshakeTimeWhenFull) {
    handshakes_.pop_front();
  } else {
    pause();
  }
}

void Acceptor::on_readable(Handshakes::iterator handshake) {
  const auto response = handshake->socket.read<Response>();
  if (!response && handshake->socket.error() == 0) return;

  Session accepted;
  if (response && response->magic == kMagic) {
    const Challenge& challenge = handshake->challenge;
    HandshakeSocket& socket = handshake->socket;
    handshake->watch.reset();
    const auto keys = keys_for(response->purpose, socket.fd(), key_);
    const auto key = std::ranges::find_if(keys, [&](const Key& one) {
      return one.verify(transcript(challenge, *response), response->signature);
    });
    Answer answer{HandshakeStatus::wrong_secret};
    if (key != keys.end()) {
      answer.status = decide_(response->purpose);
      answer.protection = std::clamp(response->protection, protection_for(socket.fd(), encryption_),
                                     Protection::encrypted);
      answer.signature = key->sign(transcript(challenge, *response, answer));
    }
    socket.write(answer);
    if (answer.status == HandshakeStatus::accepted) {
      accepted = open_session(Role::acceptor, socket.take(), *key, challenge, *response, answer);
    }
  }
  handshakes_.erase(handshake);
  if (accepted) deliver_(response->purpose, std::move(accepted));
}

}  // namespace collectives::net

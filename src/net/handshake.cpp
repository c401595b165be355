#include "net/handshake.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>

#include "net/sockets.hpp"

namespace collectives::net {

std::string transcript(const Challenge& challenge, const Response& response) {
  Response unsigned_response = response;
  unsigned_response.signature = {};
  return wire::encode(challenge) + wire::encode(unsigned_response);
}

std::string transcript(const Challenge& challenge, const Response& response, const Answer& answer) {
  return transcript(challenge, response) + wire::encode(Answer{answer.status, answer.protection});
}

Response respond(const Key& key, const Challenge& challenge, Response wishes) {
  wishes.nonce = random_digest();
  wishes.signature = key.sign(transcript(challenge, wishes));
  return wishes;
}

bool is_authentic(const Key& key, const Challenge& challenge, const Response& response,
                  const Answer& answer) {
  return key.verify(transcript(challenge, response, answer), answer.signature);
}

Protection protection_for(int socket, Encryption encryption) {
  const std::optional<Endpoint> peer = Endpoint::peer_of(socket);
  if (peer && peer->family() == AF_UNIX) return Protection::none;
  const bool encrypts = encryption == Encryption::always ||
                        (encryption == Encryption::automatic && (!peer || is_public(*peer)));
  return encrypts ? Protection::encrypted : Protection::checked;
}

Session open_session(Role role, Descriptor socket, const Key& key, const Challenge& challenge,
                     const Response& response, const Answer& answer) {
  Session session{std::move(socket), answer.protection, response.resumption};
  if (session.protection != Protection::encrypted) return session;
  const std::string handshake = transcript(challenge, response, answer);
  session.send_key = digest_of(key.derive("from the dialer " + handshake));
  session.receive_key = digest_of(key.derive("from the acceptor " + handshake));
  if (role == Role::acceptor) std::swap(session.send_key, session.receive_key);
  return session;
}

bool HandshakeSocket::connected() const { return Endpoint::peer_of(socket_.get()).has_value(); }

bool HandshakeSocket::fill(std::size_t size) {
  std::string rest(size - bytes_.size(), '\0');
  const ssize_t read = TEMP_FAILURE_RETRY(recv(socket_.get(), rest.data(), rest.size(), 0));
  if (read > 0) {
    bytes_.append(rest, 0, static_cast<std::size_t>(read));
  } else if (read == 0) {
    error_ = ECONNRESET;
  } else if (errno != EAGAIN) {
    error_ = errno;
  }
  return bytes_.size() == size;
}

void HandshakeSocket::write_bytes(std::string_view bytes) {
  if (TEMP_FAILURE_RETRY(send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL)) !=
      static_cast<ssize_t>(bytes.size())) {
    error_ = ECONNRESET;
  }
}

}  // namespace collectives::net

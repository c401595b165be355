// The mutual challenge and response that opens every connection:
//
//   acceptor -> dialer   Challenge   magic, protocol version, a nonce
//   dialer -> acceptor   Response    what it wants, a nonce, a signature of all so far
//   acceptor -> dialer   Answer      a status, the protection, a signature of all so far
//
// The dialer proves itself first, so whoever else connects gets nothing to guess the secret
// from. Each message has a fixed length, and nothing is read beyond it.
#pragma once

#include <collectives/descriptor.hpp>

#include <tuple>

#include "base/encryption.hpp"
#include "base/wire.hpp"
#include "net/session.hpp"

namespace collectives::net {

/// Grows with any change to what processes say to each other, in sockets or in shared memory.
inline constexpr std::uint32_t kProtocolVersion = 4;

inline constexpr std::uint64_t kMagic = 0x5456'4345'4c4c'4f43;  // "COLLECVT"

/// What a connection is for. All zero: the rendezvous.
struct Purpose {
  Digest job{};
  MemberId from = 0;
  MemberId to = 0;
  std::uint64_t group = 0;
  std::uint64_t channel = 0;  ///< 0: the control link.

  friend bool operator==(const Purpose&, const Purpose&) = default;
  static auto fields(auto& self) {
    return std::tie(self.job, self.from, self.to, self.group, self.channel);
  }
};

/// At the rendezvous, to join the job of whoever serves it.
inline constexpr Purpose kToJoin{.channel = 1};

/// At the member that the rendezvous has referred a newcomer to.
constexpr Purpose to_be_fed_by(const Digest& job, MemberId member) {
  return {.job = job, .from = -1, .to = member, .channel = kToJoin.channel};
}

enum class HandshakeStatus : std::uint8_t {
  accepted,
  wrong_secret,
  wrong_listener,  ///< Another job or another member listens here.
  duplicate,       ///< The acceptor has dialled for the same purpose, and that connection wins.
  group_closed,
  evicted,  ///< The dialer is a former member.
};

struct Challenge {
  std::uint64_t magic = kMagic;
  std::uint32_t version = kProtocolVersion;
  Digest nonce{};

  static auto fields(auto& self) { return std::tie(self.magic, self.version, self.nonce); }
};

struct Response {
  std::uint64_t magic = kMagic;
  Purpose purpose{};
  Resumption resumption{};
  Protection protection = Protection::none;  ///< The least that the dialer wants.
  Digest nonce{};
  Digest signature{};

  static auto fields(auto& self) {
    return std::tie(self.magic, self.purpose, self.resumption, self.protection, self.nonce,
                    self.signature);
  }
};

struct Answer {
  HandshakeStatus status = HandshakeStatus::accepted;
  Protection protection = Protection::none;
  Digest signature{};

  static auto fields(auto& self) { return std::tie(self.status, self.protection, self.signature); }
};

/// What the dialer signs.
std::string transcript(const Challenge& challenge, const Response& response);

/// What the acceptor signs. It is longer, so neither signature can stand for the other.
std::string transcript(const Challenge& challenge, const Response& response, const Answer& answer);

/// The dialer's half: `wishes` with a nonce and a signature. The challenge has this library's magic
/// and version.
Response respond(const Key& key, const Challenge& challenge, Response wishes);

/// Whether the acceptor has proved the secret too.
bool is_authentic(const Key& key, const Challenge& challenge, const Response& response,
                  const Answer& answer);

/// What this end wants for a socket that is connected.
Protection protection_for(int socket, Encryption encryption);

enum class Role { dialer, acceptor };

/// The keys follow from the secret and from both nonces.
Session open_session(Role role, Descriptor socket, const Key& key, const Challenge& challenge,
                     const Response& response, const Answer& answer);

/// A socket during its handshake.
class HandshakeSocket {
 public:
  explicit HandshakeSocket(Descriptor socket) : socket_(std::move(socket)) {}

  /// Empty until all of it has come.
  template <typename Message>
  std::optional<Message> read() {
    if (!fill(wire::encode(Message{}).size())) return {};
    return wire::decode<Message>(std::exchange(bytes_, {}));
  }

  /// A new socket has room for any message of a few KiB.
  template <typename Message>
  void write(const Message& message) {
    write_bytes(wire::encode(message));
  }

  /// The errno value that ended the connection, or 0.
  [[nodiscard]] int error() const { return error_; }
  [[nodiscard]] bool connected() const;
  [[nodiscard]] int fd() const { return socket_.get(); }
  Descriptor take() { return std::move(socket_); }

 private:
  bool fill(std::size_t size);
  void write_bytes(std::string_view bytes);

  Descriptor socket_;
  std::string bytes_;
  int error_ = 0;
};

}  // namespace collectives::net

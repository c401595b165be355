// The TCP transport's framing, by any mix of its ways to receive, against a plain reading of the
// same stream.
#include "harness.hpp"
#include "tcp/message_stream.hpp"

namespace collectives::fuzz {
namespace {

/// What the receiver does with each message in turn, by two bits of the input each.
enum class Way { peek, receive, receive_another, read_ahead };

/// Gives out one socket.
class OneSocket final : public ChannelContext {
 public:
  explicit OneSocket(Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] std::span<const MemberId> members() const override { return {}; }
  [[nodiscard]] Peer self() const override { return 0; }
  [[nodiscard]] std::uint64_t channel_id() const override { return 0; }
  [[nodiscard]] std::string_view address_of(Peer /*peer*/) const override { return {}; }
  Descriptor connect(Peer /*peer*/, SocketKind /*kind*/, std::uint8_t /*number*/) override {
    return std::move(socket_);
  }
  void report_broken(Peer /*peer*/, std::string_view /*reason*/) override {}

 private:
  Descriptor socket_;
};

class StreamReader {
 public:
  StreamReader(std::pair<Descriptor, Descriptor> sockets, std::string_view bytes, std::size_t piece)
      : context_(std::move(sockets.first)),
        stream_(context_.open_stream(1, 0)),
        far_(std::move(sockets.second)),
        unsent_(bytes),
        piece_(piece) {}

  /// The next message's payload, or nothing if the stream fails first.
  std::optional<std::string> read(Way way, const Envelope& expected) {
    Envelope found;
    if (way == Way::read_ahead) stream_.read_ahead();
    if (way == Way::receive && expected.bytes <= tcp::kWindowBytes) {
      const auto payload = std::make_unique_for_overwrite<std::byte[]>(expected.bytes);
      if (!finish([&] { return stream_.receive(expected, payload.get(), found); })) return {};
      require(found == expected, "receive() finds the envelope that was sent");
      return std::string(reinterpret_cast<const char*>(payload.get()), expected.bytes);
    }
    if (way == Way::receive_another) {
      const Envelope another{~expected.stamp, expected.bytes};
      if (!finish([&] { return stream_.receive(another, nullptr, found); })) return {};
    }
    const std::byte* data = nullptr;
    if (!finish([&] { return stream_.peek(found, data); })) return {};
    require(found == expected, "peek() finds the envelope that was sent");
    require(reinterpret_cast<std::uintptr_t>(data) % 8 == 0, "a lent payload is aligned");
    std::string payload(reinterpret_cast<const char*>(data), found.bytes);
    stream_.release();
    return payload;
  }

 private:
  template <typename Attempt>
  bool finish(Attempt attempt) {
    while (attempt() != Progress::done) {
      if (!stream_.fault(Direction::receive).empty()) return false;
      if (unsent_.empty()) {
        far_ = {};
      } else {
        unsent_.remove_prefix(write_some(far_, unsent_.substr(0, piece_)));
      }
    }
    return true;
  }

  OneSocket context_;
  tcp::MessageStream stream_;
  Descriptor far_;
  std::string_view unsent_;
  std::size_t piece_;
};

std::size_t padding_before(std::size_t payload_bytes) { return payload_bytes < 4096 ? 0 : 48; }

bool feed_tcp_stream(std::string_view bytes) {
  Input input(bytes);
  const std::size_t piece = piece_bytes(input.take<std::uint8_t>(), bytes.size());
  auto ways = input.take<std::uint16_t>();
  const std::string_view sent = input.rest();

  StreamReader reader(socket_pair(), sent, piece);
  Input plain(sent);
  for (std::size_t offset = 0;; ways = std::rotr(ways, 2)) {
    const Envelope envelope{plain.take<std::uint64_t>(), plain.take<std::size_t>()};
    const std::size_t length = sizeof envelope + padding_before(envelope.bytes) + envelope.bytes;
    const bool is_whole = envelope.bytes <= tcp::kWindowBytes && offset + length <= sent.size();
    const auto payload = reader.read(static_cast<Way>(ways & 3), envelope);
    require(payload.has_value() == is_whole, "every whole message is received, and nothing else");
    if (!payload) return offset != 0;
    plain.bytes(padding_before(envelope.bytes));
    require(*payload == plain.bytes(envelope.bytes), "a payload is the one that was sent");
    offset += length;
  }
}

std::vector<std::string> tcp_stream_seeds() {
  const auto framed = [](std::size_t bytes) {
    return wire::encode(std::uint64_t{7}) + wire::encode(bytes) +
           std::string(padding_before(bytes), 0) + std::string(bytes, 'm');
  };
  return {"\x02\xe4\x1b" + framed(3) + framed(0) + framed(64) + framed(9),
          "\xff\x1b\xe4" + framed(5) + framed(17'000) + framed(17'001) + framed(8)};
}

}  // namespace

const Parser kTcpStream{"tcp_stream", feed_tcp_stream, tcp_stream_seeds};

}  // namespace collectives::fuzz

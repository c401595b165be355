// A resumable stream whose peer has proved the secret, and then sends any records or any bytes.
#include "net/resumable_stream.hpp"

#include "harness.hpp"

namespace collectives::fuzz {
namespace {

enum class Step : std::uint8_t { data, note, raw_bytes, write, reconnect };

bool feed_resumable_stream(std::string_view bytes) {
  Input input(bytes);
  net::ResumableStream stream;
  std::optional<net::RecordSocket> peer;
  const auto reconnect = [&] {
    auto [near, far] = socket_pair();
    stream.resume({std::move(near), net::Protection::checked});
    peer.emplace(net::Session{std::move(far), net::Protection::checked});
  };
  reconnect();

  std::string sent;
  std::string received;
  bool may_have_gaps = false;
  for (int steps = 0; steps < 64 && peer && !input.empty(); ++steps) {
    const auto step = input.take<Step>();
    const std::string_view text = input.counted_bytes().substr(0, 2000);
    const net::Bytes payload = std::as_bytes(std::span(text));
    if (step == Step::data && !text.empty()) {
      peer->queue(net::RecordSocket::Kind::data, payload);
      sent += text;
    } else if (step == Step::note && !text.empty()) {
      peer->queue(net::RecordSocket::Kind::note, payload);
    } else if (step == Step::raw_bytes) {
      send(peer->fd(), text.data(), text.size(), MSG_NOSIGNAL);
    } else if (step == Step::write) {
      stream.write({}, payload, /*lasts=*/false);
    } else if (step == Step::reconnect) {
      may_have_gaps |= received != sent;
      reconnect();
    }
    peer->flush();
    stream.serve(net::ResumableStream::Visit::routine);
    std::array<char, 4096> room{};
    received.append(room.data(), stream.read(std::as_writable_bytes(std::span(room))));
  }
  require(may_have_gaps || sent.starts_with(received), "only the peer's data is delivered");
  return !received.empty();
}

std::vector<std::string> resumable_stream_seeds() {
  const auto step = [](Step kind, const std::string& text) {
    return wire::encode(kind) + counted(text);
  };
  const auto note = [&](std::uint64_t received) {
    return step(Step::note,
                wire::encode(std::array<std::uint64_t, 4>{7, received, received, UINT64_MAX}));
  };
  return {note(0) + step(Step::data, "first") + step(Step::write, "reply") + note(2) +
          step(Step::reconnect, "") + note(3) + step(Step::data, "second") +
          step(Step::raw_bytes, "junk")};
}

}  // namespace

const Parser kResumableStream{"resumable_stream", feed_resumable_stream, resumable_stream_seeds};

}  // namespace collectives::fuzz

// The framing of control links, against a plain reading of the same stream.
#include "net/message_link.hpp"

#include "harness.hpp"

namespace collectives::fuzz {
namespace {

std::vector<std::string> whole_messages(std::string_view stream) {
  std::vector<std::string> messages;
  wire::Reader reader(stream);
  for (std::string message; reader.get(message);) messages.push_back(message);
  return messages;
}

bool feed_message_link(std::string_view bytes) {
  Input input(bytes);
  const std::size_t piece = piece_bytes(input.take<std::uint8_t>(), bytes.size());
  const auto most_messages = input.take<std::uint8_t>();  // Then the handler destroys the link.
  const std::string_view stream = input.rest();

  net::EventLoop loop;
  auto [near, far] = socket_pair();
  std::vector<std::string> messages;
  std::optional<net::MessageLink> link;
  link.emplace(
      loop, net::Session{std::move(near)},
      [&](std::string_view message) {
        messages.emplace_back(message);
        if (messages.size() > most_messages) link.reset();
      },
      [&] { link.reset(); });
  for (std::string_view rest = stream; link && !rest.empty(); turn(loop)) {
    rest.remove_prefix(write_some(far, rest.substr(0, piece)));
  }
  far = {};
  loop.run_until([&] { return !link; });

  std::vector<std::string> expected = whole_messages(stream);
  expected.resize(std::min<std::size_t>(expected.size(), most_messages + 1));
  require(messages == expected, "every whole message is delivered, and nothing else");
  return !messages.empty();
}

std::vector<std::string> message_link_seeds() {
  const auto framed = [](std::size_t bytes) { return wire::encode(std::string(bytes, 'm')); };
  return {"\x01\xff" + framed(5) + framed(0) + framed(40), "\xff\x01" + framed(20'000) + framed(1)};
}

}  // namespace

const Parser kMessageLink{"message_link", feed_message_link, message_link_seeds};

}  // namespace collectives::fuzz

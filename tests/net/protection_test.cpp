#include <gtest/gtest.h>

#include <array>

#include "net/handshake.hpp"
#include "net/record_socket.hpp"
#include "net/sockets.hpp"

namespace collectives::testing {
namespace {

std::pair<Descriptor, Descriptor> joined_sockets() {
  std::array<int, 2> pair{};
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.data()), 0);
  return {Descriptor(pair[0]), Descriptor(pair[1])};
}

class Records : public ::testing::TestWithParam<net::Protection> {
 protected:
  static std::string on_the_wire(const std::vector<std::string>& payloads) {
    auto [near, far] = joined_sockets();
    net::RecordSocket socket({std::move(near), GetParam()});
    for (const std::string& payload : payloads) {
      socket.queue(net::RecordSocket::Kind::data, std::as_bytes(std::span(payload)));
    }
    EXPECT_TRUE(socket.flush());
    std::string bytes(1 << 17, '\0');
    bytes.resize(static_cast<std::size_t>(recv(far.get(), bytes.data(), bytes.size(), 0)));
    return bytes;
  }

  /// The payloads, and "!" for damage.
  static std::string delivered(const std::string& bytes) {
    auto [near, far] = joined_sockets();
    send(far.get(), bytes.data(), bytes.size(), 0);
    net::RecordSocket socket({std::move(near), GetParam()});
    socket.fill();
    std::string text;
    while (const auto segment = socket.next()) {
      text.append(reinterpret_cast<const char*>(segment->payload.data()), segment->payload.size());
    }
    return socket.is_damaged() ? text + "!" : text;
  }
};

INSTANTIATE_TEST_SUITE_P(Either, Records,
                         ::testing::Values(net::Protection::checked, net::Protection::encrypted));

TEST_P(Records, EveryFlippedBitIsFoundAtOnceAndNothingOfItsRecordIsDelivered) {
  const std::string sound = on_the_wire({"first", "other"});
  EXPECT_EQ(delivered(sound), "firstother");
  for (std::size_t bit = 0; bit < 8 * sound.size(); ++bit) {
    std::string damaged = sound;
    damaged[bit / 8] = static_cast<char>(damaged[bit / 8] ^ 1 << bit % 8);
    EXPECT_EQ(delivered(damaged), bit / 8 < sound.size() / 2 ? "!" : "first!") << "bit " << bit;
  }
}

TEST_P(Records, OneThatIsDroppedOrRepeatedIsFound) {
  const std::string both = on_the_wire({"first", "other"});
  const std::string first = both.substr(0, both.size() / 2);
  EXPECT_EQ(delivered(both.substr(first.size())), "!");
  EXPECT_EQ(delivered(first + first), "first!");
}

TEST_P(Records, ReadInPlaceALongOneIsDeliveredUpToItsFirstDamagedSegment) {
  constexpr std::size_t kSegment = net::RecordSocket::kSegmentBytes;
  std::string payload(5 * kSegment + 100, '\0');
  for (std::size_t at = 0; at < payload.size(); ++at) payload[at] = static_cast<char>(at % 251);
  const std::string sound = on_the_wire({payload});
  for (std::size_t damaged = 0; damaged <= 6; ++damaged) {
    std::string bytes = sound;
    const std::size_t sound_bytes = std::min(damaged * kSegment, payload.size());
    if (damaged < 6) ++bytes[bytes.size() - payload.size() + sound_bytes + 50];

    auto [near, far] = joined_sockets();
    send(far.get(), bytes.data(), bytes.size(), 0);
    net::RecordSocket socket({std::move(near), GetParam()});
    socket.fill();
    EXPECT_FALSE(socket.next());
    EXPECT_FALSE(socket.can_read_into(kSegment - 1));
    std::string text;
    std::string room(2 * kSegment + 1, '\0');
    while (socket.can_read_into(room.size())) {
      text.append(room, 0, socket.read_into(std::as_writable_bytes(std::span(room))).value_or(0));
      while (const auto segment = socket.next()) {
        text.append(reinterpret_cast<const char*>(segment->payload.data()),
                    segment->payload.size());
      }
    }
    EXPECT_TRUE(text == payload.substr(0, sound_bytes)) << "segment " << damaged;
    EXPECT_EQ(socket.is_damaged(), damaged < 6);
  }
}

TEST(Ciphers, BothEndsTakeANewKeyAtTheSameSegment) {
  const net::Digest key = net::digest_of("key");
  net::Cipher sealer(key);
  const std::array<std::byte, 8> header{};
  std::array<std::byte, 8 + net::Cipher::kTagBytes> record{};
  const auto opens = [&](net::Cipher& opener, std::uint64_t number) {
    auto copy = record;
    return opener.open(number, header, std::span(copy).first(8), &copy[8]);
  };
  sealer.seal(net::Cipher::kSegmentsPerKey, header, header, record.data(), &record[8]);
  net::Cipher opener(key);
  EXPECT_TRUE(opens(opener, net::Cipher::kSegmentsPerKey));

  sealer.seal(net::Cipher::kSegmentsPerKey + 1, header, header, record.data(), &record[8]);
  net::Cipher with_first_key(key);
  EXPECT_TRUE(opens(opener, net::Cipher::kSegmentsPerKey + 1));
  EXPECT_FALSE(opens(with_first_key, net::Cipher::kSegmentsPerKey + 1));
}

TEST(Sessions, EachDirectionOfEachConnectionHasAKeyOfItsOwn) {
  const net::Key key("secret");
  const net::Answer answer{.protection = net::Protection::encrypted};
  const net::Response response = net::respond(key, {}, {});
  const net::Session dialer = open_session(net::Role::dialer, {}, key, {}, response, answer);
  const net::Session acceptor = open_session(net::Role::acceptor, {}, key, {}, response, answer);
  EXPECT_EQ(dialer.send_key, acceptor.receive_key);
  EXPECT_EQ(dialer.receive_key, acceptor.send_key);
  EXPECT_NE(dialer.send_key, dialer.receive_key);
  EXPECT_NE(
      dialer.send_key,
      open_session(net::Role::dialer, {}, key, {}, net::respond(key, {}, {}), answer).send_key);
  EXPECT_NE(dialer.send_key,
            open_session(net::Role::dialer, {}, net::Key("other"), {}, response, answer).send_key);
}

TEST(Sessions, TheProtectionCannotBeLoweredOnTheWay) {
  const net::Key key("secret");
  net::Response response = net::respond(key, {}, {.protection = net::Protection::encrypted});
  net::Answer answer{.protection = net::Protection::encrypted};
  answer.signature = key.sign(transcript({}, response, answer));
  EXPECT_TRUE(is_authentic(key, {}, response, answer));
  answer.protection = net::Protection::checked;
  EXPECT_FALSE(is_authentic(key, {}, response, answer));
  response.protection = net::Protection::checked;
  EXPECT_FALSE(key.verify(transcript({}, response), response.signature));
}

// It only compares addresses, and sends nothing.
TEST(Addresses, OnlyThoseOutsideThePrivateRangesArePublic) {
  const auto is_public = [](const char* text) {
    return net::is_public(net::Endpoint::resolve(text, 0).at(0));
  };
  for (const char* text :
       {"10.255.0.1", "100.64.0.0", "100.127.255.255", "127.0.0.2", "169.254.1.1", "172.16.0.1",
        "172.31.9.9", "192.168.0.1", "::1", "fd77::1", "fc00::1"}) {
    EXPECT_FALSE(is_public(text)) << text;
  }
  for (const char* text : {"11.0.0.1", "100.63.255.255", "100.128.0.0", "172.15.0.1", "172.32.0.1",
                           "192.169.0.1", "2001:db8:77::1", "fe00::1"}) {
    EXPECT_TRUE(is_public(text)) << text;
  }
}

}  // namespace
}  // namespace collectives::testing

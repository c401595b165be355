// What a link of UCX does beyond the contract.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "runtime/ucx_loader.hpp"
#include "support/processes.hpp"
#include "support/ucx.hpp"
#include "tcp/tcp.hpp"
#include "ucx/protocol.hpp"
#include "wiring.hpp"

namespace {
thread_local int long_allocations = 0;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void* __libc_malloc(std::size_t size);

/// UCX's allocations come here too.
extern "C" [[gnu::visibility("default")]] void* malloc(std::size_t size) noexcept {
  if (size >= 8192) ++long_allocations;
  return __libc_malloc(size);
}

namespace collectives::testing {
namespace {

std::unique_ptr<Transport> ucx_over(const std::string& fabric, const ucx::Setup& setup = {}) {
  confine_ucx_to(fabric);
  return runtime::make_ucx_transport(setup);
}

/// One on which a link behaves as between hosts.
std::string far_fabric() { return tests_ucx_on_verbs() ? "ucx_verbs" : "ucx_sysv"; }

struct NoSleep final : Sleeper {
  void until_readable(int /*fd*/) override {}
  void until_writable(int /*fd*/) override {}
  void at_most(std::chrono::microseconds /*time*/) override {}
};

/// May change a frame, and says whether to pass it on.
using Tamper = std::function<bool(ucx::Frame&)>;

/// One end of a channel of two, whose socket leads to the test.
struct RelayedEnd final : ChannelContext {
  explicit RelayedEnd(Peer place) : peer(place) {
    std::array<int, 2> pair{};
    socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair.data());
    inner = Descriptor(pair[0]);
    inner_fd = pair[0];
    outer = Descriptor(pair[1]);
  }

  [[nodiscard]] std::span<const MemberId> members() const override { return both; }
  [[nodiscard]] Peer self() const override { return peer; }
  [[nodiscard]] std::uint64_t channel_id() const override { return 1; }
  [[nodiscard]] std::string_view address_of(Peer /*peer*/) const override { return {}; }
  Descriptor connect(Peer /*peer*/, SocketKind /*kind*/, std::uint8_t /*number*/) override {
    return std::move(inner);
  }
  void report_broken(Peer /*peer*/, std::string_view /*reason*/) override { is_broken = true; }

  void relay_to(const RelayedEnd& other, const Tamper& tamper) const {
    for (ucx::Frame frame; recv(outer.get(), &frame, sizeof frame, 0) == sizeof frame;) {
      std::string payload(frame.bytes, 0);  // It was written together with its head.
      if (!payload.empty()) recv(outer.get(), payload.data(), payload.size(), 0);
      if (!tamper(frame)) continue;
      send(other.outer.get(), &frame, sizeof frame, MSG_NOSIGNAL);
      send(other.outer.get(), payload.data(), payload.size(), MSG_NOSIGNAL);
    }
  }

  /// A socket that is closed with bytes unread resets the other.
  void reset_socket() {
    send(inner_fd, "?", 1, MSG_NOSIGNAL);
    outer = Descriptor();
  }

  Peer peer;
  std::array<MemberId, 2> both{0, 1};
  Descriptor inner;
  Descriptor outer;
  int inner_fd;
  bool is_broken = false;
};

/// A link whose socket carries nothing, not even its end, except during relay() and send(). Through
/// shared memory, a message has arrived once its send is done.
class RelayedLink {
 public:
  explicit RelayedLink(bool spoils_key, const std::string& fabric = "ucx_shm")
      : spoils_key_(spoils_key), transport_(ucx_over(fabric)) {}
  ~RelayedLink() {
    from_.outer = Descriptor();
    to_.outer = Descriptor();
  }

  void tamper_with_messages(Tamper tamper) { tamper_ = std::move(tamper); }
  void reset_socket() {
    from_.reset_socket();
    to_.reset_socket();
  }
  [[nodiscard]] bool is_broken() const { return from_.is_broken || to_.is_broken; }

  void relay() {
    from_.relay_to(to_, [&](ucx::Frame& frame) {
      return frame.kind != ucx::Frame::Kind::message || tamper_(frame);
    });
    to_.relay_to(from_, [&](ucx::Frame& frame) {
      if (spoils_key_ && frame.kind == ucx::Frame::Kind::hello) {
        frame.word ^= 1;
        frame.own_hash = frame.hash();
      }
      return true;
    });
  }

  void send(const Outgoing& message) {
    wait_until([&] {
      receiver->read_ahead(0);
      relay();
      return sender->send(std::array{1}, message) == Progress::done;
    });
  }

  /// Makes many more attempts than a message that has arrived can need.
  bool receives(const Envelope& envelope) {
    std::vector<std::byte> data(envelope.bytes);
    Envelope found;
    Progress progress = Progress::blocked;
    for (int attempt = 0; attempt < 1000 && progress != Progress::done; ++attempt) {
      progress = receiver->receive(0, {envelope, data.data()}, found);
    }
    if (progress != Progress::done) receiver.reset();
    return progress == Progress::done;
  }

 private:
  bool spoils_key_;
  Tamper tamper_ = [](ucx::Frame& /*frame*/) { return true; };
  std::unique_ptr<Transport> transport_;
  RelayedEnd from_{0};
  RelayedEnd to_{1};

 public:
  std::unique_ptr<Channel> sender = transport_->open(from_);
  std::unique_ptr<Channel> receiver = transport_->open(to_);
};

constexpr Envelope kLong{7, std::size_t{256} << 10};

TEST(UcxLink, TakesOnlyMessagesWithTheKeyThatWentThroughTheAuthenticatedSocket) {
  const std::vector<std::byte> payload(kLong.bytes);
  for (const bool spoils_key : {false, true}) {
    RelayedLink link(spoils_key);
    link.send({kLong, payload.data()});
    EXPECT_EQ(link.receives(kLong), !spoils_key);
  }
}

TEST(UcxLink, WhatIsReadInPlaceAfterItsSenderGaveUpDoesNotCount) {
  for (const int protection : {PROT_READ, PROT_NONE}) {
    void* memory = mmap(nullptr, kLong.bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    Outgoing message{kLong, static_cast<const std::byte*>(memory)};
    RelayedLink link(false);
    link.send(message);
    ASSERT_TRUE(link.receives(kLong));

    message.may_wait = true;
    ASSERT_EQ(link.sender->send(std::array{1}, message), Progress::advanced);
    link.sender.reset();
    mprotect(memory, kLong.bytes, protection);
    EXPECT_FALSE(link.receives(kLong));
    munmap(memory, kLong.bytes);
  }
}

/// From 0 to 1, with neither end waiting for the other.
void pass_message(Channel& sender, Channel& receiver, std::vector<std::byte>& sent,
                  std::vector<std::byte>& received) {
  const Envelope envelope{7, sent.size()};
  ++reinterpret_cast<unsigned char&>(sent.back());
  bool is_sent = false;
  bool is_received = false;
  wait_until([&] {
    for (int attempt = 0; attempt < 100; ++attempt) {
      Envelope found;
      is_sent = is_sent || sender.send(std::array{1}, {envelope, sent.data()}) == Progress::done;
      is_received =
          is_received || receiver.receive(0, {envelope, received.data()}, found) == Progress::done;
    }
    return is_sent && is_received;
  });
  EXPECT_TRUE(sent == received);
}

void pass_message(Channel& sender, Channel& receiver, std::size_t bytes = kLong.bytes) {
  std::vector<std::byte> sent(bytes);
  std::vector<std::byte> received(bytes);
  pass_message(sender, receiver, sent, received);
}

TEST(UcxLink, SeveralLongSendsAreDoneBeforeAnyIsRead) {
  for (const bool lasts : {false, true}) {
    Wiring ends([] { return ucx_over(far_fabric()); }, 2);
    pass_message(ends[0], ends[1]);
    std::vector<std::vector<std::byte>> payloads;
    for (std::uint8_t number = 0; number < kWindowMessages; ++number) {
      std::vector<std::byte>& payload = payloads.emplace_back(kLong.bytes, std::byte{number});
      ASSERT_EQ(ends[0].send(std::array{1}, {kLong, payload.data(), {}, false, lasts}),
                Progress::done);
      if (!lasts) std::ranges::fill(payload, std::byte{0xff});
    }
    EXPECT_EQ(ends[0].flush(1), lasts ? Progress::blocked : Progress::done);

    for (std::uint8_t number = 0; number < kWindowMessages; ++number) {
      Envelope found;
      const std::byte* data = nullptr;
      ASSERT_TRUE(wait_until([&] { return ends[1].peek(0, found, data) == Progress::done; }));
      EXPECT_EQ(std::count(data, data + kLong.bytes, std::byte{number}), kLong.bytes);
      ends[1].release(0);
    }
    EXPECT_EQ(ends[0].flush(1), Progress::done);
  }
}

TEST(UcxLink, ARepeatedMessageNeedsNoNewBuffer) {
  Wiring ends([] { return ucx_over(far_fabric()); }, 2);
  for (const std::size_t bytes : {kLong.bytes, std::size_t{100'000}, std::size_t{20'000}}) {
    std::vector<std::byte> sent(bytes);
    std::vector<std::byte> received(bytes);
    const auto count_allocations = [&] {
      long_allocations = 0;
      for (int turn = 0; turn < 20; ++turn) pass_message(ends[0], ends[1], sent, received);
      return long_allocations;
    };
    count_allocations();
    // A pool may still grow now and then.
    EXPECT_LE(count_allocations(), 2) << bytes << " bytes";
  }
}

TEST(UcxLink, OutlivesAResetOfItsSocketAndStillEndsInOrder) {
  RelayedLink link(false, far_fabric());
  const std::vector<std::byte> payload(kLong.bytes);
  link.send({kLong, payload.data()});
  std::vector<std::byte> received(kLong.bytes);
  const auto receive = [&] {
    Envelope found;
    NoSleep sleeper;
    link.receiver->watch(0, Direction::receive, sleeper);
    return link.receiver->receive(0, {kLong, received.data()}, found) == Progress::done;
  };
  ASSERT_TRUE(wait_until(receive));

  link.reset_socket();
  for (int turn = 0; turn < 20; ++turn) pass_message(*link.sender, *link.receiver);
  link.send({kLong, payload.data()});
  link.sender.reset();
  EXPECT_TRUE(wait_until([&] { return receive() || link.is_broken(); }));
  EXPECT_FALSE(link.is_broken());
  EXPECT_TRUE(wait_until([&] { return !receive() && link.is_broken(); }));
}

TEST(UcxLink, IsBrokenIfAResetHasLostAMessage) {
  RelayedLink link(false, far_fabric());
  const std::array<std::byte, 8> payload{};
  link.tamper_with_messages([](ucx::Frame& /*frame*/) { return false; });
  link.send({{7, payload.size()}, payload.data()});
  const std::vector<std::byte> long_payload(kLong.bytes);
  link.send({kLong, long_payload.data()});
  link.reset_socket();
  EXPECT_TRUE(wait_until([&] {
    NoSleep sleeper;
    link.receiver->watch(0, Direction::receive, sleeper);
    return link.is_broken();
  }));
}

TEST(UcxLink, AMessageThatWasDamagedInTheSocketIsNeverDelivered) {
  RelayedLink link(false, far_fabric());
  // As if the payload had changed.
  link.tamper_with_messages([](ucx::Frame& frame) {
    frame.payload_hash ^= 1;
    frame.own_hash = frame.hash();
    return true;
  });
  const std::array<std::byte, 8> payload{};
  link.send({{7, payload.size()}, payload.data()});
  link.relay();
  EXPECT_FALSE(link.receives({7, payload.size()}));
}

/// Two ends that start on TCP, and what they have logged.
class UcxTrial : public ::testing::Test {
 protected:
  std::shared_ptr<Transport> transport_over(const std::string& fabric) {
    return ucx_over(fabric, {.fallback = tcp::make_tcp_transport(),
                             .log = [this](LogLevel /*level*/, std::string_view line) {
                               lines_.emplace_back(line);
                             }});
  }

  void use_until_both_have_logged(Wiring& ends) {
    wait_until([&] {
      pass_message(ends[0], ends[1], 1000);
      return lines_.size() == 2;
    });
    pass_message(ends[0], ends[1]);
    EXPECT_TRUE(ends.broken(0).empty() && ends.broken(1).empty());
  }

  static bool falls_back(const Wiring& ends) {
    return static_cast<ucx::ModuleTransport&>(ends.transport(0)).falls_back_with(1);
  }

  [[nodiscard]] const std::vector<std::string>& lines() const { return lines_; }

 private:
  std::vector<std::string> lines_;
};

TEST_F(UcxTrial, ALinkThatPassesMovesToUcx) {
  Wiring ends({transport_over(far_fabric()), transport_over(far_fabric())}, 1);
  use_until_both_have_logged(ends);
  EXPECT_THAT(lines(), ::testing::Each(::testing::HasSubstr("moves to ucx")));
  EXPECT_FALSE(falls_back(ends));

  // TCP would have copied it.
  const std::vector<std::byte> payload(kLong.bytes);
  ASSERT_EQ(ends[0].send(std::array{1}, {kLong, payload.data(), {}, false, true}), Progress::done);
  EXPECT_EQ(ends[0].flush(1), Progress::blocked);
  ends.close(0);
}

TEST_F(UcxTrial, ALinkThatUcxCannotMakeStaysOnTcpAndSaysWhy) {
  Wiring ends({transport_over(far_fabric()), transport_over("ucx_tcp")}, 1);
  use_until_both_have_logged(ends);
  EXPECT_THAT(lines(), ::testing::Each(::testing::ContainsRegex("on tcp.*UCX could not connect")));
  EXPECT_TRUE(falls_back(ends));
}

}  // namespace
}  // namespace collectives::testing

// Two ends of a resumable stream, on one loop and real sockets, with a faulty network between them.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <deque>

#include "faulty_relay.hpp"
#include "net/acceptor.hpp"
#include "net/reconnector.hpp"
#include "support/scratch.hpp"

namespace collectives::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::HasSubstr;

constexpr std::string_view kMark = "a payload that a listener must not see. ";

/// The byte at each place of what an end writes.
std::byte byte_at(int end, std::size_t place) {
  const std::size_t line = place / kMark.size();
  const bool is_marked = line % 2 == 0;
  return static_cast<std::byte>(is_marked ? static_cast<std::size_t>(kMark[place % kMark.size()])
                                          : (line * 31 + place) >> end);
}

class Streams : public ::testing::Test {
 protected:
  struct End {
    std::deque<std::pair<std::size_t, std::vector<std::byte>>> loans;  // With the places they end.
    std::vector<std::vector<std::byte>> spoilt;
    std::optional<net::Acceptor> acceptor;
    std::optional<FaultyRelay> relay;  // On the way to it.
    std::shared_ptr<net::Reconnector> reconnector;
    std::size_t written = 0;
    std::size_t read = 0;
    int resumptions = 0;
    int damages = 0;

    [[nodiscard]] net::ResumableStream& stream() const { return *reconnector->stream(); }
  };

  void open(std::array<Encryption, 2> encryption = {}, Milliseconds timeout = 1min) {
    for (const int self : {0, 1}) {
      End& end = ends[self];
      std::vector<Descriptor> listeners;
      listeners.push_back(net::listen_at(net::Endpoint::resolve("127.0.0.1", 0).at(0)).socket);
      end.relay.emplace(loop, net::Endpoint::of(listeners.front()), random);
      end.acceptor.emplace(
          loop, key, std::move(listeners),
          [&end](const net::Purpose&) {
            return end.reconnector->has_ended() ? net::HandshakeStatus::group_closed
                                                : net::HandshakeStatus::accepted;
          },
          [&end](const net::Purpose&, net::Session session) {
            end.reconnector->adopt(std::move(session), net::Role::acceptor);
          },
          encryption[self]);
    }
    for (const int self : {0, 1}) start_afresh(self, encryption[self], timeout);
  }

  void start_afresh(int self, Encryption encryption = {}, Milliseconds timeout = 1min) {
    End& end = ends[self];
    end.reconnector = net::Reconnector::make(
        loop,
        {key,
         encryption,
         {.from = self, .to = 1 - self},
         0,
         [way = ends[1 - self].relay->endpoint()] { return std::vector{way}; }},
        timeout,
        {.on_damaged = [&end] { ++end.damages; },
         .on_resumed = [&end](const std::string&) { ++end.resumptions; }});
    end.reconnector->connect();
  }

  void set_faults(FaultyRelay::Faults faults) {
    for (End& end : ends) end.relay->faults = faults;
  }

  std::size_t some_size() { return 1 + random() % (std::size_t{1} << random() % 19); }

  void write_some(int self, std::size_t total) {
    End& end = ends[self];
    if (end.written == total) return;
    std::vector<std::byte> bytes(std::min(some_size(), total - end.written));
    for (std::size_t at = 0; at < bytes.size(); ++at) bytes[at] = byte_at(self, end.written + at);
    const std::size_t head = random() % (bytes.size() + 1);
    const bool lasts = random() % 2 == 0;
    const std::size_t taken =
        end.stream().write(net::Bytes(bytes).first(head), net::Bytes(bytes).subspan(head), lasts);
    end.written += taken;
    if (lasts && taken != 0) {
      end.loans.emplace_back(end.written, std::move(bytes));
    } else {
      std::ranges::fill(bytes, std::byte{0});
    }
    const bool ends_loans = random() % 8 == 0;
    if (ends_loans) end.stream().end_loans();
    spoil_loans(self, ends_loans ? end.written : ends[1 - self].read);
  }

  /// Those that end by that place.
  void spoil_loans(int self, std::size_t place) {
    auto& loans = ends[self].loans;
    for (; !loans.empty() && loans.front().first <= place; loans.pop_front()) {
      std::ranges::fill(loans.front().second, std::byte{0});
      ends[self].spoilt.push_back(std::move(loans.front().second));
    }
  }

  void read_some(int self) {
    End& end = ends[self];
    std::vector<std::byte> bytes(some_size());
    bytes.resize(end.stream().read(bytes));
    for (const std::byte byte : bytes)
      ASSERT_EQ(byte, byte_at(1 - self, end.read++)) << "at " << end.read - 1;
  }

  /// The loop turns once after each step.
  void repeat(const std::function<bool()>& step) {
    const Instant deadline = Clock::now() + 2min;
    while (!step() && !HasFailure()) {
      ASSERT_LT(Clock::now(), deadline) << "read " << ends[0].read << " and " << ends[1].read
                                        << "; " << ends[0].stream().fault(Direction::receive)
                                        << "; " << ends[1].stream().fault(Direction::receive);
      bool has_turned = false;
      loop.post([&] { has_turned = true; });
      loop.run_until([&] { return has_turned; });
    }
  }

  void exchange(std::size_t total) {
    repeat([&] {
      const int self = static_cast<int>(random() % 2);
      random() % 2 == 0 ? write_some(self, total) : read_some(self);
      return ends[0].read == total && ends[1].read == total;
    });
  }

  void read_until_fault(int self) {
    repeat([&] {
      read_some(self);
      return !ends[self].stream().fault(Direction::receive).empty();
    });
  }

  [[nodiscard]] bool has_shown_payload() const {
    return std::ranges::any_of(
        ends, [](const End& end) { return end.relay->carried.find(kMark) != std::string::npos; });
  }

  ::testing::ScopedTrace trace{__FILE__, __LINE__, "TEST_SEED=" + std::to_string(test_seed())};
  std::mt19937_64 random{test_seed()};
  net::EventLoop loop;
  net::Key key{"secret"};
  std::array<End, 2> ends;
};

class StreamsUnder : public Streams, public ::testing::WithParamInterface<Encryption> {};

INSTANTIATE_TEST_SUITE_P(Either, StreamsUnder,
                         ::testing::Values(Encryption::never, Encryption::always));

TEST_P(StreamsUnder, EveryByteArrivesOnceThroughResetsAndDamage) {
  open({GetParam(), GetParam()});
  set_faults({.damage = 60, .reset = 100});
  exchange(std::size_t{1} << 20);
  EXPECT_GT(ends[0].damages + ends[1].damages, 10);
  EXPECT_GT(ends[0].resumptions + ends[1].resumptions, 20);
}

TEST_P(StreamsUnder, MoreThanAWindowGoesThrough) {
  open({GetParam(), GetParam()});
  exchange(net::ResumableStream::kWindowBytes * 5 / 4);
  EXPECT_EQ(ends[0].resumptions + ends[1].resumptions, 0);
}

TEST_F(Streams, AFullWindowOneWayHoldsUpNothingTheOther) {
  open();
  constexpr std::size_t kMore = net::ResumableStream::kWindowBytes * 5 / 4;
  repeat([&] {
    for (const int self : {0, 1}) write_some(self, kMore);
    read_some(1);
    return ends[1].read == kMore && ends[1].written >= net::ResumableStream::kWindowBytes;
  });
  EXPECT_EQ(ends[1].written, net::ResumableStream::kWindowBytes);
}

TEST_F(Streams, WhatWasWrittenArrivesThoughItsOwnerHasClosedAndTheReaderIsAway) {
  open();
  exchange(1);
  set_faults({.damage = 40});
  constexpr std::size_t kTotal = 300'000;
  repeat([&] {
    write_some(0, kTotal);
    return ends[0].written == kTotal;
  });
  ends[0].stream().close();
  spoil_loans(0, kTotal);
  repeat([&] { return ends[0].reconnector->has_ended(); });
  read_until_fault(1);
  EXPECT_EQ(ends[1].read, kTotal);
  EXPECT_GT(ends[1].damages, 0);
}

TEST_F(Streams, AReconnectionThatIsRefusedEndsTheStreamAfterWhatHasCome) {
  open();
  exchange(1000);
  for (End& end : ends) end.relay->close();
  read_until_fault(1);
  EXPECT_THAT(ends[1].stream().fault(Direction::send), HasSubstr("refused"));
}

TEST_F(Streams, ALinkThatDamagesEverythingIsGivenUp) {
  open({}, 200ms);
  exchange(1);
  set_faults({.damage = 1});
  repeat([&] {
    write_some(0, 100);
    return ends[0].reconnector->has_ended();
  });
  EXPECT_THAT(ends[0].stream().fault(Direction::send), HasSubstr("nothing got through"));
}

TEST_F(Streams, AnEndThatHasForgottenTheStreamIsNotTakenForTheSame) {
  open();
  repeat([&] { return ends[0].stream().flush() && ends[1].stream().flush(); });
  ends[1].reconnector->stream()->resume({});
  start_afresh(1);
  read_until_fault(0);
  EXPECT_THAT(ends[0].stream().fault(Direction::receive), HasSubstr("lost its place"));
}

TEST_F(Streams, PayloadsShowOnTheWireUnlessAnEndAsksForEncryption) {
  open({Encryption::automatic, Encryption::never});
  exchange(100'000);
  EXPECT_TRUE(has_shown_payload());
}

TEST_F(Streams, EitherEndMayDemandEncryptionWhicheverDials) {
  open({Encryption::never, Encryption::always});
  set_faults({.reset = 20});
  exchange(200'000);
  for (const End& end : ends) EXPECT_GT(end.relay->carried.size(), 0);
  EXPECT_FALSE(has_shown_payload());
}

}  // namespace
}  // namespace collectives::testing

#include "control/thread/connection_broker.hpp"

#include <poll.h>
#include <unistd.h>

#include "bootstrap/member_info.hpp"
#include "net/listeners.hpp"
#include "support/errors.hpp"

namespace collectives::testing {
namespace {

using namespace control;

/// Two members on one loop.
class ConnectionBrokers : public ::testing::TestWithParam<SocketKind> {
 protected:
  struct Result {
    bool known = false;
    Descriptor socket;
    std::string reason;
  };

  void open(const std::string& second_secret = "secret") {
    std::vector<MemberInfo> infos;
    for (int rank = 0; rank < 2; ++rank) {
      infos.push_back(bootstrap::own_info(rank, 2, {{"any"}}));
      infos.back().contact = listeners[rank].contact;
    }
    roster = std::make_shared<const Roster>(Roster::of_founders(infos));
    start(0, "secret");
    start(1, second_secret);
  }

  void start(int rank, const std::string& secret) {
    members[rank].reset();
    Credentials credentials{secret};
    for (const Descriptor& socket : listeners[rank].sockets) {
      credentials.listeners.emplace_back(dup(socket.get()));
    }
    members[rank].emplace(loop, std::move(credentials), roster, rank, heartbeat_timeout,
                          ConnectionBroker::Handlers{});
  }

  void ask(int member, std::uint64_t group, Result& result) {
    members[member]->connect({group, 1, 1 - member}, GetParam(), [&](net::DialResult dialled) {
      result = {true, std::move(dialled.session.socket), dialled.reason};
    });
  }

  void await(const Result& result) {
    ASSERT_TRUE(
        loop.run_until([&] { return result.known; }, Clock::now() + std::chrono::minutes(1)));
  }

  net::EventLoop loop;
  std::array<net::Listeners, 2> listeners{net::open_listeners({.one_host = true}),
                                          net::open_listeners({.one_host = true})};
  Milliseconds heartbeat_timeout = std::chrono::minutes(1);
  std::shared_ptr<const Roster> roster;
  std::array<std::optional<ConnectionBroker>, 2> members;
};

INSTANTIATE_TEST_SUITE_P(On, ConnectionBrokers,
                         ::testing::Values(SocketKind::local, SocketKind::network));

TEST_P(ConnectionBrokers, BothEndsGetOneConnectionWhoeverAsksWhen) {
  open();
  std::uint64_t group = 0;
  for (const int first : {0, 1}) {
    for (int head_start = 0; head_start < 6; ++head_start) {
      std::array<Result, 2> ends;
      ask(first, ++group, ends[0]);
      int turns = 0;
      loop.run_until([&] { return ends[0].known || turns++ == head_start; });
      ask(1 - first, group, ends[1]);
      await(ends[0]);
      await(ends[1]);

      char byte = 0;
      ASSERT_EQ(write(ends[0].socket.get(), "x", 1), 1);
      pollfd readable{ends[1].socket.get(), POLLIN, 0};
      poll(&readable, 1, 60'000);
      EXPECT_EQ(read(ends[1].socket.get(), &byte, 1), 1);
      EXPECT_EQ(byte, 'x');
    }
  }
}

TEST_P(ConnectionBrokers, AnotherSecretGetsNoConnection) {
  open("another");
  Result result;
  ask(0, 1, result);
  await(result);
  EXPECT_FALSE(result.socket);
  EXPECT_THAT(result.reason, ::testing::HasSubstr("another secret"));
}

// To a dialer, a wrong secret looks like a handshake that the network has damaged.
TEST_P(ConnectionBrokers, AnotherHostIsDialledAgainUntilTheTimeout) {
  listeners[1].contact.domain = "elsewhere";
  listeners[1].contact.addresses = {listeners[1].contact.local_address};
  heartbeat_timeout = Milliseconds(200);
  open("another");
  Result result;
  const Instant began = Clock::now();
  ask(0, 1, result);
  await(result);
  EXPECT_FALSE(result.socket);
  EXPECT_GE(Clock::now() - began, heartbeat_timeout);

  heartbeat_timeout = std::chrono::minutes(1);
  start(0, "secret");
  result = {};
  ask(0, 2, result);
  EXPECT_FALSE(loop.run_until([&] { return result.known; }, Clock::now() + Milliseconds(150)));
  start(1, "secret");
  await(result);
  EXPECT_TRUE(result.socket) << result.reason;
}

TEST_P(ConnectionBrokers, AClosedGroupTakesNoConnection) {
  open();
  members[1]->close_group(1);
  Result result;
  ask(0, 1, result);
  await(result);
  EXPECT_FALSE(result.socket);
  EXPECT_THAT(result.reason, ::testing::HasSubstr("closed"));
}

}  // namespace
}  // namespace collectives::testing

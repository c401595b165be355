// A peer that lives, however slow or busy, is never taken for dead; and one that has died is.
#include <gtest/gtest.h>

#include "bootstrap/member_info.hpp"
#include "control/thread/connection_broker.hpp"
#include "net/listeners.hpp"

namespace collectives::testing {
namespace {

using namespace bootstrap;
using namespace net;

/// The test plays one end of each handshake, on real sockets, against the library's other end.
class SlowPeers : public ::testing::TestWithParam<SocketKind> {
 protected:
  [[nodiscard]] std::vector<Endpoint> endpoints() const {
    return endpoints_of(listeners.contact, GetParam(), listeners.contact.domain);
  }

  bool await(const std::function<bool()>& done) {
    const Instant deadline = Clock::now() + std::chrono::seconds(30);
    // What `done` looks at may not be on the loop.
    while (!loop.run_until(done, Clock::now() + Milliseconds(1))) {
      if (Clock::now() > deadline) return false;
    }
    return true;
  }

  void start_dial() {
    dial.emplace(loop, key, endpoints(), Purpose{},
                 [this](DialResult outcome) { result = std::move(outcome); });
  }

  /// Empty if the dial ends instead.
  Descriptor next_call() {
    Descriptor socket;
    await([&] {
      for (const Descriptor& listener : listeners.sockets) {
        if (!socket) socket = accept_from(listener).socket;
      }
      return socket || result;
    });
    return socket;
  }

  template <typename Message>
  std::optional<Message> await_message(HandshakeSocket& socket) {
    std::optional<Message> message;
    await([&] {
      if (!message) message = socket.read<Message>();
      return message || socket.error() != 0;
    });
    return message;
  }

  void answer(Descriptor call, HandshakeStatus verdict) {
    ASSERT_TRUE(call) << (result ? result->reason : "there was no call");
    HandshakeSocket socket(std::move(call));
    socket.write(Challenge{});
    const auto response = await_message<Response>(socket);
    ASSERT_TRUE(response);
    Answer answer{verdict};
    answer.signature = key.sign(transcript({}, *response, answer));
    socket.write(answer);
  }

  void expect_outcome(DialResult::Status status) {
    ASSERT_TRUE(await([&] { return result.has_value(); }));
    EXPECT_EQ(result->status, status) << result->reason;
  }

  EventLoop loop;
  Key key{"secret"};
  Listeners listeners = open_listeners({.one_host = true});
  std::optional<DialResult> result;
  std::optional<Dialer> dial;
};

INSTANTIATE_TEST_SUITE_P(On, SlowPeers, ::testing::Values(SocketKind::local, SocketKind::network));

TEST_P(SlowPeers, ADialOutlastsAListenerThatDropsItAgainAndAgain) {
  start_dial();
  for (int drops = 0; drops < 20; ++drops) {
    Descriptor call = next_call();
    ASSERT_TRUE(call) << "it gave up after " << drops;
    HandshakeSocket(std::move(call)).write(Challenge{});
  }
  answer(next_call(), HandshakeStatus::accepted);
  expect_outcome(DialResult::Status::connected);
}

TEST_P(SlowPeers, ADialEndsIfThePeerDiesBeforeItHasMadeItsOwnConnection) {
  start_dial();
  answer(next_call(), HandshakeStatus::duplicate);
  listeners.sockets.clear();
  expect_outcome(DialResult::Status::unreachable);
}

TEST_P(SlowPeers, ADialOutlastsAFullBacklog) {
  for (const Descriptor& listener : listeners.sockets) ASSERT_EQ(listen(listener.get(), 0), 0);
  const Descriptor ahead = start_connecting(endpoints().front()).socket;
  start_dial();
  int turns = 0;
  await([&] { return ++turns > 200; });
  ASSERT_FALSE(result) << result->reason;
  ASSERT_TRUE(next_call());
  answer(next_call(), HandshakeStatus::accepted);
  expect_outcome(DialResult::Status::connected);
}

// The loss is simulated, by a connection on which nothing is ever said.
TEST_P(SlowPeers, ADialOutlastsAConnectionThatTheBacklogHasLost) {
  if (GetParam() == SocketKind::local) return;  // Which cannot be lost.
  start_dial();
  const Descriptor lost = next_call();
  answer(next_call(), HandshakeStatus::accepted);
  expect_outcome(DialResult::Status::connected);
}

TEST_P(SlowPeers, AllOfAJobsMembersMayBeInTheirHandshakesAtOnce) {
  constexpr int kSize = 200;
  std::vector<control::MemberInfo> infos;
  infos.reserve(kSize);
  for (int rank = 0; rank < kSize; ++rank) infos.push_back(own_info(rank, kSize, {{"any"}}));
  int linked = 0;
  const control::ConnectionBroker member(
      loop, {"secret", {}, std::move(listeners.sockets)},
      std::make_shared<const control::Roster>(control::Roster::of_founders(infos)), 0,
      std::chrono::minutes(1), {[&](MemberId, Descriptor) { ++linked; }});

  std::vector<std::pair<HandshakeSocket, Challenge>> peers;
  for (int peer = 1; peer < kSize; ++peer) {
    HandshakeSocket socket(start_connecting(endpoints().front()).socket);
    const auto challenge = await_message<Challenge>(socket);
    ASSERT_TRUE(challenge);
    peers.emplace_back(std::move(socket), *challenge);
  }
  for (int peer = 1; peer < kSize; ++peer) {
    auto& [socket, challenge] = peers[peer - 1];
    Response response{.purpose = {.from = peer}};
    response.signature = key.sign(transcript(challenge, response));
    socket.write(response);
    ASSERT_TRUE(await_message<Answer>(socket)) << "member " << peer << " was dropped";
  }
  EXPECT_EQ(linked, kSize - 1);
}

TEST(EventLoops, EveryAnswerThatHasArrivedIsReadBeforeATimeOut) {
  EventLoop loop;
  const std::vector<Notifier> answers(200);
  std::list<EventLoop::Watch> watches;
  std::size_t read = 0;
  for (const Notifier& answer : answers) {
    answer.notify();
    watches.emplace_back(loop, answer.fd(), [&] {
      answer.silence();
      ++read;
    });
  }
  std::optional<std::size_t> read_by_then;
  EventLoop::Timer time_out(loop);
  time_out.set(Clock::now(), [&] { read_by_then = read; });
  loop.run_until([&] { return read_by_then.has_value(); });
  EXPECT_EQ(read_by_then, answers.size());
}

TEST(EventLoops, TasksThatKeepComingHoldUpNoSocketAndNoTimer) {
  constexpr int kMostTasks = 1000;
  EventLoop loop;
  const Notifier death;
  std::optional<int> tasks_before_socket;
  std::optional<int> tasks_before_timer;
  int tasks = 0;
  const EventLoop::Watch watch(loop, death.fd(), [&] {
    death.silence();
    tasks_before_socket = tasks;
  });
  EventLoop::Timer heartbeat(loop);
  const EventLoop::Handler task = [&] {
    if (++tasks == 1) {
      death.notify();
      heartbeat.set(Clock::now(), [&] { tasks_before_timer = tasks; });
    }
    if (tasks < kMostTasks) loop.post(task);
  };
  loop.post(task);
  loop.run_until([&] { return tasks == kMostTasks && tasks_before_socket && tasks_before_timer; });
  EXPECT_LE(tasks_before_socket, 2);
  EXPECT_LE(tasks_before_timer, 2);
}

}  // namespace
}  // namespace collectives::testing

// Receives from any rank.
#include <collectives/collectives.h>

#include <csignal>

#include "support/ranks.hpp"

namespace collectives::testing {
namespace {

using AnySender = OnTransport;
ON_EVERY_TRANSPORT(AnySender);

TEST_P(AnySender, IsNotStarvedByAnotherWhoseMessagesAreHeld) {
  constexpr int kBacklog = 40;
  const Counter sent;
  run_ranks(job(3), [&](Communicator& comm) {
    std::array value{0};
    if (comm.rank() != 0) {
      comm.receive(value, 0);
      for (int i = 0; i < (comm.rank() == 1 ? kBacklog : 1); ++i) comm.send(value, 0);
      if (comm.rank() == 1) comm.send(value, 0, {.tag = 1});
      return sent.add();
    }
    for (const int peer : {1, 2}) comm.send(value, peer);
    comm.receive(value, 1, {.tag = 1});
    sent.wait_for(2);
    std::vector<int> senders(kBacklog + 1);
    for (int& sender : senders) sender = comm.receive_any(value);
    EXPECT_EQ(senders.back(), 1);
  });
}

TEST_P(AnySender, GetsEachMessageOnceAndInItsSendersOrderWhileSendersLeave) {
  for (const std::size_t count : {1UL, 100'000UL}) {
    run_ranks(job(5), [&](Communicator& comm) {
      std::vector<int> data(count);
      if (comm.rank() != 2) {
        for (int number = 0; number < 3 * comm.rank(); ++number) {
          data.back() = 100 * comm.rank() + number;
          comm.send(data, 2, {.tag = 7});
        }
        return;
      }
      std::vector<int> received(5);
      for (int message = 0; message < 24; ++message) {
        const int sender = comm.receive_any(data, {.tag = 7});
        EXPECT_EQ(data.back(), 100 * sender + received.at(sender)++);
      }
      EXPECT_THAT(received, ::testing::ElementsAre(0, 3, 0, 9, 12));
      expect_error(error_of([&] { comm.receive_any(data, {.tag = 7}); }), ErrorCode::peer_failed,
                   {0, 1, 3, 4}, {"any rank", "failed or left"});
    });
  }
}

TEST_P(AnySender, MatchesByTagAndInOrderAndYieldsToANamedSender) {
  run_ranks(job(2), [](Communicator& comm) {
    std::array<std::array<int, 1>, 4> got{};
    std::array senders{-1, -1, -1};
    if (comm.rank() == 0) {
      comm.receive_any_async(got[0], senders[0], {.tag = 1}).detach();
      comm.receive_any_async(got[1], senders[1], {.tag = 1}).detach();
      comm.receive_any_async(got[2], senders[2], {.tag = 2}).detach();
      comm.receive_async(got[3], 1, {.tag = 1}).detach();
      comm.send(std::array{40}, 0, {.tag = 2});
    }
    comm.barrier();
    if (comm.rank() == 1) {
      for (const int value : {10, 20, 30}) comm.send(std::array{value}, 0, {.tag = 1});
      return;
    }
    comm.synchronize();
    EXPECT_EQ((std::array{got[0][0], got[1][0], got[2][0], got[3][0]}),
              (std::array{20, 30, 40, 10}));
    EXPECT_EQ(senders, (std::array{1, 1, 0}));
  });
}

TEST_P(AnySender, TimesOutAndNamesAMismatch) {
  const Counter ended;
  run_ranks(job(3), [&](Communicator& comm) {
    Communicator other = comm.split(0, 0);
    std::array<int, 2> data{};
    if (comm.rank() == 1) other.send(std::array{1}, 0);
    if (comm.rank() != 0) return ended.wait_for(1);
    expect_error(error_of([&] { other.receive_any(data); }), ErrorCode::mismatch, {0, 1});
    expect_error(error_of([&] { comm.receive_any(data, {.timeout = 200ms}); }), ErrorCode::timeout,
                 {1, 2}, {"any rank"});
    ended.add();
  });
}

TEST_P(AnySender, OutlivesADeathInAnElasticGroup) {
  const Counter posted;
  Processes processes;
  const auto ranks = start_ranks(processes, elastic_job(3), [&](Communicator& comm) {
    std::array value{0};
    int sender = -1;
    Request request = comm.rank() == 0 ? comm.receive_any_async(value, sender) : Request();
    posted.meet(3);
    if (comm.id() == 1) raise(SIGKILL);
    EXPECT_EQ(comm.barrier().contributors, 2);
    if (comm.id() == 2) return comm.send(std::array{5}, 0);
    request.wait();
    EXPECT_EQ(value[0], 5);
    EXPECT_EQ(sender, 2);  // Its rank when the call was made.
    expect_error(error_of([&] { comm.receive_any(value); }), ErrorCode::peer_failed, {2});
  });
  processes.expect_killed(ranks[1]);
}

TEST_P(AnySender, DoesNotGetWhatAFailedMemberHadSent) {
  const Counter arrived;
  Processes processes;
  const auto ranks = start_ranks(processes, elastic_job(3), [&](Communicator& comm) {
    std::array value{comm.rank()};
    if (comm.rank() == 1) {
      comm.send(value, 0);
      comm.send(value, 0, {.tag = 1});
      arrived.wait_for(1);
      raise(SIGKILL);
    } else if (comm.rank() == 2) {
      arrived.wait_for(2);
      comm.send(value, 0);
    } else {
      comm.receive(value, 1, {.tag = 1});  // The message before it is now held here.
      arrived.add();
      expect_error(error_of([&] { comm.receive(value, 1, {.tag = 2}); }), ErrorCode::peer_failed,
                   {1});
      arrived.add();
      EXPECT_EQ(comm.receive_any(value), 2);
      EXPECT_EQ(value[0], 2);
    }
  });
  processes.expect_killed(ranks[1]);
}

TEST(AnySenderInC, GivesTheSender) {
  coll_comm* comm = nullptr;
  const coll_create_options how = COLL_CREATE_OPTIONS_INIT;
  ASSERT_EQ(coll_create(&how, nullptr, &comm), COLL_SUCCESS);
  int value = 3;
  int sender = -1;
  coll_request* request = nullptr;
  ASSERT_EQ(coll_receive_any_async(comm, &value, 1, COLL_I32, &sender, nullptr, &request),
            COLL_SUCCESS);
  EXPECT_EQ(coll_has_ended(request), 0);
  for (const int sent : {4, 5}) coll_send(comm, &sent, 1, COLL_I32, 0, nullptr);
  EXPECT_EQ(coll_wait(request, nullptr), COLL_SUCCESS);
  EXPECT_EQ(std::pair(value, sender), std::pair(4, 0));
  EXPECT_EQ(coll_receive_any(comm, &value, 1, COLL_I32, nullptr, nullptr), COLL_INVALID_ARGUMENT);
  EXPECT_EQ(coll_receive_any(comm, &value, 1, COLL_I32, &sender, nullptr), COLL_SUCCESS);
  EXPECT_EQ(value, 5);
  coll_destroy(comm);
}

}  // namespace
}  // namespace collectives::testing

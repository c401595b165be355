// The counters of real jobs, against the bytes that the algorithms send on paper.
#include <collectives/collectives.h>

#include <thread>

#include "support/ranks.hpp"

namespace collectives::testing {
namespace {

using Counting = OnTransport;
ON_EVERY_TRANSPORT(Counting);

using BytesTo = std::map<MemberId, std::uint64_t>;
using CallsAndBytes = std::map<std::string, std::pair<std::uint64_t, std::uint64_t>>;

CallsAndBytes calls_and_bytes(const Communicator& comm) {
  CallsAndBytes result;
  for (const auto& [name, row] : comm.counters().operations) {
    result[name] = {row.calls, row.bytes_sent};
    EXPECT_LE(row.waiting, row.time) << name;
  }
  return result;
}

TEST_P(Counting, CallsAndBytesAreExactForEveryWayToMakeACall) {
  run_ranks(job(3), [](Communicator& comm) {
    const int next = (comm.rank() + 1) % 3;
    const int previous = (comm.rank() + 2) % 3;
    EXPECT_THAT(comm.counters().operations, ::testing::IsEmpty());
    std::vector<float> data(300);
    for (int call = 0; call < 100; ++call) comm.all_reduce(data, {.algorithm = "ring"});
    comm.all_reduce_async(data, {.algorithm = "ring"}).wait();
    EXPECT_EQ(comm.counters().bytes_to, (BytesTo{{next, 101 * 1600}}));

    std::vector<float> whole(900);
    std::vector<float> got(300);
    Batch batch = comm.batch();
    batch.all_gather(data, whole, {.algorithm = "direct"}).barrier();
    batch.send(data, previous).receive(got, next).run();
    Request to_self = comm.send_async(data, comm.rank());
    comm.receive(got, comm.rank());
    to_self.wait();
    EXPECT_THROW(comm.broadcast(data, {.root = 3}), Error);

    EXPECT_EQ(calls_and_bytes(comm), (CallsAndBytes{{"all_reduce", {101, 101 * 1600}},
                                                    {"all_gather", {1, 2400}},
                                                    {"barrier", {1, 0}},
                                                    {"send", {2, 1200}},
                                                    {"receive", {2, 0}}}));
    EXPECT_EQ(comm.counters().bytes_to, (BytesTo{{next, 101 * 1600 + 1200}, {previous, 2400}}));
  });
}

TEST_P(Counting, EachCommunicatorHasItsOwnAndNamesPeersByTheirIds) {
  run_ranks(job(3), [](Communicator& comm) {
    Communicator reversed = comm.split(0, -comm.rank());
    std::vector<int> data(10);
    reversed.broadcast(data, {.root = 0, .algorithm = "direct"});
    EXPECT_EQ(reversed.counters().bytes_to,
              (comm.id() == 2 ? BytesTo{{0, 40}, {1, 40}} : BytesTo{}));
    EXPECT_THAT(calls_and_bytes(comm), ::testing::ElementsAre(::testing::Key("split")));
  });
}

TEST_P(Counting, AWaitIsTimedAmongCallsThatAreTooBriefToBe) {
  const Counter calling;
  const Shared<std::atomic<pid_t>> waiter;
  run_ranks(job(2), [&](Communicator& comm) {
    std::array data{1};
    const std::vector<std::pair<const char*, std::function<void()>>> calls{
        {"all_reduce", [&] { comm.all_reduce(data, {.op = ReduceOp::max}); }},
        {"receive", [&] { comm.rank() == 0 ? comm.receive(data, 1) : comm.send(data, 0); }}};
    for (int round = 0; const auto& [name, call] : calls) {
      for (int warm_up = 0; warm_up < 200; ++warm_up) call();
      ++round;
      const auto began = std::chrono::steady_clock::now();
      const OperationCounters before = comm.counters().operations[name];
      if (comm.rank() == 0) {
        *waiter = gettid();
        calling.add();
      } else {
        calling.wait_for(round);
        wait_until_asleep(*waiter);
        std::this_thread::sleep_for(300ms);
      }
      call();
      if (comm.rank() == 1) continue;
      const OperationCounters after = comm.counters().operations[name];
      EXPECT_GE(after.waiting - before.waiting, 250ms);
      EXPECT_LE(after.time - before.time, std::chrono::steady_clock::now() - began + 10us);
    }
  });
}

TEST_P(Counting, TheyGoOnAcrossAChangeOfMembersAndCanBeReadMeanwhile) {
  run_ranks(elastic_job(3), [](Communicator& comm) {
    std::vector<float> data(300);
    comm.all_reduce(data, {.algorithm = "one_shot"});
    comm.barrier();
    if (comm.id() == 1) return;
    const std::jthread reader([&comm](const std::stop_token& stop) {
      for (std::uint64_t calls = 0; !stop.stop_requested(); std::this_thread::yield()) {
        const std::uint64_t now = comm.counters().operations["all_reduce"].calls;
        ASSERT_GE(now, std::exchange(calls, now));
      }
    });
    for (int call = 0; call < 50; ++call) comm.all_reduce(data, {.algorithm = "one_shot"});
    EXPECT_EQ(comm.counters().operations["all_reduce"].calls, 51);
    EXPECT_EQ(comm.counters().bytes_to, (BytesTo{{1, 1200}, {2 - comm.id(), 51 * 1200}}));
  });
}

TEST(CountingInC, GivesTheSameFigures) {
  const JobSpec spec;
  Processes processes;
  for (int rank = 0; rank < 2; ++rank) {
    processes.start([&spec, rank] {
      coll_create_options how = COLL_CREATE_OPTIONS_INIT;
      how.rank = rank;
      how.size = 2;
      how.rendezvous = spec.rendezvous.c_str();
      how.secret = "test";
      coll_comm* comm = nullptr;
      ASSERT_EQ(coll_create(&how, nullptr, &comm), COLL_SUCCESS);
      EXPECT_EQ(coll_set_objective(comm, 1e-9, 0.5, 0), COLL_SUCCESS);
      EXPECT_EQ(coll_mark_step(comm, 4), COLL_SUCCESS);
      std::array<int, 6> data{};
      coll_all_reduce(comm, data.data(), data.data(), data.size(), COLL_I32, nullptr);
      EXPECT_EQ(coll_mark_step(comm, -1), COLL_SUCCESS);
      EXPECT_EQ(coll_mark_step(comm, -2), COLL_INVALID_ARGUMENT);

      const coll_counters* counters = nullptr;
      ASSERT_EQ(coll_get_counters(comm, &counters), COLL_SUCCESS);
      ASSERT_EQ(std::pair(counters->operation_count, counters->peer_count), std::pair(1UL, 1UL));
      EXPECT_STREQ(counters->operations[0].name, "all_reduce");
      EXPECT_EQ(counters->peers[0].member, 1 - rank);
      EXPECT_EQ(counters->peers[0].bytes_sent, 24);

      const coll_goodput* goodput = nullptr;
      ASSERT_EQ(coll_get_goodput(comm, &goodput), COLL_SUCCESS);
      EXPECT_EQ(std::tuple(goodput->steps, goodput->slow_steps, goodput->budget_burn),
                std::tuple(1, 1, 2));

      const coll_straggler* stragglers = nullptr;
      std::size_t count = 9;
      EXPECT_EQ(coll_find_stragglers(comm, 2, &stragglers, &count), COLL_INVALID_ARGUMENT);
      EXPECT_EQ(coll_find_stragglers(comm, 0, &stragglers, &count), COLL_SUCCESS);
      EXPECT_EQ(count, 0);
      coll_destroy(comm);
    });
  }
}

}  // namespace
}  // namespace collectives::testing

// Calls that are captured in a graph.
#include "helpers.hpp"

namespace collectives::testing {
namespace {

using Graphs = OnTransport;
ON_EVERY_TRANSPORT(Graphs);

TEST_P(Graphs, AreReplayedBetweenOtherCallsAndAllocateNothing) {
  for (const OnFailure policy : {OnFailure::raise, OnFailure::shrink}) {
    run_ranks({.size = 4, .transport = GetParam(), .on_failure = policy}, [](Communicator& comm) {
      expect_working_on_device(comm);
      constexpr std::size_t kCount = 5003;
      const OnDevice<int> values(kCount, 0);
      const Buffer own = values.part(comm.block(kCount, comm.rank()));
      const std::vector<std::size_t> quarters(4, kCount / 4);
      const device::OwnStream side = gpu().device().make_stream();
      const device::Event fork = gpu().device().make_event(false);
      const bool is_counted = !gpus_are_real() && !ranks_are_threads();
      const auto allocations = is_counted ? counts().allocations : 0;

      const device::Graph graph = capture([&] {
        comm.all_reduce_async(values, {.stream = gpu().stream()}).detach();
        comm.all_to_all_v_async(values, quarters, values, quarters, {.stream = gpu().stream()})
            .detach();
        comm.all_reduce_async(values,
                              {.op = ReduceOp::max, .algorithm = "ring", .stream = gpu().stream()})
            .detach();
        gpu().device().record(gpu().stream(), fork);
        gpu().device().await(side.get(), fork);
        Batch batch = comm.batch();
        batch.reduce_scatter(values, own, {.stream = side.get()}).all_gather(own, values);
        batch.run_async().wait(gpu().stream());
      });
      EXPECT_EQ(is_counted ? counts().allocations : 0, allocations);
      expect_all(values, 0);

      for (int turn = 1; turn < 5; ++turn) {
        values.fill(turn * bit_of(comm));
        replay(graph);
        expect_all(values, turn * 15 * 4);
        if (turn % 2 == 0) expect_working_on_device(comm);
      }
      comm.synchronize();
    });
  }
}

TEST_P(Graphs, AMemberThatLeavesCutsOnlyTheReplaysThatItHasNotMade) {
  // The leaver's kernel may end before the others do, so each run is one draw of that race. On real
  // GPUs each takes seconds to start.
  for (int draw = 0; draw < (gpus_are_real() ? 4 : 20) && !HasFailure(); ++draw) {
    run_ranks({.size = 4, .transport = GetParam(), .on_failure = OnFailure::shrink},
              [&](Communicator& comm) {
                expect_working_on_device(comm);
                const OnDevice<int> in(100, bit_of(comm));
                const OnDevice<int> out(100, 0);
                const device::Graph graph =
                    capture([&] { comm.all_reduce_async(in, out, {.stream = gpu().stream()}); });
                replay(graph);
                comm.synchronize();
                expect_all(out, 15);
                if (draw % 4 != 0 || comm.id() == 0) return;

                replay(graph);
                EXPECT_EQ(error_of([&] { comm.synchronize(); }).code(),
                          ErrorCode::membership_changed);
              });
  }
}

TEST_P(Graphs, WhatCannotBeCapturedIsRefused) {
  run_ranks(job(2), [](Communicator& comm) {
    const OnDevice<int> values(8, 1);
    std::array on_host{0};
    const Stream stream = gpu().stream();
    const auto expect_refused = [&](const std::function<void()>& call, ErrorCode code,
                                    const char* phrase) {
      capture([&] { expect_error(error_of(call), code, {}, {phrase}); });
    };
    expect_refused([&] { comm.all_reduce_async(values, {.stream = stream}); },
                   ErrorCode::unsupported, "before it");
    expect_working_on_device(comm);
    expect_refused(
        [&] {
          comm.batch().send(values, 0, {.stream = stream}).send(on_host, 0).run_async().detach();
        },
        ErrorCode::unsupported, "so all must be");
    expect_refused([&] { comm.all_reduce(values, {.stream = stream}); },
                   ErrorCode::invalid_argument, "_async");
    expect_refused([&] { comm.send(values, 0, {.stream = stream}); }, ErrorCode::invalid_argument,
                   "_async");
    expect_working_on_device(comm);
  });
}

TEST_P(Graphs, KeepTheirProgramsUntilTheyAreDestroyed) {
  NEEDS_STAND_IN();
  run_ranks(job(2), [](Communicator& comm) {
    expect_working_on_device(comm);
    const OnDevice<int> values(1000, 1);
    const auto sum = [&](std::size_t count) {
      comm.all_reduce_async(values.part({0, count}), {.stream = gpu().stream()}).detach();
    };
    const device::Graph first = capture([&] { sum(1000); });
    std::size_t count = 0;
    const auto fits = [&] {
      bool has_room = true;
      const device::Graph graph = capture([&] {
        try {
          sum(++count % 1000);
        } catch (const Error& error) {
          expect_error(error, ErrorCode::unsupported, {}, {"Destroy graphs"});
          has_room = false;
        }
      });
      return has_room ? graph : nullptr;
    };
    std::vector<device::Graph> graphs;
    while (graphs.emplace_back(fits()) && count < 999) {
    }
    EXPECT_FALSE(graphs.back());
    replay(first);
    expect_all(values, 2);
    graphs.clear();
    wait_until([&] { return fits() != nullptr; });
    comm.synchronize();
  });
}

TEST(Programs, MoreThanTheCacheHoldsAreQueuedAndRun) {
  run_ranks({2, "fused"}, [](Communicator& comm) {
    expect_working_on_device(comm);
    constexpr std::size_t kCalls = 220;
    const OnDevice<int> values(kCalls, 1);
    for (std::size_t count = 1; count <= kCalls; ++count) {
      comm.all_reduce_async(values.part({0, count}),
                            {.op = ReduceOp::max, .algorithm = "ring", .stream = gpu().stream()})
          .detach();
    }
    comm.all_reduce(values);
    expect_all(values, 2);
  });
}

}  // namespace
}  // namespace collectives::testing

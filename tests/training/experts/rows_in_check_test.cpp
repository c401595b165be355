// Once the ranks have agreed on a size of rows, those of a small batch travel in the checks.
#include <collectives/experts.hpp>
#include <collectives/protected_state.hpp>

#include <array>
#include <bit>
#include <csignal>
#include <random>

#include "../protection/supervised_job.hpp"
#include "call_counts.hpp"
#include "support/ranks.hpp"

namespace collectives::testing {
namespace {

/// Each rank sends its tokens to the next, whose expert returns them.
class Layer {
 public:
  explicit Layer(Communicator& comm) : exchange(comm, {.experts = 4}), comm_(comm) { place(); }

  void place() {
    exchange.place(std::vector{0, 1 % comm_.size(), 2 % comm_.size(), 3 % comm_.size()});
  }

  ExpertRoutes route(std::size_t tokens = 2) {
    return exchange.route(std::vector<std::int64_t>(tokens, (comm_.rank() + 1) % comm_.size()), 1);
  }

  template <typename T = float>
  void dispatch(const ExpertRoutes& routes, std::size_t width = 3) {
    std::vector<T> rows(routes.rows() * width);
    exchange.dispatch(routes, std::vector(rows.size(), static_cast<T>(comm_.rank())), rows, width);
    EXPECT_THAT(rows, ::testing::Each((comm_.rank() + comm_.size() - 1) % comm_.size()));
  }

  void combine(const ExpertRoutes& routes, std::size_t width = 3) {
    std::vector<float> result(routes.rows() * width);
    exchange.combine(routes, std::vector(result.size(), static_cast<float>(comm_.rank())),
                     std::vector(routes.rows(), 2.0F), result, width);
    EXPECT_THAT(result, ::testing::Each(2 * ((comm_.rank() + 1) % comm_.size())));
  }

  /// Returns how many collectives the three calls took.
  std::uint64_t run(std::size_t tokens = 2, std::size_t width = 3) {
    const auto calls = [&] {
      const ExpertRoutes routes = route(tokens);
      dispatch(routes, width);
      combine(routes, width);
    };
    std::uint64_t total = 0;
    for (const auto& [name, count] : collectives_in(comm_, calls)) total += count;
    return total;
  }

  ExpertExchange exchange;

 private:
  Communicator& comm_;
};

TEST(ExpertRowsInCheck, ASmallBatchTakesThreeCollectivesOnceItsRowsAreKnown) {
  for (const char* transport : {"shm", "tcp"}) {
    run_ranks({3, transport}, [](Communicator& comm) {
      Layer layer(comm);
      EXPECT_EQ(layer.run(), 5);
      EXPECT_EQ(layer.run(), 3);
      EXPECT_EQ(layer.run(200), 3);
      EXPECT_EQ(layer.run(257), 9);
      EXPECT_EQ(layer.run(2, 1024), 5);
      EXPECT_EQ(layer.run(10, 1024), 3);
      EXPECT_EQ(layer.run(11, 1024), 5);
    });
  }
}

TEST(ExpertRowsInCheck, RowsOfAnotherBatchThanTheExpectedOneGoAlone) {
  run_ranks({3}, [](Communicator& comm) {
    Layer layer(comm);
    layer.run();
    const ExpertRoutes first = layer.route(200);
    const ExpertRoutes second = layer.route(1);
    layer.dispatch(first);
    layer.dispatch(second);
    layer.combine(first);
    layer.combine(second);
    EXPECT_EQ(layer.run(), 3);
  });
}

TEST(ExpertRowsInCheck, RanksThatDisagreeWhileThereIsRoomAreRefusedAndGoOn) {
  for (const char* transport : {"shm", "tcp"}) {
    run_ranks({3, transport}, [](Communicator& comm) {
      using Call = std::function<void(const ExpertRoutes&)>;
      Layer layer(comm);
      const ExpertRoutes other = layer.route(300);
      const std::vector<std::pair<std::string, Call>> mistakes{
          {"rank 1 called route", [&](auto&) { layer.route(); }},
          {"rank 1 called dispatch", [&](auto&) { layer.dispatch(other); }},
          {"rank 1 called combine", [&](auto&) { layer.combine(other); }},
          {"900 x f32", [&](auto& routes) { layer.dispatch(routes, 900); }},
          {"900 x f32", [&](auto& routes) { layer.combine(routes, 900); }},
          {"3 x i32", [&](auto& routes) { layer.dispatch<int>(routes); }},
          {"on rank 1, the rows have a width of 0",
           [&](auto& routes) { layer.combine(routes, 0); }},
          {"on rank 1, no", [&](auto&) { layer.exchange.refuse("no."); }}};
      for (const auto& mistake : mistakes) {
        for (const bool in_combine : {false, true}) {
          EXPECT_EQ(layer.run(), 5);
          const ExpertRoutes routes = layer.route();
          if (in_combine) layer.dispatch(routes);
          const auto call = [&] {
            if (comm.rank() == 1) return mistake.second(routes);
            in_combine ? layer.combine(routes) : layer.dispatch(routes);
          };
          expect_error(error_of(call), ErrorCode::invalid_argument, {1}, {mistake.first});
        }
      }
    });
  }
}

TEST(ExpertRowsInCheck, OneRankMayMakeItsExchangeAnew) {
  run_ranks({3}, [](Communicator& comm) {
    Layer used(comm);
    used.run();
    Layer fresh(comm);
    Layer& layer = comm.rank() == 1 ? fresh : used;
    EXPECT_EQ(layer.run(), 5);
    EXPECT_EQ(layer.run(), 3);
  });
}

/// The numbers are any bits, with NaNs and infinities among them.
template <typename Bits>
void expect_the_same_bits_in_the_check(Communicator& comm, DataType type, std::size_t top_k) {
  constexpr std::size_t kTokens = 20;
  constexpr std::size_t kWidth = 75;
  std::mt19937_64 random(test_seed() + comm.rank());
  std::vector<std::int64_t> ids(kTokens * top_k);
  std::vector<float> weights(ids.size());
  for (std::int64_t& id : ids) id = static_cast<std::int64_t>(random() % 6);
  for (float& weight : weights)
    weight = random() % 4 == 0 ? 1 : static_cast<float>(random() % 99) / 70;
  weights[0] = std::bit_cast<float>(0x7fffffff);

  ExpertExchange exchange(comm, {.experts = 6, .capacity_factor = 0.9});
  const ExpertRoutes routes = exchange.route(ids, top_k);
  std::vector<Bits> inputs(routes.rows() * kWidth);
  std::vector<Bits> outputs(inputs.size());
  for (Bits& bits : outputs) {
    const auto near_one = std::bit_cast<std::uint32_t>(static_cast<float>(random() % 9999) / 7000);
    const bool is_any = type == DataType::bf16 && random() % 8 == 0;
    bits = static_cast<Bits>(is_any ? random() : near_one >> (32 - 8 * sizeof(Bits)));
  }
  const auto rows = [&](Buffer raw) {
    return Buffer(raw.data(), raw.count(), type, MemoryKind::host);
  };
  const auto result_in = [&](std::size_t kinds_of_collective) {
    std::vector<Bits> result(kTokens * kWidth, 1);
    exchange.dispatch(routes, rows(result), rows(inputs), kWidth);
    const auto combine = [&] {
      exchange.combine(routes, rows(outputs), weights, rows(result), kWidth);
    };
    EXPECT_EQ(collectives_in(comm, combine).size(), kinds_of_collective);
    return result;
  };
  const std::vector<Bits> in_two_collectives = result_in(2);
  EXPECT_TRUE(result_in(1) == in_two_collectives) << "top_k " << top_k;
}

TEST(ExpertRowsInCheck, CombineGivesTheSameBitsEitherWay) {
  run_ranks({3}, [](Communicator& comm) {
    for (const std::size_t top_k : {1, 2, 7}) {
      expect_the_same_bits_in_the_check<std::uint32_t>(comm, DataType::f32, top_k);
      expect_the_same_bits_in_the_check<std::uint16_t>(comm, DataType::bf16, top_k);
    }
  });
}

TEST(ExpertRowsInCheck, ANewcomerJoinsRanksThatHaveRoom) {
  const JobSpec job{.size = 2, .on_failure = OnFailure::shrink};
  const auto go_on = [](Layer& layer) {
    layer.place();
    EXPECT_EQ(layer.run(), 5);
    EXPECT_EQ(layer.run(), 3);
  };
  Processes processes;
  start_ranks(processes, job, [&](Communicator& comm) {
    Layer layer(comm);
    layer.run();
    layer.route();
    std::array<int, 1> state{};
    while (comm.size() == 2) comm.admit(state);
    go_on(layer);
  });
  start_newcomer(processes, job, [&](Communicator& comm) {
    std::array<int, 1> state{};
    comm.admit(state);
    Layer layer(comm);
    go_on(layer);
  });
}

TEST(ExpertRowsInCheck, RanksThatStoppedAtDifferentCallsGoOnAfterAShrink) {
  const Counter routed;
  run_ranks({3}, [&](Communicator& comm) {
    Layer layer(comm);
    layer.run();
    const ExpertRoutes routes = layer.route();
    routed.meet(3);
    if (comm.rank() != 0) {
      EXPECT_THROW(layer.dispatch(routes), Error);
    }
    comm.shrink();
    layer.dispatch(routes);
    layer.run();
    EXPECT_EQ(layer.run(), 3);
  });
}

TEST(ExpertRowsInCheck, AReplacementJoinsWhereverItsSetUpAndTheOthersStopped) {
  SupervisedJob{.hosts = {0, 0, 0}}.run([](Communicator& world) {
    Layer layer(world);
    layer.run();
    layer.route();
    ProtectedState state(world);
    state.run(3, [&](std::int64_t step) {
      const ExpertRoutes routes = layer.route();
      if (step == 1 && world.id() == 0) raise(SIGKILL);
      layer.dispatch(routes);
      layer.combine(routes);
    });
    EXPECT_EQ(world.epoch(), 1) << "A mismatch would have taken another recovery.";
  });
}

TEST(ExpertRowsInCheck, AReplacementThatRoutesFewerTokensInItsSetUpIsRefused) {
  const Counter refused;
  SupervisedJob{.hosts = {0, 0, 0}}.run([&](Communicator& world) {
    Layer layer(world);
    if (world.is_replacement() && refused.get() == 0) {
      expect_error(error_of([&] { layer.route(1); }), ErrorCode::mismatch, {}, {"other ids"});
      if (!HasFailure()) refused.add();
      raise(SIGKILL);
    }
    layer.route(2);
    ProtectedState(world).run(2, [&](std::int64_t step) {
      if (step == 1 && world.id() == 0) raise(SIGKILL);
      world.barrier();
    });
  });
  EXPECT_EQ(refused.get(), 1);
}

}  // namespace
}  // namespace collectives::testing

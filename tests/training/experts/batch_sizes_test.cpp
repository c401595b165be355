// A batch takes other collectives by its size, and must give the same results with all of them.
#include <collectives/experts.hpp>

#include <algorithm>
#include <cmath>
#include <random>
#include <set>

#include "call_counts.hpp"
#include "support/ranks.hpp"

namespace collectives::testing {
namespace {

using Ids = std::vector<std::int64_t>;

constexpr std::size_t kMostSmallChoices = 256;

/// A whole group's batch, which every rank draws alike.
struct WholeBatch {
  struct Choice {
    int rank;
    std::size_t index;  ///< Among that rank's ids.
  };

  WholeBatch(int ranks, std::mt19937_64& random) {
    const auto one_of = [&](std::initializer_list<std::size_t> values) {
      return values.begin()[random() % values.size()];
    };
    top_k = one_of({1, 1, 2, 4});
    width = one_of({1, 33, 300});
    options.experts = static_cast<int>(one_of({2, 3, 7}));
    const std::size_t first = random();
    for (int expert = 0; expert < options.experts; ++expert) {
      const std::size_t rank = options.experts == 3 ? first % ranks + expert : random();
      options.placement.push_back(static_cast<int>(rank % ranks));
    }
    if (random() % 3 == 0) options.capacity_factor = 0.8;

    const std::size_t most = kMostSmallChoices / top_k + one_of({0, 1});
    for (int rank = 0; rank < ranks; ++rank) {
      for (std::int64_t& id : ids.emplace_back(one_of({0, 5, most}) * top_k)) {
        id = static_cast<std::int64_t>(random() % options.experts);
      }
    }
    keep();
  }

  void keep() {
    std::size_t total = 0;
    for (const Ids& of_rank : ids) total += of_rank.size();
    const double capacity = std::ceil(options.capacity_factor.value_or(options.experts) *
                                      (static_cast<double>(total) / options.experts));
    kept.resize(options.experts);
    for (int rank = 0; rank < std::ssize(ids); ++rank) {
      for (std::size_t index = 0; index < ids[rank].size(); ++index) {
        std::vector<Choice>& of_expert = kept[ids[rank][index]];
        if (static_cast<double>(of_expert.size()) < capacity) of_expert.push_back({rank, index});
      }
    }
  }

  // All are small integers, so that sums are exact in any order.

  static float weight_of(Choice choice) {
    return static_cast<float>(1 + (choice.index * 3 + choice.rank) % 11);
  }

  void add_token(int rank, std::size_t token, float factor, float* row) const {
    for (std::size_t at = 0; at < width; ++at) {
      row[at] += factor * static_cast<float>(token * 4 + rank + at);
    }
  }

  std::size_t top_k;
  std::size_t width;
  ExpertOptions options;
  std::vector<Ids> ids;                   ///< By rank.
  std::vector<std::vector<Choice>> kept;  ///< By expert.
};

/// What one rank should get, if expert e multiplies its rows by e + 1.
struct Expected {
  Expected(const WholeBatch& batch, int own)
      : result(batch.ids[own].size() / batch.top_k * batch.width),
        kept_weights(batch.ids[own].size()) {
    std::set<std::tuple<int, int, std::size_t>> crossings;
    for (int expert = 0; expert < batch.options.experts; ++expert) {
      const auto factor = static_cast<float>(expert + 1);
      for (const WholeBatch::Choice choice : batch.kept[expert]) {
        const std::size_t token = choice.index / batch.top_k;
        const float weight = WholeBatch::weight_of(choice);
        crossings.emplace(choice.rank, batch.options.placement[expert], token);
        if (choice.rank == own) {
          kept_weights[choice.index] = weight;
          batch.add_token(own, token, factor * weight, &result[token * batch.width]);
        }
        if (batch.options.placement[expert] != own) continue;
        row_weights.push_back(weight);
        for (auto [rows, times] : {std::pair(&inputs, 1.0F), std::pair(&outputs, factor)}) {
          rows->resize(rows->size() + batch.width);
          batch.add_token(choice.rank, token, times, &(*rows)[rows->size() - batch.width]);
        }
      }
    }
    traffic.assign(batch.ids.size(), std::vector<std::size_t>(batch.ids.size()));
    for (const auto& [from, to, token] : crossings) ++traffic[from][to];
  }

  std::vector<float> inputs;
  std::vector<float> outputs;
  std::vector<float> result;
  std::vector<float> row_weights;
  std::vector<float> kept_weights;
  std::vector<std::vector<std::size_t>> traffic;
};

void expect_the_results_of_one_process(Communicator& comm, const WholeBatch& batch) {
  const int own = comm.rank();
  const Expected expected(batch, own);
  std::vector<float> tokens(expected.result.size());
  std::vector<float> weights;
  std::vector<std::size_t> dropped;
  for (std::size_t index = 0; index < batch.ids[own].size(); ++index) {
    const std::size_t token = index / batch.top_k;
    if (index % batch.top_k == 0) batch.add_token(own, token, 1, &tokens[token * batch.width]);
    weights.push_back(WholeBatch::weight_of({own, index}));
    if (expected.kept_weights[index] == 0) dropped.push_back(index);
  }

  ExpertExchange exchange(comm, batch.options);
  const ExpertRoutes routes = exchange.route(batch.ids[own], batch.top_k);
  EXPECT_THAT(routes.dropped(), ::testing::ElementsAreArray(dropped));
  EXPECT_EQ(routes.report().traffic, expected.traffic);
  EXPECT_EQ(exchange.to_rows(routes, weights), expected.row_weights);
  EXPECT_EQ(exchange.to_choices(routes, expected.row_weights), expected.kept_weights);

  // The second time, the checks of a small batch have room for its rows.
  for (int turn = 0; turn < 2; ++turn) {
    std::vector<float> inputs(expected.inputs.size(), -1);
    std::vector<float> result(tokens.size(), -1);
    exchange.dispatch(turn == 0 ? routes : exchange.route(batch.ids[own], batch.top_k), tokens,
                      inputs, batch.width);
    exchange.combine(routes, expected.outputs, weights, result, batch.width);
    EXPECT_TRUE(inputs == expected.inputs) << "turn " << turn;
    EXPECT_TRUE(result == expected.result) << "turn " << turn;
  }
}

TEST(ExpertBatchSizes, RandomBatchesGiveTheResultsOfOneProcess) {
  for (const char* transport : {"shm", "mixed"}) {
    run_ranks({3, transport}, [](Communicator& comm) {
      std::mt19937_64 random(test_seed());
      for (int turn = 0; turn < 60; ++turn) {
        SCOPED_TRACE("batch " + std::to_string(turn));
        expect_the_results_of_one_process(comm, WholeBatch(comm.size(), random));
      }
    });
  }
}

CallCounts collectives_of_a_layer(Communicator& comm, std::size_t choices) {
  ExpertExchange exchange(comm, {.experts = 2});
  const Ids ids(choices, 1 - comm.rank());
  std::vector<float> tokens(choices);
  return collectives_in(comm, [&] {
    const ExpertRoutes routes = exchange.route(ids, 1);
    std::vector<float> rows(routes.rows());
    exchange.dispatch(routes, tokens, rows, 1);
    exchange.combine(routes, rows, {}, tokens, 1);
  });
}

TEST(ExpertBatchSizes, IdsAndWeightsOfASmallBatchTravelWithTheChecks) {
  run_ranks({2, "tcp"}, [](Communicator& comm) {
    EXPECT_EQ(collectives_of_a_layer(comm, kMostSmallChoices),
              (CallCounts{{"all_gather", 3}, {"all_to_all_v", 2}}));
    EXPECT_EQ(collectives_of_a_layer(comm, kMostSmallChoices + comm.rank()),
              (CallCounts{{"all_gather", 5}, {"all_to_all_v", 4}}));
  });
}

TEST(ExpertBatchSizes, ShortBlocksArePaddedInSharedMemory) {
  if (ranks_are_threads()) GTEST_SKIP() << "the transport of threads has another name than shm";
  run_ranks({2, "shm"}, [](Communicator& comm) {
    EXPECT_EQ(collectives_of_a_layer(comm, 16), (CallCounts{{"all_gather", 3}, {"all_to_all", 2}}));
  });
}

TEST(ExpertBatchSizes, RanksThatMixUpASmallAndALargeBatchAreRefusedAndGoOn) {
  run_ranks({3}, [](Communicator& comm) {
    ExpertExchange exchange(comm, {.experts = 3});
    const std::vector<float> few(1, 2);
    const std::vector<float> many(kMostSmallChoices + 1, 3);
    const ExpertRoutes small = exchange.route(Ids(few.size(), comm.rank()), 1);
    const ExpertRoutes large = exchange.route(Ids(many.size(), comm.rank()), 1);
    const auto expect_refusal = [&](const auto& odd_call, const std::string& phrase) {
      expect_error(
          error_of([&] { comm.rank() == 1 ? odd_call() : void(exchange.to_rows(small, few)); }),
          ErrorCode::invalid_argument, {1}, {phrase});
    };
    expect_refusal([&] { (void)exchange.to_rows(large, many); }, "for another batch");
    expect_refusal([&] { (void)exchange.to_rows(small, {}); }, "there are 0 values");
    expect_refusal([&] { (void)exchange.route(Ids(1), 1); }, "rank 1 called route");
    EXPECT_EQ(exchange.to_rows(small, few), few);
    EXPECT_EQ(exchange.to_rows(large, many), many);
  });
}

}  // namespace
}  // namespace collectives::testing

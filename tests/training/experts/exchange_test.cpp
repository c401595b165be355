// What only C++ can do: device rows, and raw buffers. tests/python/experts_test.py has the rest.
#include <collectives/experts.hpp>

#include <array>
#include <bit>

#include "helpers.hpp"
#include "row_kernel.hpp"

namespace collectives::testing {
namespace {

/// A program's own mover, with the kernel of release 0.1.0's example.
class StandInMover : public RowMover {
 public:
  void* scratch(int /*area*/, std::size_t bytes) override {
    return areas_.emplace_back(gpu().device().allocate(bytes)).get();
  }

  void sum(const RowSums& sums) override {
    const auto reach = [](auto* address) {
      return static_cast<unsigned char*>(STAND_IN(stand_in_reach)(address));
    };
    row_kernel::Work work = row_kernel::work_of(sums, nullptr, nullptr);
    work.out = reach(work.out);
    if (sums.first.count() != 0) work.first = reach(work.first);
    if (sums.second.count() != 0) work.second = reach(work.second);
    const std::vector rows(sums.rows.begin(), sums.rows.end());
    const std::vector terms(sums.terms.begin(), sums.terms.end());
    const auto kernel = [=]() mutable {
      work.rows = rows.data();
      work.terms = terms.data();
      for (std::size_t at = rows.size() * work.width; at-- > 0;) {
        row_kernel::make(work, at / work.width, at % work.width);
      }
    };
    STAND_IN(stand_in_launch)(gpu().device(), stream(), kernel);
  }

  [[nodiscard]] Stream stream() const override { return gpu().stream(); }

 private:
  std::vector<device::Memory> areas_;
};

/// Rank 1 has no tokens, and rank 2 no experts. Some choices are dropped.
template <typename Bits>
void expect_the_bits_of_the_host(Communicator& comm, DataType type, std::size_t width) {
  const std::size_t count = comm.rank() == 1 ? 0 : 20;
  std::vector<std::int64_t> ids;
  std::vector<float> weights;
  std::vector<Bits> tokens;
  for (std::size_t at = 0; at < count * 3; ++at) {
    ids.push_back(static_cast<std::int64_t>((at * at / 7 + comm.rank()) % 4));
    weights.push_back(1 / static_cast<float>(at + 1));
  }
  for (std::size_t at = 0; at < count * width; ++at) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(at + comm.rank()) / 3);
    tokens.push_back(static_cast<Bits>(bits >> (32 - 8 * sizeof(Bits))));
  }
  ExpertExchange exchange(comm, {.experts = 4, .capacity_factor = 0.8, .placement = {0, 1, 1, 0}});
  const ExpertRoutes routes = exchange.route(ids, 3);
  EXPECT_EQ(routes.dropped().empty(), comm.rank() != 2);

  std::vector<Bits> grouped(routes.rows() * width);
  std::vector<Bits> result(tokens.size(), 1);
  const OnDevice<Bits> its_tokens(tokens);
  const OnDevice<Bits> its_grouped(grouped);
  const OnDevice<Bits> its_result(result);
  const auto run = [&](Buffer in, Buffer middle, Buffer out, MemoryKind memory,
                       RowOptions options) {
    const auto rows = [&](Buffer raw) { return Buffer(raw.data(), raw.count(), type, memory); };
    exchange.dispatch(routes, rows(in), rows(middle), width, options);
    exchange.combine(routes, rows(middle), weights, rows(out), width, options);
  };
  run(tokens, grouped, result, MemoryKind::host, {});

  // Ranks need not agree on who moves their rows.
  StandInMover mover;
  const std::array<RowOptions, 3> ways{{{.stream = gpu().stream()}, {}, {.mover = &mover}}};
  for (std::size_t turn = 0; turn < ways.size(); ++turn) {
    const RowOptions& way = ways[(turn + comm.rank()) % ways.size()];
    its_grouped.fill(1);
    its_result.fill(1);
    run(its_tokens, its_grouped, its_result, MemoryKind::device,
        way.mover != nullptr && gpus_are_real() ? ways[0] : way);
    EXPECT_TRUE(its_grouped.get() == grouped) << "turn " << turn;
    EXPECT_TRUE(its_result.get() == result) << "turn " << turn;
  }
}

TEST(ExpertExchange, GivesTheSameBitsOnADevice) {
  NEEDS_DEVICES();
  for (const char* path : {"fused", "pinned"}) {
    run_ranks({3, path}, [](Communicator& comm) {
      expect_the_bits_of_the_host<std::uint32_t>(comm, DataType::f32, 300);
      expect_the_bits_of_the_host<std::uint16_t>(comm, DataType::bf16, 301);
    });
  }
}

TEST(ExpertExchange, KeepsRowsOutOfHostMemoryBetweenPeerDevices) {
  NEEDS_DEVICES();
  NEEDS_STAND_IN();
  NEEDS_PROCESSES();
  run_ranks({2, "fused"}, [](Communicator& comm) {
    constexpr std::size_t kWidth = 1 << 14;
    const OnDevice<float> token(kWidth, static_cast<float>(comm.rank() + 1));
    const OnDevice<float> row(kWidth, 0);
    const auto rows = [](Buffer raw) {
      return Buffer(raw.data(), raw.count(), raw.type(), MemoryKind::device);
    };
    ExpertExchange exchange(comm, {.experts = 2});
    const ExpertRoutes routes = exchange.route(std::vector<std::int64_t>{1 - comm.rank()}, 1);
    const auto through_host = [] { return counts().copied_bytes + counts().host_payload_bytes; };
    const std::int64_t before = through_host();
    exchange.dispatch(routes, rows(token), rows(row), kWidth);
    exchange.combine(routes, rows(row), std::vector{2.0F}, rows(token), kWidth);
    EXPECT_LT(through_host() - before, kWidth);
    expect_all(token, static_cast<float>(2 * (comm.rank() + 1)));
  });
}

TEST(ExpertExchange, DoesNotRoundTheWeightedOutputOfATokensOnlyExpertOnARank) {
  run_ranks({2}, [](Communicator& comm) {
    ExpertExchange exchange(comm, {.experts = 2});
    const ExpertRoutes routes =
        exchange.route(std::vector<std::int64_t>{1 - comm.rank(), comm.rank()}, 2);
    const std::array<std::uint16_t, 2> ones{0x3f80, 0x3f80};
    std::uint16_t sum = 0;
    // Rounded alone, the first weight would be 1, and so would the sum.
    exchange.combine(routes, {ones.data(), 2, DataType::bf16, MemoryKind::host},
                     std::vector{1 + 0x1p-8F, 0x1p-9F}, {&sum, 1, DataType::bf16, MemoryKind::host},
                     1);
    EXPECT_EQ(sum, 0x3f81);
  });
}

TEST(ExpertExchange, RefusesOneRanksBuffersOnAllAndGoesOn) {
  run_ranks({2}, [](Communicator& comm) {
    ExpertExchange exchange(comm, {.experts = 2});
    const ExpertRoutes routes = exchange.route(std::vector<std::int64_t>{1 - comm.rank()}, 1);
    std::vector<float> token(2, static_cast<float>(comm.rank()));
    std::vector<float> out(2);
    const auto expect_refusal = [&](ConstBuffer bad, const std::string& phrase) {
      const ConstBuffer given = comm.rank() == 1 ? bad : ConstBuffer(token);
      expect_error(error_of([&] { exchange.dispatch(routes, given, out, 2); }),
                   ErrorCode::invalid_argument, {1}, {"on rank 1", phrase});
    };
    expect_refusal({token.data(), 1, MemoryKind::host}, "needs 1 rows of 2");
    expect_refusal({token.data(), 2}, "host or device");
    expect_refusal({token.data(), 2, MemoryKind::device}, "`out` is host memory");
    expect_refusal({token.data(), 2, DataType::i32, MemoryKind::host}, "one type");
    expect_refusal({nullptr, 2, DataType::f32, MemoryKind::host}, "null");
    expect_refusal(
        {reinterpret_cast<std::byte*>(token.data()) + 1, 2, DataType::f32, MemoryKind::host},
        "not aligned");
    expect_refusal(out, "overlap");
    const auto on_device = [](auto& rows) { return Buffer(rows.data(), 2, MemoryKind::device); };
    expect_error(error_of([&] { exchange.dispatch(routes, on_device(token), on_device(out), 2); }),
                 ErrorCode::invalid_argument, {0, 1}, {"on rank 0"});
    expect_error(error_of([&] { exchange.dispatch(routes, token, out, 2, {.stream = nullptr}); }),
                 ErrorCode::invalid_argument, {0, 1}, {"streams need device memory"});

    exchange.dispatch(routes, token, out, 2);
    EXPECT_EQ(out[1], static_cast<float>(1 - comm.rank()));
  });
}

}  // namespace
}  // namespace collectives::testing

#include <collectives/local_device.hpp>

#include <numeric>

#include "helpers.hpp"

namespace collectives::testing {
namespace {

TEST(LocalDevice, CopiesRowsAtAnyAlignmentAndNothingBesideThem) {
  NEEDS_DEVICES();
  const Setting threads("STAND_IN_THREADS", "3");
  run_ranks({1, "fused"}, [](Communicator& comm) {
    LocalDevice device(comm);
    std::vector<std::uint8_t> source(20'000);
    std::iota(source.begin(), source.end(), 0);
    const OnDevice<std::uint8_t> from(source);
    for (const StridedRows rows :
         {StridedRows{5, 1, 3, 2}, {70, 37, 41, 39}, {3, 4096, 4112, 4128}, {900, 19, 19, 19}}) {
      for (const std::size_t offset : {0, 1, 4}) {
        std::vector<std::uint8_t> expected(source.size(), 7);
        const OnDevice<std::uint8_t> to(expected);
        device.copy_rows(to.part({offset, source.size() - offset}), from.part({0, source.size()}),
                         rows, gpu().stream());
        for (std::size_t row = 0; row < rows.count; ++row) {
          std::copy_n(&source[row * rows.from_stride], rows.width,
                      &expected[offset + row * rows.to_stride]);
        }
        EXPECT_TRUE(to.get() == expected) << "rows of " << rows.width << " at " << offset;
      }
    }
  });
}

TEST(LocalDevice, LendsScratchAgainOnlyOnceItsStreamHasFinishedWithIt) {
  NEEDS_DEVICES();
  run_ranks({1, "fused"}, [](Communicator& comm) {
    LocalDevice device(comm);
    const OnDevice<float> values(4, 1);
    device.attach(values.part({0, 4}));
    std::shared_ptr<std::byte> first = device.scratch(100, gpu().stream());
    const std::byte* address = first.get();
    const Hold hold(gpu().stream());
    first.reset();
    const std::shared_ptr<std::byte> second = device.scratch(100, gpu().stream());
    EXPECT_NE(second.get(), address);
    hold.open();
    device.synchronize(gpu().stream());
    EXPECT_EQ(device.scratch(100, gpu().stream()).get(), address);
  });
}

TEST(LocalDevice, RefusesWhatWouldBeAnIllegalAccess) {
  NEEDS_DEVICES();
  run_ranks({1, "fused"}, [](Communicator& comm) {
    LocalDevice device(comm);
    Stream stream = gpu().stream();
    const OnDevice<float> values(16, 1);
    const Buffer in = values.part({0, 8});
    const Buffer out = values.part({8, 8});
    const std::vector<float> on_host(8);
    const auto sum = [&](RowSums::Row row, RowSums::Term term) {
      device.sum({in, no_buffer, out, 4, {&row, 1}, {&term, 1}}, stream);
    };
    expect_invalid([&] { device.add(out, on_host, stream); }, {"`term` is host memory"});
    expect_invalid([&] { device.copy(out, values.part({0, 7}), stream); }, {"but read 7"});
    expect_invalid([&] { device.copy_rows(out, in, {3, 2, 2, 4}, stream); }, {"`from` has 8"});
    expect_invalid([&] { sum({0, 0, 1}, {2, 1}); }, {"reads row 2"});
    expect_invalid([&] { sum({2, 0, 1}, {0, 1}); }, {"there are 2 rows"});
    expect_invalid([&] { sum({0, 0, 2}, {0, 1}); }, {"1 terms"});
    expect_invalid([&] { device.multiply(out, in, in, stream); }, {"must be 1 x f32"});
    expect_invalid([&] { device.divide(out, 2, stream); }, {"not f32 and 2"});
    expect_invalid([&] { device.divide({out.data(), 8, DataType::i32}, 0, stream); }, {"and 0"});
    capture([&] {
      expect_error(error_of([&] { sum({0, 0, 1}, {0, 1}); }), ErrorCode::unsupported, {},
                   {"cannot be captured"});
    });
  });
}

}  // namespace
}  // namespace collectives::testing

#include <collectives/collectives.hpp>
#include <collectives/descriptor.hpp>
#include <collectives/transport.hpp>

#include <fcntl.h>
#include <gtest/gtest.h>

#include <csignal>
#include <random>
#include <set>
#include <thread>

#include "base/thread.hpp"
#include "base/wire.hpp"
#include "control/state/call_log.hpp"

namespace collectives {
namespace {

template <typename Input>
concept AsyncInput = requires(Communicator comm, std::vector<float> out) {
  comm.all_reduce_async(std::declval<Input>(), out);
};

static_assert(AsyncInput<const std::vector<float>&> && AsyncInput<std::span<float>> &&
              AsyncInput<Buffer>);
static_assert(!AsyncInput<std::vector<float>> && !AsyncInput<std::array<float, 2>>);
static_assert(std::is_convertible_v<std::vector<float>, ConstBuffer>);
static_assert(!std::is_convertible_v<const std::vector<float>&, Buffer>);
static_assert(!std::is_default_constructible_v<Buffer> &&
              !std::is_default_constructible_v<ConstBuffer>);
static_assert(data_type_of<std::byte> == DataType::u8 &&
              data_type_of<const long long> == DataType::i64);

TEST(Buffer, KnowsItsTypeAndWhereItLies) {
  std::array<std::int16_t, 3> values{};
  const ConstBuffer range = values;
  EXPECT_EQ(range.type(), DataType::i16);
  EXPECT_EQ(range.bytes(), 6U);
  EXPECT_EQ(range.memory(), MemoryKind::host);

  const Buffer pointer{values.data(), 2, DataType::bf16};
  EXPECT_EQ(pointer.type(), DataType::bf16);
  EXPECT_EQ(pointer.memory(), std::nullopt);
}

TEST(CopyBytes, CopiesExactlyTheRangeAtAnyAlignment) {
  std::mt19937 random(1);
  std::vector<std::byte> source(9000);
  for (std::byte& byte : source) byte = static_cast<std::byte>(random() | 1);
  for (int trial = 0; trial < 300; ++trial) {
    const std::size_t from = random() % 128;
    const std::size_t to = random() % 128;
    const std::size_t bytes = random() % 8192;
    std::vector<std::byte> actual(source.size());
    std::vector<std::byte> expected(source.size());
    copy_bytes(&actual[to], &source[from], bytes,
               trial % 2 == 0 ? Stores::cached : Stores::streaming);
    std::copy_n(&source[from], bytes, &expected[to]);
    ASSERT_TRUE(actual == expected) << "trial " << trial;
  }
}

TEST(Wire, ReadsBackWhatWasWrittenAndNothingShorterOrLonger) {
  using Message = std::variant<int, std::vector<control::CallRecord>>;
  const std::string bytes =
      wire::encode(Message(std::vector<control::CallRecord>{{1, 2, 3, {.count = 4}, "ring"}, {}}));
  const auto records = std::get<1>(wire::decode<Message>(bytes).value());
  ASSERT_EQ(records.size(), 2U);
  EXPECT_EQ(records[0].signature.count, 4U);
  EXPECT_EQ(records[0].algorithm, "ring");
  for (std::size_t size = 0; size < bytes.size(); ++size)
    EXPECT_FALSE(wire::decode<Message>(bytes.substr(0, size)));
  EXPECT_FALSE(wire::decode<Message>(bytes + "x"));
  EXPECT_FALSE(wire::decode<Message>("\x02"));
}

TEST(Wire, ALengthWithoutItsBytesAllocatesNothing) {
  EXPECT_FALSE(wire::decode<std::string>("\xff\xff\xff\xff"));
  EXPECT_FALSE(wire::decode<std::vector<control::CallRecord>>("\xff\xff\xff\xff"));
}

constexpr std::string_view kAlgorithm = "ring";

TEST(CallLog, TheHashDependsOnEveryArgumentAndOnEarlierCalls) {
  std::set<std::uint64_t> hashes{
      control::CallLog().start(control::CallLog::prepare({}, kAlgorithm, 1), 1)};
  const std::vector<Signature> signatures{{},
                                          {.collective = Collective::gather},
                                          {.reproducible = true},
                                          {.type = DataType::f32},
                                          {.op = ReduceOp::max},
                                          {.root = 1},
                                          {.count = 1},
                                          {.scale = 2},
                                          {.batch_index = 1},
                                          {.batch_size = 1}};
  for (const Signature& signature : signatures) {
    control::CallLog log;
    hashes.insert(log.start(control::CallLog::prepare(signature, kAlgorithm, 0), 1));
    hashes.insert(log.start(control::CallLog::prepare({}, kAlgorithm, 0), 2));
  }
  EXPECT_EQ(hashes.size(), 2 * signatures.size() + 1);
}

TEST(CallLog, AReaderNeverSeesHalfOfARecord) {
  control::CallLog log;
  constexpr std::uint64_t kCalls = 200'000;
  const std::jthread writer([&] {
    for (std::uint64_t call = 1; call <= kCalls; ++call)
      log.start(control::CallLog::prepare({.count = call}, kAlgorithm, 0), call);
  });
  for (std::uint64_t started = 0; started < kCalls; started = log.started()) {
    if (const auto oldest = log.find(started - control::CallLog::kKept + 1)) {
      ASSERT_EQ(oldest->signature.count, oldest->sequence);
      ASSERT_EQ(oldest->number, oldest->sequence);
    }
  }
  EXPECT_EQ(log.find(kCalls).value().title(), "barrier #200000");
  EXPECT_FALSE(log.find(kCalls - control::CallLog::kKept));
}

TEST(Threads, LeaveTheProgramsSignalsAloneButTakeTheirOwnFaultsToItsHandler) {
  static std::atomic<bool> is_handled;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGTERM, SIGUSR1}) {
    is_handled = false;
    const auto before = std::signal(signal, [](int) { is_handled = true; });
    start_thread("test", [signal] { raise(signal); }).join();
    std::signal(signal, before);
    EXPECT_EQ(is_handled, signal != SIGTERM && signal != SIGUSR1) << "signal " << signal;
  }
}

TEST(Descriptor, ClosesWhatItHeldWhenATemplateEmptiesIt) {
  Descriptor descriptor(open("/dev/null", O_RDONLY));
  const int fd = descriptor.get();
  ASSERT_NE(fcntl(fd, F_GETFD), -1);
  [&](auto /*anything*/) { descriptor = {}; }(0);
  EXPECT_EQ(fcntl(fd, F_GETFD), -1);
}

}  // namespace
}  // namespace collectives

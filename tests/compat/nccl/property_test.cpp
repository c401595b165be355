// Random groups of calls on two communicators, against a model on the host. Every rank draws the
// same numbers, and so knows all the inputs.
#include <random>

#include "client.hpp"
#include "numbers.hpp"

namespace collectives::testing {
namespace {

enum class Kind {
  all_reduce,
  reduce_scatter,
  reduce,
  broadcast,
  all_gather,
  all_to_all,
  gather,
  scatter,
  shift
};

constexpr ncclRedOp_t kPreMulSum = ncclNumOps;

class RandomCall {
 public:
  /// Every 144 turns have each reduction of each type.
  RandomCall(std::mt19937_64& random, int turn, ncclComm_t comm, Gpu& gpu)
      : comm_(comm), gpu_(gpu) {
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    EXPECT_NCCL(ncclCommUserRank(comm, &rank_));
    EXPECT_NCCL(ncclCommCount(comm, &size_));
    kind_ = static_cast<Kind>(turn % 2 == 0 ? below(3) : 3 + below(6));
    type_ = static_cast<ncclDataType_t>(turn / 2 % 12);
    op_ = static_cast<ncclRedOp_t>(turn / 24 % 6);
    count_ = below(16) == 0 ? 3000 + below(1000) : 1 + below(40);
    root_ = below(size_);
    const bool is_in_place = below(2) == 0 && kind_ != Kind::shift;
    const bool is_scalar_on_device = below(2) == 0;

    const bool splits = kind_ == Kind::reduce_scatter || kind_ == Kind::scatter;
    const bool joins = kind_ == Kind::all_gather || kind_ == Kind::gather;
    const std::size_t whole = count_ * size_;
    const std::size_t in_count = splits || kind_ == Kind::all_to_all ? whole : count_;
    const std::size_t out_count = joins || kind_ == Kind::all_to_all ? whole : count_;
    // Small enough that sums and products of floats are exact, and large enough that bytes wrap.
    const int range = is_integer(type_) ? 200 : 8;
    const auto draw = [&] { return below(range) - (is_unsigned(type_) ? 0 : range / 2); };
    inputs_.resize(size_, Numbers(in_count));
    for (Numbers& input : inputs_) {
      std::ranges::generate(input, draw);
      factors_.push_back(draw());
    }

    const std::size_t element = bytes_of(type_);
    const std::size_t own_block = count_ * rank_ * element;
    out_bytes_ = out_count * element;
    in_ = gpu.upload(std::vector<char>(whole * element));
    out_ = is_in_place ? in_ + (splits ? own_block : 0) : gpu.upload(std::vector<char>(out_bytes_));
    if (is_in_place && joins) in_ += own_block;
    gpu.write(in_, encode(inputs_[rank_], type_));
    is_apart_ = !is_in_place;
    scalar_ = encode({factors_[rank_]}, type_);
    if (is_scalar_on_device) scalar_on_device_ = gpu.upload(scalar_);
  }

  [[nodiscard]] bool can_be_captured() const {
    return op_ != kPreMulSum || (kind_ != Kind::reduce && kind_ != Kind::reduce_scatter);
  }

  void make() {
    if (op_ != kPreMulSum) {
      EXPECT_NCCL(call(op_));
      return;
    }
    ncclRedOp_t op{};
    EXPECT_NCCL(
        scalar_on_device_ != nullptr
            ? ncclRedOpCreatePreMulSum(&op, scalar_on_device_, type_, ncclScalarDevice, comm_)
            : ncclRedOpCreatePreMulSum(&op, scalar_.data(), type_, ncclScalarHostImmediate, comm_));
    EXPECT_NCCL(call(op));
    EXPECT_NCCL(ncclRedOpDestroy(op, comm_));
  }

  void check() const {
    SCOPED_TRACE(::testing::Message() << "kind " << static_cast<int>(kind_) << ", type " << type_
                                      << ", op " << op_ << ", count " << count_ << ", root "
                                      << root_ << ", rank " << rank_ << " of " << size_);
    if (has_output()) {
      EXPECT_EQ(decode(gpu_.read(out_, out_bytes_), type_), expected());
    }
    const std::vector<char> input = encode(inputs_[rank_], type_);
    EXPECT_TRUE(!is_apart_ || gpu_.read(in_, input.size()) == input) << "the input has changed";
  }

 private:
  [[nodiscard]] bool has_output() const {
    return rank_ == root_ || (kind_ != Kind::reduce && kind_ != Kind::gather);
  }

  [[nodiscard]] ncclResult_t call(ncclRedOp_t op) const {
    cudaStream_t stream = gpu_.stream;
    char* out = has_output() ? out_ : nullptr;
    const char* roots_in = rank_ == root_ ? in_ : nullptr;
    switch (kind_) {
      case Kind::all_reduce:
        return ncclAllReduce(in_, out, count_, type_, op, comm_, stream);
      case Kind::reduce_scatter:
        return ncclReduceScatter(in_, out, count_, type_, op, comm_, stream);
      case Kind::reduce:
        return ncclReduce(in_, out, count_, type_, op, root_, comm_, stream);
      case Kind::broadcast:
        return ncclBroadcast(roots_in, out, count_, type_, root_, comm_, stream);
      case Kind::all_gather:
        return ncclAllGather(in_, out, count_, type_, comm_, stream);
      case Kind::all_to_all:
        return ncclAlltoAll(in_, out, count_, type_, comm_, stream);
      case Kind::gather:
        return ncclGather(in_, out, count_, type_, root_, comm_, stream);
      case Kind::scatter:
        return ncclScatter(roots_in, out, count_, type_, root_, comm_, stream);
      case Kind::shift:
        break;
    }
    // By `root_` ranks, so also to itself.
    ncclGroupStart();
    ncclRecv(out, count_, type_, (rank_ + root_) % size_, comm_, stream);
    ncclSend(in_, count_, type_, (rank_ + size_ - root_) % size_, comm_, stream);
    return ncclGroupEnd();
  }

  [[nodiscard]] Numbers own_block_of(const Numbers& whole) const {
    const auto first = whole.begin() + static_cast<std::ptrdiff_t>(count_ * rank_);
    return {first, first + static_cast<std::ptrdiff_t>(count_)};
  }

  [[nodiscard]] Numbers expected() const {
    if (kind_ == Kind::broadcast) return inputs_[root_];
    if (kind_ == Kind::scatter) return own_block_of(inputs_[root_]);
    if (kind_ == Kind::shift) return inputs_[(rank_ + root_) % size_];
    if (kind_ > Kind::reduce) {
      Numbers joined;
      for (const Numbers& input : inputs_) {
        std::ranges::copy(kind_ == Kind::all_to_all ? own_block_of(input) : input,
                          std::back_inserter(joined));
      }
      return joined;
    }
    std::vector<Numbers> terms = inputs_;
    for (int rank = 0; op_ == kPreMulSum && rank < size_; ++rank) {
      for (double& number : terms[rank]) number *= factors_[rank];
      terms[rank] = rounded(terms[rank], type_);
    }
    const Numbers result = reduction(terms, op_, type_);
    return kind_ == Kind::reduce_scatter ? own_block_of(result) : result;
  }

  ncclComm_t comm_;
  Gpu& gpu_;
  int rank_ = 0;
  int size_ = 0;
  Kind kind_;
  ncclDataType_t type_;
  ncclRedOp_t op_;
  std::size_t count_;
  int root_;
  std::vector<Numbers> inputs_;
  Numbers factors_;
  std::vector<char> scalar_;
  char* scalar_on_device_ = nullptr;
  char* in_;
  char* out_;
  std::size_t out_bytes_;
  bool is_apart_;
};

// A sanitizer gets only the turns of ncclAvg and PreMulSum, for which the layer has code of its
// own.
constexpr int kFirstTurn = TESTS_ARE_SANITIZED ? 96 : 0;
constexpr int kTurns = TESTS_ARE_SANITIZED ? 144 : 288;

using Property = OnEachPath;

TEST_P(Property, RandomGroupsGiveWhatTheModelDoes) {
  const char* given = std::getenv("TEST_SEED");
  const std::uint64_t seed = given != nullptr ? std::stoull(given) : 20240229;
  SCOPED_TRACE("TEST_SEED=" + std::to_string(seed));
  run_clients(3, [&](Rank& self) {
    ncclComm_t reversed = self.split(0, -self.rank);
    std::mt19937_64 random(seed);
    for (int turn = kFirstTurn; turn < kTurns && !HasFailure();) {
      std::vector<RandomCall> calls;
      for (auto left = 1 + random() % 4; left > 0; --left) {
        ncclComm_t comm = random() % 2 == 0 ? self.comm : reversed;
        calls.emplace_back(random, turn++, comm, self);
      }
      const bool is_grouped = random() % 2 == 0;
      const bool is_captured =
          random() % 4 == 0 && std::ranges::all_of(calls, &RandomCall::can_be_captured);
      if (is_captured) self.begin_capture();
      if (is_grouped) EXPECT_NCCL(ncclGroupStart());
      for (RandomCall& call : calls) call.make();
      if (is_grouped) EXPECT_NCCL(ncclGroupEnd());
      if (is_captured) self.replay(self.end_capture());
      for (const RandomCall& call : calls) call.check();
      self.wait();
    }
    EXPECT_NCCL(ncclCommDestroy(reversed));
  });
}

ON_EACH_PATH(Property);

}  // namespace
}  // namespace collectives::testing

// oneCCL as a peer, on host memory. Each call is waited for before the next.
#include <oneapi/ccl.hpp>

#include <array>
#include <cstdlib>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "harness/peer.hpp"

namespace collectives::bench {
namespace {

/// oneCCL has no 8-bit floats, but can move them as integers.
ccl::datatype ccl_type(DataType type) {
  using enum ccl::datatype;
  // In the order of DataType.
  constexpr std::array<ccl::datatype, kDataTypeCount> kTypes{
      float64, float32, float16, bfloat16, uint8,  uint8,  int64,
      int32,   int16,   int8,    uint64,   uint32, uint16, uint8};
  return kTypes[static_cast<std::size_t>(type)];
}

std::optional<ccl::reduction> ccl_reduction(ReduceOp op) {
  if (op == ReduceOp::sum) return ccl::reduction::sum;
  if (op == ReduceOp::prod) return ccl::reduction::prod;
  if (op == ReduceOp::min) return ccl::reduction::min;
  if (op == ReduceOp::max) return ccl::reduction::max;
  return std::nullopt;
}

ccl::communicator connect(Communicator& group) {
  ccl::shared_ptr_class<ccl::kvs> store;
  ccl::kvs::address_type address{};
  if (group.rank() == 0) {
    store = ccl::create_main_kvs();
    address = store->get_address();
  }
  group.broadcast(address, {.root = 0});
  if (group.rank() != 0) store = ccl::create_kvs(address);
  return ccl::create_communicator(group.size(), group.rank(), store);
}

class OneCclBackend final : public Backend {
 public:
  explicit OneCclBackend(Communicator& group) : comm_(connect(group)), size_(group.size()) {}

  void barrier() override { ccl::barrier(comm_).wait(); }

  void run(const CallSpec& call, long iterations) override {
    const ccl::datatype type = ccl_type(call.type);
    const ccl::reduction op = ccl_reduction(call.op).value_or(ccl::reduction::sum);
    void* const in = call.in;
    void* const out = call.out;

    const auto loop = [&](auto start) {
      repeat(call, size_, iterations, [&](int root) { start(root).wait(); });
    };
    switch (call.operation) {
      case Operation::all_reduce:
        return loop([&, kept = cached<ccl::allreduce_attr>(call)](int) {
          return ccl::allreduce(in, out, call.in_count, type, op, comm_, kept);
        });
      case Operation::reduce_scatter:
        return loop([&, kept = cached<ccl::reduce_scatter_attr>(call)](int) {
          return ccl::reduce_scatter(in, out, call.out_count, type, op, comm_, kept);
        });
      case Operation::reduce:
        return loop([&, kept = cached_by_root<ccl::reduce_attr>(call)](int root) {
          return ccl::reduce(in, out, call.in_count, type, op, root, comm_, kept[root]);
        });
      case Operation::broadcast:
        return loop([&, kept = cached_by_root<ccl::broadcast_attr>(call)](int root) {
          return ccl::broadcast(out, call.out_count, type, root, comm_, kept[root]);
        });
      case Operation::all_gather:
        return loop([&, kept = cached<ccl::allgather_attr>(call)](int) {
          return ccl::allgather(in, out, call.in_count, type, comm_, kept);
        });
      case Operation::all_to_all:
        return loop([&, kept = cached<ccl::alltoall_attr>(call)](int) {
          return ccl::alltoall(in, out, call.in_count / size_, type, comm_, kept);
        });
      case Operation::all_to_all_v: {
        const std::vector<std::size_t> counts(call.counts.begin(), call.counts.end());
        return loop([&, kept = cached<ccl::alltoallv_attr>(call)](int) {
          return ccl::alltoallv(in, counts, out, counts, type, comm_, kept);
        });
      }
      case Operation::barrier:
        return loop([&](int) { return ccl::barrier(comm_); });
      default:
        throw std::logic_error("oneCCL has no such operation.");
    }
  }

 private:
  /// Lets oneCCL keep the call's schedule, which it finds again by a name that all ranks agree on.
  template <typename Attributes>
  [[nodiscard]] Attributes cached(const CallSpec& call, int root = 0) const {
    std::string name = std::to_string(call.in_count);
    for (const int part : {static_cast<int>(call.operation), static_cast<int>(call.type),
                           static_cast<int>(call.op), call.in_place ? 1 : 0, root, size_}) {
      name += " " + std::to_string(part);
    }
    auto attributes = ccl::create_operation_attr<Attributes>();
    attributes.template set<ccl::operation_attr_id::to_cache>(true);
    attributes.template set<ccl::operation_attr_id::match_id>(ccl::string_class(name));
    return attributes;
  }

  template <typename Attributes>
  [[nodiscard]] std::vector<Attributes> cached_by_root(const CallSpec& call) const {
    std::vector<Attributes> all;
    all.reserve(size_);
    for (int root = 0; root < size_; ++root) all.push_back(cached<Attributes>(call, root));
    return all;
  }

  ccl::communicator comm_;
  int size_;
};

class OneCclLibrary final : public PeerLibrary {
 public:
  explicit OneCclLibrary(Communicator& world) : world_(world) {
    if (std::getenv("PMI_RANK") == nullptr) {
      throw std::runtime_error("--against oneccl needs a job that Intel's mpiexec has started.");
    }
    ccl::init();
  }

  [[nodiscard]] std::string name() const override { return "oneccl"; }

  [[nodiscard]] std::string version() const override {
    const ccl::library_version version = ccl::get_library_version();
    return "oneCCL " + std::to_string(version.major) + "." + std::to_string(version.minor) + "." +
           std::to_string(version.update);
  }

  [[nodiscard]] std::string refusal(const CallSpec& call) const override {
    const Operation operation = call.operation;
    if (operation == Operation::gather || operation == Operation::scatter ||
        operation == Operation::sendrecv) {
      return "oneCCL is not timed in gather, scatter and sendrecv.";
    }
    if (!reduces(operation)) return {};
    if (is_narrow(call.type) && size_of(call.type) == 1) {
      return "oneCCL cannot reduce 8-bit floats. Choose another type.";
    }
    if (!ccl_reduction(call.op)) return "against oneCCL, choose from sum, prod, min and max.";
    return {};
  }

  std::unique_ptr<Backend> first_ranks(int size) override {
    Communicator group = split_off_first(world_, size);
    return group ? std::make_unique<OneCclBackend>(group) : nullptr;
  }

  void finish() override {}

 private:
  Communicator& world_;
};

}  // namespace
}  // namespace collectives::bench

collectives::bench::PeerLibrary* collectives_bench_peer(
    collectives::Communicator& world, const collectives::bench::Devices* devices) {
  if (devices != nullptr) throw std::runtime_error("--against oneccl takes host memory only.");
  return new collectives::bench::OneCclLibrary(world);
}

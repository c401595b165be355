// Gloo as a peer, over TCP on loopback. As in PyTorch, each call has options of its own.
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/alltoall.h>
#include <gloo/alltoallv.h>
#include <gloo/barrier.h>
#include <gloo/broadcast.h>
#include <gloo/config.h>
#include <gloo/gather.h>
#include <gloo/math.h>
#include <gloo/reduce.h>
#include <gloo/rendezvous/context.h>
#include <gloo/scatter.h>
#include <gloo/transport/tcp/device.h>
#include <unistd.h>

#include <array>
#include <map>
#include <stdexcept>

#include "harness/peer.hpp"

namespace collectives::bench {
namespace {

std::string text_of_rank(Communicator& group, int root, std::string own) {
  std::size_t length = own.size();
  group.broadcast({&length, 1}, {.root = root});
  own.resize(length);
  group.broadcast(own, {.root = root});
  return own;
}

/// Gloo's ranks all set their keys at the same point, so each set is an exchange among them.
class GroupStore final : public gloo::rendezvous::Store {
 public:
  explicit GroupStore(Communicator& group) : group_(group) {}

  void set(const std::string& key, const std::vector<char>& data) override {
    for (int rank = 0; rank < group_.size(); ++rank) {
      const std::string value = text_of_rank(group_, rank, {data.begin(), data.end()});
      values_[text_of_rank(group_, rank, key)].assign(value.begin(), value.end());
    }
  }

  std::vector<char> get(const std::string& key) override { return values_.at(key); }

  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  Communicator& group_;
  std::map<std::string, std::vector<char>> values_;
};

using Reduction = void (*)(void*, const void*, const void*, std::size_t);

/// Null for those that Gloo lacks.
template <typename T>
Reduction reduction_of(ReduceOp op) {
  if (op == ReduceOp::sum) return gloo::sum<T>;
  if (op == ReduceOp::prod) return gloo::product<T>;
  if (op == ReduceOp::min) return gloo::min<T>;
  if (op == ReduceOp::max) return gloo::max<T>;
  return nullptr;
}

/// Calls `use` with a value of the type, if it is among those that are reduced here.
template <typename Use>
void with_type(DataType type, Use use) {
  if (type == DataType::f64) use(double{});
  if (type == DataType::f32) use(float{});
  if (type == DataType::i64) use(std::int64_t{});
  if (type == DataType::i32) use(std::int32_t{});
}

class GlooBackend final : public Backend {
 public:
  explicit GlooBackend(Communicator& group)
      : context_(std::make_shared<gloo::rendezvous::Context>(group.rank(), group.size())) {
    gloo::transport::tcp::attr loopback;
    loopback.iface = "lo";
    auto device = gloo::transport::tcp::CreateDevice(loopback);
    GroupStore store(group);
    context_->setTimeout(std::chrono::minutes(10));
    context_->connectFullMesh(store, device);
  }

  void barrier() override {
    gloo::BarrierOptions options(context_);
    gloo::barrier(options);
  }

  void run(const CallSpec& call, long iterations) override {
    repeat(call, context_->size, iterations, [&](int root) {
      if (!reduces(call.operation)) return move(call, root);
      with_type(call.type, [&]<typename T>(T) { reduce<T>(call, root); });
    });
  }

 private:
  /// Without an input, Gloo works in place.
  template <typename T>
  void reduce(const CallSpec& call, int root) {
    const auto describe = [&](auto& options) {
      if (!call.in_place) options.setInput(reinterpret_cast<T*>(call.in), call.in_count);
      options.setOutput(reinterpret_cast<T*>(call.out), call.out_count);
      options.setReduceFunction(reduction_of<T>(call.op));
    };
    if (call.operation == Operation::all_reduce) {
      gloo::AllreduceOptions options(context_);
      describe(options);
      return gloo::allreduce(options);
    }
    gloo::ReduceOptions options(context_);
    describe(options);
    options.setRoot(root);
    gloo::reduce(options);
  }

  /// Data of any type travels as bytes.
  void move(const CallSpec& call, int root) {
    const int rank = context_->rank;
    const int size = context_->size;
    const std::size_t in_bytes = call.in_count * size_of(call.type);
    const std::size_t out_bytes = call.out_count * size_of(call.type);
    switch (call.operation) {
      case Operation::broadcast: {
        gloo::BroadcastOptions options(context_);
        options.setOutput(call.out, out_bytes);
        options.setRoot(root);
        return gloo::broadcast(options);
      }
      case Operation::gather: {
        gloo::GatherOptions options(context_);
        options.setInput(call.in, in_bytes);
        if (rank == root) options.setOutput(call.out, out_bytes);
        options.setRoot(root);
        return gloo::gather(options);
      }
      case Operation::scatter: {
        std::vector<std::byte*> blocks(size);
        for (int peer = 0; peer < size; ++peer) blocks[peer] = call.in + peer * out_bytes;
        gloo::ScatterOptions options(context_);
        if (rank == root) options.setInputs(blocks, out_bytes);
        options.setOutput(call.out, out_bytes);
        options.setRoot(root);
        return gloo::scatter(options);
      }
      case Operation::all_gather: {
        gloo::AllgatherOptions options(context_);
        if (!call.in_place) options.setInput(call.in, in_bytes);
        options.setOutput(call.out, out_bytes);
        return gloo::allgather(options);
      }
      case Operation::all_to_all: {
        gloo::AlltoallOptions options(context_);
        options.setInput(call.in, in_bytes);
        options.setOutput(call.out, out_bytes);
        return gloo::alltoall(options);
      }
      case Operation::all_to_all_v: {
        std::vector<std::int64_t> bytes(call.counts.begin(), call.counts.end());
        for (std::int64_t& count : bytes) count *= static_cast<std::int64_t>(size_of(call.type));
        gloo::AlltoallvOptions options(context_);
        options.setInput(call.in, bytes);
        options.setOutput(call.out, bytes);
        return gloo::alltoallv(options);
      }
      case Operation::barrier:
        return barrier();
      default:
        throw std::logic_error("Gloo has no such operation.");
    }
  }

  std::shared_ptr<gloo::rendezvous::Context> context_;
};

class GlooLibrary final : public PeerLibrary {
 public:
  explicit GlooLibrary(Communicator& world) : world_(world) {
    std::array<char, 256> host{};
    gethostname(host.data(), host.size() - 1);
    if (text_of_rank(world, 0, host.data()) != host.data()) {
      throw std::runtime_error("--against gloo uses loopback, so its ranks must share a host.");
    }
  }

  [[nodiscard]] std::string name() const override { return "gloo"; }

  [[nodiscard]] std::string version() const override {
    return "Gloo " + std::to_string(GLOO_VERSION_MAJOR) + "." + std::to_string(GLOO_VERSION_MINOR) +
           "." + std::to_string(GLOO_VERSION_PATCH);
  }

  [[nodiscard]] std::string refusal(const CallSpec& call) const override {
    const Operation operation = call.operation;
    if (operation == Operation::reduce_scatter || operation == Operation::sendrecv) {
      return "Gloo is not timed in reduce_scatter and sendrecv.";
    }
    if (call.in_place && !reduces(operation) && operation != Operation::broadcast &&
        operation != Operation::all_gather) {
      return "Gloo has no gather, scatter or all-to-all in place.";
    }
    if (!reduces(operation)) return {};
    Reduction reduction = nullptr;
    with_type(call.type, [&]<typename T>(T) { reduction = reduction_of<T>(call.op); });
    if (reduction != nullptr) return {};
    return "against Gloo, choose from sum, prod, min and max of f64, f32, i64 or i32.";
  }

  std::unique_ptr<Backend> first_ranks(int size) override {
    Communicator group = split_off_first(world_, size);
    return group ? std::make_unique<GlooBackend>(group) : nullptr;
  }

  void finish() override {}

 private:
  Communicator& world_;
};

}  // namespace
}  // namespace collectives::bench

collectives::bench::PeerLibrary* collectives_bench_peer(
    collectives::Communicator& world, const collectives::bench::Devices* devices) {
  if (devices != nullptr) throw std::runtime_error("--against gloo takes host memory only.");
  return new collectives::bench::GlooLibrary(world);
}

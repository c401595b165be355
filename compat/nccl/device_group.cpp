#include "device_group.hpp"

#include <collectives/error.hpp>

#include <algorithm>
#include <thread>

#include "errors.hpp"

namespace collectives::nccl {
namespace {

using Kind = Operation::Kind;

// A request ends a little after its stream has passed it, and programs abort a communicator as a
// way to free it.
constexpr std::chrono::milliseconds kCancelGrace{100};

bool is_integer(DataType type) { return type >= DataType::i64; }
bool is_send(const Operation& operation) { return operation.kind == Kind::send; }

ConstBuffer input_of(const Operation& operation, int blocks = 1) {
  return {operation.in, operation.count * blocks, operation.type};
}

Buffer output_of(const Operation& operation, int blocks = 1) {
  return {operation.out, operation.count * blocks, operation.type};
}

ConstBuffer buffer_of(const Factor& factor) {
  if (factor.on_device != nullptr) return {factor.on_device, 1, factor.type, MemoryKind::device};
  return {&factor.bits, 1, factor.type, MemoryKind::host};
}

}  // namespace

DeviceGroup::DeviceGroup(std::shared_ptr<Job> job, Communicator comm)
    : job_(std::move(job)), comm_(std::move(comm)), device_(comm_) {
  comm_.all_reduce(Buffer(nullptr, 0, DataType::u8, MemoryKind::device));
}

DeviceGroup::~DeviceGroup() {
  // A request's destructor would wait, and the communicator's ends them.
  for (Pending& pending : pending_) pending.request.detach();
}

void DeviceGroup::queue(std::span<const Operation> operations) {
  const std::lock_guard lock(queue_mutex_);
  for (const Operation& operation : operations) {
    if (!has_graphs_ && device_.is_capturing(operation.stream)) has_graphs_ = true;
  }
  if (operations.front().is_transfer())
    return keep({queue_transfers(operations), std::ranges::any_of(operations, is_send)});
  // Not as a batch, which ranks would have to group alike, and put on one stream.
  for (const Operation& operation : operations) keep({queue_collective(operation)});
}

Request DeviceGroup::queue_collective(const Operation& operation) {
  const int ranks = comm_.size();
  const RootOptions rooted{.root = operation.root, .stream = operation.stream};
  const CallOptions plain{.stream = operation.stream};
  switch (operation.kind) {
    case Kind::broadcast:
      if (comm_.rank() == operation.root && operation.in != operation.out)
        device_.copy(output_of(operation), input_of(operation), operation.stream);
      return comm_.broadcast_async(output_of(operation), rooted);
    case Kind::all_gather:
      return comm_.all_gather_async(input_of(operation), output_of(operation, ranks), plain);
    case Kind::all_to_all:
      return comm_.all_to_all_async(input_of(operation, ranks), output_of(operation, ranks), plain);
    case Kind::gather:
      return comm_.gather_async(input_of(operation), output_of(operation, ranks), rooted);
    case Kind::scatter:
      return comm_.scatter_async(input_of(operation, ranks), output_of(operation), rooted);
    default:
      return queue_reduction(operation);
  }
}

Request DeviceGroup::queue_reduction(const Operation& operation) {
  const Stream stream = operation.stream;
  const bool scatters = operation.kind == Kind::reduce_scatter;
  const bool has_output = operation.kind != Kind::reduce || comm_.rank() == operation.root;
  const Buffer out = has_output ? output_of(operation) : no_buffer;
  ConstBuffer in = input_of(operation, scatters ? comm_.size() : 1);

  std::shared_ptr<std::byte> scratch;
  if (operation.factor) {
    // Each rank has a factor of its own, so the library's `scale` will not do.
    if (operation.kind != Kind::all_reduce) {
      if (device_.is_capturing(stream))
        fail(Result::invalid_usage, "a PreMulSum can be captured only in ncclAllReduce.");
      scratch = device_.scratch(in.bytes(), stream);
    }
    const Buffer terms = scratch ? Buffer(scratch.get(), in.count(), in.type()) : out;
    device_.multiply(terms, in, buffer_of(*operation.factor), stream);
    in = terms;
  }

  const bool divides = operation.op == ReduceOp::avg && is_integer(operation.type);
  const ReduceOptions options{
      .op = divides ? ReduceOp::sum : operation.op, .root = operation.root, .stream = stream};
  Request request = scatters                         ? comm_.reduce_scatter_async(in, out, options)
                    : operation.kind == Kind::reduce ? comm_.reduce_async(in, out, options)
                                                     : comm_.all_reduce_async(in, out, options);
  if (divides && has_output) device_.divide(out, comm_.size(), stream);
  return request;
}

Request DeviceGroup::queue_transfers(std::span<const Operation> transfers) {
  Batch batch = comm_.batch();
  for (const Operation& transfer : transfers) {
    if (is_send(transfer)) {
      batch.send(input_of(transfer), transfer.root, {.stream = transfer.stream});
    } else {
      batch.receive(output_of(transfer), transfer.root, {.stream = transfer.stream});
    }
  }
  return batch.run_async();
}

void DeviceGroup::order(Stream earlier, Stream later) {
  const std::lock_guard lock(queue_mutex_);
  device_.order(earlier, later);
}

void DeviceGroup::keep(Pending pending) {
  ++queued_;
  const std::lock_guard lock(pending_mutex_);
  // Less often the more there are, so that a call takes constant time on average.
  if (++kept_since_sweep_ > pending_.size() / 8) {
    pending_.remove_if([](const Pending& one) { return one.request.has_ended(); });
    kept_since_sweep_ = 0;
  }
  pending_.push_back(std::move(pending));
}

void DeviceGroup::flush() {
  try {
    // A replay may be on any stream. `device_` would need its lock for all that time.
    if (has_graphs_) LocalDevice(comm_).synchronize();
    comm_.synchronize();
  } catch (const Error&) {
    if (has_graphs_) throw;
    // Every request after one that has failed fails too, and the last is never swept.
    const std::lock_guard lock(pending_mutex_);
    for (Pending& pending : pending_) pending.request.wait();
  }
}

void DeviceGroup::cancel() {
  if (!has_graphs_ && await(Awaited::all, std::chrono::steady_clock::now() + kCancelGrace)) return;
  comm_.revoke();
  try {
    comm_.synchronize();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): by now nothing writes their buffers.
  }
}

bool DeviceGroup::await(Awaited awaited, Deadline deadline) {
  while (!have_ended(awaited)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

bool DeviceGroup::have_ended(Awaited awaited) {
  // A thread that CUDA holds up in queue() has a request that is not in the list yet.
  const std::unique_lock is_not_queueing(queue_mutex_, std::try_to_lock);
  if (!is_not_queueing && awaited == Awaited::all) return false;
  const std::lock_guard lock(pending_mutex_);
  return std::ranges::all_of(pending_, [&](const Pending& pending) {
    return pending.request.has_ended() || (awaited == Awaited::sends && !pending.has_send);
  });
}

}  // namespace collectives::nccl

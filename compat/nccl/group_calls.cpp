#include "group_calls.hpp"

#include <algorithm>

namespace collectives::nccl {
namespace {

/// A group's operations on one communicator.
struct Part {
  std::shared_ptr<Comm> comm;
  std::vector<Stream> streams{};  ///< All that its calls named. They are queued on the first.
  std::vector<Operation> sends{};
  std::vector<Operation> collectives{};
  std::vector<Operation> receives{};
};

/// Parts on one device, which one thread queues in order, since they may share a hardware queue.
using Chain = std::vector<const Part*>;

struct OpenGroup {
  int depth = 0;
  std::vector<Task> tasks;
  std::vector<Part> parts;  ///< In the order of their first calls.
  std::exception_ptr failure;
};

// A plain pointer, so that it still works in the destructors of statics and other thread-locals.
thread_local constinit OpenGroup* open_group = nullptr;

/// cudaStreamPerThread, which means another stream on each thread.
constexpr std::uintptr_t kPerThreadStream = 2;

/// Lets every call end before it throws the first error. One that blames a peer may only have
/// followed from another of these calls, and so comes last.
class FirstError {
 public:
  template <typename Call>
  bool succeeds(Call call) {
    try {
      call();
      return true;
    } catch (...) {
      const bool is_remote = Failure::current().result() == Result::remote_error;
      if (!error_ || (is_remote_ && !is_remote)) {
        error_ = std::current_exception();
        is_remote_ = is_remote;
      }
      return false;
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  std::exception_ptr error_;
  bool is_remote_ = false;
};

Result run_tasks(std::span<const Task> tasks) {
  FirstError first;
  std::vector<std::future<void>> ends(tasks.size());
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    const Task& task = tasks[index];
    if (!first.succeeds([&] { ends[index] = task.comm->start(task.run); })) task.undo();
  }
  Result result = Result::success;
  for (std::size_t index = 0; index < tasks.size(); ++index) {
    if (!tasks[index].comm->identity().is_blocking) {
      result = Result::in_progress;
    } else if (ends[index].valid() && !first.succeeds([&] { ends[index].get(); })) {
      tasks[index].undo();
    }
  }
  first.rethrow();
  return result;
}

bool are_two_ranks_of_a_job(const Comm::Identity& one, const Comm::Identity& other) {
  return one.job == other.job && one.id != other.id;
}

/// Two ranks of one job are never in one chain, since CUDA may hold up the launches of one until
/// the other's have begun.
std::vector<Chain> chains_of(std::span<const Part> parts) {
  std::vector<Chain> chains;
  for (const Part& part : parts) {
    const Comm::Identity& own = part.comm->identity();
    const auto goes_with = [&](const Part* other) {
      const Comm::Identity& its = other->comm->identity();
      return its.device == own.device && !are_two_ranks_of_a_job(own, its);
    };
    const auto chain = std::ranges::find_if(
        chains, [&](const Chain& one) { return std::ranges::all_of(one, goes_with); });
    (chain != chains.end() ? *chain : chains.emplace_back()).push_back(&part);
  }
  return chains;
}

void queue_operations(const Chain& chain) {
  if (const Part& part = *chain.front(); chain.size() == 1 && part.collectives.empty()) {
    // As one batch, they share a kernel and need no copies.
    std::vector<Operation> transfers = part.sends;
    transfers.insert(transfers.end(), part.receives.begin(), part.receives.end());
    return part.comm->queue(transfers);
  }
  // Sends alone block no stream, so in this order none can be stuck behind a receive.
  for (const auto operations : {&Part::sends, &Part::collectives, &Part::receives}) {
    for (const Part* part : chain) part->comm->queue(part->*operations);
  }
}

/// As in NCCL, a communicator's part waits for all its streams, and they all wait for it.
void queue_chain(const Chain& chain) {
  const auto for_other_streams = [&](auto visit) {
    for (const Part* part : chain) {
      for (const Stream other : std::span(part->streams).subspan(1))
        visit(*part->comm, part->streams.front(), other);
    }
  };
  for_other_streams([](Comm& comm, Stream first, Stream other) { comm.order(other, first); });
  queue_operations(chain);
  for_other_streams([](Comm& comm, Stream first, Stream other) { comm.order(first, other); });
}

void check_streams(std::span<const Part> parts, bool is_on_several_threads) {
  for (const Part& part : parts) {
    const Comm::Identity& own = part.comm->identity();
    for (const Stream stream : part.streams) {
      if (is_on_several_threads && reinterpret_cast<std::uintptr_t>(stream) == kPerThreadStream) {
        fail(
            Result::invalid_usage,
            "a group that spans devices or ranks cannot use cudaStreamPerThread. Create a stream.");
      }
      for (const Part& other : parts) {
        const Comm::Identity& its = other.comm->identity();
        if (!are_two_ranks_of_a_job(own, its) || its.device != own.device ||
            std::ranges::count(other.streams, stream) == 0) {
          continue;
        }
        fail(Result::invalid_usage,
             "two ranks on device {} use one stream, where the first would wait for the second for "
             "ever. Give each its own.",
             own.device);
      }
    }
  }
}

void queue_chains(const std::vector<Chain>& chains) {
  FirstError first;
  std::vector<std::future<void>> ends;
  ends.reserve(chains.size());
  for (const Chain& chain : std::span(chains).subspan(1)) {
    first.succeeds([&] {
      ends.push_back(chain.front()->comm->worker().post(
          std::packaged_task<void()>([&chain] { queue_chain(chain); })));
    });
  }
  first.succeeds([&] { queue_chain(chains.front()); });
  for (std::future<void>& end : ends) first.succeeds([&] { end.get(); });
  first.rethrow();
}

void queue_parts(std::span<const Part> parts) {
  if (parts.empty()) return;
  for (const Part& part : parts) part.comm->require_usable();
  const std::vector<Chain> chains = chains_of(parts);
  check_streams(parts, chains.size() > 1);
  const auto count_queued = [&] {
    std::uint64_t count = 0;
    for (const Part& part : parts) count += part.comm->queued();
    return count;
  };
  const std::uint64_t before = count_queued();
  try {
    queue_chains(chains);
  } catch (...) {
    // A second try would be matched with what is left of the first.
    if (count_queued() != before) {
      for (const Part& part : parts) part.comm->break_for_all();
    }
    throw;
  }
}

}  // namespace

void submit(const std::shared_ptr<Comm>& comm, const Operation& operation) {
  if (open_group == nullptr) return comm->queue({&operation, 1});
  std::vector<Part>& parts = open_group->parts;
  const auto found = std::ranges::find(parts, comm, &Part::comm);
  Part& part = found != parts.end() ? *found : parts.emplace_back(Part{comm});
  if (std::ranges::count(part.streams, operation.stream) == 0)
    part.streams.push_back(operation.stream);
  std::vector<Operation>& list = !operation.is_transfer()                  ? part.collectives
                                 : operation.kind == Operation::Kind::send ? part.sends
                                                                           : part.receives;
  list.emplace_back(operation).stream = part.streams.front();
}

Result submit(Task task) {
  if (open_group == nullptr) return run_tasks({&task, 1});
  open_group->tasks.push_back(std::move(task));
  return Result::success;
}

void start_group() {
  if (open_group == nullptr) open_group = new OpenGroup;
  ++open_group->depth;
}

Result end_group() {
  if (open_group == nullptr) fail(Result::invalid_usage, "this thread has not started a group.");
  if (--open_group->depth > 0) return Result::success;
  const std::unique_ptr<OpenGroup> group(std::exchange(open_group, nullptr));
  try {
    if (group->failure) std::rethrow_exception(group->failure);
    queue_parts(group->parts);
  } catch (...) {
    for (const Task& task : group->tasks) task.undo();
    throw;
  }
  return run_tasks(group->tasks);
}

void spoil_group() {
  if (open_group != nullptr && !open_group->failure) open_group->failure = std::current_exception();
}

}  // namespace collectives::nccl

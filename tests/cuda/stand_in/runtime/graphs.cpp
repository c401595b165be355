#include "graphs.hpp"

#include <climits>
#include <thread>

#include "capture.hpp"

using namespace collectives::stand_in;

struct CUuserObject_st {
  void* pointer;
  cudaHostFn_t destroy;
  std::atomic<std::int64_t> references;  ///< Orders the work of all its owners before `destroy`.
  std::atomic<std::int64_t> callers_references;  ///< Those that no graph owns. Orders nothing.
};

struct CUgraphExec_st {
  Context& context;
  std::shared_ptr<const CUgraph_st> graph;  ///< A copy, which its launches share.
  std::map<std::size_t, std::shared_ptr<Queue>> branches{};
  Done last_launch{};
};

namespace collectives::stand_in {
namespace {

void require_count(unsigned count) { require(count != 0 && count <= INT_MAX); }

void take_from_caller(CUuserObject_st& object, unsigned count) {
  if (object.callers_references.fetch_sub(count, std::memory_order_relaxed) < count) {
    abort_for("only the owner of a reference to a user object may release or move it");
  }
}

void release_references(CUuserObject_st* object, unsigned count) {
  if (object->references.fetch_sub(count) != count) return;
  std::thread([object] {
    this_thread().in_destructor = true;
    object->destroy(object->pointer);
    delete object;
  }).detach();
}

void launch_graph(CUgraphExec_st& exec, CUstream_st& stream) {
  Submission submission(stream);
  std::vector<Done> before = submission.predecessors();
  before.push_back(exec.last_launch);
  std::vector<Done> ends;
  for (const Node& node : exec.graph->nodes) {
    std::vector<Done> after = before;
    for (const std::size_t earlier : node.after) after.push_back(ends[earlier]);
    auto& branch = exec.branches[node.branch];
    if (!branch) branch = std::make_shared<Queue>();
    Queue& queue = submission.queue_for(node.engine, node.branch == 0 ? *stream.queue : *branch);
    ends.push_back(queue.add(node.work, std::move(after)));
  }
  ends.push_back(exec.last_launch);
  exec.last_launch = submission.add(Engine::compute, [kept = exec.graph] {}, ends);
}

}  // namespace
}  // namespace collectives::stand_in

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* exec, cudaGraph_t graph,
                                 unsigned long long flags) {
  return runtime_call([&] {
    if (flags != 0) abort_for("the flags of an exec graph are not modelled");
    require(graph != nullptr);
    require(!is_being_captured(graph), cudaErrorStreamCaptureUnsupported);
    refuse_if_unsafe();
    *exec = new CUgraphExec_st{runtime_context(), std::make_shared<CUgraph_st>(*graph)};
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t exec, cudaStream_t handle) {
  return runtime_call([&] {
    CUstream_st& stream = own_stream_of(handle);
    require(exec != nullptr && &exec->context == &stream.context);
    refuse_if_capturing(stream);
    launch_graph(*exec, stream);
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return unchecked_call([&] {
    require(graph != nullptr);
    require(!is_being_captured(graph), cudaErrorIllegalState);
    delete graph;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t exec) {
  return unchecked_call([&] {
    require(exec != nullptr);
    delete exec;
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* object, void* pointer, cudaHostFn_t destroy,
                                 unsigned count, unsigned flags) {
  return runtime_call([&] {
    runtime_context();
    require_count(count);
    require(destroy != nullptr && flags == cudaUserObjectNoDestructorSync);
    *object = new CUuserObject_st{pointer, destroy, count, count};
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return unchecked_call([&] {
    require_count(count);
    take_from_caller(*object, count);
    release_references(object, count);
  });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph, cudaUserObject_t object, unsigned count,
                                      unsigned flags) {
  return runtime_call([&] {
    require_count(count);
    require(graph != nullptr && (flags == 0 || flags == cudaGraphUserObjectMove));
    if (flags == cudaGraphUserObjectMove) {
      take_from_caller(*object, count);
    } else {
      object->references += count;
    }
    graph->user_objects.emplace_back(
        object, [count](CUuserObject_st* held) { release_references(held, count); });
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

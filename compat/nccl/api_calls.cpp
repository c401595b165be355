// Collectives, sends and receives, their reductions, and groups.
#include <cstring>

#include "group_calls.hpp"
#include "handles.hpp"

namespace collectives::nccl {
namespace {

DataType data_type_for(int type) {
  using enum DataType;
  constexpr std::array kTypes{i8, u8, i32, u32, i64, u64, f16, f32, f64, bf16, f8e4m3, f8e5m2};
  if (type < 0 || type >= std::ssize(kTypes))
    fail(Result::invalid_argument, "`datatype` is {}, which is no ncclDataType_t.", type);
  return kTypes[type];
}

void set_reduction(Operation& operation, int op, Comm& comm) {
  using enum ReduceOp;
  constexpr std::array kOps{sum, prod, max, min, avg};
  if (op >= 0 && op < std::ssize(kOps)) {
    operation.op = kOps[op];
    return;
  }
  operation.factor = comm.factor_of(op);
  if (operation.factor->type != operation.type) {
    fail(Result::invalid_argument, "the PreMulSum was made for {}, but the data is {}.",
         to_string(operation.factor->type), to_string(operation.type));
  }
}

/// The library would refuse these too, but only at the end of a group, and in its own words.
void check_arguments(const Operation& operation, const Comm::Identity& comm) {
  using enum Operation::Kind;
  if (operation.root < 0 || operation.root >= comm.size) {
    fail(Result::invalid_argument, "`{}` is {}, but the ranks are 0 to {}.",
         operation.is_transfer() ? "peer" : "root", operation.root, comm.size - 1);
  }
  if (operation.count > PTRDIFF_MAX / size_of(operation.type) / comm.size)
    fail(Result::invalid_argument, "{} elements are more than any memory holds.", operation.count);
  if (operation.count == 0) return;
  const Operation::Kind kind = operation.kind;
  const bool is_root = operation.root == comm.rank;
  if (kind != receive && (is_root || (kind != broadcast && kind != scatter)))
    required(static_cast<const std::byte*>(operation.in), "sendbuff");
  if (kind != send && (is_root || (kind != reduce && kind != gather)))
    required(static_cast<std::byte*>(operation.out), "recvbuff");
}

Result call(const char* function, Handle handle, Operation operation, int type, int op = 0) {
  return guarded_in_group(function, [&] {
    const std::shared_ptr<Comm> comm = find_comm(handle);
    operation.type = data_type_for(type);
    set_reduction(operation, op, *comm);
    check_arguments(operation, comm->identity());
    operation.count != 0 ? submit(comm, operation) : comm->require_usable();
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

NCCL_ENTRY Result ncclAllReduce(const void* in, void* out, std::size_t count, int type, int op,
                                Handle comm, Stream stream) {
  return call(__func__, comm, {Operation::Kind::all_reduce, in, out, count, stream}, type, op);
}

NCCL_ENTRY Result ncclReduceScatter(const void* in, void* out, std::size_t count, int type, int op,
                                    Handle comm, Stream stream) {
  return call(__func__, comm, {Operation::Kind::reduce_scatter, in, out, count, stream}, type, op);
}

NCCL_ENTRY Result ncclReduce(const void* in, void* out, std::size_t count, int type, int op,
                             int root, Handle comm, Stream stream) {
  return call(__func__, comm, {Operation::Kind::reduce, in, out, count, stream, root}, type, op);
}

NCCL_ENTRY Result ncclBroadcast(const void* in, void* out, std::size_t count, int type, int root,
                                Handle comm, Stream stream) {
  return call(__func__, comm, {Operation::Kind::broadcast, in, out, count, stream, root}, type);
}

NCCL_ENTRY Result ncclBcast(void* data, std::size_t count, int type, int root, Handle comm,
                            Stream stream) {
  return call(__func__, comm, {Operation::Kind::broadcast, data, data, count, stream, root}, type);
}

NCCL_ENTRY Result ncclAllGather(const void* in, void* out, std::size_t count, int type, Handle comm,
                                Stream stream) {
  return call(__func__, comm, {Operation::Kind::all_gather, in, out, count, stream}, type);
}

NCCL_ENTRY Result ncclAlltoAll(const void* in, void* out, std::size_t count, int type, Handle comm,
                               Stream stream) {
  return call(__func__, comm, {Operation::Kind::all_to_all, in, out, count, stream}, type);
}

NCCL_ENTRY Result ncclGather(const void* in, void* out, std::size_t count, int type, int root,
                             Handle comm, Stream stream) {
  return call(__func__, comm, {Operation::Kind::gather, in, out, count, stream, root}, type);
}

NCCL_ENTRY Result ncclScatter(const void* in, void* out, std::size_t count, int type, int root,
                              Handle comm, Stream stream) {
  return call(__func__, comm, {Operation::Kind::scatter, in, out, count, stream, root}, type);
}

NCCL_ENTRY Result ncclSend(const void* in, std::size_t count, int type, int peer, Handle comm,
                           Stream stream) {
  return call(__func__, comm, {Operation::Kind::send, in, nullptr, count, stream, peer}, type);
}

NCCL_ENTRY Result ncclRecv(void* out, std::size_t count, int type, int peer, Handle comm,
                           Stream stream) {
  return call(__func__, comm, {Operation::Kind::receive, nullptr, out, count, stream, peer}, type);
}

NCCL_ENTRY Result ncclRedOpCreatePreMulSum(int* op, void* scalar, int type, int residence,
                                           Handle comm) {
  return guarded(__func__, [&] {
    constexpr int kOnDevice = 0;
    constexpr int kOnHost = 1;
    int& made = required(op, "op");
    required(static_cast<std::byte*>(scalar), "scalar");
    Factor factor{data_type_for(type)};
    if (residence == kOnHost) {
      std::memcpy(&factor.bits, scalar, size_of(factor.type));
    } else if (residence == kOnDevice) {
      factor.on_device = scalar;
    } else {
      fail(Result::invalid_argument, "`residence` is {}, which is no ncclScalarResidence_t.",
           residence);
    }
    made = find_comm(comm)->add_factor(factor);
  });
}

NCCL_ENTRY Result ncclRedOpDestroy(int op, Handle comm) {
  return guarded(__func__, [&] { find_comm(comm)->remove_factor(op); });
}

NCCL_ENTRY Result ncclGroupStart() { return guarded(__func__, start_group); }
NCCL_ENTRY Result ncclGroupEnd() { return guarded(__func__, end_group); }

/// It still ends the group, whose calls were never meant to run.
NCCL_ENTRY Result ncclGroupSimulateEnd(void* /*estimate*/) {
  const Result refusal = guarded_in_group(__func__, [] {
    fail(Result::invalid_usage,
         "the layer gives no estimate of a group's time. `collectives explain` does.");
  });
  guarded(__func__, end_group);
  return refusal;
}

// NOLINTEND(readability-identifier-naming)

}  // namespace collectives::nccl

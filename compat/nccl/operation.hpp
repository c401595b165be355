// A collective, a send or a receive, between the program's call and its stream.
#pragma once

#include <collectives/options.hpp>

#include <optional>

namespace collectives::nccl {

/// The scalar of a PreMulSum.
struct Factor {
  DataType type;
  std::uint64_t bits = 0;           ///< Its value starts here, unless it is on the device.
  const void* on_device = nullptr;  ///< Read when the stream comes to the call.
};

struct Operation {
  enum class Kind {
    all_reduce,
    reduce_scatter,
    reduce,
    broadcast,
    all_gather,
    all_to_all,
    gather,
    scatter,
    send,
    receive,
  };

  [[nodiscard]] bool is_transfer() const { return kind >= Kind::send; }

  Kind kind;
  const void* in = nullptr;
  void* out = nullptr;
  std::size_t count = 0;  ///< As NCCL counts: where a buffer has a block for each rank, of a block.
  Stream stream = nullptr;
  int root = 0;  ///< Or the peer.
  DataType type = DataType::u8;
  ReduceOp op = ReduceOp::sum;
  std::optional<Factor> factor{};
};

}  // namespace collectives::nccl

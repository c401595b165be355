// Finds out where a call's buffers are.
#pragma once

#include <collectives/buffer.hpp>

#include "engine/call.hpp"

namespace collectives::detail {

struct NamedBuffer {
  const char* role;
  const ConstBuffer& buffer;
};

/// Buffers with elements decide. Without any, the call is on the device if it has a stream, or if
/// an empty buffer is said to be there or points there. Throws `invalid_argument` or `unsupported`.
engine::Placement place(std::string_view call, std::initializer_list<NamedBuffer> buffers,
                        std::optional<Stream> stream);

/// Whether each is said to be host memory, or has elements and is found to be.
bool are_on_host(const ConstBuffer& in, const ConstBuffer& out);

/// Gives all collectives of a batch the kind of memory and the stream that any of them has.
void place_alike(std::span<engine::Call> calls);

}  // namespace collectives::detail

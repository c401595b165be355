#pragma once

#include <collectives/transport.hpp>

#include "shm/arena.hpp"

namespace collectives::shm {

/// All three must outlive it.
std::unique_ptr<Channel> open_channel(ChannelContext& context, const Mapper& mapper, Arena& arena);

}  // namespace collectives::shm

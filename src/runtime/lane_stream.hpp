#pragma once

#include "control/thread/control_thread.hpp"

namespace collectives::runtime {

/// A lane's end of a resumable stream. `wake` ends the lane's sleep, from any thread.
std::unique_ptr<TcpStream> open_lane_stream(control::ControlThread& control,
                                            const control::ConnectionId& connection,
                                            std::function<void()> wake);

}  // namespace collectives::runtime

#pragma once

#include <functional>
#include <thread>

namespace collectives {

/// Starts a named thread that blocks every signal but its own faults, so that the program's signals
/// stay its own.
std::thread start_thread(const char* name, std::function<void()> body);

/// For a thread that only ever runs for moments: asks for short time slices, so that it is not kept
/// waiting behind busy threads when it wakes. It gets no more time for that. Linux 6.12 and later.
void ask_to_wake_promptly();

/// Moves this thread to those of its processors that are on that node, if there are any. Memory
/// that it touches first then lies there too. -1 stands for no node.
void keep_to_numa_node(int node);

}  // namespace collectives

// What needs CUDA, MPI or UCX is in modules that are loaded on demand, so that the library starts
// where those are missing.
#pragma once

#include <string>
#include <string_view>

namespace collectives {

/// The path of collectives/NAME.so beside the library. Empty if there is none.
std::string file_of_module(std::string_view name);

/// Whether collectives/NAME.so is there, without loading it.
bool has_module(std::string_view name);

/// The function `entry` of collectives/NAME.so beside the library, which then stays loaded. Throws
/// `unsupported`, saying that a build has it only if it finds `needs`.
void* find_in_module(std::string_view name, const char* entry, std::string_view needs);

}  // namespace collectives

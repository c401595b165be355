#include "base/modules.hpp"

#include <collectives/standard_streams.hpp>

#include <dlfcn.h>

#include <cerrno>
#include <filesystem>

#include "base/fail.hpp"
#include "base/resource_limits.hpp"

namespace collectives {

std::string file_of_module(std::string_view name) {
  // This code may be the library's, or built into one of the project's programs.
  Dl_info here{};
  dladdr(reinterpret_cast<void*>(&find_in_module), &here);
  std::error_code ignored;
  const auto library = std::filesystem::path(here.dli_fname).parent_path();
  const auto program = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();

  for (const auto& folder : {library, program / COLLECTIVES_BIN_TO_LIB, program / "../lib"}) {
    std::filesystem::path file = folder / format_text("collectives/{}.so", name);
    if (!folder.empty() && std::filesystem::exists(file, ignored)) return file;
  }
  return {};
}

bool has_module(std::string_view name) { return !file_of_module(name).empty(); }

void* find_in_module(std::string_view name, const char* entry, std::string_view needs) {
  const std::string file = file_of_module(name);
  if (file.empty()) {
    fail(ErrorCode::unsupported, "this build has no collectives/{}.so, since it did not find {}.",
         name, needs);
  }
  reserve_standard_streams();
  void* handle = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (void* function = handle != nullptr ? dlsym(handle, entry) : nullptr) return function;
  // The loader sets no errno.
  const std::string_view reason = dlerror();
  const std::string limits =
      reason.find("failed to map") != std::string_view::npos ? limits_behind(ENOMEM) : "";
  fail(limits.empty() ? ErrorCode::unsupported : ErrorCode::system,
       "the module for {} cannot be loaded: {}.{}", needs, reason, limits);
}

}  // namespace collectives

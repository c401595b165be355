#include "runtime/ucx_loader.hpp"

#include <filesystem>

#include "base/modules.hpp"
#include "tcp/tcp.hpp"

namespace collectives::runtime {

std::unique_ptr<ucx::ModuleTransport> make_ucx_transport(const ucx::Setup& setup) {
  const auto make = reinterpret_cast<ucx::MakeTransport>(
      find_in_module(kUcxName, "collectives_make_ucx_transport", "UCX"));
  return std::unique_ptr<ucx::ModuleTransport>(make(setup));
}

std::unique_ptr<ucx::ModuleTransport> make_automatic_ucx_transport(const Log& log) {
  return make_ucx_transport(
      {.rdma_only = true,
       .fallback = tcp::make_tcp_transport(),
       .log = [&log](LogLevel level, std::string_view text) { log.write(level, text); }});
}

std::string reason_to_skip_ucx() {
  std::error_code error;
  if (std::filesystem::is_empty("/sys/class/infiniband", error) || error) {
    return "this host has no RDMA device.";
  }
  return has_module(kUcxName) ? "" : "this build did not find UCX.";
}

}  // namespace collectives::runtime

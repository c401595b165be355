// Starts the `ucx` module, as it is named or as `auto` takes it.
#pragma once

#include <ucx_module.hpp>

#include "base/log.hpp"

namespace collectives::runtime {

inline constexpr const char* kUcxName = "ucx";

std::unique_ptr<ucx::ModuleTransport> make_ucx_transport(const ucx::Setup& setup = {});

/// Over RDMA alone, and only for links that pass a trial: the others stay on TCP. `log` must
/// outlive it. Throws `unsupported`, with the reason, where this process can't use RDMA.
std::unique_ptr<ucx::ModuleTransport> make_automatic_ucx_transport(const Log& log);

/// Why `auto` need not even load UCX here; empty if it should.
std::string reason_to_skip_ucx();

}  // namespace collectives::runtime

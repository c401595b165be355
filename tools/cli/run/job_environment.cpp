#include "job_environment.hpp"

#include <collectives/descriptor.hpp>

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "bootstrap/environment.hpp"
#include "control/state/launcher_messages.hpp"
#include "net/sockets.hpp"

namespace collectives::cli {
namespace {

void unset(std::vector<std::string>& environment, std::string_view name) {
  const std::string prefix = fmt::format("{}=", name);
  std::erase_if(environment, [&](const std::string& entry) { return entry.starts_with(prefix); });
}

void set(std::vector<std::string>& environment, std::string_view name, std::string_view value) {
  unset(environment, name);
  environment.push_back(fmt::format("{}={}", name, value));
}

void set_default(std::vector<std::string>& environment, const char* name, std::string_view value) {
  if (!bootstrap::process_environment(name)) set(environment, name, value);
}

/// Those that torchrun gives all workers of a host alike, without restarts.
void set_torch_job(std::vector<std::string>& environment, const RunOptions& options) {
  set(environment, "GROUP_RANK", std::to_string(options.host_index.value_or(0)));
  set(environment, "GROUP_WORLD_SIZE", std::to_string(options.hosts));
  set(environment, "ROLE_NAME", "default");
  set(environment, "TORCHELASTIC_RESTART_COUNT", "0");
  set(environment, "TORCHELASTIC_MAX_RESTARTS", "0");
  set(environment, "TORCHELASTIC_USE_AGENT_STORE", "False");
  set_default(environment, "TORCH_NCCL_ASYNC_ERROR_HANDLING", "1");
  // Otherwise each rank would start a thread for every core.
  if (options.local_size > 1) set_default(environment, "OMP_NUM_THREADS", "1");
}

void set_torch_rank(std::vector<std::string>& environment, const char* scope, int rank, int size) {
  set(environment, fmt::format("{}RANK", scope), std::to_string(rank));
  set(environment, fmt::format("{}WORLD_SIZE", scope), std::to_string(std::max(size, rank + 1)));
}

}  // namespace

std::string random_hex(std::size_t bytes) {
  std::vector<unsigned char> random(bytes);
  if (getentropy(random.data(), bytes) != 0) throw system_error("get random bytes", errno);
  return fmt::format("{:02x}", fmt::join(random, ""));
}

Descriptor reserve_port_for_ranks() {
  net::SocketResult result = net::bind_at(*net::Endpoint::numeric("0.0.0.0", 0));
  if (!result.socket) throw system_error("reserve a port for the ranks", result.error);
  return std::move(result.socket);
}

JobAddresses JobAddresses::for_one_host(std::uint16_t master_port) {
  const std::string run_id = "run-" + random_hex(12);
  return {.run_id = run_id,
          .secret = bootstrap::process_environment("COLLECTIVES_SECRET").value_or(random_hex(32)),
          .founders_rendezvous = "local://" + run_id,
          .newcomers_rendezvous = "local://" + run_id,
          .master_address = "127.0.0.1",
          .master_port = master_port};
}

JobEnvironment::JobEnvironment(const RunOptions& options) : options_(options) {
  for (char** entry = environ; *entry != nullptr; ++entry) shared_.emplace_back(*entry);
  // The launcher may itself be a process of another job.
  for (const char* name : {"COLLECTIVES_RANK", "COLLECTIVES_SIZE", "COLLECTIVES_JOIN",
                           control::launcher::kSocketVariable, "MASTER_ADDR", "MASTER_PORT",
                           "TORCHELASTIC_ERROR_FILE"}) {
    unset(shared_, name);
  }
  set_torch_job(shared_, options);
}

std::vector<std::string> JobEnvironment::for_slot(int slot, const std::string& socket) const {
  std::vector<std::string> environment = shared_;
  set(environment, "COLLECTIVES_SECRET", addresses_.secret);
  set(environment, "TORCHELASTIC_RUN_ID", addresses_.run_id);
  set_torch_rank(environment, "LOCAL_", slot, options_.local_size);
  for (const char* scope : {"", "ROLE_"}) {
    set_torch_rank(environment, scope, options_.first_rank() + slot, options_.size());
  }
  if (!socket.empty()) set(environment, control::launcher::kSocketVariable, socket);
  return environment;
}

std::vector<std::string> JobEnvironment::for_rank(int rank, const std::string& socket) const {
  std::vector<std::string> environment = for_slot(rank - options_.first_rank(), socket);
  set(environment, "COLLECTIVES_RANK", std::to_string(rank));
  set(environment, "COLLECTIVES_SIZE", std::to_string(options_.size()));
  set(environment, "COLLECTIVES_RENDEZVOUS", addresses_.founders_rendezvous);
  set(environment, "MASTER_ADDR", addresses_.master_address);
  set(environment, "MASTER_PORT", std::to_string(addresses_.master_port));
  return environment;
}

// No process group of torch takes a newcomer. Without MASTER_ADDR, the attempt fails at once.
std::vector<std::string> JobEnvironment::for_newcomer(int slot, const std::string& socket) const {
  std::vector<std::string> environment = for_slot(slot, socket);
  set(environment, "COLLECTIVES_JOIN", "1");
  set(environment, "COLLECTIVES_RENDEZVOUS", addresses_.newcomers_rendezvous);
  return environment;
}

std::vector<std::string> JobEnvironment::for_spare(const std::string& socket) const {
  std::vector<std::string> environment = for_newcomer(0, socket);
  for (const char* name : {"RANK", "LOCAL_RANK", "ROLE_RANK"}) unset(environment, name);
  return environment;
}

}  // namespace collectives::cli

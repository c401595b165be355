#include "fabrics.hpp"

#include <collectives/error.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace collectives::ucx {
namespace {

std::vector<std::filesystem::path> entries_of(const std::filesystem::path& folder) {
  std::error_code missing;
  return {std::filesystem::directory_iterator(folder, missing), {}};
}

struct RdmaPort {
  std::string name;  // As UCX has it, such as "mlx5_0:1".
  std::string state;
};

std::vector<RdmaPort> rdma_ports() {
  std::vector<RdmaPort> ports;
  for (const auto& device : entries_of("/sys/class/infiniband")) {
    for (const auto& port : entries_of(device / "ports")) {
      std::string number;
      std::string state;
      std::ifstream(port / "state") >> number >> state;
      ports.push_back({device.filename().string() + ":" + port.filename().string(), state});
    }
  }
  return ports;
}

/// UCX pins each buffer that it sends in place, and keeps it pinned, so a small limit would fail a
/// later call. The kernel applies that limit to this mapping too, which has no pages.
bool may_pin_enough() {
  constexpr std::size_t kLeastBytes = std::size_t{1} << 30;
  void* pages =
      mmap(nullptr, kLeastBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  if (pages == MAP_FAILED) return errno != EAGAIN && errno != EPERM;
  munmap(pages, kLeastBytes);
  return true;
}

}  // namespace

TransportList::TransportList(const std::string& text)
    : excludes_(text == "all" || text.starts_with('^')) {
  std::istringstream list(text == "all" ? "" : text.substr(excludes_ ? 1 : 0));
  for (std::string name; std::getline(list, name, ',');) {
    as_given_.push_back(name);
    if (name == "sm" || name == "shm") {
      names_.insert(names_.end(), {"posix", "sysv", "xpmem", "cma", "knem"});
    } else if (name == "mm") {
      names_.insert(names_.end(), {"posix", "sysv", "xpmem"});
    } else {
      names_.push_back(name);
    }
  }
}

void TransportList::forbid(const std::string& name) {
  std::erase(names_, name);
  if (excludes_) names_.push_back(name);
}

void TransportList::avoid(const std::string& name) {
  if (std::ranges::count(as_given_, name) == 0) forbid(name);
}

void TransportList::keep_only_rdma() {
  for (const char* name : {"self", "posix", "sysv", "xpmem", "cma", "knem", "tcp"}) forbid(name);
  if (names_.empty()) throw Error(ErrorCode::unsupported, "UCX_TLS names no RDMA transport.");
}

bool TransportList::allows_any(std::initializer_list<std::string_view> names) const {
  return std::ranges::any_of(names, [&](std::string_view name) {
    return (std::ranges::count(names_, name) == 0) == excludes_;
  });
}

std::string TransportList::text() const {
  std::string text;
  for (const std::string& name : names_) text += (text.empty() ? "" : ",") + name;
  return excludes_ ? "^" + text : text;
}

std::string devices_with_interface(const std::string& network_interface) {
  std::string devices = network_interface;
  for (const RdmaPort& port : rdma_ports()) devices += "," + port.name;
  return devices;
}

void require_rdma() {
  const auto refuse = [](const std::string& reason) {
    throw Error(ErrorCode::unsupported, reason);
  };
  const std::vector<RdmaPort> ports = rdma_ports();
  if (ports.empty()) refuse("this host has no RDMA port.");
  if (std::ranges::count(ports, "ACTIVE", &RdmaPort::state) == 0) {
    refuse("no RDMA port is active: " + ports.front().name + " is " + ports.front().state + ".");
  }
  const auto is_usable = [](const std::filesystem::path& file) {
    return file.filename().string().starts_with("uverbs") && access(file.c_str(), R_OK | W_OK) == 0;
  };
  if (std::ranges::none_of(entries_of("/dev/infiniband"), is_usable)) {
    refuse(
        "this process can open no /dev/infiniband/uverbs*. Pass those devices to its container.");
  }
  if (!may_pin_enough()) {
    refuse("this process may lock less than 1 GiB, too little for RDMA. Raise ulimit -l.");
  }
}

}  // namespace collectives::ucx

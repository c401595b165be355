#include "unique_id.hpp"

#include <collectives/rendezvous.hpp>

#include <algorithm>
#include <map>
#include <mutex>

#include "errors.hpp"

namespace collectives::nccl {
namespace {

// An id is text: this mark, the secret, a space and the rendezvous, and then zeros. With the
// longest IPv6 address, that is 104 bytes.
constexpr std::string_view kMark = "collectives ";

struct Ports {
  std::mutex mutex;
  std::map<std::string, Descriptor> by_secret;
};

}  // namespace

UniqueId make_unique_id() {
  ReservedRendezvous reserved = reserve_rendezvous();
  UniqueId id{};
  fmt::format_to_n(id.bytes.data(), id.bytes.size() - 1, "{}{} {}", kMark, reserved.secret,
                   reserved.rendezvous);
  auto& ports = lasting<Ports>();
  const std::lock_guard lock(ports.mutex);
  ports.by_secret[reserved.secret] = std::move(reserved.reservation);
  return id;
}

Invitation read_unique_id(const UniqueId& id) {
  const std::string text(id.bytes.begin(), std::ranges::find(id.bytes, '\0'));
  const std::size_t space = text.find(" tcp://", kMark.size());
  if (!text.starts_with(kMark) || space == std::string::npos) {
    fail(
        Result::invalid_argument,
        "the unique id is not from this layer's ncclGetUniqueId. Every rank must run on the layer, "
        "and get all 128 bytes of the id.");
  }
  return {text.substr(space + 1), text.substr(kMark.size(), space - kMark.size())};
}

void release_port(const Invitation& invitation) {
  auto& ports = lasting<Ports>();
  const std::lock_guard lock(ports.mutex);
  ports.by_secret.erase(invitation.secret);
}

}  // namespace collectives::nccl

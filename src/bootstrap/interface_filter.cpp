#include "bootstrap/interface_filter.hpp"

#include <algorithm>
#include <sstream>

#include "base/fail.hpp"

namespace collectives::bootstrap {

// Gloo's is a list of whole names. NCCL's is a list of prefixes, which a leading ^ excludes and a
// = after that makes whole names. NCCL takes what follows a colon for a port, and ignores it.
InterfaceFilter::InterfaceFilter(const char* variable, std::string_view value)
    : variable_(variable), value_(value) {
  const bool is_nccl = std::string_view(variable) == kNcclInterfaces;
  if (is_nccl) {
    excludes_ = value.starts_with('^');
    if (excludes_) value.remove_prefix(1);
    is_exact_ = value.starts_with('=');
    if (is_exact_) value.remove_prefix(1);
  }
  std::istringstream list{std::string(value)};
  for (std::string entry; std::getline(list, entry, ',');) {
    if (is_nccl) entry.resize(std::min(entry.find(':'), entry.size()));
    if (const std::string_view name = trimmed(entry); !name.empty()) names_.emplace_back(name);
  }
}

std::optional<InterfaceFilter> InterfaceFilter::read(const Environment& environment) {
  for (const char* variable : {kGlooInterfaces, kNcclInterfaces}) {
    InterfaceFilter filter(variable, trimmed(environment(variable).value_or("")));
    if (!filter.names_.empty()) return filter;
  }
  return {};
}

std::string InterfaceFilter::choose(std::span<const net::InterfaceAddress> addresses) const {
  std::optional<std::pair<bool, std::ptrdiff_t>> best;
  std::string chosen;
  std::vector<std::string> known;
  for (const net::InterfaceAddress& address : addresses) {
    if (!address.has_carrier) continue;
    known.push_back(format_text("{} ({})", address.interface, address.endpoint.address()));
    const auto match = std::ranges::find_if(names_, [&](const std::string& name) {
      return is_exact_ ? address.interface == name : address.interface.starts_with(name);
    });
    if ((match != names_.end()) == excludes_) continue;
    const std::pair place(address.endpoint.is_loopback(), match - names_.begin());
    if (!best || place < *best) {
      best = place;
      chosen = address.interface;
    }
  }
  if (!best) {
    fail(ErrorCode::invalid_argument,
         "{} is \"{}\", but no such interface is running and has an address. This host has: {}. "
         "Correct or unset it, or set COLLECTIVES_INTERFACE, which comes first.",
         variable_, value_, joined(known, ", "));
  }
  return chosen;
}

}  // namespace collectives::bootstrap

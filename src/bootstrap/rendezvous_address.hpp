#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace collectives::bootstrap {

struct RendezvousAddress {
  enum class Scheme { file, tcp, local };

  Scheme scheme = Scheme::local;
  std::string name;        ///< The directory, the host, or the local name.
  std::uint16_t port = 0;  ///< For tcp.

  /// Whether only processes of this host can meet there.
  [[nodiscard]] bool is_confined_to_host() const;
};

/// As the host of a `tcp://` address: this one, which other hosts know by a name of their own.
inline constexpr std::string_view kThisHost = "0.0.0.0";

/// One address, or one for each of a list of TCP hosts. Empty if any is ill formed. Founders meet
/// at the first, and newcomers try all.
std::vector<RendezvousAddress> parse_rendezvous(std::string_view text);

}  // namespace collectives::bootstrap

// Where a job's secret comes from if it is given none.
#pragma once

#include <filesystem>

#include "bootstrap/environment.hpp"
#include "bootstrap/settings.hpp"

namespace collectives::bootstrap {

/// The secret in a key file, which is made on first use. Throws `bootstrap` if it is empty, or if
/// other users could know it.
std::string read_key_file(const std::filesystem::path& path);

/// The same, but empty if there is no such file.
std::optional<std::string> read_existing_key_file(const std::filesystem::path& path);

/// ~/.collectives/key
std::filesystem::path user_key_file(const Environment& environment);

/// Gives `settings` their secret from that file.
void use_users_key_file(Settings& settings);

}  // namespace collectives::bootstrap

#include "bootstrap/key_file.hpp"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "base/fail.hpp"
#include "bootstrap/files.hpp"
#include "net/key.hpp"

namespace collectives::bootstrap {

std::string read_key_file(const std::filesystem::path& path) {
  try {
    if (auto secret = read_existing_key_file(path)) return *std::move(secret);
    make_directories(path.parent_path());
    publish_file(path, net::random_name() + net::random_name() + "\n", IfPresent::keep);
    if (auto secret = read_existing_key_file(path)) return *std::move(secret);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::bootstrap) throw;
    fail(ErrorCode::bootstrap, "{} The job needs this key file only if it is given no secret.",
         error.what());
  }
  fail(ErrorCode::bootstrap, "the key file {} cannot be read.", path.string());
}

std::optional<std::string> read_existing_key_file(const std::filesystem::path& path) {
  const std::optional<std::string> contents = read_small_file(path);
  if (!contents) return {};
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    fail(ErrorCode::bootstrap, "the key file {} cannot be read.", path.string());
  }
  if (status.st_uid != geteuid() || (status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    fail(ErrorCode::bootstrap, "the key file {} must belong to this user and have mode 0600.",
         path.string());
  }
  std::string_view secret = *contents;
  if (constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
      secret.starts_with(kByteOrderMark)) {
    secret.remove_prefix(kByteOrderMark.size());
  }
  secret = trimmed(secret);
  if (secret.empty()) {
    fail(ErrorCode::bootstrap, "the key file {} is empty. Delete it, and a new one will be made.",
         path.string());
  }
  return std::string(secret);
}

std::filesystem::path user_key_file(const Environment& environment) {
  std::optional<std::string> home = environment("HOME");
  if (!home) {
    std::vector<char> strings(16384);
    passwd entry{};
    passwd* found = nullptr;
    getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
    if (found == nullptr) {
      fail(ErrorCode::bootstrap,
           "this user has no home directory for a key file. Set COLLECTIVES_SECRET.");
    }
    home = entry.pw_dir;
  }
  return std::filesystem::path(*home) / ".collectives" / "key";
}

void use_users_key_file(Settings& settings) {
  settings.key_file = user_key_file(process_environment);
  settings.secret = read_key_file(settings.key_file) + settings.job_name;
}

}  // namespace collectives::bootstrap

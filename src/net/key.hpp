// The little cryptography that rests on the job's secret.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace collectives::net {

using Digest = std::array<std::uint8_t, 32>;

Digest digest_of(std::string_view bytes);
Digest random_digest();

/// Never 0.
std::uint64_t random_number();

/// 32 hexadecimal digits that no one can guess.
std::string random_name();

class Key {
 public:
  explicit Key(std::string_view secret) : bytes_(digest_of(secret)) {}

  [[nodiscard]] Digest sign(std::string_view message) const;

  /// In constant time.
  [[nodiscard]] bool verify(std::string_view message, const Digest& signature) const;

  /// A secret for that use alone, from which this key cannot be worked out.
  [[nodiscard]] std::string derive(std::string_view use) const;

  /// Encrypts and signs. The result is kSealBytes longer.
  [[nodiscard]] std::string seal(std::string_view message) const;

  /// Empty unless this key has sealed it.
  [[nodiscard]] std::optional<std::string> unseal(std::string_view sealed) const;

  static constexpr std::size_t kSealBytes = 40;

 private:
  Digest bytes_;
};

}  // namespace collectives::net

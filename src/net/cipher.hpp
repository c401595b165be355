#pragma once

#include <memory>
#include <span>

#include "net/key.hpp"

struct evp_cipher_ctx_st;

namespace collectives::net {

/// AES-256-GCM from OpenSSL, for one direction of one connection. A segment's number is its nonce,
/// so none can be dropped, repeated or moved unseen.
class Cipher {
 public:
  static constexpr std::size_t kTagBytes = 16;

  /// Then the key gives way to its hash. TLS 1.3 allows one key over twenty times as many.
  static constexpr std::uint64_t kSegmentsPerKey = std::uint64_t{1} << 20;

  explicit Cipher(const Digest& key);

  /// Writes the ciphertext to `sealed`. The tag covers `header` too.
  void seal(std::uint64_t number, std::span<const std::byte> header,
            std::span<const std::byte> payload, std::byte* sealed, std::byte* tag);

  /// Decrypts in place. If the tag is wrong, the result is false.
  bool open(std::uint64_t number, std::span<const std::byte> header, std::span<std::byte> payload,
            std::byte* tag);

 private:
  void run(bool encrypts, std::uint64_t number, std::span<const std::byte> header,
           std::span<const std::byte> from, std::byte* to);

  Digest key_;
  std::unique_ptr<evp_cipher_ctx_st, void (*)(evp_cipher_ctx_st*)> context_;
};

}  // namespace collectives::net

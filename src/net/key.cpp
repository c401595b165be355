#include "net/key.hpp"

#include <sodium.h>

#include "base/fail.hpp"

namespace collectives::net {
namespace {

void start_sodium() {
  static const bool started = sodium_init() >= 0;
  if (!started) fail(ErrorCode::system, "libsodium could not start.");
}

const unsigned char* unsigned_chars(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

Digest blake2b(std::string_view bytes, const Digest* key) {
  start_sodium();
  Digest digest{};
  crypto_generichash(digest.data(), digest.size(), unsigned_chars(bytes), bytes.size(),
                     key != nullptr ? key->data() : nullptr, key != nullptr ? key->size() : 0);
  return digest;
}

}  // namespace

Digest digest_of(std::string_view bytes) { return blake2b(bytes, nullptr); }

Digest random_digest() {
  start_sodium();
  Digest digest{};
  randombytes_buf(digest.data(), digest.size());
  return digest;
}

std::uint64_t random_number() {
  start_sodium();
  std::uint64_t number = 0;
  randombytes_buf(&number, sizeof number);
  return number | 1;
}

std::string random_name() {
  const Digest bytes = random_digest();
  std::array<char, 33> text{};
  return sodium_bin2hex(text.data(), text.size(), bytes.data(), text.size() / 2);
}

Digest Key::sign(std::string_view message) const { return blake2b(message, &bytes_); }

bool Key::verify(std::string_view message, const Digest& signature) const {
  return crypto_verify_32(sign(message).data(), signature.data()) == 0;
}

std::string Key::derive(std::string_view use) const {
  // No transcript of a handshake begins like this, so no peer can have it signed.
  const Digest secret = sign("derive " + std::string(use));
  return {secret.begin(), secret.end()};
}

// A sealed message is a random nonce, and then libsodium's box.
static_assert(Key::kSealBytes == crypto_secretbox_NONCEBYTES + crypto_secretbox_MACBYTES);

std::string Key::seal(std::string_view message) const {
  std::string sealed(kSealBytes + message.size(), '\0');
  auto* nonce = reinterpret_cast<unsigned char*>(sealed.data());
  randombytes_buf(nonce, crypto_secretbox_NONCEBYTES);
  crypto_secretbox_easy(nonce + crypto_secretbox_NONCEBYTES, unsigned_chars(message),
                        message.size(), nonce, unsigned_chars(derive("sealing")));
  return sealed;
}

std::optional<std::string> Key::unseal(std::string_view sealed) const {
  if (sealed.size() < kSealBytes) return {};
  const std::string_view box = sealed.substr(crypto_secretbox_NONCEBYTES);
  std::string message(sealed.size() - kSealBytes, '\0');
  if (crypto_secretbox_open_easy(reinterpret_cast<unsigned char*>(message.data()),
                                 unsigned_chars(box), box.size(), unsigned_chars(sealed),
                                 unsigned_chars(derive("sealing"))) != 0) {
    return {};
  }
  return message;
}

}  // namespace collectives::net

#include "net/cipher.hpp"

#include <openssl/evp.h>

#include <cstring>

#include "base/fail.hpp"

namespace collectives::net {
namespace {

void check_openssl(bool has_worked) {
  if (!has_worked) fail(ErrorCode::system, "OpenSSL could not run AES-256-GCM.");
}

const EVP_CIPHER* aes_256_gcm() {
  // A job says its last words after the process's exit handlers have run.
  static const EVP_CIPHER* const cipher =
      OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_NO_LOAD_CONFIG, nullptr) == 1
          ? EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr)
          : nullptr;
  check_openssl(cipher != nullptr);
  return cipher;
}

const unsigned char* as_input(std::span<const std::byte> bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

}  // namespace

Cipher::Cipher(const Digest& key) : key_(key), context_(EVP_CIPHER_CTX_new(), EVP_CIPHER_CTX_free) {
  check_openssl(context_ && EVP_CipherInit_ex(context_.get(), aes_256_gcm(), nullptr, key_.data(),
                                              nullptr, 1) == 1);
}

void Cipher::run(bool encrypts, std::uint64_t number, std::span<const std::byte> header,
                 std::span<const std::byte> from, std::byte* to) {
  const bool has_new_key = number != 0 && number % kSegmentsPerKey == 0;
  if (has_new_key) key_ = digest_of({reinterpret_cast<const char*>(key_.data()), key_.size()});
  std::array<unsigned char, 12> nonce{};
  std::memcpy(nonce.data(), &number, sizeof number);

  EVP_CIPHER_CTX* const context = context_.get();
  int written = 0;
  check_openssl(EVP_CipherInit_ex(context, nullptr, nullptr, has_new_key ? key_.data() : nullptr,
                                  nonce.data(), encrypts ? 1 : 0) == 1 &&
                EVP_CipherUpdate(context, nullptr, &written, as_input(header),
                                 static_cast<int>(header.size())) == 1 &&
                EVP_CipherUpdate(context, reinterpret_cast<unsigned char*>(to), &written,
                                 as_input(from), static_cast<int>(from.size())) == 1);
}

void Cipher::seal(std::uint64_t number, std::span<const std::byte> header,
                  std::span<const std::byte> payload, std::byte* sealed, std::byte* tag) {
  run(true, number, header, payload, sealed);
  int written = 0;
  check_openssl(EVP_CipherFinal_ex(context_.get(), nullptr, &written) == 1 &&
                EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag) == 1);
}

bool Cipher::open(std::uint64_t number, std::span<const std::byte> header,
                  std::span<std::byte> payload, std::byte* tag) {
  run(false, number, header, payload, payload.data());
  check_openssl(EVP_CIPHER_CTX_ctrl(context_.get(), EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag) == 1);
  int written = 0;
  return EVP_CipherFinal_ex(context_.get(), nullptr, &written) == 1;
}

}  // namespace collectives::net

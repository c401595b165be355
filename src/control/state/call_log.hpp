// What a rank has called: the record by which ranks that disagree are caught and named.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <optional>
#include <string>
#include <tuple>

#include "base/hash.hpp"
#include "base/signature.hpp"

namespace collectives::control {

/// One collective of a rank. `sequence` counts collectives, and leaps with each epoch; `number`
/// counts calls from 1, of which a batch is one.
struct CallRecord {
  std::uint64_t sequence = 0;
  std::uint64_t number = 0;
  std::uint64_t hash = 0;  ///< Of this collective and all before it.
  Signature signature;
  std::string algorithm;

  [[nodiscard]] std::string_view name() const {
    return call_name(signature.collective, signature.role);
  }

  /// Such as "all_reduce #12".
  [[nodiscard]] std::string title() const;

  static auto fields(auto& self) {
    return std::tie(self.sequence, self.number, self.hash, self.signature, self.algorithm);
  }
};

/// The latest collectives of one rank in one group. The thread that runs them writes, with plain
/// stores alone; any thread may read.
class CallLog {
 public:
  static constexpr std::uint64_t kKept = 64;

  /// Ranks may have got differently far when an epoch ends, and are level again after this.
  void start_epoch(Epoch epoch) {
    hash_ = epoch;
    started_.store(epoch << kBitsPerEpoch, std::memory_order_release);
    finish();
  }

  /// What the log needs of a collective, each time that it is run.
  struct Prepared {
    std::uint64_t hash = 0;
    std::uint64_t kind = 0;
    std::uint64_t count = 0;
    std::uint64_t scale = 0;
    std::uint64_t batch = 0;
    std::uint64_t algorithm = 0;
  };

  /// `algorithm` is static, and `algorithm_hash` is that of its text.
  [[gnu::always_inline]] static Prepared prepare(const Signature& signature,
                                                 const std::string_view& algorithm,
                                                 std::uint64_t algorithm_hash) {
    return {algorithm_hash + hash_of(signature),
            pack_kind(signature),
            signature.count,
            std::bit_cast<std::uint64_t>(signature.scale),
            pack_batch(signature),
            reinterpret_cast<std::uintptr_t>(&algorithm)};
  }

  /// Notes the start of the next collective, and returns the running hash.
  [[gnu::always_inline]] std::uint64_t start(const Prepared& collective, std::uint64_t number) {
    const std::uint64_t sequence = started_.load(std::memory_order_relaxed) + 1;
    const std::uint64_t hash = hash_ = mix(hash_, collective.hash);

    Entry& entry = entries_[sequence % kKept];
    entry.sequence.store(0, std::memory_order_relaxed);
    store_words(entry, number, hash, collective.kind, collective.count, collective.scale,
                collective.batch, collective.algorithm);
    entry.sequence.store(sequence, std::memory_order_release);
    started_.store(sequence, std::memory_order_release);
    return hash;
  }

  /// The factors are odd, so a difference in any one word always shows; and they multiply side by
  /// side, where a chain of mixes would wait on each other.
  [[gnu::always_inline]] static std::uint64_t hash_of(const Signature& signature) {
    return pack_kind(signature) * 0xa0761d6478bd642f + signature.count * 0xe7037ed1a0b428db +
           std::rotl(std::bit_cast<std::uint64_t>(signature.scale), 32) * 0x8ebc6af09c88c6e3 +
           pack_batch(signature) * 0x589965cc75374cc3;
  }

  /// For the thread that writes.
  [[nodiscard]] std::uint64_t hash() const { return hash_; }

  void finish() {
    finished_.store(started_.load(std::memory_order_relaxed), std::memory_order_release);
  }

  [[nodiscard]] std::uint64_t started() const { return started_.load(std::memory_order_acquire); }
  [[nodiscard]] std::uint64_t finished() const { return finished_.load(std::memory_order_acquire); }

  /// Empty if that collective has not started, or is forgotten.
  [[nodiscard]] std::optional<CallRecord> find(std::uint64_t sequence) const;

 private:
  static constexpr int kBitsPerEpoch = 40;

  using Words = std::array<std::uint64_t, 7>;

  // A sequence lock. Each word is released after `sequence` was cleared, so a reader that acquires
  // a newer word then finds `sequence` changed.
  struct alignas(64) Entry {
    std::atomic<std::uint64_t> sequence{0};
    std::array<std::atomic<std::uint64_t>, std::tuple_size_v<Words>> words{};
  };

  static void store_words(Entry& entry, auto... words) {
    std::size_t index = 0;
    (entry.words[index++].store(words, std::memory_order_release), ...);
  }

  static std::uint64_t pack_kind(const Signature& signature) {
    return static_cast<std::uint64_t>(signature.collective) |
           static_cast<std::uint64_t>(signature.type) << 8 |
           static_cast<std::uint64_t>(signature.op) << 16 |
           static_cast<std::uint64_t>(signature.reproducible) << 24 |
           static_cast<std::uint64_t>(signature.elastic) << 25 |
           static_cast<std::uint64_t>(signature.role) << 26 |
           static_cast<std::uint64_t>(signature.on_device) << 29 |
           static_cast<std::uint64_t>(signature.root) << 32;
  }

  static std::uint64_t pack_batch(const Signature& signature) {
    return std::uint64_t{signature.batch_size} << 32 | signature.batch_index;
  }

  std::array<Entry, kKept> entries_{};
  std::atomic<std::uint64_t> started_{0};   // Releases that collective's entry.
  std::atomic<std::uint64_t> finished_{0};  // Says that no peer's data is needed for it any more.
  std::uint64_t hash_ = 0;
};

}  // namespace collectives::control

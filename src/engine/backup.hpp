#pragma once

#include <collectives/transport.hpp>

#include <cstdlib>

namespace collectives::engine {

/// What a call has overwritten, so that it can be undone. It keeps its memory, which grows to the
/// size of the largest call.
class Backup {
 public:
  void clear() {
    entries_.clear();
    used_ = 0;
  }

  /// Makes room to save that much more, with those stores unless the whole has grown large.
  void expect(std::size_t bytes, Stores stores);
  void save(std::byte* data, std::size_t bytes);

  /// Puts back what was there before the first save(), and clears.
  void restore();

 private:
  struct Entry {
    std::byte* data;
    std::size_t bytes;
  };
  struct Free {
    void operator()(std::byte* memory) const { std::free(memory); }
  };

  std::unique_ptr<std::byte, Free> memory_;
  std::size_t capacity_ = 0;
  std::size_t used_ = 0;
  Stores stores_ = Stores::cached;
  std::vector<Entry> entries_;
};

}  // namespace collectives::engine

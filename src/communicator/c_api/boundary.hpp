// What crosses between C and C++: handles, errors and versioned structs.
#pragma once

#include <collectives/collectives.h>
#include <collectives/collectives.hpp>

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"

struct coll_comm {
  collectives::Communicator communicator;
  std::optional<collectives::Batch> batch{};
  collectives::Change change{};  // What the last coll_change points into.

  // The same for the functions of telemetry.
  struct {
    collectives::Counters counters;
    std::vector<coll_operation_counters> operations;
    std::vector<coll_peer_counters> peers;
    coll_counters summary;
    std::vector<coll_straggler> stragglers;
    coll_goodput goodput;
  } told{};
};

struct coll_request {
  collectives::Request request;
};

struct coll_allocation {
  collectives::Allocation<std::byte> memory;
};

namespace collectives::c_api {

/// Keeps the exception that is being handled as this thread's last error.
coll_status note_failure() noexcept;

template <typename Body>
coll_status guarded(Body body) noexcept {
  try {
    body();
    return COLL_SUCCESS;
  } catch (...) {
    return note_failure();
  }
}

template <typename T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail(ErrorCode::invalid_argument, "`{}` is null.", name);
  return *pointer;
}

/// In the first release that had the struct.
template <typename Struct>
inline constexpr std::size_t kFirstSize = sizeof(Struct);
template <>
inline constexpr std::size_t kFirstSize<coll_options> = offsetof(coll_options, encrypt);

/// The caller's struct, or `defaults` for null and for the fields that an earlier version's lacks.
/// A later version's longer struct is accepted if it uses none of the new fields.
template <typename Struct>
Struct read_struct(const Struct* given, Struct defaults, const char* initialiser) {
  constexpr std::size_t kLongest = 4096;
  if (given == nullptr) return defaults;
  const std::size_t size = given->struct_size;
  if (size < kFirstSize<Struct> || size > kLongest) {
    fail(ErrorCode::invalid_argument, "`struct_size` is {}. Start the struct from {}.", size,
         initialiser);
  }
  const auto* bytes = reinterpret_cast<const unsigned char*>(given);
  const std::size_t known = std::min(size, sizeof(Struct));
  if (std::any_of(bytes + known, bytes + size, [](unsigned char byte) { return byte != 0; })) {
    fail(ErrorCode::unsupported, "the options use a field that version {} does not have.",
         version());
  }
  if (known == sizeof(Struct)) return *given;
  std::memcpy(&defaults, given, known);
  return defaults;
}

/// C lets an enum hold any integer, and C++ may not read one that is out of range as the enum.
template <typename To, typename From>
To convert_enum(const From& value) {
  int number = 0;
  static_assert(sizeof value == sizeof number);
  std::memcpy(&number, &value, sizeof number);
  return static_cast<To>(number);
}

inline std::optional<MemoryKind> read_memory_kind(const coll_memory_kind& kind) {
  const int number = convert_enum<int>(kind);
  if (number == COLL_MEMORY_UNKNOWN) return {};
  return number == COLL_MEMORY_HOST ? MemoryKind::host : MemoryKind::device;
}

inline std::string_view text_or_empty(const char* text) { return text != nullptr ? text : ""; }

inline void write_outcome(const Outcome& outcome, coll_outcome* to) {
  if (to != nullptr) *to = {outcome.contributors, outcome.membership_changed ? 1 : 0};
}

/// Gives the request to the caller, or detaches it if the caller wants none.
inline void hand_over(Request request, coll_request** to) {
  if (to == nullptr) return request.detach();
  *to = new coll_request{std::move(request)};
}

}  // namespace collectives::c_api

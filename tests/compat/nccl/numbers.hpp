// NCCL's types and reductions on the host, by CUDA's own conversions.
#pragma once

#include <nccl.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

namespace collectives::testing {

using Numbers = std::vector<double>;

template <typename Visit>
auto with_type(ncclDataType_t type, Visit visit) {
  switch (type) {
    case ncclInt8:
      return visit(std::int8_t{});
    case ncclUint8:
      return visit(std::uint8_t{});
    case ncclInt32:
      return visit(std::int32_t{});
    case ncclUint32:
      return visit(std::uint32_t{});
    case ncclInt64:
      return visit(std::int64_t{});
    case ncclUint64:
      return visit(std::uint64_t{});
    case ncclFloat16:
      return visit(__half{});
    case ncclFloat32:
      return visit(float{});
    case ncclBfloat16:
      return visit(__nv_bfloat16{});
    case ncclFloat8e4m3:
      return visit(__nv_fp8_e4m3{});
    case ncclFloat8e5m2:
      return visit(__nv_fp8_e5m2{});
    default:
      return visit(double{});
  }
}

inline std::size_t bytes_of(ncclDataType_t type) {
  return with_type(type, [](auto zero) { return sizeof zero; });
}
inline bool is_integer(ncclDataType_t type) { return type <= ncclUint64; }
inline bool is_unsigned(ncclDataType_t type) { return is_integer(type) && type % 2 == 1; }

/// Integers wrap.
inline std::vector<char> encode(const Numbers& numbers, ncclDataType_t type) {
  std::vector<char> bytes(numbers.size() * bytes_of(type));
  with_type(type, [&]<typename T>(T element) {
    for (std::size_t at = 0; at < numbers.size(); ++at) {
      element = T(std::conditional_t<std::is_integral_v<T>, std::int64_t, double>(numbers[at]));
      std::memcpy(&bytes[at * sizeof(T)], static_cast<void*>(&element), sizeof(T));
    }
  });
  return bytes;
}

inline Numbers decode(const std::vector<char>& bytes, ncclDataType_t type) {
  Numbers numbers(bytes.size() / bytes_of(type));
  with_type(type, [&]<typename T>(T element) {
    for (std::size_t at = 0; at < numbers.size(); ++at) {
      std::memcpy(static_cast<void*>(&element), &bytes[at * sizeof(T)], sizeof(T));
      numbers[at] = static_cast<double>(element);
    }
  });
  return numbers;
}

inline Numbers rounded(const Numbers& numbers, ncclDataType_t type) {
  return decode(encode(numbers, type), type);
}

/// Of terms whose sums and products are exact in f32.
inline Numbers reduction(const std::vector<Numbers>& terms, ncclRedOp_t op, ncclDataType_t type) {
  Numbers result = terms.front();
  for (std::size_t rank = 1; rank < terms.size(); ++rank) {
    std::ranges::transform(result, terms[rank], result.begin(), [op](double a, double b) {
      if (op == ncclMax || op == ncclMin) return (op == ncclMax) == (a > b) ? a : b;
      return op == ncclProd ? a * b : a + b;
    });
  }
  if (op == ncclAvg) {
    if (is_integer(type)) result = rounded(result, type);
    for (double& number : result) number /= static_cast<double>(terms.size());
  }
  return rounded(result, type);
}

}  // namespace collectives::testing

#include "communicator/placement.hpp"

#include "base/fail.hpp"
#include "device/driver.hpp"

namespace collectives::detail {
namespace {

std::optional<device::Residence> residence_of(std::string_view call, const NamedBuffer& named,
                                              std::optional<int> expected) {
  const std::optional<MemoryKind> said = named.buffer.memory();
  if (said == MemoryKind::host) return {};
  const std::optional<device::Residence> residence =
      expected ? device::locate_expected(named.buffer.data(), *expected)
               : device::locate(named.buffer.data());
  if (!residence && said) {
    device::driver();  // Where there is none, it says why.
    fail(ErrorCode::invalid_argument, "{}: `{}` is said to be device memory, but is not.", call,
         named.role);
  }
  return residence;
}

std::optional<int> ordinal_of(const std::optional<device::Residence>& residence) {
  return residence && !residence->managed ? std::optional(residence->ordinal) : std::nullopt;
}

/// Their pointers may be anything, and so can only give hints.
engine::Placement place_empty(std::initializer_list<NamedBuffer> buffers,
                              std::optional<Stream> stream) {
  engine::Placement placement{.on_device = stream.has_value(), .stream = stream};
  for (const auto& [role, buffer] : buffers) {
    if (buffer.memory() == MemoryKind::host) continue;
    const auto residence = buffer.data() != nullptr ? device::locate(buffer.data()) : std::nullopt;
    placement.on_device |= residence || buffer.memory();
    if (!placement.likely_device) placement.likely_device = ordinal_of(residence);
  }
  return placement;
}

}  // namespace

engine::Placement place(std::string_view call, std::initializer_list<NamedBuffer> buffers,
                        std::optional<Stream> stream) {
  if (std::ranges::all_of(buffers,
                          [](const NamedBuffer& named) { return named.buffer.count() == 0; })) {
    return place_empty(buffers, stream);
  }
  engine::Placement placement{.stream = stream};
  const NamedBuffer* first = nullptr;
  for (const NamedBuffer& named : buffers) {
    if (named.buffer.count() == 0) continue;

    if (first != nullptr && named.buffer.data() == first->buffer.data()) continue;
    const std::optional<device::Residence> residence = residence_of(call, named, placement.device);
    const std::optional<int> ordinal = ordinal_of(residence);
    if (first != nullptr && (residence.has_value() != placement.on_device ||
                             (ordinal && placement.device && ordinal != placement.device))) {
      fail(ErrorCode::invalid_argument,
           "{}: `{}` and `{}` must both be host memory, or both be on one device.", call,
           first->role, named.role);
    }
    first = &named;
    placement.on_device = residence.has_value();
    if (ordinal) placement.device = ordinal;
  }
  if (stream && !placement.on_device) {
    fail(ErrorCode::unsupported, "{}: `{}` is host memory, and streams need device memory.", call,
         first->role);
  }
  return placement;
}

[[gnu::noinline]] bool are_on_host(const ConstBuffer& in, const ConstBuffer& out) {
  const auto is_on_host = [](const ConstBuffer& buffer) {
    return (buffer.memory() || buffer.count() != 0) && memory_kind_of(buffer) == MemoryKind::host;
  };
  const bool are_alike =
      in.data() == out.data() && in.count() == out.count() && in.memory() == out.memory();
  return is_on_host(in) && (are_alike || is_on_host(out));
}

void place_alike(std::span<engine::Call> calls) {
  const auto on_device = [](const engine::Call& call) { return call.placement.on_device; };
  if (std::ranges::none_of(calls, on_device)) return;
  std::optional<Stream> stream;
  for (const engine::Call& call : calls) {
    if (!on_device(call) && call.in_bytes + call.out_bytes != 0) {
      fail(ErrorCode::invalid_argument,
           "batch: its collectives must all be on host memory, or all on device memory.");
    }
    if (stream && call.placement.stream && stream != call.placement.stream) {
      fail(ErrorCode::invalid_argument, "batch: its collectives name different streams.");
    }
    if (!stream) stream = call.placement.stream;
  }
  for (engine::Call& call : calls) {
    call.placement.on_device = call.signature.on_device = true;
    call.placement.stream = stream;
  }
}

}  // namespace collectives::detail

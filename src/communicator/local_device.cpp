#include <collectives/local_device.hpp>
#include <collectives/standard_streams.hpp>

#include <algorithm>
#include <cstring>

#include "base/fail.hpp"
#include "communicator/group.hpp"
#include "communicator/placement.hpp"
#include "communicator/stream_loans.hpp"
#include "device/driver.hpp"

namespace collectives {
namespace {

// The lists go to the device as they are.
static_assert(sizeof(RowSums::Row) == sizeof(device::SumRow));
static_assert(sizeof(RowSums::Term) == sizeof(device::SumTerm));

void check_one_type(std::string_view call, ConstBuffer written, ConstBuffer read) {
  if (size_of(written.type()) != 0 && (read.count() == 0 || read.type() == written.type())) return;
  fail(ErrorCode::invalid_argument, "{}: its buffers must have one type.", call);
}

void check_alike(std::string_view call, ConstBuffer written, ConstBuffer read) {
  check_one_type(call, written, read);
  if (written.count() == read.count()) return;
  fail(ErrorCode::invalid_argument, "{}: it would write {} elements, but read {}.", call,
       written.count(), read.count());
}

/// There is at least one element in a row.
void check_rows_fit(const char* role, ConstBuffer buffer, const StridedRows& rows,
                    std::size_t stride) {
  if (stride >= rows.width && rows.width <= buffer.count() &&
      rows.count - 1 <= (buffer.count() - rows.width) / stride) {
    return;
  }
  fail(ErrorCode::invalid_argument,
       "copy_rows: `{}` has {} elements, which do not hold {} rows of {} at a stride of {}.", role,
       buffer.count(), rows.count, rows.width, stride);
}

/// A bad index would be an illegal access, which ends all work on the device.
void check_lists(const RowSums& sums) {
  for (const ConstBuffer& buffer : {sums.first, sums.second, ConstBuffer(sums.out)}) {
    check_one_type("sum", sums.out, buffer);
    if (sums.width != 0 && buffer.count() % sums.width == 0) continue;
    fail(ErrorCode::invalid_argument, "sum: {} elements are not whole rows of {}.", buffer.count(),
         sums.width);
  }
  const std::size_t sources = (sums.first.count() + sums.second.count()) / sums.width;
  for (const RowSums::Term& term : sums.terms) {
    if (term.source < sources) continue;
    fail(ErrorCode::invalid_argument, "sum: a term reads row {}, but there are {}.", term.source,
         sources);
  }
  const std::size_t targets = sums.out.count() / sums.width;
  const bool can_sum = sums.out.type() == DataType::f32 || sums.out.type() == DataType::bf16;
  for (const auto [target, begin, end] : sums.rows) {
    if (target >= targets || begin > end || end > sums.terms.size()) {
      fail(ErrorCode::invalid_argument,
           "sum: row {} has the terms from {} up to {}, but there are {} rows and {} terms.",
           target, begin, end, targets, sums.terms.size());
    }
    if (can_sum || (end - begin == 1 && sums.terms[begin].weight == 1)) continue;
    fail(ErrorCode::invalid_argument, "sum: rows of {} can only be copied.",
         to_string(sums.out.type()));
  }
}

device::RowsLaunch launch_for(device::RowWork work, Buffer out, ConstBuffer first,
                              const StridedRows& rows) {
  const std::size_t element = size_of(out.type());
  return {.work = work,
          .type = out.type(),
          .count = rows.count,
          .row_bytes = rows.width * element,
          .out = static_cast<std::byte*>(out.data()),
          .out_stride = rows.to_stride * element,
          .in_stride = rows.from_stride * element,
          .first = static_cast<const std::byte*>(first.data())};
}

/// The module's failures are plain exceptions.
template <typename Calls>
auto call_driver(std::string_view call, Calls calls) {
  reserve_standard_streams();  // The driver opens descriptors.
  device::Driver& driver = device::driver();
  try {
    return calls(driver);
  } catch (const std::runtime_error& error) {
    fail(ErrorCode::system, "{}: {}", call, error.what());
  }
}

}  // namespace

int current_device() {
  return call_driver("current_device",
                     [](device::Driver& driver) { return driver.current_device(); });
}

std::shared_ptr<std::byte> allocate_on_current_device(std::size_t bytes) {
  return call_driver("allocate_on_current_device", [bytes](device::Driver& driver) {
    return driver.open(driver.current_device())->allocate(bytes);
  });
}

class LocalDevice::State {
 public:
  explicit State(std::shared_ptr<offload::Attachment> attachment)
      : attachment_(std::move(attachment)) {}

  /// Returns whether the memory is on the device.
  bool locate(std::string_view call, const char* role, ConstBuffer memory) {
    if (memory.data() == nullptr)
      fail(ErrorCode::invalid_argument, "{}: `{}` is null.", call, role);
    const engine::Placement placement = detail::place(call, {{role, memory}}, {});
    if (placement.on_device) attachment_->open(call, placement);
    return placement.on_device;
  }

  /// Runs `calls` on the device, which is the thread's own if the communicator has none yet.
  template <typename Calls>
  void use(std::string_view call, Calls calls) {
    attachment_->open(call, {.on_device = true});
    if (!loans_) {
      loans_ = std::make_shared<detail::StreamLoans>(attachment_->context().shared_from_this());
    }
    try {
      attachment_->while_current([&] { calls(attachment_->device(), *loans_); });
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      fail(ErrorCode::system, "{}: {}", call, error.what());
    }
  }

  /// For calls that borrow, since a graph would go on using the memory.
  template <typename Calls>
  void use_uncaptured(std::string_view call, Stream stream, Calls calls) {
    use(call, [&](device::Device& device, detail::StreamLoans& loans) {
      if (device.capture_of(stream))
        fail(ErrorCode::unsupported, "{}: it cannot be captured.", call);
      calls(device, loans);
    });
  }

  Stream own_stream() {
    use("copy", [this](device::Device& device, detail::StreamLoans&) {
      if (!stream_) stream_ = device.make_stream();
    });
    return stream_.get();
  }

 private:
  std::shared_ptr<offload::Attachment> attachment_;
  device::OwnStream stream_;
  std::shared_ptr<detail::StreamLoans> loans_;
};

LocalDevice::LocalDevice(const Communicator& comm)
    : state_(std::make_shared<State>(comm.group().shared_attachment())) {}

void LocalDevice::attach(ConstBuffer memory, std::string_view call, const char* role) {
  if (memory.count() == 0 || state_->locate(call, role, memory)) return;
  fail(ErrorCode::invalid_argument, "{}: `{}` is host memory, but must be on the device.", call,
       role);
}

std::shared_ptr<std::byte> LocalDevice::scratch(std::size_t bytes, Stream stream) {
  if (bytes > PTRDIFF_MAX)
    fail(ErrorCode::invalid_argument, "scratch: no device has {} bytes.", bytes);
  device::Memory memory;
  state_->use_uncaptured("scratch", stream, [&](device::Device&, detail::StreamLoans& loans) {
    memory = loans.borrow(MemoryKind::device, bytes, stream);
  });
  return memory;
}

void LocalDevice::copy(Buffer to, ConstBuffer from, Stream stream) {
  check_alike("copy", to, from);
  if (to.count() == 0) return;
  state_->locate("copy", "to", to);
  state_->locate("copy", "from", from);
  state_->use("copy", [&](device::Device& device, detail::StreamLoans&) {
    device.copy(stream, to.data(), from.data(), to.bytes());
  });
}

void LocalDevice::copy(Buffer to, ConstBuffer from) {
  if (to.count() == 0) return check_alike("copy", to, from);
  state_->locate("copy", "to", to);
  state_->locate("copy", "from", from);
  const Stream stream = state_->own_stream();
  copy(to, from, stream);
  synchronize(stream);
}

void LocalDevice::synchronize() {
  state_->use("synchronize",
              [](device::Device& device, detail::StreamLoans&) { device.synchronize(); });
}

void LocalDevice::copy_rows(Buffer to, ConstBuffer from, const StridedRows& rows, Stream stream) {
  if (rows.count == 0 || rows.width == 0) return;
  check_one_type("copy_rows", to, from);
  check_rows_fit("to", to, rows, rows.to_stride);
  check_rows_fit("from", from, rows, rows.from_stride);
  attach(to, "copy_rows", "to");
  attach(from, "copy_rows", "from");
  // As one row, packs run on across the rows' ends, and so stay whole and aligned.
  const bool is_dense = rows.to_stride == rows.width && rows.from_stride == rows.width;
  const StridedRows shape = is_dense ? StridedRows{1, rows.count * rows.width} : rows;
  state_->use("copy_rows", [&](device::Device& device, detail::StreamLoans&) {
    device.launch(stream, launch_for(device::RowWork::copy, to, from, shape));
  });
}

void LocalDevice::add(Buffer total, ConstBuffer term, Stream stream) {
  check_alike("add", total, term);
  if (total.type() != DataType::f32 && total.type() != DataType::f64) {
    fail(ErrorCode::invalid_argument, "add: `total` holds {}, not f32 or f64.",
         to_string(total.type()));
  }
  if (total.count() == 0) return;
  attach(total, "add", "total");
  attach(term, "add", "term");
  state_->use("add", [&](device::Device& device, detail::StreamLoans&) {
    device.launch(stream, launch_for(device::RowWork::add, total, term, {1, total.count()}));
  });
}

void LocalDevice::multiply(Buffer to, ConstBuffer from, ConstBuffer factor, Stream stream) {
  check_alike("multiply", to, from);
  if (factor.count() != 1 || factor.type() != to.type()) {
    fail(ErrorCode::invalid_argument, "multiply: `factor` is {} x {}, but must be 1 x {}.",
         factor.count(), to_string(factor.type()), to_string(to.type()));
  }
  if (to.count() == 0) return;
  attach(to, "multiply", "to");
  attach(from, "multiply", "from");
  device::RowsLaunch launch = launch_for(device::RowWork::multiply, to, from, {1, to.count()});
  if (state_->locate("multiply", "factor", factor)) {
    launch.operand_at = static_cast<const std::byte*>(factor.data());
  } else {
    std::memcpy(&launch.operand, factor.data(), factor.bytes());
  }
  state_->use("multiply",
              [&](device::Device& device, detail::StreamLoans&) { device.launch(stream, launch); });
}

void LocalDevice::divide(Buffer data, int divisor, Stream stream) {
  if (size_of(data.type()) == 0 || is_float(data.type()) || divisor < 1) {
    fail(ErrorCode::invalid_argument,
         "divide: it takes integers and a positive divisor, not {} and {}.", to_string(data.type()),
         divisor);
  }
  if (data.count() == 0) return;
  attach(data, "divide", "data");
  device::RowsLaunch launch = launch_for(device::RowWork::divide, data, data, {1, data.count()});
  launch.operand = divisor;
  state_->use("divide",
              [&](device::Device& device, detail::StreamLoans&) { device.launch(stream, launch); });
}

void LocalDevice::order(Stream earlier, Stream later) {
  state_->use("order", [&](device::Device& device, detail::StreamLoans&) {
    // Not a borrowed one, which a capture would leave unfit for its next user.
    const device::Event event = device.make_event(/*timed=*/false);
    device.record(earlier, event);
    device.await(later, event);
  });
}

bool LocalDevice::is_capturing(Stream stream) {
  bool is_captured = false;
  state_->use("is_capturing", [&](device::Device& device, detail::StreamLoans&) {
    is_captured = device.capture_of(stream).has_value();
  });
  return is_captured;
}

void LocalDevice::sum(const RowSums& sums, Stream stream) {
  check_lists(sums);
  if (sums.rows.empty()) return;
  attach(sums.out, "sum", "out");
  attach(sums.first, "sum", "first");
  attach(sums.second, "sum", "second");
  state_->use_uncaptured("sum", stream, [&](device::Device& device, detail::StreamLoans& loans) {
    // Every thread reads the lists, so they must not be across PCIe.
    const std::size_t bytes = sums.rows.size_bytes() + sums.terms.size_bytes();
    const device::Memory pinned = loans.borrow(MemoryKind::host, bytes, stream);
    const device::Memory lists = loans.borrow(MemoryKind::device, bytes, stream);
    std::ranges::copy(std::as_bytes(sums.terms),
                      std::ranges::copy(std::as_bytes(sums.rows), pinned.get()).out);
    device.copy(stream, lists.get(), pinned.get(), bytes);

    device::RowsLaunch launch = launch_for(device::RowWork::sum, sums.out, sums.first,
                                           {sums.rows.size(), sums.width, sums.width, sums.width});
    launch.first_rows = sums.first.count() / sums.width;
    launch.second = static_cast<const std::byte*>(sums.second.data());
    launch.rows = reinterpret_cast<const device::SumRow*>(lists.get());
    launch.terms = reinterpret_cast<const device::SumTerm*>(lists.get() + sums.rows.size_bytes());
    device.launch(stream, launch);
  });
}

void LocalDevice::synchronize(Stream stream) {
  state_->use("synchronize", [&](device::Device& device, detail::StreamLoans& loans) {
    device.synchronize(stream);
    loans.collect();
  });
}

}  // namespace collectives

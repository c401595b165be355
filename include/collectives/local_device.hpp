// Work on a communicator's device that involves no other rank, for code that has no kernels of its
// own: what goes before and after a collective.
//
//   LocalDevice device(comm);
//   const auto scratch = device.scratch(rows * width * sizeof(float), stream);
//   const Buffer packed(scratch.get(), rows * width, DataType::f32);
//   device.copy_rows(packed, matrix, {rows, width, width, columns}, stream);
//   comm.all_reduce(packed, {.stream = stream});
#pragma once

#include <collectives/communicator.hpp>

namespace collectives {

/// Rows of `out`, each a weighted sum of other rows. Sums are made in f32. One without terms is
/// zero, and one with a single term of weight 1 is a copy, which may be of any type.
struct RowSums {
  struct Row {
    std::uint32_t target;  ///< A row of `out`.
    std::uint32_t begin;   ///< Its terms are terms[begin] to terms[end - 1].
    std::uint32_t end;
  };
  struct Term {
    std::uint32_t source;  ///< A row of `first`, whose numbering runs on through `second`.
    float weight;
  };

  ConstBuffer first;
  ConstBuffer second;
  Buffer out;
  std::size_t width;
  std::span<const Row> rows;  ///< The two lists are host memory, and last for the call of sum().
  std::span<const Term> terms;
};

/// Rows that lie a fixed distance apart. All but `count` are in elements.
struct StridedRows {
  std::size_t count = 0;
  std::size_t width = 0;
  std::size_t to_stride = 0;  ///< From the start of one row to that of the next.
  std::size_t from_stride = 0;
};

/// The calling thread's CUDA device. Throws `unsupported` if there is no GPU.
COLLECTIVES_API int current_device();

/// Memory of that device, with any contents. Freeing it waits for the device. Throws `system` if
/// the device cannot give that much.
COLLECTIVES_API std::shared_ptr<std::byte> allocate_on_current_device(std::size_t bytes);

/// A call with a stream only queues its work. A call's buffers have one type, and what it
/// writes must not overlap what it reads. A wrong argument throws `invalid_argument`, a missing
/// device `unsupported`, and a failure of CUDA `system`. One thread at a time may use it.
class COLLECTIVES_API LocalDevice {
 public:
  /// It does not start CUDA, and may outlive `comm`.
  explicit LocalDevice(const Communicator& comm);

  /// Throws unless `memory` is empty or on the communicator's device, in the words of the caller's
  /// own `call` and `role`. A communicator that has no device yet takes that one. The other calls
  /// do the same with their buffers.
  void attach(ConstBuffer memory, std::string_view call = "attach", const char* role = "memory");

  /// Device memory with any contents. Once it is dropped, and the work that was then on `stream`
  /// has ended, the job uses it again. So the stream must outlive it. It cannot be captured.
  [[nodiscard]] std::shared_ptr<std::byte> scratch(std::size_t bytes, Stream stream);

  /// Either may be host memory, which is the caller's again after synchronize().
  void copy(Buffer to, ConstBuffer from, Stream stream);

  /// The same, but it returns with the copy made. It neither follows nor holds up any stream.
  void copy(Buffer to, ConstBuffer from);

  /// The first row starts where each buffer does.
  void copy_rows(Buffer to, ConstBuffer from, const StridedRows& rows, Stream stream);

  // These four give the bits of the same arithmetic on the host, but every NaN is the canonical
  // one.

  /// total += term, in f32 or f64.
  void add(Buffer total, ConstBuffer term, Stream stream);

  /// Rows that are no copies are f32 or bf16. It cannot be captured.
  void sum(const RowSums& sums, Stream stream);

  /// to = from × factor, rounded to their type; integers wrap. `to` may be `from`. The factor is
  /// one element of that type, which is read now from host memory, or by the kernel from the
  /// device's.
  void multiply(Buffer to, ConstBuffer from, ConstBuffer factor, Stream stream);

  /// Divides integers in place by a positive number, rounding towards zero.
  void divide(Buffer data, int divisor, Stream stream);

  /// Work that is queued on `later` from now on waits for what is on `earlier` now.
  void order(Stream earlier, Stream later);

  /// Whether the stream is being captured in a graph.
  [[nodiscard]] bool is_capturing(Stream stream);

  void synchronize(Stream stream);

  /// Waits for the work of all streams.
  void synchronize();

 private:
  class State;

  std::shared_ptr<State> state_;
};

}  // namespace collectives

// The C interface apart from its calls: errors, communicators, requests and batches.
#include "communicator/c_api/boundary.hpp"

namespace collectives::c_api {
namespace {

static_assert(COLL_SYSTEM == static_cast<int>(ErrorCode::system) + 1);
static_assert(COLL_U8 == static_cast<int>(DataType::u8));
static_assert(COLL_BIT_XOR == static_cast<int>(ReduceOp::bit_xor));
static_assert(COLL_LOG_DEBUG == static_cast<int>(LogLevel::debug) + 1);

std::optional<Error>& last_error() {
  thread_local std::optional<Error> error;
  return error;
}

Options read_options(const coll_options* given) {
  const auto from = read_struct(given, COLL_OPTIONS_INIT, "COLL_OPTIONS_INIT");
  const auto unless_unset = [](int value) {
    return value == -1 ? std::nullopt : std::optional(value);
  };
  Options options{.on_failure = convert_enum<OnFailure>(from.on_failure),
                  .device = unless_unset(from.device),
                  .rank = unless_unset(from.rank),
                  .size = unless_unset(from.size),
                  .rendezvous = std::string(text_or_empty(from.rendezvous)),
                  .secret = std::string(text_or_empty(from.secret)),
                  .transport = std::string(text_or_empty(from.transport)),
                  .network_interface = std::string(text_or_empty(from.network_interface)),
                  .require_quorum = from.waive_quorum == 0,
                  .fused = std::string(text_or_empty(from.fused)),
                  .tuning = std::string(text_or_empty(from.tuning)),
                  .trace = std::string(text_or_empty(from.trace)),
                  .metrics = std::string(text_or_empty(from.metrics)),
                  .name = std::string(text_or_empty(from.name)),
                  .encrypt = std::string(text_or_empty(from.encrypt))};
  if (from.trace_mib != 0) options.trace_mib = from.trace_mib;
  if (from.join != -1) options.join = from.join != 0;
  if (from.timeout_ms != 0) options.timeout = std::chrono::milliseconds(from.timeout_ms);
  if (from.heartbeat_timeout_ms != 0) {
    options.heartbeat_timeout = std::chrono::milliseconds(from.heartbeat_timeout_ms);
  }
  if (const int level = convert_enum<int>(from.log_level); level != COLL_LOG_DEFAULT) {
    options.log_level = static_cast<LogLevel>(static_cast<unsigned>(level) - 1);
  }
  if (from.log != nullptr) {
    options.log = [log = from.log, context = from.log_context](LogLevel level,
                                                               std::string_view line) {
      log(context, static_cast<coll_log_level>(static_cast<int>(level) + 1),
          std::string(line).c_str());
    };
  }
  if (from.interrupted != nullptr) {
    options.interrupted = [from] { return from.interrupted(from.interrupted_context) != 0; };
  }
  return options;
}

const char* transport_name(const coll_comm* comm, int rank, MemoryKind memory) {
  // It views a whole std::string or a literal, and so ends in a null.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  return required(comm, "comm").communicator.transport_to(rank, memory).data();
}

CreateOptions read_create_options(const coll_create_options* given) {
  const auto from =
      read_struct(&required(given, "how"), COLL_CREATE_OPTIONS_INIT, "COLL_CREATE_OPTIONS_INIT");
  CreateOptions how{.rank = from.rank,
                    .size = from.size,
                    .rendezvous = std::string(text_or_empty(from.rendezvous)),
                    .secret = std::string(text_or_empty(from.secret)),
                    .join = from.join != 0,
                    .read_environment = from.read_environment != 0};
  if (from.all_gather == nullptr) return how;
  how.all_gather = [from](std::span<const std::byte> mine, std::span<std::byte> all) {
    if (const int result =
            from.all_gather(from.all_gather_context, mine.data(), all.data(), mine.size())) {
      fail(ErrorCode::bootstrap, "it returned {}.", result);
    }
  };
  return how;
}

template <typename Make>
coll_status make_handle(coll_comm** handle, Make make) {
  return guarded([&] {
    required(handle, "the place for the new communicator") = nullptr;
    if (Communicator communicator = make()) *handle = new coll_comm{std::move(communicator)};
  });
}

Batch take_batch(coll_comm* comm) {
  std::optional<Batch> batch = std::exchange(required(comm, "comm").batch, std::nullopt);
  if (!batch) fail(ErrorCode::invalid_argument, "no batch is open. Call coll_batch_begin first.");
  return std::move(*batch);
}

}  // namespace

coll_status note_failure() noexcept {
  last_error() = current_error();
  return static_cast<coll_status>(static_cast<int>(last_error()->code()) + 1);
}

}  // namespace collectives::c_api

using namespace collectives;
using namespace collectives::c_api;

void coll_version(int* major, int* minor, int* patch) {
  if (major != nullptr) *major = COLLECTIVES_VERSION_MAJOR;
  if (minor != nullptr) *minor = COLLECTIVES_VERSION_MINOR;
  if (patch != nullptr) *patch = COLLECTIVES_VERSION_PATCH;
}

const char* coll_status_name(coll_status status) {
  const auto number = convert_enum<unsigned>(status);
  // The names are string literals, and so end in a null.
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage)
  return number == COLL_SUCCESS ? "success" : to_string(static_cast<ErrorCode>(number - 1)).data();
}

const char* coll_last_error() { return last_error() ? last_error()->what() : ""; }

const int* coll_last_culprits(size_t* count) {
  const auto culprits = last_error() ? last_error()->culprits() : std::span<const MemberId>();
  if (count != nullptr) *count = culprits.size();
  return culprits.data();
}

coll_status coll_from_environment(const coll_options* options, coll_comm** comm) {
  return make_handle(comm, [&] { return Communicator::from_environment(read_options(options)); });
}

coll_status coll_create(const coll_create_options* how, const coll_options* options,
                        coll_comm** comm) {
  return make_handle(
      comm, [&] { return Communicator::create(read_create_options(how), read_options(options)); });
}

coll_status coll_split(coll_comm* comm, int color, int key, const coll_options* options,
                       coll_comm** part) {
  return make_handle(part, [&] {
    Communicator& parent = required(comm, "comm").communicator;
    return options != nullptr ? parent.split(color, key, read_options(options))
                              : parent.split(color, key);
  });
}

coll_status coll_subgroup(coll_comm* comm, const int* members, size_t count, const char* name,
                          const coll_options* options, coll_comm** part) {
  return make_handle(part, [&] {
    Communicator& parent = required(comm, "comm").communicator;
    const std::span list(&required(members, "members"), count);
    return options != nullptr ? parent.subgroup(list, text_or_empty(name), read_options(options))
                              : parent.subgroup(list, text_or_empty(name));
  });
}

void coll_destroy(coll_comm* comm) { delete comm; }

int coll_rank(const coll_comm* comm) { return comm != nullptr ? comm->communicator.rank() : -1; }
int coll_size(const coll_comm* comm) { return comm != nullptr ? comm->communicator.size() : 0; }
int coll_local_rank(const coll_comm* comm) {
  return comm != nullptr ? comm->communicator.local_rank() : -1;
}
int coll_id(const coll_comm* comm) { return comm != nullptr ? comm->communicator.id() : -1; }
uint64_t coll_epoch(const coll_comm* comm) {
  return comm != nullptr ? comm->communicator.epoch() : 0;
}

const int* coll_members(const coll_comm* comm) {
  return comm != nullptr ? comm->communicator.members().data() : nullptr;
}

coll_status coll_block(const coll_comm* comm, size_t count, int rank, size_t* block_offset,
                       size_t* block_count) {
  return guarded([&] {
    const Block block = required(comm, "comm").communicator.block(count, rank);
    if (block_offset != nullptr) *block_offset = block.offset;
    if (block_count != nullptr) *block_count = block.count;
  });
}

coll_status coll_transport_to(const coll_comm* comm, int rank, const char** name) {
  return guarded(
      [&] { required(name, "name") = transport_name(comm, rank, collectives::MemoryKind::host); });
}

coll_status coll_device_transport_to(const coll_comm* comm, int rank, const char** name) {
  return guarded([&] {
    required(name, "name") = transport_name(comm, rank, collectives::MemoryKind::device);
  });
}

namespace {

coll_status allocate_in(MemoryKind memory, coll_comm* comm, size_t bytes, void** data,
                        coll_allocation** allocation) {
  return guarded([&] {
    void*& start = required(data, "data") = nullptr;
    coll_allocation*& owner = required(allocation, "allocation") = nullptr;
    owner =
        new coll_allocation{required(comm, "comm").communicator.allocate<std::byte>(bytes, memory)};
    start = owner->memory.data();
  });
}

}  // namespace

coll_status coll_allocate(coll_comm* comm, size_t bytes, void** data,
                          coll_allocation** allocation) {
  return allocate_in(MemoryKind::host, comm, bytes, data, allocation);
}

coll_status coll_device_allocate(coll_comm* comm, size_t bytes, void** data,
                                 coll_allocation** allocation) {
  return allocate_in(MemoryKind::device, comm, bytes, data, allocation);
}

void coll_free(coll_allocation* allocation) { delete allocation; }

coll_status coll_is_fused(const coll_comm* comm, int* fused) {
  return guarded(
      [&] { required(fused, "fused") = required(comm, "comm").communicator.is_fused() ? 1 : 0; });
}

coll_status coll_wait(coll_request* request, coll_outcome* outcome) {
  const std::unique_ptr<coll_request> owner(request);
  return guarded([&] { write_outcome(owner ? owner->request.wait() : Outcome{}, outcome); });
}

coll_status coll_wait_on_stream(coll_request* request, void* stream) {
  return guarded([&] {
    if (request != nullptr) request->request.wait(stream);
  });
}

coll_status coll_test(coll_request* request, int* finished) {
  return guarded([&] {
    required(finished, "finished") = 1;  // Stays so if the call has failed.
    if (request != nullptr && !request->request.test()) *finished = 0;
  });
}

int coll_has_ended(const coll_request* request) {
  return request == nullptr || request->request.has_ended() ? 1 : 0;
}

void coll_detach(coll_request* request) {
  if (request != nullptr) request->request.detach();
  delete request;
}

coll_status coll_synchronize(coll_comm* comm) {
  return guarded([&] { required(comm, "comm").communicator.synchronize(); });
}

coll_status coll_batch_begin(coll_comm* comm) {
  return guarded([&] {
    if (required(comm, "comm").batch) fail(ErrorCode::invalid_argument, "a batch is open already.");
    comm->batch = comm->communicator.batch();
  });
}

coll_status coll_batch_run(coll_comm* comm, coll_outcome* outcome) {
  return guarded([&] { write_outcome(take_batch(comm).run(), outcome); });
}

coll_status coll_batch_run_async(coll_comm* comm, coll_request** request) {
  if (request != nullptr) *request = nullptr;
  return guarded([&] { hand_over(take_batch(comm).run_async(), request); });
}

void coll_batch_discard(coll_comm* comm) {
  if (comm != nullptr) comm->batch.reset();
}

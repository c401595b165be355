#include "worker.hpp"

#include "headroom.hpp"
#include "library.hpp"
#include "log.hpp"

namespace collectives::ucx {
namespace {

void require(ucs_status_t status, std::string_view action) {
  if (status != UCS_OK) throw Error(ErrorCode::system, describe_failure(action, status) + ".");
}

}  // namespace

Worker::Worker(ucp_context_h context, ucp_am_recv_callback_t on_message, void* receiver) {
  require_headroom();
  const SignalsBlocked blocked;
  const QuietLog quiet;
  const ucp_worker_params_t parameters{.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                       .thread_mode = UCS_THREAD_MODE_SERIALIZED};
  ucp_worker_h handle = nullptr;
  require(ucp_worker_create(context, &parameters, &handle), "make a worker");
  handle_.reset(handle);

  const ucp_am_handler_param_t handler{
      .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                    UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
      .id = kActiveMessageId,
      .flags = UCP_AM_FLAG_WHOLE_MSG,
      .cb = on_message,
      .arg = receiver};
  require(ucp_worker_set_am_recv_handler(handle, &handler), "set a handler for messages");
  require(ucp_worker_get_efd(handle, &fd_), "give a descriptor to sleep on");

  ucp_worker_attr_t attributes{.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
  require(ucp_worker_query(handle, &attributes), "give a worker's address");
  const auto* bytes = reinterpret_cast<const std::byte*>(attributes.address);
  address_.assign(bytes, bytes + attributes.address_length);
  ucp_worker_release_address(handle, attributes.address);
}

}  // namespace collectives::ucx

# NCCL's C interface on the library's public one. It needs neither NCCL nor CUDA to build.

add_library(collectives_nccl SHARED
  api_calls.cpp api_communicators.cpp api_process.cpp api_refusals.cpp comm.cpp device_group.cpp
  errors.cpp group_calls.cpp handles.cpp job.cpp unique_id.cpp worker.cpp)
target_link_libraries(collectives_nccl PRIVATE collectives fmt::fmt-header-only Threads::Threads)
# It is never unloaded, since it registers a handler for the process's exit.
target_link_options(collectives_nccl PRIVATE LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(collectives_nccl PROPERTIES
  DEBUG_POSTFIX ""
  UNITY_BUILD ${COLLECTIVES_UNITY_BUILD}
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LIBRARY_OUTPUT_DIRECTORY $<TARGET_FILE_DIR:collectives>/collectives
  INSTALL_RPATH "$ORIGIN/..")
install(TARGETS collectives_nccl DESTINATION ${CMAKE_INSTALL_LIBDIR}/collectives)

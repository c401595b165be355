# What the library and the module share. It needs no UCX.
add_library(collectives_ucx_interface INTERFACE)
target_include_directories(collectives_ucx_interface INTERFACE include)

find_package(ucx CONFIG QUIET)
if(NOT ucx_FOUND OR ucx_VERSION VERSION_LESS 1.13)
  message(STATUS "UCX 1.13 or later was not found, so the ucx transport is left out")
  return()
endif()

collectives_module(collectives_ucx ucx
  SOURCES channel.cpp fabrics.cpp headroom.cpp library.cpp link.cpp link_set.cpp log.cpp
          oob_socket.cpp progress_thread.cpp receive_queue.cpp send_queue.cpp transport.cpp
          upgrading_channel.cpp worker.cpp
  USES collectives collectives_ucx_interface collectives_xxhash ucx::ucp ucx::ucs
       Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(collectives_ucx PRIVATE LINKER:--no-undefined)
set_target_properties(collectives_ucx PROPERTIES UCX_VERSION ${ucx_VERSION})

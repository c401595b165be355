collectives_layer(base
  SOURCES channel.cpp copy.cpp cpu_quota.cpp error.cpp forking.cpp host.cpp log.cpp modules.cpp
          notifier.cpp plain_stream.cpp resource_limits.cpp signature.cpp standard_streams.cpp
          text.cpp thread.cpp types.cpp word_lines.cpp
  USES fmt::fmt-header-only Threads::Threads ${CMAKE_DL_LIBS})

target_compile_definitions(collectives_base PRIVATE COLLECTIVES_BIN_TO_LIB="${bin_to_lib}")

collectives_layer(net
  SOURCES acceptor.cpp byte_queue.cpp checksum.cpp cipher.cpp dialer.cpp event_loop.cpp handshake.cpp
          inquiry_keys.cpp key.cpp key_exchange.cpp listeners.cpp message_link.cpp reconnector.cpp
          record_socket.cpp resumable_stream.cpp sockets.cpp
  USES collectives_base collectives_sodium collectives_crypto collectives_xxhash)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  target_sources(collectives_net PRIVATE checksum_avx2.cpp)
  set_source_files_properties(checksum_avx2.cpp PROPERTIES
    COMPILE_OPTIONS "-mavx2;-O2" SKIP_PRECOMPILE_HEADERS ON)
endif()

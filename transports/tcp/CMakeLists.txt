collectives_layer(tcp SOURCES link.cpp message_stream.cpp tcp.cpp)

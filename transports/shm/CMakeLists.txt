collectives_layer(shm
  SOURCES arena.cpp channel.cpp doorbell.cpp ends.cpp ring_writer.cpp segment.cpp shm.cpp)

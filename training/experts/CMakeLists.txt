collectives_training_part(experts
  call_check.cpp exchange.cpp host_rows.cpp rounds.cpp routing.cpp row_exchange.cpp
  rows_in_check.cpp staging.cpp values.cpp)

# The runtime shares the CPU back end's device headers with generated code. They know nothing of the IR.
find_package(Threads REQUIRED)
target_include_directories(tl_runtime PUBLIC ${PROJECT_SOURCE_DIR}/src/backend/cpu/device)
target_link_libraries(tl_runtime PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The micro-kernels are built once for each vector width, and chosen at run time.
function(tl_routines width)
  set_source_files_properties(src/runtime/cpu/routines_${width}.cpp PROPERTIES
    SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O2;-falign-loops=64;-ffp-contract=fast;-Wno-psabi;${ARGN}")
endfunction()
tl_routines(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  tl_routines(avx2 -mavx2 -mfma -mf16c)
  tl_routines(avx512 -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
endif()

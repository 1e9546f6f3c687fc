# The Python that the sandbox carries, each file under its module's name: models of other libraries from
# src/sandbox/library, and those modules of our own package that need nothing the sandbox lacks.
set(package ${PROJECT_SOURCE_DIR}/python)
set(models ${PROJECT_SOURCE_DIR}/src/sandbox/library)
set(gathered ${CMAKE_BINARY_DIR}/embedded/sandbox_library)
file(GLOB_RECURSE files CONFIGURE_DEPENDS ${models}/*.py ${package}/tilelang/layout/*.py
  ${package}/tilelang/cuda/intrinsics/*.py ${package}/tilelang/intrinsics/*.py ${package}/tilelang/quantize/*.py)
foreach(name _backends/cuda/chips ascend/language/tile_schedule
             cuda/__init__ language/_names language/fp8 language/intrinsics language/tile_schedule
             language/warp_specialize math tileop/base utils/language transform/pass_config tvm/_stmt_functor tvm/tirx)
  list(APPEND files ${package}/tilelang/${name}.py)
endforeach()

# The sandbox has no bindings, so it gets the rows of the table of chips as the module `tilelang._core.chips`.
set(table ${PROJECT_SOURCE_DIR}/src/target/chips.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${table})
file(STRINGS ${table} rows REGEX "^ +{[0-9]")
list(TRANSFORM rows REPLACE "^ +{(.*)}.*" "(\\1)")
list(JOIN rows ", " rows)
set(copies ${gathered}/tilelang._core.chips.py)
file(CONFIGURE OUTPUT ${copies} CONTENT "ROWS = [${rows}]\n")

foreach(file IN LISTS files)
  string(REPLACE "${models}/" "" module ${file})
  string(REPLACE "${package}/" "" module ${module})
  string(REPLACE "/__init__.py" ".py" module ${module})
  string(REPLACE "/" "." module ${module})
  add_custom_command(OUTPUT ${gathered}/${module}
    COMMAND ${CMAKE_COMMAND} -E copy ${file} ${gathered}/${module} DEPENDS ${file})
  list(APPEND copies ${gathered}/${module})
endforeach()
add_custom_command(OUTPUT ${gathered}.cpp
  COMMAND ${CMAKE_COMMAND} -DNAME=sandbox_library -DFOLDER=${gathered} -DOUTPUT=${gathered}.cpp
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS ${copies} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
target_sources(tl_sandbox PRIVATE ${gathered}.cpp)

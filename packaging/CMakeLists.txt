# Builds and installs the library and the command with no Bazel, alone or through FetchContent: see docs/installing.md.
# It defines tapegrad::tapegrad (shared), tapegrad::static and tapegrad::command.
cmake_minimum_required(VERSION 3.18)

get_filename_component(root "${CMAKE_CURRENT_LIST_DIR}/.." ABSOLUTE)
file(STRINGS "${root}/include/tapegrad/engine.h" VERSION REGEX "^#define TG_VERSION ")
string(REGEX MATCH "[0-9.]+" VERSION "${VERSION}")
project(tapegrad VERSION ${VERSION} LANGUAGES C)

# ---- Dependencies: the libraries are those of the pkg-config file ----

file(STRINGS tapegrad.pc.in names REGEX "^Libs.private:")
string(REGEX MATCHALL " -l[^ ]+" names "${names}")
list(TRANSFORM names REPLACE "^ -l" "")
list(REMOVE_ITEM names dl m pthread)
set(libraries "")
foreach(name IN LISTS names)
  find_library(TAPEGRAD_LIBRARY_${name} ${name} REQUIRED)
  list(APPEND libraries "${TAPEGRAD_LIBRARY_${name}}")
endforeach()
list(APPEND libraries dl pthread m)

foreach(header Random123/philox.h csv.h jansson.h zlib.h)
  string(MAKE_C_IDENTIFIER "TAPEGRAD_FOLDER_OF_${header}" folder)
  find_path(${folder} ${header} REQUIRED)
  include_directories(SYSTEM "${${folder}}")
endforeach()

# libbacktrace is optional, and is linked into the one object below, so it must be static and position-independent.
set(backtrace -Wl,-u,backtrace_create_state,-u,backtrace_pcinfo -l:libbacktrace.a)
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES -shared ${backtrace})
check_c_source_compiles("int main(void) { return 0; }" TAPEGRAD_HAS_BACKTRACE)
if(NOT TAPEGRAD_HAS_BACKTRACE)
  set(backtrace "")
endif()

# ---- Compiling, as in tools/rules.bzl, whatever the enclosing project asks of its own code ----

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
set(CMAKE_UNITY_BUILD OFF)
unset(CMAKE_C_STANDARD)
include_directories(BEFORE "${root}" "${root}/include")
add_compile_options(-std=c11 -D_XOPEN_SOURCE=700 -w -fno-lto -fno-fast-math -ffp-contract=off -fno-math-errno -fexceptions
                    -fvisibility=hidden -fno-semantic-interposition "$<IF:$<CONFIG:Debug>,-O0,-O2;-DNDEBUG>")

set(instruction_sets portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  list(APPEND instruction_sets avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  list(APPEND instruction_sets neon)
endif()
set(flags_avx2 -mavx2 -mfma)
set(flags_avx512 -mavx512f -mavx512dq -mfma)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${root}"
     "${root}/engine/*.c" "${root}/ops/*.c" "${root}/grad/*.c" "${root}/train/*.c" "${root}/program/*.c")
list(FILTER sources EXCLUDE REGEX "^train/mpi/")
list(TRANSFORM sources PREPEND "${root}/")
set(kernels ${sources})
list(FILTER kernels INCLUDE REGEX "\\.simd\\.c$")

set(page "${root}/grad/explain/page")
file(GLOB page_files "${page}/*")
add_custom_command(OUTPUT page_bytes.c COMMAND bash "${page}/embed" "${page}/page.html" > page_bytes.c
                   DEPENDS ${page_files} VERBATIM)

add_library(tapegrad_common OBJECT ${sources} page_bytes.c)
set(parts tapegrad_common)
foreach(isa IN LISTS instruction_sets)
  string(TOUPPER ${isa} capitals)
  foreach(bits 32 64)
    set(part tapegrad_${isa}_f${bits})
    add_library(${part} OBJECT ${kernels})
    target_compile_options(${part} PRIVATE ${flags_${isa}} -DISA=${isa} -DISA_${capitals} -DREAL_BITS=${bits})
    list(APPEND parts ${part})
  endforeach()
endforeach()

# ---- Linking: one object, so that the registry is linked whole and internal names cannot clash with a user's ----

list(TRANSFORM parts REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
set(whole "${CMAKE_CURRENT_BINARY_DIR}/tapegrad.o")
set(target "")
if(CMAKE_C_COMPILER_TARGET)
  set(target "--target=${CMAKE_C_COMPILER_TARGET}")
endif()
add_custom_command(OUTPUT "${whole}"
                   COMMAND "${CMAKE_C_COMPILER}" ${target} -r -nostdlib -o "${whole}" ${objects} ${backtrace}
                   COMMAND "${CMAKE_OBJCOPY}" --wildcard --keep-global-symbol=tg_* "${whole}"
                   DEPENDS ${parts} ${objects} COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(tapegrad_object DEPENDS "${whole}")

add_library(tapegrad_shared SHARED "${whole}")
add_library(tapegrad_static STATIC "${whole}")
foreach(library tapegrad_shared tapegrad_static)
  add_dependencies(${library} tapegrad_object)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tapegrad LINKER_LANGUAGE C)
  target_include_directories(${library} SYSTEM INTERFACE "${root}/include")
  target_link_libraries(${library} PRIVATE ${libraries})
endforeach()
set_target_properties(tapegrad_shared PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH_USE_LINK_PATH ON)
target_link_options(tapegrad_shared PRIVATE "-Wl,--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.lds")

file(GLOB command_sources CONFIGURE_DEPENDS "${root}/cli/*.c")
add_executable(tapegrad_command ${command_sources})
set_target_properties(tapegrad_command PROPERTIES OUTPUT_NAME tapegrad INSTALL_RPATH_USE_LINK_PATH ON)
target_link_libraries(tapegrad_command PRIVATE tapegrad_static)

add_library(tapegrad::tapegrad ALIAS tapegrad_shared)
add_library(tapegrad::static ALIAS tapegrad_static)
add_executable(tapegrad::command ALIAS tapegrad_command)

# ---- Installing the same files as tools/install ----

install(TARGETS tapegrad_shared tapegrad_static tapegrad_command LIBRARY DESTINATION lib ARCHIVE DESTINATION lib RUNTIME DESTINATION bin)
install(DIRECTORY "${root}/include/" DESTINATION include FILES_MATCHING PATTERN "*.h" PATTERN mpi.h EXCLUDE)

set(SONAME libtapegrad.so.${PROJECT_VERSION_MAJOR})
foreach(name tapegrad-config.cmake tapegrad-config-version.cmake)
  configure_file(${name}.in ${name} @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${name}" DESTINATION lib/cmake/tapegrad)
endforeach()

# The prefix may be given as late as `cmake --install`.
string(CONFIGURE [[
  set(VERSION @VERSION@)
  get_filename_component(PREFIX "${CMAKE_INSTALL_PREFIX}/" ABSOLUTE)
  string(REPLACE " " "\\ " PREFIX "${PREFIX}")
  if(NOT PREFIX STREQUAL "/usr")
    set(RPATH "-Wl,-rpath,\${libdir} ")
  endif()
  configure_file("@CMAKE_CURRENT_LIST_DIR@/tapegrad.pc.in" "@CMAKE_CURRENT_BINARY_DIR@/tapegrad.pc" @ONLY)
]] fill_pkg_config @ONLY)
install(CODE "${fill_pkg_config}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/tapegrad.pc" DESTINATION lib/pkgconfig)

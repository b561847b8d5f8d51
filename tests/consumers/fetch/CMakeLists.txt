cmake_minimum_required(VERSION 3.18)
project(consumer C)

# A project's own strict flags reach what it fetches, and must not stop the build.
add_compile_options(-g1 -Wall -Wpedantic -Wconversion -Werror)

include(FetchContent)
FetchContent_Declare(tapegrad GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT} SOURCE_SUBDIR packaging)
FetchContent_MakeAvailable(tapegrad)

add_executable(shared ../program.c)
target_link_libraries(shared PRIVATE tapegrad::tapegrad)

add_executable(static ../program.c)
target_compile_definitions(static PRIVATE INSTALLED)
target_link_libraries(static PRIVATE tapegrad::static)

add_executable(mistake ../mistake.c)
target_compile_options(mistake PRIVATE -g)
target_link_libraries(mistake PRIVATE tapegrad::tapegrad)

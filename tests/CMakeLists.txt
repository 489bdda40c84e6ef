find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cc)
add_executable(unit_tests ${sources})
keyway_compile_by_folder(unit_tests ${sources})
# Compiling a test takes longer than running it.
target_compile_options(unit_tests PRIVATE -O0)
target_link_libraries(unit_tests PRIVATE keyway_proxy keyway_ctl GTest::gtest_main rapidcheck)
target_compile_definitions(unit_tests PRIVATE KEYWAY_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")

# Optimised, unlike the unit tests: it runs longer than it compiles.
file(GLOB sources CONFIGURE_DEPENDS simulation/*.cc)
add_executable(simulation ${sources})
keyway_compile_by_folder(simulation ${sources})
target_link_libraries(simulation PRIVATE keyway_ctl GTest::gtest_main)

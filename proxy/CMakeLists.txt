keyway_library(keyway_proxy keyway_common)

# The dashboard's files are built in: each becomes a variable of its own name for the template.
file(GLOB dashboard_files CONFIGURE_DEPENDS admin/dashboard/*)
foreach(path IN LISTS dashboard_files)
  cmake_path(GET path FILENAME name)
  file(READ ${path} ${name})
endforeach()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${dashboard_files})
configure_file(admin/dashboard.cc.in dashboard.cc @ONLY)
target_sources(keyway_proxy PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/dashboard.cc)

add_executable(keyway main.cc)
target_link_libraries(keyway PRIVATE keyway_proxy)

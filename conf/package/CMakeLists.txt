include(GNUInstallDirs)

install(TARGETS keyway keywayctl)
install(DIRECTORY ../examples ../prometheus ${PROJECT_SOURCE_DIR}/docs/ TYPE DOC
        PATTERN *_test.yaml EXCLUDE PATTERN __pycache__ EXCLUDE)
configure_file(install.cmake.in install.cmake @ONLY)
install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/install.cmake)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Keyway project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Sharding proxy for Redis and Valkey")
set(CPACK_PACKAGE_DESCRIPTION "Keyway makes many Redis or Valkey servers look like one, and moves
slots between them while clients keep working.")
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/conffiles)
include(CPack)

# A user's project. It finds an installation, or fetches the one that GIT_URL names.
cmake_minimum_required(VERSION 3.25)
project(app C)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(DataServices GIT_REPOSITORY ${GIT_URL} GIT_TAG ${GIT_TAG})
  FetchContent_MakeAvailable(DataServices)
else()
  find_package(DataServices 0.1 REQUIRED)
endif()
find_package(MPI REQUIRED COMPONENTS C)

add_executable(app app.c)
target_link_libraries(app PRIVATE DataServices::tap MPI::MPI_C)

include(GNUInstallDirs)
set_target_properties(app PROPERTIES
  INSTALL_RPATH $ORIGIN/../${CMAKE_INSTALL_LIBDIR}
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS app)

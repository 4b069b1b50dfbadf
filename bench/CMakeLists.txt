add_subdirectory(kernels)
add_subdirectory(checkpoint)
add_subdirectory(fabric)
add_subdirectory(peers)

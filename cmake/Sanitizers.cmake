# DS_SANITIZE instruments the code, as cheaply as still gives a report with line numbers.

if(NOT DS_SANITIZE)
  return()
elseif(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "DS_SANITIZE needs clang, not ${CMAKE_CXX_COMPILER_ID}")
elseif(DS_SANITIZE STREQUAL "address")
  # `function` reads the bytes before a callee, and a kernel may start its page.
  set(sanitizers -fsanitize=address,undefined -fno-sanitize=function -fno-sanitize-recover=all)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
elseif(DS_SANITIZE STREQUAL "thread")
  set(sanitizers -fsanitize=thread)
else()
  message(FATAL_ERROR "DS_SANITIZE is '${DS_SANITIZE}', but must be address or thread")
endif()

foreach(flag ${sanitizers} -O1 -gline-tables-only -fno-omit-frame-pointer)
  add_compile_options($<$<NOT:$<BOOL:$<TARGET_PROPERTY:DS_UNSANITIZED>>>:${flag}>)
endforeach()
add_link_options(${sanitizers})

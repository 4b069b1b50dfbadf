# cmake -D FROM=file.ll -D TO=file.ll -P PortableIr.cmake
#
# Rewrites libclc's code so that it gives the same bits on a GPU and on any host.
file(READ ${FROM} code)
string(REGEX REPLACE "\ntarget [^\n]*| \"target-[a-z]+\"=\"[^\"]*\"" "" code "${code}")
# A GPU's constant memory is slow where a warp reads several entries of a table.
string(REPLACE " addrspace(4)" "" code "${code}")
# A back end may or may not fuse these.
string(REGEX REPLACE "\ndeclare [^\n]*@llvm.fmuladd[^\n]*" "" code "${code}")
string(REPLACE "@llvm.fmuladd." "@llvm.fma." code "${code}")
# Tables are indexed by conversions that are out of range for NaN and for large numbers.
string(REGEX REPLACE "fptosi (double|float) (%[0-9a-z.]+) to (i[0-9]+)"
       "call \\3 @llvm.fptosi.sat(\\1 \\2)" code "${code}")
if(code MATCHES "addrspace|fpto[su]i |@llvm.nvvm| (afn|arcp|contract|fast) ")
  message(FATAL_ERROR "libclc has '${CMAKE_MATCH_0}', whose result depends on the processor")
endif()
file(WRITE ${TO} "${code}")

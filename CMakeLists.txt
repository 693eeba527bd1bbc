cmake_minimum_required(VERSION 3.26)
project(armnb LANGUAGES C)

option(ARMNB_WERROR "Treat compiler warnings as errors" OFF)
option(ARMNB_SIMDE "Emulate the AVX-512 kernels with SIMDe, to test them on a CPU that has only AVX2" OFF)
option(ARMNB_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
set(ARMNB_OPTIMIZATION -O3 CACHE STRING "The compiler's level of optimization. -Og builds sooner, and gives slow kernels")

find_package(Python REQUIRED COMPONENTS Interpreter Development.SABIModule)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Threads REQUIRED)

# A multiply and an add are fused only where the source says so: quantized results match CpuRef bit for bit.
add_compile_options(-Wall -Wextra ${ARMNB_OPTIMIZATION} -ffp-contract=off -fno-math-errno $<$<BOOL:${ARMNB_WERROR}>:-Werror>)
if(ARMNB_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -Og -g1 -DARMNB_SANITIZE)
  add_link_options(${sanitizers})
endif()

set(bindings ${CMAKE_CURRENT_BINARY_DIR}/_native.c)
add_custom_command(
  OUTPUT ${bindings}
  COMMAND ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/native/bindings.py ${bindings}
  DEPENDS native/bindings.py native/armnb.h)

python_add_library(_native MODULE USE_SABI 3.11 WITH_SOABI
  ${bindings} native/affinity.c native/clock.c native/dispatch.c native/executor.c native/planning.c native/pool.c)
target_include_directories(_native PRIVATE native)
target_link_libraries(_native PRIVATE Threads::Threads m)
install(TARGETS _native DESTINATION armnb)
install(DIRECTORY native DESTINATION armnb FILES_MATCHING PATTERN "*.[ch]" PATTERN "flags.txt" PATTERN "__*" EXCLUDE)  # for kernel_source
install(DIRECTORY notebooks DESTINATION armnb FILES_MATCHING PATTERN "*.ipynb" PATTERN ".*" EXCLUDE)
# Without this setting JupyterLab saves a notebook without its widgets, and later shows errors in their places.
install(FILES armnb/lab/save-widgets.json DESTINATION ${SKBUILD_DATA_DIR}/share/jupyter/lab/settings/overrides.d RENAME armnb.json)

# Kernels are compiled once for each instruction set, and only they get its flags. dispatch.c chooses at run time.
function(add_kernels isa)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "HEADER;NAME" "SOURCES;FLAGS")
  string(REPLACE "_" "-" name ${isa})
  if(arg_NAME)
    set(name ${arg_NAME})
  endif()
  string(TOUPPER ${isa} upper)
  add_library(${isa} OBJECT native/isa/${isa}/gemm.c ${arg_SOURCES})
  target_include_directories(${isa} PRIVATE native/isa/${arg_HEADER})
  target_compile_definitions(${isa} PRIVATE ISA=${isa} ISA_NAME="${name}")
  target_compile_options(${isa} PRIVATE ${arg_FLAGS})
  target_compile_definitions(_native PRIVATE ARMNB_${upper})
  target_link_libraries(_native PRIVATE ${isa})
endfunction()

# Each line of flags.txt has an instruction set and its compiler flags. Kernels from notebook cells get the same.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS native/isa/flags.txt)
file(STRINGS native/isa/flags.txt lines)
foreach(line IN LISTS lines)
  string(REPLACE " " ";" flags ${line})
  list(POP_FRONT flags isa)
  set(flags_${isa} ${flags})
endforeach()

file(GLOB ops CONFIGURE_DEPENDS native/ops/*.c)
add_kernels(generic HEADER generic SOURCES ${ops})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  add_kernels(avx2 HEADER avx2 SOURCES ${ops} FLAGS ${flags_avx2})
  set(wide ${ops})
  list(FILTER wide INCLUDE REGEX "/(winograd|depthwise|wide_depthwise|rows|elementwise|recurrent|attention|movement|peak)\\.c$")
  if(ARMNB_SIMDE)
    set(avx512 ${flags_avx2} -O1 -Wno-psabi -DARMNB_SIMDE)
    set(vnni ${avx512})
    target_compile_definitions(_native PRIVATE ARMNB_SIMDE)
  else()
    set(avx512 ${flags_avx512})
    set(vnni ${flags_avx512-vnni})
  endif()
  add_kernels(avx512 HEADER avx512 SOURCES ${wide} FLAGS ${avx512})
  add_kernels(avx512_vnni HEADER avx512 NAME avx512 FLAGS ${vnni})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" AND CMAKE_SIZEOF_VOID_P EQUAL 8)
  # These passes of gcc move loads until a full tile no longer fits the registers.
  set(no_spills $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns> $<$<C_COMPILER_ID:GNU>:-fno-tree-ter>)
  add_kernels(neon HEADER neon SOURCES ${ops} FLAGS ${no_spills})
  add_kernels(neon_dotprod HEADER neon FLAGS ${no_spills} ${flags_neon-dotprod})
  add_kernels(neon_i8mm HEADER neon FLAGS ${no_spills} ${flags_neon-i8mm})
endif()

// What a GPU runs besides generated code. Clang compiles this to bitcode, and
// the compiler links that into each kernel.
#include "compiler/device/library/Bins.h"
#include "compiler/device/library/Boxes.h"
#include "compiler/device/library/Faults.h"
#include "compiler/device/library/Marks.h"
#include "compiler/device/library/Math.h"
#include "compiler/device/library/Windows.h"

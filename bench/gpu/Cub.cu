// The box of ds.toml, by CUB. Only scripts/gpu-check builds this, with nvcc.
#include <cstdint>
#include <cub/device/device_select.cuh>

namespace {

struct IsInBox {
  __device__ bool operator()(const double3 &at) const {
    return 0 <= at.x && at.x < 0.5 && 0 <= at.y && at.y < 0.5 && 0 <= at.z &&
           at.z < 0.4;
  }
};

} // namespace

/// Returns how many it has kept, or -1. Its memory is kept for the next call.
extern "C" int64_t selectByCub(const double3 *records, int64_t count) {
  static double3 *kept;
  static int64_t *keptCount;
  static void *workspace;
  static size_t workspaceBytes;
  auto select = [&] {
    return cub::DeviceSelect::If(workspace, workspaceBytes, records, kept,
                                 keptCount, count, IsInBox());
  };
  if (!workspace && (cudaMalloc(&kept, count * sizeof(double3)) ||
                     cudaMalloc(&keptCount, sizeof(int64_t)) || select() ||
                     cudaMalloc(&workspace, workspaceBytes)))
    return -1;
  int64_t result = -1;
  if (select() == cudaSuccess)
    cudaMemcpy(&result, keptCount, sizeof(result), cudaMemcpyDeviceToHost);
  return result;
}

/* What the tests use of CUDA's driver API, so that they need no toolkit. With
 * DS_NVIDIA_HEADER they are compiled against NVIDIA's own, to check this one.
 */
#ifndef DS_TEST_CUDA_API_H
#define DS_TEST_CUDA_API_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming): NVIDIA's names. */
#ifdef DS_NVIDIA_HEADER
#include <cuda.h>
#define DS_CUDA_ENUM(type, ...)
#else
#define DS_CUDA_ENUM(type, ...) typedef enum { __VA_ARGS__ } type;
typedef unsigned long long CUdeviceptr;
typedef int CUdevice;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUgraph_st *CUgraph;
#endif

DS_CUDA_ENUM(CUresult, CUDA_SUCCESS = 0, CUDA_ERROR_INVALID_VALUE = 1,
             CUDA_ERROR_OUT_OF_MEMORY = 2, CUDA_ERROR_NOT_INITIALIZED = 3,
             CUDA_ERROR_DEINITIALIZED = 4, CUDA_ERROR_INVALID_CONTEXT = 201,
             CUDA_ERROR_INVALID_PTX = 218, CUDA_ERROR_INVALID_HANDLE = 400,
             CUDA_ERROR_NOT_FOUND = 500, CUDA_ERROR_ILLEGAL_ADDRESS = 700,
             CUDA_ERROR_CONTEXT_IS_DESTROYED = 709,
             CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712,
             CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED = 713,
             CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED = 900)
DS_CUDA_ENUM(CUpointer_attribute, CU_POINTER_ATTRIBUTE_CONTEXT = 1,
             CU_POINTER_ATTRIBUTE_MEMORY_TYPE = 2,
             CU_POINTER_ATTRIBUTE_BUFFER_ID = 7,
             CU_POINTER_ATTRIBUTE_IS_MANAGED = 8,
             CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL = 9,
             CU_POINTER_ATTRIBUTE_RANGE_START_ADDR = 11,
             CU_POINTER_ATTRIBUTE_RANGE_SIZE = 12)
DS_CUDA_ENUM(CUmemorytype, CU_MEMORYTYPE_HOST = 1, CU_MEMORYTYPE_DEVICE = 2)
DS_CUDA_ENUM(CUdevice_attribute,
             CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
             CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76)
DS_CUDA_ENUM(CUjit_option, CU_JIT_ERROR_LOG_BUFFER = 5,
             CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES = 6)
DS_CUDA_ENUM(CUfunction_attribute, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES = 3)
DS_CUDA_ENUM(CUlimit, CU_LIMIT_STACK_SIZE = 0)
DS_CUDA_ENUM(CUstream_flags, CU_STREAM_NON_BLOCKING = 1)
DS_CUDA_ENUM(CUmemAttach_flags, CU_MEM_ATTACH_GLOBAL = 1)
DS_CUDA_ENUM(CUstreamCaptureMode, CU_STREAM_CAPTURE_MODE_RELAXED = 2)
DS_CUDA_ENUM(CUstreamCaptureStatus, CU_STREAM_CAPTURE_STATUS_NONE = 0,
             CU_STREAM_CAPTURE_STATUS_ACTIVE = 1)

CUresult cuInit(unsigned flags);
CUresult cuGetErrorName(CUresult error, const char **name);
CUresult cuDeviceGet(CUdevice *device, int ordinal);
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute,
                              CUdevice device);
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags,
                                    int *isActive);
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device);
CUresult cuDevicePrimaryCtxReset_v2(CUdevice device);
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);
CUresult cuCtxPushCurrent_v2(CUcontext context);
CUresult cuCtxPopCurrent_v2(CUcontext *context);
CUresult cuCtxGetCurrent(CUcontext *context);
CUresult cuCtxGetDevice(CUdevice *device);
CUresult cuCtxGetLimit(size_t *value, CUlimit limit);
CUresult cuCtxSynchronize(void);
CUresult cuStreamCreate(CUstream *stream, unsigned flags);
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context);
CUresult cuStreamSynchronize(CUstream stream);
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status);
CUresult cuStreamBeginCapture_v2(CUstream stream, CUstreamCaptureMode mode);
CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph);
CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes,
                                void **values, CUdeviceptr address);
CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size);
CUresult cuMemAllocAsync(CUdeviceptr *address, size_t size, CUstream stream);
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags);
CUresult cuMemFree_v2(CUdeviceptr address);
CUresult cuMemHostRegister_v2(void *address, size_t size, unsigned flags);
CUresult cuMemHostUnregister(void *address);
CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size,
                              CUstream stream);
CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size,
                              CUstream stream);
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size,
                         CUstream stream);
CUresult cuModuleLoadDataEx(CUmodule *module, const void *text, unsigned count,
                            CUjit_option *options, void **values);
CUresult cuModuleUnload(CUmodule module);
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module,
                             const char *name);
CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute,
                            CUfunction function);
CUresult cuLaunchKernel(CUfunction function, unsigned blocksX, unsigned blocksY,
                        unsigned blocksZ, unsigned threadsX, unsigned threadsY,
                        unsigned threadsZ, unsigned sharedBytes,
                        CUstream stream, void **arguments, void **extra);
/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif

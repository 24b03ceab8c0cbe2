// TensorRT's headers need only these two types from CUDA, so the shim builds without the toolkit.
#pragma once
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;

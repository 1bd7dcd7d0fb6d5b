// The Hopper GEMM for 4-bit weights. It has a file of its own so that these parts are in no other family's
// hash.
#include "kernels/hopper/four_bit/packed_producer.cuh"
#include "kernels/hopper/four_bit/unpacking_mma.cuh"
// The kernel itself comes after the parts that it names.
#include "kernels/gemm_hopper.cu"

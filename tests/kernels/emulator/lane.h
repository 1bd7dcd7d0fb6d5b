// What a kernel that runs on the CPU, one fibre for each lane, can ask of the machine. It includes nothing,
// as it is also compiled with the kernel.
#pragma once

namespace emulator {

// The registers that one lane gives to an instruction of the whole warp.
struct alignas(16) Offer {
  unsigned char bytes[64];
};

// Every member refers to the lane that is running.
class Machine {
 public:
  int thread = 0;
  int cta_x = 0;
  int cta_y = 0;  // Also its rank in the cluster.
  int lanes = 0;

  // Waits for the whole warp, and returns every lane's offer.
  virtual const Offer* exchange(const Offer& offer) = 0;
  virtual void sync_cta() = 0;
  virtual void sync_cluster() = 0;
  virtual unsigned char* shared_memory(int rank) = 0;

  // The target holds NaN from now until a wait covers the copy. A null source gives zeros.
  virtual void copy_async(unsigned target, const void* source, int bytes) = 0;
  virtual void cp_async_commit() = 0;
  virtual void cp_async_wait(int pending) = 0;

 protected:
  ~Machine() = default;
};

}  // namespace emulator

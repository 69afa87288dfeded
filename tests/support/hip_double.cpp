// A double of libamdhip64 and libhiprtc for the real hip-python: the third partition of an MI300.
// The fields are at their offsets in hipDeviceProp_tR0600, from HIP's hip_runtime_api.h.
#include <cstdio>
#include <cstdlib>
#include <cstring>

static void put(char* properties, int offset, int value) { memcpy(properties + offset, &value, sizeof value); }

extern "C" {
int hipGetDeviceCount(int* count) {
  static bool started = false;
  const char* queues = getenv("GPU_MAX_HW_QUEUES");
  if (!started) fprintf(stderr, "hardware queues: %s\n", queues ? queues : "4");
  started = true;
  *count = 1;
  return 0;
}
int hipGetDevicePropertiesR0600(char* properties, int) {
  memset(properties, 0, 1472);
  strcpy(properties, "AMD Instinct MI300X");
  put(properties, 348, 2100000);  // clockRate
  put(properties, 388, 38);       // multiProcessorCount
  put(properties, 584, 0x0c);     // pciBusID
  put(properties, 592, 1);        // pciDomainID
  put(properties, 616, 4 << 20);  // l2CacheSize
  strcpy(properties + 1160, "gfx942:sramecc+:xnack-");
  return 0;
}
int hipDeviceGetPCIBusId(char* address, int length, int) { return snprintf(address, length, "0001:0c:00.2") < 0; }
int hipDeviceGetAttribute(int* value, int attribute, int) {
  *value = 25000;
  return attribute != 10017;  // hipDeviceAttributeWallClockRate
}
int hipEventCreateWithFlags(void** event, unsigned flags) {
  fprintf(stderr, "event flags: %#x\n", flags);
  *event = malloc(1);
  return 0;
}
int hipEventDestroy(void* event) { return free(event), 0; }
int hipSetDevice(int) { return 0; }
int hipRuntimeGetVersion(int* version) { return *version = 60342134, 0; }
int hipDriverGetVersion(int* version) { return *version = 60342134, 0; }
const char* hipGetErrorName(int) { return "hipSuccess"; }
const char* hiprtcGetErrorString(int) { return "HIPRTC_SUCCESS"; }
}

#include "module.h"

NB_MODULE(_native, m) {
  heedful::bind_kernels(m);
  heedful::bind_gpu_table(m);
  heedful::bind_search(m);
}

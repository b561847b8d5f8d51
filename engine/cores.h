// How many threads this process can keep busy.
#pragma once

// OMP_NUM_THREADS, or else the cores that the process may run on, within its control group's quota. At least 1.
int tgi_default_threads(void);

// The least CPU quota, in cores, of the control groups named in the file `membership` and of those above them, in the
// hierarchy mounted at `mount`. Infinity if there is none.
double tgi_cpu_quota(const char *membership, const char *mount);

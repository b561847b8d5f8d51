#define _GNU_SOURCE  // NOLINT(bugprone-reserved-identifier): for sched_getaffinity
#include "engine/cores.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// The number in word `index` (0 or 1) of a control group's file, or 0.
static double read_setting(const char *mount, const char *group, const char *name, int index) {
  char path[PATH_MAX], words[2][32] = {"", ""};
  if (snprintf(path, sizeof path, "%s%s/%s", mount, group, name) >= (int)sizeof path) return 0;
  FILE *file = fopen(path, "re");
  if (!file) return 0;
  const int count = fscanf(file, "%31s %31s", words[0], words[1]);
  fclose(file);
  return count > index ? (double)strtoll(words[index], NULL, 10) : 0;
}

// A quota of "max" or -1 is none.
static double in_cores(double quota, double period) { return quota > 0 && period > 0 ? quota / period : INFINITY; }

// A line is "0::/group" in version 2, and "3:cpu,cpuacct:/group" in version 1. A container may see its own group at the
// top of the mount, under a name that leads nowhere; going up finds that too.
double tgi_cpu_quota(const char *membership, const char *mount) {
  char line[PATH_MAX], version_1[PATH_MAX];
  snprintf(version_1, sizeof version_1, "%s/cpu", mount);
  double least = INFINITY;
  FILE *file = fopen(membership, "re");
  while (file && fgets(line, sizeof line, file)) {
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(controllers + 1, ':') : NULL;
    if (!group) continue;
    *controllers = *group++ = ',';
    const char *cpu = strstr(controllers, ",cpu,");
    for (char *end = strchr(group, '\0'); end; end = strrchr(group, '/')) {
      *end = '\0';
      if (controllers[1] == ',') {
        least =
            fmin(least, in_cores(read_setting(mount, group, "cpu.max", 0), read_setting(mount, group, "cpu.max", 1)));
      } else if (cpu) {
        least = fmin(least, in_cores(read_setting(version_1, group, "cpu.cfs_quota_us", 0),
                                     read_setting(version_1, group, "cpu.cfs_period_us", 0)));
      }
    }
  }
  if (file) fclose(file);
  return least;
}

int tgi_default_threads(void) {
  const char *setting = getenv("OMP_NUM_THREADS");
  const long asked = setting ? strtol(setting, NULL, 10) : 0;  // of a list such as "4,2", the first
  if (asked > 0) return asked < INT_MAX ? (int)asked : INT_MAX;
  // The main thread's cores, since the thread that happens to ask may be pinned to one.
  cpu_set_t allowed;
  const long cores =
      sched_getaffinity(getpid(), sizeof allowed, &allowed) ? sysconf(_SC_NPROCESSORS_ONLN) : CPU_COUNT(&allowed);
  // Rounded down: a group that overruns its quota is stopped, the caller included, for the rest of each period.
  return (int)fmax(1, fmin((double)cores, tgi_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup")));
}

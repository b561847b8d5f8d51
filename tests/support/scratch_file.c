#include "tests/support/scratch_file.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <zlib.h>

static void require(int holds, const char *what) {
  if (holds) return;
  perror(what);
  abort();
}

const char *scratch_folder(void) {
  static char folder[PATH_MAX / 2];
  if (*folder) return folder;
  const char *parent = getenv("TEST_TMPDIR");
  snprintf(folder, sizeof folder, "%s/scratch-XXXXXX", parent ? parent : "/tmp");
  require(mkdtemp(folder) != NULL, folder);
  return folder;
}

const char *scratch_path(const char *name) {
  static char paths[8][PATH_MAX];
  static unsigned next;
  char *path = paths[next++ % 8];
  snprintf(path, PATH_MAX, "%s/%s", scratch_folder(), name);
  return path;
}

const char *scratch_file(const char *name, const void *bytes, size_t count) {
  const char *path = scratch_path(name);
  remove(path);  // some file systems flush a file that is overwritten, which is slow
  FILE *file = fopen(path, "wb");
  require(file && fwrite(bytes, 1, count, file) == count && fclose(file) == 0, path);
  return path;
}

const char *scratch_gzip(const char *name, const void *bytes, size_t count) {
  const char *path = scratch_path(name);
  gzFile file = gzopen(path, "wb");
  require(file && gzfwrite(bytes, 1, count, file) == count && gzclose(file) == Z_OK, path);
  return path;
}

file_bytes bytes_of_file(const char *path) {
  FILE *file = fopen(path, "rb");
  require(file && fseek(file, 0, SEEK_END) == 0, path);
  file_bytes result = {.count = (size_t)ftell(file)};
  rewind(file);
  result.at = calloc(result.count + 1, 1);
  require(result.at && fread(result.at, 1, result.count, file) == result.count && fclose(file) == 0, path);
  return result;
}

#include "engine/support/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { NAMES_TO_TRY = 1000, LINKS_TO_FOLLOW = 40 };

static void refuse(const writer *out, const char *cause) {
  tgi_fail(out->tape, TG_ERROR_FILE, "%.400s: cannot write it: %s", out->path, cause);
}

errno_text tgi_errno_text(void) {
  errno_text result = {0};
  strerror_r(errno, result.text, sizeof result.text);
  return result;
}

static void check(const writer *out, bool succeeded) {
  if (!succeeded) refuse(out, tgi_errno_text().text);
}

// The length of the path up to its last name.
static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash - path) + 1 : 0;
}

static bool fits(int length) {
  if (length >= PATH_MAX) errno = ENAMETOOLONG;
  return length < PATH_MAX;
}

// Follows symbolic links, so that they stay links. The file at their end need not exist yet.
static bool find_target(writer *out) {
  if (!fits(snprintf(out->target, PATH_MAX, "%s", out->path))) return false;
  for (int i = 0; i < LINKS_TO_FOLLOW; i++) {
    char link[PATH_MAX];
    const ssize_t length = readlink(out->target, link, sizeof link);
    if (length <= 0) return true;
    const int kept = *link == '/' ? 0 : folder_length(out->target);
    if (!fits(kept + snprintf(out->target + kept, PATH_MAX - kept, "%.*s", (int)length, link))) return false;
  }
  errno = ELOOP;
  return false;
}

static bool create_temporary(writer *out, mode_t mode) {
  const int folder = folder_length(out->target);
  for (int attempt = 0; attempt < NAMES_TO_TRY; attempt++) {
    if (!fits(snprintf(out->temporary, PATH_MAX, "%.*s%.200s.%ld-%d.tmp", folder, out->target, out->target + folder,
                       (long)getpid(), attempt))) {
      return false;
    }
    out->descriptor = open(out->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (out->descriptor >= 0 || errno != EEXIST) break;
  }
  return out->descriptor >= 0;
}

// Only root may give a file away, and some file systems have no owners or modes. A step that is denied does not stop
// the save. The owner goes last, since the other steps need it.
static void copy_access(const writer *out, const struct stat *old) {
  static const char ACCESS_LIST[] = "system.posix_acl_access";
  const bool same_group = fchown(out->descriptor, (uid_t)-1, old->st_gid) == 0;
  char list[4096];
  const ssize_t length = same_group ? getxattr(out->target, ACCESS_LIST, list, sizeof list) : 0;
  fremovexattr(out->descriptor, ACCESS_LIST);                                         // the folder's default
  const mode_t group = same_group ? old->st_mode : old->st_mode & old->st_mode << 3;  // another group gains nothing
  fchmod(out->descriptor, (old->st_mode & 0707) | (group & 0070));
  if (length > 0) fsetxattr(out->descriptor, ACCESS_LIST, list, (size_t)length, 0);
  check(out, fchown(out->descriptor, old->st_uid, (gid_t)-1) == 0 || errno != EDQUOT);
}

void tgi_begin_file(writer *out, tg_tape *tape, const char *path) {
  *out = (writer){.tape = tape, .path = path, .descriptor = -1};
  if (!path || !*path) tgi_fail(tape, TG_ERROR_ARGUMENT, "the path is %s", path ? "empty" : "null");
  if (!path || failed(tape)) return;
  struct stat old;
  if (stat(path, &old)) {
    check(out, find_target(out) && create_temporary(out, 0666));
  } else if (!S_ISREG(old.st_mode)) {
    refuse(out, S_ISDIR(old.st_mode) ? "it is a directory" : "it is a pipe or a device");
  } else {
    check(out, access(path, W_OK) == 0 && find_target(out) && create_temporary(out, 0600));
    if (!failed(tape)) copy_access(out, &old);
  }
}

void tgi_write_bytes(writer *out, const void *data, size_t bytes) {
  for (size_t done = 0; done < bytes && !failed(out->tape);) {
    const ssize_t part = write(out->descriptor, (const char *)data + done, bytes - done);
    check(out, part >= 0 || errno == EINTR);
    if (part > 0) done += (size_t)part;
  }
}

static void sync_folder(writer *out) {
  const int folder = open(dirname(out->target), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return;  // one may be allowed to write in a folder but not to open it
  if (fsync(folder) && errno != EINVAL) {
    tgi_fail(out->tape, TG_ERROR_FILE, "%.400s: it is written, but a power cut could undo that: %s", out->path,
             tgi_errno_text().text);
  }
  close(folder);
}

void tgi_finish_files(writer *files, int count) {
  for (writer *out = files; out < files + count; out++) {
    if (out->descriptor < 0) continue;
    if (!failed(out->tape)) check(out, fsync(out->descriptor) == 0);
    check(out, close(out->descriptor) == 0);
  }
  for (writer *out = files; out < files + count; out++) {
    if (out->descriptor < 0) continue;
    if (!failed(out->tape)) check(out, rename(out->temporary, out->target) == 0);
    if (failed(out->tape)) unlink(out->temporary);
  }
  for (writer *out = files; out < files + count && !failed(out->tape); out++) sync_folder(out);
}

tg_status tgi_save_despite_error(tg_tape *tape, void (*save)(tg_tape *tape, const void *what, const char *path),
                                 const void *what, const char *path) {
  if (!tape) return status_of(tape);
  if (!failed(tape)) {
    save(tape, what, path);
    return tape->status;
  }
  const tg_tape earlier = *tape;
  tape->status = TG_OK;
  KEEP_MODES(tape);
  tape->modes.silent = true;
  save(tape, what, path);
  const tg_status own = tape->status;
  tape->status = earlier.status;
  memcpy(tape->message, earlier.message, sizeof tape->message);
  return own;
}

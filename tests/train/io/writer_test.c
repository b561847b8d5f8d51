// Saving replaces a file all at once, or not at all.
#include <glob.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(writer);

enum { ELEMENTS = 1000 };

// Saves ones to "model", and leaves twos on the tape.
static tg_tensor save_ones(void) {
  const tg_tensor w = tg_param("w", tg_full(t, TG_F32, TG_DIMS(ELEMENTS), 1));
  cr_assert_eq(tg_save(t, scratch_path("model")), TG_OK);
  tg_assign(w, tg_full(t, TG_F32, TG_DIMS(ELEMENTS), 2));
  return w;
}

static double saved_value(const char *name) {
  return tg_item(tg_sum(tg_read_safetensors(t, scratch_path(name), "w"))) / ELEMENTS;
}

static size_t files_in_folder(void) {
  glob_t found = {0};
  glob(scratch_path("*"), 0, NULL, &found);
  const size_t count = found.gl_pathc;
  globfree(&found);
  return count;
}

static void limit_file_size(rlim_t bytes) {
  struct rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
  setrlimit(RLIMIT_FSIZE, &limit);
}

Test(writer, a_full_disk_leaves_the_old_file_and_no_other) {
  const tg_tensor w = save_ones();
  signal(SIGXFSZ, SIG_IGN);
  for (rlim_t room = 0; room < ELEMENTS * sizeof(float); room = 2 * room + 3) {
    limit_file_size(room);
    const tg_status saved = tg_save(t, scratch_path("model")), written = tg_write_npy(w, scratch_path("model"));
    limit_file_size(RLIM_INFINITY);
    cr_expect(saved == TG_ERROR_FILE && written == TG_ERROR_FILE);
    EXPECT_ERROR(0, TG_ERROR_FILE, "model: cannot write it: File too large");
    cr_expect_eq(saved_value("model"), 1);
    cr_expect_eq(files_in_folder(), 1);
  }
}

static void die(int signal_number) {
  (void)signal_number;
  raise(SIGKILL);
}

Test(writer, a_kill_in_the_middle_leaves_the_old_file) {
  save_ones();
  for (rlim_t room = 0; room < ELEMENTS * sizeof(float); room = 4 * room + 50) {
    const pid_t child = fork();
    if (child == 0) {
      signal(SIGXFSZ, die);
      limit_file_size(room);
      _exit((int)tg_save(t, scratch_path("model")));
    }
    int ending;
    cr_assert_eq(waitpid(child, &ending, 0), child);
    cr_assert(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
    cr_expect_eq(saved_value("model"), 1);
  }
  tg_save(t, scratch_path("model"));
  cr_expect_eq(saved_value("model"), 2);
}

Test(writer, steps_round_a_temporary_file_that_is_there_already) {
  char name[64];
  snprintf(name, sizeof name, "model.%ld-0.tmp", (long)getpid());
  scratch_file(name, BYTES("another thread's"));
  save_ones();
  const file_bytes other = bytes_of_file(scratch_path(name));
  cr_expect_str_eq((char *)other.at, "another thread's");
  cr_expect_eq(saved_value("model"), 1);
  free(other.at);
}

Test(writer, keeps_links_and_permissions) {
  save_ones();
  cr_assert(chmod(scratch_path("model"), 0640) == 0 && symlink("model", scratch_path("link")) == 0);
  cr_assert(symlink(scratch_path("new"), scratch_path("dangling")) == 0);
  tg_save(t, scratch_path("link"));
  tg_save(t, scratch_path("dangling"));
  cr_expect(saved_value("model") == 2 && saved_value("new") == 2);
  struct stat about;
  cr_expect(lstat(scratch_path("link"), &about) == 0 && S_ISLNK(about.st_mode));
  cr_expect(stat(scratch_path("model"), &about) == 0 && (about.st_mode & 0777) == 0640);
}

static void expect_access(uid_t owner, gid_t group, mode_t mode) {
  struct stat about;
  cr_assert_eq(stat(scratch_path("model"), &about), 0);
  cr_expect(about.st_uid == owner && about.st_gid == group && (about.st_mode & 0777) == mode, "%u:%u %o", about.st_uid,
            about.st_gid, about.st_mode);
}

Test(writer, keeps_the_owner_and_group) {
  const tg_tensor w = save_ones();
  if (chown(scratch_path("model"), 1234, 5678)) cr_skip_test("only root can give a file away");
  cr_assert_eq(chmod(scratch_path("model"), 0660), 0);
  cr_assert_eq(tg_save(t, scratch_path("model")), TG_OK);
  expect_access(1234, 5678, 0660);
  cr_expect_eq(saved_value("model"), 2);
  cr_assert_eq(tg_write_npy(w, scratch_path("model")), TG_OK);
  expect_access(1234, 5678, 0660);
}

Test(writer, keeps_the_access_list) {
  save_ones();
  // Linux's form of user::rw- user:<this one>:rw- group::--- mask::rw- other::---
  const uint32_t list[] = {2, 0x60001, ~0U, 0x60002, getuid(), 0x4, ~0U, 0x60010, ~0U, 0x20, ~0U};
  const char *name = "system.posix_acl_access";
  if (setxattr(scratch_path("model"), name, list, sizeof list, 0)) cr_skip_test("this file system has no access lists");
  cr_assert_eq(tg_save(t, scratch_path("model")), TG_OK);
  char kept[100];
  cr_assert_eq(getxattr(scratch_path("model"), name, kept, sizeof kept), (ssize_t)sizeof list);
  cr_expect_arr_eq(kept, list, sizeof list);
}

Test(writer, takes_a_bare_name_and_the_longest_name) {
  save_ones();
  char name[256] = {0};
  cr_assert_eq(chdir(scratch_folder()), 0);
  tg_save(t, memset(name, 'x', 255));
  cr_expect_eq(saved_value(name), 2);
}

Test(writer, names_a_path_that_it_cannot_replace) {
  save_ones();
  cr_assert(mkfifo(scratch_path("pipe"), 0600) == 0 && symlink("loop", scratch_path("loop")) == 0);
  EXPECT_ERROR(tg_save(t, scratch_path("pipe")), TG_ERROR_FILE, "a pipe or a device");
  EXPECT_ERROR(tg_save(t, scratch_path("loop")), TG_ERROR_FILE, "symbolic links");
  EXPECT_ERROR(tg_save(t, scratch_folder()), TG_ERROR_FILE, "directory");
  EXPECT_ERROR(tg_save(t, scratch_path("no/folder")), TG_ERROR_FILE, "No such file or directory");
  EXPECT_ERROR(tg_save(t, ""), TG_ERROR_ARGUMENT, "empty");
  EXPECT_ERROR(tg_save(t, NULL), TG_ERROR_ARGUMENT, "null");
}

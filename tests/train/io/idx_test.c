#include <stdlib.h>
#include <sys/stat.h>

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(idx);

#define READ(literal) tg_read_idx(t, scratch_file("a.idx", BYTES(literal)))
#define TWO_BY_THREE "\0\0\x08\2\0\0\0\2\0\0\0\3\1\2\3\4\5\xFF"

static void expect_two_by_three(const char *path) {
  const tg_tensor x = tg_read_idx(t, path);
  EXPECT_SHAPE(x, TG_DIMS(2, 3));
  cr_expect_eq(tg_dtype_of(x), TG_U8);
  EXPECT_VALUES(x, 1, 2, 3, 4, 5, 255);
}

Test(idx, reads_plain_and_gzip_alike) {
  expect_two_by_three(scratch_file("a.idx", BYTES(TWO_BY_THREE)));
  expect_two_by_three(scratch_gzip("a.idx", BYTES(TWO_BY_THREE)));
}

Test(idx, reads_a_gzip_file_of_two_members) {
  const file_bytes a = bytes_of_file(scratch_gzip("a", TWO_BY_THREE, 7));
  const file_bytes b = bytes_of_file(scratch_gzip("b", &TWO_BY_THREE[7], 11));
  char both[200];
  memcpy(both, a.at, a.count);
  memcpy(both + a.count, b.at, b.count);
  expect_two_by_three(scratch_file("both", both, a.count + b.count));
  free(a.at);
  free(b.at);
}

Test(idx, takes_zeros_after_gzip_as_padding_and_nothing_else) {
  const file_bytes zip = bytes_of_file(scratch_gzip("a", BYTES(TWO_BY_THREE)));
  const size_t paddings[] = {0, 1, 512, 100000};
  for (size_t i = 0; i < sizeof paddings / sizeof *paddings; i++) {
    const size_t end = zip.count + paddings[i];
    char *padded = memcpy(calloc(end + zip.count, 1), zip.at, zip.count);
    expect_two_by_three(scratch_file("padded", padded, end));
    memcpy(padded + end, zip.at, zip.count);
    EXPECT_ERROR(tg_read_idx(t, scratch_file("twice", padded, end + zip.count)), TG_ERROR_FILE, "trailing data");
    padded[end] = 'x';
    EXPECT_ERROR(tg_read_idx(t, scratch_file("junk", padded, end + 1)), TG_ERROR_FILE, "trailing data");
    free(padded);
  }
  free(zip.at);
}

Test(idx, reads_every_element_type) {
  EXPECT_VALUES(READ("\0\0\x09\1\0\0\0\2\x80\x7F"), -128, 127);
  EXPECT_VALUES(READ("\0\0\x0B\1\0\0\0\3\x80\0\1\2\xFF\xFF"), -32768, 258, -1);
  EXPECT_VALUES(READ("\0\0\x0C\1\0\0\0\2\xFF\xFF\xFF\xFE\1\0\0\2"), -2, 16777218);
  EXPECT_VALUES(READ("\0\0\x0D\1\0\0\0\1\xBF\xC0\0\0"), -1.5);
  EXPECT_VALUES(READ("\0\0\x0E\1\0\0\0\1\x3F\xB9\x99\x99\x99\x99\x99\x9A"), 0.1);
  cr_expect_eq(tg_dtype_of(READ("\0\0\x0B\0\0\1")), TG_I32);
  EXPECT_SHAPE(READ("\0\0\x08\0\7"), TG_NO_DIMS);
  EXPECT_SHAPE(READ("\0\0\x08\2\0\0\0\0\0\0\0\5"), TG_DIMS(0, 5));
}

Test(idx, names_what_is_wrong) {
  EXPECT_ERROR(READ(""), TG_ERROR_FILE, "empty");
  EXPECT_ERROR(READ("<html>"), TG_ERROR_FILE, "not an IDX file");
  EXPECT_ERROR(READ("\0\0\0\0\0"), TG_ERROR_FILE, "not an IDX file");
  EXPECT_ERROR(READ("\0\0\x08\x09"), TG_ERROR_FILE, "9 axes");
  EXPECT_ERROR(READ(TWO_BY_THREE "x"), TG_ERROR_FILE, "trailing data");
  EXPECT_ERROR(tg_read_idx(t, scratch_gzip("a", BYTES(TWO_BY_THREE "x"))), TG_ERROR_FILE, "trailing data");
  EXPECT_ERROR(tg_read_idx(t, scratch_path("absent")), TG_ERROR_FILE, "absent: cannot open it: No such file");
  EXPECT_ERROR(tg_read_idx(t, scratch_folder()), TG_ERROR_FILE, "directory");
  cr_assert_eq(mkfifo(scratch_path("pipe"), 0600), 0);
  EXPECT_ERROR(tg_read_idx(t, scratch_path("pipe")), TG_ERROR_FILE, "a pipe or a device");
  EXPECT_ERROR(tg_read_idx(t, NULL), TG_ERROR_ARGUMENT, "null");
  cr_expect_eq(tg_tape_mark(t).index, 0, "a failed read left a tensor behind");
}

Test(idx, checks_declared_sizes_before_allocating) {
  EXPECT_ERROR(READ("\0\0\x08\1\x7F\xFF\xFF\xFF\1"), TG_ERROR_FILE, "truncated");
  EXPECT_ERROR(tg_read_idx(t, scratch_gzip("a", BYTES("\0\0\x08\1\x7F\xFF\xFF\xFF\1"))), TG_ERROR_FILE, "truncated");
  EXPECT_ERROR(READ("\0\0\x0E\2\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"), TG_ERROR_FILE, "2^56");
  cr_expect_lt(tg_tape_peak_memory(t), 1 << 20);
}

Test(idx, refuses_every_truncation_and_every_damaged_gzip_byte) {
  for (size_t kept = 1; kept < sizeof TWO_BY_THREE - 1; kept++) {
    EXPECT_ERROR(tg_read_idx(t, scratch_file("a", TWO_BY_THREE, kept)), TG_ERROR_FILE, "truncated");
  }
  const file_bytes zip = bytes_of_file(scratch_gzip("a", BYTES(TWO_BY_THREE)));
  for (size_t kept = 1; kept < zip.count; kept++) {
    EXPECT_ERROR(tg_read_idx(t, scratch_file("a", zip.at, kept)), TG_ERROR_FILE, "truncated");
  }
  for (size_t i = 10; i < zip.count; i++) {  // no checksum covers the ten bytes of the gzip header
    zip.at[i] ^= 1;
    EXPECT_ERROR(tg_read_idx(t, scratch_file("a", zip.at, zip.count)), TG_ERROR_FILE, "");
    zip.at[i] ^= 1;
  }
  free(zip.at);
}

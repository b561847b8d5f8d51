#include <stdlib.h>

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(npy);

static tg_tensor read_version(int major, const char *header, const void *data, size_t bytes) {
  unsigned char file[400] = "\x93NUMPY";
  const size_t length = strlen(header), start = major == 1 ? 10 : 12;
  file[6] = major;
  file[8] = length;
  memcpy(file + start, header, length + 1);
  memcpy(file + start + length, data, bytes);
  return tg_read_npy(t, scratch_file("a.npy", file, start + length + bytes));
}

#define HEADER(type, fortran, shape) "{'descr': '" type "', 'fortran_order': " fortran ", 'shape': " shape ", }  \n"
#define READ(type, shape, data) read_version(1, HEADER(type, "False", shape), BYTES(data))

Test(npy, reads_each_type_in_each_byte_order) {
  EXPECT_VALUES(READ("|b1", "(3,)", "\0\1\2"), 0, 1, 1);
  EXPECT_VALUES(READ("|i1", "(1,)", "\xFE"), -2);
  EXPECT_VALUES(READ("<i2", "(3,)", "\xFE\xFF\1\2\0\x80"), -2, 513, -32768);
  EXPECT_VALUES(READ(">u2", "(2,)", "\xFF\xFE\1\2"), 65534, 258);
  EXPECT_VALUES(READ("<u4", "(2,)", "\xFF\xFF\xFF\xFF\1\0\0\0"), 4294967295.0, 1);
  EXPECT_VALUES(READ(">u8", "(1,)", "\0\0\0\1\0\0\0\0"), 0x1p32);
  EXPECT_VALUES(READ(">f2", "(1,)", "\xC1\0"), -2.5);
  EXPECT_VALUES(READ(">f4", "(1,)", "\x3F\xC0\0\0"), 1.5);
  EXPECT_VALUES(READ("<f8", "()", "\0\0\0\0\0\0\xF8\x3F"), 1.5);
  cr_expect_eq(tg_dtype_of(READ("<u2", "(0,)", "")), TG_I32);
  cr_expect_eq(tg_dtype_of(READ("<u4", "(0,)", "")), TG_I64);
}

Test(npy, reads_numpys_other_names_for_types) {
  EXPECT_VALUES(READ("float32", "(1,)", "\0\0\xC0\x3F"), 1.5);
  EXPECT_VALUES(READ("<d", "(1,)", "\0\0\0\0\0\0\xF8\x3F"), 1.5);
  EXPECT_VALUES(READ("float", "(1,)", "\0\0\0\0\0\0\xF8\x3F"), 1.5);
  EXPECT_VALUES(READ(">f", "(1,)", "\x3F\xC0\0\0"), 1.5);
  EXPECT_VALUES(READ("half", "(1,)", "\0\xC1"), -2.5);
  EXPECT_VALUES(READ("b", "(1,)", "\xFE"), -2);
  EXPECT_VALUES(READ("B", "(1,)", "\xFE"), 254);
  EXPECT_VALUES(READ("?", "(1,)", "\xFE"), 1);
  EXPECT_VALUES(READ(">H", "(1,)", "\xFF\xFE"), 65534);
  EXPECT_VALUES(READ("int64", "(1,)", "\0\0\0\0\1\0\0\0"), 0x1p32);
  EXPECT_ERROR(READ("<g", "(0,)", ""), TG_ERROR_FILE, "astype");
  EXPECT_ERROR(READ("f4 f", "(0,)", ""), TG_ERROR_FILE, "astype");
  EXPECT_ERROR(READ("", "(0,)", ""), TG_ERROR_FILE, "astype");
}

Test(npy, reads_fortran_order) {
  const tg_tensor x = read_version(1, HEADER("|u1", "True", "(2, 1, 3)"), BYTES("\1\4\2\5\3\6"));
  EXPECT_SHAPE(x, TG_DIMS(2, 1, 3));
  EXPECT_VALUES(x, 1, 2, 3, 4, 5, 6);
}

Test(npy, reads_other_writers_headers) {
  EXPECT_VALUES(read_version(2, "{\"shape\":(1L,2L),\"fortran_order\":False,\"descr\":\"u1\"}", BYTES("\1\2")), 1, 2);
  EXPECT_VALUES(read_version(3, HEADER("=i1", "False", "(1,)"), BYTES("\7")), 7);
}

Test(npy, names_what_is_wrong) {
  EXPECT_ERROR(READ("<c8", "(1,)", "12345678"), TG_ERROR_FILE, "'<c8'");
  EXPECT_ERROR(READ("|O", "(1,)", "x"), TG_ERROR_FILE, "astype");
  EXPECT_ERROR(READ("<u8", "(1,)", "\0\0\0\0\0\0\0\x80"), TG_ERROR_FILE, "too large for i64");
  EXPECT_ERROR(READ("|u1", "(2,)", "\1"), TG_ERROR_FILE, "truncated");
  EXPECT_ERROR(READ("|u1", "(2,)", "\1\2\3"), TG_ERROR_FILE, "trailing");
  EXPECT_ERROR(READ("<f8", "(1000000, 1000000)", ""), TG_ERROR_FILE, "truncated");
  EXPECT_ERROR(READ("<f8", "(4294967296, 4294967296, 0)", ""), TG_ERROR_FILE, "2^56");
  EXPECT_ERROR(READ("|u1", "(-1,)", ""), TG_ERROR_FILE, "not a dictionary");
  EXPECT_ERROR(READ("|u1", "(1,1,1,1,1,1,1,1,1)", "\1"), TG_ERROR_FILE, "more than 8 axes");
  EXPECT_ERROR(read_version(1, "{'descr': [('a', '<f4')], 'shape': (0,)}", BYTES("")), TG_ERROR_FILE, "named fields");
  EXPECT_ERROR(read_version(1, "{'descr': '|u1', 'shape': (0,)}", BYTES("")), TG_ERROR_FILE, "not a dictionary");
  EXPECT_ERROR(read_version(4, "{}", BYTES("")), TG_ERROR_FILE, "version 4.0");
  EXPECT_ERROR(tg_read_npy(t, scratch_file("a", BYTES("\x93NUMPY\2\0\0\0\0\1"))), TG_ERROR_FILE, "the limit is 10000");
  EXPECT_ERROR(tg_read_npy(t, scratch_file("a", BYTES("PK\3\4...."))), TG_ERROR_FILE, ".npz");
  EXPECT_ERROR(tg_read_npy(t, scratch_file("a", BYTES("1,2,3\n"))), TG_ERROR_FILE, "not an NPY file");
  cr_expect_lt(tg_tape_peak_memory(t), 1 << 20);
}

Test(npy, writes_the_bytes_that_the_format_asks_for) {
  const char header[] = "\x93NUMPY\1\0\x76\0{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }";
  cr_assert_eq(tg_write_npy(VECTOR(TG_I32, 1, -1), scratch_path("a.npy")), TG_OK);
  const file_bytes file = bytes_of_file(scratch_path("a.npy"));
  cr_assert_eq(file.count, 128 + 8);
  cr_expect_arr_eq(file.at, header, sizeof header - 1);
  cr_expect_arr_eq(file.at + 126, " \n\1\0\0\0\xFF\xFF\xFF\xFF", 10);
  EXPECT_VALUES(tg_read_npy(t, scratch_gzip("a.npy.gz", file.at, file.count)), 1, -1);
  free(file.at);
}

Test(npy, round_trips_every_type_and_rank) {
  const tg_dims shapes[] = {TG_NO_DIMS, TG_DIMS(5000), TG_DIMS(3, 0), TG_DIMS(2, 1, 2, 1, 2, 1, 2, 3)};
  for (tg_dtype dtype = TG_BOOL; dtype <= TG_F64; dtype++) {
    const tg_dims shape = shapes[(dtype + 3) % 4];
    const tg_tensor x = tg_cast(tg_uniform(t, TG_F64, shape, 0, 100), dtype);
    cr_assert_eq(tg_write_npy(x, scratch_path("a.npy")), TG_OK);
    EXPECT_SAME(tg_read_npy(t, scratch_path("a.npy")), dtype == TG_BF16 ? tg_cast(x, TG_F32) : x, 0);
  }
  EXPECT_ERROR(tg_write_npy((tg_tensor){t, 0, 0}, scratch_path("a.npy")), TG_ERROR_ARGUMENT, "failed");
}

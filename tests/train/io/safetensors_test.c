#include <stdlib.h>

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(safetensors);

static const tg_load_options STRICT = {0};

// `header` is JSON with ' for ".
static const char *file_of(const char *header, const void *data, size_t bytes) {
  char file[1000];
  const uint64_t length = strlen(header);
  memcpy(file, &length, 8);
  for (size_t i = 0; i < length; i++) file[8 + i] = header[i] == '\'' ? '"' : header[i];
  memcpy(file + 8 + length, data, bytes);
  return scratch_file("made.safetensors", file, 8 + length + bytes);
}

#define ENTRY(name, type, shape, offsets) "'" name "':{'dtype':'" type "','shape':" shape ",'data_offsets':" offsets "}"
#define EXPECT_REFUSED(header, data, words) \
  EXPECT_ERROR(tg_read_safetensors(t, file_of(header, BYTES(data)), "a"), TG_ERROR_FILE, words)

Test(safetensors, reads_unaligned_data_in_any_order) {
  const char *path = file_of("{" ENTRY("w", "F32", "[1]", "[3,7]") "," ENTRY("e", "F64", "[0,2]", "[3,3]") "," ENTRY(
                                 "i", "I16", "[]", "[1,3]") "," ENTRY("b", "BOOL", "[1]", "[0,1]") "}   ",
                             BYTES("\1\xFE\xFF\0\0\xC0\x3F"));
  EXPECT_VALUES(tg_read_safetensors(t, path, "w"), 1.5);
  EXPECT_VALUES(tg_read_safetensors(t, path, "i"), -2);
  EXPECT_VALUES(tg_read_safetensors(t, path, "b"), 1);
  EXPECT_SHAPE(tg_read_safetensors(t, path, "e"), TG_DIMS(0, 2));
  EXPECT_ERROR(tg_read_safetensors(t, path, "x"), TG_ERROR_FILE, "no tensor \"x\"");
  EXPECT_ERROR(tg_read_safetensors(t, path, NULL), TG_ERROR_ARGUMENT, "null");
}

#define SEVEN ENTRY("a", "U8", "[1]", "[0,1]")

Test(safetensors, reads_the_headers_that_the_reference_library_reads) {
  const char *const headers[] = {
      "  {" SEVEN "}",
      "\n\t\r {" SEVEN "}\n\t",
      "{'__metadata__':{'note':'a\\u0000b'}," SEVEN "}",
      "{'__metadata__':{'a\\u0000b':'\\\\\\u0000'}," SEVEN "}",
      "{'__metadata__':{'note':'1','note':'2'}," SEVEN "}",
      "{'__metadata__':null," SEVEN "}",
      "{" ENTRY("a\\u0000", "U8", "[0]", "[0,0]") "," SEVEN "}",
  };
  for (size_t i = 0; i < sizeof headers / sizeof *headers; i++) {
    EXPECT_VALUES(tg_read_safetensors(t, file_of(headers[i], BYTES("\7")), "a"), 7);
  }
  const char *path = file_of("{" ENTRY("\\\\u0000", "U8", "[1]", "[0,1]") "}", BYTES("\7"));
  EXPECT_VALUES(tg_read_safetensors(t, path, "\\u0000"), 7);
  char like_json[124];  // its length is the byte {
  snprintf(like_json, sizeof like_json, "%-123s", "{'__metadata__':{'weight_map':''}," SEVEN "}");
  EXPECT_VALUES(tg_read_safetensors(t, file_of(like_json, BYTES("\7")), "a"), 7);
}

static void expect_every_reader_to_say(const void *bytes, size_t count, const char *words) {
  const char *path = scratch_file("other", bytes, count);
  EXPECT_ERROR(tg_load(t, path, STRICT), TG_ERROR_FILE, words);
  EXPECT_ERROR(tg_read_npy(t, path), TG_ERROR_FILE, words);
  EXPECT_ERROR(tg_read_idx(t, path), TG_ERROR_FILE, words);
  EXPECT_ERROR(tg_read_csv(t, path, TG_F32, (tg_csv_options){0}), TG_ERROR_FILE, words);
}

Test(safetensors, names_a_file_of_another_kind) {
  expect_every_reader_to_say(BYTES("PK\3\4-\0\0\0\0\0\0\0!\0w.npy\1\0"), "an .npz archive");
  expect_every_reader_to_say(BYTES("{\n  \"metadata\": {},\n  \"weight_map\": {}\n}"), "index of a sharded model");
  expect_every_reader_to_say(BYTES("{\n       \"weight_map\": {}}"), "index of a sharded model");
  expect_every_reader_to_say(BYTES("version https://git-lfs.github.com/spec/v1\nsize 5\n"), "Git LFS pointer");
  EXPECT_ERROR(tg_load(t, scratch_file("a", BYTES("\x93NUMPY\1\0v\0{")), STRICT), TG_ERROR_FILE, "tg_read_npy");
}

Test(safetensors, refuses_what_the_format_forbids) {
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[1]", "[1,2]") "}", "xx", "follows a hole");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[2]", "[0,2]") "," ENTRY("b", "U8", "[1]", "[1,2]") "}", "xx", "overlaps");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[1]", "[0,1]") "," ENTRY("a", "U8", "[1]", "[1,2]") "}", "xx", "duplicate");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[1]", "[0,1]") "}", "xx", "trailing");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[1000000000000]", "[0,1000000000000]") "}", "xx", "truncated");
  EXPECT_REFUSED("{" ENTRY("a", "F32", "[2]", "[0,2]") "}", "xx", "takes 8 bytes");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[4294967296,4294967296]", "[0,0]") "}", "", "2^56");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[-1]", "[0,0]") "}", "", "valid dtype, shape");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[1.0]", "[0,1]") "}", "x", "valid dtype, shape");
  EXPECT_REFUSED("{" ENTRY("a", "U8", "[1]", "[1,0]") "}", "x", "valid dtype, shape");
  EXPECT_REFUSED("{'a':7}", "", "valid dtype, shape");
  EXPECT_REFUSED("{'__metadata__':{'n':1}}", "", "map of strings");
  EXPECT_REFUSED("{'a'", "", "not valid JSON");
  EXPECT_REFUSED("{},{}", "", "not valid JSON");
  EXPECT_REFUSED("{}]", "", "not valid JSON");
  EXPECT_REFUSED("[]", "", "not a safetensors file");
  EXPECT_REFUSED(" []", "", "not a safetensors file");
  EXPECT_REFUSED("  ", "", "not valid JSON");
  EXPECT_REFUSED("{" ENTRY("a", "U8\\u0000", "[1]", "[0,1]") "}", "x", "cannot hold");
  EXPECT_REFUSED("{" ENTRY("a\\u0000", "U8", "[1]", "[0,1]") "}", "x", "no tensor");
  EXPECT_ERROR(tg_load(t, scratch_file("a", BYTES("PK\3\4\0\0\0\0\0\0model/data.pkl")), STRICT), TG_ERROR_FILE,
               "torch.save");
  EXPECT_ERROR(tg_load(t, scratch_file("a", BYTES("\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF{}")), STRICT), TG_ERROR_FILE,
               "truncated");
  cr_expect_lt(tg_tape_peak_memory(t), 1 << 20);
}

Test(safetensors, refuses_a_header_past_the_limit) {
  const uint64_t length = (8 << 20) + 1;
  char *file = calloc(8 + length, 1);
  memcpy(file, &length, 8);
  file[8] = '{';
  EXPECT_ERROR(tg_load(t, scratch_file("a", file, 8 + length), STRICT), TG_ERROR_FILE, "the limit is 8388608");
  free(file);
}

Test(safetensors, refuses_a_newer_version_by_name) {
  EXPECT_REFUSED("{'__metadata__':{'tapegrad.format':'3'},'a':'anything'}", "", "format version 3");
}

Test(safetensors, passes_over_types_it_lacks_only_if_allowed) {
  const char *path =
      file_of("{" ENTRY("a", "F8_E4M3", "[1]", "[0,1]") "," ENTRY("b", "U8", "[]", "[1,2]") "}", "\1\2", 2);
  const tg_tensor b = tg_state("b", tg_full(t, TG_I64, TG_NO_DIMS, 0));
  EXPECT_ERROR(tg_read_safetensors(t, path, "a"), TG_ERROR_FILE, "F8_E4M3");
  cr_expect_eq(tg_load(t, path, (tg_load_options){.allow_extra = true}), TG_OK);
  EXPECT_VALUES(b, 2);
}

Test(safetensors, writes_a_padded_header_and_the_widest_type_first) {
  tg_state("flag", VECTOR(TG_BOOL, 1));
  tg_param("a \"b\"\n\xC3\xA9", VECTOR(TG_F32, 1.5));
  tg_scalar_variable(t, 3);  // it has no name, so it is not saved
  cr_assert_eq(tg_save(t, scratch_path("saved")), TG_OK);
  const file_bytes saved = bytes_of_file(scratch_path("saved"));
  const file_bytes expected = bytes_of_file(
      file_of("{'__metadata__':{'format':'pt','tapegrad.format':'1'}," ENTRY(
                  "a \\'b\\'\\n\xC3\xA9", "F32", "[1]", "[0,4]") "," ENTRY("flag", "BOOL", "[1]", "[4,5]") "}  ",
              BYTES("\0\0\xC0\x3F\1")));
  cr_assert_eq(saved.count, expected.count);
  cr_expect_arr_eq(saved.at, expected.at, saved.count);
  cr_expect_eq(saved.at[0] % 8, 0);
  free(saved.at);
  free(expected.at);
}

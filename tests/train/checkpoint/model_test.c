// tg_save and tg_load.
#include <stdlib.h>

#include "tests/support/expect.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(model);

static const tg_load_options STRICT = {0};

// Saves a = [1, 2] and b = 300, and leaves the tape empty.
static const char *saved_pair(tg_dtype a_type, tg_dtype b_type) {
  const tg_mark empty = tg_tape_mark(t);
  tg_param("a", VECTOR(a_type, 1, 2));
  tg_state("b", tg_full(t, b_type, TG_NO_DIMS, 300));
  cr_assert_eq(tg_save(t, scratch_path("pair")), TG_OK);
  tg_tape_rewind(t, empty);
  return scratch_path("pair");
}

Test(model, round_trips_every_type) {
  const tg_dims shapes[] = {TG_NO_DIMS, TG_DIMS(7), TG_DIMS(3, 0), TG_DIMS(2, 1, 2, 1, 2, 1, 2, 3)};
  tg_tensor values[TG_F64 + 1], states[TG_F64 + 1];
  for (tg_dtype dtype = TG_BOOL; dtype <= TG_F64; dtype++) {
    values[dtype] = tg_cast(tg_uniform(t, TG_F64, shapes[dtype % 4], 1, 100), dtype);
    states[dtype] = tg_state(tg_dtype_name(dtype), values[dtype]);
  }
  cr_assert_eq(tg_save(t, scratch_path("all")), TG_OK);
  for (tg_dtype dtype = TG_BOOL; dtype <= TG_F64; dtype++) {
    tg_assign(states[dtype], tg_zeros(t, dtype, shapes[dtype % 4], NULL));
  }
  const tg_mark before = tg_tape_mark(t);
  cr_assert_eq(tg_load(t, scratch_path("all"), STRICT), TG_OK);
  cr_expect_eq(tg_tape_mark(t).index, before.index, "loading left tensors behind");
  for (tg_dtype dtype = TG_BOOL; dtype <= TG_F64; dtype++) EXPECT_SAME(states[dtype], values[dtype], 0);
}

Test(model, converts_floats_and_integers) {
  const char *path = saved_pair(TG_BF16, TG_I64);
  const tg_tensor a = tg_param("a", VECTOR(TG_F64, 0, 0)), b = tg_state("b", tg_full(t, TG_I32, TG_NO_DIMS, 0));
  cr_assert_eq(tg_load(t, path, STRICT), TG_OK);
  EXPECT_VALUES(a, 1, 2);
  EXPECT_VALUES(b, 300);
}

Test(model, changes_nothing_on_any_mismatch) {
  const char *path = saved_pair(TG_F32, TG_I64);
  const struct {
    const char *name;
    tg_dims shape;
    tg_dtype dtype;
    tg_status status;
    const char *words;
  } cases[] = {
      {"b", {1, {1}}, TG_I64, TG_ERROR_SHAPE, "\"b\" has shape [] in the file, but [1] on the tape"},
      {"b", {0}, TG_F32, TG_ERROR_DTYPE, "\"b\" is i64 in the file, but f32"},
      {"b", {0}, TG_U8, TG_ERROR_DTYPE, "300, which is outside the range of u8"},
      {"c", {0}, TG_I64, TG_ERROR_FILE, "lacks \"c\", and has \"b\""},
  };
  const tg_mark empty = tg_tape_mark(t);
  for (size_t i = 0; i < 2 * sizeof cases / sizeof *cases; i++) {
    const bool a_first = i % 2;
    tg_tensor a = a_first ? tg_param("a", VECTOR(TG_F32, 7, 8)) : TG_NONE;
    tg_state(cases[i / 2].name, tg_zeros(t, cases[i / 2].dtype, cases[i / 2].shape, NULL));
    if (!a_first) a = tg_param("a", VECTOR(TG_F32, 7, 8));
    EXPECT_ERROR(tg_load(t, path, STRICT), cases[i / 2].status, cases[i / 2].words);
    EXPECT_VALUES(a, 7, 8);
    tg_tape_rewind(t, empty);
  }
}

Test(model, refuses_a_float_that_would_overflow_but_keeps_an_infinity) {
  const tg_mark empty = tg_tape_mark(t);
  const tg_tensor wide = tg_param("a", VECTOR(TG_F32, -INFINITY, NAN, 1e5));
  tg_save(t, scratch_path("large"));
  tg_assign(wide, VECTOR(TG_F32, -INFINITY, NAN, 1e3));
  tg_save(t, scratch_path("small"));
  tg_tape_rewind(t, empty);
  const tg_tensor narrow = tg_param("a", VECTOR(TG_F16, 0, 0, 0));
  EXPECT_ERROR(tg_load(t, scratch_path("large"), STRICT), TG_ERROR_DTYPE, "100000, which is outside the range of f16");
  tg_load(t, scratch_path("small"), STRICT);
  EXPECT_VALUES(narrow, -INFINITY, NAN, 1e3);
}

Test(model, allows_missing_and_extra_names_on_request) {
  const char *path = saved_pair(TG_F32, TG_F32);
  const tg_tensor a = tg_param("a", VECTOR(TG_F32, 0, 0));
  EXPECT_ERROR(tg_load(t, path, (tg_load_options){.allow_missing = true}), TG_ERROR_FILE, "allow_extra");
  const tg_tensor c = tg_param("c", VECTOR(TG_F32, 9));
  EXPECT_ERROR(tg_load(t, path, (tg_load_options){.allow_extra = true}), TG_ERROR_FILE, "lacks \"c\"");
  EXPECT_VALUES(a, 0, 0);
  cr_expect_eq(tg_load(t, path, (tg_load_options){true, true}), TG_OK);
  EXPECT_VALUES(a, 1, 2);
  EXPECT_VALUES(c, 9);
}

Test(model, refuses_a_file_that_matches_nothing_whatever_is_allowed) {
  const tg_load_options lenient = {.allow_missing = true, .allow_extra = true};
  const char *path = saved_pair(TG_F32, TG_F32), *empty = scratch_file("empty", BYTES("\2\0\0\0\0\0\0\0{}"));
  EXPECT_ERROR(tg_load(t, path, lenient), TG_ERROR_FILE, "make the parameters before loading");
  EXPECT_ERROR(tg_load(t, empty, STRICT), TG_ERROR_FILE, "no tensor of a model");
  tg_param("module.a", VECTOR(TG_F32, 0, 0));
  EXPECT_ERROR(tg_load(t, path, lenient), TG_ERROR_FILE, "no name matches: it lacks \"module.a\", and has");
  EXPECT_ERROR(tg_load(t, empty, lenient), TG_ERROR_FILE, "no tensor of a model");
}

Test(model, widens_running_statistics_that_were_saved_in_sixteen_bits) {
  const tg_mark empty = tg_tape_mark(t);
  tg_state("norm.running_mean", VECTOR(TG_BF16, 97.5));
  tg_state("norm.running_var", VECTOR(TG_F16, 0.25));
  tg_state("norm.num_batches_tracked", tg_full(t, TG_I64, TG_NO_DIMS, 3));
  tg_save(t, scratch_path("half"));
  tg_tape_rewind(t, empty);
  const tg_batch_norm_params norm = tg_batch_norm_layer(t, "norm", 1, (tg_layer_options){TG_BF16, .no_affine = true});
  tg_load(t, scratch_path("half"), STRICT);
  cr_expect_eq(tg_dtype_of(norm.running_mean), TG_F32);
  EXPECT_VALUES(norm.running_mean, 97.5);
  EXPECT_VALUES(norm.running_var, 0.25);
}

Test(model, loads_under_a_prefix_and_leaves_the_rest_alone) {
  const char *path = saved_pair(TG_F32, TG_F32);
  const tg_tensor a = tg_param("net.a", VECTOR(TG_F32, 0, 0)), b = tg_state("net.b", tg_full(t, TG_F32, TG_NO_DIMS, 0));
  const tg_tensor others[] = {tg_param("a", VECTOR(TG_F32, 7)), tg_param("net2.a", VECTOR(TG_F32, 7, 8)),
                              tg_param("net", VECTOR(TG_F32, 7))};
  for (int dot = 0; dot < 2; dot++) {
    tg_assign(a, VECTOR(TG_F32, 0, 0));
    cr_expect_eq(tg_load(t, path, (tg_load_options){.prefix = dot ? "net." : "net"}), TG_OK);
    EXPECT_VALUES(a, 1, 2);
    EXPECT_VALUES(b, 300);
  }
  EXPECT_ERROR(tg_load(t, path, (tg_load_options){.prefix = "net2"}), TG_ERROR_FILE, "has \"b\" that the tape lacks");
  EXPECT_ERROR(tg_load(t, path, (tg_load_options){true, true, "ne"}), TG_ERROR_FILE, "nothing under \"ne\"");
  EXPECT_VALUES(tg_concat(others, 3, 0), 7, 7, 8, 7);
}

Test(model, a_tied_parameter_is_saved_under_each_name_and_loads_from_either) {
  const tg_mark empty = tg_tape_mark(t);
  const char *path = saved_pair(TG_F32, TG_F32);
  for (int first = 0; first < 2; first++) {
    const tg_tensor w = tg_param(first ? "a" : "head", VECTOR(TG_F32, 0, 0));
    tg_tie(first ? "head" : "a", w);
    cr_expect_eq(tg_load(t, path, (tg_load_options){.allow_extra = true}), TG_OK);
    tg_save(t, scratch_path("tied"));
    cr_expect_eq(tg_load(t, scratch_path("tied"), STRICT), TG_OK);
    tg_tape_rewind(t, empty);
    EXPECT_VALUES(tg_read_safetensors(t, scratch_path("tied"), "a"), 1, 2);
    EXPECT_VALUES(tg_read_safetensors(t, scratch_path("tied"), "head"), 1, 2);
    path = saved_pair(TG_F32, TG_F32);
  }
  const tg_tensor w = tg_param("w", VECTOR(TG_F32, 0, 0));
  tg_tie("net.a", w), tg_tie("net.head", w);
  cr_expect_eq(tg_load(t, scratch_path("tied"), (tg_load_options){.prefix = "net"}), TG_OK);
  EXPECT_VALUES(w, 1, 2);
  tg_tie("__metadata__", w);
  EXPECT_ERROR(tg_save(t, scratch_path("tied")), TG_ERROR_ARGUMENT, "reserved");
}

Test(model, refuses_to_tie_what_the_file_has_apart) {
  const tg_mark empty = tg_tape_mark(t);
  tg_param("a", VECTOR(TG_F32, 1, 2)), tg_param("head", VECTOR(TG_F32, 1, 3));
  tg_save(t, scratch_path("apart"));
  tg_tape_rewind(t, empty);
  const tg_tensor w = tg_param("a", VECTOR(TG_F32, 0, 0));
  tg_tie("head", w);
  EXPECT_ERROR(tg_load(t, scratch_path("apart"), STRICT), TG_ERROR_FILE, "\"head\" differs from another name");
  EXPECT_VALUES(w, 0, 0);
}

Test(model, reads_the_names_that_save_model_leaves_in_the_metadata) {
  const char *path = scratch_file("a", BYTES("\x4D\0\0\0\0\0\0\0{\"__metadata__\":{\"b\":\"a\"},"
                                             "\"a\":{\"dtype\":\"U8\",\"shape\":[],\"data_offsets\":[0,1]}}\7"));
  const tg_tensor zero = tg_zeros(t, TG_U8, TG_NO_DIMS, NULL), b = tg_state("b", zero);
  cr_expect_eq(tg_load(t, path, STRICT), TG_OK, "%s", tg_tape_error(t));
  EXPECT_VALUES(b, 7);
  const tg_tensor a = tg_state("a", zero);
  cr_expect_eq(tg_load(t, path, STRICT), TG_OK);
  EXPECT_VALUES(a, 7);
  EXPECT_VALUES(tg_read_safetensors(t, path, "b"), 7);
}

Test(model, makes_an_earlier_forward_pass_stale) {
  const tg_tensor a = tg_param("a", VECTOR(TG_F32, 1, 2)), loss = tg_sum(tg_mul(a, a));
  tg_save(t, scratch_path("a"));
  tg_load(t, scratch_path("a"), STRICT);
  EXPECT_ERROR(tg_backward(loss), TG_ERROR_STALE, "overwritten");
}

Test(model, refuses_every_truncation) {
  const file_bytes whole = bytes_of_file(saved_pair(TG_F32, TG_F32));
  const tg_tensor a = tg_param("a", VECTOR(TG_F32, 7, 8));
  tg_state("b", tg_full(t, TG_F32, TG_NO_DIMS, 0));
  for (size_t kept = 1; kept < whole.count; kept++) {
    EXPECT_ERROR(tg_load(t, scratch_file("cut", whole.at, kept), STRICT), TG_ERROR_FILE, "truncated");
  }
  EXPECT_VALUES(a, 7, 8);
  free(whole.at);
}

Test(model, refuses_to_save_nothing_or_a_name_that_a_file_cannot_have) {
  EXPECT_ERROR(tg_save(t, scratch_path("a")), TG_ERROR_ARGUMENT, "nothing to save");
  char long_name[1002] = {0};
  const char *const names[][2] = {{"caf\xE9", "not UTF-8"},
                                  {"__metadata__", "reserved"},
                                  {"__training__.random", "reserved"},
                                  {memset(long_name, 'x', 1001), "longer than 1000"}};
  const tg_mark empty = tg_tape_mark(t);
  for (int i = 0; i < 4; i++) {
    tg_param(names[i][0], VECTOR(TG_F32, 1));
    EXPECT_ERROR(tg_save(t, scratch_path("a")), TG_ERROR_ARGUMENT, names[i][1]);
    tg_tape_rewind(t, empty);
  }
  cr_expect_eq(tg_save(NULL, "a"), TG_ERROR_ARGUMENT);
  cr_expect_eq(tg_load(NULL, "a", STRICT), TG_ERROR_ARGUMENT);
}

Test(model, saves_after_an_error_and_at_the_memory_limit) {
  tg_param("a", VECTOR(TG_F32, 1, 2));
  tg_tape_set_memory_limit(t, 1);
  tg_zeros(t, TG_F32, TG_DIMS(1 << 20), NULL);
  cr_expect_eq(tg_save(t, scratch_path("a")), TG_OK);
  cr_expect_eq(tg_save(t, scratch_path("no/folder")), TG_ERROR_FILE);
  EXPECT_ERROR(0, TG_ERROR_MEMORY, "zeros: ");
  tg_tape_set_memory_limit(t, 0);
  EXPECT_VALUES(tg_read_safetensors(t, scratch_path("a"), "a"), 1, 2);
}

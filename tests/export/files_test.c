// The two files: their names and text, what they need, and where their data lies.
#include "tests/export/exported.h"
#include "tests/faults/model.h"
#include "tests/support/scratch_file.h"

TAPE_SUITE(export_files);

static void twice(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)context;
  outputs[0] = tg_mul_scalar(inputs[0], 2);
}

Test(export_files, bad_arguments_leave_the_old_files) {
  const tg_tensor x = VECTOR(TG_F32, 1, 2);
  tg_program *program = tg_compile(t, twice, 1, 1, NULL);
  static const char *const NAMES[] = {"", "my model", "2fast", "a/b", "a.b", "int", "é", "a*/"};
  for (size_t i = 0; i < sizeof NAMES / sizeof *NAMES; i++)
    EXPECT_ERROR(tg_export_c(program, &x, scratch_folder(), NAMES[i]), TG_ERROR_ARGUMENT, "is no C identifier");
  EXPECT_ERROR(tg_export_c(program, &x, scratch_folder(), NULL), TG_ERROR_ARGUMENT, "the name is null");
  EXPECT_ERROR(tg_export_c(program, &x, NULL, "model"), TG_ERROR_ARGUMENT, "the folder is null");
  EXPECT_ERROR(tg_export_c(program, NULL, scratch_folder(), "model"), TG_ERROR_ARGUMENT, "a list of 1 inputs");
  cr_expect_eq(tg_export_c(NULL, &x, scratch_folder(), "model"), TG_ERROR_ARGUMENT);

  scratch_file("model.h", BYTES("old"));
  cr_assert(succeeds("mkdir model.c"));
  EXPECT_ERROR(tg_export_c(program, &x, scratch_folder(), "model"), TG_ERROR_FILE, "it is a directory");
  EXPECT_ERROR(tg_export_c(program, &x, scratch_path("model.h/below"), "model"), TG_ERROR_FILE,
               "cannot make the folder");
  cr_expect(succeeds("test \"$(cat model.h)\" = old && test \"$(echo *)\" = 'model.c model.h'"));
  cr_expect_eq(tg_export_c(program, &x, scratch_path("two/folders/"), "model"), TG_OK);
  cr_expect(succeeds("test -s two/folders/model.c"));
  tg_program_free(program);
}

static const char *const ODD_NAMES[] = {"*/ broken /*",
                                        "a\"b\\",
                                        "line\n#error out",
                                        "?\?/",
                                        "a.b",
                                        "a_b",
                                        "a b",
                                        "a_b_2",
                                        "int",
                                        "class",
                                        "NAN",
                                        "1st",
                                        "größe",
                                        "_",
                                        "$real",
                                        "%s%n",
                                        "random",
                                        "scratch_f32",
                                        "model_STATE_BYTES",
                                        "uint8_t",
                                        "}{",
                                        "linux"};
enum { ODD_COUNT = sizeof ODD_NAMES / sizeof *ODD_NAMES };

static void add_odd_ones(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  const bool *assigns = context;
  *outputs = tg_dropout(*inputs, 0.5, true);
  for (int i = 0; i < ODD_COUNT; i++) {
    const tg_tensor each = tg_find_param(t, ODD_NAMES[i]);
    *outputs = tg_label(tg_cumsum(tg_add(*outputs, each), 0), ODD_NAMES[i]);
    if (*assigns) tg_assign(each, tg_sin(*outputs));
  }
}

Test(export_files, names_stay_text_in_c_and_cpp) {
  for (int i = 0; i < ODD_COUNT; i++) tg_state(ODD_NAMES[i], tg_uniform(t, TG_F32, TG_DIMS(2), 0, 1));
  const tg_tensor x = VECTOR(TG_F32, 1, 2);
  for (int round = 0; round < 2; round++) {
    bool assigns = round;
    tg_program *program = tg_compile(t, add_odd_ones, 1, 1, &assigns);
    const exported c = build_export(program, &x, 1, 1, "");
    tg_tensor got, expected;
    add_odd_ones(&x, &expected, &assigns);
    cr_expect_eq(run_export(&c, &x, &expected, &got), 0);
    EXPECT_SAME(got, expected, 1e-6);
    cr_expect(succeeds("c++ -x c++ -std=gnu++17 -pedantic -Wall -Wextra -Werror -fsyntax-only model.c"));
    close_export(&c);
    tg_program_free(program);
  }
}

static void cropped_away(const tg_tensor *x, tg_tensor *y, void *context) {
  (void)context;
  const tg_tensor copy = tg_broadcast_to(tg_mul_scalar(*x, 2), TG_DIMS(1, 1));
  y[0] = tg_concat((tg_tensor[]){copy, *x}, 2, 0);
  y[1] = tg_pad(copy, TG_DIMS(1, -1), 0.5);
}

Test(export_files, a_value_that_nothing_reads_gives_no_warning) {
  tg_program *program = tg_compile(t, cropped_away, 1, 2, NULL);
  const tg_tensor x = tg_full(t, TG_F64, TG_DIMS(1, 1), 1);
  cr_assert_eq(tg_export_c(program, &x, scratch_folder(), "model"), TG_OK);
  cr_expect(succeeds("cc -std=c99 -pedantic -Wall -Wextra -Werror -fsyntax-only model.c"));
  tg_program_free(program);
}

// A frame for the run, one for a part of its list, one for a step, and three of helpers.
Test(export_files, need_only_libm_and_a_small_stack) {
  model m = make_model(t);
  train_step(&m, 4);
  tg_program *program = tg_compile(t, step_of_model, 0, 1, &m);
  const uint64_t before = fingerprint(&m), draws = tg_tape_random_state(t).draws;
  const uint32_t nodes = node_count();
  cr_assert_eq(tg_export_c(program, NULL, scratch_folder(), "net_one"), TG_OK, "%s", tg_tape_error(t));
  cr_expect_eq(fingerprint(&m), before);
  cr_expect_eq(tg_tape_random_state(t).draws, draws);
  cr_expect_eq(node_count(), nodes);
  cr_assert_eq(tg_export_c(program, NULL, scratch_folder(), "net_two"), TG_OK);
  cr_expect(succeeds("sed s/net_two/net_one/g net_two.c | cmp - net_one.c"));

  cr_assert(
      succeeds("cc -std=c99 -O2 -pedantic -Wall -Wextra -Wshadow -Wdouble-promotion -Werror -fstack-usage "
               "-fno-stack-protector -c net_one.c"));
  cr_expect(succeeds("test \"$(nm net_one.o | grep -c ' [TbBdDC] ')\" = 2"),
            "it has a mutable global, or a third function");
  cr_expect(succeeds("! nm -u net_one.o | grep -vE ' (mem(cpy|set|move)|[a-z0-9]+f|_GLOBAL_OFFSET_TABLE_)$'"));
  cr_expect(succeeds("test \"$(grep '#include' net_one.c | grep -cvE '<(math|stddef|stdint|string).h>')\" = 1"));
  cr_expect(succeeds("cut -f 2 net_one.su | sort -n | tail -n 6 | awk '{ sum += $1 } END { exit sum > 4096 }'"));
  cr_expect(file_has("net_one.h", "#define net_one_STACK_BYTES 4096"));

  scratch_file("main.cpp", BYTES("#include \"net_one.h\"\n#include \"net_two.h\"\n"
                                 "net_one_state a;\nnet_two_state b;\n"
                                 "int main() { float x, y; net_one_init(&a); net_two_init(&b); return net_one_run(&a, "
                                 "&x) || net_two_run(&b, &y) || x - y > 1e-5f || y - x > 1e-5f; }\n"));
  cr_expect(
      succeeds("cc -c net_two.c && c++ -std=c++11 -pedantic -Wall -Wextra -Werror main.cpp net_one.o net_two.o -o both "
               "&& ./both"));
  tg_program_free(program);
  tg_optimizer_free(m.optimizer);
}

typedef struct {
  tg_tensor table, weight, mean, variance;
} fixed_weights;

static void predict(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  const fixed_weights *w = context;
  outputs[0] = tg_index_select(w->table, 0, inputs[0]);
  outputs[1] = tg_batch_norm(tg_conv1d(inputs[1], w->weight, TG_NONE, (tg_conv1d_options){0}), w->mean, w->variance,
                             TG_NONE, TG_NONE, false, 0.1, 1e-5);
  outputs[2] = tg_matmul(tg_cholesky(tg_add(tg_eye(t, TG_F32, 16, 16), tg_full(t, TG_F32, TG_NO_DIMS, 1))), inputs[1]);
}

Test(export_files, fixed_weights_are_exact_constants) {
  const fixed_weights w = {tg_param("table", VECTOR(TG_F32, 0.1, -0.0, 1e-45, 3.4e38, -INFINITY, NAN, 1 / 3.0)),
                           tg_param("weight", tg_normal(t, TG_F32, TG_DIMS(16, 16, 1), 0, 1)),
                           tg_state("mean", tg_normal(t, TG_F32, TG_DIMS(16), 0, 1)),
                           tg_state("variance", tg_uniform(t, TG_F32, TG_DIMS(16), 1, 2))};
  const tg_tensor inputs[] = {VECTOR(TG_U8, 0, 1, 2, 3, 4, 5, 6), tg_normal(t, TG_F32, TG_DIMS(1, 16, 16), 0, 1)};
  tg_program *program = tg_compile(t, predict, 2, 3, (void *)&w);
  const exported c = build_export(program, inputs, 2, 3, "double constants(void) { return model_CONSTANT_BYTES; }");
  tg_tensor got[3], expected[3];
  predict(inputs, expected, (void *)&w);
  cr_expect_eq(run_export(&c, inputs, expected, got), 0);
  cr_expect_eq(memcmp(tg_data(got[0]), tg_data(w.table), 7 * sizeof(float)), 0);
  EXPECT_SAME(got[1], expected[1], 1e-5);
  EXPECT_SAME(got[2], expected[2], 1e-5);
  // The table, the weight and a bias with the batch norm folded in, and the factor.
  cr_expect_eq(call_export(&c, "constants"), (7 + 256 + 16 + 256) * sizeof(float));
  cr_expect(!file_has("model.h", "weight[") && file_has("model.h", "model_INPUT1_COUNT 256 // f32 [1, 16, 16]"));
  close_export(&c);
  tg_program_free(program);
}

static void swap_and_count(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)context;
  tg_assign(inputs[2], tg_add(inputs[2], tg_sum(tg_gather(inputs[0], 0, inputs[3]))));
  tg_gather(inputs[1], 0, tg_add(inputs[3], inputs[3]));
  outputs[0] = inputs[1];
  outputs[1] = inputs[0];
}

Test(export_files, arguments_may_overlap_be_overwritten_or_be_left_out) {
  const tg_tensor inputs[] = {VECTOR(TG_F32, 1, 2), VECTOR(TG_F32, 3, 4), tg_state("total", VECTOR(TG_F32, 0)),
                              VECTOR(TG_I32, 0), TG_NONE};
  tg_program *program = tg_compile(t, swap_and_count, 5, 3, NULL);
  const exported c = build_export(program, inputs, 5, 3,
                                  "static float a[] = {1, 2}, b[] = {3, 4}, total = 10;\n"
                                  "static double with(int32_t i) {\n"
                                  "  const int error = model_run(&state, a, b, &total, &i, NULL, a, b, NULL);\n"
                                  "  return error * 10000 + total * 100 + a[0] * 10 + b[0];\n"
                                  "}\n"
                                  "double good(void) { return with(0); }\n"
                                  "double bad(void) { return with(1); }\n");
  cr_expect_eq(call_export(&c, "good"), 1131);
  cr_expect_eq(call_export(&c, "bad"), 11131);
  close_export(&c);
  tg_program_free(program);
}

static void spread_out(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  (void)context;
  outputs[0] = tg_sum(tg_mul(inputs[0], tg_transpose(inputs[0], 0, 1)));
}

Test(export_files, a_tensor_too_large_is_refused) {
  const tg_tensor x = tg_zeros(t, TG_F32, TG_DIMS(40000, 1), NULL);
  tg_program *program = tg_compile(t, spread_out, 1, 1, NULL);
  EXPECT_ERROR(tg_export_c(program, &x, scratch_folder(), "model"), TG_ERROR_ARGUMENT, "2^30 elements or more");
  tg_program_free(program);
}

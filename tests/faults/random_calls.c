#include "tests/faults/random_calls.h"

#include <limits.h>

#include "ops/core/registry.h"
#include "tests/ops/cases/case.h"
#include "tests/support/scratch_file.h"

int draw(player *c, int end) {
  c->random = c->random * 6364136223846793005U + 1442695040888963407U;  // Knuth's linear congruential generator
  return (int)((c->random >> 33) % (uint64_t)end);
}

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))
#define ONE_OF(type, ...) ((type[]){__VA_ARGS__})[draw(c, COUNT(((type[]){__VA_ARGS__})))]

// ---- Arguments ----

static bool rarely(player *c) { return draw(c, 12) == 0; }

static int any_int(player *c, int low, int high) {
  return rarely(c) ? ONE_OF(int, INT_MIN, -9, -1, 0, 8, 9, 65536, INT_MAX) : low + draw(c, high - low + 1);
}

static int64_t any_size(player *c, int low, int high) {
  return rarely(c) ? ONE_OF(int64_t, INT64_MIN, -1, 0, 0, 17, 1LL << 31, 1LL << 40, INT64_MAX) : any_int(c, low, high);
}

static double any_real(player *c) {
  return rarely(c) ? ONE_OF(double, NAN, INFINITY, -INFINITY, -1, 1e300, 5e-324, -0.0, 1e19) : draw(c, 9) / 8.0;
}

static tg_dtype any_dtype(player *c) {
  return draw(c, 3) ? ONE_OF(tg_dtype, TG_F32, TG_F64) : (tg_dtype)draw(c, TG_F64 + 2);
}

static tg_dims any_dims(player *c, int low, int high) {
  tg_dims dims = {rarely(c) ? draw(c, TG_MAX_RANK + 3) - 1 : draw(c, 5)};
  for (int i = 0; i < TG_MAX_RANK; i++) dims.at[i] = any_size(c, low, high);
  return dims;
}

static tg_tensor any_tensor(player *c) {
  if (draw(c, 25)) return c->tensors[draw(c, KEPT_TENSORS)];
  return ONE_OF(tg_tensor, TG_NONE, c->foreign, {c->tape, 0, 0}, {c->tape, UINT32_MAX, 1});
}

// A variable if its type allows. An empty one may have other axes that are very long.
static tg_tensor new_tensor(player *c, tg_dtype dtype, tg_dims shape) {
  if (shape.count > 1 && shape.count <= TG_MAX_RANK && draw(c, 30) == 0) {
    shape.at[draw(c, shape.count)] = 1LL << 40;
    shape.at[draw(c, shape.count)] = 0;
  }
  const tg_tensor values =
      rarely(c) ? tg_full(c->tape, TG_F64, shape, any_real(c)) : tg_normal(c->tape, TG_F64, shape, 1, 1);
  return dtype >= TG_F16 && !rarely(c) ? tg_variable_from(tg_cast(values, dtype)) : tg_cast(values, dtype);
}

static tg_tensor of_rank(player *c, int rank, int64_t size) {
  tg_dims shape = {rank};
  for (int i = 0; i < rank; i++) shape.at[i] = rarely(c) ? any_size(c, 0, 5) : size;
  return rarely(c) ? any_tensor(c) : new_tensor(c, any_dtype(c), shape);
}

#define X any_tensor(c)
#define RANK(rank) of_rank(c, rank, 2)
#define MAYBE(x) (draw(c, 2) ? (x) : TG_NONE)
#define LIST ((const tg_tensor[]){X, X, X})
#define LENGTH (rarely(c) ? -draw(c, 2) : 1 + draw(c, 3))
#define AXIS any_int(c, -2, 2)
#define AXES any_dims(c, -2, 2)
#define SHAPE any_dims(c, 1, 3)
#define SIZE any_size(c, 1, 3)
#define OFFSET any_size(c, -3, 3)
#define OPTION any_int(c, 0, 2)
#define REAL any_real(c)
#define FLAG draw(c, 2)
#define DTYPE any_dtype(c)
#define NAME ONE_OF(const char *, "a", "b", "a.b", "c", "d", "e", "<\"\xFF>", "", NULL)
#define PATH (rarely(c) ? NULL : scratch_path(ONE_OF(const char *, "one", "one", "two", "no/folder")))
#define OPTIMIZER c->optimizers[draw(c, KEPT_OPTIMIZERS)]

// NOLINTBEGIN(bugprone-macro-parentheses): each is a statement
// These make a list of calls, and run the one that `chosen` counts down to.
#define GIVES(call) \
  if (chosen-- == 0) return c->last_call = #call, (call)
#define DOES(call) \
  if (chosen-- == 0) return c->last_call = #call, (void)(call), TG_NONE
// NOLINTEND(bugprone-macro-parentheses)

// ---- Every operation, on its own test inputs with some of them spoiled ----

static tg_tensor spoiled(player *c, tg_tensor x) {
  tg_dims shape = tg_shape(x);
  if (shape.count) shape.at[draw(c, shape.count)] = draw(c, 3);
  const int way = draw(c, 4);
  return way == 0 ? X : way == 1 ? tg_cast(x, DTYPE) : new_tensor(c, tg_dtype_of(x), way == 2 ? shape : tg_shape(x));
}

static tg_tensor call_operation(player *c) {
  const op_case *of = case_at(draw(c, case_count()));
  const operation *op = tgi_find_operation(of->function);
  if (op && op->internal) return TG_NONE;  // only the library calls those, so they trust their arguments
  c->last_call = of->function;
  const tg_mark start = tg_tape_mark(c->other);
  sample s = draw_sample(c->other, of, (uint64_t)draw(c, 1000));
  // One size becomes 0 in every input, which keeps their shapes in step.
  const int64_t emptied = draw(c, 5) ? -1 : s.in[0].shape.at[draw(c, 4)];
  const tg_dtype dtype = DTYPE;
  tg_tensor in[MAX_CASE_INPUTS] = {0};
  for (int i = 0; i < s.count; i++) {
    for (int axis = 0; axis < s.in[i].shape.count; axis++) s.in[i].shape.at[axis] *= s.in[i].shape.at[axis] != emptied;
    in[i] = make_input(c->tape, &s, i, dtype);
    if (draw(c, 2 * s.count + 1) == 0) in[i] = spoiled(c, in[i]);
  }
  tg_tape_rewind(c->other, start);
  return in[0].tape == c->tape ? run_case(c->tape, of, in)
                               : TG_NONE;  // some cases make tensors on the first one's tape
}

// ---- Operations with arguments other than tensors ----

static tg_tensor call_shape_operation(player *c, int chosen) {
  tg_tensor parts[3];
  GIVES(tg_reshape(X, any_dims(c, -1, 3)));
  GIVES(tg_squeeze(X, AXIS));
  GIVES(tg_unsqueeze(X, AXIS));
  GIVES(tg_flatten(X, AXIS, AXIS));
  GIVES(tg_broadcast_to(X, any_dims(c, -1, 3)));
  GIVES(tg_permute(X, AXES));
  GIVES(tg_transpose(X, AXIS, AXIS));
  GIVES(tg_flip(X, AXES));
  GIVES(tg_roll(X, SIZE, AXIS));
  GIVES(tg_tile(X, AXES));
  GIVES(tg_diag_embed(X));
  GIVES(tg_rope(X, SIZE, REAL));
  GIVES(tg_multinomial(X, SIZE, FLAG));
  GIVES(tg_select(X, AXIS, OFFSET));
  GIVES(tg_slice(X, AXIS, OFFSET, OFFSET, OFFSET));
  DOES(tg_split(X, FLAG ? NULL : SHAPE.at, LENGTH, AXIS, rarely(c) ? NULL : parts));
  GIVES(tg_diagonal(X, OFFSET, AXIS, AXIS));
  GIVES(tg_glu(X, AXIS));
  GIVES(tg_concat(LIST, LENGTH, AXIS));
  GIVES(tg_stack(LIST, LENGTH, AXIS));
  GIVES(tg_pad(X, AXES, REAL));
  GIVES(tg_pad_with(X, AXES, OPTION));
  GIVES(tg_tril(X, OFFSET));
  GIVES(tg_triu(X, OFFSET));
  GIVES(tg_masked_fill(X, tg_isnan(X), REAL));
  GIVES(tg_index_select(X, AXIS, tg_cast(RANK(1), TG_I32)));
  GIVES(tg_index_add(RANK(2), AXIS, tg_cast(RANK(1), TG_U8), RANK(2)));
  GIVES(tg_gather(X, AXIS, tg_cast(X, TG_I64)));
  GIVES(tg_scatter_add(RANK(2), AXIS, tg_cast(RANK(2), TG_I64), RANK(2)));
  GIVES(tg_one_hot(tg_cast(X, TG_I64), any_size(c, -1, 9)));
  GIVES(tg_sort(X, AXIS, FLAG, FLAG ? parts : NULL));
  GIVES(tg_topk(X, SIZE, AXIS, FLAG, FLAG ? parts : NULL));
  return TG_NONE;
}

static tg_tensor call_reduction(player *c, int chosen) {
  typedef tg_tensor (*over_axes)(tg_tensor, tg_dims, bool);
  typedef tg_tensor (*along_axis)(tg_tensor, int);
  GIVES(ONE_OF(over_axes, tg_sum_over, tg_mean_over, tg_prod_over, tg_norm_over)(X, AXES, FLAG));
  GIVES(ONE_OF(over_axes, tg_max_over, tg_min_over, tg_any_over, tg_all_over, tg_logsumexp_over)(X, AXES, FLAG));
  GIVES(ONE_OF(along_axis, tg_cumsum, tg_cumprod, tg_argmax, tg_argmin, tg_softmax, tg_log_softmax)(X, AXIS));
  GIVES((FLAG ? tg_var_over : tg_std_over)(X, AXES, FLAG, OPTION));
  GIVES(tg_huber_loss(RANK(2), RANK(2), REAL));
  GIVES((FLAG ? tg_cross_entropy_with : tg_nll_loss_with)(RANK(2), FLAG ? tg_cast(RANK(1), TG_I64) : RANK(2),
                                                          (tg_class_loss_options){REAL, OFFSET, FLAG}));
  GIVES(tg_layer_norm(X, MAYBE(RANK(1)), MAYBE(RANK(1)), REAL));
  GIVES(tg_rms_norm(X, MAYBE(RANK(1)), REAL));
  GIVES(tg_group_norm(X, SIZE, MAYBE(RANK(1)), MAYBE(RANK(1)), REAL));
  GIVES(tg_batch_norm(RANK(3), MAYBE(RANK(1)), MAYBE(RANK(1)), MAYBE(RANK(1)), MAYBE(RANK(1)), FLAG, REAL, REAL));
  GIVES(tg_dropout(X, REAL, FLAG));
  GIVES(tg_clamp(X, REAL, REAL));
  GIVES((FLAG ? tg_pow_scalar : tg_celu)(X, REAL));
  GIVES(tg_true_divide(X, X, DTYPE));
  GIVES(tg_where(tg_isnan(X), X, X));
  GIVES(tg_elementwise(ONE_OF(const char *, "mul", "add", "tanh", "elu", "?", NULL), LIST, LENGTH));
  return TG_NONE;
}

static tg_tensor call_network(player *c, int chosen) {
  const tg_conv_options conv = {OPTION, OPTION, OPTION, OPTION, OPTION, OPTION, any_int(c, 0, 1), rarely(c) * OPTION};
  const tg_pool_options pool = {any_int(c, 2, 3), any_int(c, 2, 3), OPTION, OPTION, any_int(c, 0, 1), FLAG, FLAG, FLAG};
  const tg_layer_options layer = {FLAG ? 0 : DTYPE, FLAG, FLAG, OPTION, OPTION, FLAG};
  tg_tensor h = MAYBE(X), cell = MAYBE(X);
  GIVES(tg_matmul(X, X));
  GIVES(tg_linear(X, RANK(2), MAYBE(RANK(1))));
  GIVES((FLAG ? tg_conv2d : tg_conv_transpose2d)(RANK(4), RANK(4), MAYBE(RANK(1)), conv));
  GIVES(tg_conv1d(RANK(3), RANK(3), MAYBE(RANK(1)), (tg_conv1d_options){OPTION, OPTION, OPTION, OPTION}));
  GIVES((FLAG ? tg_max_pool2d : tg_avg_pool2d)(of_rank(c, 4, 3), pool));
  GIVES(tg_attention(RANK(3), RANK(3), RANK(3), (tg_attention_options){FLAG, MAYBE(RANK(2)), REAL, REAL, SIZE}));
  GIVES(tg_apply_gru_with(RANK(3), &h, tg_gru_layer(c->tape, NAME, 2, SIZE, layer),
                          (tg_recurrent_options){MAYBE(tg_cast(RANK(1), TG_I64)), FLAG}));
  GIVES(tg_apply_lstm(RANK(3), FLAG ? &h : NULL, &cell, tg_lstm_layer(c->tape, NAME, 2, SIZE, layer)));
  GIVES(tg_apply_batch_norm(RANK(3), tg_batch_norm_layer(c->tape, NAME, SIZE, layer), FLAG));
  GIVES(tg_linear_layer(c->tape, NAME, SIZE, SIZE, layer).weight);
  GIVES(tg_conv2d_layer(c->tape, NAME, SIZE, SIZE, OPTION, OPTION, layer).weight);
  GIVES((FLAG ? tg_xavier_normal : tg_kaiming_uniform)(c->tape, DTYPE, SHAPE, REAL));
  GIVES(tg_batch_indices(c->tape, (tg_batches){SIZE, SIZE, 1, FLAG, FLAG, OPTION, OPTION}, OFFSET));
  return TG_NONE;
}

// ---- The tape and its tensors ----

static tg_tensor call_engine(player *c, int chosen) {
  GIVES(new_tensor(c, DTYPE, SHAPE));
  GIVES(tg_full(c->tape, DTYPE, SHAPE, REAL));
  GIVES((FLAG ? tg_uniform : tg_normal)(c->tape, DTYPE, SHAPE, REAL, 4 * REAL));
  GIVES(tg_randperm(c->tape, SIZE));
  GIVES(tg_arange(c->tape, DTYPE, REAL, REAL, REAL));
  GIVES(tg_linspace(c->tape, DTYPE, REAL, REAL, SIZE));
  GIVES(tg_eye(c->tape, DTYPE, SIZE, SIZE));
  GIVES((FLAG ? tg_param : tg_state)(NAME, X));
  GIVES(tg_label(X, NAME));
  GIVES(tg_detach(X));
  GIVES(tg_find_param(c->tape, NAME));
  DOES(tg_assign(X, X));
  DOES(tg_assign_slice(X, AXIS, SIZE, X));
  DOES(tg_item(X));
  DOES(tg_print(X, rarely(c) ? NULL : c->out));
  DOES(tg_set_frozen(c->tape, NAME, FLAG));
  DOES(c->marks[draw(c, KEPT_MARKS)] = tg_tape_mark(rarely(c) ? c->other : c->tape));
  DOES(tg_tape_rewind(c->tape, c->marks[draw(c, KEPT_MARKS)]));
  DOES(tg_tape_set_recording(c->tape, draw(c, 4)));
  DOES(tg_tape_trap_non_finite(c->tape, rarely(c)));
  return TG_NONE;
}

// ---- Derivatives. A user's function here makes a call of its own, which may be wrong too. ----

static tg_tensor users_function(const tg_tensor *in, const void *captured) {
  player copy = *(const player *)captured;  // so that each run makes the same call
  const tg_tensor extra = (draw(&copy, 2) ? call_engine : call_reduction)(&copy, draw(&copy, 20));
  return extra.tape && rarely(&copy) ? extra : tg_mul(in[0], tg_sin(in[0]));
}

static tg_tensor users_forward(tg_call *call) { return call->saved[0] = users_function(call->inputs, call->captured); }

static tg_tensor users_backward(const tg_call *call, int input, tg_tensor grad) {
  return tg_mul(grad, users_function(&call->inputs[input], call->captured));
}

static tg_tensor call_derivative(player *c, int chosen) {
  const tg_tensor x = X, y = FLAG ? c->tensors[0] : tg_mul(x, X);  // the first is the latest result
  const tg_op op = {rarely(c) ? NULL : "mine", users_forward, rarely(c) ? NULL : users_backward, FLAG, rarely(c)};
  const tg_check_options check = {OPTION, rarely(c) ? REAL : 0, 0, rarely(c) ? REAL : 0};
  const bool small = tg_numel(x) <= 8 && tg_numel(y) <= 30;
  tg_tensor results[3];
  DOES(tg_backward(tg_sum(y)));
  DOES(tg_backward(X));
  GIVES(tg_grad(x));
  DOES(tg_set_grad(x, FLAG ? x : X));
  GIVES(tg_derivative(tg_sum(y), x));
  DOES(tg_vjp(y, y, LIST, LENGTH, rarely(c) ? NULL : results));
  GIVES(tg_jvp(y, &x, FLAG ? &x : LIST, 1));
  GIVES(tg_hvp(tg_sum(y), x, x));
  GIVES(tg_recompute(rarely(c) ? NULL : users_function, LIST, LENGTH, c, sizeof *c));
  GIVES(tg_apply(rarely(c) ? NULL : &op, LIST, LENGTH, c, sizeof *c));
  if (!small) return TG_NONE;
  GIVES(tg_jacobian(y, x));
  GIVES(tg_hessian(tg_sum(y), x));
  DOES(tg_explain(y, OPTION, rarely(c) ? NULL : c->out));
  DOES(tg_explain_slope(y, OPTION, c->out));
  DOES(tg_explain_function(x.tape, users_function, &x, 1, c, (tg_view){.order = OPTION}, OPTION, c->out));
  DOES(tg_check_tape(tg_mul(x, x), check));
  DOES(tg_check_function(users_function, &x, 1, c, check));
  return TG_NONE;
}

// ---- Optimisers and files ----

static void replace_optimizer(player *c) {
  tg_optimizer **place = &OPTIMIZER;
  const tg_tensor list[] = {X, X, X}, *params = FLAG ? list : NULL;
  const int count = params || rarely(c) ? LENGTH : 0, kind = draw(c, 3);
  tg_optimizer_free(*place);
  *place = kind == 0   ? tg_sgd(c->tape, (tg_sgd_options){REAL, REAL, REAL, FLAG, params, count})
           : kind == 1 ? tg_adamw(c->tape, (tg_adamw_options){REAL, REAL, REAL, REAL, REAL, params, count, FLAG})
                       : tg_rmsprop(c->tape, (tg_rmsprop_options){REAL, REAL, REAL, REAL, REAL, FLAG, params, count});
}

static tg_tensor call_training(player *c, int chosen) {
  DOES(replace_optimizer(c));
  DOES(tg_step(OPTIMIZER));
  DOES(tg_clip_grad_norm(OPTIMIZER, REAL));
  DOES(tg_clip_grad_value(OPTIMIZER, REAL));
  DOES(tg_set_learning_rate(OPTIMIZER, REAL));
  DOES(tg_zero_grad(c->tape));
  DOES(tg_load(c->tape, PATH, (tg_load_options){FLAG, FLAG}));
  DOES(tg_load_training(c->tape, c->optimizers, draw(c, KEPT_OPTIMIZERS + 1), PATH));
  GIVES(FLAG ? tg_read_npy(c->tape, PATH) : tg_read_safetensors(c->tape, PATH, NAME));
  if (draw(c, 4)) return TG_NONE;  // saving waits for the disk
  DOES(tg_save_training(c->tape, c->optimizers, draw(c, KEPT_OPTIMIZERS + 1), PATH));
  DOES(tg_write_npy(X, PATH));
  return TG_NONE;
}

// ---- Programs. The function makes a few calls of any kind, the same ones each time unless it is told to vary. ----

typedef tg_tensor (*call_list)(player *, int);

typedef struct {
  player start;
  bool varies;
} program_script;

static void users_procedure(const tg_tensor *inputs, tg_tensor *outputs, void *context) {
  program_script *script = context;
  player copy = script->start, *c = &copy;
  script->start.random += script->varies;
  c->tensors[0] = c->tensors[1] = inputs[0], c->tensors[2] = inputs[1];
  for (int calls = 1 + draw(c, 4); calls; calls--) {
    const call_list list =
        ONE_OF(call_list, call_shape_operation, call_reduction, call_network, call_engine, call_derivative, NULL);
    const tg_tensor result = list ? list(c, draw(c, 20)) : (tg_step(OPTIMIZER), TG_NONE);
    if (result.tape) c->tensors[0] = c->tensors[draw(c, KEPT_TENSORS)] = outputs[draw(c, 2)] = result;
  }
}

static tg_tensor call_program(player *c) {
  program_script script = {*c, rarely(c)};
  tg_program *program = tg_compile(c->tape, rarely(c) ? NULL : users_procedure, 2, 2, &script);
  tg_tensor inputs[] = {X, X}, outputs[2] = {0};
  for (int runs = 1 + draw(c, 2); runs; runs--) tg_run(program, rarely(c) ? NULL : inputs, outputs);
  if (FLAG) tg_print_program(program, rarely(c) ? NULL : c->out);
  tg_program_free(program);
  c->last_call = "tg_run";
  return outputs[0];
}

tg_tensor call_at_random(player *c) {
  enum { LONGEST_LIST = 30 };  // a choice past the end of a list makes no call
  c->last_call = "none";
  if (draw(c, 5) == 0) return call_operation(c);
  if (draw(c, 10) == 0) return call_program(c);
  return ONE_OF(call_list, call_shape_operation, call_reduction, call_network, call_engine, call_derivative,
                call_derivative, call_training)(c, draw(c, LONGEST_LIST));
}

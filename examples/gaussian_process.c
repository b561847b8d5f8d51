// Gaussian-process regression. It fits the kernel's length and height, and the noise, by their marginal likelihood,
// and draws the prediction with its uncertainty:  gaussian_process [CHART.svg]
#include <math.h>
#include <tapegrad.h>

enum { POINTS = 80, GRID = 200 };
static const double NOISE = 0.15, END = 10;

typedef struct {
  tg_tensor x, y;                               // [POINTS]
  tg_tensor log_length, log_height, log_noise;  // logarithms, so that each stays positive
} process;

static tg_tensor truth(tg_tensor x) { return tg_add(tg_sin(x), tg_mul_scalar(tg_sin(tg_mul_scalar(x, 2.3)), 0.5)); }
static tg_tensor variance_of(tg_tensor log_size) { return tg_exp(tg_mul_scalar(log_size, 2)); }

// height² exp(-(a_i - b_j)² / 2 length²)
static tg_tensor kernel(const process *p, tg_tensor a, tg_tensor b) {
  const tg_tensor distances = tg_div(tg_sub(tg_unsqueeze(a, 1), b), tg_exp(p->log_length));
  return tg_mul(variance_of(p->log_height), tg_exp(tg_mul_scalar(tg_square(distances), -0.5)));
}

// The L for which L L^T is the covariance of y.
static tg_tensor factor(const process *p) {
  const tg_tensor noise = tg_mul(variance_of(p->log_noise), tg_eye(p->x.tape, TG_F64, POINTS, POINTS));
  return tg_cholesky(tg_add(kernel(p, p->x, p->x), noise));
}

// -ln p(y), but for a constant: |L^-1 y|² / 2 + ln det L.
static tg_tensor surprise(void *context) {
  const process *p = context;
  const tg_tensor l = factor(p), white = tg_solve_triangular(l, p->y, false);
  return tg_add(tg_mul_scalar(tg_sum(tg_square(white)), 0.5), tg_sum(tg_log(tg_diagonal(l, 0, 0, 1))));
}

// Returns the mean of the function at these places, and gives its standard deviation.
static tg_tensor predict(const process *p, tg_tensor places, tg_tensor *deviation) {
  const tg_tensor l = factor(p), weights = tg_solve_triangular(l, kernel(p, p->x, places), false);
  *deviation = tg_sqrt(tg_sub(variance_of(p->log_height), tg_einsum("ij,ij->j", (tg_tensor[]){weights, weights}, 2)));
  return tg_matmul(tg_solve_triangular(l, p->y, false), weights);
}

static void draw(const process *p, tg_tensor grid, tg_tensor mean, tg_tensor margin, const char *path) {
  // A point between two gaps is drawn as a dot.
  const tg_tensor dots_x = tg_pad(tg_unsqueeze(p->x, 1), TG_DIMS(0, 1), NAN);
  const tg_tensor dots_y = tg_pad(tg_unsqueeze(p->y, 1), TG_DIMS(0, 1), NAN);
  const tg_tensor edges[] = {tg_add(mean, margin), tg_sub(mean, margin)};
  const tg_tensor band_x = tg_pad(tg_broadcast_to(grid, TG_DIMS(2, GRID)), TG_DIMS(0, 1), NAN);
  const tg_tensor band_y = tg_pad(tg_stack(edges, 2, 0), TG_DIMS(0, 1), NAN);
  const tg_series series[] = {{"prediction", tg_data_f64(grid), tg_data_f64(mean), GRID},
                              {"two deviations", tg_data_f64(band_x), tg_data_f64(band_y), tg_numel(band_x)},
                              {"truth", tg_data_f64(grid), tg_data_f64(truth(grid)), GRID},
                              {"data", tg_data_f64(dots_x), tg_data_f64(dots_y), tg_numel(dots_x)}};
  if (tg_save_chart(grid.tape, series, 4, (tg_chart_options){"A Gaussian process", "x", "y"}, path) == TG_OK)
    printf("the chart is in %s\n", path);
}

int main(int argc, char **argv) {
  tg_tape *tape = tg_tape_new();
  process p = {.x = tg_uniform(tape, TG_F64, TG_DIMS(POINTS), 0, END)};
  p.y = tg_add(truth(p.x), tg_normal(tape, TG_F64, TG_DIMS(POINTS), 0, NOISE));
  p.log_length = tg_param("log_length", tg_full(tape, TG_F64, TG_NO_DIMS, 0));
  p.log_height = tg_param("log_height", tg_full(tape, TG_F64, TG_NO_DIMS, 0));
  p.log_noise = tg_param("log_noise", tg_full(tape, TG_F64, TG_NO_DIMS, -1));

  const tg_lbfgs_result fit = tg_lbfgs(tape, surprise, &p, (tg_lbfgs_options){.gradient_tolerance = 1e-5});
  printf("after %d iterations: length %.3f, height %.3f, noise %.3f (truly %g)\n", (int)fit.iterations,
         exp(tg_item(p.log_length)), exp(tg_item(p.log_height)), exp(tg_item(p.log_noise)), NOISE);

  tg_tensor deviation;
  const tg_tensor grid = tg_linspace(tape, TG_F64, -1, END + 1, GRID), mean = predict(&p, grid, &deviation);
  const tg_tensor margin = tg_mul_scalar(deviation, 2), inside = tg_le(tg_abs(tg_sub(mean, truth(grid))), margin);
  printf("share of the truth within two deviations: %.2f\n", tg_item(tg_mean(inside)));
  draw(&p, grid, mean, margin, argc > 1 ? argv[1] : "gaussian_process.svg");

  const tg_status status = tg_tape_status(tape);
  tg_tape_free(tape);
  return status != TG_OK;
}

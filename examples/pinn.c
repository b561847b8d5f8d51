// A physics-informed network. It never sees the solution, only the equation of a damped spring,
//
//   u'' + 2 DAMPING u' + STIFFNESS u = 0,   u(0) = 1,   u'(0) = 0,
//
// so its loss holds a second derivative, and training takes the gradient of that.
#include <math.h>
#include <tapegrad.h>

enum { WIDTH = 16, LAYERS = 3, POINTS = 48, STEPS = 3000, TEST_POINTS = 201 };
static const double DAMPING = 0.5, STIFFNESS = 9, DURATION = 3;

typedef struct {
  tg_tensor weights[LAYERS], biases[LAYERS];
  tg_optimizer *optimizer;
} network;

static network make_network(tg_tape *tape) {
  static const int SIZES[LAYERS + 1] = {1, WIDTH, WIDTH, 1};
  network net;
  for (int i = 0; i < LAYERS; i++) {
    char name[32];
    snprintf(name, sizeof name, "weight%d", i);
    net.weights[i] = tg_param(name, tg_normal(tape, TG_F64, TG_DIMS(SIZES[i + 1], SIZES[i]), 0, 1 / sqrt(SIZES[i])));
    snprintf(name, sizeof name, "bias%d", i);
    net.biases[i] = tg_param(name, tg_normal(tape, TG_F64, TG_DIMS(SIZES[i + 1]), 0, 0.5));
  }
  net.optimizer = tg_adamw(tape, tg_adamw_defaults());
  return net;
}

// u at each of the times: [count, 1].
static tg_tensor position(const network *net, tg_tensor times) {
  tg_tensor x = tg_sub_scalar(times, DURATION / 2);
  for (int i = 0; i < LAYERS; i++) x = tg_linear(i ? tg_tanh(x) : x, net->weights[i], net->biases[i]);
  return x;
}

static tg_tensor even_times(tg_tape *tape, int count) {
  return tg_reshape(tg_linspace(tape, TG_F64, 0, DURATION, count), TG_DIMS(count, 1));
}

// Each u depends on its own time alone, so the gradient of their sum holds every du/dt.
static tg_tensor rate_of(tg_tensor u, tg_tensor times) { return tg_derivative(tg_sum(u), times); }

static tg_tensor physics_loss(const network *net, tg_tensor times) {
  const tg_tensor u = position(net, times), velocity = rate_of(u, times), acceleration = rate_of(velocity, times);
  const tg_tensor force = tg_add(tg_mul_scalar(velocity, 2 * DAMPING), tg_mul_scalar(u, STIFFNESS));
  const tg_tensor equation = tg_mean(tg_square(tg_div_scalar(tg_add(acceleration, force), sqrt(STIFFNESS))));
  const tg_tensor start = tg_add(tg_square(tg_sub_scalar(tg_select(u, 0, 0), 1)), tg_square(tg_select(velocity, 0, 0)));
  return tg_add(equation, tg_sum(start));
}

static void learn(const tg_tensor *times, tg_tensor *loss, void *context) {
  const network *net = context;
  tg_backward(*loss = physics_loss(net, *times));
  tg_step(net->optimizer);
}

static double exact(double time) {
  const double frequency = sqrt(STIFFNESS - DAMPING * DAMPING);
  return exp(-DAMPING * time) * (cos(frequency * time) + DAMPING / frequency * sin(frequency * time));
}

// Prints the network beside the exact solution, and returns the largest error.
static double compare(tg_tape *tape, const network *net) {
  const tg_tensor times = even_times(tape, TEST_POINTS);
  const double *time = tg_data_f64(times), *u = tg_data_f64(position(net, times));
  if (!time || !u) return NAN;
  double largest = 0;
  printf("%5s %9s %9s\n", "t", "network", "exact");
  for (int i = 0; i < TEST_POINTS; i++) {
    const double error = fabs(u[i] - exact(time[i]));
    if (!(error <= largest)) largest = error;
    if (i % 25 == 0) printf("%5.2f %9.5f %9.5f\n", time[i], u[i], exact(time[i]));
  }
  return largest;
}

int main(void) {
  tg_tape *tape = tg_tape_new();
  network net = make_network(tape);
  const tg_tensor times = tg_variable_from(even_times(tape, POINTS));
  tg_program *program = tg_compile(tape, learn, 1, 1, &net);
  const tg_mark start = tg_tape_mark(tape);

  const tg_check_report report = tg_check_tape(physics_loss(&net, times), (tg_check_options){0});
  printf("gradient check %s: %s\n", tg_verdict_name(report.verdict), report.message);

  for (int step = 0; step <= STEPS; step++) {
    tg_tape_rewind(tape, start);
    tg_set_learning_rate(net.optimizer, 0.02 * pow(0.05, (double)step / STEPS));
    tg_tensor loss;
    if (tg_run(program, &times, &loss) != TG_OK) break;
    if (step % 500 == 0) printf("step %4d  loss %.2e\n", step, tg_item(loss));
  }

  const double error = compare(tape, &net);
  printf("largest error %.1e\n", error);
  tg_program_free(program);
  tg_optimizer_free(net.optimizer);
  tg_tape_free(tape);
  return report.verdict == TG_CHECK_PASSED && error < 0.01 ? 0 : 1;
}

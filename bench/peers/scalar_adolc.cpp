// The scalar workloads on ADOL-C: record and differentiate a sum over COUNT doubles, one operation at a time. Prints
// the same JSON line as bench/main.c, with the value as loss1 and loss2, and the sum of the gradient as loss10.
//
//     c++ -O2 scalar_adolc.cpp -ladolc && ./a.out scalar|scalar_functions COUNT wall|cpu
#include <adolc/adolc.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <numeric>
#include <string>
#include <vector>

static void add_rosenbrock(adouble &sum, const adouble &x, const adouble &next) {
  const adouble a = next - x * x, b = x - 1.0;
  sum = sum + (a * a * 100.0 + b * b);
}

static void add_potential(adouble &sum, const adouble &x, const adouble &next) {
  const adouble r = sqrt(x * x + next);
  sum = sum + (exp(-r) + x * log(r));
}

static double microseconds(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return 1e6 * static_cast<double>(now.tv_sec) + 1e-3 * static_cast<double>(now.tv_nsec);
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  const auto add_term = std::string(argv[1]) == "scalar" ? add_rosenbrock : add_potential;
  const int n = std::stoi(argv[2]);
  const clockid_t clock = std::string(argv[3]) == "cpu" ? CLOCK_PROCESS_CPUTIME_ID : CLOCK_MONOTONIC;
  const int in_memory = 53 * n;  // buffers large enough that no tape goes to disk
  std::vector<double> gradient(n), times;
  std::vector<adouble> x(n);
  double value = 0, seed = 1;
  for (int run = 0; run < 100; run++) {
    const double start = microseconds(clock);
    trace_on(1, 1, in_memory, in_memory, in_memory, in_memory);
    for (int i = 0; i < n; i++) x[i] <<= 0.5 + (i % 100) / 100.0;
    adouble sum = 0;
    for (int i = 0; i + 1 < n; i++) add_term(sum, x[i], x[i + 1]);
    sum >>= value;
    trace_off();
    fos_reverse(1, 1, n, &seed, gradient.data());
    times.push_back(microseconds(clock) - start);
  }
  std::sort(times.begin(), times.end());
  std::printf("{\"workload\": \"%s\", \"us\": %.1f, \"loss1\": %.17g, \"loss2\": %.17g, \"loss10\": %.17g}\n", argv[1],
              times[times.size() / 2], value, value, std::accumulate(gradient.begin(), gradient.end(), 0.0));
}

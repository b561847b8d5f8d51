// The `scalar` workload on ADOL-C: record and differentiate the Rosenbrock function of 10,000
// doubles, one scalar operation at a time. Prints the same JSON line as workloads.py, with the
// value as loss1 and the sum of the gradient as loss10.
//
//     c++ -O2 scalar_adolc.cpp -ladolc && ./a.out [COUNT]
#include <adolc/adolc.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>
#include <string>
#include <vector>

int main(int argc, char **argv) {
  const int n = argc > 1 ? std::stoi(argv[1]) : 10000;
  const int in_memory = 53 * n;  // buffers large enough that no tape goes to disk
  std::vector<double> gradient(n), times;
  std::vector<adouble> x(n);
  double value = 0, seed = 1;
  for (int run = 0; run < 100; run++) {
    const auto start = std::chrono::steady_clock::now();
    trace_on(1, 1, in_memory, in_memory, in_memory, in_memory);
    for (int i = 0; i < n; i++) x[i] <<= 0.5 + (i % 100) / 100.0;
    adouble sum = 0;
    for (int i = 0; i + 1 < n; i++) {
      const adouble a = x[i + 1] - x[i] * x[i], b = x[i] - 1.0;
      sum = sum + (a * a * 100.0 + b * b);
    }
    sum >>= value;
    trace_off();
    fos_reverse(1, 1, n, &seed, gradient.data());
    times.push_back(std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  std::printf("{\"peer\": \"adolc\", \"workload\": \"scalar\", \"us\": %.1f, \"loss1\": %.17g, \"loss10\": %.17g}\n",
              times[times.size() / 2], value, std::accumulate(gradient.begin(), gradient.end(), 0.0));
}

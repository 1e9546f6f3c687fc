/* Uses the exported library as a product would. Prints each call's status and what it says. */
#include <stdio.h>

#include "shipped.h"

enum { M = 70, K = 40, N = 50 };
static float a[M][K], b[K][N], c[M][N];

static void show(tw_status status) { printf("%d %s\n", (int)status, shipped_last_error()); }

int main(void) {
  const int64_t a_shape[] = {M, K}, b_shape[] = {K, N}, c_shape[] = {M, N}, four[] = {4}, two[] = {2};
  for (int i = 0; i < M * K; ++i) a[i / K][i % K] = (float)(i % 7 - 3);
  for (int i = 0; i < K * N; ++i) b[i / N][i % N] = (float)(i % 5 - 2);
  tw_tensor A = tw_cpu_tensor(a, TW_FLOAT, 32, 2, a_shape), B = tw_cpu_tensor(b, TW_FLOAT, 32, 2, b_shape);
  tw_tensor C = tw_cpu_tensor(c, TW_FLOAT, 32, 2, c_shape);
  show(shipped_gemm(&A, &B, &C, NULL));
  int wrong = 0;
  for (int i = 0; i < M * N; ++i) {
    float sum = 0;
    for (int k = 0; k < K; ++k) sum += a[i / N][k] * b[k][i % N];
    wrong += sum != c[i / N][i % N];
  }
  printf("%d wrong\n", wrong);

  int32_t values[] = {1, 2, 3, 4};
  float reversed[4];
  int8_t roots[2];
  tw_tensor x = tw_cpu_tensor(values, TW_INT, 32, 1, four), y = tw_cpu_tensor(reversed, TW_FLOAT, 32, 1, four);
  tw_tensor r = tw_cpu_tensor(roots, TW_INT, 8, 1, two);
  show(shipped_reverse(&x, 0.5F, -7, &y, &r, NULL));
  printf("%g %g %d\n", reversed[0], reversed[3], roots[1]);
  values[2] = -1;
  show(shipped_reverse(&x, 0.5F, -7, &y, &r, NULL));

  show(shipped_gemm(&A, &B, &A, NULL));
  show(shipped_gemm(&A, NULL, &C, NULL));
  show(shipped_gemm(&x, &B, &C, NULL));
  B.data = NULL;
  show(shipped_gemm(&A, &B, &C, NULL));
  B.shape = NULL;
  show(shipped_gemm(&A, &B, &C, NULL));
  A.device = TW_CUDA;
  show(shipped_gemm(&A, &B, &C, NULL));
  show(shipped_call("other", NULL, 0, NULL));
  show(shipped_call("gemm", NULL, 0, NULL));
  return 0;
}

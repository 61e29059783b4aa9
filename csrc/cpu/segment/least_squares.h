// Weighted least squares in a few unknowns, by the normal equations.
#pragma once

#include <array>

namespace irisfast::segment {

template <int N>
class LeastSquares {
 public:
  using Vector = std::array<float, N>;

  void add_observation(const Vector& row, float value, float weight) {
    for (int i = 0; i < N; ++i) {
      const float weighted = weight * row[i];
      for (int j = 0; j < N; ++j) matrix_[i][j] += weighted * row[j];
      right_hand_side_[i] += weighted * value;
    }
  }

  // Adds a prior on one unknown. A positive weight on every unknown keeps the matrix positive definite for
  // any observations.
  void add_prior(int index, float value, float weight) {
    matrix_[index][index] += weight;
    right_hand_side_[index] += weight * value;
  }

  // Solves by Gaussian elimination, which needs no pivoting on a positive definite matrix.
  Vector solve() const {
    auto matrix = matrix_;
    Vector x = right_hand_side_;
    for (int i = 0; i < N; ++i) {
      for (int row = i + 1; row < N; ++row) {
        const float factor = matrix[row][i] / matrix[i][i];
        for (int j = 0; j < N; ++j) matrix[row][j] -= factor * matrix[i][j];
        x[row] -= factor * x[i];
      }
    }
    for (int i = N - 1; i >= 0; --i) {
      for (int j = i + 1; j < N; ++j) x[i] -= matrix[i][j] * x[j];
      x[i] /= matrix[i][i];
    }
    return x;
  }

 private:
  std::array<Vector, N> matrix_ = {};
  Vector right_hand_side_ = {};
};

}  // namespace irisfast::segment
